"""Saves and loads a recogniser. docs/recogniser.md describes the format."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from neuralrack._util.archive import read_archive, write_archive
from neuralrack.errors import validate_float
from neuralrack.scaling import Scaling
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.normalisation import Moments

from ..run import Run
from ..settings import Settings
from .acoustics import load_floats
from .phones import PhoneDecoder
from .words import WordDecoder

type Model = WordDecoder | PhoneDecoder

_KIND, _VERSION = "recogniser", 1
_DECODERS: dict[str, type[Model]] = {"word": WordDecoder, "phone": PhoneDecoder}


def save_model(model: Model, unit: str, decoder: str, path: Path | str) -> None:
    run = model.run
    (settings, init), (record, arrays) = run.settings.to_record(), model.to_record()
    record |= {"unit": unit, "decoder": decoder, "labels": model.labels, "settings": settings}
    record |= {"front_end": asdict(model.front_end), "min_variation": model.min_variation}
    record |= {"columns": run.columns, "stats": run.stats}
    map_arrays = {"weights": run.weights, "low": run.scaling.low, "high": run.scaling.high}
    write_archive(
        path, _KIND, _VERSION, record, {**arrays, **init, **map_arrays, **model.prior._asdict()}
    )


def load_model(path: Path | str) -> tuple[Model, str, str]:
    """Return the model, its unit and the name of its decoder."""
    with read_archive(path, _KIND, _VERSION) as (record, arrays):
        settings = Settings.from_record(record["settings"], arrays).resolve()
        front_end, weights = FrontEnd(**record["front_end"]), arrays["weights"]
        order = front_end.order or weights.shape[-1]
        shape = *settings.shape, order
        if weights.dtype != np.uint8 or weights.shape != shape:
            raise ValueError(
                f"weights: expected uint8 {shape}, got {weights.dtype} {weights.shape}"
            )
        names = "low", "high", "mean", "deviation"
        low, high, mean, deviation = (load_floats(arrays, name, (order,)) for name in names)
        if deviation.min() <= 0:
            raise ValueError("deviation: expected positive values")
        columns = record["columns"] and tuple(map(str, record["columns"]))
        model = _DECODERS[record["unit"]].from_record(
            record,
            arrays,
            run=Run(weights, Scaling(low, high), settings, record["stats"], front_end, columns),
            front_end=front_end,
            labels=list(map(str, record["labels"])),
            prior=Moments(mean, deviation),
            min_variation=validate_float("min_variation", record["min_variation"], 0, 1e30),
        )
        return model, record["unit"], record["decoder"]
