"""Timing side by side. Every benchmark reports ratios measured in one run."""

import os
import platform
import subprocess
import sys
from collections.abc import Callable, Mapping
from time import perf_counter

import llvmlite.binding
import numpy as np

CLI_COMMAND = (sys.executable, "-P", "-c", "from neuralrack.host.cli import main; main()")


def measure_best_seconds(
    functions: Mapping[str, Callable[[], object]], rounds: int = 7
) -> dict[str, float]:
    """Return each function's minimum time. Calls are interleaved, after one untimed warm-up."""
    for function in functions.values():
        function()
    best = dict.fromkeys(functions, float("inf"))
    for _ in range(rounds):
        for name, function in functions.items():
            start = perf_counter()
            function()
            best[name] = min(best[name], perf_counter() - start)
    return best


def measure_call(function: Callable[[], object], rounds: int = 7) -> float:
    return measure_best_seconds({"call": function}, rounds)["call"]


def print_startup_times(commands: Mapping[str, Callable[[], object]], rounds: int) -> None:
    """Print each command's time, and its ratio to the time of importing the dependencies."""
    times = measure_best_seconds({"imports": run_import_baseline, **commands}, rounds)
    for name, seconds in times.items():
        print(f"{name:27}{seconds:6.2f} s {seconds / times['imports']:5.2f} times the imports")


def format_shape(shape: tuple[int, ...], order: int) -> str:
    return "x".join(map(str, (*shape, order)))


def run_cli(*arguments: object) -> None:
    """Run a command line in a new process."""
    subprocess.run([*CLI_COMMAND, *map(str, arguments)], check=True, capture_output=True)


def run_import_baseline() -> None:
    """Start Python and import the heavy dependencies: the baseline for start-up time."""
    subprocess.run([sys.executable, "-c", "import numba, scipy.signal"], check=True)


def make_synthetic_data(row_count: int, order: int) -> np.ndarray:
    """Return noisy points on a curved 2-D manifold in [0, 1], which depends only on `order`."""
    rng = np.random.default_rng(order)
    frequencies, phases = rng.normal(0, 3, (2, order)), rng.uniform(0, 2 * np.pi, order)
    points = np.sin(rng.random((row_count, 2)) @ frequencies + phases)
    return 0.5 + 0.35 * points + rng.normal(0, 0.03, points.shape)


def describe_machine() -> str:
    features = llvmlite.binding.get_host_cpu_features()
    extension = next(
        (name for name in ("avx512bw", "avx2", "neon") if features.get(name)), "generic"
    )
    processor = llvmlite.binding.get_host_cpu_name()
    return f"{os.cpu_count()} cores, {processor}, {extension}, Python {platform.python_version()}"
