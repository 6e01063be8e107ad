"""What `plan` and `bus` share: the options that describe a design, and text about its rack."""

from collections.abc import Mapping
from copy import replace
from textwrap import fill
from typing import Any

from rich_click import argument, option

from neuralrack import InputError, RackConfig
from neuralrack._util.text import format_count

from ...planning.choices import describe_timing_sources
from ...planning.design import Design
from ...settings import PREPARATION_SETTINGS, Settings, parse_shape
from ..console import print_notice
from . import format_flag, option_group
from .training import training_options

# These change neither the memory map nor the cycle counts.
_UNPRICED_SETTINGS = (
    "init",
    "scaling",
    "input_range",
    "shuffle",
    "engine",
    "n_jobs",
    *PREPARATION_SETTINGS,
)


@option_group("design")
@argument("dimensions", metavar="SHAPE", help="The array's sides, then the order: 20x20x16.")
@option("--order", type=int, help="The order, if SHAPE gives only the array's sides.")
@option("--missing", is_flag=True, help="The data has missing values, so vectors carry a mask.")
@training_options(exclude=("shape", "faults", *_UNPRICED_SETTINGS), validate=False)
def design_options(dimensions: str, order: int | None, missing: bool, settings: Settings) -> Design:
    shape = parse_shape(dimensions)
    if order is None:
        shape, order = shape[:-1], shape[-1]
        if not shape:
            raise InputError(
                f"give the array's sides, then the order, like 20x20x16, not {dimensions!r}"
            )
        if len(shape) == 1:
            print_notice(
                f"reading {dimensions} as one line of neurons, of order {order:,}; see --order"
            )
    return Design.of(replace(settings, shape=shape), order, missing)


def format_rack_flags(keys: Mapping[str, Any]) -> str:
    """Format keys of a rack file as the flags that set them."""
    return " ".join(
        format_flag(key if value else f"no_{key}")
        if isinstance(value, bool)
        else f"{format_flag(key)} {value:{'.12g' if isinstance(value, float) else ''}}"
        for key, value in keys.items()
    )


def describe_cards(rack: RackConfig) -> str:
    return f"{format_count(rack.cards, 'card')} of {rack.card_bytes:,} bytes"


def describe_assumptions(design: Design) -> str:
    text = (
        f"Times are means over {design.workload.presentation_count:,} presentations spread through "
        "the schedule, with every neuron equally likely to win. "
    )
    return fill(text + describe_timing_sources(design.rack.timing), 100)
