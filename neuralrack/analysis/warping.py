"""Dynamic time warping: the distance between sequences that are spoken at different speeds."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._jit.compilation import inline, kernel
from .._util.arrays import Floats, Indices
from ..errors import InputError, validate_float

_BATCH_FRAMES = 1024  # template frames per batch: few enough to stay in cache during a query


class _TemplateBatch(NamedTuple):
    frames: Floats  # [element, frame], concatenated, so that a row of costs is vectorised
    starts: Indices  # [template + 1]
    costs: Floats  # [frame], scratch
    totals: Floats  # [frame], scratch: one row of the dynamic programming table


@inline
def _fill_costs(frame: Floats, frames: Floats, absent_cost: np.float32, costs: Floats) -> None:
    for i in range(len(costs)):
        costs[i] = 0
    for element in range(len(frame)):
        value, others = frame[element], frames[element]
        nan_cost = np.float32(0) if value != value else absent_cost
        for i in range(len(costs)):
            other = others[i]
            distance = abs(value - other)
            costs[i] += nan_cost if other != other else absent_cost if value != value else distance


@kernel
def _align(query: Floats, batch: _TemplateBatch, absent_cost: np.float32, out: Floats) -> None:
    frames, starts, costs, totals = batch
    for row in range(len(query)):
        _fill_costs(query[row], frames, absent_cost, costs)
        for template in range(len(out)):
            left, diagonal = np.inf, 0.0 if row == 0 else np.inf
            for i in range(np.uint64(starts[template]), np.uint64(starts[template + 1])):
                above, cost = np.inf if row == 0 else totals[i], np.float64(costs[i])
                left = min(left, min(above, diagonal + cost)) + cost
                diagonal, totals[i] = above, left
            out[template] = left / (len(query) + starts[template + 1] - starts[template])


def _validate_sequences(sequences: Sequence[Floats]) -> list[Floats]:
    arrays = [np.require(sequence, np.float32, ["C", "A", "W"]) for sequence in sequences]
    for array in arrays:
        if array.ndim != 2 or not array.size or array.shape[1] != arrays[0].shape[1]:
            raise InputError(f"expected non-empty (frames, order) of one order, got {array.shape}")
        if np.isinf(array).any():
            raise InputError("a sequence contains an infinite value")
    return arrays


def _iter_batches(templates: list[Floats]) -> Iterator[tuple[slice, _TemplateBatch]]:
    ends = np.cumsum([len(template) for template in templates])
    boundaries = np.flatnonzero(np.diff(ends // _BATCH_FRAMES)) + 1
    for start, stop in pairwise([0, *boundaries, len(templates)]):
        frames = np.ascontiguousarray(np.concatenate(templates[start:stop]).T)
        starts = np.cumsum([0, *map(len, templates[start:stop])])
        scratch = np.empty(starts[-1], np.float32), np.empty(starts[-1])
        yield slice(start, stop), _TemplateBatch(frames, starts, *scratch)


def _iter_distances(
    queries: Sequence[Floats], templates: Sequence[Floats], absent_cost: float
) -> Iterator[Floats]:
    """Each query's distances to all templates."""
    if not len(templates):
        raise InputError("templates must not be empty")
    arrays = _validate_sequences([*templates, *queries])
    batches = list(_iter_batches(arrays[: len(templates)]))
    cost = np.float32(validate_float("absent_cost", absent_cost, 0, 1e30))
    for query in arrays[len(templates) :]:
        distances = np.empty(len(templates))
        for columns, batch in batches:
            _align(query, batch, cost, distances[columns])
        yield distances


def warped_distances(
    queries: Sequence[Floats], templates: Sequence[Floats], absent_cost: float = 0.0
) -> Floats:
    """Compute the mean city-block distance between frames along the best alignment.

    A diagonal step counts twice, so that every alignment has the same total weight.

    Parameters
    ----------
    queries, templates : sequence of array-like of shape (frames, order)
        The number of frames may vary. NaN marks an absent value.
    absent_cost : float, default=0.0
        The distance between NaN and a number. Between two NaNs it is 0.

    Returns
    -------
    ndarray of shape (len(queries), len(templates))
    """
    rows = list(_iter_distances(queries, templates, absent_cost))
    return np.array(rows).reshape(-1, len(templates))


def find_nearest_templates(
    queries: Sequence[Floats], templates: Sequence[Floats], absent_cost: float = 0.0
) -> Indices:
    """Each query's nearest template by `warped_distances`. Ties go to the lowest index."""
    return np.fromiter(map(np.argmin, _iter_distances(queries, templates, absent_cost)), np.int64)
