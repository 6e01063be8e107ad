"""Tuning curves: each detector's response to a formant that moves at a constant rate."""

from collections.abc import Iterable

import numpy as np

from .._util.arrays import Floats
from .detectors import detect_transitions
from .tracks import ROW_COUNT, ROW_HZ, build_input_matrix
from .wiring import DETECTORS

_SWEEP_SLICES = 120
_SETTLING_ROWS = 2  # a detector needs two row changes before it can fire


def make_sweep_track(rate: float) -> Floats:
    """A track of one formant that moves `rate` rows per slice, within the frequency range."""
    rows = np.floor(abs(rate) * np.arange(_SWEEP_SLICES) + 1e-9)
    rows = rows[rows < ROW_COUNT - 2] + 1
    return ((rows if rate >= 0 else ROW_COUNT - 1 - rows)[:, None] + 0.5) * ROW_HZ


def compute_tuning_curves(rates: Iterable[float]) -> Floats:
    """[rate, detector]: the S-node's peak activation, averaged over the rows visited."""
    curves = []
    for rate in rates:
        track = make_sweep_track(rate)
        firings = detect_transitions(build_input_matrix(track))
        peaks = np.zeros((len(DETECTORS), ROW_COUNT))
        np.maximum.at(peaks, (firings.detectors, firings.rows), firings.activations)
        visited = np.unique(track // ROW_HZ).astype(int)[:: 1 if rate >= 0 else -1]
        settled = visited[_SETTLING_ROWS:-1] if len(visited) > _SETTLING_ROWS + 1 else visited[:1]
        curves.append(peaks[:, settled].mean(axis=1))
    return np.array(curves)
