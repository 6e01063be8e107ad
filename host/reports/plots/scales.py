"""Colour scales, which the figures and the report's explorer share. Bright is always high."""

from functools import partial
from math import ceil, floor, log10
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import FuncNorm, Normalize
from matplotlib.ticker import MaxNLocator

from neuralrack._util.arrays import Floats

from ...run import Run
from ..elements import is_level

_CLASS_COLOURS = np.concatenate(
    [colormaps["tab10"](range(10)), colormaps["tab20b"]([0, 4, 8, 12, 16, 3, 7, 11, 15, 19])]
)


class ColourScale(NamedTuple):
    norm: Normalize
    ticks: list[float]
    labels: list[str]


def _format_ticks(ticks: Floats, step: float) -> list[str]:
    """Format multiples of `step` in full, without an offset or a common factor."""
    exponent, largest = floor(log10(step) + 1e-6), np.abs(ticks).max()
    if largest < 1e10 and exponent >= -5:
        return [f"{tick:z,.{max(-exponent, 0)}f}" for tick in ticks]
    digit_count = max(ceil(log10(largest)) - exponent, 0) + 1
    return [f"{tick:z.{digit_count}g}" for tick in ticks]


def create_linear_scale(values: Any, is_share: bool = False, is_count: bool = False) -> ColourScale:
    """Return a scale over the range of `values`, ignoring NaN. Counts start at 0."""
    low, high = 0.0 if is_count else float(np.nanmin(values)), float(np.nanmax(values))
    factor, suffix = (100, "%") if is_share else (1, "")
    if high - low <= 1e-12 * abs(high):
        margin = abs(low) / 10 or 1
        return ColourScale(
            Normalize(low - margin, low + margin), [low], [f"{low * factor:z,.10g}{suffix}"]
        )
    locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=is_count, min_n_ticks=3 - is_count)
    ticks = np.asarray(locator.tick_values(low * factor, high * factor))
    step = ticks[1] - ticks[0]
    ticks = ticks[(ticks >= low * factor - step / 1e6) & (ticks <= high * factor + step / 1e6)]
    if len(ticks) < 2:  # the locator widens a range that is tiny beside its values
        ticks, step = np.array([low, high]) * factor, (high - low) * factor / 10
    labels = [label + suffix for label in _format_ticks(ticks, step)]
    return ColourScale(Normalize(low, high), (ticks / factor).tolist(), labels)


def create_element_scale(run: Run, element: int, values: Floats) -> ColourScale:
    """Return the scale of a component plane. `values` are its weights in the data's units.

    Colour is linear in the byte levels, so a column trained as logarithms is shown as logarithms.
    """
    units, indices = np.unique(values, return_index=True)
    levels = run.exact_weights[indices, element].astype(np.float64)
    if run.scaling.transform is None or len(units) < 3 or np.corrcoef(units, levels)[0, 1] > 0.999:
        return create_linear_scale(values, is_level(run, element))
    to_units = partial(np.interp, xp=levels, fp=units)
    norm = FuncNorm((partial(np.interp, xp=units, fp=levels), to_units), units[0], units[-1])
    ticks = np.interp(np.linspace(levels[0], levels[-1], 5), levels, units)
    # Two significant digits, as the ticks are not round numbers.
    labels = [f"{float(f'{tick:.2g}'):z,.10g}" for tick in ticks]
    return ColourScale(norm, ticks.tolist(), labels)


def add_colour_bar(
    axis: Axes,
    mappable: ScalarMappable,
    label: str,
    scale: ColourScale | None = None,
    **options: Any,
) -> None:
    """Add a bar beside `axis`, and apply `scale`: by default, linear over the mappable's values."""
    scale = scale or create_linear_scale(np.ma.asarray(mappable.get_array()).filled(np.nan))
    mappable.set_norm(scale.norm)
    bounds = (0.1, -0.14, 0.8, 0.03) if "location" in options else (1.03, 0, 0.04, 1)
    bar = axis.figure.colorbar(mappable, cax=axis.inset_axes(bounds), **options)
    bar.set_ticks(scale.ticks, labels=scale.labels)
    bar.minorticks_off()
    bar.set_label(label, parse_math=False)


def create_class_colours(count: int) -> Floats:
    """Return an RGBA colour for each class, followed by a pale version of each."""
    if count <= len(_CLASS_COLOURS):
        palette = _CLASS_COLOURS[:count]
    else:  # steps of the golden ratio keep neighbouring labels' hues apart
        palette = colormaps["turbo"](0.05 + 0.9 * (np.arange(count) * 0.618034 % 1))
    return np.concatenate([0.8 * palette + 0.2, 0.35 * palette + 0.65])
