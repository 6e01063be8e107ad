"""The vectors of a set of recordings, with the speaker and the label of each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any

import numpy as np

from neuralrack._util.arrays import Flags, Floats, Indices
from neuralrack._util.progress import Notice
from neuralrack.errors import InputError, validate_choice
from neuralrack.speech.audio import read_sample_rate, stream_audio
from neuralrack.speech.blocks import iter_centred_blocks
from neuralrack.speech.bundled import RECORDINGS
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.labels import Labels, label_file_of, read_labels

from .annotation import AnnotationOptions, Recording, identify_recordings
from .datasets import Dataset

MAX_LABEL_COUNT = 2000
_OVERRUN_SECONDS = 0.5  # a label that starts later past the end implies another recording


@dataclass(frozen=True, eq=False)
class Corpus:
    """Each array has a row for every block that is not silent, in the recordings' order."""

    vectors: Floats
    recording_indices: Indices  # into `recordings`
    block_indices: Indices  # within its recording
    label_indices: Indices  # into `label_names`, or -1
    recordings: list[Recording]
    label_names: list[str]
    label_kind: str  # "phone", "word", or "label" if there are no labels
    front_end: FrontEnd

    @cached_property
    def used_recordings(self) -> list[Recording]:
        """The recordings that have at least one row."""
        return [self.recordings[index] for index in np.unique(self.recording_indices)]

    @property
    def speakers(self) -> list[str]:
        return sorted({recording.speaker for recording in self.used_recordings})

    @property
    def speaker_indices(self) -> Indices:
        """Each vector's speaker, as an index into `speakers`."""
        indices = {name: index for index, name in enumerate(self.speakers)}
        by_recording = np.array([indices.get(r.speaker, -1) for r in self.recordings])
        return by_recording[self.recording_indices]

    @property
    def has_label(self) -> Flags:
        return np.asarray(self.label_indices >= 0)

    @property
    def is_synthetic(self) -> bool:
        return self.recordings[0].path.is_relative_to(RECORDINGS)

    def select_rows(self, rows: Flags | Indices | slice) -> Corpus:
        names = ("vectors", "recording_indices", "block_indices", "label_indices")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def select_speaker(self, speaker: str) -> Corpus:
        validate_choice("the speaker", speaker, self.speakers)
        return self.select_rows(self.speaker_indices == self.speakers.index(speaker))

    def iter_recordings(self) -> Iterator[tuple[Recording, slice]]:
        """Yield each used recording with its rows."""
        starts = np.unique(self.recording_indices, return_index=True)[1]
        rows = starmap(slice, pairwise([*starts, len(self.vectors)]))
        return zip(self.used_recordings, rows, strict=True)

    def iter_sample_blocks(
        self, recording: Recording, block_indices: Floats | Indices, length: int
    ) -> Iterator[Floats]:
        """Yield raw blocks of `length` samples, centred on the given blocks of a recording."""
        if self.front_end.features == "file":
            raise InputError("this needs the samples of audio, which feature files lack")
        centres = block_indices * self.front_end.hop_samples + self.front_end.block_samples // 2
        chunks = stream_audio(recording.path, self.front_end.rate_hz)
        return iter_centred_blocks(chunks, np.maximum(centres, 0).astype(np.int64), length)

    def build_summary(self) -> dict[str, Any]:
        used_labels = np.unique(self.label_indices[self.has_label])
        return {
            "synthetic": self.is_synthetic,
            "recordings": len(self.used_recordings),
            "vectors": len(self.vectors),
            "speakers": self.speakers,
            "labelled_vectors": int(self.has_label.sum()),
            "label_kind": self.label_kind if len(used_labels) else None,
            "labels": [self.label_names[index] for index in used_labels],
        }


def read_recording_labels(
    path: Path, tier: str | None, recording: Path, seconds: float, front_end: FrontEnd
) -> Labels:
    """Read the label file `path` of a recording that lasts `seconds`."""
    rate_hz = front_end.rate_hz if front_end.features == "file" else read_sample_rate(recording)
    labels = read_labels(path, tier, rate_hz)
    last_start = labels.segments[-1].start_seconds if labels.segments else 0
    if last_start > seconds + _OVERRUN_SECONDS:
        raise InputError(
            f"{path}: a label starts at {last_start:.1f} s, and the audio ends at {seconds:.1f} s"
        )
    return labels


def _read_phones(
    recordings: list[Recording],
    durations: Floats,
    front_end: FrontEnd,
    options: AnnotationOptions,
    notice: Notice,
) -> dict[int, Labels]:
    """Return the labels by recording index. Invalid files are skipped, unless all are invalid."""
    directory, phones, errors = options.label_directory, {}, []
    base_paths = [directory / r.name if directory else r.path for r in recordings]
    for index, audio in enumerate(recording.path for recording in recordings):
        try:
            if path := label_file_of(base_paths[index]):
                phones[index] = read_recording_labels(
                    path, options.tier, audio, durations[index], front_end
                )
        except InputError as error:
            errors.append(error)
    if errors and not phones:
        raise InputError(f"{errors[0]} (--no-phones leaves label files unread)")
    if not phones and (directory or options.tier):
        raise InputError(f"found no label file, such as {base_paths[0].with_suffix('.TextGrid')}")
    for skipped in errors:
        notice(f"skipped {skipped}")
    return phones


def build_corpus(dataset: Dataset, options: AnnotationOptions, notice: Notice) -> Corpus:
    """Label each block with the phone at its centre or, without phones, with its file's word."""
    if (front_end := dataset.front_end) is None:
        raise InputError(
            f"{dataset.sources[0].path} holds vectors, and this needs audio or --features file"
        )
    recordings = identify_recordings([path for path, _ in dataset.sources], options.name_pattern)
    lengths = [rows.stop - rows.start for _, rows in dataset.sources]
    durations = front_end.seconds(np.array(lengths) + 1)  # upper bounds
    phones = {}
    if options.use_label_files:
        phones = _read_phones(recordings, durations, front_end, options, notice)
    phone_names = {segment.label for labels in phones.values() for segment in labels.segments}
    names = sorted(phone_names or {recording.word for recording in recordings} - {""})
    if len(names) > MAX_LABEL_COUNT:
        raise InputError(
            f"there are {len(names):,} different labels; the limit is {MAX_LABEL_COUNT:,}"
        )
    name_indices = {name: index for index, name in enumerate(names)}

    blocks = np.concatenate([np.arange(length) for length in lengths])
    codes = np.full(len(blocks), -1)
    for index, (_, rows) in enumerate(dataset.sources):
        if not phone_names:
            codes[rows] = name_indices.get(recordings[index].word, -1)
        elif labels := phones.get(index):
            by_segment = np.array([*(name_indices[s.label] for s in labels.segments), -1])
            codes[rows] = by_segment[labels.find_segments(front_end.seconds(blocks[rows]))]
    indices = np.repeat(np.arange(len(recordings)), lengths)
    kind = "phone" if phone_names else "word" if names else "label"
    corpus = Corpus(dataset.vectors, indices, blocks, codes, recordings, names, kind, front_end)
    return corpus if dataset.is_usable.all() else corpus.select_rows(dataset.is_usable)
