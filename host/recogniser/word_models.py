"""A left-to-right hidden Markov model of each word, over the winners' weights and their slopes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from neuralrack._util.arrays import Floats, Indices
from neuralrack.speech.hmm import GaussianStates, Graph, find_best_path, sum_by_state

STATE_COUNT = 10  # for each word
_SKIP_WEIGHT = -4.0  # the log probability of skipping a state
_MIN_FRAMES = STATE_COUNT // 2  # the shortest path, which skips every other state
_ALIGNMENT_COUNT = 4
# The priors' weights in frames: of the identity transform, and of a state's transformed mean.
_TRANSFORM_PRIOR, _MEAN_PRIOR = 1000, 30
_ADAPTATION_STEPS = (False, False, True, True)  # whether each mean also moves on its own


class Hypothesis(NamedTuple):
    word: int
    states: Indices  # [frame], among the states of all words
    scores: Floats  # [word]: the log likelihood of its best path, per frame


def add_slopes(vectors: Floats) -> Floats:
    """Append each element's regression slope over 5 frames. Too few frames are repeated."""
    if len(vectors) < _MIN_FRAMES:
        vectors = vectors[np.arange(_MIN_FRAMES) * len(vectors) // _MIN_FRAMES]
    padded = vectors[np.arange(-2, len(vectors) + 2).clip(0, len(vectors) - 1)]
    slopes = (2 * (padded[4:] - padded[:-4]) + padded[3:-1] - padded[1:-3]) / 10
    return np.concatenate([vectors, slopes], axis=1)


@lru_cache(maxsize=4)
def _build_graph(word_count: int) -> tuple[Graph, Floats]:
    """Return one chain for each word, and the weight of ending in each state."""
    initial = np.full(STATE_COUNT, -np.inf)
    initial[:2] = 0, _SKIP_WEIGHT
    targets, steps = np.divmod(np.arange(3 * word_count * STATE_COUNT), 3)
    is_valid = steps <= targets % STATE_COUNT
    targets, steps = targets[is_valid], steps[is_valid]
    weights = np.where(steps == 2, _SKIP_WEIGHT, 0.0)
    graph = Graph.from_edges(targets - steps, targets, weights, np.tile(initial, word_count))
    return graph, np.tile(initial[::-1], word_count)


def decode_word(model: GaussianStates, features: Floats) -> Hypothesis:
    graph, final = _build_graph(len(model.means) // STATE_COUNT)
    states, scores = find_best_path(graph, model.compute_log_likelihoods(features), final)
    by_word = scores.reshape(-1, STATE_COUNT).max(axis=1) / len(features)
    return Hypothesis(int(states[0]) // STATE_COUNT, states, by_word)


def _align_word(model: GaussianStates, features: Floats, word: int) -> Indices:
    (graph, final), first = _build_graph(1), word * STATE_COUNT
    log_likelihoods = model.compute_log_likelihoods(features, slice(first, first + STATE_COUNT))
    return first + find_best_path(graph, log_likelihoods, final)[0]


def fit_word_models(
    parts: Sequence[Floats], words: Sequence[int], word_count: int
) -> GaussianStates:
    """Train by segmental k-means, from segments of equal length."""
    examples, features = list(zip(parts, words, strict=True)), np.concatenate(parts)
    states = [w * STATE_COUNT + np.arange(len(p)) * STATE_COUNT // len(p) for p, w in examples]
    for remaining_count in range(_ALIGNMENT_COUNT, -1, -1):
        model = GaussianStates.fit(features, np.concatenate(states), word_count * STATE_COUNT, 1)
        if remaining_count:
            states = [_align_word(model, part, word) for part, word in examples]
    return model


def adapt_word_models(model: GaussianStates, parts: Sequence[Floats]) -> GaussianStates:
    """Move the means towards one speaker's unlabelled words, by their recognised alignments.

    One affine transform moves all the means (MLLR), and then each moves towards its frames (MAP).
    """
    adapted, whitened = model, np.concatenate(parts) @ model.whitening
    design = np.column_stack([model.means, np.ones(len(model.means))])
    for moves_each_mean in _ADAPTATION_STEPS:
        states = np.concatenate([decode_word(adapted, part).states for part in parts])
        counts, sums = sum_by_state(whitened, states, len(model.means))
        gram = design.T @ (counts * design) + _TRANSFORM_PRIOR * np.eye(design.shape[1])
        shifts = design @ np.linalg.solve(gram, design.T @ (sums - counts * model.means))
        means = model.means + shifts
        if moves_each_mean:
            means = (sums + _MEAN_PRIOR * means) / (counts + _MEAN_PRIOR)
        adapted = model._replace(means=means)
    return adapted


def measure_mismatch(model: GaussianStates, features: Floats, states: Indices) -> float:
    """Return the mean squared residual. States count equally, so one good state is no match."""
    squares = np.square(features @ model.whitening - model.means[states]).mean(axis=1)
    counts = np.bincount(states % STATE_COUNT)
    return float(squares @ (1 / counts[states % STATE_COUNT]) / np.count_nonzero(counts))
