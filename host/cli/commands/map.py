from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rich_click import option

from neuralrack import InputError
from neuralrack._util.arrays import Indices
from neuralrack.analysis.labelling import Labelling

from ...io.annotation import NamePattern
from ...io.cells import parse_number
from ...io.codebook import format_token
from ...io.columns import ColumnSelection
from ...io.datasets import Dataset
from ...io.exports import write_winners
from ...io.run_file import open_run
from ...io.text_files import get_format_suffix
from ...reports.images import ImageShape
from ...reports.plots import save_figure
from ...run import Run
from ..console import print_notice, print_result
from ..guard import guarded_command
from ..options import data_argument, json_option, output_option, picture_option, run_argument
from ..options.images import image_shape_option, parse_image_shape
from ..options.speech import names_option
from ..options.table import table_options
from ..reading import read_for_run
from ..summary import describe_quality

_MAX_LISTED_WINNERS = 40
_MAX_LISTED_FILES = 10


def _save_picture(
    run: Run,
    dataset: Dataset,
    winners: Indices,
    picture: Path,
    colour_by: str | None,
    tile_shape: ImageShape | None,
) -> None:
    from ...reports.plots.figures import plot_overview, plot_path, plot_variable

    path, rows = dataset.sources[0]
    if colour_by and dataset.variable is not None:
        usable = dataset.is_usable
        save_figure(
            plot_variable(run, winners[usable], dataset.variable[usable], colour_by), picture
        )
    elif dataset.front_end and not tile_shape:
        save_figure(plot_path(run, winners[rows], path.name), picture)
    else:
        save_figure(plot_overview(run, winners[winners >= 0], path.name, tile_shape), picture)


def _format_winners(dataset: Dataset, winners: Indices) -> list[str]:
    lines = ["Winners, as row-major indices (--out FILE.csv or --json gives them all):"]
    for path, rows in dataset.sources[:_MAX_LISTED_FILES]:
        indices = [str(i) if i >= 0 else "-" for i in winners[rows][:_MAX_LISTED_WINNERS]]
        lines.append(f"{path}: {' '.join(indices)}{' ...' * (len(winners[rows]) > len(indices))}")
    omitted_count = len(dataset.sources) - _MAX_LISTED_FILES
    return lines + [f"... and {omitted_count:,} more files"] * (omitted_count > 0)


def _compute_accuracy(
    labelling: Labelling, winners: Indices, labels: list[str], run_file: Path
) -> float:
    """Compare a table's text labels with the map's, which may be numbers or SOM_PAK tokens."""
    numbers = [parse_number(str(name), ".") for name in labelling.classes]
    if None not in numbers and len(set(numbers)) == len(numbers):  # "1.0" must match 1
        parsed = {x: np.inf if (n := parse_number(x, ".")) is None else n for x in set(labels)}
        values = [parsed[label] for label in labels]
        return replace(labelling, classes=np.array(numbers)).compute_accuracy(winners, values)
    to_text = cache(format_token) if get_format_suffix(run_file) == ".cod" else str
    classes = np.array([to_text(name) for name in labelling.classes])
    return replace(labelling, classes=classes).compute_accuracy(winners, list(map(to_text, labels)))


def _mask_unmapped(winners: Indices, values: Any) -> Any:
    """`values`, with None for each row that has no winner."""
    return np.where(winners < 0, np.array(None), values)


@guarded_command
@run_argument
@data_argument
@output_option("FILE.csv", "Save each vector's winner and distance.", [".csv"])
@picture_option("Plot the map with its hits, or a recording's path.")
@option("--colour-by", metavar="COLUMN", help="Colour --picture by any column of the input.")
@image_shape_option
@json_option
@names_option
@table_options
def command(
    run_file: Path,
    inputs: tuple[Path, ...],
    selection: ColumnSelection,
    names: str | None,
    out: Path | None,
    picture: Path | None,
    colour_by: str | None,
    image_shape: str | None,
    as_json: bool,
) -> None:
    if colour_by and not picture:
        raise InputError("--colour-by needs --picture FILE.png")
    if colour_by and image_shape:
        raise InputError("--colour-by and --image-shape draw different pictures: give one")
    run = open_run(run_file)
    tile_shape = parse_image_shape(image_shape, run.weights.shape[-1], bool(picture))
    selection = replace(selection, keep_extra_columns=bool(out), variable=colour_by)
    dataset = read_for_run(
        run, inputs, selection, name_pattern=NamePattern(names) if names else None
    )
    vectors = dataset.get_usable_vectors()
    usable_winners, quality, clipped_count = run.map(vectors)
    winners = np.full(len(dataset.vectors), -1)
    winners[dataset.is_usable] = usable_winners
    if dataset.front_end and len(vectors) < len(winners):
        # Silent blocks get a winner, but do not count towards the quality.
        winners[~dataset.is_usable] = run.winners(dataset.vectors[~dataset.is_usable])
    if clipped_count:
        print_notice(f"{clipped_count:,} of {vectors.size:,} values lay outside the trained range")
    if out:
        measures = {
            "distance": run.compute_winner_distances(dataset.vectors, winners),
            "clipped_values": run.count_clipped_values(dataset.vectors),
        }
        measures = {name: _mask_unmapped(winners, values) for name, values in measures.items()}
        write_winners(run, winners, dataset.build_origin_columns(), measures, out)
    if picture:
        _save_picture(run, dataset, winners, picture, colour_by, tile_shape)

    result: dict[str, Any] = {"shape": run.settings.shape, "vectors": len(winners)}
    result |= {"columns": dataset.columns, **quality._asdict(), "clipped_values": clipped_count}
    lines = [
        f"{len(winners):,} vectors won {len(np.unique(winners[winners >= 0])):,} of the "
        f"{run.lattice.neuron_count:,} neurons of the {run.lattice} map",
        describe_quality(run, quality),
    ]
    if run.labelling and (labels := dataset.get_usable_labels()):
        result["accuracy"] = _compute_accuracy(run.labelling, usable_winners, labels, run_file)
        lines.append(f"{result['accuracy']:.1%} of the labelled vectors have their winner's label")
    if as_json:
        result["winners"] = _mask_unmapped(winners, winners)
        if run.segmentation:
            result["segments"] = _mask_unmapped(winners, run.segmentation.classify(winners))
        if run.labelling:
            all_labels = [*run.labelling.list_labels(), []]  # the last is for winner -1
            result["labels"] = [next(iter(all_labels[i]), None) for i in winners.tolist()]
            if len(run.labelling.other_labels):
                result["all_labels"] = [all_labels[i] for i in winners.tolist()]
    result["files"] = [
        {"path": path, "first": rows.start, "vectors": rows.stop - rows.start}
        for path, rows in dataset.sources
    ]
    lines += [f"Saved {out}"] if out else _format_winners(dataset, winners)
    print_result(as_json, result | {"skipped": dataset.skipped_paths, "out": out}, "\n".join(lines))
