"""The configuration of a rack."""

from dataclasses import dataclass, fields

from .. import limits
from ..errors import InputError, validate_choice, validate_int
from .timing import TIMING_PROFILES, Timing

PLACEMENTS = ("blocked", "interleaved")
PAGING_POLICIES = ("auto", "naive", "neighbourhood", "window", "host")
_MAX_WINDOW = 256


@dataclass(frozen=True)
class RackConfig:
    """The cards and their timing. The default is the published rack: 30 cards of 32 KB.

    The configuration changes a run's clocks, and never its weights.

    Parameters
    ----------
    cards : int, default=30
        The number of cards, from 1 to 4,096.
    card_bytes : int, default=32768
        The memory of each card: a multiple of 4, from 16 bytes to 16 MiB.
    timing : Timing, default=Timing()
        The clock rates, and the costs of the bus and the host.
    difference_memory : bool, default=True
        Whether half of a card stores the differences, as in the paper, and a quarter the weights.
        Otherwise the update recomputes the differences, and weights get three quarters.
    placement : {"blocked", "interleaved"}, default="blocked"
        Whether a card holds consecutive neurons, or the neurons are assigned round-robin.
    vector_split : int, default=1
        The number of cards that share each neuron. The host adds their partial distances.
    overlap : bool, default=False
        Whether the host and the bus may work while the cards run.
    paging : {"auto", "naive", "neighbourhood", "window", "host"}, default="auto"
        How the host runs an array that exceeds the rack. "auto" selects the fastest.
    paging_window : int, default=0
        The vectors searched for each page load under "window", up to 256. 0 selects the fastest.
    sparse_update : bool, default=False
        Whether an update visits only the range of slots that have gains. Interleaved placement and
        a vector split always do.

    Examples
    --------
    >>> RackConfig(cards=64, timing=Timing(dma=True)).card_bytes
    32768
    """

    cards: int = 30
    card_bytes: int = 32_768
    timing: Timing = TIMING_PROFILES["z80"]
    difference_memory: bool = True
    placement: str = "blocked"
    vector_split: int = 1
    overlap: bool = False
    paging: str = "auto"
    paging_window: int = 0
    sparse_update: bool = False

    def __post_init__(self) -> None:
        cards = validate_int("cards", self.cards, 1, limits.CARDS)
        card_bytes = validate_int("card_bytes", self.card_bytes, 16, limits.CARD_BYTES)
        if card_bytes % 4:
            raise InputError(f"card_bytes must be a multiple of 4, not {card_bytes}")
        if not isinstance(self.timing, Timing):
            raise InputError(f"timing must be a Timing, not {self.timing!r}")
        for field in fields(self):
            if field.type is bool and not isinstance(value := getattr(self, field.name), bool):
                raise InputError(f"{field.name} must be true or false, not {value!r}")
        validate_choice("placement", self.placement, PLACEMENTS)
        validate_choice("paging", self.paging, PAGING_POLICIES)
        if self.placement == "interleaved" and self.paging in ("neighbourhood", "window"):
            raise InputError(
                f"paging {self.paging!r} is not supported with placement 'interleaved', "
                "which spreads a neighbourhood over every card"
            )
        for name, low, high in (("vector_split", 1, cards), ("paging_window", 0, _MAX_WINDOW)):
            object.__setattr__(self, name, validate_int(name, getattr(self, name), low, high))
        object.__setattr__(self, "cards", cards)
        object.__setattr__(self, "card_bytes", card_bytes)
