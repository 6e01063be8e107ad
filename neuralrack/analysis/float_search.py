"""Euclidean search in the data's units, without rounding or clipping the vectors to bytes."""

from collections.abc import Iterator

import numpy as np

from .._util.arrays import Floats, Indices
from .._util.blas import limit_blas_threads

_BATCH_ELEMENTS = 1 << 17
_MIN_BATCH_ROWS = 16
_TIE_BIAS = 2e-15  # exceeds the relative rounding error of a score


def _iter_scores(centres: Floats, table: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
    """Batches of rows, their centred vectors, and |x - c|^2 - |x|^2 as [row, neuron]."""
    origin = np.median(centres, axis=0)  # large offsets would cancel catastrophically
    centred = (centres - origin).T
    factors, squares = -2 * centred, centred**2
    norms = squares.sum(axis=0)
    bias = _TIE_BIAS * np.median(norms) * np.arange(len(centres))  # ties go to the lowest index
    batch_size = max(_BATCH_ELEMENTS // len(centres), _MIN_BATCH_ROWS)
    for start in range(0, len(table), batch_size):
        rows = slice(start, start + batch_size)
        vectors = table[rows] - origin
        missing = np.isnan(vectors)
        vectors[missing] = 0
        # On a busy machine, BLAS threads spin for 50 times as long as these small products take.
        with limit_blas_threads():
            scores = vectors @ factors
            scores += (~missing @ squares if missing.any() else norms) + bias
        yield rows, vectors, scores


def find_nearest_centres(centres: Floats, table: Floats, count: int) -> Indices:
    """The `count` nearest centres, [rank, row], over the elements that are not NaN."""
    nearest = np.empty((count, len(table)), np.int64)
    for rows, _, scores in _iter_scores(centres, table):
        for rank in range(count):
            nearest[rank, rows] = scores.argmin(axis=1)
            scores[np.arange(len(scores)), nearest[rank, rows]] = np.inf
    return nearest


def compute_centre_distances(centres: Floats, table: Floats) -> Floats:
    """The distances, [row, neuron], over the elements that are not NaN."""
    distances = np.empty((len(table), len(centres)))
    for rows, vectors, scores in _iter_scores(centres, table):
        distances[rows] = np.sqrt(np.maximum(scores + (vectors**2).sum(axis=1)[:, None], 0))
    return distances
