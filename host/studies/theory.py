"""The mean drift of a weight in each arithmetic, for inputs that are uniform over the square.

docs/laboratory.md derives the formulas. None has a fitted constant.
"""

import numpy as np
from numpy.typing import ArrayLike

from neuralrack._util.arrays import Flags, Floats

from ..controller.lateral import compute_gain_ratios
from ..settings import ResolvedSettings
from ..sweeps.sources import SQUARE_HIGH, SQUARE_LOW

LEVELS = np.arange(SQUARE_LOW, SQUARE_HIGH + 1.0)


def predict_moves(settings: ResolvedSettings, gains: ArrayLike, differences: ArrayLike) -> Floats:
    """Return a weight's mean change, in levels, for these gains and inputs minus weights."""
    gains, step = np.asarray(gains), 1.0 if settings.is_float else 0.5**settings.guard_bits
    if settings.rule == "sign":
        return np.asarray(step * np.sign(gains) * np.sign(differences))
    if settings.is_float:
        return np.asarray(gains * differences)
    unit_gain = 1 << settings.gain_bits - 1
    products = (
        np.minimum(np.rint(gains * unit_gain), unit_gain - 1) / unit_gain * differences / step
    )
    if settings.rounding == "dither":
        return np.asarray(step * products)
    if settings.rounding == "truncate":
        return np.asarray(step * np.trunc(products))
    return np.asarray(step * np.floor(products + (settings.rounding == "nearest") / 2))


def predict_drift(settings: ResolvedSettings, weights: Floats, gain: float) -> Floats:
    """Return the mean change of `weights` in one update with `gain`, negative for inhibition."""
    return np.asarray(predict_moves(settings, gain, LEVELS - weights[..., None]).mean(axis=-1))


def predict_inert(settings: ResolvedSettings, gains: Floats, ratios: Floats) -> Flags:
    """Flag where inhibition rounds to nothing, even for a weight on a rail."""
    extremes = np.array([SQUARE_LOW - 255, SQUARE_HIGH])
    return np.asarray(~predict_moves(settings, -(gains * ratios)[..., None], extremes).any(axis=-1))


def predict_runaway(
    settings: ResolvedSettings, gains: Floats, ratios: Floats, periods: Floats | int
) -> Flags:
    """Flag where a neuron in the middle of the map's low edge drifts to 0 within the run.

    The map is taken to be ordered and uniform. The neuron is excited while it is inside the data.
    Outside, it and its neighbours win nothing, so it is only inhibited: at 1 presentation in
    `periods`. The arguments are broadcast together.
    """
    lattice, radius = settings.geometry, settings.radius[1]
    neuron = np.ravel_multi_index((0, *(side // 2 for side in lattice.shape[1:])), lattice.shape)
    distances = lattice.compute_distances_from(int(neuron))
    profile = compute_gain_ratios(
        settings.lateral, distances, np.array([radius]), 1.0, settings.inhibition_radius
    )[0]
    # [winner, level]: the probability of that winner, with that value in the first element.
    rows = (LEVELS - SQUARE_LOW) * lattice.shape[0] // len(LEVELS)
    probabilities = (lattice.coordinates[:, :1] == rows).astype(float)
    probabilities /= probabilities.sum()
    start = np.average(LEVELS, weights=probabilities[profile > 0].sum(axis=0))
    weights = np.arange(1, int(start) + 1)
    differences = np.arange(SQUARE_LOW - weights[-1], SQUARE_HIGH)

    drifts = np.zeros((*np.broadcast(gains, ratios).shape, len(weights)))
    for value, is_outer in np.unique(np.column_stack([profile, distances > radius]), axis=0):
        is_ring = (profile == value) & ((distances > radius) == is_outer)
        histogram = np.zeros((len(differences), len(weights)))
        indices = LEVELS.astype(int)[:, None] - weights - differences[0]
        histogram[indices, weights - 1] = probabilities[is_ring].sum(axis=0)[:, None]
        ring_gains = value * gains * (ratios if is_outer else 1)
        drift = predict_moves(settings, ring_gains[..., None], differences) @ histogram
        drifts += (
            drift / np.asarray(periods)[..., None] if value < 0 else drift * (weights >= SQUARE_LOW)
        )
    return np.asarray((1 / np.maximum(-drifts, 1e-30)).sum(axis=-1) < settings.passes)
