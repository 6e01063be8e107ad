"""Runs a routine as native code once it has run long enough to repay its translation."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numba import types

from ..._jit.codegen import typed_intrinsic
from ..._jit.compilation import inline
from ..._jit.native import NativeFunction
from ..._util.arrays import Records, make_int64_record
from ...machine.bus import ALL_CARDS, raise_alarm
from ...machine.card import CARD_LANES, Alarm, Cards, Register
from ...machine.microcode import ControlWord, Rom
from .interpreter import get_card_pointers, interpret
from .translator import DECLINED, FUNCTION_NAME, FUNCTION_TYPE, Specialisation, translate_routine

# For each ROM address: the native code of a routine that starts there, or 0; and the clocks that
# may be interpreted from there before `run_cards` yields to `RoutineTable.update_entry`.
_ENTRY = make_int64_record("function", "budget")
_FIRST_BUDGET = 1 << 13
# The interpreter runs this many clocks in about half the time that one word takes to translate.
_CLOCKS_PER_TRANSLATED_WORD = 100_000


@dataclass
class _Profile:
    interpreted_clocks: int = 0
    function: NativeFunction | None = None


@lru_cache(maxsize=256)
def _get_profile(words: tuple[ControlWord, ...], specialisation: Specialisation) -> _Profile:
    """All racks of a process share the profile, so that many short runs are translated too."""
    return _Profile()


class RoutineTable:
    """The translations that one rack uses."""

    def __init__(self, rom: Rom) -> None:
        self._rom = rom
        self.entries = np.zeros(len(rom.words), _ENTRY)
        self.entries["budget"] = np.iinfo(np.int64).max
        self.entries["budget"][rom.entries] = _FIRST_BUDGET
        self._budgets = dict.fromkeys(rom.entries.tolist(), _FIRST_BUDGET)
        self._functions: dict[int, NativeFunction] = {}  # keeps the code of `entries` loaded

    def __reduce__(self) -> tuple[Any, ...]:
        return RoutineTable, (self._rom,)  # a copy must not keep addresses of code

    def update_entry(self, cards: Cards) -> bool:
        """If the current routine has spent its budget, renew it, and return True."""
        control = cards.control[0]
        address = int(control["pc"])
        if control["alarm"] or not control["busy"] or self.entries[address]["budget"] > 0:
            return False
        words = tuple(self._rom.get_routine(self._rom.find_routine(address)))
        profile = _get_profile(words, Specialisation.from_cards(cards))
        profile.interpreted_clocks += self._budgets[address] - int(self.entries[address]["budget"])
        remaining = len(words) * _CLOCKS_PER_TRANSLATED_WORD - profile.interpreted_clocks
        if remaining <= 0 or profile.function:
            self.translate_entry(cards, address)
        budget = max(min(profile.interpreted_clocks, remaining), _FIRST_BUDGET)
        self._budgets[address] = self.entries[address]["budget"] = budget
        return True

    def translate_entry(self, cards: Cards, address: int) -> None:
        """Use native code for the routine at `address`, while the cards keep their set-up."""
        words = tuple(self._rom.get_routine(self._rom.find_routine(address)))
        profile = _get_profile(words, specialisation := Specialisation.from_cards(cards))
        if not profile.function:
            module = translate_routine(words, specialisation)
            profile.function = NativeFunction(module, FUNCTION_NAME)
        self._functions[address] = profile.function
        self.entries[address]["function"] = profile.function.address


@typed_intrinsic
def _call_routine(typing: Any, function: Any, cards: Any, first_card: Any, max_clocks: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = get_card_pointers(context, builder, cards, arguments[1])
        callee = builder.inttoptr(arguments[0], FUNCTION_TYPE.as_pointer())
        return builder.call(callee, [*pointers, *arguments[2:]])

    return types.int64(types.int64, cards, types.int64, types.int64), lower


@inline
def loops_fit_memory(cards: Cards) -> bool:
    """Check once that the loops stay inside the memory, so that no clock needs a bounds check."""
    control, size, values = cards.control[0], len(cards.memory), cards.registers[:, 0]
    order, slots = values[Register.ORDER.value], values[Register.SLOTS.value]
    gain_bytes = 1 + (values[Register.GAIN_BITS.value] > 8)
    return bool(
        control["element"] < order
        and control["slot"] < slots
        and slots * order <= cards.weight_area_bytes >> (values[Register.GUARD_BITS.value] > 0)
        and 0 <= values[Register.GAINS_AT.value] <= size - slots * gain_bytes
        and 0 <= values[Register.MASK_AT.value] < size
    )


@inline
def run_cards(cards: Cards, rom: Records, entries: Records, max_clocks: int) -> int:
    """Clock the cards until they halt or `max_clocks` have passed. Return the clock count.

    It is 0 if the routine has spent its budget.
    """
    control = cards.control[0]
    if not loops_fit_memory(cards):
        raise_alarm(cards, Alarm.LOOP_OUT_OF_RANGE, ALL_CARDS, 0)
    pc, slot, element = control["pc"], control["slot"], control["element"]
    loops, entry = (control["neuron_loop"], control["element_loop"]), entries[np.uint64(pc)]
    if entry["budget"] <= 0:
        return 0
    # The analyser runs one clock at a time, and needs what only the interpreter records.
    function, clocks = (0 if element or max_clocks == 1 else entry["function"]), 0
    # Cards do not communicate during a routine, so each vector of cards runs to the end in turn.
    for card in range(0, cards.card_count, CARD_LANES):
        if control["alarm"]:
            break
        control["pc"], control["slot"], control["element"] = pc, slot, element
        clocks = _call_routine(function, cards, card, max_clocks) if function else DECLINED
        if clocks == DECLINED:
            control["neuron_loop"], control["element_loop"] = loops
            clocks = interpret(cards, rom, card, max_clocks)
            entry["budget"] -= clocks
    return clocks
