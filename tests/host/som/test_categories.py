"""Text and `category` columns, in Python and on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.customers import OMITTED, create_customers

from neuralrack import InputError
from neuralrack.host import RackSOM, RackSOMClassifier

CUSTOMERS = create_customers()
FRAME = CUSTOMERS.drop(columns=OMITTED)
SMALL = {"shape": (5, 5), "passes": 2000}
FLAGS = "--shape", "5x5", "--passes", 2000


@pytest.mark.parametrize("scaling", ["standard", "columns", "common"])
def test_a_category_has_the_variance_of_one_column(scaling):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(900), "two": rng.choice(["a", "b"], 900)})
    frame["nine"] = pd.Categorical(rng.integers(0, 9, 900))
    run = RackSOM(**SMALL, scaling=scaling).fit(frame).run_
    variances = run.scaling.to_bytes(pd.get_dummies(frame).to_numpy(float))[0].values.var(axis=0)
    assert_allclose([variances[1:3].sum(), variances[3:].sum()], variances[0], rtol=0.03)


def test_estimator_and_command_agree_and_report_omitted_columns(cli):
    omissions = r"left out customer \(identifiers\); note \(free text\); joined \(dates\)"
    with pytest.warns(UserWarning, match=omissions):
        som = RackSOM(**SMALL).fit(CUSTOMERS)
    CUSTOMERS.assign(kind=["a", "b"] * 100).to_csv("t.csv", index=False)
    outcome = cli("train", "t.csv", "--label", "kind", *FLAGS, "--out", "r.npz", "--json")
    assert outcome.json["categories"]["home"] == ["<b>&", "none", "own", "rent"]
    assert outcome.json["weights_sha256"] == som.run_.weights_sha256
    assert "kind is the label" in outcome.err
    assert "missing values: 2, in 2 rows" in outcome.err
    for notice in som.run_.notices:
        assert notice in "\n".join(RackSOM.load("r.npz").run_.notices)
    assert cli("export", "r.npz", "--out", "r.cod").status == 0
    expected = som.predict(CUSTOMERS)
    for name in ("r.npz", "r.cod"):
        assert_array_equal(RackSOM.load(name).predict(pd.read_csv("t.csv")), expected)
        assert cli("map", name, "t.csv", "--json").json["winners"] == expected.tolist()


def test_an_unseen_level_is_missing_and_letter_case_is_not_a_level(cli):
    som = RackSOM(**SMALL).fit(FRAME)
    som.save("r.npz")
    expected = som.predict(FRAME.assign(home=None))
    assert (expected != som.predict(FRAME)).any()
    assert_array_equal(som.predict(FRAME.assign(home="boat")), expected)
    assert_array_equal(som.predict(FRAME.assign(home=FRAME.home.str.upper())), som.predict(FRAME))
    assert_array_equal(som.predict(FRAME.to_numpy()), som.predict(FRAME.iloc[:, ::-1]))
    FRAME.assign(home="boat").to_csv("t.csv", index=False)
    outcome = cli("map", "r.npz", "t.csv", "--json")
    assert outcome.json["winners"] == expected.tolist()
    assert "missing in 200 rows: 'boat'" in outcome.err


def test_several_files_share_their_levels(cli):
    ordered = FRAME.sort_values("home")
    for name, rows in (("all", slice(None)), ("a", slice(40)), ("b", slice(40, None))):
        ordered[rows].to_csv(f"{name}.csv", index=False)
    inputs = ["all.csv"], ["a.csv", "b.csv"]
    whole, parts = (cli("train", *names, *FLAGS, "--json").json for names in inputs)
    assert whole["weights_sha256"] == parts["weights_sha256"]


def test_options_select_the_categories(cli):
    FRAME.to_csv("t.csv", index=False)
    result = cli("train", "t.csv", *FLAGS, "--no-categories", "--json").json
    assert (
        result["weights_sha256"]
        == RackSOM(**SMALL).fit(FRAME[["age", "income"]]).run_.weights_sha256
    )
    result = cli("train", "t.csv", *FLAGS, "--no-categories", "--categories", "age", "--json").json
    assert list(result["categories"]) == ["age"]
    assert "left out" in cli("train", "t.csv", "--categories", "age", "--ignore", "age").error


@pytest.mark.parametrize("has_header", [True, False])
def test_table_without_numeric_columns_is_trained(cli, has_header):
    frame = FRAME[["member", "home"]]
    frame.to_csv("t.csv", index=False, header=has_header)
    result = cli("train", "t.csv", *FLAGS, "--out", "r.npz", "--json").json
    assert result["weights_sha256"] == RackSOM(**SMALL).fit(frame).run_.weights_sha256
    assert cli("map", "r.npz", "t.csv", "--json").json["vectors"] == 200


def test_profiles_sweeps_and_the_classifier_take_categories(cli):
    som = RackSOM(**SMALL).fit(FRAME).cluster_neurons(2)
    expected = (FRAME.member == "yes").groupby(som.predict_cluster(FRAME)).mean()
    assert_allclose(som.profile_clusters(FRAME)["member=yes"], expected)
    assert RackSOMClassifier(**SMALL).fit(FRAME, FRAME.member).score(FRAME, FRAME.member) > 0.95
    FRAME.to_csv("t.csv", index=False)
    Path("s.toml").write_text('data = "t.csv"\nshape = "5x5"\npasses = 2000\n')
    assert cli("sweep", "s.toml", "--jobs", 1).status == 0
    assert pd.read_csv("s.csv").weights_sha256[0] == som.run_.weights_sha256


def test_invalid_frames_are_rejected():
    with pytest.raises(InputError, match=r"'age' does not hold numbers.*'old'"):
        RackSOM().fit(FRAME.assign(age=["old", *FRAME.age[1:]]))
    with pytest.raises(InputError, match="'code' has 1,001 levels"):
        RackSOM().fit(pd.DataFrame({"code": pd.Categorical(range(1001))}))
    with pytest.raises(InputError, match="one column called 'home', got 0"):
        RackSOM(**SMALL).fit(FRAME).predict(FRAME.drop(columns="home"))


def test_spellings_of_a_level_are_merged_except_for_codes():
    home = ["rent", "rent", "Rent", " RENT.", "ｒent", "own", "own", "Own"]  # noqa: RUF001
    frame = pd.DataFrame({"home": home, "gene": ["AA", "Aa", "aa", "Aa"] * 2})
    levels = RackSOM((2,), passes=9).fit(frame).run_.categories
    assert levels == {0: ("own", "rent"), 1: ("AA", "Aa", "aa")}


def test_single_rows_are_encoded_as_in_a_large_batch():
    frame = FRAME.assign(home=FRAME.home.replace("none", "None"))
    som = RackSOM(**SMALL).fit(frame)
    frame = frame.astype({"home": object})
    frame.loc[frame.index[:4], "home"] = np.array([None, "RENT", "boat", " own"], object)
    rows = [som.transform(frame[index : index + 1])[0] for index in range(30)]
    assert_allclose(rows, som.transform(frame)[:30])


def test_levels_with_comparison_signs_are_a_category():
    frame = pd.DataFrame({"x": np.arange(20.0), "income": ["<=50K", ">50K"] * 10})
    assert RackSOM(**SMALL).fit(frame).run_.categories == {1: ("<=50K", ">50K")}
