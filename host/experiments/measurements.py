"""Measures of a map's ordering, clusters and labels, and tables that compare them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from neuralrack import analysis
from neuralrack._util.arrays import Floats, Indices

from ..io.corpus import Corpus
from ..reports.result import Result
from ..reports.statistics import MeanSd, aggregate_trials, format_mean_sd
from ..run import Run
from .experiment import Experiment

type Measures = dict[str, MeanSd]

# Each measure's title in a table, and its decimal places.
MEASURES = {
    "topographic_error": ("Topographic error", 3),
    "topographic_product": ("Topographic product", 4),
    "quantisation_error": ("Quantisation error, dB", 1),
    "adjacent_distance": ("Adjacent neurons' distance, dB", 1),
    "clusters": ("Clusters", 1),
    "cluster_density": ("Cluster density, neurons/dB", 2),
    "cluster_separation": ("Cluster separation", 2),
    "purity": ("Label purity", 2),
    "label_share": ("Label information", 2),
    "label_separation": ("Separation of the labels", 2),
}
GLOSSARY = (
    "A cluster is a basin of the U-matrix that wins a vector. Its density is 1 over the mean "
    "distance between its adjacent neurons. Separation is the distance from a group's mean to the "
    "closest group's, over the sum of their spreads: below 1 they overlap, and it is undefined for "
    "one cluster. Purity is the fraction of vectors that have their winner's most frequent label, "
    "and is high by chance when a neuron wins few. Label information is the normalised mutual "
    "information of winner and label, where 0 is chance."
)
_MAX_CONTROL_VECTORS = 200_000


class MapMeasurement(NamedTuple):
    measures: dict[str, float]
    winners: Indices
    clusters: Indices  # [neuron]
    run: Run


def measure_map(run: Run, vectors: Floats, labels: Indices | None = None) -> MapMeasurement:
    """Measure one map. `labels` has each vector's label index, or -1 if it has no label."""
    winners, quality, _ = run.map(vectors)
    lattice, centres = run.lattice, run.centres
    clusters = analysis.find_clusters(lattice, centres)
    nonempty = np.unique(clusters[winners])
    densities = analysis.cluster_density(lattice, centres, clusters)[nonempty]
    densities = densities[np.isfinite(densities)]
    measures = dict.fromkeys(MEASURES, np.nan) | {
        **quality._asdict(),
        "topographic_product": analysis.topographic_product(lattice, centres),
        "adjacent_distance": float(analysis.u_matrix(lattice, centres).mean()),
        "clusters": len(nonempty),
        "cluster_density": float(np.median(densities)) if len(densities) else np.nan,
        "cluster_separation": analysis.cluster_separation(vectors, clusters[winners]).overall,
    }
    if labels is not None and (mask := labels >= 0).any():
        labels = labels[mask]
        measures["purity"] = analysis.label_purity(winners[mask], labels)
        measures["label_share"] = analysis.mutual_information(winners[mask], labels).share
        measures["label_separation"] = analysis.cluster_separation(vectors[mask], labels).overall
    return MapMeasurement(measures, winners, clusters, run)


def measure_maps(experiment: Experiment, corpus: Corpus) -> tuple[list[MapMeasurement], Measures]:
    """Train and measure a map for each seed. Also return the statistics over the seeds."""
    runs = experiment.train_maps(corpus.vectors, corpus.front_end)
    maps = [measure_map(run, corpus.vectors, corpus.label_indices) for run in runs]
    return maps, aggregate_trials([measurement.measures for measurement in maps])


def sample_gaussian(vectors: Floats, seed: int) -> Floats:
    """Draw a sample of the same size from a Gaussian with the same mean and covariance."""
    mean, covariance = vectors.mean(axis=0), np.atleast_2d(np.cov(vectors.T, bias=True))
    size = min(len(vectors), _MAX_CONTROL_VECTORS)
    return np.random.default_rng(seed).multivariate_normal(mean, covariance, size, "ignore")


def measure_control(experiment: Experiment, vectors: Floats) -> Measures:
    """Measure maps of a Gaussian with the mean and covariance of `vectors`, without clusters."""
    trials = []
    for seed in experiment.seeds:
        sample = sample_gaussian(vectors, seed)
        trials.append(measure_map(experiment.train_map(sample, seed), sample).measures)
    return aggregate_trials(trials)


def add_measure_table(
    result: Result,
    columns: Mapping[str, Measures],
    caption: str,
    formats: Mapping[str, tuple[str, int]] = MEASURES,
) -> None:
    """Add a table with a row for each measure of `formats` that some column has."""
    rows = []
    for name, (title, decimals) in formats.items():
        cells = [column.get(name) for column in columns.values()]
        if any(cell and np.isfinite(cell["mean"]) for cell in cells):
            rows.append([title, *(format_mean_sd(cell, decimals) for cell in cells)])
    result.add_table(["", *columns], rows, caption)


def describe_clusters(speech: Measures, control: Measures) -> str:
    """State whether the speech has more clusters than the control in every seed."""
    observed, by_chance = speech["clusters"], control["clusters"]
    counts = f"{format_mean_sd(observed, 1)}, against {format_mean_sd(by_chance, 1)} in the control"
    if observed["values"].min() > by_chance["values"].max():
        return f"It has discernible clusters: {counts}."
    return f"The count of clusters is no clear evidence that there are any: {counts}."
