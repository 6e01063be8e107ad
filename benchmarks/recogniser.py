"""The recogniser's accuracy beside its baselines.

Usage: python benchmarks/recogniser.py DATA [words] [phones]
DATA holds fsdd, arctic and syllables: see docs/experiments.md.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from neuralrack.analysis.warping import warped_distances
from neuralrack.host.recogniser import Recogniser
from neuralrack.host.recogniser.scoring import score_phones
from neuralrack.host.settings import Settings
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.labels import label_file_of, read_labels
from neuralrack.speech.normalisation import Moments

SEEDS = range(3)


def make_recogniser(unit: str, seed: int, **options) -> Recogniser:
    return Recogniser(unit, settings=Settings(shape=(32, 32), random_state=seed), **options)


def print_scores(scores: dict[str, list]) -> None:
    """Print the mean and sd over seeds, and the folds' means, of `scores[name][seed, fold]`."""
    for name, values in scores.items():
        table = 100 * np.array(values, float)
        means = table.mean(axis=1)
        sd = means.std(ddof=1) if len(means) > 1 else 0
        print(f"{name:40}{means.mean():6.1f} ±{sd:4.1f}  {table.mean(axis=0).round(1)}")


def read_standardised(paths, front_end: FrontEnd) -> list[np.ndarray]:
    parts = [front_end.read(path) for path in paths]
    return list(map(Moments.measure(parts).standardise, parts))


def score_warping(paths: np.ndarray, words: np.ndarray, speakers: np.ndarray) -> list[float]:
    """MFCCs normalised by speaker, and the mean distance of each word's 10 nearest templates."""
    front_end, features, accuracies = FrontEnd(hop_samples=128, features="mfcc"), {}, []
    for speaker in np.unique(speakers):
        rows = np.flatnonzero(speakers == speaker)
        features |= dict(zip(rows, read_standardised(paths[rows], front_end), strict=True))
    for speaker in np.unique(speakers):
        test, train = np.flatnonzero(speakers == speaker), np.flatnonzero(speakers != speaker)
        distances = warped_distances([features[i] for i in test], [features[i] for i in train])
        labels = np.unique(words)
        means = [np.sort(distances[:, words[train] == w])[:, :10].mean(axis=1) for w in labels]
        accuracies.append(np.mean(labels[np.argmin(means, axis=0)] == words[test]))
    return accuracies


def list_foreign_sounds(data: Path) -> dict[str, list]:
    rng, times, envelope = np.random.default_rng(0), np.arange(4000) / 8000, np.hanning(4000)
    return {
        "synthetic noise": [rng.normal(size=size) for size in (3000, 8000, 24_000) * 5],
        "synthetic bursts": [rng.normal(size=4000) * envelope for _ in range(15)],
        "synthetic tones": [
            np.sin(2 * np.pi * hz * times) * envelope for hz in np.geomspace(100, 3500, 15)
        ],
        "sentences": sorted(data.glob("arctic/bdl/*.wav")),
        "Mandarin syllables": sorted(data.glob("syllables/*/*.wav")),
    }


def compare_words(data: Path) -> None:
    paths = np.array(sorted(data.glob("fsdd/**/*.wav")))
    words, speakers = np.array([path.stem.split("_")[:2] for path in paths]).T
    scores, names = defaultdict(lambda: [[] for _ in SEEDS]), np.unique(speakers)
    confidences = defaultdict(list)
    for seed in SEEDS:
        for speaker in names:
            test = speakers == speaker
            recogniser = make_recogniser("word", seed)
            recogniser.fit(paths[~test], words[~test], speakers[~test])
            takes = [int(path.stem.split("_")[2]) // 2 for path in paths[test]]
            for name, keys in {
                "adapted": speakers[test],
                "20 files": takes,
                "alone": None,
            }.items():
                answers = recogniser.recognise(paths[test], keys)
                correct = np.array([answer.label for answer in answers]) == words[test]
                scores[name][seed].append(correct.mean())
                rejected = [bool(answer.rejection) for answer in answers]
                scores[f"{name}: rejected"][seed].append(np.mean(rejected))
                confidences[name] += zip((a.confidence for a in answers), correct, strict=True)
            for name, sounds in list_foreign_sounds(data).items():
                rejected = [label is None for label in recogniser.predict(sounds)]
                scores[f"rejected: {name}"][seed].append(np.mean(rejected))
    print("Words, with each of", *names, "held out")
    print_scores({**scores, "time warping": [score_warping(paths, words, speakers)]})
    for name, pairs in confidences.items():
        confidence, correct = np.array(pairs).T
        for low, high in ((0, 0.5), (0.5, 0.8), (0.8, 1)):
            rows = (confidence > low) & (confidence <= high)
            print(f"{name}, confidence {low} to {high}: {rows.mean():.0%} of the files,", end=" ")
            print(f"{correct[rows].mean():.0%} correct")


def score_regression(paths: list[Path], truths: list, rate_hz: int) -> float:
    """Logistic regression on nine MFCC frames, from the first 80 sentences to the rest."""
    front_end = FrontEnd(rate_hz, rate_hz * 32 // 1000, rate_hz * 16 // 1000, features="mfcc")
    inputs, targets = [], []
    for part, truth in zip(read_standardised(paths, front_end), truths, strict=True):
        rows = np.arange(len(part))
        names = np.array(truth.at(front_end.seconds(rows)))
        context = part[(rows[:, None] + np.arange(-4, 5)).clip(0, rows[-1])]
        inputs.append(context.reshape(len(part), -1)[names != ""])
        targets.append(names[names != ""])
    model = LogisticRegression(max_iter=1000).fit(np.vstack(inputs[:80]), np.hstack(targets[:80]))
    return model.score(np.vstack(inputs[80:]), np.hstack(targets[80:]))


def compare_phones(data: Path) -> None:
    paths, scores = sorted(data.glob("arctic/slt/*.wav")), defaultdict(list)
    truths = [read_labels(label_file_of(path)) for path in paths]
    for decoder in ("viterbi", "network"):
        for seed in SEEDS:
            recogniser = make_recogniser("phone", seed, decoder=decoder).fit(
                paths[:80], truths[:80]
            )
            for name, keys in ((decoder, [0] * 20), (f"{decoder}, alone", None)):
                pairs = zip(recogniser.recognise(paths[80:], keys), truths[80:], strict=True)
                counts = [list(score_phones(*p, recogniser.front_end).values()) for p in pairs]
                frame_count, correct_count, phone_count, error_count = np.sum(counts, axis=0)
                scores[name].append([correct_count / frame_count])
                scores[f"{name}: phone errors"].append([error_count / phone_count])
    print(f"Phones, {frame_count:,} frames")
    print_scores({**scores, "logistic regression": [[score_regression(paths, truths, 16_000)]]})


if __name__ == "__main__":
    parts = {"words": compare_words, "phones": compare_phones}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
