"""The engine that runs the assembled firmware and the bus clock by clock.

Clocks in which no state can change (host computation, a bus word in transit) are skipped at once.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit.compilation import inline, kernel
from ..._util.archive import Arrays
from ..._util.arrays import Bytes, Indices, Records, make_int64_record
from ...errors import InputError
from ...machine.bursts import run_bursts
from ...machine.card import (
    CARD_LANES,
    FAULT_COUNTERS,
    PROBE_COUNTERS,
    TRAFFIC_COUNTERS,
    Alarm,
    Cards,
    Register,
    create_cards,
)
from ...machine.config import RackConfig
from ...machine.counters import LOOP_COUNTERS, PHASE_COUNTERS
from ...machine.fault_injection import inject_faults
from ...machine.faults import Faults, validate_faults
from ...machine.host_state import HostState
from ...machine.job import Batch, Job, Vectors, check_memories
from ...machine.microcode import Rom
from ...machine.script import Action, Loop, Phase, ScriptStep, flatten_steps
from ...machine.sequencer import complete_event, create_host
from ...machine.statements import disassemble_word
from .analyser import Analyser, EventKind, check_card_triggers, record_event, record_position
from .dispatch import RoutineTable, run_cards

_TOTALS = ("cycles", "card_busy_cycles", "bus_busy_cycles", "issue_cycles", "overlap_cycles")
_CLOCK = make_int64_record(*_TOTALS, "phase", "routine_phase")
CLOCKS_BETWEEN_INTERRUPTS = 1 << 20
_NO_BATCH = Batch(*np.zeros((3, 0), np.int64), gains=np.zeros((0, 0), np.int32))  # type: ignore[misc]


class HostProgram(NamedTuple):
    """A sequence of script steps, and the host's progress through it."""

    host: HostState
    steps: Records
    batch: Batch
    winners: Indices  # [presentation of the batch]

    @classmethod
    def create(
        cls, host: HostState, steps: tuple[ScriptStep, ...], batch: Batch = _NO_BATCH
    ) -> HostProgram:
        host.state[["pc", "elapsed", "done", "presentation"]] = (0, 0, 0, 0)
        return cls(host, flatten_steps(steps), batch, np.zeros(len(batch.rows), np.int64))


class _Machine(NamedTuple):
    cards: Cards
    rom: Records
    entries: Indices
    clock: Records  # one _CLOCK
    phase_cycles: Indices


@inline
def _classify_step(step: Any) -> int:
    if step["action"] == Action.READ or step["action"] == Action.FETCH_WEIGHTS:
        return EventKind.READ.value
    if step["action"] == Action.ARBITRATE:
        return EventKind.ARBITRATION.value
    return EventKind.WRITE.value if step["action"] < Action.ARBITRATE else EventKind.HOST_WORK.value


@kernel
def _run_until(
    machine: _Machine, routines: Records, program: HostProgram, analyser: Analyser, stop_clock: int
) -> bool:
    """Run until `stop_clock`, an alarm or a trigger. Return True if the program has ended."""
    cards, host = machine.cards, program.host
    clock, control, state = machine.clock[0], cards.control[0], host.state[0]
    attached = analyser.state[0]["attached"]
    # The shipped routines use no byte or register that an overlapping step writes. So the cards may
    # run ahead of those steps, as one translated routine, if that cannot pass `stop_clock`.
    lead_clocks, max_stall_clocks = 0, host.vectors.shape[1]
    while not control["alarm"]:
        if not (attached or control["busy"] or lead_clocks or state["elapsed"] or state["done"]):
            run_bursts(
                host,
                cards,
                machine.entries,
                program.batch,
                program.steps,
                program.winners,
                clock,
                machine.phase_cycles,
                stop_clock - clock["cycles"],
            )
            if control["alarm"]:
                break
        step, busy = program.steps[state["pc"]], control["busy"] or lead_clocks
        has_host = not busy or step["overlaps"]  # otherwise the host waits for BUSY to fall
        if has_host and step["action"] == Action.STOP:
            return True
        clock["phase"] = step["phase"] if has_host else clock["routine_phase"]
        limit = stop_clock - clock["cycles"]
        if attached and (step["clocks"] or not has_host):
            if analyser.state[0]["trigger"]:
                break
            record_position(analyser, cards, clock["phase"], state["presentation"])
            limit = min(limit, 1) if busy else limit
        is_issuing = state["elapsed"] < step["issue_clocks"]
        event_end = step["issue_clocks"] if is_issuing else step["clocks"]
        elapsed = card_clocks = min(event_end - state["elapsed"], limit) if has_host else limit
        if busy:
            if has_host and step["action"] == Action.SEND_VECTOR:  # its last clock stalls the cards
                card_clocks = min(elapsed, step["clocks"] - 1 - state["elapsed"])
            if card_clocks and not lead_clocks:
                max_clocks = max(card_clocks, limit - max_stall_clocks)
                lead_clocks = run_cards(cards, machine.rom, routines, max_clocks)
            ran = min(lead_clocks, card_clocks)
            lead_clocks -= ran
            clock["card_busy_cycles"] += ran
            clock["overlap_cycles"] += ran if has_host else 0
            if not has_host or (control["busy"] and ran < card_clocks):
                elapsed = ran
        finished, kind = elapsed > 0, EventKind.CARDS.value
        if has_host:
            state["elapsed"] += elapsed
            finished = state["elapsed"] == event_end
            kind = EventKind.ISSUE.value if is_issuing else _classify_step(step)
            if is_issuing:
                clock["issue_cycles"] += elapsed
            elif step["action"] <= Action.ARBITRATE:
                clock["bus_busy_cycles"] += elapsed
            if step["action"] == Action.START:
                clock["routine_phase"] = step["phase"]
            if finished and not is_issuing:
                state["elapsed"] = 0
                complete_event(host, cards, machine.entries, program.batch, step, program.winners)
        clock["cycles"] += elapsed
        state["presentation_clocks"] += elapsed
        machine.phase_cycles[clock["phase"]] += elapsed
        if not (finished or elapsed):
            break
        if attached and elapsed:
            # An event without a strobe is split where BUSY falls, so that a trace shows the edge.
            if finished or (busy and not control["busy"] and kind >= EventKind.HOST_WORK):
                record_event(analyser, cards, kind, clock["cycles"])
            elif busy:
                check_card_triggers(analyser, cards)
    return False


class ClockedRack:
    """The cards, ROM and bus, created in the power-on state. It runs any `HostProgram`."""

    def __init__(self, rack: RackConfig, rom: Rom, faults: Faults | None = None) -> None:
        self.rack, self.rom, self.faults = rack, rom, validate_faults(faults, rack.cards, 0)
        check_memories(rack, rom)
        self.analyser = Analyser.create_detached(len(rom.words))
        self.routines = RoutineTable(rom)
        cards = create_cards(rack)
        cards = inject_faults(cards, self.faults) if self.faults else cards
        clock, phase_cycles = np.zeros(1, _CLOCK), np.zeros(len(Phase), np.int64)
        self._machine = _Machine(cards, rom.decoded, rom.entries, clock, phase_cycles)

    def get_cards(self) -> Cards:
        return self._machine.cards

    @property
    def clock(self) -> int:
        return int(self._machine.clock["cycles"][0])

    @property
    def phase(self) -> Phase:
        return Phase(self._machine.clock["phase"][0])

    def run_program(self, program: HostProgram, clocks: int) -> bool:
        """Run for up to `clocks` clocks, or until a trigger. Return True if `program` has ended."""
        arguments = self.routines.entries, program, self.analyser, self.clock + max(clocks, 0)
        ended = _run_until(self._machine, *arguments)
        while self.routines.update_entry(self.get_cards()):
            ended = _run_until(self._machine, *arguments)
        if self.get_cards().control["alarm"][0]:
            raise InputError(f"the rack stopped at clock {self.clock:,}: {self._describe_alarm()}")
        return ended

    def _describe_alarm(self) -> str:
        control, registers = self.get_cards().control[0], self.get_cards().registers[:, 0]
        card, value, pc = (int(control[name]) for name in ("alarm_card", "alarm_value", "pc"))
        size, source = self.rack.card_bytes, "the host"
        if control["busy"]:
            routine, word = self.rom.find_routine(pc).name.lower(), self.rom.words[pc]
            source = f"'{disassemble_word(word)}' (ROM word {pc}, in routine {routine})"
        loop_registers = (Register.ORDER, Register.SLOTS, Register.MASK_AT, Register.GAINS_AT)
        return {
            Alarm.ADDRESS_OUT_OF_RANGE: f"address past memory: {source} addressed byte {value:,} "
            f"of card {card}; valid addresses are 0 to {size - 1:,}",
            Alarm.LOOP_OUT_OF_RANGE: f"loop counts do not fit memory of {size:,} "
            f"bytes: {', '.join(f'{name.name} is {registers[name]:,}' for name in loop_registers)}",
            Alarm.INVALID_ROUTINE: f"invalid routine number {value}",
            Alarm.REGISTER_OVERFLOW: "register wider than the host reads: the "
            f"firmware left {value:,} in {Register(control['register']).name} of card {card}. "
            "A distance must be 0 or more, and no wider than those of the `search` setting",
            Alarm.INVALID_WINNER: f"invalid winner: card {card} reported neuron {value:,}",
        }[Alarm(control["alarm"])]

    def _get_counter_views(self) -> dict[str, NDArray[Any]]:
        """Return a writable one-element view of each counter."""
        machine = self._machine
        fault_counters = FAULT_COUNTERS if self.faults else ()
        card_counters = (*TRAFFIC_COUNTERS, *PROBE_COUNTERS, *fault_counters)
        return {
            **{name: machine.clock[name] for name in _TOTALS},
            **{name: machine.phase_cycles[phase, None] for phase, name in PHASE_COUNTERS.items()},
            **{name: machine.cards.control[name] for name in card_counters},
        }

    @property
    def counters(self) -> dict[str, int]:
        return {name: int(view[0]) for name, view in self._get_counter_views().items()}


class ClockedEngine(ClockedRack):
    """An `Engine` that runs the job's script on a `ClockedRack`."""

    def __init__(
        self, job: Job, weights: Bytes, vectors: Vectors, faults: Faults | None = None
    ) -> None:
        job.check_weights(weights)
        job.check_vectors(vectors)
        super().__init__(job.rack, job.rom, faults)
        self.job = job
        bus_bytes = vectors.to_bus_bytes(job.partition.layout.vector_split)
        self._prepared_stop = 0  # the host has seen the vectors of the presentations before this
        host = create_host(job, weights, bus_bytes, checks_replies=not faults)
        self.program = HostProgram.create(host, ())

    def load_weights(self) -> None:
        self._run_steps(self.job.script.load)

    def present_batch(self, batch: Batch) -> Indices:
        """Return the winners, with NO_WINNER for a presentation that a fault has dropped."""
        self._run_steps(self.job.script.present, batch)
        return self.program.winners[: batch.presentation_count]

    def read_weights(self) -> Bytes:
        self._run_steps(self.job.script.read_back)
        return self.copy_host_weights()

    def copy_host_weights(self) -> Bytes:
        partition = self.job.partition
        padded = self.program.host.weights.reshape(partition.neuron_count, -1)
        return padded[:, : partition.layout.neuron_bytes].copy()

    def peek_weights(self) -> Bytes:
        partition, cards, layout = self.job.partition, self.get_cards(), self.job.partition.layout
        weights = self.copy_host_weights()
        if partition.card_page_count == 1:
            size = layout.card_neuron_bytes
            memory = cards.memory[: partition.max_slots * size].T.copy()
            memory[np.flatnonzero(cards.faults.dead_cards)] = 0xFF
            groups, slots, _ = partition.locate(np.arange(partition.page_neurons))
            owners = groups[:, None] * layout.vector_split + np.arange(layout.vector_split)
            parts = memory.reshape(len(memory), -1, size)[owners, slots[:, None]]
            weights[: len(parts)] = parts.reshape(len(parts), -1)[:, : layout.neuron_bytes]
        return weights

    def start_steps(self, steps: tuple[ScriptStep, ...], batch: Batch | None = None) -> None:
        """Select the part of the job's script that `run_clocks` runs next."""
        if batch is not None:
            self.job.check_batch(batch, len(self.program.host.vectors))
            self._restore_prepared_work(batch)
        self.program = HostProgram.create(self.program.host, steps, batch or _NO_BATCH)

    def _restore_prepared_work(self, batch: Batch) -> None:
        """Repeat what an earlier presentation did for this batch, if it ran on another engine."""
        steps, window = self.job.script.resume, self.job.partition.window
        is_prepared = batch.first < self._prepared_stop or batch.first == 0
        self._prepared_stop = batch.first + len(batch.rows)
        if steps and not is_prepared and (self.job.partition.overlap or batch.first % window):
            counters = self.counters
            program = HostProgram.create(self.program.host, steps, batch.truncate(1))
            while not self.run_program(program, CLOCKS_BETWEEN_INTERRUPTS):
                pass
            self.restore_state(counters)

    def run_clocks(self, clocks: int = 1) -> bool:
        """Run the selected steps for up to `clocks` clocks. Return True if they have ended."""
        return self.run_program(self.program, clocks)

    def _run_steps(self, steps: tuple[ScriptStep, ...], batch: Batch | None = None) -> None:
        self.start_steps(steps, batch)
        # A call costs as much as 100,000 translated clocks of one vector of cards.
        vector_count = self.get_cards().memory.shape[1] // CARD_LANES
        while not self.run_clocks(CLOCKS_BETWEEN_INTERRUPTS * max(16 // vector_count, 1)):
            pass

    def capture_image(self) -> Arrays:
        return {name: array.copy() for name, array in self._get_state_views().items()}

    def restore_state(self, counters: Mapping[str, float], image: Arrays | None = None) -> None:
        """Time stamps and bus errors depend on the counters, so the rack's own are set."""
        for name, view in self._get_counter_views().items():
            view[0] = counters.get(name, view[0])
        if image is None:
            return
        state, shared = self._get_state_views(), slice(Register.GAIN_BITS, Register.BASE)
        for name, array in state.items():
            expected, actual = (f"{a.dtype} {a.shape}" for a in (array, image[name]))
            if actual != expected:
                raise InputError(f"saved card {name}: expected {expected}, got {actual}")
        if not np.array_equal(image["registers"][shared], state["registers"][shared]):
            raise InputError("the saved card registers do not match these vectors and settings")
        for name, array in state.items():
            array[:] = image[name]

    def _get_state_views(self) -> Arrays:
        cards = self.get_cards()
        return {
            "memory": cards.memory[:, : cards.card_count],
            "registers": cards.registers[:, : cards.card_count],
            "host_weights": self.program.host.weights,
        }

    def _get_counter_views(self) -> dict[str, NDArray[Any]]:
        loop_counts = self.program.host.loop_counts
        unused = Loop.PAGE_TO_UPDATE if self.job.partition.stale else Loop.PAGE_IF_UPDATED
        loops = {name: loop for loop, name in LOOP_COUNTERS.items() if loop != unused}
        loop_views = {name: loop_counts[loop, None] for name, loop in loops.items()}
        return super()._get_counter_views() | loop_views
