"""The runs of gains around each winner: the only way in which the data affects the clocks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import comb
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from neuralrack._util.arrays import Indices
from neuralrack.machine.counters import PresentationCounts, UpdateCounts
from neuralrack.machine.partition import Partition

from ..settings import ResolvedSettings, Settings
from .schedule import Schedule

# Sampling takes time in proportion to presentations times neurons, so this bounds their product.
_SAMPLE_NEURONS = 1 << 23
_SAMPLE_PRESENTATIONS = (25, 1000)  # minimum and maximum
_SMALL_SAMPLE = 32  # presentations that choose a paging policy
# The settings on which the runs of gains depend.
_RUN_SETTINGS = (
    *("shape", "lattice", "neighbourhood", "toroidal", "passes", "rule", "radius", "decay", "gain"),
    *("gain_bits", "lateral", "inhibition", "inhibition_radius", "inhibit_every"),
)


def _sample_presentations(settings: ResolvedSettings, count: int) -> Indices:
    """Return evenly spaced indices, adjusted so that one in `inhibit_every` has inhibition."""
    if settings.passes <= 2 * count:  # take every presentation of a short run, at least once
        return np.repeat(np.arange(settings.passes), max(count // settings.passes, 1))
    ranks, period = np.arange(count), settings.inhibit_every
    indices = (2 * ranks + 1) * (settings.passes - 1) // (2 * count)
    remainders = indices % period
    return indices + np.where(ranks % period == period // 2, -remainders, remainders == 0)


@dataclass(frozen=True, eq=False)
class Workload:
    """The runs of gains of some presentations. They are not split into pages, so fit any rack.

    Presentation `p` adds `p * neuron_count` to its neuron indices, which keeps all runs sorted.
    """

    indices: Indices  # of the presentations, in the schedule
    passes: int
    run_starts: Indices
    run_stops: Indices

    @classmethod
    def from_winners(cls, settings: ResolvedSettings, indices: Indices, winners: Indices) -> Self:
        """Compute the runs of the schedule's presentations `indices`, given their `winners`."""
        # Runs do not depend on shuffling or dither, and drawing either would load a kernel.
        schedule = Schedule(replace(settings, shuffle=False, rounding="floor"), 1)
        lattice, starts, stops = settings.geometry, [], []
        column_count = lattice.shape[-1]
        # [axis, row, column]: NumPy reduces over a short axis faster if it is the outermost.
        positions = lattice.positions.T.copy().reshape(len(lattice.shape), -1, column_count)
        for rank, (index, winner) in enumerate(zip(indices, winners, strict=True)):
            origin = lattice.positions[winner]
            row_offsets = positions[:, :, 0].T - origin
            row_offsets[:, -1] = 0
            rows = np.flatnonzero(
                lattice.compute_lengths(row_offsets) <= schedule.get_radius(index)
            )
            offsets = positions.take(rows, axis=1).reshape(len(origin), -1).T - origin
            batch = schedule.build_batch(index, index + 1, lattice.compute_lengths(offsets))
            gains = batch.gains[batch.steps[0]].reshape(-1, column_count)
            edges = np.ones((len(gains), column_count + 1), np.bool_)
            edges[:, 1:-1] = gains[:, 1:] != gains[:, :-1]
            row_starts, has_gain = rank * lattice.neuron_count + rows * column_count, gains != 0
            first_rows, first_columns = np.divmod(
                np.flatnonzero(edges[:, :-1] & has_gain), column_count
            )
            last_columns = np.flatnonzero(edges[:, 1:] & has_gain) % column_count
            starts.append(row_starts[first_rows] + first_columns)
            stops.append(row_starts[first_rows] + last_columns + 1)
        return cls(indices, settings.passes, np.concatenate(starts), np.concatenate(stops))

    @classmethod
    def sample(cls, settings: ResolvedSettings, max_count: int = _SAMPLE_PRESENTATIONS[1]) -> Self:
        """Sample presentations evenly over the schedule, with uniformly distributed winners."""
        neuron_count = settings.geometry.neuron_count
        count = int(np.clip(_SAMPLE_NEURONS // neuron_count, *_SAMPLE_PRESENTATIONS))
        indices = _sample_presentations(settings, min(count, max_count))
        winners = np.random.default_rng(settings.random_state).permutation(neuron_count)
        return cls.from_winners(settings, indices, np.resize(winners, len(indices)))

    @property
    def presentation_count(self) -> int:
        return len(self.indices)

    @property
    def updated_neurons(self) -> int:
        return int((self.run_stops - self.run_starts).sum())

    @cached_property
    def _spans(self) -> tuple[Indices, Indices]:
        """The starts and stops of the runs, with adjacent ones merged."""
        is_apart = self.run_starts[1:] != self.run_stops[:-1]
        return self.run_starts[np.append(True, is_apart)], self.run_stops[np.append(is_apart, True)]

    def _count_windows(self, window: int) -> tuple[PresentationCounts, NDArray[Any]]:
        """Also return the number of later vectors in each presentation's window."""
        count, indices, passes = self.presentation_count, self.indices, self.passes
        if count >= passes or window == 1:
            later = np.minimum(window - 1 - indices % window, passes - 1 - indices)
            starts = int(np.count_nonzero(indices % window == 0))
            firsts = int(np.count_nonzero(indices == 0))
            return PresentationCounts(count, firsts, starts, count), later
        # A sample could alias with the windows, so it takes the means of the whole run.
        full_windows, remainder = divmod(passes, window)
        mean_later = (full_windows * comb(window, 2) + comb(remainder, 2)) / passes
        starts_mean = (full_windows + (remainder > 0)) / passes
        return PresentationCounts(count, 0, count * starts_mean, count), np.full(count, mean_later)

    @lru_cache(maxsize=64)  # noqa: B019  # racks that differ only in timing share their counts
    def count_work(self, partition: Partition) -> tuple[PresentationCounts, UpdateCounts]:
        """Count as an engine would: a run counts once on each page that it overlaps."""
        presentations, later = self._count_windows(partition.window)
        counts = UpdateCounts.zeros(partition, later.dtype)
        if not (partition.paged or partition.sparse):
            counts.pages[1, 0, :2] = self.presentation_count, len(self.run_starts)
            return presentations, counts
        pieces = _split_at_pages(self, partition.neuron_count, partition.page_neurons)
        on_cards = pieces.pages < partition.card_page_count
        counts.host[:] = (
            pieces.runs[~on_cards].sum(),
            (pieces.stops - pieces.starts)[~on_cards].sum(),
        )
        ranks, pages, starts, stops, runs = (column[on_cards] for column in pieces)
        updates = np.flatnonzero(np.diff(ranks * partition.page_count + pages, prepend=-1))
        slot_counts = np.zeros_like(updates)
        if partition.sparse or partition.loads_blocks:
            first_blocks, first_slots, sizes = partition.locate(starts)
            last_blocks, last_slots, _ = partition.locate(stops - 1)
        if partition.sparse:
            wraps = (first_blocks != last_blocks) & (not partition.interleaved)
            slot_counts += np.maximum.reduceat(np.where(wraps, sizes, last_slots + 1), updates)
            slot_counts -= np.minimum.reduceat(np.where(wraps, 0, first_slots), updates)
        cells = (pages[updates] == partition.page_count - 1) * counts.pages.shape[1] + slot_counts
        totals = np.ones_like(updates), np.add.reduceat(runs, updates), later[ranks[updates]]
        _add_rows(counts.pages.reshape(-1, 3), cells, totals)
        if partition.loads_blocks:
            # A block counts once, even if it holds several pieces of one presentation.
            first_blocks[1:] += (first_blocks[1:] == last_blocks[:-1]) & (ranks[1:] == ranks[:-1])
            weights = np.ones_like(ranks), later[ranks]
            _add_rows(counts.block_increments, first_blocks, weights)
            _add_rows(counts.block_increments, last_blocks + 1, (-weight for weight in weights))
        return presentations, counts


class _Pieces(NamedTuple):
    """Ranges of neurons with gains, each within one presentation and one page, in order."""

    ranks: Indices
    pages: Indices
    starts: Indices
    stops: Indices
    runs: Indices  # the number of runs of gains in each


@lru_cache(maxsize=4)
def _split_at_pages(workload: Workload, neuron_count: int, page_neurons: int) -> _Pieces:
    (starts, stops), page_count = workload._spans, -(-neuron_count // page_neurons)
    # Pages are numbered through all presentations, as the neurons are.
    first_pages, last_pages = (
        neurons // neuron_count * page_count + neurons % neuron_count // page_neurons
        for neurons in (starts, stops - 1)
    )
    lengths = last_pages - first_pages + 1
    spans = np.repeat(np.arange(len(starts)), lengths)
    page_indices = np.arange(len(spans)) + (first_pages + lengths - np.cumsum(lengths))[spans]
    ranks, pages = np.divmod(page_indices, page_count)
    offsets = ranks * neuron_count
    starts = np.maximum(starts[spans], offsets + pages * page_neurons)
    page_stops = np.minimum((pages + 1) * page_neurons, neuron_count)
    stops = np.minimum(stops[spans], offsets + page_stops)
    runs = np.searchsorted(workload.run_starts, stops)
    runs -= np.searchsorted(workload.run_stops, starts, "right")
    return _Pieces(ranks, pages, starts - offsets, stops - offsets, runs)


def _add_rows(table: NDArray[Any], rows: Indices, columns: Iterable[NDArray[Any]]) -> None:
    for index, values in enumerate(columns):
        np.add.at(table[:, index], rows, values.astype(table.dtype))


@lru_cache(maxsize=16)
def _sample_by_values(values: tuple[Any, ...]) -> Workload:
    settings = Settings(**dict(zip(_RUN_SETTINGS, values, strict=True))).resolve()
    return Workload.sample(settings, _SMALL_SAMPLE)


def sample_small_workload(settings: ResolvedSettings) -> Workload:
    """Return a sample that is quick to draw, and the same for every seed."""
    return _sample_by_values(tuple(getattr(settings, name) for name in _RUN_SETTINGS))
