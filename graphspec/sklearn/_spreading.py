"""Label spreading, solved for its limit."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import dijkstra
from sklearn import semi_supervised
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._backend import Floats
from .._filters import apply_filter
from .._operators import laplacian, operator
from .._types import MatrixLike
from ..responses import pagerank
from ._embedding import without_loops

# As shares of the labels' norm:
SPREADING_TOL = 1e-12  # the filter's error
FAINT = 1e-5  # the least that stands clear of that error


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
        A = without_loops(self._get_kernel(self.X_))
        if abs(A - A.T).max() > 1e-6 * A.max():
            theirs = semi_supervised.LabelSpreading(**self.get_params() | {"kernel": lambda *_: A})
            fitted = vars(theirs.fit(X, y))
            for name, value in fitted.items():
                if name.endswith("_"):  # as scikit-learn marks what was learned
                    setattr(self, name, value)
            return self
        self.classes_ = np.unique(labels[labels != -1])
        self.n_iter_ = 1
        if not len(self.classes_):
            raise ValueError("y has no label; give at least one sample a label other than -1")
        given = (labels[:, None] == self.classes_).astype(float)
        self.label_distributions_ = _spread(A, given, self.alpha)
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]
        return self

    def _get_kernel(self, X: Any, y: Any = None) -> Any:
        if self.kernel != "precomputed":
            return super()._get_kernel(X, y)
        return X if y is None else y.T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _spread(A: sp.csr_array, sources: Floats, alpha: float) -> Floats:
    """Each class's share of what reaches each point: of (I − α D^-1/2 A D^-1/2)⁻¹ · sources.

    Far from every label, that is less than a filter's error. So the points that stand clear of it
    become the sources for the rest, which are solved for again on their own scale.
    """
    L = laplacian(A, "normalized", symmetrize="mean")
    shares = np.full(sources.shape, 1 / sources.shape[1])
    pending = np.arange(len(sources))
    scale = 1.0  # of the present sources, beside the labels
    while scale > 1e-300:
        spread = apply_filter(pagerank(1 - alpha), L, sources, tol=SPREADING_TOL).clip(0)
        totals = spread.sum(axis=1, keepdims=True)
        clear = totals[:, 0] >= min(FAINT * float(np.linalg.norm(sources)), totals.max())
        shares[pending[clear]] = spread[clear] / totals[clear]
        pending = pending[~clear]
        if not len(pending):
            return shares
        rows = L.tocsr()[~clear]
        sources = sources[~clear] - alpha / (1 - alpha) * (rows[:, clear] @ spread[clear])
        peak = sources.max()
        if not peak:
            break
        L = operator(rows[:, ~clear], (0, 2))
        sources = sources / peak
        scale *= peak
    # What is left is beyond the range of float64, so the nearest point that was reached decides.
    reached = np.setdiff1d(np.arange(len(shares)), pending)
    _, _, origins = dijkstra(
        A, directed=False, indices=reached, return_predecessors=True, unweighted=True, min_only=True
    )
    nearest = origins[pending]
    shares[pending[nearest >= 0]] = shares[nearest[nearest >= 0]]
    alone = (nearest < 0).sum()
    if alone:
        warnings.warn(
            f"{alone:,} samples are connected to no label, so their classes are all equally likely",
            stacklevel=3,
        )
    return shares
