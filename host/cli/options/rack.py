"""The options that describe a rack, generated from the fields of `RackConfig` and `Timing`."""

from itertools import starmap
from typing import Any

from click import BadParameter
from click.types import convert_type
from rich_click import option

from neuralrack import InputError, RackConfig
from neuralrack.errors import validate_choice

from ...racks import PRESETS, flatten_rack, load_rack, rack_from_table
from . import Decorator, format_flag, option_group

_PANEL = "The rack"
# Every field of RackConfig has a flag. Timing fields that are not listed need a rack file.
_HELP = {
    "cards": "Cards in the rack.",
    "card_bytes": "Memory per card.",
    "difference_memory": "Store differences; otherwise recompute them, and hold more weights.",
    "placement": "The assignment of neurons to cards: blocked, interleaved.",
    "vector_split": "Cards that share each neuron.",
    "overlap": "Let the host and the bus work while the cards run.",
    "paging": "For an array that exceeds the rack: auto, naive, neighbourhood, window, host.",
    "paging_window": "Vectors searched for each page load; 0 selects the fastest.",
    "sparse_update": "Update only the range of slots that have gains.",
    "clock_hz": "The cards' clock frequency, like 8e6.",
    "host_hz": "The host's clock frequency.",
    "bus_bits": "Bus width: 8, 16 or 32.",
    "host_bits": "Host width: 8, 16 or 32. A word is no wider than the host or the bus.",
    "wait_cycles": "Wait states per bus word.",
    "dma": "Transfer blocks by DMA instead of programmed I/O.",
    "arbitration": "How the winning card is found: poll, wired-and.",
}
_DEFAULTS = {key: value for key, value in vars(RackConfig()).items() if key != "timing"}
_DEFAULTS |= {key: value for key, value in vars(RackConfig().timing).items() if key in _HELP}
RACK_PARAMETERS = frozenset({"rack_name", *_DEFAULTS})


def _create_option(key: str, default: Any) -> Decorator:
    """An option that overrides one key of `--rack`. Its help shows the default rack's value."""
    return option(
        format_flag(key, type(default)),
        type=type(default),
        default=None,
        show_default=str(default).lower().removesuffix(".0"),
        help=_HELP.get(key),
        panel=_PANEL,
    )


def parse_rack_values(text: str) -> tuple[str, list[Any]]:
    """Parse `KEY=A,B` into a key of a rack file and values of that key's type."""
    key, separator, values = text.partition("=")
    if not separator:
        raise InputError("expected a rack key and its values, like cards=16,32")
    key, defaults = key.strip().replace("-", "_"), flatten_rack(RackConfig())
    validate_choice("a rack key", key, defaults)
    value_type = convert_type(type(defaults[key]))
    try:
        return key, [value_type(value.strip()) for value in values.split(",")]
    except BadParameter as error:
        raise InputError(error.message) from None


_preset_option = option(
    "--rack",
    "rack_name",
    default="paper",
    metavar="FILE|NAME",
    help=f"A TOML file, or one of {', '.join(PRESETS)}. This panel's other flags override it.",
    panel=_PANEL,
)


@option_group("rack", _preset_option, *starmap(_create_option, _DEFAULTS.items()))
def rack_options(rack_name: str, **values: Any) -> RackConfig:
    overrides = {key: value for key, value in values.items() if value is not None}
    return rack_from_table(overrides, load_rack(rack_name))
