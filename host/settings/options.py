"""The declaration of every training option.

The estimators' parameters and docstrings, the flags and their help, the keys of a sweep and the
run file's record are all generated from the fields of `ResolvedSettings`.
"""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from neuralrack import RackConfig, limits
from neuralrack._util.archive import Arrays
from neuralrack._util.arrays import Bytes
from neuralrack.errors import validate_choice, validate_float, validate_int
from neuralrack.machine.assembler import RULES
from neuralrack.machine.faults import Faults
from neuralrack.machine.firmware import Firmware, validate_firmware
from neuralrack.machine.lattice import LATTICE_KINDS, NEIGHBOURHOOD_METRICS, Lattice
from neuralrack.machine.metrics import SEARCH_METRICS
from neuralrack.scaling import METHODS

from . import validation
from .parsing import (
    parse_column_transforms,
    parse_column_weights,
    parse_lateral,
    parse_range,
    parse_shape,
)
from .presets import PRESETS

type Lateral = str | tuple[float, ...]

_MAP, _TRAINING, _ARITHMETIC = "The map", "Training", "Arithmetic"
_RACK, _CUSTOM = "The rack", "Firmware and faults"
_FROM_PRESET = "from the preset"
_ROUNDINGS = ("dither", "floor", "nearest", "truncate")
RACK_ENGINES = ("fast", "clocked", "reference")  # they give the same weights
FLOAT_ENGINE = "float"  # the unquantised arithmetic with which 8 bits are compared
_ENGINES = (*RACK_ENGINES, FLOAT_ENGINE)


class Option(NamedTuple):
    """How one setting is given, checked and explained."""

    group: str  # the heading under which help lists it
    default: Any  # None means that resolving supplies the value
    help: str
    parse: Callable[[str], Any] | None = None  # None if the setting has no single text form
    validate: Callable[[str, Any], Any] | None = None  # None if it depends on other settings
    choices: tuple[str, ...] = ()
    default_text: str | None = None  # describes a default of None
    metavar: str | None = None
    flag: str | None = None  # by default, the name with dashes


def _declare(*arguments: Any, **keywords: Any) -> Any:
    return field(metadata={"option": Option(*arguments, **keywords)})


def _declare_choice(
    group: str, default: Any, text: str, choices: Collection[str], default_text: str | None = None
) -> Any:
    def validate(name: str, value: Any) -> str:
        validate_choice(name, value, choices)
        return str(value)

    return _declare(group, default, text, str, validate, tuple(choices), default_text, "NAME")


def _declare_number(
    group: str, default: Any, text: str, low: float, high: float, default_text: str | None = None
) -> Any:
    """Declare an int if `low` is one, and otherwise a float."""
    validate: Any = validate_int if isinstance(low, int) else validate_float
    validate = partial(validate, low=low, high=high)
    return _declare(group, default, text, type(low), validate, default_text=default_text)


def _declare_schedule(name: str, default: Any, text: str, high: float) -> Any:
    parse, validate = partial(parse_range, name), partial(validation.validate_schedule, high=high)
    default_text = "{}:{}".format(*default) if default else _FROM_PRESET
    return _declare(_TRAINING, default, text, parse, validate, (), default_text, "FIRST:LAST")


@dataclass(frozen=True, eq=False)
class ResolvedSettings:
    """Validated settings with every default filled in. `Settings.resolve` creates them.

    The order of the fields is that of the positional parameters, so add new ones at the end.
    """

    shape: tuple[int, ...] = _declare(
        _MAP, (20, 20), "Neurons along each of 1 to 6 axes.", parse_shape, default_text="20x20"
    )
    passes: int = _declare_number(
        _TRAINING, None, "Presentations of one vector.", 1, limits.PASSES, _FROM_PRESET
    )
    rule: str = _declare_choice(_TRAINING, None, "The update rule.", RULES, _FROM_PRESET)
    radius: tuple[float, float] = _declare_schedule(
        "radius", None, "The neighbourhood's first and last radius.", limits.NEURONS
    )
    decay: str = _declare_choice(
        _TRAINING, "geometric", "How the radius and the gain fall.", ("geometric", "linear")
    )
    gain: tuple[float, float] = _declare_schedule(
        "gain", (0.4, 0.05), "The proportional rule's first and last gain.", 1
    )
    inhibition: float = _declare_number(
        _ARITHMETIC, 0.0, "The fraction of the gain that repels beyond the radius.", 0.0, 1
    )
    inhibition_radius: float = _declare_number(
        _ARITHMETIC, None, "The outer radius of inhibition.", 0.0, limits.NEURONS, "half the side"
    )
    rounding: str = _declare_choice(_ARITHMETIC, "dither", "How a product is rounded.", _ROUNDINGS)
    overflow: str = _declare_choice(
        _ARITHMETIC, "saturate", "What a weight does past 0 or 255.", ("saturate", "wrap")
    )
    gain_bits: int = _declare_number(_ARITHMETIC, 16, "The width of a gain, 2 to 16.", 2, 16)
    init: str | Bytes = _declare(
        _MAP,
        "random",
        "The initial weights. Python also takes a uint8 array (*shape, order).",
        str,
        validation.validate_init,
        validation.INITS,
        metavar="NAME",
    )
    input_range: tuple[Any, Any] | None = _declare(
        _MAP,
        None,
        "The values that become 0 and 255.",
        partial(parse_range, "input_range"),
        validation.validate_input_range,
        default_text="from the data",
        metavar="LOW:HIGH",
    )
    shuffle: bool = _declare(
        _TRAINING, True, "Present each epoch in a new order.", bool, validation.validate_bool
    )
    engine: str = _declare_choice(
        _TRAINING, "fast", "The model of the rack to run, or float64 arithmetic.", _ENGINES
    )
    rack: RackConfig = _declare(
        _RACK,
        RackConfig(),
        "A RackConfig. It changes the clock counts, and never the weights.",
        validate=validation.validate_rack,
        default_text="the published rack",
    )
    n_jobs: int | None = _declare(
        _TRAINING, None, "Threads.", int, validation.validate_jobs, (), "every core", flag="--jobs"
    )
    random_state: int = _declare(
        _TRAINING,
        0,
        "The seed of the initial weights, the order and the dither.",
        int,
        validation.validate_random_state,
        flag="--seed",
    )
    lattice: str = _declare_choice(
        _MAP, "rectangular", "The arrangement of the neurons.", LATTICE_KINDS
    )
    neighbourhood: str = _declare_choice(
        _MAP,
        None,
        "The metric on the lattice.",
        NEIGHBOURHOOD_METRICS,
        "cityblock on a diamond, else euclidean",
    )
    scaling: str | None = _declare_choice(
        _MAP, None, "How columns become bytes.", METHODS, "standard; common for audio"
    )
    toroidal: bool = _declare(
        _MAP, False, "Join the two ends of every axis.", bool, validation.validate_bool
    )
    lateral: Lateral = _declare(
        _TRAINING,
        None,
        "The lateral function, or fractions of the gain at even steps out to the radius.",
        parse_lateral,
        validation.validate_lateral,
        validation.LATERALS,
        _FROM_PRESET,
        "NAME|1:0.5:-0.01",
    )
    inhibit_every: int = _declare_number(
        _ARITHMETIC, 1, "Inhibit at one presentation in this many.", 1, limits.PASSES
    )
    guard_bits: int = _declare_number(_ARITHMETIC, 0, "Bits below each weight, 0 to 8.", 0, 8)
    search: str = _declare_choice(
        _TRAINING, None, "The metric that decides the winner.", SEARCH_METRICS, _FROM_PRESET
    )
    firmware: Firmware | None = _declare(
        _CUSTOM,
        None,
        "Microcode that replaces shipped routines.",
        Path,
        lambda name, value: validate_firmware(value),
        metavar="FILE",
    )
    faults: Faults | None = _declare(_CUSTOM, None, "The Faults to inject into the rack.")
    preset: str = _declare_choice(
        _TRAINING,
        None,
        "Supplies rule, search, lateral, radius and passes where they are omitted.",
        PRESETS,
        "accurate to train on a table, else paper",
    )
    column_weights: dict[str, float] | tuple[float, ...] | None = _declare(
        _MAP,
        None,
        "Factors on the scaled columns, by name or pattern, or one for each column.",
        parse_column_weights,
        validation.validate_column_weights,
        default_text="1 for every column",
        metavar="NAME=2,...",
    )
    column_transforms: dict[str, str] | str | None = _declare(
        _MAP,
        None,
        "log, log1p, arcsinh or arcsinh:COFACTOR, for all numeric columns or by name or pattern.",
        parse_column_transforms,
        validation.validate_column_transforms,
        default_text="none",
        metavar="log|NAME=log,...",
    )
    normalise_rows: bool = _declare(
        _MAP,
        False,
        "Scale each row to unit length, so that Euclidean search ranks by cosine distance.",
        bool,
        validation.validate_bool,
    )
    search_batch: int = _declare_number(
        _TRAINING, 1, "Presentations whose winners are found before any of their updates.", 1, 4096
    )

    @cached_property
    def geometry(self) -> Lattice:
        return Lattice(self.shape, self.lattice, self.neighbourhood, self.toroidal)

    @property
    def is_float(self) -> bool:
        return self.engine == FLOAT_ENGINE

    @property
    def is_truncating(self) -> bool:
        return self.rule == "proportional" and self.rounding == "truncate"

    @property
    def shipped_update(self) -> str:
        """The name of the shipped firmware's update routine."""
        return "truncating" if self.is_truncating else self.rule

    def resolve(
        self, default_preset: str = "", default_scaling: str | None = None, row_count: int = 0
    ) -> Self:
        """Return self, so that a function can accept raw or resolved settings."""
        return self

    def to_record(self) -> tuple[dict[str, Any], Arrays]:
        """Return the settings as JSON values, and any initial weights as an array."""
        record = asdict(self)
        return record, {} if isinstance(self.init, str) else {"init": record.pop("init")}


PREPARATION_SETTINGS = ("column_weights", "column_transforms", "normalise_rows")
OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(ResolvedSettings)}
CHOICES = {name: option.choices for name, option in OPTIONS.items() if option.choices}
