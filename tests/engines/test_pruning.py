"""The searches that skip or approximate distances find what an exhaustive one does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.racks import assert_models_agree

from neuralrack import limits
from neuralrack.engines.fast.blocks import choose_blocks
from neuralrack.engines.fast.contiguous import ContiguousWeights
from neuralrack.engines.fast.dense import DenseSearch
from neuralrack.engines.fast.grouped import GroupedWeights
from neuralrack.engines.fast.nearest import _prepare_packed_search, find_nearest_neurons
from neuralrack.engines.fast.packing import pack_weights
from neuralrack.engines.fast.search import MAX_CITYBLOCK_ORDER, MAX_SQUARED_ORDER
from neuralrack.host.settings import Settings
from neuralrack.machine.job import Vectors

pytestmark = pytest.mark.usefixtures("force_blocks")


def find_with_packed_search(weights, vectors, count, search):
    """`find_nearest_neurons` may choose the dense search instead."""
    nearest = np.empty((count, len(vectors.values)), np.int64)
    _prepare_packed_search(weights, vectors, search, nearest)((0, len(vectors.values)))
    return nearest


def make_rows(kind, row_count, order, rng):
    if kind == "noise":
        return rng.integers(0, 256, (row_count, order), np.uint8)
    if kind == "line":  # bounds are nearly exact, and every third element is negatively correlated
        rows = rng.integers(0, 254, (row_count, 1)) + rng.integers(0, 3, (row_count, order))
        return np.where(np.arange(order) % 3, rows, 255 - rows).astype(np.uint8)
    if kind == "wrapping":  # differences are near 0, 128 and 255
        return rng.choice(np.array([0, 1, 127, 128, 129, 255], np.uint8), (row_count, order))
    rows = np.zeros((row_count, order), np.uint8)  # many bounds and distances tie
    rows[:, -3:] = rng.choice([0, 255], (row_count, min(order, 3)))
    return rows


def compute_expected_ranks(weights, vectors, search, count):
    terms = np.abs(vectors.values[:, None].astype(int) - weights) ** (1 + (search == "euclidean"))
    distances = terms.sum(
        axis=2, where=True if vectors.present is None else vectors.present[:, None]
    )
    return distances.argsort(axis=1, kind="stable")[:, :count].T


@pytest.mark.parametrize("kind", ["noise", "line", "wrapping", "ties"])
@pytest.mark.parametrize("order", [1, 3, 16, 128, 129, 256, 257, 700])
@pytest.mark.parametrize("present_share", [1, 0.98, 0.6])
def test_three_nearest_neurons_match_numpy(kind, order, present_share):
    rng = np.random.default_rng(order)
    weights, values = make_rows(kind, 75, order, rng), make_rows(kind, 70, order, rng)
    vectors = Vectors(
        values, rng.random(values.shape) < present_share if present_share < 1 else None
    )
    for search in ("cityblock", "euclidean"):
        actual = find_with_packed_search(weights, vectors, 3, search)
        assert_array_equal(actual, expected := compute_expected_ranks(weights, vectors, search, 3))
        assert_array_equal(find_nearest_neurons(weights, vectors, 3, search=search), expected)


@pytest.mark.parametrize("search", ["cityblock", "euclidean"])
@pytest.mark.parametrize("order", [5, 200])
def test_search_spans_several_segments(search, order):
    rng = np.random.default_rng(0)
    weights, vectors = (
        make_rows("line", 2501, order, rng),
        Vectors(make_rows("line", 30, order, rng)),
    )
    expected = compute_expected_ranks(weights, vectors, search, 2)
    assert expected.max() > 2048
    assert_array_equal(find_with_packed_search(weights, vectors, 2, search), expected)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([[255, 0], [9, 0]], 1),  # a difference of 255 wraps to 1
        ([[100, 100], [128, 0]], 1),  # the wrapped square of 128 is too large
        ([[90, 90], [128, 0]], 0),
        ([[9, 9]], 0),  # the padding neurons are all zeros
    ],
)
def test_wrapped_differences_do_not_change_the_winner(weights, expected):
    vectors = Vectors(np.zeros((1, 2), np.uint8))
    assert find_with_packed_search(np.array(weights, np.uint8), vectors, 1, "euclidean") == expected


@pytest.mark.parametrize("search", ["cityblock", "euclidean"])
def test_rounding_of_block_means_does_not_prune_the_winner(search):
    """The winner differs by 1 in one element of each block, which changes every rounded mean."""
    rng = np.random.default_rng(0)
    values = np.repeat(np.array([[40], [100], [200]], np.uint8), 256, axis=1)
    positions = choose_blocks(values, 0).positions
    weights = np.repeat(values[1:2], 2, axis=0)
    weights[0, rng.permutation(256)[:17]] += 1  # the same means as the row, but farther
    weights[1, (positions % 8 == 0) & (positions // 64 % 2 == 0)] -= 1
    assert isinstance(pack_weights(weights, None, search, values, 0), ContiguousWeights)
    assert find_with_packed_search(weights, Vectors(values), 1, search)[0, 1] == 1


def test_blocks_capture_correlated_elements_and_not_noise():
    rng = np.random.default_rng(0)
    assert choose_blocks(make_rows("line", 200, 512, rng), 0).explained_variance > 0.95
    assert choose_blocks(make_rows("noise", 200, 512, rng), 0).explained_variance < 0.15


@pytest.mark.parametrize(
    ("search", "order"), [("euclidean", MAX_SQUARED_ORDER), ("cityblock", MAX_CITYBLOCK_ORDER)]
)
def test_grouped_search_does_not_overflow_at_maximum_order(search, order):
    weights, values = np.full((300, order), 255, np.uint8), np.zeros((1, order), np.uint8)
    weights[290, 0] = 254
    assert isinstance(pack_weights(weights, None, search, values, 0), GroupedWeights)
    actual = find_with_packed_search(weights, Vectors(values), 3, search)
    assert actual.ravel().tolist() == [290, 0, 1]


@pytest.mark.parametrize("level", [0, 255])
def test_dense_search_does_not_overflow_at_maximum_order(level):
    weights = np.repeat(np.array([[1], [255], [0], [254]], np.uint8), limits.CARD_ORDER, axis=1)
    actual = np.empty((4, 1), np.int64)
    DenseSearch(weights, np.full((1, limits.CARD_ORDER), level, np.uint8), actual)((0, 1))
    assert actual.ravel().tolist() == ([1, 3, 0, 2] if level else [2, 0, 3, 1])


@pytest.mark.parametrize(("neuron_count", "order"), [(8191, 4), (8192, 4), (1023, 32), (1023, 33)])
def test_dense_search_does_not_overflow_with_indices_in_the_low_bits(neuron_count, order):
    weights = np.full((neuron_count, order), 255, np.uint8)
    weights[-1], weights[-2] = 0, 254
    actual = np.empty((3, 2), np.int64)
    DenseSearch(weights, weights[[0, -1]], actual)((0, 2))
    assert actual.T.tolist() == [[0, 1, 2], [neuron_count - 1, neuron_count - 2, 0]]


def test_probed_search_fills_every_row():
    rng = np.random.default_rng(0)
    weights = make_rows("noise", 3000, 130, rng)
    expected = rng.integers(0, 3000, 1500)
    actual = find_nearest_neurons(weights, Vectors(weights[expected]), search="euclidean")
    assert_array_equal(actual[0], expected)


@pytest.mark.parametrize(
    ("kind", "order", "options"),
    [
        ("wrapping", 9, {}),
        ("line", 140, {"rounding": "truncate"}),
        ("ties", 300, {}),
        ("line", 2100, {}),
        ("line", 300, {"preset": "paper", "inhibition": 0.5, "overflow": "wrap"}),
        ("line", 300, {"inhibition": 0.5, "guard_bits": 3}),
    ],
)
def test_training_agrees_with_the_other_models(kind, order, options):
    values = make_rows(kind, 20, order, np.random.default_rng(0))
    settings = Settings((10, 10), 25, n_jobs=2, **{"preset": "accurate"} | options)
    assert_models_agree(settings, Vectors(values), batch_sizes=(7,))
