"""Rows whose distances exceed 32 bits, split over cards."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from neuralrack import InputError, RackConfig, limits
from neuralrack.engines.fast.nearest import find_nearest_neurons
from neuralrack.host import RackSOM
from neuralrack.machine.job import Vectors


def create_step_rows(fractions, order):
    """Each row is 255 up to its fraction of the elements, and 0 after it."""
    return ((np.arange(order) < np.array(fractions)[:, None] * order) * 255).astype(np.uint8)


def create_map(weights, **parameters):
    parameters |= {"input_range": (0, 255), "shuffle": False, "radius": 0.5}
    return RackSOM((len(weights),), init=weights, **parameters)


@pytest.mark.parametrize("paging", ["naive", "window"])
def test_engines_agree_on_200_000_elements(paging):
    # From zeros, the distances are 1.3e10, 9.1e9 and 7.8e9. Modulo 2^32, their order reverses.
    weights, rows = create_step_rows([1, 0.7, 0.6], 200_000), create_step_rows([0, 0.1], 200_000)
    rack = RackConfig(vector_split=30, paging=paging)
    reference, clocked, fast = (
        create_map(weights, passes=2, rack=rack, engine=engine).fit(rows)
        for engine in ("reference", "clocked", "fast")
    )
    assert (reference.weights_ != weights).any(axis=1).tolist() == [False, False, True]
    assert_array_equal(clocked.weights_, reference.weights_)
    assert_array_equal(fast.weights_, reference.weights_)
    assert fast.stats_ == clocked.stats_


def test_threads_and_queries_are_exact_at_the_limit():
    weights = create_step_rows(np.linspace(1, 0.55, 17), limits.ORDER)
    rows = create_step_rows(np.linspace(0, 1, 9), limits.ORDER)
    rack = RackConfig(cards=64, vector_split=64)
    som = create_map(weights, passes=9, rack=rack, n_jobs=2).fit(rows)
    expected = create_map(weights, passes=9, rack=rack, engine="reference").fit(rows)
    assert_array_equal(som.weights_, expected.weights_)
    squares = np.array([((som.weights_ - row.astype(int)) ** 2).sum(axis=1) for row in rows])
    assert squares.max() > 1 << 33
    assert_array_equal(som.transform(rows), np.sqrt(squares))
    nearest = find_nearest_neurons(som.weights_.copy(), Vectors(rows), 2, search="euclidean")
    assert_array_equal(nearest.T, squares.argsort(axis=1, kind="stable")[:, :2])
    assert set(som.cluster_neurons(2).predict_cluster(rows)) == {0, 1}


def test_error_names_the_split_that_fits():
    with pytest.raises(InputError, match="vector_split of 25 or more"):
        RackSOM((2,)).fit(np.zeros((2, 200_000)))
    with pytest.raises(InputError, match="at most order 32,768"):
        RackSOM((2,), rack=RackConfig(card_bytes=1 << 24)).fit(np.zeros((2, 40_000)))
