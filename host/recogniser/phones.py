"""The decoder of phones: normalisation, segments and rejection."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from neuralrack._util.archive import Arrays
from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.progress import Progress
from neuralrack.errors import validate_float
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.labels import Labels
from neuralrack.speech.normalisation import Moments

from ..boltzmann.sequences import MAX_PHONES
from ..run import Run
from ..settings import Settings
from . import acoustics
from .acoustics import NO_MATCH, NO_SPEECH, Utterance
from .answers import Answer, ScoredSegment
from .phone_models import FrameLabels, ViterbiLabeller

if TYPE_CHECKING:
    from .phone_network import NetworkLabeller

_MISMATCH_MARGIN = 4.0  # times the training recordings' largest
_MIN_TRAINING_MISMATCH = 0.25
_WORD_SECONDS = 0.3


class Speaker(NamedTuple):
    moments: Moments
    search_count: int = 0


def _get_labeller_class(decoder: str) -> type[ViterbiLabeller | NetworkLabeller]:
    if decoder == "viterbi":
        return ViterbiLabeller
    from .phone_network import NetworkLabeller  # on demand: it imports scipy.sparse

    return NetworkLabeller


def _measure_mismatch(centres: Floats, vectors: Floats, winners: Indices) -> float:
    return float(np.square(vectors - centres[winners]).mean())


@dataclass(frozen=True, eq=False)
class PhoneDecoder:
    """Divides each recording into phones."""

    run: Run
    front_end: FrontEnd
    labels: list[str]
    prior: Moments  # of all the training vectors
    labeller: ViterbiLabeller | NetworkLabeller
    min_variation: float
    max_mismatch: float

    @classmethod
    def fit(
        cls,
        utterances: Sequence[Utterance],
        transcripts: Sequence[Labels],
        speakers: Sequence[Hashable],
        front_end: FrontEnd,
        settings: Settings,
        progress: Progress | None,
        decoder: str,
    ) -> Self:
        pairs = zip(transcripts, utterances, strict=True)
        names = [transcript.at(front_end.seconds(u.blocks)) for transcript, u in pairs]
        labels = sorted(set().union(*names) - {""})
        acoustics.check_label_count(labels, "phone", MAX_PHONES)
        indices = {label: index for index, label in enumerate(labels)} | {"": -1}
        targets = [np.array([indices[name] for name in part]) for part in names]
        parts = [utterance.vectors for utterance in utterances]
        prior, keys = Moments.measure(parts), speakers
        if front_end.normalise != "speaker":
            keys = range(len(parts))
        for group in acoustics.group_indices(keys):
            moments = acoustics.estimate_moments([parts[i] for i in group], prior, front_end)
            for index in group:
                parts[index] = moments.standardise(parts[index])
        run = acoustics.train_map(parts, settings, front_end, progress)
        winners, centres = acoustics.find_winners(run, parts), run.centres
        labeller = _get_labeller_class(decoder).fit(run, winners, targets, len(labels), progress)
        mismatch = max(
            _measure_mismatch(centres, *pair) for pair in zip(parts, winners, strict=True)
        )
        # A short recording varies less than a sentence, so the reference is a word's length.
        length = max(round(_WORD_SECONDS / acoustics.get_hop_seconds(front_end)), 3)
        starts = [max(len(utterance.blocks) - length, 0) // 2 for utterance in utterances]
        excerpts = [
            utterance.select_rows(slice(start, start + length))
            for utterance, start in zip(utterances, starts, strict=True)
        ]
        min_variation = acoustics.find_min_variation(excerpts, front_end)
        # A map with a neuron for nearly every vector underestimates the mismatch of new speech.
        max_mismatch = _MISMATCH_MARGIN * max(mismatch, _MIN_TRAINING_MISMATCH)
        return cls(run, front_end, labels, prior, labeller, min_variation, max_mismatch)

    def _has_speech(self, utterance: Utterance) -> bool:
        return acoustics.measure_variation(utterance.vectors, self.front_end) > self.min_variation

    def adapt(self, utterances: Sequence[Utterance]) -> Speaker | None:
        """Estimate the speaker's mean from a sample. Return None if the model does not use it."""
        parts = [utterance.vectors for utterance in utterances if self._has_speech(utterance)]
        if self.front_end.normalise != "speaker" or len(parts) < 2:
            return None
        return Speaker(acoustics.estimate_moments(parts, self.prior, self.front_end))

    def _iter_segments(self, blocks: Indices, frame_labels: FrameLabels) -> Iterator[ScoredSegment]:
        phones, confidences = frame_labels
        is_boundary = (np.diff(phones) != 0) | (np.diff(blocks) != 1)  # silence leaves a gap
        bounds = np.flatnonzero(np.concatenate([[True], is_boundary, [True]]))
        spans = acoustics.compute_spans(self.front_end, blocks[bounds[:-1]], blocks[bounds[1:] - 1])
        for span, (start, stop) in zip(spans, pairwise(bounds.tolist()), strict=True):
            confidence = float(confidences[start:stop].sum()) / (stop - start)
            yield ScoredSegment(*span, self.labels[phones[start]], confidence)

    def _normalise_vectors(self, vectors: Floats, speaker: Speaker | None) -> Floats:
        if speaker:
            return speaker.moments.standardise(vectors)
        moments = acoustics.estimate_moments([vectors], self.prior, self.front_end)
        return moments.standardise(vectors)

    def recognise(self, utterances: Sequence[Utterance], speaker: Speaker | None) -> list[Answer]:
        answers = [Answer((), NO_SPEECH, utterance.seconds) for utterance in utterances]
        if not (indices := [i for i, u in enumerate(utterances) if self._has_speech(u)]):
            return answers
        parts = [self._normalise_vectors(utterances[index].vectors, speaker) for index in indices]
        all_winners, centres = acoustics.find_winners(self.run, parts), self.run.centres
        results = zip(parts, all_winners, self.labeller.label_utterances(all_winners), strict=True)
        for index, (vectors, winners, frame_labels) in zip(indices, results, strict=True):
            _, blocks, seconds = utterances[index]
            is_match = _measure_mismatch(centres, vectors, winners) <= self.max_mismatch
            segments = tuple(self._iter_segments(blocks, frame_labels))
            rejection = None if is_match else NO_MATCH
            answers[index] = Answer(segments, rejection, seconds, bool(speaker), len(winners))
        return answers

    def to_record(self) -> tuple[dict[str, Any], Arrays]:
        return {"max_mismatch": self.max_mismatch}, self.labeller.to_arrays()

    @classmethod
    def from_record(cls, record: dict[str, Any], arrays: Arrays, **common: Any) -> Self:
        acoustics.check_label_count(common["labels"], "phone", MAX_PHONES)
        labeller_class = _get_labeller_class(record["decoder"])
        labeller = labeller_class.from_arrays(common["run"], arrays, len(common["labels"]))
        max_mismatch = validate_float("max_mismatch", record["max_mismatch"], 0, 1e30)
        return cls(labeller=labeller, max_mismatch=max_mismatch, **common)
