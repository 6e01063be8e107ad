"""The acoustic model of both decoders: utterances, their normalisation, and the map."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from copy import replace
from typing import Any, NamedTuple

import numpy as np

from neuralrack import InputError
from neuralrack._util.archive import Arrays
from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.progress import Progress
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.normalisation import Moments

from ..run import Run, train
from ..settings import Settings

NO_SPEECH, NO_MATCH = "no speech", "no match"
_PRIOR_SECONDS = 1.0  # the weight of the training mean, against a recording's own
_VARIATION_MARGIN = 0.6  # times the 5th percentile of the training recordings

type Span = tuple[float, float]  # the start and the end, in seconds


class Utterance(NamedTuple):
    """A recording's unnormalised vectors, without those of digital silence."""

    vectors: Floats
    blocks: Indices  # each vector's block index
    seconds: float

    def select_rows(self, rows: slice) -> Utterance:
        return self._replace(vectors=self.vectors[rows], blocks=self.blocks[rows])


def make_utterance(vectors: Floats, front_end: FrontEnd) -> Utterance:
    blocks = np.flatnonzero(~front_end.is_silent(vectors))
    sample_count = max(len(vectors) - 1, 0) * front_end.hop_samples + front_end.block_samples
    return Utterance(vectors[blocks], blocks, sample_count / front_end.rate_hz)


def get_hop_seconds(front_end: FrontEnd) -> float:
    return front_end.hop_samples / front_end.rate_hz


def compute_spans(front_end: FrontEnd, first_blocks: Indices, last_blocks: Indices) -> list[Span]:
    """Return the times of each run of blocks. Its boundaries are midway between blocks' centres."""
    bounds = np.stack([first_blocks - 0.5, last_blocks + 0.5], axis=1)
    return [(start, end) for start, end in front_end.seconds(bounds).round(7).tolist()]


def group_indices(keys: Sequence[Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return list(groups.values())


def estimate_moments(parts: Sequence[Floats], prior: Moments, front_end: FrontEnd) -> Moments:
    """Return the moments that normalise `parts`, which may be too short to estimate their own."""
    if front_end.normalise == "none":
        return prior
    vectors = np.concatenate(parts)
    weight = len(vectors) / (len(vectors) + _PRIOR_SECONDS / get_hop_seconds(front_end))
    return prior._replace(mean=prior.mean + weight * (vectors.mean(axis=0) - prior.mean))


def measure_variation(vectors: Floats, front_end: FrontEnd) -> float:
    """Return the largest smoothed range of an element. It is small if only the level changes."""
    if len(vectors) < 3:
        return 0.0
    if front_end.features != "file" and vectors.shape[1] > 1:
        is_cepstrum = front_end.features == "mfcc"
        vectors = vectors[:, 1:] if is_cepstrum else vectors - vectors.mean(axis=1, keepdims=True)
    return float(np.ptp(vectors[:-2] + vectors[1:-1] + vectors[2:], axis=0).max() / 3)


def find_min_variation(utterances: Sequence[Utterance], front_end: FrontEnd) -> float:
    """Return the variation below which a recording is rejected as having no speech."""
    variations = [measure_variation(utterance.vectors, front_end) for utterance in utterances]
    return _VARIATION_MARGIN * float(np.percentile(variations, 5))


def train_map(
    parts: Sequence[Floats], settings: Settings, front_end: FrontEnd, progress: Progress | None
) -> Run:
    """Train the acoustic model. Its radius ends below 1, because only quantisation matters."""
    settings = replace(settings, preset=settings.preset or "accurate")
    settings.scaling = settings.scaling or "common"
    if settings.radius is None:
        settings.radius = max(settings.resolve().geometry.longest_side / 4, 1.0), 0.5
    return train(np.concatenate(parts), settings, front_end, progress)


def find_winners(run: Run, parts: Sequence[Floats]) -> list[Indices]:
    """Search all `parts` in one call, which packs the weights once."""
    winners = run.winners(np.concatenate(parts), run.settings.n_jobs)
    return np.split(winners, np.cumsum([len(part) for part in parts[:-1]], dtype=np.int64))


def load_floats(arrays: Arrays, name: str, shape: tuple[int, ...]) -> Floats:
    array: Any = arrays[name]
    if array.dtype != np.float64 or array.shape != shape or not np.isfinite(array).all():
        raise ValueError(
            f"{name}: expected finite float64 {shape}, got {array.dtype} {array.shape}"
        )
    return np.asarray(array)


def check_label_count(labels: Sequence[str], unit: str, max_count: int) -> None:
    if not 2 <= len(labels) <= max_count:
        raise InputError(f"expected 2 to {max_count:,} different {unit}s, got {len(labels):,}")
