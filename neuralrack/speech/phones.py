"""Classifies ARPAbet, IPA or SAMPA labels as vowels, or as nasals and fricatives."""

# ruff: noqa: RUF001, SIM905

import unicodedata
from collections.abc import Collection
from typing import NamedTuple

_ARPABET_VOWELS = frozenset(
    "aa ae ah ao aw ax ax-h axr ay eh er ey ih ix iy ow oy uh uw ux".split()
)
_ARPABET_CONTINUANTS = frozenset("m n ng nx em en eng f v th dh s z sh zh hh hv".split())
# In IPA these are long vowels and diphthongs.
_SHARED_WITH_IPA = frozenset("aa ae ao aw ay ey iy ow oy uw".split())
# IPA and SAMPA give no character different classes, so one table serves both.
_VOWELS = "aeiouyæøœɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏAEIOQUVY@{}&123679"
_CONTINUANTS = "mnŋɱɲɳɴfvszhxθðʃʒçɕʑʂʐɣɦɸβχʁʝNJFSZTDCG"
PAUSES = frozenset({"sil", "sp", "spn", "pau", "h#", "epi", "ssil", "silence", "noise", "brth"})


class PhoneClasses(NamedTuple):
    vowels: list[str]
    nasals_and_fricatives: list[str]


def classify_phones(labels: Collection[str]) -> PhoneClasses:
    """Detect the alphabet from all `labels`: V is a fricative in ARPAbet and a vowel in SAMPA."""
    normalised = {
        label: label.lower().rstrip("012") for label in labels if label.lower() not in PAUSES
    }
    if (_ARPABET_VOWELS - _SHARED_WITH_IPA) & set(normalised.values()):
        return PhoneClasses(
            [label for label in normalised if normalised[label] in _ARPABET_VOWELS],
            [label for label in normalised if normalised[label] in _ARPABET_CONTINUANTS],
        )
    symbols = {label: _extract_symbols(label) for label in normalised if _extract_symbols(label)}
    return PhoneClasses(
        [label for label in symbols if symbols[label] <= set(_VOWELS)],
        [label for label in symbols if symbols[label] <= set(_CONTINUANTS)],
    )


def _extract_symbols(label: str) -> set[str]:
    """Return a label's symbols, without diacritics or marks of length, stress and tone."""
    symbols = unicodedata.normalize("NFD", label)
    return {s for s in symbols if unicodedata.category(s) in ("Ll", "Lu") or s in _VOWELS}
