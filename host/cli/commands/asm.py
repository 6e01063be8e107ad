from pathlib import Path

from rich_click import IntRange, option

from neuralrack._util.files import write_atomically
from neuralrack.machine.assembler import assemble, format_listing, get_shipped_rom, shipped_source
from neuralrack.machine.firmware import Firmware
from neuralrack.machine.microcode import Routine

from ...reports.formatting import format_table
from ...settings import Settings
from ..console import print_result
from ..guard import guarded_command
from ..options import file_argument, json_option, output_option


@guarded_command
@file_argument("source", "[FILE]", "If omitted, print the shipped source.", required=False)
@output_option("FILE.rom", "Save the ROM image.", [".rom", ".bin"])
@option("--rule", show_default="sign", help="Selects the shipped update routine.")
@option("--search", show_default="cityblock", help="Selects the shipped search routines.")
@option("--guard-bits", default=0, help="Above 0, the shipped update routine keeps guard bits.")
@option("--rounding", default="dither", help="truncate selects its own shipped update routine.")
@option("--slots", type=IntRange(1), default=14, help="Neurons per card, for the clock counts.")
@option("--order", type=IntRange(1), default=16, help="Elements per vector, for the clock counts.")
@json_option
def command(
    source: Path | None,
    out: Path | None,
    slots: int,
    order: int,
    as_json: bool,
    guard_bits: int,
    rule: str | None,
    search: str | None,
    rounding: str,
) -> None:
    firmware = Firmware.read(source) if source else None
    settings = Settings(
        rule=rule, search=search, rounding=rounding, guard_bits=guard_bits, firmware=firmware
    )
    resolved = settings.resolve()
    rule, search = resolved.rule, resolved.search
    rom, custom_routines = get_shipped_rom(resolved.shipped_update, search, guard_bits > 0), {}
    if firmware:
        firmware.check_expectations(rule=rule, search=search)
        rom, custom_routines = assemble(firmware.source, str(source), rom), firmware.routines
    if out:
        with write_atomically(out) as temporary_path:
            temporary_path.write_bytes(rom.image)
    routines = {
        routine.name.lower(): {
            "from": "the file" if routine in custom_routines else "shipped",
            "entry": int(rom.entries[routine]),
            "words": len(rom.get_routine(routine)),
            "clocks": rom.clocks(routine, slots, order),
        }
        for routine in Routine
    }
    header = ("routine", "from", "entry", "words", f"clocks for {slots} neurons of order {order}")
    rows = [(name, *row.values()) for name, row in routines.items()]
    table = format_table([header, *rows], label_count=2)
    listing, word_count = format_listing(rom), len(rom.words)
    if source:
        text = f"{listing}\n\n{table}\nROM {rom.digest}: {word_count} words"
    else:
        text = shipped_source(resolved.shipped_update, search, guard_bits > 0).rstrip()
    result = {"digest": rom.digest, "words": word_count, "routines": routines, "out": out}
    print_result(as_json, result | {"listing": listing}, text)
