"""Whether an array fits a rack, and which racks can run one that does not."""

from contextlib import suppress
from dataclasses import replace

from neuralrack import InputError, limits

from .design import Design


def count_cards_needed(design: Design) -> int | None:
    """Return the fewest cards that keep every neuron resident, or None if a card holds none."""
    capacity = design.layout.capacity
    return -(-design.neuron_count // capacity) * design.rack.vector_split if capacity else None


def count_capacity(design: Design) -> int:
    """Return the number of neurons that the rack holds."""
    return design.rack.cards // design.rack.vector_split * design.layout.capacity


def is_resident(design: Design) -> bool:
    return design.neuron_count <= count_capacity(design)


def find_max_order(design: Design) -> int:
    """Return the largest order at which the array is resident, or 0 if there is none."""
    group_count = design.rack.cards // design.rack.vector_split
    return design.layout.find_max_order(-(-design.neuron_count // group_count))


def _enlarge_cards(design: Design, cards: int) -> Design | None:
    """Raise `card_bytes` to the first power of two at which `cards` cards hold the array."""
    for bits in range(design.rack.card_bytes.bit_length(), limits.CARD_BYTES.bit_length()):
        capacity = replace(design.layout, card_bytes=1 << bits).capacity
        if cards // design.rack.vector_split * capacity >= design.neuron_count:
            return design.on(card_bytes=1 << bits)
    return None


def _list_denser_layouts(design: Design) -> dict[str, Design]:
    """List resident designs with the same cards, and more of them only if they are needed."""
    layouts = {}
    if design.rack.difference_memory:
        layouts["no difference memory"] = design.on(difference_memory=False)
    if not design.layout.capacity and (max_order := design.layout.find_max_order()):
        split = -(-design.order // (max_order // design.rack.vector_split or 1))
        if split <= limits.CARDS:
            layouts["split vectors"] = design.on(
                cards=max(split, design.rack.cards), vector_split=split
            )
    counts = {name: count_cards_needed(other) for name, other in layouts.items()}
    return {
        name: layouts[name].on(cards=max(count, design.rack.cards))
        for name, count in counts.items()
        if count and count <= limits.CARDS
    }


def list_rack_options(design: Design) -> dict[str, Design]:
    """List the current rack, if it can run the job, and the minimal changes that avoid paging."""
    if is_resident(design):
        return {"resident": design}
    options = {}
    if card_count := count_cards_needed(design):
        options["paged"] = design
        if card_count <= limits.CARDS:
            options["more cards"] = design.on(cards=card_count)
    if larger := _enlarge_cards(design, design.rack.cards):
        options["larger cards"] = larger
    if options.keys() <= {"paged"} and (larger := _enlarge_cards(design, limits.CARDS)):
        options["more and larger cards"] = larger.on(cards=count_cards_needed(larger))
    for name, other in _list_denser_layouts(design).items():
        with suppress(InputError):  # custom firmware can depend on the memory map
            other.check_rack()
            options[name] = other
    return options
