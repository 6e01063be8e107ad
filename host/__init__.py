"""The microcomputer that drives the rack, and the programs that run on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .som.base import RangeWarning
    from .som.estimators import RackSOM, RackSOMClassifier

__all__ = ["RackSOM", "RackSOMClassifier", "RangeWarning"]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, and the command line does not need it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".som.base" if name == "RangeWarning" else ".som.estimators"
    return getattr(import_module(module, __name__), name)
