"""Nothing that determines trained weights depends on the number of BLAS threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from neuralrack._util import blas
from neuralrack.host.controller.initialisation import create_initial_weights
from neuralrack.machine.job import Vectors
from neuralrack.machine.lattice import Lattice
from neuralrack.speech.frontend import FrontEnd


def assert_independent_of_threads(compute):
    with threadpool_limits(1):
        expected = compute()
    with threadpool_limits(2):
        assert_array_equal(compute(), expected)


@pytest.mark.parametrize("features", ["mel", "mfcc"])
def test_front_end_is_independent_of_threads(features):
    samples = np.random.default_rng(0).normal(size=500_000).astype(np.float32)
    assert_independent_of_threads(lambda: FrontEnd(features=features).compute_vectors([samples]))


def test_pca_with_equal_variances_is_independent_of_threads():
    vectors = Vectors(np.tile(255 * np.eye(150, dtype=np.uint8), (3, 1)))
    assert_independent_of_threads(
        lambda: create_initial_weights("pca", Lattice((9, 9)), vectors, 0)
    )


def test_overlapping_limits_last_until_both_have_ended():
    def get_thread_counts():
        return {library.num_threads for library in blas._find_libraries()}

    first, second = blas.limit_blas_threads(), blas.limit_blas_threads()
    with threadpool_limits(2):
        initial_counts = get_thread_counts()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert get_thread_counts() <= {1}
        assert get_thread_counts() == initial_counts
