"""Encodes data frames that have text or `category` columns, by the command line's rules."""

from typing import Any, NamedTuple

import numpy as np

from neuralrack import InputError
from neuralrack._util.arrays import Floats

from ..io.categories import (
    Factor,
    encode_categories,
    factorise,
    find_omission_reason,
    format_level,
    merge_levels,
)
from ..io.cells import is_amount, is_value
from ..io.columns import describe_omissions, is_identifier_name
from ..settings.schema import Schema

_MAX_DIRECT_ROWS = 64


class EncodedTable(NamedTuple):
    table: Floats
    schema: Schema
    omitted_columns: tuple[str, ...] = ()
    omission_notice: str | None = None


def _convert_numbers(name: str, column: Any) -> Floats:
    if column.dtype.kind in "biufO":
        try:
            return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
        except (TypeError, ValueError) as error:
            raise InputError(f"the column {name!r} does not hold numbers: {error}") from None
    raise InputError(f"the column {name!r} does not hold numbers, but {column.dtype}")


def _factorise_column(name: str, column: Any, is_candidate: bool = False) -> Factor:
    try:
        return factorise(column, is_candidate)
    except TypeError as error:
        raise InputError(f"the column {name!r} holds neither numbers nor text: {error}") from None


def _holds_numbers(column: Any) -> bool:
    """Whether most cells are numbers, so that a stray word is an error and not a level."""
    if column.dtype.name == "category" or column.dtype.kind == "M":
        return False
    if column.dtype.kind != "O":
        return True
    present = column.dropna()
    sample = present.iloc[:: len(present) // 500 + 1].tolist()
    cells = ["1" if isinstance(cell, bool | np.bool_) else str(cell).strip() for cell in sample]
    return not cells or (any(map(is_amount, cells)) and 2 * sum(map(is_value, cells)) >= len(cells))


def _stack_columns(columns: list[Floats | Factor]) -> tuple[Floats, dict[int, tuple[str, ...]]]:
    levels = {i: column.levels for i, column in enumerate(columns) if isinstance(column, Factor)}
    arrays = [c.get_float_codes() if isinstance(c, Factor) else c for c in columns]
    return np.column_stack(arrays), levels


def encode_training_frame(frame: Any) -> EncodedTable:
    """Find a frame's categories, and leave out its identifiers, free text and dates."""
    columns: dict[str, Floats | Factor] = {}
    omitted: dict[str, list[str]] = {}
    if len(set(map(str, frame.columns))) < frame.shape[1]:
        raise InputError("the columns of a data frame with categories must have distinct names")
    for key, column in frame.items():
        name, reason = str(key), None
        if _holds_numbers(column):
            columns[name] = _convert_numbers(name, column)
            continue
        factor = _factorise_column(name, column, column.dtype.name != "category")
        if column.dtype.kind == "M":
            reason = "dates"
        elif column.dtype.name != "category" or not factor.levels:
            reason = "identifiers" if is_identifier_name(name) else find_omission_reason(factor)
        if reason:
            omitted.setdefault(reason, []).append(name)
        else:
            columns[name] = factor
    notice = describe_omissions(omitted) if omitted else None
    if not columns:
        raise InputError(f"no column holds numbers or categories: {notice}")
    table, levels = _stack_columns(list(columns.values()))
    schema = merge_levels(tuple(columns), [levels])
    names = tuple(name for group in omitted.values() for name in group)
    return EncodedTable(encode_categories(table, levels, schema)[0], schema, names, notice)


def _encode_directly(cells: Any, schema: Schema) -> Floats | None:
    """Encode an object array cell by cell, which avoids pandas' overhead for each column.

    Return None unless every cell is a number or is spelt as one of its column's levels.
    """
    elements: list[float] = []
    try:
        for row in cells.tolist():
            for index, cell in enumerate(row):
                if cell is None:  # it is missing, and not the level "None"
                    return None
                if levels := schema.categories.get(index):
                    indicators = [0.0] * len(levels)
                    indicators[levels.index(format_level(cell))] = 1.0
                    elements += indicators
                else:
                    elements.append(float(cell))
    except TypeError, ValueError:
        return None
    return np.array(elements).reshape(len(cells), -1)


def encode_frame(X: Any, schema: Schema) -> Floats:
    """Encode rows for a trained map. A frame's columns are found by name, and others by order."""
    from pandas import DataFrame

    names = schema.columns or ()
    if not isinstance(X, DataFrame):
        if (cells := np.asarray(X, object)).ndim != 2 or cells.shape[1] != len(names):
            raise InputError(f"expected rows of {len(names)} columns, got the shape {cells.shape}")
        X = DataFrame(cells, columns=names, dtype=object)
    indices_by_name: dict[str, list[int]] = {}
    for index, key in enumerate(X.columns.tolist()):
        indices_by_name.setdefault(str(key), []).append(index)
    for name in names:
        if (count := len(indices_by_name.get(name, ()))) != 1:
            raise InputError(f"expected one column called {name!r}, got {count}")
    indices = [indices_by_name[name][0] for name in names]
    if 0 < len(X) <= _MAX_DIRECT_ROWS:
        table = _encode_directly(X.to_numpy(object)[:, indices], schema)
        if table is not None:
            return table
    columns = [
        (_factorise_column if i in schema.categories else _convert_numbers)(name, X.iloc[:, index])
        for i, (name, index) in enumerate(zip(names, indices, strict=True))
    ]
    return encode_categories(*_stack_columns(columns), schema)[0]
