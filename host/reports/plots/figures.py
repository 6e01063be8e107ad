"""The figures that `train`, `map` and `demo` save."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuralrack._util.arrays import Indices

from ...run import Run
from ..elements import select_informative_elements
from . import create_panels
from .lattice import compute_plane_positions
from .maps import (
    MAX_PATH_LENGTH,
    draw_component,
    draw_hits,
    draw_labels,
    draw_path,
    draw_segments,
    draw_u_matrix,
    draw_variable,
)
from .prototypes import draw_prototypes

_MAX_PANELS = 12


def _compute_aspect(run: Run) -> float:
    width, height = np.ptp(compute_plane_positions(run.lattice), axis=0) + 1
    return 0.5 if len(run.lattice.shape) == 1 else float(np.clip(height / width, 0.4, 1.4))


def plot_path(run: Run, winners: Indices, title: str, labels: Sequence[str] = ()) -> Figure:
    """Plot the path of `winners` over the U-matrix."""
    figure, ((axis,),) = create_panels(1, 1, (8, 1.3 + 7 * _compute_aspect(run)))
    draw_path(axis, run, winners, labels)
    if len(winners) > MAX_PATH_LENGTH:
        title += f" (the first {MAX_PATH_LENGTH} of {len(winners):,} vectors)"
    axis.set_title(title, parse_math=False)
    return figure


def plot_variable(run: Run, winners: Indices, values: Any, name: str) -> Figure:
    """Plot the map, coloured by `values`, which has an entry for each of `winners`."""
    figure, ((axis,),) = create_panels(1, 1, (8, 1 + 6 * _compute_aspect(run)))
    draw_variable(axis, run, winners, values, name)
    return figure


def plot_overview(
    run: Run, winners: Indices, title: str, image_shape: Sequence[int] | None = None
) -> Figure:
    """Plot the U-matrix, the hits, any labels and segments, and planes or else prototypes."""
    draws: dict[str, Callable[[Axes, Run], object]] = {"U-matrix": draw_u_matrix}
    draws["Hits"] = partial(draw_hits, winners=winners)
    if run.labelling:
        draws["Labels"] = draw_labels
    if run.segmentation:
        draws["Segments"] = draw_segments
    views, order = len(draws), run.weights.shape[-1]
    elements = [] if image_shape else select_informative_elements(run, _MAX_PANELS - views).tolist()
    panel_count, aspect = views + len(elements), _compute_aspect(run)
    columns = views if image_shape else 3 if panel_count in (3, 5, 6, 9) else 4
    rows = ceil(panel_count / columns)
    width, height = 3.9 * columns, rows * (0.7 + 2.8 * aspect) + 0.4
    mosaic_height = 0.9 * width * aspect if image_shape else 0
    figure = Figure(figsize=(width, height + mosaic_height), layout="constrained")
    panels: Any = figure
    if image_shape:
        grid = figure.add_gridspec(2, 1, height_ratios=[height, mosaic_height])
        panels, lower = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        draw_prototypes(lower.subplots(), run, image_shape)
    axes = [panels.add_subplot(rows, columns, index + 1) for index in range(panel_count)]
    for axis, (name, draw) in zip(axes, draws.items(), strict=False):
        draw(axis, run)
        axis.set_title(name)
    for element, axis in zip(elements, axes[views:], strict=True):
        draw_component(axis, run, element)
    if 0 < len(elements) < order:
        title += f" (the {len(elements)} most informative of {order:,} elements)"
    figure.suptitle(title, parse_math=False)
    return figure
