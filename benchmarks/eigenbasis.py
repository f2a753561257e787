"""The 32 lowest pairs of the normalized Laplacian, beside the best SciPy method for each graph."""

import argparse

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

import graphspec as gs

from . import data
from .harness import best_times, geometric_mean, print_table, save
from .one_shot import peak_bytes

K = 32
METHODS = {
    "Lanczos": lambda M: eigsh(M, K, which="SA", tol=1e-8, rng=0),
    "shift-invert": lambda M: eigsh(M.tocsc(), K, sigma=-1e-6, tol=1e-8, rng=0),
}
# On each graph the other method, and LOBPCG with multigrid, are several times slower.
GRAPHS = {
    "Pubmed": (lambda: data.stored("pubmed"), "Lanczos"),
    "kNN": (lambda: data.nearest_neighbours(100_000), "Lanczos"),
    "Power law": (lambda: largest_component(data.power_law(100_000)), "Lanczos"),
    "New York": (lambda: data.roads("NY"), "shift-invert"),
}


def largest_component(A):
    """With its isolated nodes, the answer would be 32 zeros and no work."""
    labels = connected_components(A)[1]
    kept = labels == np.bincount(labels).argmax()
    return A[kept][:, kept]


def measure(A, method, repeats):
    M, found = gs.laplacian(A, "normalized").tocsr(), {}

    def ours():
        # From the adjacency, so that bounds and node order are timed too.
        found["ours"] = gs.eigenbasis(gs.laplacian(A, "normalized"), K, tol=5e-9, progress=False)

    blocks = peak_bytes(ours) / (8 * K * A.shape[0])
    runs = {"graphspec": ours, "SciPy": lambda: found.update(theirs=METHODS[method](M)[0])}
    seconds, basis = best_times(runs, repeats), found["ours"]
    if np.linalg.norm(M @ basis.vectors - basis.vectors * basis.values, axis=0).max() > 1e-8:
        raise AssertionError("our residuals are too large")
    above = np.sort(found["theirs"]) - basis.values
    if above.min() < -1e-9:
        raise AssertionError("SciPy found a lower eigenvalue")
    return seconds | {
        "method": method,
        "× SciPy": seconds["SciPy"] / seconds["graphspec"],
        "SciPy missed some": "yes" if above.max() > 1e-9 else "no",
        "peak n×k blocks": blocks,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--repeats", type=int, default=2)
    arguments, rows = parser.parse_args(), []
    for name in arguments.graphs:
        make, method = GRAPHS[name]
        try:
            rows.append({"graph": name} | measure(make(), method, arguments.repeats))
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
    print("Seconds:")
    print_table(rows)
    print(f"× SciPy: geometric mean {geometric_mean(row['× SciPy'] for row in rows):.2f}")
    save("eigenbasis", {"rows": rows})


if __name__ == "__main__":
    main()
