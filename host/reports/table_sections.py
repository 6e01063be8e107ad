"""The tables of a run's report: training notices, segments and outliers."""

from collections.abc import Sequence

import numpy as np

from ..run import Run
from .elements import is_level, select_informative_elements
from .formatting import MISSING, format_number, format_weights, shorten_text
from .profiles import build_profile
from .result import Result
from .rows import MAX_CELL_LENGTH, MappedRows

_MAX_PROFILE_ELEMENTS = 60
_MAX_PROFILE_SEGMENTS = 50
_MAX_NOTICES = 50
_OUTLIER_COUNT = 20


def add_notices(result: Result, heading: str, notices: Sequence[str]) -> None:
    if notices:
        result.add_heading(heading)
        omitted_count = len(notices) - _MAX_NOTICES
        suffix = [f"and {omitted_count:,} more, which the JSON file has"] * (omitted_count > 0)
        result.add_list([*notices[:_MAX_NOTICES], *suffix])


def list_training_notices(run: Run) -> list[str]:
    """Return the run's notices. A run file of format 1 has only a count of clipped values."""
    clipped_count = int(run.stats.get("clipped_values", 0))
    return list(run.notices) or [f"clipped {clipped_count:,} values"] * (clipped_count > 0)


def _list_majority_labels(run: Run) -> list[str]:
    """Return each segment's commonest label, with its share of the segment's labelled rows."""
    assert run.labelling is not None
    segmentation, (neurons, codes, counts) = run.get_segmentation(), run.labelling.votes.T
    cells = []
    for segment in range(min(segmentation.count, _MAX_PROFILE_SEGMENTS)):
        mask = segmentation.of_neuron[neurons] == segment
        votes = np.bincount(codes[mask], counts[mask], minlength=1)
        label = shorten_text(str(run.labelling.classes[votes.argmax()]), MAX_CELL_LENGTH)
        cells.append(f"{label} ({votes.max() / votes.sum():.0%})" if mask.any() else MISSING)
    return cells


def add_segment_table(result: Result, run: Run, rows: MappedRows | None, is_stored: bool) -> None:
    """Add the profile, with a column for each segment."""
    profile = build_profile(run, rows.vectors, rows.winners) if rows else build_profile(run)
    names = run.element_names
    size_count = len(profile.columns) - len(names)
    elements = select_informative_elements(run, _MAX_PROFILE_ELEMENTS).tolist()
    profile = profile.iloc[:, [*range(size_count), *(size_count + i for i in elements)]]
    result.values["segments"] = profile.reset_index().to_dict("records")
    shown = profile.iloc[:_MAX_PROFILE_SEGMENTS]
    table: list[list[object]] = [
        [name, *(map("{:.1%}".format, values) if name == "share" else values.tolist())]
        for name, values in shown.iloc[:, :size_count].items()
    ]
    if run.labelling and len(run.labelling.votes):
        table.append([f"commonest {run.label or 'label'}", *_list_majority_labels(run)])
    for element, means in zip(elements, shown.iloc[:, size_count:].to_numpy().T, strict=True):
        table.append([names[element], *format_weights(means, is_level(run, element))])
    caption = "Each column's mean in the data's units, and each level's share of the rows."
    if not rows:
        caption += " Without data, these are estimated from the neurons."
    if len(elements) < len(names):
        caption += f" These are the {len(elements)} most informative of {len(names):,} elements."
    if len(shown) < len(profile):
        caption += f" The JSON file has all {len(profile):,} segments."
    result.add_heading("Segments")
    if not is_stored:
        result.add_text(
            f"The run has no segments, so this page uses the suggested count, {len(profile)}. "
            "The segment command sets another count, and names them."
        )
    result.add_table(["segment", *shown.index], table, caption)


def add_outlier_table(result: Result, rows: MappedRows) -> None:
    """Add the rows farthest from their winners, each with the column that differs most."""
    run, distances = rows.run, rows.distances
    worst = np.argsort(-distances, kind="stable")[:_OUTLIER_COUNT]
    vectors, winners, centres = rows.vectors[worst], rows.winners[worst], run.centres
    elements = np.nanargmax(np.abs(run.compute_residuals(vectors, winners)), axis=1)
    extremes = np.array([centres.min(axis=0), centres.max(axis=0)])  # they set the digit count
    header, *origins = rows.format_origins(worst)
    table, result.values["outliers"] = [], []
    for origin, vector, winner, distance, element in zip(
        origins, vectors, winners.tolist(), distances[worst], elements, strict=True
    ):
        column = rows.get_column_name(element)
        expected = rows.format_cell(centres[winner], element)
        if not is_level(run, element):
            expected = format_weights(np.append(extremes[:, element], centres[winner, element]))[-1]
        cells = [column, rows.format_cell(vector, element), expected]
        table.append([*origin, *cells, format_number(distance), str(winner)])
        record = {"neuron": winner, "distance": distance, "column": column}
        result.values["outliers"].append({"row": dict(zip(header, origin, strict=True)), **record})
    result.add_heading("Outliers")
    result.add_table(
        [*header, "differs most in", "value", "neuron's value", "distance", "neuron"],
        table,
        "The rows farthest from their winners, in standard deviations and without clipping. "
        f"The median distance is {format_number(float(np.median(distances)))}.",
        label_columns=range(len(header) + 1),
        name="outliers",
    )
