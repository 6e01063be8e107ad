"""Checked atomic writes, and error messages that name the file."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from .output_guard import register_output


@contextmanager
def prefix_errors(location: Path | str) -> Iterator[None]:
    """Prefix `location` to the message of an `InputError` or `OSError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
    except OSError as error:
        raise InputError(f"{location}: {(error.strerror or str(error)).lower()}") from None


def check_output(
    path: Path, suffixes: Iterable[str] = (), *, explicit: bool = False, marker: bytes = b""
) -> None:
    """Raise `InputError` if `path` cannot or must not be written.

    Every write calls this; commands also call it before their work. `explicit` and `marker` are
    those of `register_output`.
    """
    with prefix_errors(path):
        if suffixes and path.suffix.lower() not in suffixes:
            raise InputError(f"the output's name must end in {' or '.join(suffixes)}")
        if path.exists():
            if not path.is_file():
                raise InputError("the output exists and is not a regular file")
            if not os.access(path, os.W_OK):
                raise InputError("the output exists and is write-protected")
        directory = next(parent for parent in path.resolve().parents if parent.exists())
        if not (directory.is_dir() and os.access(directory, os.W_OK)):
            raise InputError(f"{directory} is not a writable directory")
    register_output(path, explicit=explicit, marker=marker)


@contextmanager
def write_atomically(path: Path | str) -> Iterator[Path]:
    """Yield a temporary path, which atomically replaces `path` if the block succeeds."""
    check_output(Path(path))
    target = Path(path).resolve()
    temporary_path = target.with_name(f".{secrets.token_hex(6)}.part{Path(path).suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            temporary_path.chmod(target.stat().st_mode)
        temporary_path.replace(target)
    except OSError as error:
        with prefix_errors(path):
            raise error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path | str, text: str) -> None:
    with write_atomically(path) as temporary_path:
        # `text` may contain a file name that is not valid UTF-8.
        temporary_path.write_text(text, "utf-8", "backslashreplace")
