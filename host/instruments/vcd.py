"""Streams a rack's activity to a Value Change Dump file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import product
from pathlib import Path
from typing import IO

import numpy as np
from vcd.writer import VCDWriter

from neuralrack._util.arrays import Indices, Int32s, Records
from neuralrack._util.files import check_output, write_atomically
from neuralrack.engines.clocked.analyser import EVENT
from neuralrack.errors import InputError
from neuralrack.machine.card import Register
from neuralrack.machine.script import Phase

from .debugger import MAX_CLOCKS, Debugger, get_tap_name
from .signals import STROBES, UNDRIVEN, compute_signals

_REGISTERS = [register for register in Register if register != Register.DATA]


class _TraceWriter:
    """Converts events to value changes. Times are in half clocks until they are written."""

    def __init__(
        self, file: IO[str], rack: Debugger, taps: list[np.void], clock_line: bool, until: int
    ) -> None:
        self._config = rack.engine.rack
        half_ns = Fraction(10**9) / Fraction(self._config.timing.clock_hz) / 2
        unit, half_period = ("ns", half_ns) if half_ns.is_integer() else ("ps", 1000 * half_ns)
        self._numerator, self._denominator = half_period.as_integer_ratio()
        self._start, self._stop = 2 * rack.clock, 2 * until
        self._event_start, self._next_edge = 2 * rack.event_start_clock, self._start
        phases = ", ".join(f"{phase.value} {phase.name.lower()}" for phase in Phase)
        self._writer = writer = VCDWriter(
            file,
            f"1 {unit}",
            date="",
            version="neuralrack",
            comment=f"Emulated time. A clock is {float(2 * half_period):g} {unit}. "
            f"Phases: {phases}.",
            check_values=False,
            init_timestamp=self._to_timestamp(self._start),
        )
        self._clock = writer.register_var("rack", "clock", "wire", 1) if clock_line else None
        signals = compute_signals(np.zeros(0, EVENT), self._config)
        self._strobes = [index for index, name in enumerate(signals) if name in STROBES]
        self._variables = [
            writer.register_var(("rack", signal.scope), name, "wire", signal.bits)
            for name, signal in signals.items()
        ]
        self._levels = np.full(len(signals), UNDRIVEN - 1)  # differs from every first level
        self._samples = np.array([tap["value"] for tap in taps], np.int64) % 2**32
        for tap, value in zip(taps, self._samples.tolist(), strict=True):
            scope, bits = ("rack", f"card{tap['card']}"), 8 if tap["in_memory"] else 32
            self._variables += [writer.register_var(scope, get_tap_name(tap), "reg", bits, value)]

    def _to_timestamp(self, time: int) -> int:
        return time * self._numerator // self._denominator

    def write_events(self, events: Records, samples: Int32s) -> None:
        ends = 2 * events["end"]
        starts = np.concatenate([[self._event_start], ends[:-1]])
        levels = np.column_stack([s.levels for s in compute_signals(events, self._config).values()])
        # A strobe rises half a clock into its word, so that consecutive words have distinct pulses.
        event, strobe = np.nonzero(levels[:, self._strobes])
        rises = starts[event] + 1, np.take(self._strobes, strobe), np.ones_like(event)
        falls = ends[event], rises[1], np.zeros_like(event)
        levels[:, self._strobes] = 0
        unsigned = samples.astype(np.int64) % 2**32
        signal_changes = _find_changes(self._levels, levels, starts, 0)
        tap_changes = _find_changes(self._samples, unsigned, ends, len(self._levels))
        self._event_start, self._levels, self._samples = int(ends[-1]), levels[-1], unsigned[-1]
        changes = np.hstack([signal_changes, rises, falls, tap_changes])
        changes = changes[:, np.argsort(changes[0], kind="stable")]
        changes[0] = np.maximum(changes[0], self._start)
        previous_time = None
        for time, variable, level in changes[:, changes[0] <= self._stop].T.tolist():
            if time != previous_time:
                self._write_clock_edges(time)
                previous_time, timestamp = time, self._to_timestamp(time)
            self._writer.change(self._variables[variable], timestamp, "z" if level < 0 else level)

    def _write_clock_edges(self, last_edge: int) -> None:
        if self._clock:
            for edge in range(self._next_edge, last_edge + 1):
                self._writer.change(self._clock, self._to_timestamp(edge), 1 - edge % 2)
            self._next_edge = last_edge + 1

    def close(self) -> None:
        end = max(min(self._event_start, self._stop), self._start)
        self._write_clock_edges(end)
        self._writer.close(self._to_timestamp(end))


def _find_changes(initial: Indices, levels: Indices, times: Indices, offset: int) -> Indices:
    """Return (times, variables, levels) of the changes in levels[event, variable - offset]."""
    event, column = np.nonzero(np.diff(levels, axis=0, prepend=initial[None]))
    return np.stack([times[event], offset + column, levels[event, column]])


@contextmanager
def tracing(
    rack: Debugger,
    path: Path | str,
    cards: Iterable[int] = (0,),
    addresses: Iterable[int] = (),
    clock_line: bool = True,
    until: int = MAX_CLOCKS // 2,
) -> Iterator[None]:
    """Write the activity of a rack in a `with` block to a Value Change Dump.

    If the rack stops with an alarm, the file keeps the events before it.

    Parameters
    ----------
    rack : Rack or Monitor
    path : str or Path
        The output file, which must end in ``.vcd``.
    cards : iterable of int, default=(0,)
        The cards whose registers are traced, in addition to the bus.
    addresses : iterable of int, default=()
        The bytes of memory to trace on those cards.
    clock_line : bool, default=True
        Whether to include the clock signal, which takes about 25 bytes a clock.
    until : int, optional
        The last clock to trace.
    """
    check_output(Path(path), [".vcd"], explicit=True)
    locations = [*_REGISTERS, *dict.fromkeys(addresses)]
    taps = [rack.create_tap(*pair) for pair in product(dict.fromkeys(cards), locations)]
    alarm = None
    with write_atomically(path) as temporary, temporary.open("w", encoding="ascii") as file:
        writer = _TraceWriter(file, rack, taps, clock_line, until)
        with rack.record_events(taps, writer.write_events):
            try:
                yield
                rack.finish_event()
            except InputError as error:
                if not rack.engine.get_cards().control["alarm"][0]:
                    raise
                alarm = error  # raised after the file is complete
        writer.close()
    if alarm:
        raise alarm
