"""The chain network and the ridge network, applied to recordings."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neuralrack import InputError
from neuralrack._util.arrays import Flags, Floats
from neuralrack._util.files import prefix_errors
from neuralrack._util.progress import Progress, scale_progress
from neuralrack.boltzmann import Network, make_default_schedule, optimum, signals
from neuralrack.boltzmann.exact import reaches_optimum
from neuralrack.boltzmann.replicas import merge_replicas
from neuralrack.boltzmann.signals import BAND_HZ, CENTRES_HZ, FRONT_END
from neuralrack.boltzmann.sweeps import States
from neuralrack.speech.audio import read_sample_rate
from neuralrack.speech.labels import label_file_of, read_labels
from neuralrack.speech.phones import PAUSES

from ..io.datasets import Dataset
from ..reports.result import Result, Values
from .networks import format_names
from .plots import plot_peaks, plot_ridges, plot_speech
from .sampling import Sampling, make_schedule
from .sequences import iter_chunks

type Weights = tuple[float, float, float]  # input weight, bias, lateral weight
_RIDGE_TEMPERATURES = 3.0, 0.1  # the ridge weights were chosen with this schedule
_RIDGE_CHUNK_FRAMES = 2000  # bounds the memory
_MAX_LISTED_RECORDINGS = 20
_HALF_FRAME_SECONDS = FRONT_END.hop_samples / FRONT_END.rate_hz / 2


def _iter_recordings(data: Dataset, progress: Progress) -> Iterator[tuple[Path, Floats, Progress]]:
    """Yield each recording's path and frames, and a callback for the progress within it."""
    if data.front_end is None:
        raise InputError(f"{data.sources[0].path} holds vectors, and this needs audio")
    for path, rows in data.sources:
        report_progress = scale_progress(progress, rows.start, rows.stop, len(data.vectors))
        yield path, data.vectors[rows], report_progress


def _anneal_chain(
    network: Network, sampling: Sampling, progress: Progress
) -> tuple[States, Values]:
    """Return the replicas' merged state, and its comparison with the exact optimum."""
    states = sampling.anneal(network, make_default_schedule(network, sampling.sweeps), progress)
    state, optimal_state = merge_replicas(network, states), optimum(network)
    return state, {
        "energy": network.energy(state),
        "optimum_energy": network.energy(optimal_state),
        "is_optimal": reaches_optimum(network, state[None], optimal_state)[0],
        "replicas_at_optimum": reaches_optimum(network, states, optimal_state).mean(),
        "units_unlike_optimum": np.count_nonzero(state != optimal_state),
        "units": network.unit_count,
    }


def _add_chain_summary(result: Result, records: list[Values], sampling: Sampling) -> None:
    keys = "is_optimal", "units_unlike_optimum", "units"
    reached, mismatched, units = (sum(record[key] for record in records) for key in keys)
    fraction = np.mean([record["replicas_at_optimum"] for record in records])
    result.add_text(
        f"Merging {sampling.replicas:,} replicas, after {sampling.sweeps:,} sweeps, gives the "
        f"exact optimum in {reached:,} of {len(records):,} recordings, and differs from it in "
        f"{mismatched:,} of {units:,} units. {fraction:.0%} of all the replicas reach it."
    )
    result.values |= sampling._asdict() | {"optimum_reached": reached}
    result.values |= {"replicas_at_optimum": fraction, "recordings": records}


def _add_recording_table(result: Result, header: list[str], rows: list[list[Any]]) -> None:
    result.add_table(["recording", *header], rows[:_MAX_LISTED_RECORDINGS])
    if len(rows) > _MAX_LISTED_RECORDINGS:
        result.add_text(f"The JSON has all {len(rows):,} recordings.")


def _find_frame(seconds: float | None, frames: Floats) -> int:
    """Return the index of the frame nearest to `seconds`, or of the loudest if it is None."""
    if seconds is None:
        return int(signals.compute_power(frames).argmax())
    times = FRONT_END.seconds(np.arange(len(frames)))
    if not 0 <= seconds <= (end := times[-1] + times[0]):
        raise InputError(f"--at must be from 0 to {end:.2f} s, not {seconds:g}")
    return int(np.abs(times - seconds).argmin())


def run_peak_picking(
    result: Result,
    progress: Progress,
    dataset: Dataset,
    weights: Weights,
    sampling: Sampling,
    seconds: float | None,
) -> None:
    records, rows = [], []
    for path, frames, report_progress in _iter_recordings(dataset, progress):
        with prefix_errors(path):
            frame = _find_frame(seconds, frames)
        values = signals.subtract_envelope(frames[frame])
        network = signals.chain(*weights).network(values)
        state, record = _anneal_chain(network, sampling, report_progress)
        bands = [start + values[start:end].argmax() for start, end in signals.find_runs(state)]
        time, peaks = FRONT_END.seconds(np.array(frame)), CENTRES_HZ[bands]
        records.append({"path": path, "seconds": time, "peaks_hz": peaks, **record})
        rows.append([path.name, f"{time:.2f}", format_names([f"{hz:.0f}" for hz in peaks])])
        if not result.figures:
            plot = partial(plot_peaks, network, values, state, sampling, record["optimum_energy"])
            result.add_figure(plot, f"One spectrum of {path.name}.")
    result.values["weights"] = weights
    _add_recording_table(result, ["at, s", "peaks, Hz"], rows)
    _add_chain_summary(result, records, sampling)


def _read_speech_mask(path: Path, frame_count: int, tier: str | None) -> Flags | None:
    """Flag the frames that a recording's label file marks as speech. None if it has no file."""
    if (label_file := label_file_of(path)) is None:
        return None
    labels = read_labels(label_file, tier, read_sample_rate(path))
    names = labels.at(FRONT_END.seconds(np.arange(frame_count)))
    return np.array([bool(name) and name.lower() not in PAUSES for name in names])


def _add_speech_scores(result: Result, masks: list[dict[str, Flags]]) -> None:
    if not masks:
        raise InputError("--score needs label files beside the recordings, and there are none")
    rows, scores = [], result.values.setdefault("scores", {})
    for name in masks[0]:
        agreement = np.concatenate([mask[name] == mask["labels"] for mask in masks]).mean()
        segment_count = sum(len(signals.find_runs(mask[name])) for mask in masks)
        scores[name] = {"agreement": agreement, "stretches": segment_count}
        rows.append([name, f"{agreement:.1%}", segment_count])
    result.add_text(f"Against the labels of {len(masks):,} of the recordings:")
    result.add_table(["", "frames that agree", "speech segments"], rows)


def run_speech_detection(
    result: Result,
    progress: Progress,
    dataset: Dataset,
    weights: Weights,
    sampling: Sampling,
    score: bool,
    tier: str | None,
) -> None:
    records, rows, masks, chain = [], [], [], signals.chain(*weights)
    for path, frames, report_progress in _iter_recordings(dataset, progress):
        contour = signals.compute_speech_evidence(frames)
        state, record = _anneal_chain(chain.network(contour), sampling, report_progress)
        spans = (FRONT_END.seconds(signals.find_runs(state)) - _HALF_FRAME_SECONDS).round(4)
        records.append({"path": path, "speech_seconds": spans, **record})
        rows.append([path.name, format_names([f"{start:.2f}-{end:.2f}" for start, end in spans])])
        if score and (truth := _read_speech_mask(path, len(frames), tier)) is not None:
            masks.append({"labels": truth, "chain": state > 0, "threshold": contour > 0})
            masks[-1]["always speech"] = np.ones(len(truth), bool)
        if not result.figures:
            plot = partial(plot_speech, chain, frames, contour, state, sampling)
            result.add_figure(plot, f"Speech in {path.name}.")
    result.values["weights"] = weights
    _add_recording_table(result, ["speech, s"], rows)
    _add_chain_summary(result, records, sampling)
    if score:
        _add_speech_scores(result, masks)


def _count_formant_hits(path: Path, frames: Floats, ridges: Flags) -> dict[str, Floats]:
    """Count by method: voiced frames, hits of F1, F2 and F3, scored marks and correct marks."""
    from neuralrack.speech.formants import STEP_SECONDS, read_formants

    with prefix_errors(path):
        tracks = read_formants(path)
    times = FRONT_END.seconds(np.arange(len(frames)))
    formants = tracks[np.minimum(np.rint(times / STEP_SECONDS).astype(int), len(tracks) - 1)]
    voiced = np.isfinite(formants).all(axis=1)
    is_near = np.abs(formants[voiced, :, None] - CENTRES_HZ) <= BAND_HZ  # [frame, formant, band]
    is_scored = formants[voiced, -1:] + BAND_HZ >= CENTRES_HZ  # F4 is not tracked
    maxima = np.zeros_like(ridges)
    maxima[:, 1:-1] = frames[:, 1:-1] > np.maximum(frames[:, :-2], frames[:, 2:])
    shifted = np.roll(ridges, len(ridges) // 2, axis=0)  # a control with the same number of marks
    methods = {"network": ridges, "every local maximum": maxima, "network, wrong times": shifted}
    counts = {}
    for name, marks in methods.items():
        hits = is_near & marks[voiced, None]
        by_formant, scored = hits.any(axis=2).sum(axis=0), (marks[voiced] & is_scored).sum()
        counts[name] = np.array([voiced.sum(), *by_formant, scored, hits.any(axis=1).sum()])
    return counts


def _add_ridge_scores(result: Result, counts: list[dict[str, Floats]]) -> None:
    rows, scores = [], result.values.setdefault("scores", {})
    for name in counts[0]:
        voiced, *by_formant, scored, correct = np.sum([count[name] for count in counts], axis=0)
        recall, precision = np.array(by_formant) / max(voiced, 1), correct / max(scored, 1)
        scores[name] = {"found": recall, "precision": precision}
        rows.append([name, *(f"{fraction:.0%}" for fraction in (*recall, precision))])
    result.add_text(
        f"Marks within {BAND_HZ:g} Hz of Praat's formants, in {voiced:,} voiced frames. Marks "
        "above F3 are not scored."
    )
    result.add_table(["marks", "F1 found", "F2 found", "F3 found", "marks on a formant"], rows)


def run_ridge_detection(
    result: Result, progress: Progress, dataset: Dataset, sampling: Sampling, score: bool
) -> None:
    records, rows, counts, spread = [], [], [], signals.ridge_network()
    schedule = make_schedule(*_RIDGE_TEMPERATURES, sampling.sweeps)
    for path, frames, report_progress in _iter_recordings(dataset, progress):
        ridges = np.zeros(frames.shape, bool)
        for padded, chunk in iter_chunks(len(frames), _RIDGE_CHUNK_FRAMES):
            report_progress(padded.start, len(frames))
            network = spread.network(signals.compute_ridge_inputs(frames[padded]))
            state = merge_replicas(network, sampling.anneal(network, schedule))
            ridges[padded][chunk] = state.reshape(-1, FRONT_END.bands)[chunk]
        indices, bands = ridges.nonzero()
        marks = {"seconds": FRONT_END.seconds(indices), "hz": CENTRES_HZ[bands]}
        records.append({"path": path, "frames": len(frames), **marks})
        rows.append([path.name, len(frames), len(bands)])
        if score:
            counts.append(_count_formant_hits(path, frames, ridges))
        if not result.figures:
            plot = partial(plot_ridges, spread, frames, sampling)
            result.add_figure(plot, f"The ridge units' confidence over {path.name}.")
    _add_recording_table(result, ["frames", "marks"], rows)
    result.add_text("The JSON has each mark's time and frequency.")
    result.values |= {**sampling._asdict(), "recordings": records}
    if score:
        _add_ridge_scores(result, counts)
