"""A logic analyser on the clocked engine: it records events, and stops the rack at a trigger.

An event is one clock of the cards, the issue of a word, the word on the bus, one round of
arbitration or one computation of the host. The state does not change during an event, except
under overlap, where the cards run during the events of the host.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..._jit.compilation import inline
from ..._util.arrays import Flags, Int32s, Records, make_int64_record
from ...machine.card import Cards, Register


class EventKind(IntEnum):
    CARDS = 0
    WRITE = 1
    READ = 2
    ARBITRATION = 3
    HOST_WORK = 4
    ISSUE = 5  # the host's instruction before a word reaches the bus


class Trigger(IntEnum):
    NONE = 0
    BREAKPOINT = 1
    WATCHPOINT = 2
    BUS_WORD = 3
    LOG_FULL = 4
    SATURATION = 5
    WRAP = 6


# `end` is the clock at which the event takes effect. The bus fields hold the last driven values.
EVENT = make_int64_record(
    *("end", "kind", "phase", "presentation", "busy", "pc", "slot", "element"),
    *("select", "register", "lane", "size", "data"),
)
# One register or memory byte of one card. A watch triggers when the value changes to `expected`,
# or on every change if `expected` is ANY_VALUE.
TAP = make_int64_record("in_memory", "index", "card", "expected", "previous", "value")
ANY_VALUE = 1 << 40
_STATE = make_int64_record(
    *("attached", "event_count", "trigger", "watch", "remaining_words"),
    *("breaks_on_saturation", "breaks_on_wrap"),
)


class Analyser(NamedTuple):
    state: Records
    breakpoints: Flags  # [ROM address]: stop before that word
    bus_breakpoints: Flags  # [register]: stop after a bus word that accesses it
    watches: Records = np.zeros(0, TAP)
    taps: Records = np.zeros(0, TAP)  # the columns of `samples`
    events: Records = np.zeros(0, EVENT)  # empty unless recording
    samples: Int32s = np.zeros((0, 0), np.int32)  # [event, tap], at the event's end

    @classmethod
    def create_detached(cls, rom_word_count: int) -> Analyser:
        state, breakpoints = np.zeros(1, _STATE), np.zeros(rom_word_count, np.bool_)
        return cls(state, breakpoints, np.zeros(len(Register), np.bool_))


@inline
def _read_tap(cards: Cards, tap: np.void) -> int:
    if tap["in_memory"]:
        return int(np.int64(cards.memory[tap["index"], tap["card"]]))
    return int(np.int64(cards.registers[tap["index"], tap["card"]]))


@inline
def record_position(analyser: Analyser, cards: Cards, phase: int, presentation: int) -> None:
    """Record the loop counters. Call it before an event, because the event advances them."""
    if len(analyser.events):
        event, control = analyser.events[analyser.state[0]["event_count"]], cards.control[0]
        event["phase"], event["presentation"] = phase, presentation
        event["pc"], event["slot"] = control["pc"], control["slot"]
        event["element"], event["busy"] = control["element"], control["busy"]


@inline
def _append_to_log(analyser: Analyser, cards: Cards, kind: int, clock: int) -> None:
    state, control = analyser.state[0], cards.control[0]
    event, samples = analyser.events[state["event_count"]], analyser.samples[state["event_count"]]
    event["end"], event["kind"] = clock, kind
    event["select"], event["register"] = control["select"], control["register"]
    event["lane"], event["size"], event["data"] = control["lane"], control["size"], control["data"]
    for tap in range(len(analyser.taps)):
        samples[tap] = _read_tap(cards, analyser.taps[tap])
    state["event_count"] += 1
    if state["event_count"] == len(analyser.events):
        state["trigger"] = Trigger.LOG_FULL


@inline
def record_event(analyser: Analyser, cards: Cards, kind: int, clock: int) -> None:
    """Log the event that has just ended, and evaluate the triggers."""
    state, control = analyser.state[0], cards.control[0]
    if len(analyser.events):
        _append_to_log(analyser, cards, kind, clock)
    if kind == EventKind.WRITE or kind == EventKind.READ:
        state["remaining_words"] -= 1
        if state["remaining_words"] == 0 or analyser.bus_breakpoints[control["register"]]:
            state["trigger"] = Trigger.BUS_WORD
    check_card_triggers(analyser, cards)


@inline
def check_card_triggers(analyser: Analyser, cards: Cards) -> None:
    state, control = analyser.state[0], cards.control[0]
    if control["busy"] and analyser.breakpoints[control["pc"]]:
        state["trigger"] = Trigger.BREAKPOINT
    for index in range(len(analyser.watches) - 1, -1, -1):
        watch = analyser.watches[index]
        watch["previous"], watch["value"] = watch["value"], _read_tap(cards, watch)
        if watch["value"] != watch["previous"] and watch["expected"] in (ANY_VALUE, watch["value"]):
            state["trigger"], state["watch"] = Trigger.WATCHPOINT, index
    if control["overflowed"]:
        control["overflowed"], wraps = 0, cards.registers[Register.WRAP.value, 0]
        if state["breaks_on_wrap"] if wraps else state["breaks_on_saturation"]:
            state["trigger"] = Trigger.WRAP.value if wraps else Trigger.SATURATION.value
