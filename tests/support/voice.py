"""A synthetic voice with known formants."""

import numpy as np

RATE_HZ = 16_000


def synthesise_voice(formants_hz, pitch_hz=110, seconds=0.3, rate_hz=RATE_HZ):
    """Filter a pulse train with resonators. A formant is a frequency, or (first, last)."""
    length = int(seconds * rate_hz)
    z = np.exp(-2j * np.pi * np.fft.rfftfreq(1024))
    samples = np.zeros(length + 1024)
    for start in range(0, length, round(rate_hz / pitch_hz)):
        spectrum = 1 / (1 - 0.95 * z)
        for ends in formants_hz:
            hz = np.interp(start, [0, length], np.broadcast_to(ends, 2))
            pole = np.exp((-np.pi * (50 + hz / 40) + 2j * np.pi * hz) / rate_hz)
            spectrum = spectrum / ((1 - pole * z) * (1 - pole.conj() * z))
        samples[start : start + 1024] += np.fft.irfft(spectrum)
    return 0.5 * samples[:length] / np.abs(samples).max()
