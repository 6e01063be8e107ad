"""Size limits, as listed in docs/boltzmann.md, and validation of array arguments."""

from typing import Any

import numpy as np
from scipy import sparse

from .._util.arrays import Floats
from ..errors import InputError

MAX_UNITS = 1 << 24
MAX_WEIGHTS = 1 << 26  # pairs of units
MAX_STATE_ELEMENTS = 1 << 31  # replicas times units
MAX_SWEEPS = 10**7
MAX_MAGNITUDE = 1e15  # of a weight, bias or temperature, so that sums cannot overflow float32


def validate_array(name: str, values: Any) -> Floats:
    """Return a float64 copy of `values`, which must be real and within `MAX_MAGNITUDE`."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError
        array = array.astype(np.float64)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} must be a rectangular array of real numbers") from None
    if array.size and not (array.min() >= -MAX_MAGNITUDE and array.max() <= MAX_MAGNITUDE):
        value = array[~(np.abs(array) <= MAX_MAGNITUDE)].flat[0]
        raise InputError(f"{name} must be finite and within {MAX_MAGNITUDE:g} of 0, got {value:g}")
    return array


def broadcast_vector(name: str, values: Any, length: int) -> Floats:
    """Return a read-only vector from a scalar or from `length` values."""
    array = validate_array(name, values)
    if array.shape not in ((), (length,)):
        raise InputError(f"{name} must be a scalar or have shape ({length},), got {array.shape}")
    return np.broadcast_to(array, length)


def validate_matrix(name: str, values: Any) -> Any:
    """Return a float64 CSR copy, with sorted indices, of a dense or sparse matrix."""
    if not sparse.issparse(values):
        values = validate_array(name, values)
    if values.ndim != 2:
        raise InputError(f"{name} must be a matrix, got shape {values.shape}")
    matrix = sparse.csr_array(values, copy=True)
    matrix.data = validate_array(name, matrix.data)
    try:
        matrix.check_format()
    except ValueError as error:
        raise InputError(f"{name} is a malformed sparse matrix: {error}") from None
    matrix.sum_duplicates()
    return matrix


def validate_states(name: str, values: Any, unit_count: int) -> Any:
    """Return an int8 array of 0s and 1s whose last axis has length `unit_count`."""
    array = values if isinstance(values, np.ndarray) else validate_array(name, values)
    if array.shape[-1:] != (unit_count,):
        raise InputError(f"{name} must have {unit_count:,} units per row, got shape {array.shape}")
    if not (is_binary := (array == 0) | (array == 1)).all():
        raise InputError(f"{name} must be 0 or 1, got {array[~is_binary][0]}")
    return array.astype(np.int8, copy=False)


def validate_temperatures(values: Any) -> Floats:
    array = validate_array("temperature", values)
    if array.ndim != 1 or len(array) > MAX_SWEEPS:
        raise InputError(f"temperatures must list at most {MAX_SWEEPS:,} values, got {array.shape}")
    if (array < 0).any():
        raise InputError(f"temperature must not be negative, got {array.min():g}")
    return array
