"""Reads files and directories into one array of vectors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuralrack import InputError
from neuralrack._util.arrays import Flags, Floats
from neuralrack._util.files import prefix_errors
from neuralrack._util.output_guard import is_generated, protect_inputs
from neuralrack._util.progress import Notice, Progress, scale_progress
from neuralrack._util.text import format_list
from neuralrack.speech.audio import AUDIO_SUFFIXES, stream_audio
from neuralrack.speech.frontend import FrontEnd

from ..settings.schema import Levels, Schema
from .categories import describe_categories, encode_categories, merge_levels
from .columns import ColumnSelection, has_names
from .normalisation import normalise_vectors
from .text_files import get_format_suffix, is_compressed
from .vectors import DIRECTORY_SUFFIXES, FileVectors, find_reader

_PROGRESS_STEPS = 1000


class SourceFile(NamedTuple):
    path: Path
    rows: slice  # of `Dataset.vectors`


@dataclass(frozen=True, eq=False)
class Dataset:
    """The concatenated vectors of one or more files."""

    vectors: Floats
    sources: list[SourceFile]
    front_end: FrontEnd | None  # None unless the files are audio or feature files
    skipped_paths: list[Path]
    columns: tuple[str, ...] | None = None
    label: str | None = None  # the column that `labels` came from
    labels: Sequence[str] | None = None  # "" for a row without one
    extra_columns: Sequence[Mapping[str, Sequence[object]]] = ()  # of each source
    is_silent: Flags | None = None  # with a front end; determined before normalisation
    categories: Levels = field(default_factory=dict)  # `vectors` has an indicator for each level
    omitted_columns: tuple[str, ...] = ()
    sample_weights: Floats | None = None
    variable: NDArray[Any] | None = None  # the column `ColumnSelection.variable`

    @property
    def schema(self) -> Schema:
        return Schema(self.columns, self.categories)

    @cached_property
    def is_usable(self) -> Flags:
        """False for a row without values, and for digital silence, which would attract neurons."""
        if self.is_silent is not None:
            return ~self.is_silent
        return np.asarray(~np.isnan(self.vectors).all(axis=1))

    def get_usable_vectors(self) -> Floats:
        """Return the vectors to train on, without a copy if all are usable."""
        return self.vectors if self.is_usable.all() else self.vectors[self.is_usable]

    def get_usable_labels(self) -> list[str]:
        """Return the labels of the usable rows, or an empty list if none has a label."""
        labels = list(compress(self.labels, self.is_usable.tolist())) if self.labels else []
        return labels if any(labels) else []

    def build_origin_columns(self) -> dict[str, Iterable[object]]:
        """Return the export columns that identify each row: its file, position and extra cells."""
        sizes = [rows.stop - rows.start for _, rows in self.sources]
        files = (repeat(str(s.path), size) for s, size in zip(self.sources, sizes, strict=True))
        columns: dict[str, Iterable[object]] = {"source": chain.from_iterable(files)}
        if front_end := self.front_end:
            times = (front_end.seconds(np.arange(size)).tolist() for size in sizes)
            return columns | {"seconds": chain.from_iterable(times)}

        def iter_cells(name: str) -> Iterator[object]:
            for extra, size in zip(self.extra_columns, sizes, strict=True):
                yield from extra.get(name, repeat(None, size))

        for name in dict.fromkeys(chain.from_iterable(self.extra_columns)):
            columns["source (column)" if name == "source" else name] = iter_cells(name)
        return columns | ({"label": self.labels} if self.labels and not self.label else {})


def _iter_data_files(directory: Path, notice: Notice, skip_audio: bool) -> Iterator[Path]:
    """Yield the non-hidden audio files or, if there are none, tables, in a portable order."""
    visible = [
        path
        for path in sorted(directory.rglob("*"), key=lambda path: path.parts)
        if not any(part.startswith(".") for part in path.relative_to(directory).parts)
        and path.is_file()
    ]
    audio = [path for path in visible if path.suffix.lower() in AUDIO_SUFFIXES and not skip_audio]
    tables = [path for path in visible if path.suffix.lower() in DIRECTORY_SUFFIXES]
    parquet = [path for path in visible if path.suffix.lower() == ".parquet"]
    compressed = [
        path
        for path in visible
        if is_compressed(path) and get_format_suffix(path) in DIRECTORY_SUFFIXES
    ]
    if compressed and not audio and (tables or parquet):  # they may be copies of the others
        notice(f"skipped {format_list(compressed, 3)}: compressed; name them to read them")
    for path in audio or tables or parquet or compressed:
        if is_generated(path):
            notice(f"skipped {path}: it is a neuralrack export; name it to read it")
        else:
            yield path


def _get_file_identity(path: Path) -> object:
    """Return a key that is equal for hard links too, where the file system has inode numbers."""
    with suppress(OSError):
        if (status := path.stat()).st_ino:
            return status.st_dev, status.st_ino
    return path.resolve()


def expand_inputs(
    inputs: Iterable[Path], notice: Notice = lambda text: None, skip_audio: bool = False
) -> dict[Path, bool]:
    """Map each file, under the first of its paths, to whether the user named it explicitly."""
    files: dict[Path, bool] = {}
    first_paths: dict[object, Path] = {}
    for input_path in inputs:
        protect_inputs([input_path])
        is_explicit = not input_path.is_dir()
        paths = [input_path] if is_explicit else [*_iter_data_files(input_path, notice, skip_audio)]
        if not paths:
            kinds = ", ".join(("audio",) * (not skip_audio) + DIRECTORY_SUFFIXES) + ", .parquet"
            raise InputError(f"{input_path}: it holds no {kinds}")
        for path in paths:
            first_path = first_paths.setdefault(_get_file_identity(path), path)
            files[first_path] = is_explicit or files.get(first_path, False)
    return files


def read_file(
    path: Path, front_end: FrontEnd, selection: ColumnSelection, progress: Progress | None = None
) -> FileVectors:
    """Read one table, feature file or recording, without normalisation."""
    if reader := find_reader(path):
        part = reader(path, selection)
        if np.isnan(part.vectors).all():
            raise InputError("every value is missing")
        if front_end.features == "file" and (is_missing := np.isnan(part.vectors)).any():
            row, column = divmod(int(is_missing.argmax()), is_missing.shape[1])
            name = part.columns[column] if part.columns else f"column {column + 1}"
            raise InputError(f"row {row + 1:,} of the features has no value for {name}")
        return part
    return FileVectors(front_end.compute_vectors(stream_audio(path, front_end.rate_hz, progress)))


def read_inputs(
    inputs: Iterable[Path],
    front_end: FrontEnd,
    notice: Notice,
    progress: Progress | None = None,
    selection: ColumnSelection | None = None,
) -> Dataset:
    """Read files and directories. An invalid file is skipped only if a directory supplied it."""
    has_features = front_end.features == "file"
    files, selection = expand_inputs(inputs, notice, has_features), selection or ColumnSelection()
    map_categories = selection.known_categories
    if has_features:  # the text in a file of speech features is annotation
        selection = replace(selection, detects_categories=False)
    tables = [path for path in files if find_reader(path)]
    if not tables:
        selection.reject_column_options("audio")
    elif audio := [path for path in files if not find_reader(path)]:
        raise InputError(f"{tables[0]} holds vectors and {audio[0]} audio: give one kind of file")
    elif front_end.normalise != "none" and not has_features:
        raise InputError(
            f"{tables[0]} holds vectors, and --normalise needs audio or --features file"
        )
    parts: dict[Path, FileVectors] = {}
    errors: dict[Path, str] = {}
    for index, (path, is_explicit) in enumerate(files.items()):
        start, stop = index * _PROGRESS_STEPS, (index + 1) * _PROGRESS_STEPS
        file_progress = scale_progress(progress, start, stop, len(files) * _PROGRESS_STEPS)
        try:
            with prefix_errors(path):
                parts[path] = part = read_file(path, front_end, selection, file_progress)
        except InputError as error:
            if is_explicit:
                raise
            errors[path] = str(error)
            continue
        file_progress(1, 1)
        for note in part.notes:
            notice(f"{path}: {note}")
        adds_names = has_names(part.columns) and not has_names(selection.known_columns)
        if adds_names or not selection.known_columns:
            selection = replace(selection, known_columns=part.columns)
            if map_categories is None:
                selection = replace(selection, known_categories=part.levels)
    first_error = next(iter(errors.values()), "none was given")
    if not parts:
        raise InputError(f"no file could be used; {first_error}")
    if tables and len(errors) > len(parts):  # the first file may be the mismatched one
        raise InputError(f"most files cannot be read as {next(iter(parts))} was; {first_error}")
    for message in errors.values():
        notice(f"skipped {message}")
    categories = _encode_files(parts, map_categories, notice)
    dataset = replace(_concatenate_files(parts, list(errors)), categories=categories)
    if tables and not has_features:
        _report_missing_values(dataset, notice)
        return dataset
    is_silent = front_end.is_silent(dataset.vectors)
    vectors = normalise_vectors(dataset.vectors, ~is_silent, dataset.sources, front_end)
    return replace(dataset, vectors=vectors, front_end=front_end, is_silent=is_silent)


def _encode_files(parts: dict[Path, FileVectors], known: Levels | None, notice: Notice) -> Levels:
    """Replace each part's codes by indicators of the `known` levels, or else of all the files'."""
    if not (encoded := {path: part for path, part in parts.items() if part.levels}):
        return {}
    first_path, first = next(iter(encoded.items()))
    if known:
        schema = Schema(first.columns, known)
    else:
        with prefix_errors(first_path):
            schema = merge_levels(first.columns, [part.levels for part in encoded.values()])
        notice(describe_categories(schema))
    for path, part in encoded.items():
        with prefix_errors(path):
            vectors, notes = encode_categories(part.vectors, part.levels, schema)
            if np.isnan(vectors).all():
                raise InputError(f"every value is missing: {notes[0]}")
        parts[path] = replace(part, vectors=vectors)
        for note in notes:
            notice(f"{path}: {note}")
    return schema.categories


def _concatenate_files(parts: dict[Path, FileVectors], skipped: list[Path]) -> Dataset:
    first_path, first = next(iter(parts.items()))
    expected, start, sources = first.vectors.shape[1], 0, []
    for path, part in parts.items():
        if (order := part.vectors.shape[1]) != expected:
            raise InputError(f"{path} has vectors of order {order}, and {first_path} of {expected}")
        sources.append(SourceFile(path, slice(start, start := start + len(part.vectors))))
    arrays = [part.vectors for part in parts.values()]
    vectors = np.concatenate(arrays) if len(arrays) > 1 else first.vectors
    labels = None
    if any(part.labels for part in parts.values()):
        labels = [x for part in parts.values() for x in part.labels or [""] * len(part.vectors)]
    extras = [part.extra_columns for part in parts.values()]
    dataset = Dataset(vectors, sources, None, skipped, first.columns, first.label, labels, extras)
    row_values: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts.values()])
        for name in ("sample_weights", "variable")
        if getattr(first, name) is not None
    }
    return replace(dataset, omitted_columns=first.omitted_columns, **row_values)


def _report_missing_values(dataset: Dataset, notice: Notice) -> None:
    is_missing = np.isnan(dataset.vectors)
    if not is_missing.any():
        return
    notice(dataset.schema.describe_missing_values(is_missing))
    for path, file_rows in dataset.sources:
        if (empty_rows := np.flatnonzero(~dataset.is_usable[file_rows])).size:
            notice(
                f"{path}: rows without any value, which have no winner: {len(empty_rows):,}; "
                f"the first is row {empty_rows[0] + 1:,} of the data"
            )
