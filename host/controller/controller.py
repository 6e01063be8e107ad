"""The controller of one run: it partitions and loads the array, trains it and reads it back."""

from collections.abc import Mapping
from copy import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from neuralrack._jit.threads import resolve_thread_count
from neuralrack._util.archive import Arrays
from neuralrack._util.arrays import Bytes, Indices
from neuralrack._util.progress import Progress
from neuralrack.engines.clocked.engine import ClockedEngine
from neuralrack.engines.fast import engine as fast
from neuralrack.engines.floating.engine import FloatEngine
from neuralrack.engines.protocol import Engine
from neuralrack.errors import InputError, validate_int
from neuralrack.machine.config import RackConfig
from neuralrack.machine.counters import sum_counters
from neuralrack.machine.differences import select_shipped_rom
from neuralrack.machine.job import Batch, Job, Vectors
from neuralrack.machine.layout import Layout
from neuralrack.machine.microcode import Rom
from neuralrack.machine.partition import Partition
from neuralrack.machine.stencil import WINNER_STENCIL, Stencil, build_stencil

from ..settings import AnySettings, ResolvedSettings
from .bus_script import build_script
from .initialisation import create_initial_weights
from .paging import choose_partition
from .reference_run import ReferenceEngine
from .schedule import Schedule
from .workload import Workload, sample_small_workload

# Weight bytes searched per batch. Progress and Ctrl-C are handled between batches.
_BATCH_BYTES = {"fast": 1 << 33, "clocked": 1 << 23, "reference": 1 << 24, "float": 1 << 29}
_BATCH_PRESENTATIONS = 1 << 16


class Snapshot(NamedTuple):
    """The state of a run between two presentations, from which it can resume."""

    presented: int
    weights: Bytes  # (neurons, order)
    counters: Mapping[str, float]
    guards: Bytes | None = None  # each weight's guard bits, if it has any
    # Custom firmware and faults can leave state in any register or byte, so it is all saved.
    # The float engine's image is its exact weights.
    image: Arrays | None = None


def build_layout(settings: ResolvedSettings, order: int, masked: bool) -> Layout:
    rack, arithmetic = settings.rack, (settings.guard_bits, settings.search)
    memory = rack.difference_memory, rack.vector_split
    return Layout(rack.card_bytes, order, settings.gain_bits, masked, *arithmetic, *memory)


def build_job(
    settings: ResolvedSettings,
    schedule: Schedule,
    order: int,
    masked: bool,
    rom: Rom | None = None,
    stencil: Stencil | None = None,
) -> Job:
    schedule.check_gain_resolution()
    rack, wrap = settings.rack, settings.overflow == "wrap"
    layout = build_layout(settings, order, masked)
    shipped_rom = select_shipped_rom(settings.shipped_update, layout)
    if rom is None:
        rom = settings.firmware.build_rom(shipped_rom, layout) if settings.firmware else shipped_rom

    arguments = rack, rom, wrap, schedule.fixed_rounding, settings.shipped_update

    def estimate_cycles(partition: Partition) -> float:
        return _estimate_cycles(sample_small_workload(settings), partition, *arguments)

    partition = choose_partition(settings, layout, rom != shipped_rom, estimate_cycles)
    job = _create_job(partition, *arguments)
    return replace(job, stencil=stencil or build_stencil(settings.geometry, schedule.max_radius))


def _create_job(
    partition: Partition, rack: RackConfig, rom: Rom, wrap: bool, rounding: int | None, rule: str
) -> Job:
    script = build_script(partition, rack.timing, wrap, rounding, rule)
    return Job(rack, partition, rom, script, WINNER_STENCIL, wrap, rule)


@lru_cache(maxsize=256)  # pricing the policies takes as long as training a small map
def _estimate_cycles(workload: Workload, partition: Partition, *arguments: Any) -> float:
    job = _create_job(partition, *arguments)
    return sum_counters(job, job.script.present, *workload.count_work(partition))["cycles"]


class Controller:
    """One training run on vectors that are already scaled to bytes. The rack is loaded on creation.

    `rom` replaces the firmware. Faults, and a ROM that the fast engine does not support, run on the
    clocked engine. With `resume`, the schedule and the counters continue from that snapshot.
    `load=False` leaves the rack at power-on, for a caller that steps through the loading itself.
    `expected_count`, the presentations that the caller will make, affects only speed.
    """

    def __init__(
        self,
        settings: AnySettings,
        vectors: Vectors,
        rom: Rom | None = None,
        resume: Snapshot | None = None,
        load: bool = True,
        expected_count: int | None = None,
    ) -> None:
        self.settings = settings = settings.resolve()
        if settings.firmware and resume is None:  # a stored run continues as it began
            settings.firmware.check_expectations(rule=settings.rule, search=settings.search)
        row_count, order = vectors.values.shape
        self.schedule = Schedule(settings, row_count)
        self.job = job = build_job(settings, self.schedule, order, vectors.present is not None, rom)
        start = resume or Snapshot(
            0,
            create_initial_weights(
                settings.init, settings.geometry, vectors, settings.random_state
            ),
            {},
        )
        self.presented = validate_int("presented", start.presented, 0, self.schedule.passes)
        if start.guards is not None and start.guards.shape != start.weights.shape:
            raise InputError(
                f"guards: expected shape {start.weights.shape}, got {start.guards.shape}"
            )
        weights = job.partition.layout.pack_weights(start.weights, start.guards)
        self.is_customised = bool(settings.faults) or not fast.supports_job(job)
        self.engine: Engine
        if settings.is_float and rom is None:
            self.engine = FloatEngine(job, weights, vectors, settings.rule)
        elif settings.engine == "reference" and not (rom or settings.firmware or settings.faults):
            self.engine = ReferenceEngine(job, weights, vectors, settings, self.presented)
        elif settings.engine == "fast" and not self.is_customised:
            thread_count = resolve_thread_count(settings.n_jobs)
            count = expected_count or self.schedule.passes - self.presented
            self.engine = fast.FastEngine(job, weights, vectors, thread_count, count)
        else:
            self.settings = replace(settings, engine="clocked")
            self.engine = ClockedEngine(job, weights, vectors, settings.faults)
        if load:
            self.engine.load_weights()
        self.engine.restore_state(start.counters, start.image)

    def present(self, count: int) -> Indices:
        """Make up to `count` presentations, and return their winners.

        `count` is rounded up to a multiple of `search_batch`.
        """
        start, stop = self.presented, self.schedule.find_stop(self.presented, count)
        if stop <= start:
            return np.zeros(0, np.int64)
        self.presented = stop
        return self.engine.present_batch(self.build_batch(start, stop))

    def build_batch(self, start: int, stop: int) -> Batch:
        """Return presentations `start` to `stop`, with the later ones that the host prepares."""
        lookahead = self.job.partition.count_lookahead(stop, self.schedule.passes)
        batch = self.schedule.build_batch(start, stop + lookahead, self.job.stencil.distances)
        return batch._replace(lookahead=int(lookahead))

    def take_snapshot(self) -> Snapshot:
        """Return the run's current state, at no cost in clocks."""
        weights, guards = self.job.partition.layout.unpack_weights(self.engine.peek_weights())
        has_image = self.is_customised or self.settings.is_float
        image = self.engine.capture_image() if has_image else None
        if guards is not None:  # a fault can set a guard byte's other bits, which the image keeps
            guards &= (1 << self.settings.guard_bits) - 1
        return Snapshot(self.presented, weights, self.engine.counters, guards, image)

    @property
    def batch_size(self) -> int:
        """The number of presentations between progress reports."""
        partition = self.job.partition
        weight_bytes = partition.neuron_count * max(partition.layout.order, 8)
        return min(_BATCH_BYTES[self.settings.engine] // weight_bytes + 1, _BATCH_PRESENTATIONS)

    def finish(self, progress: Progress | None = None) -> Bytes:
        """Run the rest of the schedule and read the weights back, (neurons, order)."""
        while self.presented < self.schedule.passes:
            self.present(self.batch_size)
            if progress:
                progress(self.presented, self.schedule.passes)
        return self.job.partition.layout.unpack_weights(self.engine.read_weights())[0]

    @property
    def stats(self) -> dict[str, float]:
        """The engine's counters, and the emulated time that they amount to."""
        stats: dict[str, float] = {**self.engine.counters}
        if not self.settings.is_float:
            stats["pages"] = self.job.partition.page_count
        if "cycles" in stats:
            stats["rack_seconds"] = stats["cycles"] / self.job.rack.timing.clock_hz
        return stats
