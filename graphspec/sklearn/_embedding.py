"""scikit-learn's spectral estimators, with its arguments, on graphspec's solvers."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.linalg import qr

from ._backend import Array, Floats
from ._errors import optional_import
from ._filters import apply_filter
from ._operators import laplacian
from ._spectrum import eigenbasis
from ._tasks import interpolate
from ._types import MatrixLike
from .responses import pagerank

if not TYPE_CHECKING:
    optional_import("sklearn", "sklearn")
from sklearn import base, cluster, manifold, semi_supervised
from sklearn.metrics import pairwise_kernels
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_symmetric, validate_data

__all__ = ["LabelSpreading", "SpectralClustering", "SpectralEmbedding"]

EIGEN_TOL = 1e-4  # for eigen_tol="auto"
SPREADING_TOL, FAINT = 1e-11, 1e-7  # of the labels' norm: the error, and what stands clear of it


def _without_loops(affinity: Any) -> sp.csr_array:
    """scikit-learn leaves a point's affinity to itself out of the Laplacian."""
    A = sp.csr_array(affinity, dtype=np.float64)
    return A - sp.diags_array(loops) if (loops := A.diagonal()).any() else A


class _Embedder:
    """What embedding and clustering share: a graph, its eigenvectors, and a way to new points."""

    affinity: Any
    eigen_tol: Any
    n_jobs: int | None
    _vectors: Floats

    def _kernel(self, X: Any, Y: Any) -> Array:
        raise NotImplementedError

    def _embed(self, X: Any, neighbours: int, count: int) -> Floats:
        """The random walk's lowest eigenvectors, of which the first is constant."""
        if count > X.shape[0]:
            raise ValueError(f"{count} eigenvectors need as many samples, not {X.shape[0]}")
        self._points, self._search, affinity = X, None, X
        if self.affinity != "precomputed":
            metric = "precomputed" if "precomputed" in str(self.affinity) else "euclidean"
            self._search = NearestNeighbors(
                n_neighbors=neighbours, metric=metric, n_jobs=self.n_jobs
            ).fit(X)
            affinity = self._affinities(X)
            affinity = (affinity + affinity.T) / 2
        self.affinity_matrix_ = affinity
        A = _without_loops(affinity)
        try:
            L = laplacian(A, "random_walk")
        except ValueError:  # scikit-learn averages the two directions, with a warning
            L = laplacian(check_symmetric(A), "random_walk")
        tol = EIGEN_TOL if self.eigen_tol == "auto" else float(np.clip(self.eigen_tol, 1e-10, 1e-3))
        basis = eigenbasis(L, count, tol=tol)
        vectors, self._values, zeros = basis.vectors.copy(), basis.values, (basis.values == 0).sum()
        if zeros > 1:
            warnings.warn(
                "the graph is not connected, so the first coordinates only tell its components "
                "apart, the largest first",
                stacklevel=3,
            )
            root = np.sqrt(L.mass)[:, None]  # type: ignore[arg-type]
            spanned = root * np.column_stack([np.ones(len(root)), vectors[:, : zeros - 1]])
            vectors[:, :zeros] = -np.linalg.qr(spanned)[0] / root
        self._vectors = vectors
        return np.asarray(vectors, np.float64)

    def _affinities(self, X: Any) -> Any:
        if self._search is None:
            return X
        if "nearest_neighbors" in str(self.affinity):
            return self._search.kneighbors_graph(X)
        return self._kernel(X, self._points)

    def _place(self, X: Any) -> Floats:
        """By Nyström's formula. A point that was fitted keeps its own place."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        weights = self._affinities(X)
        totals = np.asarray(weights.sum(axis=1)).reshape(-1, 1)
        if self._search is None and not totals.all():
            raise ValueError(f"sample {totals.argmin()} has no affinity to any that was fitted")
        placed: Floats = weights @ self._vectors / np.where(totals > 0, totals, 1)
        placed /= np.maximum(1 - self._values, 0.5)
        if self._search is not None:
            distances, nearest = (part[:, 0] for part in self._search.kneighbors(X, 1))
            if "precomputed" not in str(self.affinity):  # a search's own zeros can be inexact
                distances = np.asarray(abs(X - self._points[nearest]).sum(axis=1)).ravel()
            own = (distances == 0) | (totals[:, 0] == 0)
            placed[own] = self._vectors[nearest[own]]
        return placed


class SpectralEmbedding(_Embedder, base.TransformerMixin, manifold.SpectralEmbedding):  # type: ignore[misc]
    """Laplacian eigenmaps: coordinates in which similar points lie near each other.

    It replaces ``sklearn.manifold.SpectralEmbedding``, and can also `transform` new points.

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
        self.n_neighbors_ = self.n_neighbors or max(points.shape[0] // 10, 2)
        self.gamma_ = 1 / points.shape[1] if self.gamma is None else self.gamma
        self.embedding_ = self._embed(points, self.n_neighbors_, self.n_components + 1)[:, 1:]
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
        return self._place(X)[:, 1:]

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


class SpectralClustering(_Embedder, cluster.SpectralClustering):  # type: ignore[misc]
    """Clusters of the low eigenvectors, which follow a graph's weak cuts whatever their shape.

    It replaces ``sklearn.cluster.SpectralClustering``, and can also `predict` for new points.

    Parameters
    ----------
    n_clusters : int
        How many clusters to find.
    eigen_solver, verbose : optional
        These have no effect.
    n_components : int, optional
        How many eigenvectors to use. The default is `n_clusters`.
    random_state, n_init : optional
        The seed of k-means, and how many times it starts afresh.
    affinity : str or callable
        How the graph is made: "nearest_neighbors", "precomputed", "precomputed_nearest_neighbors",
        or one of scikit-learn's pairwise kernels, such as "rbf".
    gamma, degree, coef0, kernel_params : optional
        The parameters of that kernel.
    n_neighbors : int
        How many neighbours each point chooses, itself included.
    eigen_tol : float or "auto"
        The residual allowed in each eigenvector. "auto" is 10⁻⁴.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}
        How the eigenvectors become clusters.
    n_jobs : int, optional
        How many workers search for neighbours.

    Attributes
    ----------
    labels_ : ndarray, shape (samples,)
        The cluster of each fitted point.
    affinity_matrix_ : array, shape (samples, samples)
        The graph.

    References
    ----------
    Yu and Shi (2003). Multiclass spectral clustering. ICCV.

    Damle, Minden and Ying (2019). Simple, direct and efficient multi-way spectral clustering.
    doi:10.1093/imaiai/iay008.

    Examples
    --------
    >>> import numpy as np
    >>> from graphspec.sklearn import SpectralClustering
    >>> points = np.array([[0], [0.1], [0.2], [2], [2.1], [2.2]])
    >>> model = SpectralClustering(2, random_state=0).fit(points)
    >>> bool(model.predict([[1.9]])[0] == model.labels_[-1] != model.labels_[0])
    True
    """

    def fit(self, X: MatrixLike, y: ArrayLike | None = None) -> Self:
        """Cluster some points, or the nodes of a precomputed graph.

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
        >>> import numpy as np
        >>> import graphspec as gs
        >>> from graphspec.sklearn import SpectralClustering
        >>> model = SpectralClustering(2, affinity="precomputed").fit(gs.graphs.path(10))
        >>> np.bincount(model.labels_)
        array([5, 5])
        """
        self._validate_params()
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, ensure_min_samples=2)
        vectors = self._embed(X, self.n_neighbors, self.n_components or self.n_clusters)
        if self.assign_labels == "kmeans":
            options = {"n_init": self.n_init, "random_state": self.random_state}
            self._rule = cluster.KMeans(self.n_clusters, **options).fit(vectors)
        else:
            self._rule = _Rotation(vectors, refine=self.assign_labels == "discretize")
        self.labels_ = self._rule.predict(vectors)
        return self

    def predict(self, X: MatrixLike) -> np.ndarray:
        """The clusters of new points.

        Parameters
        ----------
        X : sparse or dense array
            The new points. With a precomputed graph, each row holds a new point's affinities to the
            fitted points, in order.

        Returns
        -------
        ndarray, shape (samples,)
            The number of each point's cluster.

        Examples
        --------
        >>> from graphspec.sklearn import SpectralClustering
        >>> SpectralClustering(2).fit([[0], [0.1], [2], [2.1]]).predict([[0.2], [1.9]]).shape
        (2,)
        """
        placed = self._place(X)
        return np.asarray(self._rule.predict(placed))

    def _kernel(self, X: Any, Y: Any) -> Array:
        named = {name: getattr(self, name) for name in ("gamma", "degree", "coef0")}
        options = (self.kernel_params or {}) | ({} if callable(self.affinity) else named)
        return pairwise_kernels(X, Y, self.affinity, filter_params=True, **options)


class _Rotation:
    """Turns each cluster onto an axis (Damle, Minden and Ying, 2019; Yu and Shi, 2003)."""

    def __init__(self, vectors: Floats, refine: bool) -> None:
        count = vectors.shape[1]
        self._align(vectors[qr(vectors.T, mode="r", pivoting=True)[1][:count]].T)
        directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        for _ in range(20 * refine):
            self._align(directions.T @ np.eye(count)[self.predict(vectors)])

    def _align(self, targets: Floats) -> None:
        left, _, right = np.linalg.svd(targets)
        self._turn = left @ right

    def predict(self, vectors: Floats) -> Array:
        return np.abs(vectors @ self._turn).argmax(axis=1)


class LabelSpreading(semi_supervised.LabelSpreading):  # type: ignore[misc]
    """Labels that spread from a few points over a graph. Unlabelled points have the label −1.

    It replaces ``sklearn.semi_supervised.LabelSpreading``. It solves for the limit of that
    iteration, so labels reach every connected point. A graph that is not symmetric, such as that of
    ``kernel="knn"``, is left to scikit-learn's own iteration.

    Parameters
    ----------
    kernel : {"rbf", "knn", "precomputed"} or callable
        How the graph is made.
    gamma : float
        For "rbf", the weights are exp(−gamma · d²).
    n_neighbors, n_jobs : optional
        For "knn", how many neighbours each point chooses, and how many workers search for them.
    alpha : float between 0 and 1
        How much a point follows its neighbours, and not the label that it was given.
    max_iter, tol : optional
        When scikit-learn's iteration stops. They have no effect on a symmetric graph.

    Attributes
    ----------
    transduction_ : ndarray, shape (samples,)
        The label of each fitted point.
    label_distributions_ : ndarray, shape (samples, classes)
        Their probabilities. In a component with no label all are equal, and a warning says so.

    References
    ----------
    Zhou, Bousquet, Lal, Weston and Schölkopf (2004). Learning with local and global consistency.
    NeurIPS 16.

    Examples
    --------
    >>> from graphspec.sklearn import LabelSpreading
    >>> LabelSpreading().fit([[0], [0.1], [0.9], [1]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Spread the labels over some points, or over the nodes of a precomputed graph.

        Parameters
        ----------
        X : sparse or dense array, shape (samples, features) or (samples, samples)
            The points, or the graph.
        y : array, shape (samples,)
            The labels, with −1 where there is none.

        Returns
        -------
        self
            This estimator, now fitted.

        Examples
        --------
        >>> import graphspec as gs
        >>> from graphspec.sklearn import LabelSpreading
        >>> model = LabelSpreading("precomputed").fit(gs.graphs.path(4), [0, -1, -1, 1])
        >>> model.transduction_
        array([0, 0, 1, 1])
        """
        if self.kernel == "knn":
            super().fit(X, y)
            return self
        kernel = "rbf" if self.kernel == "precomputed" else self.kernel
        semi_supervised.LabelSpreading(**self.get_params() | {"kernel": kernel})._validate_params()
        self.X_, labels = validate_data(self, X, y, accept_sparse=["csr", "csc"])
        check_classification_targets(labels)
        A = _without_loops(self._get_kernel(self.X_))
        if callable(self.kernel) and abs(A - A.T).max() > 1e-6 * A.max():
            super().fit(X, y)
            return self
        self.classes_, self.n_iter_ = np.unique(labels[labels != -1]), 1
        if not len(self.classes_):
            raise ValueError("y has no label; give at least one sample a label other than -1")
        L, given = laplacian(A, "normalized"), 1.0 * (labels[:, None] == self.classes_)
        spread = apply_filter(pagerank(1 - self.alpha), L, given, tol=SPREADING_TOL).clip(0)
        totals = spread.sum(axis=1, keepdims=True)
        # Far from every label the totals are lost in the error, so neighbours decide.
        clear = totals[:, 0] > FAINT * np.linalg.norm(given)
        shares = spread / np.where(totals > 0, totals, 1)
        shares = shares if clear.all() else interpolate(laplacian(A), shares, clear).clip(0)
        shares = np.where(np.isnan(shares), 1, shares)
        self.label_distributions_ = shares / shares.sum(axis=1, keepdims=True)
        self.transduction_ = self.classes_[shares.argmax(axis=1)]
        return self

    def _get_kernel(self, X: Any, y: Any = None) -> Any:
        if self.kernel != "precomputed":
            return super()._get_kernel(X, y)
        return X if y is None else y.T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
