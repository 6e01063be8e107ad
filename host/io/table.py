"""Reads the columns of a delimited text file."""

import io
import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuralrack import limits
from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.text import format_count
from neuralrack.errors import InputError, suggest_match

from ..settings.dialect import Dialect
from .categories import Factor, factorise
from .cells import MISSING, is_ambiguous, is_amount, is_number, is_value, is_word, parse_number
from .dialect import Record, TableLayout, detect_decimal, detect_layout, parse_records
from .text_files import read_text

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average)( ?[(\[].*[)\]])?:?", re.I)
# These may also be row names, so they count only next to a `_SUMMARY` row.
_STATISTIC = re.compile(r"(s\.?d\.?|st(d|dev|d\.? dev\.?)|sem?|median|min|max|count|n):?", re.I)
_BATCH_ROWS = 4096  # a batch stays in the cache while its columns are interleaved


def normalise_name(name: str) -> str:
    """Names that differ only in case, or in word separators, have the same key."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip()).casefold()


def _clean_cells(cells: Sequence[str]) -> list[str]:
    stripped = list(map(str.strip, cells))
    if all(map(str.isascii, stripped)):
        return stripped
    return [unicodedata.normalize("NFC", cell) for cell in stripped]


class Table:
    """A delimited file. Columns are counted from 0 here, and from 1 in messages.

    `names` has "column 3" for one without a name. `notes` says which lines were skipped.
    Errors do not name the file: read inside `prefix_errors(path)`.
    """

    _records: Indices  # for each row, its index into the arrays of `_columns` and `_text`

    def __init__(self, source: Path | bytes, dialect: Dialect | None = None) -> None:
        """`source` is a path, or the text as UTF-8 with LF line endings."""
        dialect = dialect or Dialect()
        data = source if isinstance(source, bytes) else read_text(source, dialect.encoding).encode()
        self._set_layout(layout := detect_layout(data, dialect))
        self._data = data
        self._start = sum(map(len, islice(io.BytesIO(data), layout.first_line - 1)))
        preamble = io.BytesIO(data[: self._start])
        self._reject_stray_quotes(parse_records(preamble, layout.separator))

        self._parse_columns()
        if self._may_have_stray_quotes():
            self._reject_stray_quotes(self._scan_records())
        if self._value_counts[-1] or self._value_counts[-2] < len(self._records):
            self._reject_ragged_rows()
        record_count = len(self._columns[0])
        if len(self._records) < record_count:  # a row of NA is a row, and an empty one is not
            nonempty = [any(map(str.strip, record.cells)) for record in self._scan_records()]
            self._records = np.flatnonzero(nonempty[:record_count])
        self._drop_summary()

    def _parse_columns(self) -> None:
        """Parse the body once. `_text` keeps the cells that `_columns` has as NaN."""
        layout = self._layout
        text_columns = set(range(layout.width)) - set(layout.numeric_columns)
        frame = self._read_frame(
            dtype=dict.fromkeys([*text_columns, layout.width], object),
            na_values=dict.fromkeys([*layout.numeric_columns, layout.width], MISSING),
            decimal=layout.decimal or ".",
        )
        self._text: dict[int, NDArray[Any]] = {i: frame[i].to_numpy() for i in text_columns}
        self._columns: list[NDArray[Any]] = []
        self._value_counts = np.zeros(layout.width + 1, np.int64)
        has_value = np.zeros(len(frame), bool)
        for index, column in frame.items():
            values = column.to_numpy()
            if index in text_columns:
                values = np.where(is_missing := column.isin(MISSING).to_numpy(), np.nan, values)
            else:
                is_missing = values != values
            self._columns.append(values)
            self._value_counts[index] = len(values) - np.count_nonzero(is_missing)
            has_value |= ~is_missing
        self._records = np.flatnonzero(has_value)

    def _set_layout(self, layout: TableLayout) -> None:
        self._layout = layout
        self.has_header = layout.names is not None
        self.header_names = layout.names or [""] * layout.width
        self.names = [name or f"column {index}" for index, name in enumerate(self.header_names, 1)]
        self.notes = [f"line {line} is not data, and was skipped" for line in layout.skipped_lines]
        if len(self.notes) > 3:
            self.notes = [f"the data begin on line {layout.first_line}"]

    def __len__(self) -> int:
        return len(self._records)

    @cached_property
    def lines(self) -> Indices:
        """The line on which each row begins, counted from 1."""
        if not self._has_multiline_cells:
            return self._records + self._layout.first_line
        return np.array([record.line for record in self._scan_records()])[self._records]

    def find_column(self, name: str) -> int:
        """Return the index of the column with this name, in any letter case."""
        matches = self._keys.get(normalise_name(name), [])
        matches = [index for index in matches if self.names[index] == name] or matches
        if len(matches) > 1:
            raise InputError(
                f"columns {matches[0] + 1} and {matches[1] + 1} are both called {name!r}; "
                "rename one, or choose by number"
            )
        if not matches:
            available = ", ".join(self.names[:12]) + (", ..." if len(self.names) > 12 else "")
            suggestion = suggest_match(name, self._keys) or f"; it has {available}"
            raise InputError(f"it has no column {name!r}{suggestion}")
        return matches[0]

    def has_column(self, name: str) -> bool:
        return normalise_name(name) in self._keys

    def is_empty(self, column: int) -> bool:
        return not self._value_counts[column]

    def is_numeric(self, column: int) -> bool:
        """Return whether most of the column's non-missing cells are numbers or failed readings."""
        if self._columns[column].dtype.kind in "iuf" or column in self._layout.numeric_columns:
            return not self.is_empty(column)
        values = self._columns[column]
        present = values[values == values]
        sample = [str(cell).strip() for cell in present[:: len(present) // 500 + 1]]
        sample = [cell for cell in sample if cell not in MISSING]
        return any(map(is_amount, sample)) and 2 * sum(map(is_value, sample)) > len(sample)

    def get_parsed_values(self, column: int) -> Floats | None:
        """Return the column's values, or None unless all are plain numbers or missing."""
        values = self._columns[column]
        return values[self._records].astype(np.float64) if values.dtype.kind in "iuf" else None

    def read_text_column(self, column: int | str) -> list[str]:
        """Return a column's cells as stripped text."""
        return self.read_text_columns([self._resolve_column(column)])[0]

    def read_text_columns(self, columns: Sequence[int]) -> list[list[str]]:
        self._load_text(columns)
        return [_clean_cells(self._text[index][self._records].tolist()) for index in columns]

    def read_factors(
        self, columns: Sequence[int], are_candidates: bool = False
    ) -> dict[int, Factor]:
        """Return each column as indices into its distinct values."""
        numbers = {index: self.get_parsed_values(index) for index in columns}
        self._load_text([index for index in columns if numbers[index] is None])
        return {
            index: factorise(
                self._text[index][self._records] if values is None else values, are_candidates
            )
            for index, values in numbers.items()
        }

    def read_numbers(
        self, columns: Sequence[int | str], factors: Mapping[int, Factor] | None = None
    ) -> Floats:
        """Return a (rows, columns) array. Missing values are NaN, and other text is an error.

        A column that is a key of `factors` holds that factor's codes.
        """
        indices, factors = [self._resolve_column(column) for column in columns], factors or {}
        numeric = [index for index in indices if index not in factors]
        unparsed = [index for index in numeric if self._columns[index].dtype.kind not in "iuf"]
        self._load_text(unparsed)
        for index in unparsed:
            values = np.full(len(self._columns[index]), np.nan)
            values[self._records] = [
                self._parse_number(index, *cell) for cell in enumerate(self.read_text_column(index))
            ]
            self._columns[index] = values
        codes = {index: factor.get_float_codes() for index, factor in factors.items()}
        table = np.empty((len(self), len(indices)))
        may_be_ambiguous = self._layout.decimal is None and self._layout.separator != ","
        for start in range(0, len(self) if indices else 0, _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            records, batch = self._records[rows], table[rows]
            for offset, i in enumerate(indices):
                batch[:, offset] = codes[i][rows] if i in codes else self._columns[i][records]
            if (out_of_range := np.abs(batch) > limits.VALUE).any():
                row, offset = divmod(int(out_of_range.argmax()), len(indices))
                cause = "infinite" if np.isinf(batch[row, offset]) else f"beyond {limits.VALUE:g}"
                position = self.format_position(indices[offset], start + row)
                raise InputError(f"{position}: the value is {cause}")
            if may_be_ambiguous and (has_fraction := (np.floor(batch) < batch).any(axis=1)).any():
                self._reject_late_ambiguity(records[has_fraction.argmax()], numeric)
                may_be_ambiguous = False
        return table

    def _reject_late_ambiguity(self, record_index: int, columns: Sequence[int]) -> None:
        """The first value like 1.200 may follow the rows from which the layout was detected."""
        records = islice(self._scan_records(), max(record_index - 100, 0), record_index + 100)
        stripped = [Record(line, [cell.strip() for cell in cells]) for line, cells in records]
        body = [record for record in stripped if len(record.cells) > max(columns)]
        detect_decimal(body, columns, self._layout.separator)

    @cached_property
    def _keys(self) -> dict[str, list[int]]:
        keys: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            keys.setdefault(normalise_name(name), []).append(index)
        return keys

    def _resolve_column(self, column: int | str) -> int:
        return self.find_column(column) if isinstance(column, str) else column

    def format_position(self, column: int, row: int) -> str:
        return f"line {self.lines[row]}, column {self.header_names[column] or column + 1!r}"

    def _parse_number(self, column: int, row: int, cell: str) -> float:
        mark = self._layout.decimal
        ambiguous = mark is None and "," in cell and is_ambiguous(cell)
        if not ambiguous and (value := parse_number(cell, mark or ".")) is not None:
            return value
        if is_number(cell):
            fix = "its decimal mark is not that of the file's first rows; see --decimal"
        elif row == 0 and not self.has_header:
            fix = "if the line is a header, give --header"
        elif is_amount(cell):
            fix = "save plain numbers, or leave the column out with --ignore"
        else:
            fix = "a missing value is an empty cell or NA"
        raise InputError(
            f"{self.format_position(column, row)}: {cell[:40]!r} is not a number; {fix}"
        )

    def _open_body(self) -> io.BytesIO:
        file = io.BytesIO(self._data)
        file.seek(self._start)
        return file

    def _scan_records(self) -> Iterator[Record]:
        return parse_records(self._open_body(), self._layout.separator, self._layout.first_line)

    def _read_frame(self, **options: Any) -> Any:
        """Parse the body with pandas. One extra column detects rows with too many cells."""
        import pandas

        separator, width = self._layout.separator, self._layout.width
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pandas.errors.DtypeWarning)
                warnings.simplefilter("error", pandas.errors.ParserWarning)
                return pandas.read_csv(
                    self._open_body(),
                    sep=r"\s+" if separator == " " else separator,
                    names=range(width + ("usecols" not in options)),
                    index_col=False,
                    keep_default_na=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    **options,
                )
        except (ValueError, OverflowError, pandas.errors.ParserWarning) as error:
            self._reject_stray_quotes(self._scan_records())
            self._reject_ragged_rows(extra_cells=1)
            if "inside string" in str(error):
                line = max(record.line for record in self._scan_records())
                raise InputError(f"line {line} has a quote that never closes") from None
            raise InputError(f"it cannot be read as a table: {str(error).strip()}") from None

    def _load_text(self, columns: Sequence[int]) -> None:
        if unloaded := sorted(set(columns) - set(self._text)):
            frame = self._read_frame(usecols=unloaded, dtype=object, na_filter=False)
            self._text |= {index: frame[index].to_numpy() for index in unloaded}

    @cached_property
    def _has_multiline_cells(self) -> bool:
        data = self._data
        return b'"' in data and data.count(b"\n", self._start, -1) >= len(self._columns[0])

    def _may_have_stray_quotes(self) -> bool:
        """A fast test for a cell that holds a line break and a row's worth of separators."""
        separator, width = self._layout.separator, self._layout.width
        return self._has_multiline_cells and any(
            separator == " " or cell.count(separator) >= width - 1
            for values in self._columns
            if values.dtype == object
            for cell in values
            if isinstance(cell, str) and "\n" in cell
        )

    def _reject_stray_quotes(self, records: Iterator[Record]) -> None:
        """Quotes may enclose a line break, but not one between lines that are complete rows."""
        layout = self._layout

        def is_row(text: str) -> bool:
            cells = text.split(None if layout.separator == " " else layout.separator)
            cells = [cell.strip(' "') for cell in cells]
            value_count = sum(not is_word(cell) for cell in cells) * any(map(is_number, cells))
            has_width = len(cells) >= layout.width - (layout.separator == " ")
            return has_width and 2 * value_count > len(layout.numeric_columns)

        for line, cells in records:
            first, *others = layout.separator.join(cells).split("\n")
            # A header or a title is no row, and its stray quote would hide the rows that follow.
            if any(map(is_row, filter(None, others))) and (
                line < layout.first_line or is_row(first) or sum(map(is_row, others)) > 1
            ):
                raise InputError(
                    f"line {line} has a quote that joins it to the rows up to line "
                    f'{line + len(others)}; remove the quote, or write a literal one as """"'
                )

    def _reject_ragged_rows(self, extra_cells: int = limits.COLUMNS) -> None:
        width = self._layout.width
        requires_last = self.header_names[-1] or width - 1 in self._layout.numeric_columns
        for line, cells in self._scan_records():
            is_short = len(cells) < width - (not requires_last) and any(map(str.strip, cells))
            if is_short or len(cells) > width + extra_cells or any(map(str.strip, cells[width:])):
                raise InputError(
                    f"line {line} has {format_count(len(cells), 'cell')}, and the table "
                    f"{width} columns: {self._layout.separator.join(cells)[:40]!r}"
                )

    def _drop_summary(self) -> None:
        """Last rows labelled as a total or a mean would be read as outliers."""
        for values in (values for values in self._columns if values.dtype == object):
            words: list[str] = []
            for record in self._records[:0:-1]:
                word = str(values[record]).strip()
                is_summary = _SUMMARY.fullmatch(word) or _STATISTIC.fullmatch(word)
                if not is_summary or np.count_nonzero(values == values[record]) > 1:
                    break
                words.insert(0, word)
            if any(map(_SUMMARY.fullmatch, words)):
                for line, word in zip(self.lines[-len(words) :], words, strict=True):
                    self.notes.append(f"line {line} is a {word!r} row, and was skipped")
                self._records = self._records[: -len(words)]
                del self.lines
                return
