"""The parameters of the hardware: a rack's configuration and a ROM."""

from dataclasses import dataclass, fields
from importlib.util import find_spec

from ..errors import InputError
from ..machine.config import RackConfig
from ..machine.job import check_memories
from ..machine.microcode import Rom

SELECT_BITS = 13
ALL_CARDS = (1 << SELECT_BITS) - 1
FPGAS = {"LFE5U-25F": 56, "LFE5U-45F": 108, "LFE5U-85F": 208}  # and their numbers of block RAMs
SOURCE_NAMES = ("card.v", "backplane.v", "testbench.v")
# A paging policy is a program of the host, and needs nothing more of a card.
_SUPPORTED_OPTIONS = (
    "cards",
    "card_bytes",
    "timing",
    "difference_memory",
    "paging",
    "paging_window",
)


def require_modules(*names: str) -> None:
    """Raise `InputError` unless the modules of the extra `rtl` in `names` are installed."""
    for name in names:
        if find_spec(name) is None:
            raise InputError(f"{name} is not installed: pip install 'neuralrack[rtl]'")


@dataclass(frozen=True)
class Design:
    """A rack to build.

    Parameters
    ----------
    rack : RackConfig
        The number of cards, their memory, the bus's width and the arbitration.
    rom : Rom
        The firmware. A card has only the operations and operands that its ROM uses.

    Raises
    ------
    InputError
        If `rack` sets an option that the RTL does not implement.
    """

    rack: RackConfig
    rom: Rom

    def __post_init__(self) -> None:
        check_memories(self.rack, self.rom)
        for field in fields(self.rack):
            value = getattr(self.rack, field.name)
            if field.name not in _SUPPORTED_OPTIONS and value != field.default:
                raise InputError(
                    f"the RTL does not implement {field.name}={value!r}; "
                    f"it supports only {field.name}={field.default!r}"
                )

    @property
    def bus_bytes(self) -> int:
        return self.rack.timing.bus_bits // 8

    @property
    def has_arbiter(self) -> bool:
        return self.rack.timing.arbitration == "wired-and"

    @property
    def address_bits(self) -> int:
        return (self.rack.card_bytes - 1).bit_length()

    @property
    def memory_map(self) -> dict[str, range]:
        """The byte addresses of each memory."""
        quarter = self.rack.card_bytes // 4
        working = range(3 * quarter, 4 * quarter)
        if not self.rack.difference_memory:
            return {"weights": range(3 * quarter), "working": working}
        differences = range(quarter, 3 * quarter)
        return {"weights": range(quarter), "differences": differences, "working": working}
