"""The default annealing schedule: sweeps are spent at the temperatures where terms freeze."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._util.arrays import Floats
from ..errors import validate_int
from . import checks

if TYPE_CHECKING:
    from .network import Network

DEFAULT_SWEEP_COUNT = 1000
DEFAULT_REPLICA_COUNT = 64
_QUENCH_FRACTION = 0.02  # of the sweeps, run last at temperature 0
# The highest and lowest temperatures at which a term freezes, as multiples of its magnitude.
_FIELD_WINDOW = 1 / 2, 1 / 30
_TERM_WINDOW = 1.0, 1 / 10
_BINS_PER_OCTAVE = 8
_OCTAVE_RANGE = -120, 64  # log2 of the temperatures: normal numbers in single precision
_BIN_COUNT = (_OCTAVE_RANGE[1] - _OCTAVE_RANGE[0]) * _BINS_PER_OCTAVE
_FIELD_RESOLUTION = np.finfo(np.float32).eps


def make_default_schedule(network: Network, sweep_count: int = DEFAULT_SWEEP_COUNT) -> Floats:
    """Build an annealing schedule that suits the magnitudes of a network's weights and biases.

    The units' fields, the weights and the biases each get a third of the sweeps, so that many
    negligible terms of one kind cannot displace the others.

    Parameters
    ----------
    network : Network
    sweep_count : int, default=1000

    Returns
    -------
    ndarray of shape (sweep_count,)
        Non-increasing temperatures that end at 0.
    """
    sweep_count = validate_int("sweeps", sweep_count, 1, checks.MAX_SWEEPS)
    weights, biases = _fold_clamps(network)
    field_sizes = np.sqrt((weights**2).sum(axis=1) + biases**2)
    # The field with every neighbour half on. Converting a +1/-1 model to 0/1 units adds the
    # weights to its biases, and this recovers the small biases that the sum conceals.
    centred_biases = biases + weights.sum(axis=1) / 2
    centred_biases = centred_biases[np.abs(centred_biases) > _FIELD_RESOLUTION * field_sizes]
    density = (
        _compute_sweep_density(field_sizes, _FIELD_WINDOW)
        + _compute_sweep_density(weights.data, _TERM_WINDOW)
        + _compute_sweep_density(np.append(biases, centred_biases), _TERM_WINDOW)
    )
    temperatures = np.zeros(sweep_count)
    if density.any():
        # The quench settles fields that are small only because larger terms cancel.
        warm_count = int(sweep_count * (1 - _QUENCH_FRACTION))
        cumulative = np.append(0, density.cumsum())
        quantiles = (np.arange(warm_count)[::-1] + 0.5) / max(warm_count, 1) * cumulative[-1]
        octaves = np.interp(quantiles, cumulative, np.linspace(*_OCTAVE_RANGE, _BIN_COUNT + 1))
        temperatures[:warm_count] = np.minimum(2**octaves, checks.MAX_MAGNITUDE)
    return temperatures


def _fold_clamps(network: Network) -> tuple[sparse.csr_array, Floats]:
    """The free units' weights and biases, with their weights to clamped units in the biases."""
    if not network.clamps:
        return network.weights, network.biases
    is_free, clamped_state = np.ones(network.unit_count, bool), np.zeros(network.unit_count)
    is_free[list(network.clamps)] = False
    clamped_state[list(network.clamps)] = list(network.clamps.values())
    biases = network.biases + network.weights @ clamped_state
    return network.weights[is_free][:, is_free], biases[is_free]


def _compute_sweep_density(values: Floats, window: tuple[float, float]) -> Floats:
    """Each temperature bin's fraction of the sweeps; all 0 if there is no value to freeze.

    It is the square root of the number of values whose window covers the bin: a single outlier
    gets enough sweeps, and the gaps between magnitudes get none.
    """
    counts, _ = np.histogram(np.log2(np.abs(values[values != 0])), _BIN_COUNT, _OCTAVE_RANGE)
    highest, lowest = np.rint(np.log2(window) * _BINS_PER_OCTAVE).astype(int)
    counts_below, bins = np.append(0, counts.cumsum()), np.arange(_BIN_COUNT)
    first, last = (np.clip(bins - offset, 0, _BIN_COUNT) for offset in (highest, lowest - 1))
    density = np.sqrt(counts_below[last] - counts_below[first])
    return np.asarray(density / (density.sum() or 1))
