"""The journal of finished points, from which an interrupted sweep resumes.

After a line that names the format, each line is the JSON of `[key, rows]`. A key hashes every
input of the point, so a line is never reused for other data, settings or code.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from neuralrack import InputError
from neuralrack._util.files import check_output, prefix_errors

from .plan import Plan, Row

_HEADER = b'{"format": "neuralrack sweep journal", "version": 1}\n'


@cache
def compute_code_digest() -> str:
    """Hash the installed sources. A wheel and a checkout give the same digest on any system."""
    roots = [Path(str(files(f"neuralrack{name}"))) for name in ("", ".host", ".firmware")]
    paths = {path for root in roots for glob in ("*.py", "*.mc") for path in root.rglob(glob)}
    texts = sorted(path.read_text("utf-8") for path in paths)
    return hashlib.sha256("".join(texts).encode()).hexdigest()


def _encode_value(value: Any) -> Any:
    """Convert a dataclass or an array for JSON. Its repr would be truncated."""
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return np.asarray(value, str).tolist()


def _iter_point_keys(plan: Plan) -> Iterator[str]:
    for case in plan.cases:
        inputs = compute_code_digest(), case.source.digest, repr(case.rack), dict(case.values)
        inputs_and_outputs = *inputs, plan.measures, plan.checkpoints
        text = json.dumps(inputs_and_outputs, sort_keys=True, default=_encode_value)
        digest = hashlib.sha256(text.encode()).hexdigest()[:32]
        yield from (f"{digest}-{seed}" for seed in plan.seeds)


class Journal:
    def __init__(self, path: Path, file: BinaryIO, plan: Plan) -> None:
        self._path, self._file, self._keys = path, file, list(_iter_point_keys(plan))

    def read_finished(self) -> dict[int, list[Row]]:
        """Return the stored rows of the plan's points, by point index."""
        rows_by_key, plan_keys, line = {}, set(self._keys), b"\n"
        for line in self._file:
            with suppress(ValueError, TypeError):  # the line is truncated if the sweep was killed
                key, rows = json.loads(line)
                if key in plan_keys:
                    rows_by_key[key] = rows
        if not line.endswith(b"\n"):
            self._file.write(b"\n")
        return {i: rows_by_key[key] for i, key in enumerate(self._keys) if key in rows_by_key}

    def append_point(self, point: int, rows: list[Row]) -> None:
        with prefix_errors(self._path):
            self._file.write(json.dumps([self._keys[point], rows]).encode() + b"\n")
            self._file.flush()


@contextmanager
def open_journal(path: Path, plan: Plan) -> Iterator[Journal]:
    check_output(path, explicit=True)  # it is only appended to, and its header is checked below
    with prefix_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b")
    try:
        with prefix_errors(path):
            file.seek(0)
            header = file.readline(len(_HEADER))
            if not _HEADER.startswith(header):
                raise InputError("it is not this neuralrack's sweep journal; move it away")
            file.write(_HEADER[len(header) :])  # a full disk may have truncated the header
            file.flush()
        yield Journal(path, file, plan)
    finally:
        with suppress(OSError):  # closing retries a failed write, which has been reported
            file.close()
