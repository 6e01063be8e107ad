"""The rules that stop a command from replacing a user's data. docs/files.md states them.

The command line activates one guard per command, and every write consults it through
`files.check_output`. Without an active guard, as in library calls, nothing is protected.
"""

import mmap
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError

GENERATOR = "neuralrack"  # stored in the metadata of pictures

_FORMAT_KEY = rb'"format": "neuralrack '
_NEURON_HEADER = rb"neuron,(row,column|axis_0)\b"
_PROFILE_HEADER = rb"segment,(rows,share,)?neurons,"
# By suffix, a pattern that occurs in the files that neuralrack writes.
_SIGNATURES = {
    ".cod": rb"(?m)^#neuralrack",
    ".csv": rb"\A((source,.*,)?%b|%b|.*,weights_sha256,error\r?\n)"
    % (_NEURON_HEADER, _PROFILE_HEADER),
    ".gif": rb"!\xfe\nneuralrack\0",
    ".html": rb"""default-src 'none'; img-src data:; style-src 'unsafe-inline'">\s+<title>""",
    ".json": rb'(?m)^ ("report": ".*\.(?i:html)"|%b)' % _FORMAT_KEY,
    ".npz": _FORMAT_KEY,
    ".pdf": rb"/Creator \(neuralrack\)",
    ".png": rb"tEXtSoftware\0neuralrack",
    ".svg": rb"<dc:title>neuralrack</dc:title>",
}


def is_generated(path: Path, marker: bytes = b"") -> bool:
    """Return whether neuralrack wrote the file, and it contains `marker`."""
    if (signature := _SIGNATURES.get(path.suffix.lower())) is None:
        return False
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return bool(re.search(signature, data)) and data.find(marker) >= 0
    except OSError, ValueError:  # unreadable or empty
        return False


def _is_same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return False


def _is_inside(path: Path, directory: Path) -> bool:
    """Return whether `directory` holds the file, or a symbolic link to it, at any depth."""
    if any(_is_same_file(parent, directory) for parent in path.resolve().parents):
        return True
    return any(
        child.is_symlink() and any(_is_same_file(child, target) for target in (path, *path.parents))
        for child in directory.rglob("*")
    )


def _check_against_input(output: Path, input_path: Path) -> None:
    if not output.is_file():
        return
    if _is_same_file(output, input_path):
        raise InputError(f"{output}: the output would overwrite an input")
    if input_path.is_dir() and not is_generated(output) and _is_inside(output, input_path):
        raise InputError(
            f"{output}: the output would overwrite an input, in the directory {input_path}"
        )


@dataclass
class _Guard:
    inputs: set[Path] = field(default_factory=set)
    outputs: set[Path] = field(default_factory=set)  # accepted so far


_active_guard: ContextVar[_Guard | None] = ContextVar("output_guard", default=None)


@contextmanager
def guard_outputs() -> Iterator[None]:
    """Activate a new guard for the duration of one command."""
    with _active_guard.set(_Guard()):
        yield


def protect_inputs(paths: Iterable[Path]) -> None:
    """Forbid replacing these files, or files in these directories, for the rest of the command.

    Outputs that were accepted earlier are checked again, so the order of the calls is free.
    """
    if guard := _active_guard.get():
        for path in paths:
            guard.inputs.add(path)
            for output in guard.outputs:
                _check_against_input(output, path)


def register_output(path: Path, *, explicit: bool = False, marker: bytes = b"") -> None:
    """Accept `path` as an output of the command, or raise `InputError`.

    Unless the user gave the name (`explicit`, in this call or an earlier one), an existing file
    must be one that neuralrack wrote, and contain the `marker` that identifies the command.
    """
    guard = _active_guard.get()
    if guard is None or path in guard.outputs:
        return
    for input_path in guard.inputs:
        _check_against_input(path, input_path)
    if not explicit and path.is_file() and not is_generated(path, marker):
        raise InputError(
            f"{path}: the file exists and this command did not write it; "
            "move it away, or give --out another name"
        )
    guard.outputs.add(path)
