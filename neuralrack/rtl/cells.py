"""The measured size of the card. scripts/measure_cells.py writes cells.json."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from ..machine.microcode import Modifier, Operand, Operation, Rom


@cache
def load_variants() -> dict[str, dict[str, Any]]:
    """Return the figures of each variant. A name lists the variant's differences from "base"."""
    return dict(json.loads((files(__package__) / "cells.json").read_text("utf-8"))["variants"])


def compute_part_cells() -> dict[str, int]:
    """Return the logic cells of each part of a card, as a difference between two variants."""
    cells = {name: figures["logic_cells"] for name, figures in load_variants().items()}
    return {
        "base": cells["no difference memory"],
        "difference": cells["base"] - cells["no difference memory"],
        "multiplier": cells["euclidean"] - cells["base"],
        "shifter": cells["proportional"] - cells["euclidean"],
        "guard": cells["proportional, guard"] - cells["proportional"],
        "wired_and": cells["wired-and"] - cells["base"],
    }


def needs_multiplier(rom: Rom) -> bool:
    """Return whether any word multiplies by a value that can be other than -1, 0 or 1."""
    return any(
        word.modifier != Modifier.SIGN and word.right != Operand.PRESENT
        for word in rom.words
        if word.operation == Operation.MULTIPLY
    )


def list_parts(rom: Rom) -> list[str]:
    """Return the keys of `compute_part_cells` that a card needs to run `rom`."""
    shifts = (Operation.SHIFT_LEFT, Operation.SHIFT_RIGHT)
    is_needed = {
        "base": True,
        "difference": Operand.DIFF in rom.operands,
        "multiplier": needs_multiplier(rom),
        "shifter": any(word.operation in shifts for word in rom.words),
        "guard": Operand.GUARD in rom.operands,
    }
    return [part for part, needed in is_needed.items() if needed]


def count_logic_cells(rom: Rom) -> int:
    """Return the cells of a polled card for `rom`: as measured, or else as the sum of its parts."""
    variants = load_variants().values()
    if measured := [figures["logic_cells"] for figures in variants if figures["rom"] == rom.digest]:
        return int(min(measured))  # the wired-AND variant has the base's ROM
    part_cells = compute_part_cells()
    return sum(part_cells[part] for part in list_parts(rom))
