"""SYREN, Smythe's recogniser of syllables from formant transitions."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimator import Syren

__all__ = ["Syren"]


def __getattr__(name: str) -> Any:
    if name != "Syren":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .estimator import Syren  # lazy, so that the command line need not import scikit-learn

    return Syren
