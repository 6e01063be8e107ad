"""Small runs for the RTL, on timing that leaves a simulator few idle clocks."""

from random import Random

import numpy as np

from neuralrack import InputError, RackConfig, Timing
from neuralrack.host.instruments.lockstep import get_design, record_run
from neuralrack.host.instruments.monitor import Monitor
from neuralrack.machine.firmware import Firmware
from neuralrack.machine.microcode import Operand
from neuralrack.machine.statements import parse_word
from neuralrack.rtl import simulation

_FORMS = (
    *(f"{{}} {symbol} {{}}" for symbol in ("+", "-", "*", ">>", "<<", "&", "|", "^", "<", ">")),
    *("min({}, {})", "max({}, {})", "{1}"),
)
_TARGETS = ("a", "k", "sum", "flag", *2 * ("weight", "guard", "diff", "gain", "byte_at_b"))
_OPERANDS = (
    *_TARGETS,
    *(operand.name.lower() for operand in Operand if operand != Operand.CONSTANT),
    *("b", "best", "winner", "order", "round", "run_gain", "-65536", "-3", "5", "300"),
)


def make_rack(cards=2, card_bytes=128, difference_memory=True, bus_bits=8, **timing):
    """Every bus word and host computation takes one clock: the hardest case for the memories."""
    timing = Timing(host_hz=1e10, bus_bits=bus_bits, host_bits=bus_bits, **timing)
    return RackConfig(cards, card_bytes, timing, difference_memory)


def make_monitor(rack=None, masked=False, order=3, **settings):
    table = np.random.default_rng(order).choice([0.0, 0.01, 0.4, 1], (6, order))
    table[0], table[1] = 0, 1
    if masked:
        table[2:, 1] = np.nan
    defaults = {"shape": (3,), "passes": 2, "preset": "paper", "radius": 1}
    return Monitor(table, rack=rack or make_rack(), **defaults | settings)


def verify_run(monitor, simulator=simulation):
    return simulator.simulate(get_design(monitor), record_run(monitor))


def assert_no_mismatch(monitor, simulator=simulation):
    assert verify_run(monitor, simulator) == (monitor.clock, None)
    assert monitor.ended


def _draw_words(rng, count, excluded):
    words = []
    while len(words) < count:
        left, right = rng.choices(_OPERANDS, k=2)
        right = rng.choice(["{}", "{}", "abs({})", "sign({})"]).format(right)
        condition = rng.choice(["", "", "", " if flag", " if in_run"])
        line = f"{rng.choice(_TARGETS)} = {rng.choice(_FORMS).format(left, right)}{condition}"
        if rng.random() < 0.1:  # B stays an address below 128, which the next word uses
            line = f"b = {left} & 127\n{rng.choice(['a = a + byte_at_b', 'byte_at_b = sum'])}"
        try:
            for word in line.split("\n"):
                parse_word(word)
        except InputError:  # two accesses to one memory
            continue
        if not any(name in line for name in excluded):
            words.append(line)
    return "\n".join(words)


def draw_firmware(seed, excluded=()):
    """Draw every routine that a masked run uses. Each search ends with a valid result."""
    rng, routines = Random(seed), []
    for name in ("search_masked", "gains", "update"):
        parts = [_draw_words(rng, rng.randint(low, 4), excluded) for low in (0, 0, 3, 0, 1)]
        ending = "best = sum & 255\nwinner = base" * (name == "search_masked")
        routines.append(
            "routine {}\n{}\nfor neuron\n{}\nfor element\n{}\nend\n{}\nend\n"
            "for element\n{}\nend\n{}\nend".format(name, *parts, ending)
        )
    return Firmware("\n".join(routines))


def make_random_monitor(seed):
    """A random ROM on a rack whose memories start at unaligned addresses."""
    rng, has_differences = Random(seed), seed % 4 != 3
    rack = make_rack(
        card_bytes=rng.choice([128, 132, 140]),
        difference_memory=has_differences,
        bus_bits=(8, 16, 32)[seed % 3],
        arbitration=("poll", "wired-and")[seed % 2],
    )
    return make_monitor(
        rack,
        masked=True,
        order=rng.choice([2, 3]),
        firmware=draw_firmware(seed, () if has_differences else ("diff",)),
        rule="proportional",
        guard_bits=rng.choice([1, 4, 8]),
        gain_bits=rng.choice([8, 12, 16]),
        overflow=rng.choice(["saturate", "wrap"]),
        random_state=seed,
    )
