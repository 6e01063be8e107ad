"""Frame and word recognisers: a map on the rack, a float map, and nearest neighbour."""

from collections.abc import Iterator
from copy import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuralrack._util.arrays import Floats, Indices
from neuralrack.analysis.float_search import find_nearest_centres
from neuralrack.analysis.labelling import calibrate_labels
from neuralrack.analysis.warping import find_nearest_templates
from neuralrack.engines.floating.engine import FLOAT_WEIGHTS, FloatEngine
from neuralrack.machine.lattice import Lattice

from ..controller.controller import Controller
from ..run import Run
from ..settings.options import FLOAT_ENGINE
from .folds import Fold

_BATCH_ROWS = 4096  # bounds the float64 copies


class TrainedMap(NamedTuple):
    lattice: Lattice
    weights: Floats  # in byte levels
    search: str
    train_winners: Indices
    test_winners: Indices


def map_fold_on_rack(run: Run, fold: Fold) -> TrainedMap:
    winners = (run.winners(part.vectors) for part in (fold.train, fold.test))
    weights = run.neuron_weights.astype(np.float64)
    return TrainedMap(run.lattice, weights, run.settings.search, *winners)


def _iter_levels(run: Run, vectors: Floats) -> Iterator[Floats]:
    """Yield batches of `vectors` on the scale of the bytes, without rounding or clipping."""
    low, span = run.scaling.low, np.maximum(run.scaling.high - run.scaling.low, 1e-300)
    for start in range(0, len(vectors), _BATCH_ROWS):
        yield (vectors[start : start + _BATCH_ROWS] - low) * (255 / span)


def _train_float_map(run: Run, vectors: Floats) -> Floats:
    """Return the float64 weights, (neurons, order)."""
    settings = replace(run.settings, rule="proportional", search="euclidean", guard_bits=0)
    settings = replace(settings, engine=FLOAT_ENGINE, firmware=None, faults=None)
    controller = Controller(settings, run.scaling.to_bytes(vectors)[0])
    engine = controller.engine
    assert isinstance(engine, FloatEngine)
    batches = [batch.astype(np.float32) for batch in _iter_levels(run, vectors)]
    engine.set_input_levels(np.concatenate(batches))
    controller.finish()
    return np.asarray(engine.capture_image()[FLOAT_WEIGHTS], np.float64)


def map_fold_in_float(run: Run, fold: Fold) -> TrainedMap:
    """Repeat `run` with the paper's equation 1 and Euclidean search, without rounding.

    The sign rule is not used, because its integer steps are the same in floating point.
    """
    weights, winners = _train_float_map(run, fold.train.vectors), []
    for part in (fold.train, fold.test):
        batches = _iter_levels(run, part.vectors)
        winners.append(np.concatenate([find_nearest_centres(weights, x, 1)[0] for x in batches]))
    return TrainedMap(run.lattice, weights, "euclidean", *winners)


def _embed_lattice(lattice: Lattice) -> Floats:
    """Return coordinates in which adjacent neurons are close, on a torus too."""
    if not lattice.toroidal:
        return lattice.positions
    angles = 2 * np.pi * lattice.positions / lattice.side_lengths
    return np.hstack([np.cos(angles) * lattice.side_lengths, np.sin(angles) * lattice.side_lengths])


def _predict_words(
    fold: Fold, train: NDArray[Any], test: NDArray[Any], table: Floats | None = None
) -> Indices:
    """`train` and `test` have each row's features, or its index into `table`."""
    if not fold.queries:
        return fold.query_words
    queries, templates = [test[r] for r in fold.queries], [train[r] for r in fold.templates]
    if table is not None:
        queries, templates = ([table[rows] for rows in words] for words in (queries, templates))
    return fold.template_words[find_nearest_templates(queries, templates)]


def predict_with_map(trained: TrainedMap, fold: Fold) -> dict[str, Indices]:
    lattice, weights, search, train, test = trained
    mask, labels = fold.train.has_label, fold.train.label_indices
    # The rounded weights only serve to label the neurons that won no vector.
    rounded = np.clip(weights, 0, 255).round().astype(np.uint8)
    labelling = calibrate_labels(lattice, rounded, train[mask], labels[mask], search)
    positions, spectra = _embed_lattice(lattice), weights.astype(np.float32)
    return {
        "frames": labelling.labels[test[fold.test_rows]],
        "words": _predict_words(fold, train, test, positions),
        "words_by_weights": _predict_words(fold, train, test, spectra),
    }


def find_nearest_rows(vectors: Floats, candidate_rows: Indices, queries: Floats) -> Indices:
    """Return each query's nearest row of `vectors` among `candidate_rows`. Ties go to the first."""
    queries = queries.astype(np.float64)
    best_rows, best_distances = np.zeros(len(queries), np.int64), np.full(len(queries), np.inf)
    for start in range(0, len(candidate_rows), _BATCH_ROWS):
        rows = candidate_rows[start : start + _BATCH_ROWS]
        nearest = rows[find_nearest_centres(vectors[rows].astype(np.float64), queries, 1)[0]]
        distances = np.square(queries - vectors[nearest]).sum(axis=1)
        best_rows = np.where(distances < best_distances, nearest, best_rows)
        best_distances = np.minimum(distances, best_distances)
    return best_rows


def predict_without_map(fold: Fold) -> dict[str, Indices]:
    """Predict by the nearest labelled vector, and by the nearest word under time warping."""
    train, queries = fold.train, fold.test.vectors[fold.test_rows]
    nearest = find_nearest_rows(train.vectors, np.flatnonzero(train.has_label), queries)
    words = _predict_words(fold, train.vectors, fold.test.vectors)
    return {"frames": train.label_indices[nearest], "words": words, "words_by_weights": words}
