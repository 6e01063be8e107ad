"""Tracks of F1 to F3 from audio, by Praat's Burg analysis (the `formants` extra).

Praat reports every fitted pole as a formant, so a pole that only models the spectral tilt shifts
the numbers of the true formants. Here the poles are candidates, and the tracks are the path through
them with the narrowest bandwidths and the smallest jumps.
"""

from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._util.arrays import Flags, Floats
from ..errors import InputError, validate_float

STEP_SECONDS = 0.005
_FORMANT_COUNT = 3
MAX_SECONDS = 600
_RATE_HZ = 16_000
_MAX_POLE_HZ = 4000
_POLE_COUNT = 5
_PADDING_SECONDS = 0.05  # of silence at each end, so that Praat's frames reach the first sample
_HIGH_PITCH_HZ = 165  # a higher median pitch implies a shorter vocal tract
_RANGE_DB = 25
_MAX_F1_RATIO = 0.25  # of F1 to the ceiling
_MAX_STEP_HZ = 200  # between slices; a larger step is a switch to another pole
_NEUTRAL_RATIOS = np.array([0.1, 0.3, 0.5])  # of a uniform tube's formants to the ceiling
_STATES = np.array(list(combinations(range(_POLE_COUNT), _FORMANT_COUNT)))
_POLES = np.arange(_POLE_COUNT)
# [state, pole]: the pole is unused, and below the state's F3.
_IS_SKIPPED = (_STATES[:, -1:] > _POLES) & (_STATES[:, :, None] != _POLES).all(axis=1)
# A deviation from the neutral formant by a factor of e costs 1, and so does this bandwidth.
_UNIT_BANDWIDTH_HZ = 1000
_SKIP_COST = 1.5  # of skipping a pole of zero bandwidth
_JUMP_COST = 5.0
_MISSING_COST = 10.0


def import_parselmouth() -> Any:
    try:
        import parselmouth
    except ImportError:
        raise InputError(
            "formants from audio need praat-parselmouth: pip install 'neuralrack[formants]'"
        ) from None
    return parselmouth


def read_formants(path: Path | str, ceiling_hz: float | None = None) -> Floats:
    """Track the first three formants of an audio file.

    Parameters
    ----------
    path : path-like
        A recording of up to 600 s.
    ceiling_hz : float, optional
        The frequency below which five poles are fitted, from 3,000 to 8,000. The default is 5,000,
        or 5,500 if the median pitch exceeds 165 Hz.

    Returns
    -------
    ndarray of shape (slices, 3)
        F1 to F3 in Hz, at intervals of 5 ms from time 0. NaN outside loud sonorants.
    """
    from .audio import read_sample_rate, stream_audio

    chunks: list[Floats] = [np.zeros(0)]
    sample_count = 0
    for chunk in stream_audio(Path(path), _RATE_HZ):
        chunks.append(chunk)
        if (sample_count := sample_count + len(chunk)) > MAX_SECONDS * _RATE_HZ:
            raise InputError(f"formants are tracked in recordings of up to {MAX_SECONDS} s")
    band_hz = read_sample_rate(Path(path)) / 2
    return track_formants(np.concatenate(chunks), _RATE_HZ, ceiling_hz, band_hz)


def track_formants(
    samples: Floats, rate_hz: int, ceiling_hz: float | None = None, band_hz: float = np.inf
) -> Floats:
    """Like `read_formants`, for samples. `band_hz` is the bandwidth of upsampled audio."""
    parselmouth = import_parselmouth()
    padding = np.zeros(round(_PADDING_SECONDS * rate_hz))
    padded = np.concatenate([padding, samples - samples.mean() if len(samples) else [], padding])
    sound = parselmouth.Sound(padded, rate_hz, start_time=-_PADDING_SECONDS)
    seconds = np.arange(0, len(samples) / rate_hz, STEP_SECONDS)
    pitch = sound.to_pitch(2 * STEP_SECONDS)
    pitch_hz = _resample_frames(seconds, pitch, pitch.selected_array["frequency"])
    if not pitch_hz.any():
        raise InputError("it holds no voiced sound")
    if ceiling_hz is None:
        ceiling_hz = 5500 if np.median(pitch_hz[pitch_hz > 0]) > _HIGH_PITCH_HZ else 5000
    ceiling_hz = validate_float("the ceiling in Hz", ceiling_hz, 3000, 8000)
    analysis_hz = min(ceiling_hz, band_hz, rate_hz / 2)
    pole_count = max(round(_POLE_COUNT * analysis_hz / ceiling_hz), _FORMANT_COUNT)
    formant = sound.to_formant_burg(STEP_SECONDS, pole_count, analysis_hz)
    pole_hz, bandwidths = _read_poles(formant, seconds)
    tracks = np.full((len(seconds), _FORMANT_COUNT), np.nan)
    for span in _find_sonorants(sound, seconds, pitch_hz > 0, _MAX_F1_RATIO * ceiling_hz):
        path = _find_best_path(pole_hz[span], bandwidths[span], _NEUTRAL_RATIOS * ceiling_hz)
        path[path[:, 0] > _MAX_F1_RATIO * ceiling_hz] = np.nan  # a burst or a breath has no F1
        tracks[span] = _smooth_tracks(path)
    return tracks


def _resample_frames(seconds: Floats, analysis: Any, frames: Floats) -> Floats:
    """Return the Praat frame that is nearest to each time."""
    nearest = np.rint((seconds - analysis.x1) / analysis.dx).astype(int)
    return np.asarray(frames[nearest.clip(0, len(frames) - 1)])


def _read_poles(formant: Any, seconds: Floats) -> tuple[Floats, Floats]:
    """Return the frequencies and the bandwidths, [slice, pole]."""
    times = formant.x1 + formant.dx * np.rint((seconds - formant.x1) / formant.dx)
    pole_hz, bandwidths = (
        np.array([[get_value(pole + 1, time) for pole in range(_POLE_COUNT)] for time in times])
        for get_value in (formant.get_value_at_time, formant.get_bandwidth_at_time)
    )
    return np.where(pole_hz < _MAX_POLE_HZ, pole_hz, np.nan), bandwidths


def _find_sonorants(sound: Any, seconds: Floats, is_voiced: Flags, cutoff_hz: float) -> list[slice]:
    """Find the spans that are loud in F1's band and have a voiced slice (creak has no pitch)."""
    praat = import_parselmouth().praat
    low_band = praat.call(sound, "Filter (pass Hann band)", 100, cutoff_hz, 100)
    intensity = low_band.to_intensity(200, STEP_SECONDS)  # a window of 16 ms, to keep onsets sharp
    decibels = _resample_frames(seconds, intensity, intensity.values[0])
    is_loud = decibels > decibels[is_voiced].max() - _RANGE_DB
    edges = np.flatnonzero(np.diff(is_loud, prepend=False, append=False)).reshape(-1, 2)
    return [slice(start, stop) for start, stop in edges if is_voiced[start:stop].any()]


def _find_best_path(pole_hz: Floats, bandwidths: Floats, neutral_hz: Floats) -> Floats:
    """Viterbi's algorithm over states that each select three of a slice's poles."""
    log_ratios = np.log(pole_hz[:, _STATES] / neutral_hz)  # [slice, state, formant]
    costs = np.abs(log_ratios) + bandwidths[:, _STATES] / _UNIT_BANDWIDTH_HZ
    costs = np.nan_to_num(costs, nan=_MISSING_COST).sum(axis=2)
    costs += _SKIP_COST * np.fmax(1 - bandwidths / _UNIT_BANDWIDTH_HZ, 0) @ _IS_SKIPPED.T
    jumps = _JUMP_COST * np.nansum(np.abs(log_ratios[1:, :, None] - log_ratios[:-1, None]), axis=3)
    totals, backpointers = costs[0], []
    for cost, jump in zip(costs[1:], jumps, strict=True):
        candidates = totals + jump
        backpointers.append(candidates.argmin(axis=1))
        totals = candidates.min(axis=1) + cost
    path = [totals.argmin()]
    for predecessors in reversed(backpointers):
        path.append(predecessors[path[-1]])
    return np.take_along_axis(pole_hz, _STATES[path[::-1]], axis=1)


def _smooth_tracks(tracks: Floats) -> Floats:
    """Remove outliers with a 5-point median, and pitch ripple with a 3-point mean."""
    windows = sliding_window_view(np.pad(tracks, ((2, 2), (0, 0)), "edge"), 5, axis=0)
    medians = np.sort(windows, axis=2)[..., 2]  # NaN sorts last, so short gaps are bridged
    median_windows = sliding_window_view(np.pad(medians, ((1, 1), (0, 0)), "edge"), 3, axis=0)
    # A mean across a jump would create a spurious transition.
    is_continuous = (np.abs(np.diff(median_windows)) <= _MAX_STEP_HZ).all(axis=2)
    return np.where(is_continuous, median_windows.mean(axis=2), medians)
