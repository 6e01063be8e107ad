"""Tables, estimators and reports, on synthetic data."""

import numpy as np
import pandas as pd
from harness import make_synthetic_data, run_cli
from scipy import sparse

from scale_cases import Case


def make_frame(row_count):
    """An identifier, 16 measurements, two categories and a label."""
    rng, numbers = np.random.default_rng(0), make_synthetic_data(row_count, 16)
    frame = pd.DataFrame((100 * numbers).round(3)).add_prefix("x")
    frame.insert(0, "id", [f"row{index}" for index in range(row_count)])
    frame["region"] = rng.choice(["north", "south", "east", "west"], row_count)
    frame["plan"] = np.where(numbers[:, 0] > 0.5, "annual", "monthly")
    frame["kind"] = np.array(list("abcdef"))[np.digitize(numbers[:, 1], [0.3, 0.4, 0.5, 0.6, 0.7])]
    return frame


def build_table(directory, scale):
    """100,000 rows for each unit of `scale`, and a run of them."""
    from pyarrow import Table, csv

    frame = make_frame(100_000 * scale)
    frame.to_parquet(directory / "table.parquet")
    options = csv.WriteOptions(quoting_style="none")
    csv.write_csv(Table.from_pandas(frame), directory / "table.csv", options)
    run_cli("train", directory / "table.csv", "--label", "kind", "--out", directory / "run.npz")


def build_wide_table(directory, scale):
    frame = pd.DataFrame(make_synthetic_data(100, 800 * scale).round(3)).add_prefix("x")
    frame.to_csv(directory / "table.csv.gz", index=False)


def build_workbook(directory, scale):
    make_frame(2000 * scale).to_excel(directory / "table.xlsx", index=False)


def build_sompak_data(directory, scale):
    vectors = make_synthetic_data(20_000 * scale, 16)
    np.savetxt(directory / "table.dat", vectors, "%.4f", header="16", comments="")


def build_large_map(directory, scale):
    """4,000 neurons for each unit of `scale`."""
    side, table = round((4000 * scale) ** 0.5), directory / "table.csv"
    make_frame(20_000).to_csv(table, index=False)
    options = ["--label", "kind", "--shape", f"{side}x{side}", "--passes", 20_000]
    run_cli("train", table, *options, "--out", directory / "run.npz")


def build_sparse_matrix(directory, scale):
    matrix = sparse.random_array((2000 * scale, 2000), density=0.01, format="csr", rng=0)
    sparse.save_npz(directory / "matrix.npz", matrix)


IMPORTS = "import pandas, scipy.sparse; from neuralrack.host import RackSOM\n"
FRAME = IMPORTS + "X = pandas.read_parquet('table.parquet').drop(columns='id'); y = X.pop('kind')\n"
FITTED = FRAME + "som = RackSOM().fit(X[:5000]).cluster_neurons(4); som.score(X[:99])\n"
LOADED = IMPORTS + "som = RackSOM.load('run.npz')"
ONE_ROW = IMPORTS + "X = pandas.read_csv('table.csv', index_col=0); row = X[:1]\n"
ONE_ROW += "som = RackSOM().fit(X); som.predict(row)"
SPARSE = IMPORTS + "X = scipy.sparse.load_npz('matrix.npz'); som = RackSOM(passes=2000).fit(X[:99])"

CASES = [
    Case("train CSV", build_table, "train table.csv --label kind"),
    Case("train gzip CSV, columns", build_wide_table, "train table.csv.gz --passes 1000"),
    Case("train Parquet", build_table, "train table.parquet --label kind"),
    Case("map CSV to CSV", build_table, "map run.npz table.csv --out winners.csv"),
    Case("report, rows", build_table, "report run.npz"),
    Case("report, neurons", build_large_map, "report run.npz"),
    Case("train workbook", build_workbook, "train table.xlsx --label kind"),
    Case("train SOM_PAK data", build_sompak_data, "train table.dat"),
    Case("frame: fit", build_table, snippet="som.fit(X)", setup=FITTED),
    Case(
        "frame: labels, scores, segments",
        build_table,
        snippet="som.calibrate(X, y).score_samples(X); som.quality(X); som.predict_cluster(X)",
        setup=FITTED,
    ),
    Case(
        "frame: predict 1 row, 100 times",
        build_large_map,
        snippet="for _ in range(100 * scale): som.predict(row)",
        setup=ONE_ROW,
    ),
    Case("cluster_neurons", build_large_map, snippet="som.cluster_neurons()", setup=LOADED),
    Case(
        "export and load, neurons",
        build_large_map,
        snippet="som.save('map.csv'); som.save('map.cod'); RackSOM.load('map.cod')",
        setup=LOADED,
    ),
    Case("sparse: fit, score", build_sparse_matrix, snippet="som.fit(X).score(X)", setup=SPARSE),
]
