"""The latency of commands, and the cost of threads on a loaded machine."""

import os
import subprocess
import sys
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from timeit import timeit

from harness import describe_machine, make_synthetic_data, print_startup_times, run_cli

from neuralrack._jit.threads import resolve_thread_count
from neuralrack.host import RackSOM


def measure_commands():
    with TemporaryDirectory() as directory:
        os.environ["NUMBA_CACHE_DIR"] = directory
        demo = partial(run_cli, "demo", "--out", directory)
        start = perf_counter()
        demo()
        print(f"first demo, with compilation: {perf_counter() - start:.1f} s")
        commands = {
            "--help": partial(run_cli, "--help"),
            "plan": partial(run_cli, "plan", "32x32x2048"),
            "second demo": demo,
        }
        print_startup_times(commands, rounds=3)


def measure_median_seconds(fits):
    """Use the median, because under load the minimum is not reproducible."""
    rounds = [{n: timeit(fit, number=1) for n, fit in fits.items()} for _ in range(11)]
    return {n: median(times[n] for times in rounds) for n in fits}


def measure_threads():
    for load_count in (0, resolve_thread_count(None)):
        busy_loop = [sys.executable, "-c", "while True: pass"]
        processes = [subprocess.Popen(busy_loop) for _ in range(load_count)]
        try:
            for order, passes in ((240, 50_000), (2048, 10_000)):
                vectors = make_synthetic_data(1000, order)
                fits = {
                    n: partial(RackSOM((32, 32), passes, preset="paper", n_jobs=n).fit, vectors)
                    for n in (1, -1)
                }
                seconds = measure_median_seconds(fits)
                print(
                    f"32x32x{order} beside {load_count} busy processes: every core takes "
                    f"{seconds[-1] / seconds[1]:.2f} times as long as one"
                )
        finally:
            for process in processes:
                process.kill()
                process.wait()


if __name__ == "__main__":
    print(describe_machine())
    measure_threads()
    measure_commands()
