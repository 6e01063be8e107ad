"""The memory layout for short vectors, in which a processor's vector spans several neurons.

A word is eight elements of one neuron. A vector is the same word of eight neurons, a group, so
one sum-of-absolute-differences instruction covers eight neurons, with no sum across lanes.
Padding is zero in weights and inputs.
"""

from typing import NamedTuple

import numpy as np

from ..._jit.compilation import inline
from ..._jit.vector import HALF_LANE_ORDER
from ..._util.arrays import Bytes, Indices, UInt32s, Words, allocate_aligned, copy_aligned
from ...machine.job import Vectors

GROUP_SIZE = 8
# The search keeps a distance and a tag in 32 bits. A tag is a neuron's index in its segment.
TAG_BITS = 10
TAG_MASK = (1 << TAG_BITS) - 1
MAX_SEGMENT_GROUPS = (1 << TAG_BITS) // GROUP_SIZE
EXCLUDED_TAG = (1 << 32) - 1  # for padding, and for a neuron that must not win


class GroupedWeights(NamedTuple):
    weights: Words  # [group, word, neuron in the group]
    guards: Words  # the same, or empty
    tags: UInt32s  # [group, lane], in HALF_LANE_ORDER
    is_squared: bool  # the metric sums squared differences
    penalty: Indices  # one element: state of `search_euclidean`, which affects only speed

    @classmethod
    def create(
        cls, weights: Words, guards: Words, neuron_count: int, is_squared: bool
    ) -> GroupedWeights:
        penalty = allocate_aligned((1,), np.int64)
        return cls(weights, guards, _create_tags(neuron_count), is_squared, penalty)

    @classmethod
    def pack(cls, weights: Bytes, guards: Bytes | None, is_squared: bool) -> GroupedWeights:
        groups = _pack_groups(weights)
        guard_groups = groups[:0] if guards is None else _pack_groups(guards)
        return cls.create(groups, guard_groups, len(weights), is_squared)

    def pack_vectors(self, vectors: Vectors) -> tuple[Words, Words | None]:
        """Return the vectors as words, and masks with 0xFF for each element that is present."""
        if vectors.present is None:
            return _pack_words(vectors.values), None
        masks = vectors.present * np.uint8(0xFF)
        return _pack_words(vectors.values & masks), _pack_words(masks)

    def unpack(self, groups: Words, shape: tuple[int, int]) -> Bytes:
        """Return `weights` or `guards` as [neuron, element], in `shape`."""
        rows = groups.transpose(0, 2, 1).copy().reshape(-1, groups.shape[1]).view(np.uint8)
        return np.ascontiguousarray(rows[: shape[0], : shape[1]])

    def copy_scratch(self, neuron_count: int) -> GroupedWeights:
        """Return a map that shares only the weights, for one thread to search."""
        return self.create(self.weights, self.guards, neuron_count, self.is_squared)


def _create_tags(neuron_count: int) -> UInt32s:
    neurons = np.arange(0, neuron_count, GROUP_SIZE)[:, None] + np.array(HALF_LANE_ORDER)
    tags = np.where(neurons < neuron_count, neurons & TAG_MASK, EXCLUDED_TAG)
    return copy_aligned(tags.astype(np.uint32))


@inline
def set_excluded(tags: UInt32s, neuron: int, is_excluded: bool) -> None:
    tag = EXCLUDED_TAG if is_excluded else neuron & TAG_MASK
    tags[neuron // GROUP_SIZE, HALF_LANE_ORDER[neuron % GROUP_SIZE]] = tag


def _pack_words(rows: Bytes, extra_rows: int = 0) -> Words:
    if extra_rows or rows.shape[1] % 8:
        padded = np.zeros((len(rows) + extra_rows, -(-rows.shape[1] // 8) * 8), np.uint8)
        padded[: len(rows), : rows.shape[1]] = rows
        return padded.view(np.uint64)
    return np.require(rows, requirements=["C", "W"]).view(np.uint64)


def _pack_groups(rows: Bytes) -> Words:
    words = _pack_words(rows, -len(rows) % GROUP_SIZE)
    return copy_aligned(words.reshape(-1, GROUP_SIZE, words.shape[1]).transpose(0, 2, 1))
