"""Raw settings, and their resolution into `ResolvedSettings`."""

from dataclasses import make_dataclass
from typing import Any, Self

from neuralrack import InputError
from neuralrack._util.archive import Arrays
from neuralrack.machine.faults import validate_faults
from neuralrack.machine.lattice import LATTICE_KINDS, Lattice

from ..racks import rack_from_record
from .options import OPTIONS, ResolvedSettings
from .presets import PRESETS, get_default_passes, get_default_radius, get_half_side

type AnySettings = Settings | ResolvedSettings


class _PresetDefault(str):
    """A setting left to the preset. Until it is resolved, it reads as the paper's value."""


def get_values(source: object) -> dict[str, Any]:
    """Return the settings that raw or resolved settings, or an estimator, hold as attributes."""
    return {name: getattr(source, name) for name in OPTIONS}


def make_options_class(**default_overrides: Any) -> Any:
    """Create a dataclass with an unchecked field for each of `OPTIONS`."""
    defaults = {name: option.default for name, option in OPTIONS.items()} | default_overrides
    fields = [(name, Any, default) for name, default in defaults.items()]
    return make_dataclass("Options", fields, eq=False, repr=False)


_RawOptions = make_options_class(
    rule=_PresetDefault(PRESETS["paper"].rule), search=_PresetDefault(PRESETS["paper"].search)
)


class Settings(_RawOptions):  # type: ignore[misc,valid-type]
    """Training settings as the user gives them. The parameters are those of `RackSOM`."""

    @classmethod
    def from_record(cls, record: dict[str, Any], arrays: Arrays) -> Self:
        """Invert `ResolvedSettings.to_record`."""
        rack = rack_from_record(record["rack"])
        init = record["init"] if "init" in record else arrays["init"]
        return cls(**record | {"rack": rack, "init": init})

    def get_explicit(self, name: str) -> Any:
        """Return a setting's value, or None if it was left to the preset."""
        value = getattr(self, name)
        return None if isinstance(value, _PresetDefault) else value

    def resolve(
        self, default_preset: str = "paper", default_scaling: str | None = None, row_count: int = 0
    ) -> ResolvedSettings:
        """Validate every setting and fill in the defaults.

        Parameters
        ----------
        default_preset, default_scaling : str
            The preset and the scaling that suit the data, used where the settings have none.
        row_count : int
            The number of training vectors, or 0 if it is unknown.
        """
        values = {name: self.get_explicit(name) for name in OPTIONS}
        for name, option in OPTIONS.items():
            if option.validate and not (values[name] is None and option.default is None):
                values[name] = option.validate(name, values[name])
        _fill_algorithm(values, default_preset)
        _fill_schedule(values, row_count)
        if values["normalise_rows"]:  # angles survive only if all columns share one scale
            default_scaling = "common"
        values["scaling"] = values["scaling"] or default_scaling
        cards = values["rack"].cards
        values["faults"] = validate_faults(values["faults"], cards, values["random_state"])
        resolved = ResolvedSettings(**values)
        _check_consistency(resolved)
        return resolved


def _fill_missing(values: dict[str, Any], **defaults: Any) -> None:
    values |= {name: default for name, default in defaults.items() if values[name] is None}


def _fill_algorithm(values: dict[str, Any], default_preset: str) -> None:
    if firmware := values["firmware"]:
        if firmware.needs_rule and values["rule"] is None:
            raise InputError(
                f"{firmware.name} does not say which gains its update takes: "
                "add the line 'expects rule proportional' or 'expects rule sign'"
            )
        _fill_missing(values, **firmware.expectations)
    _fill_missing(
        values, preset="paper" if firmware or values["rule"] == "sign" else default_preset
    )
    preset = PRESETS[values["preset"]]
    _fill_missing(values, rule=preset.rule, search=preset.search, lateral=preset.lateral)


def _fill_schedule(values: dict[str, Any], row_count: int) -> None:
    _fill_missing(values, neighbourhood=LATTICE_KINDS[values["lattice"]].default_metric)
    lattice = Lattice(*(values[name] for name in ("shape", "lattice", "neighbourhood", "toroidal")))
    values["shape"], preset, bubble = lattice.shape, values["preset"], values["lateral"] == "bubble"
    # With `input_range`, the rows may be the start of a stream of any length.
    total_rows = row_count if values["input_range"] is None else 0
    _fill_missing(
        values,
        passes=get_default_passes(preset, lattice, row_count),
        radius=get_default_radius(preset, lattice, bubble, total_rows),
        inhibition_radius=get_half_side(lattice),
    )


def _check_consistency(settings: ResolvedSettings) -> None:
    if settings.is_float and (settings.firmware or settings.faults):
        raise InputError("firmware and faults need a rack, and the float engine has none")
    if settings.is_truncating and settings.firmware and settings.firmware.reads_round:
        raise InputError(
            f"{settings.firmware.name} adds round to a product, which cannot round towards zero: "
            "choose another rounding, or start from the source of `asm --rounding truncate`"
        )
    min_radius = min(settings.radius)
    if settings.decay == "geometric" and min_radius == 0 < max(settings.radius):
        raise InputError(
            "a geometric decay never reaches radius 0: use decay 'linear', "
            "or end below 1, which also updates the winner alone"
        )
    if min(settings.gain) == 0:
        raise InputError(f"gain must be above 0, not {settings.gain}")
    if settings.lateral == "mexican-hat" and not settings.inhibition:
        raise InputError("a Mexican hat's depth is the inhibition; set it (the paper has 0.01)")
    if settings.inhibition and settings.inhibition_radius <= min_radius:
        raise InputError(
            f"inhibition acts between radius (at least {min_radius:g}) and "
            f"inhibition_radius ({settings.inhibition_radius:g}), so it would never act"
        )
