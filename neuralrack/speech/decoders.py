"""The choice of a decoder for an audio file, and decoding with libsndfile.

libsndfile stops at the length in a header, so FFmpeg decodes the compressed streams, and WAV files
whose header is stale. libsndfile decodes the rest: FFmpeg 9 reads big-endian WAV as little-endian,
lacks several formats, and takes several times as long to open a file.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import soundfile

from .._util.progress import Progress
from ..errors import InputError
from .chunks import CHUNK_SAMPLE_COUNT, Chunk, Decoder
from .truncation import (
    check_chunk_sizes,
    has_undeclared_samples,
    parse_id3_size,
    read_sphere_sample_count,
)

# Matched before libsndfile opens the file, because its MP3 decoder prints warnings to stderr.
_COMPRESSED_SIGNATURE = re.compile(rb"fLaC|OggS|\xff[\xe0-\xff]")
_UNCOMPRESSED_SIGNATURE = re.compile(rb"RIF[FX]|RF64|riff|FORM|NIST|caff|\.snd")


@contextmanager
def open_decoder(path: Path, progress: Progress | None = None) -> Iterator[Decoder]:
    """Open an audio file. Errors in opening it or in iterating `chunks` become `InputError`."""
    with path.open("rb") as file:
        if not (signature := file.read(10)):
            raise InputError("the file is empty")
        if has_id3_tag := signature.startswith(b"ID3"):
            file.seek(parse_id3_size(signature))
            signature = file.read(4)
        if path.suffix.lower() == ".raw":
            raise InputError("raw audio has no header to give its rate and format")
        # An MP3 stream may start in the middle of a frame, and then has no signature.
        may_be_mp3 = has_id3_tag or path.suffix.lower() == ".mp3"
        is_mp3 = may_be_mp3 and not _UNCOMPRESSED_SIGNATURE.match(signature)
        ignore_length = False
        if not (is_mp3 or _COMPRESSED_SIGNATURE.match(signature)):
            with _open_libsndfile(path) as audio:
                check_chunk_sizes(audio)
                ignore_length = has_undeclared_samples(audio, file)
                if not (ignore_length or audio.subtype.startswith("MPEG")):
                    yield Decoder(audio.samplerate, _read_chunks(audio, file, progress))
                    return
        from .ffmpeg import open_ffmpeg  # imported on demand: it loads FFmpeg's libraries

        with open_ffmpeg(path, file, ignore_length, progress) as decoder:
            yield decoder


@contextmanager
def _open_libsndfile(path: Path) -> Iterator[soundfile.SoundFile]:
    state = "it is not audio that can be read"
    try:
        # soundfile cannot encode a file name that is not UTF-8.
        with soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path)) as audio:
            state = "its audio is truncated or damaged"
            yield audio
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise InputError(f"{state}: {cause}") from None


def _read_chunks(
    audio: soundfile.SoundFile, file: BinaryIO, progress: Progress | None
) -> Iterator[Chunk]:
    sample_count, chunk_length = 0, CHUNK_SAMPLE_COUNT // audio.channels
    while len(samples := audio.read(chunk_length, "float32", always_2d=True)):
        sample_count += len(samples)
        if progress:
            progress(sample_count, audio.frames)
        yield Chunk(samples, audio.samplerate)
        if sample_count == audio.frames:
            break
    if audio.format == "NIST" and sample_count < (
        declared := read_sphere_sample_count(audio, file)
    ):
        raise InputError(f"it is truncated: {sample_count:,} of {declared:,} samples are there")
