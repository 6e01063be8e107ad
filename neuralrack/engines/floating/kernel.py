"""The float engine's loop: search, then update, for a batch of presentations."""

from typing import NamedTuple

import numpy as np

from ..._jit.compilation import inline, kernel
from ..._jit.vector import Vector, count_true_lanes, load, select, splat, store, view
from ..._util.arrays import Floats, Indices
from ...machine.stencil import Stencil, row_exists
from .search import GROUP_SIZE, FloatInputs, FloatMap, find_winner, load_floats, select_row

# Zeros, ones, zeros: a load at the right offset masks off the leading or trailing lanes.
_LANE_MASKS = np.repeat(np.array([0, -1, 0], np.int64), GROUP_SIZE)


class GainTable(NamedTuple):
    """The stencil's gains at two steps, because steps alternate under `inhibit_every`.

    A line is one stencil row of one pattern, at an even or an odd step.
    """

    gains: Floats  # [line, GROUP_SIZE + column]: a vector may start or end outside the row
    extents: Indices  # [line, 2]: start and stop of the non-zero gains, from the winner's column

    @classmethod
    def allocate(cls, stencil: Stencil) -> GainTable:
        patterns, rows, columns = stencil.rings.shape
        line_count = 2 * patterns * rows
        gains = np.zeros((line_count, columns + 2 * GROUP_SIZE))
        return cls(gains, np.zeros((line_count, 2), np.int64))


@inline
def _fill_gains(table: GainTable, stencil: Stencil, ring_gains: Floats, parity: int) -> None:
    patterns, rows, columns = stencil.rings.shape
    for pattern in range(patterns):
        for row in range(rows):
            line, first, stop = (parity * patterns + pattern) * rows + row, columns, 0
            for column in range(columns):
                gain = ring_gains[stencil.rings[pattern, row, column]]
                table.gains[line, GROUP_SIZE + column] = gain
                if gain != 0:
                    first, stop = min(first, column), column + 1
            table.extents[line, 0] = first - columns // 2
            table.extents[line, 1] = stop - columns // 2


@inline
def _multiply_by_sign(values: Vector, operand: Vector) -> Vector:
    zero = splat(0.0, np.float64)
    return select(operand > 0.0, values, select(operand < 0.0, zero - values, zero))


@inline
def _update_group(float_map: FloatMap, group: int, gains: Vector, is_sign: bool) -> None:
    weights, inputs = float_map.weights, float_map.inputs
    if is_sign:
        gains = _multiply_by_sign(splat(1.0, np.float64), gains)
    for element in range(len(inputs)):
        value = inputs[element]
        if value == value:
            offset = (group * len(inputs) + element) * GROUP_SIZE
            old = load_floats(weights, offset)
            difference = splat(value, np.float64) - old
            change = _multiply_by_sign(gains, difference) if is_sign else gains * difference
            store(weights, offset, view(old + change, np.int64))


@inline
def _update_neighbourhood(
    float_map: FloatMap, stencil: Stencil, table: GainTable, parity: int, winner: int, is_sign: bool
) -> None:
    patterns, rows, width = stencil.rings.shape
    index, last_axis = np.uint64(winner), np.uint64(len(stencil.shape) - 1)
    column, columns = stencil.coordinates[index, last_axis], stencil.shape[last_axis]
    first_line = (parity * patterns + stencil.row_shifts[index]) * rows
    for row in range(stencil.row_ranges[index, 0], stencil.row_ranges[index, 1]):
        line, centre = first_line + row, winner + stencil.row_strides[np.uint64(row)]
        first = centre + max(table.extents[np.uint64(line), 0], -column)
        stop = centre + min(table.extents[np.uint64(line), 1], columns - column)
        if first >= stop or (last_axis > 1 and not row_exists(stencil, winner, row)):
            continue
        base = line * table.gains.shape[1] + GROUP_SIZE + width // 2 - centre
        neuron = first & -GROUP_SIZE
        mask = load(_LANE_MASKS, GROUP_SIZE - (first - neuron), np.int64)
        while neuron < stop:
            mask_offset = 2 * GROUP_SIZE - min(stop - neuron, GROUP_SIZE)
            mask = mask & load(_LANE_MASKS, mask_offset, np.int64)
            gains = view(load(table.gains, base + neuron, np.int64) & mask, np.float64)
            if count_true_lanes(gains != 0.0):  # a torus's row can have a gap
                _update_group(float_map, neuron >> 3, gains, is_sign)
            mask = splat(-1, np.int64)
            neuron += GROUP_SIZE


class FloatBatch(NamedTuple):
    rows: Indices  # [presentation]
    steps: Indices  # [presentation]: row index in `gains`
    gains: Floats  # [step, ring]
    winners: Indices  # [presentation]: the output
    last_winners: Indices  # [row]: the winner at its previous presentation, or 0
    search_batch: int  # presentations whose winners are found before any of their updates


@kernel
def run_presentations(
    float_map: FloatMap,
    vectors: FloatInputs,
    stencil: Stencil,
    table: GainTable,
    batch: FloatBatch,
    is_sign: bool,
) -> None:
    even_step = odd_step = -1
    search_stop = 0
    for index in range(len(batch.winners)):
        step = batch.steps[index]
        parity = step & 1
        if step != even_step and step != odd_step:
            _fill_gains(table, stencil, batch.gains[step], parity)
            even_step, odd_step = (even_step, step) if parity else (step, odd_step)
        if index == search_stop:
            search_stop = min(index + batch.search_batch, len(batch.winners))
            for query in range(index, search_stop):
                row = batch.rows[query]
                select_row(float_map, vectors, row)
                batch.winners[query] = find_winner(float_map, batch.last_winners[row])
                batch.last_winners[row] = batch.winners[query]
        if batch.search_batch > 1:
            select_row(float_map, vectors, batch.rows[index])
        winner = batch.winners[index]
        if is_sign:  # the constant arguments give each rule its own loop
            _update_neighbourhood(float_map, stencil, table, parity, winner, True)
        else:
            _update_neighbourhood(float_map, stencil, table, parity, winner, False)
