"""The training data of sweeps: users' files, and three built-in data sets."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from neuralrack._util.arrays import Floats
from neuralrack._util.progress import Notice
from neuralrack.errors import validate_choice
from neuralrack.machine.job import Vectors
from neuralrack.speech.bundled import VOICES, phrase_recording
from neuralrack.speech.frontend import FrontEnd

from ..io.columns import ColumnSelection
from ..io.datasets import read_inputs
from ..run import get_data_defaults
from ..settings.schema import Schema

# The synthetic sets have margins, so a weight of 0 or 255 is outside the data.
SQUARE_LOW, SQUARE_HIGH = 32, 223
RING_CENTRE, RING_RADIUS, RING_DEVIATION = 128.0, 75.0, 8.0
_SYNTHETIC_ROW_COUNT = 2000


@dataclass(frozen=True, eq=False)
class Source:
    """A named set of training vectors.

    Parameters
    ----------
    name : str
        The value of the results' `data` column.
    table : ndarray of shape (rows, order)
        The vectors. NaN is a missing value.
    scaling : str, default="columns"
        The scaling of cases that set none.
    in_bytes : bool, default=False
        The values are from 0 to 255, and are not scaled unless a case sets a scaling.
    default_preset : str, default="paper"
        The preset of cases that set none.
    schema : Schema, optional
        The columns' names, and the categories whose indicators `table` holds.
    """

    name: str
    table: Floats
    scaling: str = "columns"
    in_bytes: bool = False
    default_preset: str = "paper"
    schema: Schema = field(default_factory=Schema)

    @cached_property
    def vectors(self) -> Vectors:
        """The table as bytes. It must be `in_bytes`."""
        present = ~np.isnan(self.table)
        return Vectors(
            np.nan_to_num(self.table).astype(np.uint8), None if present.all() else present
        )

    @cached_property
    def digest(self) -> str:
        description = repr((self.table.shape, self.table.dtype, self.scaling, self.in_bytes))
        description += repr(self.schema)
        return hashlib.sha256(description.encode() + self.table.tobytes()).hexdigest()


def _draw_uniform(column_count: int) -> Floats:
    # NumPy guarantees a stable stream only for the raw output.
    words = np.random.PCG64(1984).random_raw((_SYNTHETIC_ROW_COUNT, column_count))
    return (words >> np.uint64(11)) / 2.0**53


def square() -> Source:
    """Generate the data set `builtin:square`.

    Returns
    -------
    Source
        2,000 synthetic 2-D points, uniform over the byte values from 32 to 223.
    """
    offsets = _draw_uniform(2) * (SQUARE_HIGH + 1 - SQUARE_LOW)
    return Source("square", np.floor(SQUARE_LOW + offsets), in_bytes=True)


def ring() -> Source:
    """Generate the paper's figure 5: synthetic points, uniform in angle and Gaussian in radius."""
    angle, magnitude, phase = _draw_uniform(3).T
    normal = np.sqrt(-2 * np.log1p(-magnitude)) * np.cos(2 * np.pi * phase)
    points = (RING_RADIUS + RING_DEVIATION * normal) * np.exp(2j * np.pi * angle)
    table = np.rint(RING_CENTRE + np.column_stack([points.real, points.imag]))
    return Source("ring", table, in_bytes=True)


def read_source(
    name: str,
    paths: Sequence[Path],
    front_end: FrontEnd,
    notice: Notice,
    selection: ColumnSelection | None = None,
) -> Source:
    dataset = read_inputs(paths, front_end, notice, None, selection)
    preset, scaling = get_data_defaults(dataset.front_end)
    return Source(name, dataset.get_usable_vectors(), scaling, False, preset, dataset.schema)


def read_speech_source(front_end: FrontEnd) -> Source:
    """Read the paper's phrase in each of the bundled synthetic voices."""
    recordings = [phrase_recording(voice) for voice in VOICES]
    return read_source("speech", recordings, front_end, lambda text: None)


_BUILT_IN: dict[str, Callable[[FrontEnd], Source]] = {
    "builtin:square": lambda front_end: square(),
    "builtin:ring": lambda front_end: ring(),
    "builtin:speech": read_speech_source,
}


def load_source(
    names: Sequence[str],
    directory: Path,
    front_end: FrontEnd,
    selection: ColumnSelection,
    notice: Notice,
) -> Source:
    """Load one built-in data set, or files and directories relative to `directory`."""
    name = " ".join(names)
    if name.startswith("builtin:"):
        validate_choice("built-in data", name, _BUILT_IN)
        return _BUILT_IN[name](front_end)
    paths = [directory / Path(path).expanduser() for path in names]
    return read_source(name, paths, front_end, notice, selection)
