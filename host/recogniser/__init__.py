"""A recogniser of isolated words or of phones, whose acoustic model is a map on the rack."""

from typing import TYPE_CHECKING, Any

from .answers import Answer, ScoredSegment

if TYPE_CHECKING:
    from .estimator import Recogniser

__all__ = ["Answer", "Recogniser", "ScoredSegment"]


def __getattr__(name: str) -> Any:
    # The estimator imports compiled kernels, which the command line's help does not need.
    if name != "Recogniser":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .estimator import Recogniser

    return Recogniser
