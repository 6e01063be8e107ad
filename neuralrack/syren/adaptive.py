"""The delay lines and the adaptive nodes, which learn by w += rate (target - sum) eligibility."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._jit.compilation import inline, kernel
from .._util.arrays import Floats, Indices
from .detectors import Firings, sigmoid
from .tracks import ROW_COUNT
from .wiring import DETECTORS

TAP_COUNT = 5
CONNECTION_SHAPE = (len(DETECTORS), TAP_COUNT, ROW_COUNT)

# The constants are our own. docs/syren.md says how they were chosen.
_GAIN, _THRESHOLD = 4.0, 0.25
_TRACE_DECAY = 0.5  # per slice
_MIN_TRACE = 0.04
_ADJACENT_RATE_GAIN = 0.5  # scales a trace for the detectors of the next slower and faster rates
_STEADY_GAIN, _ADJACENT_STEADY_GAIN = 0.3, 0.2  # lower: steady S-nodes fire in nearly every slice
_MIN_TARGET, _TARGET_PER_TRANSITION = 0.2, 0.1
_SIGMA_ROWS, _SIGMA_PER_ROW = 2.8, 0.07  # the spread's standard deviation is linear in frequency
_STEADY_INDEX = [detector.name for detector in DETECTORS].index("steady")
RESTING_ACTIVATION = float(sigmoid(np.array(-_GAIN * _THRESHOLD)))


class _Traces(NamedTuple):
    """Eligibility traces. Few are non-zero at once, so `eligible` lists their connections."""

    levels: Floats  # [connection]
    eligible: Indices
    row_gains: Floats  # [row, nearby row * node]: the spread of a trace across rows
    row_ranges: Indices  # [row, (start, stop)] of the nearby rows
    rate_gains: Floats  # [detector, detector]: the spread of a trace across rates
    errors: Floats  # [nearby row * node]: tiled, so that an update is one long vectorised loop


@inline
def _get_connection(firings: Firings, firing: int, tap: int) -> int:
    return int((firings.detectors[firing] * TAP_COUNT + tap) * ROW_COUNT + firings.rows[firing])


@inline
def _get_firing_range(firings: Firings, time: int) -> tuple[int, int]:
    """The (start, stop) indices of the firings in slice `time`; empty outside the utterance."""
    starts = firings.starts
    return (starts[time], starts[time + 1]) if 0 <= time < len(starts) - 1 else (0, 0)


@inline
def _sum_inputs(firings: Firings, time: int, weights: Floats, sums: Floats) -> None:
    sums[:] = 0
    for tap in range(TAP_COUNT):
        start, stop = _get_firing_range(firings, time - tap)
        for firing in range(start, stop):
            node_weights = weights[_get_connection(firings, firing, tap) * len(sums) :]
            for node in range(len(sums)):
                sums[node] += firings.activations[firing] * node_weights[node]


@kernel
def _sum_all_slices(firings: Firings, weights: Floats, out: Floats) -> None:
    for time in range(len(out)):
        _sum_inputs(firings, time, weights, out[time])


@inline
def _decay_traces(traces: _Traces, eligible_count: int) -> int:
    """Decay the traces by one slice, and return how many connections remain eligible."""
    remaining_count = 0
    for connection in traces.eligible[:eligible_count]:
        traces.levels[connection] *= _TRACE_DECAY
        if traces.levels[connection] < _MIN_TRACE:
            traces.levels[connection] = 0
        else:
            traces.eligible[remaining_count] = connection
            remaining_count += 1
    return remaining_count


@inline
def _update_weights(weights: Floats, traces: _Traces, connection: int, node_count: int) -> None:
    detector, offset = divmod(connection, TAP_COUNT * ROW_COUNT)
    row = offset % ROW_COUNT
    start, stop = traces.row_ranges[row, 0], traces.row_ranges[row, 1]
    row_gains, errors = traces.row_gains[row], traces.errors
    for other in range(len(traces.rate_gains)):
        eligibility = traces.levels[connection] * traces.rate_gains[detector, other]
        if eligibility > 0:
            window = weights[(other * TAP_COUNT * ROW_COUNT + offset - row + start) * node_count :]
            for i in range((stop - start) * node_count):
                window[i] += eligibility * row_gains[i] * errors[i]


@kernel
def _learn_utterance(
    firings: Firings, weights: Floats, traces: _Traces, target_node: int, rate: float
) -> None:
    levels, eligible, errors = traces.levels, traces.eligible, traces.errors
    eligible_count, node_count = 0, len(weights) // len(levels)
    for time in range(len(firings.starts) + TAP_COUNT - 2):
        eligible_count, target = _decay_traces(traces, eligible_count), _MIN_TARGET
        for tap in range(TAP_COUNT):
            start, stop = _get_firing_range(firings, time - tap)
            for firing in range(start, stop):
                connection = _get_connection(firings, firing, tap)
                if not levels[connection]:
                    eligible[eligible_count] = connection
                    eligible_count += 1
                levels[connection] += (1 - _TRACE_DECAY) * firings.activations[firing]
                if firings.detectors[firing] != _STEADY_INDEX:
                    target += _TARGET_PER_TRANSITION * firings.activations[firing]
        _sum_inputs(firings, time, weights, errors[:node_count])
        for node in range(node_count):
            errors[node] = rate * ((min(target, 1) if node == target_node else 0) - errors[node])
        for i in range(np.uint64(node_count), np.uint64(len(errors))):
            errors[i] = errors[i - np.uint64(node_count)]
        for connection in eligible[:eligible_count]:
            _update_weights(weights, traces, connection, node_count)
    for connection in eligible[:eligible_count]:
        levels[connection] = 0


def compute_activations(firings: Firings, weights: Floats) -> Floats:
    """The adaptive nodes' activations, [slice, node], until the delay lines are empty."""
    sums = np.empty((len(firings.starts) + TAP_COUNT - 2, weights.shape[-1]), np.float32)
    _sum_all_slices(firings, weights.reshape(-1), sums)
    return sigmoid(_GAIN * (sums - _THRESHOLD))


def _build_rate_gains(spread: float) -> Floats:
    gains = np.eye(len(DETECTORS), dtype=np.float32)
    gains[_STEADY_INDEX, _STEADY_INDEX] = _STEADY_GAIN
    for pair in pairwise(i for i, detector in enumerate(DETECTORS) if not detector.precise):
        gain = _ADJACENT_STEADY_GAIN if _STEADY_INDEX in pair else _ADJACENT_RATE_GAIN
        gains[pair] = gains[pair[::-1]] = gain * min(spread, 1)
    return gains


class AdaptiveLayer:
    """The adaptive nodes during training. `weights`, [detector, tap, row, node], start at zero."""

    def __init__(self, node_count: int, spread: float) -> None:
        self.weights = np.zeros((*CONNECTION_SHAPE, node_count), np.float32)
        rows = np.arange(ROW_COUNT)[:, None]
        sigmas = np.maximum(spread * (_SIGMA_ROWS + _SIGMA_PER_ROW * rows), 0.1)
        radii = (sigmas * np.sqrt(-2 * np.log(_MIN_TRACE))).astype(int)
        starts, stops = np.maximum(rows - radii, 0), np.minimum(rows + radii + 1, ROW_COUNT)
        nearby_rows = starts + np.arange((stops - starts).max())
        gaussians = np.exp(-0.5 * ((nearby_rows - rows) / sigmas) ** 2).astype(np.float32)
        self._traces = _Traces(
            levels=np.zeros(np.prod(CONNECTION_SHAPE), np.float32),
            eligible=np.zeros(np.prod(CONNECTION_SHAPE), np.int64),
            row_gains=gaussians.repeat(node_count, axis=1),
            row_ranges=np.hstack([starts, stops]),
            rate_gains=_build_rate_gains(spread),
            errors=np.zeros(nearby_rows.shape[1] * node_count, np.float32),
        )

    def learn_utterance(self, firings: Firings, target_node: int, rate: float) -> None:
        _learn_utterance(firings, self.weights.reshape(-1), self._traces, target_node, rate)
