"""A card's memory map and registers, and the state of all cards.

The paper gives the memory's size. Everything else here is our assumption.

Memory map of a 32 KiB card (layout.py computes it for other sizes):

    0x0000  weights       8 KiB  one unsigned byte each, in neuron order
    0x2000  differences  16 KiB  input - weight: two bytes each, signed, low byte first
    0x6000  working       8 KiB  the input vector, its mask, and one gain for each neuron

Without difference memory the weights extend to 0x6000.

Registers are 32 bits wide. The bus can read and write 0 to 17. Those marked * have the same value
on every card, because the cards run in lock step.

     0  ADDRESS      the address of DATA; incremented for every byte
     1  DATA         the port to memory
     2  COMMAND      writing a routine's number starts it on every card; the upper bytes are a slot
     3  ORDER      * iterations of the element loop
     4  SLOTS      * iterations of the neuron loop
     5  GAIN_BITS  * width of a gain
     6  GUARD_BITS * fractional bits below each weight's byte
     7  WRAP       * 1 if weights wrap, 0 if they saturate
     8  MASK_AT    * address of the mask
     9  GAINS_AT   * address of the gains
    10  BASE         index of the card's first neuron
    11  NEURONS      neurons on the card; writes are disabled in later slots
    12  RUN_FIRST    first neuron of a run of equal gains
    13  RUN_COUNT    length of the run
    14  RUN_GAIN     gain of the run
    15  ROUND        offset added to a product before its low bits are dropped
    16  BEST         smallest distance of the last search
    17  WINNER       index of the neuron at that distance
    18  A, B, K, SUM and FLAG (to 22) are the microprogram's working registers

bus.py lists the signals. Not emulated: memory refresh, and undefined contents at power-on (memory
and registers start at zero).
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .. import limits
from .._util.arrays import Bytes, Flags, Int32s, Records, allocate_aligned, make_int64_record
from ..errors import InputError
from .config import RackConfig
from .layout import count_weight_area_bytes


class Register(IntEnum):
    ADDRESS = 0
    DATA = 1
    COMMAND = 2
    ORDER = 3
    SLOTS = 4
    GAIN_BITS = 5
    GUARD_BITS = 6
    WRAP = 7
    MASK_AT = 8
    GAINS_AT = 9
    BASE = 10
    NEURONS = 11
    RUN_FIRST = 12
    RUN_COUNT = 13
    RUN_GAIN = 14
    ROUND = 15
    BEST = 16
    WINNER = 17
    A = 18
    B = 19
    K = 20
    SUM = 21
    FLAG = 22


class Alarm(IntEnum):
    """The error that stopped the rack. Alarms belong to the emulator, not to the hardware."""

    NONE = 0
    ADDRESS_OUT_OF_RANGE = 1
    LOOP_OUT_OF_RANGE = 2
    INVALID_ROUTINE = 3
    REGISTER_OVERFLOW = 4
    INVALID_WINNER = 5


BUS_REGISTER_COUNT = Register.WINNER + 1
SHARED_REGISTERS = range(Register.ORDER, Register.BASE)
REGISTER_MAX = 2**31 - 1
# Cards in one SIMD vector of the clocked engine. The state is padded to a multiple of this.
CARD_LANES = 32

# The program and loop counters. Assumption: cards run in lock step, so they share one copy.
_SEQUENCING = ("busy", "pc", "slot", "element", "neuron_loop", "element_loop")
_ALARM = ("alarm", "alarm_card", "alarm_value")
_BUS = ("select", "register", "lane", "size", "data", "reading")  # the last values driven
TRAFFIC_COUNTERS = ("bus_words", "bus_bytes")
# Probes on the arithmetic. They belong to the emulator, and cost no clocks.
PROBE_COUNTERS = ("saturations", "wraps", "rounded_to_nothing")
FAULT_COUNTERS = ("corrupted_bus_words", "lost_presentations")  # reported only with faults
_COUNTERS = (*TRAFFIC_COUNTERS, *PROBE_COUNTERS, *FAULT_COUNTERS)
# The interpreter's first saturated or wrapped write to a weight since `overflowed` was cleared.
_OVERFLOW = ("overflowed", *(f"overflow_{n}" for n in ("card", "value", "pc", "slot", "element")))
CONTROL = make_int64_record(*_SEQUENCING, *_ALARM, *_OVERFLOW, *_BUS, *_COUNTERS)


class FaultState(NamedTuple):
    """Injected faults. An empty array or a rate of 0 means that there is no such fault."""

    dead_cards: Flags = np.zeros(0, np.bool_)  # [card]
    stuck_mask: Bytes = np.zeros((0, 0), np.uint8)  # [address, card]: the bits that are stuck
    stuck_levels: Bytes = np.zeros((0, 0), np.uint8)  # [address, card]: the bits stuck at 1
    bus_error_rate: float = 0.0
    seed: np.uint64 = np.uint64(0)


class Cards(NamedTuple):
    """The state of all cards. The card is the last axis, so a clock accesses contiguous memory."""

    card_count: int
    memory: Bytes  # [address, card]
    registers: Int32s  # [register, card]
    control: Records  # one CONTROL
    faults: FaultState
    weight_area_bytes: int
    neuron_stride: int = 1  # the neuron in a slot is BASE + slot * neuron_stride
    vector_split: int = 1  # a card holds part (card number modulo this) of each vector

    def get_bus_visible_state(self) -> tuple[Bytes, Int32s]:
        """Return the memory [card, address] and the registers [card, register] on the bus."""
        cards = slice(self.card_count)
        return self.memory[:, cards].T, self.registers[:BUS_REGISTER_COUNT, cards].T


def create_cards(rack: RackConfig) -> Cards:
    """Allocate the cards in their power-on state."""
    lanes = -(-rack.cards // CARD_LANES) * CARD_LANES
    if lanes * rack.card_bytes > limits.CLOCKED_MEMORY_BYTES:
        raise InputError(
            f"{rack.cards:,} cards of {rack.card_bytes:,} bytes exceed the clocked engine's "
            f"memory; the limit is {limits.CLOCKED_MEMORY_BYTES:,} bytes in all"
        )
    memory = allocate_aligned((rack.card_bytes, lanes), np.uint8)
    registers = allocate_aligned((len(Register), lanes), np.int32)
    area = count_weight_area_bytes(rack.card_bytes, rack.difference_memory)
    cards = Cards(rack.cards, memory, registers, np.zeros(1, CONTROL), FaultState(), area)
    stride = rack.cards // rack.vector_split if rack.placement == "interleaved" else 1
    return cards._replace(neuron_stride=stride, vector_split=rack.vector_split)
