from itertools import pairwise

import numpy as np
import pytest

from neuralrack.syren import detectors, wiring
from neuralrack.syren.corpus import stand_in
from neuralrack.syren.detectors import detect_transitions
from neuralrack.syren.tracks import ROW_COUNT, build_input_matrix
from neuralrack.syren.tuning import compute_tuning_curves, make_sweep_track
from neuralrack.syren.wiring import DETECTORS

RATES = sorted({detector.rate for detector in DETECTORS})


def get_responses(rate):
    curve = compute_tuning_curves([float(rate)])[0]
    return {detector: level for detector, level in zip(DETECTORS, curve, strict=True) if level}


def test_input_matrix_marks_each_present_formant():
    matrix = build_input_matrix([[20, 3999.9], [np.nan, 1000], [519.9, 520]])
    assert matrix.shape == (200, 3)
    assert np.argwhere(matrix.T).tolist() == [[0, 1], [0, 199], [1, 50], [2, 25], [2, 26]]


@pytest.mark.parametrize("rate", RATES, ids=str)
def test_only_matching_detectors_fire_at_each_rate(rate):
    levels = get_responses(rate)
    assert len(RATES) == 13
    assert set(levels) == {detector for detector in DETECTORS if detector.rate == rate}
    assert min(levels.values()) > 0.9


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("slower", "faster"), list(pairwise(RATES[7:])), ids=str)
def test_intermediate_rate_fires_both_adjacent_coarse_detectors(slower, faster, sign):
    levels = get_responses(sign * (slower + faster) / 2)
    assert {(detector.rate, detector.precise) for detector in levels} == {
        (sign * slower, False),
        (sign * faster, False),
    }
    assert min(levels.values()) > 0.25


def test_steady_state_fires_from_the_fourth_slice():
    assert detect_transitions(build_input_matrix(np.full((6, 1), 500))).slices.tolist() == [3, 4, 5]


@pytest.mark.parametrize("gap_hz", range(20, 520, 20))
def test_two_steady_formants_fire_no_transition_detector(gap_hz):
    firings = detect_transitions(build_input_matrix(np.full((20, 2), [700, 700 + gap_hz])))
    assert {DETECTORS[index].name for index in firings.detectors[firings.slices > 3]} == {"steady"}


def test_detectors_are_invariant_to_frequency_shift():
    track = stand_in(3).averaged[8]
    low, high = (detect_transitions(build_input_matrix(track + hz)) for hz in (0, 740))
    assert np.array_equal(low.rows + 37, high.rows)
    assert np.array_equal(low.activations, high.activations)


def test_veto_nodes_suppress_false_fast_transitions(monkeypatch):
    matrix = build_input_matrix(np.column_stack([np.full(20, 700), 740 + 20 * np.arange(20)]))

    def get_firing_names():
        return {DETECTORS[index].name for index in detect_transitions(matrix).detectors}

    assert get_firing_names() == {"steady", "rising 1"}
    unvetoed = detectors._build_branch_table()._replace(veto=(np.float32(0),) * 3)
    monkeypatch.setattr(detectors, "_build_branch_table", lambda: unvetoed)
    assert {"rising 8", "falling 8"} <= get_firing_names()


def simulate_densely(matrix):
    """The paper's equation for every node and step. Returns the S-nodes, [slice, detector, row]."""

    def update_node(a, net, decay):
        return a * (1 - decay) + net * (1 - a)

    padded = np.pad(matrix, ((ROW_COUNT, ROW_COUNT), (0, 0)))
    net = np.zeros((matrix.shape[1], len(DETECTORS), ROW_COUNT))
    for index, detector in enumerate(DETECTORS):
        sign = 1 if detector.rate < 0 else -1
        for (distal, carry, proximal, decay), *sources in detector.branches:
            offsets = [sign * np.array(rows, int)[:, None] for rows in sources]
            on, vetoing = (padded[ROW_COUNT + np.arange(ROW_COUNT) + o].any(0) for o in offsets)
            chain, veto = np.zeros((5, ROW_COUNT)), np.zeros(ROW_COUNT)
            for time in range(matrix.shape[1]):
                for _ in range(7):
                    gated = on[:, time] * np.maximum(1 - wiring.VETO_STRENGTH * veto, 0)
                    nets = np.vstack([distal * gated, carry * chain[:-1]])
                    nets[-1] += proximal * gated
                    chain = update_node(chain, nets, decay)
                    veto = update_node(
                        veto, wiring.VETO_INPUT * vetoing[:, time], wiring.VETO_DECAY
                    )
                net[time, index] += chain[-1]
        net[:, index] -= detector.threshold
    return 1 / (1 + np.exp(-wiring.S_GAIN * net))


@pytest.mark.parametrize(
    "track",
    [
        stand_in(4).repetitions[0][20],
        make_sweep_track(-7),
        2000 + np.random.default_rng(0).normal(0, [15, 40, 150], (60, 3)).cumsum(axis=0) % 1900,
    ],
)
def test_lazy_evaluation_matches_the_dense_simulation(track):
    matrix = build_input_matrix(track)
    expected, firings = simulate_densely(matrix), detect_transitions(matrix)
    actual = np.zeros_like(expected)
    actual[firings.slices, firings.detectors, firings.rows] = firings.activations
    assert actual.sum() > 10
    assert np.abs(actual - expected).max() <= detectors.MIN_ACTIVATION
