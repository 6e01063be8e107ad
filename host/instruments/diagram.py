"""The timing diagram of one presentation."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from neuralrack import limits
from neuralrack._util.arrays import Flags, Indices, Int32s, Records
from neuralrack.engines.clocked.analyser import EventKind
from neuralrack.machine.card import REGISTER_MAX, Register
from neuralrack.machine.script import Phase

from .monitor import Monitor
from .signals import SELECT_LINES, STROBES, UNDRIVEN, Signal, compute_signals, format_selection

type _Rows = dict[str, Signal]

_MAX_EVENTS = 300_000  # a paged presentation can have millions, far more than a picture can show
_MAX_SEGMENTS = 3000  # in one row; more than its width in pixels
_ROW_CHARACTERS = 215  # the width of a row, in characters of a label
_ZOOM_EVENTS = 40
_SIGNALS = (
    *("phase", "issuing", "SELECT", "REGISTER", "DATA", "WRITE", "READ", "BUSY", "CONTEST"),
    *("slot", "pc"),
)
_TAPS = ("SUM", "BEST", "WINNER")
_PHASE_COLOURS = ("0.88", "#a6cee3", "#b2df8a", "#fdbf6f", "#cab2d6", "#fb9a99", "#ffff99", "0.7")


def _format_select(level: int) -> str:
    return f"card {level}" if level < limits.CARDS else format_selection(level - 2**SELECT_LINES)


_FORMATTERS: dict[str, Callable[[int], str]] = {
    "phase": lambda level: Phase(level).name.lower(),
    "SELECT": _format_select,
    **dict.fromkeys(("issuing", "REGISTER"), lambda level: Register(level).name),
    "DATA": "{:02X}".format,
}


def draw_presentation(monitor: Monitor, card: int = 0) -> Figure:
    """Run and draw the presentation at whose start `monitor` stands, with two enlarged ranges."""
    index, start_clock, rack = monitor.presented, monitor.clock, monitor.engine.rack
    taps = [monitor.create_tap(card, name) for name in _TAPS]
    chunks: list[tuple[Records, Int32s]] = []
    with monitor.record_events(taps, lambda *chunk: chunks.append(chunk)):
        while monitor.presented == index and sum(len(e) for e, _ in chunks) < _MAX_EVENTS:
            monitor.step_presentations(1, _MAX_EVENTS // 4)
        monitor.finish_event()
    events, samples = (np.concatenate(part) for part in zip(*chunks, strict=True))
    edges = np.concatenate([[0], events["end"] - start_clock])
    # A sample is taken as its event ends, so it is the level during the next event.
    tap_levels = np.vstack([[tap["value"] for tap in taps], samples[:-1]])

    signals = compute_signals(events, rack)
    rows = {name: signals[name] for name in _SIGNALS}
    # An I/O cycle is too short for a register's name, so the preceding issue shows it.
    issued = np.where(events["kind"] == EventKind.ISSUE, np.roll(events["register"], -1), UNDRIVEN)
    rows["issuing"] = signals["REGISTER"]._replace(levels=issued)
    if EventKind.ARBITRATION not in events["kind"]:
        del rows["CONTEST"]
    for name, levels in zip(_TAPS, tap_levels.T, strict=True):
        rows[f"card {card} {name}"] = Signal("card", 32, levels)

    figure = Figure(figsize=(13, 10), layout="constrained")
    overview, *zooms = figure.subplots(3)
    prefix = "" if monitor.presented > index else "the first "
    figure.suptitle(
        f"Presentation {index:,}, from clock {start_clock:,}: {prefix}{edges[-1]:,} clocks at "
        f"{rack.timing.clock_hz / 1e6:g} MHz (emulated time)"
    )
    _draw_panel(overview, "The shaded ranges are enlarged below", rows, edges, slice(len(events)))
    for axis, (title, span) in zip(zooms, _select_zoom_ranges(events).items(), strict=True):
        _draw_panel(axis, title, rows, edges, span)
        overview.axvspan(edges[span.start], edges[span.stop], color="0.92", zorder=0, linewidth=0)
    zooms[-1].set_xlabel("clocks from the start of the presentation")
    return figure


def _select_zoom_ranges(events: Records) -> dict[str, slice]:
    kinds, phases, count = events["kind"], events["phase"], len(events)
    if Phase.GAINS not in phases:
        start, end = slice(0, min(_ZOOM_EVENTS, count)), slice(max(count - 20, 0), count)
        return {"The start": start, "The end": end}

    def find_first(mask: Flags, start: int = 0) -> int:
        return start + int(np.argmax(mask[start:]))

    search_end, gains_start = find_first(phases == Phase.WINNER), find_first(phases == Phase.GAINS)
    busy = kinds == EventKind.CARDS
    poll_end = find_first(kinds == EventKind.HOST_WORK, search_end)
    run_end = find_first(~busy, find_first(busy, gains_start))
    winner_span = slice(max(search_end - _ZOOM_EVENTS, 0), poll_end)
    return {
        "The search ends, and the host finds the nearest card": winner_span,
        "The host sends the first run of gains": slice(gains_start - 5, run_end),
    }


def _draw_panel(axis: Axes, title: str, rows: _Rows, edges: Indices, span: slice) -> None:
    edges = edges[span.start : span.stop + 1]
    for index, (name, signal) in enumerate(rows.items()):
        draw_row = _draw_bit_row if signal.bits == 1 else _draw_vector_row
        draw_row(axis, name, edges, signal.levels[span], -index)
    axis.set(xlim=(edges[0], edges[-1]), ylim=(0.3 - len(rows), 0.7))
    axis.set_title(title, loc="left", fontsize=10)
    axis.set_yticks(-np.arange(len(rows)), list(rows), fontsize=8)
    axis.tick_params(left=False, labelsize=8)
    axis.spines[["top", "right", "left"]].set_visible(False)


def _draw_bit_row(axis: Axes, name: str, edges: Indices, levels: Indices, y: int) -> None:
    high = np.where(levels == UNDRIVEN, 0.5, levels)
    # Each event has two points, because a strobe rises half a clock into its word.
    times = np.column_stack([edges[:-1], edges[:-1] + 0.5]).ravel()
    values = np.column_stack([high * (name not in STROBES), high]).ravel()
    heights = y - 0.33 + 0.66 * np.append(values, values[-1])
    axis.plot([*times, edges[-1]], heights, drawstyle="steps-post", color="#1f3d7a", linewidth=0.7)


def _draw_vector_row(axis: Axes, name: str, edges: Indices, levels: Indices, y: int) -> None:
    axis.axhline(y, color="0.75", linewidth=0.5, zorder=0.5)
    changes = np.flatnonzero(np.diff(levels, prepend=UNDRIVEN - 1))
    bounds, width = edges[[*changes, len(levels)]], edges[-1] - edges[0]
    segments = np.column_stack([bounds[:-1], bounds[1:], levels[changes]])
    segments = segments[segments[:, 2] != UNDRIVEN]
    # Of the segments that end in the same pixel, only the last is drawn.
    pixels = segments[:, 1] * _MAX_SEGMENTS // width
    polygons, colours, top, bottom = [], [], y + 0.38, y - 0.38
    for start, stop, level in segments[np.diff(pixels, append=-1) != 0].tolist():
        bevel = min(width / 500, (stop - start) / 3)
        xs = start, start + bevel, stop - bevel, stop, stop - bevel, start + bevel
        polygons.append(list(zip(xs, (y, top, top, y, bottom, bottom), strict=True)))
        colours.append(_PHASE_COLOURS[level] if name == "phase" else "white")
        text = "largest" if level == REGISTER_MAX else _FORMATTERS.get(name, str)(level)
        if len(text) + 0.4 < _ROW_CHARACTERS * (stop - start) / width:
            axis.text((start + stop) / 2, y, text, ha="center", va="center_baseline", fontsize=6.5)
    axis.add_collection(PolyCollection(polygons, facecolors=colours, edgecolors="#1f3d7a", lw=0.5))
