"""The effect of the block length, on vowels alone and with nasals and fricatives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from neuralrack._util.arrays import Flags
from neuralrack._util.files import prefix_errors
from neuralrack.errors import InputError, validate_choice, validate_float
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.phones import classify_phones

from ..io.corpus import Corpus
from ..io.normalisation import normalise_vectors
from ..reports.plots import plot_row
from ..reports.plots.sections import draw_trends
from ..reports.statistics import format_mean_sd
from .experiment import Experiment
from .measurements import GLOSSARY, MEASURES, Measures, add_measure_table, measure_maps


def _resize_blocks(front_end: FrontEnd, milliseconds: float) -> FrontEnd:
    milliseconds = validate_float("a block length in ms", milliseconds, 0.1, 250)
    sample_count = round(milliseconds * front_end.rate_hz / 1000)
    with prefix_errors(f"blocks of {milliseconds:g} ms"):
        return replace(front_end, block_samples=sample_count, hop_samples=sample_count)


def _reanalyse_corpus(corpus: Corpus, front_end: FrontEnd) -> Corpus:
    """Analyse blocks centred on the same instants, which keeps the row count and the labels."""
    parts, sources, length = [], [], front_end.block_samples
    for recording, rows in corpus.iter_recordings():
        batches = corpus.iter_sample_blocks(recording, corpus.block_indices[rows], length)
        sources.append((recording.path, rows))
        with prefix_errors(recording.path):
            parts.append(front_end.compute_vectors(batch.ravel() for batch in batches))
    vectors = np.concatenate(parts)
    is_usable = ~front_end.is_silent(vectors)
    return replace(corpus, vectors=normalise_vectors(vectors, is_usable, sources, front_end))


def _build_phone_sets(
    corpus: Corpus, vowels: Sequence[str], consonants: Sequence[str]
) -> dict[str, list[str]]:
    """Return the phones of each condition, or no condition if no label is a vowel."""
    phones = corpus.build_summary()["labels"] if corpus.label_kind == "phone" else []
    if (vowels or consonants) and not phones:
        raise InputError("--vowels and --consonants need label files, and there are none")
    for phone in (*vowels, *consonants):
        validate_choice("a phone", phone, phones)
    classes = classify_phones(phones)
    vowels = list(vowels) or classes.vowels
    added = [phone for phone in consonants or classes.nasals_and_fricatives if phone not in vowels]
    sets = {"vowels": vowels} if vowels else {}
    return sets | ({"with nasals and fricatives": vowels + added} if vowels and added else {})


def run_block_length(
    experiment: Experiment,
    corpus: Corpus,
    milliseconds: Sequence[float],
    vowels: Sequence[str] = (),
    consonants: Sequence[str] = (),
) -> None:
    front_ends = {ms: _resize_blocks(corpus.front_end, ms) for ms in sorted(milliseconds)}
    phone_sets, result = _build_phone_sets(corpus, vowels, consonants), experiment.result
    masks: dict[str, Flags] = {
        name: np.isin(corpus.label_indices, [corpus.label_names.index(phone) for phone in phones])
        for name, phones in phone_sets.items()
    } or {"all sounds": np.ones(len(corpus.vectors), bool)}
    measures: dict[str, dict[float, Measures]] = {name: {} for name in masks}
    for ms in experiment.track_progress(front_ends):
        reanalysed = _reanalyse_corpus(corpus, front_ends[ms])
        for name, mask in masks.items():
            _, measures[name][ms] = measure_maps(experiment, reanalysed.select_rows(mask))

    experiment.add_introduction(corpus)
    if not phone_sets:
        result.add_text("No label is a known vowel (see --vowels), so all sounds are pooled.")
    conditions = []
    for name, by_length in measures.items():
        count = masks[name].sum()
        for ms, values in by_length.items():
            conditions.append({"sounds": name, "milliseconds": ms, "vectors": count, **values})
        text = f"{name.capitalize()}: {count:,} vectors"
        text += f" ({' '.join(phone_sets[name])})." if phone_sets else "."
        information = {ms: values["label_share"] for ms, values in by_length.items()}
        if all(np.isfinite(value["mean"]) for value in information.values()):
            ranked = sorted(information, key=lambda ms: information[ms]["mean"])
            cells = [f"{ms:g} ms ({format_mean_sd(information[ms])})" for ms in ranked]
            text += f" Label information is highest at {cells[-1]} and lowest at {cells[0]}."
        result.add_text(text)
        caption = f"Blocks of every length are centred on the same instants. {GLOSSARY}"
        columns = {f"{ms:g} ms": values for ms, values in by_length.items()}
        add_measure_table(result, columns, caption if name == list(measures)[-1] else "")

    label_measure = "label_share" if corpus.has_label.any() else "cluster_separation"
    draws = (
        partial(draw_trends, lines=measures, key=key, labels=("block, ms", MEASURES[key][0]))
        for key in ("quantisation_error", "topographic_error", label_measure)
    )
    result.add_figure(plot_row(*draws, height=3.4), "Bars are a standard deviation over the seeds.")
    experiment.finish(corpus, {"conditions": conditions, "phones": phone_sets})
