"""The command line. Parsing imports nothing heavy, so that `--help` is quick."""

import importlib
import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout

from .arguments import parser
from .streams import Forgiving, discard, report

_MODULES = {"bench": "bench", "demo": "demo", "classify": "learning", "regress": "learning"}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids are any text, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    arguments = parser().parse_args(argv)
    with redirect_stdout(Forgiving(sys.stdout)), redirect_stderr(Forgiving(sys.stderr)):
        return _run(arguments)


def _run(arguments: Namespace) -> int:
    """It gives the exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say(f"warning: {message}")
            name = _MODULES.get(arguments.command, "commands")
            module = importlib.import_module(f".{name}", __name__)
            run = getattr(module, f"run_{arguments.command}")
            run(arguments)
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 130  # 128 + SIGINT
    except OSError as error:
        if error.errno and not error.filename:  # the readers and writers name every other file
            error.filename = "standard output"
            discard(sys.stdout)
        _say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except (ValueError, TypeError, LookupError, RuntimeError, ImportError, MemoryError) as error:
        _say(str(error) or type(error).__name__)
        return 1
    return 0


def _say(message: str) -> None:
    report(f"graphspec: {' '.join(message.splitlines())}")
