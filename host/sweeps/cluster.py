"""A pool of the workers of a Dask cluster, which may join and leave during a sweep."""

import logging
from collections.abc import Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from time import sleep
from typing import Any

from neuralrack import InputError
from neuralrack._util.progress import Notice

from .journal import compute_code_digest
from .plan import Plan, PointResult
from .runner import PointRunner
from .scheduling import run_batch

_CONNECT_SECONDS = 10
_POLL_SECONDS = 2


def _run_task(plan: Plan, points: list[int]) -> list[PointResult]:
    return run_batch(PointRunner(plan), points)


class _ClusterPool:
    def __init__(self, client: Any, plan: Plan, notice: Notice) -> None:
        self._client, self._plan, self._notice = client, plan, notice
        self._scattered_plan: Any = None
        self._is_compatible: dict[str, bool] = {}  # by worker address
        self._workers: list[str] | None = None  # those that are connected and compatible
        self._allowed_workers: dict[Any, set[str]] = {}  # by task

    def count_workers(self) -> int:
        if self._client.status != "running":
            raise ConnectionError("the connection to the scheduler was lost")
        thread_counts = self._client.nthreads()
        self._check_builds([name for name in thread_counts if name not in self._is_compatible])
        workers = [address for address in thread_counts if self._is_compatible.get(address)]
        if not workers and self._workers != []:
            if self._workers is None and thread_counts:
                raise InputError(
                    f"every worker has another build of neuralrack ({', '.join(thread_counts)}); "
                    "install the same on each"
                )
            self._notice("the cluster has no usable worker; waiting for one to join")
        self._workers = workers
        return sum(thread_counts[address] for address in workers)

    def _check_builds(self, addresses: list[str]) -> None:
        if not addresses:
            return
        digests = self._client.run(compute_code_digest, workers=addresses, on_error="return")
        for address, digest in digests.items():
            self._is_compatible[address] = digest == compute_code_digest()
            if digest != compute_code_digest():
                cause = repr(digest) if isinstance(digest, Exception) else "it has another build"
                self._notice(f"not using the worker {address}: {cause}")

    def submit_task(self, points: list[int]) -> Any:
        if self._scattered_plan is None or self._scattered_plan.status != "finished":
            # Scattered, because the data would make the task graph large.
            (self._scattered_plan,) = self._client.scatter(
                [self._plan], workers=self._workers, hash=False
            )
        task = self._client.submit(
            _run_task, self._scattered_plan, points, workers=self._workers, pure=False
        )
        self._allowed_workers[task] = set(self._workers or ())
        return task

    def collect_results(self, tasks: Collection[Any]) -> dict[Any, list[PointResult] | None]:
        from distributed import KilledWorker, wait

        if not tasks:
            sleep(_POLL_SECONDS)
            return {}
        for task in tasks:
            if self._allowed_workers[task].isdisjoint(self._workers or ()):
                task.cancel()  # all its workers have left, so it would never run
        with suppress(TimeoutError, CancelledError):
            wait(list(tasks), _POLL_SECONDS, "FIRST_COMPLETED")
        results = dict.fromkeys(task for task in tasks if task.done())
        for task in results:
            del self._allowed_workers[task]
            with suppress(KilledWorker, CancelledError):  # losing the plan cancels its tasks
                results[task] = task.result()
        return results


@contextmanager
def _silence_dask_logs() -> Iterator[None]:
    """Dask logs a traceback for each failed connection. We report the failure once."""
    loggers = map(logging.getLogger, ("distributed", "distributed.client"))
    levels = {logger: logger.level for logger in loggers}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def open_cluster_pool(plan: Plan, address: str, notice: Notice) -> Iterator[_ClusterPool]:
    try:
        from distributed import Client
        from distributed.comm import CommClosedError
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'neuralrack[cluster]'") from None
    with _silence_dask_logs():
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        try:
            with client.as_current():
                yield _ClusterPool(client, plan, notice)
        except Exception as error:
            if isinstance(error, InputError):
                raise
            # Dask raises many types, `Exception` included, once its scheduler is gone.
            # A request can find its connection closed before `client.status` changes.
            is_lost = isinstance(error, CommClosedError) or client.status != "running"
            cause = "the scheduler was lost" if is_lost else error
            raise InputError(f"the cluster at {address} failed: {cause}") from error
        finally:
            client.close()
