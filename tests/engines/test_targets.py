"""The kernels give the same bits on other processors. Each target needs its own process.

Compilation dominates the time, so a target compiles only code that no other test runs.
"""

import os
import platform
import subprocess
import sys
from dataclasses import replace
from itertools import product

import llvmlite.binding
import numpy as np
import pytest
from numba.core.codegen import CPUCodegen
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from support import ROOT
from support.racks import assert_models_agree

from neuralrack.engines.fast.dense import DenseSearch
from neuralrack.host.controller.controller import Controller
from neuralrack.host.settings import Settings
from neuralrack.machine.job import Vectors

TARGETS = {
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2"},
    "generic": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
    "portable": {},  # the code for Arm, compiled for this processor
}
OPTIONS = (
    {},
    {"search": "euclidean", "inhibition": 0.5},
    {"inhibition": 0.5, "overflow": "wrap"},
    {"inhibition": 0.5, "guard_bits": 3},
)


@pytest.mark.parametrize("target", TARGETS)
def test_engines_match_the_reference_on_target(target):
    if target == "avx2" and not llvmlite.binding.get_host_cpu_features().get("avx512bw"):
        pytest.skip("without AVX-512, AVX2 is either unavailable or what the other tests run")
    if target == "portable" and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("the other tests run the portable code on this processor")
    environment = os.environ | TARGETS[target] | {"PYTHONPATH": str(ROOT / "tests")}
    subprocess.run([sys.executable, __file__, target], env=environment, check=True)


def assert_fast_engine_matches_reference(settings, vectors):
    fast, reference = (
        Controller(replace(settings, engine=engine), vectors) for engine in ("fast", "reference")
    )
    assert_array_equal(fast.present(settings.passes), reference.present(settings.passes))
    assert_array_equal(fast.engine.peek_weights(), reference.engine.peek_weights())


def check_target(target):
    assert_agreement = assert_models_agree
    if target == "portable":
        get_target = CPUCodegen.magic_tuple
        CPUCodegen.magic_tuple = lambda self: ("not x86", *get_target(self)[1:])
        # Only the fast engine uses primitives that have a separate portable form.
        assert_agreement = assert_fast_engine_matches_reference
    rng = np.random.default_rng(0)
    for order in (5, 16, 41):
        vectors = Vectors(rng.choice(np.array([0, 1, 100, 128, 254, 255], "u1"), (30, order)))
        for rule, options in product(("sign", "proportional"), OPTIONS):
            assert_agreement(Settings((7, 11), 60, rule, **options), vectors)
        rows, weights = vectors.values[:9], vectors.values[9:]
        nearest = np.empty((1, len(rows)), np.int64)
        DenseSearch(weights, rows, nearest)((0, len(rows)))
        assert_array_equal(nearest[0], cdist(rows, weights, "sqeuclidean").argmin(axis=1))


if __name__ == "__main__":
    check_target(sys.argv[1])
