"""The stability diagram: weights at the rails, over the ratio and the radius of inhibition."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from neuralrack._util.arrays import Floats

from ..reports.plots import create_panels
from ..reports.result import Result
from ..reports.statistics import compute_median_range
from .context import StudyContext
from .designs import DesignSet
from .phases import PULSED_SIGN, make_panel_case

_RATIOS = (0.001, 0.003, 0.01, 0.03, 0.1)
_RADIUS_FACTORS = (0.5, 0.75, 1, 1.5)  # of the operating point's inhibition radius
_PANELS = ("float", "dither", "floor", PULSED_SIGN)


def _draw_diagram(
    axis: Axes, radii: list[float], percents: dict[tuple[float, float], Floats]
) -> None:
    medians = np.zeros((len(radii), len(_RATIOS)))
    for (ratio, radius), values in percents.items():
        column, row = _RATIOS.index(ratio), radii.index(radius)
        medians[row, column] = median = np.median(values)
        style: dict[str, Any] = {"ha": "center", "color": "white" if median > 55 else "black"}
        style["in_layout"] = False
        axis.text(column, row, "x" if np.isnan(median) else f"{median:.0f}", va="bottom", **style)
        if not np.isnan(median):
            extremes = f"{values.min():.0f}\N{EN DASH}{values.max():.0f}"
            axis.text(column, row - 0.08, extremes, va="top", fontsize=7, **style)
    axis.imshow(medians, cmap="Reds", vmin=0, vmax=100, origin="lower", aspect="auto")
    axis.set_xticks(range(len(_RATIOS)), map(str, _RATIOS))
    axis.set_yticks(range(len(radii)), [f"{radius:g}" for radius in radii])


def measure_stability(context: StudyContext, design_set: DesignSet, result: Result) -> None:
    settings, seed_count = design_set.settings, context.diagram_seed_count
    radii = [factor * settings.inhibition_radius for factor in _RADIUS_FACTORS]
    radii = [radius for radius in radii if radius > min(settings.radius)]
    cases = {
        (source, panel, ratio, radius): make_panel_case(
            design_set, source, panel, ratio, inhibition_radius=radius, passes=context.passes
        )
        for source, panel, ratio, radius in product(context.sources, _PANELS, _RATIOS, radii)
    }
    runs = context.run_grid("stability diagram", cases, ["at_rails"], 1, seed_count, may_fail=True)
    title = f"Weights at the rails at gain {design_set.gain:g}, %: "
    title += f"median and range of {seed_count} seeds"
    figure, axes = create_panels(2, len(_PANELS), (3, 2.5), title, sharex=True, sharey=True)
    has_failures = any(rows.error for rows in runs.values())
    figure.supxlabel("inhibition ratio" + " (x: refused or overflowed)" * has_failures)
    figure.supylabel("inhibition radius")
    diagram = []
    for (source, panel), axis in zip(product(context.sources, _PANELS), axes.flat, strict=True):
        percents = {}
        for ratio, radius in product(_RATIOS, radii):
            rows = runs[source, panel, ratio, radius]
            values = np.array([np.nan]) if rows.error else 100 * rows.get_final("at_rails")
            percents[ratio, radius] = values
            labels = {"data": source.name, "arithmetic": panel, "ratio": ratio, "radius": radius}
            diagram.append(labels | {"at_rails_percent": compute_median_range(values)})
        _draw_diagram(axis, radii, percents)
        axis.set_title(f"{source.name}: {panel}")
    result.values["stability_diagram"] = diagram
    result.add_figure(figure, name="stability")
