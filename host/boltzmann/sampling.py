"""Options and helpers for relaxing a network."""

from typing import NamedTuple

import numpy as np

from neuralrack._util.arrays import Floats
from neuralrack._util.progress import Progress
from neuralrack.boltzmann import Network, checks
from neuralrack.boltzmann.sweeps import States
from neuralrack.errors import validate_int


class Sampling(NamedTuple):
    sweeps: int
    replicas: int
    noise: str = "logistic"
    seed: int = 0
    n_jobs: int | None = None

    def anneal(
        self, network: Network, schedule: Floats, progress: Progress | None = None
    ) -> States:
        _, replicas, noise, seed, n_jobs = self
        return network.anneal(schedule, replicas, noise, seed, n_jobs=n_jobs, progress=progress)


def make_schedule(first: float, last: float, sweeps: int) -> Floats:
    """Return geometrically spaced temperatures, or linearly spaced ones if either end is 0."""
    checks.validate_temperatures([first, last])
    sweeps = validate_int("sweeps", sweeps, 1, checks.MAX_SWEEPS)
    return (np.geomspace if first and last else np.linspace)(last, first, sweeps)[::-1]
