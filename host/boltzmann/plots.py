"""Plots of the Boltzmann tasks. Matplotlib is imported only when a figure is made."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from neuralrack import InputError
from neuralrack._util.arrays import Floats
from neuralrack.boltzmann import Network, Spread, enumerate_states, make_default_schedule
from neuralrack.boltzmann.signals import CENTRES_HZ, FRONT_END, compute_ridge_inputs
from neuralrack.boltzmann.sweeps import States
from neuralrack.speech.frontend import FrontEnd

from ..io.corpus import Corpus
from ..reports.plots import create_panels
from ..reports.result import Values
from .sampling import Sampling

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_FRAMES = 600  # from the start of a recording
_MAX_CIRCLE_UNITS = 30  # a larger network is drawn as its matrix
_MAX_MATRIX_UNITS = 400
_STAGE_COUNT = 40
_POSITIVE, _NEGATIVE, _HIGHLIGHT = "#c0392b", "#2166ac", "#e6550d"


def _draw_network(axis: Axes, network: Network, confidence: Floats | None = None) -> None:
    """Draw positive weights as arrows and negative ones with round ends, as the paper does."""
    from matplotlib.patches import Circle, FancyArrowPatch

    if network.unit_count > _MAX_CIRCLE_UNITS:
        _draw_matrix(axis, network)
        return
    angles = 2 * np.pi * np.arange(network.unit_count) / network.unit_count
    centres = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    radius = min(0.17, 2.4 / network.unit_count)
    pairs = sparse.triu(network.weights, format="coo")
    largest = np.abs(pairs.data).max(initial=0)
    for i, j, weight in zip(pairs.row, pairs.col, pairs.data, strict=True):
        gap = centres[j] - centres[i]
        gap *= 1.15 * radius / np.hypot(*gap)
        ends, width = np.array([centres[i] + gap, centres[j] - gap]), abs(weight) / largest
        if weight > 0:
            style = {"arrowstyle": "<|-|>", "mutation_scale": 5 + 7 * width, "lw": 1.8 * width}
            axis.add_patch(FancyArrowPatch(*ends, color=_POSITIVE, shrinkA=0, shrinkB=0, **style))
        else:
            axis.plot(*ends.T, "o-", color=_NEGATIVE, lw=1.2 * width, ms=2 + 3 * width)
    for unit, centre in enumerate(centres):
        on = 0.0 if confidence is None else float(confidence[unit])
        edge = 3 if unit in network.clamps else 1
        face = (1, 1 - 0.3 * on, 1 - 0.9 * on)
        axis.add_patch(Circle(centre, radius, facecolor=face, edgecolor="black", lw=edge))
        text = f"{network.get_name(unit)[:12]}\n{network.biases[unit]:.2g}"
        x, y = centre
        axis.text(x, y, text, ha="center", va="center", size=3 + 30 * radius, parse_math=False)
    axis.plot([], [], color=_POSITIVE, marker=">", label="positive weight")
    axis.plot([], [], color=_NEGATIVE, marker="o", label="negative weight")
    axis.legend(loc="lower center", ncols=2, frameon=False, fontsize=9)
    axis.set(xlim=(-1.25, 1.25), ylim=(-1.4, 1.25), aspect="equal")
    axis.set_title("Units and biases" + ("" if confidence is None else "; yellow is on"))
    axis.set_axis_off()


def _draw_matrix(axis: Axes, network: Network) -> None:
    matrix = network.weights[:_MAX_MATRIX_UNITS, :_MAX_MATRIX_UNITS].toarray()
    limit = np.abs(matrix).max() or 1
    image = axis.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit)
    axis.figure.colorbar(image, label="weight", shrink=0.8)
    axis.set(title=f"Weights of {len(matrix):,} of {network.unit_count:,} units", xlabel="unit")


def _draw_annealing(
    axis: Axes, network: Network, schedule: Floats, sampling: Sampling, lowest: float | None
) -> None:
    """Anneal, and draw energy against temperature. `lowest` is the optimum's energy, if known."""
    from matplotlib.ticker import LogLocator

    stages = np.array_split(schedule, min(_STAGE_COUNT, len(schedule)))
    stops = np.array([stage[-1] for stage in stages])
    positive = schedule[schedule > 0]
    if len(positive) and len(schedule) - len(positive) > 1:
        # A final quench at 0 is drawn at the lowest positive temperature, to keep a log axis.
        stops = np.maximum(stops, positive.min())
    states, energies = None, []
    seeds = np.random.default_rng(sampling.seed).integers(2**63, size=len(stages))
    for stage, stage_seed in zip(stages, seeds, strict=True):
        states = network.anneal(stage, sampling.replicas, sampling.noise, stage_seed, start=states)
        energies.append(network.energy(states))
    low, high = np.percentile(energies, [10, 90], axis=1)
    axis.fill_between(stops, low, high, color=_HIGHLIGHT, alpha=0.2, lw=0, label="80% of replicas")
    axis.plot(stops, np.mean(energies, axis=1), color=_HIGHLIGHT, label="their mean")
    with suppress(InputError):  # too many states to enumerate
        levels, nonzero = network.energy(enumerate_states(network)), stops[stops > 0]
        means = [np.average(levels, weights=np.exp((levels.min() - levels) / t)) for t in nonzero]
        axis.plot(nonzero, means, "k--", lw=1, label="Boltzmann's mean, exact")
    if lowest is not None:
        axis.axhline(lowest, color="black", ls=":", lw=1, label="the optimum, exact")
    axis.set(xlabel="temperature", ylabel="energy", title="Annealing")
    if stops.min() > 0:
        axis.set_xscale("log")
        if stops.max() < 1000 * stops.min():
            axis.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axis.xaxis.set_major_formatter("{x:g}")
        axis.tick_params("x", which="minor", labelbottom=False)
    if stops[0] > stops[-1]:
        axis.invert_xaxis()
    axis.legend(fontsize=9)


def _draw_frames(
    axis: Axes, front_end: FrontEnd, values: Floats, *span: float, **style: Any
) -> Any:
    """Draw `values[frame, channel]` as an image whose channels cover the interval `span`."""
    start, end = front_end.seconds(np.array([-0.5, len(values) - 0.5]))
    extent = (start, end, span[0], span[1])
    axis.set_xlabel("time, s")
    return axis.imshow(values.T, aspect="auto", origin="lower", extent=extent, **style)


def _draw_spectrogram(axis: Axes, front_end: FrontEnd, decibels: Floats) -> Any:
    """Draw high power as dark, which is the convention for spectrograms. Return the image."""
    axis.set_ylabel("frequency, Hz")
    return _draw_frames(axis, front_end, decibels, 0, front_end.rate_hz / 2, cmap="Greys", vmax=10)


def _draw_confidence(axis: Axes, network: Network, decibels: Floats, sampling: Sampling) -> None:
    """Estimate the confidence of units [frame, channel], and draw it over the spectrogram."""
    from matplotlib.colors import LinearSegmentedColormap

    _, _, noise, seed, n_jobs = sampling
    values = network.confidence(1, 300, 32, noise, seed, n_jobs=n_jobs).reshape(len(decibels), -1)
    axis.figure.colorbar(_draw_spectrogram(axis, FRONT_END, decibels), label="dB", pad=0.01)
    max_alpha = 1.0 if values.shape[1] > 1 else 0.35  # a full column must not hide the spectrogram
    tint = LinearSegmentedColormap.from_list("tint", [(_HIGHLIGHT, 0), (_HIGHLIGHT, max_alpha)])
    image = _draw_frames(axis, FRONT_END, values, *axis.get_ylim(), cmap=tint, vmin=0, vmax=1)
    axis.figure.colorbar(image, label="confidence", pad=0.01)


def _draw_chain(axis: Axes, x: Floats, inputs: Floats, state: States) -> None:
    axis.plot(x, inputs, color="black", lw=1, label="input")
    axis.axhline(0, color="grey", lw=0.5)
    style: Values = {"color": _HIGHLIGHT, "alpha": 0.25, "lw": 0, "label": "units on"}
    axis.fill_between(x, state, step="mid", transform=axis.get_xaxis_transform(), **style)
    axis.set_xlim(x[0], max(x[-1], x[0] + 1e-3))
    axis.legend(fontsize=9, loc="lower right")


def plot_network(network: Network, confidence: Floats | None = None) -> Figure:
    figure, ((axis,),) = create_panels(1, 1, (5.6, 5.8))
    _draw_network(axis, network, confidence)
    return figure


def plot_annealing(
    network: Network, state: States, schedule: Floats, sampling: Sampling, lowest: float | None
) -> Figure:
    figure, ((left, right),) = create_panels(1, 2, (5.25, 5))
    _draw_network(left, network, state.astype(float))
    _draw_annealing(right, network, schedule, sampling, lowest)
    return figure


def plot_noise_distances(records: list[Values]) -> Figure:
    figure, ((axis,),) = create_panels(1, 1, (6, 4))
    temperatures = [record["temperature"] for record in records]
    for key in ("gaussian", "gaussian_at_nearest", "logistic_sampled", "perfect_sampled"):
        distances = [max(record[key], 1e-9) for record in records]
        axis.semilogy(temperatures, distances, "o-", label=key.replace("_", " "))
    axis.set(xlabel="temperature", ylabel="distance from the Boltzmann distribution")
    axis.legend()
    return figure


def plot_peaks(
    network: Network, inputs: Floats, state: States, sampling: Sampling, lowest: float
) -> Figure:
    figure, ((left, right),) = create_panels(1, 2, (5.25, 4))
    _draw_chain(left, CENTRES_HZ, inputs, state)
    left.set(xlabel="frequency, Hz", ylabel="dB above the envelope", title="Peaks")
    schedule = make_default_schedule(network, sampling.sweeps)
    _draw_annealing(right, network, schedule, sampling, lowest)
    return figure


def plot_speech(
    chain: Spread, frames: Floats, contour: Floats, state: States, sampling: Sampling
) -> Figure:
    figure, ((upper,), (lower,)) = create_panels(2, 1, (10, 2.8))
    frames, contour, state = frames[:_MAX_FRAMES], contour[:_MAX_FRAMES], state[:_MAX_FRAMES]
    _draw_confidence(upper, chain.network(contour), frames, sampling)
    _draw_chain(lower, FRONT_END.seconds(np.arange(len(frames))), contour, state)
    lower.set(xlabel="time, s", ylabel="evidence for speech", xlim=upper.get_xlim())
    return figure


def plot_ridges(spread: Spread, frames: Floats, sampling: Sampling) -> Figure:
    figure, ((axis,),) = create_panels(1, 1, (10, 4))
    frames = frames[:_MAX_FRAMES]
    _draw_confidence(axis, spread.network(compute_ridge_inputs(frames)), frames, sampling)
    return figure


def plot_phones(corpus: Corpus, confidence: Floats) -> Figure:
    """Plot the first recording: its spectrogram, `confidence[frame, phone]` and its labels."""
    figure, ((upper,), (lower,)) = create_panels(2, 1, (10, 4), height_ratios=[1, 3])
    front_end, names, values = corpus.front_end, corpus.label_names, confidence[:_MAX_FRAMES]
    vectors = corpus.vectors[: len(values)]
    if front_end.is_spectrum and front_end.features == "bands":
        figure.colorbar(_draw_spectrogram(upper, front_end, vectors), label="dB", pad=0.01)
    else:
        image = _draw_frames(upper, front_end, vectors, -0.5, vectors.shape[1] - 0.5, cmap="Greys")
        figure.colorbar(image, label="value", pad=0.01)
        upper.set(ylabel="element")
    span = -0.5, len(names) - 0.5
    image = _draw_frames(lower, front_end, values, *span, cmap="Oranges", vmin=0, vmax=1)
    figure.colorbar(image, label="confidence", pad=0.01)
    rows = np.flatnonzero(corpus.has_label[: len(values)])
    lower.plot(front_end.seconds(rows), corpus.label_indices[rows], "k.", ms=2, label="label")
    lower.set_yticks(range(len(names)), names, size=7, parse_math=False)
    lower.legend(fontsize=9, loc="upper right")
    return figure
