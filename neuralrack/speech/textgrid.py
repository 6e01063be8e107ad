"""Praat's TextGrid text files: the long, short and chronological forms.

Praat reads all three as a sequence of free-standing numbers and quoted strings. Other words, such
as `xmin =` and `item [1]:`, are skipped, and `!` starts a comment.
"""

import re
from contextlib import suppress
from math import isfinite
from typing import NamedTuple

from ..errors import InputError

_TOKEN = re.compile(
    r'"(?P<string>(?:[^"]++|"")*+)"(?=[\s!]|\Z)|(?P<invalid>")|!.*'
    r'|(?P<number>[-+\N{MINUS SIGN}.\d][^\s!]*)|[^\s="]+'
)
_CHRONOLOGICAL_SIGNATURE = "Praat chronological TextGrid text file"


class Tier(NamedTuple):
    name: str
    has_intervals: bool  # False for a point tier
    entries: list[tuple[float, float, str]]  # start and end in seconds, and label


def parse_finite(text: str) -> float | None:
    """Return the value of `text`, or None unless it is a finite number."""
    with suppress(ValueError):
        if isfinite(value := float(text.replace("\N{MINUS SIGN}", "-"))):
            return value
    return None


class _Tokens:
    """A cursor over the numbers and strings. `kind` is that of the next token, or None."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = (match for match in _TOKEN.finditer(text) if match.lastgroup)
        self._next = next(self._matches, None)
        self._offset = 0

    @property
    def kind(self) -> str | None:
        return self._next.lastgroup if self._next else None

    def build_error(self, cause: str) -> InputError:
        """An error at the token that was read last."""
        line_number = self._text.count("\n", 0, self._offset) + 1
        return InputError(f"line {line_number}: the TextGrid is damaged or truncated: {cause}")

    def _read(self, kind: str) -> str:
        if (match := self._next) is None:
            raise self.build_error(f"expected a {kind}, got the end of the file")
        self._offset, self._next = match.start(), next(self._matches, None)
        if match.lastgroup == "invalid":
            raise self.build_error("a quote is unclosed, or is inside a label and not doubled")
        if match.lastgroup != kind:
            raise self.build_error(f"expected a {kind}, got {match[0][:40]!r}")
        return match[kind]

    def read_string(self) -> str:
        return self._read("string").replace('""', '"')

    def read_number(self) -> float:
        token = self._read("number")
        if (value := parse_finite(token)) is None:
            raise self.build_error(f"expected a number, got {token[:40]!r}")
        return value

    def skip_time_domain(self) -> None:
        self.read_number()
        self.read_number()


def parse_textgrid(text: str) -> list[Tier]:
    """The tiers, with their entries in the file's order."""
    tokens = _Tokens(text)
    signature = tokens.read_string() if tokens.kind == "string" else ""
    if signature == _CHRONOLOGICAL_SIGNATURE:
        return _parse_chronological(tokens)
    if not signature.startswith("ooTextFile") or tokens.read_string() != "TextGrid":
        raise InputError("it is not a TextGrid in Praat's long, short or chronological text form")
    tokens.skip_time_domain()
    tier_count = tokens.read_number() if tokens.kind else 0  # none follows `tiers? <absent>`
    tiers: list[Tier] = []
    # Counts are lower bounds, so that an entry added without updating them is not dropped.
    while tokens.kind or len(tiers) < tier_count:
        tiers.append(tier := _parse_tier_header(tokens))
        entry_count = tokens.read_number()
        while tokens.kind == "number":
            _parse_entry(tokens, tier)
        if len(tier.entries) < entry_count:
            raise tokens.build_error(
                f"tier {tier.name!r} has only {len(tier.entries)} of its {entry_count:.0f} "
                + ("intervals" if tier.has_intervals else "points")
            )
    return tiers


def _parse_chronological(tokens: _Tokens) -> list[Tier]:
    tokens.skip_time_domain()
    tiers = [_parse_tier_header(tokens) for _ in range(int(tokens.read_number()))]
    while tokens.kind:
        number = tokens.read_number()
        if not (number.is_integer() and 1 <= number <= len(tiers)):
            raise tokens.build_error(f"expected a tier from 1 to {len(tiers)}, got {number:g}")
        _parse_entry(tokens, tiers[int(number) - 1])
    return tiers


def _parse_tier_header(tokens: _Tokens) -> Tier:
    if (tier_class := tokens.read_string()) not in ("IntervalTier", "TextTier"):
        raise tokens.build_error(f"expected IntervalTier or TextTier, got {tier_class[:40]!r}")
    tier = Tier(tokens.read_string(), tier_class == "IntervalTier", [])
    tokens.skip_time_domain()
    return tier


def _parse_entry(tokens: _Tokens, tier: Tier) -> None:
    start = tokens.read_number()
    end = tokens.read_number() if tier.has_intervals else start
    if end < start:
        raise tokens.build_error(f"the interval from {start:g} s ends at {end:g} s")
    tier.entries.append((start, end, tokens.read_string()))
