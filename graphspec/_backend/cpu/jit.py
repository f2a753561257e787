"""Compiling with Numba: lazily, once, and cached on disk."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from ..threads import COMPILING

# Numba notices a change only in the file of the function that it compiles.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def vector(dtype: Any, writable: bool = False) -> Any:
    """The Numba type of a contiguous 1-D array."""
    return numba.types.Array(dtype, 1, "C", readonly=not writable)


def compile_kernel(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    *variant: Any,
    reorder_sums: bool = False,
) -> Any:
    """`function` compiled for one signature, releasing the GIL."""
    # Each variant gets a cache file of its own. Processes that add variants to a shared one at
    # the same time can leave its index pointing at the wrong code.
    function.__qualname__ = "_".join(map(str, (function.__name__, *variant, _SOURCES)))
    liberties = {"contract", "reassoc"} if reorder_sums else {"contract"}
    options = {"nogil": True, "fastmath": liberties, "error_model": "numpy"}
    with COMPILING:
        try:
            return numba.njit([arguments], cache=True, **options)(function)
        except (RuntimeError, OSError):  # nowhere to write the cache
            return numba.njit([arguments], **options)(function)


def kernel(*arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a function so that its first call compiles it."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = functools.cache(lambda: compile_kernel(function, arguments))
        return functools.wraps(function)(lambda *values: compiled()(*values))

    return decorate
