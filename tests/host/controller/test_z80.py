"""The host's Z80 programs compute what the controller does, in the time that `Timing` gives.

With `pytest -s`, the tests print the figures in docs/machine.md. The vectors are synthetic.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.racks import make_random_vectors
from support.z80 import Z80, RackPorts

from neuralrack import RackConfig, Timing
from neuralrack.host.controller.controller import Controller
from neuralrack.host.instruments import Rack
from neuralrack.host.settings import Settings
from neuralrack.machine.card import Register
from neuralrack.machine.job import Vectors

TIMING = Timing()
PASSES = 100  # one for each step of the schedule
TABLES = {"ROW_STARTS": 0x4200, "STEPS": 0x4300, "QUEUE": 0x4500, "COORDINATES": 0x4800}
BUBBLES, VECTORS = 0x5800, 0x8000
VECTOR, SQUARES, WEIGHTS = 0xA000, 0xA100, 0xA300  # of alone.z80s
CALIBRATION_JOB = (20, 20), 16, 30  # shape, order, cards


class Z80Run(NamedTuple):
    cpu: Z80
    t_states: int  # without the wait states of BUSY
    counters: dict  # the controller's, over the presentations


def load_cards(controller):
    partition, layout = controller.job.partition, controller.job.partition.layout
    rack, loads = Rack(controller.job.rack), partition.count_card_neurons(0)
    rack.write("order", layout.order)
    rack.write("slots", int(loads[0]))
    rack.write("gain_bits", layout.gain_bits)
    rack.write("gains_at", layout.gains_address)
    weights, base = controller.take_snapshot().weights, 0
    for card, count in enumerate(loads[loads > 0].tolist()):
        rack.write("base", base, card)
        rack.write("neurons", count, card)
        rack.send(weights[base : base + count], card)
        base += count
    return rack, loads[loads > 0].tolist()


def load_tables(cpu, controller, vectors):
    (rows, columns), schedule = controller.settings.shape, controller.schedule
    batch = schedule.build_batch(0, schedule.passes, controller.job.stencil.distances)
    cpu.store(VECTORS, vectors.values)
    cpu.store(TABLES["QUEUE"], VECTORS + batch.rows * vectors.values.shape[1], "<u2")
    cpu.store(TABLES["ROW_STARTS"], np.arange(rows) * columns, "<u2")
    cpu.store(TABLES["COORDINATES"], list(np.ndindex(rows, columns)) @ np.array([256, 1]), "<u2")
    address = BUBBLES
    for step, (radius, count) in enumerate(
        zip(schedule.radii, np.bincount(batch.steps), strict=True)
    ):
        offsets = np.arange(-int(radius), int(radius) + 1)
        cpu.store(TABLES["STEPS"] + 4 * step, [count, address], "<u2")
        cpu.store(address, [int(radius), *np.sqrt(radius**2 - offsets**2)])
        address += 1 + len(offsets)


@cache
def train_on_z80(shape, order, cards, passes=PASSES, levels=256):
    """Train on the Z80 and on the controller, and assert that they agree."""
    vectors = Vectors(make_random_vectors(40, order).values & levels - 1)
    settings = Settings(shape=shape, passes=passes, rack=RackConfig(cards), random_state=0)
    controller = Controller(settings, vectors)
    rack, loads = load_cards(controller)
    index_registers = Register.WINNER, Register.RUN_FIRST, Register.RUN_COUNT
    sizes = dict.fromkeys(index_registers, 1 + (sum(loads) > 255))
    sizes |= dict.fromkeys((Register.ADDRESS, Register.BEST, Register.RUN_GAIN), 2)
    ports = RackPorts(rack, sizes | {Register.DATA: order, Register.COMMAND: 1})
    symbols = {"ROWS": shape[0], "COLUMNS": shape[1], "ORDER": order, "CARDS": len(loads)}
    input_address = controller.job.partition.layout.input_address
    cpu = Z80("present", ports, INPUT_AT=input_address, **symbols, **TABLES)
    load_tables(cpu, controller, vectors)
    t_states = cpu.call("train")

    before, winners = controller.stats, controller.present(passes)
    counters = {name: count - before[name] for name, count in controller.stats.items()}
    assert_array_equal(cpu.load(TABLES["QUEUE"], passes, "<u2"), winners)
    weights = [rack.memory(card, 0, count * order) for card, count in enumerate(loads)]
    assert_array_equal(np.concatenate(weights), controller.finish().ravel())
    assert ports.word_count == counters["bus_words"]
    assert rack.engine.counters["card_busy_cycles"] == counters["card_busy_cycles"]
    return Z80Run(cpu, t_states, counters)


@pytest.mark.parametrize(
    "job",
    [CALIBRATION_JOB, ((32, 32), 200, 30, 20), ((8, 12), 8, 4, 150), ((3, 4), 2, 30, 20, 2)],
    ids=["calibration", "long-vectors", "one-byte-indices", "ties-and-idle-cards"],
)
def test_timing_model_is_within_5_percent_of_the_program(job):
    _, t_states, counters = train_on_z80(*job)
    # The cards' clocks are the same on both sides, and would hide an error in the host's.
    modelled, count = counters["cycles"] - counters["card_busy_cycles"], counters["presentations"]
    print(f"\n{job}: Z80 {t_states / count:.0f}, model {modelled / count:.0f}")
    assert modelled == pytest.approx(t_states, rel=0.05)


def test_presentation_constants_equal_their_measurements():
    (cpu, t_states, counters), (_, order, cards) = train_on_z80(*CALIBRATION_JOB), CALIBRATION_JOB
    block = cpu.sum_t_states("send_vector", "start_search") / PASSES
    word = (block - 16) / (order - 1)  # OTIR takes 16 T-states for its last byte
    poll = cpu.sum_t_states("poll", "read_winner") / (PASSES * cards)
    run = cpu.sum_t_states("send_run", "start_update") / counters["gain_runs"]
    # The model charges `word` for each bus word, so each other constant is its loop's remainder.
    compare, run = round(poll - 2 * word), round(run - 7 * word)
    remainder = t_states - word * counters["bus_words"] - run * counters["gain_runs"]
    measured = {
        "word_host_cycles": word,
        "compare_host_cycles": compare,
        "run_host_cycles": run,
        "presentation_host_cycles": round(remainder / PASSES - compare * (cards + 1)),
    }
    assert measured == {name: getattr(TIMING, name) for name in measured}


def load_neurons(vector, weights):
    cpu = Z80("alone", ORDER=len(vector), VECTOR=VECTOR, SQUARES=SQUARES)
    assert cpu.labels["nearest"] < VECTOR
    cpu.store(VECTOR, vector)
    cpu.store(SQUARES, np.divmod(np.arange(256) ** 2, 256)[::-1])
    cpu.store(WEIGHTS, weights)
    return cpu


def run_routine(routine, vector, weights, gain=9830, rounding=16_384):
    """Assert that a routine of alone.z80s keeps the arithmetic contract. Return its T-states."""
    cpu, differences = load_neurons(vector, weights), vector - weights
    t_states = cpu.call(routine, HL=WEIGHTS, BC=len(weights) << 8, xDE=2 * gain, xBC=2 * rounding)
    increments = {
        "update_sign": np.sign(differences),
        "update_proportional": gain * differences + rounding >> 15,
    }
    expected = weights + increments.get(routine, 0)
    assert_array_equal(cpu.load(WEIGHTS, weights.size), expected.ravel())
    if power := {"search_cityblock": 1, "search_euclidean": 2}.get(routine):
        winner = len(weights) - cpu.memory[cpu.labels["nearest"]]
        assert winner == (abs(differences) ** power).sum(axis=1).argmin()
    return t_states


ROUTINES = "search_cityblock", "search_euclidean", "update_sign", "update_proportional"


@pytest.mark.parametrize("routine", ROUTINES)
@pytest.mark.parametrize("order", [2, 235])
def test_host_alone_routines_handle_ties_and_extreme_values(routine, order):
    rng = np.random.default_rng(order)
    for gain, rounding in (1, 0), (32_767, 32_767), (32_767, 0), (16_384, 16_384):
        vector, *weights = rng.choice([0, 1, 128, 254, 255], (5, order))
        run_routine(routine, vector, np.array([255 - vector, *weights, *weights]), gain, rounding)


def measure_neuron_t_states(routine, order):
    """Return the mean T-states for one neuron, on uniformly distributed bytes."""
    samples = np.random.default_rng(0).integers(0, 256, (4, 101, order))
    return np.mean([run_routine(routine, rows[0], rows[1:]) for rows in samples]) / 100


def test_host_alone_constants_equal_their_measurements():
    short, long = (
        {name: measure_neuron_t_states(name, order) for name in ROUTINES} for order in (16, 48)
    )
    search, euclidean, sign, multiply = (round((long[n] - short[n]) / 32) for n in ROUTINES)
    neuron = round(short["search_cityblock"] - 16 * search)
    measured = {
        "search_element_host_cycles": search,
        "square_element_host_cycles": euclidean - search,
        "sign_element_host_cycles": sign,
        "multiply_element_host_cycles": multiply,
        "neuron_host_cycles": neuron,
    }
    assert measured == {name: getattr(TIMING, name) for name in measured}
    modelled = 16 * search + neuron, 16 * euclidean + neuron, 16 * sign, 16 * multiply
    assert modelled == pytest.approx(tuple(short.values()), rel=0.05)
