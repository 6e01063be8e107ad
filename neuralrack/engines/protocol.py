"""The interface between the controller and an engine."""

from collections.abc import Mapping
from typing import Protocol

from .._util.archive import Arrays
from .._util.arrays import Bytes, Indices
from ..machine.job import Batch


class Engine(Protocol):
    """A model of the rack that runs one job. It is created in the power-on state.

    Weights are in the cards' memory layout: uint8 (neuron_count, neuron_bytes).
    """

    @property
    def counters(self) -> dict[str, int]:
        """The current value of each counter that this engine keeps."""

    def load_weights(self) -> None:
        """Send the registers' initial values and the weights to the cards."""

    def present_batch(self, batch: Batch) -> Indices:
        """Run the presentations in `batch` and return the winner of each."""

    def peek_weights(self) -> Bytes:
        """Return the weights between two presentations, without changing any counter."""

    def read_weights(self) -> Bytes:
        """Read the weights back over the bus, and count the transfer."""

    def capture_image(self) -> Arrays | None:
        """Copy the cards' memory and registers; None if the weights are the whole state."""

    def restore_state(self, counters: Mapping[str, float], image: Arrays | None = None) -> None:
        """Resume an earlier run. Call it after `load_weights`.

        A counter that is absent from `counters` keeps its value, and unknown names are ignored.
        `image` is a result of `capture_image`; an engine that captures none ignores it.
        """
