"""Statistics over seeds, and the selection of what a report has room for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neuralrack._util.arrays import Indices

from .formatting import MISSING

type MeanSd = dict[str, Any]  # with the keys "mean", "sd" and "values"


def compute_median_range(values: ArrayLike) -> dict[str, float]:
    low, median, high = np.quantile(np.asarray(values, float), [0, 0.5, 1]).tolist()
    return {"median": median, "low": low, "high": high}


def compute_mean_sd(values: Iterable[float]) -> MeanSd:
    """Return the mean and the sample standard deviation of the finite `values`."""
    array = np.array(list(values), np.float64)
    finite = array[np.isfinite(array)]
    mean = finite.mean() if len(finite) else np.nan
    return {"mean": mean, "sd": finite.std(ddof=1) if len(finite) > 1 else np.nan, "values": array}


def aggregate_trials(trials: Sequence[Mapping[str, float]]) -> dict[str, MeanSd]:
    return {name: compute_mean_sd(trial[name] for trial in trials) for name in trials[0]}


def format_mean_sd(statistic: MeanSd | None, decimals: int = 2, scale: float = 1) -> str:
    if statistic is None or np.isnan(statistic["mean"]):
        return MISSING
    values = (statistic[key] * scale for key in ("mean", "sd") if not np.isnan(statistic[key]))
    return " \N{PLUS-MINUS SIGN} ".join(f"{value:z,.{decimals}f}" for value in values)


def rank_by_count(counts: Indices) -> Indices:
    """Return the indices of the nonzero `counts`, in descending order of count."""
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


def sample_indices(count: int, max_count: int, seed: int = 0) -> Indices:
    """Draw up to `max_count` indices below `count`, without replacement."""
    return np.random.default_rng(seed).permutation(count)[:max_count]
