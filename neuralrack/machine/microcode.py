"""The control word and the ROM. That the cards are microprogrammed at all is our assumption.

A control word computes `target = left <operation> right` in one clock. Loops take no clocks: flags
on a loop's first and last words control the loop counters. There are no branches, so a routine's
duration does not depend on the data.
"""

import hashlib
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import bitstring
import numpy as np

from .._util.arrays import Indices, Records
from .card import Register


class Routine(IntEnum):
    """The four entry points of a ROM. Writing a value to COMMAND starts that routine."""

    SEARCH = 0
    SEARCH_MASKED = 1
    GAINS = 2
    UPDATE = 3


class Operation(IntEnum):
    MOVE = 0
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    SHIFT_RIGHT = 4
    AND = 5
    LESS = 6
    MIN = 7
    MAX = 8
    SHIFT_LEFT = 9
    OR = 10
    XOR = 11
    GREATER = 12


class Operand(IntEnum):
    """The operands other than registers. Their codes follow those of `Register`."""

    WEIGHT = len(Register)
    GUARD = WEIGHT + 1
    DIFF = WEIGHT + 2
    INPUT = WEIGHT + 3
    PRESENT = WEIGHT + 4
    GAIN = WEIGHT + 5
    NEURON = WEIGHT + 6
    FRACTION = WEIGHT + 7
    LARGEST = WEIGHT + 8
    CONSTANT = WEIGHT + 9
    BYTE_AT_B = WEIGHT + 10  # any byte of the card's memory, at the address in B
    ELEMENT = WEIGHT + 11  # the element loop's counter


class Modifier(IntEnum):
    """The function applied to the right operand before the operation."""

    NONE = 0
    MAGNITUDE = 1
    SIGN = 2


class Condition(IntEnum):
    ALWAYS = 0
    FLAG = 1
    IN_RUN = 2


class ControlWord(NamedTuple):
    operation: int
    target: int
    left: int
    right: int
    modifier: int = Modifier.NONE
    condition: int = Condition.ALWAYS
    begins_neurons: int = 0
    begins_elements: int = 0
    ends_elements: int = 0
    ends_neurons: int = 0
    halts: int = 0
    constant: int = 0


CONSTANT_BITS = 17
WORD_FORMAT = f"u4, u6, u6, u6, u2, u2, u1, u1, u1, u1, u1, i{CONSTANT_BITS}"
WORD_BITS = 48
ENTRY_FORMAT = f"{len(Routine)}*u16"
ENTRY_BITS = 16 * len(Routine)
ROM_WORDS = 1024


@dataclass(frozen=True)
class Rom:
    """Assembled firmware, as `assemble` returns it.

    Parameters
    ----------
    image : bytes
        Each routine's 16-bit entry address, then the 48-bit control words, highest bit first.
    """

    image: bytes

    @classmethod
    def from_routines(cls, routines: dict[Routine, list[ControlWord]]) -> Rom:
        ordered = [routines[routine] for routine in Routine]
        entries = [sum(map(len, ordered[:routine])) for routine in Routine]
        words = [bitstring.pack(WORD_FORMAT, *word) for routine in ordered for word in routine]
        parts = [bitstring.pack(ENTRY_FORMAT, *entries), *words]
        return cls(bitstring.Bits.from_joined(parts).to_bytes())

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.image).hexdigest()[:16]

    @cached_property
    def entries(self) -> Indices:
        return np.array(bitstring.Bits.from_bytes(self.image).unpack(ENTRY_FORMAT), np.int64)

    @cached_property
    def words(self) -> list[ControlWord]:
        bits = bitstring.Bits.from_bytes(self.image)[ENTRY_BITS:]
        return [ControlWord._make(word.unpack(WORD_FORMAT)) for word in bits.cut(WORD_BITS)]

    @cached_property
    def decoded(self) -> Records:
        """The control words as a record array, for compiled code."""
        return np.array(self.words, [(name, np.int32) for name in ControlWord._fields])

    @cached_property
    def operands(self) -> set[int]:
        return {code for word in self.words for code in (word.target, word.left, word.right)}

    def get_routine(self, routine: Routine) -> list[ControlWord]:
        words = self.words[self.entries[routine] :]
        return words[: 1 + next(index for index, word in enumerate(words) if word.halts)]

    def find_routine(self, address: int) -> Routine:
        return Routine(int(np.searchsorted(self.entries, address, "right")) - 1)

    def clocks(self, routine: Routine, slots: int, order: int) -> int:
        """Compute a routine's duration without running it.

        Parameters
        ----------
        routine : Routine
        slots : int
            The iterations of the neuron loop: the number of neurons on the fullest card.
        order : int
            The iterations of the element loop.

        Returns
        -------
        int
            The number of card clocks.
        """
        total, neuron_repeats, element_repeats = 0, 1, 1
        for word in self.get_routine(routine):
            neuron_repeats = slots if word.begins_neurons else neuron_repeats
            element_repeats = order if word.begins_elements else element_repeats
            total += neuron_repeats * element_repeats
            element_repeats = 1 if word.ends_elements else element_repeats
            neuron_repeats = 1 if word.ends_neurons else neuron_repeats
        return total
