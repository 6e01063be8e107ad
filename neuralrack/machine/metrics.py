"""The metrics by which the cards search for the winner.

The paper gives the city-block metric; the Euclidean one is our extension. The metric of a
neighbourhood on the lattice is a separate setting: see lattice.py.
"""

from typing import NamedTuple

import numpy as np


class SearchMetric(NamedTuple):
    """A card's distance is the sum of `abs(difference) ** power` over the elements."""

    name: str  # the value of the `search` setting, and the stem of its file in firmware/
    power: int
    element_distance: np.ufunc  # computes `abs(difference) ** power`
    needs_multiplier: bool

    @property
    def is_squared(self) -> bool:
        """Whether a card's distance is the square of the metric's."""
        return self.power == 2

    @property
    def max_element_distance(self) -> int:
        return int(255**self.power)


SEARCH_METRICS = {
    metric.name: metric
    for metric in (
        SearchMetric("cityblock", power=1, element_distance=np.abs, needs_multiplier=False),
        SearchMetric("euclidean", power=2, element_distance=np.square, needs_multiplier=True),
    )
}
