"""The RTL equals the clocked engine in every clock, in Amaranth's simulator."""

from dataclasses import replace
from importlib.resources import files

import pytest
from support.rtl import (
    assert_no_mismatch,
    make_monitor,
    make_rack,
    make_random_monitor,
)

from neuralrack.host.instruments.lockstep import get_design, record_run
from neuralrack.machine.microcode import Operand, Operation
from neuralrack.rtl import simulation

RANDOM_SEEDS = range(4)
GUARDED = {"rule": "proportional", "guard_bits": 4}
# Together these run every routine of every file in firmware/.
SHIPPED_RUNS = {
    "sign, wait states": {"rack": make_rack(wait_cycles=1), "passes": 1},
    "guarded sign, masked": {"guard_bits": 1, "masked": True, "order": 9, "passes": 1},
    "proportional, euclidean, wired-and": {
        "rack": make_rack(cards=3, arbitration="wired-and", bus_bits=16),
        "shape": (2,),
        "rule": "proportional",
        "search": "euclidean",
    },
    "guarded proportional, no differences": {
        "rack": make_rack(difference_memory=False),
        "search": "euclidean",
        "masked": True,
        **GUARDED,
    },
    "truncating": {"rule": "proportional", "rounding": "truncate", "passes": 1},
    "guarded truncating": {"rounding": "truncate", "passes": 1, **GUARDED},
    "chebyshev": {"firmware": files("neuralrack.firmware") / "chebyshev.mc", "passes": 1},
}


@pytest.mark.parametrize("name", SHIPPED_RUNS)
def test_shipped_firmware_has_no_mismatch(name):
    assert_no_mismatch(make_monitor(**SHIPPED_RUNS[name]))


@pytest.mark.parametrize("paging", ["naive", "neighbourhood", "window", "host"])
def test_paging_policy_has_no_mismatch(paging):
    monitor = make_monitor(replace(make_rack(card_bytes=16), paging=paging), order=2, shape=(3,))
    assert monitor.job.partition.page_count > 1
    assert_no_mismatch(monitor)


@pytest.mark.parametrize("seed", RANDOM_SEEDS)
def test_random_rom_has_no_mismatch(seed):
    assert_no_mismatch(make_random_monitor(seed))


def test_random_roms_use_every_operation_and_operand():
    roms = [make_random_monitor(seed).job.rom for seed in RANDOM_SEEDS]
    assert {word.operation for rom in roms for word in rom.words} == set(Operation)
    assert set().union(*(rom.operands for rom in roms)) >= set(Operand)


def test_final_memory_is_compared():
    monitor = make_monitor(passes=1)
    recording = record_run(monitor)

    def get_corrupted_memory():
        memory = recording.get_memory().copy()
        memory[1, 127] = 9
        return memory

    corrupted = recording._replace(get_memory=get_corrupted_memory)
    mismatch = simulation.simulate(get_design(monitor), corrupted).mismatch
    assert mismatch == (monitor.clock, "memory[127]", 1, 9, 0)
