"""The float64 reference, driven by the host's schedule."""

from collections.abc import Mapping

import numpy as np

from neuralrack import reference
from neuralrack._util.archive import Arrays
from neuralrack._util.arrays import Bytes, Indices
from neuralrack.machine.job import Batch, Job, Vectors

from ..settings import AnySettings, ResolvedSettings
from .initialisation import create_initial_weights
from .schedule import Schedule


class ReferenceRun:
    """The run that `Controller` would make, from the same weights and presentations, in float64.

    `weights` is (neurons, order) on the scale of the bytes, with fractions and without bounds.
    With `quantisation` it has the rack's arithmetic instead.
    """

    def __init__(
        self,
        settings: AnySettings,
        vectors: Vectors,
        quantisation: reference.Quantisation | None = None,
    ) -> None:
        self.settings = settings = settings.resolve()
        self.schedule = Schedule(settings, len(vectors.values))
        self.presented = 0
        lattice = settings.geometry
        initial = create_initial_weights(settings.init, lattice, vectors, settings.random_state)
        # NumPy is fastest when the longer axis is contiguous.
        self.weights = initial.astype(np.float64, "F" if initial.shape[1] < len(initial) else "C")
        self._vectors = vectors.values.astype(np.float32)
        if vectors.present is not None:
            self._vectors[~vectors.present] = np.nan
        self._quantisation = quantisation
        self._algorithm = reference.Algorithm(
            lattice.positions,
            lattice.metric,
            lattice.side_lengths if lattice.toroidal else None,
            settings.rule,
            settings.search,
            settings.lateral,
            settings.search_batch,
        )

    def present(self, count: int) -> Indices:
        """Make up to `count` presentations, and return their winners."""
        start = self.presented
        self.presented = stop = self.schedule.find_stop(start, count)
        presentations = self.schedule.iter_presentations(start, stop, self._vectors)
        return reference.train_weights(
            self.weights, self._algorithm, presentations, self._quantisation
        )


class ReferenceEngine:
    """The quantised reference behind the `Engine` protocol. It counts no clocks."""

    def __init__(
        self, job: Job, weights: Bytes, vectors: Vectors, settings: ResolvedSettings, presented: int
    ) -> None:
        job.check_weights(weights)
        self._layout = layout = job.partition.layout
        arithmetic = reference.Quantisation(
            layout.gain_bits, job.wrap, layout.guard_bits, settings.is_truncating
        )
        self.run = ReferenceRun(settings, vectors, arithmetic)
        self.run.presented = self._presentation_count = presented
        integer_part, guards = layout.unpack_weights(weights)
        self.run.weights[:] = (
            integer_part if guards is None else integer_part + guards / 2**layout.guard_bits
        )

    @property
    def counters(self) -> dict[str, int]:
        return {"presentations": self._presentation_count}

    def load_weights(self) -> None:
        pass

    def present_batch(self, batch: Batch) -> Indices:
        """The reference derives its own rows and gains from the schedule."""
        self._presentation_count += batch.presentation_count
        return self.run.present(batch.presentation_count)

    def capture_image(self) -> None:
        pass

    def restore_state(self, counters: Mapping[str, float], image: Arrays | None = None) -> None:
        self._presentation_count = int(counters.get("presentations", self._presentation_count))

    def peek_weights(self) -> Bytes:
        integer_part, fraction = np.divmod(self.run.weights, 1)
        guards = fraction * 2**self._layout.guard_bits
        return self._layout.pack_weights(integer_part.astype(np.uint8), guards.astype(np.uint8))

    read_weights = peek_weights
