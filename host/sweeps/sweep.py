"""Runs a plan on a pool of workers, and sorts its rows."""

from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from neuralrack._jit.threads import resolve_thread_count
from neuralrack._util.progress import Notice, Progress

from .cluster import open_cluster_pool
from .journal import open_journal
from .local import open_local_pool
from .plan import Plan, Row
from .runner import has_failed
from .scheduling import Pool, schedule_points
from .workers import Workers


class SweepResult(NamedTuple):
    rows: list[Row]  # in the plan's order
    failures: dict[int, str]  # by point
    resumed_count: int  # points that were read from the journal


_DEFAULT_WORKERS = Workers()
_NOTICE_SECONDS = 10  # a long sweep often writes to a file, which has no progress bar


def run_sweep(
    plan: Plan,
    workers: Workers = _DEFAULT_WORKERS,
    journal: Path | None = None,
    progress: Progress = lambda done, total: None,
    notice: Notice = lambda text: None,
) -> SweepResult:
    """Train and measure every point of a plan.

    Parameters
    ----------
    plan : Plan
        The cases, seeds, measures and checkpoints.
    workers : Workers, optional
        The default is every local core.
    journal : Path, optional
        A file to which finished points are appended, and from which a repeated call resumes.
        Failed points are not stored, so they are retried.
    progress : callable, optional
        Called with the counts of finished points and of all points.
    notice : callable, optional
        Called with each message for the user.

    Returns
    -------
    SweepResult
        `rows` has a dict for each point and checkpoint, in the plan's order. `failures` maps a
        point's index to its error message. `resumed_count` counts the points from the journal.
    """
    with ExitStack() as stack:
        log = stack.enter_context(open_journal(journal, plan)) if journal else None
        finished = log.read_finished() if log else {}
        if resumed_count := len(finished):
            notice(f"resuming: {journal} has {resumed_count:,} of the {plan.point_count:,} points")
        progress(resumed_count, plan.point_count)
        if points := [point for point in range(plan.point_count) if point not in finished]:
            pool: Pool[Any]
            if workers.scheduler is None:
                worker_count = min(resolve_thread_count(workers.jobs), len(points))
                pool = stack.enter_context(open_local_pool(plan, worker_count))
            else:
                pool = stack.enter_context(open_cluster_pool(plan, workers.scheduler, notice))
            last_notice_time = monotonic()
            for point, rows in schedule_points(pool, points):
                finished[point] = rows
                if log and not has_failed(rows):
                    log.append_point(point, rows)
                progress(len(finished), plan.point_count)
                if monotonic() > last_notice_time + _NOTICE_SECONDS:
                    notice(f"{len(finished):,} of {plan.point_count:,} points done")
                    last_notice_time = monotonic()
    table, failures = [], {}
    for point in range(plan.point_count):
        (case, seed), rows = plan.get_point(point), finished.pop(point)
        if has_failed(rows):
            failures[point] = rows[0]["error"]
        prefix = {"point": point, **case.columns, "seed": seed}
        prefix["status"] = "failed" if point in failures else "ok"
        table += [prefix | row for row in rows]
    return SweepResult(table, failures, resumed_count)
