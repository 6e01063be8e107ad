"""Default settings give a correct map. All inputs are synthetic."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT
from support.commands import list_commands

from neuralrack import InputError
from neuralrack.analysis.quality import label_purity
from neuralrack.host import RackSOM
from neuralrack.host.cli.options.checkpoints import _STORED_PATHS, _STORED_VALUES
from neuralrack.host.instruments import Checkpoints, Firmware
from neuralrack.host.run import train
from neuralrack.host.settings import Settings
from neuralrack.machine.assembler import shipped_source
from neuralrack.speech.bundled import phrase_recording

PAPER, ACCURATE = ("paper", "sign", "cityblock"), ("accurate", "proportional", "euclidean")


@pytest.fixture
def rng():
    return np.random.default_rng(1984)


@pytest.fixture
def table(cli, rng):
    X = rng.normal(size=(300, 3))
    pd.DataFrame(X, columns=[*"abc"]).to_csv("t.csv", index=False)
    return X


def get_arithmetic(result):
    return result["preset"], result["rule"], result["search"]


@pytest.mark.parametrize("preset", ["paper", "accurate"])
@pytest.mark.parametrize("shape", [(2,), (1, 2), (3, 1), (2, 2), (1, 5), (2, 3)])
def test_tiny_map_separates_clusters(rng, preset, shape):
    labels = np.arange(420) % np.prod(shape)
    X = rng.normal(size=(420, 12)) + rng.normal(0, 5, (6, 12))[labels]
    assert label_purity(RackSOM(shape, preset=preset).fit_predict(X), labels) == 1


def test_sparse_rows_are_grouped_by_topic(rng):
    topics = np.arange(1500) % 3
    density = np.where(np.arange(300) % 3 == topics[:, None], 0.09, 0.004)
    X = rng.random((1500, 300)) < density
    assert label_purity(RackSOM((8, 8)).fit_predict(X), topics) >= 0.95


def test_binary_images_are_grouped_by_pattern(rng):
    labels = np.arange(2400) % 8
    X = (rng.random((8, 256)) < 0.2)[labels] & (rng.random((2400, 256)) < 0.35)
    assert label_purity(RackSOM((10, 10)).fit_predict(X), labels) >= 0.95


def test_rare_flag_is_reached_exactly(rng):
    X = np.c_[rng.normal(size=(5000, 6)), rng.random(5000) < 0.02]
    assert RackSOM().fit(X).cluster_centers_[:, -1].max() == pytest.approx(1)


def test_distant_small_groups_stay_apart(rng):
    X = rng.normal(size=(4000, 5))
    X[:80, 2] -= np.repeat([18, 36], 40)
    som = RackSOM().fit(X)
    centres = som.cluster_centers_[som.predict(X[:80]), 2]
    assert_allclose(centres.reshape(2, 40).mean(axis=1), [-18, -36], atol=1)


def test_one_row_in_a_thousand_gets_its_own_neurons(rng):
    X = rng.normal(size=(12_000, 6))
    X[:12, 3:] -= 4.5
    winners = RackSOM().fit_predict(X)
    assert np.isin(winners[12:], winners[:12]).sum() <= 12


def test_heavy_tails_are_explained(rng):
    explained = []
    for _ in range(5):
        frame = pd.DataFrame(rng.lognormal(0, 1.2, (1000, 6)).clip(max=80))  # within the fence
        residuals = frame - frame.groupby(RackSOM((10, 10)).fit_predict(frame)).transform("mean")
        explained.append(1 - (residuals.var() / frame.var()).mean())
    assert np.median(explained) >= 0.87


@pytest.mark.parametrize("preset", ["paper", "accurate"])
@pytest.mark.parametrize(("column", "outlier"), [(0, 1e5), (1, -1e149), (4, 1e-3)])
def test_outliers_score_as_far(rng, preset, column, outlier):
    X = np.c_[rng.random((1500, 4)), np.zeros(1500)]
    som = RackSOM((8, 8), preset=preset).fit(X[:1000])
    X[1000:1015, column] = outlier
    for distances in (som.transform(X[1000:]).min(axis=1), -som.score_samples(X[1000:])):
        assert np.isfinite(distances).all()
        assert distances[:15].min() > distances[15:].max()


@pytest.mark.parametrize("preset", ["paper", "accurate"])
def test_default_passes_present_every_row(rng, preset):
    X = np.r_[rng.normal(0, 1, (100_000, 2)), rng.normal(12, 1, (20_000, 2))]
    som = RackSOM((6, 6), shuffle=False, preset=preset).fit(X)
    assert som.stats_["presentations"] == len(X)
    assert som.cluster_centers_.max() >= 12


def test_score_is_independent_of_units(rng):
    X = rng.normal(size=(800, 3))
    scores = [RackSOM((6, 6)).fit(rows).score(rows) for rows in (X, X * [1, 4096, 2**-20])]
    assert scores[0] == scores[1]


def test_scores_survive_a_run_file(table):
    som = RackSOM((4, 4), 500).fit(table)
    som.save("r.npz")
    assert_array_equal(RackSOM.load("r.npz").score_samples(table), som.score_samples(table))


def test_map_exports_distance_and_clipped_count(cli, table):
    cli("train", "t.csv", "--shape", "4x4", "--out", "r.npz")
    new = pd.DataFrame([[0, 0, 0], [900, 0, -900], [np.nan, 70, 0]], columns=[*"abc"])
    new.to_csv("new.csv", index=False)
    cli("map", "r.npz", "new.csv", "--out", "winners.csv")
    exported = pd.read_csv("winners.csv")
    assert exported["clipped_values"].tolist() == [0, 2, 1]
    assert_allclose(exported["distance"], -RackSOM.load("r.npz").score_samples(new))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ACCURATE),
        (["--rule", "sign"], PAPER),
        (["--preset", "paper"], PAPER),
        (["--firmware", ROOT / "firmware/chebyshev.mc"], PAPER),
        (["--search", "cityblock"], ("accurate", "proportional", "cityblock")),
    ],
)
def test_preset_of_a_table(cli, table, flags, expected):
    assert get_arithmetic(cli("train", "t.csv", "--passes", 9, *flags, "--json").json) == expected


def test_audio_keeps_the_paper_preset(cli):
    result = cli("train", phrase_recording("slt"), "--json").json
    assert get_arithmetic(result) == PAPER
    assert (result["passes"], result["radius"], result["scaling"]) == (20_000, [10, 1], "common")


def test_sweep_and_train_share_defaults(cli, table, tmp_path):
    (tmp_path / "s.toml").write_text('data = "t.csv"\nshape = "12x12"\n')
    cli("sweep", "s.toml", "--jobs", 1, "--out", "rows.csv")
    expected = cli("train", "t.csv", "--shape", "12x12", "--json").json["weights_sha256"]
    assert pd.read_csv("rows.csv")["weights_sha256"].tolist() == [expected]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("--preset paper", "", PAPER),
        ("--preset paper --search euclidean", "", ("paper", "sign", "euclidean")),
        ("", "--rule sign", ("paper", "sign", "euclidean")),
        ("--preset paper", "--preset accurate", ACCURATE),
    ],
)
def test_start_keeps_search_and_rule(cli, table, first, second, expected):
    cli("train", "t.csv", "--passes", 9, *first.split(), "--out", "r.npz")
    result = cli("train", "t.csv", "--passes", 9, "--start", "r.npz", *second.split(), "--json")
    assert get_arithmetic(result.json) == expected


def test_resume_supplies_omitted_options(cli, table):
    shutil.copy(ROOT / "firmware/proportional.mc", "own.mc")
    flags = "--shape 3x2 --seed 4 --cards 2 --columns a,c --firmware own.mc --passes 70000"
    checkpoint_flags = "--checkpoint", "c.npz", "--checkpoint-every", 0
    expected = cli("train", "t.csv", *flags.split(), *checkpoint_flags, "--json").json
    assert "random_state 4" in cli("train", "t.csv", "--resume", "c.npz", "--seed", 0).error
    assert cli("train", "t.csv", "--resume", "c.npz", "--json").json == expected


def test_resume_supplies_omitted_speech_options(cli):
    flags = "--features mfcc --coefficients 5 --normalise speaker --names {speaker}/* --no-phones"
    flags += " --shape 2x2 --passes 70000"
    command = "train", phrase_recording("slt"), "--json"
    checkpoint_flags = "--checkpoint", "c.npz", "--checkpoint-every", 0
    expected = cli(*command, *flags.split(), *checkpoint_flags).json
    assert cli(*command, "--resume", "c.npz").json == expected


def test_checkpoint_stores_every_table_and_speech_option():
    parameters = list_commands()["train"].params
    names = {p.name for p in parameters if getattr(p, "panel", None) in ("Tables", "Speech")}
    assert names == {*_STORED_VALUES, *_STORED_PATHS} - {"firmware", "start"}


def test_released_checkpoint_resumes_without_its_flags(cli):
    shutil.copy(ROOT / "tests/stored/checkpoint-1.npz", "c.npz")
    result = cli("train", ROOT / "tests/stored/table.csv", "--resume", "c.npz", "--json").json
    assert result["weights_sha256"].startswith("d5bb9760799c3cd7")
    X = pd.read_csv(ROOT / "tests/stored/table.csv").iloc[:, :3].to_numpy()
    run = train(X, Settings((12, 12)), checkpoints=Checkpoints("c.npz", resume="c.npz"))
    assert run.weights_sha256 == result["weights_sha256"]


@pytest.mark.parametrize("declared", [True, False])
def test_firmware_selects_its_rule(table, declared):
    source = shipped_source("proportional").replace("expects", "expects" if declared else "#")
    expected = RackSOM((4, 4), 300, preset="paper", rule="proportional").fit(table)
    som = RackSOM((4, 4), 300, firmware=Firmware(source))
    assert_array_equal(som.fit(table).weights_, expected.weights_)
    with pytest.raises(InputError, match="expects rule proportional, not sign"):
        som.set_params(rule="sign").fit(table)


def test_firmware_selects_its_search(table):
    som = RackSOM((4, 4), 300, firmware=ROOT / "firmware/euclidean.mc")
    assert som.fit(table).run_.settings.search == "euclidean"
    with pytest.raises(InputError, match="expects search euclidean, not cityblock"):
        som.set_params(search="cityblock").fit(table)


def test_ambiguous_firmware_must_declare_its_rule(table):
    source = (ROOT / "firmware/proportional.mc").read_text()
    source = source.replace("expects", "#").replace("+ round", "+ 0").replace("fraction", "15")
    with pytest.raises(InputError, match="add the line 'expects rule proportional'"):
        RackSOM(firmware=Firmware(source)).fit(table)
    with pytest.raises(InputError, match="line 1: rule must be one of sign, proportional"):
        Firmware(f"expects rule linear\n{source}")
