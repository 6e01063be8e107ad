"""The check that a timed configuration still gives the reference's bits."""

import numpy as np
from sklearn.base import clone


def check_bit_exact(som, vectors):
    """Compare a short run with the reference engine, and a full run with a single thread."""
    for change in ({"passes": 200, "engine": "reference"}, {"n_jobs": 1}):
        other = clone(som).set_params(**change).fit(vectors)
        timed = clone(som).set_params(passes=other.passes).fit(vectors)
        if not np.array_equal(timed.weights_, other.weights_):
            raise SystemExit(f"{som} trains different weights with {change}")
