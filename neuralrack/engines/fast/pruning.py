"""Exact search of a contiguous map, which computes few distances in full.

The distance between two vectors' block means gives a lower bound on their own. The neuron with the
lowest bound is measured first, and then only those whose bound does not exceed the best so far.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._jit.compilation import inline
from ..._jit.vector import (
    get_lane_bits,
    load,
    pack_low_bytes,
    reduce_sum,
    splat,
    split_halves,
    sum_absolute_differences,
    sum_squared_differences,
    view,
)
from ..._util.arrays import Words
from .contiguous import (
    BOUND_BATCH_SIZE,
    MAX_BOUND,
    ContiguousWeights,
    compute_means,
    get_block_range,
)
from .grouped import GROUP_SIZE, TAG_BITS, TAG_MASK
from .search import INDEX_BITS, INDEX_MASK, NO_KEY, Metric, Query, search_map

_CHUNK_WORDS = 64  # between two comparisons of a partial sum with the best distance


@inline
def _compute_key(
    packed: ContiguousWeights,
    vectors: Words,
    masks: Words | None,
    row: int,
    neuron: int,
    best_key: int,
    is_squared: bool,
) -> int:
    """Return the neuron's key, or else any value from `best_key` up to it."""
    word_count, key = len(packed.negations), neuron
    word, chunk_stop, sums = 0, min(_CHUNK_WORDS, word_count), splat(0, np.int64)
    while True:
        weights = load(packed.weights, neuron * word_count + word, np.int64)
        inputs = load(vectors, row * word_count + word, np.int64)
        if masks is not None:
            weights = weights & load(masks, row * word_count + word, np.int64)
        if is_squared:
            sums = sums + sum_squared_differences(weights, inputs)
        else:
            sums = sums + sum_absolute_differences(weights, inputs)
        word += GROUP_SIZE
        if word == chunk_stop:
            key += int(reduce_sum(view(sums, np.int32))) << INDEX_BITS
            if word == word_count or key >= best_key:
                return key
            chunk_stop, sums = min(word + _CHUNK_WORDS, word_count), splat(0, np.int64)


@inline
def _find_complete_blocks(packed: ContiguousWeights, masks: Words, row: int, index: int) -> int:
    """Return word `index` of the means' mask: 0xFF for each block with no missing element."""
    (start, stop), present = get_block_range(packed, index), splat(-1, np.int64)
    for vector_index in range(start, stop):
        present = present & load(masks, row * len(packed.negations) + 8 * vector_index, np.int64)
    return int(pack_low_bytes(split_halves(present == -1)[0]))


@inline
def _compute_bounds(
    packed: ContiguousWeights, vectors: Words, masks: Words | None, row: int, metric: Metric
) -> int:
    """Fill `packed.means.bounds`, and return the neuron that has the lowest."""
    neurons, query_means, query_masks, bounds, query_rows = packed.means
    for index in range(query_means.shape[1]):
        query_means[0, index] = compute_means(packed, vectors, row, index)
        if masks is not None:
            query_masks[0, index] = _find_complete_blocks(packed, masks, row, index)
            query_means[0, index] &= query_masks[0, index]
    query = Query(query_means, query_rows, 0)
    if masks is None:
        return search_map(neurons, query, None, metric, bounds) & INDEX_MASK
    return search_map(neurons, query, query_masks, metric, bounds) & INDEX_MASK


@inline
def _compute_limit(packed: ContiguousWeights, best_key: int, is_squared: bool) -> int:
    """Return a tagged distance between means, from which on a neuron is farther than `best_key`.

    A block adds at least its size times its means' difference, or that difference's square, to a
    distance. Rounding can add 1 to each difference, which the triangle inequality allows for.
    """
    mean_count = 8 * packed.means.query.shape[1]
    distance = (best_key >> INDEX_BITS) / packed.block_words
    if is_squared:
        distance = distance / 4 + np.sqrt(distance * mean_count)  # the means are halved
    return min(int(distance) + mean_count + 2 << TAG_BITS, MAX_BOUND)


@inline
def _search_candidates(
    packed: ContiguousWeights, query: Query, masks: Words | None, is_squared: bool
) -> int:
    vectors, row, bounds = query.vectors, query.rows[np.uint64(query.position)], packed.means.bounds
    metric = Metric.WRAPPED if is_squared else Metric.CITYBLOCK
    first_neuron = _compute_bounds(packed, vectors, masks, row, metric)
    best_key = _compute_key(packed, vectors, masks, row, first_neuron, NO_KEY, is_squared)
    limit = _compute_limit(packed, best_key, is_squared)
    for first in range(0, len(bounds), BOUND_BATCH_SIZE):
        candidates = 0
        for offset in range(0, BOUND_BATCH_SIZE, 16):
            # The signed comparison is cheaper. It passes excluded neurons, which the next rejects.
            candidates |= get_lane_bits(load(bounds, first + offset, np.int32) < limit) << offset
        while candidates:
            bound = int(bounds[np.uint64(first + trailing_zeros(candidates))])
            candidates &= candidates - 1
            neuron = first & ~TAG_MASK | bound & TAG_MASK
            if bound < limit and neuron != first_neuron:
                key = _compute_key(packed, vectors, masks, row, neuron, best_key, is_squared)
                if key < best_key:
                    best_key, limit = key, _compute_limit(packed, key, is_squared)
    return best_key


@inline
def search_pruned(packed: ContiguousWeights, query: Query, masks: Words | None) -> int:
    """Return the minimum key. Some neuron must not be excluded."""
    if packed.is_squared:
        return _search_candidates(packed, query, masks, True)
    return _search_candidates(packed, query, masks, False)
