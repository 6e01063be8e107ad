"""Assembling custom firmware, training with it, and scoring with it."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from neuralrack import InputError, RackConfig, Timing
from neuralrack.host import RackSOM
from neuralrack.host.controller.controller import Controller
from neuralrack.host.controller.firmware_search import find_nearest_as_trained
from neuralrack.host.instruments import Firmware, Monitor
from neuralrack.host.io.run_file import load_run
from neuralrack.host.settings import Settings
from neuralrack.machine.assembler import get_shipped_rom, shipped_source
from neuralrack.machine.job import Vectors

CHEBYSHEV = (files("neuralrack.firmware") / "chebyshev.mc").read_text()
RNG = np.random.default_rng(0)
X = RNG.integers(0, 256, (50, 6), np.uint8)
PRESENT = RNG.random(X.shape) < 0.7


def compute_chebyshev(weights, vectors):
    differences = np.abs(vectors.values[:, None].astype(int) - weights)
    return (differences if vectors.present is None else differences * vectors.present[:, None]).max(
        axis=2
    )


@pytest.mark.parametrize("present", [None, PRESENT])
@pytest.mark.parametrize("rack", [RackConfig(), RackConfig(2, 128)])
def test_chebyshev_firmware_selects_the_chebyshev_winner(present, rack):
    settings = Settings((5, 7), 50, shuffle=False, rack=rack, firmware=Firmware(CHEBYSHEV))
    run = Controller(settings, vectors := Vectors(X, present))
    for row in range(50):
        expected = compute_chebyshev(run.take_snapshot().weights, vectors)[row].argmin()
        assert run.present(1) == expected


@pytest.mark.parametrize(("neurons", "guard_bits"), [(2, 0), (35, 3), (5000, 0)])
@pytest.mark.parametrize("present", [None, PRESENT])
def test_scoring_uses_the_custom_search(neurons, guard_bits, present):
    weights, vectors = RNG.integers(0, 256, (neurons, 6), np.uint8), Vectors(X, present)
    settings = Settings(guard_bits=guard_bits, firmware=Firmware(CHEBYSHEV)).resolve()
    expected = np.argsort(compute_chebyshev(weights, vectors), axis=1, kind="stable")[:, :2]
    assert_array_equal(find_nearest_as_trained(settings, weights, vectors, 2), expected.T)


def test_run_file_stores_the_firmware_and_scores_with_it(cli):
    np.save("x.npy", X)
    Path("mine.mc").write_text(CHEBYSHEV)
    options = ("--shape", "5x7", "--passes", 300, "--input-range", "0:255", "--out", "run.npz")
    result = cli("train", "x.npy", *options, "--firmware", "mine.mc", "--json").json
    assert (result["engine"], result["firmware"]) == ("clocked", "mine.mc")
    som = RackSOM((5, 7), 300, input_range=(0, 255), firmware="mine.mc").fit(X)
    Path("mine.mc").unlink()
    run = load_run("run.npz")
    assert_array_equal(som.weights_, run.weights)
    expected = compute_chebyshev(run.neuron_weights, Vectors(X)).argmin(axis=1)
    assert_array_equal(run.winners(X), expected)
    assert_array_equal(som.predict(X), expected)


def test_copy_of_shipped_firmware_runs_on_the_fast_engine(cli):
    Path("copy.mc").write_text(cli("asm").out)
    assert Controller(Settings(firmware="copy.mc"), Vectors(X)).settings.engine == "fast"


def test_asm_lists_and_saves_the_rom(cli):
    crlf_source = shipped_source("proportional").upper().replace("\n", "\r\n")
    Path("p.mc").write_bytes(b"\xef\xbb\xbf# caf\xe9\r\n" + crlf_source.encode())
    result = cli("asm", "p.mc", "--out", "p.rom", "--slots", 3, "--order", 4, "--json").json
    assert Path("p.rom").read_bytes() == get_shipped_rom("proportional").image
    assert result["routines"]["update"]["clocks"] == 3 * (2 + 5 * 4)
    assert "a = a >> fraction" in cli("asm", "p.mc").out


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"# \x0c\nroutine update\n a = wieght\nend", "f.mc, line 3: unknown operand 'wieght'"),
        (b"routine gains\nfor neuron\na = 0", "f.mc, line 2: 'for neuron' has no 'end'"),
        (
            b"routine gains\na = 0\nroutine update",
            "line 3: the preceding 'routine gains' has no 'end'",
        ),
        (b"routine gains\ndiff = byte_at_b\nend", "line 2: byte_at_b may address any memory"),
        (b"routine gains\n" + b"a = 0\n" * 1020 + b"end", "the ROM holds 1024 words"),
        (b"# nothing", "f.mc: the source defines no routine"),
        ("routine gains".encode("utf-16"), "UTF-16 or binary"),
        (b"#" * 2**21, "at most 1,048,576 bytes"),
    ],
    ids=range(8),
)
def test_asm_reports_invalid_source(cli, source, message):
    Path("f.mc").write_bytes(source)
    assert message in cli("asm", "f.mc").error


def make_firmware(name, *words):
    return Firmware("\n".join([f"routine {name}", *words, "end"]))


@pytest.mark.parametrize(
    ("firmware", "message"),
    [
        (
            make_firmware("update", "b = base + 32765", "byte_at_b = 1"),
            r"'byte_at_b = 1' \(ROM word 17, in routine update\) addressed byte 32,768 of card 3",
        ),
        (make_firmware("gains", "b = -1", "a = a + byte_at_b"), "addressed byte -1 of card 0"),
        (make_firmware("search", "winner = 200"), "invalid winner: card 0 reported neuron 200"),
        (make_firmware("search", "best = -1"), "the firmware left -1 in BEST of card 0"),
        (make_firmware("search", "a = present"), "routine search reads present"),
        (make_firmware("search", "a = guard"), "guard_bits is 0"),
        (make_firmware("search_masked", "a = 0"), "without missing elements need routine search"),
    ],
)
def test_invalid_firmware_behaviour_is_reported(firmware, message):
    with pytest.raises(InputError, match=message):
        Controller(Settings((4, 4), 2, firmware=firmware), Vectors(X)).finish()


def test_distance_wider_than_the_arbitration_raises_an_alarm():
    rack = RackConfig(timing=Timing(arbitration="wired-and"))
    settings = Settings((4, 4), rack=rack, firmware=make_firmware("search", "best = base << 8"))
    with pytest.raises(InputError, match="left 2,048 in BEST of card 8"):
        Controller(settings, Vectors(X)).finish()


def test_byte_at_b_uses_the_address_of_each_card():
    count = make_firmware("update", "b = base + 30000", "a = byte_at_b + 1", "byte_at_b = a")
    monitor = Monitor(X, shape=(35,), passes=7, rack=RackConfig(40), firmware=count)
    monitor.run()
    memory = [monitor.memory(card, 30000, 40) for card in range(40)]
    assert_array_equal(memory, np.diag([7] * 35 + [0] * 5))
