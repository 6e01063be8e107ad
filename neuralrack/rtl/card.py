"""One card: the bus interface, the registers and the memories, around the sequencer and data path.

`neuralrack/machine/card.py` lists the memory map and the registers, and `bus.py` the signals. There
is no reset: registers and memories are zero after the FPGA is configured.
"""

from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..machine.card import BUS_REGISTER_COUNT, Register
from ..machine.microcode import Condition, Operand
from . import datapath
from .datapath import WORD, add_multiplexer
from .design import ALL_CARDS, SELECT_BITS, Design
from .memory import Bank
from .sequencer import Sequencer
from .vectors import FIRST_ROUND_BIT

_BANK_OPERANDS = {
    "weights": (Operand.WEIGHT, Operand.GUARD),
    "differences": (Operand.DIFF,),
    "working": (Operand.INPUT, Operand.PRESENT, Operand.GAIN),
}


def get_host_lines(design: Design) -> dict[str, int]:
    """Return the width of each line that the host drives."""
    address_lines = {"select": SELECT_BITS, "register": 5, "lane": 2, "enable": 4}
    strobes = dict.fromkeys(("read", "write", "arbitrate", "last"), 1)
    return address_lines | {"write_data": 8 * design.bus_bytes} | strobes


def get_card_ports(design: Design) -> dict[str, Any]:
    return {
        **{name: In(width) for name, width in get_host_lines(design).items()},
        "position": In(SELECT_BITS),  # the card's number, wired on the backplane
        "contest": In(1),
        "read_data": Out(8 * design.bus_bytes),  # 0 unless the host reads this card
        "busy": Out(1),
        "pulls_contest": Out(1),
        "contending": Out(1),
    }


class Card(wiring.Component):
    """A card for `design`. `registers`, `banks` and `sequencer` are there for test benches."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.registers: dict[Register, Any] = {
            register: Signal(WORD, name=f"r_{register.name.lower()}")
            for register in Register
            if register != Register.DATA
        }
        # Differences and gains have two bytes.
        self.banks = {
            name: Bank(
                addresses, max(design.bus_bytes, 1 + (name != "weights")), design.address_bits
            )
            for name, addresses in design.memory_map.items()
        }
        self.sequencer = Sequencer(design)
        super().__init__(get_card_ports(design))

    def list_lanes(self) -> dict[str, Any]:
        """Return the byte lanes of all memories, by their hierarchical names."""
        return {
            f"{name}.lane_{index}": lane
            for name, bank in self.banks.items()
            for index, lane in enumerate(bank.lanes)
        }

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.sequencer = sequencer = self.sequencer
        for name, bank in self.banks.items():
            m.submodules[name] = bank
        m.d.comb += [
            sequencer.order.eq(self.registers[Register.ORDER]),
            sequencer.slots.eq(self.registers[Register.SLOTS]),
            self.busy.eq(sequencer.busy),
        ]
        # An access outside a memory reads 0, so the memories' outputs combine by OR.
        memory_data = Signal.like(self.read_data)
        m.d.comb += memory_data.eq(reduce(or_, (bank.read_data for bank in self.banks.values())))
        self._add_bus_interface(m, memory_data)
        self._add_execution(m, memory_data[:8])
        return m

    def _add_bus_interface(self, m: Module, memory_data: Any) -> None:
        """Add the logic of clocks without a routine. `_add_execution` overrides it in the rest."""
        registers, sequencer = self.registers, self.sequencer
        selected = ((self.select == self.position) | (self.select == ALL_CARDS)) & ~sequencer.busy
        writes, is_data = selected & self.write & self.last, self.register == Register.DATA
        enable = self.enable[: self.design.bus_bytes]
        byte_mask = Cat(bit.replicate(8) for bit in enable)

        on_bus = {code: value for code, value in registers.items() if code < BUS_REGISTER_COUNT}
        addressed = add_multiplexer(m, "addressed_register", self.register, on_bus).as_unsigned()
        lane_shift = Cat(Const(0, 3), self.lane)
        with m.If(selected & self.read):
            word = Mux(is_data, memory_data, addressed >> lane_shift)
            m.d.comb += self.read_data.eq(word & byte_mask)

        shifted_data = Signal(32)
        next_address = Signal(WORD)
        m.d.comb += [
            shifted_data.eq((self.write_data & byte_mask) << lane_shift),
            next_address.eq(registers[Register.ADDRESS]),
        ]
        m.d.sync += registers[Register.ADDRESS].eq(next_address)
        with m.If(selected & self.last & is_data & (self.read | self.write)):
            m.d.comb += next_address.eq(registers[Register.ADDRESS] + sum(enable))
        with m.If(writes), m.Switch(self.register):
            for code, value in on_bus.items():
                domain, target = (
                    ("comb", next_address) if code == Register.ADDRESS else ("sync", value)
                )
                with m.Case(code):
                    for byte in range(4):  # the bytes below LANE keep their values
                        with m.If(self.lane <= byte):
                            m.d[domain] += target.word_select(byte, 8).eq(
                                shifted_data.word_select(byte, 8)
                            )
        m.d.comb += [
            sequencer.start.eq(writes & (self.register == Register.COMMAND)),
            sequencer.routine.eq(self.write_data),
        ]

        # The memories read ahead at ADDRESS at every edge that cannot have a write.
        for bank in self.banks.values():
            m.d.comb += [
                bank.next_address.eq(next_address),
                bank.next_read.eq(~sequencer.busy & ~(writes & is_data)),
                bank.write_mask.eq(Mux(writes & is_data, enable, 0)),
                bank.write_data.eq(self.write_data),
            ]
        if self.design.has_arbiter:
            self._add_arbiter(m, addressed)

    def _add_arbiter(self, m: Module, addressed: Any) -> None:
        is_first_round = self.write_data[FIRST_ROUND_BIT]
        contends = Mux(is_first_round, self.registers[Register.NEURONS] > 0, self.contending)
        level = addressed.bit_select(self.write_data[:5], 1)
        m.d.comb += self.pulls_contest.eq(self.arbitrate & contends & ~level)
        with m.If(self.arbitrate & self.last):
            m.d.sync += self.contending.eq(contends & (level == self.contest))

    def _get_operands(self, indirect_byte: Any) -> dict[int, Any]:
        registers, sequencer = self.registers, self.sequencer
        data = {name: bank.read_data for name, bank in self.banks.items()}
        operands: dict[Any, Any] = {
            Operand.WEIGHT: data["weights"][:8],
            Operand.GUARD: data["weights"][:8],
            Operand.INPUT: data["working"][:8],
            Operand.PRESENT: data["working"].bit_select(sequencer.element[:3], 1),
            Operand.GAIN: Mux(
                self._has_wide_gains(),
                data["working"][:16].as_signed(),
                data["working"][:8].as_signed(),
            ),
            Operand.NEURON: registers[Register.BASE] + sequencer.slot,
            Operand.ELEMENT: sequencer.element,
            Operand.FRACTION: registers[Register.GAIN_BITS] - 1,
            Operand.LARGEST: 2**31 - 1,
            Operand.CONSTANT: sequencer.word.constant,
            Operand.BYTE_AT_B: indirect_byte,
        }
        if "differences" in data:
            operands[Operand.DIFF] = data["differences"][:16].as_signed()
        return operands | registers

    def _has_wide_gains(self) -> Any:
        return self.registers[Register.GAIN_BITS] > 8

    def _add_execution(self, m: Module, indirect_byte: Any) -> None:
        registers, sequencer = self.registers, self.sequencer
        word = sequencer.word
        operands = self._get_operands(indirect_byte)
        result = datapath.add_arithmetic(m, self.design.rom, word, operands)

        run_offset = (operands[Operand.NEURON] - registers[Register.RUN_FIRST])[:32].as_signed()
        conditions = {
            Condition.ALWAYS: 1,
            Condition.FLAG: registers[Register.FLAG].any(),
            Condition.IN_RUN: (run_offset >= 0) & (run_offset < registers[Register.RUN_COUNT]),
        }
        condition_met = add_multiplexer(m, "condition_met", word.condition, conditions, 1)
        writes = Signal()
        m.d.comb += writes.eq(
            sequencer.busy & condition_met & (sequencer.slot < registers[Register.NEURONS])
        )
        with m.If(writes), m.Switch(word.target):
            for code in range(Register.BEST, len(Register)):
                with m.Case(code):
                    m.d.sync += registers[Register(code)].eq(result)
        self._add_stores(m, writes, result)
        next_b = Mux(writes & (word.target == Register.B), result, registers[Register.B])
        self._add_addressing(m, next_b)

    def _list_bank_operands(self, bank_name: str) -> list[Operand]:
        """Return the operands of the ROM that can access a memory."""
        operands = (*_BANK_OPERANDS[bank_name], Operand.BYTE_AT_B)
        return [operand for operand in operands if operand in self.design.rom.operands]

    def _add_stores(self, m: Module, writes: Any, result: Any) -> None:
        wraps, guard_bits = self.registers[Register.WRAP].any(), self.registers[Register.GUARD_BITS]
        stores = {  # the data and the byte mask
            Operand.WEIGHT: (datapath.limit_weight(result, wraps), 0b01),
            Operand.GUARD: (datapath.limit_guard(result, wraps, guard_bits), 0b01),
            Operand.DIFF: (result[:16], 0b11),
            Operand.GAIN: (result[:16], Mux(self._has_wide_gains(), 0b11, 0b01)),
            Operand.BYTE_AT_B: (result[:8], 0b01),
        }
        for name, bank in self.banks.items():
            with m.If(writes), m.Switch(self.sequencer.word.target):
                for operand in filter(stores.__contains__, self._list_bank_operands(name)):
                    data, mask = stores[operand]
                    with m.Case(operand):
                        m.d.comb += [bank.write_data.eq(data), bank.write_mask.eq(mask)]

    def _add_addressing(self, m: Module, next_b: Any) -> None:
        """Address the memories for the next control word, and start its reads."""
        registers, sequencer, areas = self.registers, self.sequencer, self.design.memory_map
        index, slot, element = (
            sequencer.next_weight_index,
            sequencer.next_slot,
            sequencer.next_element,
        )
        is_guarded = registers[Register.GUARD_BITS].any()
        addresses = {
            Operand.WEIGHT: Mux(is_guarded, Cat(1, index), index),
            Operand.GUARD: Mux(is_guarded, Cat(0, index), index),
            Operand.DIFF: areas["weights"].stop + Cat(0, index),
            Operand.INPUT: areas["working"].start + element,
            Operand.PRESENT: registers[Register.MASK_AT] + element[3:],
            Operand.GAIN: registers[Register.GAINS_AT] + (slot << self._has_wide_gains()),
            Operand.BYTE_AT_B: next_b,
        }
        word = sequencer.next_word
        with m.If(sequencer.next_busy):
            for name, bank in self.banks.items():
                m.d.comb += bank.next_read.eq(0)
                for operand in self._list_bank_operands(name):
                    is_read = (word.left == operand) | (word.right == operand)
                    with m.If(is_read):
                        m.d.comb += bank.next_read.eq(1)
                    with m.If(is_read | (word.target == operand)):
                        m.d.comb += bank.next_address.eq(addresses[operand])
