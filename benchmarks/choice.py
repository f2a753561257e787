"""The automatic choice of a filter's method, planning included, beside our best forced method."""

import argparse
import signal
import time
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import graphspec as gs
from graphspec import responses
from graphspec.testing._responses import SMOOTH, placed

from . import data
from .harness import print_table, save

FORCED = {"chebyshev": {"max_degree": 150_000}, "rational": {}, "exact": {}}
GOAL, WORST, GRACE = 1.5, 4.0, 1e-3  # times the best forced method, plus so many seconds
MOST_NUMBERS = 2e7  # in a result
FASTEST_EIGH = 2e-11  # seconds for each n³. It cannot be stopped, so it runs only where it may win.


def shuffled(A):
    order = np.random.default_rng(0).permutation(A.shape[0])
    return A[order][:, order]


def plane_neighbours(n):
    return gs.graphs.knn(np.random.default_rng(0).random((n, 2)), 6)


GRAPHS = {
    "grid": lambda n: data.grid(round(n**0.5)),
    "shuffled grid": lambda n: shuffled(data.grid(round(n**0.5))),
    "rough grid": lambda n: data.rough_grid(round(n**0.5)),
    "strip": lambda n: gs.graphs.grid(10, n // 10),
    "cube": lambda n: data.cube(round(n ** (1 / 3))),
    "2-D kNN": plane_neighbours,
    "3-D kNN": data.nearest_neighbours,
    "power law": data.power_law,
    "random": lambda n: data.undirected(*np.random.default_rng(0).integers(n, size=(2, 3 * n)), n),
}
FEWEST_NODES = 12  # that every one of those can have


def large_graph(rng):
    graph = str(rng.choice(list(GRAPHS)))
    return graph, GRAPHS[graph](round(3000 * 100 ** rng.random()))


def small_graph(rng):
    n = round(2000 ** rng.random())
    if n < FEWEST_NODES:
        return "path", gs.graphs.path(n)
    graph = str(rng.choice(list(GRAPHS)))
    return graph, GRAPHS[graph](n)


def many_graphs(rng):
    count = round(3 * 1000 ** rng.random())
    return f"union of {count:,} molecules", sp.block_diag(data.molecules(count, rng), format="csr")


class Job(NamedTuple):
    name: str
    adjacency: sp.csr_array
    kind: str
    response: object
    columns: int


def random_job(seed):
    rng = np.random.default_rng(seed)
    # By the last digit, so that any ten seeds in a row have the same mixture.
    draw_graph = {7: small_graph, 8: small_graph, 9: many_graphs}.get(seed % 10, large_graph)
    graph, A = draw_graph(rng)
    kind = str(rng.choice(["combinatorial", "combinatorial", "normalized", "random_walk"]))
    top = gs.lambda_max(gs.laplacian(A, kind)) or 1.0  # it is 0 for a single node

    def one():
        family, place = str(rng.choice(list(SMOOTH))), 10 ** rng.uniform(-5, 0)
        return f"{family} at {place:.0e}", placed(family, place, 0, top)

    form = rng.random()
    if form < 0.6:
        text, response = one()
    elif form < 0.75:
        texts, response = map(list, zip(*(one() for _ in range(rng.integers(2, 5)))))
        text = ", ".join(texts)
    elif form < 0.88:
        wavelets, count = str(rng.choice(["meyer", "mexican_hat", "itersine"])), rng.integers(3, 9)
        text, response = f"{wavelets}({count})", getattr(responses, wavelets)(int(count), top)
    else:
        count, longest = round(5 * 20 ** rng.random()), 10 ** rng.uniform(1, 5) / top
        text = f"heat at {count} times up to {longest:.2g}"
        response = [responses.heat(t) for t in np.linspace(0, longest, count + 1)[1:]]
    bands = 1 if callable(response) else len(response)
    columns = min(rng.choice([1, 1, 4, 16, 64]), max(1, MOST_NUMBERS // (bands * A.shape[0])))
    name = f"{seed}: {text}, on a {kind} {graph} of {A.shape[0]:,}"
    return Job(name, A, kind, response, int(columns))


def named_jobs():
    """Jobs on which a choice is easily wrong. Those that need real graphs are left out without."""
    rough = responses.spline(np.random.default_rng(0).standard_normal(8), (0, 0.06))
    bank = [rough, responses.highpass(0.004, 0.0013)]
    yield Job(
        "A spline and a high-pass, 20×400 grid", gs.graphs.grid(20, 400), "normalized", bank, 1
    )
    A = data.power_law(9000)
    low_knots = responses.spline([1, 0.2, 0.9, -0.4, 0.3, 0], (0, 20))
    yield Job("A spline with low knots, power law of 9,000", A, "combinatorial", low_knots, 1)
    try:
        pubmed, minnesota = data.stored("pubmed"), data.stored("minnesota")
    except data.MissingData:
        return
    waves = [responses.wave(t) for t in np.linspace(0.25, 50, 200)]
    yield Job("200 waves, Pubmed", pubmed, "combinatorial", waves, 1)
    heats = [responses.heat(t) for t in np.linspace(0.05, 10, 200)]
    yield Job("200 heats, Pubmed", pubmed, "combinatorial", heats, 1)
    top = gs.lambda_max(gs.laplacian(minnesota))
    yield Job("itersine(6), Minnesota", minnesota, "combinatorial", responses.itersine(6, top), 1)


class TooSlow(KeyboardInterrupt):
    """A forced method is stopped once it has lost."""


def stop(*_):
    raise TooSlow


def timed(job, x, limit, **options):
    """One call's seconds on a new operator, and its result. None if it refuses or is stopped."""
    L = gs.laplacian(job.adjacency, job.kind)
    start = time.perf_counter()
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, limit)
            y = gs.apply_filter(job.response, L, x, **options)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except (TooSlow, ValueError, gs.ConvergenceError):
        return np.inf, None
    return time.perf_counter() - start, y


def require_agreement(job, x, method, forced, automatic):
    """Each is within 10⁻⁶ · max|g| · ‖x‖ of the truth, and max|g| is at least about this size."""
    bank = [job.response] if callable(job.response) else job.response
    lam = gs.laplacian(job.adjacency, job.kind).bounds[1] * np.geomspace(1e-12, 1, 2000)
    size = max(np.abs(g(lam)).max() for g in bank) * np.linalg.norm(x) * len(bank) ** 0.5
    if not np.linalg.norm(forced - automatic) <= 2e-6 * max(size, np.linalg.norm(automatic)):
        raise AssertionError(f"{method} and the automatic choice differ on {job.name}")


def measure(job, repeats, limit):
    n = job.adjacency.shape[0]
    x = np.random.default_rng(0).standard_normal((n, job.columns))
    best = dict.fromkeys(["auto", *FORCED], np.inf)
    for repeat in range(repeats):
        seconds, automatic = timed(job, x, limit)
        best["auto"] = min(best["auto"], seconds)
        for method, options in FORCED.items():
            allowed = min(limit, 1.2 * best["auto"] + 0.05)
            if method == "exact" and FASTEST_EIGH * n**3 > allowed:
                continue
            seconds, y = timed(job, x, allowed, method=method, **options)
            best[method] = min(best[method], seconds)
            if repeat == 0 and y is not None and automatic is not None:
                require_agreement(job, x, method, y, automatic)
        # Long runs vary little, and a clear win needs no second look.
        if best["auto"] <= 1.1 * min(best[method] for method in FORCED) or best["auto"] > 5:
            break
    rival = min(FORCED, key=best.get)
    # A forced method that was stopped has lost, by a ratio that is not known.
    ratio = (best["auto"] - GRACE) / best[rival] if best[rival] < np.inf else np.nan
    return {
        "job": job.name,
        "columns": job.columns,
        "auto (s)": best["auto"],
        "best forced": rival if best[rival] < np.inf else "none",
        "its time (s)": best[rival],
        "ratio": ratio,
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many random jobs")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--limit", type=float, default=30, help="seconds for each call")
    options = parser.parse_args(arguments)
    signal.signal(signal.SIGALRM, stop)

    warm = Job("", data.grid(200), "combinatorial", responses.heat(1e4), 1)
    for columns in 1, 4, 16, 64:  # which loads the kernels
        for method in "chebyshev", "rational":
            timed(warm, np.ones((40_000, columns)), 600, method=method)

    seeds = range(options.first, options.first + options.count)
    rows = [measure(job, options.repeats, options.limit) for job in named_jobs()]
    rows += [measure(random_job(seed), options.repeats, options.limit) for seed in seeds]
    print_table(rows)
    ratios = np.array([row["ratio"] for row in rows])
    unfinished = sum(row["auto (s)"] == np.inf and row["best forced"] == "none" for row in rows)
    print(f"{len(rows)} jobs, of which no method finished {unfinished}.")
    print(f"Over {GOAL} times: {(ratios > GOAL).sum()}. Over {WORST:g}: {(ratios > WORST).sum()}.")
    print(f"The worst ratio is {np.nanmax(ratios):.2f}, and the median {np.nanmedian(ratios):.2f}.")
    save("choice", {"rows": rows})


if __name__ == "__main__":
    main()
