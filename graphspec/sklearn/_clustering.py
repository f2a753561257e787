"""Spectral clustering."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import issymmetric, qr
from sklearn import cluster
from sklearn.metrics import pairwise_kernels
from sklearn.utils.validation import check_random_state, validate_data

from .._backend import Array, Floats
from .._types import MatrixLike
from ._dense import THREAD_POOLS, lowest_span
from ._embedding import Embedder

ROUNDING = 1e-12  # relative: how far the two halves of a computed kernel may differ
SAMPLE = 500  # points for each cluster
FEW_POINTS = 5000  # on so few, the threads of k-means would only wait for those of BLAS to rest
REFINEMENTS = 20  # of the rotation, for assign_labels="discretize"


class SpectralClustering(Embedder, cluster.SpectralClustering):  # type: ignore[misc]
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
        The seed of k-means, and how many times it starts afresh. With more than 20,000 points,
        the starts may compete on a weighted sample, and the best is then refined on all.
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
        vectors = self._embed(X, int(self.n_neighbors), int(self.n_components or self.n_clusters))
        if self.assign_labels == "kmeans":
            self._rule = self._k_means(vectors)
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

    def _span(self, A: Any, count: int, tol: float) -> tuple[Floats, Floats] | None:
        if not isinstance(A, np.ndarray):
            return None
        is_symmetric = self.affinity != "precomputed" or issymmetric(A, rtol=ROUNDING)
        return lowest_span(A, count, tol) if is_symmetric else None

    def _k_means(self, vectors: Floats) -> Any:
        """With many points, the starts compete on a sample, and only the best sees them all."""
        rng = check_random_state(self.random_state)
        clusters = int(self.n_clusters)
        size = SAMPLE * max(10, clusters)
        model = cluster.KMeans(clusters, n_init=self.n_init, random_state=rng)
        if len(vectors) <= FEW_POINTS:
            with THREAD_POOLS.limit(limits=1, user_api="openmp"):
                return model.fit(vectors)
        if len(vectors) > 4 * size:
            # Small clusters lie far out, so far points are drawn more often and weigh less.
            squares = ((vectors - vectors.mean(axis=0)) ** 2).sum(axis=1)
            chances = squares + (squares.mean() or 1)
            drawn = rng.choice(len(vectors), size, p=chances / chances.sum())
            best = model.fit(vectors[drawn], sample_weight=1 / chances[drawn]).cluster_centers_
            model.set_params(init=best, n_init=1)
        return model.fit(vectors)

    def _kernel(self, X: Any, Y: Any) -> Array:
        options = dict(self.kernel_params or {})
        if not callable(self.affinity):
            options.update(gamma=float(self.gamma), degree=self.degree, coef0=self.coef0)
        return pairwise_kernels(X, Y, self.affinity, filter_params=True, **options)


class _Rotation:
    """Turns each cluster onto an axis (Damle, Minden and Ying, 2019; Yu and Shi, 2003)."""

    def __init__(self, vectors: Floats, refine: bool) -> None:
        count = vectors.shape[1]
        _, pivots = qr(vectors.T, mode="r", pivoting=True)  # one typical point for each cluster
        self._align(vectors[pivots[:count]].T)
        if refine:
            directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
            for _ in range(REFINEMENTS):
                self._align(directions.T @ np.eye(count)[self.predict(vectors)])

    def _align(self, targets: Floats) -> None:
        """Take the orthogonal matrix that is nearest to `targets`: its polar factor."""
        left, _, right = np.linalg.svd(targets)
        self._turn = left @ right

    def predict(self, vectors: Floats) -> Array:
        return np.abs(vectors @ self._turn).argmax(axis=1)
