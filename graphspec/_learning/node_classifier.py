"""Semi-supervised classification of nodes in one call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._backend import Array
from .._errors import positive
from .._types import GraphLike, LabelsLike, MatrixLike, Rng
from .labels import Given, accuracy, as_array, read_classes, read_flags, read_values
from .node_estimator import NodeEstimator


class NodeClassifier(NodeEstimator):
    """Predicts every node's class from a graph, features, and labels for a few nodes.

    Labels are integers with −1 for unknown, or strings with None. A `y` with several columns of
    0 and 1 gives each node any number of labels; there −1 or NaN means unknown.

    Parameters
    ----------
    model : {"spectral", "gcn"}
        "spectral" blends label propagation, linear models and networks that learn their response,
        and its probabilities are calibrated. "gcn" is Kipf and Welling's model with their settings.
    class_weight : "balanced" or dict, optional
        Multiplies each class's probability by its weight, to find more of a rare class at the price
        of false alarms. "balanced" weighs a class by the inverse of its share of the labels.
    propagation : str, optional
        For "gcn", another row of their table 3: "renormalization" (the default), "first_order",
        "single_parameter", "first_order_term", "chebyshev" (with `degree`) or "none".
    degree, hidden, dropout, weight_decay, lr, epochs, patience : optional
        These replace the networks' own settings: the polynomial's degree, the number of hidden
        units, the dropout rate, the weight decay, the learning rate, the most epochs, and how many
        epochs to wait for progress.
    time_limit : float, optional
        Seconds after which no further candidate or epoch is begun. The result is the best model
        found by then, and so depends on the machine's speed.
    scaling : {"auto", "rows", "standard", None}
        How features are scaled. "auto" normalises the rows of many sparse columns, such as word
        counts, and standardises measurements.
    symmetrize, device : optional
        How to combine the two directions of an edge, and where to compute, as in `laplacian`.
    rng : Generator or int, optional
        The same integer gives the same result.
    progress : bool
        Whether a long fit shows a bar in a terminal or a notebook.

    Attributes
    ----------
    classes_, classes : ndarray, shape (classes,)
        The sorted labels, or the columns of `y`, in the order of `predict_proba`'s columns.
    report : Report
        Figures for each class, from labels that were held out.
    val_accuracy : float or None
        The report's accuracy.
    history : dict of lists
        The best network's "loss" in each epoch. If it had a validation set, also "val_loss" and
        "val_accuracy".
    chosen_epoch : int
        The epoch of `history`, counted from 1, whose weights were kept.
    responses, response : list of numpy.polynomial.Chebyshev, and the first of them
        What that network learned, layer by layer, for λ in [0, 2]. λ is an eigenvalue of the
        normalized Laplacian of A + I.
    plan : Plan or None
        Where it was trained, and each candidate's share of the blend. A loaded model has no plan.
    feature_names : list of str or None
        From a DataFrame or a file. Columns are matched by these when predicting.

    References
    ----------
    Kipf and Welling (2017). Semi-supervised classification with graph convolutional networks.
    arXiv:1609.02907.

    Gasteiger, Bojchevski and Günnemann (2019). Predict then propagate: graph neural networks meet
    personalized PageRank. arXiv:1810.05997.

    Calder, Cook, Thorpe and Slepčev (2020). Poisson learning: graph based semi-supervised learning
    at very low label rates. ICML.

    Feng and others (2020). Graph random neural networks for semi-supervised learning on graphs.
    NeurIPS 33.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.nn.NodeClassifier(rng=0).fit(gs.graphs.path(6), None, [0, -1, -1, -1, -1, 1]).predict()
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        model: str = "spectral",
        *,
        class_weight: str | Mapping[Any, float] | None = None,
        propagation: str | None = None,
        degree: int | None = None,
        hidden: int | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        lr: float | None = None,
        epochs: int | None = None,
        patience: int | None = None,
        time_limit: float | None = None,
        scaling: str | None = "auto",
        symmetrize: str | None = None,
        device: str | None = None,
        rng: Rng = None,
        progress: bool = True,
    ) -> None:
        super().__init__(
            model,
            propagation=propagation,
            degree=degree,
            hidden=hidden,
            dropout=dropout,
            weight_decay=weight_decay,
            lr=lr,
            epochs=epochs,
            patience=patience,
            time_limit=time_limit,
            scaling=scaling,
            symmetrize=symmetrize,
            device=device,
            rng=rng,
            progress=progress,
        )
        self.class_weight = class_weight

    @property
    def classes(self) -> np.ndarray:
        return np.asarray(self._fitted.names)

    classes_ = classes

    @property
    def val_accuracy(self) -> float | None:
        return self.report.overall.get("accuracy")

    def predict(
        self, A: GraphLike | None = None, X: MatrixLike | None = None, y: LabelsLike | None = None
    ) -> np.ndarray:
        """Labels of shape (n,), or 0 and 1 of shape (n, labels), in the order of the graph's nodes.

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
        >>> y = [[1, 0], [-1, -1], [-1, -1], [0, 1]]
        >>> gs.nn.NodeClassifier(rng=0).fit(gs.graphs.path(4), None, y).predict().tolist()
        [[1, 0], [1, 0], [0, 1], [0, 1]]
        """
        probabilities = self.predict_proba(A, X, y)
        if self._fitted.ensemble.task == "flags":
            return (probabilities > 0.5).astype(np.int64)
        return np.asarray(self.classes[probabilities.argmax(axis=1)])

    def predict_proba(
        self, A: GraphLike | None = None, X: MatrixLike | None = None, y: LabelsLike | None = None
    ) -> np.ndarray:
        """Probabilities of shape (n, classes), on the host.

        Parameters
        ----------
        A, X, y : optional
            As in `predict`.

        Examples
        --------
        >>> import graphspec as gs
        >>> clf = gs.nn.NodeClassifier(rng=0).fit(gs.graphs.path(3), None, [0, -1, 1])
        >>> clf.predict_proba()[1].round(3)
        array([0.5, 0.5])
        """
        return self._predicted(A, X, y)

    def score(
        self,
        A: GraphLike | None = None,
        X: MatrixLike | None = None,
        y: LabelsLike | None = None,
        *,
        known: LabelsLike | None = None,
    ) -> float:
        """The share of the nodes known in `y` whose labels are all predicted rightly.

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
        >>> clf = gs.nn.NodeClassifier(rng=0).fit(gs.graphs.path(4), None, [0, -1, -1, 1])
        >>> clf.score(y=[-1, 0, 0, -1])
        0.5
        """
        predicted = self.predict(A, X, known)
        y = self._in_node_order(A, X, y, len(predicted))
        if predicted.ndim > 1:
            y = read_values(y, len(predicted))
        return accuracy(y, predicted)

    def _read(self, y: Any, n: int, train: Any, val: Any) -> Given:
        shape = as_array(y).shape
        if len(shape) == 2 and shape[1] > 1:
            return read_flags(y, n, train, val)
        return read_classes(y, n, train, val)

    def _logit_shift(self, given: Given) -> Array:
        """log(class weight): calibrated odds times the weights minimise the weighted loss."""
        weights = {} if self.class_weight is None else self.class_weight
        names = given.names.tolist()
        if isinstance(weights, str) and weights == "balanced":
            usual = given.labels.usual
            if given.labels.task == "flags":
                return np.log((1 - usual) / usual)
            return np.log(1 / usual)
        if not isinstance(weights, Mapping):
            raise ValueError(f"class_weight must be 'balanced' or a dict, not {weights!r}")
        if unknown := [name for name in weights if name not in names]:
            raise ValueError(f"class_weight names {unknown[0]!r}, but the classes are {names}")
        return np.log([positive("each class weight", weights.get(name, 1)) for name in names])
