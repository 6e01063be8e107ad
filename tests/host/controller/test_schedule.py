"""Presentation order and gains, against independently computed cases."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from neuralrack import InputError
from neuralrack.host.controller.controller import Controller
from neuralrack.host.controller.schedule import Schedule
from neuralrack.host.settings import Settings
from neuralrack.machine.job import Vectors

UNIT_GAIN = 1 << 15


def build_schedule(rows=10, **settings):
    return Schedule(Settings(**{"rule": "proportional"} | settings).resolve(), rows)


def train_on_one_row(weights, value, passes=1, **settings):
    """Return the weights and counters of a 1-D map trained on one scalar."""
    settings = {"rule": "proportional", "radius": 0.5, "inhibition_radius": 9} | settings
    init = np.array(weights, np.uint8)[:, None]
    run = Controller(
        Settings((len(weights),), passes, init=init, **settings),
        Vectors(np.array([[value]], np.uint8)),
    )
    return run.finish().ravel().tolist(), run.stats


@pytest.mark.parametrize("rows", [1, 7, 16, 17, 1000])
def test_each_epoch_presents_every_row_once_in_a_new_order(rows):
    epochs = build_schedule(rows).build_batch(0, 3 * rows, np.zeros(1)).rows.reshape(3, rows)
    assert_array_equal(np.sort(epochs), [range(rows)] * 3)
    assert len(np.unique(epochs, axis=0)) == min(rows, 3)


def test_the_dither_is_uniform_and_follows_the_seed():
    first, second = (
        build_schedule(random_state=n).build_batch(0, 20_000, np.zeros(1)).round_offsets
        for n in (0, 1)
    )
    assert np.histogram(first, 8, (0, UNIT_GAIN))[0] == pytest.approx([2500] * 8, rel=0.06)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


@pytest.mark.parametrize(
    ("lateral", "inhibition", "shares"),
    [
        ("bubble", 0, [1, 1, 1, 0, 0, 0, 0, 0]),
        ("bubble", 0.1, [1, 1, 1, -0.1, -0.1, -0.1, -0.1, 0]),
        ("gaussian", 0, [1, 0.60653, 0.13534, 0, 0, 0, 0, 0]),
        ("mexican-hat", 0.1, [1, 0.70711, 0, -0.07071, -0.1, -0.07071, 0, 0]),
        ([1, -0.5], 0, [1, 0.25, -0.5, 0, 0, 0, 0, 0]),
    ],
)
def test_lateral_gains_match_their_formulas(lateral, inhibition, shares):
    schedule = build_schedule(
        lateral=lateral, radius=2, gain=0.5, inhibition=inhibition, inhibition_radius=6
    )
    gains = schedule.compute_lateral_gains(slice(1), np.arange(8.0))[0]
    assert gains == pytest.approx(np.multiply(shares, UNIT_GAIN / 2), abs=0.6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gain_bits": 8, "gain": 0.2, "inhibition": 0.01}, "inhibitory gain 0.002 rounds to 0"),
        ({"gain_bits": 4, "gain": 0.05}, "gain 0.05 rounds to 0"),
        ({"gain_bits": 8, "gain": 0.2, "lateral": [1, 0.01]}, "gain 0.002 rounds to 0"),
        ({"lateral": "mexican-hat"}, "depth is the inhibition"),
        ({"lateral": "gausian"}, "did you mean 'gaussian'"),
        ({"lateral": [0, 1]}, "first entry"),
        ({"lateral": [1, float("nan")]}, "entry of the lateral table"),
        ({"guard_bits": 9}, "guard_bits"),
    ],
)
def test_inconsistent_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        train_on_one_row([0, 0], 0, **settings)


def test_oversized_stencil_is_refused():
    with pytest.raises(InputError, match="neighbourhood spans"):
        Controller(Settings((10,) * 6, toroidal=True), Vectors(np.zeros((1, 1), np.uint8)))


def test_small_negative_product_floors_to_minus_one_and_rounds_to_zero():
    common = {"gain": 0.2, "inhibition": 0.01}
    weights, stats = train_on_one_row([100, 90, 110], 100, rounding="floor", **common)
    assert (weights, stats["rounded_to_nothing"]) == ([100, 89, 110], 1)
    weights, stats = train_on_one_row([100, 90, 110], 100, rounding="nearest", **common)
    assert (weights, stats["rounded_to_nothing"]) == ([100, 90, 110], 2)


def test_guard_bits_accumulate_sub_level_updates():
    common = {"passes": 50, "gain": 1 / 64, "rounding": "nearest"}
    assert train_on_one_row([100], 104, **common)[0] == [100]
    # Reaching 103 would take 16 + 22 + 32 passes.
    assert train_on_one_row([100], 104, guard_bits=8, **common)[0] == [102]


@pytest.mark.parametrize(
    ("overflow", "weights", "counter"),
    [("saturate", [100, 0, 255], "saturations"), ("wrap", [100, 255, 0], "wraps")],
)
def test_overflows_are_counted(overflow, weights, counter):
    result, stats = train_on_one_row(
        [100, 0, 255], 100, rule="sign", inhibition=1, overflow=overflow
    )
    assert (result, stats[counter], stats["saturations"] + stats["wraps"]) == (weights, 2, 2)


def test_inhibit_every_10_inhibits_3_of_30_presentations():
    weights, _ = train_on_one_row([100, 50], 100, 30, rule="sign", inhibition=1, inhibit_every=10)
    assert weights == [100, 47]


def test_the_two_searches_choose_different_winners():
    init, vectors = np.array([[6, 6], [10, 0]], np.uint8), Vectors(np.zeros((1, 2), np.uint8))
    winners = [
        Controller(Settings((2,), init=init, search=search), vectors).present(1)[0]
        for search in ("cityblock", "euclidean")
    ]
    assert winners == [1, 0]
