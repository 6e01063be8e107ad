"""Counts the pages, blocks and slots that a batch's updates touch, from its winners.

The counts depend only on the winner and the gains, so each such pair is visited once.
"""

from typing import NamedTuple

import numpy as np

from ..._jit.compilation import inline, kernel
from ..._util.arrays import Indices
from ...machine.counters import UpdateCounts
from ...machine.job import Batch, Job
from ...machine.partition import NeuronMap, find_slot_range
from ...machine.stencil import Stencil, row_exists
from .rules import Arithmetic
from .spans import SpanTable, count_runs, fill_span_table


class CountingInputs(NamedTuple):
    stencil: Stencil
    arithmetic: Arithmetic
    neuron_map: NeuronMap
    page_neurons: int
    page_count: int
    card_page_count: int
    window: int
    # Scratch space, zero between calls: [winner, set of gains, (wins, later vectors)].
    tallies: Indices

    @classmethod
    def create(cls, job: Job, arithmetic: Arithmetic) -> CountingInputs:
        partition = job.partition
        pages = partition.page_neurons, partition.page_count, partition.card_page_count
        tallies = np.zeros((partition.neuron_count, 2, 2), np.int64)
        neuron_map = partition.build_neuron_map()
        return cls(job.stencil, arithmetic, neuron_map, *pages, partition.window, tallies)


@inline
def _add_page(
    data: CountingInputs, counts: UpdateCounts, page: int, slots: int, runs: int, tally: Indices
) -> None:
    if page >= data.card_page_count:
        counts.host[0] += tally[0] * runs
    elif runs:
        is_last, index = np.uint64(page == data.page_count - 1), np.uint64(slots)
        counts.pages[is_last, index, 0] += tally[0]
        counts.pages[is_last, index, 1] += tally[0] * runs
        counts.pages[is_last, index, 2] += tally[1]


@inline
def _count_neighbourhood(
    data: CountingInputs, table: SpanTable, counts: UpdateCounts, winner: int, tally: Indices
) -> None:
    stencil, blocks, increments = data.stencil, data.neuron_map.blocks, counts.block_increments
    is_sparse, last_axis = counts.pages.shape[1] > 1, np.uint64(len(stencil.shape) - 1)
    (wins, later), centre_neuron = (tally[0], tally[1]), np.uint64(winner)
    column, columns = stencil.coordinates[centre_neuron, last_axis], stencil.shape[last_axis]
    rows = stencil.row_shifts[centre_neuron] * len(stencil.row_strides)
    first_span = table.bounds[np.uint64(rows + stencil.row_ranges[centre_neuron, 0])]
    stop_span = table.bounds[np.uint64(rows + stencil.row_ranges[centre_neuron, 1])]
    page = page_stop = runs = next_block = start_slot = stop_slot = 0
    for index in range(first_span, stop_span):
        span = table.spans[np.uint64(index)]
        if last_axis > 1 and not row_exists(stencil, winner, span["row"]):
            continue
        centre = winner + span["stride"]
        first, base = centre + max(span["first"], -column), span["offset"] - centre
        stop = centre + min(span["stop"], columns - column)
        while first < stop:
            if first >= page_stop:
                _add_page(data, counts, page, stop_slot - start_slot, runs, tally)
                page = np.int64(np.uint32(first) // np.uint32(data.page_neurons))  # type: ignore[assignment]
                page_stop, runs = (page + 1) * data.page_neurons, 0
                start_slot, stop_slot = data.page_neurons * is_sparse, 0
            end = min(stop, page_stop)
            runs += count_runs(table, base + first, base + end)
            if page >= data.card_page_count:
                counts.host[1] += wins * (end - first)
            if is_sparse:
                low, high = find_slot_range(data.neuron_map, first, end - 1)
                start_slot, stop_slot = min(start_slot, low), max(stop_slot, high)
            if len(increments) > 1:
                start_block = max(blocks[np.uint64(first)], next_block)
                next_block = blocks[np.uint64(end - 1)] + 1
                increments[np.uint64(start_block), 0] += wins
                increments[np.uint64(start_block), 1] += later
                increments[np.uint64(next_block), 0] -= wins
                increments[np.uint64(next_block), 1] -= later
            first = end
    _add_page(data, counts, page, stop_slot - start_slot, runs, tally)


@inline
def _have_equal_gains(batch: Batch, step: int, other: int) -> bool:
    for ring in range(batch.gains.shape[1]):
        if batch.gains[step, ring] != batch.gains[other, ring]:
            return False
    return True


@inline
def _tally_winners(
    data: CountingInputs, batch: Batch, winners: Indices, start: int
) -> tuple[int, int]:
    """Tally from `start` while the steps have at most two sets of gains.

    Two alternate under `inhibit_every`. Return the stop, and a step of the second set or -1.
    """
    steps, second_step, previous_step, kind = batch.steps, -1, -1, 0
    later = data.window - 1 - (batch.first + start) % data.window
    for index in range(start, len(winners)):
        step = steps[np.uint64(index)]
        if step != previous_step:
            previous_step, kind = step, int(not _have_equal_gains(batch, step, steps[start]))
            if kind and second_step < 0:
                second_step = step
            if kind and not _have_equal_gains(batch, step, second_step):
                return index, second_step
        tally = data.tallies[np.uint64(winners[np.uint64(index)]), np.uint64(kind)]
        tally[0] += 1
        tally[1] += min(later, len(steps) - 1 - index)
        later = later - 1 if later else data.window - 1
    return len(winners), second_step


@kernel
def count_updates(
    data: CountingInputs, table: SpanTable, batch: Batch, winners: Indices, counts: UpdateCounts
) -> None:
    """Add the updates of the presentations with these `winners` to `counts`. `table` is scratch."""
    start, neuron_count = 0, len(data.tallies)
    while start < len(winners):
        stop, second_step = _tally_winners(data, batch, winners, start)
        for kind in range(1 + (second_step >= 0)):
            step = second_step if kind else batch.steps[start]
            fill_span_table(table, data.stencil, batch.gains[step], data.arithmetic)
            for index in range(min(neuron_count, stop - start)):
                winner = index if neuron_count <= stop - start else winners[start + index]
                tally = data.tallies[np.uint64(winner), np.uint64(kind)]
                if tally[0]:
                    _count_neighbourhood(data, table, counts, winner, tally)
                    tally[0] = tally[1] = 0
        start = stop
