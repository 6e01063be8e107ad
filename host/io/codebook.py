"""Reads and writes SOM_PAK codebooks (.cod). Units are in row-major order, with x fastest."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from neuralrack import InputError
from neuralrack._util.arrays import Floats
from neuralrack._util.files import prefix_errors, write_text
from neuralrack.analysis.labelling import assign_labels
from neuralrack.engines.floating.engine import FLOAT_WEIGHTS, check_float_weights, round_to_bytes
from neuralrack.machine.lattice import Lattice
from neuralrack.scaling import Scaling

from ..run import Run
from ..settings import FLOAT_ENGINE, Settings
from ..settings.dialect import Dialect
from ..settings.schema import Schema
from .input_paths import format_inputs, resolve_inputs
from .sompak import QUALIFIERS, PakFile, read_pak

_TOPOLOGIES = {"rectangular": "rect", "hexagonal": "hexa"}
_VERSION = 2  # of the metadata: one JSON object, split over "#neuralrack VERSION" comments
_METADATA_LINE = re.compile(r"#neuralrack +(\d{1,9}) +(.*)")
_METADATA_LINE_CHARS = 900
_MAX_LINE_BYTES = 9_999  # SOM_PAK's buffer of ABS_STR_LNG bytes also holds a terminator
_MAX_FLOAT_CHARS = 25  # a float's repr, and a space
_MARGIN = 0.15  # of the span, on each side: data extend beyond the units that represent them


def check_codebook_lattice(lattice: Lattice) -> None:
    if lattice.kind not in _TOPOLOGIES or len(lattice.shape) > 2:
        raise InputError("SOM_PAK has only rectangular and hexagonal maps of one or two axes")


def format_token(text: object) -> str:
    """A label or a name as one token that SOM_PAK does not parse as a qualifier."""
    token = "_".join(str(text).split())
    return token.replace("=", "_", 1) if token.startswith(QUALIFIERS) else token


def _format_rounded(vectors: Floats, scaling: Scaling, extra_digits: int) -> Iterator[list[str]]:
    """With no `extra_digits`, the error is at most a quarter of a byte level."""
    steps = (scaling.high - scaling.low) / 255
    steps = np.where(steps > 0, steps, np.abs(scaling.low) * 1e-7 + 1e-300)
    decimals = (np.ceil(np.log10(2) - np.log10(steps)).astype(int) + extra_digits).tolist()
    for vector in vectors:
        yield [
            repr(x).removesuffix(".0") for x in map(round, vector.tolist(), decimals, strict=True)
        ]


def _create_length_error(order: int) -> InputError:
    return InputError(
        f"a unit of order {order:,}, with its labels, exceeds SOM_PAK's limit of "
        f"{_MAX_LINE_BYTES + 1:,} characters a line; save the map as .npz or .csv"
    )


def _reject_transform(scaling: Scaling) -> None:
    if scaling.transform:
        raise InputError("a codebook cannot hold transforms or normalised rows; save it as .npz")


def check_line_length(scaling: Scaling) -> None:
    """Reject, before training, a scaling whose widest possible unit would not fit on a line."""
    _reject_transform(scaling)
    order = len(scaling.low)
    if order * _MAX_FLOAT_CHARS <= _MAX_LINE_BYTES:
        return
    levels = scaling.to_units(np.arange(256, dtype=np.uint8)[:, None])
    columns = zip(*_format_rounded(levels, scaling, 0), strict=True)
    if sum(max(map(len, column)) + 1 for column in columns) > _MAX_LINE_BYTES:
        raise _create_length_error(order)


def _format_units(run: Run) -> list[str]:
    """One line for each unit, with as many digits as SOM_PAK's line limit allows."""
    centres = run.centres
    labels = run.labelling.list_labels() if run.labelling else [[]] * len(centres)
    exact = (list(map(repr, centre.tolist())) for centre in centres)
    rounded = (_format_rounded(centres, run.scaling, digits) for digits in range(6, -1, -1))
    for units in (exact, *rounded):
        lines = []
        for values, unit_labels in zip(units, labels, strict=True):
            lines.append(" ".join([*values, *map(format_token, unit_labels)]))
            if len(lines[-1].encode(errors="backslashreplace")) > _MAX_LINE_BYTES:
                break
        else:
            return lines
    raise _create_length_error(centres.shape[1])


def _format_comments(run: Run, path: Path | str) -> Iterator[str]:
    if run.columns:
        names = " ".join(["#n", *map(format_token, run.element_names)])
        if len(names.encode(errors="backslashreplace")) <= _MAX_LINE_BYTES:
            yield names
    metadata: dict[str, Any] = {
        "preset": run.settings.preset,
        "rule": run.settings.rule,
        "search": run.settings.search,
        "toroidal": run.settings.toroidal,
        "float_search": run.uses_float_search,
        "columns": run.columns,
        "label": run.label,
        "table_options": asdict(run.dialect),
    }
    if run.categories:
        metadata["categories"] = run.categories
    if inputs := run.inputs + run.protected_inputs:
        metadata["inputs"] = format_inputs(inputs, path)
    if run.float_centres is None:
        metadata |= {"low": run.scaling.low.tolist(), "high": run.scaling.high.tolist()}
        # A constant element has one value in the data's units, whatever its bytes are.
        if run.settings.is_float:
            metadata["engine"] = run.settings.engine
            differs = ~np.isclose(run.scaling.to_levels(run.centres), run.exact_weights)
        else:
            differs = run.scaling.to_bytes(run.centres)[0].values != run.neuron_weights
        elements = np.flatnonzero(differs.any(axis=0)).tolist()
        metadata["constant_weights"] = [(i, run.exact_weights[:, i].tolist()) for i in elements]
    if labelling := run.labelling:
        metadata |= {"hits": labelling.hits.tolist(), "agreeing": labelling.agreeing.tolist()}
    # Spaces are escaped, because one at the end of a line would be stripped.
    text = json.dumps(metadata, separators=(",", ":")).replace(" ", r"\u0020")
    for start in range(0, len(text), _METADATA_LINE_CHARS):
        yield f"#neuralrack {_VERSION} {text[start : start + _METADATA_LINE_CHARS]}"


def write_codebook(run: Run, path: Path | str) -> None:
    with prefix_errors(path):
        check_codebook_lattice(run.lattice)
        _reject_transform(run.scaling)
        units = _format_units(run)
    settings = run.settings
    row_count, column_count = (1, *settings.shape)[-2:]
    neighbourhood = "gaussian" if settings.lateral == "gaussian" else "bubble"
    topology = _TOPOLOGIES[settings.lattice]
    header = f"{len(run.scaling.low)} {topology} {column_count} {row_count} {neighbourhood}"
    write_text(path, "\n".join([header, *_format_comments(run, path), *units, ""]))


def _fit_scaling(centres: Floats) -> Scaling:
    """One span for every element, so that byte distances are proportional to SOM_PAK's."""
    low, high = centres.min(axis=0), centres.max(axis=0)
    half_span = (0.5 + _MARGIN) * ((high - low).max() or 1.0)
    return Scaling((low + high) / 2 - half_span, (low + high) / 2 + half_span)


def _build_run(file: PakFile, settings: Settings, metadata: dict[str, Any]) -> Run:
    if metadata:
        settings = replace(settings, search=metadata["search"], toroidal=metadata["toroidal"])
        settings.preset, settings.rule = metadata.get("preset", "paper"), metadata.get("rule")
    if has_scaling := "low" in metadata:
        low, high = (np.array(metadata[key], np.float64) for key in ("low", "high"))
        scaling = Scaling(low, high)
        if metadata.get("float_search"):
            settings = replace(settings, scaling="common")
    else:
        scaling = _fit_scaling(file.vectors)
    is_float = metadata.get("engine") == FLOAT_ENGINE
    vectors, clipped_count = scaling.to_bytes(file.vectors)
    weights = scaling.to_levels(file.vectors) if is_float else vectors.values
    if is_float:
        settings = replace(settings, engine=FLOAT_ENGINE)
        check_float_weights(weights, file.vectors.shape)
    elif clipped_count and has_scaling:
        raise InputError("its units have left the range in its #neuralrack comment; delete that")
    for element, values in metadata.get("constant_weights", ()):
        weights[:, element] = values
    columns = metadata.get("columns") or file.names
    schema = Schema.from_record(columns, metadata.get("categories", {}), len(scaling.low))
    labelling = assign_labels(file.labels) if any(file.labels) else None
    if labelling and "hits" in metadata:
        counts = np.array([metadata["hits"], metadata["agreeing"]], np.int64)
        hits, agreeing = counts.reshape(2, len(file.vectors))
        if hits.any():
            labelling = replace(labelling, hits=hits, agreeing=agreeing)
    return Run(
        round_to_bytes(weights).reshape(*settings.shape, -1),
        scaling,
        settings.resolve(),
        {},
        columns=schema.columns,
        categories=schema.categories,
        labelling=labelling,
        label=str(metadata["label"]) if metadata.get("label") else None,
        dialect=Dialect(**metadata.get("table_options", {})),
        image={FLOAT_WEIGHTS: weights} if is_float else None,
        float_centres=None if has_scaling else file.vectors,
    )


def read_codebook(path: Path) -> Run:
    file = read_pak(path)
    if (grid := file.grid) is None:
        raise InputError("its header gives no topology and sides, so it is data and not a map")
    if len(file.vectors) != grid.column_count * grid.row_count:
        raise InputError(
            f"it has {len(file.vectors):,} units, and its header says "
            f"{grid.column_count} by {grid.row_count}"
        )
    if (incomplete := np.isnan(file.vectors).any(axis=1)).any():
        raise InputError(f"the unit on line {file.lines[incomplete.argmax()]} has a missing value")
    lattice = next(kind for kind, topology in _TOPOLOGIES.items() if topology == grid.topology)
    shape = grid.row_count, grid.column_count
    settings = Settings(shape, lattice=lattice, lateral=grid.neighbourhood, preset="accurate")
    if not (matches := list(filter(None, map(_METADATA_LINE.fullmatch, file.comments)))):
        return _build_run(file, settings, {})
    if (version := int(matches[0][1])) > _VERSION:
        raise InputError(
            f"its #neuralrack comment is in format {version}, from a newer neuralrack; "
            f"this one reads up to format {_VERSION}"
        )
    try:
        metadata = dict(json.loads("".join(match[2] for match in matches)))
        run = _build_run(file, settings, metadata)
        # Not `run.inputs`: without the front end, a report could not read them as training did.
        run = replace(run, protected_inputs=resolve_inputs(metadata.get("inputs", ()), path))
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise InputError(f"its #neuralrack comment is damaged: {error}") from None
    if version == 1 and run.labelling:  # format 1 omitted the labels of neurons without hits
        return run.calibrate(np.arange(len(file.labels)), list(map(" ".join, file.labels)))
    return run
