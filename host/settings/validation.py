"""Validators of single settings. Each takes a name and a raw value, and returns a plain value."""

import secrets
from typing import Any

import numpy as np

from neuralrack import InputError, RackConfig
from neuralrack.errors import validate_choice, validate_float, validate_int, validate_seed
from neuralrack.transforms import IDENTITY, parse_function

LATERALS = ("bubble", "gaussian", "mexican-hat")
INITS = ("random", "sample", "pca")
_MAX_LATERAL_ENTRIES = 4096
_MIN_WINNER_RATIO = 1e-10
_MAX_JOBS = 4096
_MIN_COLUMN_WEIGHT, _MAX_COLUMN_WEIGHT = 1e-6, 1e6


def validate_bool(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def validate_schedule(name: str, value: Any, high: float) -> tuple[float, float]:
    values = list(value) if isinstance(value, tuple | list | np.ndarray) else [value, value]
    if len(values) != 2:
        raise InputError(f"{name} must be one number or (first, last), not {value!r}")
    return validate_float(name, values[0], 0, high), validate_float(name, values[1], 0, high)


def validate_input_range(name: str, value: Any) -> tuple[Any, Any]:
    """Return (low, high), each a number or a list with one for each element."""
    try:
        low, high = (np.asarray(bound, np.float64) for bound in value)
        if max(low.ndim, high.ndim) <= 1 and np.isfinite(high - low).all() and (low < high).all():
            return low.tolist(), high.tolist()
    except TypeError, ValueError:
        pass
    raise InputError(f"{name} must be (low, high), finite and rising, not {value!r}")


def validate_init(name: str, value: Any) -> Any:
    """Check a name. An array is checked later, when the order is known."""
    if isinstance(value, str):
        validate_choice(name, value, INITS)
    return value


def validate_lateral(name: str, value: Any) -> str | tuple[float, ...]:
    if not isinstance(value, tuple | list | np.ndarray):
        validate_choice(name, value, LATERALS)
        return str(value)
    if getattr(value, "ndim", 1) != 1 or not 2 <= len(value) <= _MAX_LATERAL_ENTRIES:
        raise InputError(f"a lateral table is a list of 2 to {_MAX_LATERAL_ENTRIES:,} numbers")
    table = tuple(validate_float("an entry of the lateral table", x, -1, 1) for x in value)
    if table[0] < _MIN_WINNER_RATIO:
        raise InputError("a lateral table's first entry is the winner's, and must be above 0")
    return table


def validate_column_weights(name: str, value: Any) -> dict[str, float] | tuple[float, ...]:
    """Check the values. The columns are checked when the data are known."""

    def validate_weight(weight: Any) -> float:
        return validate_float(f"each of {name}", weight, _MIN_COLUMN_WEIGHT, _MAX_COLUMN_WEIGHT)

    if hasattr(value, "items"):
        return {str(column): validate_weight(weight) for column, weight in value.items()}
    if not isinstance(value, tuple | list | np.ndarray) or getattr(value, "ndim", 1) != 1:
        raise InputError(f"{name} must be a dict by column, or a list of numbers, not {value!r}")
    return tuple(map(validate_weight, value))


def validate_column_transforms(name: str, value: Any) -> dict[str, str] | str:
    if not (isinstance(value, str) or hasattr(value, "items")):
        raise InputError(f"{name} must be a transform's name, or a dict by column, not {value!r}")
    by_column = {"*": value} if isinstance(value, str) else dict(value.items())
    for function in by_column.values():
        if function != IDENTITY:
            parse_function(function)
    return value if isinstance(value, str) else {str(k): str(v) for k, v in by_column.items()}


def validate_rack(name: str, value: Any) -> RackConfig:
    if not (value is None or isinstance(value, RackConfig)):
        raise InputError(f"{name} must be a RackConfig, not {value!r}")
    return value or RackConfig()


def validate_jobs(name: str, value: Any) -> int:
    return validate_int(name, value, -_MAX_JOBS, _MAX_JOBS)


def validate_random_state(name: str, value: Any) -> int:
    if value is None:
        return secrets.randbits(32)
    if isinstance(value, np.random.RandomState):
        return int(value.randint(2**31))
    return validate_seed(name, value)
