"""Florida at 16 columns on one and two ranks of one thread, and the messages of up to 16."""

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

from . import data
from .filters import DEGREE, RESPONSE, signal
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
        row["serial, ms"] = 1e3 * best_times({"": lambda: serial @ x}, 8, pause=0)[""]
    if comm.rank == 0:
        print(json.dumps(row))


def count_messages():
    """One filter's sends on the busiest rank, beside what the manual's model gives."""
    from mpi4py import MPI

    from graphspec._backend.mpi.halo import Halo
    from graphspec.distributed import distribute

    comm, start, rows = MPI.COMM_WORLD, Halo.start, []
    for name in "New York", "Power law":
        make = {"New York": lambda: data.roads("NY"), "Power law": lambda: data.power_law(20_000)}[
            name
        ]
        Ld = distribute(gs.laplacian(make(), "normalized") if comm.rank == 0 else None)
        H, x = gs.ChebyshevFilter(RESPONSE, Ld, degree=DEGREE), np.ones((len(Ld.nodes), 4))
        H @ x
        counted = np.zeros(2, int)

        def counting(halo, outgoing, counted=counted):
            counted += len(halo._outgoing), outgoing.nbytes
            return start(halo, outgoing)

        Halo.start = counting
        H @ x
        Halo.start, deep = start, Ld.matrix._overlap
        halo, depth = (deep.halo, deep.depth) if deep else (Ld.matrix.halo, 1)
        rounds = -(-DEGREE // depth)
        blocks = 2 * rounds - 1 if deep else DEGREE
        if counted.tolist() != [rounds * len(halo._outgoing), blocks * len(halo.sent) * 4 * 8]:
            raise AssertionError(f"the model is wrong on rank {comm.rank}")
        sizes = [len(halo._outgoing), len(halo.sent), *counted.tolist()]
        busiest = max(comm.allgather(sizes), key=lambda found: found[-1])
        row = dict(zip(["neighbours", "rows sent", "messages", "bytes"], busiest))
        rows.append({"graph": name, "ranks": comm.size, "depth": depth} | row)
    if comm.rank == 0:
        print(json.dumps(rows))


def launch(ranks, job):
    launcher = Path(sysconfig.get_path("scripts"), "mpiexec")
    command = [launcher, "-n", str(ranks), sys.executable, "-m", "mpi4py", "-m", __spec__.name, job]
    environment = os.environ | LOOPBACK | {"GRAPHSPEC_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=environment, timeout=600))


def main():
    print_table(times := [launch(ranks, "on_each_rank") for ranks in (1, 2)])
    counts = [row for ranks in (2, 4, 8, 16) for row in launch(ranks, "count_messages")]
    print_table(sorted(counts, key=lambda row: row["graph"]))
    save("ranks", {"times": times, "messages": counts})


if __name__ == "__main__":
    globals()[sys.argv[1]]() if sys.argv[1:] else main()
