"""Selects the columns of a table that form its vectors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np

from neuralrack._util.text import format_list
from neuralrack.errors import InputError, validate_int

from ..settings.dialect import Dialect
from ..settings.schema import Levels
from .categories import find_omission_reason
from .table import Table, normalise_name

# Integers under such a name identify rows or groups, and are not measurements.
_IDENTIFIER = re.compile(
    r"(.*[_.-])?(id|idx|no\.?|nr\.?)|id[_.-].*|unnamed:_0|#|index|rowid|row|row[._]?names?"
    r"|speaker|subject|participant|patient|class|label|target"
)
_MIN_COUNTER_ROWS = 6  # fewer rows may be consecutive by chance


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to read from a table, and how to parse it."""

    columns: str | None = None
    ignore: str | None = None
    label: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    known_columns: Sequence[str] | None = None  # of a trained map, or of the first file
    known_label: str | None = None  # used if the file has it
    keep_extra_columns: bool = False  # keep each row's line number and other cells, for an export
    known_dialect: Dialect = field(default_factory=Dialect)  # the options of a map's training
    categories: str | None = None  # columns to encode, whatever they hold
    detects_categories: bool = False  # encode the text columns that have few distinct values
    known_categories: Levels | None = None  # by index into `known_columns`
    sample_weight: str | None = None  # the column of the rows' weights
    variable: str | None = None  # a column to read beside the vectors, as numbers or as text

    def reject_column_options(self, file_kind: str) -> None:
        if self.columns or self.ignore or self.label:
            raise InputError(f"--columns, --ignore and --label are for tables, not for {file_kind}")
        if self.categories or self.sample_weight or self.variable:
            raise InputError(f"the options that name a column are for tables, not for {file_kind}")


def has_names(columns: Sequence[str] | None) -> bool:
    """False for None, and for the "column 3" placeholders of a table without a header."""
    return not all(re.fullmatch(r"column \d+", name) for name in columns or ())


def _resolve_column(table: Table, term: str) -> int:
    if not table.has_column(term) and re.fullmatch(r"[0-9]{1,9}", term):
        return validate_int("a column's number", int(term), 1, len(table.names)) - 1
    return table.find_column(term)


def _resolve_term(table: Table, term: str) -> Sequence[int]:
    if table.has_column(term):
        return [table.find_column(term)]
    if "*" in term:
        keys = enumerate(map(normalise_name, table.names))
        if matches := [index for index, key in keys if fnmatchcase(key, normalise_name(term))]:
            return matches
    bounds = term.split("-" if re.fullmatch(r"[0-9]+-[0-9]+", term) else ":")
    if len(bounds) != 2:
        return [_resolve_column(table, term)]
    first, last = (_resolve_column(table, bound.strip()) for bound in bounds)
    if first > last:
        raise InputError(f"the columns {term} run backwards")
    return range(first, last + 1)


def resolve_columns(table: Table, expression: str) -> list[int]:
    """Comma-separated names, numbers from 1, ranges (f1:f3, 4-13) and patterns (f1_*)."""
    terms = [expression] if table.has_column(expression) else expression.split(",")
    return list(dict.fromkeys(i for term in terms for i in _resolve_term(table, term.strip())))


def _get_identifier_key(name: str) -> str:
    return normalise_name(re.sub(r"(?<=[a-z])(?=I[Dd]$)", "_", name))


def is_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(_get_identifier_key(name)))


def describe_omissions(names_by_reason: Mapping[str, Sequence[str]]) -> str:
    groups = (f"{format_list(names, 50)} ({reason})" for reason, names in names_by_reason.items())
    return f"left out {'; '.join(groups)}"


def _is_identifier(table: Table, column: int) -> bool:
    name = table.header_names[column]
    is_index = table.has_header and column == 0 and not name  # as pandas and R write it
    name_matches = is_index or is_identifier_name(name)
    if not (name_matches or column == 0) or (values := table.get_parsed_values(column)) is None:
        return name_matches
    steps = np.diff(values[np.isfinite(values)])
    if not name_matches:
        return len(values) >= _MIN_COUNTER_ROWS and any(
            np.array_equal(values, np.arange(len(values)) + start) for start in (0, 1)
        )
    if (np.modf(values)[0] != 0).any(where=~np.isnan(values)):
        return False
    if name == "NO" or (name.endswith("NO") and not name.isupper()):  # nitric oxide
        return len(steps) > 0 and bool((steps == 1).all())
    if _get_identifier_key(name) == "no" and not (steps > 0).all():
        raise InputError(
            f"column {name!r} may be a measurement or a row number; "
            f"list it in --columns, or give --ignore {name}"
        )
    return True


def classify_columns(
    table: Table, excluded: Sequence[int], detects_categories: bool = False
) -> tuple[list[int], dict[str, list[int]]]:
    """The measurements and any categories, and the others keyed by the reason for omitting them."""
    selected: list[int] = []
    omitted: dict[str, list[int]] = {"text": [], "identifiers": [], "empty": []}
    columns = sorted(set(range(len(table.names))) - set(excluded))
    text_columns = {i for i in columns if not (table.is_empty(i) or table.is_numeric(i))}
    factors = (
        table.read_factors(sorted(text_columns), are_candidates=True) if detects_categories else {}
    )
    for column in columns:
        reason: str | None = None
        if table.is_empty(column):
            if not table.header_names[column]:
                continue
            reason = "empty"
        elif column in text_columns and not detects_categories:
            reason = "text"
        elif _is_identifier(table, column):
            reason = "identifiers"
        elif column in factors:
            reason = find_omission_reason(factors[column])
        (omitted.setdefault(reason, []) if reason else selected).append(column)
    return selected, {reason: columns for reason, columns in omitted.items() if columns}
