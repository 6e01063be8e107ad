"""The neighbourhood as a table of the ring on which each neuron around the winner lies.

A ring is the set of neurons at one lattice distance. The host supplies a gain for each ring, so the
engines need no lateral function or lattice metric. A row is a line of neurons along the last axis.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from .._jit.compilation import inline
from .._util.arrays import Floats, Indices, Int32s
from ..errors import InputError
from .lattice import Lattice

_MAX_CELLS = 1 << 24


class Stencil(NamedTuple):
    shape: Indices
    coordinates: Indices  # [neuron, axis]
    row_shifts: Indices  # [neuron]: index of its pattern in `rings`
    row_offsets: Indices  # [stencil row, leading axis], in row-major order
    row_strides: Indices  # [stencil row]: the same offset, in neurons
    row_ranges: Indices  # [neuron, 2]: start and stop of the stencil rows within the first axis
    rings: Int32s  # [pattern, stencil row, column]; the winner is in the middle column
    distances: Floats  # [ring], ascending


@lru_cache(maxsize=8)
def build_stencil(lattice: Lattice, radius: float) -> Stencil:
    """Build the stencil that covers every neuron within `radius` of any winner."""
    shape = np.array(lattice.shape, np.int64)
    # A torus's stencil spans the whole lattice, so that the engines clip and never wrap.
    steps = np.inf if lattice.toroidal else np.ceil(radius / lattice.spacing)
    extent = np.minimum(steps, shape - 1).astype(np.int64)
    if (cells := prod((2 * extent + 1).tolist())) > _MAX_CELLS:
        raise InputError(
            f"a neighbourhood spans {cells:,} cells on this lattice; the limit is "
            f"{_MAX_CELLS:,}, so use fewer axes, a smaller radius or no torus"
        )
    offsets = np.moveaxis(np.indices(tuple(2 * extent + 1), np.int64), 0, -1) - extent
    offsets = offsets.reshape(-1, 2 * extent[-1] + 1, len(shape))
    origins = np.zeros((1 + lattice.staggered, 1, 1, len(shape)), np.int64)
    origins[1:, ..., 0] = 1
    lengths = lattice.compute_lengths(
        lattice.compute_positions(origins + offsets) - lattice.compute_positions(origins)
    )
    rows_in_radius = (lengths <= radius).any(axis=(0, 2))
    # All cells beyond `radius` share one ring.
    lengths = np.where(lengths <= radius, lengths, np.inf)[:, rows_in_radius]
    distances, rings = np.unique(lengths, return_inverse=True)
    row_offsets = np.ascontiguousarray(offsets[rows_in_radius, 0, :-1])
    strides = np.cumprod(shape[::-1])[-2::-1]
    first_offsets = row_offsets[:, 0] if len(shape) > 1 else np.zeros(1, np.int64)
    row_ranges = np.searchsorted(
        first_offsets, np.array([0, shape[0]]) - lattice.coordinates[:, :1]
    )
    return Stencil(
        shape,
        lattice.coordinates,
        lattice.get_row_shifts(lattice.coordinates),
        row_offsets,
        row_offsets @ strides,
        row_ranges,
        rings.astype(np.int32),
        distances,
    )


WINNER_STENCIL = build_stencil(Lattice((1,)), 0.0)  # for a caller that updates no neuron


@inline
def row_exists(stencil: Stencil, winner: int, row: int | np.uint64) -> bool:
    """Test whether `row` of the stencil, centred on `winner`, is inside the lattice."""
    for axis in range(stencil.row_offsets.shape[1]):
        coordinate = stencil.coordinates[np.uint64(winner), axis] + stencil.row_offsets[row, axis]
        if np.uint64(coordinate) >= np.uint64(stencil.shape[axis]):
            return False
    return True
