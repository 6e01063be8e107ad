"""The causes of inhibition's instability in 8 bits, the stable designs, and its benefits."""

import numpy as np
from matplotlib.figure import Figure

from neuralrack import InputError
from neuralrack._util.arrays import Floats
from neuralrack.machine.lattice import Lattice

from ..reports.plots import create_panels
from ..reports.result import Result, Values
from ..reports.statistics import compute_median_range
from ..sweeps.sources import Source
from . import benefits, drift, phases, precision, ranking, stability
from .context import StudyContext, SweepRows, make_log_checkpoints
from .designs import PLOTTED_DESIGNS, USER_DESIGN, DesignSet
from .plots import add_legend, draw_band, draw_mesh

_MEASURES = ("at_rails", "quantisation_error", "topographic_error")


def run_study(context: StudyContext) -> Result:
    result, design_set = Result(), DesignSet(context.options)
    runs = _compare_designs(context, design_set, result)
    inhibiting = [design for design in runs if "no inhibition" not in design]
    effects = drift.measure_drift(context, design_set, inhibiting, result)
    del runs["float"]
    cheapest = ranking.select_cheapest(context, design_set, runs, effects, result)
    phases.measure_phases(context, design_set, result)
    stability.measure_stability(context, design_set, result)
    precision.measure_precision(context, design_set, result)
    if designs := [design for design in runs if design in (cheapest, USER_DESIGN)]:
        benefits.measure_design_benefits(context, design_set, designs, result)
    benefits.judge_paper_claims(context, result)
    return result


def _compare_designs(
    context: StudyContext, design_set: DesignSet, result: Result
) -> dict[str, SweepRows]:
    """Run every design at the operating point, and return the rows of those that can run."""
    names, passes = design_set.designs, context.passes
    cases = [
        design_set.make_case(s, name, passes=passes) for s in context.sources for name in names
    ]
    times = make_log_checkpoints(10, passes, 12)
    runs = context.run_stage(
        "arithmetics", cases, _MEASURES, times, keep_weights=True, may_fail=True
    )
    errors = {name: error for name in names if (error := runs.select(name=name).error)}
    for name in ("float", USER_DESIGN):
        if name in errors:
            raise InputError(f"{name}: {errors[name]}")
    designs = [name for name in names if name not in errors]
    plotted = [name for name in (*PLOTTED_DESIGNS, USER_DESIGN) if name in designs]
    result.values["refused"] = errors
    for source, kind in zip(context.sources, ("square", "speech"), strict=True):
        rows = runs.select(data=source.name)
        result.add_records(f"arithmetics on the {source.name}", _tabulate_designs(rows, designs))
        figure = _plot_maps(source, design_set.settings.geometry, rows, plotted)
        result.add_figure(figure, name=f"maps-{kind}")
    result.add_figure(_plot_curves(context, runs, plotted), name="curves")
    return {design: runs.select(name=design) for design in designs}


def _compute_float_gap(runs: SweepRows, design: str) -> Floats:
    """Return the mean distance from the same seed's clipped float weights, as [seed, time]."""
    reference = np.clip(runs.select(name="float").get_history("weights"), 0, 255)
    weights = np.clip(runs.select(name=design).get_history("weights"), 0, 255)
    return np.asarray(np.abs(weights - reference).mean(axis=(2, 3)))


def _tabulate_designs(runs: SweepRows, designs: list[str]) -> list[Values]:
    records = []
    for design in designs:
        rows = runs.select(name=design)
        record: Values = {
            "arithmetic": design,
            "at_rails_percent": compute_median_range(100 * rows.get_final("at_rails")),
            "from_float": np.median(_compute_float_gap(runs, design)[:, -1]),
            **rows.summarise_final("quantisation_error"),
            "topographic_error": np.median(rows.get_final("topographic_error")),
        }
        for counter in ("saturations", "wraps", "rounded_to_nothing"):
            record[counter] = (
                None if design == "float" else round(np.median(rows.get_final(counter)))
            )
        records.append(record)
    return records


def _plot_maps(source: Source, lattice: Lattice, runs: SweepRows, designs: list[str]) -> Figure:
    title = f"The same presentations of the {source.name} in each arithmetic (red: at a rail)"
    times = runs.select(name="float").checkpoints
    indices = sorted({len(times) // 2, 3 * len(times) // 4, len(times) - 1})
    figure, axes = create_panels(len(indices), len(designs), (1.6, 1.65), title)
    for design, column in zip(designs, axes.T, strict=True):
        history = runs.select(name=design).get_history("weights")[0]
        column[0].set_title(design, fontsize=10)
        for index, axis in zip(indices, column, strict=True):
            draw_mesh(axis, source, lattice, history[index])
    for index, axis in zip(indices, axes[:, 0], strict=True):
        axis.set_ylabel(f"after {times[index]:,}")
    return figure


def _plot_curves(context: StudyContext, runs: SweepRows, designs: list[str]) -> Figure:
    title = f"Median and quartiles of {context.seed_count} seeds"
    figure, axes = create_panels(2, 4, (3.2, 2.7), title, sharex=True)
    for source, row in zip(context.sources, axes, strict=True):
        all_designs = runs.select(data=source.name)
        for design in designs:
            rows = all_designs.select(name=design)
            curves = {
                "mean gap from float, levels": _compute_float_gap(all_designs, design),
                "weights at the rails, %": 100 * rows.get_history("at_rails"),
                "quantisation error": rows.get_history("quantisation_error"),
                "topographic error": rows.get_history("topographic_error"),
            }
            for axis, (label, values) in zip(row, curves.items(), strict=True):
                draw_band(axis, rows.checkpoints, values, design)
                axis.set(title=source.name, ylabel=label)
    axes[0, 0].set_xscale("log")
    for axis in axes[-1]:
        axis.set_xlabel("presentations")
    add_legend(figure, len(designs))
    return figure
