"""`train`, `map`, `export` and `demo`, and the run files between them."""

import json
import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from minisom import MiniSom
from numpy.testing import assert_allclose, assert_array_equal
from support.commands import count_colours
from support.sweeps import read_rows

from neuralrack import InputError
from neuralrack.host import RackSOM
from neuralrack.host.io.datasets import read_inputs
from neuralrack.host.io.run_file import load_run
from neuralrack.host.run import train
from neuralrack.host.settings import Settings
from neuralrack.speech.bundled import phrase_recording
from neuralrack.speech.frontend import FrontEnd

ROY = phrase_recording("slt")
X = np.random.default_rng(0).random((60, 2)).round(3)
LABELS = np.where(X[:, 0] > 0.5, "=wide", "thin")
SUMMARY_KEYS = {
    "vectors",
    "order",
    "cycles",
    "rack_seconds",
    "quantisation_error",
    "weights_sha256",
}


@pytest.fixture
def trees_outcome(cli):
    lines = [f"{n + 1},{X[n, 0]},{X[n, 1]},{LABELS[n]}" for n in range(len(X))]
    Path("trees.csv").write_text("\n".join(["id,width,height,kind", *lines]))
    return cli(
        "train", "trees.csv", "--label", "kind", "--shape", "5x3", "--out", "t.npz", "--json"
    )


def test_demo_saves_an_ordered_map_that_map_reads(cli):
    result = cli("demo", "--out", "d", "--json").json
    assert result.keys() >= SUMMARY_KEYS
    assert result["topographic_error"] <= 0.15
    assert count_colours("d/roy.png") > 100
    mapped = cli("map", "d/roy.npz", ROY, "--out", "w.csv", "--json").json
    assert mapped["quantisation_error"] == result["quantisation_error"]
    rows = read_rows("w.csv")
    assert [int(row["neuron"]) for row in rows] == mapped["winners"]
    assert [row["seconds"] for row in rows[:2]] == ["0.016", "0.048"]


def test_csv_npy_and_estimator_give_the_same_weights(cli, trees_outcome):
    np.save("x.npy", X)
    assert trees_outcome.json.keys() >= SUMMARY_KEYS
    assert trees_outcome.json["columns"] == ["width", "height"]
    assert "using width, height" in trees_outcome.err
    assert "id (identifiers)" in trees_outcome.err
    digest = cli("train", "x.npy", "--shape", "5x3", "--json").json["weights_sha256"]
    assert (
        trees_outcome.json["weights_sha256"] == digest == RackSOM((5, 3)).fit(X).run_.weights_sha256
    )
    assert load_run("t.npz").inputs == (Path("trees.csv").resolve(),)


def test_map_matches_columns_by_name_and_keeps_every_row(cli, trees_outcome):
    Path("new.csv").write_text(
        "Tag;HEIGHT;Width;kind\na;0,2;0,9;=wide\nb;;;thin\n\nc;7;0,1;=wide\n"
    )
    outcome = cli("map", "t.npz", "new.csv", "--out", "w.csv", "--picture", "w.svg", "--json")
    first, last = load_run("t.npz").winners(np.array([[0.9, 0.2], [0.1, 7]]))
    assert outcome.json["winners"] == [first, None, last]
    assert outcome.json["labels"] == ["=wide", None, "thin"]
    assert (outcome.json["accuracy"], outcome.json["clipped_values"]) == (0.5, 1)
    assert "outside the trained range" in outcome.err
    assert "without any value" in outcome.err
    assert "new.csv" in Path("w.svg").read_text()
    cells = [(row["line"], row["Tag"], row["neuron_label"]) for row in read_rows("w.csv")]
    assert cells == [("2", "a", "'=wide"), ("3", "b", ""), ("5", "c", "thin")]
    assert [int(read_rows("w.csv")[0][axis]) for axis in ("row", "column")] == [*divmod(first, 3)]


@pytest.mark.parametrize("kind", [int, float])
def test_numeric_labels_match_text_labels(cli, kind):
    RackSOM((2,)).fit([[0], [9]]).calibrate([[0], [9]], [kind(1), kind(2)]).save("m.npz")
    Path("a.csv").write_text("x,y\n0,1\n9,2\n8,1\n8,\n1,1\n")
    assert cli("map", "m.npz", "a.csv", "--label", "y", "--json").json["accuracy"] == 0.75


def test_map_rejects_incompatible_inputs(cli, trees_outcome):
    Path("other.csv").write_text("width,depth\n1,2\n")
    np.save("other.npy", np.ones((2, 3)))
    assert "no column 'height'" in cli("map", "t.npz", "other.csv").error
    assert "order 3" in cli("map", "t.npz", "other.npy").error
    assert "not trained on audio" in cli("map", "t.npz", ROY).error
    assert "overwrite an input" in cli("map", "t.npz", "trees.csv", "--out", "trees.csv").error
    assert "overwrite an input" in cli("map", "t.npz", ".", "--out", "other.csv").error


def test_tables_are_joined_by_column_name(cli):
    Path("a.csv").write_text("x,y\n1,2\n")
    Path("b.tsv").write_text("Y\tX\tz\n4\t3\t5\n")
    assert read_inputs([Path()], FrontEnd(), print).vectors.tolist() == [[1, 2], [3, 4]]


def test_weights_are_exported_in_data_units(cli, trees_outcome):
    assert cli("export", "t.npz", "--out", "w.csv").status == 0
    rows = read_rows("w.csv")
    centres = [[float(row["width"]), float(row["height"])] for row in rows]
    assert_array_equal(centres, load_run("t.npz").centres)
    assert (rows[7]["row"], rows[7]["column"]) == ("2", "1")
    assert {row["neuron_label"] for row in rows} == {"'=wide", "thin"}


def test_invalid_file_in_a_directory_is_reported_and_skipped(cli):
    Path("in").mkdir()
    shutil.copy(ROY, "in/good.FLAC")
    Path("in/bad.wav").write_text("not audio")
    outcome = cli("train", "in", "--json")
    assert outcome.json["weights_sha256"] == cli("train", ROY, "--json").json["weights_sha256"]
    assert outcome.json["skipped"] == [str(Path("in/bad.wav"))]
    assert "bad.wav: it is not audio" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("empty.wav", "empty.wav: the file is empty"),
        ("cut.wav", "cut.wav: it is truncated"),
        ("text.wav", "text.wav: it is not audio"),
        ("short.wav", "short.wav: it is too short"),
        ("inf.wav", "inf.wav: the sample at 0.500 s is infinite"),
        ("absent.wav", "absent.wav: no such file"),
        ("inf.npy", "inf.npy: the value at row 1, column 0"),
        ("cut.npy", "cut.npy: it is not a whole .npy"),
        ("objects.npy", "objects.npy: it is not a whole .npy file of numbers"),
        ("book.xlsx", "book.xlsx: no such file"),
        ("good.wav inf.npy", "one kind of file"),
        ("good.wav --label kind", "for tables"),
        ("good.wav --shape 0x4", "a side of the shape"),
        ("good.wav --shape 9999x9999", "the limit is"),
        ("good.wav --shape big", "like 20x20"),
    ],
)
def test_invalid_input_gives_one_error_and_preserves_the_output(cli, arguments, message):
    noise = np.random.default_rng(0).normal(size=8000) / 10
    soundfile.write("good.wav", noise, 8000)
    soundfile.write("short.wav", noise[:100], 8000)
    soundfile.write("inf.wav", np.where(np.arange(8000) == 4000, np.inf, noise), 8000, "FLOAT")
    np.save("inf.npy", [[1.0], [np.inf]])
    np.save("objects.npy", np.array([[None]]))
    Path("cut.wav").write_bytes(Path("good.wav").read_bytes()[:9000])
    Path("cut.npy").write_bytes(Path("inf.npy").read_bytes()[:-4])
    for name, text in {"empty.wav": "", "text.wav": "a,b\n" * 9, "run.npz": "kept"}.items():
        Path(name).write_text(text)
    before = set(Path().iterdir())
    assert message in cli("train", *arguments.split(), "--out", "run.npz").error
    assert Path("run.npz").read_text() == "kept"
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "from a newer neuralrack"),
        ({"format": "neuralrack network"}, "not a neuralrack run file"),
        ({"settings": {}}, "damaged"),
        ({"columns": ["one"]}, "damaged"),
        ({"stats": {"cycles": "many"}}, "cycles"),
        ({"weights": np.zeros((3, 5, 2), np.uint8)}, "damaged"),
        ({"labels": np.full(15, 2)}, "damaged"),
        ({"low": np.array([np.nan, 0])}, "finite"),
        ({"classes": np.array([None, None])}, "damaged"),
    ],
)
def test_corrupt_foreign_or_newer_run_file_is_rejected(cli, trees_outcome, changes, message):
    with np.load("t.npz") as file:
        arrays = dict(file)
    record = json.loads(arrays["record"].tobytes())
    (arrays if changes.keys() <= arrays.keys() else record).update(changes)
    np.savez("t.npz", **arrays | {"record": np.frombuffer(json.dumps(record).encode(), np.uint8)})
    error = cli("map", "t.npz", "trees.csv").error
    assert error.startswith("error: t.npz: ")
    assert message in error


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "run.npz"
    som = RackSOM((3, 2)).fit(X).calibrate(X, LABELS)
    som.save(path)
    return som, path, path.read_bytes()


@settings(max_examples=200)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_truncated_or_corrupt_run_file_never_loads_as_another_map(saved_run, position, xor_mask):
    som, path, content = saved_run
    offset = int(position * len(content))
    tail = bytes([content[offset] ^ xor_mask]) + content[offset + 1 :] if xor_mask else b""
    path.write_bytes(content[:offset] + tail)
    try:
        run = load_run(path)
    except InputError:
        return
    assert_allclose(run.centres, som.cluster_centers_)
    assert_array_equal(run.labelling.labels, som.neuron_labels_.ravel())


def test_hillenbrand_rows_with_missing_values_are_kept(cli, data):
    path = data / "vowels" / "hillenbrand1995.csv"
    outcome = cli("train", path, "--columns", "dur:f3_8", "--label", "vowel", "--json")
    assert (outcome.json["vectors"], outcome.json["order"]) == (1668, 29)
    assert outcome.json["purity"] > 0.85
    assert "missing values: 379" in outcome.err


@pytest.mark.parametrize("corpus", ["roy", "fsdd"])
def test_speech_maps_are_ordered_and_match_minisom_error(data, corpus):
    vectors = read_inputs([data / corpus], FrontEnd(), print).get_usable_vectors()
    minisom = MiniSom(20, 20, 16, sigma=3, random_seed=0)
    minisom.random_weights_init(vectors)
    minisom.train(vectors, 20_000, random_order=True)
    for rule in ("sign", "proportional"):
        quality = train(vectors, Settings(rule=rule), FrontEnd()).map(vectors).quality
        assert quality.topographic_error <= 0.10
        assert quality.quantisation_error <= 1.05 * minisom.quantization_error(vectors)


def test_ignored_and_label_columns_are_excluded_from_vectors(cli):
    np.savetxt("unnamed.csv", X, delimiter=",")
    np.savetxt("labelled.csv", np.column_stack([X[:, 0] > 0.5, X]), delimiter=",")
    assert cli("train", "unnamed.csv", "--shape", "3x3", "--out", "unnamed.npz").status == 0
    winners = cli("map", "unnamed.npz", "unnamed.csv", "--json").json["winners"]
    for option in ("--ignore", "--label"):
        result = cli("map", "unnamed.npz", "labelled.csv", option, 1, "--json").json
        assert result["winners"] == winners

    np.savetxt("named.csv", X, delimiter=",", header="f1,f2", comments="")
    assert cli("train", "named.csv", "--shape", "3x3", "--out", "named.npz").status == 0
    assert "need 'f1'" in cli("map", "named.npz", "named.csv", "--ignore", "f1").error


def test_exported_column_names_are_unique(cli):
    table = np.column_stack([np.arange(len(X)) + 100, X])
    np.savetxt("a.csv", table, "%g", ",", header="row,column,f2", comments="")
    assert cli("train", "a.csv", "--shape", "3x3", "--out", "a.npz").status == 0
    assert cli("map", "a.npz", "a.csv", "--out", "winners.csv").status == 0
    assert cli("export", "a.npz", "--out", "weights.csv").status == 0
    winner_header, weights = (
        Path(f"{n}.csv").read_text().splitlines()[0] for n in ("winners", "weights")
    )
    assert winner_header == "source,line,row (column),neuron,row,column,distance,clipped_values"
    assert weights == "neuron,row,column,column (column),f2"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_non_utf8_file_name_is_accepted(cli):
    name = shutil.copy(ROY, os.fsdecode(b"caf\xe9\x0b") + ROY.suffix)
    assert cli("train", name, "--shape", "3x3", "--out", "a.npz").status == 0
    outcome = cli("map", "a.npz", name, "--picture", "a.svg")
    assert r"caf\udce9" in outcome.out
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")


def test_corrupt_zip_directory_never_drops_the_labels(saved_run, tmp_path):
    content, path = saved_run[2], tmp_path / "damaged.npz"
    name_offset = content.rindex(b"classes.npy")
    comment_length_offset = content.rindex(b"PK\x01\x02", 0, content.rindex(b"high.npy")) + 33
    for position in (name_offset, comment_length_offset):
        path.write_bytes(
            content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]
        )
        with pytest.raises(InputError, match="damaged"):
            load_run(path)


TREE_TABLE = "size,mass,kind\n1.5,12,1\n2.5,34,2\n3.5,9,1\n0.5,21,2\n"


def test_no_command_overwrites_the_inputs_of_a_run(cli):
    Path("a.csv").write_text(TREE_TABLE)
    assert cli("train", "a.csv", "--shape", 3, "--out", "a.npz").status == 0
    assert "overwrite an input" in cli("export", "a.npz", "--out", "a.csv").error
    assert "overwrite an input" in cli("train", "a.csv", "--start", "a.npz", "--out", "a.npz").error
    assert "omit --shape" in cli("train", "a.csv", "--start", "a.npz", "--shape", 5).error
    assert Path("a.csv").read_text() == TREE_TABLE


def test_integer_labels_match_their_float_spelling(cli):
    Path("a.csv").write_text(TREE_TABLE)
    Path("b.csv").write_text(TREE_TABLE.replace("1\n", "1.0\n").replace("2\n", "2.0\n"))
    assert cli("train", "a.csv", "--label", "kind", "--out", "a.npz").status == 0
    assert cli("map", "a.npz", "b.csv", "--json").json["accuracy"] == 1


def test_columns_missing_from_the_first_table_are_reported(cli):
    Path("trees").mkdir()
    Path("trees/a.csv").write_text("size\n1.5\n2.5\n")
    for name in "bc":
        Path(f"trees/{name}.csv").write_text(TREE_TABLE)
    assert "left out mass, kind" in cli("train", "trees", "--shape", 3).err
    Path("trees/a.csv").write_text("neuron,weight\n5,1.5\n7,2.5\n")
    assert "most files cannot be read as" in cli("train", "trees").error
