"""What a second thread gains, what a bank costs, and the first call in a new process."""

import os
import subprocess
import sys
import tempfile

import numpy as np

import graphspec as gs

from . import data
from .filters import DEGREE, GRAPHS, RESPONSE, signal
from .harness import best_times, print_table, save

FIRST_CALL = """
import time, numpy as np, graphspec as gs
A, x, times = gs.graphs.grid(1000, 1000), np.ones((10**6, 16), np.float32), []
for _ in range(2):
    start = time.perf_counter()
    gs.apply_filter(gs.responses.heat(10), gs.laplacian(A, "normalized"), x)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
"""


def on_threads(count, H, x):
    gs.set_num_threads(count)
    H @ x
    gs.set_num_threads(None)


def measure(name, A):
    L, rows = gs.laplacian(A, "normalized"), {}
    H, x = gs.ChebyshevFilter(RESPONSE, L, degree=DEGREE), signal(A.shape[0], 64, np.float32)
    seconds = best_times({k: lambda k=k: on_threads(k, H, x) for k in (1, 2)}, 3, 0)
    rows[f"{name}, 64 × float32: one thread's time over two threads'"] = seconds[1] / seconds[2]
    if name == "kNN":
        bank = [gs.responses.heat(t) for t in np.geomspace(0.1, 10, 32)]
        W, x = gs.ChebyshevFilter(bank, L, degree=DEGREE), signal(A.shape[0], 8, np.float64)
        seconds = best_times({"one": lambda: H @ x, "bank": lambda: W @ x}, 5, 0)
        rows["kNN, 8 × float64: a bank of 32 over one filter"] = seconds["bank"] / seconds["one"]
    return rows


def first_calls():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        extra = [
            float(subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment))
            for _ in range(3)
        ]
    return {
        "Extra seconds for the first filter, cold disk cache": extra[0],
        "Extra seconds for the first filter, warm disk cache": min(extra[1:]),
    }


if __name__ == "__main__":
    results = {}
    for name, make in GRAPHS.items():
        try:
            results |= measure(name, make())
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
    results |= first_calls()
    print_table([{"measure": name, "value": value} for name, value in results.items()])
    save("scaling", results)
