"""The reference, the clocked engine and the fast engine give identical results."""

from dataclasses import replace

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.racks import (
    assert_models_agree,
    assert_same_machine,
    make_random_vectors,
    training_runs,
)

from neuralrack import RackConfig, limits
from neuralrack.engines.fast.nearest import find_nearest_neurons
from neuralrack.host.controller.controller import Controller
from neuralrack.host.settings import RACK_ENGINES, Settings
from neuralrack.machine.job import Vectors
from neuralrack.machine.metrics import SEARCH_METRICS

RULES = ["sign", "proportional"]


@hypothesis.settings(max_examples=300)
@given(training_runs())
def test_models_agree_on_random_runs(run):
    assert_models_agree(*run)


@pytest.mark.parametrize("rule", RULES)
def test_models_agree_on_the_papers_array(rule):
    assert_models_agree(Settings(passes=2000, rule=rule), make_random_vectors(100, 16))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("order", "card_bytes"), [(8190, 32_768), (limits.CARD_ORDER, 1 << 18)])
@pytest.mark.parametrize("search", SEARCH_METRICS)
def test_maximum_distance_at_maximum_order_does_not_overflow(search, rule, order, card_bytes):
    init = np.zeros((3, order), np.uint8)
    init[2, -1] = 1
    settings = Settings((3,), 2, rule, init=init, rack=RackConfig(4, card_bytes), search=search)
    vectors = Vectors(np.full((1, order), 255, np.uint8))
    assert_models_agree(settings, vectors)
    assert Controller(settings, vectors).present(1) == [2]


@pytest.mark.parametrize("rounding", ["floor", "nearest", "dither", "truncate"])
@pytest.mark.parametrize("overflow", ["saturate", "wrap"])
@pytest.mark.parametrize("guard_bits", [0, 8])
def test_models_agree_on_every_weight_and_input_pair(guard_bits, rounding, overflow):
    levels = np.arange(256, dtype=np.uint8)
    for gain in (1.0, 0.5, 0.3337, 0.0001):
        settings = Settings((256,), 1, "proportional", 100, gain=gain, rounding=rounding)
        settings.init, settings.overflow = np.repeat(levels[:, None], 256, axis=1), overflow
        settings.inhibition, settings.inhibition_radius, settings.guard_bits = 1, 256, guard_bits
        assert_models_agree(settings, Vectors(levels[None]), batch_sizes=())


@hypothesis.settings(max_examples=30)
@given(training_runs(), st.integers(1, 200))
def test_stepped_run_equals_uninterrupted_run(run, clocks):
    settings, vectors = run
    settings = replace(settings, shape=(2, 3), init="random", passes=2, engine="clocked")
    uninterrupted, stepped = Controller(settings, vectors), Controller(settings, vectors)
    uninterrupted.present(2)
    job, engine = stepped.job, stepped.engine
    engine.start_steps(
        job.script.present, stepped.schedule.build_batch(0, 2, job.stencil.distances)
    )
    expected_cycles = engine.counters["cycles"]
    while not engine.run_clocks(clocks):
        expected_cycles += clocks
        assert engine.counters["cycles"] == expected_cycles
    assert_same_machine(uninterrupted.engine, engine)


@hypothesis.settings(max_examples=60)
@given(training_runs(), st.integers(0, 23), st.sampled_from(RACK_ENGINES))
def test_resumed_run_equals_uninterrupted_run(run, stop_index, engine):
    settings, vectors = replace(run[0], engine=engine), run[1]
    uninterrupted, interrupted = Controller(settings, vectors), Controller(settings, vectors)
    interrupted.present(min(stop_index, settings.passes - 1))
    resumed = Controller(settings, vectors, resume=interrupted.take_snapshot())
    assert_array_equal(resumed.finish(), uninterrupted.finish())
    assert resumed.stats == uninterrupted.stats
    if engine != "reference":
        assert_same_machine(resumed.engine, uninterrupted.engine)


@given(training_runs(), st.integers(1, 3))
def test_nearest_neurons_match_a_stable_sort(run, count):
    settings, vectors = run
    weights = Controller(settings, vectors).finish()
    count = min(count, len(weights))
    distances = np.abs(vectors.values[:, None].astype(int) - weights)
    distances **= 2 if settings.search == "euclidean" else 1
    if vectors.present is not None:
        distances *= vectors.present[:, None]
    expected = np.argsort(distances.sum(axis=2), axis=1, kind="stable")[:, :count]
    assert_array_equal(
        find_nearest_neurons(weights, vectors, count, search=settings.search), expected.T
    )


def test_nearest_neurons_match_across_segments_and_threads():
    weights, rows = np.split(make_random_vectors(2100, 100).values, [1500])
    vectors = Vectors(rows)
    distances = np.array([np.abs(row.astype(int) - weights).sum(axis=1) for row in vectors.values])
    expected = np.argsort(distances, axis=1, kind="stable")[:, :2]
    assert_array_equal(find_nearest_neurons(weights, vectors, 2), expected.T)
