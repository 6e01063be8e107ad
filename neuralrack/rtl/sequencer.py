"""The ROM, the program counter and the two loop counters."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..machine.microcode import CONSTANT_BITS, ROM_WORDS, WORD_BITS, Routine
from .design import Design

# Lowest bit first.
CONTROL_WORD = data.StructLayout(
    {
        "constant": signed(CONSTANT_BITS),
        **dict.fromkeys(("halts", "ends_neurons", "ends_elements"), 1),
        **dict.fromkeys(("begins_elements", "begins_neurons"), 1),
        **dict.fromkeys(("condition", "modifier"), 2),
        **dict.fromkeys(("right", "left", "target"), 6),
        "operation": 4,
    }
)


class Sequencer(wiring.Component):
    """Steps through a routine. The memories need `next_*`, the values of the next clock."""

    def __init__(self, design: Design) -> None:
        self.design = design
        counter_bits = design.address_bits
        state = {"busy": 1, "pc": range(ROM_WORDS), "word": CONTROL_WORD}
        state |= dict.fromkeys(("slot", "element"), counter_bits)
        super().__init__(
            {
                "start": In(1),
                "routine": In(range(len(Routine))),
                "order": In(counter_bits),
                "slots": In(counter_bits),
                "next_weight_index": Out(counter_bits),
                **{name: Out(shape) for name, shape in state.items()},
                **{f"next_{name}": Out(shape) for name, shape in state.items()},
            }
        )
        self.state_names = tuple(state)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word, rom = self.word, self.design.rom
        for name in self.state_names:
            m.d.sync += getattr(self, name).eq(getattr(self, f"next_{name}"))

        # The address of each loop's first word, which may be the current word.
        neuron_loop = Signal.like(self.pc)
        element_loop = Signal.like(self.pc)
        neuron_target = Mux(word.begins_neurons, self.pc, neuron_loop)
        element_target = Mux(word.begins_elements, self.pc, element_loop)
        m.d.sync += [neuron_loop.eq(neuron_target), element_loop.eq(element_target)]

        slot_offset = Signal.like(self.slot)  # slot * order
        next_slot_offset = Signal.like(self.slot)
        m.d.sync += slot_offset.eq(next_slot_offset)
        m.d.comb += [
            self.next_busy.eq(self.busy),
            self.next_pc.eq(self.pc),
            self.next_slot.eq(self.slot),
            self.next_element.eq(self.element),
            next_slot_offset.eq(slot_offset),
            self.next_weight_index.eq(next_slot_offset + self.next_element),
        ]
        with m.If(self.busy):
            with m.If(word.ends_elements & (self.element + 1 != self.order)):
                m.d.comb += [
                    self.next_element.eq(self.element + 1),
                    self.next_pc.eq(element_target),
                ]
            with m.Else():
                with m.If(word.ends_elements):
                    m.d.comb += self.next_element.eq(0)
                with m.If(word.ends_neurons & (self.slot + 1 != self.slots)):
                    m.d.comb += [
                        self.next_slot.eq(self.slot + 1),
                        next_slot_offset.eq(slot_offset + self.order),
                        self.next_pc.eq(neuron_target),
                    ]
                with m.Else():
                    m.d.comb += [self.next_pc.eq(self.pc + 1), self.next_busy.eq(~word.halts)]
                    with m.If(word.ends_neurons):
                        m.d.comb += [self.next_slot.eq(0), next_slot_offset.eq(0)]
        with m.Elif(self.start):
            m.d.comb += self.next_busy.eq(1)
            with m.Switch(self.routine):
                for routine, entry in enumerate(rom.entries.tolist()):
                    with m.Case(routine):
                        m.d.comb += self.next_pc.eq(entry)

        # The ROM is logic: the first word's operands are read at the edge that writes COMMAND.
        word_bytes = WORD_BITS // 8
        image = rom.image[-word_bytes * len(rom.words) :]
        with m.Switch(self.next_pc[: (len(rom.words) - 1).bit_length()]):
            for address in range(len(rom.words)):
                with m.Case(address):
                    encoding = image[word_bytes * address : word_bytes * (address + 1)]
                    m.d.comb += self.next_word.as_value().eq(int.from_bytes(encoding))
        return m
