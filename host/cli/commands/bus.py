from dataclasses import asdict
from pathlib import Path
from typing import Any

from neuralrack import Timing
from neuralrack.machine.timing import BUS_WIDTHS

from ...planning.choices import describe_partitioning, list_notices, rank_rack_changes
from ...planning.design import Design
from ...reports.formatting import format_duration, format_number, format_table
from ...reports.plots import save_figure
from ..console import print_result
from ..guard import guarded_command
from ..options import json_option, picture_option
from ..options.planning import (
    describe_assumptions,
    describe_cards,
    design_options,
    format_rack_flags,
)


def _summarise_bus(design: Design) -> dict[str, Any]:
    fractions, phases = design.time_fractions, design.phase_cycles
    return {
        "shape": design.settings.shape,
        "order": design.order,
        "rack": asdict(design.rack),
        "pages": design.job.partition.page_count,
        "paging": design.job.partition.policy,
        "host_memory_bytes": design.host_memory_bytes,
        "presentations_per_second": 1 / design.seconds,
        "bytes_per_second": design.get_mean_count("bus_bytes") / design.seconds,
        "utilisation": fractions["bus"],
        "overlap_share": design.counters["overlap_cycles"] / design.counters["cycles"],
        "issue_share": design.counters["issue_cycles"] / design.counters["cycles"],
        "cycles_per_presentation": design.get_mean_count("cycles"),
        "bytes_per_presentation": design.get_mean_count("bus_bytes"),
        "phase_cycles": phases,
        "shares": fractions,
        "bottleneck": max(fractions, key=fractions.__getitem__),
        "longest_phase": max(phases, key=phases.__getitem__),
        "host_alone_presentations_per_second": 1 / design.host_alone_seconds,
        "changes": [
            {"keys": keys, "speedup": speedup} for keys, speedup in rank_rack_changes(design)
        ],
        "sampled_presentations": design.workload.presentation_count,
    }


def _describe_timing(timing: Timing) -> str:
    return (
        f"{timing.clock_hz / 1e6:g} MHz cards, {timing.host_hz / 1e6:g} MHz "
        f"{timing.host_bits}-bit host, "
        f"{timing.bus_bits}-bit bus, wait states {timing.wait_cycles}, "
        f"{'DMA' if timing.dma else 'programmed I/O'}, arbitration {timing.arbitration}"
    )


def _describe_width_limit(timing: Timing) -> str:
    if timing.host_bits > timing.bus_bits or timing.host_bits == max(BUS_WIDTHS):
        return ""
    return f"\nA wider bus alone gains nothing: the host moves {timing.host_bits} bits at a time."


def _describe_bus(design: Design, summary: dict[str, Any]) -> list[str]:
    cycles, fractions = summary["cycles_per_presentation"], summary["shares"]
    partitioning = "".join(f", {choice}" for choice in describe_partitioning(design))
    overlap = f"\nFor another {summary['overlap_share']:.1%} the cards overlap with host and bus."
    host_rate = summary["host_alone_presentations_per_second"]
    speedup = summary["presentations_per_second"] / host_rate
    rates = [
        ("Presentations a second", format_number(summary["presentations_per_second"])),
        ("Bytes a second on the bus", format_number(summary["bytes_per_second"])),
        ("Utilisation of the bus", f"{summary['utilisation']:.1%}"),
    ]
    phases = [
        (f"  {name}", f"{clocks:,.0f}", f"{clocks / cycles:.1%}")
        for name, clocks in summary["phase_cycles"].items()
    ]
    changes = [
        (f"  {format_rack_flags(change['keys'])}", f"{change['speedup']:,.2f}")
        for change in summary["changes"]
    ]
    return [
        f"{design} on {describe_cards(design.rack)}{partitioning}, {design.settings.rule} rule\n"
        + _describe_timing(design.rack.timing),
        format_table(rates),
        f"A presentation takes {cycles:,.0f} clocks, or {format_duration(design.seconds)}:\n"
        + format_table(phases),
        f"Bottleneck: the {summary['bottleneck']}. "
        f"Of the time, {fractions['bus']:.1%} goes on bus words, "
        f"{fractions['cards']:.1%} on the cards' work\nand {fractions['host']:.1%} on the host's, "
        f"including {summary['issue_share']:.1%} to issue those words."
        + (overlap if summary["overlap_share"] else ""),
        *list_notices(design),
        f"The host alone would make about {format_number(host_rate)} a second; "
        f"the rack is {format_number(speedup)} times as fast.",
        f"One change would multiply the speed by:\n{format_table(changes)}"
        + _describe_width_limit(design.rack.timing),
        describe_assumptions(design),
    ]


@guarded_command
@design_options
@picture_option("Plot throughput against cards, order and bus width.", "--plot")
@json_option
def command(design: Design, plot: Path | None, as_json: bool) -> None:
    summary = _summarise_bus(design)
    paragraphs = _describe_bus(design, summary)
    if plot:
        from ...planning.plots import draw_throughput

        save_figure(draw_throughput(design), plot)
        paragraphs.append(f"Saved {plot}")
    print_result(as_json, summary | {"plot": plot}, "\n\n".join(paragraphs))
