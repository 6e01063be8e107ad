"""Runs sweeps on several threads, in chunks that are short enough to interrupt."""

from typing import NamedTuple

import numpy as np

from .._jit.threads import map_in_threads, resolve_thread_count, split_range
from .._util.arrays import Floats
from .._util.progress import Progress
from .sweeps import States, SweepBlocks, SweepSchedule, allocate_buffers, run_sweeps

NOISES = ("logistic", "gaussian")
_RANDOMISING_TEMPERATURE = 1e36  # one sweep sets every free unit to 0 or 1 with equal probability
# Costs are in terms, which take about a nanosecond each.
_CHUNK_COST = 1 << 27
_MIN_THREAD_COST = 1 << 21
_MIN_CHUNK_SWEEPS = 16  # amortises loading the states
_MAX_CHUNK_SWEEPS = 1 << 20  # keeps the float32 counts exact


class RelaxationResult(NamedTuple):
    """The result of `Network.relax`.

    Attributes
    ----------
    states : ndarray of int8, shape (replicas, units)
        The final states.
    confidence : ndarray of shape (units,)
        Each unit's mean over the counted sweeps and the replicas. Empty if none was counted.
    """

    states: States
    confidence: Floats


class _Shard:
    """One thread's range of replicas, and its buffers."""

    def __init__(self, blocks: SweepBlocks, biases: Floats, rows: range, is_counted: bool) -> None:
        self.blocks, self.biases, self.rows = blocks, biases, rows
        self.buffers = allocate_buffers(blocks, biases, is_counted)
        self.on_counts = np.zeros(len(blocks.state_offsets) * is_counted)

    def run_chunk(
        self, schedule: SweepSchedule, states: States, rows: range, is_counted: bool
    ) -> None:
        chunk = slice(rows.start, rows.stop)
        biases = self.biases[chunk] if self.biases.ndim == 2 else np.empty((0, 0), np.float32)
        buffers, on_counts = self.buffers, self.on_counts
        if not is_counted:
            buffers, on_counts = buffers._replace(on_counts=buffers.on_counts[:0]), on_counts[:0]
        run_sweeps(self.blocks, buffers, schedule, rows.start, states[chunk], biases, on_counts)


def relax_replicas(
    blocks: SweepBlocks,
    biases: Floats,
    temperatures: Floats,
    start: States | int,
    *,
    noise: str = "logistic",
    seed: int = 0,
    counted_sweeps: int = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> RelaxationResult:
    """Run one sweep at each temperature; the last `counted_sweeps` give the confidence.

    `start` is the initial states, or a replica count for random states. `biases` is [unit] or
    [replica, unit], and infinite for a clamped unit. The caller validates every argument.
    """
    if isinstance(start, int):
        states = np.zeros((start, len(blocks.state_offsets)), np.int8)
        temperatures = np.append(_RANDOMISING_TEMPERATURE, temperatures)
    else:
        states = np.array(start, np.int8, order="C")
    temperatures = np.ascontiguousarray(temperatures, np.float32)
    biases = np.ascontiguousarray(biases, np.float32)
    sweep_count, width, cost = len(temperatures), blocks.group_size, blocks.sweep_cost
    keys = np.random.default_rng(seed).integers(1 << 32, size=(sweep_count, 2), dtype=np.uint32)

    group_count, burn_in = -(-len(states) // width), sweep_count - counted_sweeps
    max_threads = group_count * sweep_count * cost // _MIN_THREAD_COST
    shards = [
        _Shard(blocks, biases, range(len(states))[low * width : high * width], counted_sweeps > 0)
        for low, high in split_range(group_count, min(resolve_thread_count(n_jobs), max_threads))
    ]
    row_count = max(len(shard.rows) for shard in shards)
    chunk_sweeps = min(max(_CHUNK_COST // cost, _MIN_CHUNK_SWEEPS), _MAX_CHUNK_SWEEPS)
    chunk_rows = width * max(_CHUNK_COST // (cost * max(min(chunk_sweeps, sweep_count), 1)), 1)

    def run_task(task: tuple[_Shard, slice, slice]) -> None:
        shard, rows, sweeps = task
        schedule = SweepSchedule(temperatures[sweeps], keys[sweeps], noise == "gaussian")
        shard.run_chunk(schedule, states, shard.rows[rows], is_counted=sweeps.start >= burn_in)

    for phase_start, phase_stop in ((0, burn_in), (burn_in, sweep_count)):
        for first_sweep in range(phase_start, phase_stop, chunk_sweeps):
            sweeps = slice(first_sweep, min(first_sweep + chunk_sweeps, phase_stop))
            for first_row in range(0, row_count, chunk_rows):
                rows = slice(first_row, min(first_row + chunk_rows, row_count))
                map_in_threads(run_task, [(shard, rows, sweeps) for shard in shards])
                if progress:
                    done = first_sweep * row_count + (sweeps.stop - first_sweep) * rows.stop
                    progress(done, sweep_count * row_count)
    on_counts = np.sum([shard.on_counts for shard in shards], axis=0)
    return RelaxationResult(states, on_counts / max(counted_sweeps * len(states), 1))
