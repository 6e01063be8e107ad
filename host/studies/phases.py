"""Phase diagrams: where each arithmetic is stable, runs away or is inert, over gain and ratio."""

from collections import Counter
from itertools import batched, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from neuralrack._util.arrays import Flags, Floats

from ..reports.plots import create_panels
from ..reports.result import Result, Values
from ..settings import ResolvedSettings
from ..sweeps.plan import Case
from ..sweeps.sources import Source
from .context import StudyContext, SweepRows
from .designs import USER_DESIGN, DesignSet
from .theory import predict_inert, predict_runaway
from .verdicts import add_verdict, summarise_grid

RUNAWAY_PERCENT = 5  # of the weights at the rails; random initial weights have 0.8% there
PULSED_SIGN = "sign, 1 in 1/ratio"
_GAINS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_RATIOS = (0.001, 0.003, 0.01, 0.03, 0.1)
_PANELS = (
    *("float", "dither", "floor", "nearest", "truncate", "sign", PULSED_SIGN),
    *("dither, 8-bit gains", "floor, 4 guard bits", "floor, 8 guard bits"),
    *("dither, wrap", "floor, wrap"),
)
_CANDIDATE_CAUSES = ("floor", "sign", "nearest", "truncate", "dither")
_COLOURS = {"stable": "#7fbf9b", "runaway": "#eab0a0", "inert": "#b5d0ee"}
_MIN_AGREEMENT = 0.9  # of the cells, for the theory to be supported
_BOUNDARY_POINTS = 60  # along each axis


class PhaseCell(NamedTuple):
    phase: str
    at_rails_percent: float | None  # None if the run was refused, or overflowed float64


type Diagram = dict[tuple[float, float], PhaseCell]  # by gain and ratio


def is_wrapping(runs: SweepRows) -> Flags:
    """Flag the seeds in which a weight wrapped after the last checkpoint but one."""
    if "wraps" not in runs.rows[0]:  # the float engine has no such counter
        return np.zeros(len(runs.get_final("seed")), np.bool_)
    wraps = runs.get_history("wraps")
    return np.asarray(wraps[:, -1] > wraps[:, -2])


def is_runaway(runs: SweepRows) -> bool:
    """Test whether most seeds end with weights at the rails, or still wrapping."""
    saturated = 100 * runs.get_final("at_rails") > RUNAWAY_PERCENT
    return bool(np.mean(saturated | is_wrapping(runs)) > 0.5)


def make_panel_case(
    design_set: DesignSet, source: Source, panel: str, ratio: float, **changes: Any
) -> Case:
    """The sign rule's cases omit what it ignores, so that equal runs are made only once."""
    if panel not in ("sign", PULSED_SIGN):
        return design_set.make_case(source, panel, inhibition=ratio, **changes)
    changes.pop("gain", None)
    if ratio and panel == PULSED_SIGN:
        changes["inhibit_every"] = round(1 / ratio)
    return design_set.make_case(source, "sign", panel, inhibition=int(ratio > 0), **changes)


def _classify(runs: SweepRows, control: SweepRows) -> PhaseCell:
    if runs.error:
        return PhaseCell("inert" if runs.is_refused else "runaway", None)
    percent = 100 * float(np.median(runs.get_final("at_rails")))
    if is_runaway(runs):
        return PhaseCell("runaway", percent)
    is_inert = (runs.get_final("weights_sha256") == control.get_final("weights_sha256")).all()
    return PhaseCell("inert" if is_inert else "stable", percent)


def _predict_phases(
    settings: ResolvedSettings, panel: str, gains: Floats, ratios: Floats
) -> tuple[Flags, Flags]:
    """Return where the theory predicts runaway, and where inert, as [gain, ratio]."""
    gains, ratios = gains[:, None], ratios[None]
    periods = 1 / ratios if panel == PULSED_SIGN else settings.inhibit_every
    return predict_runaway(settings, gains, ratios, periods), predict_inert(settings, gains, ratios)


def measure_phases(context: StudyContext, design_set: DesignSet, result: Result) -> None:
    gains = sorted({*_GAINS, design_set.gain})
    ratios = sorted({*_RATIOS, design_set.settings.inhibition})
    panels = [*_PANELS, *design_set.designs.keys() & {USER_DESIGN}]
    cases = {
        (source, panel, gain, ratio): make_panel_case(
            design_set, source, panel, ratio, gain=gain, passes=context.passes
        )
        for source, panel, gain, ratio in product(context.sources, panels, gains, (0, *ratios))
    }
    seed_count = context.diagram_seed_count
    runs = context.run_grid("phases", cases, ["at_rails"], 2, seed_count, may_fail=True)
    square = context.sources[0]
    settings = {p: cases[square, p, gains[0], ratios[0]].build_settings().resolve() for p in panels}
    settings = {panel: value for panel, value in settings.items() if not value.firmware}
    diagrams: dict[tuple[Source, str], Diagram] = {
        (source, panel): {
            (gain, ratio): _classify(runs[source, panel, gain, ratio], runs[source, panel, gain, 0])
            for gain, ratio in product(gains, ratios)
        }
        for source, panel in product(context.sources, panels)
    }
    result.values["phase_diagram"] = [
        {"data": source.name, "arithmetic": panel, "gain": gain, "ratio": ratio} | cell._asdict()
        for (source, panel), diagram in diagrams.items()
        for (gain, ratio), cell in diagram.items()
    ]
    _judge_causes(diagrams, result)
    _judge_theory({panel: diagrams[square, panel] for panel in settings}, settings, result)
    for source, kind in zip(context.sources, ("square", "speech"), strict=True):
        title = f"Phases on the {source.name} after {context.passes:,} presentations. Numbers are "
        title += f"weights at the rails, % (median of {seed_count} seeds)"
        figure = _plot(title, {p: diagrams[source, p] for p in panels}, settings, design_set)
        result.add_figure(figure, name=f"phases-{kind}")


def _judge_causes(diagrams: dict[tuple[Source, str], Diagram], result: Result) -> None:
    """Judge the paper's claim that 8-bit arithmetic makes inhibition unstable."""
    records, added_counts, tested_counts = [], Counter[str](), Counter[str]()
    for (source, panel), diagram in diagrams.items():
        phases = [
            cell.phase
            for key, cell in diagram.items()
            if diagrams[source, "float"][key].phase == "stable"
            and cell.at_rails_percent is not None
        ]
        added_counts[panel] += phases.count("runaway")
        tested_counts[panel] += len(phases)
        counts = Counter(cell.phase for cell in diagram.values())
        record: Values = {"data": source.name, "arithmetic": panel}
        record |= {phase: counts[phase] for phase in _COLOURS}
        records.append(record | {"runaway_where_float_is_stable": phases.count("runaway")})
    result.add_records("phases, in settings of gain and ratio", records)
    for panel in (name for name in (*_CANDIDATE_CAUSES, USER_DESIGN) if name in added_counts):
        evidence = f"it runs away at {added_counts[panel]} of the {tested_counts[panel]} settings "
        evidence += "of data, gain and ratio that it accepts and at which float is stable"
        outcome = summarise_grid(added_counts[panel], tested_counts[panel])
        add_verdict(result, f"{panel}: 8 bits make inhibition unstable", outcome, evidence)


def _get_axes(diagram: Diagram) -> tuple[Floats, Floats]:
    gains, ratios = np.array(list(diagram)).T
    return np.unique(gains), np.unique(ratios)


def _judge_theory(
    diagrams: dict[str, Diagram], settings: dict[str, ResolvedSettings], result: Result
) -> None:
    pairs = Counter[tuple[str, str]]()
    for panel, diagram in diagrams.items():
        flags = _predict_phases(settings[panel], panel, *_get_axes(diagram))
        predicted = np.select(flags[::-1], ["inert", "runaway"], "stable").ravel()
        pairs.update(zip(predicted, (cell.phase for cell in diagram.values()), strict=True))
    agreeing = sum(pairs[phase, phase] for phase in _COLOURS)
    evidence = f"it gives the phase of {agreeing} of {pairs.total()} cells, and the claim needs "
    evidence += (
        f"{_MIN_AGREEMENT:.0%}; {pairs['stable', 'runaway']} cells that it calls stable run "
    )
    evidence += f"away, and {pairs['runaway', 'stable']} that it calls runaway are stable"
    outcome = "supported" if agreeing >= _MIN_AGREEMENT * pairs.total() else "contradicted"
    add_verdict(result, "square: the theory predicts the phases", outcome, evidence)


def _compute_edges(centres: Floats) -> Floats:
    """Return the cells' edges on a log scale."""
    padded = np.array([centres[0] / 2, *centres, centres[-1] * 2])
    return np.asarray(np.sqrt(padded[1:] * padded[:-1]))


def _draw_diagram(
    axis: Axes, panel: str, diagram: Diagram, settings: ResolvedSettings | None
) -> None:
    gains, ratios = _get_axes(diagram)
    codes = np.reshape([list(_COLOURS).index(c.phase) for c in diagram.values()], (len(gains), -1))
    edges, colours = (_compute_edges(ratios), _compute_edges(gains)), list(_COLOURS.values())
    axis.pcolormesh(*edges, codes, cmap=ListedColormap(colours), vmin=0, vmax=len(colours) - 1)
    for (gain, ratio), (_, percent) in diagram.items():
        text = "x" if percent is None else f"{percent:.0f}"
        axis.text(ratio, gain, text, ha="center", va="center", fontsize=7, in_layout=False)
    if settings is not None:
        x, y = (np.geomspace(edge[0], edge[-1], _BOUNDARY_POINTS) for edge in edges)
        for flags, style in zip(_predict_phases(settings, panel, y, x), ("-", ":"), strict=True):
            if flags.any() and not flags.all():
                axis.contour(x, y, flags, [0.5], colors="black", linestyles=style, linewidths=1.3)
    axis.set(title=panel, xscale="log", yscale="log")
    axis.set_xticks(ratios, [f"{ratio:g}" for ratio in ratios], fontsize=8)
    axis.set_yticks(gains, [f"{gain:g}" for gain in gains], fontsize=8)
    axis.minorticks_off()


def _plot(
    title: str,
    diagrams: dict[str, Diagram],
    settings: dict[str, ResolvedSettings],
    design_set: DesignSet,
) -> Figure:
    rows = list(batched(diagrams, 4, strict=False))
    figure, axes = create_panels(len(rows), 4, (2.8, 2.3), title)
    marker: Values = {
        "marker": "o",
        "markersize": 15,
        "fillstyle": "none",
        "color": "0.2",
        "ls": "",
    }
    for axis, (panel, diagram) in zip(axes.flat, diagrams.items(), strict=False):
        _draw_diagram(axis, panel, diagram, settings.get(panel))
        axis.plot(design_set.settings.inhibition, design_set.gain, **marker)
    for axis in axes.flat[len(diagrams) :]:
        axis.remove()
    for axis in axes.flat[len(diagrams) - 4 : len(diagrams)]:
        axis.set_xlabel("inhibition ratio")
    figure.supylabel("gain", fontsize=10)
    handles = [
        *(Patch(color=colour, label=phase) for phase, colour in _COLOURS.items()),
        Line2D([], [], color="black", label="theory (square): runaway"),
        Line2D([], [], color="black", linestyle=":", label="theory: inert"),
        Line2D([], [], label="operating point", **marker),
        Patch(fc="none", label="x: refused or overflowed"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=7, frameon=False, fontsize=9)
    return figure
