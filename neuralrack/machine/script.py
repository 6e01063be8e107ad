"""The host's program as data: nested steps of bus transactions and host computation."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .._util.arrays import Records, make_int64_record


class Action(IntEnum):
    WRITE = 0  # `size` bytes to `register`: `value`, or the host's copy if it is HOST_COPY
    READ = 1  # `size` bytes of `register` into the host's copy
    SEND_VECTOR = 2  # `size` bytes: the vector and its mask
    SEND_WEIGHTS = 3  # `size` bytes for each neuron on the card
    FETCH_WEIGHTS = 4
    START = 5  # write routine `value` to COMMAND, and wait while BUSY
    ARBITRATE = 6  # `size` rounds over the bits of `register`; `value` 1 resets the contenders
    COMPARE = 7  # keep the card just read if it is the page's nearest
    CHOOSE = 8  # keep the page's winner if it is the nearest so far
    DELAY = 9  # host computation with no effect on the bus
    LOOP = 10  # repeat `body` over Loop `value`
    END_LOOP = 11  # closes a LOOP in the flattened form
    STOP = 12
    MERGE_CARD = 13  # record the BEST and WINNER just read, or keep them if they are the nearest
    ADD_PART = 14  # add the BEST just read to the sum of a split neuron's partial distances
    MERGE_SUM = 15  # as MERGE_CARD, for that sum and the neuron in the slot
    SCAN_BLOCKS = 16  # find the winner among the recorded results of all blocks
    HOST_SEARCH = 17  # search the neurons that the host computes itself
    HOST_UPDATE = 18  # update one of them


class Loop(IntEnum):
    PRESENTATION = 0
    PAGE = 1  # the pages that the cards compute
    CARD = 2  # the page's cards, or groups of cards, that hold neurons
    RUN = 3  # the runs of equal gain on the page; a run ends with its row of the lattice
    # Entering any of the next three lists the winner's runs.
    PAGE_TO_UPDATE = 4  # the pages that the winner's neighbourhood touches
    PAGE_IF_UPDATED = 5  # once, if it touches the current page
    HOST_RUN = 6  # the runs among the host's own neurons
    HOST_NEURON = 7  # the neurons of that run
    CARD_TO_UPDATE = 8  # those of CARD that the neighbourhood touches
    PART = 9  # the cards of a group
    SLOT = 10  # the page's slots, for a routine that visits one
    SLOT_RANGE = 11  # once, for routines that visit the slots from the first gain to the last
    WINDOW = 12  # once, if the presentation starts a window
    VECTOR = 13  # the vectors from this presentation's to the end of its window
    LATER_VECTOR = 14  # the same without this presentation's
    FIRST_PRESENTATION = 15  # once, in the run's first presentation
    NEXT_VECTOR = 16  # once, with the next vector; the run's last presentation repeats its own


class Select(IntEnum):
    ALL = 0
    CARD = 1  # the card of the CARD loop
    NEAREST = 2  # the card that COMPARE or the arbitration kept
    PART = 3  # every card that holds the part of the PART loop


class Phase(IntEnum):
    """The category in which a step's clocks are counted."""

    HOST = 0
    BROADCAST = 1
    SEARCH = 2
    WINNER = 3
    GAINS = 4
    UPDATE = 5
    PAGING = 6
    LOADING = 7  # before the first presentation and after the last


HOST_COPY = -1


class ScriptStep(NamedTuple):
    action: Action
    phase: Phase = Phase.HOST
    clocks: int = 0  # per bus word or arbitration round; otherwise for the whole step
    select: Select = Select.ALL
    register: int = 0
    size: int = 0
    value: int = HOST_COPY
    issue_clocks: int = 0  # the first of a word's `clocks`, in which the bus is still free
    overlaps: bool = False  # the host runs this step without waiting for BUSY to fall
    overlap_clocks: int = 0  # for START: what the overlapping steps after it leave to the cards
    body: tuple[ScriptStep, ...] = ()


class Script(NamedTuple):
    load: tuple[ScriptStep, ...]
    present: tuple[ScriptStep, ...]
    read_back: tuple[ScriptStep, ...]
    # Restores what earlier presentations prepared for later ones. A resumed run is not charged.
    resume: tuple[ScriptStep, ...] = ()


_FLAT_STEP = make_int64_record(*ScriptStep._fields[:-1], "jump")


def flatten_steps(steps: tuple[ScriptStep, ...]) -> Records:
    """Flatten nested steps. LOOP jumps past its END_LOOP, and END_LOOP back to the body."""
    rows: list[tuple[int, ...]] = []

    def append_step(step: ScriptStep) -> None:
        start = len(rows)
        rows.append((*step[:-1], 0))
        if step.action == Action.LOOP:
            for inner in step.body:
                append_step(inner)
            rows.append((Action.END_LOOP, *step[1:-1], start + 1))
            rows[start] = (*step[:-1], len(rows))

    for step in (*steps, ScriptStep(Action.STOP)):
        append_step(step)
    return np.array(rows, _FLAT_STEP)
