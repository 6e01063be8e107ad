"""Fault injection. Each fault is a function of the seed and its position, so runs can resume."""

import numpy as np

from .._jit.compilation import inline, kernel
from .._util.arrays import Bytes
from .card import Cards, FaultState
from .faults import Faults
from .splitmix import splitmix

# Faults may share the run's seed, so these stream numbers follow the host's own.
_STUCK_STREAM, _LEVEL_STREAM, _BUS_STREAM = range(16, 19)


@inline
def _draw_bit_mask(seed: np.uint64, index: int, bit_count: int, probability: float) -> int:
    """Set each bit with `probability`. Raising `probability` never clears a bit."""
    mask = 0
    for bit in range(bit_count):
        if splitmix(seed, 32 * index + bit) >> np.uint64(11) < probability * 2.0**53:
            mask |= 1 << bit
    return mask


@kernel
def _draw_stuck_bits(
    seed: np.uint64, probability: float, card_count: int, mask: Bytes, levels: Bytes
) -> None:
    for address in range(len(mask)):
        mask_seed = splitmix(splitmix(seed, _STUCK_STREAM), address)
        level_seed = splitmix(splitmix(seed, _LEVEL_STREAM), address)
        for card in range(card_count):
            mask[address, card] = _draw_bit_mask(mask_seed, card, 8, probability)
            levels[address, card] = mask[address, card] & splitmix(level_seed, card)


@inline
def draw_bus_errors(faults: FaultState, word_index: int, bit_count: int) -> int:
    """Return the mask of the DATA lines that are inverted in bus word `word_index`."""
    seed = splitmix(np.uint64(faults.seed), _BUS_STREAM)
    return _draw_bit_mask(seed, word_index, bit_count, faults.bus_error_rate)


def inject_faults(cards: Cards, faults: Faults) -> Cards:
    """Add `faults`, as `validate_faults` returns them, to cards in their power-on state."""
    state = FaultState(bus_error_rate=faults.bus_error_rate, seed=np.uint64(faults.seed or 0))
    if faults.dead_cards:
        state = state._replace(dead_cards=np.isin(np.arange(cards.card_count), faults.dead_cards))
    if faults.stuck_bit_rate:
        mask, levels = np.zeros((2, *cards.memory.shape), np.uint8)
        _draw_stuck_bits(state.seed, faults.stuck_bit_rate, cards.card_count, mask, levels)
        cards.memory[:] = levels
        state = state._replace(stuck_mask=mask, stuck_levels=levels)
    return cards._replace(faults=state)
