"""Stepping, breakpoints, watchpoints, custom host programs and the monitor's commands."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from neuralrack import InputError, RackConfig, Timing
from neuralrack.host.instruments import Faults, Monitor, Rack
from neuralrack.host.run import train
from neuralrack.host.settings import Settings

X = np.random.default_rng(0).integers(0, 256, (9, 5))
SMALL = {
    "shape": (4, 4),
    "passes": 40,
    "input_range": (0, 255),
    "shuffle": False,
    "preset": "paper",
}
RACKS = [RackConfig(), RackConfig(40), RackConfig(2, 64, Timing(dma=True, arbitration="wired-and"))]


@pytest.mark.parametrize("rack", RACKS)
def test_monitored_run_equals_plain_run(rack):
    monitor = Monitor(X, rack=rack, **SMALL)
    monitor.break_at("gains"), monitor.watch(1, "best"), monitor.break_on_bus("winner")
    actions = [
        monitor.run,
        monitor.step_words,
        monitor.step_presentations,
        lambda: monitor.step(77),
    ]
    rng = np.random.default_rng(0)
    while not monitor.ended:
        actions[rng.integers(4)]()
    plain = train(X, Settings(rack=rack, **SMALL))
    assert_array_equal(monitor.weights, plain.weights)
    assert monitor.counters.items() <= plain.stats.items()


def test_step_by_clock_word_and_presentation():
    monitor = Monitor(X, **SMALL)
    assert monitor.step(20) == ("step", 20, "")
    assert monitor.bus is None
    assert monitor.step_words() == ("step", 21, "")
    assert monitor.bus.items() >= {"register": "ORDER", "card": "all", "data": 5}.items()
    assert monitor.step_words(10).clock == 11 * 21
    assert monitor.step_presentations(3).reason == "step"
    other = Monitor(X, **SMALL)
    other.goto(3)
    assert (monitor.presented, monitor.phase, monitor.clock) == (3, "host", other.clock)
    assert monitor.step_presentations(1000).reason == "step"
    assert (monitor.presented, monitor.phase) == (40, "loading")
    assert monitor.step_presentations().reason == monitor.run().reason == "end"


def test_breakpoint_stops_before_its_word_in_every_iteration():
    monitor = Monitor(X, **SMALL)
    number = monitor.break_at(3)
    for element in range(5):
        assert monitor.run().reason == "breakpoint"
        assert monitor.position == {"pc": 3, "slot": 0, "element": element}
        differences = np.abs(X[0] - monitor.memory(2, 0, 5))
        assert monitor.registers(2)["SUM"] == differences[:element].sum()
    assert "->   3  155565080000              sum = sum + abs(diff)" in monitor.disassembly()
    monitor.delete(number)
    assert monitor.run().reason == "end"


def create_overflowing_monitor(overflow):
    """Return a monitor whose first update writes 256, to element 3 of neurons 35 and 37 alone."""
    init = np.full((40, 5), 100, np.uint8)
    init[0], init[[35, 37], 3] = X[0], 255
    options = {"shape": (40,), "radius": 0, "inhibition": 1, "inhibition_radius": 40}
    return Monitor(X, **SMALL | options, init=init, overflow=overflow, rack=RackConfig(40))


@pytest.mark.parametrize(
    ("overflow", "kind", "stored"), [("saturate", "saturation", 255), ("wrap", "wrap", 0)]
)
def test_overflow_breakpoint_stops_at_the_clock_of_the_write(overflow, kind, stored):
    monitor, counter = create_overflowing_monitor(overflow), f"{kind}s"
    monitor.break_on_overflow(kind)
    stop = monitor.run()
    assert (stop.reason, monitor.presented, monitor.counters[counter]) == ("breakpoint", 0, 2)
    assert stop.detail.endswith("wrote 256 to neuron 35 (card 35, slot 0, element 3)")
    assert monitor.weights[35, 3] == stored
    monitor.goto(clock=stop.clock - 1)
    assert monitor.counters[counter] == 0
    assert f"ROM word {monitor.position['pc']} " in stop.detail
    assert monitor.run() == stop


def test_overflow_breakpoint_ignores_the_other_kind_and_earlier_overflows():
    monitor = create_overflowing_monitor("saturate")
    monitor.break_on_overflow("wrap")
    assert monitor.step_presentations().reason == "step"
    monitor.delete()
    monitor.step_presentations()
    assert monitor.counters["saturations"] > 0
    monitor.break_on_overflow("saturation")
    assert monitor.step(5).reason == "step"


def test_watchpoint_stops_at_the_clock_of_the_change():
    monitor = Monitor(X, **SMALL)
    monitor.goto(0)
    _, card, address = monitor.locate(6)
    before = monitor.weights[1, 2, 0]
    monitor.watch(card, address)
    stop, after = monitor.run(), monitor.weights[1, 2, 0]
    assert stop.detail.endswith(f"{before} -> {after}")
    assert before != after
    monitor.goto(clock=stop.clock - 1)
    assert monitor.memory(card, address) == before
    monitor.delete()
    monitor.watch(0, "command", 2)
    assert (monitor.run().reason, monitor.phase) == ("watchpoint", "gains")


def test_poke_changes_the_winner():
    monitor = Monitor(X, **SMALL)
    monitor.goto(1)
    _, card, address = monitor.locate(13)
    for element, value in enumerate(X[1]):
        monitor.poke(card, address + element, value)
    monitor.break_at("update")
    monitor.run()
    assert (monitor.winner, monitor.registers(card)["BEST"]) == (13, 0)


def test_poke_does_not_change_stuck_bits():
    rack = Rack(RackConfig(2, 64), faults=Faults(stuck_bit_rate=0.5))
    faults = rack.engine.get_cards().faults
    for address in range(64):
        rack.poke(1, address, 0xFF)
    assert_array_equal(rack.memory(1, 0, 64), (~faults.stuck_mask | faults.stuck_levels)[:, 1])


@pytest.mark.parametrize(
    ("register", "value"), [("slots", 10**6), ("order", 0), ("gains_at", -1), ("mask_at", 1 << 20)]
)
def test_invalid_loop_register_raises_an_alarm(register, value):
    monitor = Monitor(X, **SMALL)
    monitor.break_at(3)
    monitor.run()
    monitor.poke(7, register, value)
    with pytest.raises(InputError, match="loop counts do not fit memory"):
        monitor.step()


def test_goto_with_faults_equals_stepping():
    stepped, jumped = (Monitor(X, faults=Faults((), 0.01, 0.01), **SMALL) for _ in range(2))
    stepped.step_presentations(30)
    jumped.goto(30)
    assert jumped.counters == stepped.counters
    assert_array_equal(jumped.engine.get_cards().memory, stepped.engine.get_cards().memory)


def create_loaded_rack(weights, timing=Timing()):  # noqa: B008
    rack = Rack(RackConfig(len(weights), timing=timing))
    for register, value in {"order": 5, "slots": 2, "neurons": 2, "gains_at": 0x6005}.items():
        rack.write(register, value)
    for card, card_weights in enumerate(weights):
        rack.write("base", 2 * card, card)
        rack.send(card_weights, card)
    return rack


@pytest.mark.parametrize("timing", [Timing(), Timing(bus_bits=32, host_bits=32, dma=True)])
def test_custom_host_program_searches_and_updates(timing):
    weights = X[:8].reshape(4, 2, 5)
    rack, distances = create_loaded_rack(weights, timing), np.abs(X[:8] - X[8]).sum(axis=1)
    rack.write("address", 0x6000)
    rack.send(X[8])
    before = rack.clock
    rack.start("search")
    assert rack.clock - before == 21 + 1 + 2 * (4 + 2 * 5)
    assert [rack.read("best", c) for c in range(4)] == distances.reshape(4, 2).min(axis=1).tolist()
    assert rack.read("winner", rack.arbitrate()) == distances.argmin()

    for register, value in {"run_first": 3, "run_count": 2, "run_gain": -1}.items():
        rack.write(register, value)
    rack.start("gains")
    rack.start("update", wait=False)
    assert rack.position is not None
    rack.write("address", 0)  # waits for BUSY to fall
    expected = X[:8].copy()
    expected[3:5] = np.clip(X[3:5] - np.sign(X[8] - X[3:5]), 0, 255)
    assert_array_equal([rack.fetch(10, card) for card in range(4)], expected.reshape(4, 10))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda rack: rack.read("sum", 0), "is not on the bus"),
        (lambda rack: rack.read("bset", 0), "did you mean 'best'"),
        (lambda rack: rack.read("best", 2), "a card must be"),
        (lambda rack: rack.write("order", 1, card=1), "write it to all"),
        (lambda rack: rack.write("base", 256, size=1), "to 255, not 256"),
        (lambda rack: rack.send([256]), "from 0 to 255"),
        (lambda rack: rack.start("search"), "loop counts do not fit memory"),
        (lambda rack: (rack.write("address", 32767), rack.send(b"ab")), "byte 32,768 of card 0"),
        (lambda rack: (rack.write("address", -1), rack.fetch(1, 1)), "byte -1 of card 1"),
    ],
)
def test_invalid_transaction_is_rejected(program, message):
    with pytest.raises(InputError, match=message):
        program(Rack(RackConfig(2)))


@pytest.fixture
def monitor(cli):
    np.save("x.npy", X)
    arguments = ["x.npy", "--shape", "4x4", "--passes", 40, "--input-range", "0:255"]
    arguments += ["--no-shuffle", "--preset", "paper"]
    return lambda *lines, flags=(): cli("monitor", *arguments, *(f"-c{x}" for x in lines), *flags)


def test_shell_commands_return_json_results(monitor, tmp_path):
    lines = ["goto presentation 2", "b search", "c", "m 3 0x6000 5", "trace t.vcd 3", "s 2"]
    lines += ["set 3 sum 1000", "watch 3 best", "c", "r 3", "read 3 best", "delete", "neuron 3"]
    lines += ["step presentation", "q", "never reached"]
    replies = {
        r["command"]: r["result"] for r in monitor(*lines, flags=["--json"]).json["commands"]
    }
    assert replies["m 3 0x6000 5"] == X[2].tolist()
    distance = np.abs(X[2] - replies["neuron 3"]["weights"]).sum()
    assert replies["r 3"]["BEST"] == replies["read 3 best"] == 1000 + distance
    assert replies["step presentation"]["presented"] == 3
    assert "card3" in (tmp_path / "t.vcd").read_text()


def test_shell_breaks_on_a_saturation(monitor):
    flags = ["--inhibition", 1, "--radius", 0, "--inhibition-radius", 5]
    out = monitor("break Saturation", "continue", flags=flags).out
    assert "Breakpoint 1, a saturation: ROM word" in out
    assert "did you mean 'saturation'?" in monitor("break saturate").error


def test_script_stops_at_its_first_error(monitor, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\ufeff# mine\r\n\r\nstpe 3\r\n"))
    assert "command 3: unknown command 'stpe'; did you mean 'step'?" in monitor().error
    assert "expected: watch CARD REGISTER|ADDRESS [VALUE]" in monitor("watch 1").error


def test_interactive_session_continues_after_an_error(monitor, monkeypatch):
    monkeypatch.setattr("sys.stdin", terminal := io.StringIO("m 99\nSTEP 5\nstep 2\n\n"))
    terminal.isatty = lambda: True
    status, out, err = monitor()
    assert (status, err.count("error: a card must be")) == (0, 1)
    assert "clock 9, presentation 0, loading" in out
