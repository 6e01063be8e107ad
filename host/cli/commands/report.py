from dataclasses import asdict, replace
from pathlib import Path

from rich_click import option

from ...io.annotation import AnnotationOptions
from ...io.columns import ColumnSelection
from ...io.corpus import build_corpus
from ...io.run_file import open_run
from ...reports.learning import is_retraining_slow
from ...reports.result import Result, resolve_page_path
from ..console import print_notice, save_and_print_result, show_progress
from ..guard import guarded_command
from ..options import inputs_argument, json_option, report_option, run_argument
from ..options.images import image_shape_option, parse_image_shape
from ..options.speech import annotation_options
from ..options.table import table_options
from ..reading import read_inputs_or_training_data
from ..summary import describe_quality, summarise_run


@guarded_command
@run_argument
@inputs_argument("Files or directories. If omitted, the run's training data.")
@report_option
@option(
    "--curves/--no-curves",
    default=None,
    show_default="unless that is slow",
    help="Repeat the training, for the learning curves.",
)
@image_shape_option
@json_option
@annotation_options
@table_options
def command(
    run_file: Path,
    inputs: tuple[Path, ...],
    annotation: AnnotationOptions,
    selection: ColumnSelection,
    out: Path | None,
    curves: bool | None,
    image_shape: str | None,
    as_json: bool,
) -> None:
    from ...reports.rows import MappedRows
    from ...reports.run_report import add_run_report

    run = open_run(run_file)
    tile_shape = parse_image_shape(image_shape, run.weights.shape[-1])
    result, settings = Result(f"The map {run_file.name}"), run.settings
    page = resolve_page_path(out, run_file.with_suffix(".html"), "The map ")
    input_notices: list[str] = []

    def record_notice(text: str) -> None:
        print_notice(text)
        if inputs:  # the run has those of its training data
            input_notices.append(text)

    selection = replace(selection, keep_extra_columns=True)
    dataset = read_inputs_or_training_data(
        run, inputs, selection, annotation.name_pattern, record_notice
    )
    origin = f"{settings.passes:,} passes of the {settings.rule} rule"
    description = f"A {run.lattice} {run.lattice.kind} map of order {run.weights.shape[-1]}"
    result.add_text(f"{description}, from {origin if run.stats else 'a codebook'}.")
    result.values = {"shape": settings.shape, **run.stats}
    rows = corpus = None
    if dataset:
        vectors = dataset.get_usable_vectors()
        winners, quality, clipped_count = run.map(vectors)
        if clipped_count and inputs:
            record_notice(
                f"{clipped_count:,} of {vectors.size:,} values lay outside the trained range"
            )
        result.values = summarise_run(run, len(vectors), quality)
        corpus = build_corpus(dataset, annotation, print_notice) if dataset.front_end else None
        if labels := dataset.get_usable_labels():
            run = replace(run.calibrate(winners, labels), label=dataset.label)
        elif inputs and run.labelling and not (corpus and corpus.has_label.any()):
            record_notice("the input has no labels, so purity and class shares are the run's")
        rows = MappedRows(run, dataset, vectors, winners)
        source = "synthetic speech" if corpus and corpus.is_synthetic else "the input"
        result.add_text(
            f"{describe_quality(run, quality)}, on {len(vectors):,} vectors of {source}."
        )
    else:
        result.add_text(
            "Rows, outliers, a path and learning curves need the data: give it as INPUT."
        )
    retrain = not is_retraining_slow(run) if curves is None else curves
    with show_progress("Computing learning curves") as progress:
        add_run_report(result, run, rows, corpus, input_notices, tile_shape, progress, retrain)
    front_end = run.front_end and asdict(run.front_end)
    result.values |= {"settings": settings.to_record()[0], "front_end": front_end}
    save_and_print_result(as_json, result, page)
