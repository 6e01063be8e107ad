"""32-bit integers in generated code, with the range of values that each can take.

An operator emits LLVM IR and computes its result's range. The range selects the representation:
nothing for a constant, 16-bit lanes if they suffice, else 32-bit lanes. A value that is the same on
all cards is one 64-bit scalar. Results wrap at 32 bits in every representation.

Lanes are in the order of LANE_CARDS, in which AVX2 widens and narrows bytes without moving data
between the halves of a register. Memory is in the order of the cards.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from llvmlite import ir

from ..._jit.codegen import emit_call, emit_shuffle, make_int_vector
from ...machine.card import CARD_LANES

SCALAR = ir.IntType(64)
BYTE_LANES, WIDE_LANES = (make_int_vector(bits, CARD_LANES) for bits in (8, 32))
LANE_CARDS = [*range(8), *range(16, 24), *range(8, 16), *range(24, 32)]  # its own inverse
_FIRST_LANE = WIDE_LANES([0] * CARD_LANES)


class Range(NamedTuple):
    """Inclusive bounds."""

    low: int
    high: int

    def join(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high))

    def fits(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high

    @property
    def lane_type(self) -> Any:
        return make_int_vector(16 if self.fits(INT16) else 32, CARD_LANES)


INT16, INT32 = (Range(-(1 << bits - 1), (1 << bits - 1) - 1) for bits in (16, 32))
BIT, BYTE = Range(0, 1), Range(0, 255)


class _Splat(ir.Constant):  # type: ignore[misc]
    """A constant with `number` in every lane. llvmlite would build and print each lane."""

    def __init__(self, type_: Any, number: int) -> None:
        self.type, self.constant = type_, number

    def _get_reference(self) -> str:
        return f"splat ({self.type.element} {self.constant})"


def _get_bits(type_: Any) -> int:
    return int(getattr(type_, "element", type_).width)


def _bound_corners(function: Callable[[int, int], int], left: Range, right: Range) -> Range:
    """Bound a function that is monotonic in each argument while the other is fixed."""
    corners = [function(x, y) for x in left for y in right]
    return Range(min(corners), max(corners))


def _bound_bitwise(function: Callable[[int, int], int], left: Range, right: Range) -> Range:
    if left.low == left.high and right.low == right.high:
        return _bound_corners(function, left, right)
    if function is operator.and_ and (masks := [r.high for r in (left, right) if r.low >= 0]):
        return Range(0, min(masks))
    limit = 1 << max(max(bound, ~bound).bit_length() for bound in (*left, *right))
    return Range(-limit if min(left.low, right.low) < 0 else 0, limit - 1)


class Value:
    """An integer for each of CARD_LANES cards. `instruction` is None for a constant.

    A comparison has 1-bit lanes. Only `&`, `|` and `^` keep that width.
    """

    def __init__(self, builder: Any, instruction: Any, bounds: Range = INT32) -> None:
        self.builder, self.bounds = builder, bounds
        self.instruction: Any = None if bounds.low == bounds.high else instruction

    @property
    def is_constant(self) -> bool:
        return self.instruction is None

    @property
    def is_vector(self) -> bool:
        return not self.is_constant and isinstance(self.instruction.type, ir.VectorType)

    def _coerce(self, other: Value | int) -> Value:
        return other if isinstance(other, Value) else make_constant(self.builder, other)

    def cast(self, type_: Any) -> Any:
        """Return the LLVM value as `type_`: extended or truncated, and broadcast if necessary."""
        builder, bits, is_vector = self.builder, _get_bits(type_), isinstance(type_, ir.VectorType)
        if self.is_constant:
            number = (self.bounds.low + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
            return _Splat(type_, number) if is_vector else type_(number)
        if is_vector and not self.is_vector:
            lane = self.cast(type_.element)
            source = builder.insert_element(type_(ir.Undefined), lane, SCALAR(0))
            return builder.shuffle_vector(source, source, _FIRST_LANE)
        if _get_bits(self.instruction.type) > bits:
            return builder.trunc(self.instruction, type_)
        return (builder.sext if self.bounds.low < 0 else builder.zext)(self.instruction, type_)

    def _get_type(self, bounds: Range, *others: Value) -> Any:
        return bounds.lane_type if any(v.is_vector for v in (self, *others)) else SCALAR

    def _emit(self, name: str, other: Value, bounds: Range, operand_bounds: Range = BIT) -> Value:
        """Emit an instruction, in lanes that hold both `bounds` and `operand_bounds`."""
        builder = self.builder
        if bounds.low == bounds.high:
            return make_constant(builder, bounds.low)
        type_ = self._get_type(bounds.join(operand_bounds), other)
        operands = self.cast(type_), other.cast(type_)
        if name in ("smin", "smax"):
            result = emit_call(builder, f"llvm.{name}.{_get_suffix(type_)}", type_, *operands)
        else:
            result = getattr(builder, name)(*operands)
        if bounds.fits(INT32):
            return Value(builder, result, bounds)
        if type_ == SCALAR:
            result = builder.sext(builder.trunc(result, ir.IntType(32)), SCALAR)
        return Value(builder, result)

    def _emit_modular(self, name: str, function: Any, other: Value | int) -> Value:
        """The result's low bits depend only on the operands' low bits, so these may be cut."""
        other = self._coerce(other)
        return self._emit(name, other, _bound_corners(function, self.bounds, other.bounds))

    def _emit_ordered(self, name: str, function: Any, other: Value | int) -> Value:
        other = self._coerce(other)
        if all(function(x, y) == x for x in self.bounds for y in other.bounds):
            return self
        bounds = _bound_corners(function, self.bounds, other.bounds)
        return self._emit(name, other, bounds, self.bounds.join(other.bounds))

    def _emit_shift(self, name: str, function: Any, count: Value | int) -> Value:
        count = self._coerce(count) & 31
        # AVX2 cannot shift each 16-bit lane by its own count.
        is_narrow = count.bounds.high < 16 and not count.is_vector
        bounds = _bound_corners(function, self.bounds, count.bounds)
        return self._emit(name, count, bounds, self.bounds if is_narrow else INT32)

    def _emit_bitwise(self, name: str, function: Any, other: Value | int) -> Value:
        other = self._coerce(other)
        bounds = _bound_bitwise(function, self.bounds, other.bounds)
        if self.bounds.fits(BIT) and other.bounds.fits(BIT):
            type_ = _get_mask_type(self, other)
            result = getattr(self.builder, name)(self.cast(type_), other.cast(type_))
            return Value(self.builder, result, bounds)
        return self._emit(name, other, bounds)

    def _emit_comparison(self, relation: str, other: Value, bounds: Range) -> Value:
        type_ = self._get_type(self.bounds.join(other.bounds), other)
        result = self.builder.icmp_signed(relation, self.cast(type_), other.cast(type_))
        return Value(self.builder, result, bounds)

    def __add__(self, other: Value | int) -> Value:
        return self._emit_modular("add", operator.add, other)

    def __sub__(self, other: Value | int) -> Value:
        return self._emit_modular("sub", operator.sub, other)

    def __mul__(self, other: Value | int) -> Value:
        return self._emit_modular("mul", operator.mul, other)

    def __lshift__(self, count: Value | int) -> Value:
        return self._emit_shift("shl", operator.lshift, count)

    def __rshift__(self, count: Value | int) -> Value:
        return self._emit_shift("ashr", operator.rshift, count)

    def __and__(self, other: Value | int) -> Value:
        return self._emit_bitwise("and_", operator.and_, other)

    def __or__(self, other: Value | int) -> Value:
        return self._emit_bitwise("or_", operator.or_, other)

    def __xor__(self, other: Value | int) -> Value:
        return self._emit_bitwise("xor", operator.xor, other)

    def __lt__(self, other: Value | int) -> Value:
        other = self._coerce(other)
        bounds = _bound_corners(lambda x, y: int(x < y), self.bounds, other.bounds)
        return self._emit_comparison("<", other, bounds)

    def __gt__(self, other: Value | int) -> Value:
        return self._coerce(other) < self

    def __abs__(self) -> Value:
        magnitude = self.maximum(self._coerce(0) - self)
        if self.bounds.low == INT32.low:  # its magnitude wraps to itself
            return magnitude
        low, high = magnitude.bounds
        return Value(self.builder, magnitude.instruction, Range(max(low, 0), high))

    def __bool__(self) -> bool:
        raise TypeError("a Value is unknown until the code runs: use select or emit_switch")

    def differs_from(self, other: Value | int) -> Value:
        other = self._coerce(other)
        if self.is_constant and other.is_constant:
            return self._coerce(int(self.bounds != other.bounds))
        return self._emit_comparison("!=", other, BIT)

    def minimum(self, other: Value | int) -> Value:
        return self._emit_ordered("smin", min, other)

    def maximum(self, other: Value | int) -> Value:
        return self._emit_ordered("smax", max, other)

    def clamp(self, low: Value | int, high: Value | int) -> Value:
        return self.maximum(low).minimum(high)

    def narrow(self) -> Value:
        """Convert to the narrowest lanes now. LLVM would move the conversion past later uses."""
        if not self.is_vector or self.instruction.type == self.bounds.lane_type:
            return self
        lanes = hide_from_optimiser(self.builder, self.cast(self.bounds.lane_type))
        return Value(self.builder, lanes, self.bounds)

    def select(self, if_true: Value | int, if_false: Value | int) -> Value:
        """Choose by this value, which is 1 or 0 in each lane."""
        if_true, if_false = self._coerce(if_true), self._coerce(if_false)
        if self.is_constant:
            return if_true if self.bounds.low else if_false
        bounds = if_true.bounds.join(if_false.bounds)
        type_, mask = self._get_type(bounds, if_true, if_false), self.cast(_get_mask_type(self))
        result = self.builder.select(mask, if_true.cast(type_), if_false.cast(type_))
        return Value(self.builder, result, bounds)

    def to_row(self, type_: Any = BYTE_LANES) -> Any:
        """Return the LLVM vector to store, in the order of the cards."""
        lanes = self.cast(type_)
        return reorder_lanes(self.builder, lanes) if self.is_vector else lanes

    def to_row_mask(self, type_: Any = BYTE_LANES) -> Any:
        """Like `to_row`, with all ones for 1. LLVM would recompute a 1-bit mask at every use."""
        lanes = self.builder.sext(self.cast(make_int_vector(1, CARD_LANES)), type_)
        return hide_from_optimiser(self.builder, reorder_lanes(self.builder, lanes))

    def to_row_flags(self) -> Any:
        """Return this mask as an LLVM vector of 1-bit lanes, in the order of the cards."""
        return self.builder.icmp_signed("<", self.to_row_mask(), _Splat(BYTE_LANES, 0))

    def pack_bits(self) -> Any:
        """Return an LLVM integer with one bit for each card of this mask."""
        bits = self.builder.bitcast(self.to_row_flags(), ir.IntType(CARD_LANES))
        return self.builder.zext(bits, SCALAR)


def _get_mask_type(*values: Value) -> Any:
    return make_int_vector(1, CARD_LANES) if any(v.is_vector for v in values) else ir.IntType(1)


def _get_suffix(type_: Any) -> str:
    return "i64" if type_ == SCALAR else f"v{CARD_LANES}i{_get_bits(type_)}"


def make_constant(builder: Any, number: int) -> Value:
    number = (int(number) - INT32.low) % (1 << 32) + INT32.low
    return Value(builder, None, Range(number, number))


def reorder_lanes(builder: Any, vector: Any) -> Any:
    """Convert an LLVM vector from the order of the cards to that of the lanes, or back."""
    return emit_shuffle(builder, LANE_CARDS, vector)


def widen_bytes(builder: Any, low: Any, high: Any = None) -> Value:
    """Return the signed 16-bit integers with these rows of bytes, on a little-endian processor."""
    indices = [card + offset for card in LANE_CARDS for offset in (0, CARD_LANES)]
    pairs = emit_shuffle(builder, indices, low, high or _Splat(BYTE_LANES, 0))
    return Value(builder, builder.bitcast(pairs, INT16.lane_type), INT16 if high else BYTE)


def hide_from_optimiser(builder: Any, vector: Any) -> Any:
    """Return `vector`, which LLVM can still hoist from a loop but cannot merge with its uses."""
    floats = ir.VectorType(ir.FloatType(), vector.type.count * _get_bits(vector.type) // 32)
    name = f"llvm.arithmetic.fence.v{floats.count}f32"
    return builder.bitcast(
        emit_call(builder, name, floats, builder.bitcast(vector, floats)), vector.type
    )


def emit_switch(
    selector: Value, cases: Mapping[Any, Callable[[], Any]], default: Callable[[], Any]
) -> Any:
    """Emit the case that `selector` chooses: only that one if it is a constant, else all.

    Either every case returns a `Value`, or none does.
    """
    if selector.is_constant:
        return cases.get(selector.bounds.low, default)()
    builder, results = selector.builder, []
    default_block, end_block = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(selector.cast(SCALAR), default_block)
    blocks = [(default_block, default)]
    for code, emit_case in cases.items():
        blocks.append((builder.append_basic_block(), emit_case))
        switch.add_case(SCALAR(int(code)), blocks[-1][0])
    for block, emit_case in blocks:
        builder.position_at_end(block)
        if (value := emit_case()) is not None:
            results.append((value.cast(WIDE_LANES), builder.block))
        builder.branch(end_block)
    builder.position_at_end(end_block)
    if not results:
        return None
    merged = builder.phi(WIDE_LANES)
    for result in results:
        merged.add_incoming(*result)
    return Value(builder, merged)
