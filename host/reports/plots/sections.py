"""The figures of the HTML pages."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from neuralrack._util.arrays import Floats

from ...run import Run
from . import create_panels
from .lattice import compute_plane_positions, draw_cells, subsample_lattice
from .maps import draw_component, draw_labels, draw_path

MAX_PLANES = 32
_MAP_SIDE_POINTS = 540  # of a map that fills its figure
_MAX_CURVES = 4096  # more are too small to read
_MAX_VECTOR_POINTS = 20_000  # denser curves are rasterised, to bound the page's size


class UtteranceView(NamedTuple):
    name: str
    vectors: Floats
    labels: Sequence[str]  # [vector]
    spectrogram: Floats  # dB [time, frequency], over the same interval


def draw_label_map(axis: Axes, run: Run) -> None:
    """Draw the label regions, with a label in every cell if most labels are then legible."""
    cells = draw_labels(axis, run)
    assert run.labelling is not None
    positions = compute_plane_positions(run.lattice)
    labels = [str(label)[:12] for label in run.labelling.labels]
    widths = np.maximum(0.7 * np.array(list(map(len, labels))), 2.2)  # in ems
    sizes = np.minimum(_MAP_SIDE_POINTS / (np.ptp(positions) + 1) / widths, 14)
    if np.percentile(sizes, 20) >= 5 and len(run.lattice.shape) > 1:
        cells.set(alpha=0.6, linewidth=0)
        for text in list(axis.texts):
            text.remove()
        style: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
        for (x, y), label, size in zip(positions, labels, sizes, strict=True):
            axis.text(x, y, label, size=size, parse_math=False, **style)


def draw_weight_curves(axis: Axes, run: Run) -> None:
    """Draw each neuron's weights as a curve at its position, all on one scale."""
    neurons, lattice, stride = subsample_lattice(run.lattice, _MAX_CURVES)
    weights = run.neuron_weights[neurons, :: ceil(run.weights.shape[-1] / 256)].astype(np.float64)
    weights = weights.repeat(2, axis=1) if weights.shape[1] == 1 else weights
    centres = compute_plane_positions(lattice)
    if len(lattice.shape) == 1:  # wrap the line into rows
        centres = np.column_stack(np.divmod(centres[:, 0], ceil(len(centres) ** 0.5))[::-1])
        axis.set(xlim=(-1, centres.max() + 1), ylim=(centres[-1, 1] + 1, -1), xticks=[], yticks=[])
    else:
        draw_cells(axis, lattice, np.zeros(len(centres)), "Greys").set_edgecolor("0.88")
    if stride > 1:
        axis.set(xticks=[], yticks=[], title=f"One neuron in {stride} along each axis")
    heights = (weights - weights.min()) / max(np.ptp(weights), 1) - 0.5
    x = centres[:, :1] + np.linspace(-0.42, 0.42, weights.shape[1])
    curves = np.stack([x, centres[:, 1:] - 0.85 * heights], axis=2)
    is_dense = weights.size > _MAX_VECTOR_POINTS
    axis.add_collection(LineCollection(list(curves), linewidths=0.8, rasterized=is_dense))


def plot_component_planes(run: Run, elements: Sequence[int]) -> Figure:
    """Plot the plane of each of `elements`, with its colour bar."""
    rows = ceil(len(elements) / 4)
    figure = Figure(figsize=(11, 2.25 * rows))  # a layout engine is slow for this many axes
    figure.subplots_adjust(0.01, 0.05 / rows, 0.92, 1 - 0.13 / rows, wspace=0.45, hspace=0.22)
    for number, element in enumerate(elements, 1):
        axis = figure.add_subplot(rows, 4, number)
        draw_component(axis, run, element)
        for collection in axis.collections:  # the cells and any boundaries
            collection.set(rasterized=True, linewidth=0.55 * np.asarray(collection.get_linewidth()))
        axis.set(xticks=[], yticks=[])
        axis.title.set_fontsize(10)
    return figure


def plot_utterance(run: Run, utterance: UtteranceView) -> Figure:
    """Plot a labelled spectrogram beside the path of its winners."""
    front_end, labels = run.front_end, utterance.labels
    assert front_end is not None
    figure, ((left, right),) = create_panels(1, 2, (5, 5))
    start, end = front_end.seconds(np.array([-0.5, len(labels) - 0.5]))
    extent = (start, end, 0, front_end.rate_hz / 2)
    left.imshow(utterance.spectrogram.T, "gray", aspect="auto", origin="lower", extent=extent)
    left.set(xlabel="time, s", ylabel="Hz")
    style = {"transform": left.get_xaxis_transform(), "ha": "center", "va": "bottom", "size": 8}
    for index, (label, rows) in enumerate(groupby(range(len(labels)), labels.__getitem__)):
        x = front_end.seconds(np.array(list(rows))).mean()
        left.text(x, 1.01 + 0.045 * (index % 3), label[:10], parse_math=False, **style)
    draw_path(right, run, run.winners(utterance.vectors), labels)
    return figure


def plot_learning_curves(curves: Mapping[str, Sequence[float]]) -> Figure:
    figure, (axes,) = create_panels(1, 2, (5, 3))
    for axis, name in zip(axes, ("quantisation_error", "topographic_error"), strict=True):
        axis.plot(curves["presentations"], curves[name], marker=".")
        axis.set(xlabel="presentations", ylabel=name.replace("_", " "), ylim=(0, None))
    return figure


def draw_trends(
    axis: Axes, lines: Mapping[str, Any], key: str, labels: tuple[str, str], log: bool = True
) -> None:
    """Draw the mean and sd of `lines[name][x][key]` against x. `labels` name the two axes."""
    for name, line in lines.items():
        means, sds = ([point[key][part] for point in line.values()] for part in ("mean", "sd"))
        axis.errorbar(list(line), means, np.nan_to_num(sds), marker="o", capsize=3, label=name)
    axis.set(xscale="log" if log else "linear", xlabel=labels[0], ylabel=labels[1])
    axis.set_xticks(list(line), [f"{x:g}" for x in line])
    axis.minorticks_off()
    axis.legend(fontsize="small")
