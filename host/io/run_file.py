"""Saves and loads run files. docs/files.md describes the format."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuralrack import InputError, limits
from neuralrack._util.archive import Arrays, read_archive, write_archive
from neuralrack._util.files import check_output, prefix_errors
from neuralrack._util.output_guard import protect_inputs
from neuralrack.analysis.labelling import UNLABELLED, Labelling
from neuralrack.analysis.segmentation import Segmentation
from neuralrack.engines.floating.engine import FLOAT_WEIGHTS, check_float_weights
from neuralrack.errors import validate_float
from neuralrack.scaling import Scaling
from neuralrack.speech.frontend import FrontEnd
from neuralrack.transforms import Transform

from ..run import Run
from ..settings import Settings
from ..settings.dialect import Dialect
from ..settings.schema import Schema
from .codebook import read_codebook, write_codebook
from .exports import write_weights
from .input_paths import format_inputs, resolve_inputs
from .text_files import get_format_suffix

VERSION = 2
_LABELLING_FIELDS = {"labels": "of_neuron", "hits": "hits", "agreeing": "agreeing"}


def save_run(run: Run, path: Path | str) -> None:
    settings, init = run.settings.to_record()
    record = {
        "settings": settings,
        "front_end": run.front_end and asdict(run.front_end),
        "columns": run.columns,
        "label": run.label,
        "inputs": format_inputs(run.inputs, path),
        "table_options": asdict(run.dialect),
        "force_byte_search": run.force_byte_search,
        "stats": run.stats,
        "protected_inputs": format_inputs(run.protected_inputs, path),
        "categories": run.categories,
        "omitted_columns": run.omitted_columns,
        "transforms": run.scaling.transform and run.scaling.transform.functions,
        "notices": run.notices,
        "segment_names": run.segmentation and run.segmentation.names,
    }
    arrays = {"weights": run.weights, "low": run.scaling.low, "high": run.scaling.high, **init}
    if run.scaling.deviations is not None:
        arrays["deviations"] = run.scaling.deviations
    if run.guards is not None:
        arrays["guards"] = run.guards
    if run.float_centres is not None:
        arrays["float_centres"] = run.float_centres
    if (hits := run.get_hits()) is not None:
        arrays["training_hits"] = hits
    if run.segmentation:
        arrays["segments"] = run.segmentation.of_neuron
    if run.float_weights is not None:
        arrays[FLOAT_WEIGHTS] = run.float_weights
    if run.labelling:
        if run.labelling.classes.dtype.kind not in "biufU":
            raise InputError("only labels that are numbers or text can be saved")
        arrays["classes"] = run.labelling.classes
        if len(run.labelling.votes):
            arrays["votes"] = run.labelling.votes
        if len(run.labelling.other_labels):
            arrays["other_labels"] = run.labelling.other_labels
        arrays |= {name: getattr(run.labelling, field) for name, field in _LABELLING_FIELDS.items()}
    write_archive(path, "run", VERSION, record, arrays)


def _load_array(arrays: Arrays, name: str, dtype: type, shape: tuple[int, ...]) -> NDArray[Any]:
    array = arrays[name]
    if array.dtype != dtype or array.shape != shape:
        raise ValueError(
            f"{name}: expected {np.dtype(dtype)} {shape}, got {array.dtype} {array.shape}"
        )
    return array


def _load_labelling(arrays: Arrays, neurons: int) -> Labelling:
    parts = {
        f: _load_array(arrays, name, np.int64, (neurons,)) for name, f in _LABELLING_FIELDS.items()
    }
    for name, width in (("other_labels", 2), ("votes", 3)):
        if name in arrays:
            parts[name] = _load_array(arrays, name, np.int64, (len(arrays[name]), width))
    labelling = Labelling(arrays["classes"], **parts)
    classes, codes, others = labelling.classes, labelling.of_neuron, labelling.other_labels
    min_code = UNLABELLED if classes.dtype.kind == "U" else 0
    if not (
        classes.ndim == 1
        and min_code <= codes.min()
        and 0 <= codes.max() < len(classes)
        and ((others >= 0) & (others < (neurons, len(classes)))).all()
        and (
            (labelling.votes >= (0, 0, 1)) & (labelling.votes < (neurons, len(classes), np.inf))
        ).all()
        and labelling.hits.sum() > 0
    ):
        raise ValueError("its labels are not valid indices into its classes, or have no hits")
    return labelling


def _load_hits(arrays: Arrays, neurons: int) -> NDArray[Any] | None:
    if "training_hits" not in arrays:
        return None
    hits = _load_array(arrays, "training_hits", np.int64, (neurons,))
    if hits.min() < 0 or not 0 < hits.sum(dtype=np.float64) <= limits.PASSES:
        raise ValueError("training_hits: expected non-negative counts with a positive sum")
    return hits


def _load_segmentation(arrays: Arrays, names: Any, neurons: int) -> Segmentation | None:
    if "segments" not in arrays:
        return None
    segmentation = Segmentation(_load_array(arrays, "segments", np.int64, (neurons,)))
    return segmentation.rename(names) if names else segmentation


def load_run(path: Path | str) -> Run:
    with read_archive(path, "run", VERSION) as (record, arrays):
        settings = Settings.from_record(record["settings"], arrays).resolve()
        front_end = None if record["front_end"] is None else FrontEnd(**record["front_end"])
        low, high = (arrays[name].astype(np.float64) for name in ("low", "high"))
        deviations = arrays["deviations"].astype(np.float64) if "deviations" in arrays else None
        scaling = Scaling(low, high, deviations)
        size = neurons, order = settings.geometry.neuron_count, len(scaling.low)
        schema = Schema.from_record(record["columns"], record.get("categories", {}), order)
        if front_end and front_end.order not in (None, order):
            raise ValueError(f"its front end's bands differ from its order, {order}")
        if functions := record.get("transforms"):
            element_names = schema.element_names or tuple(map(str, range(order)))
            transform = Transform(tuple(functions), settings.normalise_rows, element_names)
            scaling = replace(scaling, transform=transform)
        for name, value in record["stats"].items():
            validate_float(name, value, 0, np.inf)
        float_centres = None
        if "float_centres" in arrays:
            float_centres = _load_array(arrays, "float_centres", np.float64, size)
            if not (np.abs(float_centres) <= limits.VALUE).all():
                raise ValueError("float_centres: expected finite values")
        image = {FLOAT_WEIGHTS: arrays[FLOAT_WEIGHTS]} if settings.is_float else None
        if image:
            check_float_weights(image[FLOAT_WEIGHTS], size)
        return Run(
            _load_array(arrays, "weights", np.uint8, (*settings.shape, order)),
            scaling,
            settings,
            record["stats"],
            front_end,
            schema.columns,
            _load_labelling(arrays, neurons) if "classes" in arrays else None,
            _load_array(arrays, "guards", np.uint8, size) if "guards" in arrays else None,
            None if record["label"] is None else str(record["label"]),
            resolve_inputs(record["inputs"], path),
            dialect=Dialect(**record.get("table_options", {})),
            image=image,
            float_centres=float_centres,
            force_byte_search=bool(record.get("force_byte_search", True)),
            protected_inputs=resolve_inputs(record.get("protected_inputs", ()), path),
            notices=tuple(map(str, record.get("notices", ()))),
            categories=schema.categories,
            omitted_columns=tuple(map(str, record.get("omitted_columns", ()))),
            hits=_load_hits(arrays, neurons),
            segmentation=_load_segmentation(arrays, record.get("segment_names"), neurons),
        )


_WRITERS = {".npz": save_run, ".cod": write_codebook, ".csv": write_weights}
EXPORT_SUFFIXES = tuple(_WRITERS)


def export_run(run: Run, path: Path) -> None:
    """Write a run file, a codebook or a CSV file, according to the suffix of `path`."""
    check_output(path, EXPORT_SUFFIXES)
    _WRITERS[path.suffix.lower()](run, path)


def open_run(path: Path) -> Run:
    """Load a run file or a SOM_PAK codebook, and protect its training data from outputs."""
    if get_format_suffix(path) != ".cod":
        run = load_run(path)
    else:
        with prefix_errors(path):
            run = read_codebook(path)
    protect_inputs(run.inputs + run.protected_inputs)
    return run
