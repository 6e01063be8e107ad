"""Counter-based random numbers: each is a hash of the seed and an index, with no state."""

import numpy as np

from neuralrack._jit.compilation import inline, kernel
from neuralrack._util.arrays import Indices
from neuralrack.machine.splitmix import splitmix

_BATCH_SIZE = 32  # rows per vectorised batch; a scalar loop would mispredict its branches


@inline
def _permute(index: np.uint64, key: np.uint64, bits: int) -> np.uint64:
    """Permute the integers of `bits` bits. Each round is invertible."""
    mask = np.uint64((1 << bits) - 1)
    for round_index in range(4):
        multiplier = key >> np.uint64(10 * round_index + 5) | np.uint64(1)
        index = (index * multiplier + (key >> np.uint64(10 * round_index))) & mask
        index ^= index >> np.uint64(bits // 2)
    return index


@kernel
def shuffle_rows(seed: np.uint64, row_count: int, start: int, rows: Indices) -> None:
    """Fill `rows` from presentation `start` on. Each epoch is a new permutation."""
    bits = 4
    while 1 << bits < row_count:
        bits += 1
    stream, limit = splitmix(seed, 0), np.uint64(row_count)
    epoch, offset = divmod(start, row_count)
    while len(rows):
        key, count = splitmix(stream, epoch), min(row_count - offset, len(rows), _BATCH_SIZE)
        for index in range(count):
            rows[index] = _permute(np.uint64(offset + index), key, bits)
        out_of_range = True
        while out_of_range:  # cycle walking: permute again until every row is in range
            out_of_range = False
            for index in range(count):
                row = np.uint64(rows[index])
                permuted = _permute(row, key, bits)
                rows[index] = row = permuted if row >= limit else row
                out_of_range |= bool(row >= limit)
        rows, offset = rows[count:], offset + count
        if offset == row_count:
            epoch, offset = epoch + 1, 0


@kernel
def draw_dither(seed: np.uint64, bits: int, start: int, fractions: Indices) -> None:
    """Fill `fractions` with `bits` random bits for each presentation from `start` on."""
    stream = splitmix(seed, 1)
    for index in range(len(fractions)):
        fractions[index] = splitmix(stream, start + index) >> np.uint64(64 - bits)
