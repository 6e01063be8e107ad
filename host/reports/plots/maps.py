"""Views of a trained map. Each draws on the caller's axis and returns the coloured collection."""

from collections.abc import Sequence
from itertools import groupby
from math import prod
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection, PathCollection
from matplotlib.colors import ListedColormap

from neuralrack._util.arrays import Floats, Indices
from neuralrack.analysis import hits, u_matrix
from neuralrack.errors import InputError, validate_choice, validate_int

from ...io.categories import factorise
from ...run import Run
from ..formatting import shorten_text
from ..profiles import compute_group_means
from ..statistics import rank_by_count
from .lattice import compute_plane_positions, draw_boundaries, draw_cells
from .scales import add_colour_bar, create_class_colours, create_element_scale, create_linear_scale

MAX_PATH_LENGTH = 400  # more steps than this hide the map
_MAX_LABELS = 60
_MAX_TITLE_LENGTH = 28
# It stops short of white, which would look like a gap in the lattice.
_GREYS = ListedColormap(colormaps["gray"](np.linspace(0, 0.93, 256)))
_LABEL_BOX = {
    "boxstyle": "round,pad=0.15",
    "facecolor": "white",
    "edgecolor": "none",
    "alpha": 0.85,
}


def _draw_map(axis: Axes, run: Run, values: Any, colour_map: Any) -> Collection:
    """Colour each neuron by its value, and draw the boundaries of any segments."""
    cells = draw_cells(axis, run.lattice, values, colour_map)
    if run.segmentation:
        draw_boundaries(axis, run.lattice, run.segmentation.of_neuron)
    return cells


def compute_u_matrix(run: Run) -> tuple[Floats, str]:
    """Return each neuron's mean distance to its neighbours, and the unit."""
    # In the data's units, the column with the largest numbers would hide the others.
    weights = run.centres if run.is_in_decibels else run.neuron_weights.astype(np.float64)
    return u_matrix(run.lattice, weights), "dB" if run.is_in_decibels else "levels"


def draw_u_matrix(axis: Axes, run: Run, key: bool = True) -> Collection:
    """Draw each neuron's mean distance to its neighbours, which is high between clusters."""
    distances, unit = compute_u_matrix(run)
    cells = _draw_map(axis, run, distances, _GREYS)
    if key:
        add_colour_bar(axis, cells, f"distance to neighbours, {unit}")
    return cells


def draw_hits(axis: Axes, run: Run, winners: Indices) -> Collection:
    """Draw the number of vectors that each neuron won. Zero is black."""
    counts = hits(run.lattice, winners)
    colour_map = colormaps["viridis"].with_extremes(bad="black")
    cells = _draw_map(axis, run, np.ma.masked_equal(counts, 0), colour_map)
    add_colour_bar(axis, cells, "vectors won", create_linear_scale(counts, is_count=True))
    return cells


def draw_component(axis: Axes, run: Run, element: int | str) -> Collection:
    """Draw one element of every neuron's weights, in the data's units."""
    names = run.element_names
    if isinstance(element, str):
        validate_choice("the element", element, names)
        element = names.index(element)
    element = validate_int("the element", element, 0, len(names) - 1)
    values = run.centres[:, element].copy()  # a view would keep every element in memory
    cells = _draw_map(axis, run, values, "viridis")
    axis.set_title(shorten_text(names[element], _MAX_TITLE_LENGTH), parse_math=False)
    unit = "dB" if run.is_in_decibels else ""
    add_colour_bar(axis, cells, unit, create_element_scale(run, element, values))
    return cells


def draw_labels(axis: Axes, run: Run) -> Collection:
    """Draw a colour and a name for each label. A neuron that won no example is pale."""
    if (labelling := run.labelling) is None:
        raise InputError("the map has no labels")
    return _draw_regions(axis, run, labelling.classes, labelling.of_neuron, labelling.hits == 0)


def draw_segments(axis: Axes, run: Run) -> Collection:
    """Draw a colour and a name for each segment."""
    segmentation = run.get_segmentation()
    return _draw_regions(axis, run, segmentation.labels, segmentation.of_neuron, False)


def draw_variable(
    axis: Axes, run: Run, winners: Indices, values: Any, name: str = ""
) -> Collection:
    """Draw each neuron's mean of `values`, or its commonest if they are not numbers.

    `values` has an entry for each of `winners`. A neuron without any is light grey.
    """
    from pandas import Series

    if np.shape(values) != winners.shape:
        raise InputError(f"values: expected the shape {winners.shape}, got {np.shape(values)}")
    series = Series(values)
    if series.dtype == object:
        series = series.convert_dtypes()
    axis.set_title(name, parse_math=False)
    if series.dtype.kind in "biuf":
        numbers = series.to_numpy(np.float64, na_value=np.nan)
        if np.isinf(numbers).any() or np.isnan(numbers).all():
            raise InputError("values must be finite, and at least one must be present")
        means = compute_group_means(numbers[:, None], winners, run.lattice.neuron_count)
        cells = _draw_map(axis, run, means, colormaps["viridis"].with_extremes(bad="0.95"))
        add_colour_bar(axis, cells, "mean")
        return cells
    codes, levels = factorise(series)
    labelling = run.calibrate(winners[codes >= 0], codes[codes >= 0]).labelling
    assert labelling is not None
    of_neuron = np.where(labelling.hits > 0, labelling.labels, -1)
    return _draw_regions(axis, run, levels, of_neuron, False)


def _draw_regions(axis: Axes, run: Run, names: Any, of_neuron: Indices, is_pale: Any) -> Collection:
    """`of_neuron` has indices into `names`, and -1 for a neuron without a name."""
    count = len(names)
    colours = ListedColormap(create_class_colours(count))
    has_label = of_neuron >= 0
    codes = np.where(has_label, of_neuron + count * is_pale, np.nan)
    cells = _draw_map(axis, run, codes, colours.with_extremes(bad="0.95"))
    cells.set_clim(-0.5, 2 * count - 0.5)

    positions = compute_plane_positions(run.lattice)
    sizes = np.bincount(of_neuron[has_label])
    for code in rank_by_count(sizes)[:_MAX_LABELS]:
        region = positions[of_neuron == code]
        region = region[:: len(region) // 500 + 1]
        density = (1 / (1 + ((region[:, None] - region) ** 2).sum(axis=2))).sum(axis=1)
        x, y = region[density.argmax()]
        if len(run.lattice.shape) == 1:  # stagger the labels, so that they do not overlap
            y = 0.8 * (code + 0.5) / count - 0.4
        text = str(names[code])[:24]
        axis.text(x, y, text, ha="center", va="center", bbox=_LABEL_BOX, parse_math=False)
    return cells


def draw_path(
    axis: Axes, run: Run, winners: Indices, labels: Sequence[str] = (), key: bool = True
) -> PathCollection:
    """Draw the first `MAX_PATH_LENGTH` winners in order, over the U-matrix if `axis` is empty.

    `labels` has one entry for each winner. Consecutive equal labels are written once.
    """
    if not axis.collections:
        cells = draw_u_matrix(axis, run, key)
        cells.set_cmap(ListedColormap(colormaps["gray"](np.linspace(0.66, 1, 256))))
    points = compute_plane_positions(run.lattice)[winners[:MAX_PATH_LENGTH]]
    steps = np.arange(len(points))
    if len(run.lattice.shape) == 1:  # plot time downwards, or the path would overlap itself
        points[:, 1] = (steps + 0.5) / len(steps) - 0.5
    times = run.front_end.seconds(steps) if run.front_end else steps
    x, y = points.T
    dots = axis.scatter(x, y, c=times, cmap="plasma", s=28, edgecolors="white", zorder=3)
    segments = list(np.stack([points[:-1], points[1:]], axis=1))
    # Steps between layers are long, so they are drawn thin.
    layers = winners[:MAX_PATH_LENGTH] // prod(run.lattice.shape[-2:])
    widths = np.where(np.diff(layers), 0.4, 1.5)
    path = LineCollection(segments, array=times[1:], cmap="plasma", norm=dots.norm, lw=widths)
    axis.add_collection(path)
    if key:
        scale = create_linear_scale(times, is_count=not run.front_end)
        path.set_norm(scale.norm)
        unit = "time, s" if run.front_end else "vector"
        add_colour_bar(axis, dots, unit, scale, location="bottom")
    for label, group in groupby(range(len(labels[:MAX_PATH_LENGTH])), labels.__getitem__):
        members = list(group)
        middle = tuple(points[members[len(members) // 2]])
        axis.annotate(
            label, middle, (5, 5), textcoords="offset points", bbox=_LABEL_BOX, parse_math=False
        )
    return dots
