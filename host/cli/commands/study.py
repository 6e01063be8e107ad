from collections.abc import Callable
from pathlib import Path
from typing import Any

from click import get_current_context
from rich_click import IntRange, option

from neuralrack.speech.frontend import FrontEnd

from ...io.columns import ColumnSelection
from ...settings import OPTIONS, Settings
from ...studies.context import SIDE, StudyContext
from ...studies.designs import GAIN, PAPER_RADII, RATIO, USER_DESIGN, scale_radii
from ...studies.runner import check_outputs, run_and_save
from ...sweeps.sources import read_source
from ...sweeps.workers import Workers
from ..console import print_notice, print_result, show_progress
from ..guard import GuardedGroup, guarded_command
from ..options import inputs_argument, json_option, output_option, seed_option
from ..options.table import table_options
from ..options.training import list_omitted_settings, training_options
from .sweep import worker_options

# Each is a module of host/studies.
STUDIES = {
    "inhibition": "Why inhibition is unstable in 8 bits, and what cures it.",
    "search": "City-block against Euclidean search.",
    "lattice": "The neighbourhood's metric against the lattice's shape.",
    "shrinkage": "A fixed wide neighbourhood against a falling one.",
    "rules": "How soon the sign rule and the proportional rule order a map.",
    "ring": "A 1-D array on a Gaussian ring, with an animation.",
    "faults": "What a dead card, stuck bits and bus errors do to the map.",
}


# The study sets these itself, or has its own flag for them.
_FIXED_SETTINGS = (
    *("passes", "random_state", "n_jobs", "engine"),
    *("preset", "scaling", "input_range", "faults"),
)
_DEFAULTS = {"shape": (SIDE, SIDE), "gain": GAIN, "inhibition": RATIO, "rule": "proportional"}
_DEFAULTS |= scale_radii(PAPER_RADII, SIDE) | {"search": "cityblock", "lateral": "bubble"}
_OPTIONS_HELP = f"""The defaults are a {SIDE}x{SIDE} map, gain {GAIN}, and radii of 1/8 and 1/2 of
the side. Any training option adds the row "{USER_DESIGN}", with its own verdicts. The rule, the
rounding, overflow, bits, --inhibit-every and --firmware apply to that row alone."""


@inputs_argument("Audio or vectors to use instead of the bundled speech.")
@output_option("DIR", "Directory for tables and pictures.", default="studies")
@option("--seeds", type=IntRange(2, 200), default=5, help="Minimum seeds per setting.")
@seed_option
@option("--passes", type=IntRange(100, 10**9), default=20_000, help="Presentations per run.")
@option("--thorough", is_flag=True, help="Use wider grids and more seeds for inhibition.")
@worker_options
@json_option
@table_options
def _run_study(
    inputs: tuple[Path, ...],
    selection: ColumnSelection,
    out: Path,
    seeds: int,
    seed: int,
    passes: int,
    thorough: bool,
    workers: Workers,
    as_json: bool,
    settings: Settings | None = None,
) -> None:
    name = str(get_current_context().info_name)
    check_outputs(name, out)
    source = read_source("input", inputs, FrontEnd(), print_notice, selection) if inputs else None
    omitted = {*list_omitted_settings(), *_FIXED_SETTINGS}
    options = {key: getattr(settings, key) for key in OPTIONS if key not in omitted}
    context = StudyContext(
        seeds, seed, passes, thorough, source, workers, show_progress, print_notice, options
    )
    result = run_and_save(name, context, out)
    saved = ", ".join(path.name for path in result.values["files"])
    print_result(as_json, result.values, f"{result.format_summary()}\n\nSaved in {out}: {saved}")


_template = guarded_command(_run_study)
command = GuardedGroup()
for _name, _summary in STUDIES.items():
    _callback: Callable[..., Any] = _run_study
    if _name == "inhibition":
        _callback = training_options(_FIXED_SETTINGS, validate=False, **_DEFAULTS)(_run_study)
        _summary += f"\n\n{_OPTIONS_HELP}"
    command.command(_name, help=_summary, params=[*_template.params])(_callback)
