"""The versioned .npz files that hold trained models: a JSON record and named arrays."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import limits
from ..errors import InputError
from .files import prefix_errors, write_atomically

Arrays = Mapping[str, NDArray[Any]]
# Raised by zipfile, NumPy and json on corrupt bytes, and by callers on a malformed record.
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError, TokenError, SyntaxError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError),
)


def write_archive(
    path: Path | str, kind: str, version: int, record: Mapping[str, Any], arrays: Arrays
) -> None:
    header = {"format": f"neuralrack {kind}", "version": version, **record}
    text = np.frombuffer(json.dumps(header, indent=1).encode(), np.uint8)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, record=text, **arrays)


def _check_directory(archive: zipfile.ZipFile) -> None:
    """Check the zip directory: no checksum covers it, and corruption could hide an array."""
    for entry in archive.infolist():
        if entry.comment:  # we write none, so a corrupt length now covers the next entries
            raise zipfile.BadZipFile("its directory has lost entries")
        archive.open(entry).close()  # which compares the name with that in the entry's own header


@contextmanager
def read_archive(
    path: Path | str, kind: str, version: int
) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Yield the record and the arrays. Errors raised in the block are reported as corruption."""
    wrong_format = InputError(f"it is not a neuralrack {kind} file")
    with prefix_errors(path), Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise wrong_format
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                assert arrays.zip is not None
                if "record" not in arrays:
                    raise wrong_format
                if sum(entry.file_size for entry in arrays.zip.infolist()) > limits.ARCHIVE_BYTES:
                    raise InputError(f"it holds more than {limits.ARCHIVE_BYTES:,} bytes")
                _check_directory(arrays.zip)
                record = json.loads(arrays["record"].tobytes())
                if record["format"] != f"neuralrack {kind}":
                    raise wrong_format
                if record["version"] > version:
                    raise InputError(
                        f"it is in format {record['version']}, from a newer neuralrack; "
                        f"this one reads up to format {version}"
                    )
                yield record, arrays
        except InputError:
            raise
        except _CORRUPTION_ERRORS as error:
            raise InputError(f"the {kind} file is damaged: {error}") from None
