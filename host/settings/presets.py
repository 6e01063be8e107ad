"""The defaults that a preset supplies. docs/training.md tabulates them."""

from typing import NamedTuple

from neuralrack.machine.lattice import Lattice


class Preset(NamedTuple):
    rule: str
    search: str
    lateral: str
    min_passes: int


PRESETS = {
    "paper": Preset("sign", "cityblock", "bubble", 20_000),
    "accurate": Preset("proportional", "euclidean", "gaussian", 100_000),
}


def get_default_passes(preset: str, lattice: Lattice, row_count: int) -> int:
    return max(PRESETS[preset].min_passes, 50 * lattice.neuron_count, row_count)


def get_half_side(lattice: Lattice) -> float:
    return max(lattice.longest_side / 2, 1.0)


def get_default_radius(
    preset: str, lattice: Lattice, bubble: bool, row_count: int
) -> tuple[float, float]:
    """Return the first and last radius. `row_count` is 0 if it is unknown."""
    half_side = get_half_side(lattice)
    if lattice.longest_side <= 3 or lattice.neuron_count <= 9:
        return half_side, 0.5  # a radius of 1 would pull most neurons towards every vector
    if bubble:
        return half_side, 1.0
    if preset == "paper":
        return max(half_side, 2.0), 2.0
    if 0 < row_count < 3 * lattice.neuron_count:
        # The map can resolve single rows, so the last steps move the winner alone.
        return min(half_side, max(half_side / 2, 5.0)), 0.97
    # With many rows a neuron, a wider finish lowers the topographic error at little cost.
    return half_side, 1.2 if row_count >= 50 * lattice.neuron_count else 1.0
