"""Drawing each neuron's weights as an image at its position."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from neuralrack.machine.lattice import Lattice

from ...run import Run
from ..images import reshape_to_images
from .lattice import compute_plane_positions, draw_boundaries, subsample_lattice
from .scales import add_colour_bar

_MAX_TILES = 1600
_MAX_MOSAIC_SIDE = 1200  # pixels
_GAP_COLOUR = "#5a6f8f"  # not a grey, so that it is no value of the scale


def _select_tiles(lattice: Lattice) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the neurons to draw, their (x, y) in tiles, and the stride along each axis."""
    neurons, grid, stride = subsample_lattice(lattice, _MAX_TILES)
    if len(grid.shape) == 1:  # wrap the line into rows
        rows, columns = np.divmod(np.arange(len(neurons)), ceil(len(neurons) ** 0.5))
        return neurons, np.column_stack([columns, rows]), stride
    return neurons, compute_plane_positions(grid) / (1, grid.spacing[-2]), stride


def draw_prototypes(axis: Axes, run: Run, image_shape: Sequence[int]) -> AxesImage:
    """Draw the weights in the data's units, all on one scale. Three channels are RGB."""
    lattice = run.lattice
    neurons, positions, stride = _select_tiles(lattice)
    images = reshape_to_images(run.centres, image_shape)
    tile_counts = np.ptp(positions, axis=0) + 1
    step = ceil((tile_counts * images.shape[2:0:-1]).max() / _MAX_MOSAIC_SIDE)
    images = images[neurons, ::step, ::step]
    # Enlarge small images, so that the gap of one pixel between them is thin.
    zoom = ceil(16 / max(images.shape[1:3]))
    images = images.repeat(zoom, axis=1).repeat(zoom, axis=2)
    height, width, channel_count = images.shape[1:]
    corners = np.rint(positions * (width + 1, height + 1)).astype(np.int64)
    right, bottom = corners.max(axis=0)
    mosaic = np.full((bottom + height, right + width, channel_count), np.nan)
    for (x, y), image in zip(corners, images, strict=True):
        mosaic[y : y + height, x : x + width] = image

    row_spacing = lattice.spacing[-2] if stride == 1 and len(lattice.shape) > 1 else 1
    extent = (-0.5, tile_counts[0] - 0.5, (tile_counts[1] - 0.5) * row_spacing, -0.5 * row_spacing)
    aspect = (height + 1) / (width + 1) / row_spacing
    if channel_count == 3:
        colours = np.nan_to_num((mosaic - images.min()) / (np.ptp(images) or 1), nan=1)
        picture = axis.imshow(colours, extent=extent, aspect=aspect)
    else:
        colour_map = colormaps["gray"].with_extremes(bad=_GAP_COLOUR)
        picture = axis.imshow(mosaic[..., 0], colour_map, extent=extent, aspect=aspect)
        add_colour_bar(axis, picture, "")
    if run.segmentation and stride == 1 and len(lattice.shape) > 1:
        draw_boundaries(axis, lattice, run.segmentation.of_neuron)
    axis.set(xticks=[], yticks=[])
    axis.set_title("Prototypes" + f" (one in {stride} along each axis)" * (stride > 1))
    return picture
