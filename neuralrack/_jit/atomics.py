"""Atomic loads and stores, and cache prefetching, for compiled code."""

from typing import Any

from llvmlite import ir
from numba import types

from .._util.arrays import CACHE_LINE_PAIR_BYTES
from .codegen import emit_call, emit_pointer, typed_intrinsic

THREAD_STRIDE = CACHE_LINE_PAIR_BYTES // 8  # int64 slots this far apart have no false sharing


@typed_intrinsic
def store_release(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Store an int64 atomically, ordered after all earlier stores."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = emit_pointer(context, builder, signature, arguments, ir.IntType(64))
        builder.store_atomic(arguments[2], pointer, "release", 8)

    return types.none(array, types.int64, types.int64), lower


@typed_intrinsic
def load_acquire(typing: Any, array: Any, index: Any) -> Any:
    """Load an int64 atomically, ordered before all later loads."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = emit_pointer(context, builder, signature, arguments, ir.IntType(64))
        return builder.load_atomic(pointer, "acquire", 8)

    return types.int64(array, types.int64), lower


@typed_intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Prefetch the cache line that holds `array[index]`."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = emit_pointer(context, builder, signature, arguments, ir.IntType(8))
        hints = map(ir.IntType(32), (0, 3, 1))  # read access, highest locality, data cache
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *hints)

    return types.none(array, types.int64), lower
