"""Reads a worksheet as a table, by the same rules as delimited text."""

import csv
import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from neuralrack import InputError, limits
from neuralrack._util.text import format_list

from ..settings.dialect import Dialect
from .cells import is_ambiguous
from .table import Table, normalise_name


def _format_cell(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return " ".join(str(value).splitlines())  # so that a line's number is its row's


def _reject_ambiguous_text(rows: list[list[Any]], first_line: int) -> None:
    """A number that is stored as text has the decimal mark of whoever typed it."""
    for line, row in enumerate(rows, first_line):
        for cell in row:
            if isinstance(cell, str) and is_ambiguous(cell.strip()):
                raise InputError(
                    f"line {line}: the mark in the text {cell!r} may be a decimal or a thousands "
                    "separator; give --decimal . or --decimal ,"
                )


def _iter_sheets(workbook: Any, requested: str | None) -> Iterator[Any]:
    """Yield the requested sheet, or else each visible worksheet that has cells."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    visible_worksheet = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    for entry in workbook.sheets_metadata:
        if requested is None:
            is_candidate = (entry.typ, entry.visible) == visible_worksheet
        else:
            is_candidate = normalise_name(entry.name) == normalise_name(requested)
        if is_candidate:
            sheet = workbook.get_sheet_by_name(entry.name, load_merged_cells=False)
            if sheet.height or requested:
                yield sheet


def _check_unpacked_size(file: io.BufferedReader) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > limits.TEXT_BYTES:
                raise InputError(f"it unpacks to more than {limits.TEXT_BYTES:,} bytes")
    file.seek(0)


def read_worksheet(path: Path, dialect: Dialect) -> Table:
    """Read `dialect.sheet`, or else the first visible sheet that has cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    text, decimal = io.StringIO(), dialect.decimal or "."
    try:
        with path.open("rb") as file:
            _check_unpacked_size(file)
            workbook = CalamineWorkbook.from_filelike(file)
        names = format_list(map(repr, workbook.sheet_names), 12)
        if (sheet := next(_iter_sheets(workbook, dialect.sheet), None)) is None:
            missing = "with cells" if dialect.sheet is None else repr(dialect.sheet)
            raise InputError(f"it has no sheet {missing}; its sheets are {names}")
        rows, empty_row_count = sheet.to_python(), (sheet.start or (0, 0))[0]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"it cannot be read as a workbook: {error}") from None
    if dialect.decimal is None:
        _reject_ambiguous_text(rows, empty_row_count + 1)
    text.write("\n" * empty_row_count)
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows([_format_cell(cell, decimal) for cell in row] for row in rows)
    has_choice = dialect.sheet is None and len(workbook.sheet_names) > 1
    notes = [f"read the sheet {sheet.name!r}; --sheet selects among {names}"] * has_choice
    try:
        table = Table(text.getvalue().encode(), replace(dialect, separator="tab", decimal=decimal))
    except InputError as error:
        raise InputError("; ".join([str(error), *notes])) from None
    table.notes[:0] = notes
    return table
