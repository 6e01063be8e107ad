"""Phone labelling by a learned network, compared with labelling each winner separately."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from neuralrack import InputError
from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.progress import scale_progress
from neuralrack.errors import validate_float

from ..experiments.experiment import Experiment
from ..experiments.splits import make_splits
from ..io.corpus import Corpus
from ..reports.statistics import aggregate_trials, format_mean_sd
from .labeller import PhoneNetwork, Viterbi, Votes
from .plots import plot_phones
from .sequences import count_phone_errors

_BASELINE = "each frame alone"
_ABLATIONS: dict[str, dict[str, Any]] = {
    "network, one frame of input": {"context": 0},
    "network, frames not chained": {"chained": False},
}


def _split_corpus(corpus: Corpus, fraction: float) -> list[Corpus]:
    """Split the labelled recordings into a training set and, from the end, a test set."""
    validate_float("the held-out share", fraction, 0.01, 0.99)
    recordings = np.unique(corpus.recording_indices[corpus.has_label])
    if corpus.label_kind != "phone" or len(recordings) < 2:
        raise InputError(
            "this needs two or more recordings with phone labels, in .lab, .phn or .TextGrid files"
        )
    train_count = np.clip(round((1 - fraction) * len(recordings)), 1, len(recordings) - 1)
    (split,) = make_splits(np.where(np.arange(len(recordings)) < train_count, -1, 0))
    return [corpus.select_rows(np.isin(corpus.recording_indices, recordings[i])) for i in split]


def _group_by_recording(corpus: Corpus, values: Any) -> list[Any]:
    return [values[rows] for _, rows in corpus.iter_recordings()]


def _score_labels(predictions: list[Indices], truths: list[Indices]) -> tuple[float, float]:
    """Return the accuracy on the labelled frames, and the phone error rate."""
    pairs = [
        (p[truth >= 0], truth[truth >= 0]) for p, truth in zip(predictions, truths, strict=True)
    ]
    error_count, phone_count = np.sum([count_phone_errors(*pair) for pair in pairs], axis=0)
    accuracy = np.concatenate([predicted == truth for predicted, truth in pairs]).mean()
    return float(accuracy), error_count / phone_count


def run_phone_labelling(
    experiment: Experiment, corpus: Corpus, held_out: float, steps: int, ablations: bool
) -> None:
    train, test = _split_corpus(corpus, held_out)
    labels, truths = (_group_by_recording(part, part.label_indices) for part in (train, test))
    designs = {"network": {}, **(_ABLATIONS if ablations else {})}
    trials, n_jobs, result = defaultdict(list), experiment.settings.n_jobs, experiment.result
    total = len(experiment.seeds) * len(designs) * steps
    examples: list[Floats] = []
    for seed_index, seed in enumerate(experiment.seeds):
        run = experiment.train_map(train.vectors, seed, corpus.front_end)
        train_winners = run.winners(train.vectors, n_jobs)
        winners = _group_by_recording(train, train_winners)
        queries = _group_by_recording(test, run.winners(test.vectors, n_jobs))
        votes = Votes(run.lattice, train_winners, train.label_indices, len(corpus.label_names))
        labels_or_nan = np.where(train.has_label, train.label_indices, np.nan)
        majority = run.calibrate(train_winners, labels_or_nan).labelling
        assert majority is not None
        predictions = {
            "the winner's commonest label": [majority.labels[q].astype(int) for q in queries],
            _BASELINE: [votes.compute_probabilities(query).argmax(axis=1) for query in queries],
            "Viterbi": list(map(Viterbi(votes, winners, labels).decode, queries)),
        }
        for stage, (name, design) in enumerate(designs.items(), seed_index * len(designs)):
            progress = scale_progress(
                experiment.progress, stage * steps, (stage + 1) * steps, total
            )
            network = PhoneNetwork(votes, **design)
            network.learn(winners, labels, steps, seed, progress)
            confidences = network.compute_confidences(queries, seed, n_jobs)
            predictions[name] = [confidence.argmax(axis=1) for confidence in confidences]
            examples = examples or confidences[:1]
        scores = {name: _score_labels(predictions[name], truths) for name in predictions}
        for name, (accuracy, error_rate) in scores.items():
            gain = accuracy - scores[_BASELINE][0]
            trials[name].append({"accuracy": accuracy, "gain": gain, "phone_errors": error_rate})

    methods = {name: aggregate_trials(trials[name]) for name in trials}
    experiment.add_introduction(corpus)
    result.add_text(
        f"The map and the labellers learned from the first {len(labels):,} labelled recordings. "
        f"The last {len(truths):,} are held out, with {test.has_label.sum():,} labelled frames. "
        "Phone errors are the substitutions, insertions and deletions for each true phone."
    )
    rows = [[k, *(format_mean_sd(s, 1, 100) for s in row.values())] for k, row in methods.items()]
    result.add_table(["method", "frames correct, %", "gain, points", "phone errors, %"], rows)
    names = [recording.name for recording in test.used_recordings]
    result.values |= {"methods": methods, "held_out": names, "steps": steps}
    result.values["corpus"] = corpus.build_summary()
    result.values |= experiment.to_record(corpus.front_end, len(train.vectors))
    caption = f"The phone units' confidence in {names[0]}, held out, without any digital silence."
    result.add_figure(partial(plot_phones, test, examples[0]), caption)
