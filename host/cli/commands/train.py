from dataclasses import replace
from pathlib import Path

from rich_click import option

from neuralrack import InputError
from neuralrack._util.files import prefix_errors
from neuralrack.speech.frontend import FrontEnd

from ...io.annotation import AnnotationOptions
from ...io.codebook import check_codebook_lattice, check_line_length
from ...io.columns import ColumnSelection
from ...io.corpus import build_corpus
from ...io.datasets import Dataset
from ...io.run_file import export_run, open_run
from ...preparation import fit_scaling
from ...reports.plots import save_figure
from ...run import derive_start_settings, resolve_for_data, train
from ...settings import Settings
from ...settings.schema import Schema
from ..console import print_notice, print_result, show_progress
from ..guard import InputPath, guarded_command
from ..options import data_argument, json_option, output_option, picture_option
from ..options.checkpoints import CheckpointOptions, checkpoint_options
from ..options.images import image_shape_option, parse_image_shape
from ..options.speech import annotation_options, front_end_options
from ..options.table import training_table_options
from ..options.training import list_omitted_settings, training_options
from ..reading import read_for_run, read_with_progress
from ..summary import describe_run, summarise_run


def _read_speech_labels(dataset: Dataset, annotation: AnnotationOptions) -> list[str]:
    """Return each usable block's phone or word, or an empty list if no block has one."""
    is_requested = annotation != AnnotationOptions(use_label_files=annotation.use_label_files)
    if not (dataset.front_end or is_requested):
        return []
    try:
        corpus = build_corpus(dataset, annotation, print_notice)
    except InputError as error:
        if is_requested:
            raise
        print_notice(f"the map has no labels: {error}")
        return []
    names = [*corpus.label_names, ""]
    return [names[index] for index in corpus.label_indices] if corpus.has_label.any() else []


@guarded_command
@data_argument
@output_option("RUN.npz", "Save the run, or a SOM_PAK codebook (.cod).", [".npz", ".cod"])
@picture_option("Plot the map.")
@option("--start", type=InputPath(), metavar="RUN", help="Start from this run or codebook.")
@image_shape_option
@json_option
@training_table_options
@option("--sample-weight", metavar="COLUMN", panel="Tables", help="The column of row weights.")
@training_options()
@front_end_options()
@annotation_options
@checkpoint_options
def command(
    inputs: tuple[Path, ...],
    selection: ColumnSelection,
    settings: Settings,
    front_end: FrontEnd,
    annotation: AnnotationOptions,
    checkpointing: CheckpointOptions,
    out: Path | None,
    picture: Path | None,
    start: Path | None,
    sample_weight: str | None,
    image_shape: str | None,
    as_json: bool,
) -> None:
    selection = replace(selection, sample_weight=sample_weight)
    start_run = open_run(start) if start else None
    if start_run and front_end not in (FrontEnd(), start_run.front_end):
        raise InputError("--start keeps its run's front end: leave out the speech options")
    codebook_path = out if out and out.suffix.lower() == ".cod" else None
    if codebook_path:
        with prefix_errors(codebook_path):
            check_codebook_lattice(start_run.lattice if start_run else settings.resolve().geometry)
    notices: list[str] = []

    def record_notice(text: str) -> None:
        notices.append(text)
        print_notice(text)

    if start_run:
        dataset = read_for_run(start_run, inputs, selection, record_notice, annotation.name_pattern)
    else:
        dataset = read_with_progress(inputs, front_end, selection, record_notice)
    vectors = dataset.get_usable_vectors()
    tile_shape = parse_image_shape(image_shape, vectors.shape[1], bool(picture))
    labels = dataset.get_usable_labels() or _read_speech_labels(dataset, annotation)
    weights = None if dataset.sample_weights is None else dataset.sample_weights[dataset.is_usable]
    schema = dataset.schema
    if start_run and start_run.categories:  # an array of indicators has no schema of its own
        schema = Schema(dataset.columns or start_run.columns, start_run.categories)
    excluded_count = len(dataset.vectors) - len(vectors)
    if excluded_count and dataset.front_end:
        record_notice(f"left out {excluded_count:,} silent blocks of {len(dataset.vectors):,}")
    with checkpointing.open_checkpoints(out) as checkpoints:
        settings = checkpoints.inherit_settings(settings, list_omitted_settings())
        if start_run:
            settings = derive_start_settings(start_run, settings, vectors, weights)
        if codebook_path:
            resolved = resolve_for_data(settings, dataset.front_end, len(vectors))
            with prefix_errors(codebook_path):
                check_line_length(fit_scaling(resolved, vectors, schema))
        with show_progress("Training") as progress:
            run = train(
                vectors,
                settings,
                dataset.front_end,
                progress,
                print_notice,
                checkpoints,
                schema,
                weights,
            )
        for text in run.notices:
            if not text.startswith("missing values"):  # the reader has counted them
                record_notice(text)
        dialect = selection.dialect.fill_from(start_run.dialect) if start_run else selection.dialect
        run = replace(
            run,
            omitted_columns=dataset.omitted_columns,
            label=dataset.label,
            inputs=inputs,
            dialect=dialect,
        )
        if start_run:
            earlier_inputs = dict.fromkeys(start_run.inputs + start_run.protected_inputs)
            run = replace(run, protected_inputs=tuple(earlier_inputs))
        winners, quality, _ = run.map(vectors, settings.n_jobs)
        run = replace(run.record_hits(winners), notices=tuple(notices), training_winners=None)
        if labels:
            run = run.calibrate(winners, labels)
        elif dataset.labels:
            print_notice("no row has a label, so the map has none")
        if out:
            export_run(run, out)
    if picture:
        from ...reports.plots.figures import plot_overview

        save_figure(plot_overview(run, winners, inputs[0].resolve().name, tile_shape), picture)

    result = summarise_run(run, len(vectors), quality)
    result |= {"skipped": dataset.skipped_paths, "out": out}
    result["silent_blocks" if dataset.front_end else "empty_rows"] = excluded_count
    saved = f"Saved {out}" if out else "Not saved: give --out RUN.npz to keep the map"
    print_result(as_json, result, f"{describe_run(run, len(vectors), quality)}\n{saved}")
