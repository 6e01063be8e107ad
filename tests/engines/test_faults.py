"""Dead cards, stuck bits and bus errors."""

from dataclasses import replace

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from support.racks import training_runs

from neuralrack import InputError, RackConfig, Timing
from neuralrack.host.controller.controller import Controller
from neuralrack.host.instruments import Faults, Rack
from neuralrack.host.io.run_file import load_run
from neuralrack.host.settings import Settings
from neuralrack.host.studies import faults as study
from neuralrack.host.studies.context import StudyContext
from neuralrack.host.sweeps.workers import Workers
from neuralrack.machine.job import Vectors

X = np.random.default_rng(0).integers(0, 256, (60, 6), np.uint8)


@pytest.mark.parametrize("arbitration", ["poll", "wired-and"])
@pytest.mark.parametrize("dead_card", [0, 3])
def test_dead_card_never_wins_and_reads_as_ones(dead_card, arbitration):
    rack = RackConfig(4, timing=Timing(arbitration=arbitration))
    run = Controller(
        Settings((4, 4), 60, shuffle=False, rack=rack, faults=Faults([dead_card])), Vectors(X)
    )
    is_dead = np.arange(16) // 4 == dead_card
    for vector in X.astype(int):
        distances = np.abs(vector - run.take_snapshot().weights).sum(axis=1)
        assert run.present(1) == np.where(is_dead, np.inf, distances).argmin()
    assert_array_equal((run.finish() == 255).all(axis=1), is_dead)


def test_stuck_bits_override_bus_writes_at_the_requested_rate():
    rack = Rack(RackConfig(2), faults=Faults(stuck_bit_rate=0.01))
    flipped_bits = []
    for level in (0, 255):
        rack.write("address", 0)
        rack.send(np.full(32768, level))
        flipped_bits.append(np.unpackbits(rack.memory(1, 0, 32768) ^ level))
        assert flipped_bits[-1].mean() == pytest.approx(0.005, rel=0.1)
    assert not (flipped_bits[0] & flipped_bits[1]).any()
    assert (rack.memory(0, 0, 32768) != rack.memory(1, 0, 32768)).any()


def test_stuck_bits_override_microcode_writes():
    run = Controller(Settings((8, 8), 200, faults=Faults(stuck_bit_rate=0.2)), Vectors(X))
    before = run.engine.get_cards().memory.copy()
    run.finish()
    memory, faults = run.engine.get_cards().memory, run.engine.get_cards().faults
    assert ((memory != before) & (faults.stuck_mask != 0)).sum() > 100
    assert_array_equal(memory & faults.stuck_mask, faults.stuck_levels)


def test_bus_errors_occur_at_the_requested_rate_and_are_counted():
    rack = Rack(RackConfig(2), faults=Faults(bus_error_rate=0.01))
    rack.send(np.zeros(30_000, int))
    received = rack.memory(0, 0, 30_000)
    assert np.unpackbits(received).mean() == pytest.approx(0.01, rel=0.1)
    assert rack.counters["corrupted_bus_words"] == np.count_nonzero(received)
    assert_array_equal(received, rack.memory(1, 0, 30_000))


def test_corrupted_winner_drops_the_presentation():
    run = Controller(Settings((3, 3), 500, faults=Faults(bus_error_rate=0.02)), Vectors(X))
    winners = run.present(500)
    assert 0 < (winners == -1).sum() == run.stats["lost_presentations"]
    assert run.stats["page_updates"] == (winners >= 0).sum()


@pytest.mark.parametrize("faults", [Faults(["random"] * 3), Faults((), 0.01), Faults((), 0, 0.01)])
def test_seed_determines_fault_locations(faults):
    first, repeated, other = (
        Controller(Settings((8, 8), 50, faults=replace(faults, seed=seed)), Vectors(X)).finish()
        for seed in (None, 0, 1)
    )
    assert_array_equal(first, repeated)
    assert (first != other).any()


@hypothesis.settings(max_examples=40)
@given(training_runs())
def test_run_with_high_fault_rates_completes_and_resumes_exactly(run):
    settings, vectors = run
    settings = replace(settings, faults=Faults(["random"][: settings.rack.cards - 1], 0.05, 0.1))
    settings.rack = replace(settings.rack, card_bytes=min(settings.rack.card_bytes, 1024))
    uninterrupted, first = Controller(settings, vectors), Controller(settings, vectors)
    first.present(settings.passes // 2)
    resumed = Controller(settings, vectors, resume=first.take_snapshot())
    assert_array_equal(resumed.finish(), uninterrupted.finish())
    assert resumed.stats == uninterrupted.stats
    for name, array in uninterrupted.engine.capture_image().items():
        assert np.array_equal(resumed.engine.capture_image()[name], array)


def test_a_run_file_records_its_faults(cli):
    np.save("x.npy", X)
    flags = ("--dead-card", 2, "--dead-card", "random", "--stuck-bit-rate", 0.001, "--seed", 5)
    outcome = cli("train", "x.npy", "--passes", 50, *flags, "--out", "run.npz")
    run = load_run("run.npz")
    faults = run.settings.faults
    assert (len(faults.dead_cards), faults.stuck_bit_rate, faults.seed) == (2, 0.001, 5)
    assert "dead card 2" in outcome.out


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        (Faults([30]), "a dead card must be a whole number from 0 to 29"),
        (Faults(3), "dead_cards must be a list"),
        (Faults(["random"] * 30), "leave no working card"),
        (Faults(stuck_bit_rate=2), "stuck_bit_rate must be a number from 0 to 1"),
        (Faults(bus_error_rate=float("nan")), "bus_error_rate must be"),
        ({"dead": 1}, "faults must be a Faults"),
    ],
)
def test_invalid_faults_raise_input_error(faults, message):
    with pytest.raises(InputError, match=message):
        Settings(faults=faults).resolve()


def test_fault_study_reports_higher_quantisation_error():
    result = study.run_study(StudyContext(seed_count=2, passes=1500, workers=Workers(1)))
    table = [row for row in result.values["tables"]["faults"] if row["data"] == "square"]
    errors = {(r["fault"], r["level"]): r["quantisation_error"]["median"] for r in table}
    assert min(errors["dead_cards", 10], errors["bus_error_rate", 0.01]) > errors["none", 0]
