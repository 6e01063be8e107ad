"""The result of recognising one recording."""

from typing import NamedTuple


class ScoredSegment(NamedTuple):
    """A recognised word or phone, with a confidence from 0 to 1."""

    start_seconds: float
    end_seconds: float
    label: str
    confidence: float


class Answer(NamedTuple):
    """What the recogniser found in one recording.

    Attributes
    ----------
    segments : tuple of ScoredSegment
        The best word or the phones, even if the recording is rejected.
    rejection : str or None
        Why the recording matches nothing, or None if it is accepted.
    seconds : float
        The time from the start of the recording to the end of its last block.
    is_adapted : bool
        Whether other recordings of the speaker were used.
    search_count : int
        The number of vectors whose winner the rack found.
    """

    segments: tuple[ScoredSegment, ...]
    rejection: str | None
    seconds: float
    is_adapted: bool = False
    search_count: int = 0

    @property
    def best_label(self) -> str:
        """The word, or the phones with spaces between them, even if it is rejected."""
        return " ".join(segment.label for segment in self.segments)

    @property
    def label(self) -> str | None:
        """`best_label`, or None if the recording is rejected."""
        return None if self.rejection else self.best_label

    @property
    def confidence(self) -> float:
        """The segments' mean confidence, or 0 if the recording is rejected."""
        if self.rejection:
            return 0.0
        return sum(segment.confidence for segment in self.segments) / len(self.segments)
