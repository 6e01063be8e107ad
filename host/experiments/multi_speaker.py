"""Several speakers: whether clusters persist, and whether winners encode speaker or label."""

from functools import partial
from itertools import combinations, pairwise

import numpy as np

from neuralrack._util.arrays import Indices
from neuralrack.analysis import mutual_information
from neuralrack.errors import InputError

from ..io.corpus import Corpus
from ..reports.plots import plot_row
from ..reports.plots.maps import draw_labels
from ..reports.result import Result, Values
from ..reports.statistics import aggregate_trials, compute_mean_sd, format_mean_sd
from . import measurements
from .experiment import Experiment
from .measurements import GLOSSARY, MapMeasurement, Measures, measure_control, measure_maps

_MAX_SEPARATE_SPEAKERS = 6


def measure_information(winners: Indices, corpus: Corpus) -> dict[str, float]:
    """Return the winners' mutual information with speaker, label, and speaker given label."""
    speakers, mask = corpus.speaker_indices, corpus.has_label
    labels = corpus.label_indices[mask]
    values = dict.fromkeys(("speaker", "sound", "speaker_given_sound"), (np.nan, np.nan))
    if len(corpus.speakers) > 1:
        values["speaker"] = mutual_information(winners, speakers)
    if mask.any():
        values["sound"] = mutual_information(winners[mask], labels)
    if len(np.unique(speakers[mask])) > 1:
        values["speaker_given_sound"] = mutual_information(winners[mask], speakers[mask], labels)
    units = {"bits": 0, "share": 1}
    return {f"{name}_{unit}": values[name][units[unit]] for name in values for unit in units}


def _compare_clusters(
    first: MapMeasurement, second: MapMeasurement, rows: Indices | slice = slice(None)
) -> float:
    """Return the normalised mutual information of two clusterings. `rows` index the second's."""
    clusters = second.clusters[second.winners[rows]]
    return mutual_information(clusters, first.clusters[first.winners]).share


def _measure_pairs(
    experiment: Experiment, corpus: Corpus, own_maps: dict[int, list[MapMeasurement]]
) -> list[Values]:
    """Measure what each speaker retains on a map shared with one other, for every pair."""
    records, speakers = [], corpus.speakers
    for pair in experiment.track_progress(combinations(own_maps, 2)):
        is_member = np.isin(corpus.speaker_indices, pair)
        shared_maps = measure_maps(experiment, corpus.select_rows(is_member))[0]
        for index, other in (pair, pair[::-1]):
            rows = np.flatnonzero(corpus.speaker_indices[is_member] == index)
            compare = partial(_compare_clusters, rows=rows)
            retained = compute_mean_sd(map(compare, own_maps[index], shared_maps, strict=True))
            records.append(
                {"speaker": speakers[index], "with": speakers[other], "retained": retained}
            )
    return records


def _add_information_table(result: Result, information: Measures, label_kind: str) -> None:
    titles = {
        "speaker": "The speaker",
        "sound": f"The {label_kind}",
        "speaker_given_sound": f"The speaker, given the {label_kind}",
    }
    rows = [
        [title, *(format_mean_sd(information[f"{name}_{unit}"]) for unit in ("bits", "share"))]
        for name, title in titles.items()
    ]
    caption = (
        "Mutual information above that of shuffled labels, in bits and normalised. The last two "
        "rows need labels, and the last needs them for two speakers."
    )
    result.add_table(["A winner's information on", "Bits", "Normalised"], rows, caption)


def run_multi_speaker(experiment: Experiment, corpus: Corpus) -> None:
    speakers, result = corpus.speakers, experiment.result
    if len(speakers) < 2:
        raise InputError(
            f"there is only one speaker, {speakers[0]!r}: give a directory for each, or a pattern "
            "like --names '{word}_{speaker}_*'"
        )
    experiment.add_introduction(corpus)
    pooled_maps, pooled = measure_maps(experiment, corpus)
    separate, survival, own_maps = {}, {}, {}
    selected = np.linspace(0, len(speakers) - 1, _MAX_SEPARATE_SPEAKERS).round().astype(int)
    for index in experiment.track_progress(np.unique(selected)):
        name, rows = speakers[index], np.flatnonzero(corpus.speaker_indices == index)
        subset = corpus.select_rows(rows)
        maps, separate[name] = measure_maps(experiment, subset)
        own_maps[int(index)] = maps
        retained = map(partial(_compare_clusters, rows=rows), maps, pooled_maps, strict=True)
        survival[name] = {
            "clusters": separate[name]["clusters"],
            "clusters_in_control": measure_control(experiment, subset.vectors)["clusters"],
            "on_shared_map": compute_mean_sd(retained),
            "with_another_seed": compute_mean_sd(_compare_clusters(*p) for p in pairwise(maps)),
        }
    pairs = _measure_pairs(experiment, corpus, own_maps)
    control = measure_control(experiment, corpus.vectors)
    information = aggregate_trials([measure_information(m.winners, corpus) for m in pooled_maps])

    text = f"All the speakers share one map. {measurements.describe_clusters(pooled, control)}"
    separations = [measures["cluster_separation"]["values"] for measures in separate.values()]
    alone, together = compute_mean_sd(np.concatenate(separations)), pooled["cluster_separation"]
    if np.isfinite(alone["mean"] + together["mean"]):
        text += f" Their separation is {format_mean_sd(alone)} alone"
        text += f" and {format_mean_sd(together)} together."
    result.add_text(text)
    caption = "The control is a Gaussian with the mean and covariance of all the speech."
    if len(separate) < len(speakers):
        caption += f" Only {len(separate)} of the speakers are shown alone."
    columns = {f"{name} alone": measures for name, measures in separate.items()}
    columns |= {"Together": pooled, "Control": control}
    measurements.add_measure_table(result, columns, f"{caption} {GLOSSARY}")
    result.add_table(
        ["Alone", "Clusters", "In the control", "Retained on the shared map", "With another seed"],
        [[name, *map(format_mean_sd, values.values())] for name, values in survival.items()],
        "Fewer vectors give more clusters, so each speaker has a control. Retained is the "
        "normalised mutual information of a vector's cluster on its speaker's map and on another "
        "map: 1 is complete, and 0 is chance. Another seed gives the value for any new map.",
    )
    if len(speakers) > 2:
        result.add_table(
            ["Speaker", "With", "Retained on the map of the two"],
            [[pair["speaker"], pair["with"], format_mean_sd(pair["retained"])] for pair in pairs],
            "Less is retained as more speakers share a map, so compare corpora by their pairs.",
        )
    _add_information_table(result, information, corpus.label_kind)
    first = pooled_maps[0]
    by_speaker = first.run.calibrate(first.winners, np.array(speakers)[corpus.speaker_indices])
    figure = plot_row(partial(draw_labels, run=by_speaker), height=6)
    result.add_figure(figure, "The speaker that each neuron won most often.")
    values = {"alone": separate, "together": pooled, "control": control, "survival": survival}
    experiment.finish(corpus, {**values, "pairs": pairs, "information": information}, first.run)
