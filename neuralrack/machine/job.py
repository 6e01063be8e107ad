"""The inputs of an engine: a job, its vectors, and batches of presentations."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.arrays import Bytes, Flags, Indices
from ..errors import InputError
from .config import RackConfig
from .microcode import Operand, Rom
from .partition import Partition
from .script import Script
from .stencil import Stencil


def _check_array(name: str, array: Bytes | Flags, dtype: type, shape: tuple[int, ...]) -> None:
    if array.dtype != dtype or array.shape != shape:
        expected = f"{np.dtype(dtype)} {shape}"
        raise InputError(f"{name}: expected {expected}, got {array.dtype} {array.shape}")


def check_memories(rack: RackConfig, rom: Rom) -> None:
    if not rack.difference_memory and Operand.DIFF in rom.operands:
        raise InputError("the firmware uses diff, but difference_memory is false")


class Vectors(NamedTuple):
    """Input vectors as bytes, [row, element]. A missing element is 0 and not `present`."""

    values: Bytes
    present: Flags | None = None

    def validate(self, order: int) -> None:
        _check_array("vectors", self.values, np.uint8, (*self.values.shape[:1], order))
        if self.present is not None:
            _check_array("mask", self.present, np.bool_, self.values.shape)

    def to_bus_bytes(self, part_count: int = 1) -> Bytes:
        """Return each part of a vector followed by its mask, with element 0 in the lowest bit."""
        if part_count > 1:
            row_count, order = self.values.shape
            padding, shape = ((0, 0), (0, -order % part_count)), (row_count * part_count, -1)
            parts = [x if x is None else np.pad(x, padding).reshape(shape) for x in self]
            return Vectors._make(parts).to_bus_bytes().reshape(row_count, -1)
        if self.present is None:
            return np.ascontiguousarray(self.values)
        return np.hstack([self.values, np.packbits(self.present, axis=1, bitorder="little")])


class Batch(NamedTuple):
    """Consecutive presentations. The host may prepare the last `lookahead`, but makes none."""

    rows: Indices  # [presentation]: row index of the vector
    round_offsets: Indices  # [presentation]: value of the ROUND register
    steps: Indices  # [presentation]: row index in `gains`
    gains: NDArray[Any]  # [step, ring]: int32 fractions of `gain_bits` bits, or float64 gains
    first: int = 0  # the run's index of the first presentation
    lookahead: int = 0

    @property
    def presentation_count(self) -> int:
        return len(self.rows) - self.lookahead

    def truncate(self, count: int) -> Batch:
        """Keep up to `count` presentations. The others become lookahead."""
        return self._replace(lookahead=len(self.rows) - min(count, self.presentation_count))

    def get_slice(self, start: int, stop: int) -> Batch:
        part = slice(start, stop)
        arrays = self.rows[part], self.round_offsets[part], self.steps[part]
        return Batch(*arrays, self.gains, self.first + start)


@dataclass(frozen=True)
class Job:
    """The parts of a run that are the same for every presentation."""

    rack: RackConfig
    partition: Partition
    rom: Rom
    script: Script
    stencil: Stencil
    wrap: bool
    rule: str = "sign"  # the shipped update's name, for the neurons that the host computes itself

    def __post_init__(self) -> None:
        check_memories(self.rack, self.rom)
        if not self.partition.layout.guard_bits and Operand.GUARD in self.rom.operands:
            raise InputError("the firmware uses guard, but guard_bits is 0")

    def check_weights(self, weights: Bytes) -> None:
        """Engines exchange weights in the cards' memory format: see `Layout.pack_weights`."""
        layout, neuron_count = self.partition.layout, self.partition.neuron_count
        _check_array("weights", weights, np.uint8, (neuron_count, layout.neuron_bytes))
        if layout.guard_bits and int(weights[:, ::2].max()) >> layout.guard_bits:
            raise InputError(f"a weight has more than {layout.guard_bits} guard bits")

    def check_vectors(self, vectors: Vectors) -> None:
        vectors.validate(self.partition.layout.order)
        if (vectors.present is not None) != self.partition.layout.masked:
            raise InputError("vectors must have a mask if and only if the layout is masked")

    def check_batch(self, batch: Batch, vector_count: int, gain_kind: str = "i") -> None:
        """Check the shapes and ranges, which compiled code does not."""
        unity = 1 << self.partition.layout.gain_bits - 1
        count, rings = len(batch.rows), len(self.stencil.distances)
        for name, values, shape, low, high in (
            ("rows", batch.rows, (count,), 0, vector_count),
            ("round_offsets", batch.round_offsets, (count,), 0, unity),
            ("steps", batch.steps, (count,), 0, len(batch.gains)),
            ("gains", batch.gains, (len(batch.gains), rings), -unity, unity),
        ):
            kind = gain_kind if name == "gains" else "i"
            if values.shape != shape or not values.size or values.dtype.kind != kind:
                dtype = "integer" if kind == "i" else "float"
                raise InputError(f"batch.{name} must be a non-empty {dtype} array of shape {shape}")
            if not low <= values.min() <= values.max() < high:
                raise InputError(f"batch.{name} must be from {low} to {high - 1}")
        if batch.first < 0 or not 0 <= batch.lookahead < count:
            raise InputError(f"batch.first must be 0 or more, and batch.lookahead below {count}")
        if not batch.gains[:, 0].all():
            raise InputError("batch.gains must not be zero for the winner")
