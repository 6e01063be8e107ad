"""Utterances from users' files: recordings, the syllables in labelled ones, and tables."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from neuralrack import InputError
from neuralrack._util.arrays import Floats
from neuralrack._util.files import prefix_errors
from neuralrack._util.progress import Notice, Progress
from neuralrack.speech.audio import read_sample_rate
from neuralrack.speech.formants import import_parselmouth, read_formants
from neuralrack.speech.labels import label_file_of, read_labels
from neuralrack.speech.peaks import read_peaks
from neuralrack.syren.normalisation import normalise_speakers
from neuralrack.syren.tracks import SLICE_SECONDS, validate_track

from ..io.datasets import expand_inputs
from ..settings.dialect import Dialect
from .tables import Utterance, read_tracks

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_LABEL = re.compile(r"(\d+|[^\d_]*)_*(.*)", re.S)
_MIN_SPEAKER_UTTERANCES = 5
_STOPS = frozenset("bdgptk")
_VOWEL = re.compile(r"(a[aehowxy]|axr|e[hry]|i[hxy]|o[wy]|u[hwx])[012]?")  # ARPAbet


@dataclass(frozen=True)
class UtteranceOptions:
    cut: bool = False  # take the stop-vowel syllables that a recording's label file marks
    ceiling_hz: float | None = None
    drop_high: bool = False  # a table's frequencies above the matrix count as absent
    dialect: Dialect = field(default_factory=Dialect)
    peaks: bool = False  # a recording gives spectral peaks, in place of formants
    normalise: str | None = None  # the field that names the speaker


def _get_path_fields(path: Path) -> dict[str, str]:
    return {"file": str(path), "folder": path.absolute().parent.name}


def _read_track(path: Path, options: UtteranceOptions) -> Floats:
    return read_peaks(path) if options.peaks else read_formants(path, options.ceiling_hz)


def _normalise_utterances(utterances: list[Utterance], field_name: str) -> list[Utterance]:
    speakers = [utterance.get_field(field_name) for utterance in utterances]
    speaker, count = Counter(speakers).most_common()[-1]
    if count < _MIN_SPEAKER_UTTERANCES:
        raise InputError(
            f"normalising by {field_name} needs {_MIN_SPEAKER_UTTERANCES} utterances of each "
            f"speaker, with various vowels, and {speaker!r} has {count}"
        )
    tracks = normalise_speakers((utterance.track for utterance in utterances), speakers)
    return [u._replace(track=track) for u, track in zip(utterances, tracks, strict=True)]


def _read_recording(path: Path, options: UtteranceOptions) -> Utterance:
    track = _read_track(path, options)
    voiced = np.flatnonzero(~np.isnan(track).all(axis=1))
    first, end = (int(voiced[0]), int(voiced[-1]) + 1) if len(voiced) else (0, len(track))
    label, rest = _LABEL.findall(path.stem)[0]
    fields = {"label": label.strip(" -"), "rest": rest} | _get_path_fields(path)
    return Utterance(str(path), validate_track(track[first:end]), fields, first * SLICE_SECONDS)


def _read_syllables(path: Path, options: UtteranceOptions, notes: list[str]) -> Iterator[Utterance]:
    track = _read_track(path, options)
    if (label_file := label_file_of(path)) is None:
        raise InputError("--cut needs a label file of the same name: .TextGrid, .phn, .lab or .txt")
    labels = read_labels(label_file, rate_hz=read_sample_rate(path))
    for before, after in pairwise(labels.segments):
        stop, vowel = before.label.lower(), _VOWEL.fullmatch(after.label.lower())
        if stop in _STOPS and vowel and after.start_seconds - before.end_seconds < SLICE_SECONDS:
            first, end = (max(round(seconds / SLICE_SECONDS), 0) for seconds in after[:2])
            label, onset = f"{stop} {vowel[1]}", f"{after.start_seconds:.3f}"
            if np.isnan(track[first:end]).all():
                notes.append(f"skipped {label} at {onset} s, which is faint or not voiced")
                continue
            fields = {"label": label, "stop": stop, "vowel": vowel[1]} | _get_path_fields(path)
            syllable = validate_track(track[first:end])
            yield Utterance(f"{path}@{onset}", syllable, fields, first * SLICE_SECONDS)


def _read_file(path: Path, options: UtteranceOptions, notes: list[str]) -> list[Utterance]:
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return list(read_tracks(path, options.dialect, options.drop_high, notes))
    if options.cut:
        return list(_read_syllables(path, options, notes))
    return [_read_recording(path, options)]


def read_utterances(
    inputs: Iterable[Path], options: UtteranceOptions, notice: Notice, progress: Progress
) -> list[Utterance]:
    """Read `inputs`. A bad file raises if it was named, and is skipped if found in a directory."""
    files, utterances = expand_inputs(inputs), []
    if not options.peaks and any(path.suffix.lower() not in _TABLE_SUFFIXES for path in files):
        import_parselmouth()
    for file_count, (path, is_explicit) in enumerate(files.items(), 1):
        notes: list[str] = []
        try:
            with prefix_errors(path):
                utterances += _read_file(path, options, notes)
        except InputError as error:
            if is_explicit:
                raise
            notice(f"skipped {error}")
        for note in notes:
            notice(f"{path}: {note}")
        progress(file_count, len(files))
    if not utterances:
        expected = "stop before a vowel, in ARPAbet's names," if options.cut else "utterance"
        raise InputError(f"the inputs hold no {expected} that can be used")
    return _normalise_utterances(utterances, options.normalise) if options.normalise else utterances
