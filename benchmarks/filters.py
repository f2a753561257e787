"""The filter suite: a prepared degree-30 filter on four graphs and four blocks, beside peers."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

import graphspec as gs

from . import data
from .harness import best_times, geometric_mean, print_table, require_agreement, save
from .peers import PEERS

DEGREE, RESPONSE = 30, gs.responses.heat(10)
GRAPHS = {
    "Florida": lambda: data.roads("FLA"),
    "Grid": lambda: data.grid(1000),
    "kNN": lambda: data.nearest_neighbours(250_000),
    "Power law": lambda: data.power_law(250_000),
}
CUBE = {"3-D grid": lambda: data.cube(100)}  # reported beside the suite, and not in its mean
BLOCKS = [(1, np.float64), (16, np.float64), (16, np.float32), (64, np.float32)]


@numba.njit(nogil=True)
def _triad(a, b, c):
    for i in range(len(a)):
        a[i] = b[i] + 2 * c[i] - a[i]


def bandwidth():
    """Bytes a second of a threaded a = b + 2c − a, on arrays far larger than the cache."""
    threads = gs.get_num_threads()
    arrays = np.ones((3, threads, 40_000_000 // threads))
    with ThreadPoolExecutor(threads) as pool:
        seconds = best_times({"triad": lambda: list(pool.map(_triad, *arrays))}, 6)["triad"]
    return 4 * arrays[0].nbytes / seconds


def signal(n, columns, dtype):
    return np.random.default_rng(0).standard_normal((n, columns) if columns > 1 else n, dtype)


def measure(A, columns, dtype, peers, repeats, quick, bytes_per_second):
    x = signal(A.shape[0], columns, dtype)
    gs.apply_filter(RESPONSE, gs.laplacian(A, "normalized"), x, degree=DEGREE)  # loads the kernels
    start = time.perf_counter()
    L = gs.laplacian(A, "normalized")
    H = gs.ChebyshevFilter(RESPONSE, L, degree=DEGREE)
    prepared = time.perf_counter()
    expected = H @ x
    finished = time.perf_counter()

    runs, first = {"graphspec": lambda: H @ x}, {}
    for name in peers:
        try:
            runs[name] = PEERS[name](A, L, H, x)
        except ImportError as error:
            print(f"{name} is left out: {error}")
            continue
        began, result = time.perf_counter(), runs[name]()
        first[name] = time.perf_counter() - began
        require_agreement(
            name, np.asarray(result), expected, 1e-4 if dtype == np.float32 else 1e-10
        )
        del result
    # With --quick, a slow peer that cannot be the fastest is timed only once.
    limit = max(2.0, 1.5 * min(first.values(), default=0)) if quick else np.inf
    seconds = best_times({k: run for k, run in runs.items() if first.get(k, 0) < limit}, repeats)
    seconds = {k: min(seconds.get(k, np.inf), first.get(k, np.inf)) for k in runs}

    matrix_bytes = L.tocsr().nnz * (4 + x.itemsize) + 4 * len(x)
    floor = DEGREE * (matrix_bytes + 4 * x.nbytes) / bytes_per_second
    row = {name: 1e3 * value for name, value in seconds.items()}
    ours = seconds.pop("graphspec")
    if seconds:
        row["× fastest peer"] = min(seconds.values()) / ours
    if "PyGSP" in seconds:
        row["× PyGSP"] = seconds["PyGSP"] / ours
    row["of the floor"] = ours / floor
    return row | {"prepare": 1e3 * (prepared - start), "one shot": 1e3 * (finished - start)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS | CUBE, default=[*GRAPHS, *CUBE])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="time slow peers only once")
    arguments = parser.parse_args()

    bytes_per_second, rows = bandwidth(), []
    for name in arguments.graphs:
        try:
            A = (GRAPHS | CUBE)[name]()
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
            continue
        for columns, dtype in BLOCKS:
            cell = {"graph": name, "block": f"{columns} × {np.dtype(dtype)}"}
            rows.append(
                cell
                | measure(
                    A,
                    columns,
                    dtype,
                    arguments.peers,
                    arguments.repeats,
                    arguments.quick,
                    bytes_per_second,
                )
            )
    print(f"Milliseconds, on {gs.get_num_threads()} threads at {bytes_per_second / 1e9:.0f} GB/s:")
    print_table(rows)
    for ratio in "× fastest peer", "× PyGSP":
        if ratios := [row[ratio] for row in rows if ratio in row and row["graph"] in GRAPHS]:
            print(f"{ratio}: geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    save("filters", {"bandwidth": bytes_per_second, "rows": rows})


if __name__ == "__main__":
    main()
