"""Simulation of the transition detectors: branch nodes, veto nodes and S-nodes, slice by slice.

An S-node can fire only while its own row is on, so the detectors at a row are evaluated lazily:
when the row comes on, they replay the slices that they skipped, up to `_MAX_REPLAY_SLICES`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .._jit.compilation import inline, kernel
from .._util.arrays import Flags, Floats, Indices, Words
from ..errors import InputError
from . import wiring
from .tracks import ROW_COUNT
from .wiring import BRANCH_COUNT, DETECTORS

MIN_ACTIVATION = 0.05  # an S-node below this has no output
_MAX_REPLAY_SLICES = 20
_CENTRE_BIT = 31  # a receptive field is a 64-bit mask, with the detector's own row at this bit
_LANES = 64  # one lane per branch of each detector at a row, for vectorisation
_NODE_COUNT = 6  # per branch: the veto node, then a chain of five
_ONE, _ZERO = np.float32(1), np.float32(0)
_EPSILON = np.float32(1e-9)  # a constant input that keeps decaying nodes out of slow subnormals
_THRESHOLDS = np.array([detector.threshold for detector in DETECTORS], np.float32)


class Firings(NamedTuple):
    """The S-nodes that fire during an utterance, in time order."""

    starts: Indices  # [slice + 1]: the index of each slice's first firing
    detectors: Indices  # into DETECTORS
    rows: Indices
    activations: Floats

    @property
    def slices(self) -> Indices:
        """The slice index of each firing."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


class _BranchTable(NamedTuple):
    masks: Words  # [inputs or vetoes, lane]
    parameters: Floats  # [field of BranchParameters, lane]
    veto: tuple[np.float32, ...]
    updates_per_slice: int


class _ActiveCells(NamedTuple):
    """The input matrix in compressed sparse column form."""

    starts: Indices
    rows: Indices


@cache
def _build_branch_table() -> _BranchTable:
    masks, parameters = np.zeros((2, _LANES), np.uint64), np.zeros((4, _LANES), np.float32)
    for index, detector in enumerate(DETECTORS):
        sign = 1 if detector.rate < 0 else -1
        for lane, (values, *sources) in enumerate(detector.branches, index * BRANCH_COUNT):
            parameters[:, lane] = values
            masks[:, lane] = [sum(1 << _CENTRE_BIT + sign * r for r in rows) for rows in sources]
    veto = wiring.VETO_INPUT, wiring.VETO_DECAY, wiring.VETO_STRENGTH
    return _BranchTable(masks, parameters, tuple(map(np.float32, veto)), wiring.UPDATES_PER_SLICE)


@inline
def _update_node(activation: Floats, net: Floats, decay: Floats | np.float32) -> Floats:
    return activation * (_ONE - decay) + (net + _EPSILON) * (_ONE - activation)


@inline
def _compute_row_mask(cells: _ActiveCells, time: int, row: int) -> np.uint64:
    """The rows that are on in slice `time`, as bits relative to `row`."""
    mask = np.uint64(0)
    for cell in range(cells.starts[time], cells.starts[time + 1]):
        if abs(cells.rows[cell] - row) <= _CENTRE_BIT:
            mask |= np.uint64(1) << np.uint64(cells.rows[cell] - row + _CENTRE_BIT)
    return mask


@inline
def _advance_slice(nodes: Floats, table: _BranchTable, row_mask: np.uint64, inputs: Floats) -> None:
    """`nodes` is [node, lane], flattened: constant strides let the compiler rule out aliasing."""
    masks, parameters, (veto_input, veto_decay, veto_strength), updates_per_slice = table
    for lane in range(_LANES):
        inputs[lane] = _ONE if masks[0, lane] & row_mask else _ZERO
        inputs[_LANES + lane] = veto_input if masks[1, lane] & row_mask else _ZERO
    for _ in range(updates_per_slice):
        for lane in range(_LANES):
            distal, carry = parameters[0, lane], parameters[1, lane]
            proximal, decay = parameters[2, lane], parameters[3, lane]
            veto = nodes[lane]
            nodes[lane] = _update_node(veto, inputs[_LANES + lane], veto_decay)
            gated = inputs[lane] * max(_ONE - veto_strength * veto, _ZERO)
            net = distal * gated
            for node in range(1, _NODE_COUNT):
                previous = nodes[node * _LANES + lane]
                if node == _NODE_COUNT - 1:
                    net += proximal * gated
                nodes[node * _LANES + lane] = _update_node(previous, net, decay)
                net = carry * previous


@kernel
def _run_branches(
    cells: _ActiveCells, table: _BranchTable, nodes: Floats, row_times: Indices, out: Floats
) -> None:
    """Fill `out`, [cell, lane], with the proximal nodes of each cell's row after its slice."""
    for time in range(len(cells.starts) - 1):
        for cell in range(cells.starts[time], cells.starts[time + 1]):
            row = cells.rows[cell]
            row_nodes = nodes[row]
            if row_times[row] < time - _MAX_REPLAY_SLICES:
                row_times[row] = time - _MAX_REPLAY_SLICES
                row_nodes[:] = 0
            for step in range(row_times[row], time + 1):
                _advance_slice(row_nodes, table, _compute_row_mask(cells, step, row), nodes[-1])
            row_times[row] = time + 1
            for lane in range(_LANES):
                out[cell, lane] = row_nodes[(_NODE_COUNT - 1) * _LANES + lane]


def detect_transitions(matrix: Flags) -> Firings:
    """Run the detectors over an input matrix, [row, slice]."""
    if matrix.ndim != 2 or len(matrix) != ROW_COUNT:
        raise InputError(f"matrix must have shape ({ROW_COUNT}, slices), got {matrix.shape}")
    slices, rows = np.divmod(np.flatnonzero(matrix.T), ROW_COUNT)
    edges = np.arange(matrix.shape[1] + 1)
    nodes = np.zeros((ROW_COUNT + 1, _NODE_COUNT * _LANES), np.float32)  # the last row is scratch
    proximal = np.empty((len(rows), _LANES), np.float32)
    cells = _ActiveCells(np.searchsorted(slices, edges), rows)
    _run_branches(cells, _build_branch_table(), nodes, np.zeros(ROW_COUNT, np.int64), proximal)
    lane_count = BRANCH_COUNT * len(DETECTORS)
    net = sum(proximal[:, i:lane_count:BRANCH_COUNT] for i in range(BRANCH_COUNT)) - _THRESHOLDS
    activations = sigmoid(wiring.S_GAIN * net)
    cell, detector = np.divmod(np.flatnonzero(activations >= MIN_ACTIVATION), len(DETECTORS))
    starts = np.searchsorted(slices[cell], edges)
    return Firings(starts, detector, rows[cell], activations[cell, detector])


def sigmoid(net: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * net))
