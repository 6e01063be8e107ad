"""What commands print: results on standard output, notices and progress on standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from neuralrack import InputError
from neuralrack._util.files import prefix_errors

from ..reports.formatting import to_json_value

if TYPE_CHECKING:
    from ..reports.result import Result


def _write_stream(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"  # may lack characters of labels or file names
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError:
        # Discard the buffered text, or the interpreter reports the failure again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def print_notice(text: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError):  # a closed or full standard error must not abort the run
            _write_stream(sys.stderr, f"{text}\n")


def write_stdout(text: str) -> None:
    """Write and flush `text`. Raise `InputError` if standard output is closed or full."""
    with prefix_errors("standard output"):
        if sys.stdout is None:
            raise InputError("it is closed")
        _write_stream(sys.stdout, text)


def print_result(as_json: bool, result: Mapping[str, Any], text: str) -> None:
    write_stdout(f"{json.dumps(to_json_value(result)) if as_json else text}\n")


def save_and_print_result(
    as_json: bool,
    result: Result,
    page: Path | None,
    picture: Path | None = None,
    saved: Path | None = None,
) -> None:
    """Write the HTML `page` and the `picture` of `result`, if they are given, and print it.

    `saved` is another file that the command has written.
    """
    result.values["report"] = page
    paragraphs = [result.format_summary(), *([f"Saved {saved}"] if saved else [])]
    if picture:
        result.write_picture(picture)
        paragraphs.append(f"Saved {picture}")
    if page:
        result.write_page(page)
        paragraphs.append(f"Saved {page} and {page.with_suffix('.json')}")
    print_result(as_json, result.values, "\n\n".join(paragraphs))


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a `progress(done, total)` callback, which draws a bar if stderr is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
