"""The search over float64 weights, for training and for queries.

Weights are [group, element, lane], so that one vector holds one element of eight neurons. Each lane
adds its elements in ascending order, which gives the same bits on every processor.
"""

from typing import NamedTuple

import numpy as np

from ..._jit.compilation import inline, kernel
from ..._jit.vector import (
    Vector,
    count_true_lanes,
    load,
    min_key,
    reduce_min_key,
    splat,
    store,
    view,
)
from ..._util.arrays import Bytes, Flags, Floats, Indices, allocate_aligned
from ...machine.job import Vectors
from ...machine.metrics import SEARCH_METRICS

GROUP_SIZE = 8
_BLOCK_GROUPS = 4  # searched together, to hide the latency of an addition
_MIN_PRUNED_ORDER = 12  # below this, the checks cost more than they save
_MIN_CHECK_INTERVAL, _MAX_CHECK_INTERVAL = 4, 16  # elements between two checks of the bound
_PADDING_WEIGHT = 1e300  # of the lanes after the last neuron, so that they never win
_MAGNITUDE_MASK = (1 << 63) - 1
_INFINITY_BITS = 0x7FF << 52
_BATCH_WEIGHTS = 1 << 28  # read per kernel call, so that Ctrl-C is handled promptly


class FloatMap(NamedTuple):
    weights: Floats  # [group, element, lane]
    neuron_count: int
    is_squared: bool
    inputs: Floats  # [element]: the current vector, NaN where an element is missing
    keys: Indices  # [neuron]: its distances' bits, which sort as the distances do

    @classmethod
    def pack(cls, weights: Floats | Bytes, search: str) -> FloatMap:
        """Copy `weights` of shape (neurons, order)."""
        (neuron_count, order), block_size = weights.shape, _BLOCK_GROUPS * GROUP_SIZE
        padded = np.full((neuron_count + -neuron_count % block_size, order), _PADDING_WEIGHT)
        padded[:neuron_count] = weights
        packed = allocate_aligned((len(padded) // GROUP_SIZE, order, GROUP_SIZE), np.float64)
        packed[:] = padded.reshape(-1, GROUP_SIZE, order).transpose(0, 2, 1)
        inputs, keys = np.empty(order), allocate_aligned((len(padded),), np.int64)
        return cls(packed, neuron_count, SEARCH_METRICS[search].is_squared, inputs, keys)

    def unpack(self) -> Floats:
        weights = self.weights.transpose(0, 2, 1).reshape(-1, len(self.inputs))
        return weights[: self.neuron_count].copy()


class FloatInputs(NamedTuple):
    """`Vectors` with one type for the kernels: `present` is empty if no element is missing."""

    values: Bytes | Floats
    present: Flags

    @classmethod
    def from_vectors(cls, vectors: Vectors, order: int) -> FloatInputs:
        vectors.validate(order)
        present = np.zeros((0, order), np.bool_) if vectors.present is None else vectors.present
        return cls(
            np.require(vectors.values, None, ["C", "W"]), np.require(present, None, ["C", "W"])
        )


@inline
def load_floats(array: Floats, index: int) -> Vector:
    return view(load(array, index, np.int64), np.float64)


@inline
def select_row(float_map: FloatMap, vectors: FloatInputs, row: int) -> None:
    for element in range(len(float_map.inputs)):
        float_map.inputs[element] = vectors.values[np.uint64(row), element]
    if len(vectors.present):
        for element in range(len(float_map.inputs)):
            if not vectors.present[row, element]:
                float_map.inputs[element] = np.nan


@inline
def _compute_term(weights: Floats, offset: int, value: float, is_squared: bool) -> Vector:
    difference = load_floats(weights, offset) - value
    if is_squared:
        return difference * difference
    return view(view(difference, np.int64) & _MAGNITUDE_MASK, np.float64)


@inline
def _fill_keys(float_map: FloatMap, is_squared: bool, prunes: bool, first_block: int) -> int:
    """Compute every neuron's distance from `inputs`, and return the minimum key.

    With `prunes`, a block keeps its partial sums once all of them exceed the minimum so far. Sums
    never decrease, so the winner is the same. `first_block` gives the first bound.
    """
    weights, inputs, keys = float_map.weights, float_map.inputs, float_map.keys
    order, block_count = len(inputs), len(weights) // _BLOCK_GROUPS
    stride, minimum = order * GROUP_SIZE, splat(_INFINITY_BITS, np.int64)
    interval = min(max(order // 8, _MIN_CHECK_INTERVAL), _MAX_CHECK_INTERVAL) if prunes else order
    bound, block = view(minimum, np.float64), first_block
    for _ in range(block_count):
        first = second = third = fourth = splat(0.0, np.float64)
        start = 0
        while True:
            stop = min(start + interval, order)
            for element in range(start, stop):
                value = inputs[np.uint64(element)]
                if value == value:
                    offset = block * _BLOCK_GROUPS * stride + element * GROUP_SIZE
                    first = first + _compute_term(weights, offset, value, is_squared)
                    second = second + _compute_term(weights, offset + stride, value, is_squared)
                    third = third + _compute_term(weights, offset + 2 * stride, value, is_squared)
                    fourth = fourth + _compute_term(weights, offset + 3 * stride, value, is_squared)
            a, b = view(first, np.int64), view(second, np.int64)
            c, d = view(third, np.int64), view(fourth, np.int64)
            nearest, start = min_key(min_key(a, b), min_key(c, d)), stop
            if not prunes or count_true_lanes(view(nearest, np.float64) > bound) == GROUP_SIZE:
                break
            if stop == order:
                bound = view(splat(reduce_min_key(min_key(nearest, minimum)), np.int64), np.float64)
                break
        neuron = block * _BLOCK_GROUPS * GROUP_SIZE
        store(keys, neuron, a)
        store(keys, neuron + GROUP_SIZE, b)
        store(keys, neuron + 2 * GROUP_SIZE, c)
        store(keys, neuron + 3 * GROUP_SIZE, d)
        minimum = min_key(nearest, minimum)
        block = block + 1 if block + 1 < block_count else 0
    return int(reduce_min_key(minimum))


@inline
def _find_key(float_map: FloatMap, key: int) -> int:
    """Return the first neuron that has `key`, or the last neuron if overflow left none."""
    keys = float_map.keys
    for group in range(len(keys) // GROUP_SIZE):
        if count_true_lanes(load(keys, group * GROUP_SIZE, np.int64) == key):
            first_lane = 0
            for lane in range(GROUP_SIZE - 1, -1, -1):
                first_lane = (
                    lane if keys[np.uint64(group * GROUP_SIZE + lane)] == key else first_lane
                )
            return min(group * GROUP_SIZE + first_lane, float_map.neuron_count - 1)
    return float_map.neuron_count - 1


@inline
def _search_all(float_map: FloatMap, prunes: bool, first_block: int) -> int:
    # The constant arguments give each metric its own loop.
    if float_map.is_squared:
        return _find_key(float_map, _fill_keys(float_map, True, prunes, first_block))
    return _find_key(float_map, _fill_keys(float_map, False, prunes, first_block))


@inline
def find_winner(float_map: FloatMap, likely_winner: int) -> int:
    """Return the neuron nearest to `inputs`; a tie goes to the lowest index.

    `likely_winner` affects only the speed.
    """
    if len(float_map.inputs) < _MIN_PRUNED_ORDER:
        return _search_all(float_map, False, 0)
    return _search_all(float_map, True, likely_winner // (_BLOCK_GROUPS * GROUP_SIZE))


@kernel
def _search_rows(
    float_map: FloatMap, vectors: FloatInputs, start: int, stop: int, nearest: Indices, out: Indices
) -> None:
    """Fill `nearest[rank, row]`, and `out[row, neuron]` with the keys unless it is empty."""
    keys = float_map.keys
    for row in range(start, stop):
        select_row(float_map, vectors, row)
        nearest[0, row] = _search_all(float_map, False, 0)
        for neuron in range(out.shape[1]):
            out[row, neuron] = keys[neuron]
        for rank in range(1, len(nearest)):
            keys[nearest[rank - 1, row]] = _INFINITY_BITS
            minimum = splat(_INFINITY_BITS, np.int64)
            for neuron in range(0, len(keys), GROUP_SIZE):
                minimum = min_key(load(keys, neuron, np.int64), minimum)
            nearest[rank, row] = _find_key(float_map, reduce_min_key(minimum))


def _search(
    weights: Floats | Bytes, vectors: Vectors, search: str, count: int, keeps_distances: bool
) -> tuple[Indices, Floats]:
    float_map = FloatMap.pack(weights, search)
    inputs, row_count = FloatInputs.from_vectors(vectors, weights.shape[1]), len(vectors.values)
    nearest = np.empty((count, row_count), np.int64)
    keys = np.empty((row_count, len(weights) * keeps_distances), np.int64)
    batch_size = _BATCH_WEIGHTS // float_map.weights.size + 1
    for start in range(0, row_count, batch_size):
        _search_rows(float_map, inputs, start, min(start + batch_size, row_count), nearest, keys)
    return nearest, keys.view(np.float64)


def find_nearest_float(
    weights: Floats | Bytes, vectors: Vectors, search: str, count: int
) -> Indices:
    """Return each vector's `count` nearest neurons, [rank, row]. `count` is at least 1."""
    return _search(weights, vectors, search, count, False)[0]


def compute_float_distances(weights: Floats, vectors: Vectors, search: str) -> Floats:
    """[row, neuron], in byte levels, over the elements that are present."""
    distances = _search(weights, vectors, search, 1, True)[1]
    return np.sqrt(distances, out=distances) if SEARCH_METRICS[search].is_squared else distances
