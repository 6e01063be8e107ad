"""The choice of workers, and the local worker processes.

A fifth of a small run is Python, so threads would contend for the GIL. loky starts workers without
forking this process or importing `__main__`, and reuses them for the next sweep.

This module must not import numba, so that a worker can start before its parent has done so.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from loky import get_reusable_executor

from neuralrack import InputError
from neuralrack._jit.threads import resolve_thread_count

# loky restarts a worker that grows after its first task, as one does when it receives its data.
_WORKER_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(sys.maxsize)}
_start_tasks: dict[int, Future[int]] = {}  # by worker count


@dataclass(frozen=True)
class Workers:
    """Selects local processes or a cluster.

    Parameters
    ----------
    jobs : int, optional
        The number of local processes. The default is one for each core.
    scheduler : str, optional
        The address of a Dask scheduler. It excludes `jobs`.
    """

    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        resolve_thread_count(self.jobs)
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("--jobs counts local cores, so it cannot go with --scheduler")


def _initialise_worker(parent_pipe: Connection) -> None:
    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            parent_pipe.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent kills its workers
    threading.Thread(target=exit_with_parent, daemon=True).start()
    with suppress(InputError, OSError):  # the first point meets the same error, and reports it
        import_module(".local", __package__).initialise_numba()


@cache
def _get_parent_pipe() -> tuple[Any, Any]:
    """Nothing is sent: workers see end-of-file when this process ends, even by SIGKILL."""
    return Pipe(duplex=False)


def get_executor(worker_count: int) -> Any:
    """Return the process's executor, resized to `worker_count`, or a new one if it is broken."""
    # loky warns if it is resized with a task pending.
    wait(task for count, task in _start_tasks.items() if count != worker_count)
    return get_reusable_executor(
        worker_count,
        initializer=_initialise_worker,
        initargs=_get_parent_pipe()[:1],
        env=_WORKER_ENVIRONMENT,
    )


def start_workers(worker_count: int) -> Any:
    """Return the executor, with an empty task, because loky starts its processes at the first."""
    executor = get_executor(worker_count)
    _start_tasks[worker_count] = executor.submit(int)
    return executor


@contextmanager
def prestart_worker(workers: Workers) -> Iterator[None]:
    """Start one local worker while a command loads numba and its data. Kill all at the end.

    A process that has loaded numba gains nothing, and keeps its workers for later sweeps.
    """
    if workers.scheduler is not None or "numba" in sys.modules:
        yield
        return
    executor = start_workers(1)
    try:
        yield
    finally:
        executor.shutdown(kill_workers=True)
        # loky leaves this daemon thread to release the queue's semaphores. If the interpreter exits
        # meanwhile, loky reports them as leaked.
        for thread in threading.enumerate():
            if thread.name == "QueueFeederThread":
                thread.join(timeout=1)
