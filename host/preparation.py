"""Prepares a table for training: its scaling, with transforms and weights, and its row weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neuralrack._util.arrays import Floats, Indices
from neuralrack.errors import InputError
from neuralrack.machine.job import Vectors
from neuralrack.scaling import Scaling
from neuralrack.transforms import IDENTITY, Transform

from .settings import ResolvedSettings
from .settings.schema import Schema

_RESAMPLED_ROWS = 100_000  # about the default number of presentations
_RESAMPLED_VALUES = 1 << 24
_MAX_GROWTH = 4  # of a table that has more than `_RESAMPLED_VALUES`


def _build_transform(settings: ResolvedSettings, schema: Schema, order: int) -> Transform | None:
    requested = settings.column_transforms
    if not (requested or settings.normalise_rows):
        return None
    if settings.normalise_rows and schema.categories:
        name = (schema.columns or ())[min(schema.categories)]
        raise InputError(f"normalise_rows needs numbers, and {name!r} is a category; leave it out")
    by_column = requested if isinstance(requested, Mapping) else {"*": requested or IDENTITY}
    functions = schema.expand_option("column_transforms", by_column, IDENTITY, order)
    for index, elements in schema.category_slices.items():
        if by_column.get(name := (schema.columns or ())[index], IDENTITY) != IDENTITY:
            raise InputError(f"column_transforms: {name!r} is a category")
        functions[elements] = [IDENTITY] * len(schema.categories[index])
    names = schema.element_names or tuple(map(str, range(order)))
    return Transform(tuple(functions), settings.normalise_rows, names)


def fit_scaling(settings: ResolvedSettings, table: Floats, schema: Schema | None = None) -> Scaling:
    """Fit `settings.scaling` to the table, or use `settings.input_range`."""
    schema, order = schema or Schema(), table.shape[1]
    input_range = weights = None
    if settings.input_range is not None:
        counts = schema.count_elements(order)
        if any(np.size(end) not in (1, len(counts)) for end in settings.input_range):
            raise InputError(f"input_range must give one value, or {len(counts)}, for each end")
        low, high = (np.full(len(counts), end, np.float64) for end in settings.input_range)
        input_range = low.repeat(counts), high.repeat(counts)
    if settings.column_weights is not None:
        weights = np.array(
            schema.expand_option("column_weights", settings.column_weights, 1.0, order)
        )
    return Scaling.fit(
        table,
        settings.scaling or "standard",
        input_range,
        list(schema.category_slices.values()),
        weights,
        _build_transform(settings, schema, order),
    )


def resample_rows(sample_weight: Any, shape: tuple[int, ...]) -> Indices:
    """Return row indices that repeat in proportion to the weights, for a table of `shape`.

    The rack has no gain for each row, so a heavier row is presented more often.
    """
    row_count, order = shape
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}") from None
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight: expected the shape ({row_count},), got {weights.shape}")
    if (invalid := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))).size:
        raise InputError(
            f"sample_weight must be finite and not negative, and is {weights[invalid[0]]:g} "
            f"at row {invalid[0]} (counted from 0)"
        )
    if not weights.any():
        raise InputError("sample_weight is zero for every row; at least one must be non-zero")
    if np.ptp(weights[weights > 0]) == 0:
        return np.flatnonzero(weights)
    max_count = max(min(_RESAMPLED_VALUES // order, _RESAMPLED_ROWS), _MAX_GROWTH * row_count)
    if (weights % 1 == 0).all() and np.minimum(weights, max_count + 1).sum() <= max_count:
        return np.repeat(np.arange(row_count), weights.astype(np.int64))
    count = max(min(_RESAMPLED_VALUES // order, _RESAMPLED_ROWS), row_count)
    totals = np.cumsum(weights / weights.max())
    return np.asarray(np.searchsorted(totals, (np.arange(count) + 0.5) * totals[-1] / count))


def select_rows(vectors: Vectors, rows: Indices) -> Vectors:
    values, present = vectors
    return Vectors(values.take(rows, 0), None if present is None else present.take(rows, 0))
