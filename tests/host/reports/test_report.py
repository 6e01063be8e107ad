"""The report of a run: its content, its size, and its behaviour in Chromium."""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import ROOT

from neuralrack._util.output_guard import is_generated
from neuralrack.analysis.labelling import calibrate_labels
from neuralrack.host import RackSOM
from neuralrack.host.cli import main
from neuralrack.host.io.datasets import Dataset, SourceFile
from neuralrack.host.reports.purity import compute_purity_baselines
from neuralrack.host.reports.result import Result
from neuralrack.host.reports.rows import MappedRows
from neuralrack.host.reports.run_report import add_run_report
from neuralrack.machine.lattice import Lattice

MARKUP = "<b>&"
SCRIPT = "</script><i>"
OUTLIER_ROW = 7


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The report of a synthetic table of two groups, with markup in its labels and levels."""
    directory = tmp_path_factory.mktemp("report")
    rng, is_first = np.random.default_rng(0), np.arange(120) < 90
    frame = pd.DataFrame(
        {
            "id": [f"r{index}" for index in range(120)],
            "x": (rng.normal(size=120) + 9 * is_first).round(2),
            "y<u>": rng.normal(size=120).round(2),
            "kind": np.where(is_first, SCRIPT, "plain"),
            "group": np.where(is_first, MARKUP, "other"),
        }
    )
    frame.loc[OUTLIER_ROW, "y<u>"], frame.loc[3, "x"] = 5000, np.nan
    table, run = directory / "t.csv", directory / "run.npz"
    frame.to_csv(table, index=False)
    options = ["--label", "group", "--shape", "3x4", "--passes", "2000", "--out", str(run)]
    for arguments in (["train", str(table), *options], ["report", str(run)]):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(arguments)
    som = RackSOM.load(run)
    values = json.loads(run.with_suffix(".json").read_text())
    winners = som.predict(frame[["x", "y<u>", "kind"]])
    path = run.with_suffix(".html")
    return SimpleNamespace(path=path, values=values, frame=frame, som=som, winners=winners)


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        # Playwright passes --no-sandbox unless `chromium_sandbox` is set.
        yield playwright.chromium.launch(
            executable_path=executable, chromium_sandbox=not is_root, args=["--disable-gpu"]
        )


@pytest.fixture
def page(browser, report):
    """The open report. Any script error, policy violation or request fails the test."""
    page, problems, url = browser.new_page(), [], report.path.as_uri()
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda x: x.url.startswith((url, "data:")) or problems.append(x.url))
    page.goto(url)
    yield page
    page.close()
    assert problems == []


def get_cell_position(page, neuron):
    box, (row, column) = page.locator("#map").bounding_box(), divmod(int(neuron), 4)
    return {"x": box["width"] * (column + 0.5) / 4, "y": box["height"] * (row + 0.5) / 3}


def get_shown_neuron(page):
    return int(page.inner_text("#status").split()[1])


def read_table(page, name):
    return [row.split("\t") for row in page.locator(f"#{name} tbody tr").all_inner_texts()]


def read_pixel(page, neuron):
    """Return the sum of the red, green and blue at the centre of a neuron's cell."""
    row, column = divmod(int(neuron), 4)
    script = """(map, [x, y]) =>
        [...map.getContext("2d").getImageData(x * map.width, y * map.height, 1, 1).data]"""
    return sum(page.locator("#map").evaluate(script, [(column + 0.5) / 4, (row + 0.5) / 3])[:3])


def test_hover_shows_rows_profile_and_shares_as_text(page, report):
    neuron, other = report.winners[[0, -1]]
    page.click("#map", position=get_cell_position(page, other))
    page.hover("#map", position=get_cell_position(page, neuron))
    assert get_shown_neuron(page) == neuron
    rows = read_table(page, "rows")
    assert {row[1] for row in rows} == set(report.frame["id"][report.winners == neuron])
    assert {(row[2], row[-1]) for row in rows} == {(MARKUP, SCRIPT)}
    shares = page.locator("#shares td").all_inner_texts()
    assert shares == [MARKUP, "", "100.0%", "75.0%"]
    name, _, weight, _ = page.locator("#profile td").all_inner_texts()[:4]
    assert (name, float(weight)) == (
        "x",
        pytest.approx(report.som.cluster_centers_[neuron, 0], 0.01),
    )
    assert page.locator("b, i, u").count() == 0
    page.hover("h1")
    assert get_shown_neuron(page) == other


def test_keyboard_moves_the_selection_and_switches_the_colouring(page, report):
    page.focus("#colouring")
    page.keyboard.press("Tab")
    steps = [("Home", 0), ("ArrowLeft", 0), ("ArrowDown", 4), ("ArrowRight", 5), ("ArrowUp", 1)]
    for key, expected in [*steps, ("End", 11), ("ArrowRight", 11)]:
        page.keyboard.press(key)
        assert get_shown_neuron(page) == expected
    page.keyboard.press("]")
    assert page.locator("#legend .entry").all_inner_texts() == [MARKUP, "other"]
    weights = report.som.cluster_centers_[:, 0]
    page.select_option("#colouring", "x")
    # The sums of viridis's first and last colours.
    assert [read_pixel(page, i) for i in (weights.argmin(), weights.argmax())] == [153, 521]
    page.locator("#outliers button").first.press("Enter")
    assert get_shown_neuron(page) == report.winners[OUTLIER_ROW]


def test_report_has_notices_segments_outliers_and_baseline(report):
    html, values = report.path.read_text("utf-8"), report.values
    notices = " ".join(re.findall("<li>(.*)</li>", html))
    assert re.search(r"\bid\b.*missing.*clipped 1 of", notices), notices
    assert "Purity 100.0%, against a baseline of 75.0%" in html
    assert [segment["rows"] for segment in values["segments"]] == [90, 30]
    assert "&lt;b&gt;&amp; (100%)" in html
    worst = values["outliers"][0]
    assert (worst["row"], worst["column"]) == ({"line": "9", "id": "r7", "group": MARKUP}, "y<u>")


def test_policy_allows_one_hashed_script_and_keeps_the_signature(report):
    policy = re.search(r'Policy" content="(.*)"', report.path.read_text("utf-8"))[1]
    assert re.search(r"script-src 'sha256-[\w+/]{43}=';.* default-src 'none';", policy)
    assert is_generated(report.path)
    assert "script" not in Result("no explorer").render_html()


def test_train_and_summary_give_the_purity_baseline(cli):
    Path("t.csv").write_text("x,kind\n" + "1.5,a\n2.5,a\n3.5,a\n9.5,b\n" * 3)
    arguments = "train", "t.csv", "--label", "kind", "--shape", "2x2", "--passes", 500
    assert cli(*arguments, "--json").json["purity_baseline"] == 0.75
    assert "baseline 75.0%" in cli(*arguments, "--out", "r.npz").out
    assert "baseline 75.0%" in RackSOM.load("r.npz").summary()


def test_slow_retraining_needs_the_curves_option(cli, monkeypatch):
    monkeypatch.setattr("neuralrack.host.reports.learning._MAX_RETRAINING_WORK", 1)
    monkeypatch.setattr("neuralrack.host.reports.result.encode_svg", lambda figure: "")
    np.save("t.npy", np.arange(12.0)[:, None])
    cli("train", "t.npy", "--shape", "2x2", "--passes", 50, "--out", "r.npz")
    assert cli("report", "r.npz", "--json").json["learning_curves"] is None
    assert "give --curves" in Path("r.html").read_text("utf-8")
    curves = cli("report", "r.npz", "--curves", "--json").json["learning_curves"]
    assert curves["presentations"][-1] == 50


def test_shuffled_purity_shows_that_one_row_per_neuron_is_trivially_pure():
    weights = np.zeros((4, 1), np.uint8)
    labelling = calibrate_labels(Lattice((4,)), weights, np.arange(4), list("aabc"))
    assert compute_purity_baselines(labelling) == {"purity_baseline": 0.5, "purity_shuffled": 1}


@pytest.mark.parametrize("name", ["run-1.npz", "codebook-1.cod"])
def test_released_files_have_a_report_without_data(cli, monkeypatch, name):
    monkeypatch.setattr(Result, "add_figure", lambda *_: None)
    shutil.copy(ROOT / "tests" / "stored" / name, name)
    assert cli("report", name, "--out", "r.html", "--json").json["segments"]
    assert 'id="explorer-data"' in Path("r.html").read_text("utf-8")


def test_page_of_a_million_rows_is_under_10_mb():
    vectors = np.random.default_rng(0).random((1_000_000, 3))
    run = RackSOM(passes=2000).fit(vectors[:2000]).cluster_neurons(4).run_
    source, extra = SourceFile(Path("a.npy"), slice(0, len(vectors))), {"index": range(1_000_000)}
    dataset = Dataset(vectors, [source], None, [], extra_columns=[extra])
    result = Result()
    add_run_report(result, run, MappedRows(run, dataset, vectors, run.winners(vectors)))
    html = result.render_html()
    assert len(html.encode()) < 10_000_000
    data = json.loads(re.search('id="explorer-data">(.*)</script>', html)[1])
    assert sum(data["hits"]) == 1_000_000
    assert all(data["rows"]["ofNeuron"])
