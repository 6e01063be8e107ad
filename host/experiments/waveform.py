"""Maps of raw samples, which the paper hoped would be independent of the speaker."""

from collections.abc import Sequence
from functools import partial
from itertools import batched

import numpy as np
from matplotlib.axes import Axes

from neuralrack._util.arrays import Floats, Indices
from neuralrack.errors import InputError, validate_int
from neuralrack.speech.frontend import compute_reference_level

from ..io.corpus import Corpus
from ..reports.plots import plot_row
from ..reports.plots.sections import draw_trends
from ..reports.result import Values
from ..reports.statistics import aggregate_trials, sample_indices
from ..run import Run
from .experiment import Experiment
from .measurements import Measures, add_measure_table
from .multi_speaker import measure_information

MAX_ORDER = 2048
_MAX_BLOCKS = 20_000
_FULL_SCALE = 3.0  # times a recording's level, which clips only the peaks of loud vowels
_PLOTTED_NEURON_COUNT = 6
_MAX_FITTED_NEURONS = 400
_CAPTION = (
    "Bits are mutual information with the winner, above chance. Loudness is a control: a map of "
    "one element, the block's power in dB. Error over signal is the quantisation error over a "
    "block's mean norm: a neuron of zeros would give 1. Tones are medians over the neurons that "
    "win. A map too large for the rack is paged over the bus."
)


def _read_raw_blocks(corpus: Corpus, order: int) -> Floats:
    """Return the samples centred on each vector, relative to their recording's level."""
    vectors = np.empty((len(corpus.vectors), order), np.float32)
    for recording, rows in corpus.iter_recordings():
        batches = corpus.iter_sample_blocks(recording, corpus.block_indices[rows], order)
        blocks = np.concatenate(list(batches), dtype=np.float64)
        blocks -= blocks.mean(axis=1, keepdims=True)
        powers = np.einsum("ij,ij->i", blocks, blocks) / order
        vectors[rows] = blocks / np.sqrt(compute_reference_level(powers)) if powers.any() else 0
    return vectors


def fit_sinusoids(waves: Floats, rate_hz: int) -> tuple[Floats, Floats]:
    """Return each wave's dominant frequency, and the fraction of its energy at that frequency."""
    order = waves.shape[1]
    centred = waves - waves.mean(axis=1, keepdims=True)
    cycles = np.abs(np.fft.rfft(centred, 8 * order)).argmax(axis=1) / (8 * order)
    angles = 2 * np.pi * cycles[:, None] * np.arange(order)
    basis = np.stack([np.cos(angles), np.sin(angles)], axis=2)
    fitted = (basis @ (np.linalg.pinv(basis, 1e-9) @ centred[..., None]))[..., 0]
    return cycles * rate_hz, (fitted**2).sum(axis=1) / np.maximum((centred**2).sum(axis=1), 1e-300)


def _measure_run(run: Run, vectors: Floats, corpus: Corpus, is_raw: bool = False) -> Values:
    winners, quality, _ = run.map(vectors)
    measures: Values = measure_information(winners, corpus)
    measures["topographic_error"] = quality.topographic_error
    if is_raw:
        neurons = np.unique(winners)
        waves = run.centres[neurons[:: len(neurons) // _MAX_FITTED_NEURONS + 1]]
        frequencies, fractions = fit_sinusoids(waves, corpus.front_end.rate_hz)
        mean_norm = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).mean()
        measures["relative_error"] = quality.quantisation_error / mean_norm
        measures |= {"frequency_hz": np.median(frequencies), "tone_share": np.median(fractions)}
    return measures | {"rack_seconds": run.stats.get("rack_seconds", np.nan)}


def _draw_neurons(axis: Axes, waves: Floats, rate_hz: int) -> None:
    times = np.arange(waves.shape[1]) * 1000 / rate_hz
    offsets = -np.arange(len(waves))[:, None] * max(float(np.ptp(waves)), 1e-9) * 0.8
    axis.plot(times, (waves + offsets).T, linewidth=0.7)
    axis.set(yticks=[], xlabel="ms", title=f"order {waves.shape[1]}")


def _select_examples(run: Run, winners: Indices) -> Floats:
    """Return weights of winning neurons, evenly spaced in rank from the loudest to the median."""
    waves = run.centres[np.unique(winners)]
    ranks = np.linspace(0, (len(waves) - 1) / 2, _PLOTTED_NEURON_COUNT).astype(int)
    return np.asarray(waves[np.argsort(-waves.var(axis=1), kind="stable")[ranks]])


def _describe_information(
    raw: dict[int, Measures], spectral: Measures, loudness: Measures, label_kind: str
) -> str:
    def get_bits(measures: Measures) -> float:
        return float(measures["sound_bits"]["mean"])

    def compute_ratio(measures: Measures) -> float:
        return float(measures["speaker_bits"]["mean"] / max(get_bits(measures), 1e-9))

    if np.isnan(spectral["speaker_bits"]["mean"]):
        return "With one speaker, independence of the speaker cannot be measured."
    if np.isnan(get_bits(spectral)):
        return "Without labels, a speaker-independent map is indistinguishable from a useless one."
    best = min(raw, key=lambda order: compute_ratio(raw[order]))
    return (
        f"For each bit on the {label_kind}, a winner carries {compute_ratio(spectral):.2f} bits on "
        f"the speaker in the spectral map, and at least {compute_ratio(raw[best]):.2f} in a "
        f"waveform map (order {best}). On the {label_kind}, waveform maps carry at most "
        f"{max(map(get_bits, raw.values())):.2f} bits, spectra {get_bits(spectral):.2f}, and "
        f"loudness alone {get_bits(loudness):.2f}."
    )


def run_waveform(experiment: Experiment, corpus: Corpus, orders: Sequence[int]) -> None:
    if not corpus.front_end.is_spectrum:
        raise InputError(
            "the loudness control needs band powers: give --features bands or mel, "
            "without --normalise"
        )
    orders = sorted({validate_int("an order", order, 4, MAX_ORDER) for order in orders})
    experiment.add_introduction(corpus)
    result, subset = experiment.result, corpus
    if len(corpus.vectors) > _MAX_BLOCKS:
        rows = sample_indices(len(corpus.vectors), _MAX_BLOCKS, experiment.seeds[0])
        subset = corpus.select_rows(np.sort(rows))
        result.add_text(f"The comparison uses a random sample of {_MAX_BLOCKS:,} blocks.")
    runs = experiment.train_maps(subset.vectors, subset.front_end)
    spectral = aggregate_trials([_measure_run(run, subset.vectors, subset) for run in runs])
    decibels = 10 * np.log10((10 ** (subset.vectors / 10)).sum(axis=1, keepdims=True))
    runs = experiment.train_maps(decibels)
    loudness = aggregate_trials([_measure_run(run, decibels, subset) for run in runs])
    raw, draws = {}, []
    for order in experiment.track_progress(orders):
        vectors = _read_raw_blocks(subset, order)
        maps = list(experiment.train_maps(vectors, input_range=(-_FULL_SCALE, _FULL_SCALE)))
        raw[order] = aggregate_trials([_measure_run(run, vectors, subset, True) for run in maps])
        waves = _select_examples(maps[0], maps[0].winners(vectors))
        draws.append(partial(_draw_neurons, waves=waves, rate_hz=corpus.front_end.rate_hz))

    result.add_text(_describe_information(raw, spectral, loudness, corpus.label_kind))
    formats = {
        "speaker_bits": ("Bits on the speaker", 2),
        "sound_bits": (f"Bits on the {corpus.label_kind}", 2),
        "topographic_error": ("Topographic error", 2),
        "relative_error": ("Error over signal", 2),
        "frequency_hz": ("Strongest tone, Hz", 0),
        "tone_share": ("Energy in that tone", 2),
        "rack_seconds": ("The rack's time, s", 0),
    }
    columns = {"Spectra": spectral, "Loudness": loudness} | {f"Order {n}": raw[n] for n in raw}
    add_measure_table(result, columns, _CAPTION, formats)
    result.add_heading("The learned waveforms")
    for pair in batched(draws, 2, strict=False):
        result.add_figure(plot_row(*pair), "Six neurons of each map, from loudest to median.")

    def draw_information(axis: Axes) -> None:
        for index, key in enumerate(("speaker_bits", "sound_bits")):
            draw_trends(axis, {formats[key][0]: raw}, key, ("order", "mutual information, bits"))
            axis.axhline(spectral[key]["mean"], color=f"C{index}", linestyle="--")

    result.add_figure(plot_row(draw_information, height=3.4), "Dashed lines: the spectral map.")
    by_order = [{"order": order, **measures} for order, measures in raw.items()]
    experiment.finish(corpus, {"spectral": spectral, "loudness": loudness, "waveform": by_order})
