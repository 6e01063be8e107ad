"""The interface that both audio decoders implement."""

from collections.abc import Iterator
from typing import NamedTuple

from .._util.arrays import Floats

# Over all channels. The vectors' last bits depend on it, and checkpoints store their hash.
CHUNK_SAMPLE_COUNT = 1 << 17


class Chunk(NamedTuple):
    samples: Floats  # float32 (samples, channels)
    rate_hz: int
    start_seconds: float = 0.0  # set by `stream_audio`, not by the decoders


class Decoder(NamedTuple):
    rate_hz: int  # of the original recording; Opus chunks are at 48 kHz regardless
    chunks: Iterator[Chunk]
