"""The commands that describe and filter."""

from argparse import Namespace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from .. import plot, responses
from .._backend import from_gpu
from .._backend.host import HostBackend
from .._backend.policy import Policy
from .._errors import warn
from .._filters import prepare_filter
from .._operators import Operator, lambda_max
from .._progress import Progress
from .._spectrum import eigenbasis, spectral_density
from .._tasks import interpolate, pagerank
from . import files
from .arguments import RESPONSES
from .streams import report

_COLUMNS_AT_ONCE = 64  # between updates of the progress bar
# A command's one job must repay the loading of the kernels alone, as a job on a small graph must.
_CPU = HostBackend(Policy(small_graph=20_000))


def _ideal(low: float, high: float) -> responses.Response:
    knots = tuple(knot for knot in (low, (low + high) / 2, high) if np.isfinite(knot))
    return responses.Response(
        lambda lam, low, high: (low <= lam) & (lam <= high), (low, high), knots
    )


IDEAL: dict[str, Any] = {
    "ideal_lowpass": lambda cutoff: _ideal(-np.inf, cutoff),
    "ideal_highpass": lambda cutoff: _ideal(np.nextafter(cutoff, np.inf), np.inf),
    "ideal_bandpass": _ideal,
}


def _operator(graph: files.Input, arguments: Namespace) -> Operator:
    device = _CPU if arguments.device == "cpu" else arguments.device
    return graph.operator(Namespace(**vars(arguments) | {"device": device}))


def run_info(arguments: Namespace) -> None:
    graph = files.read_graph(arguments)
    A, ids, decisions, *_ = graph
    L = _operator(graph, arguments)
    sizes = np.bincount(connected_components(A)[1])
    loops = A.diagonal() != 0
    neighbours = np.diff(A.indptr) - loops
    facts = {
        "nodes": f"{len(ids):,}, from {ids[0]!r} to {ids[-1]!r}",
        "edges": f"{neighbours.sum() // 2:,}, and {loops.sum():,} self-loops",
        "weights": f"{A.data.min():.6g} to {A.data.max():.6g}" if A.nnz else "none",
        **decisions,
        "neighbours": f"{neighbours.min():,} to {neighbours.max():,}, mean {neighbours.mean():.3g}",
        "components": f"{len(sizes):,}, the largest of {sizes.max():,} nodes",
        "lambda_max": f"{lambda_max(L, 1e-4):.4g} ({L.kind})",
    }
    for name, fact in facts.items():
        print(f"{name:<12}{fact}")
    if arguments.plot:
        canvas, coords = graph.canvas(L, None)
        with files.picture(arguments.plot, coords, None) as (left, right):
            plot.signal(canvas, neighbours, coords, ax=left, label="neighbours")
            right.plot(*spectral_density(L, degree=80)[:2])
            right.set(xlabel="λ", ylabel="eigenvalue density")


def run_filter(arguments: Namespace) -> None:
    graph = files.read_graph(arguments)
    x, names = files.read_table(arguments, arguments.signals, graph.ids)
    coords = files.read_coords(arguments, graph.ids)
    L = _operator(graph, arguments)
    bank = _bank(arguments.response, L)
    files.check_width(arguments, len(bank) * len(names))

    H = prepare_filter(bank, L, tol=arguments.tol, method=arguments.method, degree=arguments.degree)
    if arguments.degree is not None:
        report(f"degree {arguments.degree} has an error of up to {H.error_bound:.1e}")
    parts = []
    with Progress("filtering") as bar:
        for start in range(0, x.shape[1], _COLUMNS_AT_ONCE):
            stop = start + _COLUMNS_AT_ONCE
            parts.append(H @ x[:, start:stop])
            bar.show(stop / x.shape[1])
    columns = []
    for k, band in enumerate(np.concatenate(parts, axis=2), 1):
        ending = f" band {k}" if len(bank) > 1 else ""
        columns += [(name + ending, y) for name, y in zip(names, band.T)]
    files.write_signals(arguments, graph, columns)

    if arguments.plot:
        canvas, coords = graph.canvas(L, coords)
        with files.picture(arguments.plot, coords, coords, None) as (before, after, right):
            plot.signal(canvas, x[:, 0], coords, ax=before, label=names[0])
            plot.signal(canvas, columns[0][1], coords, ax=after, label=f"{columns[0][0]}, filtered")
            plot.response(bank, L, H=H, ax=right)


def run_interpolate(arguments: Namespace) -> None:
    graph = files.read_graph(arguments)
    x, names = files.read_readings(arguments, graph.ids)
    coords = files.read_coords(arguments, graph.ids)
    L = _operator(graph, arguments)
    files.check_width(arguments, len(names))
    known = ~np.isnan(x)
    filled = interpolate(L, x, known, tau=arguments.tau, tol=arguments.tol)
    files.write_signals(arguments, graph, [*zip(names, filled.T)])
    if arguments.plot:
        canvas, coords = graph.canvas(L, coords)
        with files.picture(arguments.plot, coords) as (ax,):
            plot.signal(canvas, filled[:, 0], coords, ax=ax, label=names[0], marked=known[:, 0])


def _bank(chosen: list[tuple[str, list[float]]], L: Operator) -> list[responses.Response]:
    bank: list[responses.Response] = []
    for name, values in chosen:
        make = IDEAL.get(name) or getattr(responses, name)
        if RESPONSES[name] == "BANDS":
            bank.extend(make(*values, lambda_max(L) or 1.0))
        else:
            bank.append(make(*values))
    return bank


def run_eigs(arguments: Namespace) -> None:
    graph = files.read_graph(arguments)
    ids = graph.ids
    coords = files.read_coords(arguments, ids)
    L = _operator(graph, arguments)
    basis = eigenbasis(
        L, arguments.k, which=arguments.which, near=arguments.near, whole=arguments.whole
    )
    if basis.cut:
        warn(
            f"-k {arguments.k} cuts through the repeated eigenvalue "
            f"{basis.values[basis._in_cut()][-1]:.6g}; "
            "--whole gives all of its vectors"
        )
    vectors = from_gpu(basis.vectors).T
    names = [f"v{k} lambda={value!r}" for k, value in enumerate(basis.values.tolist(), 1)]
    files.write_result(arguments, ids, zip(names, vectors))
    if arguments.plot:
        shown = min(int((basis.values == 0).sum()), len(vectors) - 1)  # the first that varies
        canvas, coords = graph.canvas(L, coords)
        with files.picture(arguments.plot, coords, None) as (left, right):
            plot.signal(canvas, vectors[shown], coords, ax=left, label=f"eigenvector {shown + 1}")
            right.plot(range(1, len(vectors) + 1), basis.values, "o")
            right.set(xlabel="eigenvector", ylabel="λ")


def run_pagerank(arguments: Namespace) -> None:
    graph = files.read_graph(arguments, directed=not arguments.undirected)
    coords = files.read_coords(arguments, graph.ids)
    if graph.A.nnz and not graph.A.multiply(graph.A.T).nnz:
        report("every edge is taken as one-way; pass --undirected if they go both ways")
    restart, names = _restarts(arguments, graph.ids)
    ranks = pagerank(graph.A, arguments.damping, restart, tol=arguments.tol).T
    files.write_result(arguments, graph.ids, zip(names, ranks))
    if arguments.plot:
        edges = graph.A.maximum(graph.A.T)
        if coords is None:
            coords = graph.mesh.vertices if graph.mesh else plot.layout(edges)
        with files.picture(arguments.plot, coords) as (ax,):
            plot.signal(edges, ranks[0], coords, ax=ax, label=names[0])


def _restarts(arguments: Namespace, ids: Any) -> tuple[Any, list[str]]:
    """A column of weights for each ranking, and the rankings' names."""
    if arguments.restart and arguments.start:
        raise ValueError("give --restart or --from, and not both")
    if arguments.restart:
        weights, names = files.read_table(arguments, arguments.restart, ids)
        return weights, [f"pagerank {name}" for name in names]
    if not arguments.start:
        return np.ones((len(ids), 1)), ["pagerank"]
    if unknown := set(arguments.start).difference(ids):
        raise ValueError(f"--from {min(unknown)!r} is not a node; the first node is {ids[0]!r}")
    return np.isin(ids, arguments.start)[:, None], ["pagerank"]
