"""Nearest-neuron search for many vectors, with the rack's arithmetic but no clock counts."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np

from ... import limits
from ..._jit.compilation import inline_by_class, kernel
from ..._jit.threads import map_in_threads, resolve_thread_count, split_range
from ..._util.arrays import Bytes, Indices, Words
from ...errors import InputError, validate_choice
from ...machine.job import Vectors
from ...machine.metrics import SEARCH_METRICS
from .contiguous import ContiguousWeights
from .dense import DenseSearch
from .grouped import GROUP_SIZE, MAX_SEGMENT_GROUPS, GroupedWeights, set_excluded
from .packing import MAX_SHORT_ORDER, PackedWeights, pack_weights, prepare_search
from .pruning import search_pruned
from .search import (
    INDEX_MASK,
    QUERY_BATCH_SIZE,
    Metric,
    Query,
    get_group_range,
    search_euclidean,
    search_row,
    search_row_batch,
)

type RowSearch = Callable[[tuple[int, int]], None]  # searches the rows from start to stop

_MIN_ROWS_TO_PROBE, _PROBE_DIVISOR, _MAX_PROBE_ROWS = 512, 32, 128
_MAX_DENSE_BYTES = 1 << 25
_CACHE_WORDS = 2048  # a segment of this size stays in the L1 cache for a block of rows
_BLOCK_ROWS = 16 * QUERY_BATCH_SIZE
_BYTES_PER_THREAD = 1 << 24  # less work than this takes less time than starting a thread
_BYTES_BETWEEN_INTERRUPTS = 1 << 34


_search_map = inline_by_class({GroupedWeights: search_euclidean, ContiguousWeights: search_pruned})


@kernel
def _rank_in_batches(
    packed: GroupedWeights,
    vectors: Words,
    masks: Words | None,
    rows: Indices,
    stride: int,
    min_keys: Indices,
    out: Indices,
) -> None:
    """Fill `out[rank, row]` for `rows` by city-block search, in segments of `stride` groups.

    `min_keys` is scratch space, [segment, _BLOCK_ROWS]. For each further rank, only the
    previous winner's segment is searched again, with the earlier winners excluded.
    """
    for start in range(0, len(rows), _BLOCK_ROWS):
        row_count = min(_BLOCK_ROWS, len(rows) - start)
        for segment in range(len(min_keys)):
            groups = get_group_range(packed, stride, segment)
            for offset in range(0, row_count, QUERY_BATCH_SIZE):
                query, keys = Query(vectors, rows, start + offset), min_keys[segment, offset:]
                search_row_batch(packed, query, masks, groups, keys)
        for offset in range(row_count):
            row, query = rows[start + offset], Query(vectors, rows, start + offset)
            for rank in range(len(out)):
                key = min_keys[0, offset]
                for segment in range(1, len(min_keys)):
                    key = min(key, min_keys[segment, offset])
                out[rank, row] = winner = key & INDEX_MASK
                if rank < len(out) - 1:
                    set_excluded(packed.tags, winner, True)
                    segment = winner // (stride * GROUP_SIZE)
                    groups = get_group_range(packed, stride, segment)
                    min_keys[segment, offset] = search_row(
                        packed, query, masks, groups, Metric.CITYBLOCK, None
                    )
            for rank in range(len(out) - 1):
                set_excluded(packed.tags, out[rank, row], False)


@kernel
def _rank_singly(
    packed: PackedWeights, vectors: Words, masks: Words | None, rows: Indices, out: Indices
) -> None:
    """Fill `out[rank, row]` for `rows`, with a search of the whole map for each rank."""
    prepare_search(packed)
    for position, row in enumerate(rows):
        for rank in range(len(out)):
            winner = _search_map(packed, Query(vectors, rows, position), masks) & INDEX_MASK
            out[rank, row] = winner
            if rank < len(out) - 1:
                set_excluded(packed.tags, winner, True)
        for rank in range(len(out) - 1):
            set_excluded(packed.tags, out[rank, row], False)


def _prepare_packed_search(
    weights: Bytes, vectors: Vectors, search: str, out: Indices
) -> RowSearch:
    packed = pack_weights(weights, None, search, vectors.values, len(vectors.values))

    def search_rows(bounds: tuple[int, int]) -> None:
        part = Vectors._make(x if x is None else x[slice(*bounds)] for x in vectors)
        local, (words, masks) = packed.copy_scratch(len(weights)), packed.pack_vectors(part)
        rows, winners = np.arange(len(words)), np.empty((len(out), len(words)), np.int64)
        if isinstance(local, GroupedWeights) and not local.is_squared:
            stride = _choose_stride(local, len(out))
            min_keys = np.empty((-(-len(local.weights) // stride), _BLOCK_ROWS), np.int64)
            _rank_in_batches(local, words, masks, rows, stride, min_keys, winners)
        else:
            _rank_singly(local, words, masks, rows, winners)
        out[:, slice(*bounds)] = winners

    return search_rows


def _choose_stride(packed: GroupedWeights, rank_count: int) -> int:
    """Return the groups in a segment: a divisor of MAX_SEGMENT_GROUPS."""
    group_count, word_count, _ = packed.weights.shape
    stride = min(_CACHE_WORDS // (word_count * GROUP_SIZE), MAX_SEGMENT_GROUPS)
    if rank_count > 1:  # further ranks repeat one segment
        stride = min(stride, group_count // 2)
    return 1 << max(stride.bit_length() - 1, 0)


def _select_search(weights: Bytes, vectors: Vectors, search: str, out: Indices) -> RowSearch:
    """Return the fastest search for this input. All of them give the same result."""
    row_count, order = vectors.values.shape
    prepare_packed = partial(_prepare_packed_search, weights, vectors, search, out)
    is_squared, is_complete = SEARCH_METRICS[search].is_squared, vectors.present is None
    # `DenseSearch` sums in int32, and needs four times the weights' memory to set up.
    is_too_large = order > limits.CARD_ORDER or weights.nbytes > _MAX_DENSE_BYTES
    if is_too_large or not (is_squared and is_complete):
        return prepare_packed()
    dense = DenseSearch(weights, vectors.values, out)
    if order <= MAX_SHORT_ORDER or row_count < _MIN_ROWS_TO_PROBE:
        return dense
    pruned = prepare_packed()

    def measure_seconds(search_rows: RowSearch) -> float:
        """Time some rows, without a call's fixed cost. The first call loads the kernel."""
        seconds = []
        for stop in (1, 1, min(row_count // _PROBE_DIVISOR, _MAX_PROBE_ROWS)):
            start = perf_counter()
            search_rows((0, stop))
            seconds.append(perf_counter() - start)
        return seconds[2] - seconds[1]

    # Pruning wins on data of low intrinsic dimension, which only a trial reveals.
    return pruned if measure_seconds(pruned) < measure_seconds(dense) else dense


def find_nearest_neurons(
    weights: Bytes,
    vectors: Vectors,
    count: int = 1,
    n_jobs: int | None = None,
    search: str = "cityblock",
) -> Indices:
    """Return the `count` nearest neurons, [rank, row]. A tie goes to the lowest index."""
    if weights.dtype != np.uint8 or weights.ndim != 2 or not 0 < weights.shape[1] <= limits.ORDER:
        actual = f"{weights.dtype} {weights.shape}"
        raise InputError(f"weights: expected uint8 (neurons, 1 to {limits.ORDER:,}), got {actual}")
    if not 1 <= count <= len(weights) <= limits.NEURONS:
        raise InputError(f"cannot find the nearest {count} of {len(weights):,} neurons")
    validate_choice("search", search, SEARCH_METRICS)
    vectors.validate(weights.shape[1])
    row_count = len(vectors.values)
    out = np.empty((count, row_count), np.int64)
    search_rows = _select_search(weights, vectors, search, out)
    total_bytes = row_count * len(weights) * max(weights.shape[1], 8)
    thread_count = min(resolve_thread_count(n_jobs), total_bytes // _BYTES_PER_THREAD)
    for start, stop in split_range(row_count, total_bytes // _BYTES_BETWEEN_INTERRUPTS):
        ranges = split_range(stop - start, thread_count)
        map_in_threads(search_rows, [(start + low, start + high) for low, high in ranges])
    return out
