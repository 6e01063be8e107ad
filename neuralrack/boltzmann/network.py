"""A Boltzmann network: binary units with symmetric weights."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._util.arrays import Floats, Indices
from .._util.progress import Progress
from ..errors import InputError, suggest_match, validate_choice, validate_int, validate_seed
from . import checks
from .layout import SweepLayout
from .relaxation import NOISES, RelaxationResult, relax_replicas
from .schedule import DEFAULT_REPLICA_COUNT, make_default_schedule
from .sweeps import States

type Unit = str | int
_SYMMETRY_TOLERANCE = 1e-6  # relative to the larger of a pair's two entries
_BATCH_ELEMENTS = 1 << 20  # states that `energy` converts to float64 at once


class Network:
    """An immutable network of 0/1 units with symmetric weights and biases.

    Parameters
    ----------
    weights : array-like or sparse matrix of shape (units, units)
        Symmetric, with a zero diagonal.
    biases : float or array-like of shape (units,)
    names : iterable of str, optional
        A distinct name per unit. Methods accept a unit's name or its index.
    clamps : mapping, optional
        The fixed value, 0 or 1, of each clamped unit.

    Attributes
    ----------
    unit_count : int
    weights : scipy.sparse.csr_array
    biases : ndarray of shape (units,)
    names : tuple of str or None
    clamps : dict of int to int

    Examples
    --------
    >>> pair = Network([[0, 3], [3, 0]], [-1, -1], names=["A", "B"])
    >>> pair.energy([[0, 0], [1, 0], [1, 1]]).tolist()
    [0.0, 1.0, -1.0]
    >>> pair.clamp({"A": 1}).sample(temperature=0, sweeps=1, replicas=2).tolist()
    [[1, 1], [1, 1]]
    """

    def __init__(
        self,
        weights: Any,
        biases: Any,
        names: Iterable[str] | None = None,
        clamps: Mapping[Any, Any] | None = None,
    ) -> None:
        weights = checks.validate_matrix("weights", weights)
        if weights.shape[0] != weights.shape[1]:
            raise InputError(f"weights must be a square matrix, got shape {weights.shape}")
        self.unit_count = validate_int("the number of units", weights.shape[0], 1, checks.MAX_UNITS)
        self.names = None if names is None else _validate_names(tuple(names), self.unit_count)
        self.weights = self._symmetrise_weights(weights)
        self.biases = checks.broadcast_vector("biases", biases, self.unit_count)
        self._layout_cache: list[SweepLayout] = []  # filled on first use, and shared with copies
        self.clamps = self._merge_clamps({}, clamps or {})

    @classmethod
    def from_names(
        cls,
        biases: Mapping[str, float],
        weights: Mapping[tuple[str, str], float],
        clamps: Mapping[Any, Any] | None = None,
    ) -> Self:
        """Build a network from named units and their connections.

        Parameters
        ----------
        biases : mapping of str to float
            Each unit's name and bias, in index order.
        weights : mapping of (str, str) to float
            The weight of each connected pair, in either direction.
        clamps : mapping, optional
            The fixed value, 0 or 1, of each clamped unit.

        Returns
        -------
        Network
        """
        unconnected = cls(sparse.csr_array((len(biases),) * 2), list(biases.values()), biases)
        entries: dict[tuple[int, int], float] = {}
        for (source, target), weight in weights.items():
            row, column = unconnected.index(source), unconnected.index(target)
            if entries.get((row, column), weight) != weight:
                raise _make_asymmetry_error(source, target, weight, entries[row, column])
            entries[row, column] = entries[column, row] = weight
        coordinates = np.array(list(entries), np.int32).reshape(-1, 2).T
        values = checks.validate_array("weights", list(entries.values()))
        matrix = sparse.coo_array((values, coordinates), unconnected.weights.shape)
        return cls(matrix, unconnected.biases, biases, clamps)

    def __repr__(self) -> str:
        counts = self.unit_count, self.weights.nnz // 2, len(self.clamps)
        return "<Network of {:,} units, {:,} weights, {:,} clamps>".format(*counts)

    def index(self, unit: Unit) -> int:
        """Look up a unit's index.

        Parameters
        ----------
        unit : str or int
            A name, or an index to validate.

        Returns
        -------
        int
        """
        if not isinstance(unit, str):
            return validate_int("a unit index", unit, 0, self.unit_count - 1)
        if unit not in self._index_by_name:
            raise InputError(f"unknown unit {unit!r}{suggest_match(unit, self._index_by_name)}")
        return self._index_by_name[unit]

    def get_name(self, unit: int) -> str:
        """Look up a unit's name.

        Parameters
        ----------
        unit : int

        Returns
        -------
        str
            The index as text if the units are unnamed.
        """
        return self.names[unit] if self.names else str(unit)

    def state(self, *on: Unit) -> States:
        """Build the state in which only the given units are on.

        Parameters
        ----------
        *on : str or int

        Returns
        -------
        ndarray of int8, shape (units,)
        """
        state = np.zeros(self.unit_count, np.int8)
        state[[self.index(unit) for unit in on]] = 1
        return state

    def on(self, state: Any) -> list[str]:
        """List the names of the units that are on.

        Parameters
        ----------
        state : array-like of shape (units,)

        Returns
        -------
        list of str
        """
        state = checks.validate_states("state", state, self.unit_count)
        if state.ndim != 1:
            raise InputError(f"state must have shape ({self.unit_count},), got {state.shape}")
        return [self.get_name(unit) for unit in np.flatnonzero(state).tolist()]

    def clamp(self, clamps: Mapping[Any, Any]) -> Self:
        """Copy the network with clamps added or removed.

        Parameters
        ----------
        clamps : mapping
            For each unit, 0 or 1 to fix its value, or None to free it.

        Returns
        -------
        Network
        """
        network = copy(self)
        network.clamps = self._merge_clamps(self.clamps, clamps)
        return network

    def with_biases(self, biases: Any) -> Self:
        """Copy the network with new biases. The copy shares the prepared weights.

        Parameters
        ----------
        biases : float or array-like of shape (units,)

        Returns
        -------
        Network
        """
        network = copy(self)
        network.biases = checks.broadcast_vector("biases", biases, self.unit_count)
        return network

    def energy(self, states: Any) -> Any:
        """Compute ``-(biases @ s + s @ weights @ s / 2)`` for each state s.

        Parameters
        ----------
        states : array-like of shape (..., units)

        Returns
        -------
        float or ndarray of shape (...)
        """
        states = checks.validate_states("states", states, self.unit_count)
        rows = states.reshape(-1, self.unit_count)
        energies, batch_size = np.empty(len(rows)), _BATCH_ELEMENTS // self.unit_count + 1
        for start in range(0, len(rows), batch_size):
            batch = np.ascontiguousarray(rows[start : start + batch_size].T, np.float64)
            pair_sums = np.einsum("ur,ur->r", batch, self.weights @ batch)
            energies[start : start + batch_size] = 0.0 - self.biases @ batch - pair_sums / 2
        return energies.reshape(states.shape[:-1])[()]

    def sample(
        self,
        temperature: float,
        sweeps: int,
        replicas: int,
        noise: str = "logistic",
        seed: int = 0,
        **options: Any,
    ) -> States:
        """Run sweeps at a constant temperature.

        Parameters
        ----------
        temperature : float
        sweeps : int
            The number of updates of each unit.
        replicas, noise, seed, **options
            See `relax`, whose `start`, `n_jobs` and `progress` are the options.

        Returns
        -------
        ndarray of int8, shape (replicas, units)
            The final states.
        """
        temperatures = _make_constant_schedule(temperature, sweeps, min_sweeps=0)
        return self.anneal(temperatures, replicas, noise, seed, **options)

    def anneal(
        self,
        temperatures: Sequence[float] | Floats | None = None,
        replicas: int = DEFAULT_REPLICA_COUNT,
        noise: str = "logistic",
        seed: int = 0,
        **options: Any,
    ) -> States:
        """Run one sweep at each temperature of an annealing schedule.

        Parameters
        ----------
        temperatures : array-like of shape (sweeps,), optional
            Defaults to ``make_default_schedule(self)``.
        replicas, noise, seed, **options
            See `relax`, whose `start`, `n_jobs` and `progress` are the options.

        Returns
        -------
        ndarray of int8, shape (replicas, units)
            The final states.
        """
        if temperatures is None:
            temperatures = make_default_schedule(self)
        return self.relax(temperatures, replicas, noise, seed, **options).states

    def confidence(
        self,
        temperature: float,
        sweeps: int,
        replicas: int,
        noise: str = "logistic",
        seed: int = 0,
        **options: Any,
    ) -> Floats:
        """Estimate the probability that each unit is on.

        Parameters
        ----------
        temperature : float
        sweeps : int
            The number of sweeps to average. A burn-in of the same length precedes them, and
            cools from four times `temperature` in its first half.
        replicas, noise, seed, **options
            See `relax`, whose `start`, `n_jobs` and `progress` are the options.

        Returns
        -------
        ndarray of shape (units,)
        """
        constant = _make_constant_schedule(temperature, sweeps, min_sweeps=1)
        schedule = np.append(constant * np.maximum(np.linspace(4, -2, sweeps), 1), constant)
        result = self.relax(schedule, replicas, noise, seed, counted_sweeps=sweeps, **options)
        return result.confidence

    def relax(
        self,
        temperatures: Sequence[float] | Floats,
        replicas: int,
        noise: str = "logistic",
        seed: int = 0,
        *,
        start: Any = None,
        counted_sweeps: int = 0,
        n_jobs: int | None = None,
        progress: Progress | None = None,
    ) -> RelaxationResult:
        """Run one sweep at each temperature, and average the states of the last sweeps.

        Parameters
        ----------
        temperatures : array-like of shape (sweeps,)
            The scale of logistic noise, or the standard deviation of Gaussian noise.
        replicas : int
            The number of independent Markov chains.
        noise : {"logistic", "gaussian"}, default="logistic"
            Only logistic noise gives the Boltzmann distribution.
        seed : int, default=0
        start : array-like of shape (units,) or (replicas, units), optional
            The initial states. Random by default.
        counted_sweeps : int, default=0
            The number of final sweeps to average.
        n_jobs : int, optional
            The number of threads; one per core by default. It does not affect the result.
        progress : callable, optional
            Called as ``progress(done, total)``.

        Returns
        -------
        RelaxationResult
            The final `states`, and each unit's `confidence`.
        """
        temperatures = checks.validate_temperatures(temperatures)
        max_replicas = checks.MAX_STATE_ELEMENTS // self.unit_count
        replicas = validate_int("replicas", replicas, 1, max_replicas)
        validate_choice("noise", noise, NOISES)
        clamped_units, values = list(self.clamps), np.array(list(self.clamps.values()), np.int8)
        biases = self.biases.copy()
        biases[clamped_units] = np.where(values, np.inf, -np.inf)
        if start is not None:
            start = checks.validate_states("start", start, self.unit_count)
            if start.shape[:-1] not in ((), (1,), (replicas,)):
                raise InputError(f"start must be one state or {replicas:,}, got {start.shape}")
            start = np.broadcast_to(start, (replicas, self.unit_count)).copy()
            start[:, clamped_units] = values
        return relax_replicas(
            self.layout.select_blocks(replicas),
            biases,
            temperatures,
            replicas if start is None else start,
            noise=noise,
            seed=validate_seed("seed", seed),
            counted_sweeps=validate_int("counted_sweeps", counted_sweeps, 0, len(temperatures)),
            n_jobs=n_jobs,
            progress=progress,
        )

    @property
    def layout(self) -> SweepLayout:
        """The weights, prepared for the compiled sweep."""
        if not self._layout_cache:
            self._layout_cache.append(SweepLayout(self.weights))
        return self._layout_cache[0]

    @property
    def order(self) -> Indices:
        """The unit indices, in the order in which every sweep updates them."""
        return self.layout.order.copy()

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names or ())}

    def _merge_clamps(self, base: Mapping[int, int], changes: Mapping[Any, Any]) -> dict[int, int]:
        clamps = dict(base)
        for unit, value in changes.items():
            index = self.index(unit)
            if value is None:
                clamps.pop(index, None)
            elif isinstance(value, int | float | np.number | np.bool_) and value in (0, 1):
                clamps[index] = int(value)
            else:
                raise InputError(f"the clamp of unit {unit} must be 0 or 1, got {value!r}")
        return clamps

    def _symmetrise_weights(self, weights: Any) -> Any:
        """Reject asymmetry, average out rounding errors, and make the matrix read-only."""
        weights.eliminate_zeros()
        validate_int("the number of weights", weights.nnz // 2, 0, checks.MAX_WEIGHTS)
        if len(self_loops := np.flatnonzero(weights.diagonal())):
            name = self.get_name(self_loops[0])
            raise InputError(f"weights need a zero diagonal, but {name} is connected to itself")
        transpose, fields = weights.T.tocsr(), ("indptr", "indices", "data")
        if not all(np.array_equal(getattr(weights, f), getattr(transpose, f)) for f in fields):
            difference = abs(weights - transpose)
            tolerance = _SYMMETRY_TOLERANCE * abs(weights).maximum(abs(transpose))
            tolerance += (difference > 0) * (1e-12 * abs(weights).max())
            if (mismatches := (difference > tolerance).tocoo()).nnz:
                row, column = (int(axis[0]) for axis in mismatches.coords)
                source, target = self.get_name(row), self.get_name(column)
                forward, backward = weights[row, column], weights[column, row]
                raise _make_asymmetry_error(source, target, forward, backward)
            weights = (weights + transpose) / 2
        for field in fields:
            getattr(weights, field).flags.writeable = False
        return weights


def _make_asymmetry_error(source: str, target: str, forward: Any, backward: Any) -> InputError:
    entries = f"{source} to {target} is {forward} and {target} to {source} is {backward}"
    return InputError(f"weights must be symmetric, but {entries}")


def _validate_names(names: tuple[str, ...], unit_count: int) -> tuple[str, ...]:
    if len(names) != unit_count or not all(isinstance(name, str) and name for name in names):
        raise InputError(f"names must be {unit_count:,} non-empty strings, got {names!r:.60}")
    if len(set(names)) < unit_count:
        raise InputError(f"two units are named {Counter(names).most_common(1)[0][0]!r}")
    return names


def _make_constant_schedule(temperature: float, sweeps: int, min_sweeps: int) -> Floats:
    if np.ndim(temperature):
        raise InputError("temperature must be a scalar; use `anneal` for a list of temperatures")
    value = checks.validate_temperatures([temperature])[0]
    return np.full(validate_int("sweeps", sweeps, min_sweeps, checks.MAX_SWEEPS), value)
