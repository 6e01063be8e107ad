"""The design search, from Python and through the `explore` command."""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

from neuralrack import InputError
from neuralrack.host.planning import CostModel, Design, explore_designs
from neuralrack.host.planning.search import RESOURCES
from neuralrack.host.planning.search_report import draw_fronts
from neuralrack.host.racks import load_rack
from neuralrack.host.settings import Settings

JOB = Design.of(Settings((6, 6), 300), 100)
# A small space: the command's flags, and the same as `choices`.
FIXED = "--host-hz 4e6 --host-bits 8 --no-dma --arbitration poll --no-overlap --vector-split 1"
CHOICES = {"host_hz": [4e6], "host_bits": [8], "dma": [False], "arbitration": ["poll"]}
CHOICES |= {"placement": ["blocked"], "sparse_update": [False], "overlap": [False]}
FEW_CHOICES = {"host_hz": [4e6], "bus_bits": [8], "arbitration": ["poll"]}
SMALL = ("explore", "4x4x8", "--passes", 50, "--max-cards", 3, *FIXED.split())


@pytest.fixture(scope="module")
def exploration():
    return explore_designs(JOB, max_cards=4, choices=FEW_CHOICES)


def test_fronts_are_the_undominated_racks(exploration):
    for resource, front in exploration.fronts.items():
        points = {(getattr(c, resource), c.seconds) for c in exploration.evaluated}
        expected = [
            p for p in points if not any(q[0] <= p[0] and q[1] <= p[1] for q in points - {p})
        ]
        assert [(getattr(c, resource), c.seconds) for c in front] == sorted(expected)
    assert set(exploration.front) == {c for front in exploration.fronts.values() for c in front}


def test_local_search_finds_the_exhaustive_fronts(exploration):
    exhaustive = explore_designs(JOB, max_cards=4, choices=FEW_CHOICES, exhaustive=True)
    assert len(exploration.evaluated) < len(exhaustive.evaluated) <= exhaustive.rack_count
    for resource in RESOURCES:
        for best in exhaustive.fronts[resource]:
            limit = getattr(best, resource)
            best_seconds = min(
                c.seconds for c in exploration.front if getattr(c, resource) <= limit
            )
            assert best_seconds <= 1.02 * best.seconds


@pytest.mark.parametrize(
    ("constraint", "attribute", "limit"),
    [
        ("within", "seconds", 0.5),
        ("max_cards", "cards", 7),
        ("max_memory_bytes", "memory_bytes", 5000),
        ("max_cost", "cost", 700),
    ],
)
def test_front_meets_the_constraint(constraint, attribute, limit):
    result = explore_designs(JOB, choices=CHOICES, **{constraint: limit})
    assert 0.4 * limit < max(getattr(c, attribute) for c in result.front) <= limit
    if constraint == "within":
        assert result.chosen.cost == min(c.cost for c in result.front if c.seconds <= 0.95 * limit)
    else:
        assert result.chosen.seconds == min(c.seconds for c in result.front)


def test_deadline_gets_the_fewest_cards_between_the_sampled_counts():
    job = Design.of(Settings((20, 20), 20), 200)
    choices = CHOICES | {"card_bytes": [32_768], "vector_split": [1]}
    unconstrained = explore_designs(job, max_cards=25, choices=choices)
    assert 23 not in {c.cards for c in unconstrained.evaluated}
    within = unconstrained.chosen.design.on(cards=23).run_seconds
    assert explore_designs(job, within=within, max_cards=25, choices=choices).front[0].cards == 23


@pytest.mark.parametrize("constraint", ["--within 3s", "--max-memory 4KiB"])
def test_chosen_design_trains_in_the_predicted_time(cli, constraint):
    np.save("x.npy", np.random.default_rng(0).random((500, 100)))
    job = ("--passes", 1000, "--preset", "paper", "--json")
    search = ("explore", "8x8x100", *FIXED.split(), *constraint.split())
    chosen = cli(*search, "--save-rack", "rack.toml", *job).json["chosen"]
    assert asdict(load_rack("rack.toml")) == chosen["rack"]
    assert (chosen["pages"] > 1) == ("memory" in constraint)
    train = ("train", "x.npy", "--shape", "8x8", *job)
    trained = cli(*train, "--rack", "rack.toml").json
    assert trained["rack_seconds"] == pytest.approx(chosen["seconds"], rel=0.05)
    assert trained["weights_sha256"] == cli(*train).json["weights_sha256"]


def test_papers_example_trains_within_an_hour_in_3_mib(cli):
    limits = ("--within", "1h", "--max-memory", "3MiB", "--card-bytes", 32_768)
    front = cli("explore", "32x32x2048", *limits, *FIXED.split(), "--json").json["front"]
    assert front
    for design in front:
        assert design["seconds"] <= 3600
        assert design["memory_bytes"] == design["cards"] * design["rack"]["card_bytes"] <= 3 << 20


def test_flags_fix_keys_and_vary_lists_values(cli):
    front = cli(*SMALL, "--cards", 2, "--vary", "clock_hz=2e6,8e6", "--json").json["front"]
    assert {(d["cards"], d["rack"]["timing"]["clock_hz"]) for d in front} <= {(2, 2e6), (2, 8e6)}
    assert min(front, key=lambda d: d["seconds"])["rack"]["timing"]["clock_hz"] == 8e6


def test_search_covers_each_partitioning_choice_but_not_stale_winners():
    job = Design.of(Settings((2, 2), 20), 2000)
    choices = {"host_hz": [4e6], "bus_bits": [8], "arbitration": ["poll"], "dma": [True]}
    result = explore_designs(job, max_cards=8, choices=choices)
    for key in ("difference_memory", "placement", "sparse_update", "vector_split", "overlap"):
        assert len({getattr(c.rack, key) for c in result.evaluated}) > 1, key
    assert result.chosen.rack.vector_split > 1  # the only use for more cards than neurons
    assert not any(c.design.job.partition.stale for c in result.evaluated)


def test_order_beyond_any_card_gets_a_split():
    result = explore_designs(Design.of(Settings((2,), 5), 200_000), max_cards=16, choices=CHOICES)
    assert min(c.rack.vector_split for c in result.front) == 8


def test_custom_firmware_keeps_the_memory_map():
    settings = Settings((4, 4), 50, firmware=ROOT / "firmware" / "chebyshev.mc")
    result = explore_designs(Design.of(settings, 8), max_cards=2, choices=CHOICES)
    assert {c.rack.difference_memory for c in result.evaluated} == {True}


def test_cost_is_the_sum_of_the_stated_figures():
    model, design = CostModel(), JOB.on(cards=2, card_bytes=2048, dma=True)
    assert model.compute_parts(design) == {
        "boards": 2 * model.card,
        "memory": 4 * model.card_memory_kib,
        "logic": 2 * (model.base_cells + model.difference_cells) * model.logic_cell,
        "bus": 2 * 8 * model.bus_line + model.dma,
        "host": 8 * 4 * model.host_bit_mhz
        + design.host_memory_bytes / 1024 * model.host_memory_kib,
    }
    assert design.host_memory_bytes >= 3600 - 2 * 512
    full_design = Design.of(
        Settings((2,), 5, rule="proportional", search="euclidean", guard_bits=4), 2
    )
    extra_cells = model.multiplier_cells + model.shifter_cells + model.guard_cells
    assert model.count_cells(full_design) == model.base_cells + model.difference_cells + extra_cells


def test_manual_states_the_default_costs():
    page = (ROOT / "docs" / "explore.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \| ([\d.]+) \| (.*) \|$", page, re.MULTILINE)
    assert [(key, float(value), text) for key, value, text in rows] == CostModel().list_figures()


def test_cost_file_changes_the_costs(cli):
    Path("costs.toml").write_text("card = 1e6")
    result = cli(*SMALL, "--costs", "costs.toml", "--json").json
    assert result["cost_model"] == asdict(replace(CostModel(), card=1e6))
    assert all(d["cost_parts"]["boards"] == 1e6 * d["cards"] for d in result["front"])


def test_any_design_is_saved_and_reported(cli):
    outputs = ("--save-rack", "rack.toml", "--out", "page.html")
    assert "Design 1:" in cli(*SMALL, "--design", 1, *outputs).out
    values, page = json.loads(Path("page.json").read_text()), Path("page.html").read_text()
    assert asdict(load_rack("rack.toml")) == values["front"][0]["rack"] == values["chosen"]["rack"]
    assert page.count("data:image/svg+xml") == 1
    assert "multiplier_cells" in page


def test_figure_shows_each_front(exploration):
    figure = draw_fronts(exploration, exploration.chosen)
    for axis, (resource, front) in zip(figure.axes, exploration.fronts.items(), strict=True):
        expected = [[getattr(c, resource), c.seconds] for c in front]
        assert axis.lines[1].get_xydata().tolist() == expected


@pytest.mark.parametrize(
    ("constraint", "reason"),
    [("--within 1ms", "The fastest takes"), ("--max-memory 100", "No rack within the limits")],
)
def test_unsatisfiable_constraint_gives_an_empty_front(cli, constraint, reason):
    command = (*SMALL, *constraint.split())
    assert cli(*command, "--json").json["front"] == []
    assert reason in cli(*command).out
    assert reason in cli(*command, "--save-rack", "rack.toml").error
    assert not Path("rack.toml").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--within 1,5h", "--within is a time like"),
        ("--max-memory lots", "--max-memory is a size like"),
        ("--max-cost nan", "max_cost must be"),
        ("--vary cards", "like cards=16,32"),
        ("--vary crads=1", "did you mean 'cards'?"),
        ("--vary cards=1,two", "not a valid integer"),
        ("--vary bus_bits=12", "bus_bits must be one of"),
        ("--vary dma=true", "dma is given twice"),
        ("--design 999", "--design must be"),
        ("--costs costs.toml", "costs.toml: a cost must be one of"),
        ("--costs empty.toml", "empty.toml: the file has no keys"),
        ("--rule proportional --gain 1e-9", "gain"),
    ],
)
def test_invalid_search_is_rejected(cli, flags, cause):
    Path("costs.toml").write_text("crad = 1")
    Path("empty.toml").touch()
    assert cause in cli(*SMALL, *flags.split()).error


def test_choices_must_be_lists():
    with pytest.raises(InputError, match="choices of cards must be a list"):
        explore_designs(JOB, choices={"cards": 4})
