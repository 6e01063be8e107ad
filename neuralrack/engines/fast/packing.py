"""Selects the fast engine's memory layout for a map."""

from ..._jit.compilation import inline_by_class
from ..._util.arrays import Bytes
from ...machine.metrics import SEARCH_METRICS
from ...machine.partition import Partition
from .blocks import SUFFICIENT_VARIANCE, choose_blocks
from .contiguous import ContiguousWeights, refresh_means
from .grouped import GroupedWeights
from .search import MAX_CITYBLOCK_ORDER, MAX_SQUARED_ORDER

type PackedWeights = GroupedWeights | ContiguousWeights

MAX_SHORT_ORDER = 128  # up to this, exhaustive search is as fast as pruning


def pack_weights(
    weights: Bytes, guards: Bytes | None, search: str, rows: Bytes, search_count: int
) -> PackedWeights:
    """Lay out [neuron, element] weights for about `search_count` searches of rows like `rows`."""
    is_squared, order = SEARCH_METRICS[search].is_squared, weights.shape[1]
    is_required = order > (MAX_SQUARED_ORDER if is_squared else MAX_CITYBLOCK_ORDER)
    if is_required or order > MAX_SHORT_ORDER:
        blocks = choose_blocks(rows, search_count * len(weights))
        # Only tight bounds repay the upkeep of the means.
        if is_required or blocks.explained_variance >= SUFFICIENT_VARIANCE:
            return ContiguousWeights.pack(weights, guards, is_squared, blocks)
    return GroupedWeights.pack(weights, guards, is_squared)


# A kernel calls this before its first search.
prepare_search = inline_by_class(
    {GroupedWeights: lambda packed: None, ContiguousWeights: refresh_means}
)


def unpack_weights(packed: PackedWeights, partition: Partition) -> Bytes:
    """Return the weights in the cards' memory layout."""
    layout = partition.layout
    shape = partition.neuron_count, layout.order
    guards = packed.unpack(packed.guards, shape) if layout.guard_bits else None
    return layout.pack_weights(packed.unpack(packed.weights, shape), guards)
