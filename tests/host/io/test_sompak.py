"""SOM_PAK's data files and codebooks."""

from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from neuralrack import InputError
from neuralrack.host import RackSOM
from neuralrack.host.io.run_file import open_run
from neuralrack.host.io.sompak import read_pak

DATA = """# vowels
2
1.5 10 front high
x 20 weight=2 back
# a comment between vectors

3e0 X fixed=1,2
"""


def test_data_file_has_missing_values_labels_and_qualifiers(cli):
    Path("a.dat").write_text(DATA)
    file = read_pak(Path("a.dat"))
    assert_array_equal(file.vectors, [[1.5, 10], [np.nan, 20], [3, np.nan]])
    assert file.labels == [("front", "high"), ("back",), ()]
    outcome = cli("train", "a.dat", "--shape", "2x2", "--out", "a.cod", "--json")
    assert outcome.json["vectors"] == 3
    assert "weight= and fixed= on 2" in outcome.err
    assert open_run(Path("a.cod")).labelling.classes.tolist() == ["back", "front"]


def test_units_are_in_row_major_order(cli):
    units = [f"{x} {y} u{x}_{y}" for y in range(7) for x in range(11)]
    Path("m.cod").write_text("\n".join(["2 hexa 11 7 bubble", *units]))
    som = RackSOM.load("m.cod")
    assert (som.shape, som.lattice, som.search) == ((7, 11), "hexagonal", "euclidean")
    assert_allclose(som.cluster_centers_.reshape(7, 11, 2)[5, 9], [9, 5], atol=0.03)
    assert_allclose(som.run_.lattice.positions[5 * 11 + 9], [5 * 0.75**0.5, 9.5])
    Path("a.dat").write_text("2\n9.2 4.9\n-0.4 6.3\n")
    result = cli("map", "m.cod", "a.dat", "--json").json
    assert (result["winners"], result["labels"]) == ([64, 66], ["u9_5", "u0_6"])


@pytest.mark.parametrize("lattice", ["rectangular", "hexagonal"])
def test_codebook_round_trips(tmp_path, lattice):
    X = np.random.default_rng(0).normal(size=(300, 3)) * [1e-3, 1, 1e6]
    som = RackSOM((11, 7), lattice=lattice).fit(X).calibrate(X, np.where(X[:, 0] > 0, "a b", "c"))
    som.save(tmp_path / "m.cod")
    assert (tmp_path / "m.cod").read_text().startswith(f"3 {lattice[:4]} 7 11 gaussian\n")
    loaded = RackSOM.load(tmp_path / "m.cod")
    assert_array_equal(loaded.weights_, som.weights_)
    assert_array_equal(loaded.predict(X), som.predict(X))
    assert_array_equal(loaded.classify(X), np.strings.replace(som.classify(X), " ", "_"))


def test_training_can_start_from_a_codebook(cli):
    Path("m.cod").write_text("1 rect 3 1 bubble\n9\n5\n1\n")
    Path("a.dat").write_text("1\n0\n5\n10\n")
    assert cli("train", "a.dat", "--start", "m.cod", "--radius", 0, "--out", "b.npz").status == 0
    assert_allclose(open_run(Path("b.npz")).centres.ravel(), [10, 5, 0], atol=0.05)
    assert "keeps its run" in cli("train", "a.dat", "--start", "m.cod", "--bands", 8).error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no vectors"),
        ("1.5 2.5\n", "line 1 is not SOM_PAK's header"),
        ("2\n1 2\n", "data and not a map"),
        ("2 rect 2 1 bubble\n1 2\n3\n", "line 3 has 1 of the 2"),
        ("2 rect 2 1 bubble\n1 2\n3 4,5\n", "line 3: '4,5'"),
        ("2 rect 2 1 bubble\n1 2\n3 x\n", "line 3 has a missing value"),
        ("2 rect 2 1 bubble\n1 2\n3 inf\n", "line 3 has an infinite"),
        ("2 rect 99999999 99999999 bubble\n1 2\n", "has 1 units"),
        ("99999999999 rect 1 1 bubble\n1\n", "dimension on line 1"),
        ("1 rect 1 1 bubble\n#neuralrack 1 {\n1\n", "comment is damaged"),
        ("1 rect 1 1 bubble\n#neuralrack 3 {}\n1\n", "format 3, from a newer"),
        ("3 4 5\n6 7 8\n", "line 1 is not SOM_PAK's header"),
        ("1 rect 1 1 bubble\n1\N{NO-BREAK SPACE}200\n", "line 2: .* neither a number"),
    ],
)
def test_invalid_codebook_is_rejected(tmp_path, text, message):
    (tmp_path / "m.cod").write_text(text)
    with pytest.raises(InputError, match=f"m.cod: .*{message}"):
        open_run(tmp_path / "m.cod")


def test_a_lattice_that_som_pak_lacks_is_refused_before_training(cli):
    assert "SOM_PAK has only" in cli("train", "a.csv", "--shape", "2x2x2", "--out", "m.cod").error


@settings(max_examples=200)
@given(
    st.sampled_from(["", "2\n", "1 hexa 2 1 bubble\n", "2 rect 1 1 gaussian\n"]),
    st.lists(st.sampled_from([*"12x#\n\n", "0", "-1e149", "1e999", "nan", "a", "#n"]), max_size=7),
)
def test_arbitrary_text_gives_a_map_or_input_error(tmp_path_factory, header, words):
    path = tmp_path_factory.getbasetemp() / "any.cod"
    path.write_text(header + " ".join(words))
    try:
        run = open_run(path)
    except InputError:
        return
    assert_allclose(run.centres, read_pak(path).vectors, atol=np.abs(run.centres).max() / 50 + 0.01)


def test_a_label_with_a_space_still_matches_through_a_codebook(cli):
    Path("a.csv").write_text("f1,f2,kind\n" + "0.1,0.2,front high\n5.5,4.5,back low\n" * 5)
    assert cli("train", "a.csv", "--label", "kind", "--shape", "4x4", "--out", "a.cod").status == 0
    assert cli("map", "a.cod", "a.csv", "--label", "kind", "--json").json["accuracy"] == 1


@pytest.mark.parametrize(
    "header", ["2 # two elements", "2 rect 2 1", "2 lvq", "2\tHEXA 2 1 bubble"]
)
def test_header_fields_after_the_dimension_are_optional(tmp_path, header):
    (tmp_path / "a.dat").write_text(f"{header}\n1 2\n3 4\n")
    assert read_pak(tmp_path / "a.dat").vectors.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("suffix", ["cod", "npz"])
def test_units_keep_exactly_their_labels(cli, suffix):
    Path("m.cod").write_text("1 rect 3 1\n0 tiger lion\n5\n10 fault\n")
    Path("a.dat").write_text("1\n1 lion\n6 fault\n9 fault\n0 tiger\n")
    assert cli("export", "m.cod", "--out", f"copy.{suffix}").status == 0
    result = cli("map", f"copy.{suffix}", "a.dat", "--json", "--out", "w.csv").json
    assert result["labels"] == ["tiger", None, "fault", "tiger"]
    assert result["all_labels"] == [["tiger", "lion"], [], ["fault"], ["tiger", "lion"]]
    assert result["accuracy"] == 0.75
    exported = pandas.read_csv("w.csv", keep_default_na=False)
    assert exported["neuron_label"].tolist() == ["tiger", "", "fault", "tiger"]
    assert exported["neuron_other_labels"].tolist() == ["lion", "", "", "lion"]
    assert RackSOM.load(f"copy.{suffix}").classify([[4], [9]]).tolist() == ["", "fault"]


def test_round_trip_keeps_column_names_labels_and_hits(tmp_path):
    names = ["sepal length (cm)", "a_b", "a b", " é\n" * 400]
    frame = pandas.DataFrame(np.random.default_rng(0).random((20, 4)), columns=names)
    som = RackSOM((6, 6)).fit(frame).calibrate(frame, ["weight=1", "b"] * 10)
    som.save(tmp_path / "m.cod")
    loaded = RackSOM.load(tmp_path / "m.cod")
    assert loaded.feature_names_in_.tolist() == names
    assert_array_equal(loaded.predict(frame), som.predict(frame))
    assert_array_equal(loaded.neuron_labels_, np.strings.replace(som.neuron_labels_, "=", "_"))
    assert_array_equal(loaded.run_.labelling.hits, som.run_.labelling.hits)


@pytest.mark.parametrize("order", [256, 520, 1400])
def test_lines_fit_som_pak_buffer(tmp_path, order):
    table = np.random.default_rng(0).normal(size=(30, order))
    table[:, 0], table[:, 1] = 1 / 3, 0
    frame = pandas.DataFrame(table).add_prefix("element ")
    som = RackSOM((2, 2), passes=50).fit(frame)
    som.save(tmp_path / "m.cod")
    assert max(map(len, (tmp_path / "m.cod").read_bytes().splitlines())) < 10_000
    loaded = RackSOM.load(tmp_path / "m.cod")
    assert_array_equal(loaded.weights_, som.weights_)
    assert_array_equal(loaded.feature_names_in_, frame.columns)


def test_order_beyond_line_limit_is_rejected_before_training(cli):
    np.save("a.npy", np.random.default_rng(0).normal(size=(9, 2500)))
    assert "10,000 characters" in cli("train", "a.npy", "--passes", 10**11, "--out", "m.cod").error


def compute_reference_distances(path, table):
    units = np.loadtxt(path, skiprows=1)
    return np.sqrt(np.nansum((table[:, None] - units) ** 2, axis=2))


@pytest.mark.filterwarnings("ignore::neuralrack.host.som.base.RangeWarning")
@pytest.mark.parametrize("suffix", ["cod", "npz"])
@pytest.mark.parametrize("foreign", [False, True])
def test_winners_equal_euclidean_search_in_data_units(tmp_path, foreign, suffix):
    rng, path = np.random.default_rng(0), tmp_path / "m.cod"
    table = rng.normal(size=(600, 3)) * [9, 3, 1] + [0, -20, 400]
    if foreign:
        np.savetxt(path, table[:30], "%g", header="3 hexa 6 5 bubble", comments="")
        som = RackSOM.load(path)
    else:
        som = RackSOM((5, 6), scaling="common", search="euclidean", passes=2000).fit(table)
        som.save(path)
    table[::7, 1] = np.nan
    table[::11, 0] *= 50  # outside the byte range
    expected = compute_reference_distances(path, table)
    som.save(tmp_path / f"copy.{suffix}")
    for estimator in (som, RackSOM.load(tmp_path / f"copy.{suffix}")):
        assert_array_equal(estimator.predict(table), expected.argmin(axis=1))
    step = np.ptp([som.run_.scaling.low[0], som.run_.scaling.high[0]]) / 255
    assert_allclose(som.transform(table) * step, expected, atol=1e-4)


def test_float_search_breaks_ties_by_lowest_index(tmp_path):
    (tmp_path / "m.cod").write_text("1 rect 5 1\n1000003\n1000001\n1000001\n1000007\n1000005\n")
    winners = RackSOM.load(tmp_path / "m.cod").predict(1e6 + np.array([[1], [2], [4], [6]]))
    assert winners.tolist() == [1, 0, 0, 3]


def test_named_elements_are_matched_by_name_only(cli):
    Path("m.cod").write_text("2 rect 2 1\n#n a b\n0 9\n9 0\n")
    Path("swapped.dat").write_text("3\n#n B c A\n0 5 9\n")
    Path("other.dat").write_text("2\n#n a c\n0 9\n")
    assert cli("map", "m.cod", "swapped.dat", "--json").json["winners"] == [1]
    assert "no element 'b'" in cli("map", "m.cod", "other.dat").error


def test_output_does_not_replace_the_training_data_of_a_codebook(cli):
    Path("a.dat").write_text(DATA)
    Path("t.csv").write_text(table := "a,b\n1.5,2\n3.5,9\n")
    assert cli("train", "t.csv", "--shape", "1x2", "--out", "maps/m.cod").status == 0
    for command in (["map", "maps/m.cod", "a.dat"], ["export", "maps/m.cod"]):
        assert "overwrite an input" in cli(*command, "--out", "t.csv").error
    assert Path("t.csv").read_text() == table
