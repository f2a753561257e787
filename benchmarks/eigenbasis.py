"""Eigenpairs with default arguments, from the adjacency, beside the best SciPy call for each."""

import argparse
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh, lobpcg, splu

import graphspec as gs

from . import data
from .harness import best_times, geometric_mean, peak_bytes, print_table, save
from .stiff import by_splu

TOL = 1e-8


def lanczos(L, k, which="lowest"):
    """On a spectrum moved away from 0, so that its relative tolerance is like ours."""
    M, top = L.tocsr(), L.bounds[1]
    if which == "highest":
        return lambda: eigsh(M, k, which="LA", tol=TOL, rng=0)[0]
    return lambda: top - eigsh(top * sp.eye_array(M.shape[0]) - M, k, which="LA", tol=TOL, rng=0)[0]


def shift_invert(L, k, near=None):
    M, identity = L.tocsr(), sp.eye_array(L.shape[0])
    if L.mass is not None:  # the symmetric form is quicker than the generalized problem
        M = sp.diags_array(L.mass**0.5) @ M @ sp.diags_array(L.mass**-0.5)
    shift = near or -1e-8 * np.median(M.diagonal())

    def run():
        K = M - shift * identity
        solve = splu(K.tocsc()).solve if near else by_splu(K)
        return eigsh(M, k, sigma=shift, OPinv=LinearOperator(M.shape, solve), tol=TOL, rng=0)[0]

    return run


def preconditioned(L, k):
    M, n = L.tocsr(), L.shape[0]
    start = np.random.default_rng(0).standard_normal((n, k - 1))
    options = {"M": sp.diags_array(1 / M.diagonal()), "Y": np.ones((n, 1)), "largest": False}

    def run():
        with warnings.catch_warnings(action="ignore"):
            return np.append(0, lobpcg(M, start.copy(), tol=1e-5, maxiter=5000, **options)[0])

    return run


def largest_component(A):
    """With its isolated nodes, the answer would be zeros and no work."""
    labels = connected_components(A)[1]
    kept = labels == np.bincount(labels).argmax()
    return A[kept][:, kept]


def graph(make, kind="normalized"):
    return lambda: partial(gs.laplacian, make(), kind)


def mesh(name):
    return lambda: partial(gs.mesh_laplacian, *data.mesh(name))


def edges_of_a_mesh():
    vertices, faces = data.mesh("nefertiti")
    return data.undirected(faces.ravel(), np.roll(faces, 1, axis=1).ravel(), len(vertices))


PUBMED, NEW_YORK = partial(data.stored, "pubmed"), partial(data.roads, "NY")
HUBS = lambda: largest_component(data.power_law(100_000))  # noqa: E731
# On each problem SciPy's other methods are slower.
PROBLEMS = {
    "Pubmed": (graph(PUBMED), 32, {}, lanczos),
    "kNN": (graph(partial(data.nearest_neighbours, 100_000)), 32, {}, lanczos),
    "Power law": (graph(HUBS), 32, {}, lanczos),
    "New York": (graph(NEW_YORK), 32, {}, shift_invert),
    "Pubmed, many": (graph(PUBMED), 200, {}, lanczos),
    "New York, combinatorial": (graph(NEW_YORK, "combinatorial"), 2, {}, shift_invert),
    "Power law, combinatorial": (graph(HUBS, "combinatorial"), 4, {}, preconditioned),
    "Bunny": (mesh("bunny"), 30, {}, shift_invert),
    "Nefertiti": (mesh("nefertiti"), 150, {}, shift_invert),
    "Pubmed, highest": (graph(PUBMED), 20, {"which": "highest"}, lanczos),
    "A mesh's edges, interior": (graph(edges_of_a_mesh), 20, {"near": 0.7}, shift_invert),
}


def measure(build, k, options, method, repeats):
    found, theirs = {}, method(build(), k, **options)
    runs = {
        "graphspec": lambda: found.update(ours=gs.eigenbasis(build(), k, **options).values),
        "SciPy": lambda: found.update(theirs=np.sort(theirs())),
    }
    runs["graphspec"]()  # loads the kernels
    seconds = best_times(runs, repeats)
    ours, others = (np.sort(abs(found[who] - options.get("near", 0))) for who in ("ours", "theirs"))
    worse = (others - ours) * (-1 if "which" in options else 1) / ours.max()
    if worse.min() < -1e-6:
        raise AssertionError("SciPy found an eigenvalue that we did not")
    ratio, missed = seconds["SciPy"] / seconds["graphspec"], "yes" if worse.max() > 1e-6 else "no"
    return seconds | {"method": method.__name__, "×": ratio, "SciPy missed some": missed}


def growth():
    A, rows = NEW_YORK(), []
    for k in 100, 500:

        def run(k=k):
            gs.eigenbasis(gs.laplacian(A, "normalized"), k)

        seconds = best_times({k: run}, 1)[k]
        blocks = peak_bytes(run) / (8 * k * A.shape[0])
        rows.append({"k": k, "seconds": seconds, "n×k blocks, the factor included": blocks})
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="*", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--growth", action="store_true", help="also k = 100 and 500 on New York")
    arguments, rows = parser.parse_args(), []
    for name in arguments.problems:
        make, k, options, method = PROBLEMS[name]
        try:
            rows.append(
                {"problem": name, "k": k} | measure(make(), k, options, method, arguments.repeats)
            )
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
    print_table(rows)
    print(f"× SciPy: geometric mean {geometric_mean(row['×'] for row in rows):.2f}")
    print_table(large := growth() if arguments.growth else [])
    save("eigenbasis", {"rows": rows, "growth": large})


if __name__ == "__main__":
    main()
