"""The exception for bad input, and validators of single values."""

from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Invalid input. The message names the file or parameter, and the cause."""


def validate_int(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return int(value)


def validate_seed(name: str, value: Any) -> int:
    return validate_int(name, value, 0, 2**64 - 1)


def validate_float(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def validate_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(type(value) is not bool and value == choice for choice in choices):
        allowed = ", ".join(map(str, choices))
        raise InputError(
            f"{name} must be one of {allowed}, not {value!r}{suggest_match(value, choices)}"
        )


def suggest_match(word: Any, choices: Collection[Any]) -> str:
    """Return a "did you mean" suffix for an error message, or "" if no choice is close."""
    spellings = {choice.lower(): choice for choice in choices if isinstance(choice, str)}
    matches = get_close_matches(str(word).lower(), spellings, n=1)
    return f"; did you mean {spellings[matches[0]]!r}?" if matches else ""
