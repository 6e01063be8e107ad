"""Exports a map's weights and winners as CSV files."""

from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neuralrack._util.arrays import Indices

from ..run import Run
from .spreadsheet import write_csv, write_csv_columns

if TYPE_CHECKING:
    from pandas import DataFrame


def _build_neuron_columns(run: Run) -> dict[str, list[object]]:
    axis_count = len(run.lattice.shape)
    names = ["row", "column"] if axis_count == 2 else [f"axis_{axis}" for axis in range(axis_count)]
    columns: dict[str, list[object]] = {"neuron": list(range(run.lattice.neuron_count))}
    columns |= dict(zip(names, run.lattice.coordinates.T.tolist(), strict=True))
    if labelling := run.labelling:
        columns["neuron_label"] = labelling.labels.tolist()
        if len(labelling.other_labels):
            columns["neuron_other_labels"] = [" ".join(x[1:]) for x in labelling.list_labels()]
    if run.segmentation:
        columns["segment"] = run.segmentation.classify(slice(None)).tolist()
    return columns


def mark_duplicates(names: Iterable[str], reserved: Container[str]) -> list[str]:
    """Mark the `names` that are also `reserved`, because CSV readers drop duplicate headings."""
    return [f"{name} (column)" if name in reserved else name for name in names]


def build_neuron_frame(run: Run, hits: Indices | None) -> DataFrame:
    """Return each neuron's coordinates, label, segment, `hits` and weights, in the data's units."""
    from pandas import DataFrame, concat

    columns = _build_neuron_columns(run)
    if hits is not None:
        columns["hits"] = hits.tolist()
    weights = DataFrame(run.centres, columns=mark_duplicates(run.element_names, columns))
    return concat([DataFrame(columns), weights], axis=1).set_index("neuron")


def write_weights(run: Run, path: Path | str) -> None:
    """Write each neuron's coordinates, label and weights, in the data's units."""
    columns = _build_neuron_columns(run)
    if run.labelling:
        columns["hits"] = run.labelling.hits.tolist()
    neurons = zip(run.centres, *columns.values(), strict=True)
    rows = ([*cells, *centre.tolist()] for centre, *cells in neurons)
    write_csv(path, [*columns, *mark_duplicates(run.element_names, columns)], rows)


def write_winners(
    run: Run,
    winners: Indices,
    leading: Mapping[str, Iterable[object]],
    trailing: Mapping[str, Iterable[object]],
    path: Path,
) -> None:
    """Write each vector's `leading` columns, winner (-1 for none) and `trailing` columns."""
    columns = _build_neuron_columns(run)
    winner_cells = (np.array([*cells, None], object)[winners] for cells in columns.values())
    header = [*mark_duplicates(leading, [*columns, *trailing]), *columns, *trailing]
    write_csv_columns(path, header, [*leading.values(), *winner_cells, *trailing.values()])
