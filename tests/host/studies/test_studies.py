import re

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from neuralrack.host.reports.result import Result
from neuralrack.host.studies import context, lattice, ring, rules, search, shrinkage
from neuralrack.host.studies.claims import Claim, ClaimGrid, judge_cells
from neuralrack.host.studies.context import StudyContext, SweepRows
from neuralrack.host.studies.verdicts import (
    compute_ordering_times,
    describe_interval,
    evaluate_claim,
)
from neuralrack.host.sweeps.plan import Case
from neuralrack.host.sweeps.sources import SQUARE_HIGH, SQUARE_LOW, Source, square

POSITIVE = Claim("it is positive", "value", "above", 0)


@pytest.fixture(autouse=True)
def small_grids(monkeypatch):
    monkeypatch.setattr(context, "GAINS", context.GAINS[-1:])
    monkeypatch.setattr(rules, "_GAINS", (0.005, 0.2))
    monkeypatch.setattr(rules, "_RADII", (6,))
    for module in (lattice, ring, search):
        monkeypatch.setattr(module, "_RADII", module._RADII[:1])


def get_outcomes(result):
    return {verdict["claim"]: verdict["outcome"] for verdict in result.values["verdicts"]}


def test_verdict_follows_the_t_interval():
    values = np.array([1.0, 2, 4, 7])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    for bounds, outcome in (
        ({"above": low - 0.01}, "supported"),
        ({"above": low + 0.01}, "unclear"),
        ({"above": high + 0.01}, "contradicted"),
        ({"below": high + 0.01}, "supported"),
        ({"below": high - 0.01}, "unclear"),
        ({"below": low - 0.01}, "contradicted"),
    ):
        result = Result()
        evaluate_claim(result, "claim", "value", values, **bounds)
        assert get_outcomes(result) == {"claim": outcome}


def test_grid_verdict_needs_a_cell_that_holds_and_is_never_contradicted():
    noise, claims, result = np.array([-0.1, 0, 0.1]), ClaimGrid("row"), Result()
    for subject, means in {"all": (5, 6), "some": (-5, 6), "none": (-5, np.nan)}.items():
        for gain, mean in enumerate(means):
            claims.add_cell(POSITIVE, subject, {"row": "a", "gain": gain}, mean + noise)
    claims.report(result)
    assert list(get_outcomes(result).values()) == [
        "supported",
        "supported in part",
        "not reproduced",
    ]
    assert result.values["verdicts"][1]["evidence"].endswith("with row a, gain 1")
    outcomes = [cell["outcome"] for cell in result.values["claim_cells"]]
    assert outcomes == ["holds", "holds", "fails", "holds", "fails", "fails"]
    assert [text.get_text() for text in result.figures[0].figure.axes[1].texts] == ["-5.0", "6.0"]


def test_large_grid_of_noise_does_not_support_a_claim():
    samples = np.random.default_rng(0).normal(size=(200, 10))
    assert any(judge_cells(POSITIVE, [sample]) == ["holds"] for sample in samples)
    assert set(judge_cells(POSITIVE, samples)) == {"unclear"}


def test_grid_runs_equal_cases_once():
    source, study = square(), StudyContext(seed_count=2)
    cases = {
        key: Case(source, {"passes": passes}) for key, passes in zip("abc", (5, 9, 5), strict=True)
    }
    runs = study.run_grid("test", cases, [])
    assert [runs[key].get_final("presentations").tolist() for key in "abc"] == [
        [5, 5],
        [9, 9],
        [5, 5],
    ]
    assert len(study.rows) == 4


def test_ordering_time_of_an_unordered_run_is_its_last_checkpoint():
    histories = [(0.1, 0.95, 0.99), (0.1, 0.2, 0.3)]
    rows = [
        {"point": point, "presentations": time, "ordering": ordering}
        for point, history in enumerate(histories)
        for time, ordering in zip((10, 20, 30), history, strict=True)
    ]
    times, ordered = compute_ordering_times(SweepRows(rows), reference_ordering=1)
    assert (times.tolist(), ordered) == ([20, 30], 1)


def test_shrinkage_and_rule_claims_are_supported_on_the_square():
    shrinking = get_outcomes(shrinkage.run_study(StudyContext(seed_count=2)))
    assert shrinking["square: a fixed wide radius shrinks the map"] == "supported"
    assert shrinking["square: a falling radius does not"] == "supported"
    result = rules.run_study(StudyContext(seed_count=2, passes=1000))
    curves = {
        line.get_label(): line.get_xydata()[:, 1] for line in result.figures[0].figure.axes[0].lines
    }
    ordered_counts = {rule: np.sum(curves[rule] >= curves["ordered"][0]) for rule in curves}
    assert ordered_counts["proportional"] > ordered_counts["sign"]
    cells = [cell for cell in result.values["claim_cells"] if cell["claim"].startswith("square")]
    assert {cell["gain"]: cell["mean"] > 0 for cell in cells} == {0.005: False, 0.2: True}


def test_ring_fit_measures_ridge_distance_and_net_turns():
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    reversing = circle[[*range(0, 40, 2), *range(39, 0, -2)]]
    maps = 128 + np.array([75 * circle, 50 * circle[::-1], 75 * reversing])
    distances, turns = ring.measure_ring_fit(maps)
    assert distances == pytest.approx([0, 25, 0])
    assert turns == pytest.approx([39 / 40, 39 / 40, 1 / 40])


def test_ring_study_writes_an_animation(cli, monkeypatch):
    monkeypatch.setattr(ring, "_FRAME_COUNT", 4)
    outcome = cli("study", "ring", "--seeds", 2, "--out", "ring")
    assert re.search("SUPPORTED +proportional rule: the array runs round it in order", outcome.out)
    with Image.open("ring/ring-training.gif") as animation:
        assert animation.n_frames == 12  # the start, 8 early frames, 2 later ones and the end


@pytest.mark.parametrize("name", ["search", "lattice"])
def test_study_scales_and_fits_user_vectors(cli, name):
    vectors = np.random.default_rng(0).normal(size=(60, 3)) * [1, 100, 1e4]
    vectors[::5, 0] = np.nan
    np.save("mine.npy", vectors)
    result = cli("study", name, "mine.npy", "--passes", 300, "--seeds", 2, "--json").json
    (table,) = result["tables"].values()
    errors = [row["quantisation_error"]["median"] for row in table if row["data"] == "input"]
    scaled = StudyContext(user_data=Source("input", vectors)).sources[1].table
    assert np.nanmin(scaled, axis=0).tolist() == [SQUARE_LOW] * 3
    assert np.nanmax(scaled, axis=0).tolist() == [SQUARE_HIGH] * 3
    deviations = np.nan_to_num(scaled - np.nanmean(scaled, axis=0))
    one_neuron_error = np.linalg.norm(deviations, axis=1).mean()
    assert len(errors) == len(table) / 2
    assert np.array(errors) / one_neuron_error == pytest.approx(0.23, abs=0.04)


def test_invalid_options_give_one_error(cli):
    np.save("mine.npy", np.eye(3))
    assert "takes no INPUT" in cli("study", "ring", "mine.npy").error
    assert "above 0" in cli("study", "inhibition", "--inhibition", 0).error
    assert "rounding must be" in cli("study", "inhibition", "--rounding", "up").error
    assert "no such file" in cli("study", "rules", "none.wav").error
    assert "not a writable directory" in cli("study", "rules", "--out", "mine.npy").error


def test_mean_of_cancelling_values_prints_as_zero():
    assert describe_interval(np.array([-0.1, -0.2, 0.3])).startswith("0 (95% interval")
