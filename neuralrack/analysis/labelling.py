"""Calibration: assigns each neuron a label from the labelled examples that it wins."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.arrays import Bytes, Floats, Indices
from ..engines.fast.nearest import find_nearest_neurons
from ..errors import InputError
from ..machine.job import Vectors
from ..machine.lattice import Lattice

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Labelling:
    """The labels of a map's neurons.

    Only an imported codebook can have unlabelled neurons or several labels per neuron, and its
    labels are always text.
    """

    classes: NDArray[Any]  # the distinct labels, sorted
    of_neuron: Indices  # [neuron]: the index of its first label in `classes`, or UNLABELLED
    hits: Indices  # [neuron]: the labelled examples that it won
    agreeing: Indices  # [neuron]: how many of those have its label
    # Rows of (neuron, index in `classes`), for each label after a neuron's first.
    other_labels: Indices = field(default_factory=lambda: np.empty((0, 2), np.int64))
    # Rows of (neuron, index in `classes`, examples). Codebooks and format 1 have none.
    votes: Indices = field(default_factory=lambda: np.empty((0, 3), np.int64))

    @property
    def labels(self) -> NDArray[Any]:
        """Each neuron's first label, or "" if it has none. `labels[winners]` classifies."""
        return self.classify(slice(None))

    @property
    def purity(self) -> float:
        """The fraction of the examples that have their winner's label."""
        return float(self.agreeing.sum() / self.hits.sum())

    @property
    def majority_share(self) -> float | None:
        """The fraction of the examples that have the commonest label; None without `votes`."""
        _, codes, counts = self.votes.T
        return float(np.bincount(codes, counts).max() / counts.sum()) if len(codes) else None

    def classify(self, winners: Indices | slice) -> NDArray[Any]:
        """The first label of each winner, or "" if it has none."""
        codes = self.of_neuron[winners]
        labels = self.classes[codes]
        if self.classes.dtype.kind == "U":
            labels[codes == UNLABELLED] = ""
        return labels

    def list_labels(self) -> list[list[Any]]:
        """All the labels of each neuron."""
        classes = self.classes.tolist()
        labels = [[] if code == UNLABELLED else [classes[code]] for code in self.of_neuron.tolist()]
        for neuron, code in self.other_labels.tolist():
            labels[neuron].append(classes[code])
        return labels

    def compute_accuracy(self, winners: Indices, labels: Any) -> float:
        """The fraction of labelled vectors whose label is one of their winner's; NaN if none."""
        labels, rows = _drop_missing_labels(labels, len(winners))
        if not len(labels):
            return np.nan
        winners = winners[rows]
        correct = (self.classify(winners) == labels) & (self.of_neuron[winners] != UNLABELLED)
        if len(self.other_labels):
            neurons, codes = self.other_labels.T
            pairs = set(zip(neurons.tolist(), self.classes[codes].tolist(), strict=True))
            correct |= [p in pairs for p in zip(winners.tolist(), labels.tolist(), strict=True)]
        return float(correct.mean())


def assign_labels(neuron_labels: Sequence[Sequence[str]]) -> Labelling:
    """Give each neuron exactly these labels. A labelled neuron counts as one hit."""
    classes = sorted({label for labels in neuron_labels for label in labels})
    codes = {label: code for code, label in enumerate(classes)}
    first = np.array([codes[labels[0]] if labels else UNLABELLED for labels in neuron_labels])
    others = [(i, codes[label]) for i, labels in enumerate(neuron_labels) for label in labels[1:]]
    hits = (first != UNLABELLED).astype(np.int64)
    other_labels = np.array(others, np.int64).reshape(-1, 2)
    return Labelling(np.array(classes), first, hits, hits, other_labels)


def _drop_missing_labels(labels: Any, count: int) -> tuple[NDArray[Any], Indices]:
    """The labels that are not "", None or NaN, and their row indices."""
    values = np.asarray(labels)
    if values.dtype.kind == "U" and not isinstance(labels, np.ndarray):
        values = np.asarray(labels, object)  # NumPy would convert a NaN among strings to "nan"
    if values.shape != (count,):
        raise InputError(f"expected a label for each of {count:,} vectors, got {values.shape}")
    if values.dtype == object and set(map(type, values)) == {str}:
        values = values.astype(str)
    elif values.dtype == object:
        null_types = ("NoneType", "NAType")
        present = [type(x).__name__ not in null_types and x == x and x != "" for x in values]
        rows = np.flatnonzero(present)
        return np.array(values[rows].tolist()), rows
    rows = np.flatnonzero(values != "" if values.dtype.kind in "UT" else values == values)
    return values[rows], rows


def calibrate_labels(
    lattice: Lattice, weights: Bytes, winners: Indices, labels: Any, search: str = "cityblock"
) -> Labelling:
    """Label a map, (neurons, order), from its examples' winners and labels.

    A neuron takes the most frequent label that it won. The adjacent neurons' examples break ties.
    A neuron without hits takes the label of the nearest neuron, by weights, that has some.
    An example whose label is "", None or NaN has no vote.
    """
    labels, rows = _drop_missing_labels(labels, len(winners))
    if not len(labels):
        raise InputError("no example has a label")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError("the labels must be all numbers or all text") from None
    winners = np.asarray(winners, np.int64)[rows]
    # Sparse (neuron, class) counts: the dense matrix could be too large.
    pairs, votes = np.unique(winners * len(classes) + codes, return_counts=True)
    neuron, code = np.divmod(pairs, len(classes))
    neighbour_votes = np.zeros_like(votes)
    for sources, targets in lattice.iter_adjacent_pairs():
        neighbour = np.full(lattice.neuron_count, -1)
        neighbour[sources] = targets
        keys = neighbour[neuron] * len(classes) + code
        indices = np.minimum(np.searchsorted(pairs, keys), len(pairs) - 1)
        neighbour_votes += votes[indices] * (pairs[indices] == keys)
    ranked = np.lexsort((-neighbour_votes, -votes, neuron))
    hit_neurons, first = np.unique(neuron[ranked], return_index=True)
    best = ranked[first]

    of_neuron, agreeing = np.zeros((2, lattice.neuron_count), np.int64)
    of_neuron[hit_neurons], agreeing[hit_neurons] = code[best], votes[best]
    if (unhit := np.flatnonzero(agreeing == 0)).size:
        nearest = find_nearest_neurons(weights[hit_neurons], Vectors(weights[unhit]), search=search)
        of_neuron[unhit] = code[best][nearest[0]]
    hits = np.bincount(winners, minlength=lattice.neuron_count)
    return Labelling(
        classes, of_neuron, hits, agreeing, votes=np.column_stack([neuron, code, votes])
    )


def estimate_class_shares(
    labelling: Labelling, lattice: Lattice, weights: Bytes, search: str
) -> Floats:
    """Return each neuron's class probabilities, [neuron, class]. The largest is its label's.

    A neuron's examples are joined by one more, divided as the adjacent neurons' examples are. So a
    neuron with few hits is not certain, and ties break as in `calibrate_labels`.
    """
    class_count = len(labelling.classes)
    if not len(labelling.votes):
        is_labelled = labelling.of_neuron[:, None] != UNLABELLED
        is_label = labelling.of_neuron[:, None] == np.arange(class_count)
        return np.where(is_labelled, is_label, 1 / class_count)
    counts = np.zeros((lattice.neuron_count, class_count))
    counts[labelling.votes[:, 0], labelling.votes[:, 1]] = labelling.votes[:, 2]
    adjacent = np.zeros_like(counts)
    for sources, targets in lattice.iter_adjacent_pairs():
        adjacent[sources] += counts[targets]
    has_hits = counts.any(axis=1)
    counts += (adjacent + 1 / class_count) / (adjacent.sum(axis=1, keepdims=True) + 1)
    if not has_hits.all():
        unhit = Vectors(weights[~has_hits])
        nearest = find_nearest_neurons(weights[has_hits], unhit, search=search)[0]
        counts[~has_hits] = counts[has_hits][nearest]
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))
