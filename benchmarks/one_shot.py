"""From an adjacency to a result in one call, beside PyGSP and SciPy; and the cost of an edge."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.neighbors import NearestNeighbors

import graphspec as gs

from . import data
from .filters import DEGREE, GRAPHS, RESPONSE, signal
from .harness import best_times, geometric_mean, peak_bytes, print_table, require_agreement, save

SUITE = {
    "kNN, 3,000": lambda: data.nearest_neighbours(3_000),
    "kNN, 30,000": lambda: data.nearest_neighbours(30_000),
    "kNN, 250,000": GRAPHS["kNN"],
    "New York": lambda: data.roads("NY"),
    "Florida": GRAPHS["Florida"],
    "3-D grid": lambda: data.cube(70),
    "Power law": GRAPHS["Power law"],
}
LOADING = "import numpy as np, scipy.sparse as sp; A = sp.load_npz({!r}); x = np.ones(A.shape[0])\n"
SCRIPTS = {
    "graphspec": """import graphspec as gs
y = gs.apply_filter(gs.responses.heat({t}), gs.laplacian(A, {kind!r}), x)""",
    "PyGSP": """import pygsp
graph = pygsp.graphs.Graph(A, lap_type={kind!r})
graph.estimate_lmax()
y = pygsp.filters.Filter(graph, lambda lam: np.exp(-{t} * lam)).filter(x, order={degree})""",
    "SciPy": """from scipy.special import ive
W, d = A, A.sum(axis=1)
if {kind!r} == "normalized":
    s = sp.diags_array(1 / np.sqrt(np.where(d > 0, d, 1)))
    W, d = s @ A @ s, 1.0 * (d > 0)
M = (sp.diags_array(d - d.max()) - W) * (2 / d.max())
c = 2 * ive(np.arange(200), {t} * d.max()) * (-1) ** np.arange(200)
older, newer = x, M @ x / 2
y = c[0] / 2 * older + c[1] * newer
for weight in c[2:][abs(c[2:]) > 1e-6]:
    older, newer = newer, M @ newer - older
    y += weight * newer""",
}


def against_peers(A, kind):
    """From the adjacency, in this process and in new ones. PyGSP is told the least degree."""
    x, L = signal(A.shape[0], 1, np.float64), gs.laplacian(A, kind)
    t = 40 / gs.lambda_max(L)
    degree = gs.ChebyshevFilter(gs.responses.heat(t), L).degree
    scripts = {who: code.format(t=t, kind=kind, degree=degree) for who, code in SCRIPTS.items()}
    names = {who: {"A": A, "x": x, "np": np, "sp": sp} for who in scripts}
    runs = {
        who: partial(exec, compile(code, who, "exec"), names[who]) for who, code in scripts.items()
    }
    warm = best_times(runs, 20 if A.nnz < 500_000 else 3, pause=0.01)
    for who in "PyGSP", "SciPy":
        require_agreement(who, names[who]["y"], names["graphspec"]["y"], 1e-3)
    with tempfile.TemporaryDirectory() as folder:
        sp.save_npz(path := f"{folder}/graph.npz", A, compressed=False)
        commands = {
            who: [sys.executable, "-c", LOADING.format(path) + code]
            for who, code in scripts.items()
        }
        new = best_times(
            {who: partial(subprocess.check_call, c) for who, c in commands.items()}, 3, 0
        )
    return {
        "milliseconds": 1e3 * warm["graphspec"],
        "× PyGSP": warm["PyGSP"] / warm["graphspec"],
        "× SciPy": warm["SciPy"] / warm["graphspec"],
        "new process, seconds": new["graphspec"],
        "new process, × PyGSP": new["PyGSP"] / new["graphspec"],
        "new process, × SciPy": new["SciPy"] / new["graphspec"],
    }


def beside_libraries():
    """A dense graph beside its bare products, exact neighbours, and a count matrix."""
    rng = np.random.default_rng(0)
    W, x, points = rng.random((3000, 3000)), rng.random((3000, 1000)), rng.normal(size=(50_000, 50))
    H = gs.ChebyshevFilter(RESPONSE, gs.laplacian(W + W.T, "normalized"), degree=10)
    cells = gs.prepare_filter(RESPONSE, gs.laplacian(data.nearest_neighbours(20_000), "normalized"))
    counts = sp.random_array((20_000, 2000), density=0.05, format="csc", rng=0)
    full, search = counts.toarray("C"), NearestNeighbors(n_neighbors=10, n_jobs=-1)
    jobs = {
        "Dense graph, beside BLAS": (lambda: H @ x, lambda: [W @ x for _ in range(10)]),
        "kNN, beside scikit-learn": (
            lambda: gs.graphs.knn(points),
            lambda: search.fit(points).kneighbors_graph(mode="distance"),
        ),
        "Count matrix, beside the same dense": (lambda: cells @ counts, lambda: cells @ full),
    }
    times = {name: best_times(dict(enumerate(pair)), 2) for name, pair in jobs.items()}
    return [
        {"job": name, "seconds": t[0], "the other": t[1], "×": t[1] / t[0]}
        for name, t in times.items()
    ]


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the growth with size")
    quick, rows, growth = parser.parse_args().quick, [], []
    for name, make in SUITE.items():
        try:
            kind = "normalized" if name == "Power law" else "combinatorial"
            rows.append({"graph": name} | against_peers(make(), kind))
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
    print_table(rows)
    for ratio in "× PyGSP", "× SciPy":
        print(f"{ratio}: geometric mean {geometric_mean(row[ratio] for row in rows):.2f}")
    print_table(others := beside_libraries())

    for side in () if quick else (317, 1000, 3163):
        A, order = data.grid(side), np.random.default_rng(0).permutation(side**2)
        growth.append({"grid": "in order"} | for_each_edge(A))
        growth.append({"grid": "shuffled"} | for_each_edge(A[order][:, order]))
    print_table(sorted(growth, key=lambda row: row["grid"]))
    save("one_shot", {"against_peers": rows, "others": others, "growth": growth})


if __name__ == "__main__":
    main()
