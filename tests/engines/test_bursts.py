"""Whole steps and whole routines against the same steps word by word."""

from dataclasses import replace

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.racks import make_random_vectors, partitioned_runs, training_runs

from neuralrack import RackConfig, Timing
from neuralrack.host.controller.controller import Controller
from neuralrack.host.instruments import Faults
from neuralrack.host.settings import Settings

CONTROL = ["busy", "pc", "slot", "element", "select", "register", "lane", "size", "data", "reading"]


def assert_same_state_at_any_clock(settings, vectors, interval):
    """An attached analyser makes the engine run word by word, and the cards clock by clock."""
    controllers = [Controller(replace(settings, engine="clocked"), vectors) for _ in range(2)]
    bursts, words = engines = [controller.engine for controller in controllers]
    words.analyser.state["attached"] = True
    batch = controllers[0].build_batch(0, settings.passes)
    for engine in engines:
        engine.start_steps(engine.job.script.present, batch)
    for step in range(1, 12):
        assert bursts.run_clocks(interval * step) == words.run_clocks(interval * step)
        assert (bursts.counters, bursts.phase) == (words.counters, words.phase)
        for name, array in bursts.capture_image().items():
            assert_array_equal(array, words.capture_image()[name], name)
        assert bursts.get_cards().control[CONTROL] == words.get_cards().control[CONTROL]
        assert bursts.program.host.state == words.program.host.state
        assert_array_equal(bursts.program.winners, words.program.winners)


@hypothesis.settings(max_examples=40)
@given(training_runs() | partitioned_runs(), st.integers(200, 3000), st.booleans())
def test_bursts_leave_the_state_of_single_words_at_any_clock(run, interval, has_faults):
    settings, vectors = run
    rack = replace(settings.rack, card_bytes=min(settings.rack.card_bytes, 1024))
    has_faults &= not rack.overlap and rack.paging not in ("host", "window")
    faults = Faults(["random"][: rack.cards - 1], 0.05, 0.003) if has_faults else None
    assert_same_state_at_any_clock(replace(settings, rack=rack, faults=faults), vectors, interval)


@pytest.mark.parametrize("interval", [7, 53, 170, 1500])
@pytest.mark.parametrize("vector_split", [1, 2])
@pytest.mark.parametrize("host_hz", [40e6, 4e6])
def test_cards_never_run_ahead_of_the_stop_clock(interval, vector_split, host_hz):
    timing = Timing(host_hz=host_hz, dma=True)
    rack = RackConfig(2, 1024, timing=timing, overlap=True, vector_split=vector_split)
    settings = Settings((3, 3), 30, rack=rack)
    assert_same_state_at_any_clock(settings, make_random_vectors(5, 20), interval)


def test_stop_between_partial_sums_leaves_the_same_winners():
    rack = RackConfig(5, 400, Timing(host_hz=1e10, wait_cycles=3), vector_split=5)
    settings = Settings((2, 2), 3, rack=rack)
    assert_same_state_at_any_clock(settings, make_random_vectors(2, 10), 5)
