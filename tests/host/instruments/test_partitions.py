"""The monitor and traces under each partitioning choice."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from neuralrack import RackConfig
from neuralrack.host import RackSOM
from neuralrack.host.instruments import Monitor
from neuralrack.host.instruments.shell import Shell
from neuralrack.host.instruments.signals import compute_signals

TABLE = np.random.default_rng(0).random((50, 12))


def get_parameters(search_batch=1, **keys):
    rack = RackConfig(**{"cards": 4, "card_bytes": 256} | keys)
    return {"shape": (5, 5), "passes": 20, "rack": rack, "search_batch": search_batch}


@pytest.mark.parametrize(
    "keys",
    [
        {"paging": "host", "overlap": True},
        {"paging": "window", "paging_window": 4},
        {"vector_split": 2, "placement": "interleaved"},
        {"paging": "naive", "search_batch": 4},
    ],
)
def test_goto_and_stepping_reach_the_state_of_a_plain_run(keys):
    parameters = get_parameters(**keys)
    som = RackSOM(**parameters).fit(TABLE)
    stepped, jumped = Monitor(TABLE, **parameters), Monitor(TABLE, **parameters)
    stepped.step_presentations(10)
    jumped.goto(10)
    assert jumped.clock == stepped.clock
    stepped.break_at("gains")
    assert stepped.run().reason == "breakpoint"
    stepped.watch(0, "best", 1)  # keeps the analyser attached, so each clock is run separately
    stepped.delete(1)
    for monitor in (stepped, jumped):
        assert monitor.run().reason == "end"
        assert monitor.counters == {name: som.stats_[name] for name in monitor.counters}
        assert_array_equal(monitor.weights, som.weights_)


@pytest.mark.parametrize("overlap", [False, True])
def test_bus_carries_the_next_vector_while_busy_only_with_overlap(overlap):
    monitor = Monitor(TABLE, **get_parameters(cards=1, card_bytes=2048, overlap=overlap))
    chunks = []
    with monitor.record_events([], lambda events, _: chunks.append(events)):
        monitor.step_presentations(2)
    signals = compute_signals(np.concatenate(chunks), monitor.job.rack)
    word_count = (signals["WRITE"].levels & signals["BUSY"].levels).sum()
    assert word_count == overlap * 2 * (2 + 12)  # ADDRESS and the vector, twice


def test_monitor_names_the_part_that_a_word_selects():
    shell = Shell(Monitor(TABLE, **get_parameters(card_bytes=1024, vector_split=2)))
    shell.execute_command("goto presentation 1")
    assert "write ADDRESS, all cards" in shell.execute_command("step word").text
    assert "write DATA, part 0 cards" in shell.execute_command("step 2 words").text
    assert shell.execute_command("step 6 words").value["bus"]["card"] == "part 1"


def test_overlapping_words_reach_a_running_routine_after_a_poke():
    parameters = get_parameters(cards=1, card_bytes=2048, overlap=True)
    continued, stepped = Monitor(TABLE, **parameters), Monitor(TABLE, **parameters)
    for monitor in (continued, stepped):
        monitor.break_at("update")
        monitor.run()
        monitor.delete()
        monitor.step_words(2)  # ADDRESS, for the next vector
        monitor.poke(0, "address", 24 * 12)  # the last neuron, which the update has yet to visit
        monitor.poke(0, monitor.registers(0)["GAINS_AT"] + 2 * 24, 1)
    stepped.watch(0, "wrap")  # never triggers
    for monitor in (continued, stepped):
        monitor.step_presentations()
    assert_array_equal(continued.weights, stepped.weights)
