"""Groups a map's neurons into segments.

Average linkage separates groups of very different sizes, but on overlapping groups it splits off
only outliers. k-means does the opposite. Both are tried, and the silhouette selects one.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.arrays import Bytes, Floats, Indices
from ..engines.fast.nearest import find_nearest_neurons
from ..errors import InputError, validate_int
from ..machine.job import Vectors

MAX_SEGMENTS = 200
MAX_SUGGESTED_COUNT = 12
_SAMPLE_SIZE = 1000  # of neurons, in proportion to their hits; it bounds the quadratic costs
_BATCH_ELEMENTS = 4096
_MAX_LINKAGE_SHARE = 0.9  # with more in one segment, linkage has separated only outliers


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The segment of each neuron. Segments are numbered from 0, in decreasing order of hits."""

    of_neuron: Indices
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        codes = np.unique(self.of_neuron)
        if not np.array_equal(codes, np.arange(len(codes))):
            raise InputError("the segments must be numbered consecutively from 0")
        if (names := self.names) is None:
            return
        if len(names) != len(codes):
            raise InputError(f"expected a name for each of {len(codes)} segments, got {len(names)}")
        if not all(names) or len(set(names)) < len(names):
            raise InputError(f"segment names must be distinct and not empty, got {list(names)}")

    @property
    def count(self) -> int:
        return int(self.of_neuron.max()) + 1

    @property
    def labels(self) -> NDArray[Any]:
        """Each segment's name or, if they have none, its number."""
        return np.array(self.names) if self.names else np.arange(self.count)

    def classify(self, winners: Indices | slice) -> NDArray[Any]:
        """Return the label of each winner's segment."""
        return self.labels[self.of_neuron[winners]]

    def rename(self, names: Any) -> Segmentation:
        """`names` has a name for each segment, or maps some of the current labels to new names."""
        if isinstance(names, str):
            raise InputError(f"names must be a list or a dict, not the string {names!r}")
        if hasattr(names, "items"):
            labels, names = self.labels.tolist(), dict(names.items())
            if unknown := [key for key in names if key not in labels]:
                raise InputError(f"there is no segment {unknown[0]!r}; the segments are {labels}")
            names = [names.get(label, label) for label in labels]
        return replace(self, names=tuple(str(name).strip() for name in names))


def _compute_gram_matrix(points: Bytes) -> Floats:
    """The points' dot products. They are integers below 2^53, so the result is exact."""
    gram = np.zeros((len(points), len(points)))
    for start in range(0, points.shape[1], _BATCH_ELEMENTS):
        block = points[:, start : start + _BATCH_ELEMENTS].astype(np.float64)
        gram += block @ block.T
    return gram


def _embed_points(gram: Floats) -> Floats:
    """Coordinates with the same distances in `len(gram)` dimensions, for points of higher order."""
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


class Segmenter:
    """Clusters a map's weights, (neurons, order). Each neuron counts in proportion to `hits`."""

    def __init__(self, weights: Bytes, hits: Indices) -> None:
        from scipy.cluster.hierarchy import linkage
        from scipy.spatial.distance import squareform

        self._weights, self._hits = weights, hits
        quantiles = (np.arange(_SAMPLE_SIZE) + 0.5) * hits.sum() / _SAMPLE_SIZE
        sample = np.searchsorted(np.cumsum(hits), quantiles)
        indices: dict[bytes, int] = {}  # neurons with equal weights are one point
        self._sample = np.array(
            [indices.setdefault(weights[neuron].tobytes(), len(indices)) for neuron in sample]
        )
        self._points = weights[sample[np.unique(self._sample, return_index=True)[1]]]
        gram = _compute_gram_matrix(self._points)
        self._distances = np.sqrt(gram.diagonal()[:, None] + gram.diagonal() - 2 * gram)
        self._coordinates = self._points if weights.shape[1] <= len(gram) else _embed_points(gram)
        sample_distances = self._distances[np.ix_(self._sample, self._sample)]
        self._tree = linkage(squareform(sample_distances), "average")

    def _compute_silhouette(self, clusters: Indices) -> float:
        """Repeats weight the mean only: as neighbours, they would favour small clusters."""
        from sklearn.metrics import silhouette_samples

        if clusters.max() + 1 == len(clusters):
            return 0.0
        scores = silhouette_samples(self._distances, clusters, metric="precomputed")
        return float(scores[self._sample].mean())

    def _cluster_points(self, count: int) -> tuple[float, Indices]:
        """Return the better method's silhouette, and its cluster of each point."""
        from scipy.cluster.hierarchy import fcluster
        from sklearn.cluster import KMeans
        from threadpoolctl import threadpool_limits

        sample = self._sample
        with threadpool_limits(1):  # threads would change the order of the sums
            k_means = KMeans(count, n_init=10, random_state=0)
            candidates = [k_means.fit_predict(self._coordinates, None, np.bincount(sample))]
        linked = np.empty(len(self._points), np.int64)
        linked[sample] = fcluster(self._tree, count, "maxclust") - 1
        sizes = np.bincount(linked[sample])
        if len(sizes) == count and sizes.max() <= _MAX_LINKAGE_SHARE * len(sample):
            candidates.append(linked)
        scores = list(map(self._compute_silhouette, candidates))
        return max(scores), candidates[np.argmax(scores)]

    def compute_silhouettes(self) -> dict[int, float]:
        """Return the silhouette of each count that may be suggested. The highest is the best."""
        max_count = min(len(self._points), MAX_SUGGESTED_COUNT)
        return {count: self._cluster_points(count)[0] for count in range(2, max_count + 1)}

    def segment_neurons(self, count: int) -> Segmentation:
        count = validate_int("the number of segments", count, 1, MAX_SEGMENTS)
        if count > len(self._points):
            raise InputError(
                f"{count} segments need as many distinct neurons with hits, "
                f"and the map has {len(self._points)}"
            )
        if count == 1:
            return Segmentation(np.zeros(len(self._weights), np.int64))
        nearest = find_nearest_neurons(self._points, Vectors(self._weights), search="euclidean")
        clusters = self._cluster_points(count)[1][nearest[0]]
        by_size = np.argsort(-np.bincount(clusters, self._hits), kind="stable")
        return Segmentation(np.argsort(by_size)[clusters])


def suggest_count(silhouettes: dict[int, float]) -> int:
    return max(silhouettes, key=silhouettes.__getitem__, default=1)
