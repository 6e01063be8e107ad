"""The complete SYREN network: training, recognition and the model file."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .._util.archive import read_archive, write_archive
from .._util.arrays import Flags, Floats, Indices
from .._util.files import prefix_errors
from .._util.progress import Progress
from ..errors import InputError
from .adaptive import CONNECTION_SHAPE, RESTING_ACTIVATION, AdaptiveLayer, compute_activations
from .detectors import Firings, detect_transitions
from .normalisation import InputOptions
from .tracks import build_input_matrix
from .training import SyrenSettings
from .vetoes import VetoNetwork

MAX_LABELS = 2000
_FILE_KIND, _FILE_VERSION = "SYREN model", 1
_WARMUP_CYCLES = 3  # afterwards, only utterances that violate the margin update the weights
_INITIAL_MARGIN, _MARGIN_STEP, _MIN_MARGIN = 0.4, 0.02, 0.03  # a wide margin may be infeasible
_RATE_HALVING_CYCLES = 20
# The classes overlap if, in this cycle, the margin violations exceed this fraction and this count.
_OVERLAP_CYCLE, _OVERLAP_FRACTION, _OVERLAP_COUNT = 20, 0.1, 30


class Recognition(NamedTuple):
    """The nodes' response to one utterance.

    Attributes
    ----------
    node : int
        The unblocked node with the most evidence.
    evidence : ndarray of shape (nodes,)
        Each node's mean activation above its resting level.
    fired : ndarray of bool, shape (nodes,)
        Whether the evidence reached the node's threshold.
    blocked : ndarray of bool, shape (nodes,)
        Whether a node that fired vetoes this one.
    """

    node: int
    evidence: Floats
    fired: Flags
    blocked: Flags

    @property
    def unblocked_nodes(self) -> Indices:
        """The nodes that fired and were not blocked."""
        return np.flatnonzero(self.fired & ~self.blocked)

    @property
    def is_guess(self) -> bool:
        """Whether no node fired, so that `node` is only the nearest to doing so."""
        return not self.fired.any()

    @property
    def is_unresponsive(self) -> bool:
        """Whether no node responded: the track is too short, or unlike any training track."""
        return bool(self.evidence.max() < 1e-6)


def compute_firings(tracks: Iterable[Floats]) -> list[Firings]:
    """Run the detectors. They do not learn, so any number of networks can reuse the result."""
    if not isinstance(tracks, Iterable):
        raise InputError(f"tracks must be a list of (slices, formants) arrays, got {tracks!r:.60}")
    firings = []
    for index, track in enumerate(tracks):
        with prefix_errors(f"track {index}"):
            firings.append(detect_transitions(build_input_matrix(track)))
    return firings


def _compute_evidence(firings: Firings, weights: Floats) -> Floats:
    # Slices without a firing are not counted, so that silence does not lower the mean.
    slice_count = max(np.count_nonzero(firings.starts[1:] - firings.starts[:-1]), 1)
    responses = compute_activations(firings, weights) - RESTING_ACTIVATION
    return np.asarray(responses.sum(axis=0) / slice_count)


@dataclass(frozen=True, eq=False)
class SyrenNetwork:
    """A trained network, with one adaptive node per label."""

    labels: tuple[Hashable, ...]  # [node]
    weights: Floats  # [detector, tap, row, node]
    vetoes: VetoNetwork
    training: SyrenSettings
    cycles_run: int
    input_options: InputOptions = InputOptions()  # noqa: RUF009 - it is immutable

    def recognise(self, firings: Firings, veto: bool = True) -> Recognition:
        evidence = _compute_evidence(firings, self.weights)
        fired = evidence >= self.vetoes.thresholds
        blocked = self.vetoes.find_blocked(fired & veto)
        scores = evidence if blocked.all() else np.where(blocked, -np.inf, evidence)
        return Recognition(int(scores.argmax()), evidence, fired, blocked)

    def get_label(self, recognition: Recognition) -> Hashable:
        """The recognised label, or None if no node responded."""
        return None if recognition.is_unresponsive else self.labels[recognition.node]

    def predict_label(self, firings: Firings) -> Hashable:
        return self.get_label(self.recognise(firings))

    def save(self, path: Path | str) -> None:
        labels = [_encode_label(label) for label in self.labels]
        record = {"labels": labels, "training": vars(self.training), "cycles_run": self.cycles_run}
        record["input"] = self.input_options._asdict()
        arrays = {"weights": self.weights, **self.vetoes._asdict()}
        write_archive(path, _FILE_KIND, _FILE_VERSION, record, arrays)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        with read_archive(path, _FILE_KIND, _FILE_VERSION) as (record, arrays):
            labels = tuple(map(_decode_label, record["labels"]))
            weights = np.ascontiguousarray(arrays["weights"], np.float32)
            thresholds, enabled = arrays["thresholds"].astype(np.float32), arrays["enabled"]
            count, shapes = len(set(labels)), (weights.shape, thresholds.shape, enabled.shape)
            if not count or shapes != ((*CONNECTION_SHAPE, len(labels)), (count,), (count, count)):
                raise ValueError(f"array shapes {shapes} do not match {count} distinct labels")
            if not (np.isfinite(weights).all() and np.isfinite(thresholds).all()):
                raise ValueError("weights and thresholds must be finite")
            vetoes = VetoNetwork(thresholds, enabled.astype(bool))
            settings = SyrenSettings(**record["training"]).validate()
            peaks, field = InputOptions(**record.get("input", {}))
            options = InputOptions(bool(peaks), None if field is None else str(field))
            return cls(labels, weights, vetoes, settings, int(record["cycles_run"]), options)


def _encode_label(label: Hashable) -> Any:
    if isinstance(label, tuple):
        return [_encode_label(item) for item in label]
    value = label.item() if isinstance(label, np.generic) else label
    if not isinstance(value, str | int | float | None):
        raise InputError(f"a saved label must be text, a number or a tuple of them, got {label!r}")
    return value


def _decode_label(value: Any) -> Any:
    return tuple(map(_decode_label, value)) if isinstance(value, list) else value


def _assign_nodes(labels: Sequence[Hashable]) -> tuple[tuple[Hashable, ...], Indices]:
    """The distinct labels, and each utterance's index into them."""
    try:
        classes: list[Any] = list(dict.fromkeys(labels))
    except TypeError as error:
        raise InputError(f"labels must be hashable, such as text or numbers: {error}") from None
    if any(label != label for label in classes):
        raise InputError("labels must not contain NaN")
    if len(classes) > MAX_LABELS:
        raise InputError(f"got {len(classes):,} distinct labels; the limit is {MAX_LABELS:,}")
    with suppress(TypeError):  # labels of mixed types keep their order
        classes = sorted(classes)
    node_by_label = {label: node for node, label in enumerate(classes)}
    return tuple(classes), np.array([node_by_label[label] for label in labels])


def _meets_margin(firings: Firings, weights: Floats, node: int, margin: float) -> bool:
    evidence = _compute_evidence(firings, weights)
    return bool(evidence[node] > 0 and (evidence >= (1 - margin) * evidence[node]).sum() == 1)


def _fit_weights(
    utterances: Sequence[Firings], nodes: Indices, settings: SyrenSettings, progress: Progress
) -> tuple[Floats, int]:
    """The trained weights, and the number of cycles run."""
    indices = np.flatnonzero([len(firings.rows) for firings in utterances])
    if not len(indices):
        raise InputError("no detector fires for any track: a formant must last at least 20 ms")
    layer = AdaptiveLayer(int(nodes.max()) + 1, settings.spread)
    weights, weight_sum = layer.weights, np.zeros_like(layer.weights)
    rng = np.random.default_rng(settings.random_state)
    overlap_threshold = max(_OVERLAP_FRACTION * len(indices), _OVERLAP_COUNT)
    for cycle in range(settings.cycles):
        rate, update_count = settings.rate / (1 + cycle / _RATE_HALVING_CYCLES), 0
        margin = max(_INITIAL_MARGIN - _MARGIN_STEP * cycle, _MIN_MARGIN)
        for index in rng.permutation(indices):
            firings, node = utterances[index], int(nodes[index])
            if cycle < _WARMUP_CYCLES or not _meets_margin(firings, weights, node, margin):
                layer.learn_utterance(firings, node, rate)
                update_count += 1
        if not np.abs(weights).max() < 1e3:
            raise InputError(f"training diverged at rate={settings.rate}; use a lower rate")
        progress(cycle + 1, settings.cycles)
        if not update_count:
            break
        weight_sum += weights
        if cycle + 1 == _OVERLAP_CYCLE and update_count > overlap_threshold:
            # More cycles would overfit the utterances that lie among another class's.
            return weight_sum / np.float32(_OVERLAP_CYCLE), _OVERLAP_CYCLE
    return weights, cycle + 1


def train_network(
    utterances: Sequence[Firings],
    labels: Sequence[Hashable],
    settings: SyrenSettings,
    progress: Progress = lambda done, total: None,
) -> SyrenNetwork:
    """Present the utterances in a new order each cycle, until each one's node leads by a margin."""
    settings = settings.validate()
    if len(utterances) != len(labels) or not utterances:
        counts = f"{len(utterances):,} tracks and {len(labels):,} labels"
        raise InputError(f"training needs at least one track and one label per track, got {counts}")
    classes, nodes = _assign_nodes(labels)
    weights, cycles_run = _fit_weights(utterances, nodes, settings, progress)
    evidence = np.array([_compute_evidence(firings, weights) for firings in utterances])
    vetoes = VetoNetwork.from_evidence(evidence, nodes)
    return SyrenNetwork(classes, weights, vetoes, settings, cycles_run)
