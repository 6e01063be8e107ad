"""Files of each released format still open, whole. Add to tests/stored, and never rewrite it."""

import shutil

import numpy as np
import pytest
from support import ROOT

from neuralrack.host import RackSOM
from neuralrack.syren import Syren

STORED = ROOT / "tests/stored"


def test_run_of_format_1_loads_completely():
    som, rows = RackSOM.load(STORED / "run-1.npz"), np.arange(24.0).reshape(12, 2) ** [1, 2]
    assert som.weights_.tolist() == [
        [[67, 30], [96, 55], [177, 136]],
        [[83, 43], [172, 130], [204, 171]],
    ]
    assert som.predict(rows).tolist() == [0, 0, 0, 0, 3, 1, 1, 4, 2, 5, 5, 5]
    assert som.classify(rows[[0, -1]]).tolist() == ["low", "high"]
    assert (som.lattice, som.guard_bits, som.stats_["cycles"]) == ("hexagonal", 4, 701_617)
    assert som.run_.guards.any()


@pytest.mark.parametrize("name", ["run-1-common.npz", "codebook-1-common.cod"])
def test_common_euclidean_map_of_format_1_keeps_byte_search(cli, name):
    expected = "3c24c07c97c23c0bc97c9ec07e1bc0e907804c2182bc0480382e80788580"
    for copy in ("copy.npz", "copy.cod"):
        assert cli("export", STORED / name, "--out", copy).status == 0
    for path in (STORED / name, "copy.npz", "copy.cod"):
        winners = cli("map", path, STORED / "table.csv", "--json").json["winners"]
        assert "".join(f"{winner:x}" for winner in winners) == expected


def test_syren_model_of_format_1_keeps_its_predictions():
    rise = np.linspace(1000, 1400, 20)[:, None]
    assert list(Syren.load(STORED / "syren-1.npz").predict([rise, rise[::-1]])) == ["rise", "fall"]


@pytest.mark.parametrize(
    ("name", "flags", "expected_digest", "expected_cycles"),
    [
        ("checkpoint-1.npz", "--shape 12x12 --engine clocked", "d5bb9760799c3cd7", 80_485_421),
        (
            "checkpoint-1-guarded.npz",
            "--shape 2x3 --rule proportional --guard-bits 4 --passes 100000 --seed 3",
            "c33f7b76be7f1b5e",
            143_102_121,
        ),
    ],
)
def test_checkpoint_of_format_1_resumes_under_its_original_command(
    cli, name, flags, expected_digest, expected_cycles
):
    shutil.copy(STORED / name, name)
    outcome = cli("train", STORED / "table.csv", *flags.split(), "--resume", name, "--json")
    assert "resuming after" in outcome.err
    assert outcome.json["weights_sha256"].startswith(expected_digest)
    assert outcome.json["cycles"] == expected_cycles


def test_codebook_comment_of_format_1_is_read(cli):
    som = RackSOM.load(STORED / "codebook-1.cod")
    assert som.run_.weights_sha256.startswith("ad16c8229c5e4b7c")
    assert (som.search, list(som.feature_names_in_)) == ("cityblock", ["length", "mass", "ratio"])
    result = cli("map", STORED / "codebook-1.cod", STORED / "table.csv", "--json").json
    expected = "240240240240243243240240250240250240240230240540240240243250"
    assert "".join(map(str, result["winners"])) == expected
    assert result["labels"][:3] == ["ash", "elm", "oak"]


def test_checkpoint_of_format_1_keeps_its_timing_under_a_rack_flag(cli):
    shutil.copy(STORED / "checkpoint-1-guarded.npz", "old.npz")
    command = "train", STORED / "table.csv", "--cards", 30, "--resume", "old.npz", "--json"
    assert cli(*command).json["cycles"] == 143_102_121


def test_preset_0_1_0_gives_the_released_clocks(cli):
    flags = "--shape 2x3 --rule proportional --guard-bits 4 --passes 100000 --seed 3"
    flags += " --preset paper --scaling columns --radius 1.5:1 --rack 0.1.0 --json"
    assert (
        cli("train", STORED / "table.csv", "--no-categories", *flags.split()).json["cycles"]
        == 143_102_121
    )
