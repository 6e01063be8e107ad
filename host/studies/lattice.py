"""The paper's observation (b): the neighbourhood's metric must suit the lattice."""

from itertools import product

from neuralrack.machine.lattice import LATTICE_KINDS, NEIGHBOURHOOD_METRICS, Lattice

from ..reports.plots import create_panels
from ..reports.result import Result, Values
from ..settings.presets import get_half_side
from ..sweeps.plan import Case
from ..sweeps.sources import Source
from .claims import Claim, ClaimGrid
from .context import SIDE, StudyContext
from .plots import add_legend, draw_band

# A diamond's rows are half a unit apart, so this one is square too, with 253 neurons.
_SHAPES = {"rectangular": (SIDE, SIDE), "diamond": (23, 11)}
_RADII = (1, 3)  # the last ones. At 1, both metrics select the same neighbours
_MEASURES = ("topographic_error", "ordering", "quantisation_error")
_MIN_EFFECT = 1  # on the topographic error, in percentage points


def _make_case(source: Source, lattice: str, metric: str, variant: Values) -> Case:
    values = {"rule": "proportional", "decay": "linear", "neighbourhood": metric, **variant}
    radius = get_half_side(Lattice(_SHAPES[lattice], lattice)), values.pop("last_radius")
    return Case(source, values | {"lattice": lattice, "shape": _SHAPES[lattice], "radius": radius})


def run_study(context: StudyContext) -> Result:
    variants = context.list_variants(last_radius=_RADII)
    keys = list(product(context.sources, _SHAPES, range(len(variants))))
    cases = {
        (source, lattice, index, metric): _make_case(source, lattice, metric, variants[index])
        for (source, lattice, index), metric in product(keys, NEIGHBOURHOOD_METRICS)
    }
    default_index = variants.index(context.default_variant | {"last_radius": _RADII[0]})
    plotted = {key: case for key, case in cases.items() if key[2] == default_index}
    runs = context.run_grid("lattices", plotted, _MEASURES, 10, 4 * context.seed_count)
    title = "The neighbourhood's metric on each lattice"
    figure, axes = create_panels(2, 2, title=title, sharey="row")
    result, records = Result(), []
    result.add_figure(figure, name="curves")
    for (source, lattice), axis in zip(product(context.sources, _SHAPES), axes.flat, strict=True):
        for metric in NEIGHBOURHOOD_METRICS:
            rows = runs[source, lattice, default_index, metric]
            draw_band(axis, rows.checkpoints, rows.get_history("topographic_error"), metric)
            labels = {"data": source.name, "lattice": lattice, "neighbourhood": metric}
            records.append(labels | rows.summarise_final(*_MEASURES))
        title = f"{source.name}, {lattice}"
        axis.set(title=title, xlabel="presentations", ylabel="topographic error")
    add_legend(figure)
    result.add_records("lattices", records)

    runs = context.run_grid("claims", cases, _MEASURES[:1], 1, 4 * context.seed_count)
    claims = ClaimGrid("passes", "last_radius")
    for source, lattice, index in keys:
        errors = {
            metric: 100 * runs[source, lattice, index, metric].get_final("topographic_error")
            for metric in NEIGHBOURHOOD_METRICS
        }
        matching = LATTICE_KINDS[lattice].default_metric
        text = f"a {lattice} array needs the {matching} metric"
        claim = Claim(text, "topographic error added by the other, points", "above", _MIN_EFFECT)
        (other,) = errors.keys() - {matching}
        claims.add_cell(claim, source.name, variants[index], errors[other] - errors[matching])
    claims.report(result)
    return result
