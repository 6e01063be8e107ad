"""The fewest lattice axes that give an ordered map, validated on data of known dimension."""

from collections.abc import Mapping
from copy import replace
from functools import partial
from itertools import product

import numpy as np
from matplotlib.axes import Axes

from neuralrack._util.arrays import Floats
from neuralrack._util.blas import limit_blas_threads
from neuralrack.analysis.ordering import estimate_likelihood_dimensions, topographic_product
from neuralrack.errors import InputError

from ..io.corpus import Corpus
from ..reports.plots import plot_row
from ..reports.plots.sections import draw_trends
from ..reports.result import Result, Values
from ..reports.statistics import aggregate_trials, format_mean_sd, sample_indices
from .experiment import Experiment
from .manifolds import NOISE, ORDER, generate_manifold
from .measurements import sample_gaussian

# Near-cubes of about 256 neurons. A line of 256 would fit the noise, and appear folded.
SHAPES = {1: (64,), 2: (16, 16), 3: (7, 6, 6), 4: (4, 4, 4, 4), 5: (3, 3, 3, 3, 3)}
# On synthetic data other than the validation sets, the correct lattice gave a topographic product
# above -0.0045, and a lattice with one axis fewer gave one below -0.0075.
TOLERANCE = 0.005
_STRICT_TOLERANCE, _LENIENT_TOLERANCE = 0.003, 0.008
_MIN_VECTORS = 30
_MIN_RELIABLE_VECTORS = 256  # a map with more neurons than vectors memorises them
_NEIGHBOUR_COUNTS = (10, 20, 100)
_MAX_ESTIMATOR_VECTORS = 20_000
_UNEQUAL_CASES = (2, 0.5), (2, 0.2), (3, 0.5), (4, 0.5)  # dimension, and ratio of adjacent sides
_MAX_RESIDUAL_VARIANCE = 0.02  # the share that the validation sets' noise stays below
_ABOVE_MAX_AXES = len(SHAPES) + 1


def find_min_axes(products: Mapping[int, float], tolerance: float = TOLERANCE) -> int:
    """Return the axis count of the first lattice that is not folded, or `_ABOVE_MAX_AXES`."""
    return next((axes for axes, value in products.items() if value >= -tolerance), _ABOVE_MAX_AXES)


def _format_axes(axes: int) -> str:
    return f"more than {len(SHAPES)}" if axes == _ABOVE_MAX_AXES else str(axes)


def _format_range(estimate: Values) -> str:
    return " to ".join(map(_format_axes, sorted(set(estimate["range"]))))


def _format_likelihoods(estimate: Values) -> str:
    by_neighbours = estimate["likelihood_estimates"].items()
    return ", ".join(f"{value:.1f} from {k}" for k, value in by_neighbours if np.isfinite(value))


@limit_blas_threads()
def _estimate_dimension(experiment: Experiment, vectors: Floats) -> Values:
    lattices = {}
    for axes, shape in SHAPES.items():
        trials = []
        for run in experiment.train_maps(vectors, shape=shape):
            folding = topographic_product(run.lattice, run.neuron_weights.astype(np.float64))
            trials.append({"topographic_product": folding, **run.map(vectors).quality._asdict()})
        lattices[axes] = aggregate_trials(trials)
    products = {axes: lattices[axes]["topographic_product"]["values"] for axes in SHAPES}
    # The median is robust to a seed that leaves its map twisted.
    medians = {axes: np.median(values) for axes, values in products.items()}
    by_seed = [
        find_min_axes({axes: values[index] for axes, values in products.items()})
        for index in range(experiment.seed_count)
    ]
    tolerances = _STRICT_TOLERANCE, _LENIENT_TOLERANCE
    estimates = by_seed + [find_min_axes(medians, tolerance) for tolerance in tolerances]
    sample = vectors[sample_indices(len(vectors), _MAX_ESTIMATOR_VECTORS)]
    spans = run.scaling.high - run.scaling.low
    sample = np.unique(np.divide(sample, spans, np.zeros(sample.shape), where=spans > 0), axis=0)
    likelihoods = dict.fromkeys(_NEIGHBOUR_COUNTS, np.nan)
    if counts := [k for k in _NEIGHBOUR_COUNTS if k < len(sample)]:
        likelihoods |= zip(counts, estimate_likelihood_dimensions(sample, counts), strict=True)
    errors = {axes: lattices[axes]["topographic_error"]["mean"] for axes in SHAPES}
    return {
        "dimensionality": find_min_axes(medians),
        "range": [min(estimates), max(estimates)],
        "by_seed": by_seed,
        "least_topographic_error": min(errors, key=errors.__getitem__),
        "likelihood_estimates": likelihoods,
        "lattices": lattices,
    }


def _list_caveats(estimate: Values, validation: list[Values], distinct_count: int) -> list[str]:
    low, high = map(_format_axes, estimate["range"])
    caveats = [f"other seeds and tolerances give {low} to {high}"] if low != high else []
    if estimate["dimensionality"] >= len(SHAPES):
        caveats.append("the method is validated only up to 4")
    # Noise only raises the likelihood estimate, so a lower one suggests a curled manifold.
    if (low := min(estimate["likelihood_estimates"].values())) < estimate["dimensionality"] - 0.25:
        caveats.append(f"the estimator gives as little as {low:.1f}")
    if count := sum(case["dimensionality"] != case["dimension"] for case in validation):
        caveats.append(f"with these settings it misjudges {count} of {len(validation)} known sets")
    if distinct_count < _MIN_RELIABLE_VECTORS:
        caveats.append(f"{distinct_count} different vectors are fewer than a map has neurons")
    return caveats


def _measure_control(experiment: Experiment, vectors: Floats, estimate: Values) -> Values:
    """Estimate the dimension of a Gaussian with the data's covariance, and compare the two."""
    sample = sample_gaussian(vectors, experiment.seeds[0])
    control = _estimate_dimension(experiment, sample)
    if (experiment.settings.scaling or "common") != "common":  # as the maps see the columns
        sample = (sample - sample.mean(axis=0)) / np.where(
            np.ptp(sample, axis=0), sample.std(axis=0), 1
        )
    variances = np.linalg.svdvals(sample - sample.mean(axis=0)) ** 2
    residual = variances[estimate["dimensionality"] :].sum() / variances.sum()
    is_same = (
        control["range"][0] <= estimate["range"][1] and estimate["range"][0] <= control["range"][1]
    )
    rank = np.count_nonzero(variances > 1e-9 * variances[0])
    return control | {"same_answer": is_same, "rank": rank, "residual_variance": residual}


def _add_control(result: Result, control: Values, unequal: list[Values]) -> None:
    verdict = "That differs from the input's answer."
    if control["same_answer"]:
        verdict = "The input's range overlaps that, so its answer may reflect only the covariance."
    result.add_text(
        f"The control, a Gaussian of rank {control['rank']} with the input's covariance, gives "
        f"{_format_range(control)}, and the estimator {_format_likelihoods(control)} neighbours. "
        f"{verdict} {control['residual_variance']:.0%} of the variance lies beyond as many "
        "principal axes as the input's answer."
    )
    rows = [[f"{c['dimension']}", c["side_ratio"], _format_range(c)] for c in unequal]
    result.add_table(
        ["Known dimension, unequal sides", "Ratio of adjacent sides", "Answer"],
        rows,
        "Synthetic boxes. The method misses short sides, so an answer counts only the axes of "
        "large variance.",
    )


def _draw_measure(axis: Axes, estimates: Mapping[str, Values], key: str) -> None:
    lines = {name: estimate["lattices"] for name, estimate in estimates.items()}
    draw_trends(axis, lines, key, ("lattice axes", key.replace("_", " ")), log=False)
    if key == "topographic_product":
        axis.axhspan(-TOLERANCE, TOLERANCE, color="0.9", zorder=0)
        axis.set_yscale("symlog", linthresh=0.01)


def _add_estimate(result: Result, estimate: Values, seed_note: str) -> None:
    verdict = "Every seed and tolerance agrees."
    if estimate["doubts"]:
        verdict = f"The evidence is unclear: {'; '.join(estimate['doubts'])}."
    values = _format_likelihoods(estimate)
    result.add_text(
        f"The fewest axes that give an ordered map: {_format_axes(estimate['dimensionality'])}. "
        f"{verdict} Levina and Bickel's estimator gives {values} neighbours; it counts fine "
        f"detail and noise, which a small map does not resolve. {seed_note}"
    )
    decimals = {"topographic_product": 4, "topographic_error": 3, "quantisation_error": 3}
    rows = []
    for axes, measures in estimate["lattices"].items():
        cells = (format_mean_sd(measures[key], places) for key, places in decimals.items())
        rows.append(["x".join(map(str, SHAPES[axes])), *cells])
    result.add_table(
        ["Lattice", "Topographic product", "Topographic error", "Quantisation error"],
        rows,
        f"A map has too few axes if its median product is below -{TOLERANCE}. The answer is clear "
        f"if it holds for every seed, and from -{_STRICT_TOLERANCE} to -{_LENIENT_TOLERANCE}. A "
        "curled manifold, such as a Swiss roll, gets the dimension of the space that it fills. "
        "Axes of small relative variance are missed.",
    )


def _add_validation(result: Result, estimate: Values, validation: list[Values]) -> None:
    header = ["Known data", "Dimension", "Product", "Range", "Least error"]
    rows = [
        [
            "curved" if case["curved"] else "flat",
            case["dimension"],
            _format_axes(case["dimensionality"]),
            _format_range(case),
            case["least_topographic_error"],
            *(f"{value:.1f}" for value in case["likelihood_estimates"].values()),
        ]
        for case in validation
    ]
    caption = (
        f"Validation on synthetic cubes in {ORDER} dimensions, flat or with each side bent into a "
        f"half circle, with noise of {NOISE:.0%} of a side in every element. The dimension is "
        "estimated by the topographic product, by the lattice with the least topographic error, "
        "and by the likelihood estimator with each number of neighbours."
    )
    result.add_table([*header, *(f"Estimator, {k}" for k in _NEIGHBOUR_COUNTS)], rows, caption)
    for curved, name in enumerate(("flat", "curved")):
        cases = {f"{name}, {c['dimension']}": c for c in validation if c["curved"] == curved}
        draw = partial(_draw_measure, estimates=cases | {"the input": estimate})
        draws = (partial(draw, key=key) for key in ("topographic_product", "topographic_error"))
        caption = f"The input and the {name} sets. The grey band is the tolerance."
        result.add_figure(plot_row(*draws), caption)


def run_dimensionality(experiment: Experiment, data: Corpus | Floats) -> None:
    """`data` is speech or any table. Rows with a missing value are excluded."""
    if isinstance(data, Corpus):
        vectors, front_end, note = data.vectors, data.front_end, ""
    else:
        vectors = data[~np.isnan(data).any(axis=1)]
        if len(vectors):  # without centring, a common scale would lose resolution
            vectors = vectors - np.median(vectors, axis=0)
        data, front_end, note = vectors, None, " Only complete rows count, with centred columns."
    count = len(np.unique(vectors[:: len(vectors) // _MAX_ESTIMATOR_VECTORS + 1], axis=0))
    if count < _MIN_VECTORS:
        raise InputError(f"too few distinct, complete vectors: need {_MIN_VECTORS}, got {count}")
    settings = replace(experiment.settings, shape=SHAPES[2], input_range=None)
    experiment = replace(experiment, settings=settings)
    validator = replace(experiment, settings=replace(settings, scaling="common"))
    result, seed, validation = experiment.result, experiment.seeds[0], []
    for curved, dimension in experiment.track_progress(product((False, True), (1, 2, 3, 4))):
        estimate = _estimate_dimension(validator, generate_manifold(dimension, curved, seed))
        validation.append({"dimension": dimension, "curved": curved, **estimate})
    estimate = _estimate_dimension(experiment, vectors)
    estimate["doubts"] = _list_caveats(estimate, validation, count)
    control, unequal = _measure_control(experiment, vectors, estimate), []
    if control["same_answer"] and control["residual_variance"] > _MAX_RESIDUAL_VARIANCE:
        estimate["doubts"].append(f"a Gaussian of rank {control['rank']} gives the same")
    for dimension, ratio in _UNEQUAL_CASES:
        case = _estimate_dimension(
            validator, generate_manifold(dimension, False, seed, side_ratio=ratio)
        )
        unequal.append({"dimension": dimension, "side_ratio": ratio, **case})
    is_synthetic = isinstance(data, Corpus) and data.is_synthetic
    source = "Synthetic speech: " if is_synthetic else "The input has "
    result.add_text(f"{source}{len(vectors):,} vectors of order {vectors.shape[1]}.{note}")
    _add_estimate(result, estimate, experiment.seed_note)
    _add_control(result, control, unequal)
    _add_validation(result, estimate, validation)
    shape = SHAPES[min(estimate["dimensionality"], len(SHAPES))]
    values = estimate | {"clear": not estimate["doubts"], "validation": validation}
    values |= {"control": control, "unequal_validation": unequal}
    experiment.finish(data, values, experiment.train_map(vectors, seed, front_end, shape=shape))
