"""Exhaustive search of a grouped map, for one input vector or for a small batch."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ... import limits
from ..._jit.compilation import inline
from ..._jit.vector import (
    Vector,
    absolute,
    add_saturating,
    load,
    load_half,
    minimum,
    multiply_add_bytes,
    reduce_min,
    repeat_vector,
    splat,
    split_halves,
    store,
    sum_absolute_differences,
    sum_squared_differences,
    view,
)
from ..._util.arrays import Indices, UInt32s, Words
from .grouped import (
    EXCLUDED_TAG,
    GROUP_SIZE,
    TAG_BITS,
    TAG_MASK,
    GroupedWeights,
)

# A key is (distance << INDEX_BITS) + neuron. The minimum key is the winner, and a tie goes to the
# lowest index.
INDEX_BITS = (limits.NEURONS - 1).bit_length()
INDEX_MASK = (1 << INDEX_BITS) - 1
NO_KEY = 1 << 62
# With this many input vectors per loaded weight, the search is compute-bound, not memory-bound.
QUERY_BATCH_SIZE = 4
_SQUARED_TAG_BITS = 8  # shorter segments leave more bits for the distance
# The longest vectors whose tagged distances stay below every excluded neuron's.
MAX_SQUARED_ORDER, MAX_CITYBLOCK_ORDER = 256, 16_384
MAX_WRAPPED_DISTANCE = 128**2
# Metric.WRAPPED is skipped for some searches once it has failed for over one in eight.
_FAILURE_PENALTY, _MAX_PENALTY = 8, 64


class Query(NamedTuple):
    """The input vector `vectors[rows[position]]`. In a batch, the next rows follow it."""

    vectors: Words  # [row, word]
    rows: Indices
    position: int


class Metric(IntEnum):
    CITYBLOCK = 0
    SQUARED = 1
    # Squares of differences modulo 256, in saturating 16-bit sums, at 0.6 times the cost. The
    # result exceeds the squared distance only if that is MAX_WRAPPED_DISTANCE or more, and then
    # only if some difference is 128.
    WRAPPED = 2


class _Variant(NamedTuple):
    """Values that callers pass as constants, so that the compiler specialises the loops."""

    metric: Metric
    word_count: int
    query_count: int


@inline
def _get_tag_bits(metric: Metric) -> int:
    return _SQUARED_TAG_BITS if metric == Metric.SQUARED else TAG_BITS


@inline
def _accumulate(sums: Vector, weights: Vector, inputs: Vector, metric: Metric) -> Vector:
    """Add one word's terms to partial sums, of which each 64-bit lane holds one, two or four."""
    if metric == Metric.CITYBLOCK:
        return sums + sum_absolute_differences(weights, inputs)
    if metric == Metric.SQUARED:
        return sums + sum_squared_differences(weights, inputs)
    magnitudes = view(absolute(view(weights, np.int8) - view(inputs, np.int8)), np.uint16)
    squares = multiply_add_bytes(magnitudes, magnitudes)
    return view(add_saturating(view(sums, np.uint16), squares), np.int64)


@inline
def _combine_sums(sums: Vector, metric: Metric) -> Vector:
    low, high = split_halves(sums)
    if metric == Metric.CITYBLOCK:
        return low
    if metric == Metric.SQUARED:
        return low + high
    pairs = view(add_saturating(view(low, np.uint16), view(high, np.uint16)), np.uint32)
    return (pairs & 0xFFFF) + (pairs >> 16)


@inline
def _scan_segment(
    packed: GroupedWeights,
    query: Query,
    masks: Words | None,
    groups: tuple[int, int],
    variant: _Variant,
    distances: UInt32s | None,
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return each query's minimum tagged distance in each lane."""
    metric, word_count, query_count = variant
    best = repeat_vector(load_half(packed.tags, 0) | EXCLUDED_TAG, QUERY_BATCH_SIZE)
    last_position, tag_bits = np.uint64(len(query.rows) - 1), _get_tag_bits(metric)
    for group in range(groups[0], groups[1]):
        sums = repeat_vector(splat(0, np.int64), QUERY_BATCH_SIZE)
        for word in range(word_count):
            weights = load(packed.weights, (group * word_count + word) * GROUP_SIZE, np.int64)
            for index in range(query_count):
                row = query.rows[min(np.uint64(query.position + index), last_position)]
                element = np.uint64(row), np.uint64(word)
                masked = weights if masks is None else weights & masks[element]
                inputs = splat(query.vectors[element], np.int64)
                sums[index] = _accumulate(sums[index], masked, inputs, metric)
        tags = load_half(packed.tags, group * GROUP_SIZE) & ~(TAG_MASK >> tag_bits << tag_bits)
        for index in range(query_count):
            tagged = _combine_sums(sums[index], metric) << tag_bits | tags
            if distances is not None:
                store(distances, group * GROUP_SIZE, tagged)
            best[index] = minimum(best[index], tagged)
    return best[0], best[1], best[2], best[3]


@inline
def _convert_to_key(tagged_distance: int, group: int, tag_bits: int) -> int:
    """Return the key of a tagged distance, given any group of the same segment."""
    tagged, tag_mask = np.int64(tagged_distance), (1 << tag_bits) - 1
    key = tagged >> tag_bits << INDEX_BITS | group * GROUP_SIZE & ~tag_mask | tagged & tag_mask
    return NO_KEY if tagged | TAG_MASK == EXCLUDED_TAG else int(key)


@inline
def get_group_range(packed: GroupedWeights, segment_groups: int, segment: int) -> tuple[int, int]:
    """Return the start and stop of a segment's groups. The last segment may be short."""
    start = segment * segment_groups
    return start, min(start + segment_groups, len(packed.weights))


@inline
def search_row(
    packed: GroupedWeights,
    query: Query,
    masks: Words | None,
    groups: tuple[int, int],
    metric: Metric,
    distances: UInt32s | None,
) -> int:
    """Return the minimum key in `groups`, whose tags must not wrap around.

    `distances` receives each neuron's tagged distance, in the order of `packed.tags`.
    """
    word_count = packed.weights.shape[1]
    # With a constant count the short inner loop unrolls, and the input stays in registers.
    if word_count == 1:
        best = _scan_segment(packed, query, masks, groups, _Variant(metric, 1, 1), distances)[0]
    elif word_count == 2:
        best = _scan_segment(packed, query, masks, groups, _Variant(metric, 2, 1), distances)[0]
    else:
        variant = _Variant(metric, word_count, 1)
        best = _scan_segment(packed, query, masks, groups, variant, distances)[0]
    return _convert_to_key(reduce_min(best), groups[0], _get_tag_bits(metric))


@inline
def search_map(
    packed: GroupedWeights,
    query: Query,
    masks: Words | None,
    metric: Metric,
    distances: UInt32s | None,
) -> int:
    """`search_row` over all groups."""
    min_key, segment_groups = NO_KEY, (1 << _get_tag_bits(metric)) // GROUP_SIZE
    for segment in range(-(-len(packed.weights) // segment_groups)):
        groups = get_group_range(packed, segment_groups, segment)
        min_key = min(min_key, search_row(packed, query, masks, groups, metric, distances))
    return min_key


@inline
def search_euclidean(packed: GroupedWeights, query: Query, masks: Words | None) -> int:
    """Return the minimum key under Metric.SQUARED. Some neuron must not be excluded.

    If Metric.WRAPPED is exact for its own winner, no other neuron can be nearer.
    """
    penalty = packed.penalty
    penalty[0] = max(penalty[0] - 1, 0)
    if penalty[0] < _MAX_PENALTY:
        key = search_map(packed, query, masks, Metric.WRAPPED, None)
        group = (key & INDEX_MASK) >> 3
        exact_key = search_row(packed, query, masks, (group, group + 1), Metric.SQUARED, None)
        if key == exact_key and key >> INDEX_BITS < MAX_WRAPPED_DISTANCE:
            return key
        penalty[0] += _FAILURE_PENALTY
    return search_map(packed, query, masks, Metric.SQUARED, None)


@inline
def search_row_batch(
    packed: GroupedWeights, query: Query, masks: Words | None, groups: tuple[int, int], out: Indices
) -> None:
    """City-block `search_row` for QUERY_BATCH_SIZE rows. Past the end, the last row repeats."""
    word_count = packed.weights.shape[1]
    if word_count == 1:
        variant = _Variant(Metric.CITYBLOCK, 1, QUERY_BATCH_SIZE)
        best = _scan_segment(packed, query, masks, groups, variant, None)
    elif word_count == 2:
        variant = _Variant(Metric.CITYBLOCK, 2, QUERY_BATCH_SIZE)
        best = _scan_segment(packed, query, masks, groups, variant, None)
    else:
        variant = _Variant(Metric.CITYBLOCK, word_count, QUERY_BATCH_SIZE)
        best = _scan_segment(packed, query, masks, groups, variant, None)
    for index in range(QUERY_BATCH_SIZE):
        out[index] = _convert_to_key(reduce_min(best[index]), groups[0], TAG_BITS)
