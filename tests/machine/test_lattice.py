"""Neighbourhoods and adjacency on each kind of lattice."""

import numpy as np
import pytest

from neuralrack import InputError
from neuralrack.machine.lattice import Lattice


def render_neighbourhood(lattice, winner, radius):
    mask = (lattice.compute_distances_from(winner) <= radius).reshape(lattice.shape)
    return ["".join(".#"[int(inside)] for inside in row) for row in mask]


@pytest.mark.parametrize(
    ("kind", "metric", "radius", "expected"),
    [
        ("rectangular", "euclidean", 1.41, "..... ..#.. .###. ..#.. ....."),
        ("rectangular", "euclidean", 1.42, "..... .###. .###. .###. ....."),
        ("rectangular", "euclidean", 2.30, ".###. ##### ##### ##### .###."),
        ("rectangular", "cityblock", 2.30, "..#.. .###. ##### .###. ..#.."),
        ("diamond", "cityblock", 1.00, "..#.. .##.. .###. .##.. ..#.."),
        ("hexagonal", "euclidean", 1.00, "..... .##.. .###. .##.. ....."),
        ("diamond", "euclidean", 0.75, "..... .##.. ..#.. .##.. ....."),
    ],
)
def test_neighbourhood_shape(kind, metric, radius, expected):
    assert render_neighbourhood(Lattice((5, 5), kind, metric), 12, radius) == expected.split()


def test_toroidal_neighbourhood_wraps_around():
    torus = Lattice((4, 5), toroidal=True)
    assert render_neighbourhood(torus, 0, 1) == ["##..#", "#....", ".....", "#...."]


@pytest.mark.parametrize(
    ("shape", "kind", "expected_count"),
    [
        ((5,), "rectangular", 2),
        ((5, 5), "rectangular", 8),
        ((5, 5, 5), "rectangular", 26),
        ((5, 5), "diamond", 8),
        ((5, 5), "hexagonal", 6),
    ],
)
def test_adjacent_neuron_count(shape, kind, expected_count):
    lattice = Lattice(shape, kind)
    neurons = np.arange(lattice.neuron_count)
    centre = np.full_like(neurons, lattice.neuron_count // 2)
    assert lattice.are_adjacent(neurons, centre).sum() == 1 + expected_count


@pytest.mark.parametrize("shape", [(), (2,) * 7, (0, 4), (2.5, 4), (True, 4), (1025, 1024), "4x4"])
def test_invalid_shape_is_rejected(shape):
    with pytest.raises(InputError, match="shape"):
        Lattice(shape)
