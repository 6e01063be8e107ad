"""The sections of a page that describe one map."""

from functools import partial

import numpy as np

from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.progress import Progress
from neuralrack.speech.welch import WelchFilterBank

from ..io.corpus import Corpus
from ..run import Run
from .elements import select_informative_elements
from .formatting import format_rack_time
from .images import ImageShape
from .learning import compute_learning_curves
from .plots import plot_row, sections
from .plots.maps import draw_hits, draw_u_matrix
from .plots.prototypes import draw_prototypes
from .purity import compute_purity_baselines, describe_purity
from .result import Result, Values

_LARGE_MAP_NEURONS = 4096
_UTTERANCE_BLOCKS = 80
_SPECTROGRAM_COLUMNS = 400
_SPECTROGRAM_FLOOR = 1e-6  # relative to the peak power


def _select_utterance(corpus: Corpus) -> sections.UtteranceView:
    """Return the first blocks of a recording, preferring one that is labelled and long."""

    def rank_rows(rows: slice) -> tuple[bool, int]:
        return bool(corpus.has_label[rows].any()), min(rows.stop - rows.start, _UTTERANCE_BLOCKS)

    recording, rows = max(corpus.iter_recordings(), key=lambda pair: rank_rows(pair[1]))
    front_end, first = corpus.front_end, corpus.block_indices[rows.start]
    offsets = corpus.block_indices[rows] - first
    offsets = offsets[offsets < _UTTERANCE_BLOCKS]
    count, rows = offsets[-1] + 1, slice(rows.start, rows.start + len(offsets))
    # Silent blocks have no row. A spectrum's floor is known; otherwise the last row is repeated.
    vectors = corpus.vectors[rows][np.searchsorted(offsets, np.arange(count), "right") - 1]
    indices = np.full(count, -1)
    if front_end.is_spectrum:
        vectors[:] = -front_end.range_db
    vectors[offsets], indices[offsets] = corpus.vectors[rows], corpus.label_indices[rows]
    labels = [corpus.label_names[index] if index >= 0 else "" for index in indices]

    centres = first - 0.5 + count * (np.arange(_SPECTROGRAM_COLUMNS) + 0.5) / _SPECTROGRAM_COLUMNS
    length = max(front_end.rate_hz // 64, 16)
    blocks = np.concatenate(list(corpus.iter_sample_blocks(recording, centres, length)))
    powers = WelchFilterBank(length, length, length // 2).compute_powers(blocks.ravel())[0]
    floor = max(float(powers.max()) * _SPECTROGRAM_FLOOR, 1e-37)
    name = f"{recording.name}, from {first * front_end.hop_samples / front_end.rate_hz:.2f} s"
    return sections.UtteranceView(name, vectors, labels, 10 * np.log10(np.maximum(powers, floor)))


def calibrate_on_corpus(run: Run, corpus: Corpus, winners: Indices) -> Run:
    """Return `run` with the labels of `corpus`, or unchanged if it has none."""
    if not (mask := corpus.has_label).any():
        return run
    return run.calibrate(winners[mask], np.array(corpus.label_names)[corpus.label_indices[mask]])


def add_map_sections(
    result: Result,
    run: Run,
    data: Corpus | Floats | None,
    progress: Progress | None = None,
    image_shape: ImageShape | None = None,
    retrain: bool = True,
) -> Values:
    """Add each section that `data` allows, and return the sections' JSON values.

    Learning curves need `retrain`.
    """
    corpus = data if isinstance(data, Corpus) else None
    vectors = data.vectors if isinstance(data, Corpus) else data
    winners = None if vectors is None else run.winners(vectors)
    if corpus and winners is not None:
        run = calibrate_on_corpus(run, corpus, winners)
    values: Values = {}

    if run.labelling:
        values |= {"purity": run.labelling.purity, "neuron_labels": run.labelling.labels}
        values |= compute_purity_baselines(run.labelling)
        result.add_heading(f"{corpus.label_kind.capitalize() if corpus else 'Label'} map")
        result.add_figure(
            plot_row(partial(sections.draw_label_map, run=run), height=8),
            "Each neuron has the label that it won most often; a pale one won no labelled vector, "
            f"and has that of the nearest that did. {describe_purity(run.labelling)}",
        )
    result.add_heading("U-matrix")
    draws = [partial(draw_u_matrix, run=run)]
    caption = "Bright ridges, where adjacent neurons are far apart, separate the clusters."
    if winners is not None:
        draws.append(partial(draw_hits, run=run, winners=winners))
        caption += " On the right, the vectors that each neuron won; black is none."
    result.add_figure(plot_row(*draws), caption)

    names = run.element_names
    is_spectrum = run.front_end and run.front_end.is_spectrum
    result.add_heading(f"Each neuron's {'spectrum' if is_spectrum else 'weights'}")
    if image_shape:
        draw_weights = partial(draw_prototypes, run=run, image_shape=image_shape)
        result.add_figure(plot_row(draw_weights, height=9), "As images, all on one scale.")
    else:
        caption = f"From {names[0]} on the left to {names[-1]} on the right, all on one scale."
        figure = plot_row(partial(sections.draw_weight_curves, run=run), height=9)
        result.add_figure(figure, caption)
    result.add_heading("Component planes")
    # A large map's planes compress poorly, so fewer of them fit the page's size bound.
    max_planes = sections.MAX_PLANES // (1 if run.lattice.neuron_count <= _LARGE_MAP_NEURONS else 4)
    elements = select_informative_elements(run, max_planes).tolist()
    caption = "One element of every neuron's weights, from dark (low) to bright (high)."
    if len(elements) < len(names):
        caption += f" These are the {len(elements)} most informative of {len(names):,}."
    result.add_figure(sections.plot_component_planes(run, elements), caption)

    if corpus and corpus.front_end.features != "file":
        utterance = _select_utterance(corpus)
        result.add_heading("An utterance's path")
        caption = f"{utterance.name}: its spectrogram, and its winners over the U-matrix."
        result.add_figure(sections.plot_utterance(run, utterance), caption)
    if vectors is not None:
        result.add_heading("Learning curves")
        curves = compute_learning_curves(run, vectors, progress) if retrain else None
        values["learning_curves"] = curves
        if not retrain:
            result.add_text("They are omitted, as they repeat the training: give --curves.")
        elif curves:
            result.add_figure(sections.plot_learning_curves(curves), "On up to 2,000 vectors.")
        else:
            result.add_text("There are none: training on these vectors does not give this map.")
    if "cycles" in run.stats:
        result.add_heading("The rack's time")
        result.add_preformatted(format_rack_time(run.stats))
        result.add_text(
            f"That is {run.stats['presentations']:,} presentations on {run.settings.rack.cards} "
            "cards. The timing is our reconstruction, and no measurement of the 1984 rack."
        )
    return values
