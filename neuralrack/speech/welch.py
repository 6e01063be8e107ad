"""The power in each band of a block, by Welch's method: the mean over segments of the block."""

from math import frexp, prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._jit.compilation import kernel
from .._util.arrays import Floats, Indices

_EMPHASIS = np.float32(0.95)  # pre-emphasis of 6 dB per octave
_BATCH_VALUE_COUNT = 1 << 17  # segments and their spectra stay in the cache


@kernel
def _extract_segments(
    samples: Floats, hop: int, starts: Indices, means: Floats, window: Floats, out: Floats
) -> None:
    """Fill out[block, segment] with emphasised, windowed samples, without their block's mean."""
    for block in range(out.shape[0]):
        offset = means[block] - _EMPHASIS * means[block]
        for segment in range(out.shape[1]):
            source, windowed = samples[block * hop + starts[segment] :], out[block, segment]
            windowed[0] = 0  # window[0] is 0, so the preceding sample is not needed
            for index in range(len(window) - 1):
                emphasised = source[index + 1] - _EMPHASIS * source[index]
                windowed[index + 1] = (emphasised - offset) * window[index + 1]


@kernel
def _sum_squares(spectra: Floats, sums: Floats, out: Floats) -> None:
    """Sum each bin's power over the segments. `spectra` interleaves real and imaginary parts."""
    for block in range(spectra.shape[0]):
        source, powers = spectra[block, 0], out[block]
        for index in range(len(sums)):
            sums[index] = source[index] * source[index]
        for segment in range(1, spectra.shape[1]):
            source = spectra[block, segment]
            for index in range(len(sums)):
                sums[index] += source[index] * source[index]
        for index in range(len(powers)):
            powers[index] = sums[2 * index] + sums[2 * index + 1]


class WelchFilterBank:
    """Triangular filters over the mean spectrum of half-overlapping Hann segments.

    Without `knots`, the bands have equal widths. Otherwise `knots` has each band's centre and the
    two outer edges, as fractions of the Nyquist frequency, and the block is a single segment.
    """

    def __init__(
        self, block_samples: int, hop_samples: int, bands: int, knots: Floats | None = None
    ) -> None:
        self._block_samples, self._hop = block_samples, hop_samples
        size = min(4 * bands, block_samples) if knots is None else block_samples
        segments = -(-2 * block_samples // size) - 1
        self._starts = np.linspace(0, block_samples - size, segments).astype(np.int64)
        self._window = np.hanning(size + 1)[:-1].astype(np.float32)
        # Triangles that reach to their neighbours' centres, each of area 1.
        if knots is None:
            offsets = (np.linspace(0, bands, size // 2 + 1) - 0.5)[:, None] - np.arange(bands)
        else:
            offsets = np.arange(size // 2 + 1)[:, None] - knots[1:-1] * size / 2
            widths = np.maximum(np.diff(knots) * size / 2, 1)  # a narrower one could miss every bin
            offsets /= np.where(offsets < 0, widths[:-1], widths[1:])
        filters = np.maximum(1 - np.abs(offsets), 0)
        self._filters = (filters / filters.sum(axis=0)).astype(np.float32)

    def compute_powers(self, samples: Floats) -> tuple[Floats, float]:
        """Return the powers [block, band] of the complete blocks, and their scale factor."""
        block_count = (len(samples) - self._block_samples) // self._hop + 1
        powers = np.zeros((block_count, self._filters.shape[1]), np.float32)
        minimum, maximum = float(samples.min()), float(samples.max())
        if minimum == maximum:
            return powers, 1.0
        # A power of two brings the squares of any level within single precision.
        exponent = frexp(max(maximum, -minimum))[1]
        exponent = exponent if abs(exponent) > 20 else 0
        scaled = np.ldexp(samples, -exponent) if exponent else samples
        samples = np.require(scaled, np.float32, ["C", "A", "W"])
        blocks = sliding_window_view(samples, self._block_samples)[:: self._hop]
        means = np.einsum("ij->i", blocks) / self._block_samples

        shape = len(self._starts), len(self._window)
        batch_size = min(_BATCH_VALUE_COUNT // prod(shape) + 1, block_count)
        segments = np.empty((batch_size, *shape), np.float32)
        squares = np.empty((batch_size, len(self._filters)), np.float32)
        sums = np.empty(2 * len(self._filters), np.float32)
        for start in range(0, block_count, batch_size):
            source, batch = samples[start * self._hop :], segments[: block_count - start]
            _extract_segments(source, self._hop, self._starts, means[start:], self._window, batch)
            # Without a norm, NumPy converts to double precision and takes twice as long.
            spectra = np.fft.rfft(batch, norm="forward").view(np.float32)
            _sum_squares(spectra, sums, squares)
            np.matmul(squares[: len(batch)], self._filters, out=powers[start : start + batch_size])
        return powers, 4.0**exponent
