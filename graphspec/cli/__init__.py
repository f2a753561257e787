"""The command line."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("graphspec", description="Spectral filtering on graphs.")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="denoise a signal on a generated graph")
    demo.add_argument("--plot", type=Path, default="graphspec-demo.png", metavar="FILE")
    demo.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(argv)
    try:
        from .demo import run

        run(arguments.plot, arguments.seed)
    except (ValueError, OSError) as error:
        print(f"graphspec: {error}", file=sys.stderr)
        return 1
    return 0
