"""The kernel cache never returns stale code, and NUMBA_DISABLE_JIT gives a clear error."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

CALLEE = "from package._jit.compilation import inline\n@inline\ndef get_term():\n    return {}\n"
KERNEL = """
from package._jit.compilation import kernel
from package.any.depth import callee
from . import helper

@kernel
def add_terms():
    return callee.get_term() + helper.get_term()
"""
SCRIPT = """
import numba
from host.kernels import add_terms
assert not numba.config.CACHE_LOCATOR_CLASSES
print(add_terms(), sum(add_terms.stats.cache_hits.values()))
"""


@pytest.mark.parametrize("cache_directory", ["", "cache"])
def test_editing_a_callee_in_either_package_replaces_the_cached_kernel(tmp_path, cache_directory):
    (tmp_path / "package/any/depth").mkdir(parents=True)
    (tmp_path / "package/_jit").mkdir()
    (tmp_path / "host").mkdir()
    for name in ("_jit/compilation.py", "errors.py"):
        shutil.copy(ROOT / "neuralrack" / name, tmp_path / "package" / name)
    (tmp_path / "host/__init__.py").touch()
    (tmp_path / "host/kernels.py").write_text(KERNEL)

    def get_sum_and_hits(first, second):
        (tmp_path / "package/any/depth/callee.py").write_text(CALLEE.format(first))
        (tmp_path / "host/helper.py").write_text(CALLEE.format(second))
        environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
        command = [sys.executable, "-B", "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert get_sum_and_hits(1, 10) == "11 0"
    if cache_directory:
        assert get_sum_and_hits(2, 10) == "12 0"
    else:
        assert [get_sum_and_hits(1, 10), get_sum_and_hits(1, 20)] == ["11 1", "21 0"]
    (entry,) = tmp_path.rglob("*.nbc")
    assert entry.is_relative_to(tmp_path / (cache_directory or "host/__pycache__"))


def test_disabled_jit_allows_import_and_gives_one_error_on_fit():
    script = """if True:
        from neuralrack import InputError, boltzmann
        from neuralrack.host import RackSOM
        from neuralrack.syren import network
        try:
            RackSOM((2, 2)).fit([[0, 1], [1, 0], [2, 2]])
        except InputError as error:
            print(error)"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.startswith("NUMBA_DISABLE_JIT is set")
