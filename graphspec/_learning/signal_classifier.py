"""Classification of whole signals on one fixed graph."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._backend import HOST, Array, Backend, choose_backend, from_gpu
from .._backend.exchange import to_host
from .._errors import integer, one_of, positive, real
from .._files import PathLike
from .._operators import laplacian
from .._operators.matching import Matcher, names_of
from .._operators.named import for_columns_of, is_named, labels_along, receive, with_labels
from .._operators.signals import require_finite_signal
from .._spectrum import eigenbasis
from .._types import GraphLike, LabelsLike, Rng
from ..graphs import coarsen
from ..nn.basic import Dense, Dropout, ReLU
from ..nn.layer import Layer, Sequential
from ..nn.losses import Targets, softmax
from ..nn.optimizers import Adam
from ..nn.spatial import Flatten, LocallyConnected, Pool
from ..nn.spectral_conv import SpectralConv
from ..nn.training import train
from . import storage
from .describing import describe, rebuild
from .estimator import Estimator, NotFitted, epoch_scores
from .features import LEAST_SPREAD
from .labels import accuracy, hold_out, read_classes

VALIDATION_SHARE = 0.1
_SIGNALS_AT_ONCE = 256  # in predicting, to bound the memory of the activations

# The ready-made networks.
CHANNELS = 8  # of each hidden layer
DROPOUT = 0.3  # before the last layer
MOST_EIGENVECTORS = 300
SPLINE_WEIGHTS = 20  # far fewer, so that the multipliers are smooth and the filters local


class SignalClassifier(Estimator):
    """Predicts the class of each signal on a graph, by one of Bruna's networks or by yours.

    Parameters
    ----------
    graph : sparse or dense array of shape (n, n), or a Layer
        An adjacency; or a network from (n, batch, channels) to (batch, classes), which is copied.
    model : {"local", "spectral"}
        For an adjacency: two locally connected layers with max pooling, or one spectral layer with
        spline multipliers on up to 300 eigenvectors.
    epochs, batch_size : int
        How many passes to make over the signals, and how many signals make one step.
    lr, weight_decay : float
        For Adam. The learning rate falls to 0 along half a cosine.
    symmetrize, device : optional
        How to combine the two directions of an edge, and where to compute, as in `laplacian`.
    rng : Generator or int, optional
        The same integer gives the same result.
    progress : bool
        Whether a long run shows a bar in a terminal or a notebook.

    Attributes
    ----------
    net : Layer
        The trained network. It takes signals with each channel standardised.
    classes_, classes, history, val_accuracy
        As in `NodeClassifier`.
    chosen_epoch : int
        The epoch of `history`, counted from 1, whose weights were kept.

    References
    ----------
    Bruna, Zaremba, Szlam and LeCun (2013). Spectral networks and locally connected networks on
    graphs. arXiv:1312.6203.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> X, y = np.outer(np.ones(8), [1, -1] * 20), ["up", "down"] * 20
    >>> clf = gs.nn.SignalClassifier(gs.graphs.ring(8), lr=0.03, rng=0).fit(X, y)
    >>> clf.predict(X[:, :2]).tolist()
    ['up', 'down']
    """

    def __init__(
        self,
        graph: GraphLike | Layer,
        model: str = "local",
        *,
        epochs: int = 20,
        batch_size: int = 128,
        lr: float = 3e-3,
        weight_decay: float = 0.0,
        symmetrize: str | None = None,
        device: str | None = None,
        rng: Rng = None,
        progress: bool = True,
    ) -> None:
        self.graph = graph
        self.model = model
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.weight_decay = weight_decay
        self.symmetrize = symmetrize
        self.device = device
        self.rng = rng
        self.progress = progress

    _shape: tuple[int, ...] = ()  # a signal's nodes and channels, once fitted
    _names: list[Any] | None = None  # of the nodes
    _channels: list[str] | None = None  # their names, if a DataArray gave any

    @property
    def _graph_names(self) -> list[Any] | None:
        return self.graph.node_names if isinstance(self.graph, Layer) else names_of(self.graph)

    def fit(self, X: ArrayLike, y: LabelsLike, *, val: ArrayLike | None = None) -> Self:
        """Train from the start, and keep the epoch that did best on the validation signals.

        Parameters
        ----------
        X : array, shape (n, signals) or (n, signals, channels)
            Nodes first, as everywhere in graphspec.
        y : array, shape (signals,)
            Integers or strings. Signals labelled −1 or None are left out. A Series whose index
            holds the names of a DataFrame's columns is matched to them.
        val : signal numbers or a boolean mask, optional
            By default a tenth of each class is set aside. Pass ``[]`` to train on all.

        Returns
        -------
        self
            This estimator, now fitted.

        Examples
        --------
        >>> import numpy as np
        >>> import graphspec as gs
        >>> X, y = np.outer(np.ones(8), [1, -1] * 20), ["up", "down"] * 20
        >>> len(gs.nn.SignalClassifier(gs.graphs.ring(8), epochs=3).fit(X, y).history["loss"])
        3
        """
        one_of("model", self.model, ("local", "spectral"))
        epochs = integer("epochs", self.epochs, 1)
        batch_size = integer("batch_size", self.batch_size, 1)
        lr = positive("lr", self.lr)
        decay = real("weight_decay", self.weight_decay, 0)
        if isinstance(self.graph, Layer) and not self.device:
            backend = self.graph.backend
        else:
            backend = choose_backend(self.device, self.graph)
        rng = np.random.default_rng(self.rng)
        named_rows = self._graph_names or (X if is_named(X) else ())
        matcher = Matcher(None, len(named_rows), self._graph_names)
        channel_names = _channel_names(X)
        y = for_columns_of(X, "y", y)
        if is_named(val) and np.asarray(val).dtype == bool:  # a mask, and not a list of signals
            val = for_columns_of(X, "val", val)
        X = _read_signals(receive(matcher, "X", X).array)
        nodes, count, channels = X.shape
        if np.asarray(y, object).shape == (nodes,) and nodes != count:
            raise ValueError(f"X has shape {X.shape[:2]}, but nodes come first; pass X.T")
        labels, classes, held = read_classes(y, count, None, val)
        if held is None:
            held = hold_out(labels, rng, VALIDATION_SHARE)
        labels, checks = labels[~held], labels[held]
        moments = _channel_moments(X, labels.nodes)

        with backend.active():
            net = self._untrained(backend, channels, len(classes), rng)
            net = net.to(backend.name, np.float32)
            shape = net(_batch(backend, X[:, :1], moments)).shape
            if shape != (1, len(classes)):
                raise ValueError(
                    f"for one signal the network must give shape (1, {len(classes)}), one "
                    f"logit for each class, but it gives {shape}"
                )
            optimizer = Adam(net.params, lr, weight_decay=decay)
            signals = np.ascontiguousarray(X.swapaxes(0, 1))  # batches gather whole signals
            steps = math.ceil(len(labels) / batch_size)  # in an epoch
            angles = iter(np.linspace(0, math.pi, epochs * steps + 1))

            def batches() -> Iterator[tuple[Array, Targets]]:
                order = rng.permutation(len(labels))
                for part in np.array_split(order, steps):
                    optimizer.scale = (1 + math.cos(next(angles))) / 2
                    x = _batch(backend, signals[labels.nodes[part]].swapaxes(0, 1), moments)
                    yield x, Targets(backend.xp, labels[part])

            def validate() -> dict[str, float]:
                logits = _logits(backend, net, signals[checks.nodes].swapaxes(0, 1), moments)
                return Targets(backend.xp, checks).figures(logits)

            self.history = train(
                net,
                optimizer,
                batches,
                epochs=epochs,
                validate=validate if len(checks) else None,
                keep_best=lambda history: float(epoch_scores(history)[-1]),
                rng=rng,
                progress=self.progress,
            )
        self.net = net
        self.classes = classes
        self._moments = moments
        self._backend = backend
        self._shape = nodes, channels
        self._names = matcher.names
        self._channels = channel_names
        return self

    @property
    def classes_(self) -> np.ndarray:
        self._require_fitted()
        return np.asarray(self.classes)

    @property
    def chosen_epoch(self) -> int:
        self._require_fitted()
        return 1 + int(epoch_scores(self.history).argmin())

    @property
    def val_accuracy(self) -> float | None:
        epoch = self.chosen_epoch
        accuracies = self.history.get("val_accuracy")
        return accuracies[epoch - 1] if accuracies else None

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class of each signal.

        Parameters
        ----------
        X : array, shape (n, signals) or (n, signals, channels)
            The signals, with nodes first.

        Returns
        -------
        ndarray, shape (signals,)
            The labels.

        Examples
        --------
        >>> import numpy as np
        >>> import graphspec as gs
        >>> X, y = np.outer(np.ones(8), [1, -1] * 20), ["up", "down"] * 20
        >>> clf = gs.nn.SignalClassifier(gs.graphs.ring(8), lr=0.03, rng=0).fit(X, y)
        >>> clf.predict(np.ones((8, 1))).tolist()
        ['up']
        """
        codes = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes[codes])

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each class, for each signal.

        Parameters
        ----------
        X : array, shape (n, signals) or (n, signals, channels)
            The signals, with nodes first.

        Returns
        -------
        ndarray, shape (signals, classes)
            On the host, in the order of ``classes_``.

        Examples
        --------
        >>> import numpy as np
        >>> import graphspec as gs
        >>> X, y = np.outer(np.ones(8), [1, -1] * 20), ["up", "down"] * 20
        >>> gs.nn.SignalClassifier(gs.graphs.ring(8)).fit(X, y).predict_proba(X).shape
        (40, 2)
        """
        self._require_fitted()
        nodes, channels = self._shape
        X = _in_channel_order(X, self._channels)
        X = _read_signals(receive(Matcher(None, nodes, self._names), "X", X).array)
        if X.shape[0] != nodes or X.shape[2] != channels:
            raise ValueError(f"X must have shape ({nodes}, signals, {channels}), not {X.shape}")
        with self._backend.active():
            logits = _logits(self._backend, self.net, X, self._moments)
            return np.asarray(from_gpu(softmax(logits)))

    def score(self, X: ArrayLike, y: LabelsLike) -> float:
        """The share of the labelled signals that are predicted rightly.

        Parameters
        ----------
        X, y : arrays
            As in `fit`.

        Examples
        --------
        >>> import numpy as np
        >>> import graphspec as gs
        >>> X, y = np.outer(np.ones(8), [1, -1] * 20), ["up", "down"] * 20
        >>> gs.nn.SignalClassifier(gs.graphs.ring(8), lr=0.03, rng=0).fit(X, y).score(X, y)
        1.0
        """
        return accuracy(for_columns_of(X, "y", y), self.predict(X))

    def save(self, path: PathLike) -> None:
        """Write the model, with the graphs that its layers hold, to one .npz file.

        Parameters
        ----------
        path : path
            Where to write. `nn.load` opens the file again.

        Examples
        --------
        >>> import tempfile
        >>> import numpy as np
        >>> import graphspec as gs
        >>> X, y = np.outer(np.ones(8), [1, -1] * 20), ["up", "down"] * 20
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gs.nn.SignalClassifier(gs.graphs.ring(8)).fit(X, y).save(f"{folder}/model.npz")
        """
        storage.write(path, self._contents())

    def _contents(self) -> storage.Contents:
        self._require_fitted()
        arrays = {"classes": self.classes, "moments": self._moments}
        header: dict[str, Any] = {"class": "SignalClassifier", "shape": self._shape}
        header["history"] = self.history
        header["channels"] = self._channels
        header["nodes"] = self._names and [*map(str, self._names)]
        params = {name: from_gpu(value) for name, value in self.net.params.items()}
        return storage.contents(header | {"net": describe(self.net, arrays)}, arrays, params)

    @classmethod
    def _restore(
        cls,
        header: dict[str, Any],
        arrays: storage.Arrays,
        params: storage.Arrays,
        device: str | None,
    ) -> Self:
        backend = choose_backend(device)
        net = rebuild(header["net"], arrays, backend).to(dtype=np.float32)
        storage.copy_params(params, net.params, backend.xp)
        model = cls(net, device=device)
        model.net = net
        model.classes = arrays["classes"]
        model.history = header["history"]
        model._moments = arrays["moments"]
        model._backend = backend
        model._channels = header.get("channels")
        model._shape = tuple(header["shape"])
        model._names = net.node_names = header.get("nodes")
        return model

    def _require_fitted(self) -> None:
        if not self._shape:
            raise NotFitted("the classifier is not fitted yet; call fit(X, y) first")

    def _untrained(
        self, backend: Backend, channels: int, classes: int, rng: np.random.Generator
    ) -> Layer:
        if isinstance(self.graph, Layer):
            return copy.deepcopy(self.graph)
        A = self.graph
        layers: list[Layer] = []
        if self.model == "spectral":
            L = laplacian(A, "normalized", symmetrize=self.symmetrize, device=backend.name)
            nodes = L.shape[0]
            basis = eigenbasis(L, min(nodes, MOST_EIGENVECTORS), progress=self.progress)
            spectral = SpectralConv(basis, channels, CHANNELS, SPLINE_WEIGHTS, bias=True, rng=rng)
            layers += [spectral, ReLU()]
        else:
            nodes = laplacian(A, symmetrize=self.symmetrize, device="cpu").shape[0]
            sizes = [nodes, math.ceil(nodes / 4), math.ceil(nodes / 8)]
            levels = coarsen(A, sizes, symmetrize=self.symmetrize)
            for fine, coarse, inputs in zip(levels, levels[1:], (channels, CHANNELS)):
                local = LocallyConnected(fine.adjacency, inputs, CHANNELS, bias=True, rng=rng)
                layers += [local, ReLU(), Pool(coarse.parent)]
            nodes = levels[-1].adjacency.shape[0]
        last = Dense(nodes * CHANNELS, classes, rng=rng)
        return Sequential(*layers, Flatten(), Dropout(DROPOUT), last)


def _channel_names(X: Any) -> list[str] | None:
    """As text, which a model's file can hold."""
    labels = labels_along(X, 2)
    return labels and [*map(str, labels)]


def _in_channel_order(X: Any, names: list[str] | None) -> Any:
    given = _channel_names(X)
    own = dict(zip(given or [], labels_along(X, 2) or []))
    return with_labels(X, 2, [own.get(name) for name in names or []])


def _read_signals(X: Any) -> Array:
    """Checked signals on the host, of shape (nodes, signals, channels)."""
    X = np.asarray(to_host(X))
    if X.dtype.kind not in "biuf":
        raise TypeError("X must be a dense array of real numbers")
    if X.ndim not in (2, 3) or X.size == 0:
        raise ValueError(
            f"X must have shape (nodes, signals) or (nodes, signals, channels), not {X.shape}"
        )
    if X.dtype.kind == "f" and not np.isfinite(X).all():
        require_finite_signal(HOST, np.ascontiguousarray(X))
    return X[:, :, None] if X.ndim == 2 else X


def _channel_moments(X: Array, signals: Array) -> Array:
    """Each channel's mean and standard deviation over some signals, with shape (2, channels)."""
    moments = []
    for channel in range(X.shape[2]):  # one at a time, so that only that much is held in float64
        values = X[:, signals, channel]
        mean, spread = values.mean(dtype=float), values.std(dtype=float)
        is_constant = spread <= LEAST_SPREAD * abs(mean)
        moments.append((mean, (abs(mean) or 1.0) if is_constant else spread))
    return np.array(moments).T


def _batch(backend: Backend, X: Array, moments: Array) -> Array:
    """Standardised signals, in float32 on the device."""
    mean, spread = moments
    return backend.xp.asarray(((X - mean) / spread).astype(np.float32, order="C"))


def _logits(backend: Backend, net: Layer, X: Array, moments: Array) -> Array:
    starts = range(0, X.shape[1], _SIGNALS_AT_ONCE)
    parts = [net(_batch(backend, X[:, at : at + _SIGNALS_AT_ONCE], moments)) for at in starts]
    return backend.xp.concatenate(parts)
