"""Time-spread networks, whose slices all share one set of weights."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._util.arrays import Floats, Indices
from .._util.files import prefix_errors
from ..errors import InputError, validate_choice, validate_int
from .checks import MAX_UNITS, MAX_WEIGHTS, validate_array
from .links import INPUT, Layer, Link, TiedValues, UnitPairs, build_unit_pairs, tie_values
from .network import Network


class Spread:
    """A template of layers and links, which `network` repeats over any number of frames.

    Parameters
    ----------
    layers : sequence of Layer
    links : sequence of Link
        Links that connect the same units add up.
    inputs : int, default=0
        The number of continuous values per frame, which links from "input" read.

    Examples
    --------
    >>> chain = Spread([Layer("unit", 1, bias=-1)], [Link("unit", "unit", 2, lag=1)])
    >>> chain.network(5)
    <Network of 5 units, 4 weights, 0 clamps>
    """

    def __init__(self, layers: Sequence[Layer], links: Sequence[Link], inputs: int = 0) -> None:
        self.inputs = validate_int("inputs", inputs, 0, MAX_UNITS)
        self._sizes = {INPUT: self.inputs} if inputs else {}
        self._spacings = {INPUT: 1}
        self._biases: dict[str, TiedValues] = {}
        for layer in layers:
            with prefix_errors(f"layer {layer.name!r}"):
                if layer.name in self._spacings:
                    raise InputError("the name is already in use")
                self._sizes[layer.name] = validate_int("units", layer.units, 1, MAX_UNITS)
                self._spacings[layer.name] = validate_int("spacing", layer.spacing, 1, MAX_UNITS)
                self._biases[layer.name] = tie_values("bias", layer.bias, layer.units)
        if not self._biases:
            raise InputError("layers must contain at least one Layer")
        self._links = [(link, self._validate_link(link)) for link in links]

    def _validate_link(self, link: Link) -> UnitPairs:
        with prefix_errors(f"the link from {link.source!r} to {link.target!r}"):
            validate_choice("source", link.source, self._sizes)
            validate_choice("target", link.target, self._biases)
            validate_int("shift", link.shift, -MAX_UNITS, MAX_UNITS)
            lag = validate_int("lag", link.lag, -MAX_UNITS, MAX_UNITS)
            if lag % (step := np.gcd(self._spacings[link.source], self._spacings[link.target])):
                raise InputError(f"lag must be a multiple of {step} at these spacings, got {lag}")
            return build_unit_pairs(link, self._sizes[link.source], self._sizes[link.target])

    @property
    def layers(self) -> list[str]:
        """The names of the layers."""
        return list(self._biases)

    def get_spacing(self, layer: str) -> int:
        """The number of frames between the slices of `layer`."""
        return self._spacings[layer]

    @property
    def parameters(self) -> Floats:
        """The learnable parameters: the layers' biases, then the links' weights, in order."""
        tied_values = [*self._biases.values(), *(pairs.weights for _, pairs in self._links)]
        return np.concatenate([tied.parameters for tied in tied_values])

    def with_parameters(self, parameters: Any) -> Self:
        """Copy the template with new parameters.

        Parameters
        ----------
        parameters : array-like
            With the shape and order of the `parameters` property.

        Returns
        -------
        Spread
        """
        remaining, expected = validate_array("parameters", parameters), self.parameters.shape
        if remaining.shape != expected:
            raise InputError(f"parameters must have shape {expected}, got {remaining.shape}")

        def take_next(tied: TiedValues) -> TiedValues:
            nonlocal remaining
            head, remaining = np.split(remaining, [len(tied.parameters)])
            return TiedValues(head, tied.basis)

        new = copy(self)
        new._biases = {name: take_next(bias) for name, bias in self._biases.items()}
        new._links = [(link, p._replace(weights=take_next(p.weights))) for link, p in self._links]
        return new

    def units(self, frames: int) -> dict[str, Indices]:
        """Compute each layer's unit indices, which are in time order.

        Parameters
        ----------
        frames : int
            The number of frames.

        Returns
        -------
        dict of str to ndarray of shape (slices, units)
            ``states[..., units[name]]`` selects a layer.
        """
        frames = validate_int("the number of frames", frames, 1, MAX_UNITS)
        count = sum(-(-frames // self._spacings[name]) * self._sizes[name] for name in self._biases)
        validate_int("the number of units", count, 1, MAX_UNITS)
        frame_sizes = np.zeros(frames, np.int64)
        for name in self._biases:
            frame_sizes[:: self._spacings[name]] += self._sizes[name]
        next_indices, units = np.cumsum(frame_sizes) - frame_sizes, {}
        for name in self._biases:
            slice_starts = next_indices[:: self._spacings[name]]
            units[name] = slice_starts[:, None] + np.arange(self._sizes[name])
            slice_starts += self._sizes[name]
        return units

    def network(self, inputs: Any) -> Network:
        """Unroll the template over an utterance.

        Parameters
        ----------
        inputs : array-like of shape (frames, values), or int
            The continuous inputs, or a number of frames without input.

        Returns
        -------
        Network
        """
        if np.ndim(inputs) == 0:
            frame_count, values = inputs, None
        else:
            values = self.validate_inputs(inputs, ("frames",))[None]
            frame_count = values.shape[1]
        units = self.units(frame_count)
        unrolled = [item for item in self._unroll_links(frame_count) if item[0].source != INPUT]
        count = sum(len(slices) * len(pairs.sources) for _, pairs, slices, _ in unrolled)
        validate_int("the number of weights", count, 0, MAX_WEIGHTS)
        coordinates, weights, offset = np.empty((2, count), np.int32), np.empty(count), 0
        for link, pairs, source_slices, target_slices in unrolled:
            span = slice(offset, offset := offset + len(source_slices) * len(pairs.sources))
            coordinates[0, span] = (units[link.source][source_slices, :1] + pairs.sources).ravel()
            coordinates[1, span] = (units[link.target][target_slices, :1] + pairs.targets).ravel()
            weights[span] = np.tile(pairs.weights.values, len(source_slices))
        biases = self.compute_biases(frame_count, values)[0]
        directed = sparse.csr_array((weights, coordinates), (len(biases),) * 2)
        del coordinates, weights
        return Network(directed + directed.T, biases)

    def validate_inputs(self, inputs: Any, axes: tuple[str, ...]) -> Floats:
        """Return `inputs` with shape (*axes, values). A last axis of length 1 may be omitted."""
        values = validate_array("inputs", inputs)
        if values.ndim == len(axes) and self.inputs == 1:
            values = values[..., None]
        if values.shape[len(axes) :] != (self.inputs,):
            expected = ", ".join([*axes, str(self.inputs)])
            raise InputError(f"inputs must have shape ({expected}), got {values.shape}")
        return values

    def compute_biases(self, frame_count: int, inputs: Floats | None) -> Floats:
        """The biases, [example, unit], including validated `inputs`, [example, frame, value]."""
        units, count = self.units(frame_count), 1 if inputs is None else len(inputs)
        layers = {
            name: np.tile(bias.values, (count, len(units[name]), 1))
            for name, bias in self._biases.items()
        }
        for link, pairs, source_slices, target_slices in self._unroll_links(frame_count):
            if link.source == INPUT and inputs is not None:
                shape = self.inputs, self._sizes[link.target]
                matrix = sparse.csr_array((pairs.weights.values, pairs[:2]), shape)
                matrix = matrix.toarray() if _is_dense(pairs, shape) else matrix
                sums = inputs[:, source_slices].reshape(-1, self.inputs) @ matrix
                layers[link.target][:, target_slices] += sums.reshape(count, -1, shape[1])
        biases = np.empty((count, sum(indices.size for indices in units.values())))
        for name, indices in units.items():
            biases[:, indices] = layers[name]
        return biases

    def compute_statistics(self, frame_count: int, states: Any, inputs: Floats | None) -> Floats:
        """Minus the gradient of the energy with respect to the parameters, averaged over examples.

        `states` is [example, unit], and the validated `inputs` are [example, frame, value].
        """
        count, units = len(states), self.units(frame_count)
        layers = {name: states[:, indices].astype(float) for name, indices in units.items()}
        scaled = {name: values * (1 / count) for name, values in layers.items()}
        layers[INPUT] = np.zeros((count, frame_count, self.inputs)) if inputs is None else inputs
        parts = [scaled[name].sum(axis=(0, 1)) @ bias.basis for name, bias in self._biases.items()]
        for link, pairs, source_slices, target_slices in self._unroll_links(frame_count):
            shape = self._sizes[link.source], self._sizes[link.target]
            sources = layers[link.source][:, source_slices].reshape(-1, shape[0])
            targets = scaled[link.target][:, target_slices].reshape(-1, shape[1])
            if _is_dense(pairs, shape):
                sums = (sources.T @ targets)[pairs.sources, pairs.targets]
            else:
                sums = np.einsum("sp,sp->p", sources[:, pairs.sources], targets[:, pairs.targets])
            parts.append(sums @ pairs.weights.basis)
        return np.concatenate(parts)

    def build_centring_matrix(self, means: Mapping[str, Floats]) -> Any:
        """A sparse matrix that maps a parameter update to one that preserves the mean fields.

        With each layer's units at `means`, the bias changes cancel those of the weighted sums.
        """
        counts = [len(bias.parameters) for bias in self._biases.values()]
        bias_offsets = dict(zip(self._biases, np.cumsum([0, *counts]).tolist(), strict=False))
        weight_offset, size = sum(counts), len(self.parameters)
        matrix = sparse.eye_array(size, format="csr")
        for link, pairs in self._links:
            ends = (link.source, pairs.sources), (link.target, pairs.targets)
            period = np.lcm(self._spacings[link.source], self._spacings[link.target])
            for (name, units), (other_name, other_units) in (ends, ends[::-1]):
                if name != INPUT:
                    mean_inputs = means[other_name][other_units] * self._spacings[name] / period
                    basis = self._biases[name].basis  # orthogonal, so this is least squares
                    projection = basis[units].T / (basis**2).sum(axis=0)[:, None]
                    block = ((projection * mean_inputs) @ pairs.weights.basis).tocoo()
                    coordinates = block.row + bias_offsets[name], block.col + weight_offset
                    matrix -= sparse.csr_array((block.data, coordinates), (size, size))
            weight_offset += len(pairs.weights.parameters)
        return matrix

    def _unroll_links(self, frame_count: int) -> Iterator[tuple[Link, UnitPairs, Indices, Indices]]:
        """Each link with its pairs and the indices of the source and target slices it connects."""
        for link, pairs in self._links:
            frames = np.arange(0, frame_count, self._spacings[link.source]) + link.lag
            targets, remainders = np.divmod(frames, self._spacings[link.target])
            sources = np.flatnonzero((frames >= 0) & (frames < frame_count) & (remainders == 0))
            yield link, pairs, sources, targets[sources]


def _is_dense(pairs: UnitPairs, shape: tuple[int, int]) -> bool:
    """Whether a dense matrix product is faster than a sparse one."""
    return 32 * len(pairs.sources) > shape[0] * shape[1]
