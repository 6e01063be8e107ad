"""The paper's front end: blocks of 256 samples, each to 16 equally spaced spectral coefficients.

The paper specifies nothing else. docs/speech.md gives the reasons for our other choices, and
describes the mel and MFCC front ends.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import log
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from .._util.arrays import Flags, Floats, Indices
from .._util.blas import limit_blas_threads
from ..errors import InputError, validate_choice, validate_float, validate_int
from .normalisation import Moments

if TYPE_CHECKING:
    from .welch import WelchFilterBank

FEATURES = ("bands", "mel", "mfcc", "file")
NORMALISATIONS = ("none", "recording", "speaker")
_MEL_BREAK_HZ = 700  # mel is proportional to log(1 + f / 700), as in HTK
_SILENCE_TOLERANCE_DB = 1e-3  # covers the rounding of the cosine transform


class SilenceError(InputError):
    """The audio is valid, but it is digital silence or is shorter than a block."""

    def __init__(self, message: str, seconds: float = 0.0) -> None:
        super().__init__(message)
        self.seconds = seconds


@dataclass(frozen=True)
class FrontEnd:
    """Converts audio to vectors of band powers or of cepstral coefficients.

    Parameters
    ----------
    rate_hz : int, default=8000
        The sample rate to which audio is resampled.
    block_samples : int, default=256
        The length of the block that gives one vector.
    hop_samples : int, optional
        The distance between the starts of consecutive blocks. The default is `block_samples`.
    bands : int, optional
        The number of bands, at most `block_samples / 2`. The default is 16, or 24 on the mel scale.
    range_db : float, default=60
        The distance from a recording's reference level down to the floor.
    features : {"bands", "mel", "mfcc", "file"}, default="bands"
        Equally spaced bands, mel bands, or the cosine transform of mel bands. With "file", each
        input is a table of the user's own features, with a row every `hop_samples`.
    coefficients : int, default=13
        The number of MFCCs, including coefficient 0. At most `bands`.
    normalise : {"none", "recording", "speaker"}, default="none"
        The group of vectors within which each element gets mean 0 and variance 1.
    speaker_pattern : str, optional
        A pattern such as ``"{word}_{speaker}_*"``, which groups several files by speaker for
        normalisation. By default each directory is a speaker.

    Examples
    --------
    >>> from neuralrack.speech.bundled import phrase_recording
    >>> FrontEnd(bands=8).read(phrase_recording("slt")).shape[1]
    8
    """

    rate_hz: int = 8000
    block_samples: int = 256
    hop_samples: int = cast("int", None)
    bands: int = cast("int", None)
    range_db: float = 60.0
    features: str = "bands"
    coefficients: int = 13
    normalise: str = "none"
    speaker_pattern: str | None = None

    def __post_init__(self) -> None:
        validate_int("the rate", self.rate_hz, 1000, 192_000)
        validate_int("the block length", self.block_samples, 4, 65_536)
        if self.hop_samples is None:
            object.__setattr__(self, "hop_samples", self.block_samples)
        validate_int("the hop", self.hop_samples, 1, self.block_samples)
        validate_choice("features", self.features, FEATURES)
        validate_choice("normalise", self.normalise, NORMALISATIONS)
        if not isinstance(self.speaker_pattern, str | None):
            raise InputError(f"speaker_pattern must be text, not {self.speaker_pattern!r}")
        if self.bands is None:
            object.__setattr__(self, "bands", 24 if self._has_mel_scale else 16)
        validate_int("the number of bands", self.bands, 1, min(self.block_samples // 2, 2048))
        validate_float("the range in dB", self.range_db, 10, 200)
        max_count = self.bands if self.features == "mfcc" else 2048
        validate_int("the number of coefficients", self.coefficients, 1, max_count)

    @property
    def _has_mel_scale(self) -> bool:
        return self.features in ("mel", "mfcc")

    @property
    def order(self) -> int | None:
        """The number of elements in a vector, or None if the feature files determine it."""
        return {"mfcc": self.coefficients, "file": None}.get(self.features, self.bands)

    @property
    def is_in_decibels(self) -> bool:
        """Whether distances between vectors are in dB. The cosine transform is orthonormal."""
        return self.features != "file" and self.normalise == "none"

    @property
    def is_spectrum(self) -> bool:
        """Whether the vectors are band powers in dB."""
        return self.is_in_decibels and self.features != "mfcc"

    def list_element_names(self) -> tuple[str, ...]:
        """Name each element of a vector. The result is empty for feature files."""
        if self.features in ("mfcc", "file"):
            return tuple(f"c{index}" for index in range(self.order or 0))
        if self.features == "mel":
            return tuple(f"{hz:.0f} Hz" for hz in _compute_mel_knots(self)[1:-1])
        width = self.rate_hz / 2 / self.bands
        return tuple(f"{i * width:.0f}-{(i + 1) * width:.0f} Hz" for i in range(self.bands))

    def read(self, path: Path | str) -> Floats:
        """Compute the vectors of an audio file.

        Parameters
        ----------
        path : path-like
            An audio file, at any sample rate. Its channels are averaged.

        Returns
        -------
        ndarray of shape (blocks, order)
            Band powers in dB relative to the recording's reference level, or their cosine
            transform. Either kind of normalisation uses this recording alone.
        """
        from .audio import stream_audio

        vectors = self.compute_vectors(stream_audio(Path(path), self.rate_hz))
        if self.normalise == "none":
            return vectors
        return Moments.measure([vectors[~self.is_silent(vectors)]]).standardise(vectors)

    @limit_blas_threads()
    def compute_vectors(self, chunks: Iterable[Floats]) -> Floats:
        """Compute unnormalised vectors from chunks of samples. A partial block is dropped."""
        if self.features == "file":
            raise InputError("it is audio, and the front end takes feature files")
        filter_bank = _get_filter_bank(self)
        buffer: Floats = np.zeros(0, np.float32)
        log_powers, block_powers = [], []
        for chunk in chunks:
            buffer = np.concatenate([buffer, chunk]) if len(buffer) else chunk
            if len(buffer) >= self.block_samples:
                powers, scale = filter_bank.compute_powers(buffer)
                block_powers.append(np.einsum("ij->i", powers) * np.float64(scale))
                with np.errstate(divide="ignore"):
                    log_powers.append(np.log(powers, out=powers))  # twice as fast as log10
                powers += log(scale)
                buffer = buffer[len(powers) * self.hop_samples :]
        if not log_powers:
            raise SilenceError(
                f"it is too short: {len(buffer)} samples at {self.rate_hz} Hz, "
                f"and one block takes {self.block_samples}",
                len(buffer) / self.rate_hz,
            )
        decibels = np.concatenate(log_powers) if len(log_powers) > 1 else log_powers[0]
        if not (totals := np.concatenate(block_powers)).any():
            sample_count = len(totals) * self.hop_samples + len(buffer)
            raise SilenceError("it holds only silence", sample_count / self.rate_hz)
        decibels -= log(compute_reference_level(totals))
        decibels *= 10 / log(10)
        np.maximum(decibels, np.float32(-self.range_db), out=decibels)
        return decibels @ _get_cosine_basis(self) if self.features == "mfcc" else decibels

    def is_silent(self, vectors: Floats) -> Flags:
        """Return whether every band of each unnormalised vector is at the floor."""
        if self.features == "file":
            return np.zeros(len(vectors), bool)
        if self.features == "mfcc":
            mean_db = vectors[:, 0] / self.bands**0.5
            return np.asarray(mean_db <= _SILENCE_TOLERANCE_DB - self.range_db)
        return np.asarray(vectors.max(axis=1) <= np.float32(-self.range_db))

    def seconds(self, blocks: Indices) -> Floats:
        """Convert block indices to times.

        Parameters
        ----------
        blocks : ndarray of int
            Row indices into the result of `read`.

        Returns
        -------
        ndarray of float
            The time of each block's centre, in seconds.
        """
        return (blocks * self.hop_samples + self.block_samples / 2) / self.rate_hz


def _compute_mel_knots(front_end: FrontEnd) -> Floats:
    """Return 0, each mel band's centre, and the Nyquist frequency, in Hz."""
    top_hz = _MEL_BREAK_HZ + front_end.rate_hz / 2
    return np.geomspace(_MEL_BREAK_HZ, top_hz, front_end.bands + 2) - _MEL_BREAK_HZ


@lru_cache(maxsize=4)
def _get_cosine_basis(front_end: FrontEnd) -> Floats:
    """Return the orthonormal DCT-II, [band, coefficient]."""
    bands, orders = front_end.bands, np.arange(front_end.coefficients)
    basis = np.cos(np.outer(np.arange(bands) + 0.5, orders) * np.pi / bands)
    return np.asarray(basis / np.linalg.norm(basis, axis=0), np.float32)


@lru_cache(maxsize=4)
def _get_filter_bank(front_end: FrontEnd) -> WelchFilterBank:
    from .welch import WelchFilterBank  # on demand: importing numba would slow `--help`

    is_linear = front_end.features == "bands"
    knots = None if is_linear else _compute_mel_knots(front_end) / (front_end.rate_hz / 2)
    return WelchFilterBank(front_end.block_samples, front_end.hop_samples, front_end.bands, knots)


def compute_reference_level(block_powers: Floats) -> float:
    """Return the energy-weighted median block power, which is independent of pauses."""
    ascending = np.sort(block_powers)
    energy = np.cumsum(ascending)
    return float(ascending[np.searchsorted(energy, energy[-1] / 2)])
