"""The libraries to compare with, each installed in its own environment under .peers/."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

PEERS_DIRECTORY = Path(os.environ.get("NEURALRACK_PEERS", Path(__file__).parents[2] / ".peers"))
_THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("NUMBA", "OMP", "MKL", "OPENBLAS")]


class Peer(NamedTuple):
    package: str
    name: str  # worker.py has prepare_<name>
    options: tuple[str, ...] = ("",)
    conda_packages: tuple[str, ...] = ()

    @property
    def python(self):
        return PEERS_DIRECTORY / self.name / ("python.exe" if os.name == "nt" else "bin/python")

    def ensure_installed(self):
        """Return the version. conda-forge has the Python that chi-som needs, and a CPU torch."""
        stamp = PEERS_DIRECTORY / self.name / "version"
        if not stamp.exists():
            conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
            if conda is None:
                sys.exit("the peers need micromamba, mamba or conda on the PATH")
            print(f"Installing {self.package} into {stamp.parent} ...", file=sys.stderr)
            create = [conda, "create", "-qy", "-p", stamp.parent, "-c", "conda-forge"]
            packages = ["python=3.13", "pip", *self.conda_packages]
            subprocess.run([*create, *packages], check=True, stdout=sys.stderr)
            subprocess.run([self.python, "-m", "pip", "install", "-q", self.package], check=True)
            script = f"import importlib.metadata as m; print(m.version({self.package!r}))"
            stamp.write_bytes(subprocess.check_output([self.python, "-c", script]))
        return stamp.read_text().strip()


_CHISOM = tuple(f"{d} {e}" for d in ("euclidean", "manhattan") for e in ("local", "whole"))
ONLINE = (
    Peer("numbasom", "numbasom"),
    Peer("chi-som", "chisom", _CHISOM),
    Peer("minisom", "minisom", conda_packages=("numpy",)),
)
BATCH = Peer("fastersom", "fastersom", conda_packages=("pytorch-cpu",))
SEARCH = Peer("faiss-cpu", "faiss")


class PeerProcess:
    """A subprocess that runs one peer. Its output goes to a log in the peer's environment."""

    def __init__(self, peer, thread_count):
        self._log = PEERS_DIRECTORY / peer.name / "log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [peer.python, Path(__file__).with_name("worker.py"), peer.name],
                env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(thread_count)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def measure_run(self, vectors_path, shape, passes, option):
        """Run on the vectors in `vectors_path`. Return the elapsed seconds and the result."""
        result_path = vectors_path.with_name("result.npy")
        request = {"vectors": vectors_path, "shape": shape, "passes": passes, "option": option}
        line = json.dumps(request | {"result": result_path}, default=str)
        print(line, file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            sys.exit(f"the peer process exited; see {self._log}")
        return float(reply), np.load(result_path)

    def close(self):
        self._process.communicate()
