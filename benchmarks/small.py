"""Small graphs, many graphs and first calls, beside a few lines of NumPy, SciPy or pandas.

The ratio is the peer's time over ours. Operators are built within the time, unless the job is a
product or is prepared.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh
from sklearn import cluster, semi_supervised
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import graphspec as gs
import graphspec.sklearn
from graphspec import responses

from . import by_hand, data
from .contests import Contest, basis_error, compile_bytecode, race, share_that_differs
from .harness import print_table, save

HEAT = responses.heat(1)
TIMES = np.geomspace(0.01, 100, 16)
HEATS = [responses.heat(t) for t in TIMES]
MOLECULES = 500
PAUSE = 0.12  # seconds: BLAS's threads spin for a tenth of one, and slow whoever is timed next


def signal(n):
    return np.random.default_rng(1).standard_normal(n)


def graph_and_signal(n):
    return data.nearest_neighbours(n), signal(n)


@cache
def scratch():
    """A folder that is removed when the process ends."""
    return tempfile.TemporaryDirectory()


# One small graph


def product():
    A, x = graph_and_signal(300)
    L, S = gs.laplacian(A), by_hand.laplacian(A)
    return Contest(lambda: L @ x, {"SciPy": lambda: S @ x}, 1e-12)


def prepared_heat(n):
    A, x = graph_and_signal(n)
    L = gs.laplacian(A)
    H, top = gs.prepare_filter(HEAT, L), 1.001 * gs.lambda_max(L)
    M, coefficients = by_hand.doubled(by_hand.laplacian(A), top), by_hand.heat_coefficients(1, top)
    return Contest(lambda: H @ x, {"SciPy loop": lambda: by_hand.chebyshev_sum(M, coefficients, x)})


def prepared_solve():
    A, x = graph_and_signal(300)
    H = gs.prepare_filter(responses.power(-1, shift=0.01), gs.laplacian(A))
    factor = by_hand.factor(by_hand.laplacian(A) + 0.01 * by_hand.identity(A))
    return Contest(lambda: H @ x, {"splu": lambda: factor.solve(x)})


def tikhonov():
    A, x = graph_and_signal(300)

    def sparse():
        return by_hand.factor(by_hand.identity(A) + 100 * by_hand.laplacian(A)).solve(x)

    def dense():
        return np.linalg.solve(np.eye(300) + 100 * by_hand.dense_laplacian(A), x)

    return Contest(
        lambda: gs.apply_filter(responses.tikhonov(100), gs.laplacian(A), x),
        {"splu": sparse, "dense solve": dense},
        1e-4,  # the promise is relative to the signal, which is 50 times as long as the result
    )


def tiny_heat():
    A, x = gs.graphs.grid(2, 3), signal(6)
    return Contest(
        lambda: gs.apply_filter(HEAT, gs.laplacian(A), x),
        {"eigh": lambda: by_hand.filter_by_eigh([HEAT], by_hand.dense_laplacian(A), x)[0]},
    )


def meyer():
    A, x = graph_and_signal(300)
    bank = responses.meyer(6, gs.lambda_max(gs.laplacian(A)))
    return Contest(
        lambda: gs.apply_filter(bank, gs.laplacian(A), x),
        {"eigh": lambda: by_hand.filter_by_eigh(bank, by_hand.dense_laplacian(A), x)},
    )


# Many graphs. The peer is a loop of dense eigh.


@cache
def molecules():
    """The graphs and their signals."""
    rng = np.random.default_rng(0)
    graphs = data.molecules(MOLECULES, rng)
    return graphs, [rng.standard_normal(A.shape[0]) for A in graphs]


def each_eigh():
    for A in molecules()[0]:
        yield np.linalg.eigh(by_hand.dense_laplacian(A))


def each_filtered(g):
    pairs = zip(each_eigh(), molecules()[1])
    return [vectors @ (g(values) * (x @ vectors)) for (values, vectors), x in pairs]


def each_heat():
    return each_filtered(lambda values: np.exp(-values))


def each_solve():
    return each_filtered(lambda values: 1 / (values + 1))


def each_trace(solver):
    """A trace needs no vectors, so a user who knows `eigvalsh` can take half the time of `eigh`."""
    laplacians = map(by_hand.dense_laplacian, molecules()[0])
    if solver == "eigh":
        spectra = (np.linalg.eigh(L).eigenvalues for L in laplacians)
    else:
        spectra = map(np.linalg.eigvalsh, laplacians)
    return [np.exp(-np.outer(TIMES, values)).sum(axis=1) for values in spectra]


def in_a_loop(job):
    return lambda: [job(gs.laplacian(A), x) for A, x in zip(*molecules())]


def loop_of_heats():
    return Contest(in_a_loop(partial(gs.apply_filter, HEAT)), {"eigh": each_heat})


def loop_of_solves():
    return Contest(in_a_loop(partial(gs.solve, shift=1)), {"eigh": each_solve})


def loop_of_bases():
    return Contest(
        in_a_loop(lambda L, _: gs.eigenbasis(L, 5)),
        {"eigh": lambda: [(values[:5], vectors[:, :5]) for values, vectors in each_eigh()]},
        error=lambda ours, theirs: max(map(basis_error, ours, theirs)),
    )


def loop_of_traces(solver):
    ours = in_a_loop(lambda L, _: gs.trace(HEATS, L).estimate)
    return Contest(ours, {solver: partial(each_trace, solver)}, 0.01)


def as_one_graph(job):
    graphs, signals = molecules()
    A, x = sp.block_diag(graphs, format="csr"), np.concatenate(signals)
    return lambda: job(gs.laplacian(A), x)


def first_nodes():
    """Where each graph starts in the union, and then where the last one ends."""
    return np.cumsum([0, *(A.shape[0] for A in molecules()[0])])


def union_heat():
    ours = as_one_graph(partial(gs.apply_filter, HEAT))
    return Contest(ours, {"eigh": lambda: np.concatenate(each_heat())})


def union_solve():
    ours = as_one_graph(partial(gs.solve, shift=1))
    return Contest(ours, {"eigh": lambda: np.concatenate(each_solve())})


def union_basis():
    k, starts = MOLECULES + 16, first_nodes()

    def peer():
        pairs = list(each_eigh())
        values = np.concatenate([values for values, _ in pairs])
        lowest = np.argsort(values)[:k]
        owners = np.searchsorted(starts, lowest, "right") - 1
        vectors = np.zeros((starts[-1], k), order="F")
        for column, (index, owner) in enumerate(zip(lowest, owners)):
            start, end = starts[owner : owner + 2]
            vectors[start:end, column] = pairs[owner].eigenvectors[:, index - start]
        return values[lowest], vectors

    ours = as_one_graph(lambda L, _: gs.eigenbasis(L, k))
    return Contest(ours, {"eigh": peer}, error=basis_error)


def union_traces(solver):
    ours = as_one_graph(lambda L, _: gs.trace(HEATS, L).estimate)
    return Contest(ours, {solver: lambda: sum(each_trace(solver))}, 0.01)


def union_diagonals():
    starts = first_nodes()[:-1]

    def traces(L, _):
        return np.add.reduceat(gs.diagonal(HEATS, L).estimate, starts, axis=1)

    return Contest(as_one_graph(traces), {"eigh": lambda: np.transpose(each_trace("eigh"))}, 0.05)


# Builders, estimators and tables


def lambda_max():
    A, x = graph_and_signal(3000)

    def peer():
        return eigsh(by_hand.laplacian(A), 1, tol=1e-3, v0=x, return_eigenvectors=False)[0]

    return Contest(lambda: gs.lambda_max(gs.laplacian(A)), {"eigsh": peer}, 1e-3)


def clusters_basis():
    """Overlapping groups in many dimensions, as of single cells. Their graph has wide gaps."""
    points, _ = make_blobs(3000, 30, centers=8, cluster_std=8, random_state=0)
    A, x = gs.graphs.knn(points, k=15), signal(3000)

    def peer():
        values, vectors = eigsh(by_hand.normalized(A), 8, which="LA", tol=1e-8, v0=x)
        return 1 - values, vectors

    return Contest(
        lambda: gs.eigenbasis(gs.laplacian(A, "normalized"), 8), {"eigsh": peer}, error=basis_error
    )


def magnetic_heat(n):
    A, x = graph_and_signal(n)
    A.data *= np.random.default_rng(0).random(A.nnz) < 0.6  # most edges then have one direction
    A.eliminate_zeros()
    return Contest(
        lambda: gs.apply_filter(HEAT, gs.magnetic_laplacian(A), x),
        {"SciPy loop": lambda: by_hand.heat(by_hand.magnetic_laplacian(A), 1, x)},
        1e-4,
    )


def knn_in_space():
    points = np.random.default_rng(0).random((200_000, 3))
    return Contest(lambda: gs.graphs.knn(points), {"cKDTree": lambda: by_hand.knn(points)}, 1e-9)


def knn_in_ten_dimensions():
    points = np.random.default_rng(0).standard_normal((20_000, 10))
    padded = np.pad(points, ((0, 0), (0, 3)))
    peers = {"ours on 13 columns": lambda: gs.graphs.knn(padded)}
    return Contest(lambda: gs.graphs.knn(points), peers, 1e-9)


def label_spreading():
    points, labels = make_moons(2000, noise=0.1, random_state=0)
    labels[100:] = -1

    def fit(module):
        return module.LabelSpreading().fit(points, labels).transduction_

    peers = {"scikit-learn": partial(fit, semi_supervised)}
    return Contest(partial(fit, graphspec.sklearn), peers, 0.01, share_that_differs)


def spectral_clustering():
    centres = 6 * np.indices((2, 4)).reshape(2, -1).T
    points, _ = make_blobs(2000, centers=centres, random_state=0)

    def fit(module):
        return module.SpectralClustering(random_state=0).fit_predict(points)

    return Contest(
        partial(fit, graphspec.sklearn),
        {"scikit-learn": partial(fit, cluster)},
        0.01,
        lambda ours, theirs: 1 - adjusted_rand_score(ours, theirs),
    )


def read_table():
    rng = np.random.default_rng(0)
    ids = np.array([f"n{node}" for node in range(300_000)])
    path = Path(scratch().name, "table.csv")
    with path.open("w") as file:
        file.write("node,a,b,c,d,e,f,g,h\n")
        rows = zip(rng.permutation(ids), rng.standard_normal((len(ids), 8)).tolist())
        file.writelines(f"{name},{','.join(map(repr, row))}\n" for name, row in rows)

    def peer():
        return pd.read_csv(path, index_col=0, float_precision="round_trip").loc[ids].to_numpy()

    return Contest(lambda: gs.io.read_table(path, ids).values, {"pandas": peer}, 0)


# First calls, each in a new process with an empty cache of kernels

SCRIPT = """
import sys, numpy as np, scipy.sparse as sp
A = sp.load_npz(sys.argv[1])
x = np.cos(np.arange(A.shape[0]))
{}
sys.stdout.buffer.write(y.tobytes())
"""
OUR_SOLVE = "import graphspec as gs; y = gs.solve(gs.laplacian(A), x)"
OUR_BASIS = "import graphspec as gs; y = gs.eigenbasis(gs.laplacian(A), 10).values"
SCIPY_SOLVE = """from scipy.sparse.linalg import spsolve
degrees = A.sum(axis=1)
degrees[0] += 1  # which grounds that node
y = spsolve(sp.diags_array(degrees) - A, x - x.mean(), "MMD_AT_PLUS_A")
y -= y.mean()"""
SCIPY_BASIS = """from scipy.sparse.linalg import eigsh
y = np.sort(eigsh(sp.diags_array(A.sum(axis=1)) - A, 10, sigma=-0.001)[0])"""


def in_a_new_process(statements, graph_file):
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-c", SCRIPT.format(statements), graph_file]
        output = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": empty})
    return np.frombuffer(output)


def first_call(ours, theirs, *sides):
    compile_bytecode()
    path = Path(scratch().name, "grid.npz")
    sp.save_npz(path, gs.graphs.grid(*sides), compressed=False)
    run = partial(in_a_new_process, graph_file=path)
    return Contest(partial(run, ours), {"SciPy": partial(run, theirs)})


# The job, the least ratio that it should have if it has one, and what makes its contest.
SUITE = [
    ("L @ x, 300 nodes", 0.33, product),
    ("Prepared heat, 30 nodes", 2, partial(prepared_heat, 30)),
    ("Prepared heat, 300 nodes", 2, partial(prepared_heat, 300)),
    ("Prepared heat, 3,000 nodes", 2, partial(prepared_heat, 3000)),
    ("Prepared solve, 300 nodes", 0.5, prepared_solve),
    ("One tikhonov(100), 300 nodes", 0.5, tikhonov),
    ("One heat, 6 nodes", None, tiny_heat),
    ("meyer(6), 300 nodes", 0.7, meyer),
    ("Loop of 500: heat", 0.25, loop_of_heats),
    ("Loop of 500: shifted solve", 0.25, loop_of_solves),
    ("Loop of 500: eigenbasis of 5 pairs", 0.25, loop_of_bases),
    ("Loop of 500: 16 heat traces", 0.25, partial(loop_of_traces, "eigh")),
    ("Loop of 500: the same, beside values alone", None, partial(loop_of_traces, "eigvalsh")),
    ("Union of 500: heat", 1.5, union_heat),
    ("Union of 500: shifted solve", 1.5, union_solve),
    ("Union of 500: eigenbasis of its 500 zeros and the next 16 pairs", 1.5, union_basis),
    ("Union of 500: 16 heat traces, summed over the graphs", 1.5, partial(union_traces, "eigh")),
    ("Union of 500: the same, beside values alone", None, partial(union_traces, "eigvalsh")),
    ("Union of 500: each graph's 16 heat traces, by diagonal", None, union_diagonals),
    ("lambda_max, 3,000 nodes", 0.7, lambda_max),
    ("8 eigenpairs of clusters, 3,000 nodes", None, clusters_basis),
    ("Magnetic Laplacian and heat, 300 nodes", 0.5, partial(magnetic_heat, 300)),
    ("Magnetic Laplacian and heat, 300,000 nodes", 1.5, partial(magnetic_heat, 300_000)),
    ("Exact kNN, 200,000 × 3", 0.9, knn_in_space),
    ("Exact kNN, 20,000 × 10", 0.9, knn_in_ten_dimensions),
    ("LabelSpreading, 2,000 points", 1, label_spreading),
    ("SpectralClustering, 2,000 points", 1, spectral_clustering),
    ("read_table, 300,000 × 8", 0.33, read_table),
    ("New process: solve, 30 nodes", 0.5, partial(first_call, OUR_SOLVE, SCIPY_SOLVE, 5, 6)),
    (
        "New process: eigenbasis, 900 nodes",
        0.5,
        partial(first_call, OUR_BASIS, SCIPY_BASIS, 30, 30),
    ),
    (
        "New process: solve, 90,000 nodes",
        0.25,
        partial(first_call, OUR_SOLVE, SCIPY_SOLVE, 300, 300),
    ),
]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the jobs whose names match")
    parser.add_argument("--budget", type=float, default=2, help="seconds of timing for each job")
    options = parser.parse_args(arguments)
    rows = []
    for name, target, make in SUITE:
        if re.search(options.only, name, re.IGNORECASE):
            times = race(make(), options.budget, PAUSE)
            rows.append({"job": name, **times})
            if target:
                rows[-1] |= {"target": target, "met": "yes" if times["ratio"] >= target else "NO"}
            print(f"{name}: {times['ratio']:.3g}", file=sys.stderr)
    print_table(rows)
    verdicts = [row["met"] for row in rows if "met" in row]
    print(f"{verdicts.count('yes')} of {len(verdicts)} targets are met.")
    save("small", {"rows": rows})


if __name__ == "__main__":
    main()
