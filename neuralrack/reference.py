"""The paper's algorithm in float64 NumPy. It shares no code with the engines."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ._util.arrays import Floats, Indices


class Algorithm(NamedTuple):
    positions: Floats  # of the neurons, (neurons, axes)
    metric: str = "euclidean"  # on the lattice
    period: Floats | None = None  # the sides of a torus
    rule: str = "sign"
    search: str = "cityblock"
    lateral: str | tuple[float, ...] = "bubble"
    search_batch: int = 1  # consecutive presentations that search the same, stale, weights


class Quantisation(NamedTuple):
    """The rack's arithmetic. Every value that it needs is exact in float64."""

    gain_bits: int = 16
    wrap: bool = False
    guard_bits: int = 0
    truncate: bool = False  # round towards zero, not down


class Neighbourhood(NamedTuple):
    radius: float
    gain: float
    inhibition: float = 0.0  # the magnitude of the negative gain beyond `radius`, over `gain`
    inhibition_radius: float = 0.0
    inhibits: bool = True  # False drops every negative gain


class Presentation(NamedTuple):
    vector: Floats  # NaN where an element is missing
    neighbourhood: Neighbourhood
    fraction: float = 0.0  # added before rounding down: 0, a half, or the dither


def _compute_distances(algorithm: Algorithm, winner: int) -> Floats:
    offsets = np.abs(algorithm.positions - algorithm.positions[winner])
    if algorithm.period is not None:
        offsets = np.minimum(offsets, algorithm.period - offsets)
    euclidean = algorithm.metric == "euclidean"
    lengths: Floats = np.sqrt((offsets**2).sum(axis=1)) if euclidean else offsets.sum(axis=1)
    return lengths.round(10)


def _compute_gains(
    lateral: str | tuple[float, ...], distances: Floats, extent: Neighbourhood
) -> Floats:
    """Return the paper's K for each neuron."""
    relative = distances / max(extent.radius, 1e-10)
    inside: Floats | float = 1.0
    outside = -extent.inhibition * (distances <= extent.inhibition_radius)
    if lateral == "gaussian":
        inside = np.exp(-2 * relative**2)
    elif lateral == "mexican-hat":
        ring_width = max(extent.inhibition_radius - extent.radius, 1e-10)
        inside = np.cos(np.pi / 2 * relative)
        outside = outside * np.sin(np.pi * (distances - extent.radius) / ring_width)
    elif not isinstance(lateral, str):
        inside = np.interp(relative, np.linspace(0, 1, len(lateral)), lateral)
    ratios = np.where(distances <= extent.radius, inside, outside).round(10)
    return extent.gain * (ratios if extent.inhibits else np.maximum(ratios, 0))


def train_weights(
    weights: Floats,
    algorithm: Algorithm,
    presentations: Iterable[Presentation],
    quantisation: Quantisation | None = None,
) -> Indices:
    """Train `weights` (neurons, order) in place, and return each presentation's winner.

    Without `quantisation` this is the baseline for 8-bit arithmetic: gains are exact, and
    weights have fractions and no bounds. With it, a weight's fraction is its guard bits.
    """

    @lru_cache(maxsize=2**22 // len(weights))
    def get_gains(winner: int, neighbourhood: Neighbourhood) -> Floats:
        return _compute_gains(
            algorithm.lateral, _compute_distances(algorithm, winner), neighbourhood
        )[:, None]

    step = 1.0 if quantisation is None else 0.5**quantisation.guard_bits
    magnitude = np.square if algorithm.search == "euclidean" else np.abs
    winners = []

    def subtract_weights(vector: Floats, weights: Floats) -> Floats:
        differences = vector - (weights if quantisation is None else np.floor(weights))
        differences[:, np.isnan(vector)] = 0
        return differences

    for index, (vector, neighbourhood, fraction) in enumerate(presentations):
        searched = differences = subtract_weights(vector, weights)
        if algorithm.search_batch > 1:
            if index % algorithm.search_batch == 0:
                stale_weights = weights.copy()
            searched = subtract_weights(vector, stale_weights)
        winner = int(magnitude(searched).sum(axis=1).argmin())
        winners.append(winner)
        gains = get_gains(winner, neighbourhood)

        if algorithm.rule == "sign":
            weights += step * np.sign(gains) * np.sign(differences)  # equation 2
        elif quantisation is None:
            weights += gains * differences  # equation 1
        else:
            unit_gain = 2.0 ** (quantisation.gain_bits - 1)
            gains = np.clip(np.rint(gains * unit_gain), -unit_gain, unit_gain - 1) / unit_gain
            products = gains * differences / step
            rounded = np.trunc(products) if quantisation.truncate else np.floor(products + fraction)
            weights += step * rounded

        if quantisation is not None:
            weights[:] = weights % 256 if quantisation.wrap else np.clip(weights, 0, 256 - step)
    return np.array(winners, np.int64)
