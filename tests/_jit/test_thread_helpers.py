"""Thread counts, range splitting, the parallel map and the aligned allocator."""

import os
import threading

import numpy as np
import pytest

from neuralrack import InputError
from neuralrack._jit.threads import map_in_threads, resolve_thread_count, split_range
from neuralrack._util.arrays import CACHE_LINE_PAIR_BYTES, allocate_aligned


def test_map_runs_items_concurrently_and_keeps_their_order():
    barrier = threading.Barrier(3, timeout=30)

    def square_after_barrier(value):
        barrier.wait()
        return value**2

    assert map_in_threads(square_after_barrier, [1, 2, 3]) == [1, 4, 9]


def test_n_jobs_counts_back_from_the_available_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    expected = {None: 8, -1: 8, -2: 7, -4096: 1, 3: 3, 4096: 8}
    assert {n_jobs: resolve_thread_count(n_jobs) for n_jobs in expected} == expected
    with pytest.raises(InputError, match=r"n_jobs.*got 0"):
        resolve_thread_count(0)


def test_split_range_returns_between_one_and_count_parts():
    assert split_range(10, 3) == [(0, 3), (3, 6), (6, 10)]
    assert split_range(2, 5) == [(0, 1), (1, 2)]
    assert split_range(4, 0) == [(0, 4)]


@pytest.mark.parametrize(("shape", "dtype"), [((1,), np.bool_), ((3, 5), np.float32)])
def test_aligned_arrays_are_zero_and_start_on_a_cache_line(shape, dtype):
    for array in [allocate_aligned(shape, dtype) for _ in range(20)]:
        assert (array.shape, array.dtype, array.any()) == (shape, dtype, False)
        assert array.ctypes.data % CACHE_LINE_PAIR_BYTES == 0
