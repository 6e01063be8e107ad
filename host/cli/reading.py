"""Reading a command's input files, with progress and notices."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from neuralrack import InputError
from neuralrack._util.progress import Notice
from neuralrack.speech.frontend import FrontEnd

from ..io.annotation import NamePattern
from ..io.columns import ColumnSelection
from ..io.datasets import Dataset, read_inputs
from ..run import Run
from .console import print_notice, show_progress


def read_with_progress(
    inputs: Iterable[Path],
    front_end: FrontEnd,
    selection: ColumnSelection | None = None,
    notice: Notice = print_notice,
) -> Dataset:
    with show_progress("Reading") as progress:
        return read_inputs(inputs, front_end, notice, progress, selection)


def read_or_bundled(
    inputs: Sequence[Path],
    bundled: Path,
    front_end: FrontEnd,
    selection: ColumnSelection | None = None,
) -> Dataset:
    if not inputs:
        print_notice("no input was given, so this runs on the bundled synthetic speech")
    return read_with_progress(inputs or [bundled], front_end, selection)


def read_for_run(
    run: Run,
    inputs: Iterable[Path],
    selection: ColumnSelection | None = None,
    notice: Notice = print_notice,
    name_pattern: NamePattern | None = None,
) -> Dataset:
    """Read `inputs` with the front end, or the column names and dialect, of the run's training."""
    front_end = run.front_end or FrontEnd()
    if name_pattern and front_end.normalise == "speaker":
        front_end = replace(front_end, speaker_pattern=name_pattern.text)
    selection = replace(
        selection or ColumnSelection(),
        known_columns=run.columns,
        known_categories=run.categories,
        known_label=run.label,
        known_dialect=run.dialect,
    )
    dataset = read_with_progress(inputs, front_end, selection, notice)
    path, order = dataset.sources[0].path, run.weights.shape[-1]
    if dataset.front_end and not run.front_end:
        raise InputError(f"{path} is audio, and the map was not trained on audio")
    if (input_order := dataset.vectors.shape[1]) != order:
        raise InputError(
            f"{path} has vectors of order {input_order}, and the map has order {order}"
        )
    return dataset


def read_inputs_or_training_data(
    run: Run,
    inputs: Sequence[Path],
    selection: ColumnSelection,
    name_pattern: NamePattern | None = None,
    notice: Notice = print_notice,
) -> Dataset | None:
    """Read `inputs`, or else the run's training data if it is still readable."""
    if inputs:
        return read_for_run(run, inputs, selection, notice, name_pattern)
    try:
        return read_for_run(run, run.inputs, selection, notice) if run.inputs else None
    except InputError as error:
        print_notice(f"the run's own data cannot be read: {error}")
        return None
