"""Records a run of the clocked engine as test vectors for the RTL."""

from collections.abc import Iterator

import numpy as np

from neuralrack._util.arrays import Indices, Int32s, Records
from neuralrack._util.progress import Progress
from neuralrack.engines.clocked.analyser import EventKind
from neuralrack.errors import InputError
from neuralrack.machine.card import Register
from neuralrack.machine.job import Job
from neuralrack.machine.script import Action, flatten_steps
from neuralrack.rtl.design import Design
from neuralrack.rtl.vectors import (
    COUNTERS,
    FIRST_ROUND_BIT,
    STEP,
    STORED_REGISTERS,
    Chunk,
    Recording,
)

from .monitor import Monitor
from .signals import UNDRIVEN, compute_signals

_BATCH_CLOCKS = 1 << 12


def get_design(monitor: Monitor) -> Design:
    """Return the hardware that `monitor` emulates."""
    if monitor.settings.faults:
        raise InputError(
            "the RTL does not implement faults: omit dead cards, stuck bits and bus errors"
        )
    return Design(monitor.job.rack, monitor.job.rom)


def _list_arbitration_words(job: Job) -> Indices:
    """Return DATA in each round of one arbitration. The events do not hold the compared bit."""
    words = [
        bit | (step["value"] == 1 and bit == step["size"] - 1) << FIRST_ROUND_BIT
        for step in flatten_steps(job.script.present)
        if step["action"] == Action.ARBITRATE
        for bit in reversed(range(step["size"]))
    ]
    return np.array(words, np.int64)


class _Encoder:
    """Converts the analyser's events to steps."""

    def __init__(self, job: Job, registers: tuple[Register, ...]) -> None:
        self._rack, self._arbitration_words = job.rack, _list_arbitration_words(job)
        self._register_bits = 1 << np.array(registers, np.int64)
        self._previous = np.zeros((1, len(registers), job.rack.cards), np.int32)
        self._clock = self._round_count = 0

    def encode_events(self, events: Records, samples: Int32s) -> Chunk:
        signals = {name: s.levels for name, s in compute_signals(events, self._rack).items()}
        levels = {name: np.where(line == UNDRIVEN, 0, line) for name, line in signals.items()}
        steps = np.zeros(len(events), STEP)
        steps["clocks"] = np.diff(events["end"], prepend=self._clock)
        self._clock = events["end"][-1]
        for name in ("select", "register", "lane", "enable", "read", "write", "busy"):
            steps[name] = levels[name.upper()]
        for name in COUNTERS:
            steps[name] = levels[name]
        steps["write_data"] = levels["DATA"] * levels["WRITE"]
        steps["read_data"] = levels["DATA"] * levels["READ"]
        steps["contest"] = signals["CONTEST"] != 0  # the line is pulled up

        steps["arbitrate"] = is_round = events["kind"] == EventKind.ARBITRATION
        if len(words := self._arbitration_words):
            rounds = self._round_count + np.arange(is_round.sum())
            steps["write_data"][is_round] = words[rounds % len(words)]
            self._round_count += len(rounds)
            steps["granted"] = levels["READ"] & (events["register"] != Register.DATA)

        values = samples.reshape(len(events), *self._previous.shape[1:])
        is_changed = np.concatenate(
            [(values[:1] != self._previous).any(axis=2), (values[1:] != values[:-1]).any(axis=2)]
        )
        self._previous = values[-1:]
        steps["changed"] = is_changed @ self._register_bits
        return Chunk(steps, values[is_changed])


def record_run(
    monitor: Monitor, progress: Progress | None = None, with_registers: bool = True
) -> Recording:
    """Return the vectors of `monitor`, which must be at power-on. It runs as they are consumed."""
    card_count, registers = monitor.job.rack.cards, STORED_REGISTERS if with_registers else ()
    encoder = _Encoder(monitor.job, registers)
    taps = [
        monitor.create_tap(card, register) for register in registers for card in range(card_count)
    ]

    def iter_chunks() -> Iterator[Chunk]:
        chunks: list[Chunk] = []
        with monitor.record_events(taps, lambda *log: chunks.append(encoder.encode_events(*log))):
            while not monitor.ended:
                monitor.step(_BATCH_CLOCKS)
                yield from chunks
                chunks.clear()
                if progress:
                    progress(monitor.presented, monitor.passes)

    return Recording(iter_chunks(), lambda: monitor.engine.get_cards().get_bus_visible_state()[0])
