"""Placement, vector split, overlap, paging policies and stale winners, in every combination."""

from dataclasses import asdict, replace

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import ROOT
from support.racks import assert_models_agree, make_random_vectors, partitioned_runs

from neuralrack import InputError, RackConfig, Timing
from neuralrack.host import RackSOM
from neuralrack.host.controller.controller import Controller
from neuralrack.host.controller.workload import Workload
from neuralrack.host.planning.design import Design
from neuralrack.host.racks import rack_from_record
from neuralrack.host.settings import Settings
from neuralrack.machine.counters import bound_presentation_cycles
from neuralrack.machine.faults import Faults


@hypothesis.settings(max_examples=200)
@given(partitioned_runs())
def test_models_agree(run):
    assert_models_agree(*run)


@hypothesis.settings(max_examples=100)
@given(partitioned_runs())
def test_design_prices_real_winners_exactly(run):
    settings, vectors = run
    controller = Controller(settings, vectors)
    loaded, winners = controller.stats, controller.present(settings.passes)
    workload = Workload.from_winners(controller.settings, np.arange(settings.passes), winners)
    masked = vectors.present is not None
    design = Design(controller.settings, vectors.values.shape[1], masked, workload)
    expected = {name: controller.stats[name] - loaded[name] for name in design.counters}
    assert design.counters == expected
    batch_count = -(-settings.passes // settings.search_batch)
    assert expected["cycles"] <= batch_count * bound_presentation_cycles(controller.job)


@hypothesis.settings(max_examples=60)
@given(partitioned_runs(), st.integers(0, 23), st.permutations(["fast", "clocked"]))
def test_resumed_run_equals_uninterrupted_run(run, stop_index, engines):
    first, second = (replace(run[0], engine=engine) for engine in engines)
    uninterrupted, interrupted = Controller(first, run[1]), Controller(first, run[1])
    interrupted.present(min(stop_index, first.passes - 1))
    resumed = Controller(second, run[1], resume=interrupted.take_snapshot())
    assert_array_equal(resumed.finish(), uninterrupted.finish())
    assert resumed.stats == uninterrupted.stats


@pytest.mark.parametrize("rule", ["sign", "proportional"])
def test_stale_winners_agree_on_a_map_with_look_ahead(rule):
    settings = Settings((32, 32), 60, rule, search_batch=11)
    run = assert_models_agree(settings, make_random_vectors(30, 64))
    exact = Controller(replace(settings, search_batch=1), make_random_vectors(30, 64))
    assert not np.array_equal(run.finish(), exact.finish())


def test_auto_meets_the_targets_on_the_papers_rack():
    overflowing, large = (Design.of(Settings((32, 32)), order) for order in (235, 2048))
    assert (overflowing.job.partition.policy, large.job.partition.policy) == ("host", "window")
    assert overflowing.seconds <= 0.035
    assert large.run_seconds <= 3 * 86_400
    assert (overflowing.host_memory_bytes, large.host_memory_bytes >> 20) == (4 * 235, 2)


@pytest.mark.parametrize(("order", "cards"), [(30, 4), (17, 7), (64, 1)])
def test_auto_is_the_fastest_policy(order, cards):
    design = Design.of(Settings((12, 12), 300, rack=RackConfig(cards, 1024)), order)
    others = [design.on(paging=paging) for paging in ("naive", "neighbourhood", "host")]
    others += [design.on(paging="window", paging_window=window) for window in range(1, 60, 3)]
    assert design.seconds <= 1.03 * min(other.seconds for other in others)


def test_sparse_updates_visit_fewer_slots():
    design = Design.of(Settings((32, 32), 100, radius=2, rack=RackConfig(32)), 16)
    slot_cycles = 2 + 3 * 16
    assert design.phase_cycles["update"] == 21 + 32 * slot_cycles
    for keys in ({"placement": "interleaved"}, {"sparse_update": True}):  # 5 rows, or 5 columns
        assert 3 * slot_cycles <= design.on(**keys).phase_cycles["update"] - 42 <= 5 * slot_cycles


def test_vector_split_holds_a_neuron_larger_than_a_card():
    settings = Settings((2, 2), 3, rack=RackConfig(8, 256, vector_split=2))
    assert assert_models_agree(settings, make_random_vectors(3, 101)).stats["pages"] == 1


def test_each_overlapping_word_stalls_the_cards_for_one_clock():
    design = Design.of(Settings((8, 8), 10, rack=RackConfig(1)), 50)
    hidden_cycles = Timing().presentation_host_cycles + 2 * 21 + 50 * (21 - 1)
    overlapped = design.on(overlap=True)
    assert overlapped.get_mean_count("overlap_cycles") == hidden_cycles
    assert overlapped.phase_cycles["update"] == design.phase_cycles["update"] - hidden_cycles


_FIRMWARE, _FAULTS = {"firmware": ROOT / "firmware" / "chebyshev.mc"}, {"faults": Faults((1,))}


@pytest.mark.parametrize(
    ("keys", "settings", "message"),
    [
        ({"paging": "window", "placement": "interleaved"}, {}, "'window' .* 'interleaved'"),
        ({"paging": "neighbourhood"}, {"search_batch": 2}, "'neighbourhood' .* search_batch"),
        ({"paging": "host"}, _FIRMWARE, "'host' .* custom firmware"),
        ({"vector_split": 2}, _FIRMWARE, "vector_split .* custom firmware"),
        ({"overlap": True}, _FAULTS, "overlap .* faults"),
        ({"vector_split": 31}, {}, "vector_split must be"),
        ({"overlap": 1}, {}, "overlap must be true or false"),
    ],
)
def test_unsupported_combination_is_refused_by_name(keys, settings, message):
    with pytest.raises(InputError, match=message):
        Controller(Settings((2,), rack=RackConfig(**keys), **settings), make_random_vectors(2, 2))


@pytest.mark.parametrize("settings", [_FIRMWARE, _FAULTS])
def test_auto_is_naive_where_the_policy_could_change_the_weights(settings):
    run = Controller(Settings(rack=RackConfig(2, 64), **settings), make_random_vectors(2, 2))
    assert run.job.partition.policy == "naive"


@pytest.mark.parametrize("keys", [{"paging": "window"}, {"paging": "host", "overlap": True}])
def test_partial_fit_does_not_depend_on_prepared_work(keys):
    table, rack = np.random.default_rng(0).random((33, 6)), RackConfig(2, 96, **keys)
    weights = []
    for som in (RackSOM((4, 4), 25), RackSOM((4, 4), 25, rack=rack, engine="clocked")):
        weights.append([som.partial_fit(rows).weights_ for rows in np.split(table, 3)])
    assert_array_equal(*weights)


def test_partial_fit_refuses_stale_winners():
    with pytest.raises(InputError, match=r"partial_fit .* search_batch"):
        RackSOM((2,), search_batch=2).partial_fit(np.eye(3))


def test_rack_stored_without_the_new_keys_has_naive_paging():
    record = {"cards": 2, "card_bytes": 64, "timing": asdict(Timing())}
    assert rack_from_record(record) == RackConfig(2, 64, paging="naive")
