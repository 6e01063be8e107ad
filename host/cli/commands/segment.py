import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rich_click import option

from neuralrack import InputError
from neuralrack.analysis.segmentation import suggest_count

from ...io.columns import ColumnSelection
from ...io.run_file import open_run, save_run
from ...io.spreadsheet import write_csv
from ...reports.plots import save_figure
from ...reports.profiles import build_profile, format_profile
from ..console import print_notice, print_result
from ..guard import guarded_command
from ..options import inputs_argument, json_option, output_option, picture_option, run_argument
from ..options.images import image_shape_option, parse_image_shape
from ..options.table import table_options
from ..reading import read_inputs_or_training_data


@guarded_command
@run_argument
@inputs_argument("The rows to profile. If omitted, the run's training data.")
@option("--count", type=int, show_default="the run's, or suggested", help="Number of segments.")
@option("--names", metavar="LIST", help="A name for each segment, with commas between.")
@output_option("RUN.npz", "Save the run with its segments.", [".npz"])
@output_option("FILE.csv", "Save the profile table.", [".csv"], "--profile")
@picture_option("Plot the map with the segments' boundaries.")
@image_shape_option
@json_option
@table_options
def command(
    run_file: Path,
    inputs: tuple[Path, ...],
    selection: ColumnSelection,
    count: int | None,
    names: str | None,
    out: Path | None,
    profile: Path | None,
    picture: Path | None,
    image_shape: str | None,
    as_json: bool,
) -> None:
    run = open_run(run_file)
    tile_shape = parse_image_shape(image_shape, run.weights.shape[-1], bool(picture))
    vectors = winners = None
    if dataset := read_inputs_or_training_data(run, inputs, selection):
        vectors = dataset.get_usable_vectors()
        winners = run.winners(vectors)
        if run.hits is None:
            run = run.record_hits(winners)
    else:
        print_notice("without data, the profile is estimated from the neurons")
    new_names = None if names is None else next(csv.reader([names.replace("\n", " ")]), [])
    if new_names and count is None and not run.segmentation:
        count = len(new_names)
    result: dict[str, Any] = {}
    lines = []
    if count is not None or not run.segmentation:
        segmenter = run.create_segmenter()
        if count is None:
            result["silhouettes"] = silhouettes = segmenter.compute_silhouettes()
            result["suggested_count"] = count = suggest_count(silhouettes)
            scores = ", ".join(f"{key}: {value:.2f}" for key, value in silhouettes.items())
            lines.append(f"Suggested --count {count}. Silhouettes by count: {scores or 'none'}\n")
        run = replace(run, segmentation=segmenter.segment_neurons(count))
    if new_names is not None:
        run = replace(run, segmentation=run.get_segmentation().rename(new_names))
    if picture and winners is None and run.hits is None:
        raise InputError("--picture needs the map's hits: give the data as INPUT")

    frame = build_profile(run, vectors, winners)
    records = frame.reset_index().to_dict("records")
    if out:
        save_run(run, out)
    if profile:
        write_csv(profile, list(records[0]), (record.values() for record in records))
    if picture:
        from ...reports.plots.figures import plot_overview

        if winners is None:
            winners = np.repeat(np.arange(run.lattice.neuron_count), np.asarray(run.hits))
        save_figure(plot_overview(run, winners, run_file.name, tile_shape), picture)
    segmentation = run.get_segmentation()
    result |= {"count": segmentation.count, "profile": records, "out": out}
    result["neuron_segments"] = segmentation.classify(slice(None))
    saved = f"Saved {out}" if out else "Not saved: give --out RUN.npz to keep the segments"
    print_result(as_json, result, "\n".join([*lines, format_profile(run, frame), saved]))
