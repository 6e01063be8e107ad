"""The cases of scale.py. Each module here defines `CASES`, a list of `Case`."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    """A `command` or a `snippet`, run in the directory where `build` wrote its input.

    `build(directory, scale)` is called once for each scale, 1 and 10, however many cases share it.
    It may return parameters, and may be None. `scale` and the parameters are `{fields}` in
    `command`, and variables in `setup` and `snippet`.
    """

    name: str
    build: Callable[[Path, int], Mapping[str, object] | None] | None
    command: str = ""  # the arguments of `neuralrack`; its time includes start-up
    snippet: str = ""  # Python statements
    setup: str = ""  # runs before `snippet`: excluded from the times, included in the peak memory


class MissingDataError(Exception):
    """Raised by `build` to skip its cases."""


def get_data_path(relative_path: str) -> Path:
    """Return a path under the directory that NEURALRACK_DATA names, or skip the case."""
    directory = os.environ.get("NEURALRACK_DATA")
    if not directory or not Path(directory, relative_path).exists():
        raise MissingDataError(f"needs $NEURALRACK_DATA/{relative_path}")
    return Path(directory, relative_path).resolve()
