"""Paths of training data, stored relative to a map's file so that both can be moved together."""

import os
from collections.abc import Iterable
from pathlib import Path


def format_inputs(inputs: Iterable[Path], map_file: Path | str) -> list[str]:
    directory = Path(map_file).resolve().parent
    return [
        Path(os.path.relpath(path, directory) if path.drive == directory.drive else path).as_posix()
        for path in map(Path.resolve, inputs)
    ]


def resolve_inputs(stored: Iterable[str], map_file: Path | str) -> tuple[Path, ...]:
    return tuple((Path(map_file).resolve().parent / path).resolve() for path in stored)
