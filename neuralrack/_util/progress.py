"""Callback types for progress and for status messages."""

from collections.abc import Callable

type Progress = Callable[[int, int], None]  # called with the completed and the total work
type Notice = Callable[[str], None]


def scale_progress(progress: Progress | None, start: int, stop: int, job_total: int) -> Progress:
    """Return a callback that maps a step's own progress onto `start` to `stop` of the job."""

    def report_progress(done: int, total: int) -> None:
        if progress:
            progress(start + (stop - start) * min(done, total) // max(total, 1), job_total)

    return report_progress
