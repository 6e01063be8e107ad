"""Measures of how closely a map fits its data, and how well it preserves topology."""

import numpy as np
from numpy.typing import ArrayLike

from .. import limits
from .._util.arrays import Floats, Indices
from ..machine.lattice import Lattice
from ..scaling import MAX_WIDTH_DEVIATIONS, detect_changes

_BATCH_ELEMENTS = 1 << 17


def compute_winner_distances(
    vectors: Floats, centres: Floats, winners: Indices, deviations: Floats | None = None
) -> Floats:
    """The Euclidean distance from each vector to its winner, over the elements that are not NaN.

    With `deviations`, each column is measured in units of its deviation. A column whose deviation
    is 0 has no unit: any change in it counts as `MAX_WIDTH_DEVIATIONS`.
    """
    distances, batch_size = np.empty(len(vectors)), max(_BATCH_ELEMENTS // vectors.shape[1], 1)
    for start in range(0, len(vectors), batch_size):
        batch = slice(start, start + batch_size)
        if deviations is None:
            residuals = np.subtract(vectors[batch], centres[winners[batch]], dtype=np.float64)
        else:
            residuals = standardise_residuals(vectors[batch], centres[winners[batch]], deviations)
        residuals[np.isnan(residuals)] = 0
        distances[batch] = np.sqrt(np.einsum("ij,ij->i", residuals, residuals))
    return distances


def standardise_residuals(actual: Floats, expected: Floats, deviations: Floats) -> Floats:
    """`actual - expected`, in the units of `compute_winner_distances`."""
    is_constant = deviations == 0
    with np.errstate(over="ignore"):
        residuals = (actual - expected) / np.where(is_constant, 1, deviations)
    has_changed = detect_changes(actual[:, is_constant], expected[:, is_constant])
    residuals[:, is_constant] = MAX_WIDTH_DEVIATIONS * has_changed
    return np.asarray(np.clip(residuals, -limits.VALUE, limits.VALUE))


def quantisation_error(vectors: Floats, centres: Floats, winners: Indices) -> float:
    """Compute the mean Euclidean distance from a vector to its winner.

    Parameters
    ----------
    vectors : ndarray of shape (rows, order)
        NaN elements are ignored.
    centres : ndarray of shape (neurons, order)
        The weights, in the units of `vectors`.
    winners : ndarray of int, shape (rows,)

    Returns
    -------
    float
    """
    return float(compute_winner_distances(vectors, centres, winners).mean())


def topographic_error(lattice: Lattice, winners: Indices, runners_up: Indices) -> float:
    """Compute the fraction of vectors whose two nearest neurons are not adjacent.

    Parameters
    ----------
    lattice : Lattice
    winners, runners_up : ndarray of int, shape (rows,)
        Each vector's nearest and second nearest neuron.

    Returns
    -------
    float
    """
    return float(np.mean(~lattice.are_adjacent(winners, runners_up)))


def u_matrix(lattice: Lattice, centres: Floats) -> Floats:
    """Compute each neuron's mean Euclidean distance to its adjacent neurons.

    Parameters
    ----------
    lattice : Lattice
    centres : ndarray of shape (neurons, order)

    Returns
    -------
    ndarray of shape ``lattice.shape``
    """
    distance_sums, counts = np.zeros((2, lattice.neuron_count))
    for sources, targets in lattice.iter_adjacent_pairs():
        distance_sums[sources] += compute_winner_distances(centres[sources], centres, targets)
        counts[sources] += 1
    return np.reshape(distance_sums / np.maximum(counts, 1), lattice.shape)


def hits(lattice: Lattice, winners: Indices) -> Indices:
    """Count the vectors that each neuron won.

    Parameters
    ----------
    lattice : Lattice
    winners : ndarray of int, shape (rows,)

    Returns
    -------
    ndarray of int, shape ``lattice.shape``
    """
    return np.bincount(winners, minlength=lattice.neuron_count).reshape(lattice.shape)


def label_purity(winners: Indices, labels: ArrayLike) -> float:
    """Compute the fraction of vectors that have their winner's most frequent label.

    Parameters
    ----------
    winners : ndarray of int, shape (rows,)
    labels : array-like of shape (rows,)

    Returns
    -------
    float
        High by chance if each neuron wins few vectors.
    """
    classes, codes = np.unique(labels, return_inverse=True)
    pairs, votes = np.unique(np.asarray(winners) * len(classes) + codes, return_counts=True)
    neuron_starts = np.unique(pairs // len(classes), return_index=True)[1]
    return float(np.maximum.reduceat(votes, neuron_starts).sum() / len(codes))
