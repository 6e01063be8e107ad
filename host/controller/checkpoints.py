"""Checkpoints: snapshots on disk, from which a run resumes to an identical result."""

import glob
import hashlib
import json
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from neuralrack._util.archive import read_archive, write_archive
from neuralrack._util.arrays import Bytes
from neuralrack._util.files import check_output
from neuralrack._util.progress import Notice, Progress
from neuralrack.errors import InputError, validate_float
from neuralrack.machine.job import Vectors

from ..racks import RACK_KEYS, find_missing_keys, inherit_host_timing, rack_from_table
from ..settings import (
    CHOICES,
    OPTIONS,
    PREPARATION_SETTINGS,
    AnySettings,
    ResolvedSettings,
    Settings,
)
from .controller import Controller, Snapshot
from .interrupts import defer_signals

VERSION = 1
_IMAGE_PREFIX = "image_"


def _hash_arrays(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(repr(array.shape).encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _compute_identity(settings: ResolvedSettings, vectors: Vectors) -> dict[str, Any]:
    """Return everything that determines a run's weights and counters, as JSON values."""
    record, arrays = settings.to_record()
    if settings.engine in ("fast", "clocked") or settings.firmware or settings.faults:
        record["engine"] = "fast or clocked"
    if settings.firmware:  # hash the control words, so that names and comments may change
        words = sorted(settings.firmware.routines.items())
        record["firmware"] = hashlib.sha256(json.dumps(words).encode()).hexdigest()[:16]
    record |= {name: _hash_arrays(array) for name, array in arrays.items()}
    rack = record.pop("rack")
    record |= rack.pop("timing") | rack | {"vectors": _hash_arrays(*vectors), "n_jobs": None}
    return dict(json.loads(json.dumps(record)))


def _get_saved_identity(record: dict[str, Any]) -> dict[str, Any]:
    identity = {"preset": "paper"} | dict(record["run"])  # 0.1.0 had only the paper's defaults
    later_settings = (*PREPARATION_SETTINGS, "search_batch")
    identity = {name: OPTIONS[name].default for name in later_settings} | identity
    return identity | find_missing_keys(identity)


def _restore_settings(identity: dict[str, Any]) -> dict[str, Any]:
    """The settings in an identity, except those of which it has only a hash."""
    values = {name: identity.get(name) for name in OPTIONS}
    values["rack"] = rack_from_table({key: identity[key] for key in RACK_KEYS if key != "preset"})
    del values["firmware"], values["n_jobs"]
    if values["init"] not in CHOICES["init"]:
        del values["init"]
    if values["engine"] not in CHOICES["engine"]:
        del values["engine"]
    return values


def read_saved_options(path: Path) -> dict[str, Any]:
    """The `options` of the `Checkpoints` that wrote this file."""
    with read_archive(path, "checkpoint", VERSION) as (record, _):
        return dict(record.get("options", {}))


def _write_checkpoint(
    path: Path | str, identity: dict[str, Any], options: Mapping[str, Any], snapshot: Snapshot
) -> None:
    record = {"run": identity, "presented": snapshot.presented, "counters": snapshot.counters}
    record["options"] = options
    arrays = {_IMAGE_PREFIX + name: array for name, array in (snapshot.image or {}).items()}
    if snapshot.guards is not None:
        arrays["guards"] = snapshot.guards
    write_archive(path, "checkpoint", VERSION, record, {"weights": snapshot.weights, **arrays})


def _resume_controller(path: Path, settings: ResolvedSettings, vectors: Vectors) -> Controller:
    with read_archive(path, "checkpoint", VERSION) as (record, arrays):
        saved = _get_saved_identity(record)
        # The command that wrote an older checkpoint cannot name the keys that it lacks.
        rack = rack_from_table(find_missing_keys(record["run"]), settings.rack)
        settings = replace(settings, rack=inherit_host_timing(rack, saved))
        for name, value in _compute_identity(settings, vectors).items():
            if name == "vectors" and saved[name] != value:
                raise InputError("it was saved from a run on other vectors")
            if saved[name] != value:
                raise InputError(
                    f"it was saved from a run with {name} {saved[name]}, and this one has {value}"
                )
        image = {
            key.removeprefix(_IMAGE_PREFIX): arrays[key]
            for key in arrays
            if key.startswith(_IMAGE_PREFIX)
        }
        parts = (arrays["weights"], record["counters"], arrays.get("guards"), image or None)
        return Controller(settings, vectors, resume=Snapshot(record["presented"], *parts))


@dataclass
class Checkpoints:
    """Saves a run periodically and on Ctrl-C, and resumes it. Pass it to `train`.

    Parameters
    ----------
    path : path-like
        The .npz file to write. "{run}" in its name is replaced by a hash of the run. If the file
        exists, the run resumes from it.
    every_seconds : float or None
        The interval between saves. None saves only when the run is interrupted.
    resume : path-like, optional
        A checkpoint to continue from.
    notice : callable, optional
        Receives status messages.
    options : mapping, optional
        JSON values to store with the checkpoint; `read_saved_options` returns them.
    """

    path: Path | str
    every_seconds: float | None = 60.0
    resume: Path | str | None = None
    notice: Notice | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    written: Path | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.every_seconds is not None:
            validate_float("the seconds between checkpoints", self.every_seconds, 0, 1e9)

    def inherit_settings(self, settings: Settings, omitted: Container[str] = ()) -> Settings:
        """Take the settings that are None, or named in `omitted`, from the file `resume`."""
        if self.resume is None:
            return settings
        with read_archive(self.resume, "checkpoint", VERSION) as (record, _):
            saved = _restore_settings(_get_saved_identity(record))
        names = [name for name in saved if name in omitted or settings.get_explicit(name) is None]
        return replace(settings, **{name: saved[name] for name in names})

    def start(self, settings: AnySettings, vectors: Vectors) -> Controller:
        """Return a controller at the start of the run, or resumed from a checkpoint."""
        settings = settings.resolve()  # a seed of None is drawn once
        self._settings, self._vectors, self.written = settings, vectors, None
        resume = self.resume or self._find_saved()
        if "{run}" not in Path(self.path).name:
            path = Path(self.path)
            check_output(path, [".npz"])
            if path.exists() and path.resolve() != Path(resume or "").resolve():
                raise InputError(f"{path} exists: resume from it, or delete it")
        if resume is None:
            return Controller(settings, vectors)
        controller = _resume_controller(Path(resume), settings, vectors)
        self._settings = replace(settings, rack=controller.settings.rack)
        self._notify(f"resuming after {self._format_position(controller)}")
        return controller

    def finish(self, controller: Controller, progress: Progress | None = None) -> Bytes:
        """Run `controller.finish`, and save checkpoints between its batches."""
        saved_at = monotonic()

        def save_if_due(done: int, total: int) -> None:
            nonlocal saved_at
            if progress:
                progress(done, total)
            # A signal that arrives during a save waits for the next batch.
            stopping = bool(pending_signals)
            due = self.every_seconds is not None and monotonic() - saved_at >= self.every_seconds
            if stopping or (due and done < total):
                try:
                    outcome = f"saved {self.save(controller)}"
                except InputError as error:  # a failed save must not end the run
                    outcome = "not saved"
                    self._notify(f"no checkpoint: {error}")
                saved_at = monotonic()
            if stopping:
                self._notify(f"stopped after {self._format_position(controller)}; {outcome}")
                raise KeyboardInterrupt

        with defer_signals() as pending_signals:
            return controller.finish(save_if_due)

    def save(self, controller: Controller) -> Path:
        """Write a checkpoint now, and return its path."""
        path = self._resolve_path()
        _write_checkpoint(path, self._identity, self.options, controller.take_snapshot())
        self.written = path
        return path

    def _resolve_path(self) -> Path:
        if self.written is None:  # the vectors are hashed only when needed
            self._identity = _compute_identity(self._settings, self._vectors)
        run = hashlib.sha256(json.dumps(self._identity).encode()).hexdigest()[:8]
        return Path(self.path).with_name(Path(self.path).name.replace("{run}", run))

    def _find_saved(self) -> Path | None:
        """Return the checkpoint at `path`, so that a repeated run resumes and never replaces it."""
        template = Path(self.path)
        pattern = glob.escape(template.name).replace("{run}", "*")
        if any(template.parent.glob(pattern)) and (path := self._resolve_path()).exists():
            self.written = path
        return self.written

    def _format_position(self, controller: Controller) -> str:
        return f"{controller.presented:,} of {controller.schedule.passes:,} presentations"

    def _notify(self, text: str) -> None:
        if self.notice:
            self.notice(text)
