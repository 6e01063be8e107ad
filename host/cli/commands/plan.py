from dataclasses import asdict
from itertools import groupby
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any

from neuralrack._util.text import format_count

from ...controller.paging import describe_paging
from ...planning.capacity import (
    count_capacity,
    count_cards_needed,
    find_max_order,
    is_resident,
    list_rack_options,
)
from ...planning.choices import find_stale_variant, list_notices, vary_paging
from ...planning.design import Design
from ...racks import flatten_rack
from ...reports.formatting import format_duration, format_size, format_table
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

_BAR_WIDTH = 24
_PAPER_EXAMPLE_NOTE = (
    "This is the paper's own example, and it overflows the paper's own rack: the paper gives\n"
    "240 KB for weights, and 32 x 32 x 2048 bytes is 2 MiB. It does not say how that was run."
)


def _summarise_option(base: Design, name: str, design: Design) -> dict[str, Any]:
    base_keys = flatten_rack(base.rack) | {"search_batch": base.settings.search_batch}
    keys = flatten_rack(design.rack) | {"search_batch": design.settings.search_batch}
    return {
        "way": name,
        "keys": {key: value for key, value in keys.items() if value != base_keys[key]},
        "cards": design.rack.cards,
        "card_bytes": design.rack.card_bytes,
        "pages": design.job.partition.page_count,
        "host_memory_bytes": design.host_memory_bytes,
        "cycles_per_presentation": design.get_mean_count("cycles"),
        "seconds_per_presentation": design.seconds,
        "run_seconds": design.run_seconds,
    }


def _summarise_plan(design: Design) -> dict[str, Any]:
    rack, layout = design.rack, design.layout
    partition = design.job.partition if layout.capacity else None
    card_neurons = partition.count_card_neurons(0).tolist() if partition else [0] * rack.cards
    is_paged = partition is not None and partition.paged
    stale = find_stale_variant(design) if is_paged else None
    capacity_bytes = rack.cards * layout.weight_area_bytes
    return {
        "shape": design.settings.shape,
        "order": design.order,
        "neurons": design.neuron_count,
        "rack": asdict(rack),
        "fits": is_resident(design),
        "weight_bytes": design.neuron_count * layout.neuron_bytes,
        "capacity_bytes": capacity_bytes,
        "capacity_neurons": count_capacity(design),
        "idle_bytes": capacity_bytes - sum(card_neurons) * layout.card_neuron_bytes,
        "max_order": find_max_order(design),
        "cards_needed": count_cards_needed(design),
        "pages": partition and partition.page_count,
        "card_neurons": card_neurons,
        "card_weight_bytes": [count * layout.card_neuron_bytes for count in card_neurons],
        "cycles_per_presentation": partition and design.get_mean_count("cycles"),
        "seconds_per_presentation": partition and design.seconds,
        "ways": [_summarise_option(design, *item) for item in list_rack_options(design).items()],
        "paging": partition and partition.policy,
        "host_memory_bytes": partition and design.host_memory_bytes,
        "paging_policies": [
            _summarise_option(design, other.rack.paging, other)
            for other in (vary_paging(design) if is_paged else [])
        ],
        "stale_winners": stale and _summarise_option(design, "stale winners", stale),
    }


def _describe_capacity(design: Design, plan: dict[str, Any]) -> str:
    rack, layout = design.rack, design.layout
    sizes = {
        "Weights": (plan["weight_bytes"], design.neuron_count),
        "Capacity of a card": (layout.weight_area_bytes, layout.capacity),
        "Capacity of the rack": (plan["capacity_bytes"], plan["capacity_neurons"]),
    }
    idle_bytes, max_order = plan["idle_bytes"], plan["max_order"]
    rows = [
        *(
            (name, f"{size:,} bytes", format_count(n, "neuron"))
            for name, (size, n) in sizes.items()
        ),
        ("Idle", f"{idle_bytes:,} bytes", f"{idle_bytes / plan['capacity_bytes']:.1%}"),
        ("Largest order that fits", f"{max_order:,}" if max_order else "none", ""),
        ("Cards needed", f"{plan['cards_needed']:,}" if layout.capacity else "larger", ""),
    ]
    verdict = f"{design} {'fits' if plan['fits'] else 'does not fit'} on {describe_cards(rack)}."
    paragraphs = [verdict, format_table(rows)]
    if not layout.capacity:
        limit = layout.find_max_order()
        paragraphs.append(f"These cards hold a neuron of order {limit:,} at most.")
    elif str(design) == "32x32x2048" and (rack.cards, rack.card_bytes) == (30, 32_768):
        paragraphs.append(_PAPER_EXAMPLE_NOTE)
    return "\n\n".join(paragraphs)


def _format_cards(design: Design, page: int) -> str:
    """One row, with a usage bar, for each range of cards that hold equal numbers of neurons."""
    layout, rows, first = design.layout, [], 0
    for neuron_count, cards in groupby(design.job.partition.count_card_neurons(page).tolist()):
        last = first + len(list(cards)) - 1
        bar = "#" * ceil(_BAR_WIDTH * neuron_count / layout.capacity)
        rows.append(
            (
                f"  cards {first}-{last}" if last > first else f"  card {first}",
                f"[{bar:.<{_BAR_WIDTH}}]",
                format_count(neuron_count, "neuron"),
                f"{neuron_count * layout.card_neuron_bytes:,} bytes",
            )
        )
        first = last + 1
    return format_table(rows)


def _describe_partition(design: Design) -> str:
    partition, rack = design.job.partition, design.rack
    sentences = []
    if partition.paged:
        paging, _, _ = describe_paging(partition).partition(";")  # memory has its own notice
        sentences.append(f"{paging[0].upper()}{paging[1:]}.")
    if rack.vector_split > 1:
        sentences.append(f"Each neuron is split over {rack.vector_split:,} cards.")
    if partition.interleaved:
        sentences.append("Consecutive neurons are on different cards.")
    lines = [fill(" ".join([*sentences, "On each card:"]), 100), _format_cards(design, 0)]
    if partition.card_page_count > 1:
        lines += ["and for the last page:", _format_cards(design, partition.page_count - 1)]
    return "\n".join(lines)


def _format_options(design: Design, title: str, options: list[dict[str, Any]]) -> str:
    rows = [
        (
            option["way"],
            format_rack_flags(option["keys"]),
            format_size(size) if (size := option["host_memory_bytes"]) else "",
            f"{option['cycles_per_presentation']:,.0f}",
            format_duration(option["seconds_per_presentation"]),
            format_duration(option["run_seconds"]),
        )
        for option in options
    ]
    passes = format_count(design.passes, "presentation")
    return format_table([(title, "flags", "host memory", "clocks", "each", passes), *rows], 2)


def _describe_options(design: Design, plan: dict[str, Any]) -> list[str]:
    paragraphs = [_format_options(design, "To run it", plan["ways"])]
    if len(plan["paging_policies"]) > 1:
        paragraphs.append(_format_options(design, "Paging policy", plan["paging_policies"]))
    if len(plan["ways"]) > 1 or len(paragraphs) > 1:
        paragraphs.append("All of these train the same weights.")
    if stale := plan["stale_winners"]:
        paragraphs.append(
            f"{format_rack_flags(stale['keys'])} takes {format_duration(stale['run_seconds'])}, "
            "but its winners are stale, so it trains other weights."
        )
    return paragraphs


@guarded_command
@design_options
@picture_option("Plot the cards' memory use.", "--plot")
@json_option
def command(design: Design, plot: Path | None, as_json: bool) -> None:
    plan = _summarise_plan(design)
    paragraphs = [
        _describe_capacity(design, plan),
        *([_describe_partition(design), *list_notices(design)] if plan["pages"] else []),
    ]
    paragraphs += [*_describe_options(design, plan), describe_assumptions(design)]
    if plot:
        from ...planning.plots import draw_rack

        save_figure(draw_rack(design), plot)
        paragraphs.append(f"Saved {plot}")
    print_result(as_json, plan | {"plot": plot}, "\n\n".join(paragraphs))
