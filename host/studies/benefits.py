"""The benefits that the paper claims for inhibition, against two controls without it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from neuralrack._util.arrays import Floats

from ..reports.result import Result, Values
from ..reports.statistics import compute_median_range
from ..sweeps.plan import Case
from ..sweeps.sources import Source, ring
from .claims import Claim, ClaimGrid
from .context import RING_NEURONS, SIDE, StudyContext, make_log_checkpoints
from .designs import PAPER_RADII, USER_DESIGN, DesignSet, remove_inhibition, scale_radii
from .phases import is_runaway
from .verdicts import compute_percent_change, evaluate_claim

_GAINS = (0.02, 0.05, 0.2)
_RATIOS = (0.003, 0.01, 0.03)
# Excitation and inhibition, as fractions of the array's side.
_RADII = {"1/8, 1/2 (paper)": PAPER_RADII, "3/32, 1/4": (3 / 32, 1 / 4), "1/4, 3/4": (1 / 4, 3 / 4)}
_LATERALS = ("bubble", "mexican-hat")
_THOROUGH_GAINS, _THOROUGH_LATERALS = (0.01, 0.1), ("gaussian",)
_LENGTH_FACTORS = (0.25, 1, 5)
_MEASURES = ("ordering", "quantisation_error", "at_rails")
# By the name of each one's picture.
_CLAIMS = {
    "ordering": Claim("inhibition speeds up ordering", "rise in mean ordering, points", "above", 0),
    "benefits": Claim(
        "inhibition improves convergence at a fixed radius", "change in error, %", "below", 0
    ),
    "radius": Claim(
        "with inhibition the radius need not fall",
        "loss of error or ordering against a falling radius, %",
        "below",
        5,
    ),
}


class Comparison(NamedTuple):
    quantities: dict[str, Floats]  # for each of `_CLAIMS`, a value for each seed
    is_runaway: bool


def _compare_with_controls[Key](
    context: StudyContext, cases: Mapping[Key, Case], lengths: Sequence[int], seed_count: int
) -> dict[tuple[Key, int], Comparison]:
    """Run each case, the same without inhibition, and a falling radius for each of `lengths`."""
    curves, falling = {}, {}
    for key, case in cases.items():
        values = {**case.values, "passes": lengths[-1]}
        control = remove_inhibition(values)
        del control["inhibition_radius"]
        curves[key, True] = replace(case, values=values)
        curves[key, False] = replace(case, values=control)
        radius = case.build_settings().resolve().geometry.longest_side / 2, 1
        for length in lengths:
            changes = {"radius": radius, "decay": "linear", "passes": length}
            falling[key, length] = replace(case, values=control | changes)
    times = [*make_log_checkpoints(lengths[-1] // 1000 + 1, lengths[-1], 14), *lengths]
    runs = context.run_grid("benefits", curves, _MEASURES, times, seed_count, may_fail=True)
    ends = context.run_grid("falling radius", falling, _MEASURES, 1, seed_count)
    comparisons = {}
    for key, length in product(cases, lengths):
        if runs[key, True].error:
            overflowed = dict.fromkeys(_CLAIMS, np.full(seed_count, np.nan))
            comparisons[key, length] = Comparison(overflowed, True)
            continue
        inhibited, fixed = (runs[key, inhibits].stop_at(length) for inhibits in (True, False))
        error, ordering = (inhibited.get_final(m) for m in ("quantisation_error", "ordering"))
        # A small radius alone gives a low error, but a twisted map.
        losses = (
            compute_percent_change(error, ends[key, length].get_final("quantisation_error")),
            -compute_percent_change(ordering, ends[key, length].get_final("ordering")),
        )
        quantities = {
            # Many maps never order at a fixed radius, so a time to order would hide differences.
            "ordering": 100
            * (inhibited.get_history("ordering") - fixed.get_history("ordering")).mean(axis=1),
            "benefits": compute_percent_change(error, fixed.get_final("quantisation_error")),
            "radius": max(losses, key=lambda loss: float(loss.mean())),
        }
        comparisons[key, length] = Comparison(quantities, is_runaway(inhibited))
    return comparisons


def _list_lengths(context: StudyContext) -> list[int]:
    return [round(factor * context.passes) for factor in _LENGTH_FACTORS]


def judge_paper_claims(context: StudyContext, result: Result) -> None:
    """Judge the claims in float, as the paper made them, whatever the user's options."""
    grids = {name: ClaimGrid("lateral", "radii", "presentations") for name in _CLAIMS}
    gains = sorted(_GAINS + (_THOROUGH_GAINS if context.thorough else ()))
    laterals = _LATERALS + (_THOROUGH_LATERALS if context.thorough else ())
    design_set, lengths, (square, speech) = DesignSet(), _list_lengths(context), context.sources
    shapes: dict[Source, tuple[int, ...]] = {ring(): (RING_NEURONS,)}
    for source, shape in (shapes | dict.fromkeys((square, speech), (SIDE, SIDE))).items():
        cases = {}
        for lateral, name, gain, ratio in product(laterals, _RADII, gains, _RATIOS):
            values: Values = {"shape": shape, "lateral": lateral, "gain": gain, "inhibition": ratio}
            values |= scale_radii(_RADII[name], shape[0])
            cases[lateral, name, gain, ratio] = design_set.make_case(source, "float", **values)
        # A run on speech takes five times as long as one on 2-D data.
        seed_count = context.seed_count * (1 if source is speech and not context.thorough else 2)
        comparisons = _compare_with_controls(context, cases, lengths, seed_count)
        for ((lateral, name, gain, ratio), length), comparison in comparisons.items():
            cell = {"gain": gain, "ratio": ratio, "lateral": lateral, "radii": name}
            cell["presentations"] = length
            for key, sample in comparison.quantities.items():
                grids[key].add_cell(_CLAIMS[key], source.name, cell, sample, comparison.is_runaway)
    for name, grid in grids.items():
        grid.report(result, name)


def measure_design_benefits(
    context: StudyContext, design_set: DesignSet, designs: Sequence[str], result: Result
) -> None:
    """Tabulate the same quantities for `designs` at the operating point."""
    cases = {(s.name, d): design_set.make_case(s, d) for s in context.sources for d in designs}
    lengths, records = _list_lengths(context)[-1:], []
    comparisons = _compare_with_controls(context, cases, lengths, 2 * context.seed_count)
    for ((data, design), _), (quantities, _) in comparisons.items():
        columns = ("ordering_rise_points", "error_change_percent", "loss_to_falling_radius_percent")
        medians = dict(zip(columns, map(compute_median_range, quantities.values()), strict=True))
        records.append({"data": data, "arithmetic": design} | medians)
        if design == USER_DESIGN:
            text, quantity, _, bound = _CLAIMS["benefits"]
            claim = f"{design}, {data}: {text}"
            evaluate_claim(result, claim, quantity, quantities["benefits"], below=bound)
    result.add_records("benefits", records)
