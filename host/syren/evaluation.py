"""SYREN and its baselines on the same splits, over several seeds."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neuralrack import InputError
from neuralrack._util.arrays import Floats
from neuralrack._util.progress import Progress
from neuralrack.syren.corpus import REPETITION_COUNT, stand_in
from neuralrack.syren.detectors import Firings
from neuralrack.syren.network import compute_firings, train_network
from neuralrack.syren.training import SyrenSettings

from ..experiments.splits import Split, assign_round_robin, make_splits
from ..reports.result import Values
from .baselines import classify_by_map, classify_by_warping
from .tables import Utterance

FOLD_COUNT = 5
MEASURES = {
    "syren": "SYREN",
    "syren_without_veto": "SYREN without vetoes",
    "alone": "Correct node alone",
    "alone_without_veto": "Correct node alone, without vetoes",
    "training": "SYREN on its training set",
    "warping": "Time warping",
    "map": "Labelled map",
    "commonest": "Most frequent label",
}
PAPER = {"averaged": {"syren": 0.92, "training": 1.0}, "left_out": {"syren": 0.76, "training": 1.0}}


class SplitCorpus(NamedTuple):
    tracks: Sequence[Floats]
    labels: Sequence[str]
    splits: Sequence[Split]


def synthesise_utterances(seed: int) -> list[Utterance]:
    """Return the synthetic corpus: its five repetitions, and then their average."""
    corpus = stand_in(seed)
    sets = {str(number): tracks for number, tracks in enumerate(corpus.repetitions, 1)}
    return [
        Utterance(f"{label}-{name}", track, {"label": label, "repetition": name})
        for name, tracks in (sets | {"averaged": corpus.averaged}).items()
        for label, track in zip(corpus.syllables, tracks, strict=True)
    ]


def build_paper_protocol(name: str, seed: int) -> SplitCorpus:
    """Split the synthetic corpus as in the experiment `name`, a key of `PAPER`."""
    utterances = synthesise_utterances(seed)
    repetitions = np.arange(REPETITION_COUNT + 1).repeat(len(utterances) // (REPETITION_COUNT + 1))
    is_average = repetitions == REPETITION_COUNT
    folds = np.where(is_average, 0, -1) if name == "averaged" else repetitions[~is_average]
    labels = [utterance.get_field("label") for utterance in utterances]
    return SplitCorpus([utterance.track for utterance in utterances], labels, make_splits(folds))


def make_folds(labels: Sequence[str], groups: Sequence[str] | None, seed: int) -> list[Split]:
    """Make up to five shuffled folds: of whole `groups`, or stratified by label if None."""
    rng = np.random.default_rng(seed)
    if groups is None:
        if max(Counter(labels).values()) < 2:
            raise InputError("no label has two utterances, one for training and one for testing")
        return make_splits(assign_round_robin(FOLD_COUNT, labels, rng.permutation(len(labels))))
    names, group_indices = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        raise InputError(f"every utterance is in the group {groups[0]!r}, so none can be held out")
    return make_splits(rng.permutation(len(names))[group_indices] % FOLD_COUNT)


def _predict_split(
    corpus: SplitCorpus,
    firings: Sequence[Firings],
    split: Split,
    settings: SyrenSettings,
    baselines: bool,
) -> tuple[dict[str, list[Any]], int]:
    """Return each measure's predicted labels, and the number of training cycles."""
    train, test = split
    train_labels = [corpus.labels[index] for index in train]
    network = train_network([firings[index] for index in train], train_labels, settings)
    predictions: dict[str, list[Any]] = {
        "training": [network.predict_label(firings[index]) for index in train]
    }
    for suffix, veto in (("", True), ("_without_veto", False)):
        recognitions = [network.recognise(firings[index], veto) for index in test]
        predictions[f"syren{suffix}"] = list(map(network.get_label, recognitions))
        predictions[f"alone{suffix}"] = [
            network.labels[nodes[0]] if len(nodes) == 1 else None
            for nodes in (recognition.unblocked_nodes for recognition in recognitions)
        ]
    if baselines:
        train_tracks, test_tracks = ([corpus.tracks[index] for index in part] for part in split)
        arguments = train_tracks, train_labels, test_tracks
        predictions["warping"] = classify_by_warping(*arguments)
        predictions["map"] = classify_by_map(*arguments, settings.random_state or 0)
        predictions["commonest"] = [Counter(train_labels).most_common(1)[0][0]] * len(test)
    return predictions, network.cycles_run


def evaluate_recognisers(
    corpora: Sequence[SplitCorpus],
    settings: SyrenSettings,
    baselines: bool = True,
    progress: Progress = lambda done, total: None,
) -> Values:
    """Score each corpus over all of its splits. Seeds count up from that of `settings`."""
    by_seed: dict[str, list[float]] = defaultdict(list)
    confusions: Counter[tuple[str, str]] = Counter()  # by true and predicted label
    cycles, split_count = [], sum(len(corpus.splits) for corpus in corpora)
    tracks, firings = None, []
    for seed, corpus in enumerate(corpora, settings.random_state or 0):
        if corpus.tracks is not tracks:  # a user's tracks are the same for every seed
            tracks, firings = corpus.tracks, compute_firings(corpus.tracks)
        seeded = replace(settings, random_state=seed)
        pairs: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
        for train, test in corpus.splits:
            predictions, count = _predict_split(corpus, firings, (train, test), seeded, baselines)
            for name, predicted in predictions.items():
                labels = [corpus.labels[index] for index in (train if name == "training" else test)]
                pairs[name] += zip(labels, predicted, strict=True)
            cycles.append(count)
            progress(len(cycles), split_count)
        for name in filter(pairs.__contains__, MEASURES):
            by_seed[name].append(float(np.mean([true == label for true, label in pairs[name]])))
        confusions.update((true, label or "") for true, label in pairs["syren"] if true != label)
    return {
        "tested": len(pairs["syren"]),
        "accuracy": {name: np.mean(accuracies) for name, accuracies in by_seed.items()},
        "by_seed": by_seed,
        "cycles": cycles,
        "confusions": [[*pair, count] for pair, count in confusions.most_common()],
    }
