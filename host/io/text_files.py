"""Reads users' text files, which may be compressed."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO

from neuralrack import InputError, limits

_COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
COMPRESSED_SUFFIXES = (*_COMPRESSION_MODULES, ".zip")
_CHUNK_BYTES = 1 << 22


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSED_SUFFIXES


def get_format_suffix(path: Path) -> str:
    """Return the suffix in lower case, or for a compressed file the one before it."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


@contextmanager
def _open_zip_member(file: IO[bytes]) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(file) as archive:
        # macOS adds a hidden file of attributes for each member.
        names = [
            entry.filename
            for entry in archive.infolist()
            if not (entry.is_dir() or PurePosixPath(entry.filename).name.startswith("."))
        ]
        if len(names) != 1:
            raise InputError(f"expected one table in the archive, got {len(names)} files; unzip it")
        with archive.open(names[0]) as member:
            yield member


def _decompress_file(path: Path) -> io.BytesIO:
    suffix, data = path.suffix.lower(), io.BytesIO()
    module = None if suffix == ".zip" else import_module(_COMPRESSION_MODULES[suffix])
    errors = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
    with path.open("rb") as file:
        try:
            with module.open(file) if module else _open_zip_member(file) as stream:
                while data.write(stream.read(_CHUNK_BYTES)):
                    if data.tell() > limits.TEXT_BYTES:
                        raise InputError(f"it unpacks to more than {limits.TEXT_BYTES:,} bytes")
        except (*errors, getattr(module, "ZstdError", OSError)) as error:
            raise InputError(f"it cannot be decompressed as {suffix}: {error}") from None
    data.seek(0)
    return data


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """Read a text file with universal newlines, and without a byte order mark."""
    if (size := path.stat().st_size) > limits.TEXT_BYTES:
        raise InputError(f"it has {size:,} bytes, and a text file may have {limits.TEXT_BYTES:,}")
    try:
        with _decompress_file(path) if is_compressed(path) else path.open("rb") as file:
            text = io.TextIOWrapper(file, encoding).read()
    except LookupError:
        raise InputError(f"there is no text encoding called {encoding!r}") from None
    except UnicodeError:
        raise InputError(
            f"it is not {encoding.upper()} text; save it as that, or name its "
            "--encoding (Excel writes cp1252 or utf-16)"
        ) from None
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise InputError(f"line {line} holds a zero byte: the file is damaged, or is not text")
    return text.removeprefix("\N{BYTE ORDER MARK}")
