"""Exact solutions for small or banded networks: the reference for the samplers."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, ndtr, softmax

from .._jit.compilation import kernel
from .._util.arrays import Bytes, Flags, Floats
from ..errors import InputError, validate_choice, validate_float
from .checks import MAX_MAGNITUDE
from .network import Network
from .relaxation import NOISES
from .sweeps import States

MAX_ENUMERATED_UNITS = 20
MAX_STATIONARY_UNITS = 11  # the transition matrix has a row and a column per state
_MAX_TABLE_BYTES = 1 << 30
_BATCH_ELEMENTS = 1 << 20  # replicas times units in one batch of `reaches_optimum`
_RELATIVE_TOLERANCE = 1e-14  # of the terms in an energy difference


class Distribution(NamedTuple):
    """A probability distribution over all states of a network.

    Attributes
    ----------
    states : ndarray of int8, shape (states, units)
        In binary counting order over the free units; the first is the most significant.
    probabilities : ndarray of shape (states,)
    """

    states: States
    probabilities: Floats

    @property
    def confidence(self) -> Floats:
        """The marginal probability that each unit is on."""
        return np.array([self.probabilities @ column for column in self.states.T])


def _get_free_units(network: Network, max_count: int) -> list[int]:
    if (count := network.unit_count - len(network.clamps)) > max_count:
        raise InputError(f"an exact solution allows at most {max_count} free units, got {count:,}")
    return [unit for unit in range(network.unit_count) if unit not in network.clamps]


def enumerate_states(network: Network) -> States:
    """List every state that the clamps allow.

    Parameters
    ----------
    network : Network
        With at most 20 free units.

    Returns
    -------
    ndarray of int8, shape (2 ** free units, units)
    """
    free_units = _get_free_units(network, MAX_ENUMERATED_UNITS)
    if (size := network.unit_count << len(free_units)) > _MAX_TABLE_BYTES:
        raise InputError(f"the states need {size:,} bytes; the limit is {_MAX_TABLE_BYTES:,}")
    codes = np.arange(1 << len(free_units))
    states = np.zeros((len(codes), network.unit_count), np.int8)
    states[:, list(network.clamps)] = list(network.clamps.values())
    for bit, unit in enumerate(reversed(free_units)):
        states[:, unit] = codes >> bit & 1
    return states


def lowest_states(network: Network) -> States:
    """Find all states of minimum energy by enumeration.

    Parameters
    ----------
    network : Network
        With at most 20 free units.

    Returns
    -------
    ndarray of int8, shape (states, units)
    """
    states = enumerate_states(network)
    energies = network.energy(states)
    candidates = states[energies <= energies.min() + 1e-12 * np.abs(energies).max()]
    return np.asarray(candidates[reaches_optimum(network, candidates, states[energies.argmin()])])


def _validate_temperature(temperature: float) -> float:
    return validate_float("an exact distribution's temperature", temperature, 1e-15, MAX_MAGNITUDE)


def boltzmann_distribution(network: Network, temperature: float) -> Distribution:
    """Compute the probabilities proportional to ``exp(-energy / temperature)``.

    Parameters
    ----------
    network : Network
        With at most 20 free units.
    temperature : float
        Greater than 0.

    Returns
    -------
    Distribution
    """
    states, temperature = enumerate_states(network), _validate_temperature(temperature)
    return Distribution(states, softmax(-network.energy(states) / temperature))


def settled_distribution(network: Network, temperature: float, noise: str) -> Distribution:
    """Compute the sampler's stationary distribution from the transition matrix of one sweep.

    Parameters
    ----------
    network : Network
        With at most 11 free units.
    temperature : float
        Greater than 0.
    noise : {"logistic", "gaussian"}

    Returns
    -------
    Distribution
    """
    validate_choice("noise", noise, NOISES)
    free_units = _get_free_units(network, MAX_STATIONARY_UNITS)
    states = enumerate_states(network)
    fields = (states @ network.weights + network.biases) / _validate_temperature(temperature)
    # [state, unit]: the probability that an update gives the unit its value in that state
    probabilities = (expit if noise == "logistic" else ndtr)(np.where(states, fields, -fields))
    codes, transitions = np.arange(len(states)), np.eye(len(states))  # [to, from]
    for unit in network.order.tolist():
        if unit not in network.clamps:
            flipped = codes ^ (1 << free_units[::-1].index(unit))
            transitions = (transitions + transitions[flipped]) * probabilities[:, unit, None]
    return Distribution(states, _solve_stationary(transitions.T))


def _solve_stationary(transitions: Floats) -> Floats:
    """Grassmann-Taksar-Heyman elimination, which stays accurate when transitions are rare."""
    matrix = np.maximum(transitions, 1e-300)
    for last in range(len(matrix) - 1, 0, -1):
        outflow = matrix[last, :last].sum()
        matrix[:last, :last] += np.outer(matrix[:last, last], matrix[last, :last] / outflow)
        matrix[last, last] = outflow
    probabilities = np.ones(len(matrix))
    for state in range(1, len(matrix)):
        probabilities[state] = probabilities[:state] @ matrix[:state, state] / matrix[state, state]
        probabilities[: state + 1] /= probabilities[: state + 1].sum()
    return probabilities


def compute_total_variation(first: Floats, second: Floats) -> float:
    """The total variation distance between two probability vectors."""
    return float(np.abs(first - second).sum() / 2)


@kernel
def _run_viterbi(
    band: Floats, unit_costs: Floats, scratch: Floats, backpointers: Bytes, state: States
) -> None:
    """Write a minimum-energy state. A window holds the last units' values, the latest in bit 0.

    `band[unit, k]` is the weight to `unit - k - 1`, and `unit_costs` is [unit, value].
    `backpointers[unit, window]` is the value of the unit that was shifted out of the window.
    """
    unit_count, window_count = backpointers.shape
    costs, next_costs, fields, top_bit = scratch[0], scratch[1], scratch[2], window_count // 2
    for unit in range(unit_count):
        for k in range(band.shape[1]):
            for window in range(1 << k):
                fields[window + (1 << k)] = fields[window] + band[unit, k]
        for window in range(window_count):
            value, previous = window & 1, window >> 1
            cost_off = costs[previous] - value * fields[previous]
            cost_on = costs[previous + top_bit] - value * fields[previous + top_bit]
            backpointers[unit, window] = cost_on < cost_off
            next_costs[window] = min(cost_off, cost_on) + unit_costs[unit, value]
        costs, next_costs = next_costs, costs
    window = 0
    for candidate in range(window_count):
        if costs[candidate] < costs[window]:
            window = candidate
    for unit in range(unit_count - 1, -1, -1):
        state[unit] = window & 1
        window = (window >> 1) + top_bit * backpointers[unit, window]


def optimum(network: Network) -> States:
    """Find one state of minimum energy by dynamic programming over the unit indices.

    Parameters
    ----------
    network : Network
        Its bandwidth, the largest index difference of two connected units, must be at most 20.
        Time and memory are proportional to ``units * 2 ** bandwidth``. A chain has bandwidth 1.

    Returns
    -------
    ndarray of int8, shape (units,)
    """
    lower: Any = sparse.tril(network.weights, format="coo")
    unit_count, bandwidth = network.unit_count, int((lower.row - lower.col).max(initial=1))
    if bandwidth > MAX_ENUMERATED_UNITS or unit_count << bandwidth > _MAX_TABLE_BYTES:
        raise InputError(
            f"a weight matrix of bandwidth {bandwidth:,} is too wide for dynamic programming "
            f"over {unit_count:,} units"
        )
    band = np.zeros((unit_count, bandwidth))
    band[lower.row, lower.row - lower.col - 1] = lower.data
    unit_costs = np.stack([np.zeros(unit_count), -network.biases], axis=1)
    unit_costs[list(network.clamps), [1 - value for value in network.clamps.values()]] = np.inf
    state, backpointers = network.state(), np.empty((unit_count, 1 << bandwidth), np.uint8)
    _run_viterbi(band, unit_costs, np.zeros((3, 1 << bandwidth)), backpointers, state)
    return state


def reaches_optimum(network: Network, states: States, optimal_state: States) -> Flags:
    """Which of `states`, (replicas, units), have an energy as low as that of `optimal_state`.

    Only the terms in which two states differ are summed, so a large term that they share does not
    hide a small one, and the rounding tolerance scales with the network.
    """
    weights, biases = network.weights, network.biases[:, None]
    weight_sizes, batch_size = abs(weights), _BATCH_ELEMENTS // network.unit_count + 1
    is_optimal = np.empty(len(states), bool)
    for start in range(0, len(states), batch_size):
        batch = slice(start, start + batch_size)
        change = (states[batch] - optimal_state).T
        midpoint = (states[batch] + optimal_state).T / 2
        excess = -(change * (biases + weights @ midpoint)).sum(axis=0)
        scale = (abs(change) * (abs(biases) + weight_sizes @ midpoint)).sum(axis=0)
        is_optimal[batch] = excess <= _RELATIVE_TOLERANCE * scale
    return is_optimal
