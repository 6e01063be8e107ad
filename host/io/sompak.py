"""Parses the text format of SOM_PAK's data files (.dat) and codebooks (.cod)."""

import re
from array import array
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neuralrack import limits
from neuralrack._util.arrays import Floats, Indices
from neuralrack.errors import InputError, validate_int

from .text_files import read_text

# SOM_PAK requires only the dimension. Numbers directly after it indicate a plain table.
_HEADER = re.compile(
    r"(\d{1,18})(?: (data|lvq|hexa|rect)(?: (\d{1,18}) (\d{1,18})(?: (bubble|gaussian))?)?)?"
    r"(?: ?#.*)?",
    re.I | re.ASCII,
)
QUALIFIERS = ("weight=", "fixed=")


class Grid(NamedTuple):
    topology: str
    column_count: int
    row_count: int
    neighbourhood: str


class PakFile(NamedTuple):
    grid: Grid | None
    vectors: Floats
    labels: list[tuple[str, ...]]  # of each vector
    lines: Indices
    names: tuple[str, ...] | None  # from a "#n" comment, as SOM Toolbox writes
    comments: list[str]
    qualified_count: int  # vectors with weight= or fixed=


def _parse_header(tokens: list[str], line: int) -> tuple[int, Grid | None]:
    if not (match := _HEADER.fullmatch(" ".join(tokens))):
        raise InputError(
            f"line {line} is not SOM_PAK's header, which is 'dim' or 'dim hexa|rect xdim ydim "
            "bubble|gaussian'; a plain table's name ends in .csv, .tsv or .txt"
        )
    order = validate_int(f"the dimension on line {line}", int(match[1]), 1, limits.ORDER)
    if not match[3] or match[2].lower() not in ("hexa", "rect"):
        return order, None
    neighbourhood = (match[5] or "bubble").lower()
    return order, Grid(match[2].lower(), int(match[3]), int(match[4]), neighbourhood)


def _parse_vector(tokens: list[str], order: int, line: int) -> list[float]:
    if len(tokens) < order:
        raise InputError(f"line {line} has {len(tokens)} of the {order} values that a vector needs")
    with suppress(ValueError):  # the loop below is several times slower
        if "_" not in "".join(tokens[:order]):  # float() accepts 1_000
            return list(map(float, tokens[:order]))
    values = []
    for token in tokens[:order]:
        try:
            values.append(np.nan if token in ("x", "X") else float(token.replace("_", "?")))
        except ValueError:
            raise InputError(f"line {line}: {token[:40]!r} is neither a number nor x") from None
    return values


def _parse_names(comments: list[str], order: int) -> tuple[str, ...] | None:
    candidates = (tuple(tokens[1:]) for tokens in map(str.split, comments) if tokens[0] == "#n")
    return next((names for names in candidates if len(set(names)) == len(names) == order), None)


def read_pak(path: Path, encoding: str = "utf-8") -> PakFile:
    order, grid, qualified_count = 0, None, 0
    values, labels, lines, comments = array("d"), [], [], []
    for line, text in enumerate(read_text(path, encoding).replace("\t", " ").split("\n"), 1):
        if not (text := text.strip()):
            continue
        # As in SOM_PAK, only spaces and tabs separate: a no-break space may group thousands.
        tokens = text.split() if text.isascii() else list(filter(None, text.split(" ")))
        if text.startswith("#"):
            comments.append(text)
        elif order:
            values.extend(_parse_vector(tokens, order, line))
            words = tokens[order:]
            if "=" in text:
                words = [word for word in words if not word.startswith(QUALIFIERS)]
                qualified_count += len(words) < len(tokens) - order
            labels.append(tuple(words))
            lines.append(line)
        else:
            order, grid = _parse_header(tokens, line)
    if not lines:
        raise InputError("it holds no vectors")
    vectors = np.frombuffer(values).reshape(-1, order)
    if (out_of_range := (np.abs(vectors) > limits.VALUE).any(axis=1)).any():
        raise InputError(f"line {lines[out_of_range.argmax()]} has an infinite or huge value")
    names = _parse_names(comments, order)
    return PakFile(grid, vectors, labels, np.array(lines), names, comments, qualified_count)
