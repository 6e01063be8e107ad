from collections import Counter
from pathlib import Path
from time import perf_counter

from rich_click import option

from neuralrack import InputError
from neuralrack._util.files import check_output
from neuralrack._util.text import format_count

from ...reports.formatting import format_duration
from ...sweeps.workers import Workers, prestart_worker
from ..console import print_notice, print_result, show_progress
from ..guard import guarded_command
from ..options import file_argument, jobs_option, json_option, option_group, output_option

_MAX_LISTED_CAUSES = 5


@option_group("workers")
@jobs_option
@option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
def worker_options(jobs: int | None, scheduler: str | None) -> Workers:
    return Workers(jobs, scheduler)


@guarded_command
@file_argument("file", "FILE.toml", "The data, settings and seeds.")
@output_option("FILE.csv", "The table of results.", show_default="beside FILE.toml")
@worker_options
@json_option
def command(file: Path, out: Path | None, workers: Workers, as_json: bool) -> None:
    with prestart_worker(workers):
        _run_sweep_file(file, out, workers, as_json)


def _run_sweep_file(file: Path, out: Path | None, workers: Workers, as_json: bool) -> None:
    from ...sweeps.sweep import run_sweep
    from ...sweeps.sweep_file import read_plan
    from ...sweeps.table import write_rows

    start_time = perf_counter()
    plan = read_plan(file, print_notice)
    out = out or file.with_suffix(".csv")
    check_output(out, [".csv"], marker=b"point,data,")
    journal = out.with_name(f"{out.name}.journal")
    try:
        with show_progress("Sweeping") as progress:
            rows, failures, resumed_count = run_sweep(
                plan, workers, journal, progress, print_notice
            )
    except KeyboardInterrupt:
        print_notice("stopped; repeat the command to resume")
        raise
    causes = Counter(failures.values()).most_common(_MAX_LISTED_CAUSES)
    if len(failures) == plan.point_count:
        raise InputError(f"{file}: every point failed: {causes[0][0]}")
    write_rows(out, rows)
    for cause, count in causes:
        print_notice(f"{count:,} of the points failed: {cause}")
    seconds = perf_counter() - start_time
    result = {"points": plan.point_count, "rows": len(rows), "failed": len(failures)}
    text = (
        f"{format_count(plan.point_count, 'point')} in {format_duration(seconds)}: "
        f"{len(failures):,} failed, {resumed_count:,} resumed\n"
        f"Saved {format_count(len(rows), 'row')} in {out}"
    )
    print_result(as_json, result | {"resumed": resumed_count, "seconds": seconds, "out": out}, text)
