"""Learning curves by retraining: a run's weights depend only on its settings and data."""

from copy import replace

import numpy as np

from neuralrack._util.arrays import Floats
from neuralrack._util.progress import Progress

from ..controller.controller import Controller
from ..run import Run
from .statistics import sample_indices

_INTERVAL_COUNT = 40
_MAX_SCORED_VECTORS = 2000
_MAX_RETRAINING_WORK = 2 * 10**11  # presentations times weights: roughly ten CPU-seconds


def is_retraining_slow(run: Run) -> bool:
    return run.settings.passes * run.weights.size > _MAX_RETRAINING_WORK


def compute_learning_curves(
    run: Run, vectors: Floats, progress: Progress | None = None
) -> dict[str, list[float]] | None:
    """Return the errors during training, or None if `vectors` do not reproduce the weights."""
    if run.hits is not None and run.hits.sum() != len(vectors):
        return None
    settings = run.settings if run.settings.is_float else replace(run.settings, engine="fast")
    controller = Controller(settings, run.scaling.to_bytes(vectors)[0])
    sample = vectors[sample_indices(len(vectors), _MAX_SCORED_VECTORS)]
    passes = controller.schedule.passes
    curves: dict[str, list[float]] = {}
    for stop in np.unique(np.rint(np.linspace(0, 1, _INTERVAL_COUNT + 1) ** 2 * passes)):
        while controller.presented < stop:
            controller.present(min(int(stop) - controller.presented, 4096))
            if progress:
                progress(controller.presented, passes)
        state = controller.take_snapshot()
        weights = state.weights.reshape(run.weights.shape)
        quality = replace(run, weights=weights, image=state.image).map(sample).quality
        for name, value in {"presentations": int(stop), **quality._asdict()}.items():
            curves.setdefault(name, []).append(value)
    return curves if np.array_equal(weights, run.weights) else None
