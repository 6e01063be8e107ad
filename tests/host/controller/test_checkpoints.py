"""An interrupted or killed run resumes to an identical result."""

import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from neuralrack import InputError, RackConfig
from neuralrack.host.controller import controller
from neuralrack.host.controller.controller import Controller
from neuralrack.host.instruments import Checkpoints, Faults, Firmware
from neuralrack.host.settings import Settings
from neuralrack.machine.job import Vectors

X = np.random.default_rng(0).integers(0, 256, (30, 6), np.uint8)
SETTINGS = Settings((4, 5), 100, "proportional", guard_bits=3)
# It keeps state in a register and in spare memory, and its weights depend on both.
STATEFUL_FIRMWARE = Firmware("""
routine update
    b = 30000
    a = byte_at_b + 1
    byte_at_b = a
    k = k + a
    weight = k & 255
end""")


@pytest.fixture(autouse=True)
def _short_batches(monkeypatch, cli):
    monkeypatch.setattr(controller, "_BATCH_PRESENTATIONS", 30)


@pytest.fixture
def sigint_in_second_batch(monkeypatch):
    """Raises SIGINT in the middle of the next run's second batch."""
    present = Controller.present

    def present_with_sigint(self, count):
        if self.presented:
            monkeypatch.setattr(Controller, "present", present)
            signal.raise_signal(signal.SIGINT)
        return present(self, count)

    monkeypatch.setattr(Controller, "present", present_with_sigint)


def run_until_interrupted(settings):
    checkpoints = Checkpoints("c.npz")
    with pytest.raises(KeyboardInterrupt):
        checkpoints.finish(checkpoints.start(settings, Vectors(X)))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.usefixtures("sigint_in_second_batch")
@pytest.mark.parametrize(
    ("changes", "resuming_engine"),
    [
        ({}, "fast"),
        ({}, "clocked"),
        ({"engine": "clocked"}, "fast"),
        ({"rack": RackConfig(2, 128, paging="naive")}, "clocked"),
        ({"firmware": STATEFUL_FIRMWARE}, "fast"),
        ({"faults": Faults([1], 0.01, 0.01)}, "fast"),
    ],
)
def test_resumed_run_equals_uninterrupted_run(changes, resuming_engine):
    run_until_interrupted(settings := replace(SETTINGS, **changes))
    resumed = Checkpoints("c.npz", resume="c.npz").start(
        replace(settings, engine=resuming_engine), Vectors(X)
    )
    assert resumed.presented == 60
    uninterrupted = Controller(settings, Vectors(X))
    assert_array_equal(resumed.finish(), uninterrupted.finish())
    assert resumed.stats == uninterrupted.stats
    for actual, expected in zip(
        *(run.engine.get_cards().get_bus_visible_state() for run in (resumed, uninterrupted)),
        strict=True,
    ):
        assert np.array_equal(actual, expected)


@pytest.mark.usefixtures("sigint_in_second_batch")
def test_checkpoint_of_another_run_is_refused():
    run_until_interrupted(SETTINGS)
    for settings, values, message in [
        (replace(SETTINGS, passes=101), X, "with passes 100, and this one has 101"),
        (replace(SETTINGS, rack=RackConfig(29)), X, "with cards 30"),
        (replace(SETTINGS, firmware=STATEFUL_FIRMWARE), X, "with firmware None"),
        (SETTINGS, X[::-1], "on other vectors"),
    ]:
        with pytest.raises(InputError, match=f"^c.npz: it was saved from a run {message}"):
            Checkpoints("d.npz", resume="c.npz").start(settings, Vectors(values))
    assert Checkpoints("c.npz").start(SETTINGS, Vectors(X)).presented == 60
    with pytest.raises(InputError, match="on other vectors"):
        Checkpoints("c.npz").start(SETTINGS, Vectors(X[::-1]))
    Path("c.npz").write_bytes(Path("c.npz").read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        Checkpoints("d.npz", resume="c.npz").start(SETTINGS, Vectors(X))


@pytest.mark.usefixtures("sigint_in_second_batch")
def test_sigint_saves_a_default_checkpoint(cli):
    np.save("x.npy", X)
    command = ("train", "x.npy", "--shape", "4x5", "--passes", 100, "--out", "run.npz", "--json")
    stopped = cli(*command)
    (saved,) = Path().glob("run.*.checkpoint.npz")
    assert (stopped.status, stopped.out, Path("run.npz").exists()) == (130, "", False)
    assert "to resume, repeat the command" in stopped.err
    assert "resuming" not in cli(*command, "--seed", 1).err
    assert "resuming after 60 of 100" in cli(*command, "--resume", saved).err
    resumed = cli(*command)
    assert "resuming after 60 of 100" in resumed.err
    assert not saved.exists()
    assert resumed.json == cli(*command).json


def test_finished_run_deletes_its_default_checkpoint(cli):
    np.save("x.npy", X)
    assert cli("train", "x.npy", "--passes", 100, "--checkpoint-every", 0).status == 0
    assert [path.name for path in Path().iterdir()] == ["x.npy"]


def test_kill_during_save_leaves_the_previous_checkpoint_intact(cli):
    np.save("x.npy", X)
    command = ["train", "x.npy", "--shape", "4x5", "--passes", "100", "--json"]
    script = """if True:
        import sys, time, numpy
        from neuralrack.host import cli
        from neuralrack.host.controller import controller
        controller._BATCH_PRESENTATIONS, savez = 30, numpy.savez
        def write_partially(file, **arrays):
            file.write(b"PK"), file.flush(), open("saving", "w").close(), time.sleep(60)
        def write_fully(file, **arrays):
            savez(file, **arrays)
            numpy.savez = write_partially
        numpy.savez = write_fully
        cli.main(sys.argv[1:])"""
    checkpoint_flags = ["--checkpoint", "c.npz", "--checkpoint-every", "0"]
    with subprocess.Popen([sys.executable, "-c", script, *command, *checkpoint_flags]) as process:
        while process.poll() is None and not Path("saving").exists():
            time.sleep(0.02)
        process.kill()
    resumed = cli(*command, "--resume", "c.npz")
    assert "resuming after 30 of 100" in resumed.err
    assert resumed.json == cli(*command).json
