"""Recognises categorical columns, and encodes each as one indicator element for each level."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from neuralrack import InputError, limits
from neuralrack._util.arrays import Floats, Indices
from neuralrack._util.text import format_list

from ..settings.schema import Levels, Schema
from .cells import MISSING

MAX_DETECTED_LEVELS = 100
_MISSING_LEVELS = MISSING - {"None", "none", "NONE"}  # as in "insurance: none"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}([ T].*)?|\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}",
    re.I,
)
_FINAL_STOP = re.compile(r"(?<=[^\W\d])\.$")
_CASE_SENSITIVE = re.compile(r".|((.)\2)+")  # one-letter codes, and genotypes such as Aa and AA
_MIN_FREE_TEXT_SPACES = 2


class Factor(NamedTuple):
    """A column as indices into its sorted distinct values."""

    codes: Indices  # -1 for a missing value
    levels: tuple[str, ...]

    def get_float_codes(self) -> Floats:
        return np.where(self.codes < 0, np.nan, self.codes)


def format_level(value: Any) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))  # a column of integers becomes float if one is missing
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def _get_level_key(level: str) -> tuple[str, str]:
    """Spellings of one level, such as "Rent", "rent" and "rent.", have the same key."""
    folded = _FINAL_STOP.sub("", unicodedata.normalize("NFKC", level).casefold())
    return folded, level if _CASE_SENSITIVE.fullmatch(folded) else ""


def _sort_levels(spellings: Iterable[str]) -> tuple[str, ...]:
    """Return the first spelling of each level, in an order that no spelling affects."""
    levels: dict[tuple[str, str], str] = {}
    for spelling in spellings:
        levels.setdefault(_get_level_key(spelling), spelling)
    return tuple(levels[key] for key in sorted(levels))


def factorise(values: Any, is_candidate: bool = False) -> Factor:
    """`values` is a one-dimensional array or a series.

    A candidate with far too many values to be a category is returned without merging or sorting.
    """
    import pandas

    codes, distinct = pandas.factorize(values)
    if is_candidate and len(distinct) > 10 * limits.LEVELS:
        return Factor(codes, tuple(distinct.tolist()))
    texts = list(map(format_level, distinct.tolist()))
    by_frequency = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable").tolist()
    levels = _sort_levels(texts[i] for i in by_frequency if texts[i] not in _MISSING_LEVELS)
    indices = {_get_level_key(level): index for index, level in enumerate(levels)}
    new_codes = [-1 if text in _MISSING_LEVELS else indices[_get_level_key(text)] for text in texts]
    return Factor(np.array([*new_codes, -1])[codes], levels)


def find_omission_reason(factor: Factor) -> str | None:
    """Return why a text column is not a category, or None if it is one."""
    level_count = len(factor.levels)
    sample = list(map(str, factor.levels[:: level_count // 200 + 1]))
    if level_count < 2:
        return "constant" if level_count else "empty"
    if 2 * sum(bool(_DATE.fullmatch(level)) for level in sample) > len(sample):
        return "dates"
    if 2 * level_count > np.count_nonzero(factor.codes >= 0):
        has_phrases = np.mean([level.count(" ") for level in sample]) >= _MIN_FREE_TEXT_SPACES
        return "free text" if has_phrases else "identifiers"
    return f"over {MAX_DETECTED_LEVELS} levels" if level_count > MAX_DETECTED_LEVELS else None


def merge_levels(columns: tuple[str, ...] | None, file_levels: Sequence[Levels]) -> Schema:
    """Return the schema that has every level of every file."""
    categories = {}
    for index in file_levels[0]:
        levels = _sort_levels(level for levels in file_levels for level in levels.get(index, ()))
        if not 0 < len(levels) <= limits.LEVELS:
            raise InputError(
                f"column {(columns or ())[index]!r} has {len(levels):,} levels, and a category "
                f"must have 1 to {limits.LEVELS:,}"
            )
        categories[index] = levels
    return Schema(columns, categories)


def _get_loose_key(level: str) -> float | str:
    with suppress(ValueError):
        return float(level)
    return _get_level_key(level)[0]


def _match_levels(levels: Sequence[str], known: Sequence[str]) -> Indices:
    """Return each level's index in `known`, or -1. Case and number format count only if needed."""
    keys = list(map(_get_loose_key, known))
    counts = Counter(keys)
    loose = {key: index for index, key in enumerate(keys) if counts[key] == 1}
    exact = {level: index for index, level in enumerate(known)}
    return np.array([exact.get(x, loose.get(_get_loose_key(x), -1)) for x in levels], np.int64)


def encode_categories(table: Floats, levels: Levels, schema: Schema) -> tuple[Floats, list[str]]:
    """Replace columns of indices into `levels` by the indicators of `schema`.

    Return the elements, and a note on each column that has unseen levels, which become missing.
    """
    counts, notes = schema.count_elements(), []
    if len(table) * counts.sum() > limits.TABLE_VALUES:
        raise InputError(
            f"with an element for each level, {len(table):,} rows of order {counts.sum():,} exceed "
            f"the limit of {limits.TABLE_VALUES:,} values; leave out a category with many levels"
        )
    elements = np.repeat(table, counts, axis=1)
    for column, indicators in schema.category_slices.items():
        known = schema.categories[column]
        matches = _match_levels(levels[column], known)
        own_codes = np.nan_to_num(table[:, column], nan=-1).astype(np.int64)
        codes = np.append(matches, -1)[own_codes]
        elements[:, indicators] = codes[:, None] == np.arange(len(known))
        elements[codes < 0, indicators] = np.nan
        if unseen := [repr(levels[column][index]) for index in np.flatnonzero(matches < 0)]:
            count = np.count_nonzero((codes < 0) & (own_codes >= 0))
            notes.append(
                f"column {(schema.columns or ())[column]!r} has levels that the map has not seen, "
                f"which count as missing in {count:,} rows: {format_list(unseen, 5)}"
            )
    return elements, notes


def describe_categories(schema: Schema) -> str:
    names = schema.columns or ()
    items = (
        f"{names[index]} ({len(levels)} levels)" for index, levels in schema.categories.items()
    )
    return f"categories, each weighing as one column: {format_list(items, 50)}"
