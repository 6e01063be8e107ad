"""Numbers and tables as text, and results as JSON. Every command imports this module."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from neuralrack.machine.script import Phase

MISSING = "\N{EN DASH}"


def to_json_value(value: Any) -> Any:
    """Convert `value` to the types of strict JSON. NaN and infinities become None."""
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if hasattr(value, "tolist"):
        return to_json_value(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def format_number(value: float) -> str:
    """Format with three significant digits, or as an integer from 100 up to 1e9."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def format_weights(values: Iterable[float], is_share: bool = False) -> list[str]:
    """Format one element's values, with more digits if their range is small beside their size."""
    numbers = list(map(float, values))
    present = [number for number in numbers if math.isfinite(number)] or [0]
    largest, span = max(map(abs, present)), max(present) - min(present)
    digit_count = 3 + (max(int(math.log10(largest / span)), 0) if span > 1e-12 * largest else 0)

    def format_weight(number: float) -> str:
        if abs(number) < 1e-12 * largest:  # the rounding error of the scaling
            number = 0
        if is_share:
            return f"{number:z.1%}"
        is_integral = 10 ** (digit_count - 1) <= abs(number) < 1e12
        return f"{number:,.0f}" if is_integral else f"{number:z,.{digit_count}g}"

    return [format_weight(number) if math.isfinite(number) else MISSING for number in numbers]


def shorten_text(text: str, max_length: int) -> str:
    """Replace the middle of a long text, because names often differ only at one end."""
    if len(text) <= max_length:
        return text
    tail_length = (max_length - 1) // 2
    return f"{text[: max_length - 1 - tail_length]}\N{HORIZONTAL ELLIPSIS}{text[-tail_length:]}"


def format_key(key: str) -> str:
    return key.replace("_percent", " %").replace("_", " ")


def format_value(value: Any) -> str:
    """Format a table cell. A mapping with a median is formatted as "median (low to high)"."""
    match to_json_value(value):
        case None:
            return MISSING
        case bool(flag):
            return "yes" if flag else "no"
        case int(count):
            return f"{count:,}"
        case float(number):
            return format_number(number)
        case {"median": median, "low": low, "high": high}:
            return f"{format_value(median)} ({format_value(low)} to {format_value(high)})"
        case dict(items):
            return "; ".join(f"{format_key(key)}: {format_value(items[key])}" for key in items)
    return str(value)


def format_duration(seconds: float) -> str:
    units = (("years", 31_557_600), ("days", 86_400), ("h", 3600), ("min", 60), ("s", 1))
    for unit, size in (*units, ("ms", 1e-3)):
        if seconds >= size * (2 if size > 1 else 1):
            return f"{seconds / size:,.{max(2 - int(math.log10(seconds / size)), 0)}f} {unit}"
    return f"{seconds * 1e6:.3g} us"


def format_size(byte_count: float) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if byte_count >= size:
            return f"{format_number(byte_count / size)} {unit}"
    return f"{format_number(byte_count)} bytes"


def format_table(
    rows: Iterable[Sequence[object]], label_count: int = 1, label_columns: Container[int] = ()
) -> str:
    """Align the first `label_count` columns and `label_columns` left, and the others right."""
    # Importing tabulate or rich.table would slow down the start of `plan` and `bus`.
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width)
            if index < label_count or index in label_columns
            else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def format_rack_time(stats: Mapping[str, float]) -> str:
    """Format a run's emulated time, in total and by phase."""
    cycles, seconds = stats["cycles"], stats["rack_seconds"]
    rows = []
    for name in (phase.name.lower() for phase in Phase):
        if clocks := stats[f"{name}_cycles"]:
            duration = format_duration(seconds * clocks / cycles)
            rows.append((f"  {name}", f"{clocks:,}", duration, f"{clocks / cycles:.1%}"))
    total = f"{cycles:,} clocks, or {format_duration(seconds)}"
    return f"The emulated rack took {total} (reconstructed timing):\n{format_table(rows)}"
