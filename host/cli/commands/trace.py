from copy import deepcopy
from functools import partial
from pathlib import Path

from rich_click import IntRange, option

from neuralrack import InputError, limits
from neuralrack.machine.counters import PresentationCounts, sum_counters

from ...instruments.monitor import Monitor
from ...instruments.shell import parse_number
from ...instruments.vcd import tracing
from ...reports.formatting import format_duration
from ...reports.plots import save_figure
from ..console import print_notice, print_result, show_progress
from ..guard import guarded_command
from ..options import json_option, output_option, picture_option
from ..options.monitor import MonitorFactory, monitor_options

_DEFAULT_CLOCKS = 500_000
_BATCH_CLOCKS = 1 << 16
_window_option = partial(option, panel="The window")


def _run_window(monitor: Monitor, stop_clock: int, presentations: int | None) -> int:
    """Run for `presentations` or until `stop_clock`. Return how many presentations remain."""
    start_clock, first = monitor.clock, monitor.presented
    stop = first + (presentations or monitor.passes + 1)
    with show_progress("Tracing") as progress:
        while not monitor.ended and monitor.clock < stop_clock and monitor.presented < stop:
            batch_clocks = min(stop_clock - monitor.clock, _BATCH_CLOCKS)
            monitor.step_presentations(stop - monitor.presented, batch_clocks)
            done = monitor.presented - first if presentations else monitor.clock - start_clock
            progress(done, presentations or stop_clock - start_clock)
    return stop - monitor.presented


@guarded_command
@output_option("FILE.vcd", "Write the waveforms.", [".vcd"], "--vcd")
@picture_option("Plot the window's first complete presentation.")
@option("--card", type=int, multiple=True, default=[0], help="A card to trace. Repeatable.")
@option("--address", multiple=True, help="Trace this byte of those cards, like 0x6000. Repeatable.")
@option("--clock-line/--no-clock-line", default=True, help="Trace the clock, most of the file.")
@json_option
@_window_option("--from-presentation", type=IntRange(0), help="First presentation, counted from 0.")
@_window_option("--from-clock", type=IntRange(0), show_default="power-on", help="First clock.")
@_window_option("--presentations", type=IntRange(1), help="Length in presentations.")
@_window_option(
    "--clocks", type=IntRange(1), show_default=f"{_DEFAULT_CLOCKS:,}", help="Length in clocks."
)
@monitor_options
def command(
    open_monitor: MonitorFactory,
    vcd: Path | None,
    picture: Path | None,
    card: tuple[int, ...],
    address: tuple[str, ...],
    clock_line: bool,
    from_presentation: int | None,
    from_clock: int | None,
    presentations: int | None,
    clocks: int | None,
    as_json: bool,
) -> None:
    if not (vcd or picture):
        raise InputError("give --vcd FILE.vcd, --picture FILE.png or both")
    if None not in (from_presentation, from_clock):
        raise InputError("give --from-presentation or --from-clock, and not both")
    addresses = [parse_number(text) for text in address]
    monitor = open_monitor()
    job, count = monitor.job, min(presentations or 0, monitor.passes)
    counts = PresentationCounts.from_range(0, count, monitor.passes, job.partition.window)
    min_clocks = clocks or sum_counters(job, job.script.present, counts)["cycles"]
    if min_clocks > limits.TRACE_CLOCKS:
        raise InputError(f"a trace spans {limits.TRACE_CLOCKS:,} clocks at the most")
    if from_presentation is not None or from_clock:
        with show_progress("Reaching the window") as progress:
            monitor.goto(from_presentation, from_clock, progress)
    start = end = monitor.clock
    result = {"first_cycle": start, "first_presentation": monitor.presented}
    snapshot, lines = deepcopy(monitor) if picture else None, []
    if vcd:
        stop = start + (clocks or (limits.TRACE_CLOCKS if presentations else _DEFAULT_CLOCKS))
        with tracing(monitor, vcd, card, addresses, clock_line, stop):
            remaining_count = _run_window(monitor, stop, presentations)
        if remaining_count > 0 and not (clocks or monitor.ended):
            print_notice("the run continues past this window; see --clocks and --presentations")
        end = min(monitor.clock, stop)
        duration = format_duration((end - start) / job.rack.timing.clock_hz)
        lines.append(f"Saved {vcd}: clocks {start:,} to {end:,}, or {duration}")
    if picture and snapshot:
        from ...instruments.diagram import draw_presentation

        snapshot.run_to_presentation_start()
        lines.append(f"Saved {picture}: presentation {snapshot.presented:,}")
        save_figure(draw_presentation(snapshot, card[0]), picture)
        end = end if vcd else snapshot.clock
    result |= {"cycles": end, "traced_cycles": end - start}
    print_result(as_json, {**result, "vcd": vcd, "picture": picture}, "\n".join(lines))
