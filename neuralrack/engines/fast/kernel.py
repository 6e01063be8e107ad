"""The fast engine's loop: search, then update, for a batch of presentations.

Each thread is a worker with its own shard. Workers exchange keys once per presentation. Each
has two slots in the exchange buffer, because it may be one presentation ahead of the others.
"""

import numpy as np

from ..._jit.atomics import THREAD_STRIDE, load_acquire, prefetch, store_release
from ..._jit.compilation import inline, kernel
from ..._util.arrays import Indices, Words
from ...machine.job import Batch
from .look_ahead import find_min_key, invalidate_keys, search_ahead
from .packing import prepare_search
from .search import INDEX_MASK, Query
from .shards import convert_to_map_key
from .spans import fill_span_table
from .update import KernelInputs, UpdateRequest, WorkerState, update_neighbourhood

_SEQUENCE_SHIFT = 55  # above a distance and an index; the higher bits identify the presentation
_SEQUENCE_COUNT = 1 << 63 - _SEQUENCE_SHIFT
_KEY_MASK = (1 << _SEQUENCE_SHIFT) - 1
_PREFETCHED_WORDS = 64


@inline
def _publish_key(exchange_buffer: Indices, thread_index: int, index: int, key: int) -> None:
    message = (index + 1) % _SEQUENCE_COUNT << _SEQUENCE_SHIFT | key & _KEY_MASK
    store_release(exchange_buffer, thread_index * THREAD_STRIDE + index % 2, message)


@inline
def _collect_keys(exchange_buffer: Indices, index: int, timeout_spins: int) -> tuple[int, int]:
    """Return the minimum of all workers' keys and the remaining spins, negative on a timeout."""
    sequence, key = (index + 1) % _SEQUENCE_COUNT, _KEY_MASK
    for slot in range(index % 2, len(exchange_buffer), THREAD_STRIDE):
        message = load_acquire(exchange_buffer, slot)
        while message >> _SEQUENCE_SHIFT != sequence:
            timeout_spins -= 1
            if timeout_spins < 0:
                return key, timeout_spins
            message = load_acquire(exchange_buffer, slot)
        key = min(key, message & _KEY_MASK)
    return key, timeout_spins


@inline
def _prefetch_row(vectors: Words, row: int) -> None:
    """Shuffled rows defeat the processor's prefetcher until it has seen a row's first lines."""
    for word in range(0, min(vectors.shape[1], _PREFETCHED_WORDS), 8):
        prefetch(vectors, row * vectors.shape[1] + word)


@kernel
def run_presentations(
    data: KernelInputs,
    masks: Words | None,
    worker: WorkerState,
    batch: Batch,
    start: int,
    stop: int,
    exchange_buffer: Indices,
    should_search: bool,
) -> int:
    """Run presentations `start` to `stop`, and return the index of the first that did not run.

    It returns early only if the key exchange times out, as it may on a loaded machine. If
    `should_search` is False, `worker.winners` is an input.
    """
    shard, packed = worker.shard, data.packed
    prepare_search(packed)
    # `timeout_spins` counts polls of `exchange_buffer`. Each presentation adds to it in proportion
    # to its work, which bounds the fraction of time spent waiting.
    spins_per_presentation = packed.weights.size // 2
    timeout_spins = max_spins = 4_000_000 + 8 * spins_per_presentation
    search_stop = start if should_search else stop
    for index in range(start, stop):
        _prefetch_row(data.vectors, batch.rows[np.uint64(min(index + 2, len(batch.rows) - 1))])
        step = batch.steps[index]
        table = worker.span_tables[1] if step & 1 else worker.span_tables[0]
        if table.header[0]["step"] != step:
            table.header[0]["step"] = step
            fill_span_table(table, data.stencil, batch.gains[step], data.arithmetic)
        if index == search_stop:
            # The bounds of the look-ahead assume one update between two searches.
            if index == start or data.search_batch > 1:
                invalidate_keys(shard)
            search_stop = min(index + data.search_batch, stop)
            for position in range(index, search_stop):
                query = Query(data.vectors, batch.rows, position)
                if not shard.look_ahead.is_early:
                    search_ahead(packed, shard, query, masks, exchange_buffer[:0])
                key = find_min_key(packed, shard, query, masks)
                if len(exchange_buffer):
                    key = convert_to_map_key(shard, key)
                    _publish_key(exchange_buffer, worker.thread_index, position, key)
                    if shard.look_ahead.is_early:
                        next_query = Query(data.vectors, batch.rows, position + 1)
                        search_ahead(packed, shard, next_query, masks, exchange_buffer)
                    timeout_spins = min(timeout_spins + spins_per_presentation, max_spins)
                    key, timeout_spins = _collect_keys(exchange_buffer, position, timeout_spins)
                    if timeout_spins < 0:
                        return index
                worker.winners[position] = key & INDEX_MASK
        row, winner = batch.rows[index], worker.winners[index]
        round_offset = batch.round_offsets[index] << 16 - data.arithmetic.gain_bits
        request = UpdateRequest(data, worker, row, round_offset, winner, table)
        update_neighbourhood(packed, request, masks)
    return stop
