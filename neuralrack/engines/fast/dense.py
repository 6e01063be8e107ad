"""Exhaustive Euclidean search of fixed weights, as |w|² - 2 x·w with cached norms.

Operands are widened to 16 bits, so that one multiply-add covers two elements of 16 neurons. Each
loaded weight serves `_QUERY_COUNT` rows. Sums may wrap, but every result fits in an int32.
If there is room, the operands are scaled so that a result's low bits can hold the neuron's index.
"""

import numpy as np

from ..._jit.compilation import inline, kernel
from ..._jit.vector import (
    load,
    minimum,
    multiply_add_pairs,
    reduce_min,
    repeat_vector,
    select,
    splat,
    store,
)
from ..._util.arrays import Bytes, Indices, Int16s, Int32s, allocate_aligned, copy_aligned

_GROUP_SIZE = 16
_QUERY_COUNT = 4  # more accumulators would not fit AVX2's registers
_MAX_BLOCK_ROWS = 64
_MAX_BLOCK_DISTANCES = 1 << 16
_MAX_WEIGHT_SHIFT, _MAX_INPUT_SHIFT = 6, 7  # the operands stay within 16 bits
_LANE_INDICES = np.arange(_GROUP_SIZE, dtype=np.int32)
_EXCLUDED = np.iinfo(np.int32).max


@inline
def _compute_distances(
    weights: Int32s, norms: Int32s, inputs: Int32s, row_count: int, distances: Int32s
) -> None:
    """Fill `distances[row, neuron]` with |w|² - 2 x·w, which ranks neurons as the distance does."""
    group_count, pair_count, _ = weights.shape
    for group in range(group_count):
        group_norms = load(norms, group * _GROUP_SIZE, np.int32)
        for row in range(0, row_count, _QUERY_COUNT):
            sums = repeat_vector(group_norms, _QUERY_COUNT)
            for pair in range(pair_count):
                operands = load(weights, (group * pair_count + pair) * _GROUP_SIZE, np.int32)
                for query in range(_QUERY_COUNT):
                    pairs = splat(inputs[np.uint64(row + query), np.uint64(pair)], np.int32)
                    sums[query] = sums[query] + multiply_add_pairs(operands, pairs)
            for query in range(_QUERY_COUNT):
                offset = (row + query) * distances.shape[1] + group * _GROUP_SIZE
                store(distances, offset, sums[query])


@inline
def _pop_nearest(distances: Int32s) -> int:
    """Return the lowest index of the minimum, and exclude it."""
    best, best_offsets = splat(_EXCLUDED, np.int32), splat(0, np.int32)
    for offset in range(0, len(distances), _GROUP_SIZE):
        group = load(distances, offset, np.int32)
        best_offsets = select(group < best, splat(offset, np.int32), best_offsets)
        best = minimum(best, group)
    indices = best_offsets + load(_LANE_INDICES, 0, np.int32)
    nearest = reduce_min(select(best == reduce_min(best), indices, splat(_EXCLUDED, np.int32)))
    distances[nearest] = _EXCLUDED
    return int(nearest)


@inline
def _pop_nearest_tagged(distances: Int32s, index_bits: int) -> int:
    """`_pop_nearest` for distances that end in their index."""
    best = splat(_EXCLUDED, np.int32)
    for offset in range(0, len(distances), _GROUP_SIZE):
        best = minimum(best, load(distances, offset, np.int32))
    nearest = reduce_min(best) & (1 << index_bits) - 1
    distances[nearest] = _EXCLUDED
    return int(nearest)


@inline
def _widen_rows(values: Bytes, order: int, start: int, count: int, shift: int, out: Int16s) -> None:
    """Shift rows into `out`, where their length is even. Both arrays are flat."""
    run_length, run_count = (order, count) if order % 2 else (order * count, 1)
    for run in range(run_count):
        source, target = values[(start + run) * order :], out[run * (order + 1) :]
        for index in range(run_length):
            target[index] = source[index] << shift


@kernel
def _rank_neurons(
    weights: Int32s,
    norms: Int32s,
    index_bits: int,
    values: Bytes,
    scratch: tuple[Int32s, Int16s, Int32s],
    rows: tuple[int, int],
    out: Indices,
) -> None:
    inputs, widened, distances = scratch
    order, input_shift = len(values) // out.shape[1], max(index_bits - _MAX_WEIGHT_SHIFT, 0)
    for start in range(rows[0], rows[1], len(inputs)):
        row_count = min(len(inputs), rows[1] - start)
        _widen_rows(values, order, start, row_count, input_shift, widened)
        _compute_distances(weights, norms, inputs, row_count, distances)
        for row in range(row_count):
            for rank in range(len(out)):
                if index_bits:
                    out[rank, start + row] = _pop_nearest_tagged(distances[row], index_bits)
                else:
                    out[rank, start + row] = _pop_nearest(distances[row])


class DenseSearch:
    """Fills `out[rank, row]` for ranges of the rows of `values`, which have no missing element."""

    def __init__(self, weights: Bytes, values: Bytes, out: Indices) -> None:
        neuron_count, order = weights.shape
        padded = np.zeros((neuron_count + -neuron_count % _GROUP_SIZE, order + order % 2), np.int16)
        padded[:neuron_count, :order] = weights
        self._norms = np.einsum("ij,ij->i", padded, padded, dtype=np.int32)
        index_bits = neuron_count.bit_length()
        if index_bits > _MAX_WEIGHT_SHIFT + _MAX_INPUT_SHIFT or order * 255**2 >> 31 - index_bits:
            index_bits = 0
        self._norms <<= index_bits
        self._norms |= np.arange(len(padded), dtype=np.int32) & (1 << index_bits) - 1
        self._norms[neuron_count:], self._index_bits = _EXCLUDED, index_bits
        padded *= -2 << min(index_bits, _MAX_WEIGHT_SHIFT)
        pairs = padded.view(np.int32).reshape(-1, _GROUP_SIZE, padded.shape[1] // 2)
        self._weights = copy_aligned(pairs.transpose(0, 2, 1))  # [group, pair, neuron]
        self._values, self._out = np.require(values, requirements=["C", "W"]).ravel(), out

    def __call__(self, rows: tuple[int, int]) -> None:
        batch_count = max(_MAX_BLOCK_DISTANCES // len(self._norms) // _QUERY_COUNT, 1)
        block_rows = min(batch_count * _QUERY_COUNT, _MAX_BLOCK_ROWS)
        inputs = np.zeros((block_rows, self._weights.shape[1]), np.int32)
        distances = allocate_aligned((block_rows, len(self._norms)), np.int32)
        operands = self._weights, self._norms, self._index_bits, self._values
        _rank_neurons(
            *operands, (inputs, inputs.view(np.int16).ravel(), distances), rows, self._out
        )
