"""A thread pool of our own.

Numba's `parallel=True` kills forked children or aborts on concurrent calls, depending on its
threading layer. Kernels that release the GIL, on plain threads, survive both.

Ctrl-C can raise anywhere in the calling thread. So that thread uses only queues and locks that are
written in C: `Future`, `Condition` and `Thread.start` can all be left holding a lock.
"""

import _imp
import functools
import importlib
import itertools
import os
import sys
import threading
import time
from _thread import start_new_thread
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from .._errors import integer
from .machine import allowed_cpus

T = TypeVar("T")
Action = Callable[[], object]

CHUNK_BYTES = 1 << 21  # of a task: enough to repay handing it to another thread

# A fork waits for both, so that no child inherits Python's or Numba's locks held. They are apart so
# that a call whose kernels are ready never waits for another thread's compiling.
_IMPORTING = threading.RLock()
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
        None restores the default: ``GRAPHSPEC_NUM_THREADS`` or else ``OMP_NUM_THREADS`` if set, and
        otherwise every CPU that the process is allowed.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.set_num_threads(1)
    >>> gs.get_num_threads()
    1
    >>> gs.set_num_threads(None)
    """
    global _limit
    _limit = None if n is None else integer("the number of threads", n, 1)


def get_num_threads() -> int:
    """The number of threads that the CPU kernels use.

    Returns
    -------
    int
        What `set_num_threads` was given, or else its default.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.get_num_threads() >= 1
    True
    """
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


def together(work: Action, abandon: Action, threads: int) -> None:
    """Run `work` on this thread and on up to `threads - 1` others.

    `work` draws from a shared queue and must be able to finish it alone, because the pool may be
    busy with other callers. It must refer to every block that it uses, so that they outlive it
    whatever becomes of the caller. `abandon` empties the queue, after an error or Ctrl-C.
    """
    if threads == 1:
        work()
    else:
        _Job(work, abandon, _pool.hire(threads - 1)).lead(work, _pool.offers.put)


def uninterrupted(function: Callable[[], T]) -> T:
    """Call a function that Ctrl-C would leave broken. An interrupt is raised once it has ended."""
    # Signal handlers run on the main thread alone, and no other thread runs during finalisation.
    if threading.get_ident() != threading.main_thread().ident or sys.is_finalizing():
        return function()
    _release_import_lock()
    results: SimpleQueue[T] = SimpleQueue()
    ended: SimpleQueue[None] = SimpleQueue()

    def work() -> None:
        results.put(function())
        ended.put(None)

    def start(offer: _Offer) -> None:
        try:
            start_new_thread(_Job.help, offer)
        except RuntimeError:  # the interpreter is exiting, or can start no more threads
            _Job.help(*offer)

    _Job(work, lambda: ended.put(None), 1).lead(ended.get, start)
    return results.get()


def _release_import_lock() -> None:
    """An interrupted import can leave this thread holding Python's lock, and so block others."""
    with suppress(RuntimeError):  # it is not held, or not by this thread
        while True:
            _imp.release_lock()


def loading_kernels() -> AbstractContextManager[Any]:
    """The context in which to import a module of kernels. Put nothing but the import in it.

    Numba and our extensions of it are loaded first, out of Ctrl-C's reach. What is left only
    defines functions, so an import that is interrupted can be made again.
    """
    _load_numba()
    if _imp.lock_held():
        _release_import_lock()
    return _IMPORTING  # written in C, so no interrupt can come between taking it and the block


@functools.cache
def _load_numba() -> None:
    def load() -> None:
        for name in "jit", "intrinsics":  # by name, because they import this module
            importlib.import_module(f".cpu.{name}", __package__)

    with _IMPORTING:
        uninterrupted(load)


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


_Offer = tuple["_Job", int]  # a job, and a seat at it


class _Job:
    """Work with a seat for each helper: a lock that the helper holds while it takes part."""

    def __init__(self, work: Action, abandon: Action, helpers: int) -> None:
        self._actions = [(work, abandon)]
        self._seats = [threading.RLock() for _ in range(helpers)]
        self._errors: list[BaseException] = []

    @property
    def is_open(self) -> bool:
        return bool(self._actions)

    def lead(self, own_part: Action, send: Callable[[_Offer], None]) -> None:
        """Offer the seats, do the caller's part, and wait until no helper is left."""
        abandon = self._actions[0][1]
        try:
            for seat in range(len(self._seats)):
                send((self, seat))
            own_part()
            self._close()
            if self._errors:
                raise self._errors[0]
        except BaseException:
            while True:
                try:
                    abandon()
                    self._close()
                    break
                except KeyboardInterrupt:  # one exception is already on its way
                    pass
            self._errors.clear()  # their tracebacks hold blocks
            raise

    def _close(self) -> None:
        """Take every seat for good. They are re-entrant, so this can start over at any point."""
        self._actions.clear()  # the pool may hold a job for a while yet, but not its blocks
        for seat in self._seats:
            seat.acquire()

    def help(self, seat: int) -> None:
        if self._seats[seat].acquire(blocking=False):
            self._attempt()  # its variables die before the caller can go on
            self._seats[seat].release()

    def _attempt(self) -> None:
        for work, abandon in self._actions[:]:
            try:
                work()
            except BaseException as error:
                self._errors.append(error)
                abandon()


class _Pool:
    """Helpers that start when they are first needed, and do not hold up the interpreter's exit."""

    def __init__(self) -> None:
        self.offers: SimpleQueue[_Offer] = SimpleQueue()
        self._most, self._started = max(1, (os.cpu_count() or 1) - 1), 0
        self._numbers = itertools.count(1)
        self._jobs: dict[int, _Job] = {}  # each helper's latest

    def hire(self, helpers: int) -> int:
        """Start threads until so many are free, if there is room. Gives how many to ask."""
        if helpers and self._started < self._most:
            busy = sum(job.is_open for job in self._jobs.copy().values())
            with suppress(RuntimeError):  # the interpreter is exiting, or can start no more threads
                while self._started < min(busy + helpers, self._most):
                    start_new_thread(self._serve, ())
                    self._started += 1
        return min(helpers, self._started)

    def _serve(self) -> None:
        _this_thread.number = own = next(self._numbers)
        while own <= self._most:  # an interrupt can make `hire` start one too many
            self._jobs[own], seat = self.offers.get()
            self._jobs[own].help(seat)


def _restart_in_child() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_in_child)
    for _lock in COMPILING, _IMPORTING:  # a fork takes them in reverse
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )
