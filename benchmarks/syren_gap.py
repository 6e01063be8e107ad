"""An ablation of the time-warping baseline, to explain its lead over SYREN on a new voice.

python benchmarks/syren_gap.py DATA/syllables/gcin DATA/syllables/chen-wang
"""

import sys
from pathlib import Path

import numpy as np

from neuralrack.host.syren.baselines import classify_by_warping
from neuralrack.host.syren.utterances import UtteranceOptions, read_utterances
from neuralrack.syren import Syren

ROWS_HZ = np.arange(10, 4000, 20)


def compute_row_activations(track):
    """[slice, formant, row]: each formant as a Gaussian with SYREN's width."""
    activations = np.exp(-0.5 * ((track[..., None] - ROWS_HZ) / (56 + 0.07 * ROWS_HZ)) ** 2)
    return np.nan_to_num(activations)


def make_classifier(extract_features):
    """Return a nearest-neighbour classifier on the cosine similarity of the features."""

    def classify(train, labels, test):
        train_features, test_features = (
            np.array([extract_features(t).ravel() for t in tracks]) for tracks in (train, test)
        )
        similarities = test_features @ train_features.T / np.linalg.norm(train_features, axis=1)
        return np.array(labels)[similarities.argmax(axis=1)]

    return classify


def average_quarters(track):
    quarters = np.array_split(compute_row_activations(track), 4)
    return np.array([quarter.mean(axis=0) for quarter in quarters])


CLASSIFIERS = {
    "time warping": classify_by_warping,
    "rows, not distances; four even quarters": make_classifier(average_quarters),
    "and formants summed": make_classifier(lambda track: average_quarters(track).sum(axis=1)),
    "and no order in time": make_classifier(lambda track: average_quarters(track).sum(axis=(0, 1))),
    "SYREN": lambda train, labels, test: Syren().fit(train, labels).predict(test),
}


def main():
    train, test = (
        read_utterances([Path(directory)], UtteranceOptions(), print, lambda *_: None)
        for directory in sys.argv[1:]
    )
    labels = [utterance.fields["label"] for utterance in train]
    test = [utterance for utterance in test if utterance.fields["label"] in labels]
    for name, classify in CLASSIFIERS.items():
        predictions = classify([u.track for u in train], labels, [u.track for u in test])
        is_correct = [
            label == u.fields["label"] for label, u in zip(predictions, test, strict=True)
        ]
        print(f"{name:42}{np.mean(is_correct):6.1%} of {len(test)}")


if __name__ == "__main__":
    main()
