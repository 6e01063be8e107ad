"""The data that templates/explorer.js draws. Its size has a bound, whatever the number of rows."""

import base64
from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps
from matplotlib import colormaps
from matplotlib.colors import to_hex

from neuralrack._util.arrays import Floats, Indices
from neuralrack.analysis.labelling import Labelling

from ..run import Run
from .elements import is_level, select_informative_elements
from .formatting import format_number, format_weights, shorten_text
from .images import ImageShape, reshape_to_images
from .plots.lattice import compute_boundaries, compute_corners, compute_plane_positions
from .plots.maps import compute_u_matrix
from .plots.scales import (
    ColourScale,
    create_class_colours,
    create_element_scale,
    create_linear_scale,
)
from .profiles import compute_group_means
from .result import Values
from .rows import MAX_CELL_LENGTH, MappedRows
from .statistics import rank_by_count

MAX_NEURONS = 16_384
_MAX_ELEMENTS = 64
_MAX_CLASSES = 12  # that have a colouring, and that are listed for one neuron
_MAX_ROW_ELEMENTS = 32
_MAX_ROWS_PER_NEURON = 200
# Each of these bounds a part of the page.
_MAX_WEIGHT_COUNT = 120_000
_MAX_SHARE_COUNT = 40_000
_MAX_ROW_BYTES = 2_000_000
_MAX_IMAGE_BYTES = 600_000
_MAX_CLASS_NAMES = 2000
_ROW_BATCH_SIZE = 500
_MISSING_SHADE = 255  # shades 0 to 254 index a colour ramp


def _encode_bytes(values: Any) -> str:
    return base64.b64encode(np.asarray(values).astype(np.uint8).tobytes()).decode()


def _shorten_names(names: Any) -> list[str]:
    return [shorten_text(str(name), MAX_CELL_LENGTH) for name in names]


def _build_numeric_layer(
    name: str, values: Floats, scale: ColourScale, ramp: str = "viridis"
) -> Values:
    fractions = np.ma.filled(scale.norm(np.ma.masked_invalid(values)), np.nan).clip(0, 1)
    shades = np.nan_to_num(np.rint(fractions * (_MISSING_SHADE - 1)), nan=_MISSING_SHADE)
    ticks = list(
        zip(np.asarray(scale.norm(scale.ticks)).round(3).tolist(), scale.labels, strict=True)
    )
    return {"name": name, "ramp": ramp, "shades": _encode_bytes(shades), "ticks": ticks}


def _build_class_layer(name: str, names: Sequence[str], codes: Indices) -> Values:
    colours = list(map(to_hex, create_class_colours(len(names))[: len(names)]))
    return {"name": name, "names": names, "colours": colours, "codes": codes.tolist()}


def _build_element_layers(run: Run, hits: Indices | None) -> list[Values]:
    max_count = min(_MAX_WEIGHT_COUNT // run.lattice.neuron_count, _MAX_ELEMENTS)
    centres, names, layers = run.centres, run.element_names, []
    for element in select_informative_elements(run, max_count).tolist():
        values, name = centres[:, element], shorten_text(names[element], MAX_CELL_LENGTH)
        layer = _build_numeric_layer(name, values, create_element_scale(run, element, values))
        mean = np.average(values, weights=hits)
        *texts, mean_text = format_weights(np.append(values, mean), is_level(run, element))
        layers.append(layer | {"texts": texts, "mean": mean_text})
    return layers


def _build_labels(labelling: Labelling, name: str) -> tuple[Values, list[Values]]:
    """Return each neuron's commonest classes, and the colourings by label and by class share."""
    neuron_count, class_count = len(labelling.hits), len(labelling.classes)
    neurons, codes, counts = labelling.votes.T
    sizes = np.bincount(codes, counts, class_count).astype(np.int64)
    # A column of identifiers has a class for each row. The rarest then share one name.
    named = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_CLASS_NAMES])
    names = _shorten_names(labelling.classes[named]) + ["(a rare label)"] * (
        len(named) < class_count
    )
    indices = np.full(class_count + 1, len(named))
    indices[named], indices[-1] = np.arange(len(named)), -1  # the last is for UNLABELLED
    layers = [_build_class_layer(name, names, indices[labelling.of_neuron])]
    max_count = min(_MAX_SHARE_COUNT // neuron_count, _MAX_CLASSES)
    totals = np.where(labelling.hits > 0, labelling.hits, np.nan)
    for code in rank_by_count(sizes)[:max_count]:
        shares = np.bincount(neurons, counts * (codes == code), neuron_count) / totals
        scale = create_linear_scale([0, 1], is_share=True)
        layers.append(_build_numeric_layer(f"Share of {names[indices[code]]}", shares, scale))
    votes: list[list[tuple[int, int]]] = [[] for _ in range(neuron_count)]
    order = np.lexsort((-counts, neurons))
    ranks = np.arange(len(order)) - np.searchsorted(neurons[order], neurons[order])
    for neuron, code, count in labelling.votes[order[ranks < max_count]].tolist():
        votes[neuron].append((int(indices[code]), count))
    overall = (sizes[named] / max(int(sizes.sum()), 1)).round(7).tolist()
    return {"votes": votes, "totals": labelling.hits.tolist(), "overall": overall}, layers


def _build_rows(rows: MappedRows) -> Values:
    """List each neuron's nearest rows, until they fill `_MAX_ROW_BYTES`."""
    neuron_count = rows.run.lattice.neuron_count
    # Fewer columns on a large map leave room for a row of each neuron.
    column_count = np.clip(_MAX_ROW_BYTES // (12 * neuron_count) - 3, 1, _MAX_ROW_ELEMENTS)
    elements = select_informative_elements(rows.run, int(column_count)).tolist()
    columns = {rows.get_column_name(element): element for element in elements}
    hits = np.bincount(rows.winners)
    selected = rows.select_nearest(int(np.minimum(hits, _MAX_ROWS_PER_NEURON).sum()))
    of_neuron: list[list[list[str]]] = [[] for _ in range(neuron_count)]
    byte_count = 0
    for batch in np.split(selected, range(_ROW_BATCH_SIZE, len(selected), _ROW_BATCH_SIZE)):
        header, *origins = rows.format_origins(batch)
        for row, cells in zip(batch, origins, strict=True):
            cells.append(format_number(rows.distances[row]))
            cells += [rows.format_cell(rows.vectors[row], index) for index in columns.values()]
            if (byte_count := byte_count + len(htmlsafe_json_dumps(cells))) <= _MAX_ROW_BYTES:
                of_neuron[rows.winners[row]].append(cells)
        if byte_count > _MAX_ROW_BYTES:
            break
    return {"header": [*header, "distance", *_shorten_names(columns)], "ofNeuron": of_neuron}


def _build_images(run: Run, image_shape: ImageShape) -> Values:
    images = reshape_to_images(run.centres, image_shape)
    step = ceil((images.size / _MAX_IMAGE_BYTES) ** 0.5)
    while images[:, ::step, ::step].size > _MAX_IMAGE_BYTES:
        step += 1
    images = images[:, ::step, ::step]
    levels = np.rint(255 * (images - images.min()) / (np.ptp(images) or 1))
    return {"shape": images.shape[1:], "pixels": _encode_bytes(levels)}


def build_explorer_data(
    run: Run, rows: MappedRows | None, image_shape: ImageShape | None = None
) -> Values:
    """Return the JSON values for a map of at most `MAX_NEURONS` neurons."""
    lattice, neuron_count = run.lattice, run.lattice.neuron_count
    hits = np.bincount(rows.winners, minlength=neuron_count) if rows else run.get_hits()
    positions = compute_plane_positions(lattice)
    data: Values = {
        "shape": lattice.shape,
        "order": run.weights.shape[-1],
        "positions": positions.round(2).tolist(),
        "corners": (compute_corners(lattice)[0] - positions[0]).round(3).tolist(),
        "ramps": {
            name: list(map(to_hex, colormaps[name](np.linspace(0, 1, _MISSING_SHADE))))
            for name in ("viridis", "gray")
        },
        "elements": _build_element_layers(run, hits),
    }
    views: list[Values] = []
    if segmentation := run.segmentation:
        names = _shorten_names(segmentation.labels)
        data["segmentView"] = len(views)
        views.append(_build_class_layer("Segment", names, segmentation.of_neuron))
        edges = compute_boundaries(lattice, segmentation.of_neuron)
        data["boundaries"] = edges.reshape(-1, 4).round(2).tolist()
    if run.labelling:
        name = shorten_text(run.label or "Label", MAX_CELL_LENGTH)
        data["labelView"] = len(views)
        data["labels"], layers = _build_labels(run.labelling, name)
        views += layers
    distances, unit = compute_u_matrix(run)
    scale = create_linear_scale(distances)
    views.append(_build_numeric_layer(f"U-matrix, {unit}", distances.ravel(), scale, "gray"))
    if hits is not None:
        data["hits"] = hits.tolist()
        scale = create_linear_scale(hits, is_count=True)
        views.append(_build_numeric_layer("Rows won", np.where(hits > 0, hits, np.nan), scale))
    if rows:
        data["rows"] = _build_rows(rows)
        means = compute_group_means(rows.distances[:, None], rows.winners, neuron_count).ravel()
        views.append(_build_numeric_layer("Rows' mean distance", means, create_linear_scale(means)))
    if image_shape:
        data["images"] = _build_images(run, image_shape)
    return data | {"views": views}
