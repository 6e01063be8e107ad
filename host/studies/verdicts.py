"""The statistical test behind every verdict, and the quantities that it is applied to."""

import numpy as np
from scipy.special import stdtrit

from neuralrack._util.arrays import Floats

from ..reports.formatting import format_number
from ..reports.result import Result
from .context import SweepRows

ORDERED_FRACTION = 0.9  # a map is ordered from this fraction of a well-trained map's `ordering`


def add_verdict(result: Result, claim: str, outcome: str, evidence: str) -> None:
    verdict = {"claim": claim, "outcome": outcome, "evidence": evidence}
    result.values.setdefault("verdicts", []).append(verdict)


def summarise_grid(holding_count: int, setting_count: int) -> str:
    """A finite grid cannot contradict a claim whose parameters are unknown."""
    if not holding_count:
        return "not reproduced"
    return "supported" if holding_count == setting_count else "supported in part"


def _compute_interval(values: Floats) -> tuple[float, float]:
    """Return the 95% t interval of the mean of `values`, one for each seed."""
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return values.mean() - margin, values.mean() + margin


def describe_interval(values: Floats) -> str:
    interval = " to ".join(map(format_number, _compute_interval(values)))
    mean = round(float(values.mean()), 12) + 0.0  # cancelling values give 0, not -1e-16 or -0
    return f"{format_number(mean)} (95% interval {interval}, {len(values)} seeds)"


def judge_interval(values: Floats, above: float, below: float) -> str:
    """Supported if the interval lies inside (`above`, `below`), and contradicted if outside."""
    low, high = _compute_interval(values)
    if above < low and high < below:
        return "supported"
    return "contradicted" if high < above or low > below else "unclear"


def evaluate_claim(
    result: Result,
    claim: str,
    quantity: str,
    values: Floats,
    above: float = -np.inf,
    below: float = np.inf,
) -> None:
    """Add a verdict on a claim about one stated setting. Other claims need a `ClaimGrid`."""
    bounds = {"above": above, "below": below}
    required = " and ".join(f"{side} {end:g}" for side, end in bounds.items() if np.isfinite(end))
    evidence = f"{quantity}: {describe_interval(values)}; the claim needs it {required}"
    add_verdict(result, claim, judge_interval(values, above, below), evidence)


def compute_percent_change(values: Floats, baseline: Floats) -> Floats:
    """Return each seed's change, in percent of the baseline's mean."""
    return np.asarray(100 * (values - baseline) / max(float(baseline.mean()), 1e-12))


def compute_ordering_times(runs: SweepRows, reference_ordering: float) -> tuple[Floats, int]:
    """Return each run's first ordered checkpoint (or its last), and how many runs get ordered."""
    ordered = runs.get_history("ordering") >= ORDERED_FRACTION * reference_ordering
    reached = ordered.any(axis=1)
    return runs.checkpoints[np.where(reached, ordered.argmax(axis=1), -1)], int(reached.sum())
