"""The cost model of `explore`. Logic cells are measured on the RTL, and prices are assumptions."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from neuralrack._util.files import prefix_errors
from neuralrack._util.toml import read_toml
from neuralrack.errors import InputError, validate_choice, validate_float
from neuralrack.rtl.cells import compute_part_cells, list_parts

from .design import Design

_CELLS = compute_part_cells()


def _declare(default: float, meaning: str) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True)
class CostModel:
    """The assumed cost of a rack's parts, in units of 1 KiB of card memory.

    Fields named `*_cells` count logic cells on each card, which cost `logic_cell` each.
    `list_figures` gives the meaning of every field.

    Examples
    --------
    >>> CostModel(card=100).card
    100.0
    """

    card: float = _declare(40, "A card's board, connector and power.")
    card_memory_kib: float = _declare(1, "1 KiB of card memory.")
    bus_line: float = _declare(0.5, "The transceiver of one data line, on each card.")
    host_bit_mhz: float = _declare(8, "The host, for each bit of its width times each MHz.")
    host_memory_kib: float = _declare(0.25, "1 KiB of host memory for paged weights and windows.")
    dma: float = _declare(60, "A DMA controller.")
    logic_cell: float = _declare(0.05, "One logic cell.")
    base_cells: float = _declare(_CELLS["base"], "A card with city-block search and the sign rule.")
    difference_cells: float = _declare(_CELLS["difference"], "The port of the difference memory.")
    multiplier_cells: float = _declare(
        _CELLS["multiplier"], "A multiplier, if the firmware multiplies."
    )
    shifter_cells: float = _declare(_CELLS["shifter"], "A shifter, if the firmware shifts.")
    guard_cells: float = _declare(_CELLS["guard"], "Guard bits, in addition to their shifter.")
    wired_and_cells: float = _declare(_CELLS["wired_and"], "Wired-AND arbitration.")
    sparse_cells: float = _declare(50, "Assumed: a sparse update, interleaving or a vector split.")
    overlap_cells: float = _declare(100, "Assumed: sharing memory between the bus and a routine.")

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            object.__setattr__(self, name, validate_float(name, value, 0, 1e12))

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a TOML file whose keys are fields. The others keep their defaults."""
        with prefix_errors(path):
            if not (table := read_toml(Path(path))):
                raise InputError("the file has no keys")
            for key in table:
                validate_choice("a cost", key, [figure.name for figure in fields(cls)])
            return cls(**table)

    def list_figures(self) -> list[tuple[str, float, str]]:
        """Return the name, value and meaning of each field."""
        return [(f.name, getattr(self, f.name), f.metadata["meaning"]) for f in fields(self)]

    def count_cells(self, design: Design) -> float:
        """Return the logic cells of each card of `design`."""
        options = {
            "wired_and": design.rack.timing.arbitration == "wired-and",
            "sparse": design.job.partition.sparse,
            "overlap": design.rack.overlap,
        }
        parts = [*list_parts(design.job.rom), *(part for part in options if options[part])]
        return float(sum(getattr(self, f"{part}_cells") for part in parts))

    def compute_parts(self, design: Design) -> dict[str, float]:
        """Return the cost of the `boards`, `memory`, `logic`, `bus` and `host` of `design`."""
        rack, timing = design.rack, design.rack.timing
        cells = self.count_cells(design)
        return {
            "boards": rack.cards * self.card,
            "memory": rack.cards * rack.card_bytes / 1024 * self.card_memory_kib,
            "logic": rack.cards * cells * self.logic_cell,
            "bus": rack.cards * timing.bus_bits * self.bus_line + timing.dma * self.dma,
            "host": timing.host_bits * timing.host_hz / 1e6 * self.host_bit_mhz
            + design.host_memory_bytes / 1024 * self.host_memory_kib,
        }
