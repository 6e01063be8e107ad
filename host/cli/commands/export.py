from pathlib import Path

from neuralrack._util.files import check_output

from ...io.run_file import EXPORT_SUFFIXES, export_run, open_run
from ..console import print_result
from ..guard import guarded_command
from ..options import json_option, output_option, run_argument


@guarded_command
@run_argument
@output_option("FILE", "A .csv, .cod or .npz file.", required=True)
@json_option
def command(run_file: Path, out: Path, as_json: bool) -> None:
    run = open_run(run_file)
    check_output(out, EXPORT_SUFFIXES)
    export_run(run, out)
    result = {"shape": run.settings.shape, "order": run.weights.shape[-1], "out": out}
    print_result(as_json, result, f"Saved the {run.lattice} map as {out}")
