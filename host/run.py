"""`Run`, a trained map with its scaling and settings, and `train`, which creates one."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neuralrack import limits
from neuralrack._util.archive import Arrays
from neuralrack._util.arrays import Bytes, Floats, Indices
from neuralrack._util.progress import Notice, Progress
from neuralrack._util.sparse import is_sparse, iter_dense_batches
from neuralrack.analysis import topographic_error
from neuralrack.analysis.distances import add_excess, compute_byte_distances
from neuralrack.analysis.float_search import compute_centre_distances, find_nearest_centres
from neuralrack.analysis.labelling import Labelling, calibrate_labels, estimate_class_shares
from neuralrack.analysis.quality import compute_winner_distances, standardise_residuals
from neuralrack.analysis.segmentation import Segmentation, Segmenter
from neuralrack.engines.floating.engine import FLOAT_WEIGHTS
from neuralrack.engines.floating.search import compute_float_distances, find_nearest_float
from neuralrack.errors import InputError
from neuralrack.machine.firmware import validate_firmware
from neuralrack.machine.job import Vectors
from neuralrack.machine.lattice import Lattice
from neuralrack.machine.microcode import Routine
from neuralrack.scaling import Scaling, as_dense_or_sparse, as_table
from neuralrack.speech.frontend import FrontEnd

from .controller.checkpoints import Checkpoints
from .controller.controller import Controller
from .controller.firmware_search import find_nearest_as_trained
from .controller.paging import describe_paging
from .preparation import fit_scaling, resample_rows, select_rows
from .settings import PREPARATION_SETTINGS, AnySettings, ResolvedSettings, Settings
from .settings.dialect import Dialect
from .settings.schema import Levels, Schema

_BATCH_ROWS = 1024
_MAX_UNPACKED_ROWS = 8  # for up to this many rows, packing the weights costs more than it saves


class Quality(NamedTuple):
    quantisation_error: float
    topographic_error: float


class MapResult(NamedTuple):
    winners: Indices
    quality: Quality
    clipped_values: int  # outside the range that the map was scaled to


class DeferredWinners:
    """Winners that are searched for on first use, so that training does not pay for the search."""

    def __init__(self, search: Callable[[], Indices]) -> None:
        self._state: Callable[[], Indices] | Indices = search

    def resolve(self) -> Indices:
        if callable(state := self._state):
            self._state = state = state().ravel()  # which releases the vectors
        return state

    def __getstate__(self) -> dict[str, Any]:
        return {"_state": self.resolve()}  # a pickle must not hold the training data


@dataclass(frozen=True, eq=False)
class Run:
    """A trained map. `RackSOM.run_` is one, and a run file stores one."""

    weights: Bytes  # (*shape, order)
    scaling: Scaling
    settings: ResolvedSettings
    stats: dict[str, float]
    front_end: FrontEnd | None = None  # None unless it was trained on audio
    columns: tuple[str, ...] | None = None  # the table's names, if it had any
    labelling: Labelling | None = None
    guards: Bytes | None = None  # (neurons, order), if the weights have guard bits
    label: str | None = None  # the column that the labels came from
    inputs: tuple[Path, ...] = ()  # the files and directories that it was trained on
    image: Arrays | None = None  # the engine's other state; only float weights are saved
    dialect: Dialect = field(default_factory=Dialect)  # the table options of its training
    float_centres: Floats | None = None  # a foreign codebook's units, which `weights` approximate
    force_byte_search: bool = False  # a run file of format 1 keeps the winners that it gave
    protected_inputs: tuple[Path, ...] = ()  # the training data of the maps that it derives from
    notices: tuple[str, ...] = ()  # what training said about columns, missing and clipped values
    hits: Indices | None = None  # [neuron], of the training rows; read them with `get_hits`
    training_winners: DeferredWinners | None = None  # never saved
    segmentation: Segmentation | None = None
    categories: Levels = field(default_factory=dict)  # each level is one element of `weights`
    omitted_columns: tuple[str, ...] = ()  # of the training table

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.columns, self.categories)

    @property
    def neuron_weights(self) -> Bytes:
        return self.weights.reshape(-1, self.weights.shape[-1])

    @property
    def float_weights(self) -> Floats | None:
        """The float engine's weights on the bytes' scale, (neurons, order), else None."""
        return self.image.get(FLOAT_WEIGHTS) if self.image else None

    @property
    def exact_weights(self) -> Floats | Bytes:
        """`float_weights` if the run has them, and otherwise `neuron_weights`."""
        return self.neuron_weights if self.float_weights is None else self.float_weights

    @property
    def centres(self) -> Floats:
        """The weights in the data's units, (neurons, order)."""
        if self.float_centres is not None:
            return self.float_centres
        return self.scaling.to_units(self.exact_weights)

    @cached_property
    def uses_float_search(self) -> bool:
        """Whether the map's metric is SOM_PAK's, so that vectors are compared without rounding."""
        settings = self.settings
        return self.float_centres is not None or (
            (settings.scaling, settings.search) == ("common", "euclidean")
            and settings.input_range is None
            and not (self.categories or settings.column_weights or self.scaling.transform)
            and not (self.front_end or settings.firmware or self.force_byte_search)
        )

    @property
    def weights_sha256(self) -> str:
        return hashlib.sha256(self.weights.tobytes()).hexdigest()

    @property
    def presented(self) -> int:
        return int(self.stats.get("presentations", 0))

    @cached_property
    def _has_custom_search(self) -> bool:
        routines = self.settings.firmware.routines if self.settings.firmware else ()
        return Routine.SEARCH in routines or Routine.SEARCH_MASKED in routines

    @cached_property
    def _column_major_weights(self) -> Bytes:
        return np.asfortranarray(self.neuron_weights)  # the layout that the kernel reads

    @cached_property
    def lattice(self) -> Lattice:
        return self.settings.geometry

    @property
    def is_in_decibels(self) -> bool:
        return bool(self.front_end and self.front_end.is_in_decibels)

    @property
    def element_names(self) -> tuple[str, ...]:
        order = self.weights.shape[-1]
        if self.columns:
            return self.schema.element_names
        if self.front_end and (names := self.front_end.list_element_names()):
            return names
        return tuple(f"x{i}" for i in range(order))

    def find_nearest(
        self, table: Floats, count: int, n_jobs: int | None = None
    ) -> tuple[Indices, int]:
        """Return the `count` nearest neurons, [rank, row], and the number of clipped values."""
        if is_sparse(table):
            results = [self.find_nearest(x, count, n_jobs) for _, x in iter_dense_batches(table)]
            return np.hstack([x for x, _ in results]), sum(clipped for _, clipped in results)
        vectors, clipped_count = self.scaling.to_bytes(table, n_jobs)
        if self.uses_float_search:
            return find_nearest_centres(self.centres, as_table(table), count), clipped_count
        if (exact := self.float_weights) is not None:
            return find_nearest_float(exact, vectors, self.settings.search, count), clipped_count
        if count == 1 and len(vectors.values) <= _MAX_UNPACKED_ROWS and not self._has_custom_search:
            return self.compute_distances(table, vectors).argmin(axis=1)[None], clipped_count
        weights = self.neuron_weights
        return find_nearest_as_trained(
            self.settings, weights, vectors, count, n_jobs
        ), clipped_count

    def compute_distances(self, table: Floats, vectors: Vectors) -> Floats:
        """[row, neuron], in byte levels and by the map's search. `vectors` is `table` as bytes."""
        if self.uses_float_search:
            step = np.max(self.scaling.high - self.scaling.low) / 255 or 1.0
            return compute_centre_distances(self.centres, table) / float(step)
        if self.float_weights is not None:
            return compute_float_distances(self.float_weights, vectors, self.settings.search)
        if self._has_custom_search:
            raise InputError(
                "a map with a search in its own firmware gives only winners, not every distance"
            )
        return compute_byte_distances(self._column_major_weights, vectors, self.settings.search)

    def compute_unclipped_distances(self, table: Floats) -> Floats:
        """`compute_distances`, with values outside the trained range at their true levels."""
        if is_sparse(table):
            batches = (batch for _, batch in iter_dense_batches(table))
            return np.vstack(list(map(self.compute_unclipped_distances, batches)))
        vectors, clipped_count = self.scaling.to_bytes(table)
        distances = self.compute_distances(table, vectors)
        if self.uses_float_search:
            return distances
        for start in range(0, len(table) if clipped_count else 0, _BATCH_ROWS):
            excess = self.scaling.compute_excess(table[start : start + _BATCH_ROWS])
            offsets = np.flatnonzero(excess.any(axis=1))
            rows, search = start + offsets, self.settings.search
            distances[rows] = add_excess(
                distances[rows], self.exact_weights, vectors.values[rows], excess[offsets], search
            )
        return distances

    def count_clipped_values(self, table: Floats) -> Indices:
        """How many of each row's values lie outside the trained range."""
        batches = np.split(table, range(_BATCH_ROWS, len(table), _BATCH_ROWS))
        excesses = map(self.scaling.compute_excess, batches)
        return np.concatenate([np.count_nonzero(excess, axis=1) for excess in excesses])

    def compute_winner_distances(self, table: Floats, winners: Indices) -> Floats:
        """Each row's unclipped distance to its winner, in the training columns' deviations."""
        return self._measure_rows(table, self.transformed_centres, winners, self._deviations)

    def compute_residuals(self, table: Floats, winners: Indices) -> Floats:
        """Each value's signed part of `compute_winner_distances`, [row, element]."""
        values, centres = self.scaling.apply_transform(table), self.transformed_centres
        return standardise_residuals(values, centres[winners], self._deviations)

    @property
    def _deviations(self) -> Floats:
        if self.scaling.deviations is not None:
            return self.scaling.deviations
        centres = self.transformed_centres  # distributed much as the training rows were
        return np.asarray((centres - centres[0]).std(axis=0))

    @property
    def transformed_centres(self) -> Floats:
        """`centres` in the units of the transformed columns, in which distances are measured."""
        if self.scaling.transform is None:
            return self.centres
        return self.scaling.linear.to_units(self.exact_weights)

    def _measure_rows(
        self, table: Floats, centres: Floats, winners: Indices, deviations: Floats | None = None
    ) -> Floats:
        distances = np.empty(len(winners))
        for rows, batch in iter_dense_batches(table):
            values = self.scaling.apply_transform(batch)
            distances[rows] = compute_winner_distances(values, centres, winners[rows], deviations)
        return distances

    def winners(self, table: Floats, n_jobs: int | None = None) -> Indices:
        """Each vector's winner, as a row-major index."""
        return np.asarray(self.find_nearest(table, 1, n_jobs)[0][0])

    def map(self, table: Floats, n_jobs: int | None = None) -> MapResult:
        """Return the winners, the map's quality on `table`, and the number of clipped values."""
        table = as_dense_or_sparse(table)
        best, clipped_count = self.find_nearest(table, min(2, self.lattice.neuron_count), n_jobs)
        quality = Quality(
            float(self._measure_rows(table, self.transformed_centres, best[0]).mean()),
            topographic_error(self.lattice, best[0], best[-1]),
        )
        return MapResult(best[0], quality, clipped_count)

    @cached_property
    def class_shares(self) -> Floats:
        """[neuron, class], in the order of `labelling.classes`."""
        if self.labelling is None:
            raise InputError("the map has no labels")
        search = self.settings.search
        return estimate_class_shares(self.labelling, self.lattice, self.neuron_weights, search)

    def get_hits(self) -> Indices | None:
        """Return the number of training rows that each neuron wins, or None if it is unknown."""
        if self.hits is None and self.training_winners:
            return self.record_hits(self.training_winners.resolve()).hits
        return self.hits

    def record_hits(self, winners: Indices) -> Run:
        return replace(self, hits=np.bincount(winners, minlength=self.lattice.neuron_count))

    def create_segmenter(self) -> Segmenter:
        """If the hits are unknown, all neurons count equally."""
        hits = self.get_hits()
        uniform = np.ones(self.lattice.neuron_count, np.int64)
        return Segmenter(self.neuron_weights, uniform if hits is None else hits)

    def get_segmentation(self) -> Segmentation:
        if self.segmentation is None:
            raise InputError("the map has no segments: call cluster_neurons first")
        return self.segmentation

    def calibrate(self, winners: Indices, labels: Any) -> Run:
        """Return a copy, labelled from examples with these winners and labels."""
        weights, search = self.neuron_weights, self.settings.search
        return replace(
            self, labelling=calibrate_labels(self.lattice, weights, winners, labels, search)
        )


def get_data_defaults(front_end: FrontEnd | None) -> tuple[str, str]:
    """Return the preset and the scaling that suit audio or a table."""
    # A spectrum's bands share a unit, and a table's columns need not.
    scaling = "common" if front_end and front_end.features != "file" else "standard"
    return "paper" if front_end else "accurate", scaling


def resolve_for_data(
    settings: AnySettings, front_end: FrontEnd | None, row_count: int
) -> ResolvedSettings:
    return settings.resolve(*get_data_defaults(front_end), row_count)


def derive_start_settings(
    earlier: Run, settings: Settings, table: Floats, sample_weight: Any = None
) -> Settings:
    """Return settings that start from an earlier map's weights, rescaled for `table`."""
    previous = earlier.settings
    inherited = ("shape", "lattice", "toroidal")
    for name in inherited:
        if getattr(settings, name) not in (
            getattr(Settings, name),
            getattr(previous, name),
        ):
            raise InputError(f"--start keeps its map's lattice: omit --{name}")
    settings = replace(settings, **{name: getattr(previous, name) for name in inherited})
    settings.scaling = settings.scaling or previous.scaling
    for name in PREPARATION_SETTINGS:
        setattr(settings, name, getattr(settings, name) or getattr(previous, name))
    if settings.preset is None:
        firmware = validate_firmware(settings.firmware)
        expected = firmware.expectations if firmware else {}
        settings.search = settings.get_explicit("search") or expected.get("search", previous.search)
        if not (firmware and Routine.UPDATE in firmware.routines):
            settings.rule = settings.get_explicit("rule") or expected.get("rule", previous.rule)
        if settings.get_explicit("rule") == previous.rule:
            settings.preset = previous.preset
            if settings.search == previous.search:
                settings.firmware = firmware or previous.firmware
    if sample_weight is not None:
        table = table[resample_rows(sample_weight, table.shape)]
    resolved = resolve_for_data(settings, earlier.front_end, len(table))
    scaling = fit_scaling(resolved, table, earlier.schema)
    if scaling.transform != earlier.scaling.transform:
        raise InputError(
            "--start keeps its map's transforms: omit --column-transforms and --normalise-rows"
        )
    init = scaling.linear.to_bytes(earlier.transformed_centres)[0].values
    return replace(settings, init=init.reshape(earlier.weights.shape))


def train(
    table: Floats,
    settings: AnySettings,
    front_end: FrontEnd | None = None,
    progress: Progress | None = None,
    notice: Notice | None = None,
    checkpoints: Checkpoints | None = None,
    schema: Schema | None = None,
    sample_weight: Any = None,
) -> Run:
    """Scale a table to bytes, and train a map of it on the rack.

    Parameters
    ----------
    table : array or sparse matrix of shape (rows, order)
    settings : Settings
    front_end : FrontEnd, optional
        The front end that made the rows from audio. It selects the defaults for speech.
    progress : callable, optional
        Called with the presentations made and their total.
    notice : callable, optional
        Receives status messages.
    checkpoints : Checkpoints, optional
    schema : Schema, optional
        The columns' names, and the categories whose indicators `table` holds.
    sample_weight : array-like of shape (rows,), optional
        Each row is presented in proportion to its weight.

    Returns
    -------
    Run
    """
    table, schema = as_dense_or_sparse(table), schema or Schema()
    if is_sparse(table) and table.shape[0] * table.shape[1] > limits.SPARSE_VALUES:
        raise InputError(
            f"training holds each value of the {table.shape} sparse matrix as a byte, and "
            f"the limit is {limits.SPARSE_VALUES:,}; give batches to partial_fit"
        )
    rows = None if sample_weight is None else resample_rows(sample_weight, table.shape)
    if checkpoints and isinstance(settings, Settings):
        settings = checkpoints.inherit_settings(settings)
    settings = resolve_for_data(settings, front_end, table.shape[0] if rows is None else len(rows))
    scaling = fit_scaling(settings, table if rows is None else table[rows], schema)
    vectors, clipped_count = scaling.to_bytes(table, settings.n_jobs)
    presented = vectors if rows is None else select_rows(vectors, rows)
    controller = (checkpoints.start if checkpoints else Controller)(settings, presented)
    if notice and not settings.is_float and (partition := controller.job.partition).paged:
        notice(describe_paging(partition))
    weights = (
        checkpoints.finish(controller, progress) if checkpoints else controller.finish(progress)
    )
    weights = weights.reshape(*settings.shape, -1)
    stats = {**controller.stats, "clipped_values": clipped_count}
    guards = controller.take_snapshot().guards if settings.guard_bits else None
    image = controller.engine.capture_image() if settings.is_float else None
    run = Run(weights, scaling, controller.settings, stats, front_end, guards=guards, image=image)
    run = replace(run, columns=schema.columns, categories=schema.categories)
    search: Callable[[], Indices]
    if run.uses_float_search:  # a copy, because the caller may modify its table
        search = partial(run.winners, table.copy())
    elif run.float_weights is not None:
        search = partial(find_nearest_float, run.float_weights, vectors, settings.search, 1)
    else:
        arguments = run.settings, run.neuron_weights, vectors, 1, settings.n_jobs
        search = partial(find_nearest_as_trained, *arguments)
    notices = [] if vectors.present is None else [schema.describe_missing_values(~vectors.present)]
    if clipped_count:
        cause = "far outside the rest" if settings.input_range is None else "outside input_range"
        notices.append(
            f"clipped {clipped_count:,} of {vectors.values.size:,} values that lay {cause}"
        )
    return replace(run, notices=tuple(notices), training_winners=DeferredWinners(search))
