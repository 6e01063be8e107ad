"""The drift of a weight that is only ever inhibited, in theory and in the emulator."""

from collections.abc import Sequence

import numpy as np

from neuralrack._util.arrays import Floats

from ..reports.formatting import format_number
from ..reports.plots import create_panels
from ..reports.result import Result, Values
from ..settings import ResolvedSettings
from ..sweeps.plan import Case
from ..sweeps.sources import Source
from .context import StudyContext
from .designs import PLOTTED_DESIGNS, USER_DESIGN, DesignSet
from .plots import add_legend
from .theory import LEVELS, predict_drift
from .verdicts import add_verdict

START_WEIGHTS = (96, 160)  # on either side of the data's mean
REPELS, NO_EFFECT = "repels", "none"
# By the signs of the two start weights' changes.
_EFFECTS = {(-1, 1): REPELS, (0, 0): NO_EFFECT, (-1, -1): "drifts down", (1, 1): "drifts up"}
_PLOTTED = (*PLOTTED_DESIGNS[:5], USER_DESIGN)  # each other design drifts like one of these
_CHECKPOINT_COUNT, _MAX_INHIBITIONS = 5, 5000
_LOG_GROWTH = 0.2  # of a float weight's distance from the mean: 7 levels, and far from a rail


def predict_trajectory(settings: ResolvedSettings, count: int) -> Floats:
    """Return the mean weight as [inhibition count, start weight]."""
    trajectory, gain = [np.array(START_WEIGHTS, float)], -settings.gain[1] * settings.inhibition
    for _ in range(count):
        weights = trajectory[-1] + predict_drift(settings, trajectory[-1], gain)
        trajectory.append(weights if settings.is_float else np.clip(weights, 0, 255))
    return np.array(trajectory)


def _make_probe_case(design_set: DesignSet, source: Source, design: str, count: int) -> Case:
    """Neuron 0 always wins, because the others are far from it in two constant elements."""
    weights = np.array([(128, 0, 0), *((start, 150, 150) for start in START_WEIGHTS)], np.uint8)
    values: Values = {"shape": (len(weights),), "lattice": "rectangular", "toroidal": False}
    values |= {"radius": 0, "inhibition_radius": len(START_WEIGHTS), "lateral": "bubble"}
    values |= {"init": weights, "gain": design_set.gain, "overflow": "saturate", "shuffle": True}
    passes = count * design_set.designs[design].get("inhibit_every", 1)
    return design_set.make_case(source, design, passes=passes, **values)


def _matches(changes: Floats, expected: Floats) -> bool:
    # Weights are read without their guard bits, which are worth up to one level.
    tolerance = 4 * changes.std(axis=0, ddof=1) / np.sqrt(len(changes)) + 1
    return bool((np.abs(changes.mean(axis=0) - expected) <= tolerance).all())


def measure_drift(
    context: StudyContext, design_set: DesignSet, designs: Sequence[str], result: Result
) -> dict[str, str]:
    """Test the theory on each design, and return the effect that inhibition has in each."""
    source = Source("probe", np.tile(LEVELS, 50)[:, None] * [1, 0, 0], in_bytes=True)
    count = min(_LOG_GROWTH / (design_set.gain * design_set.settings.inhibition), _MAX_INHIBITIONS)
    count = _CHECKPOINT_COUNT * max(round(count / _CHECKPOINT_COUNT), 1)
    cases = {design: _make_probe_case(design_set, source, design, count) for design in designs}
    seed_count = 8 * context.seed_count
    runs = context.run_grid("drift", cases, [], _CHECKPOINT_COUNT, seed_count, keep_weights=True)
    title = "An inhibited weight: theory (lines), emulator (dots)"
    figure, axes = create_panels(1, len(START_WEIGHTS), title=title)
    records, effects, matches = [], {}, {}
    for design, case in cases.items():
        weights = runs[design].get_history("weights")[:, :, 1:, 0].astype(float)
        settings, changes = case.build_settings().resolve(), weights[:, -1] - START_WEIGHTS
        trajectory, measured = predict_trajectory(settings, count), changes.mean(axis=0)
        if settings.firmware:  # the theory covers only the shipped firmware
            trajectory[:] = np.nan
        expected = trajectory[-1] - START_WEIGHTS
        if not settings.firmware:
            matches[design] = _matches(changes, expected)
        effects[design] = _EFFECTS.get(tuple(np.sign(measured)), "other")
        record: Values = {"arithmetic": design, "effect": effects[design]}
        for side, (start, axis) in enumerate(zip(START_WEIGHTS, axes[0], strict=True)):
            record |= {f"predicted_{start}": expected[side], f"measured_{start}": measured[side]}
            if design in _PLOTTED:
                colour, width = f"C{_PLOTTED.index(design)}", 4 if settings.is_float else 1
                axis.plot(trajectory[:, side], color=colour, label=design, linewidth=width)
                times = np.linspace(0, count, weights.shape[1] + 1)[1:]
                axis.plot(times, weights[..., side].mean(axis=0), "o", color=colour, markersize=4)
            axis.set(title=f"from {start}", xlabel="inhibitions", ylabel="mean weight")
        records.append(record)
        if design == USER_DESIGN:
            moves = " and ".join(map(format_number, measured))
            evidence = f"{count:,} inhibitions move weights of 96 and 160 by {moves}"
            outcome = "supported" if effects[design] == REPELS else "contradicted"
            add_verdict(result, f"{design}: inhibition repels a weight", outcome, evidence)
    add_legend(figure, len(_PLOTTED))
    result.add_records("drift", records)
    result.add_text(
        f"The table gives the changes in {count:,} inhibitions. Inhibition should move a weight "
        "away from the data's mean, 127.5. Floor rounds a small negative move to a whole level "
        "and a small positive one to 0, so its weights drift down from both sides."
    )
    result.add_figure(figure, name="drift")
    evidence = f"{sum(matches.values())} of {len(matches)} arithmetics are within four standard "
    evidence += "errors and one level of it"
    evidence += "".join(f"; not {design}" for design, is_match in matches.items() if not is_match)
    outcome = "supported" if all(matches.values()) else "contradicted"
    add_verdict(result, "the derived drift predicts the emulator", outcome, evidence)
    return effects
