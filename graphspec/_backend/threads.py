"""A thread pool of our own.

Numba's `parallel=True` kills forked children or aborts on concurrent calls, depending on its
threading layer. Kernels that release the GIL, on plain threads, survive both.
"""

import itertools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .._errors import integer
from .machine import allowed_cpus

CHUNK_BYTES = 1 << 21

# Held while Numba is imported or compiles, so that no fork inherits its locks held.
COMPILING = threading.RLock()

give_way: Callable[[], None] = getattr(os, "sched_yield", lambda: time.sleep(0))

_limit: int | None = None
_sharers = 1
_this_thread = threading.local()


def set_num_threads(n: int | None) -> None:
    """Use at most `n` threads in the CPU kernels. Results do not depend on the count.

    Parameters
    ----------
    n : int or None
        None restores the default: ``GRAPHSPEC_NUM_THREADS`` or else ``OMP_NUM_THREADS`` if set,
        and otherwise every CPU that the process is allowed.
    """
    global _limit
    _limit = None if n is None else integer("the number of threads", n, 1)


def get_num_threads() -> int:
    """The number of threads that the CPU kernels use. See `set_num_threads`."""
    cpus = allowed_cpus()
    return min(_limit or _limit_from_environment() or max(1, cpus // _sharers), cpus)


def share_cpus(processes: int) -> None:
    """Note that so many processes of one job run on this one's CPUs."""
    global _sharers
    _sharers = max(_sharers, processes)


def _limit_from_environment() -> int:
    if ours := os.environ.get("GRAPHSPEC_NUM_THREADS", "").strip():
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"GRAPHSPEC_NUM_THREADS must be a positive integer, not {ours!r}")
        return int(ours)
    shared = os.environ.get("OMP_NUM_THREADS", "")
    return int(shared) if shared.isdecimal() else 0


def number() -> int:
    """From 1 for the pool's threads, and 0 for any other."""
    return getattr(_this_thread, "number", 0)


def together(work: Callable[[], None], abandon: Callable[[], None], threads: int) -> None:
    """Run `work` on this thread and on `threads - 1` others.

    `work` draws from a shared queue and must be able to finish it alone, because the pool may be
    busy with other callers. `abandon` empties that queue, after an error or Ctrl-C.
    """
    helpers, shared = [], [work]
    try:
        for _ in range(threads - 1):
            try:
                helpers.append(_pool.submit(lambda: shared[0]()))
            except RuntimeError:  # the interpreter is exiting, or can start no more threads
                break
        work()
    except BaseException:
        abandon()
        raise
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        shared.clear()  # the pool may hold a job for a while yet, but must not hold its blocks


def for_chunks(function: Callable[[int, int], None], count: int, item_bytes: int) -> None:
    """Call `function(start, stop)` on ranges that cover `count` items, in parallel."""
    size = max(1, CHUNK_BYTES // item_bytes)
    if count <= size:
        return function(0, count)
    starts = list(range(0, count, size))[::-1]

    def work() -> None:
        while True:
            try:
                start = starts.pop()
            except IndexError:
                return
            function(start, min(count, start + size))

    together(work, starts.clear, min(len(starts), get_num_threads()))


def _new_pool() -> ThreadPoolExecutor:
    numbers = itertools.count(1)

    def start() -> None:
        _this_thread.number = next(numbers)

    return ThreadPoolExecutor(max(1, (os.cpu_count() or 1) - 1), "graphspec", start)


def _restart_in_child() -> None:
    global _pool
    _pool = _new_pool()
    COMPILING.release()


_pool = _new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=COMPILING.acquire,
        after_in_parent=COMPILING.release,
        after_in_child=_restart_in_child,
    )
