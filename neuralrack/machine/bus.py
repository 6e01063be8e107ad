"""The shared bus. The paper says only that there is one: the protocol is our assumption.

Signals:

    SELECT    13 lines       a card's number; all ones for all cards; 8190 - k for part k
    REGISTER   5 lines       a register's number (see card.py)
    LANE       2 lines       the register's byte at which this word starts
    ENABLE     4 lines       the valid bytes of the word
    DATA       8, 16 or 32   the word, low byte first
    READ       1 line        the host's read strobe
    WRITE      1 line        the host's write strobe
    BUSY       1 line        wired OR; stalls the host while a routine runs
    CONTEST    1 line        wired AND; carries the arbitration
    LAST       1 line        high in the last clock of a word or of a round of arbitration
    ARBITRATE  1 line        the host's strobe for a round; DATA then holds the index of the bit
    GRANT     13 lines       the lowest card that still contends, from the backplane

The emulator implies the last three in its events, and the RTL has them as wires.

The host is the only master. A word takes `Timing.get_word_cycles()` clocks. The host spends the
first `Timing.get_issue_cycles()` on its instruction, with the bus free; the word occupies the bus
for the rest, and takes effect at the end of the last. A register wider than a word takes several,
and the first clears its upper bytes.

Not emulated: electrical behaviour, such as propagation delay and contention.
"""

import numpy as np

from .._jit.codegen import VECTOR_BYTES
from .._jit.compilation import inline
from .._jit.vector import splat, store
from .._util.arrays import Bytes, Flags, Indices
from .card import Alarm, Cards, Register
from .fault_injection import draw_bus_errors

_REGISTER_LANES = VECTOR_BYTES // 4
ALL_CARDS = -1
FIRST_PART = -2  # minus k, it selects every card that holds part k of a split vector


@inline
def raise_alarm(cards: Cards, alarm: Alarm, card: int, value: int) -> None:
    """Stop the rack. Only the first alarm is recorded."""
    control = cards.control[0]
    if not control["alarm"]:
        control["alarm"], control["alarm_card"], control["alarm_value"] = alarm, card, value


@inline
def store_byte(cards: Cards, address: int, card: int, value: int) -> None:
    faults = cards.faults
    if len(faults.stuck_mask):
        value = value & ~faults.stuck_mask[address, card] | faults.stuck_levels[address, card]
    cards.memory[np.uint64(address), np.uint64(card)] = value


@inline
def _get_selected_cards(cards: Cards, select: int) -> range:
    if select <= FIRST_PART:
        return range(FIRST_PART - select, cards.card_count, cards.vector_split)
    return range(cards.card_count) if select == ALL_CARDS else range(select, select + 1)


@inline
def _is_dead(cards: Cards, card: int) -> bool:
    return len(cards.faults.dead_cards) > 0 and bool(cards.faults.dead_cards[card])


@inline
def _advance_address(cards: Cards, card: int, size: int) -> int:
    """Add `size` to ADDRESS and return its old value, or raise an alarm and return -1."""
    address: int = cards.registers[Register.ADDRESS.value, np.uint64(card)]
    if not 0 <= address <= len(cards.memory) - size:
        invalid_address = address if address < 0 else max(address, len(cards.memory))
        raise_alarm(cards, Alarm.ADDRESS_OUT_OF_RANGE, card, invalid_address)
        return -1
    cards.registers[Register.ADDRESS.value, np.uint64(card)] = address + size
    return address


@inline
def _drive_bus(cards: Cards, select: int, register: int, lane: int, size: int, data: int) -> None:
    control = cards.control[0]
    control["select"], control["register"], control["lane"] = select, register, lane
    control["size"], control["data"], control["reading"] = size, data, 0


@inline
def draw_errors(cards: Cards, register: int, size: int, words_ahead: int = 0) -> int:
    """Return the DATA lines that are inverted in the next word, or in a later one."""
    # Assumption: words that configure a card are protected, as an error would stop the rack.
    if cards.faults.bus_error_rate and (register == Register.DATA or register > Register.NEURONS):
        return draw_bus_errors(cards.faults, cards.control[0]["bus_words"] + words_ahead, 8 * size)
    return 0


@inline
def _transmit_word(
    cards: Cards, select: int, register: int, lane: int, size: int, data: int, errors: int
) -> int:
    """Drive and count one word. Return `data` as received, with the lines `errors` inverted."""
    control = cards.control[0]
    data = data & (1 << 8 * size) - 1 ^ errors
    control["corrupted_bus_words"] += errors != 0
    _drive_bus(cards, select, register, lane, size, data)
    control["bus_words"] += 1
    control["bus_bytes"] += size
    return data


@inline
def _fill_register(cards: Cards, register: int, value: int) -> None:
    """Set it in the lanes past the last card too. They have no neurons, so they stay idle."""
    lane_count = cards.registers.shape[1]
    for lane in range(0, lane_count, _REGISTER_LANES):
        store(cards.registers, register * lane_count + lane, splat(value, np.int32))


@inline
def write_word(
    cards: Cards, select: int, register: int, lane: int, size: int, data: int, errors: int
) -> None:
    """Write `size` bytes to one card, to those of one part, or to ALL_CARDS."""
    data = _transmit_word(cards, select, register, lane, size, data, errors)
    if register == Register.DATA:
        for card in _get_selected_cards(cards, select):
            address = _advance_address(cards, card, size)
            for byte in range(size if address >= 0 else 0):
                store_byte(cards, address + byte, card, data >> 8 * byte & 0xFF)
        return
    if select == ALL_CARDS and lane == 0 and register != Register.NEURONS:
        _fill_register(cards, register, data)
        return
    low_mask = (1 << 8 * lane) - 1
    values = cards.registers[register]
    for card in _get_selected_cards(cards, select):
        values[np.uint64(card)] = values[np.uint64(card)] & low_mask | data << 8 * lane
    if register == Register.NEURONS:
        for card in _get_selected_cards(cards, select):
            if _is_dead(cards, card):
                values[card] = 0  # a dead card neither computes nor arbitrates


@inline
def read_word(cards: Cards, card: int, register: int, lane: int, size: int, errors: int) -> int:
    """Read `size` bytes. Assumption: an undriven bus, as from a dead card, reads all ones."""
    data = 0
    if register == Register.DATA:
        address = _advance_address(cards, card, size)
        for byte in range(size if address >= 0 else 0):
            data |= np.int64(cards.memory[address + byte, card]) << 8 * byte  # type: ignore[assignment]
    else:
        data = cards.registers[np.uint64(register), np.uint64(card)] >> 8 * lane
    data = -1 if _is_dead(cards, card) else data
    data = _transmit_word(cards, card, register, lane, size, data, errors)
    cards.control[0]["reading"] = 1
    return data


@inline
def split_last_word(cards: Cards, word_bytes: int) -> None:
    """Count and show a register that was transferred at once as words of `word_bytes`."""
    control = cards.control[0]
    lane = control["size"] - 1 & -word_bytes
    control["bus_words"] += lane >> (word_bytes >> 1)
    control["lane"], control["size"] = lane, control["size"] - lane
    control["data"] >>= 8 * lane


@inline
def can_transfer_block(cards: Cards, select: int, size: int) -> bool:
    """Test for one working card, or several with equal ADDRESS, and room for `size` bytes."""
    addresses, differences = cards.registers[Register.ADDRESS.value], 0
    address = addresses[_get_selected_cards(cards, select).start]
    if select == ALL_CARDS:
        for card in range(len(addresses)):
            differences |= addresses[card] ^ address
    elif select <= FIRST_PART:
        for card in _get_selected_cards(cards, select):
            differences |= addresses[card] ^ address
    elif _is_dead(cards, select):
        return False
    return bool(not differences and 0 <= address <= len(cards.memory) - size)


@inline
def copy_block(cards: Cards, select: int, block: Bytes, is_read: bool) -> None:
    """Move `block` through DATA with no bus error. `can_transfer_block` must be true."""
    addresses, size = cards.registers[Register.ADDRESS.value], len(block)
    if select == ALL_CARDS and not len(cards.faults.stuck_mask):
        for index in range(size):
            cards.memory[addresses[0] + index, :] = block[index]
    else:
        for card in _get_selected_cards(cards, select):
            address = addresses[card]
            for index in range(size):
                if is_read:
                    block[index] = cards.memory[np.uint64(address + index), np.uint64(card)]
                else:
                    store_byte(cards, address + index, card, block[index])
    if select == ALL_CARDS:
        _fill_register(cards, Register.ADDRESS.value, addresses[0] + size)
    else:
        for card in _get_selected_cards(cards, select):
            addresses[card] += size


@inline
def record_block(
    cards: Cards, select: int, size: int, word_bytes: int, last_word: int, is_read: bool
) -> None:
    """Count the words of `size` bytes that `copy_block` moved, and leave the last on the bus."""
    control, start = cards.control[0], size - 1 & -word_bytes
    _drive_bus(cards, select, Register.DATA.value, start, size - start, last_word)
    control["reading"] = is_read
    control["bus_words"] += start // word_bytes + 1
    control["bus_bytes"] += size


@inline
def start_routine(cards: Cards, entries: Indices) -> None:
    """Raise BUSY. COMMAND's low byte is the routine, and its other bytes are the first slot."""
    control, command = cards.control[0], cards.registers[Register.COMMAND.value, 0]
    routine, first_slot = command & 0xFF, command >> 8 & 0xFF_FFFF
    if routine < len(entries):
        control["busy"], control["pc"], control["slot"] = 1, entries[routine], first_slot
    else:
        raise_alarm(cards, Alarm.INVALID_ROUTINE, ALL_CARDS, routine)


@inline
def begin_arbitration(cards: Cards, contending: Flags) -> None:
    for card in range(cards.card_count):
        contending[card] = cards.registers[Register.NEURONS.value, card] > 0


@inline
def arbitrate_bit(cards: Cards, contending: Flags, register: int, bit: int) -> int:
    """Run one round of arbitration, and return the lowest card that still contends.

    Each contender drives `bit` of `register` onto CONTEST, and withdraws if it drove 1 and reads 0.
    """
    level = 1
    for card in range(cards.card_count):
        if contending[card]:
            level &= cards.registers[register, card] >> bit
    lowest_card = 0
    for card in range(cards.card_count - 1, -1, -1):
        contending[card] &= cards.registers[register, card] >> bit & 1 == level
        if contending[card]:
            lowest_card = card
    _drive_bus(cards, ALL_CARDS, register, 0, 0, level)
    return lowest_card
