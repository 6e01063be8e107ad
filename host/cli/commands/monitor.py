import sys
from contextlib import closing, suppress
from io import TextIOWrapper

from rich_click import option

from neuralrack import InputError
from neuralrack._util.files import prefix_errors

from ...instruments.shell import Shell
from ..console import print_notice, print_result, write_stdout
from ..guard import guarded_command
from ..options import json_option
from ..options.monitor import MonitorFactory, monitor_options


def _run_interactively(shell: Shell) -> None:
    with suppress(ImportError):  # Windows has none
        import readline  # noqa: F401  (it gives input() editing and a history)

    print("'help' lists the commands; an empty line repeats a step.")
    print(shell.execute_command("where").text)
    line = ""
    while not shell.finished:
        try:
            default_line = line if line.split()[:1] in (["s"], ["step"]) else ""
            line = input("(rack) ") or default_line
            if text := shell.execute_command(line).text:
                print(text)
        except InputError as error:
            print_notice(f"error: {error}")
        except KeyboardInterrupt:
            print(f"\n{shell.execute_command('where').text}")
        except EOFError:
            break


@guarded_command
@option("--command", "-c", "commands", multiple=True, help="Replaces standard input. Repeatable.")
@json_option
@monitor_options
def command(open_monitor: MonitorFactory, commands: tuple[str, ...], as_json: bool) -> None:
    with closing(Shell(open_monitor())) as shell:
        if not (commands or as_json) and sys.stdin.isatty():
            return _run_interactively(shell)
        if isinstance(sys.stdin, TextIOWrapper) and not commands:
            sys.stdin.reconfigure(encoding="utf-8", errors="replace")
        replies = []
        for line_number, line in enumerate(commands or sys.stdin, 1):
            with prefix_errors(f"command {line_number}"):
                text, value = shell.execute_command(line.removeprefix("\N{BYTE ORDER MARK}"))
            if line.strip():
                replies.append({"command": line.strip(), "result": value})
            if text and not as_json:
                write_stdout(f"{text}\n")
            if shell.finished:
                break
    if as_json:
        print_result(True, {"cycles": shell.monitor.clock, "commands": replies}, "")
