"""What `NodeClassifier` and `NodeRegressor` share."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._backend import Array, from_gpu
from .._errors import integer, one_of, positive, real
from .._files import PathLike
from .._operators import Operator
from .._operators.foreign import counts_rows
from .._operators.matching import Matcher
from .._planning import Plan
from .._types import GraphLike, LabelsLike, MatrixLike, Rng
from ..nn.layer import Layer, Sequential
from ..nn.losses import Labels, predictions
from ..nn.polynomial import SplineConv
from ..nn.training import History
from . import models, storage
from .ensemble import Ensemble
from .estimator import Estimator, NotFitted
from .inputs import NO_FINGERPRINT, Encoder, fingerprint, is_same, on_device, placed
from .labels import Given, as_array, column_names, read_known, weighted, with_outputs
from .node_training import Problem
from .recall import HAS_NONE, Recall
from .report import Report, report_on
from .selection import fit_gcn, fit_spectral
from .tables import Table


class _Units(NamedTuple):
    """A prediction is mean + spread · (the model's), for each output."""

    mean: np.ndarray
    spread: np.ndarray

    def restore(self, standardised: Array) -> np.ndarray:
        return np.asarray(self.mean + self.spread * standardised)

    def standardise(self, values: Array) -> np.ndarray:
        return np.asarray((values - self.mean) / np.where(self.spread > 0, self.spread, np.inf))


class _Fitted(NamedTuple):
    encoder: Encoder
    ensemble: Ensemble
    names: Array  # of the outputs
    units: _Units
    predicted: np.ndarray  # for the fitted graph
    fingerprint: np.ndarray  # of that graph and its features, to know them again
    history: History
    chosen_epoch: int | None
    report: Report
    recall: Recall | None = None  # if it spreads labels


class _Inputs(NamedTuple):
    graph: Operator
    x: Any  # on its device
    scaled: Any  # the same on the host
    names: list[Any] | None  # of the nodes, if they have any that outlast a change of the graph


class NodeEstimator(Estimator, ABC):
    _state: _Fitted | None = None
    _data: _Inputs | None = None  # of the fitted graph; files do not hold them
    _nodes: list[Any] | None = None  # their names
    feature_names: list[str] | None = None
    plan: Plan | None = None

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
        time_limit: float | None = None,
        scaling: str | None = "auto",
        symmetrize: str | None = None,
        device: str | None = None,
        rng: Rng = None,
        progress: bool = True,
    ) -> None:
        self.model = model
        self.propagation = propagation
        self.degree = degree
        self.hidden = hidden
        self.dropout = dropout
        self.weight_decay = weight_decay
        self.lr = lr
        self.epochs = epochs
        self.patience = patience
        self.time_limit = time_limit
        self.scaling = scaling
        self.symmetrize = symmetrize
        self.device = device
        self.rng = rng
        self.progress = progress

    @abstractmethod
    def _read(self, y: Any, n: int, train: Any, val: Any) -> Given: ...

    def _logit_shift(self, given: Given) -> Array:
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
        sample_weight: ArrayLike | None = None,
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
        train, val : lists of nodes, or boolean masks, optional
            By default `train` is every labelled node outside `val`. Labels in `val` choose among
            models and never train one. Without `val`, "spectral" trains on every label.
        sample_weight : array or Series of shape (n,), optional
            How much each node's label counts, in training and in choosing among models.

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
        deadline = math.inf
        if self.time_limit is not None:
            deadline = time.monotonic() + positive("time_limit", self.time_limit)
        options = self._options()
        rng = np.random.default_rng(self.rng)
        is_gcn = self.model == "gcn"
        design = replace(models.KIPF if is_gcn else models.AGREE, **options)
        graph = models.operator_for(design, A, self.symmetrize, self.device)
        n = graph.shape[0]

        matcher = Matcher(A, n)
        X = matcher.rows("X", X)
        y = matcher.rows("y", y, partial=True)
        train = matcher.nodes("train", train)
        val = matcher.nodes("val", val)
        sample_weight = matcher.rows("sample_weight", sample_weight, partial=True)
        matcher.warn_if_mixed()

        given = self._read(y, n, train, val)
        labelled = given.labels.nodes
        if sample_weight is not None:
            given = weighted(given, sample_weight, n)
        shift = self._logit_shift(given)
        labels, units = _standardised(given.labels)
        if hasattr(X, "columns"):
            answers = as_array(y).reshape(n, -1)[labelled].T
            X = Table.of(X).without_answers(labelled, list(answers), column_names(y))
        # Kipf and Welling normalise rows in the 1-norm.
        encoder, scaled = Encoder.fit(X, n, self.scaling, 1 if is_gcn else 2, labelled)
        graph, plan = placed(graph, scaled)

        with graph.backend.active():
            x = on_device(scaled, graph)
            has_features = encoder.scaling is not None
            problem = Problem(graph, scaled, x, has_features, options, rng, self.progress, deadline)
            if is_gcn:
                outcome = fit_gcn(problem, labels, given.val)
                mark = NO_FINGERPRINT  # it spreads no labels, so it treats every graph alike
            else:
                outcome = fit_spectral(problem, labels, given.val)
                mark = fingerprint(graph, scaled)

        names = None if counts_rows(A) else matcher.names
        held = outcome.held.labels
        held = replace(held, values=(held.weights > 0) * units.restore(held.values))
        held_predicted = units.restore(predictions(labels.task, outcome.held.honest + shift))
        self._state = _Fitted(
            encoder=encoder,
            ensemble=outcome.ensemble.shifted(shift),
            names=given.names,
            units=units,
            predicted=units.restore(predictions(labels.task, outcome.logits + shift)),
            fingerprint=mark,
            history=outcome.history,
            chosen_epoch=outcome.chosen_epoch,
            report=report_on(held, held_predicted, given.names),
            recall=None if is_gcn else Recall.of(outcome, names, graph.tocsr()),
        )
        self._data = _Inputs(graph, x, scaled, names)
        self.plan = _with_shares(plan, outcome.shares)
        self._nodes = matcher.names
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
        graph, x, *_ = self._prepared(A, X, runs_a_network=True)
        with graph.backend.active():
            body, head = ensemble.network(ensemble.members[0], graph).layers
            assert isinstance(head, Sequential)
            embedding = body(x)
            # The response commutes with the last dense layer, so the embedding can see the graph.
            if isinstance(head.layers[-1], SplineConv):
                embedding = head.layers[-1](embedding)
            return np.asarray(from_gpu(embedding))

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
        best = ensemble.members[0]
        if not best.design.is_spectral:
            raise AttributeError("only the model 'spectral' learns a response")
        return [layer.response for layer in _splines(ensemble.detached_network(best))]

    @property
    def response(self) -> np.polynomial.Chebyshev:
        return self.responses[0]

    def save(self, path: PathLike) -> None:
        """Write the model, its labels and its predictions to one file, but no graph or features.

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
        storage.write(path, self._contents())

    def _contents(self) -> storage.Contents:
        state = self._fitted
        header, arrays, params = state.ensemble.describe()
        columns, scaling = state.encoder.describe()
        settings = {k: _plain(v) for k, v in self.get_params().items() if k != "device"}
        header |= columns | {
            "class": "NodeRegressor" if state.ensemble.task == "numbers" else "NodeClassifier",
            "settings": settings,
            "feature_names": self.feature_names and [*map(str, self.feature_names)],
            "nodes": self._nodes and [*map(str, self._nodes)],
            "history": state.history,
            "chosen_epoch": state.chosen_epoch,
            "report": state.report._asdict(),
        }
        arrays |= {
            "names": state.names,
            "units": np.array(state.units),
            "predicted": state.predicted,
            "fingerprint": state.fingerprint,
        }
        if state.recall:
            arrays |= storage.nest({"recall": state.recall.describe()})
        return storage.contents(header, arrays | scaling, params)

    def _beside_the_file(self) -> dict[str, Any]:
        inputs = self._data and {
            "graph": self._data.graph,
            "X": self._data.scaled,
            "names": self._data.names,
        }
        return {"inputs": inputs, "nodes": self._nodes, "plan": self.plan and self.plan.as_tree()}

    def _take_from_beside_the_file(self, tree: dict[str, Any]) -> None:
        self._nodes, self.plan = tree["nodes"], tree["plan"] and Plan.from_tree(tree["plan"])
        if inputs := tree["inputs"]:
            with inputs["graph"].backend.active():
                x = on_device(inputs["X"], inputs["graph"])
            self._data = _Inputs(inputs["graph"], x, inputs["X"], inputs["names"])

    @classmethod
    def _restore(
        cls, header: dict[str, Any], arrays: storage.Arrays, params: storage.Arrays, device: Any
    ) -> Self:
        # `_plain` wrote each dict as a list of pairs.
        settings: Any = {
            k: dict(v) if isinstance(v, list) else v for k, v in header["settings"].items()
        }
        model = cls(**settings, device=device)
        recall = storage.part(arrays, "recall")
        model._state = _Fitted(
            encoder=Encoder.rebuild(header, arrays),
            ensemble=Ensemble.rebuild(header, arrays, params),
            names=arrays["names"],
            units=_Units(*arrays["units"]),
            predicted=arrays["predicted"],
            fingerprint=arrays.get("fingerprint", NO_FINGERPRINT),
            history=header["history"],
            chosen_epoch=header.get("chosen_epoch"),
            report=Report(**header["report"]),
            recall=Recall.rebuild(header["task"], recall) if recall else None,
        )
        model.feature_names, model._nodes = header["feature_names"], header.get("nodes")
        return model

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
        options: dict[str, Any] = {}
        if self.propagation:
            options["form"] = self.propagation
        for name in "degree", "hidden", "epochs", "patience":
            if getattr(self, name) is not None:
                options[name] = integer(name, getattr(self, name), 1)
        if self.lr is not None:
            options["lr"] = positive("lr", self.lr)
        if self.dropout is not None:
            options["dropout"] = real("dropout", self.dropout, 0, 0.99)
        if self.weight_decay is not None:
            options["weight_decay"] = real("weight_decay", self.weight_decay, 0)
        return options

    def _prepared(self, A: Any, X: Any, runs_a_network: bool) -> _Inputs:
        """Of another graph, or by default of the fitted one."""
        if A is None and X is None and self._data:
            return self._data
        encoder, ensemble = self._fitted.encoder, self._fitted.ensemble
        if (
            A is None
            or (X is None and encoder.scaling)
            or (X is not None and not encoder.takes_features)
        ):
            needed = "its features X" if encoder.scaling else "no X, since it was fitted without"
            raise ValueError(f"give this model a graph A and {needed}")
        graph = models.operator_for(ensemble.members[0].design, A, self.symmetrize, self.device)
        n = graph.shape[0]
        matcher = Matcher(A, n)
        scaled = encoder(matcher.rows("X", X), n)
        if runs_a_network and not encoder.scaling:
            self._require_own_nodes(matcher.names, n)
        with graph.backend.active():
            x = on_device(scaled, graph)
        return _Inputs(graph, x, scaled, None if counts_rows(A) else matcher.names)

    def _require_own_nodes(self, names: list[Any] | None, n: int) -> None:
        """Without features, a network has an input for each node that it was fitted on."""
        own, fitted = self._fitted.ensemble.inputs, self._nodes or []
        if n != own:
            raise ValueError(
                f"a network fitted without features knows only its own {own} nodes, "
                f"and this graph has {n}"
            )
        if names and fitted and [*map(str, names)] != [*map(str, fitted)]:
            raise ValueError(
                "a network fitted without features knows its nodes by their order, and this graph "
                f"has other nodes, or another order. Add them to it as they were when fitting: "
                f"{fitted[:3]}…"
            )

    def _predicted(self, A: Any, X: Any, y: Any) -> np.ndarray:
        state = self._fitted
        if A is None and X is None and y is None:
            return state.predicted.copy()
        ensemble = state.ensemble
        inputs = self._prepared(A, X, runs_a_network=bool(np.any(ensemble.unlabelled.weight)))
        graph, x, scaled, _ = inputs
        labels: Labels | None
        if y is not None:
            labels = self._given(self._in_node_order(A, X, y, graph.shape[0]), graph.shape[0])
        elif self._is_the_fitted_graph(inputs):
            return state.predicted.copy()
        else:
            labels = self._recalled(inputs)
        head = ensemble.unlabelled
        if labels and state.recall and ensemble.labelled:
            head = head.towards(ensemble.labelled, state.recall.reliance(labels, graph.shape[0]))
        with graph.backend.active():
            logits = ensemble.logits(head, graph, scaled, x, labels)
        return state.units.restore(predictions(ensemble.task, logits))

    def _is_the_fitted_graph(self, inputs: _Inputs) -> bool:
        """With the same nodes in the same places, as far as their names tell."""
        state = self._fitted
        if not state.fingerprint.size:
            return False
        if inputs.names and state.recall and len(state.recall.names):
            found = state.recall.found_in(inputs.names, inputs.graph.tocsr())
            if not np.array_equal(found.nodes, state.recall.labels.nodes):
                return False
        return is_same(state.fingerprint, fingerprint(inputs.graph, inputs.scaled))

    def _given(self, y: Any, n: int) -> Labels:
        state = self._fitted
        labels = read_known(state.ensemble.task, y, n, state.names)
        if not len(labels):
            return labels
        if not state.ensemble.labelled:
            raise ValueError(
                "this model cannot spread labels: it is 'gcn', or was saved by graphspec 0.2 or "
                "earlier. Fit it again with these labels"
            )
        return replace(labels, values=(labels.weights > 0) * state.units.standardise(labels.values))

    def _recalled(self, inputs: _Inputs) -> Labels | None:
        """The labels that it was fitted with, where the graph or the features have changed.

        The same graph is no proof of the same nodes, since one grid serves any number of pictures.
        """
        state = self._fitted
        if state.recall:
            found = state.recall.found_in(inputs.names, inputs.graph.tocsr())
            if state.recall.suffice(found, inputs.graph.shape[0]):
                return found
            state.recall.require_dispensable(found)
        elif state.fingerprint.size:
            raise ValueError(
                "the graph or the features are not those that the model was fitted on. Its file is "
                "from graphspec 0.2 and holds no labels, without which it may be far less accurate "
                f"than its report says. Fit it again. {HAS_NONE}"
            )
        return None

    def _in_node_order(self, A: Any, X: Any, y: Any, n: int) -> Any:
        """`y` with its rows in the order of the nodes, and its columns in that of the outputs."""
        if y is None:
            raise TypeError("score needs the true values, as in score(A, X, y) or score(y=y)")
        matcher = Matcher(A, n, self._nodes)
        matcher.rows("X", X)  # which may name the nodes
        y = matcher.rows("y", y, partial=True)
        matcher.warn_if_mixed()
        if self._fitted.ensemble.task == "classes":
            return y
        return with_outputs(y, self._fitted.names)


def _standardised(labels: Labels) -> tuple[Labels, _Units]:
    """Quantities with mean 0 and spread 1, and the units that undo this."""
    outputs = labels.values.shape[1]
    if labels.task != "numbers":
        return labels, _Units(np.zeros(outputs), np.ones(outputs))
    weights = labels.weights.astype(np.float64)
    peak = np.abs(labels.values).max(axis=0)
    values = labels.values / np.where(peak > 0, peak, 1)  # so that squares fit
    mean = np.average(values, axis=0, weights=weights)
    spread = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
    values = np.where(weights > 0, values - mean, 0) / np.where(spread > 0, spread, 1)
    return replace(labels, values=values), _Units(peak * mean, peak * spread)


def _with_shares(plan: Plan, shares: dict[str, float]) -> Plan:
    """With the candidates that count as its parts, and the others as its rivals."""
    ranked = sorted(shares.items(), key=lambda item: -item[1])
    device = plan.parts[0].device if plan.parts else plan.device
    parts = [Plan(name, device, detail=f"{share:.0%}") for name, share in ranked if share >= 0.01]
    rivals = [(name, "it earned under 1% of the blend") for name, share in ranked if share < 0.01]
    return replace(plan, parts=tuple(parts), rivals=(*plan.rivals, *rivals))


def _plain(value: Any) -> Any:
    """A setting for JSON. A generator's state is not kept."""
    if isinstance(value, dict):
        return [[_plain(key), _plain(item)] for key, item in value.items()]
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, str | int | float) else None


def _splines(layer: Layer) -> list[SplineConv]:
    if isinstance(layer, Sequential):
        return [spline for part in layer.layers for spline in _splines(part)]
    return [layer] if isinstance(layer, SplineConv) else []
