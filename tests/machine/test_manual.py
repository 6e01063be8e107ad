"""Runs the formulas in docs/machine.md against the engines, and checks its tables."""

import re
from dataclasses import asdict, replace
from itertools import groupby

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT
from support.racks import training_runs

from neuralrack import RackConfig, Timing
from neuralrack.host.controller.controller import Controller
from neuralrack.host.reports.formatting import format_duration
from neuralrack.host.settings import Settings
from neuralrack.machine import card
from neuralrack.machine.card import BUS_REGISTER_COUNT, Register
from neuralrack.machine.counters import COUNTERS

PAGE = (ROOT / "docs" / "machine.md").read_text("utf-8")


@pytest.fixture(scope="module")
def presentation_clocks():
    names = {}
    exec(re.search(r"```python\n(from math.*?)```", PAGE, re.DOTALL)[1], names)
    return names["presentation_clocks"]


def count_page_runs(run, index, winner):
    lattice, partition = run.settings.resolve().geometry, run.job.partition
    batch = run.schedule.build_batch(index, index + 1, lattice.compute_distances_from(winner))
    counts = [0] * partition.page_count
    for (page, _, gain), _ in groupby(
        (neuron // partition.page_neurons, neuron // lattice.shape[-1], gain)
        for neuron, gain in enumerate(batch.gains[batch.steps[0]].tolist())
    ):
        counts[page] += gain != 0
    return counts


@hypothesis.settings(max_examples=70)
@given(training_runs(), st.sampled_from(["clocked", "fast"]))
def test_formula_matches_the_counters_of_each_presentation(presentation_clocks, case, engine):
    settings, vectors = case
    run = Controller(replace(settings, engine=engine), vectors)
    job = run.job.partition.neuron_count, vectors.values.shape[1], vectors.present is not None
    for index in range(min(settings.passes, 3)):
        before = run.stats
        (winner,) = run.present(1)
        deltas = {name: count - before[name] for name, count in run.stats.items()}
        clocks = presentation_clocks(settings, *job, count_page_runs(run, index, winner))
        assert clocks == {phase: deltas[f"{phase}_cycles"] for phase in clocks}
        assert sum(clocks.values()) == deltas["cycles"]


@pytest.mark.parametrize(
    ("flags", "timing"),
    [
        ("", Timing()),
        ("--bus-bits 16 --wait-cycles 2 --clock-hz 1e7", Timing(1e7, bus_bits=16, wait_cycles=2)),
        (
            "--bus-bits 32 --host-bits 32 --dma --arbitration wired-and",
            Timing(bus_bits=32, host_bits=32, dma=True, arbitration="wired-and"),
        ),
    ],
)
@pytest.mark.parametrize(("order", "runs"), [(16, [32]), (2048, [4, 5, 5, 4, 4, 5, 5, 4, 2])])
def test_formula_matches_the_bus_command(cli, presentation_clocks, flags, timing, order, runs):
    # A radius that covers the array makes each row a run, or two where a page ends in it.
    flags += " --radius 99 --paging naive --json"
    bus = cli("bus", f"32x32x{order}", *flags.split()).json
    clocks = presentation_clocks(Settings(rack=RackConfig(timing=timing)), 1024, order, False, runs)
    assert bus["phase_cycles"] == clocks
    assert bus["presentations_per_second"] == pytest.approx(timing.clock_hz / sum(clocks.values()))


@pytest.mark.parametrize(
    ("neurons", "k", "cards"), [(256, 2, 30), (400, 16, 7), (65_535, 257, 4096)]
)
def test_short_formula_equals_the_general_formula(presentation_clocks, neurons, k, cards):
    line = re.search(r"```text\n(\d.*)\n", PAGE)[1]
    values = {"k": k, "cards": cards, "slots": -(-neurons // cards), "runs": 5}
    short = eval(re.sub(r"(?<=\w) (?=[\w(])", " * ", line), values)
    long = presentation_clocks(Settings(rack=RackConfig(cards)), neurons, k, False, [5])
    assert short == sum(long.values())


def test_tables_list_every_register_counter_and_timing_default():
    for register in list(Register)[:BUS_REGISTER_COUNT]:
        assert f"| {register.value} | `{register.name}` |" in PAGE
        assert f"{register.value:2}  {register.name} " in card.__doc__
    for counter in COUNTERS:
        assert f"`{counter}`" in PAGE.partition("## Counters")[2]
    for field, default in asdict(Timing()).items():
        documented = re.search(rf"\| `{field}` \| (\S+) \|", PAGE)[1]
        assert documented == str(default).lower() or float(documented) == default


def test_partitioning_figures_are_current(cli):
    def run_plan(*arguments):
        return cli("plan", *arguments, "--json").json["ways"][0]

    policies = re.findall(r"^\| `(\w+)` \| ([\d.]+ m?s) \| ([\d.]+ days) \|$", PAGE, re.MULTILINE)
    options = re.findall(r"^\| `(--.*)` \| ([\d.]+ ms) \|$", PAGE, re.MULTILINE)
    assert (len(policies), len(options)) == (4, 7)
    for policy, presentation, run in policies:
        small, large = (run_plan(f"32x32x{order}", "--paging", policy) for order in (235, 2048))
        assert format_duration(small["seconds_per_presentation"]) == presentation
        assert format_duration(large["run_seconds"]) == run
    for flags, presentation in options:
        plan = run_plan("32x32x234", *flags.split())
        assert format_duration(plan["seconds_per_presentation"]) == presentation
