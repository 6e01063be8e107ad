"""The stable designs, ranked by their cost."""

from collections.abc import Mapping

from neuralrack.rtl.cells import count_logic_cells

from ..controller.controller import build_layout
from ..instruments.rack import build_rom
from ..reports.result import Result, Values
from ..settings import ResolvedSettings
from .context import StudyContext, SweepRows
from .designs import USER_DESIGN, DesignSet
from .drift import NO_EFFECT, REPELS
from .phases import RUNAWAY_PERCENT, is_wrapping
from .verdicts import add_verdict

# Slow divergence looks stable in a short run, and slow convergence unstable. So a design with few
# saturated weights in every seed is a candidate, and is evaluated on a longer run.
_STABLE_PERCENT, _LONG_RUN_FACTOR = 1, 10


def compute_cost(settings: ResolvedSettings, order: int, runs: SweepRows) -> dict[str, int]:
    """Return a design's costs, which are its table's columns. They rank it in this order."""
    layout = build_layout(settings, order, masked=False)
    return {
        "logic_cells": count_logic_cells(build_rom(settings)),
        "neuron_bytes": layout.neuron_bytes + layout.gain_bytes,
        "clocks_each": runs.compute_clocks_per_presentation(),
    }


def is_stable(runs: SweepRows, percent: float) -> bool:
    """Test for at most `percent` saturated weights, and no wrap in the last interval."""
    return bool(100 * runs.get_final("at_rails").max() <= percent and not is_wrapping(runs).any())


def select_cheapest(
    context: StudyContext,
    design_set: DesignSet,
    runs: Mapping[str, SweepRows],
    effects: Mapping[str, str],
    result: Result,
) -> str | None:
    """Return the cheapest stable design in which inhibition repels. `runs` are by design."""
    speech, passes = context.sources[1], _LONG_RUN_FACTOR * context.passes
    candidates = [design for design in runs if is_stable(runs[design], RUNAWAY_PERCENT)]
    cases = [design_set.make_case(s, d, passes=passes) for s in context.sources for d in candidates]
    long_runs = context.run_stage("long runs", cases, ["at_rails"], 2) if cases else SweepRows([])
    records, costs = {}, {}
    for design, short_runs in runs.items():
        last_runs = long_runs.select(name=design) if design in candidates else short_runs
        stable, effect = is_stable(last_runs, _STABLE_PERCENT), effects.get(design, NO_EFFECT)
        settings, speech_runs = (
            design_set.resolve_design(design),
            short_runs.select(data=speech.name),
        )
        cost = compute_cost(settings, speech.table.shape[1], speech_runs)
        record: Values = {"arithmetic": design, "effect": effect, "inhibits": effect != NO_EFFECT}
        records[design] = record | {"stable": stable} | cost
        if stable and effect == REPELS:
            costs[design] = tuple(cost.values())
        if design == USER_DESIGN:
            evidence = (
                f"up to {last_runs.get_final('at_rails').max():.1%} of the weights are at the "
                f"rails after {last_runs.checkpoints[-1]:,} presentations, and "
                f"{is_wrapping(last_runs).sum()} runs are still wrapping; the claim needs at most "
                f"{_STABLE_PERCENT}% after {passes:,}, and no wrapping"
            )
            outcome = "supported" if stable else "contradicted"
            add_verdict(result, f"{design} is stable", outcome, evidence)
    best = min(costs, key=costs.__getitem__, default=None)
    result.add_records(f"stability, and cost on the {speech.name}", list(records.values()))
    result.values["cheapest_stable_design"] = records[best] if best else None
    return best
