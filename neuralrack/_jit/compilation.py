"""The decorators that compile kernels, and the cache of compiled code."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Mapping
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn, cast

from numba import config, njit
from numba.core import caching, event
from numba.extending import overload

from ..errors import InputError

# Kernels allocate nothing, so reference counting is off. Its atomic operations would cost more
# than the search of a small map.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINE_OPTIONS = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_CACHE_PREFIX = "kernels-"


@cache
def _hash_directory(root: Path) -> bytes:
    """Hash the name and content of every file at any depth, except caches and hidden files."""
    paths = []
    for directory, subdirectories, names in root.walk():
        subdirectories[:] = [
            name for name in subdirectories if not name.startswith((".", "__pycache__"))
        ]
        paths += [directory / name for name in names if not name.startswith(".")]
    digest = hashlib.sha256()
    for path in sorted(paths):
        content = path.read_bytes()
        digest.update(f"{(path.relative_to(root).as_posix(), len(content))!a}".encode() + content)
    return digest.digest()


@cache
def _hash_reachable_sources(directory: Path) -> str:
    """Hash all that a kernel in `directory` can inline: this package and its own top-level one.

    They differ for `host/` in a checkout. Nothing here imports `host/`, so editing it recompiles
    only its own kernels.
    """
    packages = takewhile(lambda p: (p / "__init__.py").exists(), (directory, *directory.parents))
    roots = [_PACKAGE_DIRECTORY, *list(packages)[-1:]]
    return hashlib.sha256(b"".join(map(_hash_directory, roots))).hexdigest()[:16]


@cache
def _remove_stale_caches(current: Path) -> None:
    for directory in current.parent.glob(f"{_CACHE_PREFIX}*"):
        if directory != current:
            shutil.rmtree(directory, ignore_errors=True)


class _SourceKeyedLocator:
    """Gives each version of the sources its own cache directory.

    numba watches only the kernel's own file, and would run a stale callee from another.
    """

    def __init__(self, py_func: Callable[..., Any], py_file: str) -> None:
        super().__init__(py_func, py_file)  # type: ignore[call-arg]
        name = _CACHE_PREFIX + _hash_reachable_sources(Path(py_file).parent)
        self._versioned_path = Path(super().get_cache_path(), name)  # type: ignore[misc]
        _remove_stale_caches(self._versioned_path)

    def get_cache_path(self) -> str:
        return str(self._versioned_path)


class _UserProvidedLocator(_SourceKeyedLocator, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    pass


class _InTreeLocator(_SourceKeyedLocator, caching.InTreeCacheLocator):  # type: ignore[misc]
    pass


class _UserWideLocator(_SourceKeyedLocator, caching.UserWideCacheLocator):  # type: ignore[misc]
    pass


_LOCATORS = ",".join(
    f"{__name__}.{locator.__name__}"
    for locator in (_UserProvidedLocator, _InTreeLocator, _UserWideLocator)
)


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Logs that a kernel is being compiled. numba sends no event on a cache hit."""

    def on_start(self, compile_event: Any) -> None:
        if compile_event.data["dispatcher"].py_func.__module__.startswith("neuralrack."):
            logging.getLogger(__name__).info("compiling for this processor; later runs skip this")

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())


def _raise_jit_disabled(*arguments: Any, **keywords: Any) -> NoReturn:
    raise InputError(
        "NUMBA_DISABLE_JIT is set, but neuralrack's kernels use LLVM intrinsics and cannot run as "
        "plain Python; unset it"
    )


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    if config.DISABLE_JIT:
        return cast(Function, _raise_jit_disabled)
    # The setting behind NUMBA_CACHE_LOCATOR_CLASSES. It is restored for other users of numba.
    previous, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, _LOCATORS
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no directory is writable: compile in each process
        return cast(Function, njit(**_OPTIONS)(function))
    finally:
        config.CACHE_LOCATOR_CLASSES = previous


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return cast(Function, njit(**_INLINE_OPTIONS)(function))


def inline_by_class(implementations: Mapping[type, Callable[..., Any]]) -> Callable[..., Any]:
    """Like `inline`, for the function that the first argument's named-tuple class selects.

    The choice is made during compilation, so the other functions are not compiled.
    """

    def function(*arguments: Any) -> NoReturn:
        raise TypeError("this function exists only in compiled code")

    def select_implementation(*argument_types: Any) -> Callable[..., Any]:
        selected = implementations[argument_types[0].instance_class]
        return cast(Callable[..., Any], getattr(selected, "py_func", selected))

    overload(function, jit_options=_INLINE_OPTIONS, strict=False)(select_implementation)
    return function
