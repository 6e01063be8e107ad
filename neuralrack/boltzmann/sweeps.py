"""The compiled sweep: a unit is set to 1 if its field exceeds the noise.

A block of lanes is updated at once. `layout` fills it with one unit of 16 or 32 replicas, or with
16 units of one replica. A unit's noise is a hash of the seed, the sweep, the replica and the unit,
so the result depends on neither the layout nor the threads, and the replicas are independent.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._jit.compilation import inline, kernel
from .._jit.float_vector import FLOAT_LANES, convert_to_floats, multiply_add, sqrt, view_as_floats
from .._jit.vector import Vector, load, splat, store, view
from .._util.arrays import Floats, Indices, allocate_aligned

type States = NDArray[np.int8]
type Bits = NDArray[np.uint32]

LANES = FLOAT_LANES
DOUBLE_LANES = 2 * LANES
NOISE_BATCH_SIZE = 64  # blocks whose noise is drawn in one loop, with no dependency on the states
BLOCK_COST = 12  # the cost of a block's noise and comparison, in terms
_ONE_BITS = 0x3F80_0000  # float32 1.0
_HALF_RANGE_BITS = 0x4F00_0001  # the first float32 above 2**31
_HASH_MULTIPLIERS = 0x7FEB_352D, 0x846C_A68B  # Chris Wellons's "lowbias32"
# Least-squares polynomials, highest power first. Each gives a unit's probability to within 1e-6.
_ARCTANH = 0.41615022, 0.66644853, 2.00000042  # 2 arctanh(z) / z in z**2, for |z| < 0.2
_GAUSSIAN = (  # Gaussian quantile / logistic quantile l, in sqrt(20 / (20 + l**2))
    *(0.5135361256, -2.4406408597, 5.1792327935, -6.3370720972),
    *(5.0122804261, -2.6844858980, 1.2816418301, 0.1021650317),
)


class SweepBlocks(NamedTuple):
    """A network in update order. A term is a weight times one block of states.

    Offsets index the arrays of `SweepBuffers`, where the lanes of a block are contiguous.
    """

    state_offsets: Indices  # [unit] the offset of its state in the group's first replica
    targets: Indices  # [block] the offset of its states
    keys: Bits  # [block] or [block, lane]: the unit's input to the hash
    term_starts: Indices  # [block + 1]
    sources: Indices  # [term] the offset of the states that it reads
    weights: Bits  # [term] or [term, lane]: float32 bit patterns
    buffer_size: int
    group_size: int  # the replicas that one sweep updates: 1, LANES or DOUBLE_LANES

    @property
    def sweep_cost(self) -> int:
        """The cost of one sweep, in terms."""
        return len(self.sources) + BLOCK_COST * len(self.targets)


class SweepBuffers(NamedTuple):
    """One thread's working memory."""

    states: Floats  # [offset]
    biases: Floats  # [offset]
    on_counts: Floats  # [offset]; empty if sweeps are not counted
    noise: Floats  # [NOISE_BATCH_SIZE, lane]
    replicas: Bits  # [lane]


class SweepSchedule(NamedTuple):
    temperatures: Floats  # [sweep]
    keys: Bits  # [sweep, 2]
    is_gaussian: bool


def allocate_buffers(blocks: SweepBlocks, biases: Floats, is_counted: bool) -> SweepBuffers:
    """Shared `biases`, [unit], are stored here; `run_sweeps` loads those that are per replica."""
    size = blocks.buffer_size
    sizes = size, size, size * is_counted, NOISE_BATCH_SIZE * DOUBLE_LANES
    states, lane_biases, on_counts, noise = (allocate_aligned((n,), np.float32) for n in sizes)
    lane_biases[:] = -np.inf  # idle lanes stay off
    if biases.ndim == 1:
        lane_biases[blocks.state_offsets[:, None] + np.arange(blocks.group_size)] = biases[:, None]
    return SweepBuffers(states, lane_biases, on_counts, noise, np.zeros(DOUBLE_LANES, np.uint32))


@inline
def _load_floats(array: Any, offset: int) -> Vector:
    return view_as_floats(load(array, offset, np.uint32))


@inline
def _load_row(array: Bits, row: int) -> Vector:
    if array.ndim == 1:
        return splat(array[np.uint64(row)], np.uint32)
    return load(array, row * LANES, np.uint32)


@inline
def _mix_words(words: Vector) -> Vector:
    """A permutation of 32-bit words in which each upper bit depends on every input bit."""
    words = words * _HASH_MULTIPLIERS[0]
    return (words ^ words >> 15) * _HASH_MULTIPLIERS[1]


@inline
def _hash_words(words: Vector) -> Vector:
    words = _mix_words(words ^ words >> 16)
    return words ^ words >> 16


@inline
def _to_logistic(words: Vector) -> Vector:
    """log(u / (1 - u)), where u is uniform and at least 2**-24 from 0 and 1."""
    signed = convert_to_floats(view(words, np.int32))
    half = view_as_floats(splat(_HALF_RANGE_BITS, np.uint32))
    numerator, denominator_bits = half + signed, view(half - signed, np.int32)
    # Range reduction: factor out the power of two nearest to the ratio, then use a short series.
    exponent = (view(numerator, np.int32) - denominator_bits + (1 << 22)) & -(1 << 23)
    denominator = view_as_floats(denominator_bits + exponent)
    z = (numerator - denominator) / (numerator + denominator)
    square = z * z
    series = (square * _ARCTANH[0] + _ARCTANH[1]) * square + _ARCTANH[2]
    return series * z + convert_to_floats(exponent) * (np.log(2.0) / (1 << 23))


@inline
def _to_gaussian(logistic: Vector) -> Vector:
    """The Gaussian deviate at the same quantile."""
    one = view_as_floats(splat(_ONE_BITS, np.uint32))
    x = one / sqrt(logistic * logistic * 0.05 + one)
    ratio = one * _GAUSSIAN[0]
    for coefficient in _GAUSSIAN[1:]:
        ratio = ratio * x + coefficient
    return logistic * ratio


@inline
def _draw_noise(
    blocks: SweepBlocks, buffers: SweepBuffers, schedule: SweepSchedule, sweep: int, start: int
) -> int:
    """Draw the noise of the batch of blocks from `start`, and return the batch's size.

    Each loop body is short, so that the processor overlaps many iterations.
    """
    count = min(NOISE_BATCH_SIZE, len(blocks.targets) - start)
    noise, vector_count = buffers.noise, (blocks.group_size + LANES - 1) // LANES
    for vector in range(vector_count):
        replicas = load(buffers.replicas, vector * LANES, np.uint32)
        keys = _hash_words(replicas ^ schedule.keys[sweep, 0])
        keys = _hash_words(keys + schedule.keys[sweep, 1])
        for i in range(count):
            words = _mix_words(keys ^ _load_row(blocks.keys, start + i))
            store(noise, (i * vector_count + vector) * LANES, words)
    for i in range(count * vector_count):
        store(noise, i * LANES, view(_to_logistic(load(noise, i * LANES, np.uint32)), np.uint32))
    if schedule.is_gaussian:
        for i in range(count * vector_count):
            store(noise, i * LANES, view(_to_gaussian(_load_floats(noise, i * LANES)), np.uint32))
    return count


@inline
def _update_block(
    blocks: SweepBlocks, buffers: SweepBuffers, start: int, i: int, temperature: float, width: int
) -> None:
    """Update block `start + i`. With a `width` of two vectors, both share each term's loads."""
    block = np.uint64(start + i)  # unsigned, so that numba omits its check for negative indices
    states, target = buffers.states, blocks.targets[block]
    field = upper_field = view_as_floats(splat(0, np.uint32))
    for term in range(blocks.term_starts[block], blocks.term_starts[block + np.uint64(1)]):
        source = blocks.sources[np.uint64(term)]
        weights = view_as_floats(_load_row(blocks.weights, term))
        field = multiply_add(weights, _load_floats(states, source), field)
        if width > LANES:
            upper_field = multiply_add(weights, _load_floats(states, source + LANES), upper_field)
    # The bias is added last, so that a tiny one still decides when the weights cancel.
    field = field + _load_floats(buffers.biases, target)
    is_on = field > _load_floats(buffers.noise, i * width) * temperature
    store(states, target, is_on & _ONE_BITS)
    if width > LANES:
        upper_field = upper_field + _load_floats(buffers.biases, target + LANES)
        is_on = upper_field > _load_floats(buffers.noise, i * width + LANES) * temperature
        store(states, target + LANES, is_on & _ONE_BITS)


@inline
def _run_sweep(
    blocks: SweepBlocks, buffers: SweepBuffers, schedule: SweepSchedule, sweep: int
) -> None:
    temperature = schedule.temperatures[sweep]
    for start in range(0, len(blocks.targets), NOISE_BATCH_SIZE):
        count = _draw_noise(blocks, buffers, schedule, sweep, start)
        # Two loops, so that the width is a compile-time constant in each.
        if blocks.weights.ndim == 1 and blocks.group_size > LANES:
            for i in range(count):
                _update_block(blocks, buffers, start, i, temperature, DOUBLE_LANES)
        else:
            for i in range(count):
                _update_block(blocks, buffers, start, i, temperature, LANES)
    for offset in range(0, len(buffers.on_counts), LANES):
        total = _load_floats(buffers.on_counts, offset) + _load_floats(buffers.states, offset)
        store(buffers.on_counts, offset, view(total, np.uint32))


@kernel
def run_sweeps(
    blocks: SweepBlocks,
    buffers: SweepBuffers,
    schedule: SweepSchedule,
    first_replica: int,
    states: States,
    biases: Floats,
    on_counts: Floats,
) -> None:
    """Run `schedule` on `states`, [replica, unit], and add to `on_counts`, [unit], unless empty.

    `biases` has one row per replica, or no rows if all replicas use `buffers.biases`.
    """
    state_offsets, group_size = blocks.state_offsets, blocks.group_size
    for start in range(0, len(states), group_size):
        lane_count = min(group_size, len(states) - start)
        for lane in range(DOUBLE_LANES):
            buffers.replicas[lane] = first_replica + start + lane % group_size
        for unit in range(len(state_offsets)):
            for lane in range(lane_count):
                offset = np.uint64(state_offsets[unit] + lane)
                buffers.states[offset] = states[np.uint64(start + lane), unit]
                if len(biases):
                    buffers.biases[offset] = biases[np.uint64(start + lane), unit]
        for i in range(len(buffers.on_counts)):
            buffers.on_counts[i] = 0
        for sweep in range(len(schedule.temperatures)):
            _run_sweep(blocks, buffers, schedule, sweep)
        for unit in range(len(state_offsets)):
            for lane in range(lane_count):
                offset = np.uint64(state_offsets[unit] + lane)
                states[np.uint64(start + lane), unit] = buffers.states[offset] > 0
                if len(on_counts):
                    on_counts[unit] += buffers.on_counts[offset]
