"""Compiling with Numba: lazily, once, and cached on disk."""

import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba

from ..threads import COMPILING, uninterrupted
from .disk_cache import compile_cached

# For a kernel's helpers. They allocate nothing, so their arrays need no counts of references.
inlined = numba.njit(
    forceinline=True,
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    _nrt=False,
)


def vector(dtype: Any, writable: bool = False) -> Any:
    """The Numba type of a contiguous 1-D array."""
    return numba.types.Array(dtype, 1, "C", readonly=not writable)


def compile_kernel(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    *variant: Any,
    reorder_sums: bool = False,
) -> Any:
    """`function` compiled for one signature, releasing the GIL.

    It must return no array. Numba runs Python to wrap one, and Ctrl-C there is a `SystemError`.
    """
    # Each variant gets a cache file of its own. Processes that add variants to a shared one at
    # the same time can leave its index pointing at the wrong code.
    function.__qualname__ = "_".join(map(str, (function.__name__, *variant)))
    liberties = {"contract", "reassoc"} if reorder_sums else {"contract"}
    options = {
        "nogil": True,
        "fastmath": liberties,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        # Only a kernel that makes arrays needs counts of references, which are slow to compile.
        "_nrt": "np" in function.__code__.co_names,
    }
    with COMPILING:
        return uninterrupted(lambda: _compile(function, arguments, options))


def _compile(function: Callable[..., Any], arguments: tuple[Any, ...], options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        return function
    with _collecting_afterwards():
        try:
            return compile_cached(function, arguments, options)
        except Exception:
            # There is nowhere to write, or Numba's private classes have changed. A fault of the
            # kernel's own is raised again here.
            return numba.njit([arguments], **options)(function)


@contextmanager
def _collecting_afterwards() -> Iterator[None]:
    """LLVM's objects take a lock as they die, so they must die where Ctrl-C cannot reach them.

    With no collection meanwhile they all stay young, and the old objects need not be searched.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()


def once(make: Callable[..., Any]) -> Callable[..., Any]:
    """Keep the kernel that a function makes for each variant. Threads that race compile it once."""
    made = functools.cache(make)

    def in_turn(*variant: Any) -> Any:
        with COMPILING:
            return made(*variant)

    return functools.cache(in_turn)


def kernel(*arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a function so that its first call compiles it."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = once(lambda: compile_kernel(function, arguments))
        return functools.wraps(function)(lambda *values: compiled()(*values))

    return decorate
