"""Lateral functions: the fraction of the gain at each distance from the winner."""

from collections.abc import Callable

import numpy as np

from neuralrack._util.arrays import Floats
from neuralrack.machine.lattice import DECIMALS

from ..settings import Lateral

# Functions of distance / radius, from 0 to 1.
_EXCITATIONS: dict[str, Callable[[Floats], Floats]] = {
    "bubble": np.ones_like,
    "gaussian": lambda relative: np.exp(-2 * relative**2),  # the deviation is half the radius
    "mexican-hat": lambda relative: np.cos(np.pi / 2 * relative),
}
_EPSILON = 10.0**-DECIMALS


def compute_gain_ratios(
    lateral: Lateral, distances: Floats, radii: Floats, inhibition: float, inhibition_radius: float
) -> Floats:
    """Return the fraction of the gain, [radius, distance]."""
    radii = radii[:, None]
    relative = np.minimum(distances, radii) / np.maximum(radii, _EPSILON)
    if isinstance(lateral, str):
        inside = _EXCITATIONS[lateral](relative)
    else:
        inside = np.interp(relative, np.linspace(0, 1, len(lateral)), lateral)
    outside = -inhibition * (distances <= inhibition_radius)
    if lateral == "mexican-hat":
        beyond_radius = np.minimum(distances, inhibition_radius) - radii
        outside = outside * np.sin(
            np.pi * beyond_radius / np.maximum(inhibition_radius - radii, _EPSILON)
        )
    return np.where(distances <= radii, inside, outside).round(DECIMALS)


def get_min_gain_ratio(lateral: Lateral) -> float:
    """Return the smallest ratio that must not be quantised to 0, ignoring zero crossings."""
    if isinstance(lateral, str):
        return float(np.exp(-2)) if lateral == "gaussian" else 1.0
    return min(abs(ratio) for ratio in lateral if ratio)
