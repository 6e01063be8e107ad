"""The paper's observation (c): a fixed wide neighbourhood shrinks the map, a falling one not."""

from itertools import product

from neuralrack.machine.lattice import Lattice

from ..reports.plots import create_panels
from ..reports.result import Result
from ..sweeps.plan import Case
from .claims import Claim, ClaimGrid
from .context import SIDE, StudyContext
from .plots import draw_mesh

_RADII = {"fixed at 8": 8, "fixed at 4": 4, "fixed at 2": 2, "falling from 8 to 0": (8, 0)}
_MEASURES = ("extent", "quantisation_error", "topographic_error")
_MIN_EXTENT = 0.9  # of the data's spread
_CLAIMS = {
    "fixed at 8": Claim("a fixed wide radius shrinks the map", "extent", "below", _MIN_EXTENT),
    "falling from 8 to 0": Claim("a falling radius does not", "extent", "above", _MIN_EXTENT),
}


def run_study(context: StudyContext) -> Result:
    shared = {"shape": (SIDE, SIDE), "rule": "proportional", "decay": "linear"}
    variants = context.list_variants(lateral=("bubble", "gaussian"))
    cases = [
        Case(source, shared | variant | {"radius": radius}, {"name": name})
        for source in context.sources
        for name, radius in _RADII.items()
        for variant in variants
    ]
    seed_count = 2 * context.seed_count
    runs = context.run_stage("radii", cases, _MEASURES, seeds=seed_count, keep_weights=True)
    figure, axes = create_panels(2, len(_RADII), (2.6, 2.9), "Maps by radius (first seed)")
    result, records = Result(), []
    result.add_figure(figure, name="maps")
    for source, row in zip(context.sources, axes, strict=True):
        for name, axis in zip(_RADII, row, strict=True):
            rows = runs.select(
                data=source.name, name=name, lateral="bubble", **context.default_variant
            )
            draw_mesh(axis, source, Lattice((SIDE, SIDE)), rows.get_final("weights")[0])
            axis.set(title=name, xlabel=f"extent {rows.get_final('extent')[0]:.2f}")
            records.append({"data": source.name, "radius": name} | rows.summarise_final(*_MEASURES))
        row[0].set_ylabel(source.name)
    result.add_records("radii", records)
    claims = ClaimGrid("passes", "lateral")
    for source, variant, name in product(context.sources, variants, _CLAIMS):
        extent = runs.select(data=source.name, name=name, **variant).get_final("extent")
        claims.add_cell(_CLAIMS[name], source.name, variant, extent)
    claims.report(result)
    return result
