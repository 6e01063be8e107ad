"""Clusters of neurons: segmentation of the U-matrix, density and separation."""

from typing import NamedTuple

import numpy as np

from .._util.arrays import Floats, Indices
from ..machine.lattice import Lattice
from .quality import compute_winner_distances, u_matrix

RIDGE = 1.75


def find_clusters(lattice: Lattice, centres: Floats, ridge: float = RIDGE) -> Indices:
    """Cluster the neurons by watershed segmentation of the U-matrix.

    Parameters
    ----------
    lattice : Lattice
    centres : ndarray of shape (neurons, order)
        The weights in the data's units.
    ridge : float, default=1.75
        Where two basins meet, the shallower is merged into the deeper unless the saddle point is
        more than `ridge` times as high as its minimum.

    Returns
    -------
    ndarray of int, shape (neurons,)
        Cluster indices, in ascending order of the basins' minima.
    """
    heights = u_matrix(lattice, centres).ravel()
    adjacency: list[list[int]] = [[] for _ in heights]
    for sources, targets in lattice.iter_adjacent_pairs():
        for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
            adjacency[source].append(target)
    ascending = np.argsort(heights, kind="stable")
    ranks = np.argsort(ascending).tolist()
    parents = list(range(len(heights)))  # a union-find forest whose roots are the basins' minima

    def find_root(neuron: int) -> int:
        while parents[neuron] != neuron:
            parents[neuron] = parents[parents[neuron]]
            neuron = parents[neuron]
        return neuron

    for neuron in ascending.tolist():
        if lower := [other for other in adjacency[neuron] if ranks[other] < ranks[neuron]]:
            parents[neuron] = min(lower, key=ranks.__getitem__)
            deepest, *roots = sorted(set(map(find_root, lower)), key=ranks.__getitem__)
            for root in roots:
                if heights[neuron] <= ridge * heights[root]:
                    parents[root] = deepest
    root_ranks = [ranks[find_root(neuron)] for neuron in range(len(heights))]
    return np.unique(root_ranks, return_inverse=True)[1]


def cluster_density(lattice: Lattice, centres: Floats, clusters: Indices) -> Floats:
    """Compute the reciprocal of the mean distance between each cluster's adjacent neurons.

    Parameters
    ----------
    lattice : Lattice
    centres : ndarray of shape (neurons, order)
    clusters : ndarray of int, shape (neurons,)
        Each neuron's cluster index, as from `find_clusters`.

    Returns
    -------
    ndarray of shape (clusters,)
        NaN for a cluster without adjacent neurons.
    """
    distance_sums, pair_counts = np.zeros((2, clusters.max() + 1))
    for sources, targets in lattice.iter_adjacent_pairs():
        is_internal = clusters[sources] == clusters[targets]
        sources, targets = sources[is_internal], targets[is_internal]
        distances = compute_winner_distances(centres[sources], centres, targets)
        distance_sums += np.bincount(clusters[sources], distances, len(distance_sums))
        pair_counts += np.bincount(clusters[sources], minlength=len(pair_counts))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(pair_counts / distance_sums)


class Separation(NamedTuple):
    """The result of `cluster_separation`. NaN marks an empty group, or a separation without a pair.

    Attributes
    ----------
    spread : ndarray of shape (groups,)
        The mean distance from a group's vectors to their mean.
    separation : ndarray of shape (groups,)
        The minimum, over the other groups, of the distance between the two means divided by the
        sum of the two spreads. Below 1, the groups overlap.
    """

    spread: Floats
    separation: Floats

    @property
    def overall(self) -> float:
        """The harmonic mean of the separations: the reciprocal of the Davies-Bouldin index."""
        defined = self.separation[~np.isnan(self.separation)]
        with np.errstate(divide="ignore"):
            return float(1 / np.mean(1 / defined)) if len(defined) else np.nan


def cluster_separation(vectors: Floats, groups: Indices) -> Separation:
    """Measure the distance between groups of vectors, relative to their spreads.

    Parameters
    ----------
    vectors : ndarray of shape (rows, order)
    groups : ndarray of int, shape (rows,)
        Each vector's group index, from 0.

    Returns
    -------
    Separation
    """
    sizes = np.bincount(groups)
    sums = np.stack([np.bincount(groups, column) for column in vectors.T], axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = sums / sizes[:, None]
        spread = np.bincount(groups, compute_winner_distances(vectors, means, groups)) / sizes
        separation = np.empty(len(sizes))
        for group, mean in enumerate(means):
            ratios = np.linalg.norm(means - mean, axis=1) / (spread + spread[group])
            ratios[group] = np.nan
            separation[group] = np.fmin.reduce(ratios)
    return Separation(spread, separation)
