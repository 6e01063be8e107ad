"""One speaker: the map's ordering, its clusters, and the labels in each cluster."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from neuralrack.analysis import cluster_density, cluster_separation, u_matrix

from ..io.corpus import Corpus
from ..reports.plots import plot_row
from ..reports.plots.maps import draw_labels
from ..reports.result import Result, Values
from ..reports.statistics import format_mean_sd, rank_by_count
from ..run import Run
from . import measurements
from .experiment import Experiment

MAX_ORDERED_ERROR = 0.10  # the largest topographic error of an ordered map
_MAX_LISTED_LABELS = 5


def _list_clusters(measurement: measurements.MapMeasurement, corpus: Corpus) -> list[Values]:
    """Return the clusters that win a vector, largest first."""
    _, winners, clusters, run = measurement
    vector_clusters = clusters[winners]
    densities = cluster_density(run.lattice, run.centres, clusters)
    separation = cluster_separation(corpus.vectors, vector_clusters)
    sizes, records = np.bincount(vector_clusters), []
    for cluster in rank_by_count(sizes):
        counts = np.bincount(corpus.label_indices[(vector_clusters == cluster) & corpus.has_label])
        labels = {corpus.label_names[i]: counts[i] / counts.sum() for i in rank_by_count(counts)}
        record = {
            "neurons": np.flatnonzero(clusters == cluster),
            "vectors": sizes[cluster],
            "density": densities[cluster],
            "spread": separation.spread[cluster],
            "separation": separation.separation[cluster],
        }
        records.append(record | {"labels": labels})
    return records


def _add_clusters(result: Result, run: Run, clusters: list[Values], label_kind: str) -> None:
    def draw_histogram(axis: Axes) -> None:
        axis.hist(u_matrix(run.lattice, run.centres).ravel(), 30)
        axis.set(xlabel="distance to adjacent neurons, dB", ylabel="neurons")

    rows = []
    for number, cluster in enumerate(clusters, 1):
        labels = [f"{label} {fraction:.0%}" for label, fraction in cluster["labels"].items()]
        cells = (cluster[key] for key in ("vectors", "density", "spread", "separation"))
        listed = ", ".join(labels[:_MAX_LISTED_LABELS]) or None
        rows.append([number, len(cluster["neurons"]), *cells, listed])
    header = ["Cluster", "Neurons", "Vectors", "Density", "Spread, dB", "Separation"]
    result.add_heading("The first seed's clusters")
    result.add_table([*header, f"Most frequent {label_kind}s"], rows)
    neurons = [cluster["neurons"] for cluster in clusters]
    numbers = np.repeat(np.arange(len(clusters)) + 1, list(map(len, neurons)))
    draw_clusters = partial(draw_labels, run=run.calibrate(np.concatenate(neurons), numbers))
    figure = plot_row(draw_clusters, draw_histogram)
    result.add_figure(figure, "The clusters on the lattice, and a histogram of the U-matrix.")


def run_single_speaker(experiment: Experiment, corpus: Corpus) -> None:
    experiment.add_introduction(corpus)
    maps, speech = measurements.measure_maps(experiment, corpus)
    control = measurements.measure_control(experiment, corpus.vectors)
    result, run, error = experiment.result, maps[0].run, speech["topographic_error"]
    is_ordered = bool(error["mean"] <= MAX_ORDERED_ERROR)
    result.add_text(
        f"The array is {'' if is_ordered else 'not fully '}ordered: its topographic error is "
        f"{format_mean_sd(error, 3)}, and our threshold is {MAX_ORDERED_ERROR:.2f}. "
        + measurements.describe_clusters(speech, control)
    )
    if len(corpus.vectors) < run.lattice.neuron_count:
        result.add_text(
            "There are fewer vectors than neurons, so nearly each has a neuron of its own, and "
            "the quantisation error and the purity are uninformative. A shorter --hop gives more."
        )
    caption = "The control is a Gaussian with the speech's mean and covariance. "
    columns = {"Speech": speech, "Control": control}
    measurements.add_measure_table(result, columns, caption + measurements.GLOSSARY)
    clusters = _list_clusters(maps[0], corpus)
    _add_clusters(result, run, clusters, corpus.label_kind)
    values = {"ordered": is_ordered, "measures": speech, "control": control, "clusters": clusters}
    experiment.finish(corpus, values | {"u_matrix": u_matrix(run.lattice, run.centres)}, run)
