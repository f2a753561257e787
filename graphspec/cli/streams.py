"""Standard output and standard error, either of which may lose its reader."""

import io
import os
import sys
from typing import Any, TextIO


class Forgiving:
    """A stream that drops its text once nothing reads it, as after `head`.

    The command then goes on, and writes its files. A stream that was never open is None.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except BrokenPipeError:
            discard(self._stream)
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except BrokenPipeError:
            discard(self._stream)


def report(message: str) -> None:
    """To standard error, so that standard output is only the table."""
    print(message, file=sys.stderr)


def discard(stream: TextIO) -> None:
    """Send the rest of its text nowhere, or Python would try it again on exit, and complain."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
