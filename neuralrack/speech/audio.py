"""Audio files as a stream of mono samples at one rate."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import soundfile
import soxr

from .._util.arrays import Floats
from .._util.progress import Progress
from ..errors import InputError
from .chunks import Chunk
from .decoders import open_decoder
from .downmix import downmix_chunks

# The suffixes that a directory search matches. An explicit path may have any suffix.
AUDIO_SUFFIXES = frozenset(
    {f".{name.lower()}" for name in soundfile.available_formats()} - {".raw", ".htk"}
    | {".aif", ".aifc", ".oga", ".opus", ".snd", ".sph", ".wave"}
)
_MIN_RATE_HZ = 1000  # bounds the upsampling ratio for a corrupt header


def read_sample_rate(path: Path) -> int:
    """The rate in Hz at which the file was recorded."""
    with open_decoder(path) as decoder:
        return decoder.rate_hz


def stream_audio(path: Path, rate_hz: int, progress: Progress | None = None) -> Iterator[Floats]:
    """Yield the file's samples in chunks, with its channels averaged, at `rate_hz`."""
    with open_decoder(path, progress) as decoder:
        # Concatenated streams may differ in rate and in channel count.
        for (source_rate_hz, channel_count), chunks in groupby(
            _validate_chunks(decoder.chunks), lambda chunk: (chunk.rate_hz, chunk.samples.shape[1])
        ):
            mono = downmix_chunks(chunks, channel_count)
            if source_rate_hz == rate_hz:
                yield from mono
            else:
                resampler = soxr.ResampleStream(source_rate_hz, rate_hz, 1)
                yield from map(resampler.resample_chunk, mono)
                yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _validate_chunks(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Check each chunk's rate and samples, and set its `start_seconds`."""
    seconds = 0.0
    for chunk in chunks:
        if chunk.rate_hz < _MIN_RATE_HZ:
            raise InputError(f"its rate of {chunk.rate_hz} Hz is too low for speech")
        if not (finite := np.isfinite(chunk.samples)).all():
            seconds += finite.all(axis=1).argmin() / chunk.rate_hz
            raise InputError(f"the sample at {seconds:.3f} s is infinite or not a number")
        yield chunk._replace(start_seconds=seconds)
        seconds += len(chunk.samples) / chunk.rate_hz
