"""A study's data and seeds, and the sweeps that it runs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuralrack import InputError
from neuralrack._util.progress import Notice, Progress
from neuralrack.scaling import Scaling
from neuralrack.speech.frontend import FrontEnd

from ..reports.statistics import compute_median_range
from ..sweeps import sources
from ..sweeps.plan import Case, Plan, Row, grid
from ..sweeps.sources import SQUARE_HIGH, SQUARE_LOW, Source
from ..sweeps.sweep import run_sweep
from ..sweeps.workers import Workers

SIDE = 16  # of the array in the studies, in neurons
RING_NEURONS = 50
GAINS = (0.02, 0.2, (0.4, 0.05))  # the paper gives none, so its observations are tested at each
# Failures that are findings: the rack refuses a gain, or float diverges.
_REFUSED, _OVERFLOWED = "rounds to 0 in", "overflowed float64"
_MAX_VECTORS = 2000  # more would slow the scoring, and barely change a map of 256 neurons


@dataclass(frozen=True)
class SweepRows:
    """A selection of a sweep's rows."""

    rows: list[Row]

    def select(self, **columns: Any) -> SweepRows:
        return SweepRows([row for row in self.rows if columns.items() <= row.items()])

    def stop_at(self, presentations: int) -> SweepRows:
        return SweepRows([row for row in self.rows if row["presentations"] <= presentations])

    def get_history(self, column: str) -> NDArray[Any]:
        """Return `column` as [run, checkpoint, ...]. A case's runs are in seed order."""
        values = np.array([row[column] for row in self.rows])
        return values.reshape(len({row["point"] for row in self.rows}), -1, *values.shape[1:])

    def get_final(self, column: str) -> NDArray[Any]:
        return self.get_history(column)[:, -1]

    def summarise_final(self, *columns: str) -> Row:
        return {column: compute_median_range(self.get_final(column)) for column in columns}

    def compute_clocks_per_presentation(self) -> int:
        return round(float(np.median(self.get_final("cycles"))) / int(self.checkpoints[-1]))

    @property
    def checkpoints(self) -> NDArray[Any]:
        return np.asarray(self.get_history("presentations")[0])

    @property
    def error(self) -> str | None:
        return next((row["error"] for row in self.rows if "error" in row), None)

    @property
    def is_refused(self) -> bool:
        return _REFUSED in (self.error or "")


def make_log_checkpoints(first: int, last: int, count: int) -> list[int]:
    """Return `count` presentation counts, evenly spaced on a log scale."""
    return [round(checkpoint) for checkpoint in np.geomspace(first, last, count)]


def _ignore_progress(stage: str) -> AbstractContextManager[Progress]:
    return nullcontext(lambda done, total: None)


@dataclass
class StudyContext:
    seed_count: int = 5  # a study takes a multiple of this where runs are cheap or vary widely
    first_seed: int = 0
    passes: int = 20_000
    thorough: bool = False
    user_data: Source | None = None  # in place of the bundled speech
    workers: Workers = field(default_factory=Workers)
    progress: Callable[[str], AbstractContextManager[Progress]] = _ignore_progress
    notice: Notice = lambda text: None
    options: Mapping[str, Any] = field(default_factory=dict)  # the user's training settings
    rows: list[Row] = field(default_factory=list)  # of every sweep so far

    @property
    def diagram_seed_count(self) -> int:
        return self.seed_count if self.thorough else min(self.seed_count, 3)

    @property
    def default_variant(self) -> dict[str, Any]:
        """The cell of `list_variants` that a study's tables and curves show."""
        return {"gain": GAINS[-1], "passes": self.passes}

    def list_variants(self, **axes: Sequence[Any]) -> list[dict[str, Any]]:
        """Return the grid over which a claim is judged: gains, run lengths and `axes`."""
        return list(grid(gain=GAINS, passes=(self.passes // 4, self.passes), **axes))

    @cached_property
    def sources(self) -> tuple[Source, Source]:
        """The square and the speech, as bytes from `SQUARE_LOW` to `SQUARE_HIGH`."""
        source = self.user_data or sources.read_speech_source(FrontEnd())
        rows = np.unique(np.linspace(0, len(source.table) - 1, _MAX_VECTORS).astype(int))
        table, method = source.table[rows], "common" if source.scaling == "common" else "columns"
        levels = Scaling.fit(table, method).to_bytes(table)[0].values
        levels = np.rint(SQUARE_LOW + (SQUARE_HIGH - SQUARE_LOW) / 255 * levels)
        scaled = np.where(np.isnan(table), np.nan, levels)
        return sources.square(), Source(source.name, scaled, in_bytes=True)

    def run_stage(
        self,
        stage: str,
        cases: Sequence[Case],
        measures: Sequence[str],
        checkpoints: int | Sequence[int] = 1,
        seeds: int | None = None,
        keep_weights: bool = False,
        may_fail: bool = False,
    ) -> SweepRows:
        seed_range = range(self.first_seed, self.first_seed + (seeds or self.seed_count))
        plan = Plan(cases, seed_range, measures, checkpoints, keep_weights)
        with self.progress(stage.capitalize()) as progress:
            results = run_sweep(
                plan, self.workers, None, progress, lambda text: self.notice(f"{stage}: {text}")
            )
        runs = SweepRows(results.rows)
        for error in results.failures.values():
            if not (may_fail and (_REFUSED in error or _OVERFLOWED in error)):
                raise InputError(f"a run for the {stage} failed: {error}")
        self.rows += [{"stage": stage, **row} for row in runs.rows]
        return runs

    def run_grid[Key](
        self, stage: str, cases: Mapping[Key, Case], *arguments: Any, **keywords: Any
    ) -> dict[Key, SweepRows]:
        """Call `run_stage`, and return each case's rows by its key. Equal cases are run once."""
        identities = {key: (case.source, repr(case.columns)) for key, case in cases.items()}
        distinct = {identities[key]: case for key, case in cases.items()}
        rows = self.run_stage(stage, list(distinct.values()), *arguments, **keywords).rows
        seed_count = (rows[-1]["point"] + 1) // len(distinct)
        groups = groupby(rows, lambda row: row["point"] // seed_count)
        runs = dict(zip(distinct, (SweepRows(list(group)) for _, group in groups), strict=True))
        return {key: runs[identity] for key, identity in identities.items()}
