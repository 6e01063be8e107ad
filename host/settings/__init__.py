"""Training settings: raw `Settings` are resolved once into a frozen `ResolvedSettings`."""

from .options import (
    CHOICES,
    FLOAT_ENGINE,
    OPTIONS,
    PREPARATION_SETTINGS,
    RACK_ENGINES,
    Lateral,
    Option,
    ResolvedSettings,
)
from .parsing import parse_numbers, parse_range, parse_shape
from .resolution import AnySettings, Settings, get_values, make_options_class

__all__ = [
    "CHOICES",
    "FLOAT_ENGINE",
    "OPTIONS",
    "PREPARATION_SETTINGS",
    "RACK_ENGINES",
    "AnySettings",
    "Lateral",
    "Option",
    "ResolvedSettings",
    "Settings",
    "get_values",
    "make_options_class",
    "parse_numbers",
    "parse_range",
    "parse_shape",
]
