"""Boltzmann learning, with the clamped and free phases of Ackley, Hinton and Sejnowski.

Bridle and Moore do not specify learning. It runs at temperature 1, with logistic noise.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._util.arrays import Floats, Indices
from .._util.blas import limit_blas_threads
from .._util.progress import Progress
from ..errors import InputError, validate_choice, validate_float, validate_int, validate_seed
from .checks import MAX_STATE_ELEMENTS, MAX_SWEEPS, validate_states
from .exact import enumerate_states
from .links import INPUT, Layer, Link
from .network import Network, Unit
from .relaxation import relax_replicas
from .spread import Spread
from .sweeps import States

_ADAM_BETA1, _ADAM_BETA2 = 0.9, 0.99
_START_TEMPERATURE = 3.0  # a phase cools from here to 1 in the first half of its sweeps


class _Examples(NamedTuple):
    frame_count: int
    visible_units: Indices
    patterns: States  # [example, visible unit]
    inputs: Floats | None  # [example, frame, value]

    def select_rows(self, rows: Indices) -> _Examples:
        inputs = None if self.inputs is None else self.inputs[rows]
        return self._replace(patterns=self.patterns[rows], inputs=inputs)


def _validate_examples(spread: Spread, patterns: Mapping[str, Any], inputs: Any) -> _Examples:
    if not isinstance(patterns, Mapping) or not patterns:
        raise InputError("patterns must map the name of each visible layer to its states")
    layers, slice_units = {}, spread.units(1)
    for name, values in patterns.items():
        validate_choice("a visible layer", name, spread.layers)
        states = validate_states(f"patterns[{name!r}]", values, slice_units[name].size)
        layers[name] = states[:, None] if states.ndim == 2 else states
        if layers[name].ndim != 3 or not states.size:
            raise InputError(f"patterns[{name!r}]: {states.shape} is not (examples, slices, units)")
    if inputs is not None:
        inputs = spread.validate_inputs(inputs, ("examples", "frames"))
        count, frame_count = inputs.shape[:2]
    elif spread.inputs:
        raise InputError(f"the network takes inputs, {spread.inputs:,} per frame, but got None")
    else:
        count = len(layers[name])
        frame_count = min(layers[name].shape[1] * spread.get_spacing(name) for name in layers)
    units = spread.units(frame_count)
    for name, states in layers.items():
        if states.shape != (expected := (count, *units[name].shape)):
            raise InputError(f"patterns[{name!r}] must have shape {expected}, got {states.shape}")
    visible_units = np.concatenate([units[name].ravel() for name in layers])
    rows = np.concatenate([states.reshape(count, -1) for states in layers.values()], axis=1)
    return _Examples(frame_count, visible_units, rows, inputs)


def _compute_layer_means(spread: Spread, examples: _Examples) -> dict[str, Floats]:
    """The centring offset of each unit. Without centring, hidden units often saturate."""
    units = spread.units(examples.frame_count)
    unit_means = np.full(sum(indices.size for indices in units.values()), 0.5)
    unit_means[examples.visible_units] = examples.patterns.mean(axis=0)
    means = {name: unit_means[indices].mean(axis=0) for name, indices in units.items()}
    return means if examples.inputs is None else means | {INPUT: examples.inputs.mean(axis=(0, 1))}


@limit_blas_threads()
def _sample_gradient(
    spread: Spread, batch: _Examples, sweep_count: int, rng: np.random.Generator
) -> Floats:
    """The mean gradient of a batch. Each example is a replica with its own biases and clamps."""
    frame_count, visible_units, patterns, inputs = batch
    count, network = len(patterns), spread.network(frame_count)
    shape = count, network.unit_count
    validate_int("the number of units in a batch", shape[0] * shape[1], 1, MAX_STATE_ELEMENTS)
    blocks = network.layout.select_blocks(count)
    biases = np.broadcast_to(spread.compute_biases(frame_count, inputs), shape)
    cooling = np.geomspace(_START_TEMPERATURE, 1 / _START_TEMPERATURE, sweep_count + 1)[1:]

    def run_phase(biases: Floats) -> States:
        seed = int(rng.integers(2**63))
        return relax_replicas(blocks, biases, np.maximum(cooling, 1), count, seed=seed).states

    if len(visible_units) < network.unit_count:
        clamped_biases = biases.copy()
        clamped_biases[:, visible_units] = np.where(patterns, np.inf, -np.inf)
        clamped_states = run_phase(clamped_biases)
    else:
        clamped_states = patterns[:, np.argsort(visible_units)]
    clamped = spread.compute_statistics(frame_count, clamped_states, inputs)
    return clamped - spread.compute_statistics(frame_count, run_phase(biases), inputs)


def gradient(
    spread: Spread,
    patterns: Mapping[str, Any],
    inputs: Any = None,
    *,
    replicas: int = 1000,
    sweeps: int = 40,
    seed: int = 0,
) -> Floats:
    """Estimate the gradient of `log_likelihood` from a clamped and a free phase.

    Parameters
    ----------
    spread, patterns, inputs
        See `learn`.
    replicas : int, default=1000
        Replicas per example.
    sweeps : int, default=40
        Sweeps per phase.
    seed : int, default=0

    Returns
    -------
    ndarray with the shape of ``spread.parameters``
    """
    examples = _validate_examples(spread, patterns, inputs)
    count = len(examples.patterns)
    replicas = validate_int("replicas", replicas, 1, MAX_STATE_ELEMENTS // examples.patterns.size)
    sweeps = validate_int("sweeps", sweeps, 1, MAX_SWEEPS)
    rng = np.random.default_rng(validate_seed("seed", seed))
    batch = examples.select_rows(np.arange(count * replicas) % count)
    return _sample_gradient(spread, batch, sweeps, rng)


def log_likelihood(spread: Spread, patterns: Mapping[str, Any], inputs: Any = None) -> float:
    """Compute the mean log probability of the patterns, given their inputs, by enumeration.

    Parameters
    ----------
    spread, patterns, inputs
        See `learn`. An example may span at most 20 units.

    Returns
    -------
    float
    """
    frame_count, visible_units, rows, inputs = _validate_examples(spread, patterns, inputs)
    network = spread.network(frame_count)
    states, total = enumerate_states(network), 0.0
    pair_scores, visible_states = -network.with_biases(0).energy(states), states[:, visible_units]
    biases = spread.compute_biases(frame_count, inputs)
    for row, bias in zip(rows, np.broadcast_to(biases, (len(rows), biases.shape[1])), strict=True):
        scores = pair_scores + states @ bias
        total += logsumexp(scores[(visible_states == row).all(axis=1)]) - logsumexp(scores)
    return total / len(rows)


def learn(
    spread: Spread,
    patterns: Mapping[str, Any],
    inputs: Any = None,
    *,
    steps: int = 300,
    rate: float = 0.1,
    batch: int = 256,
    sweeps: int = 20,
    decay: float = 0.0,
    seed: int = 0,
    progress: Progress | None = None,
) -> Spread:
    """Fit a time-spread network's parameters to maximise the probability of the patterns.

    Parameters
    ----------
    spread : Spread
        The structure and the initial parameters. Give hidden units small random weights.
    patterns : mapping of str to array-like
        The 0/1 states of each visible layer, of shape (examples, slices, units), or
        (examples, units) for one slice. The other layers are hidden.
    inputs : array-like of shape (examples, frames, values), optional
        Required if the network has inputs.
    steps : int, default=300
        The number of Adam updates.
    rate : float, default=0.1
        The initial learning rate, which falls linearly to zero.
    batch : int, default=256
        Examples per step.
    sweeps : int, default=20
        Sweeps per phase.
    decay : float, default=0.0
        The strength of an L2 penalty on the distance from the initial parameters.
    seed : int, default=0
    progress : callable, optional
        Called as ``progress(step, steps)`` after each step.

    Returns
    -------
    Spread
        A copy with the learned parameters.
    """
    examples = _validate_examples(spread, patterns, inputs)
    steps = validate_int("steps", steps, 1, MAX_SWEEPS)
    batch = validate_int("batch", batch, 1, MAX_STATE_ELEMENTS // len(examples.visible_units))
    sweeps = validate_int("sweeps", sweeps, 1, MAX_SWEEPS)
    rate, decay = validate_float("rate", rate, 0, 1e3), validate_float("decay", decay, 0, 1e3)
    rng, count = np.random.default_rng(validate_seed("seed", seed)), len(examples.patterns)
    parameters = initial_parameters = spread.parameters
    centring = spread.build_centring_matrix(_compute_layer_means(spread, examples))
    mean, mean_square = np.zeros((2, len(parameters)))
    for step in range(1, steps + 1):
        # Whole copies of the data set, then a random sample for the remainder of the batch.
        remainder = rng.choice(count, batch % count, replace=False)
        rows = np.append(np.arange(batch - len(remainder)) % count, remainder)
        estimate = _sample_gradient(spread, examples.select_rows(rows), sweeps, rng)
        estimate = (estimate - decay * (parameters - initial_parameters)) @ centring
        mean += (estimate - mean) * (1 - _ADAM_BETA1) / (1 - _ADAM_BETA1**step)
        mean_square += (estimate**2 - mean_square) * (1 - _ADAM_BETA2) / (1 - _ADAM_BETA2**step)
        update = rate * (1 - (step - 1) / steps) * mean / (np.sqrt(mean_square) + 1e-8)
        parameters = parameters + centring @ update
        spread = spread.with_parameters(parameters)
        if progress:
            progress(step, steps)
    return spread


def learn_network(
    network: Network, visible: Sequence[Unit], patterns: Any, **options: Any
) -> Network:
    """Fit the biases and the non-zero weights of a plain network.

    Parameters
    ----------
    network : Network
        Without clamps.
    visible : sequence of str or int
        The visible units. The others are hidden.
    patterns : array-like of shape (examples, len(visible))
    **options
        The keyword arguments of `learn`.

    Returns
    -------
    Network
    """
    indices = np.array([network.index(unit) for unit in visible], np.int64)
    if len(set(indices)) < len(indices) or not len(indices):
        raise InputError(f"visible must list one or more distinct units, got {visible!r:.60}")
    if network.clamps:
        raise InputError(f"network must have no clamps for learning, got {len(network.clamps):,}")
    groups = {"visible": indices, "hidden": np.setdiff1d(np.arange(network.unit_count), indices)}
    groups = {name: units for name, units in groups.items() if len(units)}
    layers = [Layer(name, len(units), network.biases[units]) for name, units in groups.items()]
    links = [
        Link(source, target, network.weights[groups[source]][:, groups[target]])
        for source in groups
        for target in groups
        if source >= target
    ]
    learned = learn(Spread(layers, links), {"visible": patterns}, **options).network(1)
    inverse = np.argsort(np.concatenate(list(groups.values())))
    return Network(learned.weights[inverse][:, inverse], learned.biases[inverse], network.names)
