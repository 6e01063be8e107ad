"""Label files: Praat TextGrids, ESPS/Festival and HTK .lab, TIMIT .phn, and Audacity .txt."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._util.arrays import Floats, Indices
from .._util.files import prefix_errors
from ..errors import InputError, suggest_match
from .textgrid import Tier, parse_finite, parse_textgrid

_SUFFIXES = (".TextGrid", ".phn", ".lab", ".txt")  # in order of preference
TIMIT_RATE_HZ = 16_000
_HTK_TICKS_PER_SECOND = 10_000_000
_MIN_HTK_SECONDS = 0.01  # a file that ends sooner has other units
_MAX_FILE_BYTES = 256 << 20
_PHONE_TIERS = ("phones", "phone", "phonetic", "phonemes", "phoneme", "segments", "segment", "mau")

_TABBED_TIMES = re.compile(r" *\S+ *\t *\S+ *\t")
_DECIMAL_COMMA = re.compile(r",(?=\d{6}$)")
# A spreadsheet saves 0.000000 as 0.
_AUDACITY_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*-?\d+(?:[.,]\d+)?\t-?\d+(?:[.,]\d+)?\s")
# An unclosed quote or a final backslash, which HTK rejects, is literal: SAMPA has "a and r\.
_HTK_NAME = re.compile(
    r"""(?P<quote>["'])(?P<quoted>(?:\\.|(?!(?P=quote))[^\\])*+)(?P=quote)(?!\S)"""
    r"|(?P<bare>(?:\\.|\S)++)"
)
_HTK_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")


class _LabelLine(NamedTuple):
    line_number: int
    times: tuple[str, str]
    label_text: str  # the rest of the line
    is_tabbed: bool


class Segment(NamedTuple):
    start_seconds: float
    end_seconds: float
    label: str


@dataclass(frozen=True)
class Labels:
    """A recording's labelled segments.

    Attributes
    ----------
    segments : tuple of (start_seconds, end_seconds, label)
        Sorted by start time. There may be gaps between them.
    """

    segments: tuple[Segment, ...]

    def find_segments(self, seconds: Floats) -> Indices:
        """Return the segment index at each time, or -1. A boundary is in the later segment."""
        starts = np.array([segment.start_seconds for segment in self.segments])
        ends = np.array([*(segment.end_seconds for segment in self.segments), -np.inf])
        index = np.searchsorted(starts, seconds, "right") - 1
        return np.where(seconds < ends[index], index, -1)

    def at(self, seconds: Floats) -> list[str]:
        """Look up labels by time.

        Parameters
        ----------
        seconds : ndarray of float
            Times in the recording. A boundary belongs to the later segment.

        Returns
        -------
        list of str
            The label at each time, or "" in a gap.
        """
        names = [*(segment.label for segment in self.segments), ""]
        return [names[index] for index in self.find_segments(seconds).tolist()]


def read_phones_at(label_file: Path, seconds: Floats) -> list[str]:
    return read_labels(label_file).at(seconds)


def label_file_of(recording: Path) -> Path | None:
    """Find a recording's label file.

    Parameters
    ----------
    recording : Path
        The audio file.

    Returns
    -------
    Path or None
        The first .TextGrid, .phn, .lab or Audacity .txt file with the same directory and stem.
    """
    for suffix in _SUFFIXES:
        for spelling in (suffix, suffix.lower(), suffix.upper()):
            path = recording.with_suffix(spelling)
            if path.is_file() and (suffix != ".txt" or _has_audacity_labels(path)):
                return path
    return None


def _has_audacity_labels(path: Path) -> bool:
    """A .txt file beside a recording is more often a transcript."""
    with prefix_errors(path), path.open("rb") as file:
        return _AUDACITY_LINE.match(file.read(256)) is not None


def read_labels(path: Path | str, tier: str | None = None, rate_hz: int = TIMIT_RATE_HZ) -> Labels:
    """Read a label file in any of the formats that docs/speech.md lists.

    Parameters
    ----------
    path : path-like
        The file. Its suffix and its content determine the format.
    tier : str, optional
        The tier of a TextGrid. The default is the only interval tier, or one named for phones.
    rate_hz : int, default=16000
        The sample rate in which a .phn or .wrd file counts time.

    Returns
    -------
    Labels
        The segments that have a label and a positive duration.
    """
    path = Path(path)
    with prefix_errors(path):
        text = _read_text(path)
        if path.suffix.lower() == ".textgrid":
            segments = _parse_tier(text, tier)
        elif path.suffix.lower() in (".phn", ".wrd"):
            segments = _build_segments(_split_rows(text), rate_hz, _parse_plain_label)
        elif any(line.strip() == "#" for line in text.splitlines()):
            segments = _parse_esps(text)
        else:
            segments = _parse_lab(text)
    return Labels(tuple(s for s in segments if s.label and s.end_seconds > s.start_seconds))


def _read_text(path: Path) -> str:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"a label file may have {_MAX_FILE_BYTES >> 20} MiB at the most")
    raw = path.read_bytes()
    # Praat writes UTF-16, with its mark, as soon as one label is not ASCII.
    is_utf16 = raw.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start:,} is not UTF-8: save it as UTF-8 or UTF-16") from None
    if not text.strip():
        raise InputError("the file is empty")
    return "\n".join([*text.splitlines(), ""])


def _parse_time(field: str, line_number: int) -> float:
    if (time := parse_finite(field)) is None:
        raise InputError(f"line {line_number}: {field[:40]!r} is not a time")
    return time


def _append_segment(segments: list[Segment], segment: Segment, line_number: int) -> None:
    previous_start = segments[-1].start_seconds if segments else -np.inf
    if not previous_start <= segment.start_seconds <= segment.end_seconds:
        raise InputError(f"line {line_number}: the times run backwards")
    segments.append(segment)


def _parse_esps(text: str) -> list[Segment]:
    """A header that ends in `#`, then `end_seconds [colour [label]]`."""
    lines = [line.strip() for line in text.splitlines()]
    body_index = lines.index("#") + 1
    header = dict(pair for line in lines[:body_index] if len(pair := line.split()) == 2)
    segments: list[Segment] = []
    for line_number, line in enumerate(lines[body_index:], body_index + 1):
        if fields := line.split(maxsplit=2):
            start = segments[-1].end_seconds if segments else 0.0
            end = _parse_time(fields[0], line_number)
            if len(fields) > 1 and not fields[1].lstrip("-").isdigit():
                raise InputError(
                    f"line {line_number}: expected an end time, a colour number and a label"
                )
            label = "".join(fields[2:]).partition(header.get("separator", ";"))[0].strip()
            _append_segment(segments, Segment(start, end, label), line_number)
    return segments


def _split_rows(text: str) -> list[_LabelLine]:
    """Lines of `start end [label ...]`, up to HTK's first alternative (`///`) or terminator."""
    rows = []
    for line_number, line in enumerate(text.splitlines(), 1):
        if (fields := line.split(maxsplit=2)) in (["///"], ["."]):
            break
        if not fields or fields[0] == "\\":  # Audacity's frequency range for the previous label
            continue
        if len(fields) < 2:
            raise InputError(
                f"line {line_number}: expected a start, an end and a label: {line[:40]!r}"
            )
        is_tabbed = _TABBED_TIMES.match(line) is not None
        label_text = line.split("\t", 2)[2] if is_tabbed else "".join(fields[2:])
        rows.append(_LabelLine(line_number, (fields[0], fields[1]), label_text, is_tabbed))
    return rows


def _build_segments(
    rows: list[_LabelLine], ticks_per_second: float, parse_label: Callable[[_LabelLine], str]
) -> list[Segment]:
    segments: list[Segment] = []
    for row in rows:
        start, end = (_parse_time(time, row.line_number) / ticks_per_second for time in row.times)
        _append_segment(segments, Segment(start, end, parse_label(row)), row.line_number)
    return segments


def _parse_plain_label(row: _LabelLine) -> str:
    """The first field after the times. It may contain spaces if tabs separate the fields."""
    if row.is_tabbed:
        return " ".join(row.label_text.partition("\t")[0].split())
    return "".join(row.label_text.split()[:1])


def _parse_htk_label(row: _LabelLine) -> str:
    """The first name after the times, by "Strings and Names" in the HTK Book."""
    if not (match := _HTK_NAME.match(row.label_text.strip())):
        return ""
    name = match["bare"] if match["quoted"] is None else match["quoted"]
    try:
        return _HTK_ESCAPE.sub(
            lambda escape: bytes([int(escape[1], 8)]) if escape[1] else escape[2], name.encode()
        ).decode()
    except UnicodeDecodeError:
        raise InputError(
            f"line {row.line_number}: the octal escapes in {name[:40]} are not UTF-8"
        ) from None


def _parse_lab(text: str) -> list[Segment]:
    """HTK's format, or the same columns in seconds, as Audacity and WaveSurfer write them."""
    rows = _split_rows(text)
    for index, row in enumerate(rows):
        # Audacity may write the locale's decimal comma, always with six decimals.
        start, end = (_DECIMAL_COMMA.sub(".", time) for time in row.times)
        rows[index] = row._replace(times=(start, end))
    times = [_parse_time(time, row.line_number) for row in rows for time in row.times]
    if not rows or max(times) >= _MIN_HTK_SECONDS * _HTK_TICKS_PER_SECOND:
        return _build_segments(rows, _HTK_TICKS_PER_SECOND, _parse_htk_label)
    if not any("." in time for row in rows for time in row.times):
        raise InputError(
            "read in HTK's units of 100 ns, it ends within 10 ms; if its times count samples, "
            "name it .phn"
        )
    return _build_segments(rows, 1, _parse_plain_label)


def _parse_tier(text: str, tier_name: str | None) -> list[Segment]:
    tier = _select_tier([tier for tier in parse_textgrid(text) if tier.has_intervals], tier_name)
    return sorted(
        Segment(start, end, " ".join(label.split())) for start, end, label in tier.entries
    )


def _select_tier(tiers: list[Tier], requested: str | None) -> Tier:
    if not tiers:
        raise InputError("the TextGrid has no tier of intervals")
    if requested is None and len(tiers) == 1:
        return tiers[0]
    names = [tier.name for tier in tiers]
    for name in _PHONE_TIERS if requested is None else [requested]:
        matches = [tier for tier in tiers if tier.name.casefold() == name.casefold()]
        if len(matches := [tier for tier in matches if tier.name == name] or matches) > 1:
            raise InputError(f"{len(matches)} tiers are called {name!r}: rename all but one")
        if matches:
            return matches[0]
    choices = ", ".join(map(repr, names))
    if requested is None:
        raise InputError(f"no tier is named for phones: choose one of {choices} with --tier")
    raise InputError(
        f"it has no interval tier {requested!r}, only {choices}{suggest_match(requested, names)}"
    )
