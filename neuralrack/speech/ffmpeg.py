"""Decoding with FFmpeg, to the end of the stream whatever length the header declares."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from .._util.arrays import Floats
from .._util.progress import Progress
from ..errors import InputError
from .chunks import CHUNK_SAMPLE_COUNT, Chunk, Decoder
from .truncation import check_mp3_length, check_ogg_end, parse_id3_size

# The whitelist excludes playlist formats, which would open other files and URLs.
_OPTIONS = {"format_whitelist": "aac,flac,mp3,ogg,wav", "max_probe_packets": "1"}
_TAG_SIGNATURE = re.compile(rb"\0*(?:ID3|TAG|APETAGEX|LYRICSBEGIN)")
_ID3_HEADER = re.compile(rb"ID3[\2-\4]\0.[\0-\x7f]{4}", re.S)
_OGG_TOLERANCE_SECONDS = 0.1  # the declared duration includes Opus's pre-skip


@contextmanager
def open_ffmpeg(
    path: Path, file: BinaryIO, ignore_length: bool, progress: Progress | None
) -> Iterator[Decoder]:
    """`file` is `path`, open. `ignore_length` reads a WAV file's samples up to the file's end."""
    state = "it is not audio that can be read"
    options = _OPTIONS | ({"ignore_length": "1"} if ignore_length else {})
    try:
        with av.open(f"file:{path}", container_options=options) as source:
            if not source.streams.audio or not (codec := source.streams.audio[0].codec_context):
                raise InputError(f"{state}: it has no audio stream")
            state = "its audio is truncated or damaged"
            rate_hz = codec.sample_rate
            if codec.name == "opus" and codec.extradata:  # RFC 7845: the input sample rate
                rate_hz = int.from_bytes(codec.extradata[12:16], "little") or rate_hz
            codec.options = {"err_detect": "crccheck+explode"} if codec.name == "flac" else {}
            yield Decoder(rate_hz, _build_chunks(_decode_frames(source, file, progress)))
    except av.PatchWelcomeError:
        raise InputError(
            "its encoding is not supported, or it chains Ogg streams that differ in rate or "
            "channel count: convert it to WAV or FLAC"
        ) from None
    except av.FFmpegError as error:
        raise InputError(f"{state}: {str(error.strerror).lower()}") from None


def _decode_frames(
    source: InputContainer, file: BinaryIO, progress: Progress | None
) -> Iterator[av.AudioFrame]:
    stream, format_name = source.streams.audio[0], source.format.name
    file_size = os.fstat(file.fileno()).st_size
    if format_name == "ogg":
        check_ogg_end(file)
    declared_seconds = float((stream.duration or 0) * (stream.time_base or 0))
    seconds, packet_count, is_damaged = 0.0, 0, False
    packets = source.demux(stream)
    for packet in _skip_tags(packets) if format_name == "mp3" else packets:
        packet_count += packet.size > 0
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            # Bytes before the first frame or after the last are not damage.
            is_damaged = seconds > 0
            continue
        for frame in frames:
            if is_damaged:
                raise InputError(f"its audio is damaged at {seconds:.3f} s")
            seconds += frame.samples / frame.sample_rate
            yield frame
        if progress and packet_count % 64 == 0 and packet.pos:
            progress(packet.pos, file_size)
    if format_name == "mp3":
        check_mp3_length(file, packet_count)
    elif format_name in ("flac", "ogg"):
        tolerance_seconds = _OGG_TOLERANCE_SECONDS if format_name == "ogg" else 1e-6
        if seconds < declared_seconds - tolerance_seconds:
            raise InputError(
                f"its audio is truncated or damaged: {seconds:.3f} of {declared_seconds:.3f} s "
                "can be decoded"
            )
        if is_damaged and seconds > declared_seconds + tolerance_seconds:
            raise InputError(f"its audio is truncated or damaged at {seconds:.3f} s")


def _skip_tags(packets: Iterable[av.Packet[av.AudioStream]]) -> Iterator[av.Packet[av.AudioStream]]:
    """Drop the tags between concatenated MP3 streams, which FFmpeg would parse as frames."""
    remaining_bytes, needs_sync = 0, False
    for packet in packets:
        content = bytes(packet) if packet.size else b""
        if remaining_bytes <= 0 and _TAG_SIGNATURE.match(content):
            header = _ID3_HEADER.search(content)
            remaining_bytes = header.start() + parse_id3_size(header[0]) if header else 1
        if remaining_bytes > 0:
            remaining_bytes, needs_sync = remaining_bytes - packet.size, True
        elif needs_sync:  # a false frame at the tag's end may overlap the next real one
            needs_sync = False
            if content[:2] >= b"\xff\xe0":
                yield packet
        else:
            yield packet


def _build_chunks(frames: Iterable[av.AudioFrame]) -> Iterator[Chunk]:
    """Convert to float32, in chunks of the length that libsndfile's have."""
    for (rate_hz, channel_count, _), group in groupby(
        frames, lambda frame: (frame.sample_rate, frame.layout.nb_channels, frame.format.name)
    ):
        chunk_length, fifo = CHUNK_SAMPLE_COUNT // channel_count, av.AudioFifo()
        for frame in chain(group, [None]):
            if frame is not None:
                frame.pts = None  # concatenated streams restart their timestamps
                fifo.write(frame)
            while fifo.samples >= (1 if frame is None else chunk_length):
                if block := fifo.read(chunk_length, partial=True):
                    yield Chunk(_convert_samples(block), rate_hz)


def _convert_samples(frame: av.AudioFrame) -> Floats:
    """(samples, channels), with integers scaled to the range from -1 to 1."""
    values = frame.to_ndarray()
    values = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    samples = values.astype(np.float32, copy=False)
    if values.dtype.kind != "f":
        samples *= 2.0 ** (1 - frame.format.bits)
    return samples - 1 if values.dtype.kind == "u" else samples
