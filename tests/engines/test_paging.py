"""Paging changes the clock counts, but not the trained weights."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.racks import assert_models_agree, make_random_vectors

from neuralrack import RackConfig
from neuralrack.host.controller.controller import Controller
from neuralrack.host.racks import PRESETS
from neuralrack.host.settings import Settings


def test_papers_example_gives_the_same_weights_on_three_racks():
    runs = [
        Controller(Settings((32, 32), 300, rack=PRESETS[name]), make_random_vectors(20, 2048))
        for name in ("paper", "256-cards", "large-cards")
    ]
    paged, *resident = (run.finish() for run in runs)
    for weights in resident:
        assert_array_equal(weights, paged)
    assert [run.stats["pages"] for run in runs] == [9, 1, 1]
    assert [run.stats["paging_cycles"] > 0 for run in runs] == [True, False, False]
    assert runs[0].stats["cycles"] > runs[2].stats["cycles"] > runs[1].stats["cycles"]


@pytest.mark.parametrize("name", ["paper", "256-cards", "large-cards"])
def test_models_agree_on_the_papers_example(name):
    assert_models_agree(
        Settings((32, 32), 2, rack=PRESETS[name]), make_random_vectors(3, 2048), batch_sizes=()
    )


@pytest.mark.parametrize("rule", ["sign", "proportional"])
def test_paged_run_equals_resident_run(rule):
    resident = Settings((5, 7), 1000, rule)
    paged = assert_models_agree(
        replace(resident, rack=RackConfig(3, 80)), make_random_vectors(50, 5)
    )
    assert paged.stats["pages"] == 3
    assert_array_equal(paged.finish(), Controller(resident, make_random_vectors(50, 5)).finish())


def test_models_agree_on_the_maximum_card_count():
    run = assert_models_agree(
        Settings((70, 70), 3, rack=RackConfig(4096, 16)), make_random_vectors(3, 1)
    )
    assert run.stats["pages"] == 2


def test_paging_prints_a_one_line_notice(cli):
    np.save("x.npy", make_random_vectors(20, 16).values)
    train = ("train", "x.npy", "--passes", 50, "--json")
    cli(*train)  # on a cold cache, the first run also prints a notice about compilation
    paged, resident = cli(*train, "--card-bytes", 256), cli(*train)
    assert (paged.err.count("\n"), resident.err) == (1, "")
    assert "4 pages" in paged.err
    assert paged.json["weights_sha256"] == resident.json["weights_sha256"]
