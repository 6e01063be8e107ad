"""The arithmetics that the inhibition study compares, and the settings that they share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from neuralrack import InputError

from ..settings import FLOAT_ENGINE, ResolvedSettings, Settings
from ..sweeps.plan import Case
from ..sweeps.sources import Source, square
from .context import SIDE

GAIN, RATIO = 0.2, 0.01  # the paper gives the ratio; the gain is our choice
# The paper excites over an eighth, and inhibits over half, of "the pattern space dimension".
# We read that as the array's side.
PAPER_RADII = (1 / 8, 1 / 2)
USER_DESIGN = "your arithmetic"
# A user's value of one of these applies to the user's design alone, and any other to all designs.
ARITHMETIC_SETTINGS = (
    *("rule", "rounding", "overflow", "gain_bits", "guard_bits"),
    *("inhibit_every", "firmware"),
)
# The Mexican hat's excitation as a table, because the named function requires inhibition.
_HAT_EXCITATION = tuple(np.cos(np.linspace(0, np.pi / 2, 17)).round(4).tolist())

DESIGNS: dict[str, dict[str, Any]] = {
    "float": {"engine": FLOAT_ENGINE},
    "floor": {"rounding": "floor"},
    "nearest": {"rounding": "nearest"},
    "truncate": {"rounding": "truncate"},
    "dither": {},
    "sign": {"rule": "sign"},
    "sign, 1 in 100": {"rule": "sign", "inhibit_every": 100},
    "sign, 1 in 100, 8-bit gains": {"rule": "sign", "inhibit_every": 100, "gain_bits": 8},
    "dither, 8-bit gains": {"gain_bits": 8},
    # The smallest 8-bit gain is 1/128, which is this fraction of 0.2.
    "dither, 8-bit gains, ratio 0.04": {"gain_bits": 8, "inhibition": 0.04},
    "dither, 8-bit gains, 0.04, 1 in 13": {"gain_bits": 8, "inhibition": 0.04, "inhibit_every": 13},
    "dither, wrap": {"overflow": "wrap"},
    "floor, wrap": {"rounding": "floor", "overflow": "wrap"},
    "floor, 4 guard bits": {"rounding": "floor", "guard_bits": 4},
    "floor, 8 guard bits": {"rounding": "floor", "guard_bits": 8},
    "dither, ratio 0.003": {"inhibition": 0.003},
    "dither, no inhibition": {"inhibition": 0},
    "sign, no inhibition": {"rule": "sign", "inhibition": 0},
}
PLOTTED_DESIGNS = ("float", "floor", "nearest", "dither", "sign", "sign, 1 in 100", "floor, wrap")


def scale_radii(fractions: tuple[float, float], side: float) -> dict[str, float]:
    return {"radius": fractions[0] * side, "inhibition_radius": fractions[1] * side}


def remove_inhibition(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of the control run: the same excitation, and no inhibition."""
    control = {name: value for name, value in values.items() if name != "inhibit_every"}
    if control.get("lateral") == "mexican-hat":
        control["lateral"] = _HAT_EXCITATION
    return control | {"inhibition": 0}


@dataclass(frozen=True)
class DesignSet:
    """`DESIGNS` at one operating point. Any of the user's `options` adds `USER_DESIGN`."""

    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.settings.inhibition:
            raise InputError("inhibition must be above 0: the study runs its own controls")
        if self.options:
            self.resolve_design(USER_DESIGN)  # reports a bad option before any run

    @cached_property
    def _shared_values(self) -> dict[str, Any]:
        skipped = (*ARITHMETIC_SETTINGS, "rack")
        options = {name: value for name, value in self.options.items() if name not in skipped}
        values = {"shape": (SIDE, SIDE), "rule": "proportional", "gain": GAIN, "inhibition": RATIO}
        geometry = {
            name: (values | options).get(name, "rectangular") for name in ("shape", "lattice")
        }
        side = Settings(**geometry).resolve().geometry.longest_side
        return values | scale_radii(PAPER_RADII, side) | options

    @cached_property
    def designs(self) -> dict[str, dict[str, Any]]:
        if not self.options:
            return DESIGNS
        values = {name: self.options[name] for name in ARITHMETIC_SETTINGS if name in self.options}
        # As in `train`, firmware supplies the rule that the user omits.
        return DESIGNS | {USER_DESIGN: ({"rule": None} if "firmware" in values else {}) | values}

    @cached_property
    def settings(self) -> ResolvedSettings:
        """The operating point, with the default arithmetic."""
        return self.resolve_design("dither")

    @property
    def gain(self) -> float:
        """The last gain. The theory and the diagrams use it as a constant."""
        return self.settings.gain[1]

    def make_case(
        self, source: Source, design: str, name: str | None = None, **changes: Any
    ) -> Case:
        values = self._shared_values | self.designs[design] | changes
        if not values["inhibition"]:
            values = remove_inhibition(values)
        return Case(
            source, values, {"name": name or design}, self.options.get("rack", Settings.rack)
        )

    def resolve_design(self, design: str, **changes: Any) -> ResolvedSettings:
        return self.make_case(square(), design, None, **changes).build_settings().resolve()
