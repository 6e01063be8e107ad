"""Averages the channels of audio, and rejects channels that cancel in all or part of it."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._util.arrays import Floats
from ..errors import InputError
from .chunks import Chunk

_WINDOW_SECONDS = 0.25
_WINDOW_SAMPLE_COUNT = 128  # a window is subsampled to at least this many samples
_MIN_SAMPLE_COUNT = 64  # fewer samples may cancel by chance
_MIN_SUM_POWER_RATIO = 0.2  # the ratio is 1 for uncorrelated channels
_MIN_PRINCIPAL_SHARE = 0.9
_MIN_WINDOW_GAIN = 0.005  # a window's sum power ratio, relative to the whole stream's
_MIN_WINDOW_POWER = 0.01  # relative to the loudest window; hum in a pause may cancel


def downmix_chunks(chunks: Iterable[Chunk], channel_count: int) -> Iterator[Floats]:
    """Average the channels. Raise `InputError` after the last chunk if they cancel."""
    if channel_count == 1:
        yield from (chunk.samples[:, 0] for chunk in chunks)
        return
    covariance, window_stats = np.zeros((channel_count, channel_count)), []
    for samples, rate_hz, start_seconds in chunks:
        if len(samples) >= _MIN_SAMPLE_COUNT:
            window_count = max(int(len(samples) / rate_hz / _WINDOW_SECONDS), 1)
            covariances = _compute_covariances(samples, window_count)
            window_length = len(samples) / window_count
            covariance += window_length * covariances.sum(axis=0)
            times = start_seconds + (np.arange(window_count) + 0.5) * window_length / rate_hz
            window_stats.append([times, np.linalg.trace(covariances), covariances.sum(axis=(1, 2))])
        # The stereo case has the same bits as `mean`, which is slow along a short axis.
        yield (samples[:, 0] + samples[:, 1]) / 2 if channel_count == 2 else samples.mean(axis=1)
    if _detect_cancellation(covariance):
        position = ""
    elif window_stats and (seconds := _find_cancelled_window(*np.hstack(window_stats))) is not None:
        position = f" at {seconds:.1f} s"
    else:
        return
    raise InputError(
        f"its {channel_count} channels cancel{position} when they are averaged: "
        "invert the polarity of one, or save one channel as a mono file"
    )


def _compute_covariances(samples: Floats, window_count: int) -> Floats:
    """Return [window, channel, channel], for `window_count` windows of equal length."""
    length = len(samples) // window_count
    windows = samples[: window_count * length].reshape(window_count, length, -1)
    stride = max(length // _WINDOW_SAMPLE_COUNT - 1, 1) | 1
    centred = np.array(windows[:, ::stride].mT, np.float64, order="C")
    centred -= centred.mean(axis=2, keepdims=True)
    return np.asarray(centred @ centred.mT / centred.shape[2])


def _detect_cancellation(covariance: Floats) -> bool:
    """Whether the channels' sum is weak, and is not just their principal component attenuated."""
    sum_power = covariance.sum()
    if sum_power >= _MIN_SUM_POWER_RATIO * covariance.trace():
        return False
    powers, components = np.linalg.eigh(covariance)
    principal_power = powers[-1] * components[:, -1].sum() ** 2
    rounding_power = 1e-9 * powers[-1]
    return bool(principal_power < _MIN_PRINCIPAL_SHARE * sum_power + rounding_power)


def _find_cancelled_window(times: Floats, powers: Floats, sum_powers: Floats) -> float | None:
    """Return the time of the first loud window that averaging attenuates more than the others."""
    is_cancelled = sum_powers * powers.sum() < _MIN_WINDOW_GAIN * powers * sum_powers.sum()
    matches = times[is_cancelled & (powers > _MIN_WINDOW_POWER * powers.max())]
    return float(matches[0]) if len(matches) else None
