"""The memory layout for long vectors, in which each neuron's weights are contiguous.

An update then touches only the neighbourhood's own weights. The elements are reordered into
blocks, and a small grouped map holds the blocks' means for `pruning`.
"""

from typing import NamedTuple

import numpy as np

from ..._jit.compilation import inline
from ..._jit.vector import (
    Vector,
    load,
    pack_low_bytes,
    splat,
    split_halves,
    sum_absolute_differences,
)
from ..._util.arrays import Bytes, Indices, UInt32s, Words, allocate_aligned, copy_aligned
from ...machine.job import Vectors
from .blocks import Blocks
from .grouped import GROUP_SIZE, GroupedWeights

BOUND_BATCH_SIZE = 64  # neurons whose bounds are compared at once
MAX_BOUND = (1 << 31) - 1  # above every tagged distance between means


class BlockMeans(NamedTuple):
    """Scratch space that the kernels fill. Each thread has its own."""

    neurons: GroupedWeights  # a byte for each block
    query: Words  # [1, word]: the same for the input vector
    query_masks: Words  # [1, word]: 0xFF for each block with no missing element
    bounds: UInt32s  # the tagged distances between `query` and `neurons`
    query_rows: Indices  # one 0

    @classmethod
    def allocate(cls, neuron_count: int, word_count: int, is_squared: bool) -> BlockMeans:
        group_count = -(-neuron_count // GROUP_SIZE)
        words = allocate_aligned((group_count, word_count, GROUP_SIZE), np.uint64)
        neurons = GroupedWeights.create(words, words[:0], neuron_count, is_squared)
        query, query_masks = allocate_aligned((2, 1, word_count), np.uint64)
        bound_count = neuron_count + -neuron_count % BOUND_BATCH_SIZE
        bounds = copy_aligned(np.full(bound_count, MAX_BOUND, np.uint32))
        return cls(neurons, query, query_masks, bounds, np.zeros(1, np.int64))


class ContiguousWeights(NamedTuple):
    weights: Words  # [neuron, word]
    guards: Words  # the same, or empty
    tags: UInt32s  # those of `means.neurons`
    is_squared: bool
    positions: Indices  # [element]: its byte in a neuron's words
    negations: Words  # [word]: 0xFF for each element that counts as 255 minus its value in a mean
    block_words: int  # the words that make one word of means, and the elements of a block
    mean_scale: int  # turns a block's sum into its mean, in 2**-16ths
    means: BlockMeans

    @classmethod
    def pack(
        cls, weights: Bytes, guards: Bytes | None, is_squared: bool, blocks: Blocks
    ) -> ContiguousWeights:
        negations = copy_aligned((blocks.is_negated * np.uint8(0xFF)).view(np.uint64))
        words = _reorder(weights, blocks.positions)
        guard_words = words[:0] if guards is None else _reorder(guards, blocks.positions)
        block_words = GROUP_SIZE * blocks.vector_count
        means = BlockMeans.allocate(len(weights), -(-len(negations) // block_words), is_squared)
        # Halved means never differ by 128, so Metric.WRAPPED does not overestimate their distance.
        mean_scale = (1 << 16 - is_squared) // block_words
        layout = blocks.positions, negations, block_words, mean_scale
        return cls(words, guard_words, means.neurons.tags, is_squared, *layout, means)

    def pack_vectors(self, vectors: Vectors) -> tuple[Words, Words | None]:
        """Return the vectors as words, and masks with 0 for each element that is missing."""
        values, present = vectors
        words = _reorder(values, self.positions)
        if present is None:
            return words, None
        masks = _reorder(~present * np.uint8(0xFF), self.positions)
        words &= np.invert(masks, out=masks)
        return words, masks

    def unpack(self, words: Words, shape: tuple[int, int]) -> Bytes:
        """Return `weights` or `guards` as [neuron, element]."""
        return words.view(np.uint8).take(self.positions, axis=1)

    def copy_scratch(self, neuron_count: int) -> ContiguousWeights:
        """Return a map that shares only the weights, for one thread to search."""
        means = BlockMeans.allocate(neuron_count, self.means.query.size, self.is_squared)
        return self._replace(tags=means.neurons.tags, means=means)


def _reorder(rows: Bytes, positions: Indices) -> Words:
    """Move each element to its position, in rows of whole vectors padded with 0."""
    sources = np.full(len(positions) + -len(positions) % (8 * GROUP_SIZE), -1)
    sources[positions] = np.arange(len(positions))
    reordered = allocate_aligned((len(rows), len(sources)), np.uint8)
    rows.take(sources, axis=1, out=reordered, mode="clip")
    reordered[:, sources < 0] = 0
    return reordered.view(np.uint64)


@inline
def get_block_range(packed: ContiguousWeights, index: int) -> tuple[int, int]:
    """Return the start and stop of a row's vectors that make word `index` of its means."""
    count = packed.block_words >> 3
    return index * count, min(index * count + count, len(packed.negations) >> 3)


@inline
def sum_blocks(packed: ContiguousWeights, values: Vector, vector_index: int) -> Vector:
    """Return what one of a row's vectors adds to the sums of its eight blocks."""
    return sum_absolute_differences(values, load(packed.negations, 8 * vector_index, np.int64))


@inline
def convert_to_means(packed: ContiguousWeights, sums: Vector) -> int:
    """Return a word of means, rounded down. A short block counts as padded with 0."""
    return int(pack_low_bytes(split_halves(sums)[0] * packed.mean_scale >> 16))


@inline
def compute_means(packed: ContiguousWeights, rows: Words, row: int, index: int) -> int:
    """Return word `index` of a row's block means."""
    (start, stop), sums = get_block_range(packed, index), splat(0, np.int64)
    for vector_index in range(start, stop):
        values = load(rows, row * len(packed.negations) + 8 * vector_index, np.int64)
        sums = sums + sum_blocks(packed, values, vector_index)
    return convert_to_means(packed, sums)


def refresh_means(packed: ContiguousWeights) -> None:
    words = packed.means.neurons.weights
    for neuron in range(len(packed.weights)):
        for index in range(words.shape[1]):
            means = compute_means(packed, packed.weights, neuron, index)
            words[neuron // GROUP_SIZE, index, neuron % GROUP_SIZE] = means
