"""Combining annealed replicas into one state."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from .network import Network
from .sweeps import States


def merge_replicas(network: Network, states: States) -> States:
    """A state whose energy is at most that of the best of `states`, (replicas, units).

    The units on which the replicas disagree form connected components, so each component can
    take its values from the replica with the lowest energy there.
    In a long chain every replica has an error somewhere, but seldom all in the same component.
    """
    merged = states[0].copy()
    differs = states.min(axis=0) != states.max(axis=0)
    rows = network.weights[differs]
    weights = rows[:, differs]
    biases = network.biases[differs] + rows @ (merged * ~differs)
    group_count, groups = connected_components(weights, directed=False)
    best_values, best_energies = merged[differs], np.full(group_count, np.inf)
    for state in states:
        values = state[differs]
        energies = np.bincount(groups, -values * (biases + weights @ values / 2), group_count)
        best_values = np.where((energies < best_energies)[groups], values, best_values)
        best_energies = np.minimum(energies, best_energies)
    merged[differs] = best_values
    return np.asarray(merged, np.int8)
