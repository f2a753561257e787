"""Runs the random calls of a range of seeds, and exits with an error if any result is wrong."""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from .verdicts import SLOW, VERDICTS
from .workers import Worker


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.campaign", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds")
    parser.add_argument("--processes", type=int, default=min(4, os.cpu_count() or 1))
    parser.add_argument("--limit", type=float, default=2 * SLOW, help="seconds for each call")
    options = parser.parse_args(arguments)
    if options.first < 0 or options.count < 1 or options.processes < 1 or options.limit < SLOW:
        parser.error(
            f"it needs a seed from 0, a count and processes from 1, and a limit from {SLOW}"
        )

    seeds, counts, worker = range(options.first, options.first + options.count), Counter(), Worker()
    with ThreadPoolExecutor(options.processes) as pool:
        results = pool.map(lambda seed: worker.run(seed, options.limit), seeds)
        for seed, (text, outcome) in zip(seeds, results):
            counts[outcome.verdict] += 1
            if outcome.verdict != "right":
                print(f"make campaign FIRST={seed} COUNT=1  # {outcome.verdict}")
                print(f"    {text}\n    {outcome.seconds:.1f} s. {outcome.reason}", flush=True)
    print(", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS))
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
