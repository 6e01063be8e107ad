"""The compiled interpreter of the host's script. It advances by one event at a time."""

from typing import Any

import numpy as np

from .._jit.compilation import inline
from .._util.arrays import Bytes, Indices
from . import bus
from .card import Alarm, Cards, Register
from .config import RackConfig
from .host_loops import advance_loop
from .host_neurons import compute_distance, update_neuron
from .host_state import CONSTANTS, GAIN_RUN, KEY_SHIFT, NO_WINNER, STATE, HostState
from .job import Batch, Job
from .metrics import SEARCH_METRICS
from .partition import NeuronMap
from .script import HOST_COPY, Action, Loop, Select
from .stencil import WINNER_STENCIL


def create_bare_host(rack: RackConfig) -> HostState:
    """Create a host without an array, for steps that have no loops."""
    constants = np.zeros(1, CONSTANTS)
    constants["word_bytes"], constants["vector_split"] = rack.timing.word_bytes, 1
    return HostState(
        state=np.zeros(1, STATE),
        constants=constants,
        registers=np.zeros(len(Register), np.int64),
        loop_counts=np.zeros(len(Loop), np.int64),
        runs=np.zeros(0, GAIN_RUN),
        contending=np.zeros(rack.cards, np.bool_),
        has_gains=np.zeros(0, np.bool_),
        weights=np.zeros(0, np.uint8),
        vectors=np.zeros((0, 0), np.uint8),
        card_neurons=np.zeros((2, 0), np.int64),
        bases=np.zeros((2, 0), np.int64),
        block_keys=np.zeros((0, 0), np.int64),
        window_results=np.zeros((0, 2), np.int64),
        neuron_map=NeuronMap(),
        stencil=WINNER_STENCIL,
    )


def create_host(job: Job, weights: Bytes, vectors: Bytes, checks_replies: bool) -> HostState:
    host, partition, layout = create_bare_host(job.rack), job.partition, job.partition.layout
    for name in ("page_neurons", "page_count", "card_page_count", "window", "stale"):
        host.constants[name] = getattr(partition, name)
    for name in ("vector_split", "card_order", "masked", "gain_bits", "guard_bits"):
        host.constants[name] = getattr(layout, name)
    host.constants["is_squared"] = SEARCH_METRICS[layout.search].is_squared
    host.constants[["sign", "wrap", "checks_replies"]] = (
        job.rule == "sign",
        job.wrap,
        checks_replies,
    )
    host.constants["truncates"] = job.rule == "truncating"
    padded = np.zeros((len(weights), layout.vector_split * layout.card_neuron_bytes), np.uint8)
    padded[:, : layout.neuron_bytes] = weights
    pages, table_rows = (0, partition.page_count - 1), partition.window
    table_rows *= partition.policy == "window"
    return host._replace(
        runs=np.zeros(partition.neuron_count, GAIN_RUN),
        has_gains=np.zeros(partition.group_count, np.bool_),
        weights=padded.ravel(),
        vectors=vectors,
        card_neurons=np.stack([partition.count_group_neurons(page) for page in pages]),
        bases=np.stack([partition.compute_bases(p) - p * partition.page_neurons for p in pages]),
        block_keys=np.zeros((table_rows, partition.block_count), np.int64),
        window_results=np.zeros((partition.window * partition.stale, 2), np.int64),
        neuron_map=partition.build_neuron_map(),
        stencil=job.stencil,
    )


@inline
def exceeds_width(host: HostState, cards: Cards, register: int, card: int, bits: int) -> bool:
    value = np.int64(cards.registers[np.uint64(register), np.uint64(card)])
    return bool(host.constants[0]["checks_replies"] and value >> bits)


@inline
def _check_width(host: HostState, cards: Cards, register: int, card: int, bits: int) -> None:
    if exceeds_width(host, cards, register, card, bits):
        cards.control[0]["register"] = register
        bus.raise_alarm(cards, Alarm.REGISTER_OVERFLOW, card, cards.registers[register, card])


@inline
def get_select_lines(host: HostState, select: int) -> int:
    state = host.state[0]
    if select == Select.CARD:
        return int(state["card"] * host.constants[0]["vector_split"] + state["part"])
    if select == Select.PART:
        return int(bus.FIRST_PART - state["part"])
    return bus.ALL_CARDS if select == Select.ALL else int(state["nearest_card"])


@inline
def has_contiguous_weights(host: HostState, cards: Cards) -> bool:
    """Test whether the weights of one card are consecutive bytes of `host.weights`."""
    return bool(host.constants[0]["vector_split"] == 1 and cards.neuron_stride == 1)


@inline
def get_block_offset(host: HostState, cards: Cards, step: Any, index: int) -> int:
    """Return where the host keeps byte `index` of the vector or the weights that `step` moves."""
    size, part, part_count = step["size"], host.state[0]["part"], host.constants[0]["vector_split"]
    if step["action"] == Action.SEND_VECTOR:
        return int(part * size + index)
    neuron = host.registers[Register.BASE.value]
    if not has_contiguous_weights(host, cards):
        neuron, index = neuron + index // size * cards.neuron_stride, index % size
    return int((neuron * part_count + part) * size + index)


@inline
def get_write_value(host: HostState, step: Any) -> int:
    value = step["value"]
    value = host.registers[np.uint64(step["register"])] if value == HOST_COPY else value
    return int(
        value | host.state[0]["first_slot"] << 8 if step["action"] == Action.START else value
    )


@inline
def _transfer_word(host: HostState, cards: Cards, batch: Batch, step: Any) -> bool:
    """Transfer one bus word of `step`. Return True if it was the last."""
    state, registers = host.state[0], host.registers
    action, register, done = step["action"], step["register"], state["done"]
    select, total, block = get_select_lines(host, step["select"]), step["size"], host.weights
    if action == Action.SEND_VECTOR:
        block = host.vectors[batch.rows[state["vector"]]]
    elif action == Action.SEND_WEIGHTS or action == Action.FETCH_WEIGHTS:
        total *= registers[Register.NEURONS.value]
    size = min(host.constants[0]["word_bytes"], total - done)
    errors = bus.draw_errors(cards, register, size)

    if action == Action.READ or action == Action.FETCH_WEIGHTS:
        data = bus.read_word(cards, select, register, done, size, errors)
        if action == Action.FETCH_WEIGHTS:
            for byte in range(size):
                block[get_block_offset(host, cards, step, done + byte)] = data >> 8 * byte & 0xFF
        else:
            _check_width(host, cards, register, select, 8 * total)
            registers[register] = (registers[register] if done else 0) | data << 8 * done
    else:
        data = 0
        if register == Register.DATA:
            for byte in range(size):
                offset = get_block_offset(host, cards, step, done + byte)
                data |= np.int64(block[offset]) << 8 * byte  # type: ignore[assignment]
        else:
            data = get_write_value(host, step) >> 8 * done
        bus.write_word(cards, select, register, done, size, data, errors)

    state["done"] += size
    return bool(state["done"] == total)


@inline
def compare_distance(host: HostState, step: Any) -> None:
    state, distance = host.state[0], host.registers[Register.BEST.value]
    if distance < state["page_best"]:  # a tie goes to the lower card
        state["page_best"] = distance
        if step["select"] == Select.CARD:
            state["nearest_card"] = state["card"]


@inline
def _keep_nearest(host: HostState, distance: int, neuron: int) -> None:
    """A tie goes to the lowest index."""
    state = host.state[0]
    if distance < state["best"] or (distance == state["best"] and neuron < state["winner"]):
        state["best"], state["winner"] = distance, neuron


@inline
def _choose_winner(host: HostState, cards: Cards) -> None:
    state, constants, winner = (
        host.state[0],
        host.constants[0],
        host.registers[Register.WINNER.value],
    )
    if winner >= len(host.runs):
        if constants["checks_replies"]:
            bus.raise_alarm(cards, Alarm.INVALID_WINNER, state["nearest_card"], winner)
    # A tie goes to the lower page. The host may have searched its own pages first.
    elif state["page_best"] < state["best"] or constants["card_page_count"] == 1:
        _keep_nearest(host, state["page_best"], winner)


@inline
def _get_window_index(host: HostState, batch: Batch) -> int:
    return int((batch.first + host.state[0]["vector"]) % host.constants[0]["window"])


@inline
def merge_result(host: HostState, cards: Cards, batch: Batch, is_sum: bool) -> None:
    state, registers = host.state[0], host.registers
    distance, neuron = registers[Register.BEST.value], registers[Register.WINNER.value]
    slot = state["first_slot"]
    if is_sum:
        distance, neuron = state["sum"], registers[Register.BASE.value] + slot * cards.neuron_stride
    if slot >= registers[Register.NEURONS.value] or neuron >= len(host.runs):
        return  # an empty slot, or a reply that a fault has corrupted
    if len(host.block_keys):
        keys, key = host.block_keys[_get_window_index(host, batch)], distance << KEY_SHIFT | neuron
        block = state["page"] * len(host.has_gains) + state["card"]
        keys[block] = min(key, keys[block]) if slot else key
    else:
        _keep_nearest(host, distance, neuron)


@inline
def _compute_on_host(host: HostState, cards: Cards, batch: Batch, action: int) -> None:
    state, constants = host.state[0], host.constants[0]
    vector = host.vectors[batch.rows[state["vector"]]]
    if action == Action.SCAN_BLOCKS:
        for key in host.block_keys[_get_window_index(host, batch)]:
            _keep_nearest(host, key >> KEY_SHIFT, key & (1 << KEY_SHIFT) - 1)
    elif action == Action.HOST_SEARCH:
        for neuron in range(constants["page_neurons"], len(host.runs)):
            _keep_nearest(host, compute_distance(host, vector, neuron), neuron)
    elif action == Action.HOST_UPDATE:
        update_neuron(host, cards, vector, state["host_neuron"])
    else:
        merge_result(host, cards, batch, action == Action.MERGE_SUM)


@inline
def complete_event(
    host: HostState, cards: Cards, entries: Indices, batch: Batch, step: Any, winners: Indices
) -> None:
    """Apply the bus word, arbitration round or host computation that has just ended."""
    state, action = host.state[0], step["action"]
    next_pc = state["pc"] + 1
    if action <= Action.START:
        if not _transfer_word(host, cards, batch, step):
            return
        if action == Action.START:
            bus.start_routine(cards, entries)
    elif action == Action.ARBITRATE:
        if state["done"] == 0:
            if step["value"] == 1:
                bus.begin_arbitration(cards, host.contending)
            for card in range(cards.card_count):
                if host.contending[card]:
                    _check_width(host, cards, step["register"], card, step["size"])
        state["done"] += 1
        bit = step["size"] - state["done"]
        state["nearest_card"] = bus.arbitrate_bit(cards, host.contending, step["register"], bit)
        if bit:
            return
    elif action == Action.COMPARE:
        compare_distance(host, step)
    elif action == Action.ADD_PART:
        state["sum"] += host.registers[Register.BEST.value]
    elif action == Action.LOOP or action == Action.END_LOOP:
        entering, loop = action == Action.LOOP, step["value"]
        if loop == Loop.PRESENTATION and not entering:
            cards.control[0]["lost_presentations"] += winners[state["presentation"]] == NO_WINNER
        has_item = advance_loop(host, batch, loop, entering)
        host.loop_counts[loop] += has_item
        if has_item != entering:
            next_pc = step["jump"]
    elif action != Action.DELAY:
        if action == Action.CHOOSE:
            _choose_winner(host, cards)
        else:
            _compute_on_host(host, cards, batch, action)
        winners[state["vector"]] = state["winner"]
    state["pc"], state["done"] = next_pc, 0
