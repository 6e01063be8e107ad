"""Defers SIGINT and SIGTERM, so that a run is never interrupted in an inconsistent state."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield the list of deferred signals, and raise the first on exit. A second acts at once."""
    pending: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM) if is_main_thread}
    handlers = {
        n: handler for n, handler in handlers.items() if handler not in (None, signal.SIG_IGN)
    }

    def restore_handlers() -> None:
        for signal_number, handler in handlers.items():
            signal.signal(signal_number, handler)

    def record_signal(signal_number: int, _: Any) -> None:
        pending.append(signal_number)
        restore_handlers()

    for signal_number in handlers:
        signal.signal(signal_number, record_signal)
    try:
        yield pending
    finally:
        restore_handlers()
        if pending:
            signal.raise_signal(pending[0])
