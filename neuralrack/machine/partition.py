"""The assignment of neurons to cards and pages, and the way in which the host drives them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import limits
from .._jit.compilation import inline
from .._util.arrays import Indices
from ..errors import InputError, validate_int
from .layout import Layout, bits_to_bytes

Z80_MEMORY_BYTES = 1 << 16


class NeuronMap(NamedTuple):
    """`Partition.locate` as tables, for compiled code."""

    blocks: Indices = np.zeros(0, np.int64)  # [neuron]
    slots: Indices = np.zeros(0, np.int64)  # [neuron]
    block_sizes: Indices = np.zeros(0, np.int64)  # [block]
    interleaved: bool = False


@dataclass(frozen=True)
class Partition:
    """An array that exceeds the rack is split into full pages and a last page with the remainder.

    A group is the `layout.vector_split` consecutive cards that share each of their neurons; without
    a split it is one card. A block is one group's neurons on one page. Within a page, the blocks'
    sizes differ by at most one, and the larger ones are first.
    """

    neuron_count: int
    card_count: int
    layout: Layout
    paging: str = "naive"  # a policy other than "auto"; it has no effect on a resident array
    window: int = 1  # consecutive presentations whose vectors are searched together
    stale: bool = False  # a window's winners are found before any of its updates
    interleaved: bool = False
    sparse: bool = False  # an update visits only the range of slots that have gains
    overlap: bool = False

    def __post_init__(self) -> None:
        order = validate_int("the vector order", self.layout.order, 1, limits.ORDER)
        if (weight_bytes := self.neuron_count * order) > limits.WEIGHT_BYTES:
            raise InputError(
                f"{self.neuron_count:,} neurons of order {order:,} are {weight_bytes:,} bytes "
                f"of weights; the limit is {limits.WEIGHT_BYTES:,}"
            )
        if not self.layout.capacity:
            hint = f" of {split:,} or more" if (split := self.layout.find_min_split()) else ""
            raise InputError(
                f"a neuron of order {order:,} does not fit a card of {self.layout.card_bytes:,} "
                f"bytes, which holds at most order {self.layout.find_max_order():,}; "
                f"use larger cards (card_bytes), or more cards for each neuron (vector_split{hint})"
            )

    @property
    def group_count(self) -> int:
        return self.card_count // self.layout.vector_split

    @cached_property
    def page_neurons(self) -> int:
        return min(self.neuron_count, self.group_count * self.layout.capacity)

    @cached_property
    def page_count(self) -> int:
        return -(-self.neuron_count // self.page_neurons)

    @property
    def paged(self) -> bool:
        """Whether the array exceeds the rack."""
        return self.neuron_count > self.page_neurons

    @property
    def policy(self) -> str:
        """The paging policy in use, or "resident"."""
        return self.paging if self.paged else "resident"

    @property
    def host_neurons(self) -> int:
        """The neurons that the host computes itself: those after the first page."""
        return self.neuron_count - self.page_neurons if self.paging == "host" else 0

    @property
    def card_page_count(self) -> int:
        """The pages that the cards compute."""
        return 1 if self.paging == "host" else self.page_count

    @property
    def loads_blocks(self) -> bool:
        """Whether an update loads only the blocks that have gains."""
        return self.policy in ("neighbourhood", "window")

    @property
    def block_count(self) -> int:
        full_pages = self.page_count - 1
        remainder = self.neuron_count - full_pages * self.page_neurons
        return full_pages * self.group_count + min(remainder, self.group_count)

    @property
    def max_slots(self) -> int:
        return -(-self.page_neurons // self.group_count)

    @property
    def index_bits(self) -> int:
        """The width of a neuron index. It also holds `neuron_count` itself."""
        return self.neuron_count.bit_length()

    @property
    def host_memory_bytes(self) -> int:
        """The host's memory for paged weights, and for a window's vectors and results."""
        layout = self.layout
        neurons = self.neuron_count if self.card_page_count > 1 else self.host_neurons
        result_bytes = bits_to_bytes(layout.total_distance_bits) + bits_to_bytes(self.index_bits)
        result_bytes *= self.block_count if self.policy == "window" else 1
        window_bytes = self.window * (layout.vector_bytes * layout.vector_split + result_bytes)
        has_window = self.stale or self.policy == "window"
        return neurons * layout.neuron_bytes + has_window * window_bytes

    def count_group_neurons(self, page: int) -> Indices:
        """Return the size of each group's block for `page`."""
        neurons = min(self.page_neurons, self.neuron_count - page * self.page_neurons)
        quotient, remainder = divmod(neurons, self.group_count)
        return quotient + (np.arange(self.group_count, dtype=np.int64) < remainder)

    def count_card_neurons(self, page: int) -> Indices:
        """Return the number of neurons, or of parts of neurons, on each card for `page`."""
        counts = np.repeat(self.count_group_neurons(page), self.layout.vector_split)
        return np.append(counts, np.zeros(self.card_count - len(counts), np.int64))

    def compute_bases(self, page: int) -> Indices:
        """Return the index of each group's first neuron for `page`."""
        counts = self.count_group_neurons(page)
        offsets = np.arange(len(counts)) if self.interleaved else np.cumsum(counts) - counts
        return page * self.page_neurons + offsets

    def locate(self, neurons: Indices) -> tuple[Indices, Indices, Indices]:
        """Return the block, the slot and the block's size for each of `neurons`."""
        pages, offsets = np.divmod(neurons, self.page_neurons)
        page_sizes = np.minimum(self.neuron_count - pages * self.page_neurons, self.page_neurons)
        size, larger_count = np.divmod(page_sizes, self.group_count)
        if self.interleaved:
            slots, groups = np.divmod(offsets, self.group_count)
        else:
            is_larger = offsets < larger_count * (size + 1)
            groups, slots = np.divmod(offsets - ~is_larger * larger_count, size + is_larger)
        return pages * self.group_count + groups, slots, size + (groups < larger_count)

    def build_neuron_map(self) -> NeuronMap:
        """The tables are empty unless an update depends on its neurons' blocks or slots."""
        if not (self.sparse or self.loads_blocks):
            return NeuronMap()
        blocks, slots, sizes = self.locate(np.arange(self.neuron_count))
        return NeuronMap(blocks, slots, sizes[slots == 0], self.interleaved)

    def count_lookahead(self, stop: int, passes: int) -> int:
        """Return how many later vectors the host uses in the presentations before `stop`."""
        return min(max(-stop % self.window, int(self.overlap)), passes - stop)


@inline
def find_slot_range(neurons: NeuronMap, first: int, last: int) -> tuple[int, int]:
    """Return the start and stop of the slots of neurons `first` to `last`, on one page."""
    if neurons.interleaved or neurons.blocks[first] == neurons.blocks[last]:
        return neurons.slots[first], neurons.slots[last] + 1
    return 0, neurons.block_sizes[neurons.blocks[first]]
