"""Compares answers with the truth, and reports the result of `recogniser apply`."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from neuralrack._util.text import format_count, format_list
from neuralrack.machine.counters import PresentationCounts, sum_counters
from neuralrack.machine.stencil import WINNER_STENCIL
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.labels import Labels, Segment

from ..boltzmann.sequences import count_phone_errors
from ..controller.controller import build_job
from ..controller.schedule import Schedule
from ..io.annotation import Recording
from ..reports.formatting import format_duration, format_number
from ..reports.result import Result, Values
from ..reports.statistics import compute_mean_sd
from ..run import Run
from .acoustics import get_hop_seconds
from .answers import Answer

_MAX_PRINTED_ROWS = 20
_MAX_LISTED_PHONES = 12


def score_phones(answer: Answer, truth: Labels, front_end: FrontEnd) -> dict[str, int]:
    """Count the labelled frames, those that are correct, the true phones and the phone errors."""
    times = front_end.seconds(np.arange(int(answer.seconds / get_hop_seconds(front_end)) + 1))
    times = times[times + front_end.seconds(np.array(0)) <= answer.seconds + 1e-9]
    segments = () if answer.rejection else answer.segments
    names = np.array([Labels(tuple(Segment(*s[:3]) for s in segments)).at(times), truth.at(times)])
    names = names[:, names[1] != ""]
    predicted, expected = np.unique_inverse(names).inverse_indices.reshape(names.shape)
    error_count, phone_count = count_phone_errors(predicted[names[0] != ""], expected)
    counts = {"tested": len(expected), "correct": int((predicted == expected).sum())}
    return counts | {"phones": phone_count, "phone_errors": error_count}


def build_record(
    recording: Recording, answer: Answer, truth: str | Labels | None, front_end: FrontEnd
) -> Values:
    """Return a file's entry in the JSON."""
    record: Values = {"path": str(recording.path), "speaker": recording.speaker}
    record |= {"answer": answer.label, "confidence": answer.confidence}
    record |= {"rejection": answer.rejection, "adapted": answer.is_adapted}
    if answer.rejection:
        record["nearest"] = answer.best_label or None
    if isinstance(truth, Labels):
        record |= score_phones(answer, truth, front_end)
    elif truth:
        record |= {"truth": truth, "tested": 1, "correct": int(answer.label == truth)}
    return record


def compute_search_seconds(run: Run) -> float:
    """Return the emulated time of one presentation that updates no neuron."""
    schedule, order = Schedule(run.settings, 1), run.weights.shape[-1]
    job = build_job(run.settings, schedule, order, masked=False, stencil=WINNER_STENCIL)
    count = run.settings.passes  # a paging window shares its cost among several presentations
    presentations = PresentationCounts.from_range(0, count, count, job.partition.window)
    cycles = sum_counters(job, job.script.present, presentations)["cycles"]
    return cycles / count / job.rack.timing.clock_hz


def _sum_ratio(records: Sequence[Values], numerator: str, denominator: str) -> float:
    return float(sum(r[numerator] for r in records) / sum(r[denominator] for r in records))


def _format_answer(record: Values) -> str:
    if record["rejection"]:
        return f"(rejected: {record['rejection']})"
    return format_list(record["answer"].split(" "), _MAX_LISTED_PHONES, " ")


def _add_accuracy(result: Result, scored: list[Values], unit: str) -> None:
    groups = defaultdict(list)
    for record in scored:
        groups[record["speaker"]].append(record)
    by_speaker = {name: _sum_ratio(groups[name], "correct", "tested") for name in sorted(groups)}
    accuracy, spread = _sum_ratio(scored, "correct", "tested"), compute_mean_sd(by_speaker.values())
    count = sum(record["tested"] for record in scored)
    result.values |= {"accuracy": accuracy, "tested": count, "by_speaker": by_speaker}
    result.values["sd_over_speakers"] = spread["sd"]
    text = (
        f"Correct: {accuracy:.1%} of {format_count(count, 'word' if unit == 'word' else 'frame')}."
    )
    if unit == "phone":
        result.values["phone_error_rate"] = rate = _sum_ratio(scored, "phone_errors", "phones")
        text += f" Substitutions, insertions and deletions: {rate:.1%} of the true phones."
    if len(groups) > 1:
        text += f" Speakers range from {min(by_speaker.values()):.1%} to"
        text += f" {max(by_speaker.values()):.1%}, with a standard deviation of {spread['sd']:.1%}."
    result.add_text(f"{text} A rejection counts as an error.")
    if len(groups) > 1:
        rows = [[name, len(groups[name]), f"{value:.1%}"] for name, value in by_speaker.items()]
        result.add_table(["Speaker", "Files", "Correct"], rows)


def _list_errors(scored: list[Values], unit: str) -> tuple[list[str], list[list[str]]]:
    """Return the header and rows for the files with errors. For phones, the worst are first."""
    wrong = [record for record in scored if record["correct"] < record["tested"]]
    if unit == "word":
        rows = [[r["path"], r["truth"], _format_answer(r), f"{r['confidence']:.2f}"] for r in wrong]
        return ["Misrecognised", "Spoken", "Answer", "Confidence"], rows
    accuracies = sorted((r["correct"] / r["tested"], r["path"]) for r in wrong)
    rows = [[path, f"{accuracy:.1%}"] for accuracy, path in accuracies]
    return ["Misrecognised", "Frames correct"], rows


def build_result(records: list[Values], unit: str, seconds: float, rack_seconds: float) -> Result:
    """Summarise the records of `build_record`. `seconds` is the duration of their audio."""
    values = {"unit": unit, "files": records, "audio_seconds": seconds}
    result = Result(f"Recognised {unit}s", values | {"rack_seconds": rack_seconds})
    rejections = Counter(record["rejection"] for record in records if record["rejection"])
    factor = rack_seconds / seconds if seconds else 0.0
    result.values |= {"rejected": rejections.total(), "rack_real_time_factor": factor}
    causes = ", ".join(f"{cause}: {count:,}" for cause, count in rejections.items())
    result.add_text(
        f"{format_count(len(records), 'file')}, {format_duration(seconds)} of audio; "
        f"{sum(record['adapted'] for record in records):,} adapted to their speaker; "
        f"{rejections.total():,} rejected{f' ({causes})' if causes else ''}. The emulated rack's "
        f"searches took {format_duration(rack_seconds)}, or {format_number(factor)} "
        "s for each second of audio (reconstructed timing, without the front end and the decoding)."
    )
    answers = [[r["path"], _format_answer(r), f"{r['confidence']:.2f}"] for r in records]
    tables = {"Answers": (["File", "Answer", "Confidence"], answers)}
    if scored := [record for record in records if record.get("tested")]:
        _add_accuracy(result, scored, unit)
        tables = {"Errors": _list_errors(scored, unit)} | tables
        result.values["misrecognised"] = [row[0] for row in tables["Errors"][1]]
    # The terminal shows the start of the first table, or a single file's answer.
    header, rows = tables["Answers"] if len(records) == 1 else next(iter(tables.values()))
    if rows:
        result.add_table(header, rows[:_MAX_PRINTED_ROWS])
    if len(rows) > _MAX_PRINTED_ROWS:
        result.add_text(f"--json and --report list all {len(rows):,}.")
    for title, (header, rows) in tables.items():
        result.add_heading(title)
        result.add_table(header, rows)
    return result
