"""What each special path on the CPU gains over what would run if it were deleted.

Each is timed on the job that it exists for, and switched off from here. A row whose job never
reached its path says so: some paths are taken only on graphs that outgrow this machine's cache.
"""

import argparse
import functools
import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse as sp

import graphspec as gs
from graphspec._backend import HOST, Engine, Matrix, host, network, pool, tall
from graphspec._backend.cpu import engine, ordering, rows, schedule
from graphspec._backend.cpu.engine import CompiledEngine
from graphspec._backend.machine import LINE
from graphspec.graphs import _search
from graphspec.nn import small_jobs

from . import data
from .harness import best_times, print_table, require_agreement, save

DEGREE = 30
QUICK_SHARE = 0.05  # of the nodes
PAUSE = 0.1  # seconds: as long as BLAS's threads spin
GRAPHS = {
    "grid": lambda n: data.grid(round(n ** (1 / 2))),
    "3-D grid": lambda n: data.cube(round(n ** (1 / 3))),
    "kNN": data.nearest_neighbours,
    "power law": data.power_law,
}


@functools.cache
def graph(name, nodes):
    return GRAPHS[name](nodes)


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape, dtype)


# A job takes a number of nodes, prepares what a user would keep, and returns the call to time.


def filtering(name, columns, nodes, bands=(), degree=DEGREE):
    L = gs.laplacian(graph(name, nodes), "normalized")
    H = gs.ChebyshevFilter.from_coefficients(noise(*bands, degree + 1, dtype=float), L)
    x = noise(L.shape[0], columns)
    L.matrix.engine(columns)  # as after many calls, when a node order has been paid for
    return lambda: H @ x


def solving(name, columns, nodes):
    A = graph(name, nodes)
    b = noise(A.shape[0], columns, dtype=float)
    return lambda: gs.solve(gs.laplacian(A, "normalized"), b, tol=1e-8)


def smoothing(nodes):
    A = graph("power law", nodes)
    x = noise(A.shape[0], dtype=float)
    return lambda: gs.apply_filter(gs.responses.tikhonov(1e6), gs.laplacian(A), x)


def eigenvalues(name, nodes):
    L = gs.laplacian(graph(name, nodes), "normalized")
    return lambda: gs.eigenbasis(L, 20, progress=False).values


def building(nodes):
    A = graph("kNN", nodes)
    return lambda: gs.laplacian(A).matrix.diagonal


def dense_filtering(columns, nodes):
    weights = np.random.default_rng(0).random((nodes, nodes))
    L = gs.laplacian(weights + weights.T, "normalized")
    H, x = gs.ChebyshevFilter.from_coefficients(np.ones(13), L), noise(nodes, columns)
    return lambda: H @ x


def impulses(nodes):
    L = gs.laplacian(graph("grid", nodes), "normalized")
    H = gs.ChebyshevFilter.from_coefficients(np.ones(9), L)
    x = sp.eye_array(L.shape[0], format="csc")[:, :: L.shape[0] // 100]
    return lambda: H @ x


def neighbours(nodes):
    points = noise(nodes, 50, dtype=float)
    return lambda: gs.graphs.knn(points, 10)


def both_passes(layer, x):
    def run():
        y, saved = layer.forward(x)
        return layer.backward(y, saved)[1]["weight"]

    return run


def graph_convolution(nodes):
    layer = gs.nn.GraphConv(gs.propagator(graph("kNN", nodes)), 64, 64, rng=0)
    return both_passes(layer, noise(nodes, 64))


def local_layer(nodes):
    A = graph("grid", nodes)
    return both_passes(gs.nn.LocallyConnected(A, 8, 8, rng=0), noise(A.shape[0], 128, 8))


class Switch(NamedTuple):
    """An attribute, and what would stand in its place."""

    owner: Any
    name: str
    plain: Any
    # From a call's result and arguments: whether it took the special path.
    is_special: Callable[..., Any] = lambda result, *arguments: True

    def off(self):
        return mock.patch.object(self.owner, self.name, self.plain)

    def watched(self, taken):
        """Note in the list whether each call takes the special path."""
        if not callable(self.plain):  # a threshold cannot be watched
            taken.append(True)
            return nullcontext()
        special = getattr(self.owner, self.name)

        def spy(*arguments, **options):
            result = special(*arguments, **options)
            taken.append(bool(self.is_special(result, *arguments)))
            return result

        return mock.patch.object(self.owner, self.name, spy)


def returned(result, *arguments):
    return result


def without_prefetching(kind, otherwise):
    """`otherwise` gives what to prefetch in its place, from the engine and the vectors' bytes."""
    choose = CompiledEngine._prefetching

    def plain(self, vector_bytes, sliced):
        chosen = choose(self, vector_bytes, sliced)
        return otherwise(self, vector_bytes) if chosen == kind else chosen

    return Switch(CompiledEngine, "_prefetching", plain, lambda chosen, *_: chosen == kind)


def neighbours_if_wide(self, vector_bytes):
    return rows.NEIGHBOURS if vector_bytes >= LINE // 2 else rows.NOTHING


def one_step_rounds(work, levels, row_bytes, steps, threads, policy, strips=1, plan=schedule.plan):
    return plan(work, levels, row_bytes, steps, threads, replace(policy, deepest=1), strips)


SWITCHES = {
    "slices": Switch(
        CompiledEngine,
        "_sliced",
        lambda self, dtype, columns: engine._NO_SLICES[dtype.itemsize],
        lambda layout, *_: len(layout[0]),
    ),
    "strips": Switch(CompiledEngine, "_plan_strips", lambda *_: None, returned),
    "level blocking": Switch(schedule, "plan", one_step_rounds, lambda plan, *_: plan.depth > 1),
    "tiles": Switch(
        CompiledEngine,
        "tile_width",
        Engine.tile_width,
        lambda width, self, columns, *_: width < columns,
    ),
    "prefetching neighbours": without_prefetching(rows.NEIGHBOURS, lambda *_: rows.NOTHING),
    "prefetching streams": without_prefetching(rows.STREAMS, neighbours_if_wide),
    "no prefetching on stencils": without_prefetching(rows.NOTHING, neighbours_if_wide),
    "node order": Switch(
        ordering,
        "locality_order",
        lambda off, searched, smallest: (None, ordering.find_levels(off, smallest)),
        lambda found, *_: found[0] is not None,
    ),
    "pool of blocks": Switch(pool.Pool, "_lend", lambda self, size: pool.aligned(size)),
    "take": Switch(CompiledEngine, "take", Engine.take),
    "mix": Switch(CompiledEngine, "mix", Engine.mix),
    "dot and combine": Switch(engine, "suits", lambda *_: False, returned),
    "tall kernels": Switch(tall, "_suits_kernels", lambda *_: False, returned),
    "tall products in slices": Switch(tall, "_slice_rows", lambda *_: 0, returned),
    "read_tidy": Switch(host.HostBackend, "read_tidy", lambda *_: None, returned),
    "components by the search": Switch(host.HostMatrix, "components", Matrix.components),
    "rectangular product": Switch(
        host.HostBackend,
        "product",
        lambda self, pattern, columns: host.ScipyProduct(pattern, columns),
        lambda product, *_: not isinstance(product, host.ScipyProduct),
    ),
    "local product": Switch(network, "local_product", small_jobs.local_product),
    "local gradient": Switch(network, "local_gradient", small_jobs.local_gradient),
    "dense engine": Switch(host.HostMatrix, "_suits_blas", lambda *_: False, returned),
    "balls": Switch(HOST, "policy", replace(HOST.policy, ball_share=0)),
    "nearest neighbours": Switch(_search, "KERNEL_WORK", math.inf),
}


class Job(NamedTuple):
    name: str
    nodes: int
    prepare: Callable[[int], Callable[[], Any]]


def filter_job(name, nodes, columns, label="filter", **options):
    prepare = functools.partial(filtering, name, columns, **options)
    return Job(f"{label}, {name}, {columns} × float32", nodes, prepare)


def solve_job(name, nodes, columns):
    prepare = functools.partial(solving, name, columns)
    return Job(f"solve from the adjacency, {name}, {columns} × float64", nodes, prepare)


def basis_job(name):
    return Job(f"20 eigenpairs, {name}", 20_000, functools.partial(eigenvalues, name))


def dense_job(columns):
    prepare = functools.partial(dense_filtering, columns)
    return Job(f"filter, complete graph, {columns} × float32", 2000, prepare)


GRID, KNN, POWER_LAW = ("grid", 1_000_000), ("kNN", 250_000), ("power law", 250_000)
BUILDING = Job("laplacian, kNN", 250_000, building)
CONVOLUTION = Job("GraphConv both ways, 64 channels", 100_000, graph_convolution)
LOCAL = Job("LocallyConnected both ways, 8 channels, batch 128", 2500, local_layer)
JOBS = {
    "slices": [filter_job(*which, 1) for which in (GRID, KNN, POWER_LAW)],
    "strips": [filter_job("3-D grid", 1_000_000, 16)],
    "level blocking": [filter_job(*GRID, 16)],
    "tiles": [filter_job(*KNN, 128), filter_job("power law", 100_000, 64)],
    "prefetching neighbours": [filter_job(*KNN, 16), filter_job(*KNN, 32)],
    "prefetching streams": [filter_job(*POWER_LAW, 16), filter_job(*POWER_LAW, 1)],
    "no prefetching on stencils": [filter_job(*GRID, 16)],
    "node order": [filter_job(*KNN, 16), filter_job(*POWER_LAW, 16)],
    "pool of blocks": [filter_job(*GRID, 16)],
    "take": [filter_job(*KNN, 16)],
    "mix": [filter_job(*KNN, 8, "bank of 8", bands=(8,))],
    "dot and combine": [solve_job("power law", 100_000, columns) for columns in (1, 8)],
    "tall kernels": [basis_job("kNN"), basis_job("grid")],
    "tall products in slices": [CONVOLUTION],
    "read_tidy": [BUILDING],
    "components by the search": [Job("smoothing, power law", 100_000, smoothing)],
    "rectangular product": [CONVOLUTION],
    "local product": [LOCAL],
    "local gradient": [LOCAL],
    "dense engine": [dense_job(1), dense_job(64)],
    "balls": [Job("degree 8 on 100 impulses, grid", 250_000, impulses)],
    "nearest neighbours": [Job("knn in 50 dimensions", 15_000, neighbours)],
}


def require_same(path, plain, special):
    if sp.issparse(special):  # both on the pattern of their sum
        entries = (abs(plain) + abs(special)).nonzero()
        plain, special = plain.tocsr()[entries], special.tocsr()[entries]
    require_agreement(path, plain, special, 1e-4 if special.dtype == np.float32 else 1e-6)


def compare(path, job, share, repeats):
    """Each side prepares its own operator, so that neither inherits the other's engines."""
    switch, nodes, taken = SWITCHES[path], round(share * job.nodes), []
    with switch.watched(taken):
        special = job.prepare(nodes)
        expected = special()
    with switch.off():
        plain = job.prepare(nodes)
        require_same(path, plain(), expected)

    def switched_off():
        with switch.off():
            plain()

    seconds = best_times({"with": special, "without": switched_off}, repeats, PAUSE)
    gain = seconds["without"] / seconds["with"] - 1
    return {
        "path": path,
        "job": job.name,
        "nodes": nodes,
        "with, ms": 1e3 * seconds["with"],
        "without, ms": 1e3 * seconds["without"],
        "gain": f"{gain:+.0%}" if any(taken) else "not reached",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small graphs, to see that it runs")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, metavar="PATH")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    share, repeats = (QUICK_SHARE, 1) if arguments.quick else (1, arguments.repeats)
    table = [compare(path, job, share, repeats) for path in arguments.only for job in JOBS[path]]
    print_table(table)
    save("kernels", {"paths": table})


if __name__ == "__main__":
    main()
