"""Time-spread networks that detect spectral peaks, speech activity and formant ridges.

The paper suggests the first two and gives no values, so all values are our own. Energies are
scaled for estimating the units' confidence at temperature 1.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d, gaussian_filter1d

from .._util.arrays import Floats, Indices
from ..speech.frontend import FrontEnd
from .links import INPUT, Cosines, Layer, Link
from .spread import Spread

FRONT_END = FrontEnd(hop_samples=80, bands=32)  # the values below suit frames of 10 ms by 125 Hz
BAND_HZ = FRONT_END.rate_hz / 2 / FRONT_END.bands
CENTRES_HZ = (np.arange(FRONT_END.bands) + 0.5) * BAND_HZ
PEAK_WEIGHTS = 1.0, -2.0, 1.0  # a, b, c
SPEECH_WEIGHTS = 0.1, -6.0, 6.0
_ENVELOPE_HZ = 375  # standard deviation of a filter that keeps spectral tilt and removes formants
_NOISE_PERCENTILE = 10
_SMOOTHING_FRAMES = 5
_MIN_THRESHOLD_DB = 1.5  # above the fluctuation of steady noise
_THRESHOLD_FRACTION = 0.15  # of the loud frames' signal-to-noise ratio
_MAX_EVIDENCE = 8  # so that a click, which is smoothed over 7 frames, cannot start a segment
_MIN_NOISE_DB = -50.0
_LOW_POWER_DB = -20  # below this power, a frame's ridge inputs are attenuated


def chain(a: float, b: float, c: float) -> Spread:
    """Build the chain of the paper's figure 3, with one unit per frame.

    Parameters
    ----------
    a : float
        The weight from the frame's input.
    b : float
        The bias.
    c : float
        The weight between adjacent units.

    Returns
    -------
    Spread
        With one layer, "unit", and one input per frame.
    """
    links = [Link(INPUT, "unit", a), Link("unit", "unit", c, lag=1)]
    return Spread([Layer("unit", 1, b)], links, inputs=1)


def ridge_network() -> Spread:
    """Build the formant detector: a unit per band and frame, on where a formant passes.

    Returns
    -------
    Spread
        With one layer, "ridge", of 32 bands. `compute_ridge_inputs` gives its inputs.
    """
    gain = np.array([1.0, -0.1])  # the upper formants are less prominent
    # Three bands of input smooth away the harmonics of a high voice.
    links = [
        Link(INPUT, "ridge", Cosines(tap * gain), shift=shift)
        for shift, tap in ((-1, 0.25), (0, 0.5), (1, 0.25))
    ]
    # Inhibition keeps ridges narrow and separate; excitation continues them within one band.
    links += [Link("ridge", "ridge", w, shift=k) for k, w in ((1, -10), (2, -8), (3, -2))]
    links += [Link("ridge", "ridge", w, lag=1, shift=k) for k, w in ((-1, 2), (0, 2.5), (1, 2))]
    return Spread([Layer("ridge", FRONT_END.bands, Cosines([-3, -0.5]))], links, FRONT_END.bands)


def subtract_envelope(decibels: Floats) -> Floats:
    """Spectra in dB above their own envelope, so that one threshold suits every frequency."""
    # Filtering attenuates the two end bands, which would turn their neighbours into peaks.
    inner = decibels[..., np.clip(np.arange(FRONT_END.bands), 1, FRONT_END.bands - 2)]
    return np.asarray(decibels - gaussian_filter1d(inner, _ENVELOPE_HZ / BAND_HZ))


def compute_ridge_inputs(decibels: Floats) -> Floats:
    """The spectra minus their envelope, attenuated in low-power frames."""
    attenuation = np.minimum(compute_power(decibels) - _LOW_POWER_DB, 0)[:, None] / 2
    return np.asarray(subtract_envelope(decibels) + attenuation)


def compute_power(decibels: Floats) -> Floats:
    """Each frame's power, in dB relative to the recording's level."""
    return np.asarray(10 * np.log10((10 ** (decibels / 10)).sum(axis=1, dtype=float)))


def compute_speech_evidence(decibels: Floats) -> Floats:
    """Each frame's signal-to-noise ratio, on a scale where the noise is -10 and the threshold 0.

    Each band is relative to its own noise, so that noise in some bands cannot mask the others.
    """
    powers = 10 ** (decibels / 10)
    totals = powers.sum(axis=1)
    noise = powers[totals <= np.percentile(totals, _NOISE_PERCENTILE)].mean(axis=0)
    noise = np.maximum(noise, 10 ** (_MIN_NOISE_DB / 10) / FRONT_END.bands)
    ratios = convolve1d(powers @ (1 / noise.astype(float)), np.ones(_SMOOTHING_FRAMES))
    snr_db = 10 * np.log10(ratios / (_SMOOTHING_FRAMES * FRONT_END.bands))
    threshold_db = max(_MIN_THRESHOLD_DB, _THRESHOLD_FRACTION * np.percentile(snr_db, 95))
    # In strong noise a weak consonant looks like a pause, so a pause is weaker evidence.
    min_evidence = np.interp(threshold_db, (3, 5), (-3, -10))
    return np.asarray(np.clip(10 * (snr_db / threshold_db - 1), min_evidence, _MAX_EVIDENCE))


def find_runs(mask: NDArray[Any]) -> Indices:
    """[run, 2]: the start and stop index of each run of ones."""
    return np.flatnonzero(np.diff(mask, prepend=0, append=0)).reshape(-1, 2)
