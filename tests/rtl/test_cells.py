import re

import pytest
from support import ROOT

from neuralrack.machine.assembler import get_shipped_rom
from neuralrack.rtl.cells import compute_part_cells, count_logic_cells, list_parts, load_variants

ROMS = {
    "base": ("sign", "cityblock", False),
    "guard": ("sign", "cityblock", True),
    "euclidean": ("sign", "euclidean", False),
    "proportional": ("proportional", "cityblock", False),
    "truncating": ("truncating", "cityblock", False),
    "proportional, guard": ("proportional", "cityblock", True),
    "proportional, euclidean": ("proportional", "euclidean", False),
}


@pytest.mark.parametrize("name", ROMS)
def test_sum_of_parts_is_near_the_measured_cells(name):
    rom, figures = get_shipped_rom(*ROMS[name]), load_variants()[name]
    assert figures["rom"] == rom.digest, "the firmware changed: run scripts/measure_cells.py"
    assert count_logic_cells(rom) == figures["logic_cells"]
    estimate = sum(compute_part_cells()[part] for part in list_parts(rom))
    assert estimate == pytest.approx(figures["logic_cells"], rel=0.04)


def test_unmeasured_rom_costs_the_sum_of_its_parts():
    part_cells = compute_part_cells()
    expected = sum(part_cells.values()) - part_cells["wired_and"]
    assert count_logic_cells(get_shipped_rom("sign", "euclidean", True)) == expected


def test_manual_states_the_measured_cells():
    page = (ROOT / "docs" / "rtl.md").read_text("utf-8")
    rows = re.findall(r"^\| `([^`]+)` \|.*?\| ([\d,]+) \| \S* ?\| (\d+) \|$", page, re.MULTILINE)
    assert {name: (cells, flip_flops) for name, cells, flip_flops in rows} == {
        name: (f"{figures['logic_cells']:,}", str(figures["flip_flops"]))
        for name, figures in load_variants().items()
    }
