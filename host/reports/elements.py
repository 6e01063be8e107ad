"""Selecting the elements that a picture or a page has room for."""

import numpy as np

from neuralrack._util.arrays import Indices

from ..run import Run
from .statistics import sample_indices

_MAX_NEURONS = 1024
_MAX_CANDIDATES = 2048
_REDUNDANT_WEIGHT = 0.1  # of the variance that the selected elements already explain


def select_informative_elements(run: Run, max_count: int) -> Indices:
    """Return up to `max_count` elements that vary most over the map, in ascending order.

    Variance is measured in byte levels, as the search sees it. It is discounted where the elements
    selected earlier explain it, so that adjacent pixels or bands do not fill every panel. Constant
    elements are omitted, unless all are constant.
    """
    weights = run.exact_weights
    varying = np.flatnonzero(weights.max(axis=0) > weights.min(axis=0))
    if len(varying) <= max_count:
        return varying if len(varying) else np.arange(min(max_count, weights.shape[1]))
    sample = weights[sample_indices(len(weights), _MAX_NEURONS)]
    # In batches, because a float copy of a wide map is large.
    batches = np.split(varying, range(_MAX_CANDIDATES, len(varying), _MAX_CANDIDATES))
    variances = np.concatenate([sample[:, batch].var(axis=0) for batch in batches])
    candidates = varying[np.argsort(-variances, kind="stable")[:_MAX_CANDIDATES]]
    residuals = sample[:, candidates] - sample[:, candidates].mean(axis=0)
    base_scores = _REDUNDANT_WEIGHT * (residuals**2).sum(axis=0)
    for _ in range(max_count):  # Gram-Schmidt with column pivoting
        best = (base_scores + (residuals**2).sum(axis=0)).argmax()
        base_scores[best] = -np.inf
        if (norm := np.linalg.norm(residuals[:, best])) > 1e-6:
            direction = residuals[:, best] / norm
            residuals -= np.outer(direction, direction @ residuals)
    return np.sort(candidates[np.isinf(base_scores)])


def is_level(run: Run, element: int) -> bool:
    """Return whether `element` is a category's level, whose weight is a share of rows."""
    return any(span.start <= element < span.stop for span in run.schema.category_slices.values())
