"""Identities that every g(L) satisfies, each with the slack that the accuracy promise allows."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.polynomial import Chebyshev
from scipy.linalg import norm
from scipy.sparse.csgraph import connected_components, dijkstra

from .. import _filters
from .._backend import Array, Floats, from_gpu
from .._filters.sampling import as_bank
from .._operators.core import Operator, require_local
from .._solvers.differences import EPS
from .._spectrum import eigenbasis
from .._spectrum.request import TINY
from .._types import Rng
from ._reference import MAX_NODES, null_vector, spectrum_for
from ._responses import Function, peak, points_between, values_of

# Of a large operator: the eigenvectors at each end, after so many zeros, and a series' degree.
EIGENVECTORS, MOST_ZEROS, SERIES_DEGREE = 6, 100, 400
ROUNDING = 1e-12  # of max|g|: what a method may lose on the null space, apart from a long series

Miss = tuple[float, float]  # how far apart two sides are, and how far apart they may be


def check_identities(
    g: Callable[[Any], Any] | Sequence[Callable[[Any], Any]],
    L: Operator,
    *,
    method: str = "auto",
    tol: float = 1e-6,
    rng: Rng = 0,
) -> None:
    """Check that the filter for a response behaves as a function of the operator must.

    The identities are these. Each may miss by as much as the accuracy promise allows.

    - Linearity.
    - Self-adjointness for a real response, in the inner product that the operator's mass weights.
    - The product rule g(L) h(L) = (g·h)(L), where h is gentle heat.
    - Commuting with L, and commuting with a renumbering of the nodes.
    - Eigenvectors are scaled by g(λ).
    - The null space is scaled by g(0) exactly, to rounding.
    - Locality, if the filter is a polynomial: with degree K, an impulse reaches only K hops.

    Parameters
    ----------
    g : callable or list of callables
        The response. The bands of a bank are checked one by one.
    L : Operator, shape (n, n)
        The operator. Above 3,000 nodes, only six eigenvectors at each end of the spectrum are
        tried. The filter must then also agree with a plain Chebyshev series of degree 400, as
        closely as that series fits the response.
    method, tol : optional
        The method and its accuracy, as in `graphspec.prepare_filter`.
    rng : Generator or int, optional
        The source of the signals. The default repeats exactly.

    Raises
    ------
    AssertionError
        If an identity fails. The message names it, and says by how much.
    ValueError
        If graphspec refuses the response. A refusal is never taken for a pass.

    Examples
    --------
    >>> import graphspec as gs
    >>> from graphspec import testing
    >>> L = gs.laplacian(gs.graphs.ring(12), "random_walk")
    >>> testing.check_identities(lambda lam: 1 / (1 + lam**2), L)
    """
    for band in as_bank(g)[0]:
        case = _Case(band, require_local(L), method, tol, np.random.default_rng(rng))
        for name, identity in IDENTITIES.items():
            for miss, allowed in identity(case):
                if not miss <= allowed + TINY:  # nothing is promised below the least number
                    raise AssertionError(
                        f"{name} fails for {band!r} on {L!r}, by the {case.H.method} method: the "
                        f"two sides differ by {miss:.2e}, and {allowed:.2e} is allowed"
                    )


class _Case:
    """A filter, with two random signals and some eigenpairs to try it on."""

    def __init__(
        self, g: Function, L: Operator, method: str, tol: float, rng: np.random.Generator
    ) -> None:
        self.g, self.L, self.tol, self.rng, self._method = g, L, tol, rng, method
        self.H = self.prepared(g, L)
        self.entries = L.tocsr()
        self.x, self.y = rng.standard_normal((2, L.shape[0]))
        self.values, self.vectors = _eigenpairs(g, L)
        self.low, self.peak = float(self.values.min()), peak(g, self.values)

    def prepared(self, g: Function, L: Operator) -> Any:
        return _filters.prepare_filter(g, L, method=self._method, tol=self.tol)

    def slack(self, *signals: Array) -> float:
        """The error allowed in filtering each of these, in all."""
        allowed = sum(self.tol * self.peak * _norm(x) for x in signals)
        if self.L.mass is None:
            return allowed
        # A power's error is relative to its result, which a mass can make longer than max|g|·‖x‖.
        return max(allowed, sum(self.tol * _norm(self.H @ x) for x in signals))

    def length(self, shift: float = 0.0) -> float:
        """A bound on ‖L − shift·I‖, which with a mass can exceed the spectral radius."""
        sizes = abs(self.entries - shift * sp.eye_array(self.L.shape[0]))
        return math.sqrt(sizes.sum(axis=0).max()) * math.sqrt(sizes.sum(axis=1).max())


def _eigenpairs(g: Function, L: Operator) -> tuple[Floats, Array]:
    """All of a small operator's, or some from each end of a large one's spectrum."""
    if L.shape[0] <= MAX_NODES:
        return spectrum_for(g, L)[:2]
    labels = connected_components(L.tocsr() != 0, directed=False)[1]
    zeros = min(MOST_ZEROS, len(np.unique(labels[null_vector(L) != 0])))
    lowest = eigenbasis(L, zeros + EIGENVECTORS, tol=1e-12, progress=False)
    highest = eigenbasis(L, EIGENVECTORS, which="highest", tol=1e-12, progress=False)
    vectors = np.hstack([from_gpu(lowest.vectors), from_gpu(highest.vectors)])
    return np.append(lowest.values, highest.values), vectors


def _norm(x: Array) -> float:
    """By BLAS, which neither overflows nor underflows."""
    return float(norm(np.ravel(x), check_finite=False))


def _linearity(case: _Case) -> Iterator[Miss]:
    H, x, y = case.H, case.x, case.y
    both = 2 * x - 3 * y
    yield _norm(H @ both - (2 * (H @ x) - 3 * (H @ y))), case.slack(both, 2 * x, 3 * y)


def _self_adjointness(case: _Case) -> Iterator[Miss]:
    if np.iscomplexobj(values_of(case.g, case.values)):
        return
    H, x, y = case.H, case.x, case.y
    mass = 1.0 if case.L.mass is None else case.L.mass / case.L.mass.max()
    miss = abs(np.vdot(mass * y, H @ x) - np.vdot(H @ y, mass * x))
    yield float(miss), _norm(mass * y) * case.slack(x) + _norm(mass * x) * case.slack(y)


def _product_rule(case: _Case) -> Iterator[Miss]:
    # With this unit ‖h(L)‖ is at most e, whatever the masses.
    g, low, unit = case.g, case.low, case.length(case.low) or 1.0
    unit = max(unit, 1e-3 * abs(low))

    def h(lam: Array) -> Array:
        return np.exp((low - lam) / unit)

    def product(lam: Array) -> Array:
        # The array keeps its class, by which the library watches the comparisons in g.
        return values_of(g, np.asanyarray(lam, float)) * h(lam)

    if hasattr(g, "knots"):
        vars(product)["knots"] = g.knots
    first = case.H @ case.x
    in_turn = _filters.apply_filter(h, case.L, first, tol=case.tol)
    at_once = case.prepared(product, case.L) @ case.x
    yield _norm(in_turn - at_once), (1 + math.e) * case.slack(case.x) + case.tol * _norm(first)


def _commuting(case: _Case) -> Iterator[Miss]:
    H, entries, x = case.H, case.entries, case.x
    miss = _norm(H @ (entries @ x) - entries @ (H @ x))
    yield miss, case.slack(entries @ x) + case.length() * case.slack(x)


def _renumbering(case: _Case) -> Iterator[Miss]:
    order = case.rng.permutation(case.L.shape[0])
    renumbered = case.prepared(case.g, case.L.renumbered(order))
    yield _norm(renumbered @ case.x[order] - (case.H @ case.x)[order]), 2 * case.slack(case.x)


def _eigenvectors(case: _Case) -> Iterator[Miss]:
    vectors = case.vectors / np.abs(case.vectors).max(axis=0)
    misses = case.H @ vectors - vectors * values_of(case.g, case.values)
    for vector, miss in zip(vectors.T, misses.T):
        # The eigenpair has an error of its own, which is far smaller.
        yield _norm(miss), 1.1 * case.tol * case.peak * _norm(vector)


def _plain_series(case: _Case) -> Iterator[Miss]:
    """For the middle of a spectrum whose eigenvectors are too costly to find."""
    low, high = case.values.min(), case.values.max()
    if len(case.values) == case.L.shape[0] or low == high:
        return
    g, x = functools.partial(values_of, case.g), case.x
    series = Chebyshev.interpolate(g, SERIES_DEGREE, (low, high))
    points = points_between(case.g, case.values)
    misfit = float(np.abs(series(points) - g(points)).max()) * case.L.coordinates.amplification
    if not misfit < case.peak:  # then it could show nothing
        return
    scaled = (2 * case.entries - (low + high) * sp.eye_array(len(x))) / (high - low)
    before, term, total = scaled @ x, x, 0 * x  # T₋₁ is T₁
    for coefficient in series.coef:
        total = total + coefficient * term
        before, term = term, 2 * (scaled @ term) - before
    yield _norm(case.H @ x - total), 1.1 * case.slack(x) + 2 * misfit * _norm(x)


def _null_space(case: _Case) -> Iterator[Miss]:
    count, labels = connected_components(case.entries != 0, directed=False)
    z = null_vector(case.L) * case.rng.uniform(1, 2, count)[labels]
    if z.any():
        # A polynomial's slope at the end of its interval turns rounding into an error there.
        rounding = ROUNDING + 10 * EPS * case.H.degree**2
        miss = _norm(case.H @ z - values_of(case.g, np.zeros(1)) * z)
        yield miss, rounding * case.peak * _norm(z)


def _locality(case: _Case) -> Iterator[Miss]:
    if case.H.method != "chebyshev":
        return
    node = case.rng.integers(case.L.shape[0])
    hops = dijkstra(case.entries != 0, indices=node, unweighted=True)
    # The filter's own degree often spans the graph, so a short series is tried too.
    for H in case.H, _filters.prepare_filter(case.g, case.L, degree=2):
        yield _norm((H @ (1.0 * (hops == 0)))[hops > H.degree]), 0.0


IDENTITIES: dict[str, Callable[[_Case], Iterator[Miss]]] = {
    "linearity": _linearity,
    "self-adjointness": _self_adjointness,
    "the product rule g(L) h(L) = (gh)(L)": _product_rule,
    "commuting with L": _commuting,
    "commuting with a renumbering": _renumbering,
    "scaling eigenvectors by g(λ)": _eigenvectors,
    "agreeing with a plain Chebyshev series": _plain_series,
    "passing the null space exactly": _null_space,
    "locality": _locality,
}
