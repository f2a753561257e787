"""Semi-supervised regression on nodes in one call."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import GraphLike, LabelsLike, MatrixLike
from .labels import Given, read_known, read_quantities
from .node_estimator import NodeEstimator
from .report import report_on


class NodeRegressor(NodeEstimator):
    """Predicts a quantity for every node from a graph, features, and its value at a few nodes.

    `y` has shape (n,), or a column for each of several quantities. NaN means unknown.

    Parameters
    ----------
    model, propagation, degree, hidden, dropout, weight_decay, lr, epochs, patience : optional
        As in `NodeClassifier`. The same models minimise the squared error.
    time_limit, scaling, symmetrize, device, rng, progress : optional
        As in `NodeClassifier`.

    Attributes
    ----------
    report : Report
        R² and the root-mean-square error, from values that were held out.
    target_names : ndarray, shape (quantities,)
        The names of the columns of `y`, or their numbers.
    chosen_epoch : int
        As in `NodeClassifier`.
    history, responses, response, plan, feature_names
        As in `NodeClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> y = np.where(np.arange(100) % 3 == 0, np.sin(np.arange(100) / 9), np.nan)
    >>> model = gs.nn.NodeRegressor(rng=0).fit(gs.graphs.path(100), None, y)
    >>> model.predict()[[14, 43]].round()
    array([ 1., -1.])
    """

    @property
    def target_names(self) -> np.ndarray:
        return np.asarray(self._fitted.names)

    def predict(
        self, A: GraphLike | None = None, X: MatrixLike | None = None, y: LabelsLike | None = None
    ) -> np.ndarray:
        """Values of shape (n,), or (n, quantities) for several, in the order of the graph's nodes.

        Parameters
        ----------
        A, X : optional
            Another graph, and the same features for its nodes. The default is the fitted graph.
        y : array, Series, DataFrame or dict, optional
            The labels that are known on that graph, as in `fit`. They are spread, with no new
            training. By default the model finds its own labels by the nodes' names, and raises if
            it needs them and cannot. A `y` that is all unknown says that the graph has none.

        Examples
        --------
        >>> import graphspec as gs
        >>> model = gs.nn.NodeRegressor(rng=0).fit(gs.graphs.path(3), None, [4, None, 6])
        >>> float(model.predict()[1].round(3))
        5.0
        """
        values = self._predicted(A, X, y)
        return values[:, 0] if values.shape[1] == 1 else values

    def score(
        self,
        A: GraphLike | None = None,
        X: MatrixLike | None = None,
        y: LabelsLike | None = None,
        *,
        known: LabelsLike | None = None,
    ) -> float:
        """R² on the nodes that are known in `y`; for several quantities, its mean over those known.

        Parameters
        ----------
        A, X : optional
            As in `predict`.
        y : array, Series, DataFrame or dict
            As in `fit`. For an honest figure, leave unknown the nodes that were trained on.
        known : optional
            The labels to predict from, as `y` in `predict`.

        Examples
        --------
        >>> import graphspec as gs
        >>> model = gs.nn.NodeRegressor(rng=0).fit(gs.graphs.path(3), None, [4, None, 6])
        >>> round(model.score(y=2 * model.predict() - 5), 2)
        0.75
        """
        predicted = self._predicted(A, X, known)
        y = self._in_node_order(A, X, y, len(predicted))
        names = self._fitted.names
        labels = read_known("numbers", y, len(predicted), names)
        if not len(labels):
            raise ValueError("y has no known value to score")
        return report_on(labels, predicted[labels.nodes], names).overall["R²"]

    def _read(self, y: Any, n: int, train: Any, val: Any) -> Given:
        return read_quantities(y, n, train, val)
