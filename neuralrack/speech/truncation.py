"""Checks of a file's length against its header. Both decoders read a truncated file silently."""

import os
import re
import struct
from itertools import chain
from typing import BinaryIO

import soundfile

from ..errors import InputError

_CHUNK_SIZE_MISMATCH = re.compile(
    r"^ *(?:data|SSND|BODY|riff|Data Size|Riff size) *: (\d+) \(should be (\d+)", re.M
)
# Programs that write to a pipe declare a size near the largest that 31, 32 or 63 bits hold.
_UNKNOWN_SIZES = (
    range(0x7F00_0000, 0x8100_0000),
    range(0xFF00_0000, 1 << 32),
    range(1 << 62, 1 << 64),
)
_MAX_WAV_PADDING_BYTES = 4096
_WAV_CHUNK_HEADER = re.compile(rb"\0?[\w ]{4}(?P<size>.{4})", re.S)  # after an optional pad byte
_TAG_SIGNATURE = re.compile(rb"\0?(?:ID3|TAG|APETAGEX)")
_MAX_OGG_PAGE_BYTES = 65_307
_OGG_PAGE_HEADER = re.compile(rb"OggS\x00(?P<flags>[\x00-\x07]).{20}(?P<segment_count>.)", re.S)
_OGG_END_OF_STREAM = 4
_XING_HEADER = re.compile(rb"(?:Xing|Info)\0\0\0(.)(.{4})(.{4})", re.S)


def check_chunk_sizes(audio: soundfile.SoundFile) -> None:
    """Raise `InputError` if libsndfile's log reports a chunk that extends past the file's end."""
    log = audio.extra_info
    for declared, actual in (map(int, sizes) for sizes in _CHUNK_SIZE_MISMATCH.findall(log)):
        # A missing pad byte loses no sample.
        if actual + 1 < declared and not any(declared in sizes for sizes in _UNKNOWN_SIZES):
            raise InputError(f"it is truncated: {actual:,} of {declared:,} bytes are there")
    if "truncated file" in log:
        raise InputError("it is truncated: its end is missing")


def has_undeclared_samples(audio: soundfile.SoundFile, file: BinaryIO) -> bool:
    """Whether a WAV file's samples outrun its header, as after an interrupted recording."""
    if audio.format == "RF64":
        return bool(audio.frames == 0)
    file_size = os.fstat(file.fileno()).st_size
    file.seek(0)
    if not file.read(12).startswith(b"RIFF"):
        return False
    chunk_id, size = b"", 0
    while chunk_id != b"data":
        file.seek(size + size % 2, os.SEEK_CUR)
        if len(header := file.read(8)) < 8:
            return False
        chunk_id, size = struct.unpack("<4sI", header)
    trailer_size = file_size - file.seek(size, os.SEEK_CUR)
    if trailer_size <= (_MAX_WAV_PADDING_BYTES if audio.frames else 0):
        return False
    trailer = file.read(16)
    chunk = _WAV_CHUNK_HEADER.match(trailer)
    if _TAG_SIGNATURE.match(trailer) or (
        chunk and int.from_bytes(chunk["size"], "little") <= trailer_size
    ):
        return False
    # Zeros up to the end are preallocated space.
    return any(block.strip(b"\0") for block in chain([trailer], iter(lambda: file.read(4096), b"")))


def read_sphere_sample_count(audio: soundfile.SoundFile, file: BinaryIO) -> int:
    """The samples per channel that a NIST SPHERE header declares, or 0."""
    file.seek(0)
    match = re.search(rb"^sample_count -i (\d+)", file.read(1024), re.M)
    # Some writers count the samples of all channels together.
    return 0 if not match or int(match[1]) == audio.frames * audio.channels else int(match[1])


def check_ogg_end(file: BinaryIO) -> None:
    """Raise `InputError` unless the last page is complete and has the end-of-stream flag."""
    file.seek(max(file.seek(0, os.SEEK_END) - 2 * _MAX_OGG_PAGE_BYTES, 0))
    tail = file.read()
    for page in list(_OGG_PAGE_HEADER.finditer(tail))[-1:]:
        body_offset = page.end() + page["segment_count"][0]
        page_end = body_offset + sum(tail[page.end() : body_offset])
        if page["flags"][0] & _OGG_END_OF_STREAM and page_end <= len(tail):
            return
    raise InputError("it is truncated: its end is missing")


def parse_id3_size(header: bytes) -> int:
    """The size of an ID3v2 tag with its 10-byte `header`, which has it in four 7-bit digits."""
    return 10 + sum(byte << 7 * index for index, byte in enumerate(header[9:5:-1]))


def check_mp3_length(file: BinaryIO, frame_count: int) -> None:
    """Raise `InputError` if a Xing or Info header declares more than `frame_count` frames."""
    file.seek(0)
    header = file.read(10)
    offset = parse_id3_size(header) if header.startswith(b"ID3") else 0
    file.seek(offset)
    if not (match := _XING_HEADER.search(file.read(64))) or not match[1][0] & 1:
        return
    declared_frames, declared_bytes = map(int.from_bytes, match.group(2, 3))
    if match[1][0] & 2 and file.seek(0, os.SEEK_END) - offset < declared_bytes:
        frame_count -= 1  # the last frame is partial
    if frame_count < declared_frames:
        raise InputError(
            f"it is truncated or damaged: {frame_count:,} of {declared_frames:,} frames are there"
        )
