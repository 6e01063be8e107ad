"""Incremental training: each call continues the schedule where the last one stopped."""

from copy import replace
from typing import Self

import numpy as np

from neuralrack import InputError, limits
from neuralrack._util.arrays import Floats
from neuralrack.errors import validate_int
from neuralrack.machine.job import Vectors

from ..controller.controller import Controller, Snapshot
from ..controller.rng import shuffle_rows
from ..preparation import fit_scaling, select_rows
from ..run import Run, resolve_for_data
from ..settings import Settings
from ..settings.schema import Schema

_BATCH_PRESENTATIONS = 1 << 12  # the interval at which Ctrl-C can interrupt
_MAX_QUEUED_ROWS = 256


class IncrementalTrainer:
    """Holds a run, and continues it on more vectors.

    Setting up the rack costs as much as thousands of presentations, so small batches are queued.
    Reading `run` presents the queue first, which makes the deferral invisible.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._clear_queue()

    @classmethod
    def create_untrained(cls, table: Floats, raw_settings: Settings, schema: Schema) -> Self:
        """Start a run with the scaling and the initial weights that `table` gives."""
        settings = resolve_for_data(raw_settings, None, table.shape[0])
        scaling = fit_scaling(settings, table, schema)
        if (scaling.low == scaling.high).all():
            raise InputError(
                "the first batch sets the scaling, and its rows are all the same: "
                "begin with more rows, or give input_range"
            )
        if settings.input_range is not None:  # the first rows need not be representative
            scaling = replace(scaling, deviations=None)
        controller = Controller(settings, scaling.to_bytes(table)[0])
        state = controller.take_snapshot()
        weights = state.weights.reshape(*settings.shape, -1)
        run = Run(weights, scaling, controller.settings, controller.stats)
        run = replace(run, columns=schema.columns, categories=schema.categories)
        return cls(replace(run, guards=state.guards, image=state.image))

    @property
    def run(self) -> Run:
        self._flush_queue()
        return self._run

    @property
    def unflushed_run(self) -> Run:
        """The run without its queued rows, for reading what training does not change."""
        return self._run

    def train(self, table: Floats, passes: int | None = None) -> int:
        """Present each row once, or make `passes` presentations. Return the clipped count."""
        if self._run.settings.search_batch > 1:
            raise InputError(
                "partial_fit is not supported with search_batch above 1, "
                "because a call may end within a batch"
            )
        vectors, clipped_count = self._run.scaling.to_bytes(table)
        if passes is None:
            self._enqueue(vectors, clipped_count)
        else:
            count = validate_int("passes", passes, 1, limits.PASSES)
            shuffle = self._run.settings.shuffle
            self._run = _continue_run(self.run, vectors, count, shuffle, clipped_count)
        return clipped_count

    def _enqueue(self, vectors: Vectors, clipped_count: int) -> None:
        settings, row_count = self._run.settings, len(vectors.values)
        if settings.shuffle and row_count > 1:
            rows, start = np.empty(row_count, np.int64), self._run.presented + self._queued_rows
            seed = np.uint64(settings.random_state)
            shuffle_rows(seed, row_count, start - start % row_count, rows)
            vectors = select_rows(vectors, rows)
        # A mask costs clocks, so masked and unmasked vectors are never presented together.
        if self._queue and (vectors.present is None) != (self._queue[0].present is None):
            self._flush_queue()
        self._queue.append(vectors)
        self._queued_rows += row_count
        self._queued_clipped_count += clipped_count
        if self._queued_rows >= _MAX_QUEUED_ROWS:
            self._flush_queue()

    def _flush_queue(self) -> None:
        if not self._queue:
            return
        values, masks = zip(*self._queue, strict=True)
        vectors = Vectors(
            np.concatenate(values), None if masks[0] is None else np.concatenate(masks)
        )
        count = self._queued_rows
        # The schedule takes row (presentation mod count), so rotate the first row to that index.
        vectors = select_rows(vectors, (np.arange(count) - self._run.presented) % count)
        self._run = _continue_run(self._run, vectors, count, False, self._queued_clipped_count)
        self._clear_queue()

    def _clear_queue(self) -> None:
        self._queue: list[Vectors] = []
        self._queued_rows = self._queued_clipped_count = 0


def _continue_run(run: Run, vectors: Vectors, count: int, shuffle: bool, clipped_count: int) -> Run:
    """Make `count` more presentations. Past its end, the schedule holds its last values."""
    scheduled = replace(run.settings, shuffle=shuffle)
    radius, gain = scheduled.radius[1], scheduled.gain[1]
    extended = replace(scheduled, passes=limits.PASSES, radius=(radius, radius), gain=(gain, gain))
    state = Snapshot(run.presented, run.neuron_weights, run.stats, run.guards, run.image)
    stop = min(run.presented + count, limits.PASSES)
    stats = run.stats | {"clipped_values": run.stats.get("clipped_values", 0) + clipped_count}
    while state.presented < stop:
        settings = scheduled if state.presented < scheduled.passes else extended
        controller = Controller(settings, vectors, resume=state, expected_count=count)
        while len(controller.present(min(stop - controller.presented, _BATCH_PRESENTATIONS))):
            pass
        if controller.presented == scheduled.passes:
            weights = controller.finish()  # reading back costs clocks, and faults can corrupt it
            state = controller.take_snapshot()._replace(weights=weights)
        else:
            state = controller.take_snapshot()
        stats |= controller.stats
    weights = state.weights.reshape(run.weights.shape)
    return replace(
        run,
        weights=weights,
        stats=stats,
        guards=state.guards,
        image=state.image,
        labelling=None,  # it described the old weights
        float_centres=None,
        hits=None,
        training_winners=None,
        segmentation=None,
    )
