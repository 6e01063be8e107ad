"""The result of an evaluation: accuracies, confusions and the detectors' tuning curves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..reports.result import Result, Values
from .evaluation import MEASURES, PAPER

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SYNTHETIC = (
    "The corpus is a synthetic stand-in for the paper's, so these figures are no replication."
)
_TITLES = {"averaged": "Averaged set", "left_out": "Left-out repetition", "test": "Test"}


def _format_accuracies(accuracies: list[float]) -> str:
    low, mean, high = 100 * min(accuracies), 100 * np.mean(accuracies), 100 * max(accuracies)
    return f"{mean:.1f}" if low == high else f"{mean:.1f} ({low:.0f}-{high:.0f})"


def _plot_tuning_curves() -> Figure:
    from .plots import plot_tuning_curves  # imports matplotlib

    return plot_tuning_curves()


def build_result(scores_by_protocol: Mapping[str, Values], values: Values) -> Result:
    """Present the scores from `evaluate_recognisers`. `values` are the JSON's other entries."""
    result = Result("SYREN: syllables from formant transitions", {**values, **scores_by_protocol})
    if "test" not in scores_by_protocol:
        result.add_text(SYNTHETIC)
    measures = list(next(iter(scores_by_protocol.values()))["by_seed"])
    columns = [["", *(MEASURES[measure] for measure in measures)]]
    for name, scores in scores_by_protocol.items():
        title = f"{scores['tested']:,} utterances" if name == "test" else _TITLES[name]
        columns.append([title, *map(_format_accuracies, scores["by_seed"].values())])
        if paper := PAPER.get(name):
            published = (f"{100 * paper[key]:g}" if key in paper else "" for key in measures)
            columns.append(["Paper", *published])
    header, *rows = zip(*columns, strict=True)
    result.add_table(header, rows)
    result.add_text("Accuracy in percent: the mean over the seeds, and their range.")
    result.add_heading("The most frequent errors")
    for name, scores in scores_by_protocol.items():
        confusions = scores["confusions"][:10]
        result.add_table(["True", "Predicted", "Count, in all seeds"], confusions, _TITLES[name])
    result.add_heading("The detectors")
    result.add_figure(_plot_tuning_curves, "Each detector's response to a constant formant slope.")
    return result
