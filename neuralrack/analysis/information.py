"""Mutual information between winners and a label, such as the speaker or the phone."""

from typing import NamedTuple

import numpy as np

from .._util.arrays import Indices
from ..errors import InputError

_SHUFFLE_COUNT = 5


class Information(NamedTuple):
    """The result of `mutual_information`.

    Attributes
    ----------
    bits : float
        The mutual information above chance.
    share : float
        `bits` as a fraction of its maximum: 0 is chance, and 1 determines the label.
    """

    bits: float
    share: float


def _compute_entropy(codes: Indices) -> float:
    probabilities = np.unique(codes, return_counts=True)[1] / len(codes)
    return float(-(probabilities * np.log2(probabilities)).sum())


def mutual_information(
    winners: Indices, labels: Indices, given: Indices | None = None
) -> Information:
    """Estimate the mutual information of winners and labels, corrected for chance.

    The plug-in estimate is biased upwards when a neuron wins few vectors, so its mean over
    shuffled labels is subtracted.

    Parameters
    ----------
    winners, labels : ndarray of int, shape (rows,)
        Indices from 0.
    given : ndarray of int, shape (rows,), optional
        A second label to condition on.

    Returns
    -------
    Information
    """
    given = np.zeros(len(labels), np.int64) if given is None else given
    if len(set(lengths := (len(winners), len(labels), len(given)))) > 1 or not len(winners):
        raise InputError(f"winners, labels and given need one non-zero length, got {lengths}")
    conditions = np.unique(given * (winners.max() + 1) + winners, return_inverse=True)[1]
    offsets, condition_entropy = conditions * (labels.max() + 1), _compute_entropy(conditions)

    def compute_conditional_entropy(codes: Indices) -> float:
        return _compute_entropy(offsets + codes) - condition_entropy

    rng, group_order = np.random.default_rng(0), np.argsort(given, kind="stable")
    shuffled, chance_entropy = np.empty_like(labels), 0.0
    for _ in range(_SHUFFLE_COUNT):
        shuffled[group_order] = labels[np.argsort(given + rng.random(len(given)))]
        chance_entropy += compute_conditional_entropy(shuffled) / _SHUFFLE_COUNT
    bits = chance_entropy - compute_conditional_entropy(labels)
    return Information(bits, bits / chance_entropy if chance_entropy > 1e-9 else np.nan)
