import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from neuralrack.host.reports.result import Result
from neuralrack.host.studies import benefits, drift, phases, precision, ranking, stability, theory
from neuralrack.host.studies.context import StudyContext
from neuralrack.host.studies.designs import DESIGNS, USER_DESIGN, DesignSet
from neuralrack.host.sweeps.sources import ring, square
from neuralrack.machine.assembler import shipped_source
from neuralrack.machine.firmware import Firmware
from neuralrack.rtl.cells import load_variants

DEFAULTS = DesignSet()


@pytest.mark.parametrize("weight", [5, 32, 96, 160, 223, 250])
def test_drift_equals_the_closed_forms_in_the_manual(weight):
    above, below = np.clip([(223 - weight) / 192, (weight - 32) / 192], 0, 1)
    for design, expected in {
        "float": 0.002 * (weight - 127.5),
        "dither": 66 / 2**15 * (weight - 127.5),
        "floor": -above,
        "nearest": 0,
        "truncate": 0,
        "sign": below - above,
    }.items():
        settings = DEFAULTS.resolve_design(design)
        actual = theory.predict_drift(settings, np.array(weight, float), -0.002)
        assert actual == pytest.approx(expected)


@pytest.mark.parametrize(("gain", "effect"), [(0.2, "none"), (1.0, "repels")])
def test_emulated_drift_matches_the_prediction(gain, effect):
    expected = {"floor": "drifts down", "nearest": effect}
    expected |= dict.fromkeys(("float", "dither", "sign, 1 in 100"), "repels")
    result, design_set = Result(), DesignSet({"gain": gain})
    assert drift.measure_drift(StudyContext(2), design_set, list(expected), result) == expected
    assert result.values["verdicts"][0]["outcome"] == "supported"


def test_wrong_drift_prediction_is_contradicted(monkeypatch):
    monkeypatch.setattr(drift, "predict_drift", lambda *values: 0.9 * theory.predict_drift(*values))
    result = Result()
    drift.measure_drift(StudyContext(), DEFAULTS, ["floor"], result)
    assert result.values["verdicts"][0]["outcome"] == "contradicted"


def test_user_firmware_changes_only_the_user_design():
    design_set = DesignSet({"firmware": Firmware(shipped_source("sign")), "shape": (8, 24)})
    user, shipped = map(design_set.resolve_design, (USER_DESIGN, "floor"))
    assert (user.rule, shipped.rule, shipped.firmware) == ("sign", "proportional", None)
    assert user.radius == shipped.radius == (3, 3)
    result = Result()
    effects = drift.measure_drift(StudyContext(2), design_set, ["float", USER_DESIGN], result)
    assert effects[USER_DESIGN] == "repels"
    assert np.isnan(result.values["tables"]["drift"][1]["predicted_96"])


def test_theory_predicts_the_runaway_and_inert_phases():
    gains, ratios = np.array([[0.2]]), np.array([[0.001, 0.1]])
    for design, runaway, inert in (
        ("float", [False, True], [False, False]),
        ("floor", [True, True], [False, False]),
        ("nearest", [False, True], [True, False]),
    ):
        settings = DEFAULTS.resolve_design(design)
        assert theory.predict_runaway(settings, gains, ratios, 1).tolist() == [runaway]
        assert theory.predict_inert(settings, gains, ratios).tolist() == [inert]


def test_fewest_bits_follow_from_the_rounding_bias():
    # Floor's bias is half a step, and must be under a tenth of float's RMS drift, 0.11.
    fewest = {
        name: precision.select_fewest_bits(
            precision.compute_drift_errors(DEFAULTS.resolve_design(name))
        )
        for name in ("dither", "floor")
    }
    assert fewest["dither"] == {"guard_bits": 0, "gain_bits": 10}
    assert fewest["floor"] == {"guard_bits": 6, "gain_bits": 10}
    weak = DEFAULTS.resolve_design("floor", inhibition=0.0005)
    assert precision.select_fewest_bits(precision.compute_drift_errors(weak)) is None


def test_wrapping_design_is_not_stable():
    cases = {d: DEFAULTS.make_case(square(), d) for d in ("floor, wrap", "sign, 1 in 100")}
    runs = StudyContext(seed_count=2).run_grid("test", cases, ["at_rails"], 2)
    assert not ranking.is_stable(runs["floor, wrap"], percent=100)
    assert ranking.is_stable(runs["sign, 1 in 100"], percent=1)


def test_inhibition_lowers_the_error_on_the_ring_unless_float_overflows():
    values = {"shape": (50,), "radius": 6.25, "inhibition_radius": 25}
    cases = {
        gain: DEFAULTS.make_case(ring(), "float", gain=gain, inhibition=ratio, **values)
        for gain, ratio in ((0.02, 0.01), (1, 1))
    }
    comparisons = benefits._compare_with_controls(StudyContext(), cases, [20_000], 4)
    assert comparisons[0.02, 20_000].quantities["benefits"].max() < -3
    assert [comparison.is_runaway for comparison in comparisons.values()] == [False, True]


def test_study_judges_the_user_arithmetic_and_writes_its_files(cli, monkeypatch):
    for module, grids in {
        stability: {"_RATIOS": (0.01, 0.1), "_RADIUS_FACTORS": (1,)},
        phases: {"_GAINS": (0.2,), "_RATIOS": (0.1,), "_PANELS": ("float", "floor", "nearest")},
        benefits: {"_GAINS": (0.05,), "_RATIOS": (0.01,), "_LATERALS": ("mexican-hat",)},
    }.items():
        for name, grid in grids.items():
            monkeypatch.setattr(module, name, grid)
    options = "--passes", 800, "--seeds", 2, "--rounding", "floor", "--guard-bits", 8
    result = cli("study", "inhibition", *options, "--json").json
    assert json.loads(Path("studies/inhibition.json").read_text()) == result
    assert result["options"] == {"rounding": "floor", "guard_bits": 8}
    pictures = "maps-square", "maps-speech", "curves", "drift", "phases-square", "phases-speech"
    pictures += "stability", "precision", "ordering", "benefits", "radius"
    assert result["files"][2:] == [f"studies/inhibition-{name}.png" for name in pictures]
    for path in result["files"][2:]:
        with Image.open(path) as image:
            assert (np.ptp(np.array(image)[..., :3], axis=2) > 20).mean() > 0.003  # coloured marks
    assert "rounds to 0" in result["refused"]["dither, 8-bit gains"]
    rows = {row.pop("arithmetic"): row for row in result["tables"]["arithmetics on the square"]}
    assert rows.keys() | result["refused"].keys() == {*DESIGNS, USER_DESIGN}
    assert rows[USER_DESIGN] == rows["floor, 8 guard bits"]
    phase = {
        (cell["arithmetic"], cell["ratio"]): cell["phase"]
        for cell in result["phase_diagram"]
        if cell["data"] == "square"
    }
    at_paper_ratio = [phase[name, 0.01] for name in ("float", "floor", "nearest", USER_DESIGN)]
    assert at_paper_ratio == ["stable", "runaway", "inert", "stable"]
    assert phase["float", 0.1] == "runaway"
    outcomes = {verdict["claim"]: verdict["outcome"] for verdict in result["verdicts"]}
    assert outcomes["floor: 8 bits make inhibition unstable"] == "supported"
    assert outcomes["nearest: 8 bits make inhibition unstable"] == "not reproduced"
    assert outcomes[f"{USER_DESIGN} follows float"] == "supported"
    assert result["cheapest_stable_design"]["effect"] == "repels"
    measured_cells = {figures["logic_cells"] for figures in load_variants().values()}
    assert result["cheapest_stable_design"]["logic_cells"] in measured_cells
    with Path("studies/inhibition.csv").open(encoding="utf-8-sig") as file:
        stages = {row["stage"] for row in csv.DictReader(file)}
    assert stages >= {"arithmetics", "drift", "long runs", "phases", "precision", "benefits"}
