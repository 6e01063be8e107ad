"""The `plan` and `bus` commands, and their costs compared with real runs."""

import re
import subprocess
import sys
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from matplotlib.image import imread
from support import ROOT
from support.racks import training_runs

from neuralrack import RackConfig, Timing
from neuralrack.host import RackSOM
from neuralrack.host.cli.options.planning import format_rack_flags
from neuralrack.host.controller.controller import Controller
from neuralrack.host.controller.workload import Workload
from neuralrack.host.planning.choices import find_fastest_card_count
from neuralrack.host.planning.design import Design
from neuralrack.host.planning.plots import draw_rack, draw_throughput
from neuralrack.host.reports.formatting import format_duration
from neuralrack.host.settings import Settings


@hypothesis.settings(max_examples=60)
@given(training_runs())
def test_cost_with_real_winners_equals_the_counters(run):
    settings, vectors = run
    controller = Controller(settings, vectors)
    loaded = controller.stats
    winners = controller.present(settings.passes)
    workload = Workload.from_winners(controller.settings, np.arange(settings.passes), winners)
    job_fields = (controller.settings, vectors.values.shape[1], vectors.present is not None)
    design = Design(*job_fields, workload)
    assert design.counters["presentations"] == settings.passes
    assert design.counters == {
        name: controller.stats[name] - loaded[name] for name in design.counters
    }
    controller.finish()
    assert design.run_seconds == pytest.approx(controller.stats["rack_seconds"], rel=1e-12)


@pytest.mark.parametrize("rack", [RackConfig(), RackConfig(4, 256)])
def test_uniform_winners_predict_a_real_run(rack):
    som = RackSOM(rack=rack, preset="paper").fit(np.random.default_rng(0).random((2000, 2)))
    design = Design.of(Settings(rack=rack), 2)
    assert design.run_seconds == pytest.approx(som.stats_["rack_seconds"], rel=0.05)


def test_papers_example_exceeds_the_published_rack(cli):
    plan = cli("plan", "32x32x2048", "--json").json
    assert not plan["fits"]
    assert (plan["weight_bytes"], plan["capacity_bytes"]) == (2 << 20, 240 << 10)
    assert (plan["max_order"], plan["pages"], plan["cards_needed"]) == (234, 9, 256)
    assert (plan["card_neurons"], plan["idle_bytes"]) == ([4] * 30, 0)
    ways = [(way["cards"], way["card_bytes"], way["pages"]) for way in plan["ways"]]
    assert ways == [(30, 32_768, 9), (256, 32_768, 1), (30, 524_288, 1), (86, 32_768, 1)]
    assert "the paper's own example" in cli("plan", "32x32x2048").out
    assert "the paper's" not in cli("plan", "32x32x2048", "--cards", 256).out


@pytest.mark.parametrize(
    "job", ["32x32x235", "4x4x10000", "7x11x3000 --missing", "200x200x1", "200x200x8000 --cards 2"]
)
def test_proposed_racks_are_minimal(cli, job):
    def run_plan(*flags):
        return cli("plan", *job.split(), "--passes", 5, "--json", *flags).json

    first = run_plan()
    ways = [way for way in first["ways"] if way["way"] != "paged"]
    assert ways
    for way in ways:
        cards, size = way["cards"], way["card_bytes"]
        flags = format_rack_flags(way["keys"]).split()
        proposed = run_plan(*flags)
        assert proposed["fits"]
        assert proposed["cycles_per_presentation"] == way["cycles_per_presentation"]
        if "cards" in way["keys"]:
            assert not run_plan(*flags, "--cards", cards - 1)["fits"]
        if "larger" in way["way"]:
            assert not run_plan("--cards", cards, "--card-bytes", size // 2)["fits"]


def test_capacity_table_in_the_manual_is_current(cli):
    page = (ROOT / "docs" / "partitioning.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\d+x.*?)` \|(.*)\|$", page, re.MULTILINE)
    assert len(rows) > 5
    for job, cells in rows:
        plan = cli("plan", *job.split(), "--json").json
        counts = [
            f"{plan[key]:,}" for key in ("weight_bytes", "max_order", "cards_needed", "pages")
        ]
        expected = [*counts, format_duration(plan["seconds_per_presentation"])]
        assert [cell.strip() for cell in cells.split("|")] == expected, job


@pytest.mark.parametrize(("order", "policy"), [(235, "host"), (2048, "window")])
def test_plan_compares_the_paging_policies(cli, order, policy):
    plan = cli("plan", f"32x32x{order}", "--json").json
    seconds = {way["way"]: way["seconds_per_presentation"] for way in plan["paging_policies"]}
    assert list(seconds) == ["naive", "neighbourhood", "window", "host"]
    assert plan["paging"] == policy
    assert plan["seconds_per_presentation"] == seconds[policy] == min(seconds.values())


@pytest.mark.parametrize("command", ["plan", "bus"])
def test_host_memory_beyond_64_kb_gives_a_notice(cli, command):
    job = (command, "32x32x235", "--passes", 50)
    assert "64 KB" not in cli(*job).out
    assert (
        "235 KiB of memory for this, more than a Z80's 64 KB" in cli(*job, "--paging", "naive").out
    )
    assert cli(*job, "--paging", "naive", "--json").json["host_memory_bytes"] == 32 * 32 * 235


@pytest.mark.parametrize("command", ["plan", "bus", "explore --max-cards 1"])
def test_output_separates_measured_assumed_and_overridden_timing(cli, command):
    Path("rack.toml").write_text("run_host_cycles = 5\ndma_setup_host_cycles = 5")
    default, custom = (
        " ".join(cli(*command.split(), "2x2x2", "--passes", 5, *flags).out.split())
        for flags in ([], ["--rack", "rack.toml"])
    )
    assert "arbitration are assumed. The host's other costs are measured on our Z80" in default
    assert "are assumed. This rack sets its own run_host_cycles. The host's other" in custom


def test_stale_winners_are_listed_apart_from_the_exact_ways(cli):
    plan = cli("plan", "32x32x2048", "--json").json
    assert all("search_batch" not in way["keys"] for way in plan["ways"] + plan["paging_policies"])
    assert plan["stale_winners"]["run_seconds"] < plan["ways"][0]["run_seconds"]
    assert "the weights differ" in cli("plan", "4x4x4", "--search-batch", 8).out


def test_design_builds_no_stencil():
    design = Design.of(Settings((4,) * 6, 1, toroidal=True), 1)
    assert design.job.stencil.rings.size == 1


def test_uneven_partition_is_reported_for_each_card(cli):
    plan = cli("plan", "20x20", "--order", 16, "--json").json
    assert plan["card_weight_bytes"] == [14 * 16] * 10 + [13 * 16] * 20
    assert (plan["fits"], plan["idle_bytes"], plan["max_order"]) == (True, 245_760 - 6400, 585)
    assert "cards 10-29" in cli("plan", "20x20x16").out


def test_settings_affect_the_memory_map_and_the_clocks(cli):
    def run_plan(*flags):
        return cli("plan", "20x20x1", "--json", *flags).json

    assert run_plan("--gain-bits", 8)["capacity_neurons"] == 30 * 8191
    assert run_plan()["capacity_neurons"] == 30 * 4095
    plain = run_plan()["cycles_per_presentation"]
    for flags in ("--missing", "--rule proportional", "--search euclidean", "--toroidal"):
        assert run_plan(*flags.split())["cycles_per_presentation"] > plain
    guarded = cli("plan", "32x32x2048", "--guard-bits", 4, "--json").json
    assert (guarded["weight_bytes"], guarded["cards_needed"]) == (4 << 20, 512)
    assert (guarded["max_order"], guarded["card_weight_bytes"][0]) == (117, 8192)


@pytest.mark.parametrize(("passes", "every"), [(20_000, 10), (20_000, 7), (10**9, 2), (30, 10)])
def test_sample_inhibits_as_often_as_the_schedule(passes, every):
    # On this ring an inhibiting presentation updates all 5 neurons, and any other updates 1.
    ring = {"toroidal": True, "radius": 0, "inhibition": 0.1, "inhibition_radius": 2}
    workload = Design.of(Settings((5,), passes, inhibit_every=every, **ring), 1).workload
    updated = workload.updated_neurons / workload.presentation_count
    assert updated == pytest.approx(1 + 4 / every, rel=0.005)


def test_bus_figures_are_consistent(cli):
    bus = cli("bus", "20x20x16", "--json").json
    assert sum(bus["phase_cycles"].values()) == pytest.approx(bus["cycles_per_presentation"])
    assert bus["presentations_per_second"] == pytest.approx(4e6 / bus["cycles_per_presentation"])
    assert bus["utilisation"] == pytest.approx(bus["bytes_per_second"] * 4 / 4e6)
    design = Design.of(Settings(), 16)
    changed_keys = {key for change in bus["changes"] for key in change["keys"]}
    assert changed_keys >= {"cards", "dma", "placement", "overlap", "vector_split", "sparse_update"}
    for change in bus["changes"]:
        rack = design.on(**change["keys"])
        assert 1 / rack.seconds == pytest.approx(
            change["speedup"] * bus["presentations_per_second"]
        )


@pytest.mark.parametrize("dma", [False, True])
def test_word_is_no_wider_than_the_host_or_the_bus(dma):
    design = Design.of(Settings((4, 4), 5), 64).on(dma=dma)
    assert design.on(bus_bits=32).counters == design.on(host_bits=32).counters == design.counters
    assert design.on(bus_bits=32, host_bits=32).seconds < design.seconds


def test_advice_widens_the_narrower_of_host_and_bus(cli):
    changes = cli("bus", "4x4x64", "--bus-bits", 16, "--json").json["changes"]
    widths = [c["keys"] for c in changes if c["keys"].keys() & {"host_bits", "bus_bits"}]
    assert widths == [{"host_bits": 32, "bus_bits": 32}, {"host_bits": 16}]


@pytest.mark.parametrize("command", ["plan", "bus"])
def test_custom_firmware_is_priced(cli, tmp_path, command):
    source = (ROOT / "firmware" / "sign.mc").read_text("utf-8")
    (tmp_path / "slow.mc").write_text(source.replace("routine update", "routine update\nb = 0"))
    job = (command, "4x4x8", "--json")
    shipped, custom = cli(*job).json, cli(*job, "--firmware", "slow.mc").json
    assert custom["cycles_per_presentation"] == pytest.approx(
        shipped["cycles_per_presentation"] + 1
    )
    assert "expects rule" in cli(*job, "--firmware", "slow.mc", "--rule", "proportional").error


@pytest.mark.parametrize(
    ("job", "bottleneck", "phase"),
    [
        ("32x32x2048", "host", "paging"),
        ("32x32x2048 --dma", "bus", "paging"),
        ("20x20x16 --cards 1", "cards", "update"),
        ("20x20x16 --cards 400 --bus-bits 16", "host", "winner"),
    ],
)
def test_bottleneck_is_identified(cli, job, bottleneck, phase):
    bus = cli("bus", *job.split(), "--json").json
    assert (bus["bottleneck"], bus["longest_phase"]) == (bottleneck, phase)
    assert f"Bottleneck: the {bottleneck}" in cli("bus", *job.split()).out


@pytest.mark.parametrize(("arbitration", "cards"), [("poll", 25), ("wired-and", 400)])
def test_fastest_card_count_matches_exhaustive_search(arbitration, cards):
    design = Design.of(Settings(rack=RackConfig(timing=Timing(arbitration=arbitration))), 16)
    fastest = min(range(1, 420), key=lambda count: design.on(cards=count).seconds)
    assert find_fastest_card_count(design).rack.cards == fastest == cards


def test_host_alone_time_matches_its_formula():
    design = Design.of(Settings((10, 10), radius=0), 8)
    cycles = 545 + 100 * (8 * 51 + 73) + 79 + 8 * 48
    assert design.host_alone_seconds == pytest.approx(cycles / 4e6)
    design = Design.of(Settings((10, 10), radius=0, rule="proportional", search="euclidean"), 8)
    cycles = 545 + 100 * (8 * (51 + 43) + 73) + 79 + 8 * 352
    assert design.host_alone_seconds == pytest.approx(cycles / 4e6)


@pytest.mark.parametrize("job", ["plan 1x1x1 --cards 1", "bus 6x6x4"])
def test_plot_option_saves_a_picture(cli, job):
    assert cli(*job.split(), "--plot", "picture.png", "--json").json["plot"] == "picture.png"
    assert imread("picture.png")[..., :3].std(axis=2).max() > 0.1  # not only grey


def test_rack_plot_shows_each_cards_load():
    full, last = draw_rack(Design.of(Settings((32, 32), 5), 2048)).axes
    assert full.get_title("left") == "Pages 1 to 8: 120 neurons"
    assert last.get_title("left") == "Page 9: 64 neurons"
    for axis, expected in ((full, [4] * 30), (last, [3] * 4 + [2] * 26)):
        capacity, load = (patch.get_data().values.tolist() for patch in axis.patches)
        assert (capacity, load) == ([4] * 30, expected)


def test_throughput_plot_shows_the_designs_rates():
    design = Design.of(Settings((6, 6), 5), 4)
    cards, _, orders, widths = draw_throughput(design).axes
    for axis, x in ((cards, 30), (orders, 4)):
        curves = {line.get_label(): dict(line.get_xydata()) for line in axis.lines}
        assert curves["this design"][x] == curves["poll"][x] == 1 / design.seconds
        assert curves["wired-and"][x] == 1 / design.on(arbitration="wired-and").seconds
        assert curves["host alone (estimate)"][x] == 1 / design.host_alone_seconds
    racks = [
        design.on(dma=dma, bus_bits=bits, host_bits=bits)
        for dma in (False, True)
        for bits in (8, 16, 32)
    ]
    assert [bar.get_height() for bar in widths.patches] == [1 / rack.seconds for rack in racks]


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ("plan 20", "then the order"),
        ("plan 20x20x0", "the order must be"),
        ("plan 0x20x16", "a side of the shape"),
        ("plan 2x2x2x2x2x2x2x2", "1 to 6 sides"),
        ("plan 2000x2000x2", "the limit is 1,048,576"),
        ("plan 200x200x30000", "the limit is 1,073,741,824"),
        ("plan 4x4x4 --plot rack.txt", "must end in .png"),
        ("bus 4x4x10000", "use larger cards"),
        ("bus 4x4x4 --arbitration wired", "did you mean 'wired-and'?"),
    ],
)
def test_invalid_job_is_rejected(cli, job, cause):
    assert cause in cli(*job.split()).error


def test_plan_avoids_slow_imports(tmp_path):
    code = """if True:
        import atexit, sys
        from neuralrack.host.cli import main
        atexit.register(lambda: print(*sys.modules, file=sys.stderr))
        main(["plan", "32x32x2048", "--rule", "proportional"])"""
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path
    )
    assert "256" in process.stdout
    # numba imports scipy.linalg when it loads a kernel.
    slow_imports = {"matplotlib", "sklearn", "pandas", "scipy.signal", "scipy.linalg"}
    assert not slow_imports & set(process.stderr.split())
