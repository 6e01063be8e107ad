"""The options that select a table's columns and describe its format."""

from copy import replace
from functools import partial
from typing import Any

from rich_click import option

from ...io.columns import ColumnSelection
from ...settings.dialect import SEPARATORS, Dialect
from . import option_group

_option = partial(option, panel="Tables")
_detected_option = partial(_option, default=None, show_default="detected")


@option_group("dialect")
@_detected_option("--separator", metavar="MARK", help=f"One of {' '.join(SEPARATORS)}")
@_detected_option("--decimal", metavar="MARK", help="Decimal mark: a point or a comma.")
@_option("--encoding", default="utf-8", metavar="NAME", help="Text encoding, like cp1252.")
def dialect_options(**values: Any) -> Dialect:
    return Dialect(**values)


@option_group("selection")
@_option(
    "--columns",
    metavar="LIST",
    show_default="the measurements",
    help="Columns to use, like f0,f1 or f0:f3 or 4-13 or 'f1_*'.",
)
@_option("--ignore", metavar="LIST", help="Columns to exclude.")
@_option("--label", metavar="COLUMN", help="The column of labels.")
@_detected_option("--header/--no-header", help="Whether a header line names the columns.")
@_option("--sheet", metavar="NAME", show_default="the first", help="The sheet of a workbook.")
@dialect_options
def table_options(
    columns: str | None,
    ignore: str | None,
    label: str | None,
    header: bool | None,
    sheet: str | None,
    dialect: Dialect,
) -> ColumnSelection:
    return ColumnSelection(columns, ignore, label, replace(dialect, header=header, sheet=sheet))


@option_group("selection")
@table_options
@_option("--categories", metavar="LIST", help="Further columns to encode, such as numeric codes.")
@_option("--no-categories", is_flag=True, help="Leave out text columns instead of encoding them.")
def training_table_options(
    selection: ColumnSelection, categories: str | None, no_categories: bool
) -> ColumnSelection:
    return replace(selection, categories=categories, detects_categories=not no_categories)
