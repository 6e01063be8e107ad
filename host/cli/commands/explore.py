from pathlib import Path
from typing import Any

from humanfriendly import InvalidSize, InvalidTimespan, parse_size, parse_timespan
from rich_click import IntRange, option

from neuralrack import InputError, limits
from neuralrack._util.files import prefix_errors
from neuralrack.errors import validate_int

from ...planning import CostModel, Design, explore_designs
from ...planning.search_report import TITLE_PREFIX, report_exploration
from ...racks import flatten_rack, save_rack
from ...reports.result import resolve_page_path
from ..console import save_and_print_result
from ..guard import InputPath, OutputPath, guarded_command
from ..options import get_explicit_values, json_option, option_group, output_option, picture_option
from ..options.planning import design_options
from ..options.rack import parse_rack_values


def _parse_duration(text: str) -> float:
    try:
        return float(parse_timespan(text))
    except InvalidTimespan:
        raise InputError(f"--within is a time like 90s, 1.5h or 3days, not {text!r}") from None


def _parse_memory(text: str) -> int:
    try:
        return int(parse_size(text, binary=True))
    except InvalidSize:
        raise InputError(f"--max-memory is a size like 960KiB or 3MiB, not {text!r}") from None


@option_group("constraints")
@option("--within", metavar="TIME", help="The longest acceptable run, like 90s, 1h or 3days.")
@option("--max-cards", type=IntRange(1, limits.CARDS), help="The limit on cards.")
@option("--max-memory", metavar="SIZE", help="The limit on all cards' memory, like 3MiB.")
@option("--max-cost", type=float, help="The limit on the cost.")
def _constraint_options(
    within: str | None, max_cards: int | None, max_memory: str | None, max_cost: float | None
) -> dict[str, Any]:
    return {
        "within": None if within is None else _parse_duration(within),
        "max_cards": max_cards,
        "max_memory_bytes": None if max_memory is None else _parse_memory(max_memory),
        "max_cost": max_cost,
    }


def _collect_choices(design: Design, variations: tuple[str, ...]) -> dict[str, list[Any]]:
    """A rack flag fixes its key, and `--vary` lists the values of one."""
    explicit = get_explicit_values()
    choices = {key: [value] for key, value in flatten_rack(design.rack).items() if key in explicit}
    for text in variations:
        with prefix_errors(f"--vary {text}"):
            key, values = parse_rack_values(text)
            if key in choices:
                raise InputError(f"{key} is given twice")
        choices[key] = values
    return choices


@guarded_command
@design_options
@_constraint_options
@option(
    "--vary",
    multiple=True,
    metavar="KEY=A,B",
    help="The values to search for a rack key, like clock_hz=4e6,8e6. A rack flag fixes its key.",
)
@option("--costs", type=InputPath(), metavar="FILE.toml", help="Figures for the cost model.")
@option("--exhaustive", is_flag=True, help="Evaluate every rack, instead of searching locally.")
@option(
    "--design",
    "design_number",
    type=IntRange(1),
    show_default="the recommended one",
    help="The design to describe and to save.",
)
@option(
    "--save-rack",
    "rack_path",
    type=OutputPath([".toml"]),
    metavar="FILE.toml",
    help="Write that design as a file for --rack.",
)
@output_option("FILE.html|DIR", "Write an HTML report, with its JSON file beside it.")
@picture_option("Plot the Pareto fronts.", "--plot")
@json_option
def command(
    design: Design,
    constraints: dict[str, Any],
    vary: tuple[str, ...],
    costs: Path | None,
    exhaustive: bool,
    design_number: int | None,
    rack_path: Path | None,
    out: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    page = out and resolve_page_path(out, Path(f"explore-{design}.html"), TITLE_PREFIX)
    model = CostModel.read(costs) if costs else CostModel()
    choices = _collect_choices(design, vary)
    exploration = explore_designs(
        design, **constraints, choices=choices, cost_model=model, exhaustive=exhaustive
    )
    chosen, front = exploration.chosen, exploration.front
    if design_number and front:
        chosen = front[validate_int("--design", design_number, 1, len(front)) - 1]
    result = report_exploration(design, exploration, model, chosen)
    result.values |= {"rack_file": rack_path, "plot": plot}
    if chosen is None and (rack_path or plot):
        raise InputError(f"{rack_path or plot}: not written. {result.blocks[-1].text}")
    if chosen and rack_path:
        save_rack(chosen.rack, rack_path)
    save_and_print_result(as_json, result, page, plot, rack_path)
