"""The paper's four ways to apply continuous values to a network. Each returns a new network."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._util.arrays import Floats
from ..errors import InputError
from .checks import broadcast_vector, validate_array, validate_matrix
from .network import Network, Unit
from .sweeps import States


def _validate_values(values: Any, count: int) -> Floats:
    array = np.atleast_1d(validate_array("values", values))
    if array.shape != (count,):
        raise InputError(f"values must have shape ({count},), got {array.shape}")
    return array


def apply_thresholds(
    network: Network, units: Sequence[Unit], values: Any, thresholds: Any
) -> Network:
    """Clamp each unit to 1 if its value exceeds its threshold, and to 0 otherwise.

    Parameters
    ----------
    network : Network
    units : sequence of str or int
    values : array-like of shape (len(units),)
    thresholds : float or array-like of shape (len(units),)

    Returns
    -------
    Network
    """
    values = _validate_values(values, len(units))
    is_above = values > broadcast_vector("thresholds", thresholds, len(units))
    return network.clamp(dict(zip(units, is_above.tolist(), strict=True)))


def encode_ranges(values: Any, edges: Any) -> States:
    """One-hot encode the range that each value lies in.

    Parameters
    ----------
    values : array-like
    edges : array-like of shape (ranges - 1,)
        The strictly increasing boundaries between ranges. The first and last ranges are
        unbounded, and a value on an edge belongs to the upper range.

    Returns
    -------
    ndarray of int8, shape (*values.shape, ranges)
    """
    edges = validate_array("edges", edges)
    if edges.ndim != 1 or (np.diff(edges) <= 0).any():
        raise InputError(f"edges must be a strictly increasing list, got {edges}")
    range_indices = np.asarray(np.digitize(validate_array("values", values), edges))
    return np.asarray(range_indices[..., None] == np.arange(len(edges) + 1), np.int8)


def apply_ranges(
    network: Network, groups: Sequence[Sequence[Unit]], values: Any, edges: Any
) -> Network:
    """Clamp a group of units to the one-hot code of each value's range.

    Parameters
    ----------
    network : Network
    groups : sequence of sequences of str or int
        For each value, one unit per range.
    values : array-like of shape (len(groups),)
    edges : array-like of shape (ranges - 1,)
        See `encode_ranges`.

    Returns
    -------
    Network
    """
    codes = encode_ranges(_validate_values(values, len(groups)), edges)
    clamps: dict[Unit, int] = {}
    for group, code in zip(groups, codes.tolist(), strict=True):
        if len(group) != len(code):
            raise InputError(f"{len(code)} ranges need as many units per group, got {len(group)}")
        clamps.update(zip(group, code, strict=True))
    return network.clamp(clamps)


def apply_biases(network: Network, units: Sequence[Unit], values: Any, gain: Any = 1.0) -> Network:
    """Add ``gain * value`` to each unit's bias, leaving the units free.

    Parameters
    ----------
    network : Network
    units : sequence of str or int
    values : array-like of shape (len(units),)
    gain : float or array-like of shape (len(units),), default=1.0

    Returns
    -------
    Network
    """
    biases = network.biases.copy()
    increments = _validate_values(values, len(units)) * broadcast_vector("gain", gain, len(units))
    np.add.at(biases, [network.index(unit) for unit in units], increments)
    return network.with_biases(biases)


def apply_fictional(network: Network, weights: Any, values: Any) -> Network:
    """Treat each value as the probability that a fictional unit is on.

    Parameters
    ----------
    network : Network
    weights : array-like or sparse matrix of shape (len(values), units)
        From the fictional units to the real ones. ``values @ weights`` is added to the biases.
    values : array-like

    Returns
    -------
    Network
    """
    weights = validate_matrix("weights", weights)
    value_count, column_count = weights.shape
    if column_count != network.unit_count:
        raise InputError(f"weights must have {network.unit_count:,} columns, got {column_count:,}")
    return network.with_biases(network.biases + _validate_values(values, value_count) @ weights)
