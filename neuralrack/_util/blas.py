"""Runs BLAS on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

import numpy  # noqa: F401 - the controller finds only the libraries that are already loaded
from threadpoolctl import ThreadpoolController

_lock = Lock()
_saved_counts: list[list[int]] = []  # [open context, library]: the thread count before it


@cache
def _find_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Use where the bits of a result must not depend on the thread count, and for many small
    matrix products, between which idle BLAS threads would busy-wait.

    The limit applies to the whole process, until the last of all threads' contexts has ended.
    """
    with _lock:
        _saved_counts.append([library.num_threads for library in _find_libraries()])
        for library in _find_libraries():
            library.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            for library, count in zip(_find_libraries(), _saved_counts.pop(), strict=True):
                library.set_num_threads(count)
