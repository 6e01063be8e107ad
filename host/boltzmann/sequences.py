"""Helpers for sequences of frames. They are apart from the networks, which are slow to import."""

from collections.abc import Iterator

import numpy as np

from neuralrack._util.arrays import Indices

MAX_PHONES = 200  # every pair of phones has weights
_CONTEXT_FRAMES = 32  # on either side of a chunk


def iter_chunks(frame_count: int, chunk_size: int) -> Iterator[tuple[slice, slice]]:
    """Yield each chunk's frames with their context, and the chunk's slice of those frames."""
    for first in range(0, frame_count, chunk_size):
        start, end = max(first - _CONTEXT_FRAMES, 0), first + chunk_size
        yield slice(start, end + _CONTEXT_FRAMES), slice(first - start, end - start)


def count_phone_errors(predicted: Indices, truth: Indices) -> tuple[int, int]:
    """Return the edit distance with repeats merged, and the merged length of `truth`."""
    predicted, truth = (labels[np.diff(labels, prepend=-2) != 0] for labels in (predicted, truth))
    # Myers's bit-parallel algorithm (1999). Bit i of `rising` or `falling` is set if the distance
    # rises or falls by 1 from row i to row i + 1 of the current column of the table.
    masks = {
        phone: int.from_bytes(np.packbits(truth == phone, bitorder="little").tobytes(), "little")
        for phone in set(truth.tolist())
    }
    all_bits = (1 << len(truth)) - 1
    rising, falling = all_bits, 0
    for phone in predicted.tolist():
        matches = masks.get(phone, 0) | falling
        equals_diagonal = (((matches & rising) + rising) ^ rising) | matches
        row_rising = (falling | ~(equals_diagonal | rising)) << 1 | 1
        row_falling = (rising & equals_diagonal) << 1
        rising = (row_falling | ~(equals_diagonal | row_rising)) & all_bits
        falling = row_rising & equals_diagonal & all_bits
    return len(predicted) + rising.bit_count() - falling.bit_count(), len(truth)
