"""The distance from every vector to every neuron, in the rack's 8-bit arithmetic."""

from typing import Any

import numpy as np

from .. import limits
from .._jit.compilation import kernel
from .._util.arrays import Bytes, Flags, Floats, Indices, Int32s
from ..machine.job import Vectors
from ..machine.metrics import SEARCH_METRICS

_BATCH_BYTES = 1 << 30  # weight bytes read per kernel call, so that Ctrl-C is handled promptly


@kernel
def _fill_distances(
    planes: Bytes,
    values: Bytes,
    present: Flags | None,
    squared: bool,
    sums: Int32s | Indices,
    out: Floats,
) -> None:
    """`planes` is [element, neuron], so that the inner loops run along the neurons."""
    order, neuron_count = planes.shape
    for row in range(len(values)):
        for neuron in range(neuron_count):
            sums[neuron] = 0
        for element in range(order):
            if present is not None and not present[row, element]:
                continue
            value = values[row, element]
            for neuron in range(neuron_count):
                weight = planes[element, neuron]
                delta = np.uint8(max(weight, value) - min(weight, value))
                sums[neuron] += np.uint16(delta * delta) if squared else np.uint16(delta)
        for neuron in range(neuron_count):
            out[row, neuron] = np.sqrt(np.float64(sums[neuron])) if squared else sums[neuron]


def compute_byte_distances(weights: Bytes, vectors: Vectors, search: str) -> Floats:
    """[row, neuron], in byte levels, over the elements that are present."""
    vectors.validate(weights.shape[1])
    (values, present), planes = vectors, np.ascontiguousarray(weights.T)
    sums: Any = np.empty(len(weights), np.int32 if len(planes) <= limits.CARD_ORDER else np.int64)
    out = np.empty((len(values), len(weights)))
    batch_size = _BATCH_BYTES // weights.size + 1
    is_squared = SEARCH_METRICS[search].is_squared
    for start in range(0, len(values), batch_size):
        batch = slice(start, start + batch_size)
        mask = None if present is None else present[batch]
        _fill_distances(planes, values[batch], mask, is_squared, sums, out[batch])
    return out


def _add_float_excess(
    distances: Floats, weights: Bytes | Floats, values: Bytes, excess: Floats, search: str
) -> Floats:
    """A float weight can lie beyond a clipped value, so each clipped element is recomputed."""
    metric = SEARCH_METRICS[search]
    sums = distances**metric.power
    for column in np.flatnonzero(excess.any(axis=0)):
        clipped = values[:, column, None] - weights[:, column]
        sums += metric.element_distance(clipped + excess[:, column, None])
        sums -= metric.element_distance(clipped)
    return np.asarray(np.maximum(sums, 0) ** (1 / metric.power))


def add_excess(
    distances: Floats, weights: Bytes | Floats, values: Bytes, excess: Floats, search: str
) -> Floats:
    """The distances of `values + excess`, given those of the clipped `values`."""
    if weights.dtype != np.uint8:
        return _add_float_excess(distances, weights, values, excess, search)
    if not SEARCH_METRICS[search].is_squared:  # all weights lie on one side of a clipped value
        return np.asarray(distances + np.abs(excess).sum(axis=1, keepdims=True))
    columns = np.flatnonzero(excess.any(axis=0))
    excess = excess[:, columns]
    row_terms = (excess * (excess + 2.0 * values[:, columns])).sum(axis=1, keepdims=True)
    return np.sqrt(np.rint(distances**2) + row_terms - 2 * excess @ weights[:, columns].T)
