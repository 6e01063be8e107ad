"""Normalises the vectors of several files, by recording or by speaker."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neuralrack._util.arrays import Flags, Floats
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.normalisation import Moments

from .annotation import NamePattern, identify_recordings


def normalise_vectors(
    vectors: Floats, is_usable: Flags, sources: Sequence[tuple[Path, slice]], front_end: FrontEnd
) -> Floats:
    """Standardise each group of `sources` by the moments of its usable rows."""
    if front_end.normalise == "none":
        return vectors
    keys: Sequence[object] = range(len(sources))
    if front_end.normalise == "speaker":
        pattern = NamePattern(front_end.speaker_pattern) if front_end.speaker_pattern else None
        keys = [r.speaker for r in identify_recordings([path for path, _ in sources], pattern)]
    groups = defaultdict(list)
    for key, (_, rows) in zip(keys, sources, strict=True):
        groups[key].append(rows)
    normalised = np.empty(vectors.shape, np.float32)
    for group in groups.values():
        moments = Moments.measure([vectors[rows][is_usable[rows]] for rows in group])
        for rows in group:
            normalised[rows] = moments.standardise(vectors[rows])
    return normalised
