"""Timing, and reporting what was timed."""

import json
import os
import platform
import time
import tracemalloc
from pathlib import Path

import numpy as np

import graphspec as gs
from graphspec._files import atomic_writer

# Keeps MPICH on this machine's loopback and shared memory.
LOOPBACK = {"HYDRA_IFACE": "lo", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "UCX_TLS": "self,sm"}


def best_times(candidates, repeats, pause=0.25):
    """Each candidate's best time in seconds, over interleaved runs."""
    best = dict.fromkeys(candidates, np.inf)
    for _ in range(repeats):
        for name, run in candidates.items():
            time.sleep(pause)  # lets the last candidate's threads stop spinning
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def peak_bytes(run):
    gs.release_memory()  # blocks kept from an earlier call would go uncounted
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def require_agreement(name, result, expected, tol):
    error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
    if not error <= tol:
        raise AssertionError(f"{name} differs by {error:.1e}, so its time means nothing")


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def print_table(rows):
    """Print dictionaries as a Markdown table."""
    if not rows:
        return
    columns = list(dict.fromkeys(key for row in rows for key in row))
    print("\n| " + " | ".join(columns) + " |\n|" + "---|" * len(columns))
    for row in rows:
        print("| " + " | ".join(_cell(row.get(key, "")) for key in columns) + " |")
    print(flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def output_folder():
    """The folder `OUT`, by default `results`."""
    folder = Path(os.environ.get("OUT", "results"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def save(name, results):
    """Write results as JSON, whole or not at all."""
    host = {"platform": platform.platform(), "threads": gs.get_num_threads()}
    with atomic_writer(output_folder() / f"{name}.json") as file:
        file.write(json.dumps({"host": host, **results}, indent=1).encode())
