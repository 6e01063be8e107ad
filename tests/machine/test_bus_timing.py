"""One presentation on the clocked engine, as a timing diagram.

Two cards hold two neurons each, of order 2. Each line of a diagram gives the clock at which
something happens, and the test samples one clock early and exactly on time.
"""

from dataclasses import replace

import numpy as np
import pytest

from neuralrack import RackConfig, Timing
from neuralrack.host.controller.controller import Controller
from neuralrack.host.settings import Settings
from neuralrack.machine.card import REGISTER_MAX, Register
from neuralrack.machine.job import Vectors

WEIGHTS = np.array([[0, 0], [50, 50], [200, 200], [103, 96]], np.uint8)
VECTOR = np.array([[100, 101]], np.uint8)
INPUT, GAINS = 0x6000, 0x6002


class Probe:
    def __init__(self, timing):
        rack = RackConfig(2, timing=timing)
        settings = Settings((4,), 1, radius=0, init=WEIGHTS, rack=rack, engine="clocked")
        run = Controller(settings, Vectors(VECTOR))
        self.engine, self.loaded, self.clock = run.engine, run.engine.counters, 0
        self.engine.start_steps(
            run.job.script.present, run.schedule.build_batch(0, 1, run.job.stencil.distances)
        )
        self.ended = False

    def sample(self, clock, signal):
        self.ended = self.engine.run_clocks(clock - self.clock)
        self.clock, cards = clock, self.engine.get_cards()
        match signal:
            case ("memory", address, card):
                return cards.memory[address, card]
            case (Register() as register, card):
                return cards.registers[register, card]
            case "BUSY":
                return cards.control["busy"][0]
            case "ended":
                return self.ended
        return self.engine.counters[signal] - self.loaded[signal]


def assert_timing(timing, diagram):
    for clock, signal, before, after in diagram:
        probe = Probe(timing)
        sampled = probe.sample(clock - 1, signal), probe.sample(clock, signal)
        assert sampled == (before, after), (clock, signal)


def test_polled_presentation_on_the_default_bus():
    # fmt: off
    assert_timing(Timing(), [
        # The host chooses a vector for 545 clocks. Then each byte takes 21.
        (546, "issue_cycles",              0, 1),         # 17 to issue it
        (563, "bus_busy_cycles",           0, 1),         # 4 on the bus
        (566, (Register.ADDRESS, 0),       4, 0x00),      # low byte, which clears the rest
        (587, (Register.ADDRESS, 0),       0x00, INPUT),
        (608, ("memory", INPUT, 1),        0, 100),       # the broadcast
        (629, ("memory", INPUT + 1, 0),    0, 101),
        # Search: 1 clock, then 2 slots of 4 + 2 * 2.
        (650, "BUSY",                      0, 1),
        (651, (Register.BEST, 1),          0, REGISTER_MAX),
        (653, ("memory", 0x2000, 0),       0, 100),       # the first difference
        (658, (Register.BEST, 1),          REGISTER_MAX, 199),
        (666, (Register.BEST, 1),          199, 8),
        (667, (Register.WINNER, 1),        2, 3),
        (667, "BUSY",                      1, 0),
        # The poll: two bytes of BEST from each card, and 29 clocks to compare them.
        (709, "bus_words",                 6, 7),
        (780, "bus_words",                 8, 9),
        (830, "bus_words",                 9, 10),        # WINNER, from card 1
        # 29 clocks to choose, 79 to clip the one run.
        (959, (Register.RUN_FIRST, 0),     0, 3),
        (980, (Register.RUN_COUNT, 0),     0, 1),
        (1001, (Register.RUN_GAIN, 0),      0, 1),
        (1043, "BUSY",                      0, 1),
        (1045, ("memory", GAINS + 2, 1),    0, 1),
        # Update: 2 slots of 2 + 2 * 3.
        (1066, "BUSY",                      0, 1),
        (1076, ("memory", GAINS + 2, 1),    1, 0),
        (1079, ("memory", 2, 1),            103, 102),
        (1082, ("memory", 3, 1),            96, 97),
        (1082, "ended",                     False, True),
    ])
    # fmt: on


def test_dma_and_arbitration_on_a_wide_bus_with_a_wait_state():
    timing = Timing(bus_bits=16, host_bits=16, wait_cycles=1, dma=True, arbitration="wired-and")
    # fmt: off
    assert_timing(timing, [
        (563, "bus_busy_cycles",           0, 1),         # the wait state occupies the bus
        (718, "bus_busy_cycles",           5, 6),         # a DMA word has no issue time
        (567, (Register.ADDRESS, 0),       4, INPUT),     # one word of 21 + 1
        (722, ("memory", INPUT, 0),        0, 100),       # 150 to set up, one word of 4 + 1
        (722, ("memory", INPUT + 1, 0),    0, 101),
        (744, "BUSY",                      0, 1),
        (761, "BUSY",                      1, 0),
        # 9 bits of BEST and 3 of WINNER, at 2 clocks a bit, move no word.
        (785, "winner_cycles",             23, 24),
        (807, "bus_words",                 3, 4),         # BEST, from the winning card only
        (858, "bus_words",                 4, 5),         # WINNER
        (988, (Register.RUN_FIRST, 1),     0, 3),
        (1094, ("memory", 3, 1),            96, 97),
        (1094, "ended",                     False, True),
    ])
    # fmt: on


@pytest.mark.parametrize(("clock_hz", "clocks"), [(4e6, 21), (8e6, 42), (2.5e6, 14), (1e5, 1)])
def test_host_action_ends_on_the_next_card_clock_edge(clock_hz, clocks):
    timing = Timing(clock_hz)
    assert timing.get_word_cycles() == clocks
    assert replace(timing, wait_cycles=2).get_word_cycles() == clocks + 2
