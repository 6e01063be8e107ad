"""Divides a map among workers. Each gets a shard: a copy of some rows of `packed.weights`."""

from typing import NamedTuple

import numpy as np

from ..._jit.compilation import inline
from ..._util.arrays import Flags, Indices, allocate_aligned, copy_aligned
from .grouped import GROUP_SIZE, MAX_SEGMENT_GROUPS, GroupedWeights
from .packing import PackedWeights
from .rules import Arithmetic
from .search import INDEX_MASK, QUERY_BATCH_SIZE

_SMALL_MAP_BYTES = 40 << 10  # a map up to this size is searched whole for each presentation
_MIN_SEGMENT_VECTORS = 100  # amortises the reduction to a segment's minimum key
_LOOK_AHEAD_BYTES = 400 << 10  # below this, look-ahead helps only if dirty segments are skipped
_UNBOUNDED = 1 << 32  # more than any distance


class LookAhead(NamedTuple):
    is_enabled: bool = False
    is_early: bool = False  # before the update: dirties more, but overlaps the key exchange
    max_drift: int = _UNBOUNDED  # the most that one update can change a distance


class Shard(NamedTuple):
    """A row is a group of a grouped map, or a neuron of a contiguous one."""

    segment_shift: int  # a row's segment is its index >> segment_shift
    look_ahead: LookAhead
    rows: Indices  # the map's row indices, in the order of the worker's copy
    neurons: Indices  # the same for its neurons
    local_segments: Indices  # [segment of the map]: its index in that copy, or -1
    keys: Indices  # [local segment, QUERY_BATCH_SIZE]: the minimum key for each query
    dirty: Flags  # [local segment]: updated since its keys were computed


def _configure_look_ahead(
    packed: GroupedWeights, arithmetic: Arithmetic, worker_count: int
) -> LookAhead:
    is_bounded = arithmetic.sign and not arithmetic.wrap
    is_large = packed.weights.nbytes > worker_count * _LOOK_AHEAD_BYTES
    is_possible = not packed.is_squared and packed.weights.nbytes > _SMALL_MAP_BYTES
    return LookAhead(
        is_possible and (is_bounded or is_large),
        worker_count > 1 and not is_large,
        8 * packed.weights.shape[1] if is_bounded else _UNBOUNDED,
    )


def create_shards(
    packed: PackedWeights, arithmetic: Arithmetic, shape: Indices, worker_count: int
) -> list[Shard]:
    """Interleave the workers' segments on a lattice of `shape`, so that they share each update."""
    row_count, neuron_count, width = len(packed.weights), int(shape.prod()), int(shape[-1])
    if isinstance(packed, GroupedWeights):
        look_ahead = _configure_look_ahead(packed, arithmetic, worker_count)
        max_row = MAX_SEGMENT_GROUPS - 1
        if look_ahead.is_enabled or worker_count > 1:
            max_row = min((_MIN_SEGMENT_VECTORS - 1) // packed.weights.shape[1], max_row)
        shift, row_neurons = max_row.bit_length(), GROUP_SIZE
        segments = np.arange((row_count - 1 >> shift) + 1)
        stripe = max(min(width // GROUP_SIZE >> shift, len(segments) // (16 * worker_count)), 1)
        owners = segments // stripe % worker_count
    else:  # a chequerboard
        look_ahead, shift, row_neurons, segments = LookAhead(), 0, 1, np.arange(row_count)
        owners = (segments // width + segments % width) % worker_count

    def create_shard(is_owned: Flags) -> Shard:
        local_segments = np.where(is_owned, np.cumsum(is_owned) - 1, -1)
        owned_count = int(is_owned.sum())
        keys = allocate_aligned((owned_count, QUERY_BATCH_SIZE), np.int64)
        dirty = allocate_aligned((owned_count,), np.bool_)
        is_row_owned = is_owned.repeat(1 << shift)[:row_count]
        neurons = np.flatnonzero(is_row_owned.repeat(row_neurons)[:neuron_count])
        rows = np.flatnonzero(is_row_owned)
        return Shard(shift, look_ahead, rows, neurons, local_segments, keys, dirty)

    return [create_shard(owners == worker) for worker in range(owners.max() + 1)]


def copy_shard_weights(packed: PackedWeights, shard: Shard) -> PackedWeights:
    """Copy the shard's weights. In a shared array, prefetching would cause false sharing."""
    guards = copy_aligned(packed.guards[shard.rows]) if len(packed.guards) else packed.guards
    local = packed._replace(weights=copy_aligned(packed.weights[shard.rows]), guards=guards)
    return local.copy_scratch(len(shard.neurons))


def merge_shard_weights(local: PackedWeights, shard: Shard, packed: PackedWeights) -> None:
    packed.weights[shard.rows] = local.weights
    if len(packed.guards):
        packed.guards[shard.rows] = local.guards


@inline
def convert_to_map_key(shard: Shard, key: int) -> int:
    """Replace the neuron's index in the shard with that in the map."""
    return int(key & ~INDEX_MASK | shard.neurons[np.uint64(key & INDEX_MASK)])
