"""Running a study by name, and writing its files."""

import textwrap
from importlib import import_module
from pathlib import Path

from neuralrack._util.files import check_output

from ..reports.formatting import format_key, format_value
from ..reports.result import Result
from ..sweeps.table import write_rows
from .context import StudyContext
from .designs import USER_DESIGN

_OUTCOME_WIDTH = 19


def check_outputs(name: str, directory: Path) -> None:
    """Check every path that the study may write. Picture names are unknown until it ends."""
    check_output(directory / f"{name}.json", marker=f'"study": "{name}"'.encode())
    check_output(directory / f"{name}.csv")
    for suffix in ("png", "gif"):
        for path in directory.glob(f"{name}-*.{suffix}"):
            check_output(path)


def _format_verdict(verdict: dict[str, str]) -> str:
    indent = " " * _OUTCOME_WIDTH
    evidence = textwrap.fill(
        verdict["evidence"], 100, initial_indent=indent, subsequent_indent=indent
    )
    return f"{verdict['outcome'].upper():{_OUTCOME_WIDTH}}{verdict['claim']}\n{evidence}"


def run_and_save(name: str, context: StudyContext, directory: Path) -> Result:
    """Run the study in the module `name`, and write its JSON, CSV and pictures to `directory`."""
    result: Result = import_module(f".{name}", __package__).run_study(context)
    conclusions = result.values
    verdicts, tables = conclusions.pop("verdicts"), conclusions.pop("tables")
    result.add_text("Values are medians over the seeds, with their ranges in brackets.")
    for key, value in conclusions.items():
        if not isinstance(value, list):  # too long to print
            result.add_preformatted(f"{format_key(key).capitalize()}: {format_value(value)}")
    verdicts.sort(key=lambda verdict: verdict["claim"].startswith(USER_DESIGN))  # printed last
    result.add_preformatted("\n".join(map(_format_verdict, verdicts)))

    json_path, csv_path = directory / f"{name}.json", directory / f"{name}.csv"
    write_rows(csv_path, context.rows)
    result.values = {
        "format": "neuralrack study",
        "version": 1,
        "study": name,
        "seed": context.first_seed,
        "seeds": context.seed_count,
        "passes": context.passes,
        "thorough": context.thorough,
        "options": context.options,
        "verdicts": verdicts,
        **conclusions,
        "tables": tables,
        "files": [json_path, csv_path, *result.write_pictures(directory / name)],
    }
    result.write_json(json_path)
    return result
