"""Standard output and standard error, either of which may lose its reader."""

import os
import sys
from typing import TextIO


def report(message: str) -> None:
    """To standard error, so that standard output is only the table."""
    try:
        print(message, file=sys.stderr)
    except BrokenPipeError:  # as into `head`, which is no reason to lose the results
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Python would try to write it again on exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
