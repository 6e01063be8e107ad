"""Reads SciPy's sparse matrices in dense batches, so that no dense float copy is made."""

from collections.abc import Iterator
from typing import Any

from .arrays import Floats

_BATCH_ELEMENTS = 1 << 20
_MIN_BATCH_ROWS = 64  # a search prepares the weights once for each batch


def is_sparse(table: object) -> bool:
    return hasattr(table, "tocsr")  # scipy.sparse.issparse would cost every command its import


def iter_dense_batches(table: Any) -> Iterator[tuple[slice, Floats]]:
    """Yield the rows of a CSR array in dense batches. A dense table is a single batch."""
    if not is_sparse(table):
        yield slice(None), table
        return
    batch_size = max(_BATCH_ELEMENTS // table.shape[1], _MIN_BATCH_ROWS)
    for start in range(0, table.shape[0], batch_size):
        rows = slice(start, start + batch_size)
        yield rows, table[rows].toarray()
