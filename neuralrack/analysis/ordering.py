"""Measures that compare the dimension of a lattice with the intrinsic dimension of its data."""

from collections.abc import Sequence

import numpy as np

from .._util.arrays import Floats
from ..errors import InputError
from ..machine.lattice import Lattice

_MIN_RELATIVE_DISTANCE = 1e-3  # of the mean distance, so that equal neurons give a finite product
_MAX_SAMPLED_NEURONS = 1024
_MAX_SAMPLED_VECTORS = 2000
_BATCH_PAIRS = 1 << 15


def topographic_product(lattice: Lattice, centres: Floats) -> float:
    """Compute Bauer and Pawelzik's topographic product.

    It compares each neuron's neighbours in lattice order with those in weight-space order. Each
    order breaks the other's ties. A large map is estimated from a fixed sample of 1,024 neurons.

    Parameters
    ----------
    lattice : Lattice
    centres : ndarray of shape (neurons, order)

    Returns
    -------
    float
        Negative if the lattice has too few axes, positive if it has too many, and NaN if all
        neurons are equal.
    """
    from scipy.spatial.distance import cdist

    if lattice.neuron_count < 2 or not np.ptp(centres, axis=0).any():
        return np.nan
    sample = np.random.default_rng(0).permutation(lattice.neuron_count)[:_MAX_SAMPLED_NEURONS]
    ranks, positions, total = np.arange(1, lattice.neuron_count), lattice.positions, 0.0
    batch_count = min(len(sample) * len(centres) // _BATCH_PAIRS + 1, len(sample))
    for batch in np.array_split(sample, batch_count):
        others = ranks - (ranks <= batch[:, None])
        on_lattice = lattice.compute_lengths(positions[others] - positions[batch, None])
        in_data = np.take_along_axis(cdist(centres[batch], centres), others, 1)
        in_data = np.maximum(in_data, _MIN_RELATIVE_DISTANCE * in_data.mean(axis=1, keepdims=True))
        logs = np.log(in_data * on_lattice)
        by_lattice = np.take_along_axis(logs, np.lexsort((in_data, on_lattice)), 1)
        by_data = np.take_along_axis(logs, np.lexsort((on_lattice, in_data)), 1)
        total += (np.cumsum(by_lattice - by_data, axis=1) / (2 * ranks)).mean(axis=1).sum()
    return float(total / len(sample))


def likelihood_dimension(vectors: Floats, neighbours: int = 20) -> float:
    """Compute Levina and Bickel's maximum-likelihood estimate of the intrinsic dimension.

    The reciprocal estimates of a fixed sample of at most 2,000 distinct vectors are averaged.

    Parameters
    ----------
    vectors : ndarray of shape (rows, order)
    neighbours : int, default=20
        The number of nearest neighbours. Noise on that scale counts as extra dimensions.

    Returns
    -------
    float
    """
    return estimate_likelihood_dimensions(vectors, [neighbours])[0]


def estimate_likelihood_dimensions(vectors: Floats, neighbour_counts: Sequence[int]) -> list[float]:
    """Return `likelihood_dimension` for each of `neighbour_counts`, from one neighbour search."""
    from sklearn.neighbors import NearestNeighbors

    distinct = np.unique(vectors, axis=0).astype(np.float64)
    count = len(distinct)
    if invalid := [k for k in neighbour_counts if not 2 <= k < count]:
        raise InputError(f"neighbours must be >= 2 and < {count:,} unique rows, got {invalid[0]}")
    distinct -= distinct.mean(axis=0)
    sample = distinct[np.random.default_rng(0).permutation(count)[:_MAX_SAMPLED_VECTORS]]
    search = NearestNeighbors(n_neighbors=max(neighbour_counts) + 1, algorithm="brute")
    distances = np.maximum(search.fit(distinct).kneighbors(sample)[0][:, 1:], 1e-300)
    ratios = (distances[:, k - 1 : k] / distances[:, : k - 1] for k in neighbour_counts)
    return [float(1 / np.log(ratio).mean()) for ratio in ratios]
