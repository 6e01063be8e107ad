"""The JSON values, tables and figure that present an `Exploration`."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from neuralrack import RackConfig
from neuralrack._util.text import format_count

from ..racks import format_rack_file
from ..reports.formatting import format_duration, format_number, format_size
from ..reports.plots import create_panels
from ..reports.result import Result
from .choices import describe_partitioning, describe_timing_sources, list_notices
from .costs import CostModel
from .design import Design
from .search import Candidate, Exploration

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLE_PREFIX = "Racks for "
_RESOURCE_NAMES = {"cost": "cost", "memory_bytes": "memory", "cards": "cards"}
_AXIS_LABELS = {"cost": "cost (assumed units)", "memory_bytes": "card memory", "cards": "cards"}
_SUMMARY_ROWS = 5  # of each front
_HEADER = ("design", "time", "cost", "memory", "cards", "front", "host", "options")
_TEXT_COLUMNS = (5, 6, 7)


def _list_fronts(exploration: Exploration, candidate: Candidate) -> list[str]:
    return [resource for resource, front in exploration.fronts.items() if candidate in front]


def _summarise_candidate(
    exploration: Exploration, model: CostModel, candidate: Candidate
) -> dict[str, Any]:
    design = candidate.design
    return {
        "design": exploration.front.index(candidate) + 1,
        "rack": asdict(candidate.rack),
        "seconds": candidate.seconds,
        "seconds_per_presentation": design.seconds,
        "memory_bytes": candidate.memory_bytes,
        "host_memory_bytes": design.host_memory_bytes,
        "cards": candidate.cards,
        "pages": design.job.partition.page_count,
        "paging": design.job.partition.policy,
        "cost": candidate.cost,
        "cost_parts": model.compute_parts(design),
        "fronts": _list_fronts(exploration, candidate),
    }


def _describe_options(design: Design, base: RackConfig) -> str:
    timing = design.rack.timing
    options = {
        **dict.fromkeys(describe_partitioning(design), True),
        f"{timing.bus_bits}-bit bus": timing.bus_bits != timing.host_bits,
        "DMA": timing.dma,
        "wired-AND": timing.arbitration == "wired-and",
    }
    described = ("host_hz", "host_bits", "bus_bits", "dma", "arbitration")
    for key, value in asdict(timing).items():
        if key not in described:
            options[f"{key} {value:g}"] = value != getattr(base.timing, key)
    return ", ".join(text for text, applies in options.items() if applies)


def _format_row(exploration: Exploration, base: RackConfig, candidate: Candidate) -> list[str]:
    timing = candidate.rack.timing
    return [
        str(exploration.front.index(candidate) + 1),
        format_duration(candidate.seconds),
        format_number(candidate.cost),
        format_size(candidate.memory_bytes),
        f"{candidate.cards:,}",
        " ".join(_RESOURCE_NAMES[name] for name in _list_fronts(exploration, candidate)),
        f"{timing.host_bits}-bit {timing.host_hz / 1e6:g} MHz",
        _describe_options(candidate.design, base),
    ]


def _select_rows(exploration: Exploration, chosen: Candidate) -> list[Candidate]:
    """Select `chosen`, and members of each front that are evenly spaced in log time."""
    selected = {chosen}
    for front in exploration.fronts.values():
        times = np.log([candidate.seconds for candidate in front])
        for target in np.linspace(times[0], times[-1], _SUMMARY_ROWS):
            selected.add(front[np.abs(times - target).argmin()])
    return [candidate for candidate in exploration.front if candidate in selected]


def draw_fronts(exploration: Exploration, chosen: Candidate, title: str = "") -> Figure:
    """Draw time against each resource, for the evaluated racks and for that resource's front."""
    figure, (axes,) = create_panels(1, len(exploration.fronts), (3.6, 4.2), title, sharey=True)
    for axis, (resource, front) in zip(axes, exploration.fronts.items(), strict=True):
        evaluated, members, marked = (
            np.transpose([(getattr(c, resource), c.seconds) for c in candidates])
            for candidates in (exploration.evaluated, front, [chosen])
        )
        axis.loglog(*evaluated, ".", color="0.8", ms=3, label="evaluated", rasterized=True)
        axis.step(*members, "o-", where="post", ms=3, lw=1, label="Pareto front")
        number = exploration.front.index(chosen) + 1
        axis.plot(*marked, "*", color="C3", ms=12, label=f"design {number}")
        axis.set_xlabel(_AXIS_LABELS[resource])
        if resource == "memory_bytes":
            axis.set_xscale("log", base=2)
            axis.locator_params("x", numticks=5)
            axis.xaxis.set_major_formatter(lambda size, _: format_size(size))
        else:
            axis.xaxis.set_major_formatter(lambda value, _: format_number(value))
        axis.tick_params(which="minor", labelbottom=False)
        axis.grid(color="0.93")
    low, high = axes[0].get_ylim()
    if high > 10 * low:
        ticks = [1e-3, 1e-2, 0.1, 1, 10, 120, 600, 7200, 36_000, 172_800, 864_000, 8_640_000]
        ticks += [31_557_600 * 10**power for power in range(1, 9)]
        axes[0].set_yticks([tick for tick in ticks if low <= tick <= high])
    else:
        axes[0].set_yticks(np.geomspace(low, high, 5))
    axes[0].set_yticks([], minor=True)
    axes[0].yaxis.set_major_formatter(lambda seconds, _: format_duration(seconds))
    axes[0].set_ylabel("emulated time of the run")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _describe_failure(exploration: Exploration) -> str:
    if not exploration.evaluated:
        return "No rack within the limits on cards, memory and cost can run this job."
    fastest = min(exploration.evaluated, key=lambda candidate: candidate.seconds)
    return (
        f"No rack was found that is fast enough. The fastest takes "
        f"{format_duration(fastest.seconds)}, on {format_count(fastest.cards, 'card')} of "
        f"{format_size(fastest.rack.card_bytes)}."
    )


def _add_details(
    result: Result, design: Design, exploration: Exploration, model: CostModel, chosen: Candidate
) -> None:
    result.add_heading(f"Design {exploration.front.index(chosen) + 1}")
    parts = model.compute_parts(chosen.design)
    result.add_table(["", *parts, "total"], [["cost", *parts.values(), chosen.cost]])
    phases = chosen.design.phase_cycles
    result.add_table(["", *phases], [["clocks a presentation", *phases.values()]])
    result.add_preformatted(format_rack_file(chosen.rack))
    result.add_heading("The whole front")
    rows = [_format_row(exploration, design.rack, candidate) for candidate in exploration.front]
    result.add_table(_HEADER, rows, label_columns=_TEXT_COLUMNS)
    result.add_heading("The cost model")
    result.add_table(
        ("key", "value", "meaning"),
        model.list_figures(),
        "Prices are assumptions. Keys that end in _cells count a card's logic cells on an FPGA.",
        label_columns=(2,),
    )


def report_exploration(
    design: Design, exploration: Exploration, model: CostModel, chosen: Candidate | None
) -> Result:
    """Present the search for racks for `design`, with the details of `chosen`."""
    summarise = partial(_summarise_candidate, exploration, model)
    result = Result(f"{TITLE_PREFIX}{design}")
    result.values = {
        "shape": design.settings.shape,
        "order": design.order,
        "passes": design.passes,
        "front": list(map(summarise, exploration.front)),
        "chosen": summarise(chosen) if chosen else None,
        "fastest_seconds": min((c.seconds for c in exploration.evaluated), default=None),
        "evaluated_racks": len(exploration.evaluated),
        "racks": exploration.rack_count,
        "cost_model": asdict(model),
    }
    result.add_text(
        f"{design}, {design.settings.rule} rule, {format_count(design.passes, 'presentation')}, "
        f"{design.rack.timing.clock_hz / 1e6:g} MHz cards: evaluated "
        f"{len(exploration.evaluated):,} of {format_count(exploration.rack_count, 'rack')}."
    )
    if chosen is None:
        result.add_text(_describe_failure(exploration))
        return result
    rows = _select_rows(exploration, chosen)
    result.add_figure(
        partial(draw_fronts, exploration, chosen, f"{result.title} (emulated time)"),
        "A rack is on a front if no other is faster with as little of that resource.",
    )
    result.add_table(
        _HEADER,
        [_format_row(exploration, design.rack, candidate) for candidate in rows],
        label_columns=_TEXT_COLUMNS,
    )
    reason = f", {exploration.criterion}" * (chosen == exploration.chosen)
    result.add_text(
        f"Design {exploration.front.index(chosen) + 1}{reason}: "
        f"{format_count(chosen.cards, 'card')} of {format_size(chosen.rack.card_bytes)}, "
        f"{format_duration(chosen.seconds)}, cost {format_number(chosen.cost)}."
    )
    for notice in list_notices(chosen.design):
        result.add_text(notice)
    result.add_text(
        f"The table has {len(rows)} of the {format_count(len(exploration.front), 'design')} on the "
        "Pareto fronts of time against cost, card memory and cards. All train the same weights. "
        "Prices are assumed."
    )
    result.add_text(describe_timing_sources(chosen.rack.timing))
    _add_details(result, design, exploration, model, chosen)
    return result
