"""Options that several commands share, and the decorator that defines a group of options."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import rich_click as click
from click import get_current_context
from click.core import ParameterSource
from rich_click import IntRange, argument, option

from ...reports.plots import SUFFIXES
from ..guard import InputPath, OutputPath

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def option_group(keyword: str, *options: Decorator) -> Callable[[Callable[..., Any]], Decorator]:
    """Turn a function with click options into a decorator that adds those options to a command.

    The function is called with the options' values, and the command receives its result as
    `keyword`. `options` are applied like decorators. A group may itself use other groups.
    """

    def define_group(build: Callable[..., Any]) -> Decorator:
        for add_option in reversed(options):
            build = add_option(build)
        members = click.command()(build).params

        def add_group(callback: Callable[..., Any]) -> Callable[..., Any]:
            @wraps(callback)
            def invoke(**values: Any) -> Any:
                result = build(**{member.name: values.pop(member.name) for member in members})
                return callback(**values, **{keyword: result})

            # click's decorators collect parameters in this list, in reverse order.
            vars(invoke).setdefault("__click_params__", []).extend(reversed(members))
            return invoke

        return add_group

    return define_group


def get_explicit_values() -> dict[str, Any]:
    """The current command's parameters that came from the command line or from a checkpoint."""
    context = get_current_context()
    return {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT
    }


def format_flag(name: str, value_type: object = None) -> str:
    """The flag of a parameter: `--card-bytes`, or `--dma/--no-dma` if `value_type` is bool."""
    word = name.replace("_", "-")
    return f"--{word}/--no-{word}" if value_type is bool else f"--{word}"


def output_option(
    metavar: str, help: str, suffixes: Iterable[str] = (), flag: str = "--out", **attributes: Any
) -> Decorator:
    return option(flag, type=OutputPath(suffixes), metavar=metavar, help=help, **attributes)


def picture_option(help: str, flag: str = "--picture", **attributes: Any) -> Decorator:
    return output_option("FILE.png", help, SUFFIXES, flag, **attributes)


def file_argument(name: str, metavar: str, help: str, required: bool = True) -> Decorator:
    return argument(name, type=InputPath(), required=required, metavar=metavar, help=help)


def inputs_argument(help: str, required: bool = False) -> Decorator:
    metavar = "INPUT..." if required else "[INPUT]..."
    return argument(
        "inputs", type=InputPath(), nargs=-1, required=required, metavar=metavar, help=help
    )


def seeds_option(default: int) -> Decorator:
    return option(
        "--seeds", type=IntRange(1, 1000), default=default, help="Repetitions, from --seed upwards."
    )


json_option = option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
seed_option = option("--seed", type=IntRange(0), default=0, help="Seed of all random numbers.")
jobs_option = option("--jobs", type=int, show_default="every core", help="Parallel jobs.")
report_option = output_option(
    "FILE.html|DIR",
    "The HTML report. Its JSON file is written beside it.",
    show_default="named after the experiment or the run",
)
data_argument = inputs_argument(
    "Audio, tables (.csv, .tsv, .parquet, .xlsx, .dat, .npy), or directories of them.",
    required=True,
)
run_argument = file_argument("run_file", "RUN", "A run file from `train`, or a SOM_PAK .cod.")
