"""The search of a worker's shard, which for a grouped map and city-block distance looks ahead.

The shard is divided into segments. In rotation, each is searched for the next QUERY_BATCH_SIZE
presentations at once. That loads each weight less often, and overlaps the exchange of keys between
workers. An update marks the segments that it touches as dirty. A dirty segment is searched again,
unless the rule changes distances so little that the segment still cannot contain the winner.
"""

import numpy as np

from ..._jit.atomics import THREAD_STRIDE, prefetch
from ..._jit.compilation import inline, inline_by_class
from ..._util.arrays import Indices, Words
from .contiguous import ContiguousWeights
from .grouped import GroupedWeights
from .pruning import search_pruned
from .search import (
    INDEX_BITS,
    NO_KEY,
    QUERY_BATCH_SIZE,
    Metric,
    Query,
    get_group_range,
    search_euclidean,
    search_row,
    search_row_batch,
)
from .shards import Shard


@inline
def invalidate_keys(shard: Shard) -> None:
    """Discard the look-ahead results, so that every segment is searched."""
    shard.keys[:] = 0
    shard.dirty[:] = True


def _search_segments_ahead(
    packed: GroupedWeights, shard: Shard, query: Query, masks: Words | None, prefetched: Indices
) -> None:
    """Search the next segments in the rotation, for `query` and the rows after it.

    `prefetched` is loaded into the cache meanwhile.
    """
    segment_count = len(shard.keys) * shard.look_ahead.is_enabled
    first_segment = query.position - 1 & QUERY_BATCH_SIZE - 1
    for segment in range(first_segment, segment_count, QUERY_BATCH_SIZE):
        for offset in range(0, len(prefetched), THREAD_STRIDE):
            prefetch(prefetched, offset)
        groups = get_group_range(packed, 1 << shard.segment_shift, segment)
        search_row_batch(packed, query, masks, groups, shard.keys[np.uint64(segment)])
        shard.dirty[np.uint64(segment)] = False


@inline
def _get_lower_bound(shard: Shard, segment: int, index: int) -> int:
    """Return a lower bound on the segment's keys, which is exact unless the segment is dirty."""
    query = index - segment - 1 & QUERY_BATCH_SIZE - 1
    # The extra 1 covers the index bits, because another neuron may now be the nearest.
    slack = (query + shard.look_ahead.is_early) * shard.look_ahead.max_drift + 1 << INDEX_BITS
    key: int = shard.keys[np.uint64(segment), np.uint64(query)]
    return key - slack if shard.dirty[np.uint64(segment)] else key


def _search_segments(
    packed: GroupedWeights, shard: Shard, query: Query, masks: Words | None
) -> int:
    if packed.is_squared:
        return search_euclidean(packed, query, masks)
    index = query.position
    segment_count, first, min_bound = len(shard.keys), 0, NO_KEY
    for segment in range(segment_count * shard.look_ahead.is_enabled):
        bound = _get_lower_bound(shard, segment, index)
        if bound < min_bound:
            first, min_bound = segment, bound
    min_key = NO_KEY
    for rank in range(segment_count):
        segment = first + rank - segment_count * (first + rank >= segment_count)
        if shard.look_ahead.is_enabled and _get_lower_bound(shard, segment, index) >= min_key:
            continue
        if shard.dirty[np.uint64(segment)]:
            groups = get_group_range(packed, 1 << shard.segment_shift, segment)
            key = search_row(packed, query, masks, groups, Metric.CITYBLOCK, None)
        else:
            key = _get_lower_bound(shard, segment, index)
        min_key = min(min_key, key)
    return min_key


def _search_contiguous(
    packed: ContiguousWeights, shard: Shard, query: Query, masks: Words | None
) -> int:
    return search_pruned(packed, query, masks)


search_ahead = inline_by_class(
    {GroupedWeights: _search_segments_ahead, ContiguousWeights: lambda *arguments: None}
)
# Returns the shard's minimum key for a query, with the neuron's index in the shard.
find_min_key = inline_by_class(
    {GroupedWeights: _search_segments, ContiguousWeights: _search_contiguous}
)
