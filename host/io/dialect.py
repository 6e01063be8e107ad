"""Detects a delimited file's separator, decimal mark, header and first data line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from neuralrack import limits
from neuralrack._util.arrays import Flags, Floats
from neuralrack.errors import InputError

from ..settings.dialect import SEPARATORS, Dialect
from .cells import (
    COMPARISON_SIGNS,
    detect_decimal_mark,
    is_ambiguous,
    is_number,
    is_value,
    is_word,
    parse_number,
)

_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 15, 20  # detection reads at least this much of a file
_UNIT_OF_TEXT_COLUMN = re.compile(r"[-=]*|[(\[].*[)\]]|#?\s*units?:?", re.I)


class Record(NamedTuple):
    line: int  # its first line, counted from 1
    cells: list[str]


class TableLayout(NamedTuple):
    separator: str
    decimal: str | None  # None if the sample does not determine it
    names: list[str] | None
    width: int
    first_line: int  # of the data
    numeric_columns: list[int]  # those that hold mostly numbers in the sample
    skipped_lines: list[int]  # titles and units


def parse_records(lines: Iterable[bytes], separator: str, first_line: int = 1) -> Iterator[Record]:
    text: Iterable[str] = map(bytes.decode, lines)
    if separator == " ":
        text = (line.strip().replace("\t", " ") + "\n" for line in text)
    reader, line = csv.reader(text, delimiter=separator, skipinitialspace=True), first_line
    try:
        for cells in reader:
            yield Record(line, cells)
            line = first_line + reader.line_num
    except csv.Error:
        raise InputError(f"line {line} has a quote that never closes, or a huge cell") from None


def _sample_records(data: bytes, separator: str) -> Iterator[Record]:
    """The first non-empty records, with their cells stripped."""
    file = io.BytesIO(data)
    records = (record for record in parse_records(file, separator) if any(record.cells))
    for count, (line, cells) in enumerate(records):
        if any(stripped := [cell.strip() for cell in cells]):
            yield Record(line, stripped)
        if count >= _SAMPLE_LINES and file.tell() > _SAMPLE_BYTES:
            return


def _detect_separator(data: bytes) -> str:
    """Return the separator that puts the most characters in numeric cells, preferring no space."""
    # Not a library's: csv.Sniffer was wrong on 18 of 269 test tables, and clevercsv has no wheel
    # for Python 3.15.
    if declared := re.match(rb'"?sep=([\t;|,])"?\n', data):  # Excel's convention
        return declared[1].decode()
    scores = {",": 0}
    for separator in SEPARATORS.values():
        with suppress(InputError):
            rows = [record.cells for record in islice(_sample_records(data, separator), 60)]
            rows = rows[len(rows) // 2 :]
            widths = sorted(map(len, rows))
            if not widths or widths[len(widths) // 2] < 2:
                continue
            if separator == " " and max(scores.values()) > 1:
                continue
            score = sum(len(cell) + 1 for row in rows for cell in row if is_number(cell))
            scores[separator] = 1 + score
    return max(SEPARATORS.values(), key=lambda separator: scores.get(separator, -1))


def detect_decimal(body: Sequence[Record], columns: Sequence[int], separator: str) -> str | None:
    """Return the decimal mark, or None if a point is safe to assume. Raise if it is ambiguous."""
    if mark := detect_decimal_mark(cells[column] for _, cells in body for column in columns):
        return mark
    for column in columns:
        # A point may group thousands in semicolon locales, or in a column like 950, 1.200.
        point_may_group = separator == ";" or (
            separator != "," and any(re.fullmatch(r"-?\d{3}", row[column]) for _, row in body)
        )
        for line, cells in body:
            if is_ambiguous(cell := cells[column]) and ("," in cell or point_may_group):
                raise InputError(
                    f"line {line}: the mark in {cell!r} may be a decimal or a thousands "
                    "separator; give --decimal . or --decimal ,"
                )
    return None


def _is_year(values: Floats) -> Flags:
    return np.asarray((values == np.rint(values)) & (values >= 1800) & (values <= 2100))


def _parse_values(body: Sequence[Record], columns: Sequence[int], mark: str) -> Floats:
    values = np.array([[parse_number(row[i], mark) for i in columns] for _, row in body], float)
    values[np.isinf(values)] = np.nan
    return values


def _is_year_row(body: Sequence[Record], columns: Sequence[int], mark: str) -> bool:
    """Whether the first row below a header of words continues it with each column's year."""
    if len(body) < 3:
        return False
    values, cells = _parse_values(body, columns, mark), body[0].cells
    present = ~np.isnan(values[0]) & ~np.isnan(values[1:]).all(axis=0)
    years, rest = values[0, present], values[1:, present]
    if not (len(years) and _is_year(years).all()) or _is_year(rest).all(axis=1).mean() > 0.2:
        return False
    text_columns = set(range(len(cells))) - set(columns)
    texts = [cells[index] for index in text_columns]
    if any(text.casefold().strip("():") in ("year", "years") for text in texts):
        return True
    low, high = np.nanmin(rest, axis=0), np.nanmax(rest, axis=0)
    are_outliers = bool(((years > 2 * high - low) | (years < 2 * low - high)).all())
    lacks_row_name = not any(texts) and all(
        any(row[i] for i in text_columns) for _, row in body[1:]
    )
    if len(years) == 1:
        return lacks_row_name and are_outliers
    are_close = len(years) > 2 and np.ptp(years) <= 10 * (len(years) - 1)
    return lacks_row_name or are_outliers or bool(are_close)


def _append_years(names: list[str], years: list[str]) -> list[str]:
    """Distinguish repeated or omitted headings by the years below them."""
    if len(set(names)) == len(names):
        return names
    headings: Iterable[str] = accumulate(names, lambda previous, name: name or previous)
    return [
        f"{heading} {year}".strip() if is_number(year) else name
        for name, heading, year in zip(names, headings, years, strict=True)
    ]


def _may_be_names(first: Floats, rest: Floats, has_row_names: bool) -> bool:
    """Whether the row `first` resembles years, wavelengths or doses more than the rows `rest`."""
    if len(set(first)) < len(first):
        return False
    steps, other_steps = np.diff(first), np.diff(rest)
    integral = all(first % 1 == 0)
    if _is_year(first).all():
        return True
    if integral and len(rest) * len(first) > 5 and np.mean(rest % 1 > 0) > 0.9:
        return True
    if len(first) < 2 or len(rest) < 2 or (other_steps == steps).all(axis=1).any():
        return False
    low, high = np.nanmin(rest), np.nanmax(rest)
    if rest.size > 5 and (first.min() > 2 * high - low or first.max() < 2 * low - high):
        return True
    if not (all(steps > 0) or all(steps < 0)):
        return False
    if len(first) > 2 and np.allclose(steps, steps[0], atol=0):
        return True
    order_is_unusual = np.mean((other_steps * steps > 0).all(axis=1)) < 0.5
    return bool(order_is_unusual and len(first) > (2 if has_row_names else 4))


def _has_numeric_header(body: Sequence[Record], columns: Sequence[int], mark: str) -> bool:
    """True for pandas' default column names. Any other plausible header raises a question."""
    if len(body) < 2:
        return False
    line, cells = body[0]
    values = _parse_values(body, columns, mark)
    present = ~np.isnan(values[0])
    first, rest = values[0, present], values[1:, present]
    if np.isnan(rest).all():
        return False
    has_index = not cells[0] and all(row[0] for _, row in body[1:])
    names = cells[has_index:]
    with np.errstate(all="ignore"):
        is_range = names == [str(index) for index in range(len(names))]
        if is_range and (has_index or (len(names) > 1 and np.mean(rest % 1 > 0) > 0.5)):
            return True
        is_new_range = is_range and len(names) > 1 and not (rest == first).all(axis=1).any()
        if is_new_range or _may_be_names(first, rest, has_index or columns[0] > 0):
            raise InputError(
                f"line {line} may be a header of numbers or may be data; "
                "give --header or --no-header"
            )
    return False


def _has_comparison_sign(cell: str) -> bool:
    return cell.startswith(tuple(COMPARISON_SIGNS))


class _Sample:
    """The first records. Their second half gives the table's width and its numeric columns."""

    def __init__(self, data: bytes, separator: str) -> None:
        self.records = list(_sample_records(data, separator))
        if not self.records:
            raise InputError("the file is empty")
        rows = [record.cells for record in self.records[len(self.records) // 2 :]]
        width_counts = Counter(map(len, rows))
        self.width = max(width_counts, key=lambda width: (width_counts[width], width))
        if self.width > limits.COLUMNS:
            raise InputError(f"it has {self.width:,} columns; the limit is {limits.COLUMNS:,}")
        columns = zip(*(row for row in rows if len(row) == self.width), strict=True)
        self.numeric_columns = [
            index
            for index, cells in enumerate(columns)
            if sum(map(is_number, cells)) >= max(sum(map(is_word, cells)), 1)
        ]

    def count_cells(self, predicate: Callable[[str], bool], cells: list[str]) -> int:
        """How many cells in the numeric columns satisfy `predicate`."""
        return sum(predicate(cells[i]) for i in self.numeric_columns if i < len(cells))

    def is_data(self, cells: list[str]) -> bool:
        number_count = self.count_cells(is_number, cells)
        has_index_heading = not cells[0] and self.numeric_columns[0] == 0  # as in pandas' ",0"
        column_count = max(len(self.numeric_columns) - has_index_heading, 1)
        return len(cells) == self.width and 2 * number_count > column_count

    def find_header(self, stop: int, counts_as_data: Callable[[str], bool]) -> int | None:
        """The index before `stop` with the most distinct names: not a row of groups or units."""
        distinct_counts = {}
        for index, (_, cells) in enumerate(self.records[:stop]):
            is_title = self.width > 1 and not any(cells[1:])
            is_full = len(cells) >= self.width - 1 and 2 * sum(map(bool, cells)) >= self.width
            padded = [""] * (self.width - len(cells)) + cells
            name_count = max(
                self.count_cells(lambda cell: is_word(cell) and not counts_as_data(cell), row)
                for row in (cells, padded)
            )
            if is_full and not is_title and name_count > self.count_cells(counts_as_data, cells):
                distinct_counts[index] = len(set(cells) - {""})
        indices = reversed(distinct_counts) if self.width == 1 else distinct_counts
        return max(indices, key=distinct_counts.__getitem__, default=None)

    def is_preamble(self, cells: list[str], below_header: bool) -> bool:
        """Whether a row before the first `is_data` row is a title, comment, rule or units."""
        if cells[0].startswith("#") and len(cells) != self.width:
            return True
        if self.count_cells(lambda cell: is_value(cell) or _has_comparison_sign(cell), cells):
            return False
        has_words = self.count_cells(is_word, cells) > 0
        if not below_header:
            return has_words or len(cells) < self.width or sum(map(bool, cells)) == 1
        if not has_words:
            return all(set(cell) <= set("-=") for cell in cells)
        text_columns = set(range(len(cells))) - set(self.numeric_columns)
        return all(_UNIT_OF_TEXT_COLUMN.fullmatch(cells[index]) for index in text_columns)


def _align_names(header: Record, body: Sequence[Record], width: int) -> list[str]:
    names = header.cells
    if len(names) == width + 1 and names[0] == "#":  # numpy.savetxt, with spaces
        names = names[1:]
    elif len(names) == width - 1:  # R omits the row names' heading; or rows end in a separator
        names = ["", *names] if any(row[-1] for _, row in body) else [*names, ""]
    elif any(names[width:]):
        raise InputError(
            f"the header on line {header.line} has {len(names)} cells, and the rows {width}"
        )
    return [names[0].removeprefix("# "), *names[1:width]]


def _reject_split_decimals(previous: Record, body: Sequence[Record], separator: str) -> None:
    """One column of decimal commas under its name also parses as two columns under a title."""
    all_pairs = all(re.fullmatch(r"-?\d+,\d+", separator.join(cells)) for _, cells in body)
    if body and all_pairs and len(previous.cells) == 1:
        raise InputError(
            f"line {body[0].line} may be two whole numbers or one with a decimal comma; "
            "give --separator , for two or --separator ';' for one"
        )


def _detect_text_layout(sample: _Sample, separator: str, dialect: Dialect) -> TableLayout:
    """The layout of a table of categories alone. A header's cells do not recur in their columns."""
    width = sample.width
    rows = [row for row in sample.records if len(row.cells) == width and any(row.cells[1:])]
    columns = list(zip(*(row.cells for row in rows), strict=True))
    repeating = [cells for cells in columns if 2 * len(set(cells[1:])) <= len(cells[1:])]
    if separator == " " or len(rows) < 2 or not repeating:
        raise InputError("it has no rows of numbers, and no column of repeated text")
    has_header = dialect.header
    if has_header is None:
        has_header = 2 * sum(cells[0] in cells[1:] for cells in repeating) < len(repeating)
    skipped_lines = [row.line for row in sample.records if row.line < rows[0].line]
    names, first_line = rows[0].cells if has_header else None, rows[has_header].line
    return TableLayout(separator, dialect.decimal, names, width, first_line, [], skipped_lines)


def detect_layout(data: bytes, dialect: Dialect) -> TableLayout:
    """`data` is the file as UTF-8, with LF line endings."""
    separator = SEPARATORS[dialect.separator] if dialect.separator else _detect_separator(data)
    sample = _Sample(data, separator)
    if not sample.numeric_columns:
        return _detect_text_layout(sample, separator, dialect)
    rows, width, columns = sample.records, sample.width, sample.numeric_columns
    start = next((i for i, row in enumerate(rows) if sample.is_data(row.cells)), len(rows) // 2)
    body = [record for record in rows[start:] if len(record.cells) == width]
    decimal = dialect.decimal or detect_decimal(body, columns, separator)
    header = None
    if dialect.header is not False:
        # Cells like <18 or 10% are accepted as names only with --header.
        header = sample.find_header(start, is_number if dialect.header else is_value)
        if header is None and (
            dialect.header or _has_numeric_header(body, columns, decimal or ".")
        ):
            header, start = start, start + 1
    # Rows with missing or invalid cells may precede the first `is_data` row.
    candidates = range(0 if header is None else header + 1, start)
    start = next(
        (i for i in candidates if not sample.is_preamble(rows[i].cells, header is not None)), start
    )
    if start == len(rows):
        raise InputError("it has a header and no data")
    if header is None and start and not dialect.separator:
        _reject_split_decimals(rows[start - 1], body, separator)
    names = None if header is None else _align_names(rows[header], body, width)
    data_rows = [record for record in rows[start:] if len(record.cells) == width]
    if (
        names
        and data_rows[:1] == [rows[start]]
        and _is_year_row(data_rows, columns, decimal or ".")
    ):
        names, start = _append_years(names, rows[start].cells), start + 1
    skipped_lines = [rows[index].line for index in range(start) if index != header]
    return TableLayout(separator, decimal, names, width, rows[start].line, columns, skipped_lines)
