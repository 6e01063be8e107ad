"""Sweep files, tables, journals and measures. Points run in this process."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr
from support.sweeps import MIXED, SMALL, read_rows, use_inline_pool, write_file

from neuralrack import RackConfig
from neuralrack.host.controller.reference_run import ReferenceRun
from neuralrack.host.run import train
from neuralrack.host.settings import Settings
from neuralrack.host.sweeps.plan import Case, Plan
from neuralrack.host.sweeps.sources import Source, square
from neuralrack.host.sweeps.sweep import run_sweep
from neuralrack.host.sweeps.sweep_file import read_plan
from neuralrack.machine.job import Vectors


@pytest.fixture(autouse=True)
def inline_pool():
    with use_inline_pool():
        yield


def test_row_equals_the_result_of_train(cli):
    vectors = np.random.default_rng(0).normal(size=(200, 3))
    vectors[::7, 1] = np.nan
    Path("study").mkdir()
    np.save("study/points.npy", vectors)
    write_file("cards = 2", "study/small.toml")
    text = """data = "points.npy"
        rack = "small.toml"
        shape = [3, 5]
        passes = 400
        seeds = [4, 9]
        [grid]
        radius = ["3:1", [2, 0.5]]
        rack.dma = [false, true]"""
    assert cli("sweep", write_file(text, "study/a.toml"), "--json").json["rows"] == 8
    row = read_rows("study/a.csv")[-1]
    rack = RackConfig(2, timing=replace(RackConfig().timing, dma=True))
    run = train(vectors, Settings((3, 5), 400, radius=(2, 0.5), rack=rack, random_state=9))
    assert (row["shape"], row["radius"], row["seed"]) == ("3x5", "[2, 0.5]", "9")
    assert row["weights_sha256"] == run.weights_sha256
    assert int(row["cycles"]) == run.stats["cycles"]
    quality = run.map(vectors).quality
    assert (float(row["quantisation_error"]), float(row["topographic_error"])) == quality


def test_cases_combine_with_the_grid_and_checkpoints_keep_the_final_row(cli):
    cases = '[[case]]\nname = "a"\n[[case]]\nname = "b"\nrule = "proportional"\n'
    text = f'{SMALL}{cases}[grid]\ninit = ["random", "pca"]'
    cli("sweep", write_file(text, "end.toml"))
    cli("sweep", write_file(f"checkpoints = [0, 100, 999]\n{text}"))
    rows = read_rows()
    assert [(r["name"], r["rule"], r["init"], r["presentations"]) for r in rows] == [
        (*case, init, stop)
        for case in (("a", ""), ("b", "proportional"))
        for init in ("random", "pca")
        for stop in ("0", "100", "300")
    ]
    assert rows[2::3] == read_rows("end.csv")


def test_faults_use_the_seed_of_the_point(cli):
    text = f"{SMALL}seeds = [5]\nrack.cards = 4\nfaults.stuck_bit_rate = 0.05"
    assert cli("sweep", write_file(text), "--json").json["failed"] == 0
    faults, rack = {"stuck_bit_rate": 0.05}, RackConfig(4)
    settings = Settings((4, 4), 300, input_range=(0, 255), rack=rack, faults=faults, random_state=5)
    assert (
        read_rows()[0]["weights_sha256"]
        == train(square().table, replace(settings, preset="paper")).weights_sha256
    )


def test_edited_firmware_invalidates_the_journal(cli):
    Path("study").mkdir()
    sweep, hashes = (
        write_file(f'{SMALL}firmware = "own.mc"', "study/a.toml"),
        set(),
    )
    for shipped in ("cityblock", "euclidean"):
        write_file(
            files("neuralrack.firmware").joinpath(f"{shipped}.mc").read_text(), "study/own.mc"
        )
        assert cli("sweep", sweep, "--json").json["resumed"] == 0
        hashes.add(read_rows("study/a.csv")[0]["weights_sha256"])
    assert len(hashes) == 2


def test_the_front_end_can_be_swept(cli):
    text = 'data = "builtin:speech"\npasses = 50\n[grid]\nfront_end.bands = [8, 16]'
    plan = read_plan(write_file(text), print)
    assert [case.source.table.shape[1] for case in plan.cases] == [8, 16]


def test_table_columns_can_be_swept(cli):
    write_file("a,b,c\n1.5,2.5,3.5\n4.5,5.5,7.5\n", "points.csv")
    text = 'data = "points.csv"\n[grid]\ntable.columns = ["a:b", ["c"]]'
    tables = [case.source.table.tolist() for case in read_plan(write_file(text), [].append).cases]
    assert tables == [[[1.5, 2.5], [4.5, 5.5]], [[3.5], [7.5]]]
    assert "overwrite an input" in cli("sweep", "sweep.toml", "--out", "points.csv").error


def test_failed_points_get_error_rows(cli):
    outcome = cli("sweep", write_file(MIXED), "--json")
    assert outcome.json["failed"] == 20
    assert "20 of the points failed: gain must be" in outcome.err
    for row in read_rows():
        failed = row["gain"] == "7"
        assert row["status"] == ("failed" if failed else "ok")
        assert (bool(row["error"]), bool(row["quantisation_error"])) == (failed, not failed)


def test_journal_resumes_only_unchanged_points(cli):
    def count_resumed(text):
        return cli("sweep", write_file(f'data = "x.npy"\npasses = 50\n{text}'), "--json").json[
            "resumed"
        ]

    np.save("x.npy", np.eye(3))
    assert count_resumed("seeds = 2") == 0
    assert count_resumed('seeds = 3\nname = "more"') == 2
    assert count_resumed("seeds = 3\nradius = 2") == 0
    assert count_resumed("seeds = 3\nmeasures = []") == 0
    with Path("sweep.csv.journal").open("ab") as journal:
        journal.write(b'["cut sho')
    assert count_resumed("seeds = 4") == 3
    assert count_resumed("seeds = 4") == 4
    np.save("x.npy", 2 * np.eye(3))
    assert count_resumed("seeds = 4") == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("passes = 5", "give data"),
        ('data = "none.npy"', "none.npy: no such file"),
        ('data = "builtin:sqare"', "did you mean 'builtin:square'"),
        (f"{SMALL}rul = 'sign'", "did you mean 'rule'"),
        (
            f"{SMALL}[grid]\ncards = [1, 2]",
            "[grid]: there is no setting 'cards'; did you mean 'rack.",
        ),
        (f"{SMALL}[grid]\nrule = 'sign'", "must be a list"),
        (f"{SMALL}[grid]\nrule = []", "must be a list"),
        (f"{SMALL}[grid]\npasses = [1, 2]", "also given one value"),
        (f"{SMALL}[grid]\nseeds = [1, 2]", "top of the file"),
        (f"{SMALL}[case]\nrule = 'sign'", "double brackets"),
        (f"{SMALL}engine = 'float'\nfaults.bus_error_rate = 0.1", "need a rack"),
        (f"{SMALL}random_state = 1", "under seeds"),
        (f"{SMALL}seeds = [1, 1]", "twice"),
        (f"{SMALL}seeds = ['a']", "a seed must be"),
        (f"{SMALL}seeds = 1000000\n[grid]\ngain = [0.1, 0.2]", "2,000,000 rows"),
        (f"{SMALL}checkpoints = 'ten'", "checkpoints must be"),
        (f"{SMALL}measures = ['extant']", "did you mean 'extent'"),
        (f"{SMALL}rule = 'sing'", "every point failed: rule must be"),
        (f"{SMALL}rule = sign\n", "line 4"),
    ],
)
def test_invalid_file_gives_one_error(cli, text, cause):
    message = cli("sweep", write_file(text)).error
    assert message.startswith("error: sweep.toml: ")
    assert cause in message
    assert not Path("sweep.csv").exists()


def test_foreign_file_at_the_journal_path_is_unchanged(cli):
    write_file("my notes", "sweep.csv.journal")
    assert "move it away" in cli("sweep", write_file(SMALL)).error
    assert Path("sweep.csv.journal").read_text() == "my notes"


def test_default_output_replaces_no_foreign_file_and_escapes_formulas(cli):
    write_file("f1,f2", "sweep.csv")
    assert "give --out" in cli("sweep", write_file(f'{SMALL}name = "=1+1"')).error
    cli("sweep", "sweep.toml", "--out", "sweep.csv")
    assert read_rows()[0]["name"] == "'=1+1"


def test_measures_equal_known_values():
    line = Source("line", np.array([[10.0], [20], [30], [40]]), in_bytes=True)
    initial_weights = np.array([[12], [22], [32], [42], [255]], np.uint8)
    cases = [
        Case(line, {"shape": (5,), "init": initial_weights, "engine": e}) for e in ("fast", "float")
    ]
    expected = {
        "quantisation_error": 2,
        "topographic_error": 0,
        "at_rails": 0.2,
        "idle_neurons": 0.2,
        "extent": initial_weights.std() / 125**0.5,
    }
    for row in run_sweep(Plan(cases, [0], list(expected), [0])).rows[::2]:
        assert {name: row[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("search", ["cityblock", "euclidean"])
def test_float_engine_equals_the_reference_and_shares_the_measures(search):
    points = np.random.default_rng(1).integers(0, 256, (500, 5)).astype(float)
    points[::3, 2] = np.nan
    values = {"shape": (6, 6), "passes": 200, "rule": "proportional", "search": search}
    source = Source("points", points, in_bytes=True)
    cases = [Case(source, values | {"engine": engine}) for engine in ("fast", "float")]
    rack, _, float_start, end = run_sweep(Plan(cases, [3], checkpoints=[0], keep_weights=True)).rows
    for measure in ("quantisation_error", "topographic_error"):
        assert float_start[measure] == rack[measure]
    vectors = Vectors(np.nan_to_num(points).astype(np.uint8), ~np.isnan(points))
    run = ReferenceRun(Settings(**values, random_state=3), vectors)
    run.present(200)
    assert np.array_equal(end["weights"], run.weights)


def test_ordering_distinguishes_regular_twisted_and_random_maps():
    regular = np.moveaxis(np.indices((10, 10)), 0, -1).astype(np.uint8) * 20
    twisted = np.concatenate([regular[:5], regular[5:, ::-1]])
    cases = [
        Case(square(), {"shape": (10, 10), "passes": 1, "init": i})
        for i in (regular, twisted, "random")
    ]
    rows = run_sweep(Plan(cases, measures=["ordering"], checkpoints=[0])).rows[::2]
    exact = pearsonr(pdist(regular.reshape(-1, 2)), pdist(twisted.reshape(-1, 2))).statistic
    assert [row["ordering"] for row in rows] == pytest.approx([1, exact, 0], abs=0.06)
