"""A sweep of 1,000 small runs against its kernel's time."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import thread_time
from unittest.mock import patch

from harness import describe_machine, measure_best_seconds, run_cli

from neuralrack._jit.threads import resolve_thread_count
from neuralrack.engines.fast import engine as fast
from neuralrack.host.sweeps.runner import PointRunner
from neuralrack.host.sweeps.sweep import run_sweep
from neuralrack.host.sweeps.sweep_file import read_plan
from neuralrack.host.sweeps.table import write_rows

SWEEP = 'data = "builtin:speech"\nshape = "20x20"\npasses = 20000\nseeds = 1000\nmeasures = []\n'


def measure_kernel_seconds(path: Path) -> float:
    """Return the CPU time inside the training kernel, for the same runs on one core."""
    plan, kernel, durations = read_plan(path, print), fast.run_presentations, []

    def run_timed(*arguments: object) -> int:
        start = thread_time()
        stop = kernel(*arguments)
        durations.append(thread_time() - start)
        return stop

    runner = PointRunner(plan)
    runner.run_point(0)
    with patch.object(fast, "run_presentations", run_timed):
        for point in range(plan.point_count):
            runner.run_point(point)
    return sum(durations)


def main() -> None:
    print(describe_machine())
    with TemporaryDirectory() as directory:
        path, journal = Path(directory, "runs.toml"), Path(directory, "runs.csv.journal")
        path.write_text(SWEEP)

        def sweep_in_process() -> None:
            journal.unlink(missing_ok=True)
            results = run_sweep(read_plan(path, print), journal=journal)
            assert not results.failures
            write_rows(path.with_suffix(".csv"), results.rows)

        def sweep_from_cli() -> None:
            journal.unlink(missing_ok=True)
            run_cli("sweep", path)

        kernel, core_count = measure_kernel_seconds(path), resolve_thread_count(None)
        print(f"1,000 runs of 20x20x16: {kernel:.2f} s in the kernel, {core_count} cores")
        functions = {
            "sweep, TOML to CSV": sweep_in_process,
            "with Python's start-up": sweep_from_cli,
        }
        for name, seconds in measure_best_seconds(functions, rounds=2).items():
            ratio = seconds * core_count / kernel
            print(f"{name:24}{seconds:6.2f} s {ratio:5.2f} times kernel / cores")


if __name__ == "__main__":
    main()
