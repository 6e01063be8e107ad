"""Chooses blocks of correlated elements, whose means bound the distance between long vectors.

The choice affects only speed: the bound holds for any blocks.
"""

from typing import NamedTuple

import numpy as np

from ..._jit.codegen import VECTOR_BYTES
from ..._util.arrays import Bytes, Flags, Floats, Indices
from .grouped import GROUP_SIZE

_SAMPLE_ROWS = 96
# The words of means to try, and the fewest distances whose pruning repays each try. More words give
# a tighter bound, and take longer to choose, to maintain and to search.
_MIN_DISTANCE_COUNTS = {2: 1 << 19, 6: 1 << 22, 32: 1 << 22}
SUFFICIENT_VARIANCE = 0.55
_MIN_VARIANCE = 0.15  # with less in the largest blocks, the smallest prune too little


class Blocks(NamedTuple):
    """An order of the elements. A block is one 64-bit lane of `vector_count` consecutive vectors.

    The last blocks may have fewer vectors.
    """

    positions: Indices  # [element]: its index in a reordered row, which is padded to whole vectors
    is_negated: Flags  # [position]: the element is negatively correlated with its block
    vector_count: int
    explained_variance: float  # the fraction of the sample's variance that the means carry


def choose_blocks(rows: Bytes, distance_count: int) -> Blocks:
    """Return the largest blocks whose means carry enough of the variance of `rows`.

    `distance_count` is the number of distances that exhaustive searches would compute.
    """
    order, vector_count = rows.shape[1], -(-rows.shape[1] // VECTOR_BYTES)
    word_counts = [
        words for words, count in _MIN_DISTANCE_COUNTS.items() if distance_count >= count
    ]
    if not word_counts:
        is_negated = np.zeros(vector_count * VECTOR_BYTES, np.bool_)
        return Blocks(np.arange(order), is_negated, -(-vector_count // 2), 0.0)
    sample = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE_ROWS)).astype(np.int64)]
    columns = np.zeros((vector_count * VECTOR_BYTES, len(sample)), np.float32)
    columns[:order] = (sample - sample.mean(axis=0, dtype=np.float32)).T
    for size in sorted({-(-vector_count // count) for count in word_counts}, reverse=True):
        blocks = _cluster_columns(columns, size)
        if not _MIN_VARIANCE < blocks.explained_variance < SUFFICIENT_VARIANCE:
            break
    return blocks._replace(positions=blocks.positions[:order])


def _cluster_columns(columns: Floats, vector_count: int) -> Blocks:
    """Fill each block with the free column of the largest variance and those nearest to it."""
    lanes = np.arange(len(columns)).reshape(-1, GROUP_SIZE, 8).transpose(1, 0, 2)
    positions, is_negated = np.empty(len(columns), np.int64), np.empty(len(columns), np.bool_)
    # einsum avoids BLAS, whose idle threads spin on the cores that the training needs.
    norms = np.einsum("ij,ij->i", columns, columns)
    total, explained = float(norms.sum()), 0.0
    for first in range(0, lanes.shape[1], vector_count):
        for lane in lanes[:, first : first + vector_count]:
            block = lane.ravel()
            is_free = norms >= 0
            products = np.einsum("ij,j->i", columns, columns[norms.argmax()])
            costs = np.where(is_free, norms - 2 * np.abs(products), np.inf)
            members = np.argpartition(costs, len(block) - 1)[: len(block)]
            positions[members], is_negated[block] = block, products[members] < 0
            norms[members] = -1
            sums = np.einsum("ij,i->j", columns[members], np.sign(products[members]))
            explained += float(np.einsum("i,i", sums, sums)) / (8 * vector_count)
    return Blocks(positions, is_negated, vector_count, explained / total if total else 0.0)
