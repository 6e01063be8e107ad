"""Labels a sequence of winners with the Boltzmann network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from neuralrack._util.archive import Arrays
from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.progress import Progress

from ..boltzmann.labeller import PhoneNetwork, Votes
from ..run import Run
from .acoustics import load_floats
from .phone_models import FrameLabels

_MAX_COUNTED_FRAMES = 10**8


@dataclass(frozen=True, eq=False)
class NetworkLabeller:
    """The time-spread network of `boltzmann phones`."""

    run: Run
    counts: Floats  # [neuron, phone]: the training frames that each neuron won
    network: PhoneNetwork

    @classmethod
    def fit(
        cls,
        run: Run,
        winners: Sequence[Indices],
        labels: Sequence[Indices],
        phone_count: int,
        progress: Progress | None,
    ) -> Self:
        neurons, phones = np.concatenate(winners), np.concatenate(labels)
        counts = np.zeros((run.lattice.neuron_count, phone_count))
        np.add.at(counts, (neurons[phones >= 0], phones[phones >= 0]), 1)
        network = PhoneNetwork(Votes(run.lattice, neurons, phones, phone_count))
        network.learn(winners, labels, seed=run.settings.random_state, progress=progress)
        return cls(run, counts, network)

    def label_utterances(self, utterances: Sequence[Indices]) -> list[FrameLabels]:
        settings = self.run.settings
        parts = self.network.compute_confidences(utterances, settings.random_state, settings.n_jobs)
        return [(part.argmax(axis=1), part.max(axis=1)) for part in parts]

    def to_arrays(self) -> Arrays:
        return {"counts": self.counts, "parameters": self.network.spread.parameters}

    @classmethod
    def from_arrays(cls, run: Run, arrays: Arrays, phone_count: int) -> Self:
        counts = load_floats(arrays, "counts", (run.lattice.neuron_count, phone_count))
        if counts.min() < 0 or counts.sum() > _MAX_COUNTED_FRAMES:
            raise ValueError(f"counts: expected 0 to {_MAX_COUNTED_FRAMES:,} frames")
        cells = np.arange(counts.size).repeat(counts.ravel().astype(np.int64))
        network = PhoneNetwork(Votes(run.lattice, *np.divmod(cells, phone_count), phone_count))
        parameters = load_floats(arrays, "parameters", network.spread.parameters.shape)
        network.spread = network.spread.with_parameters(parameters)
        return cls(run, counts, network)
