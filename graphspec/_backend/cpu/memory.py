"""Memory for blocks: aligned, and used again by the next call.

The system zeroes and maps fresh memory page by page, which can take as long as the filter. So the
last few blocks that were dropped stay here, until another size is wanted or an engine dies.
"""

import math
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from .. import machine
from ..seam import Array
from .panels import LINE

MOST_IDLE = 4  # what one filter needs
SMALLEST = 1 << 18  # bytes: below this, malloc keeps memory itself
LARGEST_SHARE = 1 / 32  # of the machine's memory, for one idle block

# One for the process, however many operators it has. No lock, which a fork could inherit held:
# each operation on a deque is atomic.
_idle: deque[Array] = deque(maxlen=MOST_IDLE)


class Allocator:
    def __init__(self) -> None:
        self._alive = weakref.finalize(self, _idle.clear)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Aligned to a cache line, so that a row of 64 bytes is one line and not two."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < SMALLEST:
            raw = _aligned(size)
        else:
            raw = np.asarray(_Loan(_reused_or_fresh(size), self._alive))
        return raw.view(dtype).reshape(shape)


class _Loan:
    """The base of every view of a block, so it dies only when nothing can reach that memory."""

    def __init__(self, raw: Array, lender: "weakref.finalize[Any, Any]") -> None:
        self.__array_interface__ = raw.__array_interface__
        if raw.size <= LARGEST_SHARE * machine.memory():
            weakref.finalize(self, _give_back, raw, lender).atexit = False
        self._raw = raw


def _give_back(raw: Array, lender: "weakref.finalize[Any, Any]") -> None:
    if lender.alive:
        _idle.append(raw)


def _reused_or_fresh(size: int) -> Array:
    with suppress(IndexError):  # another thread took the last one
        for _ in range(len(_idle)):
            if (raw := _idle.popleft()).size == size:
                return raw
            _idle.append(raw)
            del raw
    _idle.clear()  # first, so that idle blocks never raise a call's peak
    return _aligned(size)


def _aligned(size: int) -> Array:
    raw = np.empty(size + LINE, np.uint8)
    skip = -raw.ctypes.data % LINE
    return raw[skip : skip + size]
