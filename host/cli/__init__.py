"""The `neuralrack` command. Each module in `commands` is the subcommand of that name.

Such a module defines `command`, a `GuardedCommand` or a `GuardedGroup`, and has an entry in
`_SUMMARIES`. It imports modules that load matplotlib, scikit-learn or compiled kernels inside its
functions, so that its help and its argument errors appear quickly.
"""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from rich_click import RichCommand, RichGroup

from neuralrack import InputError

from .console import print_notice, write_stdout

_SUMMARIES = {
    "asm": "Assemble firmware and list it. Routines that FILE lacks are the shipped ones.",
    "boltzmann": "Bridle and Moore's Boltzmann networks for speech patterns.",
    "bus": "Show the bus's throughput, the clocks per phase, and the bottleneck.",
    "demo": "Run the paper's experiment on a synthetic recording of its phrase.",
    "experiment": "Run the speech experiments that the paper proposed, each to a report.",
    "explore": "Search for the racks with the best time for their cost, memory and cards.",
    "export": "Save a map's weights as a table, a SOM_PAK codebook or a run file.",
    "map": "Find each vector's winner on a trained map, or on a SOM_PAK codebook.",
    "monitor": "Step through a training run, with breakpoints. `-c help` lists the commands.",
    "plan": "Show how an array divides over the cards, and time each way to run it.",
    "recogniser": "Train a recogniser of words or phones on the rack's map, and apply it.",
    "report": "Write one self-contained HTML page about a trained map.",
    "rtl": "Generate, verify and synthesise the card as hardware. Needs the extra `rtl`.",
    "segment": "Group a map's neurons into segments, profile them and name them.",
    "study": "Test one of the paper's observations, with plots and a verdict.",
    "sweep": "Train a grid of settings and seeds, to one CSV table. Run it again to resume.",
    "syren": "Recognise syllables by their formant transitions.",
    "trace": "Dump the bus and the cards' registers as waveforms, or plot a timing diagram.",
    "train": "Train a map on the rack.",
}


def load_command(name: str) -> Any:
    command = import_module(f"{__name__}.commands.{name}").command
    command.name, command.help = name, _SUMMARIES[name]
    return command


class _Application(RichGroup):
    """Lists placeholders in its help, and imports only the subcommand that is run."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, arguments = super().resolve_command(ctx, args)
        return name, load_command(str(name)), arguments

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with status 1
            sys.exit(128 + signal.SIGINT)


application = _Application(
    help="An emulator of the self-organising-map rack built at BT Research in 1984.",
    commands=[RichCommand(name=name, help=summary) for name, summary in _SUMMARIES.items()],
    context_settings={
        "show_default": True,
        "rich_help_config": {
            "options_table_column_types": ["required", "opt_all", "metavar_short", "help"],
            "options_table_help_sections": ["help", "range", "default"],
        },
    },
)


class _NoticeHandler(logging.Handler):
    """Prints each distinct message that the library logs, once."""

    def __init__(self) -> None:
        super().__init__()
        self._seen_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._seen_messages:
            self._seen_messages.add(message)
            print_notice(message)


@contextmanager
def _unwind_on_termination() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that temporary files and workers are cleaned up."""
    received_signals: list[int] = []

    def raise_interrupt(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)
        raise KeyboardInterrupt

    signals = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(number) is signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in signals:
        signal.signal(number, raise_interrupt)
    try:
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        if received_signals:
            sys.exit(128 + received_signals[0])


def main(arguments: list[str] | None = None) -> None:
    """Run a command line, and exit with its status: 2 for bad input."""
    log = logging.getLogger("neuralrack")
    log.handlers, log.propagate = [_NoticeHandler()], False
    log.setLevel(logging.INFO)
    try:
        with _unwind_on_termination():
            application(arguments, prog_name="neuralrack", windows_expand_args=False)
    except (InputError, OSError) as error:  # OSError: a library failed to write help or a cache
        with suppress(InputError):
            write_stdout("")  # flush now, or a failed stream is reported again at exit
        print_notice(f"error: {error}")
        sys.exit(2)
