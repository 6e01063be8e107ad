"""Plot elements that the studies share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from neuralrack._util.arrays import Floats
from neuralrack.machine.lattice import Lattice

from ..sweeps.measures import is_saturated
from ..sweeps.sources import Source


def draw_band(axis: Axes, times: Floats, values: Floats, label: str, **style: Any) -> None:
    """Draw the median and quartiles over the seeds of `values[seed, time]`."""
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    (line,) = axis.plot(times, median, label=label, **style)
    axis.fill_between(times, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axis.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def add_legend(figure: Figure, columns: int = 4) -> None:
    """Add the first panel's legend below the figure."""
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=columns, frameon=False)


def draw_mesh(axis: Axes, source: Source, lattice: Lattice, weights: Floats) -> None:
    """Draw the vectors, and the weights joined as on the lattice. Saturated neurons are red.

    Data that is not 2-D is projected onto its first two principal components.
    """
    points = np.nan_to_num(source.table[:500], nan=128)
    saturated = is_saturated(weights).any(axis=1)
    weights = np.clip(weights, 0, 255)
    if points.shape[1] == 2:
        axis.set(xlim=(-4, 259), ylim=(-4, 259))
    else:
        mean = points.mean(axis=0)
        plane = np.zeros((len(mean), 2))
        components = np.linalg.svd(points - mean, full_matrices=False)[2][:2]
        plane[:, : len(components)] = components.T
        points, weights = (points - mean) @ plane, (weights - mean) @ plane
    first, second = np.concatenate(
        [np.array(pair) for pair in lattice.iter_adjacent_pairs()], axis=1
    )
    distances = np.linalg.norm(lattice.positions[first] - lattice.positions[second], axis=1)
    is_edge = (first < second) & np.isclose(distances, distances.min())
    axis.plot(*points.T, ".", color="0.75", markersize=2, zorder=0)
    edges = list(np.stack([weights[first[is_edge]], weights[second[is_edge]]], axis=1))
    axis.add_collection(LineCollection(edges, linewidths=0.5, colors="C0"))
    axis.plot(*weights[saturated].T, ".", color="C3", markersize=3)
    axis.set(xticks=[], yticks=[], box_aspect=1)
