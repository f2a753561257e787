"""From an adjacency to a result in one call, beside PyGSP; and cost an edge as graphs grow."""

import tracemalloc

import numpy as np
import pygsp

import graphspec as gs

from . import data
from .filters import DEGREE, GRAPHS, RESPONSE, signal
from .harness import best_times, print_table, require_agreement, save

SMALLER = {
    "Minnesota": lambda: data.stored("minnesota").astype(float),
    "kNN, 2,000": lambda: data.nearest_neighbours(2_000),
    "kNN, 5,000": lambda: data.nearest_neighbours(5_000),
    "Grid, 10,000": lambda: data.grid(100),
    "Power law, 20,000": lambda: data.power_law(20_000),
    "New York": lambda: data.roads("NY"),
}


def against_pygsp(A, kind):
    """Both build the Laplacian, bound it and apply degree 30, which is PyGSP's default."""
    x = signal(A.shape[0], 1, np.float64)
    g = gs.responses.heat(20 / gs.laplacian(A, kind).bounds[1])

    def theirs():
        graph = pygsp.graphs.Graph(A, lap_type=kind)
        graph.estimate_lmax()
        return pygsp.filters.Filter(graph, g).filter(x, order=DEGREE)

    def ours():
        return gs.apply_filter(g, gs.laplacian(A, kind), x, degree=DEGREE)

    require_agreement("PyGSP", theirs(), ours(), 1e-6)
    repeats = 30 if A.nnz < 500_000 else 2
    seconds = best_times({"graphspec": ours, "PyGSP": theirs}, repeats, pause=0.01)
    return seconds["graphspec"], seconds["PyGSP"]


def peak_bytes(run):
    gs.release_memory()  # blocks kept from an earlier call would go uncounted
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def for_each_edge(A):
    x, edges = signal(A.shape[0], 4, np.float64), A.nnz // 2
    H = gs.ChebyshevFilter(RESPONSE, gs.laplacian(A, "normalized"), degree=DEGREE)
    H @ x

    def one_shot():
        return gs.apply_filter(RESPONSE, gs.laplacian(A, "normalized"), x, degree=DEGREE)

    seconds = best_times({"prepared": lambda: H @ x, "one shot": one_shot}, 2)
    return {
        "nodes": A.shape[0],
        **{f"{name}, ns an edge": 1e9 * value / edges for name, value in seconds.items()},
        "one shot, bytes an edge": peak_bytes(one_shot) / edges,
        "prepared, blocks": peak_bytes(lambda: H @ x) / x.nbytes,
    }


def main():
    rows = []
    for name, make in (SMALLER | GRAPHS).items():
        try:
            A = make()
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
            continue
        rows.append({"graph": name})
        for kind in "combinatorial", "normalized":
            ours, theirs = against_pygsp(A, kind)
            rows[-1] |= {f"{kind}, ms": 1e3 * ours, f"{kind}, × PyGSP": theirs / ours}
    print_table(rows)

    growth = []
    for side in 317, 1000, 3163:
        A, order = data.grid(side), np.random.default_rng(0).permutation(side**2)
        growth.append({"grid": "in order"} | for_each_edge(A))
        growth.append({"grid": "shuffled"} | for_each_edge(A[order][:, order]))
    growth.sort(key=lambda row: row["grid"])
    print_table(growth)
    save("one_shot", {"against_pygsp": rows, "growth": growth})


if __name__ == "__main__":
    main()
