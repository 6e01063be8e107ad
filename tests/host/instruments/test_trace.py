"""Waveforms, checked with an independent reader (pywellen), and the timing diagram."""

import tracemalloc

import numpy as np
import pytest
import pywellen
from matplotlib.image import imread

from neuralrack import InputError, RackConfig, Timing
from neuralrack.engines.clocked.engine import ClockedRack
from neuralrack.host.instruments import Firmware, Monitor, Rack, tracing
from neuralrack.host.instruments.diagram import draw_presentation
from neuralrack.machine.card import Register

X = np.random.default_rng(0).integers(0, 256, (9, 5))
SMALL = ("x.npy", "--shape", "4x4", "--input-range", "0:255")
CLOCK_NS = 250


@pytest.fixture(autouse=True)
def _save_vectors(cli):
    np.save("x.npy", X)


class Waveform:
    def __init__(self, path):
        self.waves = pywellen.Waveform(str(path))

    def get_changes(self, name):
        return list(self.waves[f"rack.{name}"].signal)

    def get_value(self, name, time):
        return self.waves[f"rack.{name}"].signal.value_at(time)

    def get_pulses(self, name):
        changes = self.get_changes(name)
        pairs = zip(changes, [*changes[1:], (self.get_changes("clock")[-1][0], 0)], strict=True)
        return [(rise, fall) for (rise, level), (fall, _) in pairs if level == 1]

    def get_words(self, strobe):
        lines = ("SELECT", "REGISTER", "LANE", "DATA")
        return [
            tuple(self.get_value(f"bus.{line}", rise) for line in lines)
            for rise, _ in self.get_pulses(f"bus.{strobe}")
        ]


def test_trace_of_a_whole_run_matches_the_counters(cli):
    arguments = (*SMALL, "--passes", 3, "--no-shuffle", "--json")
    trained, traced = cli("train", *arguments).json, cli("trace", *arguments, "--vcd", "t.vcd").json
    waveform = Waveform("t.vcd")
    assert traced["cycles"] == trained["cycles"] == waveform.get_changes("clock")[-1][0] / CLOCK_NS
    written = waveform.get_words("WRITE")
    assert len(written) + len(waveform.get_words("READ")) == trained["bus_words"]
    busy = sum(fall - rise for rise, fall in waveform.get_pulses("bus.BUSY"))
    assert busy == trained["card_busy_cycles"] * CLOCK_NS
    issuing = sum(fall - rise for rise, fall in waveform.get_pulses("host.issuing"))
    assert issuing == trained["issue_cycles"] * CLOCK_NS
    strobes = [*waveform.get_pulses("bus.WRITE"), *waveform.get_pulses("bus.READ")]
    assert {fall - rise for rise, fall in strobes} == {3.5 * CLOCK_NS}
    assert trained["bus_busy_cycles"] == 4 * len(strobes)
    broadcast = [data for *target, _, data in written if target == [8191, Register.DATA]]
    assert broadcast == X[:3].ravel().tolist()


def test_traced_registers_match_single_stepping(tmp_path):
    traced, stepped = (Monitor(X, shape=(3, 3), passes=1, rack=RackConfig(2)) for _ in range(2))
    with tracing(traced, tmp_path / "t.vcd", cards=[1], addresses=[0]):
        traced.run()
    waveform = Waveform(tmp_path / "t.vcd")
    while stepped.step(3).reason != "end":
        time, position = stepped.clock * CLOCK_NS, stepped.position
        for name in ("A", "SUM", "BEST", "ADDRESS"):
            assert waveform.get_value(f"card1.{name}", time) == stepped.registers(1)[name] % 2**32
        assert waveform.get_value("card1.byte_0000", time) == stepped.memory(1)[0]
        assert waveform.get_value("microcode.pc", time) == (
            position["pc"] if position else "z" * 10
        )


@pytest.mark.parametrize(
    "window",
    [
        ("--from-presentation", 700, "--presentations", 2),
        ("--from-clock", 1234567, "--clocks", 999),
    ],
)
def test_late_window_is_identical_on_both_engines(cli, tmp_path, window):
    for engine in ("fast", "clocked"):
        options = ("--passes", 800, "--engine", engine, "--card", 0, "--card", 15, *window)
        result = cli("trace", *SMALL, *options, "--vcd", f"{engine}.vcd", "--json").json
    assert (tmp_path / "fast.vcd").read_text() == (tmp_path / "clocked.vcd").read_text()
    waveform = Waveform("fast.vcd")
    edges = [time / CLOCK_NS for time, _ in waveform.get_changes("clock")]
    assert (edges[0], edges[-1]) == (result["first_cycle"], result["cycles"])
    if "--clocks" in window:
        assert (edges[0], edges[-1]) == (1234567, 1234567 + 999)
    else:
        assert [number for _, number in waveform.get_changes("host.presentation")] == [700, 701]


def test_goto_uses_the_fast_engine_for_most_clocks(monkeypatch):
    clocks, run_program = [], ClockedRack.run_program

    def count_clocks(self, *arguments):
        before, ended = self.clock, run_program(self, *arguments)
        clocks.append(self.clock - before)
        return ended

    monkeypatch.setattr(ClockedRack, "run_program", count_clocks)
    monitor = Monitor(X, shape=(4, 4), passes=100_000)
    monitor.goto(clock=200_000_000)
    assert monitor.clock == 200_000_000
    assert 0 < sum(clocks) < monitor.clock / 1000


def test_wide_bus_with_arbitration_and_fractional_clock_period(tmp_path):
    rack = Rack(RackConfig(2, timing=Timing(clock_hz=3e6, host_hz=3e6, bus_bits=16, host_bits=16)))
    with tracing(rack, tmp_path / "t.vcd"):
        rack.write("neurons", 1)
        rack.write("best", 0b111)
        rack.write("best", 0b101, card=1)
        rack.send([1, 2, 3], card=0)
        assert rack.arbitrate(bits=3) == 1
    waveform = Waveform(tmp_path / "t.vcd")
    assert str(waveform.waves.timescale) == "1ps"
    assert waveform.get_words("WRITE")[-2:] == [
        (0, Register.DATA, 0, 0x0201),
        (0, Register.DATA, 0, 3),
    ]
    assert [level for _, level in waveform.get_changes("bus.ENABLE")] == ["zzzz", 1] * 3 + [
        "zzzz",
        3,
        "zzzz",
        1,
        "zzzz",
    ]
    assert [level for _, level in waveform.get_changes("bus.CONTEST")] == ["z", 1, 0, 1]
    assert waveform.get_changes("clock")[-1][0] == rack.clock * 10**6 // 3


def test_memory_is_independent_of_trace_length(tmp_path, monkeypatch):
    monkeypatch.setattr("neuralrack.host.instruments.debugger._MAX_BUFFERED_EVENTS", 500)
    peaks = []
    for presentations in (10, 40):
        monitor = Monitor(X, shape=(3,), rack=RackConfig(1))
        tracemalloc.start()
        with tracing(monitor, tmp_path / "t.vcd", clock_line=False):
            monitor.step_presentations(presentations)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_trace_is_kept_after_an_alarm(tmp_path):
    firmware = Firmware("routine update\nb = -1\na = byte_at_b\nend")
    monitor = Monitor(X, shape=(2, 2), firmware=firmware)
    with pytest.raises(InputError, match="past memory"), tracing(monitor, tmp_path / "t.vcd"):
        monitor.run()
    assert Waveform(tmp_path / "t.vcd").get_changes("card0.B")[-1] == (
        monitor.clock * CLOCK_NS,
        2**32 - 1,
    )


def test_diagram_shows_one_presentation(cli, tmp_path):
    monitor = Monitor(X, shape=(4, 4), input_range=(0, 255))
    monitor.goto(5)
    busy_before = monitor.counters["card_busy_cycles"]
    start_clock, figure = monitor.clock, draw_presentation(monitor)
    assert (monitor.presented, figure.axes[0].get_xlim()) == (6, (0, monitor.clock - start_clock))
    assert {"search", "BEST", "RUN_GAIN"} <= {t.get_text() for a in figure.axes for t in a.texts}
    busy = [line for line in figure.axes[0].lines if line.get_drawstyle() == "steps-post"][2]
    times, heights = map(np.asarray, busy.get_data())
    high_clocks = np.diff(times)[heights[:-1] > heights.min()].sum()
    assert high_clocks == monitor.counters["card_busy_cycles"] - busy_before
    outcome = cli("trace", *SMALL, "--from-clock", start_clock + 1, "--picture", "t.png")
    assert "presentation 6" in outcome.out
    pixels = np.rint(imread(tmp_path / "t.png")[..., :3] * 255)
    assert (pixels == (0xB2, 0xDF, 0x8A)).all(axis=2).sum() > 100  # the search phase's colour


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--card", 30), "from 0 to 29, not 30"),
        (("--address", "0x8000"), "an address must be"),
        (("--from-presentation", 3), "from 0 to 2, not 3"),
        (("--from-clock", 10**9), "the run ends at clock"),
        (("--from-clock", 1, "--from-presentation", 1), "not both"),
        (("--clocks", 10**9 + 1), "1,000,000,000 clocks at the most"),
        (("--engine", "reference"), "has no clocks"),
    ],
)
def test_invalid_window_writes_no_file(cli, tmp_path, options, message):
    assert message in cli("trace", *SMALL, "--passes", 3, "--vcd", "t.vcd", *options).error
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]
