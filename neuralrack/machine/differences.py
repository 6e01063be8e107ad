"""Derives the firmware of a card without difference memory from the shipped firmware."""

import re
from functools import cache

from .assembler import assemble, disassemble, get_shipped_rom
from .layout import Layout
from .microcode import Rom


@cache
def _recompute_differences(rom: Rom, masked: bool) -> Rom:
    """Keep each difference in register B, which the update computes again for each element.

    The shipped routines use B only after their last read of `diff`.
    """
    searches, heading, update = disassemble(rom).partition("routine update")
    searches = searches.replace("diff = a\n", "")  # it served only the update
    difference = "diff = input - weight\n" + masked * "diff = diff * present\n"
    update = update.replace("for element\n", f"for element\n{difference}")
    return assemble(re.sub(r"\bdiff\b", "b", searches + heading + update))


def select_shipped_rom(rule: str, layout: Layout) -> Rom:
    """Return the shipped firmware for `rule` and the search, guard bits and memory of `layout`."""
    rom = get_shipped_rom(rule, layout.search, layout.guard_bits > 0)
    return rom if layout.difference_memory else _recompute_differences(rom, layout.masked)
