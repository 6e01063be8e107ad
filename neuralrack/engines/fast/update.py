"""The update of a winner's neighbourhood, which also counts its runs of gains."""

from typing import NamedTuple

import numpy as np

from ..._jit.compilation import inline, inline_by_class
from ..._jit.vector import Vector, load, splat, store
from ..._util.arrays import Indices, Words
from ...machine.stencil import Stencil, row_exists
from . import rules
from .contiguous import ContiguousWeights, convert_to_means, sum_blocks
from .grouped import GROUP_SIZE, GroupedWeights
from .packing import PackedWeights
from .rules import Arithmetic, UpdateKind
from .shards import Shard
from .spans import SpanTable, count_runs

# Zeros, ones, zeros: a load at the right offset masks off the leading or trailing lanes.
_LANE_MASKS = np.repeat(np.array([0, -1, 0], np.int64), GROUP_SIZE)
_EVEN_BYTES = np.uint64(0x00FF_00FF_00FF_00FF)


class KernelInputs(NamedTuple):
    """`packed` holds one worker's shard. The other fields are shared by all workers."""

    packed: PackedWeights
    vectors: Words
    stencil: Stencil
    arithmetic: Arithmetic
    search_batch: int  # presentations whose winners are found before any of their updates


class WorkerState(NamedTuple):
    thread_index: int
    shard: Shard
    span_tables: tuple[SpanTable, SpanTable]  # even and odd steps alternate under `inhibit_every`
    split_input: Words  # [2, word]: the input's even and odd bytes, in 16-bit lanes
    run_count: Indices  # one element: the runs of gains, without splits between pages
    probes: Indices  # the counts of changes rounded to zero, and of overflows
    winners: Indices


class UpdateRequest(NamedTuple):
    """One presentation's update, for one worker."""

    data: KernelInputs
    worker: WorkerState
    row: int
    round_offset: int  # a fraction of 2**15
    winner: int
    span_table: SpanTable


class Variant(NamedTuple):
    """Values that callers pass as constants, so that the compiler specialises the loops."""

    kind: UpdateKind
    vector_count: int  # in a group of a grouped map, or in a neuron of a contiguous one
    is_simple: bool  # one segment, no look-ahead, and at most two axes


def _broadcast_word(packed: GroupedWeights, words: Words, row: int, index: int) -> Vector:
    return splat(words[np.uint64(row), np.uint64(index)], np.int64)


def _load_words(packed: ContiguousWeights, words: Words, row: int, index: int) -> Vector:
    return load(words, row * words.shape[1] + index * GROUP_SIZE, np.int64)


# Returns the part of an input vector, or of its mask, that goes with one vector of weights.
_load_inputs = inline_by_class({GroupedWeights: _broadcast_word, ContiguousWeights: _load_words})


@inline
def _split_input(words: Words, out: Words) -> None:
    """`rules.split_bytes`, once for all neurons."""
    for index in range(len(words)):
        out[0, index] = words[index] & _EVEN_BYTES
        out[1, index] = words[index] >> np.uint64(8) & _EVEN_BYTES


@inline
def _update_vector(
    request: UpdateRequest,
    masks: Words | None,
    kind: UpdateKind,
    offset: int,
    index: int,
    gain: Vector,
    has_gain: Vector,
) -> tuple[Vector, int, int]:
    """Update the weights at `offset`, which go with vector `index` of the input.

    Return them, the count of changes rounded to zero, and the overflow count.
    """
    data, round_offset = request.data, request.round_offset
    packed, arithmetic = data.packed, data.arithmetic
    old = load(packed.weights, offset, np.int64)
    inputs = _load_inputs(packed, data.vectors, request.row, index)
    if masks is not None:
        inputs = rules.mask_inputs(old, inputs, _load_inputs(packed, masks, request.row, index))
    underflows = overflows = 0
    if kind == UpdateKind.SIGN:
        new = rules.apply_sign_rule(old, inputs, gain)
    elif kind == UpdateKind.PROPORTIONAL:
        if masks is None:
            words = request.worker.split_input
            parts = _load_inputs(packed, words, 0, index), _load_inputs(packed, words, 1, index)
        else:
            parts = rules.split_bytes(inputs)
        new, underflows = rules.apply_proportional_rule(
            old, inputs, parts, gain, has_gain, round_offset
        )
    elif kind == UpdateKind.GUARDED:
        guard = load(packed.guards, offset, np.int64)
        new, guard, underflows, overflows = rules.apply_guarded_rule(
            old, guard, inputs, gain, round_offset, arithmetic
        )
        store(packed.guards, offset, guard)
    else:
        new, underflows, overflows = rules.apply_rule(
            old, inputs, gain, round_offset, arithmetic, kind
        )
    store(packed.weights, offset, new)
    return new, underflows, overflows


@inline
def _claim_group(shard: Shard, group: int) -> int:
    """Mark a group of the map as dirty. Return its index in the shard, negative if it has none."""
    segment = group >> shard.segment_shift
    local_segment = shard.local_segments[np.uint64(segment)]
    if local_segment >= 0:
        shard.dirty[np.uint64(local_segment)] = True
    return int(group + (local_segment - segment << shard.segment_shift))


def _update_groups(
    packed: GroupedWeights,
    request: UpdateRequest,
    masks: Words | None,
    variant: Variant,
    span: tuple[int, int, int],
) -> tuple[int, int]:
    first, stop, base = span
    neuron, underflow_total, overflow_total = first & -GROUP_SIZE, 0, 0
    lane_mask = load(_LANE_MASKS, GROUP_SIZE - (first - neuron), np.int64)
    while neuron < stop:
        group = neuron >> 3
        if not variant.is_simple:
            group = _claim_group(request.worker.shard, group)
        if variant.is_simple or group >= 0:
            mask_offset = 2 * GROUP_SIZE - min(stop - neuron, GROUP_SIZE)
            lane_mask = lane_mask & load(_LANE_MASKS, mask_offset, np.int64)
            gain = load(request.span_table.gains, base + neuron, np.int64) & lane_mask
            for index in range(variant.vector_count):
                offset = (group * variant.vector_count + index) * GROUP_SIZE
                _, underflows, overflows = _update_vector(
                    request, masks, variant.kind, offset, index, gain, gain != 0
                )
                underflow_total += underflows
                overflow_total += overflows
        lane_mask = splat(-1, np.int64)
        neuron += GROUP_SIZE
    return underflow_total, overflow_total


def _update_neurons(
    packed: ContiguousWeights,
    request: UpdateRequest,
    masks: Words | None,
    variant: Variant,
    span: tuple[int, int, int],
) -> tuple[int, int]:
    """Update each neuron, and its block means."""
    first, stop, base = span
    means, underflow_total, overflow_total = packed.means.neurons.weights, 0, 0
    vector_count, block_vector_count = variant.vector_count, packed.block_words >> 3
    for neuron in range(first, stop):
        local_neuron = request.worker.shard.local_segments[np.uint64(neuron)]
        if local_neuron < 0:
            continue
        gain = splat(request.span_table.gains[np.uint64(base + neuron)], np.int64)
        origin, lane = local_neuron * vector_count, local_neuron & GROUP_SIZE - 1
        mean_index = (local_neuron - lane) * means.shape[1] + lane
        # Nested loops over blocks and vectors would spend as long on their bounds as on the rule.
        index, block_stop, sums = 0, block_vector_count, splat(0, np.int64)
        while True:
            offset = (origin + index) * GROUP_SIZE
            new, underflows, overflows = _update_vector(
                request, masks, variant.kind, offset, index, gain, splat(-1, np.int64)
            )
            sums = sums + sum_blocks(packed, new, index)
            underflow_total += underflows
            overflow_total += overflows
            index += 1
            if index == block_stop:
                means.flat[np.uint64(mean_index)] = convert_to_means(packed, sums)
                if index == vector_count:
                    break
                block_stop = min(block_stop + block_vector_count, vector_count)
                mean_index, sums = mean_index + GROUP_SIZE, splat(0, np.int64)
    return underflow_total, overflow_total


# Updates the worker's neurons in a span (first, stop, base). Neuron n has `gains[base + n]`.
# Returns the count of changes rounded to zero, and the overflow count.
_update_span = inline_by_class({GroupedWeights: _update_groups, ContiguousWeights: _update_neurons})


@inline
def _update_spans(request: UpdateRequest, masks: Words | None, variant: Variant) -> None:
    """Update the worker's part of the winner's neighbourhood, and count the runs in all of it."""
    stencil, runs, underflow_total, overflow_total = request.data.stencil, 0, 0, 0
    winner, table = request.winner, request.span_table
    if masks is None and variant.kind == UpdateKind.PROPORTIONAL:
        _split_input(request.data.vectors[np.uint64(request.row)], request.worker.split_input)
    last_axis = np.uint64(len(stencil.shape) - 1)
    column, columns = stencil.coordinates[np.uint64(winner), last_axis], stencil.shape[last_axis]
    rows = stencil.row_shifts[np.uint64(winner)] * len(stencil.row_strides)
    first_row = np.uint64(rows + stencil.row_ranges[np.uint64(winner), 0])
    stop_row = np.uint64(rows + stencil.row_ranges[np.uint64(winner), 1])
    for index in range(table.bounds[first_row], table.bounds[stop_row]):
        span = table.spans[np.uint64(index)]
        centre = winner + span["stride"]
        first = centre + max(span["first"], -column)
        stop = centre + min(span["stop"], columns - column)
        row = np.uint64(span["row"])
        if first >= stop or not (variant.is_simple or row_exists(stencil, winner, row)):
            continue
        base = span["offset"] - centre
        underflows, overflows = _update_span(
            request.data.packed, request, masks, variant, (first, stop, base)
        )
        underflow_total, overflow_total = underflow_total + underflows, overflow_total + overflows
        runs += count_runs(table, base + first, base + stop)
    request.worker.run_count[0] += runs
    request.worker.probes[0] += underflow_total
    request.worker.probes[1] += overflow_total


@inline
def _dispatch_kind(request: UpdateRequest, masks: Words | None, vector_count: int) -> None:
    kind = request.span_table.header[0]["kind"]
    if kind == UpdateKind.SIGN:
        _update_spans(request, masks, Variant(UpdateKind.SIGN, vector_count, False))
    elif kind == UpdateKind.SIGN_INHIBITED:
        _update_spans(request, masks, Variant(UpdateKind.SIGN_INHIBITED, vector_count, False))
    elif kind == UpdateKind.PROPORTIONAL:
        _update_spans(request, masks, Variant(UpdateKind.PROPORTIONAL, vector_count, False))
    elif kind == UpdateKind.PROPORTIONAL_INHIBITED:
        variant = Variant(UpdateKind.PROPORTIONAL_INHIBITED, vector_count, False)
        _update_spans(request, masks, variant)
    else:
        _update_spans(request, masks, Variant(UpdateKind.GUARDED, vector_count, False))


def _update_grouped(packed: GroupedWeights, request: UpdateRequest, masks: Words | None) -> None:
    kind, words = request.span_table.header[0]["kind"], packed.weights.shape[1]
    shard, axis_count = request.worker.shard, len(request.data.stencil.shape)
    is_simple = (
        len(shard.local_segments) == 1 and axis_count <= 2 and not shard.look_ahead.is_enabled
    )
    if kind == UpdateKind.SIGN and words == 2 and is_simple:  # the paper's array
        _update_spans(request, masks, Variant(UpdateKind.SIGN, 2, True))
    elif kind == UpdateKind.SIGN and words == 1 and is_simple:
        _update_spans(request, masks, Variant(UpdateKind.SIGN, 1, True))
    elif kind == UpdateKind.PROPORTIONAL and words == 2 and is_simple:
        _update_spans(request, masks, Variant(UpdateKind.PROPORTIONAL, 2, True))
    elif kind == UpdateKind.PROPORTIONAL and words == 1 and is_simple:
        _update_spans(request, masks, Variant(UpdateKind.PROPORTIONAL, 1, True))
    else:
        _dispatch_kind(request, masks, words)


def _update_contiguous(
    packed: ContiguousWeights, request: UpdateRequest, masks: Words | None
) -> None:
    _dispatch_kind(request, masks, packed.weights.shape[1] >> 3)


# Selects the loops that are specialised for this presentation.
update_neighbourhood = inline_by_class(
    {GroupedWeights: _update_grouped, ContiguousWeights: _update_contiguous}
)
