"""The fewest guard and gain bits with which each rounding follows float.

The theory's exact mean drift selects a design, and whole maps on the emulator then test it.
"""

from copy import replace

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from neuralrack._util.arrays import Floats

from ..reports.formatting import format_key
from ..reports.plots import create_panels
from ..reports.result import Result, Values
from ..settings import CHOICES, FLOAT_ENGINE, ResolvedSettings
from .context import StudyContext, SweepRows
from .designs import USER_DESIGN, DesignSet
from .theory import LEVELS, predict_drift
from .verdicts import add_verdict, compute_percent_change, describe_interval, judge_interval

_GUARD_BITS, _GAIN_BITS = range(9), range(2, 17)
_MAX_DRIFT_ERROR_PERCENT = 10
_MAX_MAP_DIFFERENCE = 5  # points of weights at the rails, and % of quantisation error
_MEASURES = ("at_rails", "quantisation_error")
_DIFFERENCES = ("rails_points", "error_percent")
# The control: what still separates this design from float is due to the rails, not to rounding.
_WIDEST_BITS = {"guard_bits": _GUARD_BITS[-1], "gain_bits": _GAIN_BITS[-1]}


def compute_drift_errors(settings: ResolvedSettings) -> Floats:
    """Return the RMS error of the mean drift over float's RMS, %, as [guard bits, gain bits].

    It is taken over all weights in the data's range, for inhibition or excitation: the worse.
    """
    errors = np.zeros((len(_GUARD_BITS), len(_GAIN_BITS)))
    for gain in (settings.gain[1], -settings.gain[1] * settings.inhibition):
        exact = predict_drift(replace(settings, engine=FLOAT_ENGINE), LEVELS, gain)
        for row, column in np.ndindex(errors.shape):
            design = replace(settings, guard_bits=_GUARD_BITS[row], gain_bits=_GAIN_BITS[column])
            error = np.linalg.norm(predict_drift(design, LEVELS, gain) - exact)
            errors[row, column] = np.maximum(
                errors[row, column], 100 * error / np.linalg.norm(exact)
            )
    return errors


def select_fewest_bits(errors: Floats) -> dict[str, int] | None:
    """Guard bits come first, because every weight has them. None if no design is accurate."""
    for row, column in np.argwhere(errors <= _MAX_DRIFT_ERROR_PERCENT):
        return {"guard_bits": _GUARD_BITS[row], "gain_bits": _GAIN_BITS[column]}
    return None


def _compare_maps(
    design: str, pairs: dict[str, tuple[SweepRows, SweepRows]], result: Result
) -> Values:
    """Add a verdict from each data set's runs and float runs, and return the mean differences."""
    samples: dict[str, Floats] = {}
    for data, (runs, float_runs) in pairs.items():
        if error := runs.error or float_runs.error:
            add_verdict(result, f"{design} follows float", "unclear", error)
            return {f"{name}_{key}": None for name in pairs for key in _DIFFERENCES}
        rails, errors = ((runs.get_final(m), float_runs.get_final(m)) for m in _MEASURES)
        differences = 100 * np.subtract(*rails), compute_percent_change(*errors)
        samples |= {f"{data}_{k}": d for k, d in zip(_DIFFERENCES, differences, strict=True)}
    outcomes = {
        key: judge_interval(values, -_MAX_MAP_DIFFERENCE, _MAX_MAP_DIFFERENCE)
        for key, values in samples.items()
    }
    means = {key: values.mean() for key, values in samples.items()}
    severity = ("supported", "unclear", "contradicted").index
    worst = max(samples, key=lambda key: (severity(outcomes[key]), abs(means[key])))
    evidence = f"each difference must be within {_MAX_MAP_DIFFERENCE}; the worst is "
    evidence += f"{format_key(worst)}: {describe_interval(samples[worst])}"
    add_verdict(result, f"{design} follows float", outcomes[worst], evidence)
    return means


def measure_precision(context: StudyContext, design_set: DesignSet, result: Result) -> None:
    errors = {
        rounding: compute_drift_errors(replace(design_set.settings, rounding=rounding))
        for rounding in CHOICES["rounding"]
    }
    fewest = {rounding: select_fewest_bits(table) for rounding, table in errors.items()}
    no_bits = dict.fromkeys(_WIDEST_BITS)
    records = [{"rounding": rounding} | (bits or no_bits) for rounding, bits in fewest.items()]
    result.add_records("fewest bits that follow float's drift", records)
    result.add_figure(_plot(design_set, errors), name="precision")

    candidates = {
        "{} with {guard_bits} guard and {gain_bits} gain bits".format(design, **bits): (
            design,
            bits,
        )
        for design, bits in (*fewest.items(), ("nearest", _WIDEST_BITS))
        if bits
    }
    if USER_DESIGN in design_set.designs:
        candidates[USER_DESIGN] = USER_DESIGN, {}
    cases = {
        (source.name, name): design_set.make_case(
            source, design, name, passes=context.passes, **bits
        )
        for source in context.sources
        for name, (design, bits) in ({"float": ("float", {})} | candidates).items()
    }
    runs = context.run_grid("precision", cases, _MEASURES, 1, 8 * context.seed_count, may_fail=True)
    differences = []
    for name in candidates:
        pairs = {s.name: (runs[s.name, name], runs[s.name, "float"]) for s in context.sources}
        differences.append({"arithmetic": name} | _compare_maps(name, pairs, result))
    result.add_records("mean differences from float on whole maps", differences)


def _plot(design_set: DesignSet, errors: dict[str, Floats]) -> Figure:
    title = f"Error of the mean drift at gain {design_set.gain:g} and ratio "
    title += f"{design_set.settings.inhibition:g}, by the theory. Dots are within "
    title += f"{_MAX_DRIFT_ERROR_PERCENT}% of float; the star has the fewest bits"
    figure, (axes,) = create_panels(1, len(errors), (3, 2.4), title, sharey=True)
    for axis, (rounding, table) in zip(axes, errors.items(), strict=True):
        mesh = axis.pcolormesh(
            _GAIN_BITS, _GUARD_BITS, np.maximum(table, 1), cmap="OrRd", norm=LogNorm(1, 1000)
        )
        rows, columns = np.nonzero(table <= _MAX_DRIFT_ERROR_PERCENT)
        axis.plot(np.take(_GAIN_BITS, columns), np.take(_GUARD_BITS, rows), "k.", markersize=3)
        if bits := select_fewest_bits(table):
            axis.plot(bits["gain_bits"], bits["guard_bits"], "*", color="C0", markersize=13)
        axis.set(title=rounding, xlabel="gain bits", xticks=_GAIN_BITS[::2])
    axes[0].set_ylabel("guard bits")
    figure.colorbar(mesh, ax=axes, label="error, %")
    return figure
