"""Linear systems, exact numbers and PageRank, set-up included, beside CHOLMOD and the iterations.

CHOLMOD is only a peer. It needs Debian's libsuitesparse-dev and libopenblas-dev, and then
`pip install scikit-sparse==0.4.16`.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, eigsh
from sksparse.cholmod import cholesky

import graphspec as gs

from . import by_hand, data, stiff
from .harness import best_times, geometric_mean, print_table, require_agreement, save

SHIFT = 1e-6
AGREEMENT = 1e-3  # the iterations stop on their residuals, so their errors are far above 10⁻⁶
HEAT = 1e6


def by_cholmod(order, mode, K):
    return cholesky(sp.csc_matrix(K.T), ordering_method=order, mode=mode)


SOLVERS = stiff.SOLVERS | {
    "CHOLMOD, AMD": partial(by_cholmod, "amd", "supernodal"),
    "CHOLMOD, AMD, simplicial": partial(by_cholmod, "amd", "simplicial"),
    "CHOLMOD, METIS": partial(by_cholmod, "metis", "supernodal"),
}
FLAT = "CHOLMOD, AMD", "CHOLMOD, AMD, simplicial"
SOLID = "CHOLMOD, AMD", "CHOLMOD, METIS"


class Problem(NamedTuple):
    """Each side starts from the same input, and builds its own Laplacian."""

    operator: Callable
    shifted: Callable  # from a shift to the peer's matrix
    nodes: int


def from_graph(A):
    return Problem(
        partial(gs.laplacian, A),
        lambda shift: sp.diags_array(A.sum(axis=1) + shift, format="csr") - A,
        A.shape[0],
    )


def from_stiffness(S):
    identity = sp.eye_array(S.shape[0], format="csr")
    return Problem(partial(gs.operator, S), lambda shift: S + shift * identity, S.shape[0])


def cotangents(name):
    L = gs.mesh_laplacian(*data.mesh(name))
    S = sp.diags_array(L.mass) @ L.tocsr()
    return (S + S.T) / 2


PROBLEMS = {
    "New York": lambda: from_graph(data.roads("NY")),
    "Nefertiti mesh": lambda: from_stiffness(cotangents("nefertiti")),
    "Rough grid": lambda: from_graph(data.rough_grid(500)),
    "kNN, 60,000": lambda: from_graph(data.nearest_neighbours(60_000)),
    "Pubmed": lambda: from_graph(data.stored("pubmed").astype(float)),
    "Tetrahedra, 50,653": lambda: from_stiffness(data.tetrahedra(37)),
    "Power law, 100,000": lambda: from_graph(data.power_law(100_000)),
}


@cache
def problem_named(name):
    return PROBLEMS[name]()


def signals(problem, columns):
    """With no part in the null space, which would be all that a comparison saw."""
    x = np.random.default_rng(0).standard_normal((problem.nodes, columns))
    return centred(x)


def centred(x):
    return x - x.mean(axis=0)


# Each job gives our call, and a function from a peer's solver to the peer's result.


def solving(columns, problem):
    b = signals(problem, columns)
    return (
        lambda: gs.solve(problem.operator(), b, shift=SHIFT),
        lambda solver: solver(problem.shifted(SHIFT))(b),
    )


def solving_in_turn(count, problem):
    rights = signals(problem, count).T.copy()[:, :, None]

    def last_of(solve):
        for b in rights:
            y = solve(b)
        return y

    inverse = gs.responses.power(-1, SHIFT)
    return (
        lambda: last_of(gs.prepare_filter(inverse, problem.operator()).__matmul__),
        lambda solver: last_of(solver(problem.shifted(SHIFT))),
    )


def diffusing(problem):
    """Of a signal with a smooth part, since next to nothing would be left of noise."""
    x, series = signals(problem, 1) + np.linspace(0, 1, problem.nodes)[:, None], stiff.heat_series()

    def peer(solver):
        return stiff.resolvent_series(solver(problem.shifted(series[1] / HEAT)), series, HEAT, x)

    return lambda: gs.apply_filter(gs.responses.heat(HEAT), problem.operator(), x), peer


def diagonalising(k, problem):
    def peer(solver):
        K = problem.shifted(SHIFT)
        inverse = LinearOperator(K.shape, solver(K), dtype=float)
        return np.sort(eigsh(K, k, sigma=0, OPinv=inverse, tol=1e-8)[0]) - SHIFT

    return lambda: gs.eigenbasis(problem.operator(), k).values, peer


# Each peer that is left out is several times slower there.
CELLS = [
    ("New York", "1 column", partial(solving, 1), FLAT),
    ("New York", "16 columns", partial(solving, 16), FLAT),
    ("New York", "heat(1e6)", diffusing, FLAT),
    ("New York", "30 solves in turn", partial(solving_in_turn, 30), FLAT),
    ("Nefertiti mesh", "16 columns", partial(solving, 16), FLAT),
    ("Rough grid", "1 column", partial(solving, 1), (*FLAT, "approx-chol")),
    ("kNN, 60,000", "30 solves in turn", partial(solving_in_turn, 30), (*SOLID, "approx-chol")),
    ("Pubmed", "256 columns", partial(solving, 256), SOLID),
    ("Tetrahedra, 50,653", "1 column", partial(solving, 1), (*SOLID, "diagonal", "PyAMG")),
    ("Tetrahedra, 50,653", "64 columns", partial(solving, 64), SOLID),
    ("Power law, 100,000", "1 column", partial(solving, 1), ("diagonal",)),
    ("New York", "2 eigenpairs", partial(diagonalising, 2), FLAT),
    ("New York", "32 eigenpairs", partial(diagonalising, 32), FLAT),
]


def contest(ours, peers, repeats, agreement, compared=np.asarray):
    """Our time beside that of the quickest peer."""
    expected = ours()  # which loads the kernels
    results = {}
    runs = {name: lambda name=name: results.update({name: peers[name]()}) for name in peers}
    seconds = best_times(runs | {"graphspec": ours}, repeats)
    for name, result in results.items():
        require_agreement(name, compared(result), compared(expected), agreement)
    best = min(peers, key=seconds.get)
    ratio = seconds[best] / seconds["graphspec"]
    return {"graphspec": seconds["graphspec"], "peer": best, "its time": seconds[best], "×": ratio}


def suite(repeats, only=""):
    rows = []
    for name, title, job, solvers in CELLS:
        if only in f"{name} {title}":
            ours, peer = job(problem_named(name))
            peers = {solver: partial(peer, SOLVERS[solver]) for solver in solvers}
            row = contest(ours, peers, repeats, AGREEMENT, centred)
            rows.append({"problem": name, "job": title} | row)
    print(f"× the best peer: geometric mean {geometric_mean(row['×'] for row in rows):.2f}")
    return rows


def numbers(repeats):
    """On New York, with a shift of 10⁻³. A factorisation is timed as `logdet` is."""
    problem, shift = problem_named("New York"), 1e-3
    peers = {
        name: lambda name=name: SOLVERS[name](problem.shifted(shift)).logdet() for name in FLAT
    }
    jobs = {
        "logdet": lambda: gs.logdet(problem.operator(), shift).estimate,
        "variances": lambda: gs.diagonal(gs.responses.power(-1, shift), problem.operator()),
        "resistances": lambda: gs.effective_resistance(problem.operator()),
    }
    row = contest(jobs["logdet"], peers, repeats, 1e-9)
    seconds = best_times(jobs, repeats + 1)
    others = [
        {"job": name, "graphspec": seconds[name], "factorisations": time / seconds["logdet"]}
        for name, time in seconds.items()
    ]
    return [{"job": "logdet"} | row, *others[1:]]


def pagerank(repeats):
    graphs = {
        "Random links": lambda: data.links(100_000, 10, 0.0),
        "Links mostly within groups": lambda: data.links(100_000, 10, 0.9),
        "New York": lambda: data.roads("NY"),
        "Power law, 60,000": lambda: data.power_law(60_000),
    }
    rows = []
    for name, make in graphs.items():
        A = make()
        row = contest(
            partial(gs.pagerank, A), {"SciPy": partial(by_hand.pagerank, A)}, repeats, 1e-4
        )
        rows.append({"graph": name, "edges": A.nnz} | row)
    return rows


def main():
    parts = {part.__name__: part for part in (suite, numbers, pagerank)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=3)
    arguments, results = parser.parse_args(), {}
    for name in arguments.parts:
        try:
            results[name] = parts[name](arguments.repeats)
            print_table(results[name])
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
    save("solvers", results)


if __name__ == "__main__":
    main()
