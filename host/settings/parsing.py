"""Parsers of the text forms of settings, which flags and sweep files share."""

import re
from collections.abc import Container
from contextlib import suppress

from neuralrack import InputError


def parse_shape(text: str) -> tuple[int, ...]:
    sides = re.split(r"[x*,\N{MULTIPLICATION SIGN}]", text.lower())
    if not all(re.fullmatch(r" *[0-9]{1,18} *", side) for side in sides):
        raise InputError(f"a shape is whole numbers with an x between, like 20x20, not {text!r}")
    return tuple(map(int, sides))


def parse_numbers(
    text: str, requirement: str, counts: Container[int] | None = None
) -> tuple[float, ...]:
    """Parse colon-separated numbers. A comma is refused, because it could be a decimal mark."""
    with suppress(ValueError):
        values = tuple(map(float, text.split(":")))
        if counts is None or len(values) in counts:
            return values
    raise InputError(f"{requirement}, not {text!r}")


def parse_range(name: str, text: str) -> tuple[float, float]:
    """Parse `first:last`, or one number for both."""
    requirement = f"{name} is one number or two with a colon between, like 0.4:0.05"
    values = parse_numbers(text, requirement, (1, 2))
    return values[0], values[-1]


def parse_lateral(text: str) -> str | tuple[float, ...]:
    requirement = "a lateral table is numbers with colons between"
    return parse_numbers(text, requirement) if ":" in text else text


def _parse_assignments(text: str, requirement: str) -> dict[str, str]:
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(name.strip() for name, _, _ in pairs):
        raise InputError(f"{requirement}, not {text!r}")
    return {name.strip(): value.strip() for name, _, value in pairs}


def parse_column_weights(text: str) -> dict[str, float] | tuple[float, ...]:
    requirement = "column weights are like income=2,age=0.5, or 2:1:1 for all columns in order"
    if "=" not in text:
        return parse_numbers(text, requirement)
    assignments = _parse_assignments(text, requirement).items()
    return {name: parse_numbers(value, requirement, [1])[0] for name, value in assignments}


def parse_column_transforms(text: str) -> dict[str, str] | str:
    requirement = "column transforms are like log, or income=log,debt=arcsinh:100"
    return _parse_assignments(text, requirement) if "=" in text else text
