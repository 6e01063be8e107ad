"""Elapsed time, CPU time and peak memory of each case, on an input and on one ten times larger.

python benchmarks/scale.py [REGEX] [--rounds N] [--scales 1 10]

REGEX selects by "module/name". Use two rounds if nothing is compiled yet. POSIX only.
"""

import argparse
import functools
import importlib
import os
import pkgutil
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scale_cases
from harness import CLI_COMMAND, describe_machine

# On Linux a child's ru_maxrss starts at its parent's, so a small process launches each case.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
process = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes, flush=True)
sys.stdout.buffer.write(process.stdout[-200:])
sys.exit(process.returncode)
"""
SNIPPET_RUNNER = """
import os, sys, time
get_times = lambda: (time.perf_counter(), time.process_time() + sum(os.times()[2:4]))
namespace = {}
exec(sys.argv[1], namespace)
start = get_times()
exec(sys.argv[2], namespace)
print("", *(after - before for before, after in zip(start, get_times())))
"""


def measure_case(case, directory, parameters):
    """Return the elapsed seconds, CPU seconds and peak MB of the largest process."""
    if case.command:
        arguments = [*CLI_COMMAND, *shlex.split(case.command.format(**parameters))]
    else:
        assignments = "".join(f"{name} = {value!r}\n" for name, value in parameters.items())
        setup = "from pathlib import PosixPath\n" + assignments + case.setup
        arguments = [sys.executable, "-P", "-c", SNIPPET_RUNNER, setup, case.snippet]
    launcher = [sys.executable, "-S", "-c", LAUNCHER]
    process = subprocess.run([*launcher, *arguments], cwd=directory, capture_output=True)
    if process.returncode:
        sys.exit(f"{case.name} failed:\n{process.stderr.decode()}")
    fields = process.stdout.split()
    return [float(field) for field in (*(fields[:2] if case.command else fields[-2:]), fields[2])]


@functools.cache
def build_input(build, scale, root):
    directory = Path(tempfile.mkdtemp(dir=root))
    return directory, {"scale": scale, **((build and build(directory, scale)) or {})}


def iterate_cases(pattern):
    for module in pkgutil.iter_modules(scale_cases.__path__):
        for case in importlib.import_module(f"scale_cases.{module.name}").CASES:
            if re.search(pattern, name := f"{module.name}/{case.name}"):
                yield case._replace(name=name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", metavar="REGEX")
    parser.add_argument("--rounds", type=int, default=1, help="report the minimum of N runs")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # without bytecode, imports take twice as long
    print(describe_machine())
    groups = [f"scale {scale}" for scale in options.scales] + ["ratio"]
    print(f"{'':44}" + "".join(f"{group:>27}" for group in groups))
    print(f"{'case':44}" + f"{'s':>11}{'CPU s':>8}{'MB':>8}" * len(groups))
    with tempfile.TemporaryDirectory() as root:
        for case in iterate_cases(options.pattern):
            try:
                inputs = [build_input(case.build, scale, root) for scale in options.scales]
            except scale_cases.MissingDataError as error:
                print(f"{case.name:44} skipped: {error}")
                continue
            rounds = [[measure_case(case, *item) for item in inputs] for _ in range(options.rounds)]
            best = np.min(rounds, axis=0)
            cells = ["{:11.2f}{:8.2f}{:8.0f}".format(*row) for row in best]
            ratios = "{:11.1f}{:8.1f}{:8.1f}".format(*best[-1] / best[0])
            print(f"{case.name:44}{''.join(cells)}{ratios}", flush=True)


if __name__ == "__main__":
    main()
