"""Replays test vectors in Amaranth's simulator, which is slow and needs no other program."""

from collections.abc import Iterator
from typing import Any

from amaranth.sim import Simulator

from .backplane import Backplane
from .design import Design
from .vectors import (
    CHECKED_LINES,
    COUNTERS,
    DRIVEN_LINES,
    STEP,
    STORED_REGISTERS,
    Mismatch,
    Recording,
    Verdict,
)

type _Check = tuple[str, int | None, Any, int]  # a name, a card, a signal and its expected value


class _Testbench:
    def __init__(self, backplane: Backplane, recording: Recording) -> None:
        self._backplane, self._recording = backplane, recording
        self._registers = {register: [0] * len(backplane.cards) for register in STORED_REGISTERS}
        self.clock = 0
        self.mismatch: Mismatch | None = None

    def _iter_register_checks(self) -> Iterator[_Check]:
        for register, values in self._registers.items():
            for position, card in enumerate(self._backplane.cards):
                yield register.name, position, card.registers[register], values[position]

    def _iter_step_checks(self, step: dict[str, int]) -> Iterator[_Check]:
        yield from self._iter_register_checks()
        for name in COUNTERS if step["busy"] else ():
            for position, card in enumerate(self._backplane.cards):
                yield name, position, getattr(card.sequencer, name), step[name]
        for name in CHECKED_LINES:
            yield name, None, getattr(self._backplane, name), step[name]
        if step["granted"]:
            yield "grant", None, self._backplane.grant, step["select"]

    def _iter_memory_checks(self) -> Iterator[_Check]:
        images = self._recording.get_memory().tolist()
        for position, (card, image) in enumerate(zip(self._backplane.cards, images, strict=True)):
            for lane in card.list_lanes().values():
                for row, address in enumerate(lane.addresses):
                    yield f"memory[{address}]", position, lane.ram.data[row], image[address]

    def _run_checks(self, context: Any, checks: Any) -> bool:
        """Return whether all `checks` pass. Record the first that does not."""
        for name, position, signal, expected in checks:
            if (actual := context.get(signal)) != expected:
                self.mismatch = Mismatch(self.clock, name, position, expected, actual)
                return False
        return True

    async def run(self, context: Any) -> None:
        backplane, driven = self._backplane, dict.fromkeys((*DRIVEN_LINES, "last"), 0)
        for steps, values in self._recording.chunks:
            changes = iter(values.tolist())
            for fields in steps.tolist():
                step = dict(zip(STEP.names or (), fields, strict=True))
                checks = list(self._iter_step_checks(step))
                for remaining in range(step["clocks"], 0, -1):
                    step["last"] = remaining == 1
                    for name, level in driven.items():
                        if step[name] != level:  # each `set` runs the simulator
                            context.set(getattr(backplane, name), step[name])
                            driven[name] = step[name]
                    if not self._run_checks(context, checks):
                        return
                    await context.tick()
                    self.clock += 1
                for register in STORED_REGISTERS:
                    if step["changed"] >> register & 1:
                        self._registers[register] = next(changes)
        if self._run_checks(context, self._iter_register_checks()):
            self._run_checks(context, self._iter_memory_checks())


def simulate(design: Design, recording: Recording) -> Verdict:
    """Replay `recording` on the RTL of `design`, to its end or to the first mismatch."""
    backplane = Backplane(design)
    testbench, simulator = _Testbench(backplane, recording), Simulator(backplane)
    simulator.add_clock(1e-6)
    simulator.add_testbench(testbench.run)
    simulator.run()
    return Verdict(testbench.clock, testbench.mismatch)
