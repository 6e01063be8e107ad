"""Hidden Markov models: Gaussian states, and Viterbi's algorithm on a sparse graph."""

from typing import NamedTuple, Self

import numpy as np

from .._jit.compilation import kernel
from .._util.arrays import Floats, Indices
from ..errors import InputError

_MIN_VARIANCE = 1e-3  # the features have a variance near 1


class GaussianStates(NamedTuple):
    """A Gaussian for each state. They share a covariance, which `whitening` makes the identity."""

    whitening: Floats  # [element, element]
    means: Floats  # [state, element], whitened

    @classmethod
    def fit(cls, features: Floats, states: Indices, state_count: int, shrinkage: float) -> Self:
        """Fit to aligned frames. `shrinkage` scales the covariances down: 1 keeps the diagonal."""
        counts, sums = sum_by_state(features, states, state_count)
        means = sums / np.maximum(counts, 1)
        covariance = np.zeros((features.shape[1],) * 2)
        for start in range(0, len(features), 1 << 14):  # bounds the float64 copy
            rows = slice(start, start + (1 << 14))
            residuals = features[rows] - means[states[rows]]
            covariance += residuals.T @ residuals / len(features)
        diagonal = np.diag(shrinkage * covariance.diagonal() + _MIN_VARIANCE)
        whitening = np.linalg.cholesky(np.linalg.inv((1 - shrinkage) * covariance + diagonal))
        return cls(whitening, means @ whitening)

    def compute_log_likelihoods(self, features: Floats, states: slice = slice(None)) -> Floats:
        """Return [frame, state], without a term that is the same for all states of a frame."""
        means = self.means[states]
        return np.asarray(features @ self.whitening @ means.T - np.vecdot(means, means) / 2)


def sum_by_state(features: Floats, states: Indices, state_count: int) -> tuple[Indices, Floats]:
    """Return each state's frame count, [state, 1], and the sum of its frames."""
    sums = [np.bincount(states, column, state_count) for column in features.T]
    return np.bincount(states, minlength=state_count)[:, None], np.stack(sums, axis=1)


class Graph(NamedTuple):
    """The transitions, grouped by their target. All weights are log probabilities."""

    starts: Indices  # [state + 1], into `sources` and `weights`
    sources: Indices
    weights: Floats
    initial: Floats  # [state]

    @classmethod
    def from_edges(
        cls, sources: Indices, targets: Indices, weights: Floats, initial: Floats
    ) -> Self:
        order = np.argsort(targets, kind="stable")
        starts = np.searchsorted(targets[order], np.arange(len(initial) + 1))
        return cls(starts, sources[order], weights[order], initial)


@kernel
def _accumulate_scores(graph: Graph, scores: Floats, backpointers: Indices) -> None:
    """Replace the log likelihoods in `scores` with each state's best path score."""
    for state in range(scores.shape[1]):
        scores[0, state] += graph.initial[state]
    for frame in range(1, len(scores)):
        previous = scores[frame - 1]
        for state in range(scores.shape[1]):
            best, best_source = -np.inf, state
            for edge in range(graph.starts[state], graph.starts[state + 1]):
                source = graph.sources[edge]
                score = previous[source] + graph.weights[edge]
                if score > best:
                    best = score
                    best_source = source
            scores[frame, state] += best
            backpointers[frame, state] = best_source


@kernel
def _trace_back(backpointers: Indices, state: int, path: Indices) -> None:
    for frame in range(len(path) - 1, -1, -1):
        path[frame] = state
        state = backpointers[frame, state]


def find_best_path(
    graph: Graph, log_likelihoods: Floats, final: Floats | float = 0.0
) -> tuple[Indices, Floats]:
    """Return the best state sequence, and the score of the best path that ends in each state."""
    scores = np.array(log_likelihoods, np.float64, order="C")
    if scores.ndim != 2 or not len(scores) or scores.shape[1] != len(graph.initial):
        raise InputError(f"expected (frames, {len(graph.initial)}) scores, got {scores.shape}")
    backpointers, path = np.zeros(scores.shape, np.int64), np.empty(len(scores), np.int64)
    _accumulate_scores(graph, scores, backpointers)
    end_scores = scores[-1] + final
    _trace_back(backpointers, int(end_scores.argmax()), path)
    return path, end_scores
