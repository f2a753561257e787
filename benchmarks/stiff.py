"""Responses too stiff for a polynomial, set-up included, beside the best peer for each cell."""

import argparse
from functools import partial

import approx_chol
import numpy as np
import pyamg
import scipy.sparse as sp
from scipy.fft import dct
from scipy.sparse.linalg import cg, splu

import graphspec as gs

from . import data
from .harness import best_times, geometric_mean, peak_bytes, print_table, save

TOL = 1e-6


def by_splu(K):
    options = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}
    return splu(K.tocsc(), permc_spec="MMD_AT_PLUS_A", **options).solve


def by_cg(make_preconditioner, K):
    M = make_preconditioner(K)
    return lambda b: np.stack([cg(K, column, rtol=TOL, M=M)[0] for column in b.T.copy()], axis=1)


def by_block_cg(K):
    """On the diagonal, with all the columns in one product."""
    scale = 1 / np.sqrt(K.diagonal())[:, None]
    scaled, dot = K, partial(np.einsum, "ij,ij->j")
    scaled.data *= scale[:, 0][K.indices]
    scaled.data *= np.repeat(scale[:, 0], np.diff(K.indptr))

    def solve(b):
        residual, allowed = b * scale, TOL**2 * dot(b, b)
        y, direction, spare = np.zeros_like(b), residual.copy(), np.empty_like(b)
        size = dot(residual, residual)
        for step in range(100_000):
            if step % 4 == 0 and (dot(np.divide(residual, scale, spare), spare) <= allowed).all():
                return y * scale
            image = scaled @ direction
            length, before = size / dot(direction, image), size
            y += np.multiply(direction, length, spare)
            residual -= np.multiply(image, length, spare)
            direction *= (size := dot(residual, residual)) / before
            direction += residual
        raise AssertionError("conjugate gradients did not converge")

    return solve


SOLVERS = {
    "splu": by_splu,
    "diagonal": by_block_cg,
    "approx-chol": partial(by_cg, approx_chol.factorize),
    "PyAMG": partial(by_cg, lambda K: pyamg.ruge_stuben_solver(K).aspreconditioner()),
}
TIKHONOV = gs.responses.tikhonov(1e6)
# Each peer that is left out is several times slower there.
PROBLEMS = {
    "New York": (lambda: data.roads("NY"), TIKHONOV, ["splu", "approx-chol"]),
    "Rough grid": (lambda: data.rough_grid(500), TIKHONOV, ["splu", "approx-chol"]),
    "3-D grid": (lambda: data.cube(60), TIKHONOV, ["diagonal", "approx-chol", "PyAMG"]),
    "kNN": (lambda: data.nearest_neighbours(100_000), TIKHONOV, [*SOLVERS][1:]),
    "Power law": (lambda: data.power_law(100_000), TIKHONOV, ["diagonal"]),
    "New York, heat": (lambda: data.roads("NY"), gs.responses.heat(1e6), ["splu"]),
    "Power law, heat": (lambda: data.power_law(100_000), gs.responses.heat(100), ["diagonal"]),
}


def heat_series():
    """The shortest series for exp(−tλ) in 2σ/(λ + σ) − 1, and its σt. The peer gets it free."""
    u, found = np.cos(np.linspace(0, np.pi / 2, 1025)) ** 2, []
    for shift in np.arange(4.0, 20):
        c = dct(np.exp(shift - shift / u), 1) / 1024
        c[0] /= 2
        found.append((c[: np.argmax(np.cumsum(abs(c[::-1]))[::-1] < TOL)], shift))
    return min(found, key=lambda pair: len(pair[0]))


def peer(solver, A, g, x, series):
    series, time = ([0.5, 0.5], 1.0) if g is TIKHONOV else series, g.parameters[0]
    solve = SOLVERS[solver](sp.diags_array(A.sum(axis=1) + series[1] / time, format="csr") - A)
    return resolvent_series(solve, series, time, x)


def resolvent_series(solve, series, time, x):
    c, shift = series
    newer, older = c[-1] * x, 0
    for k in reversed(range(len(c) - 1)):
        mapped = 2 * shift / time * solve(newer) - newer
        newer, older = c[k] * x + (2 if k else 1) * mapped - older, newer
    return newer


def cell(A, g, solvers, columns, repeats):
    x, results = np.random.default_rng(0).standard_normal((A.shape[0], columns)), {}
    methods = {name: partial(peer, name, A, g, x, heat_series()) for name in solvers}
    methods["graphspec"] = lambda: gs.apply_filter(g, gs.laplacian(A), x)
    runs = {name: lambda n=name: results.update({n: methods[n]()}) for name in methods}
    runs["graphspec"]()  # loads the kernels
    seconds = best_times(runs, repeats)
    for name in solvers:
        if np.linalg.norm(results[name] - results["graphspec"]) > 5 * TOL * np.linalg.norm(x):
            raise AssertionError(f"{name} differs, so its time means nothing")
    best = min(solvers, key=seconds.get)
    ours, theirs = seconds["graphspec"], seconds[best]
    return {"graphspec": ours, "best peer": best, "its time": theirs, "×": theirs / ours}


def suite(repeats):
    rows = []
    for name, (make, g, solvers) in PROBLEMS.items():
        try:
            A = make()
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
            continue
        for columns in 1, 16:
            rows.append(
                {"problem": name, "columns": columns} | cell(A, g, solvers, columns, repeats)
            )
    print(f"× the best peer: geometric mean {geometric_mean(row['×'] for row in rows):.2f}")
    return rows


def heat(repeats):
    """The automatic choice beside each method."""
    A, rows = data.roads("NY"), []
    x = np.random.default_rng(0).standard_normal(A.shape[0])
    for t in 10.0 ** np.arange(9):

        def run(method, t=t):
            gs.apply_filter(
                gs.responses.heat(t), gs.laplacian(A), x, method=method, max_degree=10**5
            )

        seconds = best_times(
            {m: partial(run, m) for m in ("chebyshev", "rational", "auto")[int(t > 1e7) :]}, repeats
        )
        rows.append(
            {"t": f"{t:.0e}"}
            | seconds
            | {"auto / best": seconds.pop("auto") / min(seconds.values())}
        )
    return rows


def growth(repeats):
    """`solve` from an adjacency, with no shift."""
    rows = []
    for name, make, sides in (
        ("2-D", data.grid, (224, 708, 2237)),
        ("3-D", data.cube, (33, 70, 150)),
    ):
        for A in map(make, sides):
            b, edges = np.random.default_rng(0).standard_normal(A.shape[0]), A.nnz // 2

            def run(A=A, b=b):
                gs.solve(gs.laplacian(A), b)

            seconds = best_times({name: run}, repeats)[name]
            memory = peak_bytes(run) / edges
            row = {"grid": name, "edges": edges, "seconds": seconds}
            rows.append(row | {"µs an edge": 1e6 * seconds / edges, "bytes an edge": memory})
    return rows


def main():
    parts = {part.__name__: part for part in (suite, heat, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=2)
    arguments, results = parser.parse_args(), {}
    for name in arguments.parts:
        try:
            results[name] = parts[name](arguments.repeats)
            print_table(results[name])
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
    save("stiff", results)


if __name__ == "__main__":
    main()
