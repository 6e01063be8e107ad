"""Linear scaling between the data's units and bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from . import limits
from ._jit.compilation import kernel
from ._jit.threads import map_in_threads, resolve_thread_count, split_range
from ._util.arrays import Bytes, Flags, Floats
from ._util.sparse import is_sparse, iter_dense_batches
from .column_statistics import (
    compute_deviations,
    compute_extremes,
    compute_fences,
    estimate_percentiles,
)
from .errors import InputError
from .machine.job import Vectors
from .transforms import Transform

METHODS = ("standard", "columns", "common")
MAX_WIDTH_DEVIATIONS = 12  # the most standard deviations that a column's range counts as
_SINGLE_PRECISION = 2.0**-23
_PRECISIONS = np.dtype(np.float64), np.dtype(np.float32)
_AMPLIFIED_SPARSE_COLUMNS = 16
_MIN_SHARED_WIDTH = 1 / 8
_VALUES_PER_THREAD = 1 << 18  # fewer take less time than starting a thread


@kernel
def _to_bytes(
    data: Floats, low: Floats, factor: Floats, tolerance: Floats, out: Bytes
) -> tuple[int, int]:
    """Fill `out`, and return the counts of non-finite and of clipped values.

    A value further than `tolerance` from `low` counts as clipped.
    """
    non_finite_count = clipped = 0
    for row in range(data.shape[0]):
        for column in range(data.shape[1]):
            value = data[row, column]
            offset = value - low[column]
            level = np.rint(offset * factor[column])
            non_finite_count += not abs(value) <= limits.VALUE
            clipped += (level < 0) | (level > 255) | (abs(offset) > tolerance[column])
            level = level if level > 0 else 0.0  # NaN too
            out[row, column] = np.int32(level if level < 255 else 255.0)
    return non_finite_count, clipped


def as_table(data: object) -> Floats:
    """Return `data` as a C-contiguous, non-empty 2-D float array, which kernels require."""
    if (
        type(data) is np.ndarray
        and data.flags.carray
        and data.ndim == 2
        and data.size
        and data.dtype in _PRECISIONS
    ):
        return data
    try:
        table = np.asarray(data)
        if table.dtype.kind not in "biufO":
            raise TypeError(f"they are {table.dtype}")
        precision = np.float32 if np.can_cast(table.dtype, np.float32) else np.float64
        table = np.require(table, precision, ["C", "A", "W"])
    except (TypeError, ValueError) as error:
        raise InputError(f"the vectors must be real numbers: {error}") from None
    if table.ndim != 2 or not table.size:
        raise InputError(f"expected vectors as (rows, elements), not the shape {table.shape}")
    return table


def as_dense_or_sparse(data: Any) -> Floats:
    """`as_table`, except that a SciPy sparse matrix becomes a validated CSR array of floats."""
    if type(data) is np.ndarray or not is_sparse(data):
        return as_table(data)
    from scipy.sparse import csr_array

    if data.ndim != 2 or 0 in data.shape or data.dtype.kind not in "biuf":
        raise InputError(
            f"expected real vectors as (rows, elements), not {data.dtype} {data.shape}"
        )
    try:
        table = csr_array(data, dtype=np.float32 if np.can_cast(data.dtype, "f4") else np.float64)
        table.check_format()
    except ValueError as error:
        raise InputError(f"the sparse matrix is invalid: {error}") from None
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    if not (np.abs(table.data) <= np.float64(limits.VALUE)).all():
        for rows, batch in iter_dense_batches(table):
            check_magnitudes(batch, rows.start)
            _check_rows_have_values(batch == batch, rows.start)
    validated: Floats = table
    return validated


def _check_rows_have_values(present: Flags, first_row: int = 0) -> None:
    if (empty := np.flatnonzero(~present.any(axis=1))).size:
        raise InputError(f"every value in row {first_row + empty[0]} (counted from 0) is missing")


def check_magnitudes(table: Floats, first_row: int = 0) -> None:
    if (too_large := np.abs(table) > np.float64(limits.VALUE)).any():
        row, column = np.unravel_index(too_large.argmax(), too_large.shape)
        cause = "infinite" if np.isinf(table[row, column]) else f"beyond {limits.VALUE:g}"
        position = f"row {first_row + row}, column {column} (counted from 0)"
        raise InputError(f"the value at {position} is {cause}")


def _compute_tolerance(constants: Floats) -> Floats:
    return _SINGLE_PRECISION * np.abs(constants)


def detect_changes(values: Floats, constants: Floats) -> Flags:
    """Where values differ from their column's constant by more than float32 rounding."""
    return np.asarray(np.abs(values - constants) > _compute_tolerance(constants))


def _apply_transform(transform: Transform | None, table: Floats) -> Floats:
    if transform is None:
        return table
    if not is_sparse(table):  # `as_dense_or_sparse` has checked a sparse one
        check_magnitudes(table)
    return transform.apply(table)


def _find_varying_columns(low: Floats, high: Floats) -> Flags:
    """A range of a few units in the last place is rounding error, and counts as constant."""
    return np.asarray(high - low > np.maximum(8 * np.spacing(np.abs(high)), 1e-300))


def _compute_widths(ranges: Floats, deviations: Floats, sparse: Flags) -> Floats:
    """Return each column's range after scaling, in a common unit. A constant's range is 0."""
    sparse_count = int(np.count_nonzero(sparse))
    if sparse_count > max(_AMPLIFIED_SPARSE_COLUMNS, np.count_nonzero(ranges) / 2):
        # Word weights and pixels share a unit, and their relative sizes carry information. The
        # limits keep a column in another unit from vanishing or from dominating.
        full_range = np.quantile(ranges[sparse], 0.99)
        return np.asarray(
            np.maximum(np.minimum(ranges, full_range) / full_range, _MIN_SHARED_WIDTH)
        )
    # Standardising amplifies a sparse column. A few such columns mark groups that deserve neurons,
    # but hundreds would decide every winner.
    crowding = max(sparse_count / _AMPLIFIED_SPARSE_COLUMNS, 1)
    max_width = MAX_WIDTH_DEVIATIONS / np.sqrt(crowding)
    return np.asarray(ranges / np.maximum(np.maximum(deviations, ranges / max_width), 1e-300))


def _compute_ranges(low: Floats, high: Floats) -> Floats:
    return np.where(_find_varying_columns(low, high), high - low, 0)


def _compute_median_deviation(widths: Floats, ranges: Floats, deviations: Floats) -> float:
    """Return the scaled deviation of the median numeric column, which each category is given."""
    varying = (ranges > 0) & (deviations > 0)
    scaled = widths[varying] * (deviations[varying] / ranges[varying])
    return float(np.median(scaled)) if len(scaled) else 1.0


def _widen_ranges(low: Floats, high: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """Widen each range, so that the levels that it covers are proportional to its width."""
    ranges = _compute_ranges(low, high)
    widths = np.where(ranges > 0, widths, 0)
    # Each column's extremes fall on whole levels, so that a flag's 0 and 1 are exact.
    levels = np.where(ranges > 0, np.rint(255 * widths / (widths.max() or 1)).clip(1), 255)
    steps, levels_below = ranges / levels, (255 - levels) // 2
    return (
        np.maximum(low - steps * levels_below, -limits.VALUE),
        np.minimum(high + steps * (255 - levels - levels_below), limits.VALUE),
    )


@dataclass(frozen=True, eq=False)
class Scaling:
    """For each element, the values that bytes 0 and 255 represent.

    `deviations` are the training columns' standard deviations without outliers, if they are known.
    With a `transform`, all three describe the transformed values.
    """

    low: Floats
    high: Floats
    deviations: Floats | None = None
    transform: Transform | None = None

    def __post_init__(self) -> None:
        if self.low.ndim != 1 or self.low.shape != self.high.shape:
            raise InputError("a scaling needs one low and one high value for each element")
        bounded = np.abs([self.low, self.high]) <= limits.VALUE
        if not (bounded.all() and (self.low <= self.high).all()):
            raise InputError("a scaling's values must be finite, and no low above its high")
        if self.deviations is not None and not (
            self.deviations.shape == self.low.shape
            and ((self.deviations >= 0) & (self.deviations < np.inf)).all()
        ):
            raise InputError("a scaling needs one finite, non-negative deviation for each element")

    @classmethod
    def fit(
        cls,
        table: Floats,
        method: str,
        input_range: tuple[Floats, Floats] | None = None,
        categories: Sequence[slice] = (),
        weights: Floats | None = None,
        transform: Transform | None = None,
    ) -> Scaling:
        """Fit one of `METHODS` to a dense or sparse table.

        `input_range` overrides the fitted range. Each of `categories` is a column's indicator
        elements, which together get the variance of one column. `weights` multiply the scaled
        elements.
        """
        table = _apply_transform(transform, as_dense_or_sparse(table))
        percentiles = estimate_percentiles(table)
        # The deviations are the same under every method, so that scores can be compared.
        fences = compute_fences(table, percentiles, "standard")
        deviations = compute_deviations(table, percentiles, fences)
        is_numeric = np.ones(table.shape[1], np.bool_)
        for indicators in categories:
            is_numeric[indicators] = False
        if input_range is not None:
            low, high = input_range
        else:
            if transform and transform.normalises_rows:  # unit rows have no outliers
                fences = np.full_like(deviations, -1), np.full_like(deviations, 1)
            elif method != "standard":
                fences = compute_fences(table, percentiles, method)
            low, high = compute_extremes(table, fences, is_numeric, method == "common")
        is_standard = method == "standard" and input_range is None
        if not (is_standard or categories or weights is not None):
            return cls(low, high, deviations, transform)
        ranges = np.where(is_numeric, _compute_ranges(low, high), 0)
        sparse = (percentiles.low == percentiles.high) & (ranges > 0)
        widths = _compute_widths(ranges, deviations, sparse) if is_standard else np.sign(ranges)
        if categories:
            target = _compute_median_deviation(widths, ranges, deviations)
            low, high = np.where(is_numeric, low, 0), np.where(is_numeric, high, 1)
            for indicators in categories:
                deviations[indicators] = deviation = np.linalg.norm(deviations[indicators])
                # Two levels differ in two indicators, and count as much as a range may.
                widths[indicators] = target / max(float(deviation), 2**0.5 / MAX_WIDTH_DEVIATIONS)
        low, high = _widen_ranges(low, high, widths if weights is None else widths * weights)
        return cls(low, high, deviations, transform)

    @cached_property
    def _factor(self) -> Floats:
        """Byte levels per unit of the data; 0 for a constant column."""
        span, varies = self.high - self.low, _find_varying_columns(self.low, self.high)
        return np.asarray(np.divide(255, span, out=np.zeros_like(span), where=varies))

    @cached_property
    def _tolerance(self) -> Floats:
        """How far a value may lie from a constant column's; infinite for other columns."""
        return np.where(self._factor == 0, _compute_tolerance(self.low), np.inf)

    def apply_transform(self, table: Floats) -> Floats:
        """Return the values that the linear scaling takes: `table` itself without a transform."""
        if table.shape[1] != len(self.low):
            raise InputError(f"the map has order {len(self.low)}, the vectors {table.shape[1]}")
        return _apply_transform(self.transform, table)

    @cached_property
    def linear(self) -> Scaling:
        """This scaling without its transform, for values that are already transformed."""
        return Scaling(self.low, self.high, self.deviations) if self.transform else self

    def _convert_sparse(self, table: Any) -> tuple[Vectors, int]:
        values, clipped_count = np.empty(table.shape, np.uint8), 0
        present = np.ones(table.shape, np.bool_) if np.isnan(table.data).any() else None
        for rows, batch in iter_dense_batches(table):
            vectors, count = self.to_bytes(batch)
            values[rows], clipped_count = vectors.values, clipped_count + count
            if present is not None and vectors.present is not None:
                present[rows] = vectors.present
        return Vectors(values, present), clipped_count

    def _quantise(self, table: Floats, n_jobs: int | None) -> tuple[Bytes, int, int]:
        """Return the bytes, and the counts of non-finite and of clipped values."""
        values, columns = np.empty(table.shape, np.uint8), (self.low, self._factor, self._tolerance)
        if (max_thread_count := table.size // _VALUES_PER_THREAD) < 2:
            return values, *_to_bytes(table, *columns, values)
        ranges = split_range(len(table), min(resolve_thread_count(n_jobs), max_thread_count))
        counts = map_in_threads(
            lambda rows: _to_bytes(table[rows], *columns, values[rows]),
            [slice(*bounds) for bounds in ranges],
        )
        non_finite_count, clipped_count = map(sum, zip(*counts, strict=True))
        return values, non_finite_count, clipped_count

    def to_bytes(self, table: Floats, n_jobs: int | None = 1) -> tuple[Vectors, int]:
        """Return the rows as bytes, and the number of clipped values. NaN is missing."""
        if is_sparse(table := as_dense_or_sparse(table)):
            return self._convert_sparse(table)
        table = self.apply_transform(table)
        values, non_finite_count, clipped = self._quantise(table, n_jobs)
        if not non_finite_count:
            return Vectors(values), clipped
        check_magnitudes(table)
        present = table == table
        _check_rows_have_values(present)
        return Vectors(values, present), clipped

    def compute_excess(self, table: Floats) -> Floats:
        """The byte levels that `to_bytes` clips from each value, negative below the range.

        A constant column has no unit, so any other value in it counts as the whole byte range.
        """
        table = self.apply_transform(table)
        with np.errstate(over="ignore"):
            levels = np.rint((table - self.low) * self._factor)
        levels = np.clip(np.nan_to_num(levels), -limits.VALUE, limits.VALUE)
        excess: Floats = levels - np.clip(levels, 0, 255)
        excess[np.abs(table - self.low) > self._tolerance] = 255
        return excess

    def to_levels(self, table: Floats) -> Floats:
        """Invert `to_units`, without rounding or clipping. A constant column gives 0."""
        return np.asarray((self.apply_transform(table) - self.low) * self._factor)

    def to_units(self, levels: Bytes | Floats) -> Floats:
        values = self.low + levels * ((self.high - self.low) / 255)
        return self.transform.invert(values) if self.transform else values
