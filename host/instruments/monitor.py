"""A training run under the debugger."""

from dataclasses import replace
from typing import Any

import numpy as np

from neuralrack._util.arrays import Bytes
from neuralrack._util.progress import Progress
from neuralrack.engines.clocked.engine import ClockedEngine, HostProgram
from neuralrack.errors import InputError, validate_int
from neuralrack.machine.counters import bound_presentation_cycles
from neuralrack.scaling import as_table

from ..controller.controller import Controller, Snapshot
from ..preparation import fit_scaling
from ..run import resolve_for_data
from ..settings import AnySettings, Settings, get_values
from ..settings.schema import Schema
from .debugger import MAX_CLOCKS, StopEvent
from .rack import HostPort

_BATCH_SIZE = 1 << 12


class Monitor(HostPort):
    """The run of `RackSOM(**parameters).fit(X)` on the clocked engine, stopped at power-on.

    Parameters
    ----------
    X : array-like of shape (rows, order)
        The training data.
    settings : Settings, optional
        The base settings, which `parameters` override.
    schema : Schema, optional
        The names and categories of the columns of `X`.
    **parameters
        The parameters of `RackSOM`.

    Attributes
    ----------
    passes : int
        The number of presentations in the whole run.
    ended : bool
        Whether the run is complete and the weights have been read back.

    Examples
    --------
    >>> monitor = Monitor(np.eye(3), shape=(2, 2), passes=10)
    >>> monitor.break_at("update"), monitor.run().reason, monitor.phase
    (1, 'breakpoint', 'update')
    """

    engine: ClockedEngine

    def __init__(
        self,
        X: Any,
        settings: AnySettings | None = None,
        schema: Schema | None = None,
        **parameters: Any,
    ) -> None:
        table = as_table(X)
        if parameters or settings is None:
            settings = Settings(**get_values(settings or Settings()) | parameters)
        self.settings = resolve_for_data(settings, None, len(table))
        if self.settings.engine not in ("fast", "clocked"):
            engine = self.settings.engine
            raise InputError(f"engine must be fast or clocked: the {engine} engine has no clocks")
        self._vectors, _ = fit_scaling(self.settings, table, schema).to_bytes(table)
        self._restart()
        super().__init__(self.engine)

    def _restart(self, snapshot: Snapshot | None = None) -> None:
        """Create a new clocked engine: at power-on, or one presentation after `snapshot`."""
        settings = replace(self.settings, engine="clocked")
        controller = Controller(settings, self._vectors, resume=snapshot, load=bool(snapshot))
        assert isinstance(controller.engine, ClockedEngine)
        self.engine, self.job = controller.engine, controller.job
        self._build_batch, self._batch_start = controller.build_batch, controller.presented
        self.passes = settings.passes
        self._pause_at: int | None = None  # stop before the presentation with this index
        self._reading_back = self._has_manual_changes = self.ended = False
        if snapshot:
            controller.present(1)  # a snapshot has no differences or registers: this restores them
            self._start_next_program()
        else:
            self.engine.start_steps(self.job.script.load)
            self.engine.run_clocks(0)

    @property
    def presented(self) -> int:
        """The number of completed presentations, which is the index of the current one."""
        return self._batch_start + int(self._program.host.state["presentation"][0])

    @property
    def phase(self) -> str:
        """The phase of the next clock, or "end"."""
        return "end" if self.ended else self.engine.phase.name.lower()

    @property
    def winner(self) -> int | None:
        """The winner of the current presentation. None until the host has found it."""
        winner = int(self._program.host.state["winner"][0])
        return winner if winner >= 0 and self.phase not in ("loading", "end") else None

    @property
    def weights(self) -> Bytes:
        """The weights on the cards, or in the host if the array is paged, as (*shape, order)."""
        packed = self.engine.copy_host_weights() if self.ended else self.engine.peek_weights()
        return self.job.partition.layout.unpack_weights(packed)[0].reshape(*self.settings.shape, -1)

    def locate(self, neuron: int) -> tuple[int, int, int]:
        """Find where a neuron is stored.

        Parameters
        ----------
        neuron : int
            The neuron's row-major index.

        Returns
        -------
        page, card, address : int
            `address` is that of the neuron's first byte on the card. Under a vector split, the
            following cards hold the other parts at the same address.
        """
        partition = self.job.partition
        neuron = validate_int("a neuron", neuron, 0, partition.neuron_count - 1)
        block, slot, _ = (int(column[0]) for column in partition.locate(np.array([neuron])))
        (page, group), layout = divmod(block, partition.group_count), partition.layout
        if page >= partition.card_page_count:
            raise InputError(f"neuron {neuron:,} is on no card: the host computes it")
        return page, group * layout.vector_split, slot * layout.card_neuron_bytes

    def step_presentations(self, count: int = 1, clocks: int = MAX_CLOCKS) -> StopEvent:
        """Run for a number of presentations, or to a breakpoint, a watchpoint or the end.

        Parameters
        ----------
        count : int, default=1
            The presentations to complete, including the current one.
        clocks : int, optional
            Stop after this many clocks, if that is earlier.

        Returns
        -------
        StopEvent
        """
        count = validate_int("presentations", count, 1, MAX_CLOCKS)
        if self.presented == self.passes:
            return self._run(clocks)
        return self._run_to(min(self.presented + count, self.passes), clocks)

    def run_to_presentation_start(self) -> None:
        """Run to the start of the next presentation, unless the run is at the start of one."""
        at_start = not self._program.host.state[0]["presentation_clocks"]
        if self.presented < self.passes and (self.phase == "loading" or not at_start):
            self._run_to(0 if self.phase == "loading" else self.presented + 1, use_points=False)
        if self.presented == self.passes:
            raise InputError(f"no presentation starts at clock {self.clock:,} or later")

    def _run_to(self, index: int, clocks: int = MAX_CLOCKS, use_points: bool = True) -> StopEvent:
        """Run to the start of presentation `index`, by truncating the current batch there."""
        if len(self._program.batch.rows):
            batch = self._program.batch.truncate(index - self._batch_start)
            self.engine.program = self._program._replace(batch=batch)
        self._pause_at = index
        try:
            stop = self._run(clocks, use_points=use_points)
        finally:
            self._pause_at = None
        return stop._replace(reason="step") if stop.reason == "end" else stop

    @property
    def _program(self) -> HostProgram:
        return self.engine.program

    def _run_transaction(self, program: HostProgram) -> None:
        super()._run_transaction(program)
        self.engine.run_clocks(0)  # restores the phase of the training run

    def _start_next_program(self) -> bool:
        if self._reading_back:
            self.ended = True
            return False
        self._batch_start = start = self.presented
        if start == self.passes:
            self._reading_back = True
            self.engine.start_steps(self.job.script.read_back)
        else:
            limit = self._pause_at if self._pause_at and start < self._pause_at else self.passes
            stop = min(start + _BATCH_SIZE, limit)
            self.engine.start_steps(self.job.script.present, self._build_batch(start, stop))
        self.ended = self.engine.run_clocks(0)  # advances to the first step that takes time
        return not self.ended and start != self._pause_at

    def goto(
        self,
        presentation: int | None = None,
        clock: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Rerun from power-on to a presentation or a clock, on the fast engine where possible.

        Breakpoints and watchpoints are kept, and do not trigger. Manual changes are lost.

        Parameters
        ----------
        presentation : int, optional
            Stop at the start of the presentation with this index.
        clock : int, optional
            Stop at this clock. Exactly one of `presentation` and `clock` is required.
        progress : callable, optional
            Called with the work done and the total.
        """
        if (presentation is None) == (clock is None):
            raise InputError("goto needs exactly one of presentation and clock")
        if self._sink:
            raise InputError("goto would leave a gap in the trace: end the trace first")
        index = self.passes - 1 if presentation is None else presentation
        index = validate_int("the presentation", index, 0, self.passes - 1)
        end_clock = MAX_CLOCKS if clock is None else validate_int("the clock", clock, 0, MAX_CLOCKS)

        run, unit = Controller(self.settings, self._vectors), self.settings.search_batch
        max_cycles = bound_presentation_cycles(self.job)
        # Stop at least one search batch early, because `_restart` runs one.
        while run.presented < (stop := (index // unit - 1) * unit):
            safe_count = (end_clock - int(run.stats["cycles"])) // max_cycles - 1
            if safe_count <= 0:
                break
            run.present(min(safe_count * unit, stop - run.presented, run.batch_size))
            if progress:
                progress(int(run.stats["cycles"]) if clock else run.presented, clock or index)
        self._restart(run.take_snapshot() if run.presented else None)
        if clock is None:
            if self.presented < index or self.phase == "loading":
                self._run_to(index, use_points=False)
        elif self._run(end_clock - self.clock, use_points=False).clock < end_clock:
            raise InputError(f"the run ends at clock {self.clock:,}, before clock {end_clock:,}")
