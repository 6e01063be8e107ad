"""Spectral peaks from audio: an input for SYREN that needs no formant tracker."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._util.arrays import Floats
from ..errors import InputError
from .audio import stream_audio
from .formants import MAX_SECONDS, STEP_SECONDS

_RATE_HZ = 8000
_WINDOW_SAMPLES = 200
_LPC_ORDER = 10
_PEAK_COUNT = 4
_FFT_SIZE = 800  # bins of 10 Hz
_MIN_PEAK_HZ = 100
_LOW_BAND_HZ, _RANGE_DB = 1250, 25  # the formant tracker's loudness gate
_BATCH_SLICES = 1000


def read_peaks(path: Path | str) -> Floats:
    """Find the peaks of the linear-prediction envelope in each slice of an audio file.

    Parameters
    ----------
    path : path-like
        A recording of up to 600 s.

    Returns
    -------
    ndarray of shape (slices, 4)
        The lowest peaks in Hz, in ascending order, at intervals of 5 ms from time 0. NaN where a
        slice has fewer, or is faint. Peaks are not linked from slice to slice.
    """
    padding = np.zeros(_WINDOW_SAMPLES // 2, np.float32)
    chunks: list[Floats] = []
    sample_count = 0
    for chunk in stream_audio(Path(path), _RATE_HZ):
        chunks.append(chunk)
        if (sample_count := sample_count + len(chunk)) > MAX_SECONDS * _RATE_HZ:
            raise InputError(f"peaks are found in recordings of up to {MAX_SECONDS} s")
    windows = sliding_window_view(np.concatenate([padding, *chunks, padding]), _WINDOW_SAMPLES)
    windows = windows[:: round(STEP_SECONDS * _RATE_HZ)]
    starts = range(0, len(windows), _BATCH_SLICES)
    batches = [_analyse_windows(windows[start : start + _BATCH_SLICES]) for start in starts]
    peaks, powers = map(np.concatenate, zip(*batches, strict=True))
    if not powers.any():
        raise InputError("it holds only silence")
    peaks[powers < powers.max() * 10 ** (-_RANGE_DB / 10)] = np.nan
    return np.asarray(peaks)


def _analyse_windows(windows: Floats) -> tuple[Floats, Floats]:
    """Return each window's peak frequencies, and its power in the low band."""
    centred = windows - windows.mean(axis=1, keepdims=True, dtype=np.float64)
    spectra = np.abs(np.fft.rfft(centred * np.hamming(_WINDOW_SAMPLES), _FFT_SIZE)) ** 2
    hz = np.fft.rfftfreq(_FFT_SIZE, 1 / _RATE_HZ)
    emphasis = np.abs(np.fft.rfft([1, -0.95], _FFT_SIZE)) ** 2
    correlations = np.fft.irfft(spectra * emphasis)[:, : _LPC_ORDER + 1]
    correlations[:, 0] = correlations[:, 0] * (1 + 1e-6) + 1e-100  # silence would be singular
    lags = np.abs(np.subtract.outer(np.arange(_LPC_ORDER), np.arange(_LPC_ORDER)))
    predictors = np.linalg.solve(correlations[:, lags], correlations[:, 1:, None])[..., 0]
    inverse = np.abs(np.fft.rfft(np.insert(-predictors, 0, 1, axis=1), _FFT_SIZE))
    is_peak = inverse[:, 1:-1] < np.minimum(inverse[:, :-2], inverse[:, 2:])
    peaks = np.where(is_peak & (hz[1:-1] >= _MIN_PEAK_HZ), hz[1:-1], np.nan)
    return np.sort(peaks)[:, :_PEAK_COUNT].copy(), spectra[:, hz < _LOW_BAND_HZ].sum(axis=1)
