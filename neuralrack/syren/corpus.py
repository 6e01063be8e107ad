"""A synthetic stand-in for the paper's corpus: /b d g/ with eight vowels, repeated five times.

It is independent of the recogniser, and a test pins its values: do not tune it to a result.
docs/syren.md gives the source of each constant.
"""

from typing import NamedTuple

import numpy as np

from .._util.arrays import Floats
from ..errors import validate_seed
from .tracks import SLICE_SECONDS

REPETITION_COUNT = 5


class _Vowel(NamedTuple):
    duration_ms: float
    early_hz: tuple[int, int, int]  # F1 to F3, a fifth of the way through
    late_hz: tuple[int, int, int]  # four fifths of the way through, where our syllables end
    rounded: bool = False


class _Stop(NamedTuple):
    f1_transition_ms: float  # Kewley-Port 1982
    f2_locus_hz: tuple[int, int]  # Delattre 1955; we give the second to the rounded vowels
    f2_slope: float  # of the onset against the vowel: Sussman 1991
    f3_locus_hz: int  # Klatt 1980, before front vowels; we use it before all


# The means of the 45 men of Hillenbrand et al. 1995, under the paper's names for the vowels.
_VOWELS = {
    "ii": _Vowel(244, (346, 2312, 3013), (343, 2317, 2947)),
    "ey": _Vowel(267, (479, 2089, 2692), (400, 2229, 2735)),
    "ih": _Vowel(193, (434, 2032, 2683), (466, 1841, 2662)),
    "eh": _Vowel(196, (584, 1817, 2603), (561, 1745, 2645)),
    "ae": _Vowel(272, (592, 1923, 2597), (632, 1720, 2598)),
    "ah": _Vowel(261, (754, 1304, 2528), (706, 1461, 2537)),
    "ou": _Vowel(266, (511, 936, 2455), (435, 898, 2448), rounded=True),
    "uu": _Vowel(237, (385, 1015, 2346), (368, 1028, 2338), rounded=True),
}
_STOPS = {
    "b": _Stop(18, (720, 720), 0.87, 2150),
    "d": _Stop(27, (1800, 1800), 0.43, 2600),
    "g": _Stop(31, (3000, 1200), 0.66, 2850),
}
_F1_LOCUS_HZ = 200  # Klatt 1980
# Standard deviations. Of log frequency between one man's two tokens in Peterson and Barney 1952:
_TOKEN_SIGMA = np.array([0.058, 0.039, 0.030])
# Of the men's tracks in Hillenbrand et al. 1995 about a cubic:
_ROUGHNESS_HZ = np.array([5.0, 13.0, 14.0])

# The rest is our assumption.
_F1_F3_SLOPE = 0.5  # voicing starts halfway from the locus to the vowel
_TRANSITION_LENGTHS = np.array([1.0, 2.0, 2.0])  # in F1 transitions
_TRANSITION_SIGMA = 0.2
_DURATION_SIGMA = 0.1
_ROUGHNESS_SLICES = 5  # a tracker's errors are correlated over its analysis window


class SyllableCorpus(NamedTuple):
    """Formant tracks of shape (slices, 3), in Hz.

    Attributes
    ----------
    syllables : list of str
        The 24 labels.
    repetitions : list of list of ndarray
        The tracks, indexed by repetition and then by syllable.
    averaged : list of ndarray
        Each syllable's mean over the repetitions.
    """

    syllables: list[str]
    repetitions: list[list[Floats]]
    averaged: list[Floats]


def _generate_token(stop: _Stop, vowel: _Vowel, rng: np.random.Generator) -> Floats:
    early, late = np.array([vowel.early_hz, vowel.late_hz]) * rng.lognormal(0, _TOKEN_SIGMA)
    locus = np.array([_F1_LOCUS_HZ, stop.f2_locus_hz[vowel.rounded], stop.f3_locus_hz])
    slope = np.array([_F1_F3_SLOPE, stop.f2_slope, _F1_F3_SLOPE])
    onset = (locus + slope * (early - locus)) * rng.lognormal(0, _TOKEN_SIGMA)
    transition_ms = stop.f1_transition_ms * _TRANSITION_LENGTHS
    transition_ms = transition_ms * rng.lognormal(0, _TRANSITION_SIGMA, 3)
    duration_ms = vowel.duration_ms * rng.lognormal(0, _DURATION_SIGMA)

    ms = np.arange(0, 0.8 * duration_ms, 1000 * SLICE_SECONDS)[:, None]
    glide = np.maximum(ms / duration_ms - 0.2, 0) / 0.6
    remaining = np.maximum(1 - ms / transition_ms, 0) ** 2  # fastest at the release
    noise = rng.normal(0, _ROUGHNESS_HZ, (len(ms) + _ROUGHNESS_SLICES - 1, 3))
    windows = np.lib.stride_tricks.sliding_window_view(noise, _ROUGHNESS_SLICES, axis=0)
    roughness = windows.sum(axis=2) / np.sqrt(_ROUGHNESS_SLICES)
    formants: Floats = early + glide * (late - early) + remaining * (onset - early) + roughness
    return np.sort(formants, axis=1)


def _average_tokens(tokens: tuple[Floats, ...]) -> Floats:
    """The mean of tracks that are aligned at the release and truncated to the shortest."""
    slices = min(map(len, tokens))
    return np.asarray(np.mean([token[:slices] for token in tokens], axis=0))


def stand_in(seed: int = 0) -> SyllableCorpus:
    """Generate one synthetic speaker's tracks of F1 to F3.

    Parameters
    ----------
    seed : int, default=0
        Each seed draws new tokens.

    Returns
    -------
    SyllableCorpus
    """
    rng = np.random.default_rng(validate_seed("seed", seed))
    repetitions = [
        [
            _generate_token(stop, vowel, rng)
            for stop in _STOPS.values()
            for vowel in _VOWELS.values()
        ]
        for _ in range(REPETITION_COUNT)
    ]
    syllables = [stop + vowel for stop in _STOPS for vowel in _VOWELS]
    averaged = [_average_tokens(tokens) for tokens in zip(*repetitions, strict=True)]
    return SyllableCorpus(syllables, repetitions, averaged)
