"""The levels of the rack's signals during each recorded event."""

from typing import NamedTuple

import numpy as np

from neuralrack import RackConfig
from neuralrack._util.arrays import Flags, Indices, Records
from neuralrack.engines.clocked.analyser import EventKind
from neuralrack.machine.bus import ALL_CARDS, FIRST_PART
from neuralrack.machine.card import Register

UNDRIVEN = -1 << 40  # high impedance
SELECT_LINES = 13
STROBES = ("READ", "WRITE")


class Signal(NamedTuple):
    scope: str
    bits: int
    levels: Indices  # [event]


def format_selection(select: int) -> str:
    """Name the cards that a negative `select` addresses."""
    return "all" if select == ALL_CARDS else f"part {FIRST_PART - select}"


def compute_signals(events: Records, rack: RackConfig) -> dict[str, Signal]:
    """Return the signals of neuralrack/machine/bus.py, the host's phase and the loop counters."""
    kind, register = events["kind"], events["register"]
    read, write, busy = kind == EventKind.READ, kind == EventKind.WRITE, kind == EventKind.CARDS
    word, arbitration = read | write, kind == EventKind.ARBITRATION

    def drive(scope: str, bits: int, levels: Indices | Flags, when: Flags | bool = True) -> Signal:
        return Signal(scope, bits, np.where(when, levels.astype(np.int64), UNDRIVEN))

    select = events["select"] % 2**SELECT_LINES
    return {
        "phase": drive("host", 3, events["phase"]),
        "presentation": drive("host", 40, events["presentation"]),
        "issuing": drive("host", 1, kind == EventKind.ISSUE),
        "SELECT": drive("bus", SELECT_LINES, select, word | arbitration),
        "REGISTER": drive("bus", 5, register, word | arbitration),
        "LANE": drive("bus", 2, np.where(register == Register.DATA, 0, events["lane"]), word),
        "ENABLE": drive("bus", 4, (1 << events["size"]) - 1, word),
        "DATA": drive("bus", rack.timing.bus_bits, events["data"], word),
        "READ": drive("bus", 1, read),
        "WRITE": drive("bus", 1, write),
        "BUSY": drive("bus", 1, events["busy"]),
        "CONTEST": drive("bus", 1, events["data"], arbitration),
        "pc": drive("microcode", 10, events["pc"], busy),
        "slot": drive("microcode", 22, events["slot"], busy),
        "element": drive("microcode", 22, events["element"], busy),
    }
