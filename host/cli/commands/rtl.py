import shutil
import sys
from importlib import import_module
from pathlib import Path

import rich_click as click
from rich_click import Choice, option

from neuralrack._util.files import check_output, write_atomically, write_text
from neuralrack._util.text import format_count
from neuralrack.rtl.design import FPGAS, SOURCE_NAMES, Design, require_modules
from neuralrack.rtl.vectors import write_vectors
from neuralrack.speech.bundled import phrase_recording
from neuralrack.speech.frontend import FrontEnd

from ...instruments.lockstep import get_design, record_run
from ...instruments.rack import build_rom
from ...io.columns import ColumnSelection
from ...reports.formatting import format_table
from ...settings import OPTIONS, Settings
from ..console import print_notice, print_result, show_progress
from ..guard import GuardedGroup
from ..options import inputs_argument, json_option, output_option
from ..options.monitor import MonitorFactory, create_monitor, monitor_options
from ..options.speech import front_end_options
from ..options.table import training_table_options
from ..options.training import training_options
from ..reading import read_or_bundled

_VECTOR_PASSES = 10
_HARDWARE_SETTINGS = (
    "rule",
    "search",
    "rounding",
    "guard_bits",
    "firmware",
    "rack",
    "preset",
    "random_state",
)


@click.group(cls=GuardedGroup)
def command() -> None:
    pass


@command.command(help="Write Verilog for the card and the backplane, and a test bench.")
@inputs_argument("The data of the test bench's run. By default, the bundled synthetic speech.")
@output_option("DIR", "The directory for the Verilog and vectors.bin.", default="rtl")
@json_option
@training_table_options
@training_options(passes=_VECTOR_PASSES)
@front_end_options()
def generate(
    inputs: tuple[Path, ...],
    out: Path,
    as_json: bool,
    selection: ColumnSelection,
    settings: Settings,
    front_end: FrontEnd,
) -> None:
    require_modules("amaranth")
    from neuralrack.rtl.verilog import generate_sources

    paths = [*(out / name for name in SOURCE_NAMES), vectors_path := out / "vectors.bin"]
    for path in paths:
        check_output(path)
    dataset = read_or_bundled(inputs, phrase_recording("slt"), front_end, selection)
    monitor = create_monitor(dataset, settings)
    design = get_design(monitor)
    sources = generate_sources(design)
    with (
        show_progress("Recording") as progress,
        write_atomically(vectors_path) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        clock_count = write_vectors(record_run(monitor, progress), file)
    for name, source in sources.items():
        write_text(out / name, source)
    result = {"files": paths, "cards": design.rack.cards, "rom": design.rom.digest}
    text = (
        f"Saved {', '.join(map(str, paths))}\n"
        f"The test bench replays {format_count(monitor.passes, 'presentation')} in "
        f"{clock_count:,} clocks."
    )
    print_result(as_json, result | {"cycles": clock_count}, text)


@command.command(help="Replay a training run on the RTL, and compare it with the emulator.")
@option(
    "--simulator",
    type=Choice(["verilator", "amaranth"]),
    show_default="verilator if it is installed",
    help="Verilator compiles the generated Verilog. Amaranth needs no compiler, and is far slower.",
)
@json_option
@monitor_options
def verify(open_monitor: MonitorFactory, simulator: str | None, as_json: bool) -> None:
    require_modules("amaranth")
    monitor = open_monitor()
    design = get_design(monitor)
    if simulator is None:
        simulator = "verilator" if shutil.which("verilator") else "amaranth"
        if simulator == "amaranth":
            print_notice(
                "verilator is not installed, so this uses Amaranth's simulator, which suits a "
                "few --cards and --passes"
            )
    module = import_module(
        f"neuralrack.rtl.{'simulation' if simulator == 'amaranth' else simulator}"
    )
    with show_progress("Verifying") as progress:
        cycles, mismatch = module.simulate(design, record_run(monitor, progress))
    result = {
        "cycles": cycles,
        "mismatches": int(mismatch is not None),
        "first_mismatch": mismatch._asdict() if mismatch else None,
        "simulator": simulator,
        "cards": design.rack.cards,
        "rom": design.rom.digest,
    }
    text = (
        f"No mismatch in {cycles:,} clocks ({format_count(monitor.passes, 'presentation')}, "
        f"{format_count(design.rack.cards, 'card')}), or in the memory at the end."
    )
    print_result(as_json, result, f"First mismatch at {mismatch}" if mismatch else text)
    if mismatch:
        sys.exit(1)


@command.command(help="Place and route one card, and report its cells, memory and clock rate.")
@option("--fpga", type=Choice(list(FPGAS)), default="LFE5U-25F", help="A Lattice ECP5 device.")
@json_option
@training_options(exclude=OPTIONS.keys() - _HARDWARE_SETTINGS)
def synthesise(fpga: str, as_json: bool, settings: Settings) -> None:
    require_modules("amaranth")
    from neuralrack.rtl.synthesis import PACKAGE, synthesise_card

    resolved = settings.resolve()
    design = Design(resolved.rack, build_rom(resolved))
    with show_progress("Synthesising"):
        figures = synthesise_card(design, fpga, resolved.random_state)
    clock_hz = resolved.rack.timing.clock_hz
    meets_timing = figures["max_clock_hz"] >= clock_hz
    rows = [
        ("FPGA", f"{fpga}-6, {PACKAGE}"),
        ("logic cells (LUT4)", f"{figures['logic_cells']:,}"),
        ("flip-flops", f"{figures['flip_flops']:,}"),
        ("block RAMs", f"{figures['block_rams']:,}"),
        ("memory bits", f"{figures['memory_bits']:,}"),
        ("pins", f"{figures['pins']:,}"),
        ("maximum clock", f"{figures['max_clock_hz'] / 1e6:.1f} MHz"),
    ]
    verdict = (
        f"The card {'meets' if meets_timing else 'misses'} its clock of {clock_hz / 1e6:g} MHz."
    )
    result = {"fpga": fpga, "rom": design.rom.digest, **figures, "meets_timing": meets_timing}
    print_result(as_json, result, f"{format_table(rows)}\n{verdict}")
