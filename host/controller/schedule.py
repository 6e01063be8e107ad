"""The row, dither, radius and gains of each presentation.

Each is a function of the seed and the presentation's index, so a run can resume at any point.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuralrack._util.arrays import Flags, Floats, Indices
from neuralrack.errors import InputError
from neuralrack.machine.job import Batch
from neuralrack.machine.lattice import DECIMALS
from neuralrack.reference import Neighbourhood, Presentation

from ..settings import ResolvedSettings
from .lateral import compute_gain_ratios, get_min_gain_ratio
from .rng import draw_dither, shuffle_rows

STEP_COUNT = 100


class Schedule:
    """The presentations of one run over `row_count` vectors."""

    def __init__(self, settings: ResolvedSettings, row_count: int) -> None:
        self.passes = settings.passes
        self._settings, self._row_count = settings, row_count
        self._unit_gain = 1 << settings.gain_bits - 1
        self.radii = self._interpolate(*settings.radius).round(DECIMALS)
        self.gains = self._interpolate(*settings.gain)
        outer_radius = (settings.inhibition and settings.inhibition_radius) or 0.0
        self.inhibition_radius = float(np.round(outer_radius, DECIMALS))

    def _interpolate(self, first: float, last: float) -> Floats:
        step_count = min(self.passes, STEP_COUNT)
        progress = np.arange(step_count) / max(step_count - 1, 1)
        if self._settings.decay == "linear" or first == last:
            values = first + (last - first) * progress
        else:
            values = first * (last / first) ** progress
        values = np.round(values, DECIMALS)  # a power's last bit differs between processors
        values[-1], values[0] = last, first
        return values

    def check_gain_resolution(self) -> None:
        """Raise `InputError` if a requested gain would be quantised to 0."""
        if (settings := self._settings).is_float:
            return
        min_ratios = {
            "gain": get_min_gain_ratio(settings.lateral),
            "inhibitory gain": settings.inhibition,
        }
        for name, ratio in min_ratios.items():
            gain = ratio * min(settings.gain)
            if settings.rule != "sign" and ratio and not round(gain * self._unit_gain):
                raise InputError(
                    f"the {name} {gain:.3g} rounds to 0 in {settings.gain_bits} "
                    f"gain_bits, whose smallest gain is {1 / self._unit_gain:.3g}"
                )

    @property
    def max_radius(self) -> float:
        """The largest lattice distance at which a neuron gets a gain."""
        return max(float(self.radii.max()), self.inhibition_radius)

    def get_radius(self, presentation: int) -> float:
        """Return the largest lattice distance at which `presentation` can give a gain."""
        step = int(presentation) * len(self.radii) // self.passes
        return max(float(self.radii[step]), self.inhibition_radius)

    @property
    def fixed_rounding(self) -> int | None:
        """The fraction added before rounding down, or None if it changes with each presentation."""
        if self._settings.rule == "sign" or self._settings.is_float:
            return 0
        fractions = {"floor": 0, "truncate": 0, "nearest": self._unit_gain // 2, "dither": None}
        return fractions[self._settings.rounding]

    def find_stop(self, start: int, count: int) -> int:
        """Return the index after `count` presentations from `start`, in whole search batches."""
        stop = start + max(count, 0)
        return min(stop + -stop % self._settings.search_batch, self.passes)

    def _draw_presentations(self, start: int, stop: int) -> tuple[Indices, Indices, Indices]:
        """Return each presentation's row, rounding offset and schedule step."""
        seed = np.uint64(self._settings.random_state)
        rows, round_offsets = np.empty(stop - start, np.int64), np.empty(stop - start, np.int64)
        if self._settings.shuffle:
            shuffle_rows(seed, self._row_count, start, rows)
        else:
            rows[:] = np.arange(start, stop) % self._row_count
        if self.fixed_rounding is None:
            draw_dither(seed, self._settings.gain_bits - 1, start, round_offsets)
        else:
            round_offsets[:] = self.fixed_rounding
        steps = len(self.radii)
        step_starts = np.clip(-(-np.arange(steps + 1) * self.passes // steps), start, stop)
        return rows, round_offsets, np.repeat(np.arange(steps), np.diff(step_starts))

    def _compute_inhibition_mask(self, start: int, stop: int) -> Flags:
        return np.asarray(np.arange(start, stop) % self._settings.inhibit_every == 0)

    def compute_lateral_gains(self, steps: slice, distances: Floats) -> NDArray[Any]:
        """The gain at each distance from the winner, [step, distance]: int32 on the rack."""
        settings, radii = self._settings, self.radii[steps]
        ratios = compute_gain_ratios(
            settings.lateral, distances, radii, settings.inhibition, self.inhibition_radius
        )
        if settings.is_float:
            return self.gains[steps, None] * ratios
        if settings.rule == "sign":
            return np.sign(ratios).astype(np.int32)
        levels = np.rint(self.gains[steps, None] * ratios * self._unit_gain)
        return np.asarray(np.minimum(levels, self._unit_gain - 1), np.int32)

    def build_batch(self, start: int, stop: int, distances: Floats) -> Batch:
        rows, round_offsets, steps = self._draw_presentations(start, stop)
        gains = self.compute_lateral_gains(slice(steps[0], steps[-1] + 1), distances)
        steps -= steps[0]
        if self._settings.inhibit_every > 1:
            # Each step gets two rows of gains: without the negative ones, then with them.
            gains = np.stack([np.maximum(gains, 0), gains], axis=1).reshape(-1, len(distances))
            steps = 2 * steps + self._compute_inhibition_mask(start, stop)
        return Batch(rows, round_offsets, steps, gains, int(start))

    def iter_presentations(self, start: int, stop: int, vectors: Floats) -> Iterator[Presentation]:
        """Yield the same presentations for the reference, which computes its own gains."""
        inhibition = self._settings.inhibition, self.inhibition_radius
        neighbourhoods = [
            [Neighbourhood(radius, gain, *inhibition, inhibits) for inhibits in (False, True)]
            for radius, gain in zip(self.radii.tolist(), self.gains.tolist(), strict=True)
        ]
        columns = (
            *self._draw_presentations(start, stop),
            self._compute_inhibition_mask(start, stop),
        )
        for row, fraction, step, inhibits in zip(*(d.tolist() for d in columns), strict=True):
            yield Presentation(
                vectors[row], neighbourhoods[step][inhibits], fraction / self._unit_gain
            )
