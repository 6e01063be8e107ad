"""Synthetic data whose dimension is known."""

import numpy as np

from neuralrack._util.arrays import Floats

ORDER = 16
NOISE = 0.01  # standard deviation in each of the 16 elements, as a fraction of a side


def generate_manifold(
    dimension: int, curved: bool, seed: int, count: int = 4000, side_ratio: float = 1
) -> Floats:
    """Sample a unit cube uniformly, rotate it in `ORDER` dimensions and add Gaussian noise.

    If `curved`, each side is bent into a half circle in a separate plane. Each side is
    `side_ratio` times as long as the previous one.
    """
    rng = np.random.default_rng([seed, dimension, curved])
    points = rng.random((count, dimension))
    sides = side_ratio ** np.arange(dimension)
    if curved:
        sides = np.tile(sides, 2)
        points = np.hstack([np.cos(np.pi * points), np.sin(np.pi * points)]) / np.pi
    rotation = np.linalg.qr(rng.normal(size=(ORDER, ORDER)))[0]
    return np.asarray(
        sides * points @ rotation[: points.shape[1]] + rng.normal(0, NOISE, (count, ORDER))
    )
