"""A time-spread network that converts a map's winners to phone labels, and its baselines.

Labels are indices, and -1 marks an unlabelled frame.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import numpy as np

from neuralrack import InputError
from neuralrack._jit.threads import resolve_thread_count
from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.blas import limit_blas_threads
from neuralrack._util.progress import Progress
from neuralrack.boltzmann import Layer, Link, Spread, learn
from neuralrack.boltzmann.links import INPUT
from neuralrack.errors import validate_int
from neuralrack.machine.lattice import Lattice
from neuralrack.speech.hmm import Graph, find_best_path

from .sequences import MAX_PHONES, iter_chunks

WINDOW_FRAMES = 24  # frames in an example
_BATCH_SIZE = 32
_ADJACENT_VOTE = 0.1  # a frame's weight at the neurons adjacent to its winner
_PRIOR_VOTES = 0.5
_CHUNK_FRAMES = 1000  # frames labelled at once
_MAX_CONCURRENT_WEIGHTS = 1 << 24  # over the threads' unrolled networks; bounds the memory
_VITERBI_SCALES = 0.5, 0.7, 1.0, 1.4, 2.0
_VITERBI_TUNING_FRAMES = 20_000


class Votes:
    """Smoothed counts of how often each neuron won each phone: the input of every labeller."""

    def __init__(self, lattice: Lattice, winners: Indices, labels: Indices, phones: int) -> None:
        self.phone_count = validate_int("the number of different phones", phones, 2, MAX_PHONES)
        winners, labels = winners[labels >= 0], labels[labels >= 0]
        counts = np.zeros((lattice.neuron_count, phones))
        np.add.at(counts, (winners, labels), 1)
        self.prior = (counts.sum(axis=0) + 1) / (len(labels) + phones)
        self._votes = counts + _PRIOR_VOTES * self.prior
        for neurons, adjacent in lattice.iter_adjacent_pairs():
            self._votes[neurons] += _ADJACENT_VOTE * counts[adjacent]

    def compute_probabilities(self, winners: Indices, exclude: Indices | None = None) -> Floats:
        """Return [..., phone]. `exclude` has labels whose own votes are left out."""
        votes = self._votes[winners]
        if exclude is not None:
            votes -= exclude[..., None] == np.arange(self.phone_count)
        return np.asarray(votes / votes.sum(axis=-1, keepdims=True))


class PhoneNetwork:
    """A Boltzmann network with a unit for each phone in each frame.

    Each unit is connected to the other phones of its frame, and to input units that carry the
    winners' phone probabilities.

    Parameters
    ----------
    votes : Votes
        The phone counts of each neuron.
    context : int, default=4
        The number of input frames on either side that a unit is connected to, from 0 to 12.
    chained : bool, default=True
        Whether a unit is connected to the same phone in the adjacent frames.
    """

    def __init__(self, votes: Votes, context: int = 4, chained: bool = True) -> None:
        self.votes, identity = votes, np.eye(votes.phone_count)
        context = validate_int("the context", context, 0, WINDOW_FRAMES // 2)
        lags = range(-context, context + 1)
        links = [Link(INPUT, "phone", identity * (0.3 if lag else 1), lag) for lag in lags]
        links.append(Link("phone", "phone", -3 * (1 - identity)))
        links += [Link("phone", "phone", 2.0, lag=1)] * chained
        self.spread = Spread([Layer("phone", votes.phone_count, -3.0)], links, votes.phone_count)

    def learn(
        self,
        winners: Sequence[Indices],
        labels: Sequence[Indices],
        steps: int = 200,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> None:
        """Learn the weights from the utterances that `votes` was counted on.

        Parameters
        ----------
        winners, labels : sequence of ndarray
            For each utterance, each frame's winner and its label index (-1 for none).
        steps : int, default=200
            The number of gradient steps.
        seed : int, default=0
            Seeds the choice of examples and the sampling.
        progress : callable, optional
            Called with the steps done and the total.
        """
        steps = validate_int("steps", steps, 1, 10**6)
        inputs = np.concatenate([np.append(part, -1) for part in winners])
        targets = np.concatenate([np.append(part, -1) for part in labels])
        gaps = np.cumsum(np.append(0, targets < 0))
        starts = np.flatnonzero(gaps[WINDOW_FRAMES:] == gaps[:-WINDOW_FRAMES])
        if not len(starts):
            raise InputError(f"learning needs {WINDOW_FRAMES} consecutive labelled blocks")
        max_count = min(steps * _BATCH_SIZE, (1 << 24) // (WINDOW_FRAMES * self.votes.phone_count))
        frames = np.random.default_rng(seed).permutation(starts)[:max_count, None]
        frames = frames + np.arange(WINDOW_FRAMES)
        self.spread = learn(
            self.spread,
            {"phone": targets[frames][..., None] == np.arange(self.votes.phone_count)},
            self._compute_inputs(inputs[frames], targets[frames]),
            steps=steps,
            rate=0.03,
            batch=_BATCH_SIZE,
            sweeps=30,
            decay=0.01,
            seed=seed,
            progress=progress,
        )

    def confidence(self, winners: Indices, seed: int = 0, n_jobs: int | None = None) -> Floats:
        """Estimate each phone unit's probability of being on, for one utterance.

        Parameters
        ----------
        winners : ndarray of shape (frames,)
            Each frame's winner.
        seed : int, default=0
            Seeds the sampling.
        n_jobs : int, optional
            The number of threads. The default is one for each core.

        Returns
        -------
        ndarray of shape (frames, phones)
            The largest value in a row gives that frame's label.
        """
        return self.compute_confidences([winners], seed, n_jobs)[0]

    def compute_confidences(
        self, utterances: Sequence[Indices], seed: int = 0, n_jobs: int | None = None
    ) -> list[Floats]:
        """Return the `confidence` of each utterance's winners. Threads sample separate chunks."""

        def sample_chunk(task: tuple[Indices, slice]) -> Floats:
            winners, chunk = task
            inputs = self._compute_inputs(winners)
            confidence = self.spread.network(inputs).confidence(1, 40, 32, seed=seed, n_jobs=1)
            return confidence.reshape(inputs.shape)[chunk]

        tasks = [
            [(winners[padded], chunk) for padded, chunk in iter_chunks(len(winners), _CHUNK_FRAMES)]
            for winners in utterances
        ]
        max_threads = _MAX_CONCURRENT_WEIGHTS // (_CHUNK_FRAMES * self.votes.phone_count**2) + 1
        thread_count = min(resolve_thread_count(n_jobs), max_threads)
        with limit_blas_threads(), ThreadPoolExecutor(thread_count) as pool:
            parts = iter(list(pool.map(sample_chunk, chain.from_iterable(tasks))))
        return [np.concatenate(list(islice(parts, len(chunks)))) for chunks in tasks]

    def _compute_inputs(self, winners: Indices, exclude: Indices | None = None) -> Floats:
        # The square root amplifies the inputs of unlikely phones.
        return 2 * np.sqrt(self.votes.compute_probabilities(winners, exclude))


class Viterbi:
    """A hidden Markov model with a state for each phone, and transitions counted frame to frame."""

    def __init__(self, votes: Votes, winners: Sequence[Indices], labels: Sequence[Indices]) -> None:
        self.votes, transitions = votes, np.full((votes.phone_count,) * 2, 0.1)
        for part in labels:
            mask = (part[:-1] >= 0) & (part[1:] >= 0)
            np.add.at(transitions, (part[:-1][mask], part[1:][mask]), 1)
        self._log_transitions = np.log(transitions / transitions.sum(axis=1, keepdims=True))
        sources, targets = np.indices(transitions.shape).reshape(2, -1)
        weights, initial = self._log_transitions.ravel(), np.log(votes.prior)
        self._graph = Graph.from_edges(sources, targets, weights, initial)
        inputs, targets = (np.concatenate(x)[:_VITERBI_TUNING_FRAMES] for x in (winners, labels))
        probabilities = votes.compute_probabilities(inputs, targets)
        # Choose the weight of the evidence against the transitions on the training set.
        hits = [
            (self._find_path(probabilities, scale) == targets).sum() for scale in _VITERBI_SCALES
        ]
        self.scale = _VITERBI_SCALES[int(np.argmax(hits))]

    def decode(self, winners: Indices) -> Indices:
        return self._find_path(self.votes.compute_probabilities(winners), self.scale)

    def _find_path(self, probabilities: Floats, scale: float) -> Indices:
        return find_best_path(self._graph, scale * np.log(probabilities / self.votes.prior))[0]
