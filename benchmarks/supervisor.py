"""Running measurements in a child process, so that one that fails or hangs costs only itself."""

import multiprocessing
import os
import signal
import time
import traceback
from contextlib import suppress
from typing import NamedTuple

from .data import MissingData


class Unavailable(Exception):
    """This machine lacks what a cell needs."""


class Cell(NamedTuple):
    """A call of one of the bench's methods. It returns columns for a row of a table."""

    table: str
    row: dict
    method: str
    arguments: tuple = ()
    seconds: float = 45

    def __str__(self):
        names = [argument for argument in self.arguments if isinstance(argument, str)]
        words = self.table, *self.row.values(), self.method, *names
        return " / ".join(dict.fromkeys(map(str, words)))


def outcomes(make_bench, cells, seconds):
    """Each cell with its status and its columns, or else the reason that it has none.

    The child keeps one `make_bench()` for cell after cell, and is replaced only if it must be.
    """
    deadline, child = time.monotonic() + seconds, None
    try:
        for cell in cells:
            left = deadline - time.monotonic()
            if left <= 0:
                yield cell, "not started", "the time was up"
                continue
            child = child or _Child(make_bench)
            status, result, sound = child.run(cell, min(cell.seconds, left))
            if not sound:
                child = child.stop()
            yield cell, status, result
    finally:
        if child:
            child.stop()


class _Child:
    def __init__(self, make_bench):
        context = multiprocessing.get_context("spawn")  # a CUDA context does not survive a fork
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(make_bench, other_end))
        self.process.start()
        other_end.close()

    def run(self, cell, seconds):
        try:
            self.pipe.send(cell)
            if self.pipe.poll(seconds):
                return self.pipe.recv()
            return "too slow", f"stopped after {seconds:.0f} s", False
        except (EOFError, OSError):
            self.process.join(5)
            return "failed", f"the process died with status {self.process.exitcode}", False

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # with whatever it has started
        self.process.kill()
        self.process.join(5)


def _serve(make_bench, pipe):
    os.setpgid(0, 0)
    bench = make_bench()
    with suppress(EOFError):
        while cell := pipe.recv():
            try:
                outcome = "done", getattr(bench, cell.method)(*cell.arguments)
            except (Unavailable, MissingData) as error:
                outcome = "left out", str(error)
            except Exception as error:
                traceback.print_exc()
                outcome = "failed", f"{type(error).__name__}: {error}"[:200]
            pipe.send((*outcome, bench.recover()))
