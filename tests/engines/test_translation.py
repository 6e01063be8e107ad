"""Translated routines against the interpreter. Each translation takes about 0.1 s."""

import contextlib
import copy
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.racks import assert_same_machine, make_random_vectors

from neuralrack import InputError, RackConfig
from neuralrack.engines.clocked import dispatch
from neuralrack.engines.clocked.translator import Specialisation, translate_routine
from neuralrack.host.controller.controller import Controller
from neuralrack.host.instruments import Faults, Firmware, Rack
from neuralrack.host.settings import Settings
from neuralrack.machine.card import Register
from neuralrack.machine.microcode import Routine
from neuralrack.machine.statements import parse_word

CARD_BYTES = 4096
REGISTERS = ["a", "b", "k", "sum", "flag", "best", "winner"]
TARGETS = [*REGISTERS, *REGISTERS[:4], "weight", "guard", "diff", "gain"]
OPERANDS = [*TARGETS, "input", "present", "neuron", "element", "fraction", "largest", "round"]
OPERANDS += ["weight", "input", "order", "slots", "guard_bits", "run_gain", "neurons"]
CONSTANTS = [0, 1, -1, 2, 7, 8, 15, 16, 31, 33, 127, 128, 129, 255, 256, 32767, -32768, 65535]
FORMS = ["{1}", "min({0}, {1})", "max({0}, {1})"]
FORMS += [f"{{0}} {symbol} {{1}}" for symbol in ["+", "+", "-", "*", ">>", "<<", *"&|^<>"]]


def draw_words(rng, max_count):
    words = []
    while len(words) < max_count:
        constant = rng.choice(CONSTANTS)
        left, right = rng.choices([*OPERANDS, *[constant] * 8], k=2)
        right = rng.choice(["{}", "{}", "abs({})", "sign({})"]).format(right)
        condition = rng.choice(["", "", "", "", " if flag", " if in_run"])
        word = f"{rng.choice(TARGETS)} = {rng.choice(FORMS).format(left, right)}{condition}"
        with contextlib.suppress(InputError):  # two accesses to one memory
            parse_word(word)
            words.append(word)
        if rng.random() < 0.05:
            words.append(f"b = {rng.choice(OPERANDS)} & {rng.choice([4095, 4095, 4095, 4099])}")
            words.append(rng.choice(["a = a + byte_at_b", "byte_at_b = k"]) + condition)
    return words[: rng.randint(1, len(words))]


def draw_routine(rng):
    def draw_slot():
        # Known initial values make most ranges narrow, as in real firmware.
        lines = [f"{name} = {rng.choice(['0', 'gain', 'input'])}" for name in REGISTERS[:4]]
        body = draw_words(rng, 8)
        return [*rng.sample(lines, 3), "for element", *body, "end", *draw_words(rng, 3)]

    def draw_part():
        return ["for neuron", *draw_slot(), "end"] if rng.random() < 0.7 else draw_slot()

    return [*draw_words(rng, 2), *draw_part(), *(draw_part() if rng.random() < 0.3 else [])]


def create_rack(lines, seed=0, faults=None, card_count=5, **register_values):
    """Return a rack with random memory and registers, whose `gains` routine is `lines`."""
    rng = np.random.default_rng(seed)
    firmware = Firmware("\n".join(["routine gains", *lines, "end"]))
    rack = Rack(RackConfig(card_count, CARD_BYTES), firmware=firmware, faults=faults)
    cards = rack.engine.get_cards()
    memory, registers = cards.memory[:, :card_count], cards.registers[:, :card_count]
    memory[:] = rng.choice([0, 255, 127, 128, *rng.integers(0, 256, 6)], memory.shape)
    extremes = [-(2**31), 2**31 - 1, *rng.integers(-(2**31), 2**31, 2)]
    registers[:] = rng.choice([*extremes, *range(-2, 9)], registers.shape)
    registers[Register.NEURONS] = rng.integers(-1, 6, card_count)
    defaults = {"order": 3, "slots": 3, "gain_bits": 16, "guard_bits": 0, "wrap": 0}
    for name, value in (defaults | {"mask_at": 3500, "gains_at": 3600} | register_values).items():
        registers[Register[name.upper()]] = value
    return rack


def translate_gains(rack):
    address = int(rack.engine.rom.entries[Routine.GAINS])
    rack.engine.routines.translate_entry(rack.engine.get_cards(), address)


def run_gains(rack, first_slot=0):
    """Return the error message or None, and the clocks that the interpreter ran."""
    budgets = rack.engine.routines.entries["budget"]
    initial_budgets, message = budgets.copy(), None
    rack.start("gains", wait=False)
    rack.engine.get_cards().control["slot"] = first_slot
    try:
        rack.run()
    except InputError as error:
        message = str(error)
    return message, (initial_budgets - budgets).sum()


def assert_translation_matches_interpreter(lines, first_slot=0, **options):
    translated, stepped = create_rack(lines, **options), create_rack(lines, **options)
    translate_gains(translated)
    expected_message, _ = run_gains(stepped, first_slot)
    assert run_gains(translated, first_slot) == (expected_message, 0)
    assert (translated.counters, translated.position) == (stepped.counters, stepped.position)
    actual, expected = translated.engine.get_cards(), stepped.engine.get_cards()
    assert_array_equal(actual.registers, expected.registers, "\n".join(lines))
    assert_array_equal(actual.memory, expected.memory, "\n".join(lines))
    return translated, expected_message


@pytest.mark.parametrize("seed", range(30))
def test_translated_random_routine_equals_stepped(seed):
    rng = random.Random(seed)
    assert_translation_matches_interpreter(
        draw_routine(rng),
        seed=seed,
        faults=rng.choice([None, None, Faults(stuck_bit_rate=0.1)]),
        card_count=rng.choice([7, 32, 40]),
        order=rng.choice([1, 2, 5, 16, 19]),
        slots=(slots := rng.randint(1, 5)),
        first_slot=rng.choice([0, rng.randrange(slots)]),
        gain_bits=rng.choice([8, 16]),
        guard_bits=rng.choice([0, 0, 3, 8]),
        wrap=rng.randint(0, 1),
        gains_at=rng.choice([3600, 3600, 1024, 0]),  # the last two overlap other areas
    )


@pytest.mark.parametrize(("order", "expected"), [(127, 32_766), (128, 33_024)])
def test_sum_is_exact_on_both_sides_of_the_16_bit_limit(order, expected):
    lines = ["sum = 0", "for element", "a = input | 258", "a = min(a, 258)", "sum = sum + a", "end"]
    rack, _ = assert_translation_matches_interpreter(lines, order=order, neurons=1)
    assert rack.registers(0)["SUM"] == expected


@pytest.mark.parametrize(
    ("lines", "mask_at", "address"),
    [
        (["b = neuron * 1000", "b = b + element", "a = byte_at_b"], 3500, "4,096"),
        (["sum = sum + present"], CARD_BYTES - 1, "4,096"),
    ],
)
def test_invalid_address_stops_a_translated_routine_at_the_same_word(lines, mask_at, address):
    lines = ["for neuron", "for element", *lines, "end", "end"]
    options = {"order": 100, "base": 2, "mask_at": mask_at}
    _, message = assert_translation_matches_interpreter(lines, **options)
    assert f"addressed byte {address}" in message


def test_operations_wrap_at_32_bits():
    expected_results = {
        "a + b": -(2**31) + 2**31 - 3,
        "b - a": -3,
        "b * b": 9,
        "abs(a)": -(2**31),
        "sign(a)": -1,
        "a >> b": -4,  # the count is the low five bits, 29
        "b << 33": -6,
        "a | 5": -(2**31) + 5,
        "b ^ -1": -(2**31) + 2,
        "b > a": 1,
    }
    for expression, expected in expected_results.items():
        rack = create_rack([f"k = {expression}"], a=-(2**31), b=2**31 - 3, neurons=1)
        rack.start("gains")
        assert rack.registers(0)["K"] == expected, expression


def test_translation_is_not_used_after_a_shared_register_changes():
    rack = create_rack(["sum = 0", "for element", "sum = sum + 1", "end"], neurons=1)
    translate_gains(rack)
    rack.write("order", 9)
    assert run_gains(rack) == (None, 10)
    assert rack.registers(0)["SUM"] == 9


def test_translated_routine_can_be_stepped_and_stops_at_breakpoints():
    rack = create_rack(["sum = 0", "for element", "sum = sum + 1", "end"], neurons=1)
    translate_gains(rack)
    rack.start("gains", wait=False)
    rack.step(3)
    assert (rack.registers(0)["SUM"], rack.position["element"]) == (2, 2)
    rack.run()
    rack.watch(0, "sum", 1)
    assert rack.start("gains").reason == "watchpoint"


def test_range_analysis_narrows_the_sign_update_to_16_bits():
    engine = Controller(Settings((4, 4), 1, engine="clocked"), make_random_vectors(1, 16)).engine
    specialisation = Specialisation.from_cards(engine.get_cards())
    module = str(translate_routine(engine.rom.get_routine(Routine.UPDATE), specialisation))
    assert "mul <32 x i16>" in module
    assert "mul <32 x i32>" not in module


def test_training_translates_hot_routines_and_matches_the_fast_engine(monkeypatch):
    monkeypatch.setattr(dispatch, "_CLOCKS_PER_TRANSLATED_WORD", 100)
    options = {"shape": (9, 11), "passes": 2000, "rule": "proportional", "inhibition": 0.5}
    clocked, fast = (
        Controller(Settings(engine=engine, **options), make_random_vectors(50, 7))
        for engine in ("clocked", "fast")
    )
    assert_array_equal(clocked.present(2000), fast.present(2000))
    assert_same_machine(clocked.engine, fast.engine)
    assert np.count_nonzero(clocked.engine.routines.entries["function"]) == 3
    assert not copy.deepcopy(clocked.engine.routines).entries["function"].any()
