"""Racks from presets, TOML files and flags."""

from dataclasses import asdict

import pytest

from neuralrack import InputError, RackConfig, Timing
from neuralrack.host.racks import PRESETS, load_rack, rack_from_record, rack_from_table

WIDE = RackConfig(64, timing=Timing(bus_bits=16, dma=True))


@pytest.mark.parametrize(
    "content",
    [
        b"cards = 64\nbus_bits = 16\ndma = true\n",
        b"cards = 64\n[timing]\nbus_bits = 16\ndma = true\n",
        b"cards = 64\nbus_bits = 16\npreset = 'z80-dma'",
        b"\xef\xbb\xbf# wide\r\n\r\ncards = 64\r\nbus_bits = 16\r\ndma = true\r\n",
    ],
)
def test_equivalent_spellings_give_the_same_rack(tmp_path, content):
    (tmp_path / "rack.toml").write_bytes(content)
    assert load_rack(tmp_path / "rack.toml") == WIDE


@pytest.mark.parametrize("name", PRESETS)
def test_rack_record_round_trips(name):
    assert rack_from_table(asdict(load_rack(name))) == PRESETS[name]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "has no keys"),
        (b"card = 3", "no key 'card'; did you mean 'cards'?"),
        (b"Cards = 3", "did you mean 'cards'?"),
        (b"[timing]\nbus-bits = 16", "did you mean 'bus_bits'?"),
        (b"[timings]\nbus_bits = 16", "did you mean 'timing'?"),
        (b"colour = 'red'", "it has preset, cards, card_bytes"),
        (b"dma = true\n[timing]\ndma = false", "dma is given twice"),
        (b"timing = 'z80'", "timing must be a table"),
        (b"preset = 'fastbus'", "did you mean 'fast-bus'?"),
        (b"preset = []", "preset must be one of"),
        (b"cards = 4097", "cards must be a whole number from 1 to 4,096"),
        (b"cards = '30'", "cards must be a whole number"),
        (b"card_bytes = 1001", "a multiple of 4"),
        (b"bus_bits = 12", "one of 8, 16, 32"),
        (b"clock_hz = nan", "clock_hz must be a number"),
        (b"dma = 'no'", "true or false"),
        (b"cards = 3\ncards 4", "line 2"),
        ("cards = 3".encode("utf-16"), "not TOML in UTF-8"),
        pytest.param(b"a = " + b"[" * 5000, "not TOML", id="nested"),
        pytest.param(b"#" * (2 << 20), "at most 1,048,576 bytes", id="long"),
    ],
)
def test_invalid_file_error_names_the_file_and_the_cause(tmp_path, content, cause):
    path = tmp_path / "rack.toml"
    path.write_bytes(content)
    with pytest.raises(InputError) as error_info:
        load_rack(path)
    assert str(error_info.value).startswith(f"{path}: ")
    assert cause in str(error_info.value)


def test_stored_rack_without_host_width_keeps_its_clocks():
    record = asdict(WIDE)
    del record["timing"]["host_bits"], record["timing"]["io_host_cycles"]
    timing = rack_from_record(record).timing
    assert (timing.word_bytes, timing.get_issue_cycles()) == (2, 0)
    assert rack_from_record(asdict(WIDE)) == WIDE


def test_missing_rack_file_or_preset_is_refused(cli):
    assert "did you mean 'paper'?" in cli("plan", "4x4x4", "--rack", "papr").error
    assert "gone.toml: no such file" in cli("plan", "4x4x4", "--rack", "gone.toml").error


def test_flags_change_only_what_they_name(cli, tmp_path):
    (tmp_path / "rack.toml").write_text("cards = 64\nbus_bits = 16\ndma = true")
    plan = ("plan", "4x4x4", "--json", "--rack", "rack.toml")
    assert cli(*plan).json["rack"] == asdict(WIDE)
    flags = "--card-bytes 1024 --clock-hz 8e6 --host-hz 2e6 --wait-cycles 1 --arbitration wired-and"
    timing = Timing(8e6, 2e6, 16, 1, arbitration="wired-and")
    changed = cli(*plan, *flags.split(), "--no-dma").json["rack"]
    assert changed == asdict(RackConfig(64, 1024, timing))
