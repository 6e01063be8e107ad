"""Trains and measures one point, in a local or a cluster worker."""

import hashlib
from dataclasses import replace
from functools import lru_cache

import numpy as np

from neuralrack import InputError
from neuralrack._util.arrays import Bytes, Floats
from neuralrack.engines.floating.engine import FLOAT_WEIGHTS

from ..controller.controller import Controller
from ..preparation import fit_scaling
from ..settings import PREPARATION_SETTINGS, Settings
from .measures import MapSnapshot, ScaledDataset
from .plan import Case, Plan, Row

WORKER_DIED_MESSAGE = "every worker that ran it died, perhaps for lack of memory"
_BATCH_PRESENTATIONS = 1 << 16  # bounds the memory of the schedule's arrays


def build_failure_rows(cause: str) -> list[Row]:
    return [{"error": cause}]


def has_failed(rows: list[Row]) -> bool:
    return "error" in rows[0]


class PointRunner:
    """Runs a plan's points. It caches the last case's setup, because a run may take only 3 ms."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._get_case = lru_cache(maxsize=1)(self._prepare_case)
        self._scaled: tuple[object, ScaledDataset] | None = None  # with its cache key

    def run_point(self, point: int) -> list[Row]:
        """Return a row for each checkpoint, or one row with the cause of a failure."""
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # float weights can diverge
                return self._train(*self._plan.get_point(point))
        except InputError as error:
            return build_failure_rows(str(error))
        except Exception as error:
            return build_failure_rows(f"{type(error).__name__}: {error}")

    def _prepare_case(self, case: Case) -> tuple[Settings, ScaledDataset]:
        raw, table = case.build_settings(), case.source.table
        resolved = raw.resolve(case.source.default_preset, row_count=len(table))
        preparation = [getattr(resolved, name) for name in PREPARATION_SETTINGS]
        key = case.source, resolved.scaling, resolved.input_range, preparation
        if self._scaled is None or self._scaled[0] != key:
            scaling = fit_scaling(resolved, table, case.source.schema)
            table, scaling = scaling.apply_transform(table), scaling.linear
            self._scaled = key, ScaledDataset(table, scaling, scaling.to_bytes(table)[0])
        raw = replace(raw, preset=resolved.preset, passes=resolved.passes, radius=resolved.radius)
        return raw, self._scaled[1]

    def _train(self, case: Case, seed: int) -> list[Row]:
        settings, dataset = self._get_case(case)
        settings = replace(settings, random_state=seed)
        run = Controller(settings, dataset.vectors)
        rows = []
        for stop in self._plan.list_checkpoints(run.schedule.passes):
            weights = _train_until(run, stop)
            snapshot = MapSnapshot(dataset, run.settings, weights)
            row: Row = {"presentations": stop}
            row |= {name: getattr(snapshot, name) for name in self._plan.measures}
            row |= run.stats
            row["weights_sha256"] = hashlib.sha256(weights.tobytes()).hexdigest()
            rows.append(row | {"weights": weights} if self._plan.keep_weights else row)
        return rows


def _train_until(run: Controller, stop: int) -> Bytes | Floats:
    """Train up to a total of `stop` presentations, and return the weights."""
    if stop == run.schedule.passes and not run.settings.is_float:
        return run.finish()
    while run.presented < stop:
        run.present(min(stop - run.presented, _BATCH_PRESENTATIONS))
    state = run.take_snapshot()
    return state.image[FLOAT_WEIGHTS] if state.image and run.settings.is_float else state.weights
