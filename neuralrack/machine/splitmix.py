"""Counter-based random numbers: each is a hash of a seed and an index, with no state."""

import numpy as np

from .._jit.compilation import inline

_GOLDEN_GAMMA = np.uint64(0x9E37_79B9_7F4A_7C15)
_MULTIPLIERS = np.uint64(0xBF58_476D_1CE4_E5B9), np.uint64(0x94D0_49BB_1331_11EB)


@inline
def splitmix(seed: np.uint64, index: int) -> np.uint64:
    """Return word `index` of the SplitMix64 stream that starts at `seed`."""
    word = seed + np.uint64(index + 1) * _GOLDEN_GAMMA
    word = (word ^ word >> np.uint64(30)) * _MULTIPLIERS[0]
    word = (word ^ word >> np.uint64(27)) * _MULTIPLIERS[1]
    return word ^ word >> np.uint64(31)
