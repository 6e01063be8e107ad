"""The paper's observation (a): city-block search serves as well as Euclidean."""

from itertools import product

import numpy as np

from neuralrack._util.arrays import Floats
from neuralrack.analysis import quantisation_error
from neuralrack.engines.floating.search import find_nearest_float
from neuralrack.machine.metrics import SEARCH_METRICS

from ..reports.plots import create_panels
from ..reports.result import Result
from ..reports.statistics import compute_median_range
from ..sweeps.plan import Case
from ..sweeps.sources import Source
from .claims import Claim, ClaimGrid
from .context import SIDE, StudyContext, SweepRows
from .plots import add_legend, draw_band
from .verdicts import compute_percent_change

_SHARED = {"shape": (SIDE, SIDE), "rule": "proportional", "decay": "linear"}
_RADII = ((8, 1), (8, 3))
_CLAIMS = (
    Claim("city-block search orders the map as well", "change in ordering, %", "above", -5),
    Claim("city-block search converges as well", "change in quantisation error, %", "below", 5),
    Claim("the two searches draw together", "rise in equal winners, points", "above", 0),
    Claim("on a trained map the two searches hardly differ", "equal winners, %", "above", 95),
)


def _compare_searches(source: Source, weights: Floats) -> tuple[float, float]:
    """Return the error under Euclidean search, and the percentage of equal winners."""
    weights = weights.astype(float)
    cityblock, euclidean = (
        find_nearest_float(weights, source.vectors, s, 1)[0] for s in SEARCH_METRICS
    )
    error = quantisation_error(source.table, weights, euclidean)
    return error, 100 * float(np.mean(cityblock == euclidean))


def _judge_claims(context: StudyContext, result: Result) -> None:
    variants, claims = context.list_variants(radius=_RADII), ClaimGrid("passes", "radius")
    cases = {
        (source, index, search): Case(source, _SHARED | variants[index] | {"search": search})
        for source, index, search in product(context.sources, range(len(variants)), SEARCH_METRICS)
    }
    seed_count, early = 2 * context.seed_count, [context.passes // 40]
    runs = context.run_grid("claims", cases, ["ordering"], early, seed_count, keep_weights=True)
    for source, (index, variant) in product(context.sources, enumerate(variants)):
        cityblock, euclidean = (runs[source, index, search] for search in SEARCH_METRICS)
        (errors, agreements), (baseline, _) = (
            _score_runs(source, r) for r in (cityblock, euclidean)
        )
        samples = (
            compute_percent_change(
                cityblock.get_final("ordering"), euclidean.get_final("ordering")
            ),
            compute_percent_change(errors[:, -1], baseline[:, -1]),
            agreements[:, -1] - agreements[:, 0],
            agreements[:, -1],
        )
        for claim, values in zip(_CLAIMS, samples, strict=True):
            claims.add_cell(claim, source.name, variant, values)
    claims.report(result)


def _score_runs(source: Source, runs: SweepRows) -> Floats:
    """Return `_compare_searches` as [error or agreement, seed, checkpoint]."""
    history = runs.get_history("weights")
    scores = [[_compare_searches(source, weights) for weights in run] for run in history]
    return np.moveaxis(np.array(scores), -1, 0)


def run_study(context: StudyContext) -> Result:
    shared = _SHARED | context.default_variant
    cases = [Case(data, shared | {"search": s}) for data in context.sources for s in SEARCH_METRICS]
    seed_count = 2 * context.seed_count
    runs = context.run_stage("searches", cases, ["ordering"], 10, seed_count, keep_weights=True)
    figure, axes = create_panels(2, 3, title="City-block against Euclidean search")
    result, records = Result(), []
    result.add_figure(figure, name="curves")
    for source, row in zip(context.sources, axes, strict=True):
        for search in SEARCH_METRICS:
            rows = runs.select(data=source.name, search=search)
            error, agreement = _score_runs(source, rows)
            curves = {
                "quantisation error": error,
                "ordering": rows.get_history("ordering"),
                "same winner by both searches, %": agreement,
            }
            for axis, (label, values) in zip(row, curves.items(), strict=True):
                draw_band(axis, rows.checkpoints, values, f"trained with {search} search")
                axis.set(title=source.name, xlabel="presentations", ylabel=label)
            records.append(
                {
                    "data": source.name,
                    "search": search,
                    "quantisation_error": compute_median_range(error[:, -1]),
                    "ordering": compute_median_range(rows.get_final("ordering")),
                    "same_winner_percent": compute_median_range(agreement[:, -1]),
                    "clocks_each": rows.compute_clocks_per_presentation(),
                }
            )
    add_legend(figure)
    result.add_records("searches", records)
    _judge_claims(context, result)
    return result
