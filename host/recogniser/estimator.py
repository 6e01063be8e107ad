"""`Recogniser`, the public class."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from copy import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from neuralrack import InputError
from neuralrack._util.blas import limit_blas_threads
from neuralrack._util.files import prefix_errors
from neuralrack._util.progress import Progress
from neuralrack.errors import validate_choice
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.labels import Labels

from ..io.columns import ColumnSelection
from ..run import Run
from ..settings import Settings
from .acoustics import Utterance, group_indices
from .answers import Answer
from .defaults import DECODERS, SHAPE, UNITS, make_front_end
from .model_file import Model, load_model, save_model
from .phones import PhoneDecoder
from .reader import Source, UtteranceReader
from .words import WordDecoder

type ErrorHandler = Callable[[int, InputError], None]

# These bound the memory: for a speaker's adaptation sample, and for a batch.
_BATCH_RECORDINGS, _BATCH_FRAMES = 200, 20_000


def _raise_error(index: int, error: InputError) -> None:
    raise error


def _list_per_recording(name: str, values: Iterable[Any], count: int | None = None) -> list[Any]:
    if isinstance(values, str | PathLike):
        raise InputError(f"{name} must be a list with one item per recording, not {values!r}")
    items = list(values)
    if count not in (None, len(items)):
        raise InputError(f"{name} has {len(items):,} items, and recordings has {count:,}")
    return items


def _iter_batches(
    read_utterance: Callable[[int], Utterance], indices: Iterable[int], on_error: ErrorHandler
) -> Iterator[dict[int, Utterance]]:
    batch: dict[int, Utterance] = {}
    frame_count = 0
    for index in indices:
        try:
            batch[index] = read_utterance(index)
        except InputError as error:
            on_error(index, error)
            continue
        frame_count += len(batch[index].blocks)
        if len(batch) == _BATCH_RECORDINGS or frame_count >= _BATCH_FRAMES:
            yield batch
            batch, frame_count = {}, 0
    if batch:
        yield batch


class Recogniser:
    """A recogniser of isolated words or of phones, whose acoustic model is a map on the rack.

    A recording is the path of an audio file, or a 1-D array of samples at the front end's rate.
    With ``FrontEnd(features="file")`` it is the path of a table, or an array (frames, order).

    Parameters
    ----------
    unit : {"word", "phone"}, default="word"
        Whether a recording holds one word, or is divided into phones.
    front_end : FrontEnd, optional
        The default is 13 MFCCs of 32 ms every 16 ms, normalised by speaker, at 8 kHz for words and
        16 kHz for phones.
    settings : Settings, optional
        The map's training. The default is 32x32, with the "accurate" preset.
    decoder : {"viterbi", "network"}, default="viterbi"
        For phones, a hidden Markov model or the time-spread Boltzmann network.
    selection : ColumnSelection, optional
        The columns and the dialect of feature tables. The default is every numeric column but
        identifiers. A saved model keeps the names of its columns, and not this selection.

    Attributes
    ----------
    classes_ : list of str
        The words or phones.
    run_ : Run
        The map, of normalised vectors.

    Examples
    --------
    >>> from neuralrack.speech.bundled import RECORDINGS
    >>> paths = sorted(RECORDINGS.glob("*/digits/*.flac"))
    >>> recogniser = Recogniser(settings=Settings(shape=(12, 12), passes=5000))
    >>> recogniser.fit(paths, [path.stem for path in paths]).predict(paths[:1])
    ['eight']
    """

    def __init__(
        self,
        unit: str = "word",
        front_end: FrontEnd | None = None,
        settings: Settings | None = None,
        decoder: str = "viterbi",
        selection: ColumnSelection | None = None,
    ) -> None:
        validate_choice("unit", unit, UNITS)
        validate_choice(f"the decoder of {unit}s", decoder, DECODERS[unit])
        self.unit, self.decoder = unit, decoder
        self.front_end = front_end or make_front_end(UNITS[unit])
        self.settings = settings or Settings(shape=SHAPE)
        self.selection = selection or ColumnSelection()
        self._model: Model | None = None

    def _get_model(self) -> Model:
        if self._model is None:
            raise InputError("the recogniser is not trained: call fit or load first")
        return self._model

    @property
    def classes_(self) -> list[str]:
        return self._get_model().labels

    @property
    def run_(self) -> Run:
        return self._get_model().run

    @limit_blas_threads()
    def fit(
        self,
        recordings: Iterable[Source],
        labels: Iterable[str] | Iterable[Labels],
        speakers: Iterable[Hashable] | None = None,
        progress: Progress | None = None,
        on_error: ErrorHandler = _raise_error,
    ) -> Self:
        """Train the map, and then the models of the words or phones.

        Parameters
        ----------
        recordings : iterable of path-like or ndarray
        labels : iterable of str, or of Labels
            Each recording's word, or its phones as `read_labels` returns them.
        speakers : iterable of hashable, optional
            Each recording's speaker. By default there is one speaker.
        progress : callable, optional
            Called with the work done and its total, in each stage.
        on_error : callable, optional
            Called with the index and the `InputError` of an unusable recording, which is then
            skipped. By default the error is raised.

        Returns
        -------
        self
        """
        sources = _list_per_recording("recordings", recordings)
        targets = _list_per_recording("labels", labels, len(sources))
        keys = [0] * len(sources)
        if speakers is not None:
            keys = _list_per_recording("speakers", speakers, len(sources))
        expected = str if self.unit == "word" else Labels
        for index, target in enumerate(targets):
            if not (target and isinstance(target, expected)):
                raise InputError(f"labels[{index}] must be {expected.__name__}, not {target!r:.60}")
        reader, utterances = UtteranceReader(self.front_end, self.selection), {}
        for index, source in enumerate(sources):
            try:
                utterances[index] = reader.read_example(source, index, self.unit == "word")
            except InputError as error:
                on_error(index, error)
        examples, targets = list(utterances.values()), [targets[index] for index in utterances]
        arguments = [keys[index] for index in utterances], self.front_end, self.settings, progress
        model: Any
        if self.unit == "word":
            model = WordDecoder.fit(examples, targets, *arguments)
        else:
            model = PhoneDecoder.fit(examples, targets, *arguments, self.decoder)
        self._model = replace(model, run=replace(model.run, columns=reader.selection.known_columns))
        return self

    def iter_answers(
        self,
        recordings: Iterable[Source],
        speakers: Iterable[Hashable] | None = None,
        on_error: ErrorHandler = _raise_error,
    ) -> Iterator[tuple[int, Answer]]:
        """Like `recognise`, but yield each recording's index and answer, speaker by speaker.

        The memory for audio and vectors does not depend on the number of recordings. `on_error` is
        as in `fit`.
        """
        model: Any = self._get_model()
        sources = _list_per_recording("recordings", recordings)
        groups = [list(range(len(sources)))]
        if speakers is not None:
            groups = group_indices(_list_per_recording("speakers", speakers, len(sources)))
        selection = replace(self.selection, known_columns=model.run.columns)
        reader = UtteranceReader(self.front_end, selection, model.run.weights.shape[-1])
        sample: dict[int, Utterance] = {}

        @limit_blas_threads()
        def read_utterance(index: int) -> Utterance:
            return sample.pop(index, None) or reader.read_query(sources[index], index)

        for group in groups:
            speaker = None
            if speakers is not None and len(group) > 1:
                # Shuffled, because files are often sorted by word. Errors are handled below.
                shuffled = np.random.default_rng(0).permutation(group).tolist()
                sample |= next(_iter_batches(read_utterance, shuffled, lambda *_: None), {})
                with limit_blas_threads():
                    speaker = model.adapt(list(sample.values()))
            search_count = speaker.search_count if speaker else 0
            for batch in _iter_batches(read_utterance, group, on_error):
                with limit_blas_threads():
                    first, *others = model.recognise(list(batch.values()), speaker)
                first = first._replace(search_count=first.search_count + search_count)
                search_count = 0
                yield from zip(batch, [first, *others], strict=True)

    def recognise(
        self, recordings: Iterable[Source], speakers: Iterable[Hashable] | None = None
    ) -> list[Answer]:
        """Recognise each recording.

        Parameters
        ----------
        recordings : iterable of path-like or ndarray
        speakers : iterable of hashable, optional
            Each recording's speaker. The recogniser adapts to each speaker's recordings, without
            their labels. By default every recording is recognised alone.

        Returns
        -------
        list of Answer
        """
        answers = dict(self.iter_answers(recordings, speakers))
        return [answers[index] for index in range(len(answers))]

    def predict(
        self, recordings: Iterable[Source], speakers: Iterable[Hashable] | None = None
    ) -> list[str | None]:
        """Return the `label` of each answer of `recognise`: None for a rejected recording."""
        return [answer.label for answer in self.recognise(recordings, speakers)]

    def save(self, path: Path | str) -> None:
        """Write the front end, the map and the models to one .npz file."""
        save_model(self._get_model(), self.unit, self.decoder, path)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a file that `save` or ``neuralrack recogniser train`` wrote."""
        model, unit, decoder = load_model(path)
        with prefix_errors(path):
            settings = Settings.from_record(*model.run.settings.to_record())
            recogniser = cls(unit, model.front_end, settings, decoder)
        recogniser._model = model
        return recogniser
