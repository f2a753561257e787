"""Compiling with Numba: lazily, once, and cached on disk."""

import functools
import gc
from collections.abc import Callable
from typing import Any

import numba

from ..threads import COMPILING, uninterrupted
from .disk_cache import compile_cached

# For a kernel's helpers. They allocate nothing, so their arrays need no counts of references.
inlined = numba.njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, _nrt=False)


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
    function.__qualname__ = "_".join(map(str, (function.__name__, *variant)))
    liberties = {"contract", "reassoc"} if reorder_sums else {"contract"}
    options = {"nogil": True, "fastmath": liberties, "error_model": "numpy"}
    with COMPILING:
        return uninterrupted(lambda: _compile(function, arguments, options))


def _compile(function: Callable[..., Any], arguments: tuple[Any, ...], options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        return function
    try:
        compiled = compile_cached(function, arguments, options)
    except Exception:
        # There is nowhere to write, or Numba's private classes have changed. A fault of the
        # kernel's own is raised again here.
        compiled = numba.njit([arguments], **options)(function)
    if compiled.stats.cache_misses:
        gc.collect()  # LLVM's objects take a lock as they die, so not where Ctrl-C can reach them
    return compiled


def kernel(*arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a function so that its first call compiles it."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = functools.cache(lambda: compile_kernel(function, arguments))
        return functools.wraps(function)(lambda *values: compiled()(*values))

    return decorate
