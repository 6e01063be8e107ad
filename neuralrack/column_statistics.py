"""Each column's percentiles, outlier fences, deviation and extremes, for dense or sparse rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from . import limits
from ._jit.compilation import kernel
from ._util.arrays import Flags, Floats, Indices
from ._util.sparse import is_sparse, iter_dense_batches

type Fences = tuple[Floats, Floats]
_SAMPLE_ROWS = 512  # percentiles of every row would take as long as the training
_TRANSPOSED_BYTES = 1 << 18
_MIN_VALUES_TO_FENCE = 8
_SMALL_SAMPLE_SPANS = 5
_STANDARD_SPANS = 16
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@kernel
def _find_extremes(data: Floats, fences: Fences, low: Floats, high: Floats) -> None:
    below, above = fences
    for row in range(data.shape[0]):
        for column in range(data.shape[1]):
            value = data[row, column]
            inside = (value >= below[column]) & (value <= above[column])
            # Unconditional stores: masked ones are several times slower on AMD processors.
            lowest, highest = low[column], high[column]
            below_all, above_all = value if inside else np.inf, value if inside else -np.inf
            low[column] = below_all if below_all < lowest else lowest
            high[column] = above_all if above_all > highest else highest


@kernel
def _sum_moments(data: Floats, fences: Fences, origin: Floats, moments: Floats) -> None:
    """Add the count, sum and sum of squares of `value - origin` to `moments`, (3, columns)."""
    below, above = fences
    counts, sums, squares = moments[0], moments[1], moments[2]
    for row in range(data.shape[0]):
        for column in range(data.shape[1]):
            value = data[row, column]
            inside = (value >= below[column]) & (value <= above[column])
            offset = value - origin[column] if inside else 0.0
            counts[column] += 1.0 if inside else 0.0
            sums[column] += offset
            squares[column] += offset * offset


class _Percentiles(NamedTuple):
    """Each column's 5% and 95% points, from at most `_SAMPLE_ROWS` rows."""

    low: Floats
    high: Floats
    min_spans: Indices  # a short column's percentiles are noisy, so its fences lie further out


def _transpose(rows: Floats) -> Floats:
    """Copy in batches, which stay in the cache even if the row length is a power of two."""
    columns = np.empty(rows.shape[::-1], rows.dtype)
    batch_size = max(_TRANSPOSED_BYTES // rows[0].nbytes, 8)
    for start in range(0, len(rows), batch_size):
        columns[:, start : start + batch_size] = rows[start : start + batch_size].T
    return columns


def estimate_percentiles(table: Floats) -> _Percentiles:
    sample: Any = table
    if (row_count := table.shape[0]) > _SAMPLE_ROWS:
        # Golden-ratio steps are evenly spread, and do not alias with a period in the rows.
        sample = table[(np.arange(_SAMPLE_ROWS) * _GOLDEN_RATIO % 1 * row_count).astype(np.int64)]
    ordered = sample.T.toarray(order="C") if is_sparse(sample) else _transpose(sample)
    ordered.sort()  # NaN comes last
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=1) - 1, 0)
    columns = np.arange(len(ordered))
    # In a short column the percentiles would be the extremes, so skip one value at each end.
    offset = np.maximum(last // 20, last >= _MIN_VALUES_TO_FENCE - 1)
    return _Percentiles(
        ordered[columns, offset].astype(np.float64),
        ordered[columns, last - offset].astype(np.float64),
        np.where(last < 20, _SMALL_SAMPLE_SPANS, 1),
    )


def _compute_sparse_fences(values: Floats, mode: float, spans: int) -> tuple[float, float]:
    """Fences for a column that nearly always equals `mode`, from its other values."""
    rare = np.sort(values[np.abs(values - mode) > 0])
    if len(rare) < _MIN_VALUES_TO_FENCE:
        return -np.inf, np.inf
    offset = max(len(rare) // 20, 1)
    low, high = min(float(rare[offset]), mode), max(float(rare[-1 - offset]), mode)
    margin = (high - low) * max(spans, _SMALL_SAMPLE_SPANS)
    return (low - margin, high + margin) if margin < np.inf else (-np.inf, np.inf)


def _iter_columns(table: Any, columns: Indices, modes: Floats) -> Iterator[Floats]:
    """Yield the values of each of `columns`. Those that equal its mode may be omitted."""
    if not is_sparse(table):
        yield from (table[:, column] for column in columns)
        return
    table = table.tocsc()
    for column in columns:
        stored = table.data[table.indptr[column] : table.indptr[column + 1]]
        yield np.pad(stored, (0, table.shape[0] - len(stored))) if modes[column] else stored


def compute_fences(table: Floats, percentiles: _Percentiles, method: str) -> Fences:
    """The bounds beyond which a value is an outlier, and does not affect the scaling."""
    low, high, min_spans = percentiles
    spans = _STANDARD_SPANS if method == "standard" else 1
    if method == "common":
        low, high = np.full_like(low, np.fmin.reduce(low)), np.full_like(high, np.fmax.reduce(high))
    with np.errstate(invalid="ignore", over="ignore"):
        margin = (high - low) * np.maximum(min_spans, spans)
        below, above = np.where(margin > 0, [low - margin, high + margin], [[-np.inf], [np.inf]])
        columns = np.flatnonzero((margin == 0) & (method != "common"))
        for column, values in zip(columns, _iter_columns(table, columns, low), strict=False):
            below[column], above[column] = _compute_sparse_fences(values, low[column], spans)
    return np.maximum(below, -limits.VALUE), np.minimum(above, limits.VALUE)


def compute_deviations(table: Floats, percentiles: _Percentiles, fences: Fences) -> Floats:
    # Moments about a value of the column do not cancel when its mean is far from 0.
    origin = np.clip(np.nan_to_num(percentiles.low), -limits.VALUE, limits.VALUE)
    moments = np.zeros((3, table.shape[1]))
    for _, batch in iter_dense_batches(table):
        _sum_moments(batch, fences, origin, moments)
    means, mean_squares = moments[1:] / np.maximum(moments[0], 1)
    return np.asarray(np.sqrt(np.maximum(mean_squares - means**2, 0)))


def compute_extremes(
    table: Floats, fences: Fences, is_numeric: Flags, is_pooled: bool
) -> tuple[Floats, Floats]:
    """Each column's lowest and highest value within the fences, or those of all numeric columns."""
    low, high = np.full(table.shape[1], np.inf), np.full(table.shape[1], -np.inf)
    for _, batch in iter_dense_batches(table):
        _find_extremes(batch, fences, low, high)
    if is_pooled and is_numeric.any():
        low[:], high[:] = low[is_numeric].min(), high[is_numeric].max()
    empty = low > high
    low[empty] = high[empty] = 0
    return low, high
