"""Racks by name, from a table of keys, or from a TOML file. docs/partitioning.md lists the keys."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from neuralrack import InputError, RackConfig, Timing
from neuralrack._util.files import prefix_errors, write_text
from neuralrack._util.toml import read_toml
from neuralrack.errors import suggest_match, validate_choice
from neuralrack.machine.timing import TIMING_PROFILES

# The host that release 0.1.0 assumed: as wide as any bus, which it occupied for a whole word.
_TIMING_0_1_0 = Timing(
    host_bits=32,
    io_host_cycles=21,
    presentation_host_cycles=200,
    compare_host_cycles=40,
    run_host_cycles=120,
    neuron_host_cycles=40,
    search_element_host_cycles=70,
    square_element_host_cycles=400,
    sign_element_host_cycles=60,
    multiply_element_host_cycles=400,
)
PRESETS = {
    "paper": RackConfig(),
    "256-cards": RackConfig(cards=256),
    "large-cards": RackConfig(card_bytes=512 << 10),
    **{name: RackConfig(timing=timing) for name, timing in TIMING_PROFILES.items()},
    "0.1.0": RackConfig(timing=_TIMING_0_1_0, paging="naive"),
}
_CARD_KEYS = tuple(field.name for field in fields(RackConfig) if field.name != "timing")
_TIMING_KEYS = tuple(field.name for field in fields(Timing))
RACK_KEYS = ("preset", *_CARD_KEYS, *_TIMING_KEYS)


def rack_from_table(table: Mapping[str, Any], base: RackConfig = PRESETS["paper"]) -> RackConfig:
    """Build a rack from a mapping of keys.

    Parameters
    ----------
    table : mapping
        Keys of `RackConfig` and `Timing`, the latter optionally nested under "timing".
    base : RackConfig
        Supplies the omitted keys, unless `table` names a "preset".
    """
    keys = dict(table)
    timing = keys.pop("timing", {})
    if not isinstance(timing, Mapping):
        raise InputError(f"timing must be a table, not {timing!r}; name a profile with preset")
    if duplicates := sorted(keys.keys() & timing.keys()):
        raise InputError(f"{duplicates[0]} is given twice, once under timing")
    keys.update(timing)
    for key in keys:
        if key not in RACK_KEYS:
            suggestion = (
                suggest_match(key, (*RACK_KEYS, "timing")) or f"; it has {', '.join(RACK_KEYS)}"
            )
            raise InputError(f"a rack has no key {key!r}{suggestion}")
    if "preset" in keys:
        validate_choice("preset", keys["preset"], PRESETS)
        base = PRESETS[keys["preset"]]
    return replace(
        base,
        **{key: keys[key] for key in _CARD_KEYS if key in keys},
        timing=replace(base.timing, **{key: keys[key] for key in _TIMING_KEYS if key in keys}),
    )


def find_missing_keys(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the rack keys that a flat, older record lacks, with the values that it ran under."""
    implied = {
        "host_bits": stored["bus_bits"],
        "io_host_cycles": stored["word_host_cycles"],
        "square_element_host_cycles": stored["multiply_element_host_cycles"],
        "neuron_host_cycles": stored["compare_host_cycles"],
    }
    implied |= {"difference_memory": True, "placement": "blocked", "sparse_update": False}
    implied |= {"vector_split": 1, "overlap": False, "paging": "naive", "paging_window": 0}
    return {key: value for key, value in implied.items() if key not in stored}


def inherit_host_timing(rack: RackConfig, stored: Mapping[str, Any]) -> RackConfig:
    """Take from a flat record each of the host's costs, and its width, that has its default.

    These defaults differ between releases, and the command that began a run did not name them.
    """
    inherited = {
        field.name: stored[field.name]
        for field in fields(Timing)
        if field.name.endswith(("_host_cycles", "host_bits"))
        and getattr(rack.timing, field.name) == field.default
    }
    return rack_from_table(inherited, rack)


def rack_from_record(record: Mapping[str, Any]) -> RackConfig:
    """Return the rack on which a stored run was made."""
    keys = {key: value for key, value in record.items() if key != "timing"}
    keys |= record.get("timing", {})
    return rack_from_table(keys | find_missing_keys(keys))


def flatten_rack(rack: RackConfig) -> dict[str, Any]:
    """Return every key of `rack`, with the timing's at the top level."""
    return {key: getattr(rack, key) for key in _CARD_KEYS} | asdict(rack.timing)


def format_rack_file(rack: RackConfig) -> str:
    """Return TOML with every key, so that its meaning does not depend on any default."""
    import tomli_w

    return tomli_w.dumps(asdict(rack))


def save_rack(rack: RackConfig, path: str | Path) -> None:
    """Write `rack` as a TOML file, for `load_rack` and `--rack`."""
    write_text(path, format_rack_file(rack))


def load_rack(name_or_path: str | Path) -> RackConfig:
    """Return a named preset, or the rack in a TOML file. A `Path` is always a file."""
    if name_or_path in PRESETS:
        return PRESETS[str(name_or_path)]
    path = Path(name_or_path)
    with prefix_errors(path):
        if not (path.suffix or path.exists()):
            suggestion = (
                suggest_match(name_or_path, PRESETS) or f"; the presets are {', '.join(PRESETS)}"
            )
            raise InputError(f"no such file, and no such preset{suggestion}")
        if not (table := read_toml(path)):
            raise InputError("the file has no keys")
        return rack_from_table(table)
