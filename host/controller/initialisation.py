"""Initial weights: random bytes, sampled rows, or the principal plane."""

import numpy as np

from neuralrack._util.arrays import Bytes, Floats
from neuralrack._util.blas import limit_blas_threads
from neuralrack.errors import InputError
from neuralrack.machine.job import Vectors
from neuralrack.machine.lattice import Lattice

_PCA_ROWS = 4096


def create_initial_weights(
    init: str | Bytes, lattice: Lattice, vectors: Vectors, seed: int
) -> Bytes:
    """Return uint8 weights of shape (neurons, order)."""
    neurons, (rows, order) = lattice.neuron_count, vectors.values.shape
    if not isinstance(init, str):
        array, shape = np.asarray(init), (*lattice.shape, order)
        if array.dtype != np.uint8 or array.shape != shape:
            raise InputError(f"init must be a uint8 array {shape}, not {array.dtype} {array.shape}")
        return array.reshape(neurons, order).copy()
    # Raw words, because NumPy promises that their stream, unlike a Generator's, never changes.
    stream = np.random.PCG64([seed, 0])
    if init == "random":
        random_bytes: Bytes = (
            stream.random_raw(-(-neurons * order // 8)).astype("<u8").view(np.uint8)
        )
        return random_bytes[: neurons * order].reshape(neurons, order)
    if init == "sample":
        return _impute_rows(vectors, stream.random_raw(neurons) % rows)
    sampled_rows = np.arange(rows) if rows <= _PCA_ROWS else stream.random_raw(_PCA_ROWS) % rows
    return _span_principal_plane(lattice, _impute_rows(vectors, sampled_rows).astype(np.float64))


def _impute_rows(vectors: Vectors, rows: np.typing.NDArray[np.integer]) -> Bytes:
    """Return these rows, with the column's mean in place of each missing element."""
    values, present = vectors
    if present is None:
        return values.take(rows, axis=0)
    means = values.sum(axis=0, where=present) // np.maximum(present.sum(axis=0), 1)
    return np.asarray(np.where(present[rows], values[rows], means), np.uint8)


@limit_blas_threads()
def _span_principal_plane(lattice: Lattice, sample: Floats) -> Bytes:
    """Spread the lattice over two deviations each way, its longest side on the first component."""
    mean = sample.mean(axis=0)
    _, singular_values, directions = np.linalg.svd(sample - mean, full_matrices=False)
    # The sign of a singular vector is arbitrary, so make its largest element positive.
    largest = directions[np.arange(len(directions)), np.abs(directions).argmax(axis=1)]
    components = directions * (np.sign(largest) * singular_values / np.sqrt(len(sample)))[:, None]
    extent = np.ptp(lattice.positions, axis=0)
    axes = np.argsort(-extent, kind="stable")[: len(components)]
    centred = (2 * lattice.positions - extent) / np.maximum(extent, 0.5)
    weights = mean + 2 * centred[:, axes] @ components[: len(axes)]
    return np.asarray(np.clip(np.rint(weights), 0, 255), np.uint8)
