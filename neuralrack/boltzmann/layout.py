"""The update order of the units, and their assignment to vector lanes.

A time-spread network is periodic. If no weight connects units whose indices differ by a multiple
of a period, then units i, i + period, i + 2 * period... can be updated together, and their
neighbours are contiguous too. The period is derived from the weight matrix alone. Any network can
instead run with replicas in the lanes. All layouts add the same terms in the same order.
"""

from functools import cached_property
from typing import Any

import numpy as np

from .._jit.compilation import kernel
from .._util.arrays import Flags, Floats, Indices, Int32s, allocate_aligned
from .sweeps import BLOCK_COST, DOUBLE_LANES, LANES, Bits, SweepBlocks

_MAX_PERIOD = 1 << 14
_SAMPLED_ROWS = 128
_TILE_REPEATS = 8 * LANES  # periods that are updated consecutively: few enough to stay in cache


@kernel
def _find_period(row_starts: Indices, columns: Int32s, has_offset: Flags, hashes: Indices) -> int:
    """The valid period that wastes the fewest lanes. The last two arrays are zeroed scratch."""
    unit_count = len(hashes)
    for unit in range(unit_count):
        for edge in range(row_starts[unit], row_starts[unit + 1]):
            offset = columns[edge] - unit
            has_offset[abs(offset)] = True
            hashes[unit] = hashes[unit] * 1_000_003 + offset
    best_period, best_cost = unit_count, np.inf
    for period in range(1, min(unit_count // 2, _MAX_PERIOD) + 1):
        multiple = period
        while multiple < unit_count and not has_offset[multiple]:
            multiple += period
        if multiple < unit_count:
            continue
        mismatch_count = 0
        for sample in range(_SAMPLED_ROWS):
            unit = sample * 2_654_435_761 % (unit_count - period)
            mismatch_count += hashes[unit] != hashes[unit + period]
        lane_count = -(-unit_count // (period * LANES)) * LANES * period
        cost = lane_count * (1 + 4 * mismatch_count / _SAMPLED_ROWS)
        if cost < 0.9 * best_cost:  # a shorter period has better cache locality
            best_period, best_cost = period, cost
    return best_period


@kernel
def _merge_rows(
    matrix: tuple[Indices, Int32s, Floats],
    block_units: Indices,
    state_offsets: Indices,
    cursors: Indices,
    terms: tuple[Indices, Indices, Floats],
) -> None:
    """Give each block one term per index offset at which any of its units has a neighbour.

    Fills `term_starts`, and also `sources` and `weights` unless they are empty.
    """
    row_starts, columns, values = matrix
    term_starts, sources, weights = terms
    term, sentinel = 0, len(state_offsets)
    for block in range(len(block_units)):
        units, lane_count, offset = block_units[block], 0, sentinel
        while lane_count < LANES and units[lane_count] < sentinel:
            unit = units[lane_count]
            cursors[lane_count] = row_starts[unit]
            if row_starts[unit] < row_starts[unit + 1]:
                offset = min(offset, columns[row_starts[unit]] - unit)
            lane_count += 1
        while offset < sentinel:
            next_offset = sentinel
            for lane in range(lane_count):
                unit, edge = units[lane], cursors[lane]
                if edge < row_starts[unit + 1] and columns[edge] - unit == offset:
                    if len(sources):
                        sources[term] = state_offsets[columns[edge]] - lane
                        weights[term, lane] = values[edge]
                    cursors[lane] = edge = edge + 1
                if edge < row_starts[unit + 1]:
                    next_offset = min(next_offset, columns[edge] - unit)
            term, offset = term + 1, next_offset
        term_starts[block + 1] = term


def _hash_units(units: Indices) -> Bits:
    """A distinct, well-mixed 32-bit key for each unit index."""
    keys = units.astype(np.uint32)
    for multiplier in (0x9E37_79B1, 0x85EB_CA6B, 0xC2B2_AE35):
        keys *= np.uint32(multiplier)
        keys ^= keys >> np.uint32(15)
    return keys


class SweepLayout:
    """The lane layouts of a CSR weight matrix with sorted indices, each built on first use."""

    def __init__(self, weights: Any) -> None:
        self._weights, self._unit_count = weights, weights.shape[0]
        row_starts, columns = weights.indptr.astype(np.int64), np.asarray(weights.indices, np.int32)
        columns.flags.writeable = False  # numba then sees one type, whether or not it was copied
        self._matrix = row_starts, columns, weights.data
        scratch = np.zeros(self._unit_count, np.bool_), np.zeros(self._unit_count, np.int64)
        self._period = period = _find_period(row_starts, columns, *scratch)
        repeat_count = -(-self._unit_count // period)
        self._phase_stride = -(-repeat_count // LANES) * LANES
        phase, repeat = np.mgrid[:period, :repeat_count:LANES].reshape(2, -1)
        first_units = (repeat * period + phase)[np.argsort(repeat // _TILE_REPEATS, kind="stable")]
        # [block, lane]; an index past the last unit marks an idle lane
        self._units = first_units[first_units < self._unit_count, None] + period * np.arange(LANES)

    @cached_property
    def order(self) -> Indices:
        """The unit indices in update order."""
        return np.asarray(self._units[self._units < self._unit_count])

    def select_blocks(self, replica_count: int) -> SweepBlocks:
        """The cheapest layout for `replica_count` replicas."""
        if replica_count % LANES and replica_count < 3 * LANES:
            vector_cost = self._weights.nnz + BLOCK_COST * self._unit_count
            replica_cost = self._term_starts[-1] + BLOCK_COST * len(self._units)
            if 1.2 * (replica_count * replica_cost) < -(-replica_count // LANES) * vector_cost:
                return self.units_in_lanes
        if -replica_count % DOUBLE_LANES < LANES or replica_count > 8 * DOUBLE_LANES:
            return self.replicas_in_pairs
        return self.replicas_in_lanes

    @cached_property
    def replicas_in_lanes(self) -> SweepBlocks:
        """Each block is one unit in `LANES` replicas."""
        return self._build_replica_blocks(LANES)

    @cached_property
    def replicas_in_pairs(self) -> SweepBlocks:
        """Each block is one unit in two vectors of replicas."""
        return self._build_replica_blocks(DOUBLE_LANES)

    def _build_replica_blocks(self, width: int) -> SweepBlocks:
        targets = np.arange(self._unit_count) * width
        offsets = np.empty_like(targets)
        offsets[self.order] = targets
        rows = self._weights[self.order]
        starts, weights = rows.indptr.astype(np.int64), rows.data.astype(np.float32).view(np.uint32)
        keys, sources, size = _hash_units(self.order), offsets[rows.indices], len(offsets) * width
        return SweepBlocks(offsets, targets, keys, starts, sources, weights, size, width)

    @cached_property
    def units_in_lanes(self) -> SweepBlocks:
        """Each block is `LANES` units of one replica, a period apart."""
        count = self._term_starts[-1]
        sources, weights = np.empty(count, np.int64), allocate_aligned((count, LANES), np.float32)
        starts, offsets = self._fill_terms(sources, weights), self._state_offsets
        targets, keys = offsets[self._units[:, 0]], _hash_units(self._units)
        size, weight_bits = self._period * self._phase_stride + 2 * LANES, weights.view(np.uint32)
        return SweepBlocks(offsets, targets, keys, starts, sources, weight_bits, size, 1)

    @cached_property
    def _state_offsets(self) -> Indices:
        """Units a period apart are adjacent. One vector of padding at each end has weight 0."""
        repeat, phase = np.divmod(np.arange(self._unit_count), self._period)
        return np.asarray(LANES + phase * self._phase_stride + repeat)

    @cached_property
    def _term_starts(self) -> Indices:
        return self._fill_terms(np.empty(0, np.int64), np.empty((0, LANES), np.float32))

    def _fill_terms(self, sources: Indices, weights: Floats) -> Indices:
        starts, cursors = np.zeros(len(self._units) + 1, np.int64), np.empty(LANES, np.int64)
        terms = starts, sources, weights
        _merge_rows(self._matrix, self._units, self._state_offsets, cursors, terms)
        return starts
