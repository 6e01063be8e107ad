"""Replays test vectors on the generated Verilog under Verilator, which needs a C++ compiler."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from ..errors import InputError
from .design import Design
from .vectors import Mismatch, Recording, Verdict, write_vectors
from .verilog import generate_sources

_MISMATCH = re.compile(r"MISMATCH clock (\d+) signal (\S+) card (\S+) expected (\S+) actual (\S+)")


def build_testbench(design: Design, directory: Path, *options: str) -> Path:
    """Compile the test bench in `directory` with Verilator's `options`. Return the executable."""
    if not shutil.which("verilator"):
        raise InputError("verilator is not on the PATH")
    sources = generate_sources(design)
    for name, text in sources.items():
        (directory / name).write_text(text, "utf-8")
    command = [
        *("verilator", "--binary", "--top-module", "testbench", "--build-jobs", "0", "-O3"),
        # These let all cards share one copy of the code: it builds faster, and fits the cache.
        *("-fno-dfg", "-fno-gate"),
        *("--x-assign", "fast", "--x-initial", "fast", "-Wno-fatal"),
        *("-MAKEFLAGS", "OPT_FAST=-O2", *options, *sources),  # its makefile's default is -Os
    ]
    build = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if build.returncode:
        raise InputError(f"verilator failed to build the test bench:\n{build.stderr[-2000:]}")
    return directory / "obj_dir" / "Vtestbench"


def parse_verdict(output: str) -> Verdict:
    """Parse what the test bench printed."""
    if match := _MISMATCH.search(output):
        clock, card, expected, actual = map(int, match.group(1, 3, 4, 5))
        return Verdict(
            clock, Mismatch(clock, match[2], None if card < 0 else card, expected, actual)
        )
    if match := re.search(r"PASS (\d+) clocks", output):
        return Verdict(int(match[1]), None)
    raise InputError(f"the test bench ended without a verdict:\n{output[-2000:]}")


def simulate(design: Design, recording: Recording) -> Verdict:
    """Replay `recording` on the Verilog of `design`, to its end or to the first mismatch."""
    with TemporaryDirectory() as directory, TemporaryFile("w+") as log:
        executable = build_testbench(design, Path(directory))
        # A pipe, because a whole run has gigabytes of vectors. A mismatch closes it early.
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(
                [executable, "+vectors=/dev/stdin"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=directory,
            ) as process,
        ):
            assert process.stdin is not None
            write_vectors(recording, process.stdin)
        log.seek(0)
        return parse_verdict(log.read())
