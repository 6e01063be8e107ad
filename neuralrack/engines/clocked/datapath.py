"""The meaning of a control word, as a generator of LLVM IR for CARD_LANES cards at once.

The interpreter emits it once, for a word whose fields are variables. The translator emits it for
each word of a routine, with constant fields, so that the decoding disappears.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from ...machine.card import CARD_LANES, CONTROL, REGISTER_MAX, Alarm, Register
from ...machine.microcode import Condition, Modifier, Operand, Operation
from .lanes import (
    BYTE_LANES,
    INT16,
    SCALAR,
    WIDE_LANES,
    Value,
    emit_switch,
    make_constant,
    reorder_lanes,
    widen_bytes,
)

_OPERATIONS: dict[Operation, Callable[[Value, Value], Value]] = {
    Operation.ADD: operator.add,
    Operation.SUBTRACT: operator.sub,
    Operation.MULTIPLY: operator.mul,
    Operation.SHIFT_RIGHT: operator.rshift,
    Operation.SHIFT_LEFT: operator.lshift,
    Operation.AND: operator.and_,
    Operation.OR: operator.or_,
    Operation.XOR: operator.xor,
    Operation.LESS: operator.lt,
    Operation.GREATER: operator.gt,
    Operation.MIN: Value.minimum,
    Operation.MAX: Value.maximum,
}
_MODIFIERS: dict[Modifier, Callable[[Value], Value]] = {
    Modifier.MAGNITUDE: abs,
    Modifier.SIGN: lambda value: value.clamp(-1, 1),
}


class WordFields(NamedTuple):
    """The fields of a `ControlWord` that the datapath reads."""

    operation: Value
    target: Value
    left: Value
    right: Value
    modifier: Value
    condition: Value
    constant: Value


class CardPointers(NamedTuple):
    """LLVM pointers to the arrays of `Cards`."""

    memory: Any
    registers: Any
    control: Any
    stuck_mask: Any
    stuck_levels: Any


class Datapath(ABC):
    """Emits control words. A subclass sets the attributes, and decides where registers are kept.

    Addresses are not checked here if `loops_fit_memory` implies that they are valid.
    """

    card_bytes: Value
    lane_count: Value  # the stride between addresses, and between registers
    neuron_stride: Value
    has_stuck_bits: Value
    slot: Value
    element: Value

    def __init__(self, builder: Any, pointers: CardPointers, first_card: Any) -> None:
        self.builder, self.pointers, self.first_card = builder, pointers, first_card

    @abstractmethod
    def read_shared(self, register: Register) -> Value:
        """Return a register that is the same on every card, as a scalar."""

    @abstractmethod
    def read_register(self, code: Value | int) -> Value: ...

    @abstractmethod
    def write_register(self, code: Value, value: Value, condition: Value) -> None:
        """Write on the occupied cards that meet `condition`."""

    @abstractmethod
    def emit_exit(self) -> None:
        """End the current block, after an alarm that cancels the current word."""

    @abstractmethod
    def record_overflow(self, value: Value, overflowed: Value) -> None:
        """Keep what a breakpoint reports about a write of `value` to the weights."""

    def emit_word(self, word: WordFields) -> None:
        condition = emit_switch(
            word.condition,
            {
                Condition.FLAG: lambda: self.read_register(Register.FLAG).differs_from(0),
                Condition.IN_RUN: self._test_in_run,
            },
            lambda: self.make_constant(1),
        ).differs_from(0)
        enabled = self.test_occupied() & condition
        left = self._fetch_operand(word.left, word.constant, enabled)
        operand = self._fetch_operand(word.right, word.constant, enabled)
        modifiers = {code: partial(function, operand) for code, function in _MODIFIERS.items()}
        right = emit_switch(word.modifier, modifiers, lambda: operand)
        operations = {code: partial(apply, left, right) for code, apply in _OPERATIONS.items()}
        result = emit_switch(word.operation, operations, lambda: right)

        def count_underflows() -> None:
            had_product = left.differs_from(self.read_register(Register.ROUND))
            is_zero = result.differs_from(0) ^ 1
            self._count_lanes("rounded_to_nothing", enabled & had_product & is_zero)

        stores = {
            Operand.WEIGHT: self._store_weight,
            Operand.GUARD: self._store_guard,
            Operand.DIFF: self.store_difference,
            Operand.GAIN: self._store_gain,
            Operand.BYTE_AT_B: self._store_byte_at_b,
        }
        emit_switch(
            word.target,
            {code: partial(store, result, enabled) for code, store in stores.items()},
            lambda: self.write_register(word.target, result, condition),
        )
        emit_switch(word.right, {Operand.FRACTION: count_underflows}, lambda: None)

    def make_constant(self, number: int) -> Value:
        return make_constant(self.builder, number)

    def test_occupied(self) -> Value:
        """Return the mask of the cards that have a neuron in this slot."""
        neuron_count = self.read_register(Register.NEURONS)
        return self.slot < neuron_count.clamp(0, self.slot.bounds.high + 1)  # in narrower lanes

    def _get_neuron_offset(self) -> Value:
        return self.slot * self.neuron_stride

    def _test_in_run(self) -> Value:
        """Test 0 <= neuron - RUN_FIRST < RUN_COUNT, with the slot's terms apart and narrow."""
        offset = self._get_neuron_offset()
        limit = min(offset.bounds.high + 1, REGISTER_MAX)
        base = self.read_register(Register.BASE) - self.read_register(Register.RUN_FIRST)
        first = self.make_constant(0) - base.clamp(-limit, 0)
        count = self.read_register(Register.RUN_COUNT).maximum(0) - base.maximum(0)
        return (offset + 1 > first) & (offset - first < count.clamp(0, limit))

    def _fetch_operand(self, code: Value, constant: Value, enabled: Value) -> Value:
        fetches = {
            Operand.WEIGHT: lambda: self._load_byte(self._get_weight_address(1)),
            Operand.GUARD: lambda: self._load_byte(self._get_weight_address(0)),
            Operand.DIFF: self.load_difference,
            Operand.INPUT: lambda: self._load_byte((self.card_bytes >> 2) * 3 + self.element),
            Operand.PRESENT: self._load_presence,
            Operand.GAIN: self._load_gain,
            Operand.NEURON: lambda: self.read_register(Register.BASE) + self._get_neuron_offset(),
            Operand.ELEMENT: lambda: self.element,
            Operand.FRACTION: lambda: self.read_shared(Register.GAIN_BITS) - 1,
            Operand.LARGEST: lambda: self.make_constant(REGISTER_MAX),
            Operand.CONSTANT: lambda: constant,
            Operand.BYTE_AT_B: lambda: self._load_byte(self._get_address_in_b(enabled)),
        }
        value: Value = emit_switch(code, fetches, lambda: self.read_register(code))
        return value

    def _get_weight_index(self) -> Value:
        return self.slot * self.read_shared(Register.ORDER) + self.element

    def _get_weight_address(self, byte: int) -> Value:
        """With guard bits, `byte` 0 holds them and `byte` 1 the weight. Else there is one byte."""
        index = self._get_weight_index()
        return (self.read_shared(Register.GUARD_BITS) > 0).select(index * 2 + byte, index)

    def _get_difference_address(self) -> Value:
        return (self.card_bytes >> 2) + self._get_weight_index() * 2

    def _has_wide_gains(self) -> Value:
        return self.read_shared(Register.GAIN_BITS) > 8

    def _get_gain_address(self) -> Value:
        return self.read_shared(Register.GAINS_AT) + self.slot * (self._has_wide_gains() + 1)

    def _get_address_in_b(self, enabled: Value) -> Value:
        """Return B after a bounds check, or a valid address for a card that is not `enabled`."""
        address = self.read_register(Register.B)
        valid_address = address.clamp(0, self.card_bytes - 1)
        self._check_address(address, enabled & address.differs_from(valid_address))
        return valid_address

    def _check_address(self, address: Value, is_invalid: Value) -> None:
        if is_invalid.is_constant and not is_invalid.bounds.low:
            return
        with self.record_first_card("alarm", address, is_invalid):
            self.set_control("alarm", SCALAR(int(Alarm.ADDRESS_OUT_OF_RANGE)))
            self.emit_exit()

    @contextmanager
    def record_first_card(self, prefix: str, value: Value, mask: Value) -> Iterator[None]:
        """If `mask` has a card, record the first and its `value`, and run the `with` block."""
        builder, bits = self.builder, mask.pack_bits()
        with builder.if_then(builder.icmp_signed("!=", bits, SCALAR(0)), likely=False):
            card = builder.cttz(bits, cgutils.true_bit)
            number = builder.extract_element(value.to_row(WIDE_LANES), card)
            self.set_control(f"{prefix}_card", builder.add(self.first_card, card))
            self.set_control(f"{prefix}_value", builder.sext(number, SCALAR))
            yield

    def load_difference(self) -> Value:
        return self._load_int16(self._get_difference_address())

    def _load_gain(self) -> Value:
        address = self._get_gain_address()
        gain: Value = emit_switch(
            self._has_wide_gains(),
            {1: lambda: self._load_int16(address)},
            lambda: (self._load_byte(address) ^ 128) - 128,
        )
        return gain

    def _load_presence(self) -> Value:
        address = self.read_shared(Register.MASK_AT) + (self.element >> 3)
        self._check_address(address, address > self.card_bytes - 1)
        return self._load_byte(address) >> (self.element & 7) & 1

    def _store_weight(self, value: Value, enabled: Value) -> None:
        narrow = value.clamp(*INT16).narrow()  # one instruction, which halves the rest
        clamped, wraps = narrow.clamp(0, 255), self.read_shared(Register.WRAP).differs_from(0)
        overflowed = enabled & clamped.differs_from(narrow)
        self.record_overflow(value, overflowed)
        count = partial(self._count_lanes, mask=overflowed)
        emit_switch(wraps, {1: lambda: count("wraps")}, lambda: count("saturations"))
        self.store_byte(self._get_weight_address(1), wraps.select(value, clamped), enabled)

    def _store_guard(self, value: Value, enabled: Value) -> None:
        """Store the low bits of a weight with its guard bits, after saturation unless it wraps."""
        unit = self.make_constant(1) << (self.read_shared(Register.GUARD_BITS) & 15)
        wraps = self.read_shared(Register.WRAP).differs_from(0)
        value = wraps.select(value, value.clamp(0, unit * 256 - 1))
        self.store_byte(self._get_weight_address(0), value & unit - 1, enabled)

    def store_difference(self, value: Value, enabled: Value) -> None:
        address = self._get_difference_address()
        self.store_byte(address, value, enabled)
        self.store_byte(address + 1, value >> 8, enabled)

    def _store_gain(self, value: Value, enabled: Value) -> None:
        address = self._get_gain_address()
        self.store_byte(address, value, enabled)
        high_byte = {1: lambda: self.store_byte(address + 1, value >> 8, enabled)}
        emit_switch(self._has_wide_gains(), high_byte, lambda: None)

    def _store_byte_at_b(self, value: Value, enabled: Value) -> None:
        self.store_byte(self._get_address_in_b(enabled), value, enabled)

    def _load_byte(self, address: Value) -> Value:
        return widen_bytes(self.builder, self._load_row(self.pointers.memory, address))

    def _load_int16(self, address: Value) -> Value:
        rows = (self._load_row(self.pointers.memory, address + byte) for byte in (0, 1))
        return widen_bytes(self.builder, *rows)

    def store_byte(self, address: Value, value: Value, enabled: Value) -> None:
        builder, pointers = self.builder, self.pointers

        def store(data: Any) -> None:
            previous = self._load_row(pointers.memory, address)
            blended = builder.select(enabled.to_row_flags(), data, previous)
            self._store_row(pointers.memory, address, blended)

        def store_with_stuck_bits() -> None:
            writable = builder.not_(self._load_row(pointers.stuck_mask, address))
            levels = self._load_row(pointers.stuck_levels, address)
            store(builder.or_(builder.and_(value.to_row(), writable), levels))

        emit_switch(self.has_stuck_bits, {1: store_with_stuck_bits}, lambda: store(value.to_row()))

    def _get_row_pointer(self, array: Any, row: Any, type_: Any) -> Any:
        """Return the address of `array[row, first_card]`, as a pointer to `type_`."""
        builder = self.builder
        index = builder.add(builder.mul(row, self.lane_count.cast(SCALAR)), self.first_card)
        return builder.bitcast(builder.gep(array, [index]), type_.as_pointer())

    def _load_row(self, array: Any, address: Value) -> Any:
        """Load each card's byte at `address`."""
        builder = self.builder
        if not address.is_vector:
            pointer = self._get_row_pointer(array, address.cast(SCALAR), BYTE_LANES)
            return builder.load(pointer, align=1)
        buffer = cgutils.alloca_once(builder, BYTE_LANES)
        self._copy_lanes(array, address, buffer, to_array=False)
        return builder.load(buffer)

    def _store_row(self, array: Any, address: Value, data: Any) -> None:
        builder = self.builder
        if address.is_vector:
            buffer = cgutils.alloca_once_value(builder, data)
            self._copy_lanes(array, address, buffer, to_array=True)
        else:
            pointer = self._get_row_pointer(array, address.cast(SCALAR), BYTE_LANES)
            builder.store(data, pointer, align=1)

    def _copy_lanes(self, array: Any, address: Value, buffer: Any, to_array: bool) -> None:
        """Gather or scatter bytes one card at a time, as each has its own address."""
        builder, byte = self.builder, ir.IntType(8)
        addresses = cgutils.alloca_once_value(builder, address.to_row(WIDE_LANES))
        addresses = builder.bitcast(addresses, WIDE_LANES.element.as_pointer())
        with cgutils.for_range(builder, SCALAR(CARD_LANES)) as loop:
            row = builder.zext(builder.load(builder.gep(addresses, [loop.index])), SCALAR)
            ends = self._get_row_pointer(array, row, byte), builder.bitcast(buffer, array.type)
            source, target = (builder.gep(end, [loop.index]) for end in ends[:: 1 - 2 * to_array])
            builder.store(builder.load(source), target)

    def get_register_pointer(self, code: Value, type_: Any = WIDE_LANES) -> Any:
        return self._get_row_pointer(self.pointers.registers, code.cast(SCALAR), type_)

    def load_register(self, code: Value) -> Value:
        row = self.builder.load(self.get_register_pointer(code), align=4)
        return Value(self.builder, reorder_lanes(self.builder, row))

    def load_shared(self, register: Register) -> Value:
        """Load card 0's copy of `register`."""
        builder = self.builder
        index = builder.mul(SCALAR(int(register)), self.lane_count.cast(SCALAR))
        return Value(builder, builder.load(builder.gep(self.pointers.registers, [index])))

    def store_register(self, code: Value, value: Value, enabled: Value) -> None:
        # `select` would become a masked store, which takes 40 cycles on some processors.
        builder, pointer = self.builder, self.get_register_pointer(code)
        previous = builder.load(pointer, align=4)
        changes = builder.xor(previous, value.to_row(WIDE_LANES))
        changes = builder.and_(changes, enabled.to_row_mask(WIDE_LANES))
        builder.store(builder.xor(previous, changes), pointer, align=4)

    def get_control_pointer(self, name: str) -> Any:
        return self.builder.gep(self.pointers.control, [SCALAR((CONTROL.names or ()).index(name))])

    def set_control(self, name: str, number: Any) -> None:
        self.builder.store(number, self.get_control_pointer(name))

    def _count_lanes(self, counter: str, mask: Value) -> None:
        builder = self.builder
        count = builder.load(self.get_control_pointer(counter))
        self.set_control(counter, builder.add(count, builder.ctpop(mask.pack_bits())))
