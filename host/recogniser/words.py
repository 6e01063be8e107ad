"""The decoder of isolated words: normalisation, adaptation, confidence and rejection."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from neuralrack import InputError
from neuralrack._util.archive import Arrays
from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.progress import Progress
from neuralrack.errors import validate_float
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.hmm import GaussianStates
from neuralrack.speech.normalisation import Moments

from ..run import Run
from ..settings import Settings
from . import acoustics
from .acoustics import NO_MATCH, NO_SPEECH, Utterance, group_indices, load_floats
from .answers import Answer, ScoredSegment
from .endpoints import trim_utterance
from .word_models import (
    STATE_COUNT,
    adapt_word_models,
    add_slopes,
    decode_word,
    fit_word_models,
    measure_mismatch,
)

MAX_WORDS = 2000
MAX_WORD_SECONDS = 10
_FOLD_COUNT = 5
_MIN_ADAPTATION_RECORDINGS = 20  # with 10, adaptation loses as often as it gains
_SCORE_SCALES = np.geomspace(0.03, 3, 41)
_MAX_TARGET = 0.98  # keeps the confidence moderate if no held-out word is wrong
_MISMATCH_MARGIN = 1.1  # times the 99th percentile of held-out speakers
_ONE_SPEAKER_MISMATCH_MARGIN = 3.0  # held-out recordings underestimate a new speaker's mismatch
_MAX_LENGTH_RATIO = 2.5  # to the longest training word


class WordModels(NamedTuple):
    """The models for one kind of normalisation, calibrated on held-out words."""

    states: GaussianStates
    score_scale: float  # converts scores to log probabilities
    max_mismatch: float


class Speaker(NamedTuple):
    moments: Moments
    models: WordModels
    search_count: int  # spent on the adaptation


def _has_variety(words: Sequence[int], word_count: int) -> bool:
    """Whether the moments of these words describe their speaker, rather than a few words."""
    shares = np.unique_counts(words).counts / max(len(words), 1)
    perplexity = np.exp(-np.sum(shares * np.log(shares)))
    return bool(perplexity >= (1 + min(word_count, 10)) / 2)


def _normalise_alone(vectors: Floats, prior: Moments, front_end: FrontEnd) -> Floats:
    if front_end.normalise == "recording":
        return Moments.measure([vectors]).standardise(vectors)
    return acoustics.estimate_moments([vectors], prior, front_end).standardise(vectors)


def _quantise(run: Run, parts: Sequence[Floats]) -> list[Floats]:
    centres = run.centres
    return [add_slopes(centres[winners]) for winners in acoustics.find_winners(run, parts)]


def _compute_posteriors(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def _iter_folds(words: Indices, speakers: Indices) -> Iterator[Indices]:
    """Yield held-out indices: whole speakers, or else a part of every word's recordings."""
    ranks = np.argsort(words, kind="stable").argsort()
    folds = (speakers if speakers.any() else ranks) % _FOLD_COUNT
    for fold in np.unique(folds):
        yield np.flatnonzero((folds == fold) & np.isin(words, words[folds != fold]))


def _fit_models(
    run: Run, parts: list[Floats], words: Indices, speakers: Indices, word_count: int, adapt: bool
) -> WordModels:
    """Fit to normalised `parts`, and calibrate the confidence and rejection by cross-validation."""
    features, scores, truths, mismatches = _quantise(run, parts), [], [], []
    speakers = np.unique_inverse(speakers).inverse_indices
    for held_out in filter(len, _iter_folds(words, speakers)):
        rest = np.setdiff1d(np.arange(len(words)), held_out)
        model = fit_word_models([features[i] for i in rest], words[rest].tolist(), word_count)
        for group in (held_out[rows] for rows in group_indices(speakers[held_out].tolist())):
            states = adapt_word_models(model, [features[i] for i in group]) if adapt else model
            for index in group:
                hypothesis = decode_word(states, features[index])
                scores.append(hypothesis.scores)
                truths.append(words[index])
                unquantised = add_slopes(parts[index])
                mismatches.append(measure_mismatch(states, unquantised, hypothesis.states))
    states = fit_word_models(features, words.tolist(), word_count)
    if not scores:
        raise InputError("no word has two recordings, so none can be held out for calibration")
    # Brier's score, because the log loss would be dominated by a few confident errors.
    table, targets = np.array(scores), _MAX_TARGET * np.equal.outer(truths, range(word_count))
    losses = [np.square(_compute_posteriors(s * table) - targets).sum() for s in _SCORE_SCALES]
    margin = _MISMATCH_MARGIN if speakers.any() else _ONE_SPEAKER_MISMATCH_MARGIN
    max_mismatch = margin * float(np.percentile(mismatches, 99))
    return WordModels(states, float(_SCORE_SCALES[np.argmin(losses)]), max_mismatch)


@dataclass(frozen=True, eq=False)
class WordDecoder:
    """Recognises one word in each recording."""

    run: Run
    front_end: FrontEnd
    labels: list[str]
    prior: Moments  # of all the training vectors
    models: dict[str, WordModels]  # for a recording "alone" and, if trained, for a "speaker"
    min_variation: float
    max_seconds: float

    @classmethod
    def fit(
        cls,
        utterances: Sequence[Utterance],
        names: Sequence[str],
        speakers: Sequence[Hashable],
        front_end: FrontEnd,
        settings: Settings,
        progress: Progress | None,
    ) -> Self:
        """Train on utterances that are already trimmed."""
        labels = sorted(set(names))
        acoustics.check_label_count(labels, "word", MAX_WORDS)
        word_indices = {label: index for index, label in enumerate(labels)}
        words, raw = np.array([word_indices[n] for n in names]), [u.vectors for u in utterances]
        prior, speaker_indices = Moments.measure(raw), np.zeros(len(raw), np.int64)
        alone = {i: _normalise_alone(vectors, prior, front_end) for i, vectors in enumerate(raw)}
        by_speaker: dict[int, Floats] = {}
        for speaker_index, group in enumerate(group_indices(speakers)):
            if _has_variety(words[group].tolist(), len(labels)):
                speaker_indices[group] = speaker_index
                moments = Moments.measure([raw[index] for index in group])
                by_speaker |= {index: moments.standardise(raw[index]) for index in group}
        conditions = {"alone": alone}
        if (
            front_end.normalise == "speaker"
            and 2 * len(by_speaker) > len(raw)
            and len(set(words[list(by_speaker)])) == len(labels)
        ):
            conditions["speaker"] = by_speaker
        map_parts = list(conditions.get("speaker", alone).values())
        run, models = acoustics.train_map(map_parts, settings, front_end, progress), {}
        for name, parts in conditions.items():
            arguments = list(parts.values()), words[list(parts)], speaker_indices[list(parts)]
            models[name] = _fit_models(run, *arguments, len(labels), name == "speaker")
        max_seconds = _MAX_LENGTH_RATIO * max(map(len, raw)) * acoustics.get_hop_seconds(front_end)
        min_variation = acoustics.find_min_variation(utterances, front_end)
        return cls(run, front_end, labels, prior, models, min_variation, max_seconds)

    def _screen_utterance(self, trimmed: Utterance) -> str | None:
        """Return the reason to reject an utterance without decoding it, or None."""
        if acoustics.measure_variation(trimmed.vectors, self.front_end) <= self.min_variation:
            return NO_SPEECH
        seconds = len(trimmed.vectors) * acoustics.get_hop_seconds(self.front_end)
        return "too long for a word" if seconds > self.max_seconds else None

    def adapt(self, utterances: Sequence[Utterance]) -> Speaker | None:
        """Adapt to a sample of one speaker. Return None if it has too few or too similar words."""
        trimmed = (trim_utterance(utterance, self.front_end) for utterance in utterances)
        raw = [u.vectors for u in trimmed if not self._screen_utterance(u)]
        if "speaker" not in self.models or len(raw) < _MIN_ADAPTATION_RECORDINGS:
            return None
        parts = [_normalise_alone(vectors, self.prior, self.front_end) for vectors in raw]
        words = [
            decode_word(self.models["alone"].states, f).word for f in _quantise(self.run, parts)
        ]
        if not _has_variety(words, len(self.labels)):
            return None
        moments, models = Moments.measure(raw), self.models["speaker"]
        features = _quantise(self.run, list(map(moments.standardise, raw)))
        models = models._replace(states=adapt_word_models(models.states, features))
        return Speaker(moments, models, 2 * sum(map(len, raw)))

    def recognise(self, utterances: Sequence[Utterance], speaker: Speaker | None) -> list[Answer]:
        trimmed = [trim_utterance(utterance, self.front_end) for utterance in utterances]
        answers = [Answer((), self._screen_utterance(u), u.seconds) for u in trimmed]
        if not (indices := [i for i, answer in enumerate(answers) if not answer.rejection]):
            return answers
        parts = [
            speaker.moments.standardise(vectors)
            if speaker
            else _normalise_alone(vectors, self.prior, self.front_end)
            for vectors in (trimmed[index].vectors for index in indices)
        ]
        models = speaker.models if speaker else self.models["alone"]
        for index, part, features in zip(indices, parts, _quantise(self.run, parts), strict=True):
            word, states, scores = decode_word(models.states, features)
            confidence = float(_compute_posteriors(models.score_scale * scores)[word])
            # A winner's weights resemble speech whatever the input, so the input is compared.
            mismatch = measure_mismatch(models.states, add_slopes(part), states)
            _, blocks, seconds = trimmed[index]
            (span,) = acoustics.compute_spans(self.front_end, blocks[:1], blocks[-1:])
            segment = ScoredSegment(*span, self.labels[word], confidence)
            rejection = NO_MATCH if mismatch > models.max_mismatch else None
            answers[index] = Answer((segment,), rejection, seconds, bool(speaker), len(part))
        return answers

    def to_record(self) -> tuple[dict[str, Any], Arrays]:
        record = {
            "max_seconds": self.max_seconds,
            "models": {k: m[1:] for k, m in self.models.items()},
        }
        arrays = {
            f"{name}_{field}": array
            for name, models in self.models.items()
            for field, array in models.states._asdict().items()
        }
        return record, arrays

    @classmethod
    def from_record(cls, record: dict[str, Any], arrays: Arrays, **common: Any) -> Self:
        acoustics.check_label_count(common["labels"], "word", MAX_WORDS)
        order, state_count = 2 * len(common["prior"].mean), STATE_COUNT * len(common["labels"])
        models = {}
        for name in ("alone", "speaker") if "speaker" in record["models"] else ("alone",):
            whitening = load_floats(arrays, f"{name}_whitening", (order, order))
            means = load_floats(arrays, f"{name}_means", (state_count, order))
            scale, max_mismatch = (validate_float(name, x, 0, 1e30) for x in record["models"][name])
            models[name] = WordModels(GaussianStates(whitening, means), scale, max_mismatch)
        max_seconds = validate_float("max_seconds", record["max_seconds"], 0, 1000)
        return cls(models=models, max_seconds=max_seconds, **common)
