"""The geometry of the array. Assumption: only the host knows it, and the cards do not."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from .. import limits
from .._util.arrays import Flags, Floats, Indices
from ..errors import InputError, validate_choice, validate_int


class LatticeKind(NamedTuple):
    default_metric: str
    row_spacing: float
    adjacency_norm: float  # neurons are adjacent if this norm of their displacement is at most 1


LATTICE_KINDS = {
    "rectangular": LatticeKind("euclidean", 1.0, np.inf),
    "diamond": LatticeKind("cityblock", 0.5, 1),
    "hexagonal": LatticeKind("euclidean", 0.75**0.5, 2),
}
NEIGHBOURHOOD_METRICS = {"euclidean": 2, "cityblock": 1}  # the order of each metric's norm
# Distances and radii are rounded, so that a square root's last bit cannot change a neighbourhood.
DECIMALS = 10


@dataclass(frozen=True)
class Lattice:
    """Neurons in row-major order, and the metric of their neighbourhoods.

    Assumption: the paper's diamond array, which it does not draw, is the rectangular lattice
    rotated by 45 degrees. Rows are half a unit apart and odd rows are shifted by half a unit, so
    the eight neurons at city-block distance 1 from any neuron outline a diamond.

    Parameters
    ----------
    shape : tuple of int
        The number of neurons along each of 1 to 6 axes.
    kind : {"rectangular", "diamond", "hexagonal"}, default="rectangular"
        A hexagonal lattice has two axes, and shifts its odd rows as a diamond does.
    metric : {"euclidean", "cityblock"}, default="euclidean"
        The distance between positions on the lattice.
    toroidal : bool, default=False
        Whether the two ends of every axis are joined.
    """

    shape: tuple[int, ...]
    kind: str = "rectangular"
    metric: str = "euclidean"
    toroidal: bool = False

    def __post_init__(self) -> None:
        validate_choice("lattice", self.kind, LATTICE_KINDS)
        validate_choice("neighbourhood", self.metric, NEIGHBOURHOOD_METRICS)
        if not isinstance(self.shape, tuple | list) or not 1 <= len(self.shape) <= limits.AXES:
            raise InputError(f"shape must have 1 to {limits.AXES} sides, not {self.shape!r}")
        sides = (validate_int("a side of the shape", s, 1, limits.NEURONS) for s in self.shape)
        object.__setattr__(self, "shape", tuple(sides))
        if self.neuron_count > limits.NEURONS:
            raise InputError(
                f"shape {self} has {self.neuron_count:,} neurons; the limit is {limits.NEURONS:,}"
            )
        if self.kind == "hexagonal" and len(self.shape) != 2:
            raise InputError(f"a hexagonal lattice must have 2 axes, not shape {self}")
        if self.toroidal and self.staggered and any(side % 2 for side in self.shape[:-1]):
            raise InputError(
                f"a toroidal {self.kind} lattice needs an even number of rows, so that its "
                f"shifted rows alternate; got shape {self}"
            )

    def __str__(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def neuron_count(self) -> int:
        return prod(self.shape)

    @property
    def staggered(self) -> bool:
        return self.kind != "rectangular"

    @property
    def spacing(self) -> Floats:
        """The distance that one index step covers along each axis."""
        return np.array([LATTICE_KINDS[self.kind].row_spacing] * (len(self.shape) - 1) + [1.0])

    @property
    def side_lengths(self) -> Floats:
        return self.spacing * self.shape

    @property
    def longest_side(self) -> float:
        return float(self.side_lengths.max())

    @cached_property
    def coordinates(self) -> Indices:
        """Each neuron's index along each axis, (neurons, axes)."""
        return np.ascontiguousarray(np.indices(self.shape, np.int64).reshape(len(self.shape), -1).T)

    @cached_property
    def positions(self) -> Floats:
        return self.compute_positions(self.coordinates)

    def get_row_shifts(self, coordinates: Indices) -> Indices:
        """Return 1 for coordinates in a row that is shifted by half a unit, and 0 otherwise."""
        return np.asarray(coordinates[..., :-1].sum(axis=-1) % 2 * self.staggered)

    def compute_positions(self, coordinates: Indices) -> Floats:
        """Convert lattice coordinates, (..., axes), to positions in space."""
        positions: Floats = coordinates * self.spacing
        positions[..., -1] += 0.5 * self.get_row_shifts(coordinates)
        return positions

    def compute_lengths(self, displacements: Floats) -> Floats:
        return self._compute_norms(displacements, NEIGHBOURHOOD_METRICS[self.metric])

    def _compute_norms(self, displacements: Floats, order: float) -> Floats:
        extents = np.abs(displacements)
        if self.toroidal:
            extents = np.minimum(extents, self.side_lengths - extents)
        return np.asarray(np.linalg.norm(extents, order, axis=-1).round(DECIMALS))

    def compute_distances_from(self, neuron: int) -> Floats:
        return self.compute_lengths(self.positions - self.positions[neuron])

    def are_adjacent(self, first: Indices, second: Indices) -> Flags:
        """Test whether neurons are equal or share a side or a corner, regardless of `metric`."""
        order = LATTICE_KINDS[self.kind].adjacency_norm
        ends = (self.positions.take(neurons, axis=0) for neurons in (first, second))
        return self._compute_norms(np.subtract(*ends), order) <= 1

    def iter_adjacent_pairs(self) -> Iterator[tuple[Indices, Indices]]:
        """Yield each ordered pair of adjacent neurons once, as two arrays for each direction."""
        offsets = []
        for side, spacing in zip(self.shape, self.spacing, strict=True):
            limit = min(int(1 / spacing), side - 1)
            offsets.append({s % side if self.toroidal else s for s in range(-limit, limit + 1)})
        for offset in filter(any, product(*map(sorted, offsets))):
            targets = self.coordinates + offset
            in_bounds = ((targets >= 0) & (targets < self.shape)).all(axis=1)
            first = np.flatnonzero(in_bounds | self.toroidal)
            second = np.ravel_multi_index(tuple(targets[first].T), self.shape, mode="wrap")
            adjacent = self.are_adjacent(first, second)
            yield first[adjacent], second[adjacent]
