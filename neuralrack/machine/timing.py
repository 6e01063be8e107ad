"""Clock rates and costs. No timing of the rack was published: none is historical."""

from dataclasses import dataclass, fields
from fractions import Fraction
from functools import lru_cache

from ..errors import InputError, validate_choice, validate_float, validate_int

BUS_WIDTHS = (8, 16, 32)
ARBITRATIONS = ("poll", "wired-and")


@lru_cache
def _compute_ratio(clock_hz: float, host_hz: float) -> tuple[int, int]:
    return (Fraction(clock_hz) / Fraction(host_hz)).as_integer_ratio()


@dataclass(frozen=True)
class Timing:
    """A timing profile. The defaults are 4 MHz cards on an 8-bit bus under a Z80.

    Fields named `*_host_cycles` count the host's clocks; other `*_cycles` count the cards'. The
    host's costs are measured on the Z80 programs in host/controller/z80. The clock rates and the
    costs of DMA and arbitration are assumptions.

    Parameters
    ----------
    clock_hz, host_hz : float, default=4e6
        The clock rates of the cards and of the host.
    bus_bits : {8, 16, 32}, default=8
        The width of the data bus.
    wait_cycles : int, default=0
        Wait states added to every bus word.
    word_host_cycles : int, default=21
        One word by programmed I/O. A Z80's block output instruction takes 21 clocks a byte.
    dma : bool, default=False
        Whether vectors and weights move by DMA. Registers always use programmed I/O.
    dma_word_host_cycles : int, default=4
        One word by DMA.
    dma_setup_host_cycles : int, default=150
        The setup before each DMA block.
    arbitration : {"poll", "wired-and"}, default="poll"
        How the host finds the card with the smallest distance.
    arbitration_bit_cycles : int, default=2
        One bit of wired-AND arbitration.
    presentation_host_cycles : int, default=545
        Selecting the vector and the step of the schedule, and locating the winner's neighbourhood.
    compare_host_cycles : int, default=29
        Selecting one card, and comparing its distance with the smallest so far.
    run_host_cycles : int, default=79
        Clipping one run of gains to the lattice.
    search_element_host_cycles : int, default=51
        For a host without cards: searching one weight.
    sign_element_host_cycles : int, default=48
        For a host without cards: updating one weight by the sign rule.
    multiply_element_host_cycles : int, default=352
        For a host without cards: updating one weight by the proportional rule.
    host_bits : {8, 16, 32}, default=8
        The width of the host's processor and memory. A word is no wider than the host or the bus.
    io_host_cycles : int, default=4
        The I/O cycle: the end of `word_host_cycles`, in which the word occupies the bus.
    square_element_host_cycles : int, default=43
        For a host without cards: the extra time for one weight in a Euclidean search.
    neuron_host_cycles : int, default=73
        For a host without cards: starting one neuron's distance, and comparing it.
    """

    clock_hz: float = 4e6
    host_hz: float = 4e6

    bus_bits: int = 8
    wait_cycles: int = 0
    word_host_cycles: int = 21
    dma: bool = False
    dma_word_host_cycles: int = 4
    dma_setup_host_cycles: int = 150
    arbitration: str = "poll"
    arbitration_bit_cycles: int = 2

    presentation_host_cycles: int = 545
    compare_host_cycles: int = 29
    run_host_cycles: int = 79

    search_element_host_cycles: int = 51
    sign_element_host_cycles: int = 48
    multiply_element_host_cycles: int = 352

    host_bits: int = 8
    io_host_cycles: int = 4

    square_element_host_cycles: int = 43
    neuron_host_cycles: int = 73

    def __post_init__(self) -> None:
        validate_choice("bus_bits", self.bus_bits, BUS_WIDTHS)
        validate_choice("host_bits", self.host_bits, BUS_WIDTHS)
        validate_choice("arbitration", self.arbitration, ARBITRATIONS)
        if not isinstance(self.dma, bool):
            raise InputError(f"dma must be true or false, not {self.dma!r}")
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if name.endswith("_hz"):
                object.__setattr__(self, name, validate_float(name, value, 1e5, 1e10))
            elif field.type is int:
                minimum = 0 if name == "wait_cycles" else 1
                object.__setattr__(self, name, validate_int(name, value, minimum, 100_000))

    @property
    def word_bytes(self) -> int:
        """The bytes of a word. Assumption: no bridge packs words, for programmed I/O or DMA."""
        return min(self.bus_bits, self.host_bits) // 8

    def to_card_cycles(self, host_cycles: int) -> int:
        """Convert host clocks to card clocks. Assumption: an action ends on a card clock edge."""
        numerator, denominator = _compute_ratio(self.clock_hz, self.host_hz)
        return -(-host_cycles * numerator // denominator)

    def get_word_cycles(self, block: bool = False) -> int:
        """Return the card clocks of one bus word: to a register, or in a `block` transfer."""
        host_cycles = self.dma_word_host_cycles if block and self.dma else self.word_host_cycles
        return self.to_card_cycles(host_cycles) + self.wait_cycles

    def get_neuron_search_host_cycles(self, order: int, is_squared: bool) -> int:
        """Return the host's time to compute and compare one neuron's distance itself."""
        element = self.search_element_host_cycles + is_squared * self.square_element_host_cycles
        return order * element + self.neuron_host_cycles

    def get_neuron_update_host_cycles(self, order: int, rule: str) -> int:
        """Return the host's time to update one neuron itself."""
        if rule == "sign":
            return order * self.sign_element_host_cycles
        return order * self.multiply_element_host_cycles

    def get_issue_cycles(self, block: bool = False) -> int:
        """Return the clocks at the start of a word in which the host works and the bus is free."""
        if block and self.dma:
            return 0
        bus_cycles = self.to_card_cycles(self.io_host_cycles) + self.wait_cycles
        return max(self.get_word_cycles(block) - bus_cycles, 0)


TIMING_PROFILES = {
    "z80": Timing(),
    "z80-dma": Timing(dma=True),
    "fast-bus": Timing(
        clock_hz=8e6, host_hz=8e6, bus_bits=16, host_bits=16, dma=True, arbitration="wired-and"
    ),
}
