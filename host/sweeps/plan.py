"""Sweep plans. A point is one case with one seed, and gives a row at each checkpoint."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import product
from typing import Any

from neuralrack import InputError, RackConfig, limits
from neuralrack.errors import suggest_match, validate_choice, validate_int, validate_seed
from neuralrack.machine.faults import Faults

from ..racks import RACK_KEYS, rack_from_table
from ..settings import Settings
from .measures import DEFAULT_MEASURES, MEASURES
from .sources import Source

type Row = dict[str, Any]
type PointResult = tuple[int, list[Row]]  # a point's index and its rows

MAX_ROW_COUNT = 1_000_000
_RESERVED_KEYS = {
    "random_state": "list the seeds under seeds",
    "seed": "list the seeds under seeds",
    "n_jobs": "each run has one core, and --jobs says how many run at once",
}
SETTING_KEYS = (
    *(field.name for field in fields(Settings) if field.name not in ("rack", *_RESERVED_KEYS)),
    *(f"rack.{key}" for key in RACK_KEYS),
    *(f"faults.{field.name}" for field in fields(Faults)),
)


def check_key(key: str, extra_keys: Sequence[str] = ()) -> None:
    if key in _RESERVED_KEYS:
        raise InputError(f"{key} is not a setting of a sweep: {_RESERVED_KEYS[key]}")
    if key not in (valid_keys := (*SETTING_KEYS, *extra_keys)):
        suggestion = suggest_match(f"rack.{key}" if key in RACK_KEYS else key, valid_keys)
        raise InputError(f"there is no setting {key!r}{suggestion}")


def select_prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items whose keys start with `prefix`, with the prefix removed."""
    return {k.removeprefix(prefix): v for k, v in values.items() if k.startswith(prefix)}


def grid(**axes: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """Generate the Cartesian product of lists of setting values.

    Parameters
    ----------
    **axes : sequence
        The values of each setting. The last axis changes fastest.

    Returns
    -------
    iterator of dict
        One value of each setting, as `Case` takes them.
    """
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


@dataclass(frozen=True, eq=False)
class Case:
    """Training data and one combination of settings.

    Parameters
    ----------
    source : Source
        The vectors.
    values : mapping
        Training parameters, `rack.KEY` and `faults.KEY`. An unknown key raises `InputError`. An
        invalid value fails the case's points when they run.
    labels : mapping, optional
        Extra columns for the case's rows.
    rack : RackConfig, optional
        The rack to which the `rack.KEY` values apply. The default is the published one.
    """

    source: Source
    values: Mapping[str, Any]
    labels: Mapping[str, Any] = field(default_factory=dict)
    rack: RackConfig = Settings.rack

    def __post_init__(self) -> None:
        for key in self.values:
            check_key(key)

    @property
    def columns(self) -> Row:
        settings = {key: value for key, value in self.values.items() if key not in self.labels}
        return {"data": self.source.name, **self.labels, **settings}

    def build_settings(self) -> Settings:
        """Return unresolved settings, because resolving fixes the seed of the faults."""
        options = {key: value for key, value in self.values.items() if "." not in key}
        if faults := select_prefixed("faults.", self.values):
            options["faults"] = faults
        if self.source.in_bytes and "scaling" not in options:
            options.setdefault("input_range", (0, 255))
        options.setdefault(
            "scaling", None if options.get("normalise_rows") else self.source.scaling
        )
        rack = rack_from_table(select_prefixed("rack.", self.values), self.rack)
        return Settings(**options, rack=rack, n_jobs=1)


@dataclass(frozen=True, eq=False)
class Plan:
    """The points of a sweep: every case with every seed.

    Parameters
    ----------
    cases : sequence of Case
    seeds : sequence of int, default=(0,)
        Distinct values of `random_state`.
    measures : sequence of str, default=("quantisation_error", "topographic_error")
        Also "ordering", "at_rails", "idle_neurons" and "extent". See docs/sweeps.md.
    checkpoints : int or sequence of int, default=1
        The number of evenly spaced rows for each point, or the presentation counts that get a row.
        The end of training always gets one.
    keep_weights : bool, default=False
        Add the array `weights` to each row. It cannot be stored in a journal.
    """

    cases: Sequence[Case]
    seeds: Sequence[int] = (0,)
    measures: Sequence[str] = DEFAULT_MEASURES
    checkpoints: int | Sequence[int] = 1
    keep_weights: bool = False

    def __post_init__(self) -> None:
        for measure in self.measures:
            validate_choice("a measure", measure, MEASURES)
        if isinstance(self.checkpoints, Sequence) and not isinstance(self.checkpoints, str):
            for checkpoint in self.checkpoints:
                validate_int("a checkpoint", checkpoint, 0, limits.PASSES)
            rows_per_point = len(self.checkpoints) + 1
        else:
            rows_per_point = validate_int("checkpoints", self.checkpoints, 1, MAX_ROW_COUNT)
        check_row_count(self.point_count * rows_per_point)
        for seed in self.seeds:
            validate_seed("a seed", seed)
        if len(set(self.seeds)) < len(self.seeds):
            raise InputError("a seed is listed twice, and would give the same run twice")

    @property
    def point_count(self) -> int:
        return len(self.cases) * len(self.seeds)

    def get_point(self, index: int) -> tuple[Case, int]:
        """Return the case and the seed of a point. Seeds change fastest."""
        case_index, seed_index = divmod(index, len(self.seeds))
        return self.cases[case_index], self.seeds[seed_index]

    def list_checkpoints(self, passes: int) -> list[int]:
        """Return the presentation counts that get a row, in a run of `passes` presentations."""
        if isinstance(self.checkpoints, Sequence):
            return sorted({*(stop for stop in self.checkpoints if stop < passes), passes})
        parts = range(1, self.checkpoints + 1)
        return sorted({-(-passes * part // self.checkpoints) for part in parts})


def check_row_count(count: int) -> None:
    if not 1 <= count <= MAX_ROW_COUNT:
        raise InputError(f"the sweep would have {count:,} rows; expected 1 to {MAX_ROW_COUNT:,}")
