"""Applies a `ColumnSelection` to a table: finds its label, vector and category columns."""

from contextlib import suppress
from functools import partial

from neuralrack import InputError
from neuralrack._util.text import format_list

from .columns import (
    ColumnSelection,
    classify_columns,
    describe_omissions,
    has_names,
    resolve_columns,
)
from .table import Table, normalise_name

format_names = partial(format_list, max_count=50)


def resolve_single_column(table: Table, flag: str, expression: str) -> int:
    first, *others = resolve_columns(table, expression)
    if others:
        raise InputError(f"{flag} takes one column, and {expression!r} is {len(others) + 1}")
    return first


def select_label_column(table: Table, selection: ColumnSelection) -> int | None:
    if selection.label is None:
        name = selection.known_label
        return table.find_column(name) if name and table.has_column(name) else None
    return resolve_single_column(table, "--label", selection.label)


def _match_selection(table: Table, selection: ColumnSelection, selected: list[int]) -> list[int]:
    """Order the columns of --columns as `selection.known_columns`."""
    expected = selection.known_columns or ()
    keys = [normalise_name(table.names[index]) for index in selected]
    expected_keys = list(map(normalise_name, expected))
    if sorted(keys) == sorted(expected_keys):
        return list(map(table.find_column, expected))
    if table.has_header and has_names(expected) and len(keys) == len(expected):
        # Only a list of full names states which column replaces which element.
        is_explicit = keys == list(map(normalise_name, (selection.columns or "").split(",")))
        pairs = zip(keys, expected_keys, strict=True)
        if not is_explicit or any(key != other and key in expected_keys for key, other in pairs):
            raise InputError(
                f"--columns selects {format_names([table.names[i] for i in selected])}, expected "
                f"{format_names(expected)}; to substitute columns, name each one in that order"
            )
    return selected


def select_vector_columns(
    table: Table, selection: ColumnSelection, reserved: list[int], notes: list[str]
) -> list[int]:
    excluded = resolve_columns(table, selection.ignore) if selection.ignore else []
    excluded += reserved
    if selection.columns:
        selected = [i for i in resolve_columns(table, selection.columns) if i not in excluded]
        if not selected:
            raise InputError("--label and --ignore leave none of --columns")
        return _match_selection(table, selection, selected)
    # Columns are matched by position only if one side has no names.
    expected = selection.known_columns or ()
    matches_by_name = table.has_header and has_names(expected)
    if matches_by_name or (expected and all(map(table.has_column, expected))):
        selected = list(map(table.find_column, expected))
        if not (conflicts := [table.names[index] for index in selected if index in excluded]):
            with suppress(InputError):  # raised for an unused column that is ambiguous
                if unused := classify_columns(table, excluded + selected)[0]:
                    names = [table.names[index] for index in unused]
                    notes.append(describe_omissions({"not among the map's": names}))
            return selected
        if has_names(expected):
            raise InputError(
                f"the vectors need {conflicts[0]!r}, which --label or --ignore leaves out"
            )
    requested = resolve_columns(table, selection.categories) if selection.categories else []
    detects = bool(selection.known_categories) if expected else selection.detects_categories
    selected, omitted = classify_columns(table, excluded + requested, detects)
    if not (selected := sorted({*selected, *requested} - set(excluded))):
        raise InputError("it has no column of measurements; choose some with --columns")
    if omitted:
        omitted_names = {key: [table.names[i] for i in group] for key, group in omitted.items()}
        notes.append(describe_omissions(omitted_names))
    return [table.find_column(table.names[index]) for index in selected]  # rejects duplicate names


def find_categories(table: Table, selection: ColumnSelection, selected: list[int]) -> list[int]:
    """Return the indices into `selected` of the columns to encode."""
    requested = resolve_columns(table, selection.categories) if selection.categories else []
    if selection.known_columns:
        is_comparable = len(selected) == len(selection.known_columns)
        indices = sorted(selection.known_categories or ()) if is_comparable else []
    else:
        indices = [
            index
            for index, column in enumerate(selected)
            if column in requested
            or (
                selection.detects_categories
                and not table.is_empty(column)
                and not table.is_numeric(column)
            )
        ]
    if unused := set(requested) - {selected[index] for index in indices}:
        name = table.names[min(unused)]
        cause = "the map has no such category" if selection.known_columns else "it is left out"
        raise InputError(f"--categories names {name!r}, and {cause}")
    return indices
