"""Counts and lists, formatted for messages."""

from collections.abc import Iterable


def format_count(count: int, noun: str) -> str:
    """Return text such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_list(names: Iterable[object], max_count: int, separator: str = ", ") -> str:
    """Join the first `max_count` names, and append the count of the others."""
    words = list(map(str, names))
    suffix = f" and {len(words) - max_count:,} more" if len(words) > max_count else ""
    return separator.join(words[:max_count]) + suffix
