"""The pool that runs a sweep's tasks on the local worker processes."""

from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from uuid import UUID, uuid4

import numpy as np
from loky import BrokenProcessPool

from ..controller.rng import shuffle_rows
from ..settings import FLOAT_ENGINE
from .plan import Case, Plan, PointResult
from .runner import PointRunner
from .scheduling import run_batch
from .sources import square
from .workers import get_executor, start_workers

type _Task = Future[list[PointResult]]

_runners: dict[UUID, PointRunner] = {}  # in a worker: that of the latest sweep


def initialise_numba() -> None:
    """Call a small kernel, because the first call in a process also loads numba's registries."""
    shuffle_rows(np.uint64(0), 1, 0, np.empty(1, np.int64))


def _run_task(sweep_id: UUID, plan: Plan | None, points: list[int]) -> list[PointResult]:
    """Return no results if this worker has not received the plan yet."""
    if sweep_id not in _runners:
        if plan is None:
            return []
        _runners.clear()
        _runners[sweep_id] = PointRunner(plan)
    return run_batch(_runners[sweep_id], points)


class _LocalPool:
    def __init__(self, plan: Plan, worker_count: int) -> None:
        self._plan, self._worker_count, self._sweep_id = plan, worker_count, uuid4()
        self._plan_requests = worker_count  # the plan holds the data, so few tasks carry it

    def count_workers(self) -> int:
        return self._worker_count

    def submit_task(self, points: list[int]) -> _Task:
        plan = self._plan if self._plan_requests else None
        self._plan_requests = max(self._plan_requests - 1, 0)
        while True:
            with suppress(BrokenProcessPool):  # the next call replaces the executor
                executor = get_executor(self._worker_count)
                task: _Task = executor.submit(_run_task, self._sweep_id, plan, points)
                return task

    def collect_results(self, tasks: Collection[_Task]) -> dict[_Task, list[PointResult] | None]:
        results = {
            task: None if isinstance(task.exception(), BrokenProcessPool) else task.result()
            for task in wait(tasks, return_when=FIRST_COMPLETED).done
        }
        self._plan_requests += sum(not result for result in results.values())
        return results


@contextmanager
def open_local_pool(plan: Plan, worker_count: int) -> Iterator[_LocalPool]:
    try:
        start_workers(worker_count)
        # Meanwhile fill an empty kernel cache once, and not in every worker.
        uses_float = {case.values.get("engine") == FLOAT_ENGINE for case in plan.cases}
        for engine in (FLOAT_ENGINE if is_float else "fast" for is_float in uses_float):
            case = Case(square(), {"shape": (2, 2), "passes": 2, "engine": engine})
            PointRunner(Plan([case])).run_point(0)
        yield _LocalPool(plan, worker_count)
    except BaseException:
        get_executor(worker_count).shutdown(kill_workers=True)
        raise
