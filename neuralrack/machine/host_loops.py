"""The loops of the host's script. Each function moves to the first or the next item.

A function returns False if there is no such item.
"""

from .._jit.compilation import inline
from .card import Register
from .host_state import INFINITY, NO_WINNER, HostState
from .job import Batch
from .partition import find_slot_range
from .script import Loop
from .stencil import row_exists


@inline
def _list_runs(host: HostState, batch: Batch, first_neuron: int) -> None:
    """List the winner's runs of equal gain from `first_neuron` on, split at rows and pages."""
    state, constants, stencil = host.state[0], host.constants[0], host.stencil
    winner, gains = state["winner"], batch.gains[batch.steps[state["vector"]]]
    state["run"] = state["run_count"] = 0
    if winner == NO_WINNER:
        return
    rings = stencil.rings[stencil.row_shifts[winner]]
    centre, column = rings.shape[1] // 2, stencil.coordinates[winner, -1]
    count, is_paged = 0, constants["page_count"] > 1
    for row in range(len(rings)):
        if not row_exists(stencil, winner, row):
            continue
        previous = 0
        for offset in range(max(-centre, -column), min(centre + 1, stencil.shape[-1] - column)):
            gain = gains[rings[row, centre + offset]]
            neuron = winner + stencil.row_strides[row] + offset
            if gain != 0 and neuron >= first_neuron:
                if gain != previous or (is_paged and neuron % constants["page_neurons"] == 0):
                    run = host.runs[count]
                    run["first"], run["count"], run["gain"] = neuron, 0, gain
                    count += 1
                host.runs[count - 1]["count"] += 1
            previous = gain
    state["run_count"] = count


@inline
def _is_on_page(host: HostState, run: int) -> bool:
    """Test whether `run` exists, and starts before the end of the current page."""
    state = host.state[0]
    page_stop = (state["page"] + 1) * host.constants[0]["page_neurons"]
    return bool(run < state["run_count"] and host.runs[run]["first"] < page_stop)


@inline
def _is_last_page(host: HostState) -> int:
    return int(host.state[0]["page"] == host.constants[0]["page_count"] - 1)


@inline
def _select_all_slots(host: HostState) -> None:
    host.state[0]["first_slot"] = 0
    host.registers[Register.SLOTS.value] = host.card_neurons[_is_last_page(host), 0]


@inline
def _advance_presentation(host: HostState, batch: Batch, entering: bool) -> bool:
    state = host.state[0]
    index = state["presentation"] = state["vector"] = 0 if entering else state["presentation"] + 1
    state["presentation_clocks"] = 0
    if index == len(batch.rows) - batch.lookahead:
        return False
    state["best"], state["winner"], state["nearest_card"] = INFINITY, NO_WINNER, 0
    host.registers[Register.ROUND.value] = batch.round_offsets[index]
    return True


@inline
def _advance_vector(host: HostState, batch: Batch, loop: int, entering: bool) -> bool:
    state, window = host.state[0], host.constants[0]["window"]
    index, results = state["presentation"], host.window_results
    if entering:
        vector = index + (loop == Loop.LATER_VECTOR)
    else:
        vector = state["vector"] + 1
        if host.constants[0]["stale"]:
            results[vector - 1 - index, 0] = state["best"]
            results[vector - 1 - index, 1] = state["winner"]
    if vector == min(index + window - (batch.first + index) % window, len(batch.rows)):
        state["vector"] = index
        return False
    state["vector"], state["page_best"] = vector, INFINITY
    if host.constants[0]["stale"]:
        state["best"], state["winner"] = results[vector - index, 0], results[vector - index, 1]
        host.registers[Register.ROUND.value] = batch.round_offsets[vector]
    return True


@inline
def _advance_page(host: HostState, loop: int, entering: bool) -> bool:
    state, constants = host.state[0], host.constants[0]
    page = 0 if entering else state["page"] + 1
    if loop == Loop.PAGE_TO_UPDATE:
        if state["run"] == state["run_count"]:
            return False
        page = host.runs[state["run"]]["first"] // constants["page_neurons"]
    if page >= constants["card_page_count"]:
        return False
    state["page"], state["page_best"] = page, INFINITY
    _select_all_slots(host)
    blocks, first_block = host.neuron_map.blocks, page * len(host.has_gains)
    if loop == Loop.PAGE_TO_UPDATE and len(blocks):
        host.has_gains[:] = False
        index = state["run"]
        while _is_on_page(host, index):
            first, count = host.runs[index]["first"], host.runs[index]["count"]
            for block in range(blocks[first], blocks[first + count - 1] + 1):
                host.has_gains[block - first_block] = True
            index += 1
    return True


@inline
def advance_card(host: HostState, loop: int, entering: bool) -> bool:
    state, is_last = host.state[0], _is_last_page(host)
    card, card_count = 0 if entering else state["card"] + 1, host.card_neurons.shape[1]
    while loop == Loop.CARD_TO_UPDATE and card < card_count and not host.has_gains[card]:
        card += 1
    if card == card_count or host.card_neurons[is_last, card] == 0:
        return False
    state["card"], state["sum"] = card, 0
    page_start = state["page"] * host.constants[0]["page_neurons"]
    host.registers[Register.BASE.value] = page_start + host.bases[is_last, card]
    host.registers[Register.NEURONS.value] = host.card_neurons[is_last, card]
    return True


@inline
def advance_part(host: HostState, entering: bool) -> bool:
    state = host.state[0]
    part = 0 if entering else state["part"] + 1
    has_item = part < host.constants[0]["vector_split"]
    state["part"] = part if has_item else 0
    return bool(has_item)


@inline
def _advance_slots(host: HostState, loop: int, entering: bool) -> bool:
    state, slot_count = host.state[0], host.card_neurons[_is_last_page(host), 0]
    start = 0 if entering else state["first_slot"] + 1
    stop = start + 1
    if stop > slot_count or (loop == Loop.SLOT_RANGE and not entering):
        _select_all_slots(host)
        return False
    if loop == Loop.SLOT_RANGE:
        start, index = slot_count, state["run"]
        while _is_on_page(host, index):
            first, count = host.runs[index]["first"], host.runs[index]["count"]
            low, high = find_slot_range(host.neuron_map, first, first + count - 1)
            start, stop, index = min(start, low), max(stop, high), index + 1
    state["first_slot"], host.registers[Register.SLOTS.value] = start, stop
    return True


@inline
def advance_run(host: HostState, loop: int) -> bool:
    state = host.state[0]
    if state["run"] == state["run_count"]:
        return False
    if loop == Loop.RUN and not _is_on_page(host, state["run"]):
        return False
    run = host.runs[state["run"]]
    state["run"] += 1
    host.registers[Register.RUN_FIRST.value] = run["first"]
    host.registers[Register.RUN_COUNT.value] = run["count"]
    host.registers[Register.RUN_GAIN.value] = run["gain"]
    return True


@inline
def advance_loop(host: HostState, batch: Batch, loop: int, entering: bool) -> bool:
    state, constants = host.state[0], host.constants[0]
    if entering and Loop.PAGE_TO_UPDATE <= loop <= Loop.HOST_RUN:
        first_page = state["page"] if loop == Loop.PAGE_IF_UPDATED else int(loop == Loop.HOST_RUN)
        _list_runs(host, batch, first_page * constants["page_neurons"])
    if loop == Loop.CARD or loop == Loop.CARD_TO_UPDATE:
        return advance_card(host, loop, entering)
    if loop == Loop.RUN or loop == Loop.HOST_RUN:
        return advance_run(host, loop)
    if loop == Loop.PAGE or loop == Loop.PAGE_TO_UPDATE:
        return _advance_page(host, loop, entering)
    if loop == Loop.PRESENTATION:
        return _advance_presentation(host, batch, entering)
    if loop == Loop.VECTOR or loop == Loop.LATER_VECTOR:
        return _advance_vector(host, batch, loop, entering)
    if loop == Loop.SLOT or loop == Loop.SLOT_RANGE:
        return _advance_slots(host, loop, entering)
    if loop == Loop.PART:
        return advance_part(host, entering)
    if loop == Loop.HOST_NEURON:
        first = host.registers[Register.RUN_FIRST.value]
        state["host_neuron"] = first if entering else state["host_neuron"] + 1
        return bool(state["host_neuron"] < first + host.registers[Register.RUN_COUNT.value])
    if not entering:  # the other loops have at most one item
        return False
    if loop == Loop.PAGE_IF_UPDATED:
        return _is_on_page(host, state["run"])
    if loop == Loop.NEXT_VECTOR:
        state["vector"] = min(state["presentation"] + 1, len(batch.rows) - 1)
        return True
    index = batch.first + state["presentation"]
    if loop == Loop.FIRST_PRESENTATION:
        return bool(index == 0)
    if index % constants["window"]:
        return False
    for results in host.window_results:
        results[0], results[1] = INFINITY, NO_WINNER
    return True
