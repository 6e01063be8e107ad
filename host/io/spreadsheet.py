"""CSV files that are safe to open in a spreadsheet."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any

from neuralrack._util.files import write_atomically

from .cells import is_number

_FORMULA_STARTS = ("=", "+", "-", "@")
_FORMULA_CELL = re.compile(rf"\0\s*[{re.escape(''.join(_FORMULA_STARTS))}]")
_BATCH_ROWS = 1024


def escape_cell(value: object) -> object:
    """Prefix an apostrophe to text that would run as a formula. Convert NaN to None (empty)."""
    if isinstance(value, str):
        is_formula = value.lstrip().startswith(_FORMULA_STARTS) and not is_number(value)
        return f"'{value}" if is_formula else value
    return value if value == value else None


def _escape_column(cells: Sequence[Any]) -> Sequence[Any]:
    """`escape_cell` for each cell. Tests of the whole column avoid most of the calls."""
    types = set(map(type, cells))
    if types == {str}:
        is_plain = not _FORMULA_CELL.search("\0" + "\0".join(cells))
    else:
        is_plain = types == {int} or (types == {float} and not math.isnan(sum(cells)))
    return cells if is_plain else list(map(escape_cell, cells))


def _write_rows(path: Path | str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(escape_cell, header))
        writer.writerows(rows)


def write_csv(path: Path | str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    _write_rows(path, header, (map(escape_cell, row) for row in rows))


def write_csv_columns(
    path: Path | str, header: Sequence[str], columns: Iterable[Iterable[object]]
) -> None:
    """`write_csv` for a long table that is held by column."""
    batches = (map(_escape_column, batched(cells, _BATCH_ROWS, strict=False)) for cells in columns)
    _write_rows(path, header, zip(*map(chain.from_iterable, batches), strict=True))
