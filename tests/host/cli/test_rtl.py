from pathlib import Path

import pytest

from neuralrack.machine.microcode import Operation
from neuralrack.rtl import datapath, design

VERIFY = [
    *("rtl", "verify", "table.csv", "--preset", "paper", "--shape", 3, "--passes", 1),
    *("--cards", 2, "--card-bytes", 64, "--host-hz", 1e10, "--simulator", "amaranth"),
]


@pytest.fixture(autouse=True)
def _table(cli):
    Path("table.csv").write_text("size,mass\n1.5,12\n2.5,34\n3.5,9\n")


def test_verify_covers_every_clock_of_the_training_run(cli):
    result = cli(*VERIFY, "--json").json
    trained = cli("train", *VERIFY[2:-2], "--json").json
    assert (result["cycles"], result["mismatches"]) == (trained["cycles"], 0)


def test_broken_datapath_fails_verification(cli, monkeypatch):
    monkeypatch.setitem(datapath.OPERATIONS, Operation.ADD, lambda left, right: left + right + 1)
    outcome = cli(*VERIFY)
    assert outcome.status == 1
    assert outcome.out.startswith("First mismatch at clock ")
    assert "SUM of card 0" in outcome.out


def test_faults_are_refused(cli):
    assert "does not implement faults" in cli(*VERIFY, "--dead-card", 1).error


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (["--placement", "interleaved"], "placement='interleaved'"),
        (["--vector-split", 2], "vector_split=2"),
        (["--overlap"], "overlap=True"),
        (["--sparse-update"], "sparse_update=True"),
    ],
)
def test_other_rack_options_are_refused_by_name(cli, flags, name):
    for line in (VERIFY, ["rtl", "synthesise"]):
        assert f"does not implement {name}" in cli(*line, *flags).error


def test_card_larger_than_the_block_ram_is_refused(cli):
    assert "LFE5U-25F has 114,688 bytes" in cli("rtl", "synthesise", "--card-bytes", 2**17).error


@pytest.mark.parametrize("line", [VERIFY, ["rtl", "generate"], ["rtl", "synthesise"]])
def test_missing_extra_gives_the_install_command(cli, monkeypatch, line):
    monkeypatch.setattr(design, "find_spec", lambda name: None)
    assert "pip install 'neuralrack[rtl]'" in cli(*line).error
