"""The cross-validation folds of the recognition experiment."""

from typing import NamedTuple

import numpy as np

from neuralrack._util.arrays import Indices
from neuralrack._util.text import format_list
from neuralrack.errors import InputError

from ..io.corpus import Corpus
from ..reports.statistics import sample_indices
from .splits import assign_round_robin

MAX_TEST_FRAMES = 5000  # per fold, because the nearest-neighbour baseline takes quadratic time
MAX_TEST_WORDS = 500
_MAX_SPEAKER_FOLDS = 10
_FOLD_COUNT = 5  # with one speaker
_MAX_WORD_SECONDS = 10


class Fold(NamedTuple):
    train: Corpus
    test: Corpus
    test_rows: Indices  # the rows of `test` that are scored
    templates: list[slice]  # each word's rows of `train`
    template_words: Indices
    queries: list[slice]  # each word's rows of `test`
    query_words: Indices


class FoldAssignment(NamedTuple):
    held_out: str  # "speakers", "recordings" or "stretches"
    names: list[str]
    fold_indices: Indices  # [row], into `names`


def list_words(corpus: Corpus) -> list[str]:
    return sorted({recording.word for recording in corpus.used_recordings} - {""})


def assign_folds(corpus: Corpus) -> FoldAssignment:
    """Split by speaker if there are several, otherwise by recording, otherwise by time."""
    if len(speakers := corpus.speakers) > 1:
        count = min(len(speakers), _MAX_SPEAKER_FOLDS)
        names = [format_list(speakers[index::count], 2) for index in range(count)]
        return FoldAssignment("speakers", names, corpus.speaker_indices % count)
    recordings, inverse = np.unique(corpus.recording_indices, return_inverse=True)
    if len(recordings) > 1:
        words = [corpus.recordings[index].word for index in recordings]
        held_out, folds = "recordings", assign_round_robin(_FOLD_COUNT, words, recordings)[inverse]
    elif (count := int(corpus.has_label.sum())) >= _FOLD_COUNT:
        ranks = np.cumsum(corpus.has_label) - corpus.has_label
        held_out, folds = "stretches", np.minimum(ranks * _FOLD_COUNT // count, _FOLD_COUNT - 1)
    else:
        raise InputError(f"cross-validation needs {_FOLD_COUNT} labelled blocks, got {count}")
    used_folds, fold_indices = np.unique_inverse(folds)
    return FoldAssignment(held_out, [f"part {index + 1}" for index in used_folds], fold_indices)


def _locate_words(corpus: Corpus, word_indices: dict[str, int]) -> tuple[list[slice], Indices]:
    """Return the rows and the word index of each recording whose word is in `word_indices`."""
    max_rows = _MAX_WORD_SECONDS * corpus.front_end.rate_hz / corpus.front_end.hop_samples
    slices, words = [], []
    for recording, rows in corpus.iter_recordings():
        if recording.word in word_indices:
            if rows.stop - rows.start > max_rows:
                raise InputError(f"{recording.path}: a word may last at most {_MAX_WORD_SECONDS} s")
            slices.append(rows)
            words.append(word_indices[recording.word])
    return slices, np.array(words, np.int64)


def make_fold(corpus: Corpus, assignment: FoldAssignment, index: int) -> Fold:
    is_test = assignment.fold_indices == index
    train, test = corpus.select_rows(~is_test), corpus.select_rows(is_test)
    words = list_words(corpus) if assignment.held_out != "stretches" else []
    word_indices = {word: index for index, word in enumerate(words)}
    templates, template_words = _locate_words(train, word_indices)
    queries, query_words = _locate_words(test, word_indices)
    selected = np.sort(sample_indices(len(queries) if templates else 0, MAX_TEST_WORDS))
    queries = [queries[index] for index in selected]
    rows = np.flatnonzero(test.has_label)
    rows = np.sort(rows[sample_indices(len(rows), MAX_TEST_FRAMES)])
    return Fold(train, test, rows, templates, template_words, queries, query_words[selected])
