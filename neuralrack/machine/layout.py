"""The addresses of the memory map in card.py, for any size of card.

Assumption: weights, differences and working memory divide a card in the ratio 1 : 2 : 1, or
3 : 0 : 1 without difference memory. Any number of guard bits occupies one whole byte before each
weight.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .. import limits
from .._util.arrays import Bytes
from .metrics import SEARCH_METRICS


def bits_to_bytes(bits: int) -> int:
    return -(-bits // 8)


def count_weight_area_bytes(card_bytes: int, difference_memory: bool) -> int:
    return card_bytes // 4 * (1 if difference_memory else 3)


@dataclass(frozen=True)
class Layout:
    """The addresses on a card, and the number of neurons that it holds.

    Parameters
    ----------
    card_bytes : int
        The size of the card's memory.
    order : int
        The number of elements in a vector.
    gain_bits : int, default=16
        The width of a gain.
    masked : bool, default=False
        Whether each vector is followed by a mask of its missing elements.
    guard_bits : int, default=0
        The fractional bits below each weight's byte.
    search : {"cityblock", "euclidean"}, default="cityblock"
        The search metric, which determines the width of a distance.
    difference_memory : bool, default=True
        Whether the card stores differences. Otherwise weights take their space.
    vector_split : int, default=1
        The number of cards that share each neuron. Each holds `card_order` of its elements.

    Examples
    --------
    >>> Layout(card_bytes=32_768, order=16).capacity
    512
    """

    card_bytes: int
    order: int
    gain_bits: int = 16
    masked: bool = False
    guard_bits: int = 0
    search: str = "cityblock"
    difference_memory: bool = True
    vector_split: int = 1

    @property
    def card_order(self) -> int:
        """The elements of a neuron on one card. Zeros pad the vector to a multiple of this."""
        return -(-self.order // self.vector_split)

    @property
    def card_neuron_bytes(self) -> int:
        """The bytes of one card's weight area that a neuron occupies."""
        return self.card_order * (2 if self.guard_bits else 1)

    @property
    def vector_bytes(self) -> int:
        """The bytes of one card's input and mask."""
        return self.card_order + (bits_to_bytes(self.card_order) if self.masked else 0)

    @property
    def neuron_bytes(self) -> int:
        """The bytes of a whole neuron, without padding."""
        return self.order * (2 if self.guard_bits else 1)

    @property
    def weight_area_bytes(self) -> int:
        return count_weight_area_bytes(self.card_bytes, self.difference_memory)

    @property
    def differences_address(self) -> int:
        return self.weight_area_bytes

    @property
    def input_address(self) -> int:
        return 3 * self.card_bytes // 4

    @property
    def mask_address(self) -> int:
        return self.input_address + self.card_order

    @property
    def gains_address(self) -> int:
        return self.input_address + self.vector_bytes

    @property
    def gain_bytes(self) -> int:
        return bits_to_bytes(self.gain_bits)

    @cached_property
    def capacity(self) -> int:
        """The neurons that one card holds; 0 if the order is too large for it."""
        if self.card_order > limits.CARD_ORDER:
            return 0
        gain_count = max(self.card_bytes - self.gains_address, 0) // self.gain_bytes
        return min(self.weight_area_bytes // self.card_neuron_bytes, gain_count)

    @property
    def distance_bits(self) -> int:
        """The width of the distance that one card computes."""
        return (SEARCH_METRICS[self.search].max_element_distance * self.card_order).bit_length()

    @property
    def total_distance_bits(self) -> int:
        return (SEARCH_METRICS[self.search].max_element_distance * self.order).bit_length()

    @property
    def address_bytes(self) -> int:
        return bits_to_bytes((self.card_bytes - 1).bit_length())

    def pack_weights(self, weights: Bytes, guards: Bytes | None = None) -> Bytes:
        """Convert to the cards' format, (neurons, neuron_bytes). `guards` defaults to zeros."""
        if not self.guard_bits:
            return weights
        guards = np.zeros_like(weights) if guards is None else guards
        return np.stack([guards, weights], axis=-1).reshape(len(weights), -1)

    def unpack_weights(self, packed: Bytes) -> tuple[Bytes, Bytes | None]:
        """Split the cards' format into the weights and the guard bits, if there are any."""
        if not self.guard_bits:
            return packed, None
        return packed[:, 1::2].copy(), packed[:, ::2].copy()

    def find_min_split(self) -> int | None:
        """Return the smallest `vector_split` at which a neuron fits, or None if there is none."""
        splits = range(1, limits.CARDS + 1)
        return next((s for s in splits if replace(self, vector_split=s).capacity), None)

    def find_max_order(self, neurons: int = 1) -> int:
        """Return the largest order at which a card holds `neurons` neurons, or 0 if none does."""
        orders = range(1, limits.ORDER + 1)
        return bisect_left(orders, True, key=lambda o: replace(self, order=o).capacity < neurons)
