"""Primitives for vectors of 16 float32 lanes. `vector` defines their operators.

The code is portable LLVM with IEEE rounding, so every processor gives the same bits.
"""

from collections.abc import Callable
from typing import Any

from numba import types

from .codegen import VECTOR_BYTES, VectorType, emit_call, make_lowering, typed_intrinsic

FLOAT_LANES = VECTOR_BYTES // 4
_FLOATS = VectorType(types.float32)


@typed_intrinsic
def view_as_floats(typing: Any, bits: Any) -> Any:
    """Reinterpret the bytes as floats. `vector.view` is the inverse."""
    return _FLOATS(bits), make_lowering(lambda builder, x: builder.bitcast(x, _FLOATS.llvm))


@typed_intrinsic
def convert_to_floats(typing: Any, integers: Any) -> Any:
    """Convert signed 32-bit lanes to floats."""
    lower = make_lowering(lambda builder, x: builder.sitofp(x, _FLOATS.llvm))
    return _FLOATS(VectorType(types.int32)), lower


def _make_call_lowering(name: str) -> Callable[..., Any]:
    full_name = f"llvm.{name}.v{FLOAT_LANES}f32"
    return make_lowering(lambda builder, *xs: emit_call(builder, full_name, _FLOATS.llvm, *xs))


@typed_intrinsic
def sqrt(typing: Any, floats: Any) -> Any:
    return _FLOATS(_FLOATS), _make_call_lowering("sqrt")


@typed_intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """Only some processors fuse this, so use it only where the product is exact."""
    return _FLOATS(_FLOATS, _FLOATS, _FLOATS), _make_call_lowering("fmuladd")
