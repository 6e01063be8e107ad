"""The paper's observation (d): the sign rule orders more slowly than the proportional one."""

from itertools import product

import numpy as np

from ..reports.plots import create_panels
from ..reports.result import Result, Values
from ..reports.statistics import compute_median_range
from ..settings import CHOICES
from ..sweeps.plan import Case
from .claims import Claim, ClaimGrid
from .context import SIDE, StudyContext, SweepRows, make_log_checkpoints
from .plots import add_legend, draw_band
from .verdicts import ORDERED_FRACTION, compute_ordering_times

# With a falling radius, the schedule would determine the ordering time instead of the rule.
_RADII = (4, 6, 8)
_GAINS = (0.005, 0.02, 0.05, 0.2)
_PLOTTED_RADIUS, _PLOTTED_GAIN = 6, 0.2
_CLAIM = Claim("the sign rule orders more slowly", "log2 of the ratio of times", "above", 0)


def run_study(context: StudyContext) -> Result:
    shared = {"shape": (SIDE, SIDE), "passes": context.passes}
    cases = {
        (source, radius, gain, rule): Case(
            source,
            shared | {"rule": rule, "radius": radius} | ({} if rule == "sign" else {"gain": gain}),
        )
        for source, radius, gain, rule in product(context.sources, _RADII, _GAINS, CHOICES["rule"])
    }
    checkpoints = make_log_checkpoints(10, context.passes, 40)
    runs = context.run_grid("rules", cases, ["ordering"], checkpoints, 4 * context.seed_count)
    title = f"Ordering at gain {_PLOTTED_GAIN} and a fixed radius of {_PLOTTED_RADIUS}"
    figure, (axes,) = create_panels(1, 2, title=title)
    result, records, claims = Result(), [], ClaimGrid("radius")
    result.add_figure(figure, name="curves")
    for source, radius, gain in product(context.sources, _RADII, _GAINS):
        by_rule = {rule: runs[source, radius, gain, rule] for rule in CHOICES["rule"]}
        reference = float(np.median([rows.get_final("ordering") for rows in by_rule.values()]))
        times = {rule: compute_ordering_times(rows, reference)[0] for rule, rows in by_rule.items()}
        ratio = np.log2(times["sign"] / times["proportional"])
        claims.add_cell(_CLAIM, source.name, {"gain": gain, "radius": radius}, ratio)
        if (radius, gain) == (_PLOTTED_RADIUS, _PLOTTED_GAIN):
            axis = axes[context.sources.index(source)]
            for rule, rows in by_rule.items():
                draw_band(axis, rows.checkpoints, rows.get_history("ordering"), rule)
                records.append({"data": source.name, "rule": rule} | _summarise(rows, reference))
            axis.axhline(ORDERED_FRACTION * reference, color="0.5", linestyle=":", label="ordered")
            axis.set(title=source.name, xlabel="presentations", ylabel="ordering", xscale="log")
    add_legend(figure)
    result.add_records("rules", records)
    claims.report(result)
    return result


def _summarise(rows: SweepRows, reference_ordering: float) -> Values:
    times, ordered_count = compute_ordering_times(rows, reference_ordering)
    return {
        "ordered": f"{ordered_count} of {len(times)}",
        "presentations_to_order": compute_median_range(times),
        "clocks_each": rows.compute_clocks_per_presentation(),
    }
