"""Runs the cards one control word at a time, from any position in any ROM."""

from typing import Any

import numpy as np
from numba import types

from ..._jit.codegen import typed_intrinsic
from ..._jit.compilation import inline
from ..._util.arrays import Records
from ...machine.card import Cards, Register
from .datapath import CardPointers, Datapath, WordFields
from .lanes import SCALAR, Range, Value

_INDEX = Range(0, 1 << 30)  # holds any address, and so any loop counter


def get_card_pointers(context: Any, builder: Any, cards_type: Any, cards: Any) -> CardPointers:
    """Extract the pointers from the argument of an intrinsic."""
    arrays = _get_arrays(context, builder, cards_type, cards)
    pointers = CardPointers(*(arrays[name].data for name in CardPointers._fields))
    return pointers._replace(control=builder.bitcast(pointers.control, SCALAR.as_pointer()))


def _get_arrays(context: Any, builder: Any, tuple_type: Any, value: Any) -> dict[str, Any]:
    """Return the arrays in a named tuple and in those that it contains, by name."""
    arrays = {}
    for index, (name, type_) in enumerate(zip(tuple_type.fields, tuple_type.types, strict=True)):
        member = builder.extract_value(value, index)
        if isinstance(type_, types.Array):
            arrays[name] = context.make_array(type_)(context, builder, member)
        elif isinstance(type_, types.BaseNamedTuple):
            arrays |= _get_arrays(context, builder, type_, member)
    return arrays


class _SteppedDatapath(Datapath):
    """Keeps every register in `Cards.registers`, so that the state is complete after each word."""

    def __init__(self, builder: Any, pointers: CardPointers, first_card: Any, *state: Any) -> None:
        super().__init__(builder, pointers, first_card)
        values = (Value(builder, number, _INDEX) for number in state)
        self._pc, self.slot, self.element, *sizes = values
        self.card_bytes, self.lane_count, self.neuron_stride, stuck_size = sizes
        self.has_stuck_bits = stuck_size > 0
        self.end_block = builder.append_basic_block()

    def read_shared(self, register: Register) -> Value:
        return self.load_shared(register)

    def read_register(self, code: Value | int) -> Value:
        return self.load_register(code if isinstance(code, Value) else self.make_constant(code))

    def write_register(self, code: Value, value: Value, condition: Value) -> None:
        self.store_register(code, value, self.test_occupied() & condition)

    def record_overflow(self, value: Value, overflowed: Value) -> None:
        builder = self.builder
        is_first = Value(builder, builder.load(self.get_control_pointer("overflowed"))) < 1
        with self.record_first_card("overflow", value, overflowed & is_first):
            self.set_control("overflowed", SCALAR(1))
            self.set_control("overflow_pc", self._pc.cast(SCALAR))
            self.set_control("overflow_slot", self.slot.cast(SCALAR))
            self.set_control("overflow_element", self.element.cast(SCALAR))

    def emit_exit(self) -> None:
        self.builder.branch(self.end_block)


@typed_intrinsic
def _execute_word(typing: Any, cards: Any, fields: Any, first_card: Any, state: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = get_card_pointers(context, builder, cards, arguments[0])
        numbers, counters = (
            [builder.extract_value(value, index) for index in range(value.type.count)]
            for value in (arguments[1], arguments[3])
        )
        datapath = _SteppedDatapath(builder, pointers, arguments[2], *counters)
        datapath.emit_word(WordFields(*(Value(builder, number) for number in numbers)))
        datapath.emit_exit()
        builder.position_at_end(datapath.end_block)

    return types.none(cards, fields, types.int64, types.UniTuple(types.int64, 7)), lower


@inline
def interpret(cards: Cards, rom: Records, first_card: int, max_clocks: int) -> int:
    """Clock one vector of cards from the position in `cards.control`. Return the clock count."""
    control = cards.control[0]
    sizes = (*cards.memory.shape, cards.neuron_stride, len(cards.faults.stuck_mask))
    order, slots = (
        cards.registers[Register.ORDER.value, 0],
        cards.registers[Register.SLOTS.value, 0],
    )
    pc, slot, element = control["pc"], control["slot"], control["element"]
    clocks, busy = 0, 1
    while busy and clocks < max_clocks:
        word = rom[np.uint64(pc)]
        operands = word["operation"], word["target"], word["left"], word["right"]
        fields = (*operands, word["modifier"], word["condition"], word["constant"])
        _execute_word(cards, fields, first_card, (pc, slot, element, *sizes))
        if control["alarm"]:
            break
        clocks += 1
        if word["begins_neurons"]:
            control["neuron_loop"] = pc
        if word["begins_elements"]:
            control["element_loop"] = pc
        if word["ends_elements"]:
            element += 1
            if element < order:
                pc = control["element_loop"]
                continue
            element = 0
        if word["ends_neurons"]:
            slot = slot + 1 if slot + 1 < slots else 0
            if slot:
                pc = control["neuron_loop"]
                continue
        pc, busy = pc + 1, 1 - word["halts"]
    control["busy"], control["pc"], control["slot"], control["element"] = busy, pc, slot, element
    return clocks
