import json
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from support import ROOT

from neuralrack.host.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Third-party recordings, which are not in the repository."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the speech data is not beside the checkout")
    return directory


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The single error message of a command that exited with status 2."""
        messages = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert (self.status, self.out, len(messages)) == (2, "", 1), self
        return messages[0]


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a neuralrack command line in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return Outcome(exit_info.value.code, *capsys.readouterr())

    return run
