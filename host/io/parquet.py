"""Reads a Parquet file as a table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuralrack import InputError, limits

from ..settings.dialect import Dialect
from .dialect import TableLayout
from .table import Table

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # pandas stores a frame's index so


def _convert_column(column: Any) -> NDArray[Any]:
    """Return floats for a column of numbers, and otherwise text. Nulls become NaN."""
    import pyarrow
    from pyarrow import types

    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if types.is_integer(kind) and not column.null_count:
        return np.asarray(column.to_numpy())
    if types.is_decimal(kind):  # the direct cast is not correctly rounded
        column = column.cast(pyarrow.string())
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return np.asarray(column.cast(pyarrow.float64(), safe=False).to_numpy())
    try:
        cells = np.array(column.cast(pyarrow.large_string()).to_numpy(), object)
    except pyarrow.ArrowException:  # lists, structures and binary data
        cells = np.array(list(map(str, column.to_pylist())), object)
    cells[column.is_null().to_numpy()] = np.nan
    return cells


def _read_columns(path: Path) -> tuple[list[str], list[NDArray[Any]]]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with path.open("rb") as file:
            reader = ParquetFile(file)
            row_count, column_count = reader.metadata.num_rows, len(reader.schema_arrow)
            if column_count > limits.COLUMNS or row_count * column_count > limits.TABLE_VALUES:
                raise InputError(
                    f"it has {row_count:,} rows and {column_count:,} columns; the limits are "
                    f"{limits.COLUMNS:,} columns and {limits.TABLE_VALUES:,} values"
                )
            table = reader.read()
        indices = [i for i, x in enumerate(table.column_names) if not _UNNAMED_INDEX.fullmatch(x)]
        if not (table.num_rows and indices):
            raise InputError("it has no rows, or no columns")
        table = table.select(indices)
        return table.column_names, list(map(_convert_column, table.columns))
    except (pyarrow.ArrowException, UnicodeDecodeError) as error:
        raise InputError(f"it cannot be read as Parquet: {error}") from None


class ParquetTable(Table):
    """A table whose names and types are stored, so that no layout is detected. Lines are rows."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        names, self._columns = _read_columns(path)
        names = [name.strip() for name in names]
        self._set_layout(TableLayout(",", dialect.decimal or ".", names, len(names), 1, [], []))
        self._data = b""
        self._records = np.arange(len(self._columns[0]))
        self._value_counts = np.array([np.count_nonzero(x == x) for x in self._columns])
        self._text = {}

    def _load_text(self, columns: Sequence[int]) -> None:
        for index in set(columns) - set(self._text):
            values = self._columns[index]
            cells: Any = values
            if values.dtype != object:
                cells = np.array([str(x).removesuffix(".0") for x in values.tolist()], object)
            self._text[index] = np.where(values == values, cells, "")

    def format_position(self, column: int, row: int) -> str:
        return f"row {row + 1}, column {self.names[column]!r}"
