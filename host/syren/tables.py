"""Formant tracks in CSV files: a row for each instant, or a row for each utterance."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neuralrack import InputError
from neuralrack._util.arrays import Floats
from neuralrack._util.files import prefix_errors
from neuralrack.syren.tracks import MAX_HZ, MAX_SLICES, ROW_HZ, SLICE_SECONDS, validate_track

from ..io.spreadsheet import write_csv
from ..io.table import Table, normalise_name
from ..settings.dialect import Dialect

_FORMANT = re.compile(r"f([1-8])(?:_([1-9]|10))?(?:_?[(\[]hz[)\]]|_hz)?")
_TIME = re.compile(
    r"(?:time|t)(?:[-_./]?[(\[]?(?:in_)?"
    r"(?:(?P<milli>m|milli)?(?:s|secs?|seconds?))\.?[)\]]?)?|seconds"
)
_TIME_WITH_UNIT = re.compile(r"time_?[(\[].+[)\]]")
_MAX_STEP_SECONDS = 0.1

# The utterance's key, its row indices, its track, and the time in seconds of the first slice.
type _Tracks = Iterator[tuple[str, list[int], Floats, float]]


class Utterance(NamedTuple):
    name: str
    track: Floats
    fields: Mapping[str, str]  # per-utterance values, such as the label and speaker
    start_seconds: float = 0.0  # of the first slice, in the recording

    def get_field(self, name: str) -> str:
        if value := self.fields.get(normalise_name(name)):
            return value
        if normalise_name(name) in self.fields:
            raise InputError(f"{self.name}: its {name!r} is empty, or differs from row to row")
        raise InputError(f"{self.name}: it has no {name!r}; it has {', '.join(self.fields)}")


def _resample_track(seconds: Floats, hz: Floats) -> Floats:
    """Interpolate linearly onto the slices. A formant is NaN if either adjacent point is NaN."""
    points = np.round((seconds - seconds[0]) / SLICE_SECONDS, 3)
    if points[-1] >= MAX_SLICES:
        raise InputError(f"the utterance lasts longer than {MAX_SLICES * SLICE_SECONDS:g} s")
    grid = np.arange(int(points[-1]) + 1)
    return np.column_stack([np.interp(grid, points, formant) for formant in hz.T])


def _read_frequencies(
    table: Table, columns: list[int], drop_high: bool, notes: list[str]
) -> Floats:
    hz = table.read_numbers(columns)
    if drop_high and (high := hz >= MAX_HZ).any():
        notes.append(f"left out {high.sum():,} frequencies of {MAX_HZ} Hz or more")
        hz[high] = np.nan
    if (outside := (hz < ROW_HZ) | (hz >= MAX_HZ)).any():
        row, index = np.argwhere(outside)[0]
        is_high = hz[row, index] >= MAX_HZ
        fix = "--drop-high leaves it out" if is_high else "leave an absent one empty"
        raise InputError(
            f"line {table.lines[row]}, column {table.names[columns[index]]!r}: "
            f"{hz[row, index]:g} Hz is out of the range from {ROW_HZ} to under {MAX_HZ}; {fix}"
        )
    return hz


def _read_times(table: Table, notes: list[str]) -> Floats | None:
    for column, name in enumerate(table.names):
        if match := _TIME.fullmatch(normalise_name(name)):
            return table.read_numbers([column])[:, 0] / (1000 if match["milli"] else 1)
    for name in table.names:
        if _TIME_WITH_UNIT.fullmatch(normalise_name(name)):
            raise InputError(f"column {name!r}: the unit of time must be s or ms")
    notes.append("it has no column called time, so its rows are taken to be 5 ms apart")
    return None


def _interpolate_slices(seconds: Floats, hz: Floats) -> Floats:
    if len(seconds) == 1:
        return hz
    steps = np.diff(seconds)
    if steps.min() > _MAX_STEP_SECONDS:
        raise InputError(f"the times are {steps.min():g} s apart; call the column time_ms for ms")
    # Formant trackers omit unvoiced instants, and those gaps must not be interpolated.
    gaps = np.flatnonzero(steps > 2.5 * np.median(steps))
    times = np.insert(seconds, gaps + 1, seconds[gaps] + steps[gaps] / 2)
    return _resample_track(times, np.insert(hz, gaps + 1, np.nan, axis=0))


def _parse_long_layout(table: Table, hz: Floats, notes: list[str]) -> _Tracks:
    keys = next(
        (table.read_text_column(name) for name in ("utterance", "file") if table.has_column(name)),
        [""] * len(table),
    )
    rows_by_key: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        rows_by_key.setdefault(key, []).append(row)
    if "" in rows_by_key and len(rows_by_key) > 1:
        raise InputError(f"line {table.lines[rows_by_key[''][0]]} does not name its utterance")
    seconds = _read_times(table, notes)
    for key, rows in rows_by_key.items():
        if seconds is None:
            yield key, rows, hz[rows], 0.0
            continue
        if not (rises := np.diff(seconds[rows], prepend=-np.inf) > 0).all():
            raise InputError(
                f"line {table.lines[rows[rises.argmin()]]}: the time is missing or does not rise; "
                "a column called utterance tells utterances apart"
            )
        with prefix_errors(f"line {table.lines[rows[0]]}"):
            track = _interpolate_slices(seconds[rows], hz[rows])
        yield key, rows, track, float(seconds[rows[0]])


def _parse_wide_layout(table: Table, hz: Floats, column_keys: list[tuple[int, int]]) -> _Tracks:
    """Parse Hillenbrand's layout, in which f2_3 is F2 at three tenths of the duration."""
    formants, points = np.array(column_keys).T
    tenths, point = np.unique(points, return_inverse=True)
    milliseconds = table.read_numbers(["duration" if table.has_column("duration") else "dur"])[:, 0]
    for row, duration in enumerate(milliseconds):
        grid = np.full((len(tenths), formants.max()), np.nan)
        grid[point, formants - 1] = hz[row]
        with prefix_errors(f"line {table.lines[row]}"):
            if not duration >= 1000 * SLICE_SECONDS:
                raise InputError(f"the duration is {duration:g}, and should be in ms")
            track = _resample_track(tenths / 10 * duration / 1000, grid)
        yield str(row + 1), [row], track, float(tenths[0] / 10 * duration / 1000)


def read_tracks(
    path: Path, dialect: Dialect, drop_high: bool, notes: list[str]
) -> Iterator[Utterance]:
    table = Table(path, dialect)
    notes += table.notes
    columns: dict[tuple[int, int], int] = {}  # by formant and point
    for column, name in enumerate(table.names):
        match = _FORMANT.fullmatch(normalise_name(name))
        if match and columns.setdefault((int(match[1]), int(match[2] or 0)), column) != column:
            raise InputError(f"two columns hold {name}")
    if not columns:
        raise InputError("it has no columns of formants, called f1, f2 and so on")
    wide = sorted(key for key in columns if key[1])
    formant_columns = [columns[key] for key in wide or sorted(columns)]
    hz = _read_frequencies(table, formant_columns, drop_high, notes)
    others = [column for column in range(len(table.names)) if column not in columns.values()]
    names = [normalise_name(table.names[column]) for column in others]
    cells = dict(zip(names, table.read_text_columns(others), strict=True))
    tracks = _parse_wide_layout(table, hz, wide) if wide else _parse_long_layout(table, hz, notes)
    for key, rows, track, start_seconds in tracks:
        fields = {"file": str(path)} | {
            name: text[rows[0]] if len({text[row] for row in rows}) == 1 else ""
            for name, text in cells.items()
        }
        with prefix_errors(f"line {table.lines[rows[0]]}"):
            track = validate_track(track)
        yield Utterance(f"{path}:{key}" if key else str(path), track, fields, start_seconds)


def write_tracks(path: Path, utterances: Sequence[Utterance]) -> None:
    """Write a row for each slice. Frequencies are floored to 0.1 Hz, which keeps their rows."""
    formants = max(utterance.track.shape[1] for utterance in utterances)
    field_names = dict.fromkeys(name for utterance in utterances for name in utterance.fields)
    names = [name for name in field_names if name != "utterance" and not _TIME.fullmatch(name)]
    write_csv(
        path,
        ["utterance", *names, "time", *(f"f{formant + 1}" for formant in range(formants))],
        (
            [name, *map(fields.get, names), round(start_seconds + index * SLICE_SECONDS, 6), *hz]
            + [None] * (formants - len(hz))
            for name, track, fields, start_seconds in utterances
            for index, hz in enumerate((np.floor(10 * track) / 10).tolist())
        ),
    )
