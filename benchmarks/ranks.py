"""Florida at 16 columns on one and two ranks of one thread, and halo sizes for many parts."""

import json
import os
import subprocess
import sys
import sysconfig
import time
import tracemalloc
from pathlib import Path

import numpy as np

import graphspec as gs
from graphspec._operators.partition import partition

from . import data
from .filters import DEGREE, GRAPHS, RESPONSE, signal
from .harness import LOOPBACK, best_times, print_table, save


def on_each_rank():
    from mpi4py import MPI

    from graphspec.distributed import distribute

    comm = MPI.COMM_WORLD
    small = distribute(gs.laplacian(data.grid(300)))
    gs.apply_filter(RESPONSE, small, signal(len(small.nodes), 16, float))  # loads the kernels
    L = gs.laplacian(data.roads("FLA"), "normalized") if comm.rank == 0 else None
    tracemalloc.start()
    Ld = distribute(L, comm)
    H, x = gs.ChebyshevFilter(RESPONSE, Ld, degree=DEGREE), signal(len(Ld.nodes), 16, np.float64)
    H @ x
    tracemalloc.reset_peak()
    H @ x
    peak, times = tracemalloc.get_traced_memory()[1], []
    tracemalloc.stop()
    for _ in range(6):
        comm.Barrier()
        start = time.perf_counter()
        H @ x
        times.append(comm.allreduce(time.perf_counter() - start, MPI.MAX))
    row = {
        "ranks": comm.size,
        "ms": 1e3 * min(times),
        "MB a rank": comm.allreduce(peak, MPI.MAX) / 1e6,
    }
    if comm.size == 1:
        serial = gs.ChebyshevFilter(RESPONSE, L, degree=DEGREE)
        row["serial, ms"] = 1e3 * best_times({"": lambda: serial @ x}, 5)[""]
    if comm.rank == 0:
        print(json.dumps(row))


def halos(A):
    """The largest halo of any part, in nodes."""
    edges, row = A.tocoo(), {"nodes": A.shape[0]}
    owners = partition(A, 256)
    for parts in 2, 4, 16, 64, 256:
        coarse = owners // (256 // parts)  # the halving is recursive
        crossing = coarse[edges.row] != coarse[edges.col]
        needed = np.unique(coarse[edges.row[crossing]] * A.shape[0] + edges.col[crossing])
        row[f"{parts} parts"] = int(np.bincount(needed // A.shape[0]).max())
    return row


def main():
    launcher, rows = Path(sysconfig.get_path("scripts"), "mpiexec"), []
    environment = os.environ | LOOPBACK | {"GRAPHSPEC_NUM_THREADS": "1"}
    for ranks in "1", "2":
        command = [
            launcher,
            "-n",
            ranks,
            sys.executable,
            "-m",
            "mpi4py",
            "-m",
            __spec__.name,
            "rank",
        ]
        rows.append(json.loads(subprocess.check_output(command, env=environment, timeout=600)))
    print_table(rows)
    sizes = [{"graph": name} | halos(make()) for name, make in GRAPHS.items()]
    print_table(sizes)
    save("ranks", {"times": rows, "halos": sizes})


if __name__ == "__main__":
    on_each_rank() if sys.argv[1:] == ["rank"] else main()
