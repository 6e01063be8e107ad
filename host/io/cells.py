"""Parses and classifies the cells of a table: numbers, missing values and text."""

import math
import re
from collections.abc import Iterable

MISSING = frozenset(
    spelling
    for word in ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "None", "null", "?", "-", "--", ".")
    for spelling in (word, word.lower(), word.upper())
) | {"--undefined--"}  # Praat's
_GROUP_SEPARATORS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_MINUS = "\N{MINUS SIGN}"
COMPARISON_SIGNS = "<>≤≥~"
_OTHER_MARK = {".": ",", ",": "."}


def _compile_number_pattern(mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_GROUP_SEPARATORS}]\d{{3}})+"
    digits = rf"(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+{_MINUS}]?(?:(?:{digits})(?:e[-+]?\d+)?|inf(?:inity)?)", re.I)


_NUMBER = {mark: _compile_number_pattern(mark) for mark in _OTHER_MARK}
_AMOUNT = re.compile(r"-?[(<>$£€¥]?\s?(-?[\d.,]+)(?:\s?[-%)$£€¥]|\s[^\d\s]{1,4})?")
# Censored readings and spreadsheet errors, such as <0.1, <LOD, n.d. and #DIV/0!. <OPEN> is a name.
_FAILED_READING = re.compile(
    rf"[{COMPARISON_SIGNS}][=\s]*(?:[-+{_MINUS}$£€¥.,]*\d.*|[lu]?lo[dq]|[a-z]{{0,2}}[dqr]l|.*\blimit\b.*)?"
    r"|#[A-Z/0]+[!?]|n\.?d\.?|n\.a\.?|bdl|b?lo[dq]|err(or)?|missing",
    re.I,
)
_TO_PYTHON = {
    mark: str.maketrans(mark + _MINUS, ".-", other + _GROUP_SEPARATORS)
    for mark, other in _OTHER_MARK.items()
}


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_amount(cell: str) -> bool:
    """Return whether `cell` is a number with an optional unit or sign: 5%, $5, 5 kg, (5), 5-."""
    match = _AMOUNT.fullmatch(cell)
    return is_number(match[1] if match else cell)


def is_value(cell: str) -> bool:
    """Return whether `cell` is an amount or a failed reading, as opposed to a name or a unit."""
    return is_amount(cell) or bool(_FAILED_READING.fullmatch(cell))


def is_word(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell)


def is_ambiguous(cell: str) -> bool:
    """Return whether the mark may be a decimal or a thousands separator, as in 1,234."""
    has_mark = "." in cell or "," in cell
    return has_mark and all(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of most unambiguous numbers, or None for a tie."""
    point_margin = sum(
        bool(_NUMBER["."].fullmatch(cell)) - bool(_NUMBER[","].fullmatch(cell)) for cell in cells
    )
    return None if point_margin == 0 else "." if point_margin > 0 else ","


def parse_number(cell: str, mark: str) -> float | None:
    """Parse a stripped cell. Return NaN if it is missing, and None if it is not a number."""
    if cell in MISSING:
        return math.nan
    return float(cell.translate(_TO_PYTHON[mark])) if _NUMBER[mark].fullmatch(cell) else None
