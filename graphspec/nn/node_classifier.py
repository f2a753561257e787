"""Semi-supervised classification of nodes in one call."""

from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Backend
from .._errors import integer, one_of, positive, real
from .._files import PathLike
from .._operators import Operator
from . import models, storage
from .features import Scaling, in_fitted_order, read_features
from .labels import split_labels
from .layer import Layer, Rng, Sequential
from .losses import softmax
from .node_training import Trainer
from .polynomial import SplineConv
from .sparse import SparseMatrix
from .training import History, badness

# A candidate's share of the vote falls by e for each MARGIN that it trails the best on validation.
MARGIN, LEAST_SHARE = 0.03, 0.1


class _Member(NamedTuple):
    design: models.Design
    params: storage.Arrays
    share: float


class NodeClassifier:
    """Predicts every node's class from a graph, features, and labels for a few nodes.

    Parameters
    ----------
    model : {"spectral", "gcn"}
        "spectral" learns its response, and so whether neighbours agree or differ. "gcn" is Kipf
        and Welling's model with their settings.
    propagation : str, optional
        For "gcn", another row of their table 3: "renormalization" (the default), "first_order",
        "single_parameter", "first_order_term", "chebyshev" (with `degree`) or "none".
    degree, hidden, dropout, weight_decay, lr, epochs, patience : optional
        In place of the model's own settings.
    scaling : {"auto", "rows", "standard", None}
        How features are scaled. "auto" normalises the rows of sparse data such as word counts,
        and standardises the columns of anything else.
    symmetrize, device : optional
        As in `laplacian`.
    rng : Generator or int, optional
        The same integer gives the same result.
    progress : bool
        Whether a long fit shows a bar in a terminal or a notebook.

    Attributes
    ----------
    classes : ndarray, shape (classes,)
        The sorted labels, in the order of `predict_proba`'s columns.
    history : dict of lists
        "loss", "val_loss" and "val_accuracy" for each epoch of the best network.
    val_accuracy : float or None
        Of the fitted model. The model was chosen on these nodes, so it is a little optimistic.
    feature_names : list of str or None
        From a DataFrame or a file. Named columns are matched by these when predicting.
    """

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
        one_of("model", model, ("spectral", "gcn"))
        one_of("scaling", scaling, ("auto", "rows", "standard", None))
        one_of("propagation", propagation, (None, *models.PROPAGATIONS))
        if propagation and model != "gcn":
            raise ValueError("propagation= is for the model 'gcn'; 'spectral' learns its own")
        if degree is not None and model == "gcn" and propagation != "chebyshev":
            raise ValueError("with 'gcn', degree= needs propagation='chebyshev'")
        counts = {"degree": degree, "hidden": hidden, "epochs": epochs, "patience": patience}
        options: dict[str, Any] = {k: integer(k, v, 1) for k, v in counts.items() if v is not None}
        options |= {"form": propagation} if propagation else {}
        options |= {} if lr is None else {"lr": positive("lr", lr)}
        options |= {} if dropout is None else {"dropout": real("dropout", dropout, 0, 0.99)}
        options |= (
            {} if weight_decay is None else {"weight_decay": real("weight_decay", weight_decay, 0)}
        )
        designs = models.SPECTRAL if model == "spectral" else (models.KIPF,)
        self._designs, self._options = list(designs), options
        self.model, self.symmetrize, self.device = model, symmetrize, device
        self._rule, self._rng, self._progress = scaling, rng, progress
        self.feature_names: list[str] | None = None
        self._probabilities: Array = None
        self._fitted_on: tuple[Backend, list[Sequential], Any] | None = None

    def fit(self, A: Any, X: Any, y: Any, *, train: Any = None, val: Any = None) -> Self:
        """Train from scratch. Labels outside `train` and `val` are never used.

        Parameters
        ----------
        A : sparse or dense array, shape (n, n)
        X : sparse or dense array, shape (n, features), or None
            With None, each node's identity is its only feature.
        y : array, shape (n,)
            Integers with −1 for unknown, or strings with None.
        train, val : node numbers or boolean masks, optional
            By default `train` is every labelled node outside `val`. Without `val`, a fifth of
            each class is set aside.
        """
        rng = np.random.default_rng(self._rng)
        graph = models.operator_for(
            self._designs[0].adapted(0, self._options), A, self.symmetrize, self.device
        )
        backend, n = graph._matrix.backend, graph.shape[0]
        split = split_labels(y, n, train, val, rng)
        names = [*map(str, X.columns)] if hasattr(X, "columns") else None
        X = None if X is None else read_features(X, n)
        scaling = None if X is None else Scaling.fit(X, self._rule, 1 if self.model == "gcn" else 2)
        with backend.active():
            x = _prepare(X, scaling, graph)
            runs: list[tuple[float, History, models.Design, Sequential]] = []
            for design in (design.adapted(n, self._options) for design in self._designs):
                net = models.build(design, graph, x.shape[1], len(split.classes), rng)
                rival = min((run[0] for run in runs), default=np.inf)
                history = Trainer(design, net, x, split, backend).run(rng, self._progress, rival)
                runs.append((float(badness(history).min()), history, design, net))
            runs.sort(key=lambda run: run[0])
            shares = np.exp((runs[0][0] - np.array([run[0] for run in runs])) / MARGIN)
            shares = shares[shares > LEAST_SHARE]
            self._members = [
                _Member(design, {k: backend.to_host(v) for k, v in net.params.items()}, share)
                for (_, _, design, net), share in zip(runs, (shares / shares.sum()).tolist())
            ]
            nets = [run[3] for run in runs[: len(shares)]]
            self._probabilities = backend.to_host(self._vote(nets, x))
        self.history, self.classes = runs[0][1], split.classes
        self._scaling, self._features, self.feature_names = scaling, x.shape[1], names
        right = self._probabilities[split.val].argmax(axis=1) == split.val_codes
        self.val_accuracy = float(right.mean()) if len(right) else None
        self._fitted_on = backend, nets, x
        return self

    def predict(self, A: Any = None, X: Any = None) -> Array:
        """Labels of shape (n,), for the fitted graph or for another with the same features."""
        codes = self.predict_proba(A, X).argmax(axis=1)
        return self.classes[codes]

    def predict_proba(self, A: Any = None, X: Any = None) -> Array:
        """Probabilities of shape (n, classes), on the host. Arguments are as in `predict`."""
        self._require_fitted()
        if A is None and X is None:
            return self._probabilities.copy()
        return self._evaluate(A, X, self._vote)

    def embed(self, A: Any = None, X: Any = None) -> Array:
        """The best network's last hidden layer, (n, hidden). Arguments are as in `predict`."""

        def hidden(nets: Any, x: Any) -> Array:
            h, last = nets[0].layers[0](x), nets[0].layers[1].layers[-1]
            # The response commutes with the last dense layer, so the embedding can see the graph.
            return last(h) if isinstance(last, SplineConv) else h

        return self._evaluate(A, X, hidden)

    @property
    def responses(self) -> list[np.polynomial.Chebyshev]:
        """The responses that the best network learned, layer by layer, for λ in [0, 2].

        λ is an eigenvalue of the normalized Laplacian of A + I.
        """
        self._require_fitted()
        if self.model != "spectral":
            raise AttributeError("only the model 'spectral' learns a response")
        return [layer.response for layer in _splines(self._networks(self._one_node())[0])]

    @property
    def response(self) -> np.polynomial.Chebyshev:
        """The first of `responses`."""
        return self.responses[0]

    def save(self, path: PathLike) -> None:
        """Write the model and its predictions to one .npz file. The graph and features stay out."""
        self._require_fitted()
        header = {
            "class": "NodeClassifier",
            "members": [{"design": asdict(m.design), "share": m.share} for m in self._members],
            "features": self._features,
            "scaling": self._scaling and {"power": self._scaling.power, "clip": self._scaling.clip},
            "feature_names": None
            if self.feature_names is None
            else [*map(str, self.feature_names)],
            "rule": self._rule,
            "symmetrize": self.symmetrize,
            "history": self.history,
            "val_accuracy": self.val_accuracy,
        }
        arrays = {"classes": self.classes, "probabilities": self._probabilities}
        if self._scaling:
            arrays |= {"shift": self._scaling.shift, "scale": self._scaling.scale}
        params = {
            f"{k}/{name}": v for k, m in enumerate(self._members) for name, v in m.params.items()
        }
        storage.write(path, header, arrays, params)

    @classmethod
    def _restore(
        cls,
        header: dict[str, Any],
        arrays: storage.Arrays,
        params: storage.Arrays,
        device: str | None,
    ) -> Self:
        members = [
            _Member(
                models.Design(**entry["design"]),
                {
                    name.partition("/")[2]: v
                    for name, v in params.items()
                    if name.startswith(f"{k}/")
                },
                entry["share"],
            )
            for k, entry in enumerate(header["members"])
        ]
        model = "spectral" if members[0].design.is_spectral else "gcn"
        self = cls(model, scaling=header["rule"], symmetrize=header["symmetrize"], device=device)
        self._designs, self._members = [member.design for member in members], members
        self.classes, self._probabilities = arrays["classes"], arrays["probabilities"]
        self._features, scaling = header["features"], header["scaling"]
        self._scaling = scaling and Scaling(arrays["shift"], arrays["scale"], **scaling)
        self.history, self.feature_names = header["history"], header["feature_names"]
        self.val_accuracy = header["val_accuracy"]
        self._networks(self._one_node())  # checks the parameters' shapes
        return self

    def _require_fitted(self) -> None:
        if self._probabilities is None:
            raise ValueError("the classifier is not fitted yet; call fit(A, X, y) first")

    def _one_node(self) -> Operator:
        return models.operator_for(self._members[0].design, [[0]], None, "cpu")

    def _networks(self, graph: Operator) -> list[Sequential]:
        nets = [
            models.build(m.design, graph, self._features, len(self.classes), 0)
            for m in self._members
        ]
        for net, member in zip(nets, self._members):
            storage.copy_params(member.params, net.params, graph._matrix.backend.xp)
        return nets

    def _vote(self, nets: list[Sequential], x: Any) -> Array:
        return sum(member.share * softmax(net(x)) for member, net in zip(self._members, nets))

    def _evaluate(self, A: Any, X: Any, function: Any) -> Array:
        self._require_fitted()
        if A is None and X is None and self._fitted_on:
            backend, nets, x = self._fitted_on
            with backend.active():
                return backend.to_host(function(nets, x))
        if A is None or (X is None) != (self._scaling is None):
            needed = "its features X" if self._scaling else "no X, since it was fitted without"
            raise ValueError(f"give this model a graph A and {needed}")
        graph = models.operator_for(self._members[0].design, A, self.symmetrize, self.device)
        if hasattr(X, "columns"):
            X = in_fitted_order(X, [*map(str, X.columns)], self.feature_names)
        if X is None and graph.shape[0] != self._features:
            raise ValueError(
                f"a model fitted without features knows only its own {self._features} nodes, "
                f"and this graph has {graph.shape[0]}"
            )
        backend = graph._matrix.backend
        with backend.active():
            x = _prepare(
                None if X is None else read_features(X, graph.shape[0]), self._scaling, graph
            )
            return backend.to_host(function(self._networks(graph), x))


def _prepare(X: Any, scaling: Scaling | None, graph: Operator) -> Any:
    backend = graph._matrix.backend
    X = scaling.apply(X) if scaling else sp.eye_array(graph.shape[0])
    return SparseMatrix.of(X, backend, np.float32) if sp.issparse(X) else backend.xp.asarray(X)


def _splines(layer: Layer) -> list[SplineConv]:
    if isinstance(layer, Sequential):
        return [spline for part in layer.layers for spline in _splines(part)]
    return [layer] if isinstance(layer, SplineConv) else []
