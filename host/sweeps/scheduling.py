"""Divides a sweep's points into tasks for a pool of workers, and retries lost tasks."""

from collections import Counter, deque
from collections.abc import Collection, Generator, Iterable, Sequence
from time import perf_counter
from typing import Protocol

from .plan import PointResult
from .runner import WORKER_DIED_MESSAGE, PointRunner, build_failure_rows

_TASK_SECONDS = 0.25  # a task's overhead is milliseconds, as much as a small run
_MAX_TASK_POINTS = 256
_TASKS_PER_WORKER = 2  # one runs and one is queued, so the worker never waits
_MAX_ATTEMPTS = 3


class Pool[Task](Protocol):
    def count_workers(self) -> int:
        """Return how many tasks can run at once, now."""

    def submit_task(self, points: list[int]) -> Task:
        """Queue a call of `run_batch` for these points."""

    def collect_results(self, tasks: Collection[Task]) -> dict[Task, list[PointResult] | None]:
        """Wait, and return the results of the tasks that ended: None if a worker died."""


def run_batch(runner: PointRunner, points: Iterable[int]) -> list[PointResult]:
    """Run points, in order, until `_TASK_SECONDS` have passed."""
    deadline, results = perf_counter() + _TASK_SECONDS, []
    for point in points:
        results.append((point, runner.run_point(point)))
        if perf_counter() > deadline:
            break
    return results


def schedule_points[Task](pool: Pool[Task], points: Sequence[int]) -> Generator[PointResult]:
    """Yield each point's rows as it finishes.

    A worker's death also loses the tasks that did not cause it. So a lost point is retried in a
    task of its own, and its last attempt runs while the pool is otherwise idle.
    """
    pending, retries, suspects = deque(points), deque[int](), deque[int]()
    running: dict[Task, list[int]] = {}
    loss_counts = Counter[int]()
    while pending or retries or suspects or running:
        slot_count = _TASKS_PER_WORKER * pool.count_workers()
        while (pending or retries) and len(running) < slot_count:
            size = min(len(pending) // (2 * slot_count) + 1, _MAX_TASK_POINTS)
            batch = [retries.popleft()] if retries else [pending.popleft() for _ in range(size)]
            running[pool.submit_task(batch)] = batch
        if slot_count and not running:
            batch = [suspects.popleft()]
            running[pool.submit_task(batch)] = batch
        for task, results in pool.collect_results(running).items():
            batch = running.pop(task)
            if results is None:
                loss_counts.update(batch)
            yield from results or ()
            for point in reversed(batch[len(results or ()) :]):
                if loss_counts[point] == _MAX_ATTEMPTS:
                    yield point, build_failure_rows(WORKER_DIED_MESSAGE)
                elif loss_counts[point] == _MAX_ATTEMPTS - 1:
                    suspects.append(point)
                else:
                    (retries if loss_counts[point] else pending).appendleft(point)
