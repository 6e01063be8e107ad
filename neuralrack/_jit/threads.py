"""Thread counts and a parallel map. Kernels release the GIL, so threads run them concurrently."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from ..errors import InputError, validate_int


def resolve_thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core that this process may use, -2 all but one, and so on."""
    core_count = os.process_cpu_count() or 1
    requested = -1 if n_jobs is None else validate_int("n_jobs", n_jobs, -4096, 4096)
    if requested == 0:
        raise InputError("n_jobs: expected a positive or negative integer, got 0")
    return min(requested, core_count) if requested > 0 else max(core_count + 1 + requested, 1)


def split_range(count: int, max_parts: int) -> list[tuple[int, int]]:
    """Split range(count) evenly into 1 to `max_parts` (start, stop) pairs."""
    part_count = max(min(max_parts, count), 1)
    return list(pairwise(count * part // part_count for part in range(part_count + 1)))


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Call `function` on each item in its own thread. The caller's thread takes the first."""
    if len(items) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(len(items) - 1) as pool:
        other_results = pool.map(function, items[1:])
        return [function(items[0]), *other_results]
