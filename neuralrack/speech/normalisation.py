"""Mean and variance normalisation of feature vectors."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._util.arrays import Floats

_MIN_RELATIVE_DEVIATION = 1e-6  # of the mean; a smaller deviation is float32 rounding error


class Moments(NamedTuple):
    """Each element's mean and standard deviation. A constant element has deviation 1."""

    mean: Floats
    deviation: Floats

    @classmethod
    def measure(cls, parts: Sequence[Floats]) -> Self:
        """Measure the rows of all `parts`, which are (rows, order), without concatenating them."""
        row_count = max(sum(map(len, parts)), 1)
        mean = np.sum([part.sum(axis=0, dtype=np.float64) for part in parts], axis=0) / row_count
        squares = np.sum([np.square(part - mean).sum(axis=0) for part in parts], axis=0)
        deviation = np.sqrt(squares / row_count)
        return cls(mean, np.where(deviation > _MIN_RELATIVE_DEVIATION * abs(mean), deviation, 1))

    def standardise(self, vectors: Floats) -> Floats:
        return np.asarray((vectors - self.mean) / self.deviation, np.float32)
