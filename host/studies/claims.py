"""Verdicts on claims for which the paper gives no parameters: each is judged over a grid."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from neuralrack._util.arrays import Floats

from ..reports.formatting import format_key
from ..reports.plots import create_panels
from ..reports.result import Result
from .verdicts import add_verdict, describe_interval, summarise_grid

_COLOURS = {"holds": "#7fbf9b", "unclear": "#fbf7e4", "fails": "#eab0a0"}
_FALSE_DISCOVERY_RATE = 0.025  # on each side, so that a grid of one cell is the 95% interval


class Claim(NamedTuple):
    """`quantity` must be on the `side` ("above" or "below") of `bound`."""

    text: str
    quantity: str
    side: str
    bound: float


class Cell(NamedTuple):
    settings: Mapping[str, Any]
    values: Floats  # of the quantity, for each seed; NaN if the run overflowed
    is_runaway: bool


def judge_cells(claim: Claim, samples: Sequence[Floats]) -> list[str]:
    """Return "holds", "fails" or "unclear" for each cell's sample, from one-sided t tests.

    The Benjamini-Hochberg correction keeps a large grid from supporting a claim by chance.
    """
    p_values = []
    for values in samples:
        margin = (values.mean() - claim.bound) * (1 if claim.side == "above" else -1)
        standard_error = max(values.std(ddof=1) / np.sqrt(len(values)), 1e-100)
        p_values.append(
            1.0 if np.isnan(margin) else stdtr(len(values) - 1, -margin / standard_error)
        )
    holds, fails = (
        false_discovery_control(p) < _FALSE_DISCOVERY_RATE
        for p in (p_values, np.subtract(1, p_values))
    )
    return list(map(str, np.select([holds, fails], ["holds", "fails"], "unclear")))


def _format_setting(value: Any) -> str:
    if isinstance(value, tuple):
        return ":".join(map(_format_setting, value))
    return value if isinstance(value, str) else f"{value:,g}"


class ClaimGrid:
    """Collects cells, and reports them. In the picture, `row_keys` label the rows."""

    def __init__(self, *row_keys: str) -> None:
        self._row_keys = row_keys
        self._panels: dict[tuple[Claim, str], list[Cell]] = defaultdict(list)

    def add_cell(
        self,
        claim: Claim,
        subject: str,
        settings: Mapping[str, Any],
        values: Floats,
        is_runaway: bool = False,
    ) -> None:
        self._panels[claim, subject].append(Cell(settings, values, is_runaway))

    def report(self, result: Result, picture_name: str = "claims") -> None:
        """Add a verdict for each claim and subject, every cell as JSON, and a picture."""
        outcomes = {}
        for (claim, subject), cells in self._panels.items():
            outcomes[claim, subject] = judged = judge_cells(claim, [cell.values for cell in cells])
            text, counts = f"{subject}: {claim.text}", Counter(judged)
            evidence = f"holds at {counts['holds']} of {len(cells)} settings"
            pairs = list(zip(cells, judged, strict=True))
            if runaway_count := sum(cell.is_runaway and j == "holds" for cell, j in pairs):
                evidence += f" ({runaway_count} with runaway weights)"
            evidence += f", fails at {counts['fails']}; {claim.quantity} must be "
            evidence += f"{claim.side} {claim.bound:g}; {_describe_best(claim, pairs)}"
            add_verdict(result, text, summarise_grid(counts["holds"], len(cells)), evidence)
            result.values.setdefault("claim_cells", []).extend(
                {"claim": text, **cell.settings, "mean": cell.values.mean(), "outcome": outcome}
                | {"runaway": cell.is_runaway}
                for cell, outcome in pairs
            )
        result.add_figure(lambda: self._plot(outcomes), name=picture_name)

    def _split_labels(self, cell: Cell) -> tuple[str, str]:
        labels = {key: _format_setting(value) for key, value in cell.settings.items()}
        return "; ".join([labels.pop(key) for key in self._row_keys]), "\n".join(labels.values())

    def _plot(self, outcomes: Mapping[tuple[Claim, str], list[str]]) -> Figure:
        claims, subjects = (list(dict.fromkeys(part)) for part in zip(*self._panels, strict=True))
        cells = next(iter(self._panels.values()))
        labels = zip(*map(self._split_labels, cells), strict=True)
        rows, columns = (list(dict.fromkeys(part)) for part in labels)
        size = max(0.45 * len(columns), 3.4) + 1.6 / len(subjects), 0.25 * len(rows) + 1.3
        figure, axes = create_panels(len(claims), len(subjects), size, sharey=True)
        column_keys = [key for key in cells[0].settings if key not in self._row_keys]
        for (claim, subject), panel in self._panels.items():
            axis = axes[claims.index(claim), subjects.index(subject)]
            self._draw_cells(axis, panel, outcomes[claim, subject], rows, columns)
            axis.set_title(f"{subject}: {claim.text}\n{claim.quantity}", fontsize=9)
        figure.supylabel("; ".join(map(format_key, self._row_keys)), fontsize=9)
        for axis in axes[-1]:
            axis.set_xlabel(", and below it ".join(map(format_key, column_keys)), fontsize=9)
        handles = [Patch(fc=colour, ec="0.5", label=name) for name, colour in _COLOURS.items()]
        if any(cell.is_runaway for panel in self._panels.values() for cell in panel):
            handles.append(Patch(fc="none", label="* weights ran away to the rails"))
        figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
        return figure

    def _draw_cells(
        self,
        axis: Axes,
        cells: list[Cell],
        outcomes: list[str],
        rows: list[str],
        columns: list[str],
    ) -> None:
        image = np.ones((len(rows), len(columns), 3))
        for cell, outcome in zip(cells, outcomes, strict=True):
            row_label, column_label = self._split_labels(cell)
            row, column, mean = (
                rows.index(row_label),
                columns.index(column_label),
                cell.values.mean(),
            )
            image[row, column] = to_rgb(_COLOURS[outcome])
            text = f"{mean:z.{0 if abs(mean) >= 10 else 1 if abs(mean) >= 1 else 2}f}"
            text += "*" * cell.is_runaway
            axis.text(column, row, text, ha="center", va="center", fontsize=7, in_layout=False)
        axis.imshow(image, aspect="auto")
        axis.set_xticks(range(len(columns)), columns, fontsize=7)
        axis.set_yticks(range(len(rows)), rows, fontsize=7)


def _describe_best(claim: Claim, pairs: list[tuple[Cell, str]]) -> str:
    """Describe the most favourable cell. One that holds, and is stable, takes precedence."""

    def get_rank(pair: tuple[Cell, str]) -> tuple[bool, bool, float]:
        (_, values, is_runaway), outcome = pair
        margin = values.mean() if claim.side == "above" else -values.mean()
        return outcome == "holds", not is_runaway, float(np.nan_to_num(margin, nan=-np.inf))

    cell = max(pairs, key=get_rank)[0]
    settings = (f"{format_key(k)} {_format_setting(v)}" for k, v in cell.settings.items())
    return f"at best {describe_interval(cell.values)}, with {', '.join(settings)}"
