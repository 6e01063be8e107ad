"""The layers and links that describe a time-spread network, and their tied parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._util.arrays import Floats, Indices
from ..errors import InputError
from .checks import broadcast_vector, validate_array, validate_matrix

INPUT = "input"  # the source name of the fictional units, one per continuous input value


@dataclass(frozen=True)
class Cosines:
    """Biases or weights that vary smoothly over the channels, as a cosine series.

    Parameters
    ----------
    coefficients : sequence of float
        Channel f of n has the value ``sum(c[k] * cos(pi * k * (f + 1/2) / n))``. Learning
        changes the coefficients, so ``Cosines([c])`` ties all channels to one value.
    """

    coefficients: Sequence[float] | Floats


@dataclass(frozen=True, eq=False)
class Layer:
    """A slice of units that is repeated along the time axis.

    Parameters
    ----------
    name : str
    units : int
        The number of units per slice.
    bias : float, array-like of shape (units,) or Cosines, default=0.0
    spacing : int, default=1
        The number of frames between slices. The first slice is at frame 0.
    """

    name: str
    units: int
    bias: Any = 0.0
    spacing: int = 1


@dataclass(frozen=True, eq=False)
class Link:
    """Weights between two layers, shared by all slices.

    Parameters
    ----------
    source : str
        A layer's name, or "input" for the continuous inputs.
    target : str
        A layer's name.
    weights : float, array-like, sparse matrix or Cosines
        A matrix connects source units (rows) to target units (columns). A scalar, a vector
        with one weight per pair, or `Cosines` connects unit f to unit ``f + shift``.
    lag : int, default=0
        The number of frames from a source slice to its target slice.
    shift : int, default=0
        The channel offset. It must be 0 with a matrix.
    """

    source: str
    target: str
    weights: Any
    lag: int = 0
    shift: int = 0


class TiedValues(NamedTuple):
    """Values that are a linear function of a parameter vector."""

    parameters: Floats
    basis: Any  # [value, parameter], sparse

    @property
    def values(self) -> Floats:
        return np.asarray(self.basis @ self.parameters)


class UnitPairs(NamedTuple):
    """The pairs of units that a link connects in one slice, and their weights."""

    sources: Indices
    targets: Indices
    weights: TiedValues


def tie_values(name: str, values: Any, count: int) -> TiedValues:
    """Parameterise `count` values that are given as a scalar, a vector or `Cosines`."""
    if not isinstance(values, Cosines):
        identity = sparse.eye_array(count, format="csr")
        return TiedValues(broadcast_vector(name, values, count), identity)
    coefficients = np.atleast_1d(validate_array(name, values.coefficients))
    if len(shape := coefficients.shape) != 1 or not 1 <= shape[0] <= count:
        raise InputError(f"{name} must have 1 to {count:,} cosine coefficients, got shape {shape}")
    angles = np.outer(np.arange(count) + 0.5, np.arange(len(coefficients))) * np.pi / count
    return TiedValues(coefficients, sparse.csr_array(np.cos(angles)))


def build_unit_pairs(link: Link, source_size: int, target_size: int) -> UnitPairs:
    """Validate a link's weights against the sizes of its layers, and list the pairs."""
    weights, is_within_slice = link.weights, link.source == link.target and link.lag == 0
    if not (isinstance(weights, Cosines) or sparse.issparse(weights)):
        weights = validate_array("weights", weights)
    if isinstance(weights, Cosines) or weights.ndim < 2:
        units = np.arange(max(-link.shift, 0), min(source_size, target_size - link.shift))
        if not len(units):
            raise InputError(f"shift={link.shift} connects no units")
        if is_within_slice and link.shift == 0:
            raise InputError("lag=0 and shift=0 connect each unit to itself")
        return UnitPairs(units, units + link.shift, tie_values("weights", weights, len(units)))
    matrix = validate_matrix("weights", weights)
    if matrix.shape != (source_size, target_size) or link.shift:
        raise InputError(
            f"a weight matrix needs shape {source_size, target_size} and shift=0, "
            f"got {matrix.shape} and shift={link.shift}"
        )
    if is_within_slice and (matrix.diagonal().any() or (matrix != matrix.T).nnz):
        raise InputError("a weight matrix within one slice must be symmetric, with a zero diagonal")
    # Zeros in a dense matrix are learnable weights; absent entries of a sparse one are not.
    is_sparse = sparse.issparse(weights)
    sources, targets = matrix.tocoo().coords if is_sparse else np.indices(weights.shape)
    mask = (sources < targets) | (not is_within_slice)
    values = (matrix.data if is_sparse else weights)[mask]
    return UnitPairs(sources[mask], targets[mask], tie_values("weights", values, len(values)))
