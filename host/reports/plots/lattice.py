"""Drawing a value for each neuron at its position on the lattice."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection, PolyCollection, QuadMesh
from matplotlib.ticker import MaxNLocator

from neuralrack._util.arrays import Floats, Indices
from neuralrack.machine.lattice import Lattice

_HEXAGON_ANGLES = np.arange(6) * np.pi / 3
_CELL_CORNERS = {
    "rectangular": np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2,
    "diamond": np.array([(0, -1), (1, 0), (0, 1), (-1, 0)]) / 2,
    "hexagonal": np.column_stack([np.sin(_HEXAGON_ANGLES), np.cos(_HEXAGON_ANGLES)]) / 3**0.5,
}
_MAX_VECTOR_CELLS = 1024  # more than this make an SVG or a PDF large and slow to open
_MAX_POLYGON_CELLS = 10_000  # above this, a cell is too small for its shape to be visible


def compute_plane_positions(lattice: Lattice) -> Floats:
    """Return each neuron's (x, y). The last two axes span a plane, which further axes tile."""
    positions, plane = lattice.positions[:, ::-1], np.zeros((lattice.neuron_count, 2))
    plane[:, : min(len(lattice.shape), 2)] = positions[:, :2]
    if len(lattice.shape) == 3:  # one row of layers would be a thin strip
        column_count = int(np.ceil(np.sqrt(lattice.shape[0])))
        row, column = np.divmod(lattice.coordinates[:, 0], column_count)
        return np.asarray(plane + np.column_stack([column, row]) * (np.ptp(plane, axis=0) + 2))
    for axis in range(2, len(lattice.shape)):
        plane[:, axis % 2] += lattice.coordinates[:, -1 - axis] * (np.ptp(plane[:, axis % 2]) + 2)
    return plane


def subsample_lattice(lattice: Lattice, max_count: int) -> tuple[Indices, Lattice, int]:
    """Return up to `max_count` evenly spaced neurons, their lattice, and their stride."""
    stride, neurons = 1, np.arange(lattice.neuron_count).reshape(lattice.shape)
    while (selected := neurons[(slice(None, None, stride),) * neurons.ndim]).size > max_count:
        stride += 1
    return selected.ravel(), lattice if stride == 1 else Lattice(selected.shape), stride


def compute_corners(lattice: Lattice) -> Any:
    """Return the corners of each neuron's cell, [neuron, corner, (x, y)]."""
    offsets = _CELL_CORNERS["rectangular" if len(lattice.shape) == 1 else lattice.kind]
    return compute_plane_positions(lattice)[:, None] + offsets


def compute_boundaries(lattice: Lattice, groups: Indices) -> Floats:
    """Return the edges that cells of different groups share, [edge, end, (x, y)]."""
    corners = compute_corners(lattice)
    edges = np.stack([corners, np.roll(corners, 1, axis=1)], axis=2).reshape(-1, 2, 2)
    # An edge is identified by its midpoint, which is measured in steps of the first cell's.
    midpoints = edges.mean(axis=1)
    offsets = np.abs(midpoints[: corners.shape[1]] - corners[0].mean(axis=0))
    keys = np.rint(midpoints / np.where(offsets > 1e-6, offsets, np.inf).min(axis=0))
    order = np.lexsort(keys.T)
    keys, edge_groups = keys[order], groups.repeat(corners.shape[1])[order]
    is_boundary = (keys[1:] == keys[:-1]).all(axis=1) & (edge_groups[1:] != edge_groups[:-1])
    return np.asarray(edges[order[1:][is_boundary]])


def draw_boundaries(axis: Axes, lattice: Lattice, groups: Indices) -> LineCollection:
    """Outline the groups in white on black, which is visible over every colour."""
    lines = LineCollection(list(compute_boundaries(lattice, groups)), colors="white", lw=0.9)
    lines.set(snap=False, capstyle="round", gid="boundaries", zorder=2)
    outline = LineCollection(
        lines.get_segments(), colors="black", lw=2.3, capstyle="round", snap=False
    )
    for collection in (outline, lines):
        collection.set_rasterized(lattice.neuron_count > _MAX_VECTOR_CELLS)
        axis.add_collection(collection, autolim=False)
    return lines


def _create_mesh(lattice: Lattice, values: Any) -> QuadMesh:
    """Return rectangular cells for a lattice of two axes. A mesh needs no object for each cell.

    A mesh row of zero height lies between two lattice rows, so that they can be shifted.
    """
    row_count, column_count = lattice.shape
    starts = compute_plane_positions(lattice)[::column_count].repeat(2, axis=0)
    x = starts[:, :1] + np.arange(column_count + 1) - 0.5
    y = starts[:, 1:] + np.tile([[-0.5], [0.5]], (row_count, 1)) * lattice.spacing[0]
    array = values.reshape(lattice.shape).repeat(2, axis=0)[:-1]
    return QuadMesh(np.stack(np.broadcast_arrays(x, y), axis=2), array=array, antialiased=False)


def draw_cells(axis: Axes, lattice: Lattice, values: Any, colour_map: Any) -> Collection:
    """Colour each neuron's cell by its value. The first row is at the top."""
    is_line = len(lattice.shape) == 1
    corners = compute_corners(lattice)
    cells: Collection
    if len(lattice.shape) == 2 and lattice.neuron_count > _MAX_POLYGON_CELLS:
        cells = _create_mesh(lattice, values)
    else:
        cells = PolyCollection(corners, array=values.ravel(), edgecolors="face", linewidth=0.3)
    cells.set(cmap=colour_map, rasterized=lattice.neuron_count > _MAX_VECTOR_CELLS)
    axis.add_collection(cells, autolim=False)
    low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    axis.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]))
    if len(lattice.shape) > 2:
        axis.set(xticks=[], yticks=[], frame_on=False, aspect="equal")
        cells.set_edgecolor("0.75")  # outlines the layers, which have no frame
        return cells
    axis.set_xticks(_choose_ticks(lattice.shape[-1]))
    if is_line:
        axis.set(yticks=[], box_aspect=0.5)
    else:
        rows = _choose_ticks(lattice.shape[0])
        axis.set_yticks(rows * lattice.spacing[0], map(str, rows))
        axis.set_aspect("equal")
    return cells


def _choose_ticks(side: int) -> Indices:
    ticks = np.array(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]).tick_values(0, side))
    return ticks[ticks < side].astype(np.int64)
