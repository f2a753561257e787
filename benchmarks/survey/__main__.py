"""Every public function, estimator and command, beside the few lines that would replace it.

The ratio is the peer's time over ours. Both sides start from the adjacency, unless a job says that
it is prepared.
"""

import argparse
import re
import sys
import zlib
from functools import cache, partial

from ..contests import race
from ..harness import print_table, save
from . import JOBS
from .names import NOT_TIMED
from .scene import Scene

SIZES = 30, 3000, 300_000
NOTICEABLE, POOR = 10, 0.5  # a row is marked if it takes more milliseconds, at a lower ratio


def family_of(job, seed):
    """Three seeds in a row give a job every family."""
    return job.families[(zlib.crc32(job.title.encode()) + seed) % len(job.families)]


def measure(jobs, n, seed, budget):
    scene = cache(partial(Scene, n=n, seed=seed))
    for job in jobs:
        if n <= job.most_nodes:
            family = family_of(job, seed)
            times = race(job.make(scene(family)), budget)
            shown = (f"{name} {value:.3g}" for name, value in times.items() if name != "peer")
            print(f"{job.title}, {family} of {n:,}:", ", ".join(shown), file=sys.stderr)
            yield {"job": job.title, "graph": family, "nodes": n, **times}


def is_poor(row):
    return row["graphspec (ms)"] > NOTICEABLE and row["ratio"] < POOR


def report(jobs, rows):
    compared = sorted((row for row in rows if "ratio" in row), key=lambda row: row["ratio"])
    print_table([row | {"": "POOR" if is_poor(row) else ""} for row in compared])
    poor = sum(map(is_poor, compared))
    print(f"{poor} of {len(compared)} rows take over {NOTICEABLE} ms at a ratio under {POOR}.")

    reasons = {job.title: job.no_peer for job in jobs}
    print_table([row | {"no peer": reasons[row["job"]]} for row in rows if "ratio" not in row])
    for job in jobs:
        if job.most_nodes < max(SIZES):
            print(f"Timed up to {job.most_nodes:,} nodes, since more take minutes: {job.title}.")
    for reason, names in NOT_TIMED.items():
        print(f"Not timed, since {reason}: {', '.join(names)}.")


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the jobs whose titles match")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="numbers of nodes")
    parser.add_argument("--seed", type=int, default=0, help="of the graphs, and of their families")
    parser.add_argument("--budget", type=float, default=0.1, help="seconds of timing for each row")
    options = parser.parse_args(arguments)
    jobs = [job for job in JOBS if re.search(options.only, job.title)]
    rows = [row for n in options.sizes for row in measure(jobs, n, options.seed, options.budget)]
    report(jobs, rows)
    save("survey", {"seed": options.seed, "rows": rows})


if __name__ == "__main__":
    main()
