"""The vector type, and the helpers with which the primitives emit LLVM IR."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

VECTOR_BYTES = 64
_FLOAT_TYPES = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}


class VectorType(types.Type):  # type: ignore[misc]
    """A vector of integers or of floats. By default it has as many lanes as fill VECTOR_BYTES."""

    def __init__(self, lane: Any, lane_count: int | None = None) -> None:
        lane_count = lane_count or 8 * VECTOR_BYTES // lane.bitwidth
        element = _FLOAT_TYPES.get(lane) or ir.IntType(lane.bitwidth)
        self.lane, self.llvm = lane, ir.VectorType(element, lane_count)
        super().__init__(name=f"Vector({lane}, {lane_count})")

    def __reduce__(self) -> tuple[Any, ...]:
        return VectorType, (self.lane, self.llvm.count)


register_model(VectorType)(lambda manager, type_: models.PrimitiveModel(manager, type_, type_.llvm))


def make_int_vector(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_shuffle(builder: Any, indices: Sequence[int], *vectors: Any) -> Any:
    """Select lanes by `indices` from one vector, or from the concatenation of two."""
    mask = ir.Constant(make_int_vector(32, len(indices)), list(indices))
    return builder.shuffle_vector(vectors[0], vectors[-1], mask)


def emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector: Any) -> Any:
    """Copy a scalar to every lane of the type `vector`. A vector is returned unchanged."""
    if value_type == vector:
        return value
    lane = context.cast(builder, value, value_type, vector.lane)
    source = builder.insert_element(vector.llvm(ir.Undefined), lane, ir.IntType(32)(0))
    return emit_shuffle(builder, [0] * vector.llvm.count, source)


def typed_intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def make_lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt emit(builder, *arguments) to the signature of a numba lowering function."""
    return lambda context, builder, signature, arguments: emit(builder, *arguments)


def emit_pointer(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """Return the address of `array[index]`, which are the intrinsic's first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointee.as_pointer())


def get_memory_type(array: Any, vector: VectorType) -> Any:
    """Return the LLVM vector with one element of `array` for each lane of `vector`."""
    if array.layout != "C" or array.dtype.bitwidth > vector.lane.bitwidth:
        raise TypeError(f"{vector} needs a C-contiguous array with no wider elements, got {array}")
    return make_int_vector(array.dtype.bitwidth, vector.llvm.count)


def make_load_lowering(stored: Any, vector: VectorType) -> Callable[..., Any]:
    """Lower a load of the LLVM type `stored`, zero-extended to `vector`."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(emit_pointer(context, builder, signature, arguments, stored), align=1)
        return builder.zext(value, vector.llvm)  # llvmlite omits a cast to the same type

    return lower
