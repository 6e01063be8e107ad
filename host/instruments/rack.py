"""The bus as a Python interface, for custom host programs."""

from typing import Any

import numpy as np

from neuralrack import RackConfig
from neuralrack._util.arrays import Bytes
from neuralrack.engines.clocked.engine import ClockedRack, HostProgram
from neuralrack.errors import InputError, validate_choice, validate_int
from neuralrack.machine.assembler import assemble
from neuralrack.machine.card import BUS_REGISTER_COUNT, SHARED_REGISTERS, Register
from neuralrack.machine.differences import select_shipped_rom
from neuralrack.machine.layout import bits_to_bytes
from neuralrack.machine.microcode import Rom, Routine
from neuralrack.machine.script import Action, ScriptStep, Select
from neuralrack.machine.sequencer import create_bare_host

from ..controller.controller import build_layout
from ..settings import ResolvedSettings, Settings
from .debugger import Debugger, StopEvent, parse_member

_RACK_SETTINGS = ("rule", "search", "rounding", "guard_bits", "firmware", "faults")


class HostPort(Debugger):
    """A debugger that also makes bus transactions. Each takes its emulated clocks."""

    def write(self, register: str, value: int, card: int | None = None, size: int = 0) -> None:
        """Write a register over the bus.

        Parameters
        ----------
        register : str
            The register's name. Use `start` for COMMAND.
        value : int
            A signed or unsigned value that fits `size` bytes.
        card : int, optional
            By default the value is broadcast to all cards, as a shared register requires.
        size : int, default=0
            The bytes to write, up to 4; the others are cleared. 0 means as few as `value` needs.
        """
        member = _parse_bus_register(register)
        if member == Register.COMMAND:
            raise InputError("COMMAND cannot be written directly: start a routine instead")
        if member in SHARED_REGISTERS and card is not None:
            raise InputError(f"{member.name} is the same on every card, so write it to all")
        value = validate_int("a value", value, -(1 << 31), (1 << 32) - 1)
        size = validate_int("size", size or bits_to_bytes((value % 2**32 or 1).bit_length()), 1, 4)
        validate_int(f"a value of {size} bytes", value, -(1 << 8 * size - 1), (1 << 8 * size) - 1)
        if member == Register.DATA:
            self.send((value % 256**size).to_bytes(size, "little"), card)
        else:
            step = self._build_step(Action.WRITE, member, size, value % 2**32)
            self._run_transaction(self._build_program(step, card))

    def read(self, register: str, card: int, size: int = 4) -> int:
        """Read a register over the bus.

        Parameters
        ----------
        register : str
            The register's name.
        card : int
        size : int, default=4
            The number of low bytes to read, from 1 to 4.

        Returns
        -------
        int
            The unsigned value.
        """
        member, size = _parse_bus_register(register), validate_int("size", size, 1, 4)
        step = self._build_step(Action.READ, member, size)
        self._run_transaction(program := self._build_program(step, self._validate_card(card)))
        return int(program.host.registers[member])

    def send(self, data: Any, card: int | None = None) -> None:
        """Write a block of memory through DATA, starting at each card's ADDRESS.

        Parameters
        ----------
        data : bytes or array-like of int
            Values from 0 to 255.
        card : int, optional
            By default the block is broadcast to all cards.
        """
        values = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else np.ravel(data)
        if values.dtype.kind not in "iu" or not ((values >= 0) & (values <= 255)).all():
            raise InputError("data must be integers from 0 to 255")
        self._transfer_block(Action.SEND_WEIGHTS, values.astype(np.uint8), card)

    def fetch(self, count: int, card: int) -> Bytes:
        """Read a block of memory through DATA, starting at the card's ADDRESS.

        Parameters
        ----------
        count : int
            The number of bytes.
        card : int

        Returns
        -------
        ndarray of uint8, shape (count,)
        """
        block = np.zeros(self._validate_range(0, count).stop, np.uint8)
        self._transfer_block(Action.FETCH_WEIGHTS, block, self._validate_card(card))
        return block

    def start(self, routine: str, wait: bool = True) -> StopEvent:
        """Write COMMAND to start a routine on every card.

        Parameters
        ----------
        routine : {"search", "search_masked", "gains", "update"}
        wait : bool, default=True
            Whether to run to the routine's end, a breakpoint or a watchpoint. In either case BUSY
            delays the next transaction until the routine has ended.

        Returns
        -------
        StopEvent
        """
        step = self._build_step(Action.START, Register.COMMAND, 1, parse_member(Routine, routine))
        program = self._build_program(step)
        self._run_transaction(self._idle_program)  # waits for BUSY to fall
        return self._run(words=0 if wait else 1, program=program)

    def arbitrate(self, register: str = "best", bits: int = 31) -> int:
        """Run wired-AND arbitration among the cards that hold neurons.

        Parameters
        ----------
        register : str, default="best"
            The register to compare.
        bits : int, default=31
            The number of low bits to compare.

        Returns
        -------
        int
            The card with the smallest value. A tie goes to the lowest card.
        """
        bits, member = validate_int("bits", bits, 1, 32), _parse_bus_register(register)
        clocks = self.engine.rack.timing.arbitration_bit_cycles
        step = ScriptStep(Action.ARBITRATE, clocks=clocks, register=member, size=bits, value=1)
        self._run_transaction(program := self._build_program(step))
        return int(program.host.state["nearest_card"][0])

    def think(self, host_cycles: int) -> None:
        """Account for host computation, during which the bus is idle.

        Parameters
        ----------
        host_cycles : int
            The duration in the host's clocks.
        """
        host_cycles = validate_int("host_cycles", host_cycles, 1, 10**9)
        clocks = self.engine.rack.timing.to_card_cycles(host_cycles)
        self._run_transaction(self._build_program(ScriptStep(Action.DELAY, clocks=clocks)))

    def _build_step(self, action: Action, register: int, size: int, value: int = 0) -> ScriptStep:
        is_block = action in (Action.SEND_WEIGHTS, Action.FETCH_WEIGHTS)
        timing = self.engine.rack.timing
        return ScriptStep(
            action,
            clocks=timing.get_word_cycles(is_block),
            register=register,
            size=size,
            value=value,
            issue_clocks=timing.get_issue_cycles(is_block),
        )

    def _transfer_block(self, action: Action, block: Bytes, card: int | None) -> None:
        timing = self.engine.rack.timing
        step = self._build_step(action, Register.DATA, self._validate_range(0, len(block)).stop)
        program = self._build_program(step, card)
        program.host.registers[Register.NEURONS] = 1  # the sequencer moves it as one neuron
        if timing.dma:
            self.think(timing.dma_setup_host_cycles)
        self._run_transaction(program._replace(host=program.host._replace(weights=block)))

    def _build_program(self, step: ScriptStep, card: int | None = None) -> HostProgram:
        host = create_bare_host(self.engine.rack)
        if card is not None:
            host.state["card"], step = self._validate_card(card), step._replace(select=Select.CARD)
        program = HostProgram.create(host, (step,))
        host.state["presentation"] = self._program.host.state["presentation"]  # traces show it
        return program

    def _run_transaction(self, program: HostProgram) -> None:
        self._has_manual_changes = True
        self.finish_event()
        self._run(program=program, use_points=False)


def _parse_bus_register(name: str) -> Register:
    register = parse_member(Register, name)
    if register >= BUS_REGISTER_COUNT:
        raise InputError(f"{register.name} is internal to the microprogram, and is not on the bus")
    return register


def build_rom(settings: ResolvedSettings) -> Rom:
    """Return the ROM that `settings` select for vectors without missing elements."""
    rom = select_shipped_rom(settings.shipped_update, build_layout(settings, 1, masked=False))
    if firmware := settings.firmware:
        return assemble(firmware.source, firmware.name, rom)
    return rom


class Rack(HostPort):
    """Cards at power-on, for a custom host program.

    Parameters
    ----------
    config : RackConfig, default=RackConfig()
        The cards and their timing.
    **settings
        `rule`, `search`, `rounding`, `guard_bits` and `firmware`, which select the ROM, and
        `faults`.

    Examples
    --------
    >>> rack = Rack(RackConfig(cards=2))
    >>> rack.send([7, 8, 9], card=1)
    >>> rack.memory(1, 0, 4).tolist(), rack.read("address", card=1), rack.clock
    ([7, 8, 9, 0], 3, 147)
    """

    def __init__(self, config: RackConfig = Settings.rack, **settings: Any) -> None:
        for name in settings:
            validate_choice("a setting of a Rack", name, _RACK_SETTINGS)
        resolved = Settings(rack=config, **settings).resolve()
        super().__init__(ClockedRack(config, build_rom(resolved), resolved.faults))
