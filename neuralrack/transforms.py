"""Non-linear steps before the scaling: a function of each column, then unit length for each row."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from . import limits
from ._util.arrays import Floats, Indices
from ._util.sparse import is_sparse, iter_dense_batches
from .errors import InputError

IDENTITY = "none"


class _Function(NamedTuple):
    forward: np.ufunc
    inverse: np.ufunc
    lower_bound: float  # arguments must exceed it


_FUNCTIONS = {
    "log": _Function(np.log, np.exp, 0.0),
    "log1p": _Function(np.log1p, np.expm1, -1.0),
    "arcsinh": _Function(np.arcsinh, np.sinh, -np.inf),
}


def parse_function(text: Any) -> tuple[_Function, float]:
    """Parse `NAME` or `NAME:COFACTOR`. Values are divided by the cofactor first."""
    name, has_cofactor, number = str(text).partition(":")
    with suppress(ValueError):
        cofactor = float(number) if has_cofactor else 1.0
        if name in _FUNCTIONS and 1 / limits.VALUE <= cofactor <= limits.VALUE:
            return _FUNCTIONS[name], cofactor
    raise InputError(
        f"a transform is {', '.join(_FUNCTIONS)} or {IDENTITY}, with an optional positive "
        f"cofactor as in arcsinh:150, not {text!r}"
    )


@dataclass(frozen=True)
class Transform:
    """`functions` and `names` have an entry for each element. The names are for messages."""

    functions: tuple[str, ...]
    normalises_rows: bool
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.functions) != len(self.names):
            raise InputError(f"expected {len(self.names)} transforms, got {len(self.functions)}")
        _ = self._steps

    @cached_property
    def _steps(self) -> list[tuple[_Function, float, Indices]]:
        functions = np.array(self.functions)
        return [
            (*parse_function(text), np.flatnonzero(functions == text))
            for text in sorted(set(self.functions) - {IDENTITY})
        ]

    def apply(self, table: Floats) -> Floats:
        """Return a transformed copy of a table of finite or missing values. Sparse stays sparse."""
        if is_sparse(table):
            from scipy.sparse import csr_array, vstack

            batches = [csr_array(self.apply(batch)) for _, batch in iter_dense_batches(table)]
            stacked: Floats = vstack(batches, format="csr")
            return stacked
        result = table.astype(np.float64)
        for function, cofactor, columns in self._steps:
            values = result[:, columns] / cofactor
            if (invalid := values <= function.lower_bound).any():
                row, index = np.unravel_index(invalid.argmax(), invalid.shape)
                raise InputError(
                    f"column {self.names[columns[index]]!r} has the value "
                    f"{table[row, columns[index]]:g}, and {function.forward.__name__} needs values "
                    f"above {function.lower_bound * cofactor:g}; arcsinh takes any value"
                )
            result[:, columns] = function.forward(values)
        if self.normalises_rows:
            lengths = np.sqrt(np.nansum(np.square(result), axis=1, keepdims=True))
            result /= np.where(lengths > 0, lengths, 1)
        return result

    def invert(self, values: Floats) -> Floats:
        """Return `values` in the data's units. A row's length is lost, so unit rows are kept."""
        if self.normalises_rows:
            return values
        result = np.array(values)
        for function, cofactor, columns in self._steps:
            bounded = np.minimum(np.abs(values[..., columns]), math.log(limits.VALUE))
            inverse = function.inverse(np.copysign(bounded, values[..., columns]))
            result[..., columns] = cofactor * inverse
        return result
