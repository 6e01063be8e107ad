"""Runs the commonest steps of the script whole, when nothing can observe their single words.

The state and the counters after a step are those that `sequencer.complete_event` leaves. That
function runs every other step, and any step that would raise an alarm or meet a bus error.
"""

from typing import Any

import numpy as np

from .._jit.compilation import inline
from .._util.arrays import Indices, Records
from . import bus
from .card import Cards, Register
from .host_loops import advance_card, advance_part, advance_run
from .host_state import HostState
from .job import Batch
from .script import Action, Loop
from .sequencer import (
    compare_distance,
    exceeds_width,
    get_block_offset,
    get_select_lines,
    get_write_value,
    has_contiguous_weights,
    merge_result,
)


@inline
def _has_errors(host: HostState, cards: Cards, register: int, size: int) -> bool:
    """Test whether a bus error will hit any of the next `size` bytes."""
    word_bytes, errors = host.constants[0]["word_bytes"], 0
    if cards.faults.bus_error_rate:
        for index, start in enumerate(range(0, size, word_bytes)):
            errors |= bus.draw_errors(cards, register, min(word_bytes, size - start), index)
    return errors != 0


@inline
def _transfer_register(host: HostState, cards: Cards, step: Any) -> int:
    """Return the number of bytes transferred, which is 0 if the step must go word by word."""
    register, size, select = step["register"], step["size"], get_select_lines(host, step["select"])
    if register == Register.DATA or _has_errors(host, cards, register, size):
        return 0
    if step["action"] != Action.READ:
        bus.write_word(cards, select, register, 0, size, get_write_value(host, step), 0)
    elif exceeds_width(host, cards, register, select, 8 * size):
        return 0
    else:
        host.registers[np.uint64(register)] = bus.read_word(cards, select, register, 0, size, 0)
    bus.split_last_word(cards, host.constants[0]["word_bytes"])
    return int(size)


@inline
def _transfer_block(host: HostState, cards: Cards, batch: Batch, step: Any, max_bytes: int) -> int:
    """Return the number of bytes transferred, which is 0 if the step must go word by word."""
    size, block, constants = step["size"], host.weights, host.constants[0]
    if step["action"] == Action.SEND_VECTOR:
        block = host.vectors[batch.rows[host.state[0]["vector"]]]
    else:
        size *= host.registers[Register.NEURONS.value]
    select, word_bytes = get_select_lines(host, step["select"]), constants["word_bytes"]
    if not 0 < size <= max_bytes or not bus.can_transfer_block(cards, select, size):
        return 0
    if _has_errors(host, cards, Register.DATA.value, size):
        return 0
    is_read, last_word = step["action"] == Action.FETCH_WEIGHTS, 0
    chunk_size = size if has_contiguous_weights(host, cards) else step["size"]
    for index in range(0, size, chunk_size):
        start = get_block_offset(host, cards, step, index)
        bus.copy_block(cards, select, block[start : start + chunk_size], is_read)
    for index in range(size - 1, (size - 1 & -word_bytes) - 1, -1):
        last_word = last_word << 8 | block[get_block_offset(host, cards, step, index)]
    bus.record_block(cards, select, size, word_bytes, last_word, is_read)
    return int(size)


@inline
def run_bursts(
    host: HostState,
    cards: Cards,
    entries: Indices,
    batch: Batch,
    steps: Records,
    winners: Indices,
    clock: Any,
    phase_cycles: Indices,
    max_clocks: int,
) -> None:
    """Run steps until one starts a routine, needs `complete_event`, or may pass `max_clocks`.

    The cards must be idle, and the host at the start of a step.
    """
    state, word_shift = host.state[0], host.constants[0]["word_bytes"] >> 1
    pc, total, issue_total, bus_total = state["pc"], 0, 0, 0
    while True:
        step, remaining = steps[np.uint64(pc)], max_clocks - total
        action, clocks, next_pc = step["action"], step["clocks"], pc + 1
        if 4 * clocks > remaining:  # a register takes up to four words
            break
        if action <= Action.START:
            if Action.SEND_VECTOR <= action <= Action.FETCH_WEIGHTS:
                size = _transfer_block(host, cards, batch, step, remaining // clocks)
            else:
                size = _transfer_register(host, cards, step)
            if not size:
                break
            word_count = (size - 1 >> word_shift) + 1
            issue_total += word_count * step["issue_clocks"]
            clocks *= word_count
            bus_total += clocks
        elif action == Action.COMPARE:
            compare_distance(host, step)
        elif action == Action.ADD_PART:
            state["sum"] += host.registers[Register.BEST.value]
        elif action == Action.MERGE_SUM or action == Action.MERGE_CARD:
            merge_result(host, cards, batch, action == Action.MERGE_SUM)
            winners[np.uint64(state["vector"])] = state["winner"]
        elif action == Action.LOOP or action == Action.END_LOOP:
            entering, loop = action == Action.LOOP, step["value"]
            if loop == Loop.CARD:
                has_item = advance_card(host, Loop.CARD.value, entering)
            elif loop == Loop.PART:
                has_item = advance_part(host, entering)
            elif loop == Loop.RUN:
                has_item = advance_run(host, Loop.RUN.value)
            else:
                break
            host.loop_counts[np.uint64(loop)] += has_item
            next_pc = step["jump"] if has_item != entering else next_pc
        elif action != Action.DELAY:
            break
        pc, total, clock["phase"] = next_pc, total + clocks, step["phase"]
        phase_cycles[np.uint64(step["phase"])] += clocks
        if action == Action.START:
            clock["routine_phase"] = step["phase"]
            bus.start_routine(cards, entries)
            break
    state["pc"] = pc
    state["presentation_clocks"] += total
    clock["cycles"] += total
    clock["issue_cycles"] += issue_total
    clock["bus_busy_cycles"] += bus_total - issue_total
