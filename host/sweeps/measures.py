"""The measures that a sweep can record. Each accepts uint8 or float weights."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from neuralrack import analysis
from neuralrack._util.arrays import Bytes, Flags, Floats, Indices
from neuralrack.engines.floating.search import find_nearest_float
from neuralrack.machine.job import Vectors
from neuralrack.machine.lattice import Lattice
from neuralrack.scaling import Scaling

from ..controller.firmware_search import find_nearest_as_trained
from ..settings import ResolvedSettings

# The properties of `MapSnapshot` that a plan may request.
DEFAULT_MEASURES = ("quantisation_error", "topographic_error")
MEASURES = (*DEFAULT_MEASURES, "ordering", "at_rails", "idle_neurons", "extent")
_PAIR_COUNT = 4096


@dataclass(frozen=True, eq=False)
class ScaledDataset:
    """A source's vectors in the data's units (`table`) and as bytes (`vectors`)."""

    table: Floats
    scaling: Scaling
    vectors: Vectors

    @cached_property
    def levels(self) -> Floats:
        """The bytes as floats, NaN where one is missing."""
        values, present = self.vectors
        return np.where(True if present is None else present, values, np.nan)

    @cached_property
    def spread(self) -> float:
        is_used = ~np.isnan(self.levels).all(axis=0)
        return _compute_spread(self.levels if is_used.all() else self.levels[:, is_used])


@dataclass(frozen=True, eq=False)
class MapSnapshot:
    """A map at one checkpoint, with the vectors on which it is measured."""

    dataset: ScaledDataset
    settings: ResolvedSettings
    weights: Bytes | Floats  # (neurons, order), on the scale of the bytes

    @cached_property
    def nearest(self) -> Indices:
        """Each vector's two nearest neurons, [rank, row], by the search that trained the map."""
        vectors, count = self.dataset.vectors, min(2, len(self.weights))
        if self.weights.dtype != np.uint8:
            return find_nearest_float(self.weights, vectors, self.settings.search, count)
        weights = np.asarray(self.weights, np.uint8)
        return find_nearest_as_trained(self.settings, weights, vectors, count, 1)

    @property
    def quantisation_error(self) -> float:
        centres = self.dataset.scaling.to_units(self.weights)
        return analysis.quantisation_error(self.dataset.table, centres, self.nearest[0])

    @property
    def topographic_error(self) -> float:
        return analysis.topographic_error(self.settings.geometry, self.nearest[0], self.nearest[-1])

    @property
    def ordering(self) -> float:
        """The correlation of lattice and data distances. Unlike local measures, it shows twists."""
        pairs, on_lattice = _sample_pairs(self.settings.geometry)
        weights = np.clip(self.weights, 0, 255).astype(np.float32)
        differences = weights.take(pairs[0], axis=0) - weights.take(pairs[1], axis=0)
        in_data = np.sqrt(np.square(differences).sum(axis=1, dtype=np.float64))
        if not (on_lattice.size and np.ptp(on_lattice) and np.ptp(in_data)):
            return 0.0
        # Not np.corrcoef: the last bit of a BLAS product differs between processors.
        covariance = np.mean((on_lattice - on_lattice.mean()) * (in_data - in_data.mean()))
        return float(covariance / (on_lattice.std() * in_data.std()))

    @property
    def at_rails(self) -> float:
        return float(is_saturated(self.weights).mean())

    @property
    def idle_neurons(self) -> float:
        return float(np.mean(analysis.hits(self.settings.geometry, self.nearest[0]) == 0))

    @property
    def extent(self) -> float:
        return _compute_spread(self.weights) / (self.dataset.spread or np.nan)


def is_saturated(weights: Bytes | Floats) -> Flags:
    return np.asarray((weights <= 0) | (weights >= 255))


def _compute_spread(points: Bytes | Floats) -> float:
    return float(np.sqrt(np.nanvar(points, axis=0).sum()))


@lru_cache(maxsize=4)
def _sample_pairs(lattice: Lattice) -> tuple[Indices, Floats]:
    """Return a fixed sample of distinct neuron pairs, (2, pairs), and their lattice distances."""
    pairs = np.random.PCG64(0).random_raw((2, _PAIR_COUNT)) % lattice.neuron_count
    pairs = pairs[:, pairs[0] != pairs[1]]
    offsets = np.subtract(*lattice.positions[pairs])
    return pairs.astype(np.int64), replace(lattice, metric="euclidean").compute_lengths(offsets)
