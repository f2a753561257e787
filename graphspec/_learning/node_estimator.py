"""What `NodeClassifier` and `NodeRegressor` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._backend import Array, from_gpu
from .._errors import integer, one_of, positive, real
from .._files import PathLike
from .._operators import Operator
from .._types import GraphLike, LabelsLike, MatrixLike, Rng
from ..nn.layer import Layer, Sequential
from ..nn.losses import Labels, predictions
from ..nn.polynomial import SplineConv
from ..nn.training import History
from . import models, storage
from .ensemble import Ensemble
from .estimator import Estimator, NotFitted
from .inputs import NO_FINGERPRINT, Encoder, fingerprint, is_same, on_device
from .labels import Given, as_array, column_names
from .matching import Matcher
from .node_training import Problem
from .report import Report, report_on
from .selection import fit_gcn, fit_spectral
from .tables import Table


class _Fitted(NamedTuple):
    encoder: Encoder
    ensemble: Ensemble
    names: Array  # of the outputs
    units: np.ndarray  # (2, outputs): a prediction is row 0 plus row 1 times the model's
    predicted: np.ndarray  # for the fitted graph
    fingerprint: np.ndarray
    history: History
    chosen_epoch: int | None
    report: Report


class NodeEstimator(Estimator, ABC):
    def __init__(
        self,
        model: str = "spectral",
        *,
        propagation: str | None = None,
        degree: int | None = None,
        hidden: int | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        lr: float | None = None,
        epochs: int | None = None,
        patience: int | None = None,
        scaling: str | None = "auto",
        symmetrize: str | None = None,
        device: str | None = None,
        rng: Rng = None,
        progress: bool = True,
    ) -> None:
        self.model, self.propagation, self.degree, self.hidden = model, propagation, degree, hidden
        self.dropout, self.weight_decay, self.lr = dropout, weight_decay, lr
        self.epochs, self.patience, self.scaling = epochs, patience, scaling
        self.symmetrize, self.device, self.rng, self.progress = symmetrize, device, rng, progress

    _state: _Fitted | None = None
    _data: tuple[Operator, Any] | None = None  # the fitted graph and inputs; files hold neither
    _nodes: list[Any] | None = None
    feature_names: list[str] | None = None

    @abstractmethod
    def _read(self, y: Any, n: int, train: Any, val: Any) -> Given: ...

    def _tilt(self, given: Given) -> Array:
        """What to add to the calibrated logits."""
        return np.zeros(len(given.names))

    def fit(
        self,
        A: GraphLike,
        X: MatrixLike | None,
        y: LabelsLike,
        *,
        train: ArrayLike | None = None,
        val: ArrayLike | None = None,
    ) -> Self:
        """Train from scratch. Labels outside `train` and `val` are never used.

        Parameters
        ----------
        A : sparse or dense array of shape (n, n), or another library's graph
            The graph's adjacency matrix: entry (i, j) is the weight of the edge between i and j.
        X : DataFrame, sparse or dense array of shape (n, features), or None
            A DataFrame may hold numbers, booleans, categories, text and missing values. Its rows
            are matched to a NetworkX graph's nodes by its index.
        y : array of shape (n,) or (n, outputs), Series, DataFrame or dict
            As the class describes. A Series or a dict may leave out the unknown nodes.
        train, val : node numbers or boolean masks, optional
            By default `train` is every labelled node outside `val`. Labels in `val` choose among
            models and never train one. Without `val`, "spectral" trains on every label.

        Returns
        -------
        self
            This estimator, now fitted.

        Examples
        --------
        >>> import graphspec as gs
        >>> clf = gs.nn.NodeClassifier(rng=0).fit(gs.graphs.path(4), None, {0: "a", 3: "b"})
        >>> clf.predict().tolist()
        ['a', 'a', 'b', 'b']
        """
        options, rng = self._options(), np.random.default_rng(self.rng)
        first = models.KIPF if self.model == "gcn" else models.AGREE
        graph = models.operator_for(replace(first, **options), A, self.symmetrize, self.device)
        n, matcher = graph.shape[0], Matcher(A, graph.shape[0])
        X, y = matcher.rows("X", X), matcher.rows("y", y, partial=True)
        parts = matcher.mask("train", train), matcher.mask("val", val)
        matcher.warn_if_mixed(stacklevel=2)
        given = self._read(y, n, *parts)
        tilt, (labels, units) = self._tilt(given), _standardised(given.labels)
        if hasattr(X, "columns"):
            answers = as_array(y).reshape(n, -1)[labels.nodes].T
            X = Table.of(X).without_answers(labels.nodes, [*answers], column_names(y))
        encoder, scaled = Encoder.fit(X, n, self.scaling, 1 if self.model == "gcn" else 2)

        with graph.backend.active():
            x = on_device(scaled, graph)
            problem = Problem(graph, scaled, x, X is not None, options, rng, self.progress)
            if self.model == "gcn":
                outcome, mark = fit_gcn(problem, labels, given.val), NO_FINGERPRINT
            else:
                outcome = fit_spectral(problem, labels, given.val)
                mark = fingerprint(graph, scaled)
        predicted, held_out = (
            units[0] + units[1] * predictions(labels.task, logits + tilt)
            for logits in (outcome.logits, outcome.held_logits)
        )
        held = outcome.held
        held = replace(held, values=held.weights * (units[0] + units[1] * held.values))
        ensemble = replace(outcome.ensemble, offset=outcome.ensemble.offset + tilt)
        report = report_on(held, held_out, given.names)
        self._state = _Fitted(
            encoder, ensemble, given.names, units, predicted, mark,
            outcome.history, outcome.chosen_epoch, report,
        )  # fmt: skip
        self._data, self._nodes = (graph, x), matcher.names
        self.feature_names = [column.name for column in encoder.columns or ()] or None
        return self

    def embed(self, A: GraphLike | None = None, X: MatrixLike | None = None) -> np.ndarray:
        """The best network's last hidden layer, of shape (n, hidden).

        Parameters
        ----------
        A, X : optional
            As in `predict`.

        Examples
        --------
        >>> import graphspec as gs
        >>> clf = gs.nn.NodeClassifier("gcn").fit(gs.graphs.path(4), None, [0, -1, -1, 1])
        >>> clf.embed().shape
        (4, 16)
        """
        ensemble = self._fitted.ensemble
        graph, x = (
            self._data if A is None and X is None and self._data else self._prepared(A, X)[:2]
        )
        with graph.backend.active():
            body, head = ensemble.network(ensemble.members[0], graph).layers
            assert isinstance(head, Sequential)
            # The response commutes with the last dense layer, so the embedding can see the graph.
            h, last = body(x), head.layers[-1]
            return np.asarray(from_gpu(last(h) if isinstance(last, SplineConv) else h))

    @property
    def history(self) -> History:
        return self._fitted.history

    @property
    def chosen_epoch(self) -> int | None:
        return self._fitted.chosen_epoch

    @property
    def report(self) -> Report:
        return self._fitted.report

    @property
    def responses(self) -> list[np.polynomial.Chebyshev]:
        ensemble = self._fitted.ensemble
        if not (best := ensemble.members[0]).design.is_spectral:
            raise AttributeError("only the model 'spectral' learns a response")
        net = ensemble.network(best, models.operator_for(best.design, [[0]], None, "cpu"))
        return [layer.response for layer in _splines(net)]

    @property
    def response(self) -> np.polynomial.Chebyshev:
        return self.responses[0]

    def save(self, path: PathLike) -> None:
        """Write the model and its predictions to one file. The graph and features stay out.

        Parameters
        ----------
        path : path
            `nn.load` opens it again.

        Examples
        --------
        >>> import tempfile
        >>> import graphspec as gs
        >>> clf = gs.nn.NodeClassifier(rng=0).fit(gs.graphs.path(4), None, [0, -1, -1, 1])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     clf.save(f"{folder}/model.npz")
        ...     gs.nn.load(f"{folder}/model.npz").predict()
        array([0, 0, 1, 1])
        """
        state = self._fitted
        header, arrays, params = state.ensemble.describe()
        columns, scaling = state.encoder.describe()
        settings = {k: _plain(v) for k, v in self.get_params().items() if k != "device"}
        header |= columns | {
            "class": "NodeRegressor" if state.ensemble.task == "numbers" else "NodeClassifier",
            "settings": settings,
            "feature_names": self.feature_names and [*map(str, self.feature_names)],
            "history": state.history,
            "chosen_epoch": state.chosen_epoch,
            "report": state.report._asdict(),
        }
        arrays |= {"names": state.names, "units": state.units, "predicted": state.predicted}
        arrays["fingerprint"] = state.fingerprint
        storage.write(path, header, arrays | scaling, params)

    @classmethod
    def _restore(
        cls, header: dict[str, Any], arrays: storage.Arrays, params: storage.Arrays, device: Any
    ) -> Self:
        settings: Any = {
            k: dict(v) if isinstance(v, list) else v for k, v in header["settings"].items()
        }
        self = cls(**settings, device=device)
        self._state = _Fitted(
            Encoder.rebuild(header, arrays), Ensemble.rebuild(header, arrays, params),
            arrays["names"], arrays["units"], arrays["predicted"],
            arrays.get("fingerprint", NO_FINGERPRINT),
            header["history"], header.get("chosen_epoch"), Report(**header["report"]),
        )  # fmt: skip
        self.feature_names = header["feature_names"]
        return self

    @property
    def _fitted(self) -> _Fitted:
        if self._state is None:
            raise NotFitted(
                f"this {type(self).__name__} is not fitted yet; call fit(A, X, y) first"
            )
        return self._state

    def _options(self) -> dict[str, Any]:
        """The checked arguments that take the place of a design's own."""
        one_of("model", self.model, ("spectral", "gcn"))
        one_of("scaling", self.scaling, ("auto", "rows", "standard", None))
        one_of("propagation", self.propagation, (None, *models.PROPAGATIONS))
        if self.propagation and self.model != "gcn":
            raise ValueError("propagation= is for the model 'gcn'; 'spectral' learns its own")
        if self.degree is not None and self.model == "gcn" and self.propagation != "chebyshev":
            raise ValueError("with 'gcn', degree= needs propagation='chebyshev'")
        checks: dict[str, Any] = {
            **dict.fromkeys(["degree", "hidden", "epochs", "patience"], (integer, 1)),
            "lr": (positive,),
            "dropout": (real, 0, 0.99),
            "weight_decay": (real, 0),
        }
        return ({"form": self.propagation} if self.propagation else {}) | {
            name: check(name, value, *limits)
            for name, (check, *limits) in checks.items()
            if (value := getattr(self, name)) is not None
        }

    def _prepared(self, A: Any, X: Any) -> tuple[Operator, Any, Any]:
        """Another graph, and its inputs on its device and on the host."""
        encoder, ensemble = self._fitted.encoder, self._fitted.ensemble
        if A is None or (X is None) != (encoder.scaling is None):
            needed = "its features X" if encoder.scaling else "no X, since it was fitted without"
            raise ValueError(f"give this model a graph A and {needed}")
        graph = models.operator_for(ensemble.members[0].design, A, self.symmetrize, self.device)
        n = graph.shape[0]
        if X is None and n != ensemble.inputs:
            raise ValueError(
                f"a model fitted without features knows only its own {ensemble.inputs} nodes, "
                f"and this graph has {n}"
            )
        matcher, fitted = Matcher(A, n), self._nodes or []
        names = matcher.names
        if X is None and names and names != fitted and {*names} == {*fitted}:
            raise ValueError(
                "a model fitted without features knows its nodes by their order, and this graph "
                f"has them in another. Add them to it as they were when fitting: {fitted[:3]}…"
            )
        scaled = encoder(matcher.rows("X", X), n)
        with graph.backend.active():
            return graph, on_device(scaled, graph), scaled

    def _predicted(self, A: Any, X: Any) -> np.ndarray:
        state = self._fitted
        if A is not None or X is not None:
            graph, x, scaled = self._prepared(A, X)
            if not state.fingerprint.size or not is_same(
                state.fingerprint, fingerprint(graph, scaled)
            ):
                with graph.backend.active():
                    logits = state.ensemble.logits(graph, scaled, x)
                values = predictions(state.ensemble.task, logits)
                return np.asarray(state.units[0] + state.units[1] * values)
        return state.predicted.copy()

    def _in_node_order(self, A: Any, X: Any, y: Any, n: int) -> Any:
        if y is None:
            raise TypeError("score needs the true values, as in score(A, X, y) or score(y=y)")
        matcher = Matcher(A, n, self._nodes)
        matcher.rows("X", X)  # which may name the nodes
        y, outputs = matcher.rows("y", y, partial=True), self._fitted.names.astype(str).tolist()
        matcher.warn_if_mixed(stacklevel=3)
        is_frame = hasattr(y, "iloc") and y.ndim == 2
        if is_frame and sorted(names := column_names(y)) == sorted(outputs):
            y = y.iloc[:, [*map(names.index, outputs)]]
        return y


def _standardised(labels: Labels) -> tuple[Labels, Array]:
    """Quantities with mean 0 and spread 1, and the units that undo this."""
    outputs = labels.values.shape[1]
    if labels.task != "numbers":
        return labels, np.array([np.zeros(outputs), np.ones(outputs)])
    peak, known = np.abs(labels.values).max(axis=0), labels.weights > 0
    values = labels.values / np.where(peak > 0, peak, 1)  # so that squares fit
    mean, spread = values.mean(axis=0, where=known), values.std(axis=0, where=known)
    values = known * (values - mean) / np.where(spread > 0, spread, 1)
    return replace(labels, values=values), peak * np.array([mean, spread])


def _plain(value: Any) -> Any:
    """A setting for JSON. A generator's state is not kept."""
    if isinstance(value, dict):
        return [[_plain(key), _plain(item)] for key, item in value.items()]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else None


def _splines(layer: Layer) -> list[SplineConv]:
    if isinstance(layer, Sequential):
        return [spline for part in layer.layers for spline in _splines(part)]
    return [layer] if isinstance(layer, SplineConv) else []
