"""A progress bar and notices for long runs, shown only to a person."""

import functools
import sys
import time
from typing import Self

QUIET_SECONDS, REDRAW_SECONDS, WIDTH = 1.0, 0.1, 24
_showing: list["Progress"] = []


def _is_watched() -> bool:
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


@functools.cache
def say_once(notice: str) -> None:
    """On standard error in a terminal or a notebook, on a line of its own."""
    if _is_watched():
        print("\n" + notice if _showing else notice, file=sys.stderr, flush=True)


class Progress:
    """Draws on standard error in a terminal or a notebook, and erases itself at the end.

    While one is on the screen, those inside it stay silent.
    """

    def __init__(self, title: str, enabled: bool = True) -> None:
        self._title, self._enabled = title, enabled and _is_watched()
        self._due, self._drawn = time.monotonic() + QUIET_SECONDS, 0

    def show(self, fraction: float, detail: str = "") -> None:
        if self._enabled and time.monotonic() >= self._due and _showing in ([], [self]):
            _showing[:] = [self]
            bar = "#" * round(WIDTH * min(max(fraction, 0), 1))
            line = f"{self._title} [{bar:-<{WIDTH}}] {detail}".ljust(self._drawn)
            print("\r" + line, end="", file=sys.stderr, flush=True)
            self._due, self._drawn = time.monotonic() + REDRAW_SECONDS, len(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            _showing.clear()
            print("\r" + " " * self._drawn + "\r", end="", file=sys.stderr, flush=True)
