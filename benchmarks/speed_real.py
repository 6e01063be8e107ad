"""speed.py's comparison on real tables, speech and images; updates docs/speed.md.

python benchmarks/speed_real.py DATA MNIST

DATA has tables/ and arctic/slt/. MNIST is a CSV file with rows of 784 pixels and the digit.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from harness import format_shape
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale
from speed import Job, count_queries, run_jobs
from speed_report import publish_real_results

from neuralrack.speech.frontend import FrontEnd

MAX_TRAINING_ROWS, MAX_HELD_OUT_ROWS = 5000, 2000
CONTEXT_BLOCKS = 15


def create_job(name, shape, rows, shuffle=True):
    """Hold out the last third of the rows. Queries repeat the rows."""
    rng, order = np.random.default_rng(0), rows.shape[1]
    rows = np.array(rng.permutation(rows) if shuffle else rows, np.float64, order="C")
    training, held_out = map(rng.permutation, np.split(rows, [2 * len(rows) // 3]))
    parts = training[:MAX_TRAINING_ROWS], held_out[:MAX_HELD_OUT_ROWS]
    queries = np.resize(rows, (count_queries(order), order))
    return Job(f"{name} {format_shape(shape, order)}", shape, *parts, queries)


def iter_jobs(data, mnist):
    # The peers have no scaling or categories, so every trainer gets standardised numbers.
    cells = pd.read_csv(data / "tables/cytometry.csv").drop(columns="cell")
    yield create_job("cytometry", (20, 20), scale(cells))
    credit = pd.read_csv(data / "tables/credit_data.csv").drop(columns=["rownames", "Status"])
    yield create_job("credit", (20, 20), scale(pd.get_dummies(credit.dropna())))
    # Neighbouring blocks are alike, so the held-out ones come from other sentences.
    spectra = np.vstack([FrontEnd().read(path) for path in sorted(data.glob("arctic/slt/*.wav"))])
    yield create_job("speech", (20, 20), spectra, shuffle=False)
    windows = sliding_window_view(spectra, CONTEXT_BLOCKS, axis=0)
    yield create_job("speech", (32, 32), windows.reshape(len(windows), -1), shuffle=False)
    yield create_job("digits", (20, 20), load_digits().data / 16)
    yield create_job("MNIST", (20, 20), np.loadtxt(mnist, delimiter=",")[:, :-1] / 255)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("mnist", type=Path)
    publish_real_results(*run_jobs(iter_jobs(**vars(parser.parse_args()))))
