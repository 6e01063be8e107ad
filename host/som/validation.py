"""Converts and checks an estimator's input.

scikit-learn's checks take longer than a search, so input that is evidently valid skips them.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from neuralrack import InputError
from neuralrack._util.arrays import Floats
from neuralrack._util.sparse import is_sparse
from neuralrack.scaling import as_dense_or_sparse, as_table

from ..run import Run
from ..settings.schema import Schema
from .frames import EncodedTable, encode_frame, encode_training_frame

type ColumnNames = tuple[Any, ...] | None


def get_column_names(X: Any) -> ColumnNames:
    """Return a pandas frame's column names, and None for other input."""
    return tuple(X.columns.tolist()) if hasattr(X, "select_dtypes") else None


def convert_table(estimator: Any, X: Any) -> Floats:
    """Return `X` as a float array with NaN for each missing value."""
    is_frame = hasattr(X, "select_dtypes")
    array = X.to_numpy() if is_frame else X
    if type(array) is np.ndarray and array.ndim == 2 and array.size and array.dtype.kind in "biuf":
        return as_table(array)
    if is_sparse(X):
        return as_dense_or_sparse(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    elif is_frame:
        for name, dtype in X.dtypes.items():
            if dtype.kind not in "biuf" and dtype != np.dtype(object):
                raise InputError(f"the column {name!r} does not hold numbers")
        X = X.where(X.notna(), np.nan) if (X.dtypes == np.dtype(object)).any() else X
    dtypes = [np.float64, np.float32]
    return as_table(check_array(X, dtype=dtypes, ensure_all_finite=False, estimator=estimator))


def convert_training_table(estimator: Any, X: Any) -> EncodedTable:
    """`convert_table`, which also finds and encodes a data frame's categories."""
    names = get_column_names(X)
    if names and len(X) and any(dtype.kind not in "biuf" for dtype in X.dtypes):
        encoded = encode_training_frame(X)
        if encoded.omission_notice:
            warnings.warn(encoded.omission_notice, stacklevel=3)
        if encoded.omitted_columns or encoded.schema.categories:
            return encoded
    has_names = names and all(isinstance(name, str) for name in names)
    return EncodedTable(convert_table(estimator, X), Schema(names if has_names else None))


def encode_for_run(run: Run, X: Any) -> Floats | None:
    """Encode `X` if the run has categories or omitted some columns. Otherwise return None."""
    if run.categories:
        return encode_frame(X, run.schema)
    if run.omitted_columns and run.columns and (names := get_column_names(X)):
        return encode_frame(X, run.schema) if set(run.columns) <= set(map(str, names)) else None
    return None


def check_columns(estimator: Any, X: Any, column_count: int, expected: ColumnNames) -> None:
    """Check that `X` has the columns that the estimator was fitted on."""
    names = get_column_names(X)
    if (column_count, names) == (estimator.n_features_in_, expected):
        return
    validate_data(estimator, X, reset=False, skip_check_array=True)
    # scikit-learn compares only names that are strings.
    if names and expected and set(names) == set(expected):
        raise InputError("the columns must be in the order that they had in fit")
