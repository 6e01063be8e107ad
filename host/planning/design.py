"""The cost of a training job on one rack, from the code that keeps the engines' counters."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from neuralrack import RackConfig, limits
from neuralrack.errors import validate_int
from neuralrack.machine.counters import sum_counters
from neuralrack.machine.job import Job
from neuralrack.machine.layout import Layout
from neuralrack.machine.metrics import SEARCH_METRICS
from neuralrack.machine.script import Phase
from neuralrack.machine.stencil import WINNER_STENCIL

from ..controller.controller import build_job, build_layout
from ..controller.schedule import Schedule
from ..controller.workload import Workload
from ..racks import rack_from_table
from ..settings import AnySettings, ResolvedSettings

_PHASES = [phase.name.lower() for phase in Phase if phase != Phase.LOADING]


@dataclass(frozen=True, eq=False)
class Design:
    """A training job on one rack, with its emulated cost. Create one with `Design.of`.

    Attributes
    ----------
    settings : ResolvedSettings
        The training settings, including the rack.
    order : int
        The number of elements in a vector.
    masked : bool
        Whether the data has missing values.
    workload : Workload
        The presentations over which costs are averaged.
    """

    settings: ResolvedSettings
    order: int
    masked: bool
    workload: Workload

    @classmethod
    def of(cls, settings: AnySettings, order: int, missing_values: bool = False) -> Self:
        """Create a design, assuming that winners are uniformly distributed over the array.

        Parameters
        ----------
        settings : Settings
            The training settings, including the rack.
        order : int
            The number of elements in a vector.
        missing_values : bool, default=False
            Whether the data has missing values, which need a mask and a slower search.

        Returns
        -------
        Design
        """
        settings, order = settings.resolve(), validate_int("the order", order, 1, limits.ORDER)
        if settings.firmware:
            settings.firmware.check_expectations(rule=settings.rule, search=settings.search)
        return cls(settings, order, missing_values, Workload.sample(settings))

    def on(self, **changes: Any) -> Self:
        """Return the same job on a modified rack.

        Parameters
        ----------
        **changes
            Keys of a rack file, such as `cards` or `bus_bits`.

        Returns
        -------
        Design
        """
        rack = rack_from_table(changes, self.rack)
        return replace(self, settings=replace(self.settings, rack=rack))

    def __str__(self) -> str:
        return f"{self.settings.geometry}x{self.order}"

    @property
    def rack(self) -> RackConfig:
        return self.settings.rack

    @property
    def passes(self) -> int:
        return self.settings.passes

    @property
    def neuron_count(self) -> int:
        return self.settings.geometry.neuron_count

    @cached_property
    def layout(self) -> Layout:
        """The memory map. Unlike `job`, it exists even if a card cannot hold one neuron."""
        return build_layout(self.settings, self.order, self.masked)

    @property
    def host_memory_bytes(self) -> int:
        """The memory in which the host keeps paged weights, and a window's vectors and results."""
        return self.job.partition.host_memory_bytes

    def check_rack(self) -> None:
        """Raise `InputError` if this rack cannot run the job."""
        _ = self.job

    def check_job(self) -> None:
        """Raise `InputError` if the job is invalid on every rack."""
        split = -(-self.order // limits.CARD_ORDER)
        self.on(cards=limits.CARDS, card_bytes=limits.CARD_BYTES, vector_split=split).check_rack()

    @cached_property
    def job(self) -> Job:
        """The job, for computing costs only: it omits the stencil, which can take gigabytes."""
        schedule = Schedule(self.settings, 1)
        return build_job(self.settings, schedule, self.order, self.masked, stencil=WINNER_STENCIL)

    @cached_property
    def counters(self) -> Counter[str]:
        """The totals over the workload, without loading and reading back."""
        job = self.job
        return sum_counters(job, job.script.present, *self.workload.count_work(job.partition))

    def get_mean_count(self, counter: str) -> float:
        """Return the mean of `counter` for one presentation."""
        return self.counters[counter] / self.workload.presentation_count

    @property
    def seconds(self) -> float:
        """The mean emulated time of one presentation."""
        return self.get_mean_count("cycles") / self.rack.timing.clock_hz

    @property
    def run_seconds(self) -> float:
        """The emulated time of the whole run, with loading and reading back."""
        job = self.job
        loading_cycles = sum_counters(job, job.script.load + job.script.read_back)["cycles"]
        return self.seconds * self.passes + loading_cycles / self.rack.timing.clock_hz

    @property
    def phase_cycles(self) -> dict[str, float]:
        """The mean clocks of one presentation, by phase."""
        return {phase: self.get_mean_count(f"{phase}_cycles") for phase in _PHASES}

    @property
    def time_fractions(self) -> dict[str, float]:
        """The fractions of the time used by the cards, the bus and the host. They sum to 1.

        The host's fraction includes the instructions that issue bus words. The cards' fraction
        omits the clocks that overlap with the others.
        """
        cycles, cards, bus = (self.counters[f"{x}cycles"] for x in ("", "card_busy_", "bus_busy_"))
        cards -= self.counters["overlap_cycles"]
        busy_cycles = {"cards": cards, "bus": bus, "host": cycles - cards - bus}
        return {name: count / cycles for name, count in busy_cycles.items()}

    @property
    def host_alone_seconds(self) -> float:
        """The estimated time of one presentation on a host with no cards and unlimited memory."""
        timing, workload = self.rack.timing, self.workload
        is_squared = SEARCH_METRICS[self.settings.search].is_squared
        search_cycles = self.neuron_count * timing.get_neuron_search_host_cycles(
            self.order, is_squared
        )
        update_cycles = timing.get_neuron_update_host_cycles(self.order, self.settings.rule)
        update_cycles *= workload.updated_neurons
        update_cycles += len(workload.run_starts) * timing.run_host_cycles
        fixed_cycles = timing.presentation_host_cycles + search_cycles
        return (fixed_cycles + update_cycles / workload.presentation_count) / timing.host_hz
