"""A calibrated map as a recogniser of held-out frames and words."""

from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from neuralrack._util.arrays import Indices
from neuralrack._util.text import format_list
from neuralrack.errors import InputError

from ..io.annotation import NO_LABELS_MESSAGE
from ..io.corpus import MAX_LABEL_COUNT, Corpus
from ..reports.plots import plot_row
from ..reports.result import Result, Values
from ..reports.statistics import compute_mean_sd, format_mean_sd, rank_by_count
from .experiment import Experiment
from .folds import MAX_TEST_FRAMES, MAX_TEST_WORDS, Fold, assign_folds, list_words, make_fold
from .recognisers import map_fold_in_float, map_fold_on_rack, predict_with_map, predict_without_map

METHODS = {"rack": "8-bit rack", "float": "Float map", "nearest": "Nearest neighbour"}
_MAX_PLOTTED_LABELS = 60
_MAX_LISTED_FILES = 50


def _select_labelled_recordings(corpus: Corpus) -> Corpus:
    if not corpus.has_label.any():
        raise InputError(NO_LABELS_MESSAGE)
    if (count := len(list_words(corpus))) > MAX_LABEL_COUNT:
        raise InputError(f"there are {count:,} different words; the limit is {MAX_LABEL_COUNT:,}")
    recordings = corpus.recording_indices
    is_selected = np.isin(recordings, recordings[corpus.has_label])
    return corpus if is_selected.all() else corpus.select_rows(is_selected)


def _score_task(
    labels: list[str], truths: dict[str, Indices], predictions: dict[str, list[list[Indices]]]
) -> Values:
    """Score `predictions[method][seed][fold]` against `truths`, whose keys name the folds."""
    truth = np.concatenate(list(truths.values()))
    majority = np.bincount(truth).max() / len(truth)
    scores: Values = {"labels": labels, "asked": len(truth), "commonest_share": majority}
    for method, by_seed in predictions.items():
        predicted = np.array([np.concatenate(folds) for folds in by_seed])
        correct = predicted == truth
        parts = np.split(correct, np.cumsum(list(map(len, truths.values())))[:-1], axis=1)
        by_fold = [part.mean() if part.size else np.nan for part in parts]
        counts = np.bincount((truth * len(labels) + predicted).ravel(), minlength=len(labels) ** 2)
        scores[method] = {
            "accuracy": compute_mean_sd(correct.mean(axis=1)),
            "by_fold": dict(zip(truths, by_fold, strict=True)),
            "sd_over_folds": compute_mean_sd(by_fold)["sd"],
            "confusion": counts.reshape(len(labels), -1),
        }
    differences = scores["rack"]["accuracy"]["values"] - scores["float"]["accuracy"]["values"]
    return scores | {"rack_minus_float": compute_mean_sd(differences)}


def _list_misrecognised(
    names: list[str], labels: list[str], truths: list[Indices], by_seed: list[list[Indices]]
) -> list[Values]:
    """List each file that some seed got wrong, with every seed's answer."""
    answers = np.array([np.concatenate(folds) for folds in by_seed]).T
    return [
        {"file": name, "truth": labels[truth], "answers": [labels[index] for index in predicted]}
        for name, truth, predicted in zip(names, np.concatenate(truths), answers, strict=True)
        if (predicted != truth).any()
    ]


def _draw_confusion(axis: Axes, labels: list[str], confusion: Indices) -> None:
    totals = confusion.sum(axis=1)
    indices = np.sort(rank_by_count(totals)[:_MAX_PLOTTED_LABELS])
    percents = 100 * (confusion[np.ix_(indices, indices)] / totals[indices, None])
    image = axis.imshow(percents, "Blues", vmin=0, vmax=100, interpolation="none")
    axis.figure.colorbar(image, cax=axis.inset_axes((1.03, 0, 0.04, 1)), label="%")
    names, size = [labels[index][:16] for index in indices], 10 if len(indices) < 25 else 7
    axis.set_xticks(range(len(indices)), names, rotation=90, size=size, parse_math=False)
    axis.set_yticks(range(len(indices)), names, size=size, parse_math=False)
    axis.set(xlabel="recognised", ylabel="spoken")
    for (row, column), percent in np.ndenumerate(percents):
        if len(indices) <= 12 and percent >= 0.5:
            colour = "white" if percent > 50 else "black"
            axis.text(column, row, f"{percent:.0f}", ha="center", va="center", color=colour)


def _format_percent(fraction: float) -> str:
    return format_mean_sd(compute_mean_sd([fraction]), 1, 100)


def _add_scores(result: Result, tasks: dict[str, Values], label_kind: str) -> None:
    titles = {
        "frames": f"Frames, by {label_kind}",
        "words": "Words, by path",
        "words_by_weights": "Words, by weights",
    }
    rows = []
    for task, scores in tasks.items():
        accuracies = (format_mean_sd(scores[method]["accuracy"], 1, 100) for method in METHODS)
        majority = _format_percent(scores["commonest_share"])
        difference = format_mean_sd(scores["rack_minus_float"], 1, 100)
        rows.append([titles[task], scores["asked"], *accuracies, majority, difference])
    result.add_table(
        ["Accuracy, %", "Tested", *METHODS.values(), "Majority label", "Rack minus float"],
        rows,
        "A frame gets its winner's label. A word gets the label of the nearest training word under "
        "dynamic time warping of the winners' lattice positions (path) or of their weights. The "
        "float map has the same size and presentations, with the proportional rule, Euclidean "
        "search and no rounding. Nearest neighbour matches the vectors themselves. A fold tests "
        f"at most {MAX_TEST_FRAMES:,} frames and {MAX_TEST_WORDS} words.",
    )
    for task, scores in tasks.items():
        result.add_heading(titles[task])
        columns = [["Held out", *scores["rack"]["by_fold"], "Standard deviation"]]
        for method, title in METHODS.items():
            fractions = [*scores[method]["by_fold"].values(), scores[method]["sd_over_folds"]]
            columns.append([title, *map(_format_percent, fractions)])
        header, *fold_rows = zip(*columns, strict=True)
        result.add_table(header, fold_rows, "Accuracy in percent.")
        labels = scores["labels"]
        draw = partial(_draw_confusion, labels=labels, confusion=scores["rack"]["confusion"])
        caption = "The rack's confusion matrix over all seeds, normalised by row."
        if len(labels) > _MAX_PLOTTED_LABELS:
            caption += f" It shows the {_MAX_PLOTTED_LABELS} most frequent labels."
        result.add_figure(plot_row(draw, height=5 if len(labels) < 25 else 8), caption)
        if errors := scores.get("misrecognised"):
            rows = [[e["file"], e["truth"], format_list(e["answers"], 10)] for e in errors]
            caption = f"The rack's errors. The JSON has all {len(rows):,} files."
            result.add_table(
                ["Misrecognised", "Spoken", "Each seed's answer"], rows[:_MAX_LISTED_FILES], caption
            )


class _FoldResult(NamedTuple):
    frame_truths: Indices
    word_truths: Indices
    query_names: list[str]  # the recording of each tested word
    predictions: dict[str, list[dict[str, Indices]]]  # [method][seed][task]


def _evaluate_fold(experiment: Experiment, fold: Fold) -> _FoldResult:
    predictions = {"nearest": [predict_without_map(fold)], "rack": [], "float": []}
    for run in experiment.train_maps(fold.train.vectors, fold.train.front_end):
        predictions["rack"].append(predict_with_map(map_fold_on_rack(run, fold), fold))
        predictions["float"].append(predict_with_map(map_fold_in_float(run, fold), fold))
    test = fold.test
    names = [test.recordings[test.recording_indices[rows.start]].name for rows in fold.queries]
    return _FoldResult(test.label_indices[fold.test_rows], fold.query_words, names, predictions)


def _score_tasks(corpus: Corpus, folds: dict[str, _FoldResult]) -> dict[str, Values]:
    tasks, results = {}, list(folds.values())
    for task in ("frames", "words", "words_by_weights"):
        labels = corpus.label_names if task == "frames" else list_words(corpus)
        truths = [fold.frame_truths if task == "frames" else fold.word_truths for fold in results]
        if not sum(map(len, truths)):
            continue
        by_method = {
            method: [
                [predicted[task] for predicted in by_fold]
                for by_fold in zip(*(fold.predictions[method] for fold in results), strict=True)
            ]
            for method in results[0].predictions
        }
        tasks[task] = _score_task(labels, dict(zip(folds, truths, strict=True)), by_method)
        if task != "frames":
            names = [name for fold in results for name in fold.query_names]
            errors = _list_misrecognised(names, labels, truths, by_method["rack"])
            tasks[task]["misrecognised"] = errors
    return tasks


def run_recognition(experiment: Experiment, full_corpus: Corpus) -> None:
    corpus, result = _select_labelled_recordings(full_corpus), experiment.result
    assignment = assign_folds(corpus)
    names = assignment.names
    folds = {
        name: _evaluate_fold(experiment, make_fold(corpus, assignment, index))
        for index, name in experiment.track_progress(enumerate(names))
    }
    tasks = _score_tasks(corpus, folds)

    experiment.add_introduction(corpus)
    if count := len(full_corpus.used_recordings) - len(corpus.used_recordings):
        absent = sorted(set(full_corpus.speakers) - set(corpus.speakers))
        detail = f", including all of {format_list(absent, 8)}" if absent else ""
        result.add_text(f"Recordings without labels are excluded: {count:,}{detail}.")
    result.add_text(
        f"The {assignment.held_out} are held out in {len(names)} folds, from the scaling, the "
        "training and the calibration."
    )
    _add_scores(result, tasks, corpus.label_kind)
    experiment.finish(corpus, {"held_out": assignment.held_out, "folds": names, **tasks})
