"""64-byte vectors for compiled code, with operators and a few primitives.

The code is portable LLVM, which splits a vector to the processor's width; only a few primitives
select an instruction by target. There are no bounds checks. An index is a flat element index into
a C-contiguous array. A comparison gives integer lanes of all ones or all zeros, and a scalar right
operand is broadcast to all lanes.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from .codegen import (
    VECTOR_BYTES,
    VectorType,
    emit_broadcast,
    emit_call,
    emit_pointer,
    emit_shuffle,
    get_memory_type,
    make_int_vector,
    make_load_lowering,
    make_lowering,
    typed_intrinsic,
)

type Vector = Any


def _define_lanewise(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Define function(vector, vector or scalar) by emit(builder, lane type, left, right)."""

    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, VectorType) and (left == right or isinstance(right, type(left.lane))):
            is_float_mask = isinstance(left.lane, types.Float) and function in _COMPARISONS
            mask_lane = types.Integer.from_bitwidth(left.lane.bitwidth)
            return VectorType(mask_lane) if is_float_mask else left
        return None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, right_type = signature.args
        right = emit_broadcast(context, builder, arguments[1], right_type, vector)
        return emit(builder, vector.lane, arguments[0], right)

    type_callable(function)(lambda context: typer)
    lower_builtin(function, VectorType, VectorType)(lower)
    lower_builtin(function, VectorType, types.Number)(lower)


def _define_primitive(emit: Callable[..., Any]) -> Callable[[Vector, Vector], Vector]:
    def function(left: Vector, right: Vector) -> Vector:
        raise TypeError("vectors exist only in compiled code")

    _define_lanewise(function, emit)
    return function


def _emit_instruction(names: Sequence[str], builder: Any, lane: Any, left: Any, right: Any) -> Any:
    name = names[2 if isinstance(lane, types.Float) else lane.signed]
    return getattr(builder, name)(left, right)


def _emit_comparison(relation: str, builder: Any, lane: Any, left: Any, right: Any) -> Any:
    if isinstance(lane, types.Float):
        compare = builder.fcmp_ordered
    else:
        compare = builder.icmp_signed if lane.signed else builder.icmp_unsigned
    mask_type = make_int_vector(lane.bitwidth, left.type.count)
    return builder.sext(compare(relation, left, right), mask_type)


def _emit_intrinsic(name: str, builder: Any, lane: Any, left: Any, right: Any) -> Any:
    full_name = f"llvm.{'s' if lane.signed else 'u'}{name}.v{left.type.count}i{lane.bitwidth}"
    return emit_call(builder, full_name, left.type, left, right)


# The IRBuilder methods for unsigned, signed and float lanes. An empty name is unsupported.
_INSTRUCTIONS = {
    operator.add: ("add", "add", "fadd"),
    operator.sub: ("sub", "sub", "fsub"),
    operator.mul: ("mul", "mul", "fmul"),
    operator.truediv: ("", "", "fdiv"),
    operator.and_: ("and_", "and_", ""),
    operator.or_: ("or_", "or_", ""),
    operator.xor: ("xor", "xor", ""),
    operator.lshift: ("shl", "shl", ""),
    operator.rshift: ("lshr", "ashr", ""),
}
_COMPARISONS = {operator.lt: "<", operator.gt: ">", operator.eq: "==", operator.ne: "!="}
for _function, _names in _INSTRUCTIONS.items():
    _define_lanewise(_function, partial(_emit_instruction, _names))
for _function, _relation in _COMPARISONS.items():
    _define_lanewise(_function, partial(_emit_comparison, _relation))

minimum = _define_primitive(partial(_emit_intrinsic, "min"))
maximum = _define_primitive(partial(_emit_intrinsic, "max"))
add_saturating = _define_primitive(partial(_emit_intrinsic, "add.sat"))
subtract_saturating = _define_primitive(partial(_emit_intrinsic, "sub.sat"))


def _emit_rounded_product(builder: Any, left: Any, right: Any) -> Any:
    wide = make_int_vector(32, left.type.count)
    product = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    biased = builder.add(product, ir.Constant(wide, [1 << 14] * wide.count))
    return builder.trunc(builder.lshr(biased, ir.Constant(wide, [15] * wide.count)), left.type)


def _emit_min_key(builder: Any, lane: Any, left: Any, right: Any) -> Any:
    # AVX2 has no minimum of 64-bit integers, but keys sort like the doubles with the same bits.
    doubles = ir.VectorType(ir.DoubleType(), left.type.count)
    first, second = builder.bitcast(left, doubles), builder.bitcast(right, doubles)
    smaller = builder.select(builder.fcmp_ordered("<", first, second), first, second)
    return builder.bitcast(smaller, left.type)


# `minimum` for 64-bit lanes that hold the bits of non-negative doubles.
min_key = _define_primitive(_emit_min_key)


def _emit_absolute_difference(builder: Any, left: Any, right: Any) -> Any:
    """Compute |left - right| per unsigned byte, whatever the operands' lane type."""
    byte_vector = make_int_vector(8, VECTOR_BYTES)
    first, second = builder.bitcast(left, byte_vector), builder.bitcast(right, byte_vector)
    larger = _emit_intrinsic("max", builder, types.uint8, first, second)
    return builder.sub(larger, _emit_intrinsic("min", builder, types.uint8, first, second))


def _emit_deinterleave(builder: Any, vector: Any) -> list[Any]:
    """Return the even lanes and the odd lanes."""
    return [emit_shuffle(builder, range(start, vector.type.count, 2), vector) for start in (0, 1)]


def _emit_sum_differences(builder: Any, left: Any, right: Any) -> Any:
    sums = _emit_absolute_difference(builder, left, right)
    for bits in (16, 32, 64):  # Arm adds neighbouring lanes in one instruction
        even, odd = _emit_deinterleave(builder, sums)
        wider = make_int_vector(bits, even.type.count)
        sums = builder.add(builder.zext(even, wider), builder.zext(odd, wider))
    return sums


def _emit_multiply_add_pairs(builder: Any, left: Any, right: Any) -> Any:
    pairs, wide = (make_int_vector(bits, VECTOR_BYTES // 2) for bits in (16, 32))
    first, second = (builder.sext(builder.bitcast(x, pairs), wide) for x in (left, right))
    return builder.add(*_emit_deinterleave(builder, builder.mul(first, second)))


def _emit_multiply_add_bytes(builder: Any, left: Any, right: Any) -> Any:
    narrow, wide = (make_int_vector(bits, VECTOR_BYTES) for bits in (8, 16))
    first, second = builder.bitcast(left, narrow), builder.bitcast(right, narrow)
    products = builder.mul(builder.zext(first, wide), builder.sext(second, wide))
    return _emit_intrinsic("add.sat", builder, types.int16, *_emit_deinterleave(builder, products))


@_define_primitive
def sum_squared_differences(builder: Any, lane: Any, left: Any, right: Any) -> Any:
    """In each 32-bit lane, the squared distance between its four bytes in the two operands."""
    pairs, wide = (make_int_vector(bits, VECTOR_BYTES // 2) for bits in (16, 32))
    differences = builder.bitcast(_emit_absolute_difference(builder, left, right), pairs)
    total = ir.Constant(make_int_vector(32, VECTOR_BYTES // 4), None)
    for part, operand in ((builder.and_, 0xFF), (builder.lshr, 8)):
        half = builder.sext(part(differences, ir.Constant(pairs, [operand] * pairs.count)), wide)
        squares = builder.mul(half, half)  # x86 multiplies and adds neighbours in one instruction
        total = builder.add(total, builder.add(*_emit_deinterleave(builder, squares)))
    return builder.bitcast(total, left.type)


_AVX512_NAMES = {"pmadd.wd": "pmaddw.d", "pmadd.ub.sw": "pmaddubs.w"}


def _define_by_target(
    x86: str, operand_bits: int, fallback: Any, has_sse2_form: bool = True
) -> Callable[..., Any]:
    """Define a binary primitive: the widest form of an x86 instruction, or else `fallback`."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        triple, _, features = context.codegen().magic_tuple()
        if not (triple.startswith("x86_64") and (has_sse2_form or "+avx2" in features)):
            return fallback(builder, *arguments)
        name, part_count = f"sse2.{x86}", 4
        if "+avx512bw" in features:
            name, part_count = f"avx512.{_AVX512_NAMES.get(x86, x86)}.512", 1
        elif "+avx2" in features:
            name, part_count = f"avx2.{x86}", 2
        lanes, parts = 8 * VECTOR_BYTES // operand_bits, []
        operands = [builder.bitcast(a, make_int_vector(operand_bits, lanes)) for a in arguments]
        result = ir.VectorType(arguments[0].type.element, arguments[0].type.count // part_count)
        for indices in batched(range(lanes), lanes // part_count, strict=True):
            slices = [emit_shuffle(builder, indices, operand) for operand in operands]
            parts.append(emit_call(builder, f"llvm.x86.{name}", result, *slices))
        while len(parts) > 1:
            indices = tuple(range(2 * parts[0].type.count))
            parts = [emit_shuffle(builder, indices, *p) for p in batched(parts, 2, strict=True)]
        return parts[0]

    return typed_intrinsic(lambda typing, left, right: (left(left, left), lower))


# In each 64-bit lane, the city-block distance between its eight bytes in the two operands.
sum_absolute_differences = _define_by_target("psad.bw", 8, _emit_sum_differences)
# In each 32-bit lane, the sum of the products of its two signed 16-bit halves.
multiply_add_pairs = _define_by_target("pmadd.wd", 16, _emit_multiply_add_pairs)
# In each 16-bit lane, the saturated sum of two products of an unsigned and a signed byte.
multiply_add_bytes = _define_by_target(
    "pmadd.ub.sw", 8, _emit_multiply_add_bytes, has_sse2_form=False
)
# Each product of signed 16-bit lanes, divided by 2**15 and rounded to nearest.
multiply_rounding = _define_by_target("pmul.hr.sw", 16, _emit_rounded_product, has_sse2_form=False)


def _define_reduction(unsigned: str, signed: str) -> Callable[..., Any]:
    def emit(operation: str, builder: Any, lanes: Any) -> Any:
        name = f"llvm.vector.reduce.{operation}.v{lanes.type.count}i{lanes.type.element.width}"
        return emit_call(builder, name, lanes.type.element, lanes)

    def type_reduction(typing: Any, vector: Any) -> Any:
        operation = signed if vector.lane.signed else unsigned
        return vector.lane(vector), make_lowering(partial(emit, operation))

    return typed_intrinsic(type_reduction)


reduce_sum, reduce_min = _define_reduction("add", "add"), _define_reduction("umin", "smin")

# Lane i of `split_halves` comes from this lane of its operand, which saves a shuffle on AVX2.
# The permutation is its own inverse.
HALF_LANE_ORDER = (0, 1, 4, 5, 2, 3, 6, 7)
_HALF_VECTOR = VectorType(types.uint32, len(HALF_LANE_ORDER))


@typed_intrinsic
def split_halves(typing: Any, vector: Any) -> Any:
    """Return the low and the high halves of the 64-bit lanes, as two 32-byte vectors of uint32."""
    result = types.UniTuple(_HALF_VECTOR, 2)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = builder.bitcast(arguments[0], make_int_vector(32, VECTOR_BYTES // 4))
        indices = ([2 * lane + half for lane in HALF_LANE_ORDER] for half in (0, 1))
        return context.make_tuple(
            builder, result, [emit_shuffle(builder, i, lanes) for i in indices]
        )

    return result(vector), lower


@typed_intrinsic
def load_half(typing: Any, array: Any, index: Any) -> Any:
    """Load a 32-byte vector of uint32, starting at `index`."""
    lower = make_load_lowering(get_memory_type(array, _HALF_VECTOR), _HALF_VECTOR)
    return _HALF_VECTOR(array, types.int64), lower


@typed_intrinsic
def absolute(typing: Any, vector: Any) -> Any:
    """Return the magnitude of each signed lane. The most negative value is unchanged."""

    def emit(builder: Any, lanes: Any) -> Any:
        name = f"llvm.abs.v{lanes.type.count}i{lanes.type.element.width}"
        return emit_call(builder, name, lanes.type, lanes, ir.IntType(1)(0))

    return vector(vector), make_lowering(emit)


@typed_intrinsic
def reduce_min_key(typing: Any, keys: Any) -> Any:
    """Return the smallest lane. All lanes must be in the range that `min_key` accepts."""

    def emit(builder: Any, lanes: Any) -> Any:
        while (half := lanes.type.count // 2) > 0:
            low, high = (emit_shuffle(builder, range(i, i + half), lanes) for i in (0, half))
            lanes = _emit_min_key(builder, types.int64, low, high)
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return types.int64(keys), make_lowering(emit)


@typed_intrinsic
def pack_low_bytes(typing: Any, vector: Any) -> Any:
    """Return the low bytes of eight lanes as one integer, with lane 0 in the lowest byte."""

    def emit(builder: Any, lanes: Any) -> Any:
        return builder.bitcast(builder.trunc(lanes, make_int_vector(8, 8)), ir.IntType(64))

    return types.uint64(vector), make_lowering(emit)


def _emit_lane_bits(builder: Any, mask: Any) -> Any:
    is_set = builder.icmp_signed("<", mask, ir.Constant(mask.type, None))
    return builder.zext(builder.bitcast(is_set, ir.IntType(mask.type.count)), ir.IntType(64))


@typed_intrinsic
def get_lane_bits(typing: Any, mask: Any) -> Any:
    """Return a comparison's result as an integer, with lane 0 in the lowest bit."""
    return types.int64(mask), make_lowering(_emit_lane_bits)


@typed_intrinsic
def count_true_lanes(typing: Any, mask: Any) -> Any:
    """Count the true lanes of a comparison's result."""
    lower = make_lowering(lambda builder, lanes: builder.ctpop(_emit_lane_bits(builder, lanes)))
    return types.int64(mask), lower


@typed_intrinsic
def splat(typing: Any, value: Any, lane: Any) -> Any:
    """A vector with `value` in every lane, of a type such as np.int16."""
    vector = VectorType(lane.instance_type)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_broadcast(context, builder, arguments[0], signature.args[0], vector)

    return vector(value, lane), lower


@typed_intrinsic
def repeat_vector(typing: Any, vector: Any, count: Any) -> Any:
    """Return a constant number of copies, on the stack. LLVM moves them to registers."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        storage = cgutils.alloca_once(builder, ir.ArrayType(vector.llvm, count.literal_value))
        for index in range(count.literal_value):
            builder.store(arguments[0], cgutils.gep_inbounds(builder, storage, 0, index))
        return builder.bitcast(storage, vector.llvm.as_pointer())

    return types.CPointer(vector)(vector, count), lower


@typed_intrinsic
def view(typing: Any, source: Any, lane: Any) -> Any:
    """Reinterpret the bytes as lanes of another type."""
    bit_count = source.lane.bitwidth * source.llvm.count
    vector = VectorType(lane.instance_type, bit_count // lane.instance_type.bitwidth)
    lower = make_lowering(lambda builder, value, _: builder.bitcast(value, vector.llvm))
    return vector(source, lane), lower


@typed_intrinsic
def select(typing: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_set = builder.icmp_signed("<", arguments[0], ir.Constant(mask.llvm, None))
        return builder.select(is_set, arguments[1], arguments[2])

    return if_true(mask, if_true, if_true), lower


@typed_intrinsic
def load(typing: Any, array: Any, index: Any, lane: Any) -> Any:
    """Load one element per lane, starting at `index`. Narrower elements are zero-extended."""
    vector = VectorType(lane.instance_type)
    lower = make_load_lowering(get_memory_type(array, vector), vector)
    return vector(array, types.int64, lane), lower


@typed_intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store one lane per element, starting at `index`. Narrower elements get the low bits."""
    stored = get_memory_type(array, vector)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = emit_pointer(context, builder, signature, arguments, stored)
        builder.store(builder.trunc(arguments[2], stored), pointer, align=1)

    return types.none(array, types.int64, vector), lower
