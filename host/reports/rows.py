"""The rows of a data set as text: where each came from, its winner and its values."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuralrack._util.arrays import Floats, Indices

from ..io.datasets import Dataset
from ..run import Run
from .formatting import MISSING, shorten_text

MAX_CELL_LENGTH = 48
_MAX_EXTRA_COLUMNS = 4  # the line number, then columns such as identifiers


def format_measurement(value: float) -> str:
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e16 else f"{value:z.7g}"


@dataclass(frozen=True, eq=False)
class MappedRows:
    """The usable rows of `dataset`, on the map of `run`. Row indices count only those rows."""

    run: Run
    dataset: Dataset
    vectors: Floats
    winners: Indices

    @cached_property
    def distances(self) -> Floats:
        """Each row's unclipped distance to its winner, in standard deviations."""
        return self.run.compute_winner_distances(self.vectors, self.winners)

    @cached_property
    def _dataset_rows(self) -> Indices:
        return np.flatnonzero(self.dataset.is_usable)

    @cached_property
    def _columns(self) -> list[tuple[str, slice | None]]:
        """For each element, its column's name, and the elements of that column's levels."""
        schema = self.run.schema
        names, slices = schema.columns or self.run.element_names, schema.category_slices
        counts = schema.count_elements(len(names))
        return [(name, slices.get(i)) for i, name in enumerate(names) for _ in range(counts[i])]

    @cached_property
    def _element_names(self) -> tuple[str, ...]:
        return self.run.element_names

    def get_column_name(self, element: int) -> str:
        return self._columns[element][0]

    def format_cell(self, vector: Floats, element: int) -> str:
        """Format the column that holds `element`: a number, or a category's commonest level."""
        if math.isnan(value := vector.item(element)):
            return MISSING
        name, levels = self._columns[element]
        if levels is None:
            return format_measurement(value)
        level_name = self._element_names[levels.start + int(vector[levels].argmax())]
        return shorten_text(level_name.removeprefix(f"{name}="), MAX_CELL_LENGTH)

    def format_origins(self, rows: Indices) -> list[list[str]]:
        """Return a header, then the cells that identify each of `rows`, and its label."""
        dataset = self.dataset
        extra_names = dict.fromkeys(name for extra in dataset.extra_columns for name in extra)
        names = [name for name in extra_names if name != dataset.label][:_MAX_EXTRA_COLUMNS]
        has_files = len(dataset.sources) > 1
        header = ["file"] * has_files + (["seconds"] if dataset.front_end else names)
        header += [dataset.label or "label"] * bool(dataset.labels)
        table: list[list[object]] = [[*header]]
        indices = self._dataset_rows[rows]
        ends = [source.rows.stop for source in dataset.sources]
        for index, file_index in zip(indices, np.searchsorted(ends, indices, "right"), strict=True):
            path, file_rows = dataset.sources[file_index]
            offset = int(index) - file_rows.start
            cells: list[object] = [path] * has_files
            if dataset.front_end:
                cells.append(f"{dataset.front_end.seconds(np.array([offset]))[0]:.3f}")
            elif names:
                extra = dataset.extra_columns[file_index]
                cells += [extra[name][offset] if name in extra else MISSING for name in names]
            table.append([*cells, dataset.labels[index]] if dataset.labels else cells)
        return [[shorten_text(str(cell), MAX_CELL_LENGTH) for cell in cells] for cells in table]

    def select_nearest(self, max_count: int) -> Indices:
        """Return up to `max_count` rows, shared evenly among the neurons, each one's nearest first.

        Every prefix of the result is such a selection too.
        """
        order = np.lexsort((self.distances, self.winners))
        sorted_winners = self.winners[order]
        ranks = np.arange(len(order)) - np.searchsorted(sorted_winners, sorted_winners)
        return order[np.argsort(ranks, kind="stable")[:max_count]]
