"""Writes a sweep's rows as one CSV file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..io.spreadsheet import write_csv
from .plan import Row

_LAST_COLUMNS = ("weights_sha256", "error")


def _collect_columns(rows: Sequence[Row]) -> list[str]:
    """Return the union of the rows' keys: the settings first, and then the results."""
    inputs: dict[str, None] = {}
    outputs: dict[str, None] = {}
    for names in dict.fromkeys(tuple(row) for row in rows):
        inputs |= dict.fromkeys(names[: names.index("seed")])
        outputs |= dict.fromkeys(names[names.index("seed") :])
    results = [name for name in outputs if name not in (*_LAST_COLUMNS, "weights")]
    return [*inputs, *results, *_LAST_COLUMNS]


def _format_cell(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | dict):
        return "x".join(map(str, value)) if name == "shape" else json.dumps(value, default=str)
    return value


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    columns = _collect_columns(rows)
    cells = ([_format_cell(name, row.get(name)) for name in columns] for row in rows)
    write_csv(path, columns, cells)
