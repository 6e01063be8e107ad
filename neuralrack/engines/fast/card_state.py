"""Reconstructs the cards' memory and registers, which the fast engine does not keep.

Each presentation overwrites all that the previous one wrote, so only the last is replayed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._util.arrays import Bytes, Indices
from ...machine.card import Register, create_cards
from ...machine.job import Batch, Job, Vectors
from ...machine.metrics import SEARCH_METRICS
from ...machine.microcode import Routine
from ...machine.partition import Partition
from ...machine.script import Action
from .packing import PackedWeights, unpack_weights


def can_rebuild_cards(partition: Partition) -> bool:
    """Other partitions leave data of earlier or later presentations on the cards."""
    has_options = partition.stale or partition.sparse or partition.overlap
    return partition.policy in ("resident", "naive") and not has_options


class LastPresentation(NamedTuple):
    previous_weights: PackedWeights
    batch: Batch
    winner: int


class CardStateBuilder:
    """Call `replay_*` for each phase that has run, in order, and then read `cards`.

    `weights` are the current weights, in the cards' memory layout.
    """

    def __init__(self, job: Job, weights: Bytes) -> None:
        self._job, self._partition, self._layout = job, job.partition, job.partition.layout
        self._weights = weights
        self.cards = create_cards(job.rack)
        self._memory, registers = self.cards.get_bus_visible_state()
        self._registers = registers.T

    def replay_load(self) -> None:
        for step in self._job.script.load:
            if step.action == Action.WRITE:
                self._registers[step.register] = step.value
        if not self._partition.paged:
            self._replay_page_load(0, self._weights)

    def replay_presentation(self, last: LastPresentation, vectors: Vectors) -> None:
        partition, layout, registers = self._partition, self._layout, self._registers
        previous = unpack_weights(last.previous_weights, partition)
        searched, _ = layout.unpack_weights(previous)
        row, (values, present) = last.batch.rows, vectors
        vector = Vectors(values[row], None if present is None else present[row])
        self._memory[:, layout.input_address : layout.gains_address] = vector.to_bus_bytes()

        neurons, gains = self._get_neighbourhood(last)
        updated_pages = np.unique(neurons // partition.page_neurons).tolist()
        # A page overwrites all earlier pages, except the last page, which may leave slots unused.
        all_pages = range(partition.page_count)
        for page in all_pages[-2:]:
            self._replay_page_load(page, previous)
            self._replay_search(page, searched, vector)
        for page in updated_pages[-2:]:
            self._replay_page_load(page, self._weights)
            if layout.difference_memory:
                self._replay_search(page, searched, vector)

        registers[Register.COMMAND] = Routine.UPDATE
        if not partition.paged:  # otherwise the write-back leaves it where the page load did
            registers[Register.ADDRESS] = layout.gains_address
        registers[Register.ROUND] = last.batch.round_offsets[0]
        starts_run = np.diff(neurons, prepend=-2) != 1
        starts_run |= np.diff(gains, prepend=0) != 0
        starts_run |= neurons % self._job.stencil.shape[-1] == 0
        starts_run |= neurons % partition.page_neurons == 0
        first = neurons[starts_run][-1]
        registers[Register.RUN_FIRST] = first
        registers[Register.RUN_COUNT] = neurons[-1] + 1 - first
        registers[Register.RUN_GAIN] = gains[-1] % (1 << 8 * layout.gain_bytes)

    def replay_read_back(self) -> None:
        if not self._partition.paged:
            counts = self._partition.count_card_neurons(0)
            self._registers[Register.ADDRESS] = counts * self._layout.neuron_bytes

    def _iter_card_neurons(self, page: int) -> Iterator[tuple[int, slice]]:
        bases = self._partition.compute_bases(page)
        for card, count in enumerate(self._partition.count_card_neurons(page)):
            if count:
                yield card, slice(bases[card], bases[card] + count)

    def _replay_page_load(self, page: int, weights: Bytes) -> None:
        counts = self._partition.count_card_neurons(page)
        self._registers[Register.SLOTS] = counts[0]
        self._registers[Register.NEURONS] = counts
        self._registers[Register.ADDRESS] = counts * self._layout.neuron_bytes
        for card, neurons in self._iter_card_neurons(page):
            self._registers[Register.BASE, card] = neurons.start
            self._memory[card, : weights[neurons].size] = weights[neurons].ravel()

    def _replay_search(self, page: int, weights: Bytes, vector: Vectors) -> None:
        for card, neurons in self._iter_card_neurons(page):
            differences = vector.values.astype("<i2") - weights[neurons]
            if vector.present is not None:
                differences *= vector.present
            data, address = differences.ravel().view(np.uint8), self._layout.differences_address
            if self._layout.difference_memory:
                self._memory[card, address : address + len(data)] = data
            power = SEARCH_METRICS[self._layout.search].power
            distances = (np.abs(differences, dtype=np.int64) ** power).sum(axis=1)
            self._registers[Register.BEST, card] = distances.min()
            self._registers[Register.WINNER, card] = neurons.start + distances.argmin()

    def _get_neighbourhood(self, last: LastPresentation) -> tuple[Indices, Indices]:
        """Return the neurons with a non-zero gain, in ascending order, and their gains."""
        stencil = self._job.stencil
        rings = stencil.rings[stencil.row_shifts[last.winner]]
        gains = last.batch.gains[last.batch.steps[0]][rings]
        rows, columns = np.nonzero(gains)
        offsets = np.column_stack([stencil.row_offsets[rows], columns - gains.shape[1] // 2])
        coordinates = stencil.coordinates[last.winner] + offsets
        inside = ((coordinates >= 0) & (coordinates < stencil.shape)).all(axis=1)
        neurons = last.winner + stencil.row_strides[rows] + offsets[:, -1]
        return neurons[inside], gains[rows, columns][inside].astype(np.int64)
