"""Plots of the detectors' tuning curves, and of an utterance at each stage of the network."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuralrack._util.arrays import Floats
from neuralrack.syren.adaptive import RESTING_ACTIVATION, TAP_COUNT, compute_activations
from neuralrack.syren.detectors import Firings, detect_transitions
from neuralrack.syren.network import Recognition, SyrenNetwork
from neuralrack.syren.tracks import MAX_HZ, ROW_HZ, SLICE_SECONDS, build_input_matrix
from neuralrack.syren.tuning import compute_tuning_curves
from neuralrack.syren.wiring import DETECTORS

from ..reports.plots import create_panels

_SLICE_MS = 1000 * SLICE_SECONDS
_RATES = sorted({detector.rate for detector in DETECTORS})
_MAX_PLOTTED_NODES = 6


def _choose_colour(rate: Fraction) -> Any:
    """Return blue for a falling rate and red for a rising one, darker when faster."""
    speed = abs(_RATES.index(rate) - _RATES.index(Fraction(0)))
    return colormaps["YlOrRd" if rate > 0 else "GnBu"](0.22 + 0.13 * speed) if rate else "0.6"


def plot_tuning_curves() -> Figure:
    """Plot each detector's response against the rate of a formant sweep."""
    ticks = {float(rate): str(rate) for rate in _RATES if rate > 0}
    speeds = np.union1d(np.geomspace(0.125, 14, 140), list(ticks))
    figure, ((falling, rising),) = create_panels(1, 2, (4.5, 5.5), sharey=True)
    for axis, sign, title in ((falling, -1, "Falling"), (rising, 1, "Rising")):
        for index, curve in enumerate(compute_tuning_curves(sign * speeds).T):
            colour = _choose_colour(DETECTORS[index].rate)
            axis.fill_between(speeds, index, index + 0.85 * curve, color=colour)
        axis.set(xscale="log", xlim=speeds[[0, -1]][::sign], title=f"{title} formant")
        axis.set_xticks(list(ticks), ticks.values())
        axis.set_xlabel("rate, in rows of 20 Hz a slice of 5 ms")
        axis.minorticks_off()
        axis.grid(axis="x", alpha=0.3)
    falling.set_yticks(np.arange(len(DETECTORS)) + 0.3, [d.name for d in DETECTORS])
    falling.set_ylabel("fraction of rows at which it fires: 0 to 1 in each strip")
    return figure


def _draw_s_nodes(axis: Axes, firings: Firings) -> None:
    ms, hz = firings.slices * _SLICE_MS, (firings.rows + 0.5) * ROW_HZ
    for index, (rate, precise, *_) in enumerate(DETECTORS):
        mask = firings.detectors == index
        sizes, colour = 22 * firings.activations[mask], _choose_colour(rate)
        if precise:
            axis.scatter(ms[mask], hz[mask], 4 * sizes, facecolors="none", edgecolors=[colour])
        else:
            marker = "^" if rate > 0 else "v" if rate else "_"
            axis.scatter(ms[mask], hz[mask], sizes, color=colour, marker=marker)
            axis.plot([], [], marker, color=colour, label=DETECTORS[index].name)
    axis.legend(loc="upper left", bbox_to_anchor=(1, 1.04), fontsize=7, reverse=True, frameon=False)
    axis.set(title="S-nodes that fire (ringed: a precise one too)", ylabel="Hz", ylim=(0, MAX_HZ))


def _draw_delay_matrix(axis: Axes, firings: Firings) -> None:
    sums = np.zeros((len(_RATES), len(firings.starts) + TAP_COUNT - 2))
    strips = np.array([_RATES.index(detector.rate) for detector in DETECTORS])[firings.detectors]
    for tap in range(TAP_COUNT):
        np.add.at(sums, (strips, firings.slices + tap), firings.activations)
    ms = np.arange(sums.shape[1]) * _SLICE_MS
    rows = range(len(sums))
    mesh = axis.pcolormesh(ms, rows, sums, cmap="Greys", vmin=0, vmax=TAP_COUNT, rasterized=True)
    axis.figure.colorbar(mesh, cax=axis.inset_axes((1.02, 0, 0.02, 1)), label="activation")
    axis.set_yticks(range(0, len(_RATES), 2), [str(rate) for rate in _RATES[::2]])
    axis.set(title="Delay lines, summed over frequency", ylabel="rows a slice")


def _draw_nodes(
    axes: Sequence[Axes], network: SyrenNetwork, firings: Firings, recognition: Recognition
) -> None:
    time_axis, evidence_axis = axes
    levels = compute_activations(firings, network.weights)
    ranked = dict.fromkeys([recognition.node, *np.argsort(-recognition.evidence).tolist()])
    nodes = list(ranked)[:_MAX_PLOTTED_NODES]
    ms = np.arange(len(levels)) * _SLICE_MS
    time_axis.plot(ms, levels, color="0.85", linewidth=0.6)
    time_axis.axhline(RESTING_ACTIVATION, color="0.5", linestyle=":")
    names = []
    for rank, node in enumerate(nodes):
        time_axis.plot(ms, levels[:, node], color=f"C{rank}")
        evidence_axis.barh(rank, recognition.evidence[node], color=f"C{rank}")
        state = " (fired)" if recognition.fired[node] else ""
        state = " (vetoed)" if recognition.blocked[node] else state
        names.append(f"{str(network.labels[node])[:24]}{state}")
    time_axis.set(title="Adaptive nodes (dotted: at rest)", xlabel="ms", ylabel="activation")
    evidence_axis.plot(network.vetoes.thresholds[nodes], range(len(nodes)), "k|", markersize=12)
    evidence_axis.set_yticks(range(len(nodes)), names, parse_math=False)
    evidence_axis.set(title="Veto network (tick: the node's threshold)", xlabel="evidence")
    evidence_axis.invert_yaxis()


def plot_stages(network: SyrenNetwork, track: Floats, name: str, veto: bool = True) -> Figure:
    matrix = build_input_matrix(track)
    firings = detect_transitions(matrix)
    recognition = network.recognise(firings, veto)
    figure, grid = create_panels(5, 1, (8.5, 2), height_ratios=[3, 4, 2, 3, 2])
    axes = grid[:, 0]
    for axis in axes[1:4]:
        axis.sharex(axes[0])
    rows, slices = np.nonzero(matrix)
    axes[0].plot(slices * _SLICE_MS, (rows + 0.5) * ROW_HZ, "ks", markersize=2)
    axes[0].set(title="Input matrix", ylabel="Hz", ylim=(0, MAX_HZ))
    _draw_s_nodes(axes[1], firings)
    _draw_delay_matrix(axes[2], firings)
    _draw_nodes(axes[3:], network, firings, recognition)
    label = "nothing" if recognition.is_unresponsive else network.labels[recognition.node]
    if recognition.is_guess and not recognition.is_unresponsive:
        label = f"{label} (a guess)"
    figure.suptitle(f"{name[-60:]}, heard as {label}", parse_math=False)
    return figure
