"""Writes answers as Praat TextGrids, as ESPS .lab files, or as the rows of a CSV file."""

from collections.abc import Iterator
from pathlib import Path

from neuralrack._util.files import write_text

from .answers import Answer

CSV_HEADER = "recording", "start_seconds", "end_seconds", "label", "confidence", "rejection"


def _list_intervals(answer: Answer) -> list[tuple[float, float, str, str]]:
    """Return (start, end, label, confidence) for all of the recording. A gap has empty texts."""
    intervals, time = [], 0.0
    for start, end, label, confidence in () if answer.rejection else answer.segments:
        if start > time:
            intervals.append((time, start, "", ""))
        intervals.append((start, time := end, label, f"{confidence:.2f}"))
    if (end := round(answer.seconds, 7)) > time or not intervals:
        intervals.append((time, max(end, 1e-4), "", ""))  # Praat needs a positive duration
    return intervals


def _iter_textgrid_lines(answer: Answer, unit: str) -> Iterator[str]:
    intervals = _list_intervals(answer)
    domain = "xmin = 0", f"xmax = {intervals[-1][1]}"
    yield from ('File type = "ooTextFile"', 'Object class = "TextGrid"', "", *domain)
    yield from ("tiers? <exists>", "size = 2", "item []:")
    for number, name in enumerate((f"{unit}s", "neuralrack confidence"), 1):
        yield f"    item [{number}]:"
        header = 'class = "IntervalTier"', f'name = "{name}"', *domain
        yield from (f"        {line}" for line in (*header, f"intervals: size = {len(intervals)}"))
        for index, (start, end, *texts) in enumerate(intervals, 1):
            text = texts[number - 1].replace('"', '""')
            yield f"        intervals [{index}]:"
            for line in (f"xmin = {start}", f"xmax = {end}", f'text = "{text}"'):
                yield f"            {line}"


def _iter_lab_lines(answer: Answer) -> Iterator[str]:
    yield from ("comment written by neuralrack", "nfields 1", "#")
    for _, end, label, _ in _list_intervals(answer):
        yield f"{end:.7f} 125 {' '.join(label.split())}".rstrip()


def write_label_file(path: Path, answer: Answer, unit: str) -> None:
    """Write the format that the suffix names. A rejected recording has one empty interval."""
    is_lab = path.suffix.lower() == ".lab"
    lines = _iter_lab_lines(answer) if is_lab else _iter_textgrid_lines(answer, unit)
    write_text(path, "\n".join(lines) + "\n")


def list_csv_rows(path: Path, answer: Answer) -> list[tuple[object, ...]]:
    """Return a row for each segment, or one row without a label for a rejected recording."""
    if answer.rejection:
        return [(str(path), 0.0, round(answer.seconds, 7), None, 0.0, answer.rejection)]
    return [(str(path), *s[:3], round(s.confidence, 4), None) for s in answer.segments]
