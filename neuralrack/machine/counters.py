"""The engines' counters, and their computation from a script without running it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._util.arrays import Indices
from .card import PROBE_COUNTERS
from .job import Job
from .microcode import Rom, Routine
from .partition import Partition
from .script import Action, Loop, Phase, ScriptStep

PHASE_COUNTERS = {phase: f"{phase.name.lower()}_cycles" for phase in Phase}
# docs/machine.md defines each counter.
COUNTERS = (
    *("cycles", *PHASE_COUNTERS.values(), "card_busy_cycles", "bus_busy_cycles", "issue_cycles"),
    *("overlap_cycles", "bus_words", "bus_bytes", "presentations", "gain_runs", "page_updates"),
    *PROBE_COUNTERS,
)
LOOP_COUNTERS = {
    Loop.PRESENTATION: "presentations",
    Loop.RUN: "gain_runs",
    Loop.PAGE_TO_UPDATE: "page_updates",
    Loop.PAGE_IF_UPDATED: "page_updates",
}


class PresentationCounts(NamedTuple):
    """The counts that follow from the presentations' indices. A sample's may have fractions."""

    presentations: int = 0
    first_presentations: float = 0  # with index 0
    windows: float = 0  # that start in these presentations
    window_vectors: float = 0  # the total length of those windows

    @classmethod
    def from_range(cls, start: int, stop: int, passes: int, window: int) -> PresentationCounts:
        first_window, stop_window = -(-start // window), -(-stop // window)
        vectors = min(stop_window * window, passes) - min(first_window * window, passes)
        return cls(stop - start, int(start == 0 < stop), stop_window - first_window, vectors)


class UpdateCounts(NamedTuple):
    """The only counts through which the data affects the clocks.

    A repeated search is the search of an updated page or block for a later vector of the window.
    """

    # [is last page, slots visited or 0 for all, (updates, runs of gains, repeated searches)]
    pages: NDArray[Any]
    # [block, (updates, repeated searches)]: the increase from the previous block
    block_increments: NDArray[Any]
    host: NDArray[Any]  # the runs and the neurons that the host updated

    @classmethod
    def zeros(cls, partition: Partition, dtype: DTypeLike = np.int64) -> UpdateCounts:
        pages = np.zeros((2, partition.sparse * partition.max_slots + 1, 3), dtype)
        blocks = np.zeros((partition.loads_blocks * partition.block_count + 1, 2), dtype)
        return cls(pages, blocks, np.zeros(2, dtype))


def sum_counters(
    job: Job,
    steps: tuple[ScriptStep, ...],
    presentations: PresentationCounts | None = None,
    updates: UpdateCounts | None = None,
) -> Counter[str]:
    """Compute what running `steps` would add to each counter."""
    updates = updates or UpdateCounts.zeros(job.partition)
    counter = _ScriptCounter(job, presentations or PresentationCounts(), updates)
    counter.add_steps(steps, _Scope())
    return +Counter(counter.totals)  # drops the zeros


def bound_presentation_cycles(job: Job) -> int:
    """Return an upper bound on the clocks of any presentation, or of a window of stale winners."""
    partition = job.partition
    window, updates = partition.window, UpdateCounts.zeros(partition)
    count = window if partition.stale else 1
    page_counts = np.array([1, partition.page_neurons, window]) * count
    updates.pages[:, -1] = page_counts * partition.page_count
    updates.block_increments[0] = 1, window
    updates.host[:] = partition.host_neurons * count
    presentations = PresentationCounts(count, 1, 1, window)
    return sum_counters(job, job.script.present, presentations, updates)["cycles"]


class _Scope(NamedTuple):
    """The steps of a loop's body run `count * factor` times."""

    count: Any = 1  # iterations of the innermost loop that has its own count
    factor: int = 1  # iterations of the fixed loops around or inside that one
    is_last: int = 1  # of the page; all other pages are full
    slots: int = 0  # that a routine visits, or 0 for all
    neurons: int = 0  # of the block
    is_repeated_search: int = 0
    slot_histogram: Sequence[tuple[int, Any]] = ()  # (slots, part of `count`), if `slots` varies


@lru_cache(maxsize=256)
def _time_routine(rom: Rom, routine: int, order: int) -> tuple[int, int]:
    """Return the clocks outside the neuron loop, and those for each slot."""
    fixed, one_slot = (rom.clocks(Routine(routine), slots, order) for slots in (0, 1))
    return fixed, one_slot - fixed


class _ScriptCounter:
    def __init__(self, job: Job, presentations: PresentationCounts, updates: UpdateCounts) -> None:
        self.totals: dict[str, Any] = dict.fromkeys(COUNTERS, 0)
        self._job, self._presentations, self._updates = job, presentations, updates
        self._partition = partition = job.partition
        self._page_count, self._word_bytes = partition.page_count, job.rack.timing.word_bytes
        # [is last page]: (size, first block, number of blocks) for each size, the larger first
        self._blocks = [self._classify_blocks(0), self._classify_blocks(self._page_count - 1)]

    @cached_property
    def _block_counts(self) -> NDArray[Any]:
        return self._updates.block_increments.cumsum(axis=0)

    @cached_property
    def _slot_counts(self) -> list[Indices]:
        """[is last page]: the numbers of slots that some update visits."""
        return [counts[:, 0].nonzero()[0] for counts in self._updates.pages]

    @cached_property
    def _page_counts(self) -> list[list[Any]]:
        """[is last page]: the updates, the runs of gains and the repeated searches."""
        pairs = zip(self._updates.pages, self._slot_counts, strict=True)
        return [counts[slots].sum(axis=0).tolist() for counts, slots in pairs]

    def _replace_count(self, scope: _Scope, column: int) -> _Scope:
        """Take the count of `scope`, and its histogram, from `column` of `UpdateCounts.pages`."""
        histogram, is_last = [], scope.is_last
        if self._partition.sparse:
            slots = self._slot_counts[is_last]
            counts = self._updates.pages[is_last, slots, column]
            histogram = list(zip(slots.tolist(), counts.tolist(), strict=True))
        return scope._replace(count=self._page_counts[is_last][column], slot_histogram=histogram)

    def _classify_blocks(self, page: int) -> list[tuple[int, int, int]]:
        partition = self._partition
        groups, page_neurons = partition.group_count, partition.page_neurons
        neurons = min(page_neurons, partition.neuron_count - page * page_neurons)
        (size, larger), first = divmod(neurons, groups), page * groups
        classes = [(size + 1, first, larger), (size, first + larger, groups - larger)]
        return [blocks for blocks in classes if blocks[0] and blocks[2]]

    def add_steps(self, steps: tuple[ScriptStep, ...], scope: _Scope) -> None:
        for step in steps:
            if step.action != Action.LOOP:
                self._add_step(step, scope)
                continue
            for inner in self._iter_scopes(loop := Loop(step.value), scope):
                if inner.count and inner.factor:
                    if loop in LOOP_COUNTERS:
                        self.totals[LOOP_COUNTERS[loop]] += inner.count
                    self.add_steps(step.body, inner)

    def _iter_scopes(self, loop: Loop, scope: _Scope) -> Iterator[_Scope]:
        """Yield a scope for each set of the loop's iterations that cost the same."""
        factor, is_last = scope.factor, scope.is_last
        match loop:
            case Loop.PAGE if self._partition.host_neurons:
                yield scope._replace(is_last=0)
            case Loop.PAGE:
                yield scope._replace(factor=factor * (self._page_count - 1), is_last=0)
                yield scope._replace(is_last=1)
            case Loop.CARD:
                for size, _, block_count in self._blocks[is_last]:
                    yield scope._replace(factor=factor * block_count, neurons=size)
            case Loop.CARD_TO_UPDATE:
                for size, first, block_count in self._blocks[is_last]:
                    stop = first + block_count * (1 if is_last else self._page_count - 1)
                    count = self._block_counts[first:stop, scope.is_repeated_search].sum().item()
                    yield scope._replace(count=count, neurons=size)
            case Loop.PAGE_TO_UPDATE | Loop.PAGE_IF_UPDATED:
                for kind in (0, 1) if loop == Loop.PAGE_TO_UPDATE else (is_last,):
                    yield _Scope(self._page_counts[kind][0], is_last=kind)
            case Loop.SLOT_RANGE:
                yield self._replace_count(scope, 0)
            case Loop.RUN:
                yield self._replace_count(scope, 1)
            case Loop.LATER_VECTOR:
                yield scope._replace(count=self._page_counts[is_last][2], is_repeated_search=1)
            case Loop.SLOT:
                yield scope._replace(factor=factor * self._blocks[is_last][0][0], slots=1)
            case Loop.PART:
                yield scope._replace(factor=factor * self._partition.layout.vector_split)
            case Loop.HOST_RUN | Loop.HOST_NEURON:
                yield _Scope(self._updates.host.item(int(loop == Loop.HOST_NEURON)))
            case Loop.NEXT_VECTOR:
                yield scope
            case _:
                loops = Loop.PRESENTATION, Loop.FIRST_PRESENTATION, Loop.WINDOW, Loop.VECTOR
                yield scope._replace(count=self._presentations[loops.index(loop)])

    def _add_step(self, step: ScriptStep, scope: _Scope) -> None:
        totals, repeats, cycles = self.totals, scope.count * scope.factor, step.clocks
        if step.action == Action.ARBITRATE:
            cycles *= step.size
            totals["bus_busy_cycles"] += repeats * cycles
        elif step.action < Action.ARBITRATE:
            moves_weights = step.action in (Action.SEND_WEIGHTS, Action.FETCH_WEIGHTS)
            byte_count = step.size * (scope.neurons if moves_weights else 1)
            word_count = -(-byte_count // self._word_bytes)
            cycles *= word_count
            totals["bus_busy_cycles"] += repeats * (cycles - word_count * step.issue_clocks)
            totals["issue_cycles"] += repeats * word_count * step.issue_clocks
            totals["bus_words"] += repeats * word_count
            totals["bus_bytes"] += repeats * byte_count
        cycles *= repeats
        if step.action == Action.START:
            cycles += self._add_routine(step, scope)
        totals["cycles"] += cycles
        totals[PHASE_COUNTERS[step.phase]] += cycles

    def _add_routine(self, step: ScriptStep, scope: _Scope) -> Any:
        """Count the routine that `step` starts. Return the clocks for which the host waits."""
        order = self._partition.layout.card_order
        fixed, slot_cycles = _time_routine(self._job.rom, step.value, order)
        all_slots, busy_cycles, overlap_cycles = self._blocks[scope.is_last][0][0], 0, 0
        for slots, count in scope.slot_histogram or [(scope.slots, scope.count)]:
            cycles = fixed + slot_cycles * (slots or all_slots)
            busy_cycles += count * scope.factor * cycles
            overlap_cycles += count * scope.factor * min(cycles, step.overlap_clocks)
        self.totals["card_busy_cycles"] += busy_cycles
        self.totals["overlap_cycles"] += overlap_cycles
        return busy_cycles - overlap_cycles
