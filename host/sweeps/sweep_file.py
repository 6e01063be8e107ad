"""Reads a sweep's TOML file into a `Plan`."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

from neuralrack import InputError
from neuralrack._util.files import prefix_errors
from neuralrack._util.progress import Notice
from neuralrack._util.toml import read_toml
from neuralrack.errors import validate_int
from neuralrack.machine.firmware import Firmware
from neuralrack.speech.frontend import FrontEnd

from ..io.columns import ColumnSelection
from ..racks import PRESETS, load_rack
from ..settings import OPTIONS
from ..settings.dialect import Dialect
from .plan import MAX_ROW_COUNT, Case, Plan, check_key, check_row_count, grid, select_prefixed
from .sources import load_source

_SWEEP_KEYS = ("seeds", "measures", "checkpoints", "grid", "case")
_SELECTION_KEYS = ("columns", "ignore", "label", "categories")  # fields of ColumnSelection
# These select a case's inputs. They become columns of its rows, and not training settings.
_LABEL_KEYS = (
    *("name", "data", "rack"),
    *(f"front_end.{field.name}" for field in fields(FrontEnd)),
    *(f"table.{name}" for name in (*_SELECTION_KEYS, *(field.name for field in fields(Dialect)))),
)


def read_plan(path: Path, notice: Notice) -> Plan:
    """Read a sweep file. Paths in it are relative to its directory."""
    with prefix_errors(path):
        table = read_toml(path)
        seeds = table.get("seeds", 1)
        if not isinstance(seeds, list):
            seeds = range(validate_int("seeds, a count or a list,", seeds, 1, MAX_ROW_COUNT))
        measures = table.get("measures", [*Plan.measures])
        if not isinstance(measures, list):
            raise InputError(f"measures must be a list of names, not {measures!r}")
        cases = _build_cases(_expand_grid(table, len(seeds)), path.parent, notice)
        return Plan(cases, seeds, measures, table.get("checkpoints", 1))


def _flatten_table(table: Any, section: str) -> dict[str, Any]:
    """Validate a section's keys, and convert nested ones to dotted keys such as `rack.cards`."""
    if not isinstance(table, Mapping):
        raise InputError(f"{section} must be a table, not {table!r}")
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if key in ("rack", "front_end", "faults", "table") and isinstance(value, Mapping):
            nested = dict(value)
            if isinstance(nested.get("timing"), Mapping):
                nested |= nested.pop("timing")
            flat |= {f"{key}.{name}": nested[name] for name in nested}
        else:
            flat[key] = value
    with prefix_errors(section):
        for key in flat:
            if key in _SWEEP_KEYS:
                raise InputError(f"{key} belongs at the top of the file, before any [table]")
            check_key(key, (*_LABEL_KEYS, *_SWEEP_KEYS))
    return flat


def _expand_grid(table: dict[str, Any], seed_count: int) -> list[dict[str, Any]]:
    """Combine the top-level settings with each [[case]] and each point of the [grid]."""
    shared = _flatten_table({k: table[k] for k in table if k not in _SWEEP_KEYS}, "the top level")
    axes = _flatten_table(table.get("grid", {}), "[grid]")
    if not isinstance(sections := table.get("case", [{}]), list):
        raise InputError("each case must be headed [[case]], in double brackets")
    cases = [_flatten_table(case, f"[[case]] {number}") for number, case in enumerate(sections, 1)]
    for key, values in axes.items():
        if not (isinstance(values, list) and values):
            raise InputError(f"[grid]: {key} must be a list of values to try, not {values!r}")
        if key in shared or any(key in case for case in cases):
            raise InputError(f"{key} is in [grid] and is also given one value; keep one of them")
    check_row_count(seed_count * len(cases) * prod(map(len, axes.values())))
    return [shared | case | point for case in cases for point in grid(**axes)]


def _build_cases(combinations: list[dict[str, Any]], directory: Path, notice: Notice) -> list[Case]:
    # Cases share the files that they read.
    get_source, get_rack, get_firmware = cache(load_source), cache(load_rack), cache(Firmware.read)
    cases = []
    for items in combinations:
        labels = {key: items[key] for key in items if key in _LABEL_KEYS}
        values = {key: _parse_setting(key, items[key]) for key in items if key not in labels}
        names, rack = _parse_data_names(labels.pop("data", None)), labels.get("rack", "paper")
        if not isinstance(rack, str):
            raise InputError(f"rack must be a preset, a file or a table of keys, not {rack!r}")
        if "firmware" in values:
            # The text, not the path, goes to the workers and into the journal's keys.
            labels["firmware"] = name = str(values["firmware"])
            values["firmware"] = get_firmware(directory / name) if name else None
        selection = _build_selection(select_prefixed("table.", labels))
        front_end = FrontEnd(**select_prefixed("front_end.", labels))
        source = get_source(names, directory, front_end, selection, notice)
        is_preset = rack in PRESETS or not Path(rack).suffix
        rack_config = get_rack(rack if is_preset else directory / rack)
        cases.append(Case(source, values, labels, rack_config))
    return cases


def _parse_data_names(data: Any) -> tuple[str, ...]:
    names = data if isinstance(data, list) else [data]
    if not names or not all(isinstance(name, str) and name for name in names):
        actual = "" if data is None else f", not {data!r}"
        raise InputError(f'give data: a path, a list of paths or "builtin:speech"{actual}')
    return tuple(names)


def _build_selection(options: dict[str, Any]) -> ColumnSelection:
    """Convert the `table.` keys. A list is equivalent to a comma-separated string."""
    if not isinstance(header := options.pop("header", None), bool | None):
        raise InputError(f"table.header must be true or false, not {header!r}")
    detects = options.pop("categories") if isinstance(options.get("categories"), bool) else True
    texts = {k: ",".join(map(str, v if isinstance(v, list) else [v])) for k, v in options.items()}
    columns, ignore, label, categories = (texts.pop(key, None) for key in _SELECTION_KEYS)
    dialect = Dialect(header=header, **texts)
    return ColumnSelection(
        columns, ignore, label, dialect, categories=categories, detects_categories=detects
    )


def _parse_setting(key: str, value: Any) -> Any:
    """Shapes and ranges may also have their command-line form."""
    is_text = key in ("shape", "radius", "gain", "input_range") and isinstance(value, str)
    if (is_text or (key == "shape" and isinstance(value, int))) and (parse := OPTIONS[key].parse):
        return parse(str(value))
    return value
