"""Aliases of array types."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.floating]
Indices = NDArray[np.int64]
Int16s = NDArray[np.int16]
Int32s = NDArray[np.int32]
Records = NDArray[np.void]
UInt32s = NDArray[np.uint32]
Words = NDArray[np.uint64]

CACHE_LINE_PAIR_BYTES = 128  # processors fetch cache lines in pairs


def make_int64_record(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names])


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line and share no line with another array.

    This avoids vector accesses that straddle two lines, and false sharing between threads.
    """
    size = prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 2 * CACHE_LINE_PAIR_BYTES, np.uint8)
    offset = -buffer.ctypes.data % CACHE_LINE_PAIR_BYTES
    return buffer[offset : offset + size].view(dtype).reshape(shape)


def copy_aligned(array: NDArray[Any]) -> NDArray[Any]:
    copy = allocate_aligned(array.shape, array.dtype)
    copy[:] = array
    return copy
