"""Variations of a design, and their effect on throughput."""

from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, NamedTuple

from neuralrack import InputError, limits
from neuralrack.machine.config import PAGING_POLICIES, PLACEMENTS
from neuralrack.machine.partition import Z80_MEMORY_BYTES
from neuralrack.machine.timing import BUS_WIDTHS, Timing

from ..reports.formatting import format_size
from .capacity import count_cards_needed, find_max_order
from .design import Design

_STALE_BATCH = 128
# The fields of `Timing` whose defaults tests/host/controller/test_z80.py measures.
_MEASURED_KEYS = tuple(
    field.name
    for field in fields(Timing)
    if field.name.endswith("_host_cycles") and not field.name.startswith(("io_", "dma_"))
)


class RackChange(NamedTuple):
    """The fields are the JSON keys of `neuralrack bus`."""

    keys: dict[str, Any]
    speedup: float


def _list_half_octaves(maximum: int) -> set[int]:
    return {round(2 ** (step / 2)) for step in range(2 * maximum.bit_length() - 1)}


def _drop_redundant_cards(design: Design, card_count: int) -> int:
    """Return the fewest cards with the same maximum load, which determines the cards' time."""
    split = design.rack.vector_split
    max_load = -(-design.neuron_count // max(card_count // split, 1))
    return -(-design.neuron_count // max_load) * split


def vary_card_count(design: Design) -> list[Design]:
    """Sample card counts from 1 to the limit, including the current one and the paging boundary."""
    needed = min(count_cards_needed(design) or 1, limits.CARDS)
    counts = {design.rack.cards, needed, max(needed - 1, 1), limits.CARDS}
    for count in _list_half_octaves(limits.CARDS):
        counts.add(count if count < needed else _drop_redundant_cards(design, count))
    return [design.on(cards=count) for count in sorted(counts) if count >= design.rack.vector_split]


def vary_order(design: Design) -> list[Design]:
    """Sample orders from 1 to the largest that a card holds, including the paging boundary."""
    maximum = min(design.layout.find_max_order(), limits.WEIGHT_BYTES // design.neuron_count)
    resident = find_max_order(design)
    orders = _list_half_octaves(maximum) | {design.order, resident, resident + 1, maximum}
    return [replace(design, order=order) for order in sorted(orders) if 1 <= order <= maximum]


def find_fastest_card_count(design: Design) -> Design:
    """Take the fastest design of `vary_card_count`, and refine it between its two neighbours."""
    coarse = vary_card_count(design)
    best = min(range(len(coarse)), key=lambda index: coarse[index].seconds)
    low, high = (coarse[i].rack.cards for i in (max(best - 1, 0), min(best + 1, len(coarse) - 1)))
    counts = sorted({_drop_redundant_cards(design, count) for count in range(low, high + 1)})
    fine = [design.on(cards=count) for count in counts[:: len(counts) // 64 + 1]]
    return min([*fine, coarse[best]], key=lambda other: (other.seconds, other.rack.cards))


def rank_rack_changes(design: Design) -> list[RackChange]:
    """List single changes to the rack that alter its speed, in descending order of speedup."""
    rack, timing, changes = design.rack, design.rack.timing, []
    candidates: list[dict[str, Any]] = [
        *(
            {key: bits for key in ("host_bits", "bus_bits") if getattr(timing, key) < bits}
            for bits in BUS_WIDTHS
        ),
        *({"wait_cycles": 0}, {"dma": True}, {"arbitration": "wired-and"}),
        *({"clock_hz": 2 * timing.clock_hz}, {"host_hz": 2 * timing.host_hz}),
        *({"difference_memory": not rack.difference_memory}, {"overlap": True}),
        *({"placement": placement} for placement in PLACEMENTS),
        *({"sparse_update": True}, {"vector_split": 2 * rack.vector_split}, {"paging": "auto"}),
        {"cards": find_fastest_card_count(design).rack.cards},
    ]
    for keys in candidates:
        with suppress(InputError):  # a key can exceed its limit, or conflict with another
            if (other := design.on(**keys)).seconds != design.seconds:
                changes.append(RackChange(keys, design.seconds / other.seconds))
    return sorted(changes, key=lambda change: -change.speedup)


def vary_paging(design: Design) -> list[Design]:
    """List a paged design under each policy that its other settings allow."""
    designs = []
    for paging in PAGING_POLICIES:
        with suppress(InputError):
            if (other := design.on(paging=paging)).job.partition.policy == paging:
                designs.append(other)
    return designs


def find_stale_variant(design: Design) -> Design | None:
    """Return a paged design with stale winners, which change the weights, if that is faster."""
    if design.job.partition.paged and design.settings.search_batch == 1:
        other = design.on(paging="auto")
        other = replace(other, settings=replace(other.settings, search_batch=_STALE_BATCH))
        with suppress(InputError):
            return other if other.seconds < design.seconds else None
    return None


def describe_partitioning(design: Design) -> list[str]:
    """Name the partitioning choices in effect that the paper's resident rack does not make."""
    partition, rack = design.job.partition, design.rack
    paging = f"window {partition.window}" if partition.policy == "window" else partition.policy
    choices = {
        f"{partition.page_count:,} pages ({paging})": partition.card_page_count > 1,
        f"{partition.host_neurons:,} on the host": partition.host_neurons > 0,
        "no differences": not rack.difference_memory,
        f"split {rack.vector_split}": rack.vector_split > 1,
        "interleaved": partition.interleaved,
        "sparse": rack.sparse_update and not partition.interleaved,
        "overlap": partition.overlap,
    }
    return [name for name, applies in choices.items() if applies]


def describe_timing_sources(timing: Timing) -> str:
    """State which costs of `timing` are measured, which are assumed and which the rack sets."""
    text = (
        "No time is historical. The clock rates, the bus protocol, the cards' microcode and the "
        "costs of the I/O cycle, DMA and arbitration are assumed. "
    )
    changed = [key for key in _MEASURED_KEYS if getattr(timing, key) != getattr(Timing, key)]
    if changed:
        text += f"This rack sets its own {', '.join(changed)}. "
    return (
        f"{text}The host's other costs are measured on our Z80 code for a resident array, and are "
        "assumed to hold for other partitions, lattices and hosts."
    )


def list_notices(design: Design) -> list[str]:
    """List what a reader must know before comparing the times of `design` with others."""
    notices = []
    if design.host_memory_bytes > Z80_MEMORY_BYTES:
        size = format_size(design.host_memory_bytes)
        notices.append(f"The host needs {size} of memory for this, more than a Z80's 64 KB.")
    if (count := design.settings.search_batch) > 1:
        notices.append(
            f"Winners are found {count:,} at a time, so the weights differ from those of "
            "exact training."
        )
    return notices
