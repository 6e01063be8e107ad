"""Labels a sequence of winners with a hidden Markov model.

Labels are indices, and -1 marks an unlabelled frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from neuralrack._util.archive import Arrays
from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.progress import Progress
from neuralrack.speech.hmm import GaussianStates, Graph, find_best_path

from ..boltzmann.sequences import iter_chunks
from ..run import Run
from .acoustics import load_floats

_STATE_COUNT = 3  # for each phone
_CONTEXT_FRAMES = 4  # on either side
_SHRINKAGE = 0.1
_EVIDENCE_SCALE = 0.3  # adjacent frames share most of their context, so their evidence overlaps
_PRIOR_TRANSITIONS = 0.5
_CHUNK_FRAMES = 2000  # bounds the memory

type FrameLabels = tuple[Indices, Floats]  # each frame's phone, and its confidence


def _stack_context(centres: Floats, winners: Indices) -> Floats:
    rows = np.arange(len(winners))[:, None] + np.arange(-_CONTEXT_FRAMES, _CONTEXT_FRAMES + 1)
    return np.reshape(centres[winners[rows.clip(0, len(winners) - 1)]], (len(winners), -1))


def _assign_states(labels: Indices) -> Indices:
    """Divide each run of one phone equally among its states."""
    bounds = np.flatnonzero(np.diff(labels, prepend=-2, append=-2))
    lengths = np.diff(bounds)
    offsets = np.arange(len(labels)) - bounds[:-1].repeat(lengths)
    fractions = (offsets + 0.5) / lengths.repeat(lengths)
    return np.where(labels < 0, -1, ((labels + fractions) * _STATE_COUNT).astype(np.int64))


@dataclass(frozen=True, eq=False)
class ViterbiLabeller:
    """Three Gaussian states for each phone, over the weights of nine consecutive winners."""

    centres: Floats
    states: GaussianStates
    transitions: Floats  # [source, target]: counts

    @classmethod
    def fit(
        cls,
        run: Run,
        winners: Sequence[Indices],
        labels: Sequence[Indices],
        phone_count: int,
        progress: Progress | None,
    ) -> Self:
        count, alignments = phone_count * _STATE_COUNT, list(map(_assign_states, labels))
        transitions = np.zeros((count, count))
        for states in alignments:
            is_labelled = (states[:-1] >= 0) & (states[1:] >= 0)
            np.add.at(transitions, (states[:-1][is_labelled], states[1:][is_labelled]), 1)
        centres = run.centres.astype(np.float32)
        labelled_count, stop = sum(np.count_nonzero(part >= 0) for part in labels), 0
        order = centres.shape[1] * (2 * _CONTEXT_FRAMES + 1)
        features = np.empty((labelled_count, order), np.float32)  # a list would double the peak
        for part, states in zip(winners, alignments, strict=True):
            rows = _stack_context(centres, part)[states >= 0]
            features[stop : (stop := stop + len(rows))] = rows
        states = np.concatenate(alignments)
        model = GaussianStates.fit(features, states[states >= 0], count, _SHRINKAGE)
        return cls(run.centres, model, transitions)

    @cached_property
    def _graph(self) -> Graph:
        """The counted transitions, and a prior on those that any phone sequence could take."""
        count = len(self.transitions)
        is_allowed = np.eye(count, dtype=bool) | np.eye(count, k=1, dtype=bool)
        is_allowed[_STATE_COUNT - 1 :: _STATE_COUNT, ::_STATE_COUNT] = True
        counts = self.transitions + _PRIOR_TRANSITIONS * is_allowed
        sources, targets = counts.nonzero()
        weights = np.log(counts[sources, targets] / counts.sum(axis=1)[sources])
        initial = np.log(self.transitions.sum(axis=1) + _PRIOR_TRANSITIONS)
        return Graph.from_edges(sources, targets, weights, initial)

    def label_utterances(self, utterances: Sequence[Indices]) -> list[FrameLabels]:
        return list(map(self._label_frames, utterances))

    def _label_frames(self, winners: Indices) -> FrameLabels:
        phones, confidences = [], []
        for padded, chunk in iter_chunks(len(winners), _CHUNK_FRAMES):
            scores = self.states.compute_log_likelihoods(
                _stack_context(self.centres, winners[padded])
            )
            path = find_best_path(self._graph, _EVIDENCE_SCALE * scores)[0] // _STATE_COUNT
            scores += self._graph.initial
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            by_phone = odds.reshape(len(path), -1, _STATE_COUNT).sum(axis=2)
            phones.append(path[chunk])
            confidences.append((by_phone[np.arange(len(path)), path] / odds.sum(axis=1))[chunk])
        return np.concatenate(phones), np.concatenate(confidences)

    def to_arrays(self) -> Arrays:
        return {**self.states._asdict(), "transitions": self.transitions}

    @classmethod
    def from_arrays(cls, run: Run, arrays: Arrays, phone_count: int) -> Self:
        count, order = phone_count * _STATE_COUNT, run.weights.shape[-1] * (2 * _CONTEXT_FRAMES + 1)
        whitening = load_floats(arrays, "whitening", (order, order))
        states = GaussianStates(whitening, load_floats(arrays, "means", (count, order)))
        if (transitions := load_floats(arrays, "transitions", (count, count))).min() < 0:
            raise ValueError("transitions: expected counts of 0 or more")
        return cls(run.centres, states, transitions)
