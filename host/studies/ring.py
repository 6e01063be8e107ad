"""The paper's figures 5 and 6: a 1-D array follows the ridge of a Gaussian ring."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from neuralrack import InputError
from neuralrack._util.arrays import Floats
from neuralrack.machine.lattice import Lattice

from ..reports.plots import create_panels, save_animation
from ..reports.result import Result
from ..reports.statistics import compute_median_range
from ..settings import CHOICES
from ..sweeps.plan import Case, grid
from ..sweeps.sources import RING_CENTRE, RING_DEVIATION, RING_RADIUS, Source, ring
from .claims import Claim, ClaimGrid
from .context import RING_NEURONS, StudyContext, SweepRows, make_log_checkpoints
from .plots import draw_mesh

_SHARED = {"shape": (RING_NEURONS,), "decay": "linear"}
_RADII = ((25, 1), (6, 1))
_CLAIMS = (
    Claim("the weights gather on the ridge", "distance from it, in deviations", "below", 0.5),
    Claim("the array runs round it in order", "net turns", "above", 0.9),
)
_FRAME_COUNT = 50
_FULL_RANGE = {"xlim": (0, 255), "ylim": (0, 255), "xticks": [], "yticks": [], "aspect": 1}


def measure_ring_fit(weights: Floats) -> tuple[Floats, Floats]:
    """Return each map's mean distance from the ridge, and its net turns around the centre.

    An array that reverses, or crosses the centre, makes less than one turn.
    """
    points = (weights[..., 0] - RING_CENTRE) + 1j * (weights[..., 1] - RING_CENTRE)
    steps = np.angle(points[:, 1:] * points[:, :-1].conj())
    return np.abs(np.abs(points) - RING_RADIUS).mean(axis=1), np.abs(steps.sum(axis=1)) / 2 / np.pi


def _write_animation(source: Source, runs: SweepRows, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6))
    figure.subplots_adjust(0.02, 0.02, 0.98, 0.84, 0.05)
    chains = []
    for rule, axis in zip(CHOICES["rule"], figure.subplots(1, 2), strict=True):
        axis.plot(*source.table.T, ".", color="0.75", markersize=2)
        axis.set(title=f"{rule} rule", **_FULL_RANGE)
        history = runs.select(rule=rule).get_history("weights")[0]
        chains.append((axis.plot([], [], ".-", linewidth=1)[0], history))

    def draw_frame(frame: int) -> None:
        figure.suptitle(f"{runs.checkpoints[frame]:,} presentations")
        for chain, history in chains:
            chain.set_data(*history[frame].T)

    save_animation(figure, map(draw_frame, range(len(runs.checkpoints))), path)


def run_study(context: StudyContext) -> Result:
    if context.user_data:
        raise InputError("the ring study makes its own data, and takes no INPUT")
    source = ring()
    shared = _SHARED | {"passes": context.passes}
    cases = [Case(source, shared | {"rule": rule}) for rule in CHOICES["rule"]]
    # The array orders in the first presentations, and then expands at a constant rate.
    times = [0, *make_log_checkpoints(2, context.passes // _FRAME_COUNT, 8)]
    times += [context.passes * frame // _FRAME_COUNT for frame in range(2, _FRAME_COUNT)]
    runs = context.run_stage("rings", cases, [], times, 4 * context.seed_count, keep_weights=True)
    figure, axes = create_panels(1, 3, (3.2, 3.3), "A 1-D array on a synthetic Gaussian ring")
    axes[0, 0].plot(*source.table.T, ".", color="0.3", markersize=2)
    axes[0, 0].set(title="the vectors", **_FULL_RANGE)
    result, records = Result(), []
    result.add_figure(figure, name="map")
    result.animations["training"] = partial(_write_animation, source, runs)
    for rule, axis in zip(CHOICES["rule"], axes[0, 1:], strict=True):
        weights = runs.select(rule=rule).get_final("weights").astype(float)
        distances, turns = measure_ring_fit(weights)
        draw_mesh(axis, source, Lattice((RING_NEURONS,)), weights[0])
        axis.plot(*weights[0].T, ".", color="C0")
        axis.set_title(f"{rule} rule")
        measures = {"from_ridge": distances, "turns": turns}
        records.append({"rule": rule, **{k: compute_median_range(v) for k, v in measures.items()}})
    result.add_records("rings", records)
    _judge_claims(context, source, result)
    return result


def _judge_claims(context: StudyContext, source: Source, result: Result) -> None:
    variants = context.list_variants(radius=_RADII)
    # The sign rule has no gain, so it has a claim grid of its own.
    sign_variants = list(grid(passes=(context.passes // 4, context.passes), radius=_RADII))
    grids = {
        "proportional": (variants, ClaimGrid("passes", "radius")),
        "sign": (sign_variants, ClaimGrid("radius")),
    }
    for rule, (cells, claims) in grids.items():
        cases = dict(enumerate(Case(source, _SHARED | cell | {"rule": rule}) for cell in cells))
        runs = context.run_grid("claims", cases, [], 1, 4 * context.seed_count, keep_weights=True)
        for index, cell in enumerate(cells):
            distances, turns = measure_ring_fit(runs[index].get_final("weights").astype(float))
            for claim, values in zip(_CLAIMS, (distances / RING_DEVIATION, turns), strict=True):
                claims.add_cell(claim, f"{rule} rule", cell, values)
        claims.report(result, f"claims-{rule}")
