"""The spectral embedding, and the placing of new points in it."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import base, manifold
from sklearn.metrics import pairwise_kernels
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted, check_symmetric, validate_data

from .._backend import Array, Floats
from .._errors import ConvergenceError, warn
from .._operators import Operator, laplacian
from .._spectrum import eigenbasis
from .._types import MatrixLike

EIGEN_TOL = 1e-4  # for eigen_tol="auto"
MOST_PAIRS = 1000


def without_loops(affinity: Any) -> Any:
    """scikit-learn leaves a point's affinity to itself out of the Laplacian."""
    if not sp.issparse(affinity):
        A = np.array(affinity, np.float64)
        np.fill_diagonal(A, 0)
        return A
    A = sp.csr_array(affinity, dtype=np.float64)
    loops = A.diagonal()
    return A - sp.diags_array(loops) if loops.any() else A


def _in_precision_of(X: Any, coordinates: Floats) -> np.ndarray:
    """As scikit-learn keeps float32."""
    dtypes = X.dtypes if hasattr(X, "dtypes") else [getattr(X, "dtype", None)]
    return coordinates.astype(np.float32) if all(t == np.float32 for t in dtypes) else coordinates


def _lowest_pairs(L: Operator, count: int, tol: float) -> tuple[Floats, Floats]:
    """Clusters far apart have eigenvalues that are lost in rounding, but vectors that are not."""
    asked = count
    while True:
        try:
            basis = eigenbasis(L, asked, tol=tol)
            return basis.values[:count], basis.vectors[:, :count].copy()
        except ConvergenceError:
            if asked >= min(L.shape[0], MOST_PAIRS):
                raise
            asked = min(2 * asked, L.shape[0])


def _eigenpairs(A: Any, count: int, tol: float) -> tuple[Floats, Floats]:
    """The random walk's lowest, of which the first is constant."""
    try:
        L = laplacian(A, "random_walk")
    except ValueError:  # scikit-learn averages the two directions, with a warning
        L = laplacian(check_symmetric(A), "random_walk")
    values, vectors = _lowest_pairs(L, count, tol)
    zeros = (values == 0).sum()
    if zeros > 1:
        warn(
            "the graph is not connected, so the first coordinates only tell its components "
            "apart, the largest first"
        )
        # Turn the null space's basis, in the masses' inner product, to begin with the constant.
        root = np.sqrt(L.mass)[:, None]  # type: ignore[arg-type]
        spanned = root * np.column_stack([np.ones(len(root)), vectors[:, : zeros - 1]])
        vectors[:, :zeros] = -np.linalg.qr(spanned)[0] / root
    return values, vectors


class Embedder:
    """What embedding and clustering share: a graph, its eigenvectors, and a way to new points."""

    affinity: Any
    eigen_tol: Any
    n_jobs: int | None
    _vectors: Floats

    def _kernel(self, X: Any, Y: Any) -> Array:
        raise NotImplementedError

    def _embed(self, X: Any, neighbours: int, count: int) -> Floats:
        """The random walk's lowest eigenvectors."""
        if count > X.shape[0]:
            raise ValueError(f"{count} eigenvectors need as many samples, not {X.shape[0]}")
        self._points = X
        self._search = None
        affinity = X
        if self.affinity != "precomputed":
            metric = "precomputed" if "precomputed" in str(self.affinity) else "euclidean"
            self._search = NearestNeighbors(
                n_neighbors=neighbours, metric=metric, n_jobs=self.n_jobs
            ).fit(X)
            affinity = self._affinities(X)
            affinity = (affinity + affinity.T) / 2
        self.affinity_matrix_ = affinity
        self._loops = affinity.diagonal()
        tol = EIGEN_TOL if self.eigen_tol == "auto" else float(np.clip(self.eigen_tol, 1e-10, 1e-3))
        A = without_loops(affinity)
        self._values, self._vectors = self._span(A, count, tol) or _eigenpairs(A, count, tol)
        return np.asarray(self._vectors, np.float64)

    def _span(self, A: Any, count: int, tol: float) -> tuple[Floats, Floats] | None:
        """Any basis of the lowest eigenvectors' span, if that will do and is quicker to find."""
        return None

    def _affinities(self, X: Any) -> Any:
        if self._search is None:
            return X
        if "nearest_neighbors" in str(self.affinity):
            return self._search.kneighbors_graph(X)
        return self._kernel(X, self._points)

    def _place(self, X: Any) -> Floats:
        """By Nyström's formula, v(x) = Σⱼ w(x, j) v(j) / ((1 − λ) Σⱼ w(x, j)).

        A point that was fitted keeps its own place.
        """
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        is_of_points = "precomputed" not in str(self.affinity)
        if is_of_points and sp.issparse(X) != sp.issparse(self._points):  # searches take one kind
            X = X.toarray() if sp.issparse(X) else sp.csr_array(X)
        weights = self._affinities(X)
        totals = np.asarray(weights.sum(axis=1)).reshape(-1, 1)
        if self._search is None and not totals.all():
            raise ValueError(f"sample {totals.argmin()} has no affinity to any that was fitted")
        nearest = np.asarray(weights.argmax(axis=1)).ravel()
        takes_nearest = totals == 0
        if self._search is not None:
            distances, nearest = (part[:, 0] for part in self._search.kneighbors(X, 1))
            if is_of_points:  # a search's own zeros can be inexact
                distances = np.asarray(abs(X - self._points[nearest]).sum(axis=1)).ravel()
            takes_nearest |= distances[:, None] == 0
        # The fit left out each point's affinity to itself. The nearest point's stands in for it.
        strongest = np.ravel(weights[np.arange(len(nearest)), nearest])
        loops = np.minimum(strongest, self._loops[nearest])[:, None]
        walk_values = 1 - self._values  # the eigenvalues of D⁻¹A
        divisors = walk_values * (totals - loops) + loops
        stable = np.where(loops > 0, walk_values > 0, abs(walk_values) > 1e-3) & ~takes_nearest
        placed: Floats = self._vectors[nearest]
        np.divide(weights @ self._vectors, divisors, out=placed, where=stable)
        return placed


class SpectralEmbedding(Embedder, base.TransformerMixin, manifold.SpectralEmbedding):  # type: ignore[misc]
    """Laplacian eigenmaps: coordinates in which similar points lie near each other.

    It replaces ``sklearn.manifold.SpectralEmbedding``, and can also `transform` new points. Sparse
    points get nearest neighbours too, where scikit-learn warns and takes the "rbf" kernel.

    Parameters
    ----------
    n_components : int
        How many coordinates each point gets.
    affinity : str or callable
        How the graph is made: "nearest_neighbors", "rbf", "precomputed",
        "precomputed_nearest_neighbors", or a function of the points.
    gamma : float, optional
        For "rbf", the weights are exp(−gamma · d²). The default is 1 over the number of features.
    random_state, eigen_solver : optional
        These have no effect, since graphspec picks the solver and no result is random.
    eigen_tol : float or "auto"
        The residual allowed in each eigenvector. "auto" is 10⁻⁴.
    n_neighbors : int, optional
        How many neighbours each point chooses, itself included. The default is a tenth of the
        points.
    n_jobs : int, optional
        How many workers search for neighbours.

    Attributes
    ----------
    embedding_ : ndarray, shape (samples, n_components)
        The coordinates of the fitted points.
    affinity_matrix_ : array, shape (samples, samples)
        The graph.

    References
    ----------
    Belkin and Niyogi (2003). Laplacian eigenmaps for dimensionality reduction and data
    representation. Neural Computation 15, 1373–1396.

    Examples
    --------
    >>> import numpy as np
    >>> from graphspec.sklearn import SpectralEmbedding
    >>> points = np.random.default_rng(0).random((200, 5))
    >>> SpectralEmbedding(2).fit(points).transform(points[:3] + 0.01).shape
    (3, 2)
    """

    def fit(self, X: MatrixLike, y: ArrayLike | None = None) -> Self:
        """Embed some points, or the nodes of a precomputed graph.

        Parameters
        ----------
        X : sparse or dense array, shape (samples, features) or (samples, samples)
            The points, or the graph.
        y : optional
            It is ignored.

        Returns
        -------
        self
            This estimator, now fitted.

        Examples
        --------
        >>> import graphspec as gs
        >>> from graphspec.sklearn import SpectralEmbedding
        >>> SpectralEmbedding(2, affinity="precomputed").fit(gs.graphs.path(9)).embedding_.shape
        (9, 2)
        """
        self._validate_params()
        points = validate_data(self, X, accept_sparse="csr", dtype=np.float64, ensure_min_samples=2)
        self.n_neighbors_ = int(self.n_neighbors or max(points.shape[0] // 10, 2))
        self.gamma_ = 1 / points.shape[1] if self.gamma is None else float(self.gamma)
        embedding = self._embed(points, self.n_neighbors_, int(self.n_components) + 1)[:, 1:]
        self.embedding_ = _in_precision_of(X, embedding)
        return self

    def fit_transform(self, X: MatrixLike, y: ArrayLike | None = None) -> np.ndarray:
        """Embed some points, and give their coordinates.

        Parameters
        ----------
        X, y : arrays
            As in `fit`.

        Returns
        -------
        ndarray, shape (samples, n_components)
            The coordinates.

        Examples
        --------
        >>> import graphspec as gs
        >>> from graphspec.sklearn import SpectralEmbedding
        >>> SpectralEmbedding(1, affinity="precomputed").fit_transform(gs.graphs.path(9)).shape
        (9, 1)
        """
        return self.fit(X).embedding_

    def transform(self, X: MatrixLike) -> np.ndarray:
        """The coordinates of new points.

        Parameters
        ----------
        X : sparse or dense array
            The new points. With a precomputed graph, each row holds a new point's affinities to the
            fitted points, in order.

        Returns
        -------
        ndarray, shape (samples, n_components)
            The coordinates.

        Examples
        --------
        >>> from graphspec.sklearn import SpectralEmbedding
        >>> SpectralEmbedding(1, affinity="rbf").fit([[0], [1], [2]]).transform([[0.5]]).shape
        (1, 1)
        """
        return _in_precision_of(X, self._place(X)[:, 1:])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """A name for each coordinate.

        Parameters
        ----------
        input_features : optional
            It is ignored.

        Returns
        -------
        ndarray of str
            The names.

        Examples
        --------
        >>> from graphspec.sklearn import SpectralEmbedding
        >>> SpectralEmbedding(2).get_feature_names_out().tolist()
        ['spectralembedding0', 'spectralembedding1']
        """
        return np.array([f"spectralembedding{k}" for k in range(self.n_components)], object)

    def _kernel(self, X: Any, Y: Any) -> Array:
        if not callable(self.affinity):
            return pairwise_kernels(X, Y, "rbf", gamma=self.gamma_)
        if X is Y:
            return self.affinity(X)
        both = sp.vstack([X, Y]) if sp.issparse(X) else np.vstack([X, Y])
        return sp.csr_array(self.affinity(both))[: X.shape[0], X.shape[0] :]
