"""Test vectors: what the host drives in each clock, and what the cards must do.

A step is a span of clocks in which the bus does not change. The file of vectors holds `MAGIC`, then
big-endian 32-bit words. Each step is the fields of `STEP`, then every card's value of each register
whose bit is set in `changed`. A step of 0 clocks ends the steps, and every card's memory follows.
"""

from collections.abc import Callable, Iterable
from typing import IO, NamedTuple

import numpy as np

from .._util.arrays import Bytes, Int32s, Records
from ..machine.card import Register

MAGIC = b"neuralrack rtl 1"
FIRST_ROUND_BIT = 7  # of DATA during arbitration; bits 0 to 4 are the index of the compared bit
DRIVEN_LINES = (
    *("select", "register", "lane", "enable", "write_data"),
    *("read", "write", "arbitrate"),
)
CHECKED_LINES = ("read_data", "busy", "contest")
COUNTERS = ("pc", "slot", "element")  # compared on every card while `busy`
# `granted` is 1 where the host selects the card that won the arbitration.
STEP = np.dtype(
    [
        (name, np.uint32)
        for name in ("clocks", *DRIVEN_LINES, *CHECKED_LINES, "granted", *COUNTERS, "changed")
    ]
)
STORED_REGISTERS = tuple(register for register in Register if register != Register.DATA)


class Chunk(NamedTuple):
    """Consecutive steps. A register takes its new value at the end of its step's last clock."""

    steps: Records
    values: Int32s  # [change, card], in order of step and then of register


class Recording(NamedTuple):
    """A run from power-on. `get_memory` is valid once `chunks` is exhausted."""

    chunks: Iterable[Chunk]
    get_memory: Callable[[], Bytes]  # [card, address]


class Mismatch(NamedTuple):
    """The first difference between the RTL and the vectors. `card` is None for a bus line."""

    clock: int
    signal: str
    card: int | None
    expected: int
    actual: int

    def __str__(self) -> str:
        location = "the bus" if self.card is None else f"card {self.card}"
        return (
            f"clock {self.clock:,}: {self.signal} of {location} is {self.actual} in the RTL "
            f"and {self.expected} in the emulator"
        )


class Verdict(NamedTuple):
    """The clocks that were simulated, and the mismatch that ended the simulation, if any."""

    cycles: int
    mismatch: Mismatch | None


def write_vectors(recording: Recording, file: IO[bytes]) -> int:
    """Write `recording` in the test bench's format, and return its number of clocks."""
    clock_count, step_words = 0, STEP.itemsize // 4
    file.write(MAGIC)
    for steps, values in recording.chunks:
        value_counts = np.bitwise_count(steps["changed"]).astype(np.int64) * values.shape[1]
        spans = np.column_stack([np.full(len(steps), step_words), value_counts]).ravel()
        is_step = np.repeat(np.tile([True, False], len(steps)), spans)
        words = np.empty(len(is_step), np.uint32)
        words[is_step], words[~is_step] = steps.view(np.uint32), values.view(np.uint32).ravel()
        file.write(words.astype(">u4").data)
        clock_count += int(steps["clocks"].sum())
    file.write(bytes(STEP.itemsize) + recording.get_memory().tobytes())
    return clock_count
