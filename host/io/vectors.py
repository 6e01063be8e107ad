"""Reads the vectors, element names and labels of a file that is not audio."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuralrack import InputError
from neuralrack._util.arrays import Floats
from neuralrack.scaling import as_table, check_magnitudes

from ..settings.schema import Levels
from .columns import ColumnSelection, has_names
from .parquet import ParquetTable
from .selection import (
    find_categories,
    format_names,
    resolve_single_column,
    select_label_column,
    select_vector_columns,
)
from .sompak import read_pak
from .table import Table, normalise_name
from .text_files import get_format_suffix, is_compressed, read_text
from .workbook import read_worksheet

_MISSING_LABELS = {"", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "?"}  # "none" may be a class


@dataclass(frozen=True, eq=False)
class FileVectors:
    """The contents of one file. `notes` are messages for the user."""

    vectors: Floats
    columns: tuple[str, ...] | None = None
    label: str | None = None  # the column that `labels` came from
    labels: Sequence[str] | None = None
    extra_columns: Mapping[str, Sequence[object]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    levels: Levels = field(default_factory=dict)  # these columns of `vectors` are indices
    omitted_columns: tuple[str, ...] = ()
    sample_weights: Floats | None = None
    variable: NDArray[Any] | None = None


def _select_encoding(path: Path, selection: ColumnSelection) -> str:
    """Return the encoding. The run's is the default, unless the file is valid UTF-8."""
    if selection.dialect.encoding == "utf-8" != selection.known_dialect.encoding:
        try:
            read_text(path)
        except InputError:
            return selection.known_dialect.encoding
    return selection.dialect.encoding


def _read_npy(path: Path, selection: ColumnSelection) -> FileVectors:
    selection.reject_column_options("an array")
    try:
        # A memory map checks the header against the file's size before anything is allocated.
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, SyntaxError, TokenError, OverflowError) as error:
        raise InputError(f"it is not a whole .npy file of numbers: {error}") from None
    table = as_table(array)
    check_magnitudes(table)
    return FileVectors(table, extra_columns={"index": range(len(table))})


def _read_dat(path: Path, selection: ColumnSelection) -> FileVectors:
    selection.reject_column_options("SOM_PAK data")
    file = read_pak(path, _select_encoding(path, selection))
    vectors, names, expected = file.vectors, file.names, tuple(selection.known_columns or ())
    if names and has_names(expected) and names != expected:
        indices = {normalise_name(name): index for index, name in enumerate(names)}
        if absent := [name for name in expected if normalise_name(name) not in indices]:
            raise InputError(
                f"it has no element {absent[0]!r}; its #n comment names {format_names(names)}"
            )
        vectors, names = vectors[:, [indices[normalise_name(name)] for name in expected]], expected
    notes = []
    if count := file.qualified_count:
        notes.append(f"weight= and fixed= on {count:,} of its lines have no effect on the rack")
    extra_columns: dict[str, Sequence[object]] = {"line": file.lines.tolist()}
    if count := sum(len(words) > 1 for words in file.labels):
        notes.append(f"{count:,} of its lines have several labels; as in SOM_PAK, the first counts")
        extra_columns["other_labels"] = [" ".join(words[1:]) for words in file.labels]
    labels = [words[0] if words else "" for words in file.labels] if any(file.labels) else None
    return FileVectors(as_table(vectors), names, None, labels, extra_columns, notes)


def _read_vectors(table: Table, selected: list[int], indices: list[int]) -> tuple[Floats, Levels]:
    """Read the `selected` columns, with codes for the categories at `indices`."""
    factors = table.read_factors([selected[index] for index in indices])
    levels = {index: factors[selected[index]].levels for index in indices}
    return table.read_numbers(selected, factors), levels


def _read_sample_weights(table: Table, column: int) -> Floats:
    weights = table.read_numbers([column])[:, 0]
    if (invalid := np.flatnonzero(~(weights >= 0))).size:
        cause = "missing" if np.isnan(weights[invalid[0]]) else "negative"
        raise InputError(f"{table.format_position(column, invalid[0])}: the weight is {cause}")
    return weights


def _read_labels(table: Table, column: int) -> list[str]:
    return ["" if cell in _MISSING_LABELS else cell for cell in table.read_text_column(column)]


def _read_variable(table: Table, expression: str) -> NDArray[Any]:
    column = resolve_single_column(table, "--colour-by", expression)
    if table.is_numeric(column):
        return table.read_numbers([column])[:, 0]
    return np.array(_read_labels(table, column), object)


def _read_extra_columns(table: Table, columns: list[int]) -> dict[str, Sequence[object]]:
    """Return each row's line number, and the cells of those `columns` that are not empty."""
    extra_columns: dict[str, Sequence[object]] = {"line": table.lines.tolist()}
    nonempty = [index for index in columns if not table.is_empty(index)]
    for index, cells in zip(nonempty, table.read_text_columns(nonempty), strict=True):
        name = table.names[index]
        extra_columns[f"{name} ({index + 1})" if name in extra_columns else name] = cells
    return extra_columns


def _parse_table(table: Table, selection: ColumnSelection) -> FileVectors:
    notes, label_column = list(table.notes), select_label_column(table, selection)
    reserved, weights = [] if label_column is None else [label_column], None
    if selection.sample_weight:
        reserved.append(resolve_single_column(table, "--sample-weight", selection.sample_weight))
        weights = _read_sample_weights(table, reserved[-1])
    selected = select_vector_columns(table, selection, reserved, notes)
    vectors, levels = _read_vectors(table, selected, find_categories(table, selection, selected))
    names = tuple(table.names[index] for index in selected)
    if label_column is not None and selection.detects_categories and not selection.known_columns:
        notes.append(f"{table.names[label_column]} is the label, and is not trained on")
    expected = tuple(selection.known_columns or ())
    if names != expected:
        substitution = f" for {format_names(expected)}" if has_names(expected) else ""
        notes.insert(len(table.notes), f"using {format_names(names)}{substitution}")
    omitted = sorted(set(range(len(table.names))) - set(selected))
    return FileVectors(
        vectors,
        names,
        None if label_column is None else table.names[label_column],
        None if label_column is None else _read_labels(table, label_column),
        _read_extra_columns(table, omitted) if selection.keep_extra_columns else {},
        notes,
        levels,
        tuple(dict.fromkeys(table.names[index] for index in omitted)),
        weights,
        _read_variable(table, selection.variable) if selection.variable else None,
    )


def _read_parquet(path: Path, selection: ColumnSelection) -> FileVectors:
    return _parse_table(ParquetTable(path, selection.dialect), selection)


def _read_workbook(path: Path, selection: ColumnSelection) -> FileVectors:
    dialect = selection.dialect.fill_from(selection.known_dialect)
    return _parse_table(read_worksheet(path, dialect), selection)


def _read_delimited(path: Path, selection: ColumnSelection) -> FileVectors:
    """Read a table. Omitted options default to the run's, if the file parses with them."""
    dialect = replace(selection.dialect, encoding=_select_encoding(path, selection))
    stored = asdict(replace(selection.known_dialect, sheet=None)).items()
    inherited = {k: v for k, v in stored if v is not None and getattr(dialect, k) is None}
    if not inherited:
        return _parse_table(Table(path, dialect), selection)
    try:
        part = _parse_table(Table(path, replace(dialect, **inherited)), selection)
    except InputError as error:
        # --header still applies: a header of numbers could otherwise be read as data.
        with suppress(InputError):
            header = inherited.get("header", dialect.header)
            return _parse_table(Table(path, replace(dialect, header=header)), selection)
        raise InputError(f"{error} (read with the run's {_format_flags(inherited)})") from None
    return replace(part, notes=[f"read with the run's {_format_flags(inherited)}", *part.notes])


def _format_flags(options: Mapping[str, object]) -> str:
    return " ".join(
        f"--{name} {value!r}" if isinstance(value, str) else f"--{'' if value else 'no-'}{name}"
        for name, value in options.items()
    )


type Reader = Callable[[Path, ColumnSelection], FileVectors]

READERS: dict[str, Reader] = {
    ".npy": _read_npy,
    ".dat": _read_dat,
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data"), _read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _read_workbook),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
}
# In a directory, a .txt file is more often prose, and a workbook a description of the data.
DIRECTORY_SUFFIXES = (".npy", ".csv", ".tsv", ".dat")


def find_reader(path: Path) -> Reader | None:
    """Return the reader that the name of `path` selects, or None for audio."""
    suffix = get_format_suffix(path)
    if not is_compressed(path):
        return READERS.get(suffix)
    reader = READERS.get(suffix or ".csv")
    return reader if reader in (_read_delimited, _read_dat) else _reject_compressed


def _reject_compressed(path: Path, selection: ColumnSelection) -> FileVectors:
    raise InputError(
        f"only a text table, with a name like data.csv{path.suffix}, is read compressed; "
        "decompress this file"
    )
