"""The profile table of a map's segments."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.sparse import is_sparse

from ..io.exports import mark_duplicates
from ..run import Run
from .formatting import format_number, format_table

if TYPE_CHECKING:
    from pandas import DataFrame

_BATCH_ELEMENTS = 1 << 20
_MAX_LISTED_ELEMENTS = 60
_SIZE_COLUMNS = ("rows", "share", "neurons")


def compute_group_means(
    table: Floats, groups: Indices, group_count: int, weights: Indices | None = None
) -> Floats:
    """Return the mean of each column's present values, [group, column]; NaN if there are none."""
    from scipy.sparse import csc_array

    row_count, column_count = table.shape
    factors = np.ones(row_count) if weights is None else weights.astype(np.float64)
    membership = csc_array((factors, (groups, np.arange(row_count))), (group_count, row_count))
    sums, counts = np.zeros((2, group_count, column_count))
    batch_size = _BATCH_ELEMENTS // column_count + 1
    for start in range(0, row_count, batch_size):
        rows = slice(start, start + batch_size)
        values = cast("Any", table[rows]).toarray() if is_sparse(table) else table[rows]
        is_present = ~np.isnan(values)
        sums += membership[:, rows] @ np.where(is_present, values, 0)
        counts += membership[:, rows] @ is_present
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))


def build_profile(
    run: Run, table: Floats | None = None, winners: Indices | None = None
) -> DataFrame:
    """Return a row for each segment: its size, and each element's mean in the data's units.

    The mean of a category's level is its share of the rows.
    Without a `table`, the neurons stand for the training rows that they won. `winners` are those
    of `table`, if the caller has them.
    """
    from pandas import DataFrame, Index

    segmentation = run.get_segmentation()
    count, of_neuron = segmentation.count, segmentation.of_neuron
    if table is None:
        hits = run.get_hits()
        means = compute_group_means(run.centres, of_neuron, count, hits)
        sizes = None if hits is None else np.bincount(of_neuron, hits).astype(np.int64)
    else:
        segments = of_neuron[run.winners(table) if winners is None else winners]
        means = compute_group_means(table, segments, count)
        sizes = np.bincount(segments, minlength=count)
    names = mark_duplicates(run.element_names, ("segment", *_SIZE_COLUMNS))
    profile = DataFrame(means, Index(segmentation.labels, name="segment"), names)
    profile.insert(0, "neurons", np.bincount(of_neuron))
    if sizes is not None:
        profile.insert(0, "share", sizes / sizes.sum())
        profile.insert(0, "rows", sizes)
    return profile


def format_profile(run: Run, profile: DataFrame) -> str:
    """Format a profile for a terminal, with a column for each segment."""
    rows: list[list[object]] = [["segment", *profile.index]]
    shares = {"share", *(set(run.element_names) - set(run.columns or run.element_names))}
    for name, values in profile.iloc[:, :_MAX_LISTED_ELEMENTS].items():
        format_cell = "{:.1%}".format if name in shares else format_number
        rows.append([name, *(format_cell(x) if x == x else "-" for x in values)])
    omitted_count = len(profile.columns) - _MAX_LISTED_ELEMENTS
    return format_table(rows) + f"\n... and {omitted_count:,} more elements" * (omitted_count > 0)
