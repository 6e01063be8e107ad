"""Blocks of raw samples, centred on given sample indices."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._util.arrays import Floats, Indices


def iter_centred_blocks(
    chunks: Iterable[Floats], centres: Indices, length: int
) -> Iterator[Floats]:
    """Yield (blocks, length) arrays for the sorted `centres`, zero-padded beyond the audio."""
    buffer: Floats = np.zeros(length // 2, np.float32)
    offset = 0  # of `buffer` in the padded signal, where a block's start equals its centre
    for chunk in chain(chunks, [np.zeros(length, np.float32)]):
        buffer = np.concatenate([buffer, chunk])
        if (window_count := len(buffer) - length + 1) > 0:
            start, stop = np.searchsorted(centres, [offset, offset + window_count])
            if start < stop:
                yield sliding_window_view(buffer, length)[centres[start:stop] - offset]
            if stop == len(centres):
                return
            buffer, offset = buffer[window_count:], offset + window_count
