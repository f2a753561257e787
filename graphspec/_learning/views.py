"""A node's features as the linear models see them: its own, its neighbours', or smoothed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh

from .._backend import Array, from_gpu
from .._filters import ChebyshevFilter, apply_filter
from .._operators import Operator
from ..responses import pagerank

MOST_COLUMNS, RANK = 128, 96  # wider features are cut to so many principal directions
NARROW = 32  # fewer columns are a table, in which a row's length means something
RESTART = 0.05  # PageRank's probability in smoothing, which then reaches about 20 hops
STEEPNESS = 8  # of the high-pass response, exp(STEEPNESS · (λ − 1))
RANDOM_UNITS = 200  # in the curved view
OVERSAMPLING = 16  # spare directions, which speed up the subspace iteration
SUBSPACE_STEPS = 3  # the directions only feed a regression, and need not converge
SAMPLED_EDGES = 10_000
LEAST_SIZE = 1e-4  # a centred view that is smaller holds rounding, and is not scaled up


class Views:
    """`fitted` holds what the views took from the first graph. On another, they use it again."""

    def __init__(self, graph: Operator, X: Any, fitted: dict[str, Array]) -> None:
        self._graph = graph
        self._X = X.astype(np.float32, copy=False)
        self.fitted = fitted
        self._is_first = not fitted
        self.is_narrow = X.shape[1] < NARROW

    def __getitem__(self, name: str) -> Array:
        """Shape (n, columns). The last column is 1, and the others have a length of about 1."""
        makers = {
            "own": self._own,
            "smoothed": self._smoothed,
            "opposed": self._opposed,
            "around": self._around,
            "counts": self._counts,
            "curved": self._curved,
        }
        blocks = makers[name]()
        return np.hstack([*blocks, np.ones((len(blocks[0]), 1), np.float32)])

    @cached_property
    def likeness(self) -> tuple[float, float]:
        """The correlation of the features across a sample of edges, and its standard error."""
        (own,) = self._own()
        first, second = sp.triu(self._edges, 1).nonzero()
        if len(first) < 2:
            return 0.0, np.inf
        some = slice(0, None, 1 + len(first) // SAMPLED_EDGES)
        products = np.einsum("ij,ij->i", own[first[some]], own[second[some]])
        return float(products.mean()), float(products.std()) / len(products) ** 0.5

    def _own(self) -> list[Array]:
        return [self._centred("own", self._reduced)]

    def _smoothed(self) -> list[Array]:
        if self.is_narrow:
            return [self._bounded("smoothed", self._wide_mean)]
        return [_unit_rows(self._centred("smoothed", _unit_rows(self._wide_mean)))]

    def _opposed(self) -> list[Array]:
        """Only models in files of version 2 read this."""
        (own,) = self._own()
        return [opposer(self._graph)(own)]

    def _around(self) -> list[Array]:
        """A node's features, its neighbours' mean, its degree, and the smoothed features."""
        means = self._bounded("means", self._neighbours_mean(self._reduced))
        return [*self._own(), means, self._bounded("degree", self._degrees) / 2, *self._smoothed()]

    def _counts(self) -> list[Array]:
        """How many neighbours and features a node has, which scaling and averaging both hide."""
        entries = np.log1p((self._X != 0).sum(axis=1), dtype=np.float32)[:, None]
        hops = [np.hstack([self._degrees, entries])]
        for _ in range(2):
            hops.append(self._neighbours_mean(hops[-1]))
        columns = np.hstack(hops).T
        return [self._bounded(f"count {k}", x[:, None]) / 2 for k, x in enumerate(columns)]

    def _curved(self) -> list[Array]:
        """Random ReLU units of a node's own features, so that a linear model can follow a curve."""
        (own,) = self._own()
        rng = np.random.default_rng(0)
        shape = own.shape[1] + 1, RANDOM_UNITS
        units = self._once("units", lambda: rng.standard_normal(shape, np.float32))
        weights, biases = units[:-1], units[-1] / 2
        return [self._centred("curved", np.maximum(own @ weights + biases, 0))]

    def _neighbours_mean(self, x: Array) -> Array:
        """A node without neighbours keeps its own value."""
        total = self._edges.sum(axis=1)[:, None]
        return np.divide(self._edges @ x, total, x.copy(), where=total > 0)

    @cached_property
    def _edges(self) -> sp.csr_array:
        """The weights between different nodes, each row up to a factor."""
        # Off its diagonal L is −D^(−1/2) A D^(−1/2), and its null vector is along D^(1/2) 1.
        L = self._graph.tocsr()
        roots = from_gpu(self._graph.facts.null_vector)
        edges = (sp.diags_array(L.diagonal()) - L) @ sp.diags_array(roots / roots.max())
        return edges.astype(np.float32)

    @property
    def _degrees(self) -> Array:
        return np.log1p(np.diff(self._edges.indptr), dtype=np.float32)[:, None]

    @cached_property
    def _wide_mean(self) -> Array:
        """H x / H 1, for personalised PageRank H: a weighted mean over a wide neighbourhood."""
        x = np.column_stack([self._reduced, np.ones(len(self._reduced), np.float32)])
        x = apply_filter(pagerank(RESTART), self._graph, x, method="chebyshev", tol=1e-3)
        return x[:, :-1] / x[:, -1:]

    @cached_property
    def _reduced(self) -> Array:
        if self._X.shape[1] <= MOST_COLUMNS:
            return self._X.toarray() if sp.issparse(self._X) else self._X
        return self._X @ self._once("directions", lambda: _leading_directions(self._X))

    def _centred(self, name: str, x: Array) -> Array:
        """x less its columns' means, and scaled so that its rows have a mean square length of 1."""
        x = x - self._once(f"{name} mean", lambda: x.mean(axis=0, dtype=float).astype(np.float32))
        size = self._once(f"{name} size", lambda: np.sqrt((x * x).sum(dtype=float) / len(x)))
        if size > LEAST_SIZE:
            x /= float(size)
        return x

    def _bounded(self, name: str, x: Array) -> Array:
        """Centred, and no longer in any row than in the first graph's longest.

        Means over many neighbours vary little, and so are scaled up much. A node with far more or
        fewer of them would lie hundreds of spreads out, where no fitted slope holds.
        """
        x = self._centred(name, x)
        lengths = np.linalg.norm(x, axis=1, keepdims=True)
        if self._is_first:
            self.fitted[f"{name} reach"] = lengths.max()
        reach = float(self.fitted.get(f"{name} reach", np.inf))  # older files lack it
        return x * np.divide(reach, lengths, np.ones_like(lengths), where=lengths > reach)

    def _once(self, name: str, compute: Callable[[], Array]) -> Array:
        if name not in self.fitted:
            self.fitted[name] = compute()
        return self.fitted[name]


def opposer(graph: Operator) -> Callable[[Array], Array]:
    """Keeps the part of a signal that changes sign between neighbours, with rows of length 1."""
    high_pass = ChebyshevFilter(lambda lam: np.exp(STEEPNESS * (lam - 1)), graph)
    return lambda x: _unit_rows(high_pass @ x)


def _unit_rows(x: Array) -> Array:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-6)


def _leading_directions(X: Any) -> Array:
    """About the leading right singular vectors, by a few steps of subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((X.shape[1], RANK + OVERSAMPLING), np.float32)
    for _ in range(SUBSPACE_STEPS):
        basis = np.linalg.qr(X.T @ (X @ basis))[0]
    image = X @ basis
    _, ritz_vectors = eigh(image.T @ image)
    return basis @ ritz_vectors[:, -RANK:]
