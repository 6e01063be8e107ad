"""The options of a training run, generated from the declarations in `settings.OPTIONS`."""

from collections.abc import Container
from functools import partial
from pathlib import Path
from typing import Any

from rich_click import IntRange, option

from neuralrack import InputError
from neuralrack.machine.faults import Faults

from ...settings import OPTIONS, PREPARATION_SETTINGS, Settings
from ..guard import InputPath
from . import Decorator, format_flag, get_explicit_values, option_group
from .rack import RACK_PARAMETERS, rack_options

# The speech programs compare vectors with neurons directly, so they take no transform.
NON_SPEECH_SETTINGS = ("firmware", "faults", *PREPARATION_SETTINGS)
# The click types of the parsers that click replaces. Other parsers receive the flag's text.
_CLICK_TYPES: dict[Any, Any] = {bool: bool, int: int, float: float, str: str, Path: InputPath()}
_fault_option = partial(option, panel=OPTIONS["faults"].group)


@option_group("faults")
@_fault_option(
    "--dead-card", multiple=True, metavar="N|random", help="A card that never responds. Repeatable."
)
@_fault_option("--stuck-bit-rate", default=0.0, help="Probability that a memory bit is stuck.")
@_fault_option("--bus-error-rate", default=0.0, help="Probability that a bus bit is inverted.")
@_fault_option("--fault-seed", type=IntRange(0), show_default="--seed", help="Seed of the faults.")
def _fault_options(
    dead_card: tuple[str, ...], stuck_bit_rate: float, bus_error_rate: float, fault_seed: int | None
) -> Faults:
    dead_cards = tuple(int(card) if card.isdecimal() else card.lower() for card in dead_card)
    return Faults(dead_cards, stuck_bit_rate, bus_error_rate, fault_seed)


# The settings that have several flags: their option groups, and those groups' parameter names.
_GROUPS = {"rack": rack_options, "faults": _fault_options}
_GROUP_PARAMETERS = {
    "rack": RACK_PARAMETERS,
    "faults": {"dead_card", "stuck_bit_rate", "bus_error_rate", "fault_seed"},
}


def _create_option(name: str, default_override: Any) -> Decorator:
    declaration = OPTIONS[name]
    click_type = _CLICK_TYPES.get(declaration.parse)
    default = declaration.default if default_override is None else default_override
    choices = f" Choices: {', '.join(declaration.choices)}." if declaration.choices else ""
    return option(
        declaration.flag or format_flag(name, declaration.parse),
        name,
        type=click_type,
        default=default if click_type else None,
        show_default=declaration.default_text if default_override is None else None,
        metavar=declaration.metavar,
        help=declaration.help + choices,
        panel=declaration.group,
    )


def list_omitted_settings() -> set[str]:
    """The names of the settings for which the current command received no flag."""
    explicit = get_explicit_values().keys()
    return {name for name in OPTIONS if explicit.isdisjoint(_GROUP_PARAMETERS.get(name, [name]))}


def training_options(
    exclude: Container[str] = (), validate: bool = True, **defaults: Any
) -> Decorator:
    """Add flags for all settings except `exclude`, and pass the command its `settings`.

    `defaults` override the declared defaults. With `validate`, a bad value is reported before the
    command reads any file.
    """
    options = [
        _GROUPS[name] if declaration.parse is None else _create_option(name, defaults.get(name))
        for name, declaration in OPTIONS.items()
        if name not in exclude
    ]

    @option_group("settings", *options)
    def build_settings(**values: Any) -> Settings:
        arguments = dict(defaults)
        omitted = list_omitted_settings()
        for name, value in values.items():
            if name not in omitted:
                parse = OPTIONS[name].parse
                arguments[name] = parse(value) if parse and parse not in _CLICK_TYPES else value
        settings = Settings(**arguments)
        if validate:
            resolved = settings.resolve()
            if resolved.engine == "reference" and (resolved.firmware or resolved.faults):
                raise InputError(
                    "the reference engine has no cards, so it takes no firmware or faults"
                )
        return settings

    return build_settings
