"""Memory for blocks: aligned, and used again by the next call.

The system zeroes and maps fresh memory page by page, which can take as long as the filter. So the
last few blocks are remembered, and one that nothing refers to any more is lent again.

No code runs when a block dies, because Python drops a Ctrl-C that arrives in a finaliser. And there
is no lock, which a fork could inherit held: a thread claims a block by popping it from a dict.
"""

import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from . import machine
from .arrays import Array
from .machine import LINE

REMEMBERED = 5  # three tiles, a result, and the result that it replaces
SMALLEST = 1 << 18  # bytes: below this, malloc keeps memory itself
LARGEST_SHARE = 1 / 32  # of the machine's memory, for one block


class _Loan:
    """The base of every view of a block, so it dies only when nothing can reach that memory."""

    def __init__(self, raw: Array) -> None:
        self._raw, self.__array_interface__ = raw, raw.__array_interface__


class Pool:
    """The process has one, which lasts as long as an engine holds it."""

    def __init__(self) -> None:
        self.recent: dict[weakref.ref[_Loan], Array] = {}  # oldest first

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Aligned to a cache line, so that a row of 64 bytes is one line and not two."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        raw = aligned(size) if size < SMALLEST else self._lend(size)
        return raw.view(dtype).reshape(shape)

    def _lend(self, size: int) -> Array:
        raw = self._reuse(size)
        if raw is None:
            raw = aligned(size)
        loan = _Loan(raw)
        if size <= LARGEST_SHARE * machine.likely_memory():
            self.recent[weakref.ref(loan)] = raw
            for old in list(self.recent)[:-REMEMBERED]:
                self.recent.pop(old, None)
        return np.asarray(loan)

    def _reuse(self, size: int) -> Array:
        """An idle block of this size. If there is none, the others go, so as not to add to it."""
        idle = [(loan, raw) for loan, raw in self.recent.copy().items() if loan() is None]
        for loan, raw in idle:
            if raw.size == size and self.recent.pop(loan, None) is not None:
                return raw
        for loan, _ in idle:
            self.recent.pop(loan, None)
        return None


_shared: Callable[[], Pool | None] = lambda: None  # noqa: E731


def shared() -> Pool:
    global _shared
    pool = _shared() or Pool()
    _shared = weakref.ref(pool)
    return pool


def release_memory() -> None:
    """Free the large blocks that the CPU kernels keep for the next call. Results stay valid.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.release_memory()
    """
    shared().recent.clear()


def aligned(size: int) -> Array:
    """So many uninitialised bytes, from the start of a cache line."""
    raw = np.empty(size + LINE, np.uint8)
    skip = -raw.ctypes.data % LINE
    return raw[skip : skip + size]
