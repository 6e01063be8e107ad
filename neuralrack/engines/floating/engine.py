"""The `Engine` that trains in float64. It has no cards, and counts no clocks."""

from collections.abc import Mapping

import numpy as np

from ..._util.archive import Arrays
from ..._util.arrays import Bytes, Floats, Indices
from ...errors import InputError
from ...machine.job import Batch, Job, Vectors
from .kernel import FloatBatch, GainTable, run_presentations
from .search import FloatInputs, FloatMap

FLOAT_WEIGHTS = "float_weights"  # the image's one array, (neurons, order)


def round_to_bytes(weights: Floats | Bytes) -> Bytes:
    return np.asarray(np.clip(np.rint(weights), 0, 255), np.uint8)


def check_float_weights(weights: Floats | Bytes, shape: tuple[int, ...]) -> None:
    if weights.dtype != np.float64 or weights.shape != shape or not np.isfinite(weights).all():
        raise InputError(
            f"{FLOAT_WEIGHTS}: expected finite float64 {shape}, got {weights.dtype} {weights.shape}"
        )


class FloatEngine:
    """A batch's gains are float64. The exact weights are in the image; the bytes round them."""

    def __init__(self, job: Job, weights: Bytes, vectors: Vectors, rule: str) -> None:
        job.check_weights(weights)
        self._job, self._layout, self._is_sign = job, job.partition.layout, rule == "sign"
        self._vectors = FloatInputs.from_vectors(vectors, self._layout.order)
        self._map = FloatMap.pack(self._layout.unpack_weights(weights)[0], self._layout.search)
        self._table = GainTable.allocate(job.stencil)
        self._last_winners = np.zeros(len(vectors.values), np.int64)
        self._presentation_count = 0

    def set_input_levels(self, levels: Floats) -> None:
        """Present `levels`, which are the vectors before rounding to bytes, instead of them."""
        if levels.shape != (shape := self._vectors.values.shape):
            raise InputError(f"levels: expected shape {shape}, got {levels.shape}")
        self._vectors = self._vectors._replace(values=np.require(levels, np.float32, ["C", "W"]))

    @property
    def counters(self) -> dict[str, int]:
        return {"presentations": self._presentation_count}

    def load_weights(self) -> None:
        pass

    def present_batch(self, batch: Batch) -> Indices:
        self._job.check_batch(batch, len(self._vectors.values), gain_kind="f")
        winners, stencil = np.empty(batch.presentation_count, np.int64), self._job.stencil
        partition, gains = self._job.partition, batch.gains.astype(np.float64)
        search_batch = partition.window if partition.stale else 1
        float_batch = FloatBatch(
            batch.rows, batch.steps, gains, winners, self._last_winners, search_batch
        )
        run_presentations(
            self._map, self._vectors, stencil, self._table, float_batch, self._is_sign
        )
        self._presentation_count += len(winners)
        if batch.gains.min() < 0 and not np.isfinite(self._map.weights).all():
            raise InputError(
                f"the weights overflowed float64 within {self._presentation_count:,} "
                "presentations: reduce inhibition or gain"
            )
        return winners

    def peek_weights(self) -> Bytes:
        return self._layout.pack_weights(round_to_bytes(self._map.unpack()))

    read_weights = peek_weights

    def capture_image(self) -> Arrays:
        return {FLOAT_WEIGHTS: self._map.unpack()}

    def restore_state(self, counters: Mapping[str, float], image: Arrays | None = None) -> None:
        self._presentation_count = int(counters.get("presentations", self._presentation_count))
        if image is not None:
            check_float_weights(image[FLOAT_WEIGHTS], (self._map.neuron_count, self._layout.order))
            self._map = FloatMap.pack(image[FLOAT_WEIGHTS], self._layout.search)
