"""Inspection, modification, stepping and breakpoints for a clocked rack."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np

from neuralrack._util.arrays import Bytes, Int32s, Records
from neuralrack.engines.clocked.analyser import ANY_VALUE, EVENT, TAP, Trigger
from neuralrack.engines.clocked.engine import CLOCKS_BETWEEN_INTERRUPTS, ClockedRack, HostProgram
from neuralrack.errors import InputError, validate_choice, validate_int
from neuralrack.machine.assembler import format_listing
from neuralrack.machine.bus import store_byte
from neuralrack.machine.card import REGISTER_MAX, SHARED_REGISTERS, Register
from neuralrack.machine.microcode import Routine
from neuralrack.machine.sequencer import create_bare_host

from ..controller.interrupts import defer_signals
from .signals import format_selection

type Location = str | int  # a register's name, or a memory address
type EventSink = Callable[[Records, Int32s], None]  # takes events, and tap values at their ends

OVERFLOW_TRIGGERS = {"saturation": Trigger.SATURATION, "wrap": Trigger.WRAP}
MAX_CLOCKS = 1 << 62
_MAX_BUFFERED_EVENTS = 1 << 13
_MAX_BUFFERED_SAMPLES = 1 << 22


def parse_member[Member: IntEnum](enum: type[Member], name: Any) -> Member:
    """Look up a register or a routine by its name, in any letter case."""
    name = (name.name if isinstance(name, enum) else str(name)).lower()
    validate_choice(f"a {enum.__name__.lower()}", name, [member.name.lower() for member in enum])
    return enum[name.upper()]


class StopEvent(NamedTuple):
    """The result of running or stepping a rack.

    Attributes
    ----------
    reason : {"step", "breakpoint", "watchpoint", "end"}
        Why execution stopped.
    clock : int
        The clock at which it stopped.
    detail : str
        A description of the breakpoint or watchpoint, if there was one.
    """

    reason: str
    clock: int
    detail: str = ""


class _StopPoint(NamedTuple):
    trigger: Trigger
    target: Any  # a ROM address, a register, a TAP, or None for an overflow
    description: str


class Debugger:
    """The base of `Rack` and `Monitor`. Inspection and modification take no emulated clocks."""

    _batch_start = 0  # the index of the first presentation of `_program`

    def __init__(self, engine: ClockedRack) -> None:
        self.engine = engine
        self._idle_program = HostProgram.create(create_bare_host(engine.rack), ())
        self._points: dict[int, _StopPoint] = {}
        self._last_point_number = 0
        self._sink: EventSink | None = None
        self._has_manual_changes = False

    @property
    def clock(self) -> int:
        """The card clocks since power-on."""
        return self.engine.clock

    @property
    def counters(self) -> dict[str, int]:
        """The counters so far, by name."""
        return self.engine.counters

    @property
    def position(self) -> dict[str, int] | None:
        """The `pc`, `slot` and `element` of the next control word. None unless BUSY is high."""
        control = self.engine.get_cards().control[0]
        return {n: int(control[n]) for n in ("pc", "slot", "element")} if control["busy"] else None

    @property
    def bus(self) -> dict[str, Any] | None:
        """The last bus word or round of arbitration. None before the first word."""
        control = self.engine.get_cards().control[0]
        if not control["bus_words"]:
            return None
        select, size, data = (int(control[name]) for name in ("select", "size", "data"))
        return {
            "kind": "read" if control["reading"] else "write" if size else "contest",
            "card": select if select >= 0 else format_selection(select),
            "register": Register(control["register"]).name,
            "lane": int(control["lane"]),
            "bytes": size,
            "data": data,
        }

    def _validate_card(self, card: Any) -> int:
        return validate_int("a card", card, 0, self.engine.rack.cards - 1)

    def _validate_range(self, address: Any, count: Any) -> slice:
        size = self.engine.rack.card_bytes
        address = validate_int("an address", address, 0, size - 1)
        return slice(address, address + validate_int("a byte count", count, 1, size - address))

    def registers(self, card: int) -> dict[str, int]:
        """Inspect a card's registers.

        Parameters
        ----------
        card : int

        Returns
        -------
        dict of str to int
            The signed value of every register but DATA, by its name in upper case.
        """
        values = self.engine.get_cards().registers[:, self._validate_card(card)]
        return {r.name: int(values[r]) for r in Register if r != Register.DATA}

    def memory(self, card: int, address: int = 0, count: int = 1) -> Bytes:
        """Inspect a card's memory.

        Parameters
        ----------
        card : int
        address : int, default=0
            The address of the first byte.
        count : int, default=1
            The number of bytes.

        Returns
        -------
        ndarray of uint8, shape (count,)
            A copy of the bytes.
        """
        addresses = self._validate_range(address, count)
        return self.engine.get_cards().memory[addresses, self._validate_card(card)].copy()

    def disassembly(self) -> str:
        """List the ROM with its addresses.

        Returns
        -------
        str
            The listing. An arrow marks the next control word.
        """
        return format_listing(self.engine.rom, self.position["pc"] if self.position else None)

    def create_tap(self, card: int, location: Location) -> np.void:
        """Create the analyser's TAP record for a register or a byte, with its current value."""
        card, in_memory = self._validate_card(card), not isinstance(location, str | Register)
        if in_memory:
            index = self._validate_range(location, 1).start
        elif (index := parse_member(Register, location)) is Register.DATA:
            raise InputError("DATA is a port and stores no value: use a memory address")
        value = self._read_cell(in_memory, index, card)
        return np.void((in_memory, index, card, ANY_VALUE, value, value), TAP)

    def _read_cell(self, in_memory: bool, index: int, card: int) -> int:
        cards = self.engine.get_cards()
        return int((cards.memory if in_memory else cards.registers)[index, card])

    def poke(self, card: int, location: Location, value: int) -> None:
        """Set a register or a byte without using the bus.

        Parameters
        ----------
        card : int
            A register that all cards share is set on all of them.
        location : str or int
            A register's name, or a memory address.
        value : int
            A signed 32-bit value for a register, or 0 to 255 for a byte. Stuck bits do not change.
        """
        tap, cards = self.create_tap(card, location), self.engine.get_cards()
        index, card, value = tap["index"], tap["card"], _validate_tap_value(tap, value)
        self._has_manual_changes = True
        if tap["in_memory"]:
            unwrap(store_byte)(cards, index, card, value)  # only kernels can call it compiled
        else:
            cards.registers[index, slice(None) if index in SHARED_REGISTERS else card] = value

    def break_at(self, word: int | str) -> int:
        """Add a breakpoint that stops before a control word.

        Parameters
        ----------
        word : int or str
            A ROM address, or a routine's name for its first word.

        Returns
        -------
        int
            The breakpoint's number, for `delete`.
        """
        rom = self.engine.rom
        if isinstance(word, str | Routine):
            word = int(rom.entries[parse_member(Routine, word)])
        word = validate_int("a ROM address", word, 0, len(rom.words) - 1)
        description = f"ROM word {word}, in {rom.find_routine(word).name.lower()}"
        return self._add_point(Trigger.BREAKPOINT, word, description)

    def break_on_bus(self, register: str) -> int:
        """Add a breakpoint that stops after each bus word to or from a register.

        Parameters
        ----------
        register : str
            The register's name.

        Returns
        -------
        int
            The breakpoint's number, for `delete`.
        """
        member = parse_member(Register, register)
        return self._add_point(Trigger.BUS_WORD, member, f"a bus word of {member.name}")

    def break_on_overflow(self, kind: str) -> int:
        """Add a breakpoint that stops after a control word writes a weight outside 0 to 255.

        Parameters
        ----------
        kind : {"saturation", "wrap"}
            These are the writes that the counters `saturations` and `wraps` count.

        Returns
        -------
        int
            The breakpoint's number, for `delete`.
        """
        validate_choice("the kind of overflow", kind, OVERFLOW_TRIGGERS)
        return self._add_point(OVERFLOW_TRIGGERS[kind], None, f"a {kind}")

    def watch(self, card: int, location: Location, value: int | None = None) -> int:
        """Add a watchpoint that stops after a register or a byte changes.

        Parameters
        ----------
        card : int
        location : str or int
            A register's name, or a memory address.
        value : int, optional
            Stop only on a change to this value.

        Returns
        -------
        int
            The watchpoint's number, for `delete`.
        """
        tap = self.create_tap(card, location)
        description = f"{get_tap_name(tap)} of card {card}"
        if value is not None:
            tap["expected"] = _validate_tap_value(tap, value)
            description += f" becoming {value}"
        return self._add_point(Trigger.WATCHPOINT, tap, description)

    def _add_point(self, trigger: Trigger, target: Any, description: str) -> int:
        self._last_point_number += 1
        self._points[self._last_point_number] = _StopPoint(trigger, target, description)
        return self._last_point_number

    @property
    def points(self) -> dict[int, str]:
        """The description of each breakpoint and watchpoint, by number."""
        return {number: point.description for number, point in self._points.items()}

    def delete(self, number: int | None = None) -> None:
        """Remove a breakpoint or a watchpoint.

        Parameters
        ----------
        number : int, optional
            A key of `points`. By default all are removed.
        """
        if number is None:
            self._points.clear()
        elif not self._points.pop(number, None):
            raise InputError(f"no breakpoint or watchpoint has number {number}")

    def step(self, clocks: int = 1) -> StopEvent:
        """Run for a number of clocks, or to a breakpoint, a watchpoint or the end.

        Parameters
        ----------
        clocks : int, default=1

        Returns
        -------
        StopEvent
        """
        return self._run(validate_int("clocks", clocks, 1, MAX_CLOCKS))

    def step_words(self, words: int = 1) -> StopEvent:
        """Run for a number of bus words, or to a breakpoint, a watchpoint or the end.

        Parameters
        ----------
        words : int, default=1

        Returns
        -------
        StopEvent
        """
        return self._run(words=validate_int("words", words, 1, MAX_CLOCKS))

    def run(self) -> StopEvent:
        """Run to a breakpoint, a watchpoint or the end.

        Returns
        -------
        StopEvent
        """
        return self._run()

    @property
    def _program(self) -> HostProgram:
        return self._idle_program

    def _start_next_program(self) -> bool:
        """Called when `_program` has ended. Return False if execution must stop."""
        return False

    @property
    def event_start_clock(self) -> int:
        """The clock at which the current issue, bus word or host computation started."""
        state = self._program.host.state[0]
        elapsed = int(state["elapsed"])
        issue_clocks = int(self._program.steps[state["pc"]]["issue_clocks"]) if elapsed else 0
        return self.clock - (elapsed if elapsed < issue_clocks else elapsed - issue_clocks)

    def finish_event(self) -> None:
        """Run to the end of the current bus word or host computation, if there is one."""
        steps, state = self._program.steps, self._program.host.state[0]
        if state["elapsed"]:
            self._run(int(steps[state["pc"]]["clocks"] - state["elapsed"]), use_points=False)

    def _configure_analyser(self, points: list[_StopPoint], words: int) -> None:
        targets = {t: [point.target for point in points if point.trigger == t] for t in Trigger}
        watches = np.array(targets[Trigger.WATCHPOINT], TAP)
        watches["value"] = [self._read_cell(w["in_memory"], w["index"], w["card"]) for w in watches]
        self.engine.analyser = analyser = self.engine.analyser._replace(watches=watches)
        analyser.breakpoints[:] = analyser.bus_breakpoints[:] = False
        analyser.breakpoints[targets[Trigger.BREAKPOINT]] = True
        analyser.bus_breakpoints[targets[Trigger.BUS_WORD]] = True
        state = analyser.state[0]
        # A manual change can make an overlapping word write what the running routine reads.
        needs_single_clocks = self._has_manual_changes and self.engine.rack.overlap
        state["attached"] = bool(points or words or self._sink or needs_single_clocks)
        state["remaining_words"] = words
        for kind, trigger in OVERFLOW_TRIGGERS.items():
            state[f"breaks_on_{kind}"] = bool(targets[trigger])
        self.engine.get_cards().control["overflowed"] = 0

    def _run(
        self,
        clocks: int = MAX_CLOCKS,
        words: int = 0,
        program: HostProgram | None = None,
        use_points: bool = True,
    ) -> StopEvent:
        """Run `program`, by default `_program`, for at most `clocks` clocks or `words` words."""
        self._configure_analyser([*self._points.values()] if use_points else [], words)
        state, stop_clock = self.engine.analyser.state[0], self.clock + clocks
        while True:
            with defer_signals():
                state["trigger"] = Trigger.NONE
                chunk_clocks = min(stop_clock - self.clock, CLOCKS_BETWEEN_INTERRUPTS)
                try:
                    ended = self.engine.run_program(program or self._program, chunk_clocks)
                finally:
                    self._flush_events()
                ended = ended and (program is not None or not self._start_next_program())
            if use_points and (stop := self._find_triggered_point(Trigger(state["trigger"]))):
                return stop
            if ended:
                return StopEvent("end", self.clock)
            if self.clock == stop_clock or (words and not state["remaining_words"]):
                return StopEvent("step", self.clock)

    def _find_triggered_point(self, trigger: Trigger) -> StopEvent | None:
        control, analyser = self.engine.get_cards().control[0], self.engine.analyser
        candidates = [(n, point) for n, point in self._points.items() if point.trigger == trigger]
        if trigger == Trigger.WATCHPOINT:
            index = analyser.state["watch"][0]
            (number, point), tap = candidates[index], analyser.watches[index]
            change = f"{tap['previous']} -> {tap['value']}"
            detail = f"watchpoint {number}, {point.description}: {change}"
            return StopEvent("watchpoint", self.clock, detail)
        if trigger in OVERFLOW_TRIGGERS.values():
            number, point = candidates[0]
            detail = f"breakpoint {number}, {point.description}: {self._describe_overflow()}"
            return StopEvent("breakpoint", self.clock, detail)
        target = control["pc" if trigger == Trigger.BREAKPOINT else "register"]
        for number, point in candidates:
            if point.target == target:
                detail = f"breakpoint {number}, {point.description}"
                return StopEvent("breakpoint", self.clock, detail)
        return None

    def _describe_overflow(self) -> str:
        cards, fields = self.engine.get_cards(), ("card", "value", "pc", "slot", "element")
        card, value, pc, slot, element = (int(cards.control[0][f"overflow_{n}"]) for n in fields)
        neuron = self.registers(card)["BASE"] + slot * cards.neuron_stride
        return (
            f"ROM word {pc} wrote {value} to neuron {neuron} "
            f"(card {card}, slot {slot}, element {element})"
        )

    @contextmanager
    def record_events(self, taps: Sequence[np.void], sink: EventSink) -> Iterator[None]:
        """Pass every event in the `with` block to `sink`, in chunks, with the values of `taps`."""
        if self._sink:
            raise InputError("the rack is already being traced")
        capacity = min(_MAX_BUFFERED_EVENTS, _MAX_BUFFERED_SAMPLES // (len(taps) + 1) + 1)
        analyser, self._sink = self.engine.analyser, sink
        self.engine.analyser = analyser._replace(
            taps=np.array(taps, TAP),
            events=np.zeros(capacity, EVENT),
            samples=np.zeros((capacity, len(taps)), np.int32),
        )
        try:
            yield
        finally:
            self.engine.analyser, self._sink = analyser, None

    def _flush_events(self) -> None:
        analyser = self.engine.analyser
        count, analyser.state["event_count"] = analyser.state["event_count"][0], 0
        if self._sink and count:
            events = analyser.events[:count].copy()
            events["presentation"] += self._batch_start
            self._sink(events, analyser.samples[:count].copy())


def get_tap_name(tap: np.void) -> str:
    return f"byte_{tap['index']:04x}" if tap["in_memory"] else Register(tap["index"]).name


def _validate_tap_value(tap: np.void, value: Any) -> int:
    low, high = (0, 255) if tap["in_memory"] else (-REGISTER_MAX - 1, REGISTER_MAX)
    return validate_int(f"a value of {get_tap_name(tap)}", value, low, high)
