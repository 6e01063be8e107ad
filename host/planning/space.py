"""The racks that `explore` considers: each is one arrangement of cards and one set of options."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from math import ceil, prod
from typing import Any, NamedTuple

from neuralrack import InputError, limits
from neuralrack.errors import validate_choice
from neuralrack.machine.timing import ARBITRATIONS, BUS_WIDTHS

from ..racks import RACK_KEYS, rack_from_table
from .capacity import count_cards_needed
from .design import Design

type Choices = Mapping[str, Sequence[Any]]
type Keys = dict[str, Any]

# The keys, other than `cards` and `card_bytes`, that determine the capacity.
_LAYOUT_KEYS = ("vector_split", "difference_memory")
_VECTOR_SPLITS = (2, 4, 8, 16)
_MIN_CARD_ORDER = 64  # below this, a partial sum takes the host longer than it takes the card
_UPDATE_KEYS = ("placement", "sparse_update")
_UPDATE_CHOICES = (("blocked", False), ("blocked", True), ("interleaved", False))
_CARD_SIZES = [1 << bits for bits in range(11, limits.CARD_BYTES.bit_length())]
_COUNTS_PER_OCTAVE = 3
_REFINEMENT = 16  # the counts between two of those, near a deadline
_MAX_PAGE_RATIO = 32  # to the fewest pages that the constraints allow


class Point(NamedTuple):
    """A rack, as indices into the lists of a `Space`."""

    arrangement: int
    options: tuple[int, ...]


def _list_option_axes(design: Design, choices: Choices) -> list[list[Keys]]:
    """List the alternatives of each independent option. The defaults begin with the cheapest."""
    host_hz = design.rack.timing.host_hz
    values: dict[str, Sequence[Any]] = {
        "host_hz": [host_hz, 2 * host_hz],
        "dma": [False, True],
        "arbitration": ARBITRATIONS,
        "overlap": [False, True],
        **choices,
    }
    for key in ("cards", "card_bytes", "host_bits", "bus_bits", *_LAYOUT_KEYS, *_UPDATE_KEYS):
        values.pop(key, None)
    # A word is as wide as the narrower of host and bus, so a free width never exceeds the other.
    pairs = list(product(*(choices.get(key, BUS_WIDTHS) for key in ("host_bits", "bus_bits"))))
    widths = [
        {"host_bits": host_bits, "bus_bits": bus_bits}
        for host_bits, bus_bits in pairs
        if (host_bits <= bus_bits or "host_bits" in choices)
        and (bus_bits <= host_bits or "bus_bits" in choices)
    ]
    # Each default pair is kept once, with its fixed keys replaced.
    pairs = [
        pair
        for placement, sparse in _UPDATE_CHOICES
        for pair in product(
            choices.get("placement", [placement]), choices.get("sparse_update", [sparse])
        )
    ]
    updates = [dict(zip(_UPDATE_KEYS, pair, strict=True)) for pair in dict.fromkeys(pairs)]
    return [updates, widths, *([{key: value} for value in values[key]] for key in values)]


def _sample_counts(maximum: int, per_octave: int) -> set[int]:
    counts = (round(2 ** (step / per_octave)) for step in range(per_octave * maximum.bit_length()))
    return {min(count, maximum) for count in (*counts, maximum)}


class Space:
    """The racks within limits on cards and card memory. `choices` replaces the values of keys.

    `arrangements` has the keys that determine where the neurons are. `axes` has the alternatives
    for each other option.
    """

    def __init__(
        self, design: Design, choices: Choices, max_cards: int, max_memory_bytes: int
    ) -> None:
        for key, values in choices.items():
            validate_choice("a rack key", key, [key for key in RACK_KEYS if key != "preset"])
            if isinstance(values, str) or not isinstance(values, Sequence) or not values:
                raise InputError(f"the choices of {key} must be a list of values, not {values!r}")
            for value in values:  # validate each on a rack where it conflicts with no other key
                rack_from_table({"cards": limits.CARDS, key: value})
        if design.settings.firmware:  # its results can depend on the memory map
            fixed_keys = (*_LAYOUT_KEYS, *_UPDATE_KEYS, "overlap")
            choices = {key: [getattr(design.rack, key)] for key in fixed_keys} | dict(choices)
        self._design, self._choices = design, choices
        self._max_cards, self._max_memory_bytes = max_cards, max_memory_bytes
        self.axes = _list_option_axes(design, choices)
        self.arrangements: list[Keys] = []
        self._paged_indices: set[int] = set()
        splits = [split for split in _VECTOR_SPLITS if design.order >= split * _MIN_CARD_ORDER]
        for split in sorted(choices.get("vector_split", [1, *splits])):
            # A split does not shorten paging, so it is paged only if no smaller split can be.
            with_paging = not self._paged_indices or "vector_split" in choices
            for stored in choices.get("difference_memory", [True, False]):
                self._add_arrangements(
                    {"vector_split": split, "difference_memory": stored}, with_paging
                )

    def __len__(self) -> int:
        return len(self.arrangements) * prod(map(len, self.axes))

    def _is_allowed(self, cards: int, card_bytes: int) -> bool:
        return cards <= self._max_cards and cards * card_bytes <= self._max_memory_bytes

    def _add_arrangements(self, layout_keys: Keys, with_paging: bool) -> None:
        needed, split = self._count_cards_by_size(layout_keys), layout_keys["vector_split"]
        bounds = {min(self._max_cards, self._max_memory_bytes // size) for size in needed}
        samples = _sample_counts(self._max_cards, _COUNTS_PER_OCTAVE if split == 1 else 1) | bounds
        counts = self._choices.get("cards") or {
            *self._drop_idle_cards(samples, split),
            *needed.values(),
        }
        resident = self._list_resident(counts, needed)
        paged = self._list_paged(needed, split) if with_paging else set()
        start = len(self.arrangements) + len(resident)
        self._paged_indices.update(range(start, start + len(paged)))
        for cards, size in (*sorted(resident), *sorted(paged)):
            self.arrangements.append({"cards": cards, "card_bytes": size, **layout_keys})

    def _count_cards_by_size(self, layout_keys: Keys) -> dict[int, int]:
        """Map each card size that holds a neuron to the cards on which the array is resident."""
        counts = {
            size: count_cards_needed(
                self._design.on(cards=limits.CARDS, card_bytes=size, **layout_keys)
            )
            for size in sorted(self._choices.get("card_bytes", _CARD_SIZES))
        }
        return {size: count for size, count in counts.items() if count}

    def _drop_idle_cards(self, counts: Iterable[int], split: int) -> set[int]:
        """The fullest card determines the time, so take the fewest cards with the same load."""
        neurons = self._design.neuron_count
        loads = {-(-neurons // (count // split)) for count in counts if count >= split}
        return {-(-neurons // load) * split for load in loads}

    def _list_resident(self, counts: Iterable[int], needed: dict[int, int]) -> set[tuple[int, int]]:
        """Give each card count the smallest cards that hold the array."""
        sizes = {n: [size for size in needed if needed[size] <= n] for n in counts}
        return {(n, sizes[n][0]) for n in counts if sizes[n] and self._is_allowed(n, sizes[n][0])}

    def _list_paged(self, needed: dict[int, int], split: int) -> set[tuple[int, int]]:
        pages = {}
        for size, resident_count in needed.items():
            bound = min(self._max_cards, self._max_memory_bytes // size)
            groups = _sample_counts(min(bound, resident_count) // split, 1)
            for count in self._choices.get("cards", [split * count for count in groups]):
                if count >= split and self._is_allowed(count, size):
                    pages[count, size] = -(-resident_count // count)
        max_pages = _MAX_PAGE_RATIO * min(pages.values(), default=0)
        return {pair for pair, page_count in pages.items() if 1 < page_count <= max_pages}

    def get_keys(self, point: Point) -> Keys:
        keys = dict(self.arrangements[point.arrangement])
        for axis, index in zip(self.axes, point.options, strict=True):
            keys |= axis[index]
        return keys

    def list_points(self) -> Iterator[Point]:
        for options in product(*(range(len(axis)) for axis in self.axes)):
            yield from (Point(index, options) for index in range(len(self.arrangements)))

    def list_extremes(self) -> Iterator[Point]:
        """Yield every arrangement with the first, and with the last, alternative of each option."""
        last = tuple(len(axis) - 1 for axis in self.axes)
        for index in range(len(self.arrangements)):
            yield Point(index, (0,) * len(self.axes))
            # Interleaved placement excludes the faster paging policies.
            yield Point(index, (0, *last[1:]) if index in self._paged_indices else last)

    def add_smaller_racks(self, point: Point) -> Iterator[Point]:
        """Add the card counts that the sampling skipped just below `point`, and yield them."""
        if "cards" in self._choices:
            return
        arrangement = self.arrangements[point.arrangement]
        layout_keys = {key: arrangement[key] for key in _LAYOUT_KEYS}
        steps = (step / _REFINEMENT / _COUNTS_PER_OCTAVE for step in range(1, _REFINEMENT))
        counts = self._drop_idle_cards(
            (ceil(arrangement["cards"] / 2**step) for step in steps), arrangement["vector_split"]
        )
        for cards, size in sorted(
            self._list_resident(counts, self._count_cards_by_size(layout_keys))
        ):
            keys = {"cards": cards, "card_bytes": size, **layout_keys}
            if keys not in self.arrangements:
                self.arrangements.append(keys)
            yield point._replace(arrangement=self.arrangements.index(keys))

    def list_neighbours(self, point: Point) -> Iterator[Point]:
        """Yield the racks that differ in one option, or have an adjacent arrangement."""
        options = point.options
        for position, axis in enumerate(self.axes):
            for index in range(len(axis)):
                yield point._replace(options=(*options[:position], index, *options[position + 1 :]))
        for index in (point.arrangement - 1, point.arrangement + 1):
            if 0 <= index < len(self.arrangements):
                yield point._replace(arrangement=index)
