from collections import Counter
from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich_click import Choice, option

from neuralrack import InputError
from neuralrack._util.files import check_output
from neuralrack._util.output_guard import is_generated
from neuralrack._util.text import format_count, format_list
from neuralrack.speech.audio import read_sample_rate
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.labels import label_file_of

from ...io.annotation import NO_LABELS_MESSAGE, AnnotationOptions, Recording, identify_recordings
from ...io.columns import ColumnSelection
from ...io.datasets import expand_inputs
from ...io.spreadsheet import write_csv
from ...recogniser.defaults import DECODERS, SHAPE, UNITS, make_front_end
from ...recogniser.label_files import CSV_HEADER, list_csv_rows, write_label_file
from ...recogniser.truth import read_truth
from ...reports.result import check_page_path
from ...settings import Settings
from ..console import print_notice, print_result, save_and_print_result, show_progress
from ..guard import GuardedGroup
from ..options import (
    file_argument,
    get_explicit_values,
    inputs_argument,
    json_option,
    output_option,
)
from ..options.speech import annotation_options, front_end_options
from ..options.table import table_options
from ..options.training import NON_SPEECH_SETTINGS, training_options

command = GuardedGroup()

_inputs_argument = inputs_argument("Recordings or feature files, or directories of them.", True)


class _Inputs:
    """A command's recordings. An unusable one is skipped only if a directory supplied it."""

    def __init__(
        self, paths: Sequence[Path], front_end: FrontEnd, options: AnnotationOptions
    ) -> None:
        self._is_explicit = expand_inputs(paths, print_notice, front_end.features == "file")
        self.recordings = identify_recordings(list(self._is_explicit), options.name_pattern)
        self.skipped: list[Path] = []

    def handle_error(self, index: int, error: InputError) -> None:
        if self._is_explicit[path := self.recordings[index].path]:
            raise error
        print_notice(f"skipped {error}")
        self.skipped.append(path)


def _resolve_front_end(front_end: FrontEnd, unit: str, first_path: Path) -> FrontEnd:
    """Give the options that were omitted the defaults for `unit`, and for the rate."""
    explicit, rate_hz = get_explicit_values(), front_end.rate_hz
    if "rate" not in explicit and front_end.features != "file" and unit == "phone":
        try:
            rate_hz = min(UNITS[unit], read_sample_rate(first_path))
        except InputError, OSError:  # reported when the file is read
            rate_hz = UNITS[unit]
    block_samples = explicit.get("block", make_front_end(rate_hz).block_samples)
    hop_samples = explicit.get("hop", block_samples // 2)
    return replace(front_end, rate_hz=rate_hz, block_samples=block_samples, hop_samples=hop_samples)


@command.command("train")
@_inputs_argument
@output_option("MODEL.npz", "Save the recogniser here.", [".npz"], required=True)
@option(
    "--unit",
    type=Choice(list(UNITS)),
    show_default="word if the names give words",
    help="One word in each recording, or phones. Phones default to a --rate of up to 16000.",
)
@option("--decoder", type=Choice(DECODERS["phone"]), default="viterbi", help="For phones.")
@json_option
@front_end_options(default_features="mfcc", default_normalise="speaker", blocks_per_hop=0.5)
@annotation_options
@table_options
@training_options(exclude=NON_SPEECH_SETTINGS, shape=SHAPE)
def _train_model(
    inputs: tuple[Path, ...],
    out: Path,
    unit: str | None,
    decoder: str,
    front_end: FrontEnd,
    annotation: AnnotationOptions,
    selection: ColumnSelection,
    settings: Settings,
    as_json: bool,
) -> None:
    """Train a recogniser of words, from file names, or of phones, from label files."""
    from ...recogniser import Recogniser

    files = _Inputs(inputs, front_end, annotation)
    unit = unit or ("word" if all(recording.word for recording in files.recordings) else "phone")
    front_end = _resolve_front_end(front_end, unit, files.recordings[0].path)
    recogniser = Recogniser(unit, front_end, settings, decoder, selection)
    truths: dict[Recording, Any] = {}
    for index, recording in enumerate(files.recordings):
        try:
            if truth := read_truth(recording, unit, annotation, front_end):
                truths[recording] = truth
        except InputError as error:
            files.handle_error(index, error)
    if not truths:
        raise InputError(NO_LABELS_MESSAGE)
    if count := len(files.recordings) - len(truths) - len(files.skipped):
        print_notice(f"left out {format_count(count, 'recording')} without labels")
    files.recordings = list(truths)
    paths, speakers = [r.path for r in truths], [r.speaker for r in truths]
    with show_progress("Training") as progress:
        recogniser.fit(paths, list(truths.values()), speakers, progress, files.handle_error)
    recogniser.save(out)

    run, labels, used = recogniser.run_, recogniser.classes_, set(paths) - set(files.skipped)
    result = {"unit": unit, "decoder": decoder, "labels": labels, "recordings": len(used)}
    result |= {"speakers": sorted(set(speakers)), "front_end": asdict(front_end)}
    result |= {"shape": run.settings.shape, **run.stats, "skipped": files.skipped, "out": out}
    text = (
        f"Trained a {run.lattice} map and {format_count(len(labels), unit)} on "
        f"{format_count(len(used), 'recording')} of {format_list(sorted(set(speakers)), 8)}\n"
        f"{unit.capitalize()}s: {format_list(labels, 20)}\nSaved {out}"
    )
    print_result(as_json, result, text)


def _plan_label_files(out: Path, suffix: str | None, recordings: list[Recording]) -> list[Path]:
    """Return each recording's checked label file, or an empty list if `out` is a CSV file."""
    is_file = out.suffix.lower() in (".csv", ".textgrid", ".lab") and not out.is_dir()
    if is_file and suffix and out.suffix.lower() != f".{suffix.lower()}":
        raise InputError(f"{out}: --format {suffix} needs a directory or a .{suffix} file")
    if is_file and out.suffix.lower() == ".csv":
        check_output(out)
        return []
    if is_file and len(recordings) > 1:
        raise InputError(f"{out}: there are {len(recordings):,} recordings, so give a directory")
    if not is_file and out.suffix and not (suffix or out.is_dir()):
        raise InputError(f"{out}: expected a directory, or a .csv, .TextGrid or .lab file")
    suffix = f".{suffix or 'TextGrid'}"
    paths = [out if is_file else (out / r.name).with_suffix(suffix) for r in recordings]
    path, count = Counter(paths).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: {count} recordings differ only in suffix, and would share it")
    for path, recording in zip(paths, recordings, strict=True):
        check_output(path)
        own = label_file_of(recording.path)
        if (
            own
            and not is_generated(own)
            and own.resolve() == path.resolve().with_suffix(own.suffix)
        ):
            raise InputError(f"{path}: it would replace or hide the labels in {own}")
    return paths


@command.command("apply")
@file_argument("model", "MODEL", "A model from `recogniser train`.")
@_inputs_argument
@output_option(
    "FILE|DIR", "A .csv file, a .TextGrid or .lab file for one recording, or a directory of them."
)
@option(
    "--format",
    "suffix",
    type=Choice(["TextGrid", "lab"], case_sensitive=False),
    show_default="TextGrid",
    help="The label files in an --out directory.",
)
@output_option("FILE.html", "Write a report, and its JSON beside it.", flag="--report")
@option("--adapt/--no-adapt", default=True, help="Adapt to each speaker's files, without labels.")
@option("--reject/--no-reject", default=True, help="Give no answer where nothing matches.")
@json_option
@annotation_options
@table_options
def _apply_model(
    model: Path,
    inputs: tuple[Path, ...],
    out: Path | None,
    suffix: str | None,
    report: Path | None,
    adapt: bool,
    reject: bool,
    annotation: AnnotationOptions,
    selection: ColumnSelection,
    as_json: bool,
) -> None:
    """Recognise recordings, and score them if their names or label files give the truth."""
    from ...recogniser import Recogniser, scoring

    if report:
        check_page_path(report)
    if suffix and not out:
        raise InputError("--format needs --out DIR")
    recogniser = Recogniser.load(model)
    recogniser.selection = selection
    unit, front_end = recogniser.unit, recogniser.front_end
    files = _Inputs(inputs, front_end, annotation)
    recordings, records, totals = files.recordings, {}, {"seconds": 0.0, "searches": 0.0}
    label_paths = _plan_label_files(out, suffix, recordings) if out else []

    def iter_rows() -> Iterator[tuple[object, ...]]:
        """Recognise and record each file. Only its CSV rows and its label file get its segments."""
        paths, speakers = [r.path for r in recordings], [r.speaker for r in recordings]
        answers = recogniser.iter_answers(paths, speakers if adapt else None, files.handle_error)
        with show_progress("Recognising") as progress:
            for index, answer in answers:
                if not reject and answer.segments:
                    answer = answer._replace(rejection=None)
                try:
                    truth = read_truth(
                        recordings[index], unit, annotation, front_end, answer.seconds
                    )
                except InputError as error:
                    print_notice(f"not scored: {error}")
                    truth = None
                records[index] = scoring.build_record(recordings[index], answer, truth, front_end)
                totals["seconds"] += answer.seconds
                totals["searches"] += answer.search_count
                if label_paths:
                    write_label_file(label_paths[index], answer, unit)
                yield from list_csv_rows(paths[index], answer)
                progress(len(records), len(paths))
        if not records:
            raise InputError("no file could be used")

    if out and not label_paths:
        write_csv(out, CSV_HEADER, iter_rows())
    else:
        for _ in iter_rows():
            pass
    rack_seconds = totals["searches"] * scoring.compute_search_seconds(recogniser.run_)
    ordered = [records[index] for index in sorted(records)]
    result = scoring.build_result(ordered, unit, totals["seconds"], rack_seconds)
    result.values |= {"skipped": files.skipped, "out": out}
    save_and_print_result(as_json, result, report)
    if out and not as_json:
        print_result(as_json, {}, f"Saved {out}")
