"""Label spreading, solved for its limit."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.csgraph import dijkstra
from sklearn import semi_supervised
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._backend import Floats, threads
from .._errors import warn
from .._filters import apply_filter
from .._learning.labels import as_array, is_known, uniform
from .._operators import laplacian, operator
from .._types import MatrixLike
from ..responses import pagerank
from ._embedding import without_loops

# As shares of the labels' norm:
SPREADING_TOL = 1e-12  # the filter's error
FAINT = 1e-5  # the least that stands clear of that error
LEAST = 1e-300  # the least that keeps its digits in float64

SWEEP_TOL = 1e-10  # what the last sweep may add, as a share of what has arrived at each point
NODES_PER_SWEEP = 50  # a dense factor takes as long as one sweep for so many nodes
BLOCK = 512  # rows that a sweep updates at once
FEW_COLUMNS = 4  # BLAS copies the matrix for a block, which takes as long as so many products


class LabelSpreading(semi_supervised.LabelSpreading):  # type: ignore[misc]
    """Labels that spread from a few points over a graph. Unlabelled points have the label −1.

    It replaces ``sklearn.semi_supervised.LabelSpreading``. It solves for the limit of that
    iteration, so labels reach every connected point. A graph that is not symmetric, such as that of
    ``kernel="knn"``, takes scikit-learn's own iteration. A point that this does not reach gets the
    classes of the nearest one that it does.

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

    transduction_: np.ndarray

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
        given = as_array(y)
        if given.dtype.kind not in "OSUT":
            return self._fit(X, y)
        # scikit-learn knows no mark for unknown among text, so the classes go in as numbers.
        known = is_known(given.ravel())
        codes = np.full(given.size, -1)
        classes, codes[known] = np.unique(uniform(given.ravel()[known]), return_inverse=True)
        self._fit(X, codes.reshape(given.shape))
        self.classes_, self.transduction_ = classes, classes[self.transduction_]
        return self

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """Each class's probability for new points. One that is far from all takes the nearest's.

        Parameters
        ----------
        X : sparse or dense array, shape (points, features) or (points, samples)
            The new points, or their weights to those that were fitted.

        Examples
        --------
        >>> from graphspec.sklearn import LabelSpreading
        >>> LabelSpreading().fit([[0], [1]], [0, 1]).predict_proba([[99]]).round(3)
        array([[0.167, 0.833]])
        """
        with np.errstate(invalid="ignore"):
            shares = np.asarray(super().predict_proba(X))
        is_lost = np.isnan(shares).any(axis=1)
        if is_lost.any() and self.kernel == "precomputed":
            raise ValueError(f"sample {is_lost.argmax()} has no affinity to any that was fitted")
        if is_lost.any():
            points = validate_data(self, X, accept_sparse="csr", reset=False)[is_lost]
            shares[is_lost] = self.label_distributions_[pairwise_distances_argmin(points, self.X_)]
        return shares

    def _fit(self, X: Any, y: Any) -> Self:
        kernel = "rbf" if self.kernel == "precomputed" else self.kernel
        semi_supervised.LabelSpreading(**self.get_params() | {"kernel": kernel})._validate_params()
        self.X_, labels = validate_data(self, X, y, accept_sparse=["csr", "csc"])
        check_classification_targets(labels)
        if self.kernel == "rbf":
            A, spread = _rbf_kernel(self.X_, float(self.gamma)), _spread_densely
        else:
            A, spread = sp.csr_array(without_loops(self._get_kernel(self.X_))), _spread_by_filter
        self.classes_ = np.unique(labels[labels != -1])
        if not len(self.classes_):
            raise ValueError("y has no label; give at least one sample a label other than -1")
        if self.kernel != "rbf" and abs(A - A.T).max() > 1e-6 * A.max():
            theirs = semi_supervised.LabelSpreading(**self.get_params() | {"kernel": lambda *_: A})
            self.n_iter_ = theirs.fit(self.X_, labels).n_iter_
            self.label_distributions_ = _shares(A + A.T, theirs.label_distributions_)
        else:
            given = (labels[:, None] == self.classes_).astype(float)
            self.n_iter_ = 1
            self.label_distributions_ = _shares(A, spread(A, given, float(self.alpha)))
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]
        return self

    def _get_kernel(self, X: Any, y: Any = None) -> Any:
        """As scikit-learn's, whose arithmetic overflows if a parameter is a narrow integer."""
        if self.kernel == "precomputed":
            return X if y is None else y.T
        if self.kernel == "rbf":
            return rbf_kernel(X, y, gamma=float(self.gamma))
        if self.kernel == "knn" and y is None:
            search = NearestNeighbors(n_neighbors=int(self.n_neighbors), n_jobs=self.n_jobs)
            self.nn_fit = search.fit(X)  # where scikit-learn looks for it, to place new points
            return search.kneighbors_graph(X)
        return super()._get_kernel(X, y)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _rbf_kernel(X: Any, gamma: float) -> Floats:
    """scikit-learn's, on several threads, since an exponential that underflows is slow."""
    kernel: Floats = euclidean_distances(X.astype(np.float64), squared=True)

    def exponentiate(start: int, stop: int) -> None:
        rows = kernel[start:stop]
        np.exp(np.multiply(rows, -gamma, out=rows), out=rows)

    threads.for_chunks(exponentiate, len(kernel), kernel[0].nbytes)
    return kernel


def _spread_densely(A: Floats, sources: Floats, alpha: float) -> Floats:
    """(I − αS)⁻¹ · sources, for S = D^-1/2 A D^-1/2 without loops. It overwrites A with αS.

    No sum of weights cancels, so the little that arrives far from every label keeps its digits.
    """
    np.fill_diagonal(A, 0)
    degrees = A @ np.ones(len(A))
    scales = np.sqrt(alpha) / np.sqrt(np.where(degrees > 0, degrees, 1))
    A *= scales[:, None]
    A *= scales
    arrivals = _gauss_seidel(A, sources, alpha)
    if arrivals is None:
        system = np.negative(A)
        np.fill_diagonal(system, 1)
        factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
        arrivals = cho_solve(factor, sources, check_finite=False)
    return arrivals


def _gauss_seidel(W: Floats, sources: Floats, radius: float) -> Floats | None:
    """The solution of F = sources + W F, for W ≥ 0 with this spectral radius.

    It is None if a factor would be quicker.
    """
    most_sweeps = len(W) // NODES_PER_SWEEP
    if radius**most_sweeps > SWEEP_TOL:
        return None
    arrivals = np.array(sources, order="F")
    for _ in range(most_sweeps):
        before = arrivals.sum(axis=1)
        for start in range(0, len(W), BLOCK):
            rows = slice(start, start + BLOCK)
            arrivals[rows] = sources[rows] + _product(W[rows], arrivals)
        after = arrivals.sum(axis=1)
        if (after - before <= SWEEP_TOL * after).all():
            return arrivals
    return None


def _product(matrix: Floats, columns: Floats) -> Floats:
    if columns.shape[1] > FEW_COLUMNS:
        return matrix @ columns
    return np.column_stack([matrix @ column for column in columns.T])


def _spread_by_filter(A: sp.csr_array, sources: Floats, alpha: float) -> Floats:
    """The rows of (I − α D^-1/2 A D^-1/2)⁻¹ · sources, each on a scale of its own.

    Far from every label, they are less than a filter's error. So the points that stand clear of it
    become the sources for the rest, which are solved for again on their own scale.
    """
    L = laplacian(A, "normalized", symmetrize="mean")
    arrivals = np.zeros(sources.shape)
    pending = np.arange(len(sources))
    scale = 1.0  # of the present sources, beside the labels
    while scale > LEAST:
        spread = apply_filter(pagerank(1 - alpha), L, sources, tol=SPREADING_TOL).clip(0)
        totals = spread.sum(axis=1)
        clear = totals >= min(FAINT * float(np.linalg.norm(sources)), totals.max())
        arrivals[pending[clear]] = spread[clear]
        pending = pending[~clear]
        if not len(pending):
            break
        rows = L.tocsr()[~clear]
        sources = sources[~clear] - alpha / (1 - alpha) * (rows[:, clear] @ spread[clear])
        peak = sources.max()
        if not peak:
            break
        L = operator(rows[:, ~clear], (0, 2))
        sources = sources / peak
        scale *= peak
    return arrivals


def _shares(A: Any, arrivals: Floats) -> Floats:
    """Each class's share of what arrives at each point."""
    totals = arrivals.sum(axis=1, keepdims=True)
    is_reached = totals > LEAST
    shares = np.full(arrivals.shape, 1 / arrivals.shape[1])
    np.divide(arrivals, totals, out=shares, where=is_reached)
    reached, pending = np.flatnonzero(is_reached), np.flatnonzero(~is_reached)
    if not len(pending):
        return shares
    # What is left is beyond float64's range or an iteration's reach, so the nearest point decides.
    edges = sp.coo_array(A[pending])
    graph = sp.csr_array((edges.data, (pending.astype(np.int32)[edges.row], edges.col)), A.shape)
    _, _, origins = dijkstra(
        graph,
        directed=False,
        indices=reached,
        return_predecessors=True,
        unweighted=True,
        min_only=True,
    )
    nearest = origins[pending]
    shares[pending[nearest >= 0]] = shares[nearest[nearest >= 0]]
    alone = (nearest < 0).sum()
    if alone:
        warn(
            f"{alone:,} samples are connected to no label, so their classes are all equally likely"
        )
    return shares
