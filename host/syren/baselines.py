"""Baseline recognisers of formant tracks. Each returns a label for each test track."""

import warnings
from collections.abc import Sequence

import numpy as np

from neuralrack._util.arrays import Floats
from neuralrack.analysis.warping import find_nearest_templates

_MEL_CORNER_HZ = 700
_ABSENT_COST = 0.6
_SAMPLE_COUNT = 16
_MAP_SHAPE = (20, 20)


def _pad_tracks(*sets: Sequence[Floats]) -> list[list[Floats]]:
    """Pad the tracks to one number of formants, and drop their silent slices."""
    formant_count = max(track.shape[1] for tracks in sets for track in tracks)

    def pad_track(track: Floats) -> Floats:
        voiced = track[~np.isnan(track).all(axis=1)]
        return np.pad(voiced, ((0, 0), (0, formant_count - track.shape[1])), constant_values=np.nan)

    return [list(map(pad_track, tracks)) for tracks in sets]


def classify_by_warping(
    train: Sequence[Floats], labels: Sequence[str], test: Sequence[Floats]
) -> list[str]:
    """Classify by the nearest training track under dynamic time warping, on the mel scale."""
    sets = _pad_tracks(test, train)
    queries, templates = ([np.log1p(track / _MEL_CORNER_HZ) for track in part] for part in sets)
    return [labels[nearest] for nearest in find_nearest_templates(queries, templates, _ABSENT_COST)]


def classify_by_map(
    train: Sequence[Floats], labels: Sequence[str], test: Sequence[Floats], seed: int
) -> list[str]:
    """Classify with a labelled map of each track's log formants at evenly spaced times."""
    from .. import RackSOM, RangeWarning

    def sample_track(track: Floats) -> Floats:
        rows = np.rint(np.linspace(0, len(track) - 1, _SAMPLE_COUNT)).astype(int)
        return np.asarray(np.log(track[rows]).ravel())

    sets = _pad_tracks(train, test)
    train_vectors, test_vectors = (np.array(list(map(sample_track, tracks))) for tracks in sets)
    has_values = ~np.isnan(train_vectors).all(axis=0)
    train_vectors, test_vectors = train_vectors[:, has_values], test_vectors[:, has_values]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RangeWarning)
        # Explicit settings keep this baseline independent of the defaults for tables.
        som = RackSOM(_MAP_SHAPE, preset="paper", scaling="columns", random_state=seed, n_jobs=1)
        som.fit(train_vectors)
        return list(som.calibrate(train_vectors, labels).classify(test_vectors).tolist())
