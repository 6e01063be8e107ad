"""The engine that computes the effect of a whole batch of presentations.

It keeps the weights in its own layout and sums the counters from the ROM and the script. The
cards' memory and registers are reconstructed only by `get_cards`.
"""

from collections import Counter
from collections.abc import Mapping
from functools import partial

import numpy as np

from ... import limits
from ..._jit.atomics import THREAD_STRIDE
from ..._jit.threads import map_in_threads
from ..._util.archive import Arrays
from ..._util.arrays import Bytes, Indices, allocate_aligned
from ...errors import InputError
from ...machine.assembler import get_shipped_rom
from ...machine.card import Cards
from ...machine.counters import COUNTERS, PresentationCounts, UpdateCounts, sum_counters
from ...machine.differences import select_shipped_rom
from ...machine.job import Batch, Job, Vectors
from .card_state import CardStateBuilder, LastPresentation, can_rebuild_cards
from .counting import CountingInputs, count_updates
from .kernel import run_presentations
from .packing import pack_weights, unpack_weights
from .rules import Arithmetic
from .shards import Shard, copy_shard_weights, create_shards, merge_shard_weights
from .spans import SpanTable
from .update import KernelInputs, WorkerState

# The digests are literals, not computed from firmware/, so that an edited microprogram never runs
# with the arithmetic in rules.py. Each maps to (rule, search, has guard bits).
_KNOWN_ROMS = {
    "fa361cccbac9f22b": ("sign", "cityblock", False),
    "3a0d3c1c77f4945a": ("sign", "cityblock", True),
    "273ad293bbe21316": ("sign", "euclidean", False),
    "829566e3ba969cb3": ("sign", "euclidean", True),
    "226808756c5423bc": ("proportional", "cityblock", False),
    "feb7a4384b11c2b3": ("proportional", "cityblock", True),
    "291f880dabf390db": ("proportional", "euclidean", False),
    "d3767c7df0e9e4a8": ("proportional", "euclidean", True),
    "81dd71016f9b94df": ("truncating", "cityblock", False),
    "136ec65e28cdca9f": ("truncating", "cityblock", True),
    "2bc757a982e7c7bd": ("truncating", "euclidean", False),
    "0c94e5baed10d482": ("truncating", "euclidean", True),
}
_BYTES_PER_THREAD = 96 << 10  # of city-block search, which repay one more thread's key exchange
_BACKOFF_BATCHES = 7  # batches to run on one thread after an early timeout
_NO_EXCHANGE = np.zeros(0, np.int64)


def _identify_rule(job: Job) -> str | None:
    """Return the rule of the job's ROM, or None if it is not a shipped one for the job's layout."""
    layout = job.partition.layout
    for digest, (rule, *variant) in _KNOWN_ROMS.items():
        if (
            variant == [layout.search, layout.guard_bits > 0]
            and get_shipped_rom(rule, layout.search, layout.guard_bits > 0).digest == digest
            and select_shipped_rom(rule, layout) == job.rom
        ):
            return rule
    return None


def supports_job(job: Job) -> bool:
    return _identify_rule(job) is not None


def _create_worker(job: Job, thread_index: int, shard: Shard, batch_size: int) -> WorkerState:
    tables = SpanTable.allocate(job.stencil), SpanTable.allocate(job.stencil)
    counts, winners = allocate_aligned((3,), np.int64), np.empty(batch_size, np.int64)
    split_input = allocate_aligned((2, -(-job.partition.layout.order // 64) * 8), np.uint64)
    return WorkerState(thread_index, shard, tables, split_input, counts[2:], counts[:2], winners)


class FastEngine:
    """An `Engine` for the shipped firmware, on up to `thread_count` threads.

    `expected_count`, of presentations, limits the time spent on choosing a memory layout.
    """

    def __init__(
        self,
        job: Job,
        weights: Bytes,
        vectors: Vectors,
        thread_count: int = 1,
        expected_count: int = limits.PASSES,
    ) -> None:
        job.check_weights(weights)
        job.check_vectors(vectors)
        if not supports_job(job):
            raise InputError(f"ROM {job.rom.digest} is custom firmware: use the clocked engine")
        self.job, self._vectors = job, vectors
        rule, layout = _identify_rule(job), job.partition.layout
        sign, truncate = rule == "sign", rule == "truncating"
        arithmetic = Arithmetic(sign, job.wrap, layout.gain_bits, layout.guard_bits, truncate)
        packed = pack_weights(
            *layout.unpack_weights(weights), layout.search, vectors.values, expected_count
        )
        words, self._masks = packed.pack_vectors(vectors)
        partition = job.partition
        search_batch = partition.window if partition.stale else 1
        self._data = KernelInputs(packed, words, job.stencil, arithmetic, search_batch)
        has_counts = partition.paged or partition.sparse
        self._counting = CountingInputs.create(job, arithmetic) if has_counts else None
        if partition.stale:  # a timeout could stop the threads within a window
            thread_count = 1
        cost_bytes = packed.weights.nbytes * (2 if packed.is_squared else 1)
        thread_count = min(thread_count, 1 + cost_bytes // _BYTES_PER_THREAD)
        shard_map = partial(create_shards, packed, arithmetic, job.stencil.shape)
        (self._single_shard,) = shard_map(1)
        self._thread_shards = shard_map(thread_count) if thread_count > 1 else []
        self._counters: Counter[str] = Counter()
        self._is_loaded = self._is_read_back = False
        self._backoff_batches = 0
        self._last: LastPresentation | None = None

    def load_weights(self) -> None:
        self._counters.update(sum_counters(self.job, self.job.script.load))
        self._is_loaded = True

    def present_batch(self, batch: Batch) -> Indices:
        job, packed, count = self.job, self._data.packed, batch.presentation_count
        job.check_batch(batch, len(self._vectors.values))
        if not self._is_loaded:
            raise InputError("call load_weights before present_batch")
        if batch.first % self._data.search_batch or (job.partition.stale and batch.lookahead):
            raise InputError("with stale winners, a batch must consist of whole windows")
        worker = _create_worker(job, 0, self._single_shard, count)
        completed = 0
        self._backoff_batches -= 1
        if self._thread_shards and self._backoff_batches < 0:
            completed = self._present_in_threads(batch, count - 1, worker)
            self._backoff_batches = _BACKOFF_BATCHES if completed < count // 8 else 0
        run_range = partial(run_presentations, self._data, self._masks, worker, batch)
        if can_rebuild_cards(job.partition):
            run_range(completed, count - 1, _NO_EXCHANGE, True)
            # `get_cards` replays the last presentation, so it needs the weights from before it.
            previous = packed._replace(weights=packed.weights.copy(), guards=packed.guards.copy())
            run_range(count - 1, count, _NO_EXCHANGE, True)
            last_batch = batch.get_slice(count - 1, count)
            self._last = LastPresentation(previous, last_batch, int(worker.winners[-1]))
        else:
            run_range(completed, count, _NO_EXCHANGE, True)
        self._is_read_back = False
        self._counters.update(self._count_batch(batch, worker))
        self._counters["rounded_to_nothing"] += int(worker.probes[0])
        self._counters["wraps" if job.wrap else "saturations"] += int(worker.probes[1])
        return worker.winners

    def _count_batch(self, batch: Batch, worker: WorkerState) -> Counter[str]:
        job, count = self.job, batch.presentation_count
        updates = UpdateCounts.zeros(job.partition)
        if self._counting:
            count_updates(self._counting, worker.span_tables[0], batch, worker.winners, updates)
        else:
            updates.pages[1, 0, :2] = count, worker.run_count[0]
        bounds = batch.first, batch.first + count, batch.first + len(batch.rows)
        presentations = PresentationCounts.from_range(*bounds, job.partition.window)
        return sum_counters(job, job.script.present, presentations, updates)

    def _present_in_threads(self, batch: Batch, count: int, merged: WorkerState) -> int:
        """Run up to `count` presentations, until a timeout, and return how many completed.

        `merged` receives the workers' winners and counts.
        """
        packed, shards = self._data.packed, self._thread_shards
        exchange_buffer = allocate_aligned((THREAD_STRIDE * len(shards),), np.int64)
        workers = [_create_worker(self.job, i, shard, count) for i, shard in enumerate(shards)]
        inputs = [self._data._replace(packed=copy_shard_weights(packed, s)) for s in shards]

        def run_worker(worker: WorkerState) -> int:
            arguments = inputs[worker.thread_index], self._masks, worker, batch
            return run_presentations(*arguments, 0, count, exchange_buffer, True)

        stops = map_in_threads(run_worker, workers)
        completed = max(stops)
        winners = workers[stops.index(completed)].winners
        for worker, data, stop in zip(workers, inputs, stops, strict=True):
            # A worker that timed out is one presentation behind those that received its key.
            arguments = data, self._masks, worker._replace(winners=winners), batch
            run_presentations(*arguments, stop, completed, _NO_EXCHANGE, False)
            merge_shard_weights(data.packed, worker.shard, packed)
        merged.probes[:] = sum(worker.probes for worker in workers)
        merged.winners[:completed] = winners[:completed]
        merged.run_count[:] = workers[0].run_count
        return completed

    def read_weights(self) -> Bytes:
        self._counters.update(sum_counters(self.job, self.job.script.read_back))
        self._is_read_back = True
        return self.peek_weights()

    def peek_weights(self) -> Bytes:
        return unpack_weights(self._data.packed, self.job.partition)

    def capture_image(self) -> None:
        """The shipped firmware keeps no state between presentations other than the weights."""

    def restore_state(self, counters: Mapping[str, float], image: Arrays | None = None) -> None:
        for name in counters.keys() & COUNTERS:
            self._counters[name] = int(counters[name])

    def get_cards(self) -> Cards:
        if not can_rebuild_cards(self.job.partition):
            raise InputError("only the clocked engine has the cards' state for this partition")
        builder = CardStateBuilder(self.job, self.peek_weights())
        if self._is_loaded:
            builder.replay_load()
        if self._last is not None:
            builder.replay_presentation(self._last, self._vectors)
        if self._is_read_back:
            builder.replay_read_back()
        return builder.cards

    @property
    def counters(self) -> dict[str, int]:
        return {name: self._counters[name] for name in COUNTERS}
