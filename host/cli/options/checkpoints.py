"""The options that save and resume a training run."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from shlex import quote
from typing import Any, NamedTuple

from rich_click import Context, Parameter, option

from neuralrack import InputError

from ...controller.checkpoints import Checkpoints, read_saved_options
from ..console import print_notice
from ..guard import OutputPath, PathType
from . import get_explicit_values, option_group

_option = partial(option, panel="Checkpoints")
# A checkpoint stores these parameters by name, because its settings do not determine them.
_STORED_VALUES = (
    *("columns", "ignore", "label", "header", "separator", "decimal", "encoding", "sheet"),
    *("categories", "no_categories", "sample_weight"),
    *("features", "normalise", "rate", "block", "hop", "bands", "coefficients"),
    *("names", "tier", "phones"),
)
_STORED_PATHS = ("firmware", "start", "label_directory")


class CheckpointOptions(NamedTuple):
    path: Path | None
    interval_seconds: float
    resume: Path | None
    stored_options: dict[str, Any]

    @contextmanager
    def open_checkpoints(self, out: Path | None) -> Iterator[Checkpoints]:
        """Train and save the run in this block. Success deletes a checkpoint of default name."""

        base = out or Path("neuralrack")
        path = self.path or self.resume or base.with_name(f"{base.stem}.{{run}}.checkpoint.npz")
        if out and out.resolve() in (path.resolve(), (self.resume or path).resolve()):
            raise InputError(f"{out} cannot be both the run file and the checkpoint")
        checkpoints = Checkpoints(
            path, self.interval_seconds, self.resume, print_notice, self.stored_options
        )
        try:
            yield checkpoints
        except KeyboardInterrupt:
            if written := checkpoints.written:
                hint = f" with --resume {quote(str(written))}" if self.resume else ""
                print_notice(f"to resume, repeat the command{hint}")
            raise
        if checkpoints.written and not (self.path or self.resume):
            checkpoints.written.unlink(missing_ok=True)


def _load_option_defaults(context: Context, _: Parameter, path: Path | None) -> Path | None:
    if path:
        # A checkpoint that lacks this option was saved before text columns were encoded.
        context.default_map = {"no_categories": True} | read_saved_options(path)
    return path


@option_group("checkpointing")
@_option(
    "--checkpoint",
    type=OutputPath(),
    metavar="FILE.npz",
    show_default="beside --out",
    help="Save checkpoints here.",
)
@_option(
    "--checkpoint-every",
    default=60.0,
    metavar="SECONDS",
    help="Interval between checkpoints. Ctrl-C also saves one.",
)
@_option(
    "--resume",
    type=PathType(),  # not an InputPath: later checkpoints of the run replace the file
    metavar="FILE.npz",
    is_eager=True,
    callback=_load_option_defaults,
    help="Continue from a checkpoint, which supplies the options that are omitted.",
)
def checkpoint_options(
    checkpoint: Path | None, checkpoint_every: float, resume: Path | None
) -> CheckpointOptions:
    values = get_explicit_values()
    stored: dict[str, Any] = {"no_categories": False}
    stored |= {name: values[name] for name in _STORED_VALUES if name in values}
    stored |= {name: str(values[name].resolve()) for name in _STORED_PATHS if name in values}
    return CheckpointOptions(checkpoint, checkpoint_every, resume, stored)
