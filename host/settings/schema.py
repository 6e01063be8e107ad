"""How a table's columns become elements: one for a number, and one for each level of a category."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any

import numpy as np

from neuralrack import InputError
from neuralrack._util.arrays import Flags, Indices
from neuralrack.errors import suggest_match

type Levels = Mapping[int, tuple[str, ...]]  # by the index of each category's column


@dataclass(frozen=True)
class Schema:
    """The names of a table's columns, if it has any, and the levels of its categories."""

    columns: tuple[str, ...] | None = None
    categories: Levels = field(default_factory=dict)

    @classmethod
    def from_record(cls, columns: Any, categories: Any, order: int) -> Schema:
        """Build a schema from stored JSON values. Raise `ValueError` if they are inconsistent."""
        levels = {int(key): tuple(map(str, names)) for key, names in dict(categories).items()}
        schema = cls(None if columns is None else tuple(map(str, columns)), levels)
        if not all(0 <= key < len(schema.columns or ()) and levels[key] for key in levels):
            raise ValueError("its categories are not among its columns, or have no levels")
        if schema.columns and len(schema.element_names) != order:
            raise ValueError(f"expected {order} columns, got {len(schema.element_names)}")
        return schema

    @property
    def element_names(self) -> tuple[str, ...]:
        """A column's name, or `name=level`. Empty if the columns have no names."""
        names: list[str] = []
        for index, name in enumerate(self.columns or ()):
            names += [f"{name}={level}" for level in self.categories.get(index, ())] or [name]
        return tuple(names)

    def count_elements(self, order: int = 0) -> Indices:
        """Return each column's number of elements. `order` is used if there are no names."""
        counts = np.ones(len(self.columns) if self.columns else order, np.int64)
        counts[list(self.categories)] = list(map(len, self.categories.values()))
        return counts

    @property
    def category_slices(self) -> dict[int, slice]:
        """The elements of each category."""
        if not self.categories:
            return {}
        bounds = list(pairwise([0, *np.cumsum(self.count_elements()).tolist()]))
        return {index: slice(*bounds[index]) for index in sorted(self.categories)}

    def expand_option(self, option: str, value: Any, default: Any, order: int) -> list[Any]:
        """Return a value for each element, from a list by column or a mapping by name or pattern.

        Columns without names are called by their indices.
        """
        counts = self.count_elements(order)
        if isinstance(value, Mapping):
            names = self.columns or tuple(map(str, range(order)))
            values = [default] * len(names)
            # Patterns come first, so that a name overrides them wherever it stands.
            for key in sorted(value, key=lambda key: key in names or "*" not in key):
                for index in _match_columns(option, key, names):
                    values[index] = value[key]
        elif len(values := list(value)) != len(counts):
            raise InputError(f"{option}: expected {len(counts):,} values, got {len(values):,}")
        return list(np.repeat(np.array(values, object), counts))

    def describe_missing_values(self, is_missing: Flags) -> str:
        """`is_missing` is [row, element]. A missing level counts as one value."""
        counts = self.count_elements(is_missing.shape[1])
        value_count = np.count_nonzero(is_missing, axis=0)[np.cumsum(counts) - 1].sum()
        row_count = np.count_nonzero(is_missing.any(axis=1))
        return (
            f"missing values: {value_count:,}, in {row_count:,} rows; a row's other values are used"
        )


def _match_columns(option: str, key: str, names: tuple[str, ...]) -> list[int]:
    if key in names:
        return [names.index(key)]
    pattern = key.casefold().replace("[", "[[]").replace("?", "[?]")
    if matches := [i for i, name in enumerate(names) if fnmatchcase(name.casefold(), pattern)]:
        return matches
    raise InputError(f"{option}: the vectors have no column {key!r}{suggest_match(key, names)}")
