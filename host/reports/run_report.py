"""The body of the page that `report` writes."""

from collections.abc import Sequence
from dataclasses import replace

from neuralrack._util.progress import Progress
from neuralrack.analysis.segmentation import suggest_count

from ..io.corpus import Corpus
from ..run import Run
from .explorer import MAX_NEURONS, build_explorer_data
from .images import ImageShape
from .map_sections import add_map_sections, calibrate_on_corpus
from .purity import describe_purity
from .result import Result
from .rows import MappedRows
from .table_sections import add_notices, add_outlier_table, add_segment_table, list_training_notices


def _add_suggested_segments(run: Run, rows: MappedRows | None) -> Run:
    """Return `run` with the segments that the `segment` command would suggest."""
    if rows and run.hits is None:
        run = run.record_hits(rows.winners)
    segmenter = run.create_segmenter()
    count = suggest_count(segmenter.compute_silhouettes())
    return replace(run, segmentation=segmenter.segment_neurons(count))


def add_run_report(
    result: Result,
    run: Run,
    rows: MappedRows | None,
    corpus: Corpus | None = None,
    input_notices: Sequence[str] = (),
    image_shape: ImageShape | None = None,
    progress: Progress | None = None,
    retrain: bool = True,
) -> None:
    """Add every section that the run and the data allow, with its JSON values."""
    if corpus:
        run = calibrate_on_corpus(run, corpus, run.winners(corpus.vectors))
    has_stored_segments = run.segmentation is not None
    if not (has_stored_segments or run.front_end):
        run = _add_suggested_segments(run, rows)
    if run.labelling:
        result.add_text(describe_purity(run.labelling))
    notices = list_training_notices(run)
    result.values |= {"training_notices": notices, "input_notices": input_notices}
    add_notices(result, "Notices from training", notices)
    add_notices(result, "Notices about this input", input_notices)

    result.add_heading("Explore the map")
    if run.lattice.neuron_count <= MAX_NEURONS:
        result.add_explorer(build_explorer_data(run, rows, image_shape))
    else:
        result.add_text(f"A map of over {MAX_NEURONS:,} neurons has only the pictures below.")
    if run.segmentation:
        add_segment_table(result, run, rows, has_stored_segments)
    if rows:
        add_outlier_table(result, rows)
    data = corpus or (rows.vectors if rows else None)
    result.values |= add_map_sections(result, run, data, progress, image_shape, retrain)
