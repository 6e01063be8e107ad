"""The neighbourhood of one schedule step, as spans: consecutive neurons with non-zero gains."""

from typing import NamedTuple

import numpy as np

from ..._jit.compilation import inline
from ..._util.arrays import Indices, Int32s, Records, Words, make_int64_record
from ...machine.stencil import Stencil
from .grouped import GROUP_SIZE
from .rules import Arithmetic, UpdateKind

_SPAN = make_int64_record("row", "stride", "first", "stop", "offset")
_HEADER = make_int64_record("step", "kind")
_ONE_PER_BYTE = 0x0101_0101_0101_0101
_ONE_PER_INT16 = 0x0001_0001_0001_0001


class SpanTable(NamedTuple):
    """A span's `first` and `stop` are columns relative to the winner's.

    Its `offset` plus a column is an index into `gains` and `run_numbers`.
    """

    spans: Records  # of _SPAN
    bounds: Indices  # [pattern * stencil rows + row]: the index of that row's first span
    gains: Words  # each neuron's gain, repeated to fill its lane
    run_numbers: Indices  # increases wherever the gain changes
    header: Records  # one _HEADER: the step that the table holds, and its UpdateKind

    @classmethod
    def allocate(cls, stencil: Stencil) -> SpanTable:
        patterns, rows, columns = stencil.rings.shape
        # A vector may start before a span's first gain and end after its last.
        gain_count = stencil.rings.size + 2 * GROUP_SIZE
        return cls(
            np.zeros(patterns * rows * (columns + 1) // 2, _SPAN),
            np.zeros(patterns * rows + 1, np.int64),
            np.zeros(gain_count, np.uint64),
            np.zeros(gain_count, np.int64),
            np.array([(-1, 0)], _HEADER),
        )


@inline
def fill_span_table(
    table: SpanTable, stencil: Stencil, gains: Int32s, arithmetic: Arithmetic
) -> None:
    """Fill `table` from the gain of each ring.

    For UpdateKind.SIGN each byte of a gain is 1. Otherwise each 16-bit lane holds a sign, or a
    fraction of 2**15.
    """
    sign, _, gain_bits, guard_bits, truncate = arithmetic
    inhibits = False
    for gain in gains:
        inhibits |= gain < 0
    kind = UpdateKind.PROPORTIONAL_INHIBITED if inhibits or truncate else UpdateKind.PROPORTIONAL
    if guard_bits:
        kind = UpdateKind.GUARDED
    elif sign:
        kind = UpdateKind.SIGN_INHIBITED if inhibits else UpdateKind.SIGN
    table.header[0]["kind"], is_sign = kind, kind == UpdateKind.SIGN
    patterns, rows, columns = stencil.rings.shape
    span_count, gain_index, run_number = 0, GROUP_SIZE, 0
    for pattern in range(patterns):
        for row in range(rows):
            previous = 0
            for column in range(-(columns // 2), columns // 2 + 1):
                gain = gains[stencil.rings[pattern, row, column + columns // 2]]
                if gain != 0:
                    if previous == 0:
                        span = table.spans[span_count]
                        span["row"], span["stride"] = row, stencil.row_strides[row]
                        span["first"], span["offset"] = column, gain_index - column
                        span_count += 1
                    table.spans[span_count - 1]["stop"] = column + 1
                    lane = np.sign(gain) if sign else gain << 16 - gain_bits
                    repeated = (lane & 0xFFFF) * _ONE_PER_INT16
                    table.gains[gain_index] = _ONE_PER_BYTE if is_sign else repeated
                    run_number += gain != previous
                    table.run_numbers[gain_index] = run_number
                    gain_index += 1
                previous = gain
            table.bounds[pattern * rows + row + 1] = span_count


@inline
def count_runs(table: SpanTable, first: int, stop: int) -> int:
    """Count the runs of equal gain in [first, stop) of `table.gains`, within one span."""
    return int(table.run_numbers[np.uint64(stop - 1)] - table.run_numbers[np.uint64(first)] + 1)
