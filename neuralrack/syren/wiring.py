"""The detectors' connections and constants. The paper's are unavailable, so all are our own.

Each detector is replicated at every row, and signals a transition that ends there. Its three
branches read the rows where the formant was two row changes ago, one ago, and now. Row offsets are
counted from the detector's own row, against its preferred direction.
"""

from collections.abc import Sequence
from fractions import Fraction
from operator import attrgetter
from typing import NamedTuple

BRANCH_COUNT = 3
UPDATES_PER_SLICE = 7
VETO_INPUT, VETO_DECAY, VETO_STRENGTH = 0.9, 0.2, 8.0  # gates a branch off for one more slice
S_GAIN = 120.0


class BranchParameters(NamedTuple):
    """A branch is a chain of five nodes, from the distal to the proximal."""

    distal: float  # weight from the input to the distal node
    carry: float  # from each node to the next
    proximal: float  # from the input to the proximal node
    decay: float


class Branch(NamedTuple):
    parameters: BranchParameters
    inputs: Sequence[int]
    vetoes: Sequence[int] = ()


class Detector(NamedTuple):
    rate: Fraction  # rows per slice; negative for a falling formant
    precise: bool
    branches: tuple[Branch, Branch, Branch]
    threshold: float  # of the sum of the proximal nodes

    @property
    def name(self) -> str:
        if not self.rate:
            return "steady"
        direction = "rising" if self.rate > 0 else "falling"
        return f"{direction} {abs(self.rate)}{' precise' * self.precise}"


# Keyed by the slices that a formant stays in a row: first branch, second branch and threshold.
# The first has decayed if the formant is too slow, and the second is not yet charged if it is too
# fast. A search on linear sweeps chose the values that leave the widest margin.
_PARAMETERS_BY_DWELL = {
    1: (BranchParameters(0.90, 0.90, 0.04, 0.39), BranchParameters(0.38, 0.87, 0.09, 0.19), 1.66),
    2: (BranchParameters(0.89, 0.89, 0.08, 0.26), BranchParameters(0.01, 0.63, 0.02, 0.24), 1.611),
    3: (BranchParameters(0.52, 0.89, 0.05, 0.23), BranchParameters(0.01, 0.25, 0.08, 0.08), 1.706),
}
_IMMEDIATE = BranchParameters(0, 0, 0.6, 0.4)


def _make_detector(
    rate: Fraction, first_rows: Sequence[int], second_rows: Sequence[int], precise: bool = False
) -> Detector:
    first, second, threshold = _PARAMETERS_BY_DWELL[rate.denominator]
    # A formant in the opposite direction passes row 0 first, which vetoes the other branches.
    # One that is too slow enters a row that it should skip, which vetoes the branch of row 0.
    skipped = range(1, min(second_rows))
    delayed = Branch(first, first_rows, (0,)), Branch(second, second_rows, (0,))
    return Detector(rate, precise, (*delayed, Branch(_IMMEDIATE, (0,), skipped)), threshold)


_RISING = (
    _make_detector(Fraction(1, 3), (2,), (1,)),
    _make_detector(Fraction(1, 2), (2,), (1,)),
    _make_detector(Fraction(1), (2, 3), (1,)),
    _make_detector(Fraction(2), range(3, 8), range(2, 4)),
    _make_detector(Fraction(4), range(5, 14), range(3, 7)),
    _make_detector(Fraction(8), range(10, 26), range(6, 13)),
    *(_make_detector(Fraction(step), (2 * step,), (step,), precise=True) for step in (2, 4, 8)),
)
_FALLING = [detector._replace(rate=-detector.rate) for detector in _RISING]
_INTEGRATOR = BranchParameters(0.02, 0.2, 0.02, 0.1)  # reaches the threshold in the fourth slice
_STEADY_BRANCHES = Branch(_IMMEDIATE, ()), Branch(_INTEGRATOR, (0,)), Branch(_IMMEDIATE, (0,))
_STEADY = Detector(Fraction(0), False, _STEADY_BRANCHES, threshold=0.91)
DETECTORS = tuple(sorted([*_RISING, _STEADY, *_FALLING], key=attrgetter("precise", "rate")))
