"""Parquet, workbooks, sparse matrices, weights, transforms and cosine distance."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.customers import create_customers

from neuralrack import InputError
from neuralrack._util import sparse as batching
from neuralrack.host import RackSOM

CUSTOMERS = create_customers()
X = np.random.default_rng(0).lognormal(size=(300, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
SMALL = {"shape": (5, 5), "passes": 2000}
FLAGS = "--shape", "5x5", "--passes", 2000


def train_weights(table, sample_weight=None, **parameters):
    return RackSOM(**SMALL, **parameters).fit(table, sample_weight=sample_weight).weights_


def test_csv_parquet_and_xlsx_copies_give_the_same_map(cli):
    frame = CUSTOMERS.assign(joined=pd.to_datetime(CUSTOMERS.joined), adult=CUSTOMERS.age > 30)
    frame.to_csv("t.csv", index=False)
    frame.astype({"home": "category"}).set_axis(frame.index[::-1].tolist()).to_parquet("t.parquet")
    with pd.ExcelWriter("t.xlsx") as writer:
        pd.DataFrame().to_excel(writer, sheet_name="Empty")
        frame.to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)
        FRAME.to_excel(writer, sheet_name="Other")
    results = []
    for name in ("t.csv", "t.parquet", "t.xlsx"):
        result = cli("train", name, *FLAGS, "--out", "r.npz", "--json").json
        winners = cli("map", "r.npz", name, "--out", "w.csv", "--json").json["winners"]
        results.append((result["weights_sha256"], result["columns"], winners))
        assert pd.read_csv("w.csv").customer.equals(frame.customer)
    assert results[0] == results[1] == results[2]
    assert cli("train", "t.xlsx", *FLAGS, "--sheet", "other", "--out", "o.npz").status == 0
    assert cli("map", "o.npz", "t.xlsx", "--json").json["vectors"] == 300
    assert "no sheet 'x'" in cli("train", "t.xlsx", "--sheet", "x").error


def test_invalid_files_give_the_position_and_the_cause(cli):
    FRAME.assign(b=["old", *FRAME.b[1:]][::-1]).to_excel("t.xlsx", index=False, startrow=1)
    assert "t.xlsx: line 302, column 'b': 'old' is not" in cli("train", "t.xlsx").error
    FRAME.assign(b=["3.000", "950", "12"] * 100).to_excel("t.xlsx", index=False)
    assert "line 2: the mark in the text '3.000'" in cli("train", "t.xlsx").error
    with pd.ExcelWriter("t.xlsx") as writer:
        pd.DataFrame(["Trees of 1984"]).to_excel(
            writer, sheet_name="Cover", header=False, index=False
        )
        FRAME.to_excel(writer, sheet_name="Data")
    assert "--sheet selects among 'Cover', 'Data'" in cli("train", "t.xlsx").error
    FRAME.assign(b=[1, np.inf, 2] * 100).to_parquet("t.parquet")
    assert "row 2, column 'b': the value is infinite" in cli("train", "t.parquet").error
    for name in ("t.xlsx", "t.parquet"):
        Path(name).write_bytes(Path(name).read_bytes()[:900])
        assert f"{name}: it cannot be read as" in cli("train", name).error


@pytest.mark.parametrize(
    "parameters",
    [{}, {"scaling": "common"}, {"normalise_rows": True, "column_transforms": "log1p"}],
)
def test_sparse_and_dense_copies_give_the_same_map(monkeypatch, parameters):
    monkeypatch.setattr(batching, "_BATCH_ELEMENTS", 1)
    rng = np.random.default_rng(1)
    dense = rng.lognormal(size=(600, 30)) * (rng.random((600, 30)) < 0.03)
    dense[:, 0], dense[500, 2] = np.where(dense[:, 0], dense[:, 0], 1), np.nan
    matrix = sparse.coo_matrix(dense)
    expected, som = (RackSOM(**SMALL, **parameters).fit(table) for table in (dense, matrix))
    assert_array_equal(som.weights_, expected.weights_)
    for method in ("predict", "transform", "score_samples", "quality"):
        assert_allclose(getattr(som, method)(matrix), getattr(expected, method)(dense), atol=1e-9)
    profiles = [som.cluster_neurons(2).profile_clusters(table) for table in (dense, matrix)]
    assert_allclose(*profiles)
    dense[400, 3] = np.inf
    with pytest.raises(InputError, match="row 400, column 3"):
        som.predict(sparse.csr_array(dense))


def test_sparse_training_makes_no_dense_float_copy():
    matrix = sparse.random_array((20_000, 1000), density=0.002, rng=0, format="csr")
    RackSOM((2, 2), passes=100).fit(matrix[:50]).score(matrix[:50])  # compiles
    tracemalloc.start()
    RackSOM((2, 2), passes=100).fit(matrix).score(matrix)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * 20_000 * 1000


def test_column_weights_multiply_the_scaled_columns():
    scaling = RackSOM(**SMALL, column_weights={"B": 2}).fit(FRAME).run_.scaling
    deviations = scaling.to_bytes(X)[0].values.std(axis=0)
    plain = RackSOM(**SMALL).fit(FRAME).run_.scaling.to_bytes(X)[0].values.std(axis=0)
    assert_allclose(deviations / plain / (deviations / plain)[0], [1, 2, 1], rtol=0.03)
    assert_array_equal(train_weights(X, column_weights=[3, 3, 3]), train_weights(X))


def test_sample_weights_repeat_rows():
    counts = np.arange(300) % 3
    assert_array_equal(train_weights(X, counts), train_weights(X.repeat(counts, axis=0)))
    assert_array_equal(train_weights(X, np.full(300, 0.5)), train_weights(X))
    ramp = np.linspace(0, 1, 300)[:, None]
    som = RackSOM((40,)).fit(ramp, sample_weight=np.repeat([0.9, 0.1], 150))
    assert (som.cluster_centers_ < 0.5).mean() > 0.6


def test_transforms_apply_before_scaling_and_results_have_the_data_units(tmp_path):
    transforms = {"*": "log", "c": "arcsinh:5"}
    RackSOM(**SMALL, column_transforms=transforms).fit(FRAME).save(tmp_path / "r.npz")
    som = RackSOM.load(tmp_path / "r.npz")
    transformed = np.column_stack([np.log(X[:, :2]), np.arcsinh(X[:, 2] / 5)])
    expected = RackSOM(**SMALL).fit(transformed)
    assert_array_equal(som.weights_, expected.weights_)
    assert_allclose(som.score_samples(FRAME), expected.score_samples(transformed))
    assert_allclose(som.cluster_centers_[:, 0], np.exp(expected.cluster_centers_[:, 0]))
    with pytest.raises(InputError, match="cannot hold transforms"):
        som.save(tmp_path / "r.cod")


def test_normalised_rows_ignore_their_length():
    som = RackSOM(**SMALL, normalise_rows=True).fit(X)
    assert_array_equal(som.predict(X * 2.0 ** np.arange(300)[:, None]), som.predict(X))
    centres = som.cluster_centers_ / np.linalg.norm(som.cluster_centers_, axis=1, keepdims=True)
    assert np.mean((X @ centres.T).argmax(axis=1) == som.predict(X)) > 0.9


def test_flags_match_the_parameters_and_start_keeps_them(cli):
    weights = np.arange(300) % 3
    FRAME.assign(w=weights).to_parquet("t.parquet")
    flags = "--column-weights", "a=2", "--column-transforms", "b=log", "--sample-weight", "w"
    assert cli("train", "t.parquet", *FLAGS, *flags, "--out", "r.npz").status == 0
    expected = train_weights(
        FRAME, weights, column_weights={"a": 2}, column_transforms={"b": "log"}
    )
    assert_array_equal(RackSOM.load("r.npz").weights_, expected)
    assert (
        cli("train", "t.parquet", "--start", "r.npz", "--passes", 1, "--out", "s.npz").status == 0
    )
    assert RackSOM.load("s.npz").column_transforms == {"b": "log"}
    assert (
        "keeps its map's" in cli("train", "t.parquet", "--start", "r.npz", "--normalise-rows").error
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"column_weights": {"d": 1}}, "no column 'd'"),
        ({"column_weights": [1, 2]}, "expected 3 values, got 2"),
        ({"column_weights": [1, 0, 1]}, "each of column_weights"),
        ({"column_transforms": "sqrt"}, "a transform is log"),
        ({"column_transforms": "log"}, "column 'a' has the value 0, and log needs"),
        ({"sample_weight": [-1] * 300}, "is -1 at row 0"),
        ({"sample_weight": [1] * 3}, r"expected the shape \(300,\)"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message):
    with pytest.raises(InputError, match=message):
        train_weights(FRAME.assign(a=range(300)), **parameters)
