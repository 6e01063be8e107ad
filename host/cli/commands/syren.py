from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich_click import FloatRange, IntRange, option

from neuralrack import InputError
from neuralrack.syren.network import SyrenNetwork, compute_firings, train_network
from neuralrack.syren.normalisation import InputOptions
from neuralrack.syren.training import SyrenSettings

from ...reports.formatting import format_table
from ...reports.plots import save_figure
from ...reports.result import check_page_path
from ...syren import evaluation, results
from ...syren.evaluation import SplitCorpus, make_folds, synthesise_utterances
from ...syren.tables import Utterance, write_tracks
from ...syren.utterances import UtteranceOptions, read_utterances
from ..console import print_notice, print_result, save_and_print_result, show_progress
from ..guard import GuardedGroup, InputPath
from ..options import (
    file_argument,
    inputs_argument,
    json_option,
    option_group,
    output_option,
    picture_option,
    seed_option,
    seeds_option,
)
from ..options.table import dialect_options


class UtteranceReader(NamedTuple):
    options: UtteranceOptions

    def __call__(self, inputs: Sequence[Path]) -> list[Utterance]:
        with show_progress("Reading") as progress:
            return read_utterances(inputs, self.options, print_notice, progress)

    def match_model(self, trained: InputOptions) -> UtteranceReader:
        """Prepare tracks as the model's were. `--normalise` may name another field."""
        if self.options.peaks > trained.peaks or (self.options.normalise and not trained.normalise):
            flag = "--peaks" if self.options.peaks > trained.peaks else "--normalise"
            raise InputError(f"the model was trained without {flag}")
        field = self.options.normalise or trained.normalise
        return UtteranceReader(replace(self.options, peaks=trained.peaks, normalise=field))


command = GuardedGroup()

_inputs_argument = partial(
    inputs_argument, "Recordings, CSV files of tracks, or directories of them."
)
_input_option = partial(option, panel="Input")
_label_option = option(
    "--label",
    default="label",
    metavar="FIELD",
    help="A table's column. A recording has the fields label (the start of its name: ba in "
    "ba1.wav), rest, folder and file; a cut syllable also has stop and vowel.",
)
_tracks_option = output_option("TRACKS.csv", "Write the tracks here.", [".csv"], required=True)


@option_group("read")
@_input_option(
    "--cut", is_flag=True, help="Extract the stop-vowel syllables that label files mark."
)
@_input_option(
    "--ceiling",
    type=FloatRange(3000, 8000),
    show_default="from the pitch",
    help="The frequency, in Hz, below which five formants are sought.",
)
@_input_option("--drop-high", is_flag=True, help="Exclude a table's frequencies from 4000 Hz up.")
@_input_option("--peaks", is_flag=True, help="Give a recording's spectral peaks, not its formants.")
@_input_option(
    "--normalise", metavar="FIELD", help="Scale the frequencies by speaker, whom this field names."
)
@dialect_options
def _reader_options(ceiling: float | None, **values: Any) -> UtteranceReader:
    if ceiling and values["peaks"]:
        raise InputError("--ceiling is for formants, and --peaks replaces them")
    return UtteranceReader(UtteranceOptions(ceiling_hz=ceiling, **values))


@option_group("settings")
@option("--rate", default=SyrenSettings.rate, help="The initial learning rate.")
@option("--cycles", default=SyrenSettings.cycles, help="The maximum number of training cycles.")
@option(
    "--spread",
    default=SyrenSettings.spread,
    help="How far learning spreads across rows and rates; 0 disables it.",
)
@seed_option
def _training_options(rate: float, cycles: int, spread: float, seed: int) -> SyrenSettings:
    return SyrenSettings(rate, cycles, spread, seed).validate()


@command.command("train")
@_inputs_argument(required=True)
@output_option("MODEL.npz", "Save the model here.", [".npz"], required=True)
@_label_option
@json_option
@_reader_options
@_training_options
def _train_model(
    inputs: tuple[Path, ...],
    out: Path,
    read: UtteranceReader,
    settings: SyrenSettings,
    label: str,
    as_json: bool,
) -> None:
    """Train a recogniser on labelled utterances."""
    utterances = read(inputs)
    labels = [utterance.get_field(label) for utterance in utterances]
    if len(set(labels)) == 1:
        print_notice(f"every utterance has the label {labels[0]!r}: see --label")
    firings = compute_firings(utterance.track for utterance in utterances)
    with show_progress("Training") as progress:
        network = train_network(firings, labels, settings, progress)
    input_options = InputOptions(read.options.peaks, read.options.normalise)
    replace(network, input_options=input_options).save(out)
    predictions = map(network.predict_label, firings)
    correct_count = sum(map(eq, predictions, labels, strict=True))
    result = {
        "utterances": len(labels),
        "labels": network.labels,
        "cycles": network.cycles_run,
        "vetoes": network.vetoes.enabled.sum(),
        "training_accuracy": correct_count / len(labels),
        "out": out,
    }
    text = (
        f"{len(network.labels):,} labels, {network.cycles_run:,} cycles, "
        f"{result['vetoes']:,} vetoes; "
        f"{correct_count:,} of {len(labels):,} training utterances recognised\nSaved {out}"
    )
    print_result(as_json, result, text)


def _format_label(label: object, is_guess: bool) -> str:
    if label is None:
        return "(no response)"
    return f"{label} (a guess: no node fired)" if is_guess else str(label)


@command.command("recognise")
@file_argument("model", "MODEL", "A model from `syren train`.")
@_inputs_argument(required=True)
@option("--veto/--no-veto", default=True, help="Use the veto network.")
@picture_option("Plot the stages of the first utterance.")
@json_option
@_reader_options
def _recognise_utterances(
    model: Path,
    inputs: tuple[Path, ...],
    read: UtteranceReader,
    veto: bool,
    picture: Path | None,
    as_json: bool,
) -> None:
    """Predict each utterance's label."""
    network = SyrenNetwork.load(model)
    utterances = read.match_model(network.input_options)(inputs)
    results: list[dict[str, Any]] = []
    for utterance in utterances:
        recognition = network.recognise(compute_firings([utterance.track])[0], veto)
        results.append(
            {
                "name": utterance.name,
                "label": network.get_label(recognition),
                "guess": recognition.is_guess,
                "evidence": recognition.evidence[recognition.node],
                "fired": [network.labels[node] for node in recognition.unblocked_nodes],
            }
        )
    if picture:
        from ...syren.plots import plot_stages

        save_figure(plot_stages(network, utterances[0].track, utterances[0].name, veto), picture)
    rows = [(result["name"], _format_label(result["label"], result["guess"])) for result in results]
    text = format_table(rows, 2) + (f"\n\nSaved {picture}" if picture else "")
    print_result(as_json, {"utterances": results, "picture": picture}, text)


def _drop_rare_labels(utterances: list[Utterance], label: str, min_count: int) -> list[Utterance]:
    counts = Counter(utterance.get_field(label) for utterance in utterances)
    frequent_utterances = [u for u in utterances if counts[u.get_field(label)] >= min_count]
    if not frequent_utterances:
        raise InputError(f"no label has {min_count:,} utterances")
    if dropped_count := len(utterances) - len(frequent_utterances):
        print_notice(f"left out {dropped_count:,} utterances of labels with under {min_count}")
    return frequent_utterances


def _split_utterances(
    train: list[Utterance], test: list[Utterance], label: str, group: str | None, seeds: range
) -> list[SplitCorpus]:
    """One corpus per seed. It tests on `test` or, if that is empty, on folds of `train`."""
    tracks = [utterance.track for utterance in train + test]
    labels = [utterance.get_field(label) for utterance in train + test]
    if not test:
        groups = [utterance.get_field(group) for utterance in train] if group else None
        return [SplitCorpus(tracks, labels, make_folds(labels, groups, seed)) for seed in seeds]
    trained_labels = set(labels[: len(train)])
    if count := sum(name not in trained_labels for name in labels):
        print_notice(
            f"{count:,} test utterances have labels that are not trained, and count as wrong"
        )
    split = np.arange(len(train)), np.arange(len(train), len(labels))
    return [SplitCorpus(tracks, labels, [split]) for _ in seeds]


@command.command("evaluate")
@_inputs_argument()
@_label_option
@option(
    "--group", metavar="FIELD", help="Keep each value of this field, like speaker, in one fold."
)
@option("--test", type=InputPath(), multiple=True, help="Test on this, not on folds. Repeatable.")
@option("--least", type=IntRange(1), default=1, help="Exclude labels with fewer utterances.")
@seeds_option(5)
@option("--baselines/--no-baselines", default=True, help="Run time warping and the labelled map.")
@output_option("REPORT.html", "Write a report.")
@json_option
@_reader_options
@_training_options
def _evaluate_recognisers(
    inputs: tuple[Path, ...],
    read: UtteranceReader,
    settings: SyrenSettings,
    label: str,
    group: str | None,
    test: tuple[Path, ...],
    least: int,
    seeds: int,
    baselines: bool,
    out: Path | None,
    as_json: bool,
) -> None:
    """Cross-validate against two baselines. With no input, run the paper's two experiments."""
    if out:
        check_page_path(out)
    if test and group:
        raise InputError("--group makes folds, and --test replaces them: give one of the two")
    first_seed = settings.random_state or 0
    seed_range = range(first_seed, first_seed + seeds)
    record = {"training": vars(settings), "seeds": list(seed_range), "synthetic": not inputs}
    if inputs:
        train_set = _drop_rare_labels(read(inputs), label, least)
        test_set = read(test) if test else []
        corpora = {"test": _split_utterances(train_set, test_set, label, group, seed_range)}
        record |= {"peaks": read.options.peaks, "normalise": read.options.normalise}
        record |= {"inputs": inputs, "test_inputs": test or None, "label": label, "group": group}
    elif read.options.peaks or read.options.normalise:
        raise InputError("--peaks and --normalise need an INPUT")
    elif test or group or least > 1 or label != "label":
        raise InputError("--test, --group, --least and --label need an INPUT")
    else:
        if as_json:  # the text summary already begins with this notice
            print_notice(results.SYNTHETIC)
        corpora = {
            name: [evaluation.build_paper_protocol(name, seed) for seed in seed_range]
            for name in evaluation.PAPER
        }
        record["paper"] = evaluation.PAPER
    scores = {}
    for name, splits in corpora.items():
        with show_progress("Evaluating") as progress:
            scores[name] = evaluation.evaluate_recognisers(splits, settings, baselines, progress)
    save_and_print_result(as_json, results.build_result(scores, record), out)


def _save_tracks(utterances: list[Utterance], out: Path, as_json: bool) -> None:
    write_tracks(out, utterances)
    result = {"utterances": len(utterances), "out": out}
    print_result(as_json, result, f"Saved {len(utterances):,} utterances in {out}")


@command.command("tracks")
@_inputs_argument(required=True)
@_tracks_option
@json_option
@_reader_options
def _export_tracks(
    inputs: tuple[Path, ...], out: Path, read: UtteranceReader, as_json: bool
) -> None:
    """Write the formant tracks that the network would receive, to check or correct them."""
    _save_tracks(read(inputs), out, as_json)


@command.command("corpus")
@_tracks_option
@seed_option
@json_option
def _export_corpus(out: Path, seed: int, as_json: bool) -> None:
    """Write the synthetic substitute for the paper's corpus."""
    _save_tracks(synthesise_utterances(seed), out, as_json)


@command.command("tuning")
@picture_option("Write the picture here.", "--out", required=True)
@json_option
def _plot_tuning(out: Path, as_json: bool) -> None:
    """Plot the detectors' tuning curves."""
    from ...syren.plots import plot_tuning_curves

    save_figure(plot_tuning_curves(), out)
    print_result(as_json, {"out": out}, f"Saved {out}")
