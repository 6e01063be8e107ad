"""The monitor's command language. Each command returns text, and a value for JSON output."""

import shlex
from contextlib import ExitStack
from inspect import signature
from itertools import batched
from typing import Any, NamedTuple

from neuralrack.errors import InputError, suggest_match, validate_choice
from neuralrack.machine.microcode import Routine
from neuralrack.machine.statements import disassemble_word

from ..reports.formatting import format_table
from .debugger import OVERFLOW_TRIGGERS, Location, StopEvent
from .monitor import Monitor
from .vcd import tracing

_ALIASES = {"s": "step", "c": "continue", "b": "break", "r": "registers", "m": "memory"}
_ALIASES |= {"l": "list", "disassemble": "list", "run": "continue"}
_ALIASES |= {"?": "help", "q": "quit", "exit": "quit"}


class Reply(NamedTuple):
    text: str
    value: Any = None


def parse_number(text: str) -> int:
    try:
        return int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise InputError(f"expected a number like 24 or 0x6000, not {text!r}") from None


def _parse_location(text: str) -> Location:
    return text if text[:1].isalpha() else parse_number(text)


class Shell:
    """The method `do_x` implements the command x. Its docstring is 'usage: help text'."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.finished = monitor, False
        self._trace = ExitStack()
        self._commands = {n[3:]: getattr(self, n) for n in vars(Shell) if n.startswith("do_")}

    def execute_command(self, line: str) -> Reply:
        try:
            words = shlex.split(line.replace("\\", "\\\\"), comments=True)
        except ValueError as error:
            raise InputError(str(error).lower()) from None
        if not words:
            return Reply("")
        name = _ALIASES.get(words[0].lower(), words[0].lower())
        if name not in self._commands:
            suggestion = suggest_match(name, self._commands) or "; try 'help'"
            raise InputError(f"unknown command {name!r}{suggestion}")
        command = self._commands[name]
        try:
            signature(command).bind(*words[1:])
        except TypeError:
            raise InputError(f"expected: {command.__doc__.partition(': ')[0]}") from None
        reply: Reply = command(*words[1:])
        return reply

    def close(self) -> None:
        self._trace.close()

    def _report_stop(self, stop: StopEvent) -> Reply:
        text, value = self.do_where()
        detail = f"{stop.detail[0].upper()}{stop.detail[1:]}\n" if stop.detail else ""
        return Reply(detail + text, {"reason": stop.reason, "detail": stop.detail, **value})

    def do_step(self, count: str = "1", unit: str = "clock") -> Reply:
        """step [N] [clock|word|presentation]: advance; a word is one bus transaction"""
        if count[:1].isalpha():
            count, unit = "1" if unit == "clock" else unit, count
        monitor, unit = self.monitor, unit.lower().removesuffix("s")
        steps = {"clock": monitor.step, "presentation": monitor.step_presentations}
        steps |= dict.fromkeys(("word", "bus", "transaction"), monitor.step_words)
        validate_choice("a step's unit", unit, steps)
        return self._report_stop(steps[unit](parse_number(count)))  # type: ignore[operator]

    def do_continue(self) -> Reply:
        """continue: run to a breakpoint, a watchpoint or the end; Ctrl-C interrupts"""
        return self._report_stop(self.monitor.run())

    def do_goto(self, unit: str, number: str) -> Reply:
        """goto presentation|clock N: rerun from power-on to that point, earlier or later"""
        validate_choice("the unit of goto", unit.lower(), ("presentation", "clock"))
        target: dict[str, Any] = {unit.lower(): parse_number(number)}
        self.monitor.goto(**target)
        return self.do_where()

    def do_where(self) -> Reply:
        """where: show the clock, the phase, and the next control word or the last bus word"""
        monitor = self.monitor
        names = ("clock", "presented", "phase", "winner", "position", "bus")
        text = f"clock {monitor.clock:,}, presentation {monitor.presented:,}, {monitor.phase}"
        if monitor.ended:
            text = f"clock {monitor.clock:,}: the run has ended"
        elif position := monitor.position:
            word = disassemble_word(monitor.engine.rom.words[position["pc"]])
            text += "; slot {slot}, element {element}; next word {pc}: ".format(**position) + word
        elif bus := monitor.bus:
            card = bus["card"]
            card = f"card {card}" if isinstance(card, int) else f"{card} cards"
            text += "; last on the bus: {kind} {register}, {0}, {data:#04x}".format(card, **bus)
        return Reply(text, {name: getattr(monitor, name) for name in names})

    def _report_point(self, number: int) -> Reply:
        return Reply(f"Point {number}: {self.monitor.points[number]}", number)

    def do_break(self, word: str, register: str = "") -> Reply:
        """break ROUTINE|WORD|bus REGISTER|saturation|wrap: stop before a word, or after an event"""
        word = word.lower()
        if (word == "bus") != bool(register):
            raise InputError("expected: break ROUTINE, WORD, bus REGISTER, saturation or wrap")
        if word[:1].isalpha() and not register:
            routines = [routine.name.lower() for routine in Routine]
            validate_choice("a breakpoint", word, [*routines, *OVERFLOW_TRIGGERS])
        if word in OVERFLOW_TRIGGERS:
            return self._report_point(self.monitor.break_on_overflow(word))
        if register:
            return self._report_point(self.monitor.break_on_bus(register))
        return self._report_point(self.monitor.break_at(_parse_location(word)))

    def do_watch(self, card: str, location: str, value: str = "") -> Reply:
        """watch CARD REGISTER|ADDRESS [VALUE]: stop when it changes, or changes to this value"""
        expected = parse_number(value) if value else None
        number = self.monitor.watch(parse_number(card), _parse_location(location), expected)
        return self._report_point(number)

    def do_points(self) -> Reply:
        """points: list the breakpoints and watchpoints"""
        points = self.monitor.points
        return Reply(format_table(points.items(), label_count=2) or "There are no points", points)

    def do_delete(self, number: str = "") -> Reply:
        """delete [N]: remove one breakpoint or watchpoint, or all"""
        self.monitor.delete(parse_number(number) if number else None)
        return self.do_points()

    def do_registers(self, card: str = "0") -> Reply:
        """registers [CARD]: show a card's registers"""
        values = self.monitor.registers(parse_number(card))
        cells = [f"{name:10} {value:<11}" for name, value in values.items()]
        rows = ("  ".join(row).rstrip() for row in batched(cells, 3, strict=False))
        return Reply("\n".join(rows), values)

    def do_memory(self, card: str, address: str = "0", count: str = "") -> Reply:
        """memory CARD [ADDRESS [COUNT]]: show a card's bytes"""
        first = parse_number(address)
        size = parse_number(count) if count else min(64, self.monitor.job.rack.card_bytes - first)
        data = self.monitor.memory(parse_number(card), first, size).tobytes()
        rows = (f"{first + i:#06x}  {data[i : i + 16].hex(' ')}" for i in range(0, size, 16))
        return Reply("\n".join(rows), list(data))

    def do_neuron(self, neuron: str) -> Reply:
        """neuron N: show a neuron's page, card, address and weights"""
        page, card, address = self.monitor.locate(number := parse_number(neuron))
        weights = self.monitor.weights.reshape(-1, self.monitor.job.partition.layout.order)
        values = weights[number].tolist()
        text = f"Page {page}, card {card}, address {address:#06x}: {' '.join(map(str, values))}"
        return Reply(text, {"page": page, "card": card, "address": address, "weights": values})

    def do_list(self) -> Reply:
        """list: disassemble the ROM"""
        return Reply(text := self.monitor.disassembly(), text)

    def do_counters(self) -> Reply:
        """counters: show the clocks and the traffic so far"""
        counters = self.monitor.counters
        return Reply(format_table((name, f"{n:,}") for name, n in counters.items()), counters)

    def do_set(self, card: str, location: str, value: str) -> Reply:
        """set CARD REGISTER|ADDRESS VALUE: change a register or a byte, without using the bus"""
        self.monitor.poke(parse_number(card), _parse_location(location), parse_number(value))
        return Reply("")

    def do_read(self, card: str, register: str, size: str = "4") -> Reply:
        """read CARD REGISTER [BYTES]: read over the bus, which takes clocks"""
        value = self.monitor.read(register, parse_number(card), parse_number(size))
        return Reply(f"{value} ({value:#x})", value)

    def do_write(self, card: str, register: str, value: str) -> Reply:
        """write CARD|all REGISTER VALUE: write over the bus, which takes clocks"""
        target = None if card.lower() == "all" else parse_number(card)
        self.monitor.write(register, parse_number(value), target)
        return self.do_where()

    def do_start(self, routine: str) -> Reply:
        """start ROUTINE: write COMMAND, and run the routine to its end or a breakpoint"""
        return self._report_stop(self.monitor.start(routine))

    def do_trace(self, path: str, *cards: str) -> Reply:
        """trace FILE.vcd [CARD...]|off: start or stop writing waveforms"""
        self._trace.close()
        if path.lower() != "off":
            numbers = [*map(parse_number, cards)] or [0]
            self._trace.enter_context(tracing(self.monitor, path, numbers))
        return Reply("")

    def do_help(self) -> Reply:
        """help: list the commands; s, c, b, r, m, l and q are abbreviations"""
        rows = (command.__doc__.split(": ") for command in self._commands.values())
        return Reply(format_table(rows, label_count=2))

    def do_quit(self) -> Reply:
        """quit: leave the monitor"""
        self.finished = True
        return Reply("")
