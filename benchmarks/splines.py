"""How well `fit_spline` recovers responses of every scale, and its time beside code by hand."""

import argparse
import time

import numpy as np
from scipy.interpolate import BSpline

import graphspec as gs

from . import by_hand, data
from .contests import relative_error
from .harness import best_times, print_table, save

OPERATORS = {
    "Spot's mesh": lambda: gs.mesh_laplacian(*data.mesh("spot")),
    "The bunny's mesh": lambda: gs.mesh_laplacian(*data.mesh("bunny")),
    "Minnesota's roads": lambda: gs.laplacian(data.stored("minnesota")),
    "Power law": lambda: gs.laplacian(data.power_law(10_000)),
    "kNN": lambda: gs.laplacian(data.nearest_neighbours(20_000)),
}
RESPONSES = {  # each changes at about this eigenvalue
    "heat": lambda at: gs.responses.heat(1 / at),
    "Tikhonov": lambda at: gs.responses.tikhonov(1 / at),
    "bump": lambda at: lambda lam: (lam / at) ** 2 * np.exp(2 - 2 * lam / at),
}
SHARES = 0.3, 3e-2, 3e-3, 3e-4, 3e-5  # of λ_max
SIGNALS, WEIGHTS = 4, 16


def recovery(name, rng):
    """The worst error on fresh signals, over the responses and their scales."""
    L, row = OPERATORS[name](), {"graph": name}
    top, slowest = gs.lambda_max(L), 0.0
    worst = {0.0: 0.0, 0.1: 0.0}
    for family, response in RESPONSES.items():
        for share in SHARES:
            g, both = response(share * top), rng.standard_normal((L.shape[0], 2 * SIGNALS))
            x, fresh = np.hsplit(both, 2)
            y, expected = np.hsplit(gs.apply_filter(g, L, both), 2)
            if np.linalg.norm(y) < 1e-3 * np.sqrt(SIGNALS):
                print(f"left out: {family} at {share:g} holds no eigenvalue of {name}")
                continue
            for level in worst:
                noisy = y + level * np.sqrt(np.mean(y**2)) * rng.standard_normal(y.shape)
                start = time.perf_counter()
                learned = gs.fit_spline(L, x, noisy)
                slowest = max(slowest, time.perf_counter() - start)
                found = gs.apply_filter(learned, L, fresh)
                worst[level] = max(worst[level], relative_error(found, expected))
    errors = {"worst error, %": 100 * worst[0.0], "with 10% noise": 100 * worst[0.1]}
    return row | {"nodes": L.shape[0]} | errors | {"slowest fit, s": slowest}


def speed(nodes, signals, rng):
    """Both sides start from the adjacency, and use the same even knots."""
    A, x = data.nearest_neighbours(nodes), rng.standard_normal((nodes, signals))
    y = gs.apply_filter(gs.responses.heat(5), gs.laplacian(A, "normalized"), x)
    y += 0.01 * rng.standard_normal(x.shape)
    knots = np.r_[[0] * 3, np.linspace(0, 2, WEIGHTS - 2), [2] * 3]
    functions = BSpline(knots, np.eye(WEIGHTS), 3)

    def ours():
        L = gs.laplacian(A, "normalized")
        return gs.fit_spline(L, x, y, WEIGHTS, domain=(0, 2), scale=None).weights

    def loop(tol):
        """With basis functions that are right to `tol`. Ours aims at 10⁻⁵."""
        M, coefficients = by_hand.normalized_filter(A, lambda lam: functions(lam).T, tol).args
        terms = [x, M @ x / 2]
        while len(terms) < coefficients.shape[1]:
            terms.append(M @ terms[-1] - terms[-2])
        bands = coefficients @ np.reshape(terms, (len(terms), -1))
        return np.linalg.lstsq(bands @ bands.T, bands @ y.ravel(), rcond=1e-9)[0]

    def dense():
        values, vectors = np.linalg.eigh(by_hand.dense_normalized_laplacian(A))
        u, v = vectors.T @ x, vectors.T @ y
        sizes = np.linalg.norm(u, axis=1)
        return np.linalg.lstsq(functions(values) * sizes[:, None], (u * v).sum(axis=1) / sizes)[0]

    calls = {"graphspec": ours, "rough loop": lambda: loop(1e-3), "loop": lambda: loop(1e-5)}
    calls |= {"eigh": dense} if nodes <= 3000 else {}
    low = np.linspace(0, 1)
    for call in calls.values():
        assert abs(functions(low) @ (call() - ours())).max() < 1e-2
    times = best_times(calls, 5)
    fine = min(times["loop"], times.get("eigh", np.inf))
    row = {"nodes": nodes, "signals": signals} | {f"{k}, ms": 1e3 * t for k, t in times.items()}
    best = min(fine, times["rough loop"])
    return row | {"× loop or eigh": fine / times["graphspec"], "× any": best / times["graphspec"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="*", choices=OPERATORS, default=list(OPERATORS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    sizes = (300, 4), (360, 1200), (3000, 1), (3000, 4), (100_000, 1), (100_000, 4)
    tables = {
        "speed": [speed(*size, rng) for size in sizes],
        "recovery": [recovery(name, rng) for name in options.graphs],
    }
    for rows in filter(None, tables.values()):
        print_table(rows)
    save("splines", tables)


if __name__ == "__main__":
    main()
