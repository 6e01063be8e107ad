"""The effect of dead cards, stuck memory bits and bus errors. Each seed draws new faults."""

import numpy as np

from neuralrack._util.arrays import Floats
from neuralrack.machine.lattice import Lattice

from ..reports.plots import create_panels
from ..reports.result import Result
from ..sweeps.plan import Case
from .context import SIDE, StudyContext, SweepRows
from .plots import add_legend, draw_band, draw_mesh
from .verdicts import compute_percent_change, evaluate_claim

_LEVELS: dict[str, tuple[float, ...]] = {
    "dead_cards": (1, 3, 10),
    "stuck_bit_rate": (1e-4, 1e-3, 1e-2),
    "bus_error_rate": (1e-4, 1e-3, 1e-2),
}
_MEASURES = ("quantisation_error", "topographic_error")
_MAX_NEGLIGIBLE_RISE = 5  # % of quantisation error, or points of topographic error


def _make_cases(context: StudyContext) -> list[Case]:
    shared = {"shape": (SIDE, SIDE), "passes": context.passes}
    cases = []
    for source in context.sources:
        cases.append(Case(source, shared, {"fault": "none", "level": 0}))
        for fault, levels in _LEVELS.items():
            for level in levels:
                faults = {fault: ["random"] * int(level) if fault == "dead_cards" else level}
                labels = {"fault": fault, "level": level}
                cases.append(Case(source, shared | {"faults": faults}, labels))
    return cases


def _compare_errors(faulty: SweepRows, fault_free: SweepRows) -> dict[str, Floats]:
    """Return each seed's rise in the errors over the same run without faults."""
    quantisation, topographic = ((faulty.get_final(m), fault_free.get_final(m)) for m in _MEASURES)
    return {
        "rise in quantisation error, %": compute_percent_change(*quantisation),
        "rise in topographic error, points": 100 * np.subtract(*topographic),
    }


def run_study(context: StudyContext) -> Result:
    runs = context.run_stage("faults", _make_cases(context), _MEASURES, keep_weights=True)
    title = "What faults add to a map's errors"
    curves, axes = create_panels(2, len(_LEVELS), title=title, sharey="row")
    result, records = Result(), []
    result.add_figure(curves, name="errors")
    for source in context.sources:
        source_runs = runs.select(data=source.name)
        fault_free = source_runs.select(fault="none")
        for fault, level in dict.fromkeys((row["fault"], row["level"]) for row in runs.rows):
            rows = source_runs.select(fault=fault, level=level)
            lost = round(np.median([row.get("lost_presentations", 0) for row in rows.rows]))
            labels = {"data": source.name, "fault": fault, "level": level}
            records.append(labels | rows.summarise_final(*_MEASURES) | {"lost_presentations": lost})
        for (fault, levels), column in zip(_LEVELS.items(), axes.T, strict=True):
            faulty = (source_runs.select(fault=fault, level=level) for level in levels)
            rises = [_compare_errors(rows, fault_free) for rows in faulty]
            label = fault.replace("_", " ")
            for axis, quantity in zip(column, rises[0], strict=True):
                values = np.column_stack([rise[quantity] for rise in rises])
                draw_band(axis, np.array(levels), values, source.name, marker="o")
                axis.set(xscale="log", xlabel=label, ylabel=quantity)
                axis.set_xticks(levels, [f"{level:g}" for level in levels])
                axis.minorticks_off()
                claim = f"{source.name}: with {label} at {levels[0]:g} the map barely degrades"
                evaluate_claim(result, claim, quantity, values[:, 0], below=_MAX_NEGLIGIBLE_RISE)
    add_legend(curves)

    square = context.sources[0]
    title = "Maps of the square, first seed; a red neuron is on a rail"
    maps, (row,) = create_panels(1, 1 + len(_LEVELS), (3, 3), title)
    result.add_figure(maps, name="maps")
    plotted = {"none": 0.0} | {fault: levels[1] for fault, levels in _LEVELS.items()}
    for axis, (fault, level) in zip(row, plotted.items(), strict=True):
        weights = runs.select(data=square.name, fault=fault, level=level).get_final("weights")[0]
        draw_mesh(axis, square, Lattice((SIDE, SIDE)), weights.astype(float))
        axis.set_title(f"{fault.replace('_', ' ')} {level:g}" if level else "no fault")
    result.add_records("faults", records)
    return result
