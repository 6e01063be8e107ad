"""Faults that can be injected into a rack. The behaviour of each is our assumption.

A dead card never responds, so the bus reads all ones from it; the host does not detect this. A
stuck bit keeps its level whatever is written. A bus error inverts one DATA line for one word.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from ..errors import InputError, validate_float, validate_int, validate_seed

RANDOM = "random"


@dataclass(frozen=True)
class Faults:
    """Faults to inject into a rack. A run with faults uses the clocked engine.

    Parameters
    ----------
    dead_cards : sequence of int or "random", default=()
        Cards that never respond. Each "random" adds one card, drawn from the seed.
    stuck_bit_rate : float, default=0.0
        The probability that a bit of memory is stuck, at 0 or 1 with equal probability.
    bus_error_rate : float, default=0.0
        The probability that a DATA line is inverted for one bus word.
    seed : int, optional
        Determines where the faults fall. By default, the run's seed.

    Examples
    --------
    >>> print(Faults(dead_cards=(7,), bus_error_rate=1e-3))
    dead card 7, bus error rate 0.001
    """

    dead_cards: tuple[int | str, ...] = ()
    stuck_bit_rate: float = 0.0
    bus_error_rate: float = 0.0
    seed: int | None = None

    def __bool__(self) -> bool:
        return bool(self.dead_cards or self.stuck_bit_rate or self.bus_error_rate)

    def __str__(self) -> str:
        parts = [f"dead card {card}" for card in self.dead_cards]
        rates = {"stuck bit": self.stuck_bit_rate, "bus error": self.bus_error_rate}
        parts += [f"{name} rate {rate:g}" for name, rate in rates.items() if rate]
        return ", ".join(parts)


def validate_faults(value: Any, card_count: int, seed: int) -> Faults | None:
    """Validate a `Faults` or a mapping of its fields, and resolve its seed and random cards."""
    if value is None:
        return None
    if isinstance(value, Mapping) and set(value) <= set(vars(Faults())):
        value = Faults(**value)
    if not isinstance(value, Faults):
        raise InputError(f"faults must be a Faults, not {value!r}")
    if not isinstance(value.dead_cards, tuple | list):
        raise InputError(f"dead_cards must be a list like [7, 'random'], not {value.dead_cards!r}")
    seed = seed if value.seed is None else validate_seed("a fault seed", value.seed)
    numbered = [card for card in value.dead_cards if card != RANDOM]
    dead = {validate_int("a dead card", card, 0, card_count - 1) for card in numbered}
    random_count = len(value.dead_cards) - len(numbered)
    if (dead_count := len(dead) + random_count) >= card_count:
        raise InputError(f"{dead_count:,} dead cards of {card_count:,} leave no working card")
    if random_count:
        working = set(range(card_count)) - dead
        shuffled = sorted(working, key=lambda card: sha256(f"{seed} {card}".encode()).digest())
        dead.update(shuffled[:random_count])
    stuck_bit_rate = validate_float("stuck_bit_rate", value.stuck_bit_rate, 0, 1)
    bus_error_rate = validate_float("bus_error_rate", value.bus_error_rate, 0, 1)
    return Faults(tuple(sorted(dead)), stuck_bit_rate, bus_error_rate, seed) or None
