"""Converts the recogniser's inputs, which are files or arrays, to utterances."""

import logging
from copy import replace
from os import PathLike
from pathlib import Path

import numpy as np

from neuralrack import InputError
from neuralrack._util.arrays import Floats
from neuralrack._util.files import prefix_errors
from neuralrack.speech.frontend import FrontEnd, SilenceError

from ..io.columns import ColumnSelection
from ..io.datasets import read_file
from ..io.vectors import find_reader
from .acoustics import Utterance, get_hop_seconds, make_utterance
from .endpoints import trim_utterance
from .words import MAX_WORD_SECONDS

type Source = str | PathLike[str] | Floats

_MAX_ORDER = 256  # the phone models' covariance has 81 times its square in elements


class UtteranceReader:
    """Reads recordings whose vectors all have the same `order` and, in tables, the same columns.

    In training, the first valid recording sets both.
    """

    def __init__(
        self, front_end: FrontEnd, selection: ColumnSelection, order: int | None = None
    ) -> None:
        if front_end.features != "file":
            selection.reject_column_options("audio")
        self.front_end, self.selection, self.order = front_end, selection, order
        self._logged_notes: set[str] = set()

    def read_query(self, source: Source, index: int) -> Utterance:
        """Read a recording to recognise. Silence gives an utterance without vectors."""
        with prefix_errors(_get_name(source, index)):
            try:
                return make_utterance(self._read_vectors(source)[0], self.front_end)
            except SilenceError as error:
                vectors = np.zeros((0, self.order or 0))
                return Utterance(vectors, np.zeros(0, np.int64), error.seconds)

    def read_example(self, source: Source, index: int, is_word: bool) -> Utterance:
        """Read a recording to train on. A word is trimmed to its endpoints."""
        with prefix_errors(_get_name(source, index)):
            vectors, columns = self._read_vectors(source)
            utterance = make_utterance(vectors, self.front_end)
            if is_word:
                utterance = trim_utterance(utterance, self.front_end)
                if len(utterance.blocks) * get_hop_seconds(self.front_end) > MAX_WORD_SECONDS:
                    raise InputError(f"a word may last at most {MAX_WORD_SECONDS} s")
            if not len(utterance.blocks):
                raise InputError("it has no vectors")
        self.order = vectors.shape[1]
        if not self.selection.known_columns:
            self.selection = replace(self.selection, known_columns=columns)
        return utterance

    def _read_vectors(self, source: Source) -> tuple[Floats, tuple[str, ...] | None]:
        """Return the vectors, and the names of their columns if `source` is a table."""
        if isinstance(source, str | PathLike):
            vectors, columns = self._read_file(Path(source))
        else:
            vectors, columns = self._convert_array(np.asarray(source)), None
        order = vectors.shape[1]
        if self.order not in (None, order) or not 0 < order <= _MAX_ORDER:
            expected = self.order or f"1 to {_MAX_ORDER}"
            raise InputError(f"expected vectors of order {expected}, got {order}")
        return vectors, columns

    def _read_file(self, path: Path) -> tuple[Floats, tuple[str, ...] | None]:
        if find_reader(path) and self.front_end.features != "file":
            raise InputError("it holds vectors, and the recogniser's front end takes audio")
        part = read_file(path, self.front_end, self.selection)
        for note in part.notes:
            if note not in self._logged_notes:  # a corpus's files usually have the same notes
                self._logged_notes.add(note)
                logging.getLogger(__name__).info("%s: %s", path, note)
        return part.vectors, part.columns

    def _convert_array(self, array: Floats) -> Floats:
        has_features = self.front_end.features == "file"
        ndim = 1 + has_features
        if array.dtype.kind not in "iuf" or array.ndim != ndim or not np.isfinite(array).all():
            raise InputError(
                f"expected a path or a {ndim}-D array of finite numbers, "
                f"got {array.dtype} {array.shape}"
            )
        return array if has_features else self.front_end.compute_vectors([array.astype(np.float32)])


def _get_name(source: Source, index: int) -> Path | str:
    return Path(source) if isinstance(source, str | PathLike) else f"recording {index}"
