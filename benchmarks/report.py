"""The size of the report of a million synthetic rows, and its CPU time beside training's.

python benchmarks/report.py [SHAPE...]
"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from neuralrack.host.cli import main


def measure_command(*arguments):
    start = time.process_time()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            main(list(map(str, arguments)))
    except SystemExit as error:
        if error.code:
            raise
    return time.process_time() - start


with tempfile.TemporaryDirectory() as directory:
    table, run = Path(directory, "table.parquet"), Path(directory, "run.npz")
    rng = np.random.default_rng(0)
    labels = rng.integers(12, size=1_000_000)
    vectors = rng.normal(size=(12, 20))[labels] + rng.normal(size=(len(labels), 20))
    pd.DataFrame(vectors).add_prefix("x").assign(label=labels).to_parquet(table)
    for shape in sys.argv[1:] or ["20x20", "48x48"]:
        options = ["--label", "label", "--shape", shape, "--passes", 100_000, "--out", run]
        training_seconds = measure_command("train", table, *options)
        report_seconds = measure_command("report", run)
        size = run.with_suffix(".html").stat().st_size
        times = f"report {report_seconds:.0f} s, train {training_seconds:.0f} s"
        print(f"{shape}: {size / 1e6:.1f} MB; {times}")
