"""Classification of whole signals on one fixed graph."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._backend import HOST, Array, Backend, choose_backend, from_gpu
from .._errors import integer, one_of, positive, real
from .._files import PathLike
from .._operators import laplacian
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
from .labels import accuracy, hold_out, read_classes

VALIDATION_SHARE = 0.1
_SIGNALS_AT_ONCE = 256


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
        self.graph, self.model, self.epochs, self.batch_size = graph, model, epochs, batch_size
        self.lr, self.weight_decay, self.symmetrize = lr, weight_decay, symmetrize
        self.device, self.rng, self.progress = device, rng, progress

    _shape: tuple[int, ...] = ()

    def fit(self, X: ArrayLike, y: LabelsLike, *, val: ArrayLike | None = None) -> Self:
        """Train from the start, and keep the epoch that did best on the validation signals.

        Parameters
        ----------
        X : array, shape (n, signals) or (n, signals, channels)
            Nodes first, as everywhere in graphspec.
        y : array, shape (signals,)
            Integers or strings. Signals labelled −1 or None are left out.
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
        epochs, size = integer("epochs", self.epochs, 1), integer("batch_size", self.batch_size, 1)
        lr, decay = positive("lr", self.lr), real("weight_decay", self.weight_decay, 0)
        if isinstance(self.graph, Layer) and not self.device:
            backend = self.graph.backend
        else:
            backend = choose_backend(self.device, self.graph)
        rng, X = np.random.default_rng(self.rng), _read_signals(X)
        if np.asarray(y, object).shape == X.shape[:1] != X.shape[1:2]:
            raise ValueError(f"X has shape {X.shape[:2]}, but nodes come first; pass X.T")
        labels, classes, held = read_classes(y, X.shape[1], None, val)
        held = hold_out(labels, rng, VALIDATION_SHARE) if held is None else held
        labels, checks = labels[~held], labels[held]
        # One channel at a time, so that only that much is ever held in float64.
        channels = [X[:, labels.nodes, c] for c in range(X.shape[2])]
        moments = np.array([(c.mean(dtype=float), c.std(dtype=float) or 1.0) for c in channels]).T
        del channels
        with backend.active():
            net = self._untrained(backend, X.shape[2], len(classes), rng)
            net = net.to(backend.name, np.float32)
            if (shape := net(_batch(backend, X[:, :1], moments)).shape) != (1, len(classes)):
                raise ValueError(
                    f"for one signal the network must give shape (1, {len(classes)}), one "
                    f"logit for each class, but it gives {shape}"
                )
            optimizer = Adam(net.params, lr, weight_decay=decay)
            signals = np.ascontiguousarray(X.swapaxes(0, 1))  # batches gather whole signals
            progress = iter(np.linspace(0, math.pi, epochs * -(-len(labels) // size) + 1))

            def batches() -> Iterator[tuple[Array, Targets]]:
                order = rng.permutation(len(labels))
                for part in np.array_split(order, -(-len(order) // size)):
                    optimizer.scale = (1 + math.cos(next(progress))) / 2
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
        self.net, self.classes, self._moments = net, classes, moments
        self._backend, self._shape = backend, X.shape[::2]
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
        place, accuracies = self.chosen_epoch - 1, self.history.get("val_accuracy")
        return accuracies[place] if accuracies else None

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
        if (X := _read_signals(X)).shape[::2] != self._shape:
            nodes, channels = self._shape
            raise ValueError(f"X must have shape ({nodes}, signals, {channels}), not {X.shape}")
        with self._backend.active():
            return np.asarray(from_gpu(softmax(_logits(self._backend, self.net, X, self._moments))))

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
        return accuracy(y, self.predict(X))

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
        self._require_fitted()
        arrays = {"classes": self.classes, "moments": self._moments}
        header = {"class": "SignalClassifier", "shape": self._shape, "history": self.history}
        params = {name: from_gpu(value) for name, value in self.net.params.items()}
        storage.write(path, header | {"net": describe(self.net, arrays)}, arrays, params)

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
        self = cls(net, device=device)
        self.net, self.classes, self._moments = net, arrays["classes"], arrays["moments"]
        self.history, self._shape = header["history"], tuple(header["shape"])
        self._backend = backend
        return self

    def _require_fitted(self) -> None:
        if not self._shape:
            raise NotFitted("the classifier is not fitted yet; call fit(X, y) first")

    def _untrained(
        self, backend: Backend, channels: int, classes: int, rng: np.random.Generator
    ) -> Layer:
        if isinstance(self.graph, Layer):
            return copy.deepcopy(self.graph)
        A, width = self.graph, 8
        if self.model == "spectral":
            L = laplacian(A, "normalized", symmetrize=self.symmetrize, device=backend.name)
            nodes = L.shape[0]
            basis = eigenbasis(L, min(nodes, 300), progress=self.progress)
            layers = [SpectralConv(basis, channels, width, 20, bias=True, rng=rng), ReLU()]
        else:
            nodes = laplacian(A, symmetrize=self.symmetrize, device="cpu").shape[0]
            levels = coarsen(A, [nodes, -(-nodes // 4), -(-nodes // 8)], symmetrize=self.symmetrize)
            nodes, layers = levels[-1].adjacency.shape[0], []
            for fine, coarse, inputs in zip(levels, levels[1:], (channels, width)):
                local = LocallyConnected(fine.adjacency, inputs, width, bias=True, rng=rng)
                layers += [local, ReLU(), Pool(coarse.parent)]
        return Sequential(*layers, Flatten(), Dropout(0.3), Dense(nodes * width, classes, rng=rng))


def _read_signals(X: Any) -> Array:
    X = from_gpu(X)
    if np.ma.is_masked(X) or (X := np.asarray(X)).dtype.kind not in "biuf":
        raise TypeError("X must be a dense array of real numbers")
    if X.ndim not in (2, 3) or X.size == 0:
        raise ValueError(
            f"X must have shape (nodes, signals) or (nodes, signals, channels), not {X.shape}"
        )
    if X.dtype.kind == "f" and not np.isfinite(X).all():
        require_finite_signal(HOST, np.ascontiguousarray(X))
    return X[:, :, None] if X.ndim == 2 else X


def _batch(backend: Backend, X: Array, moments: Array) -> Array:
    return backend.xp.asarray(((X - moments[0]) / moments[1]).astype(np.float32, order="C"))


def _logits(backend: Backend, net: Layer, X: Array, moments: Array) -> Array:
    starts = range(0, X.shape[1], _SIGNALS_AT_ONCE)
    parts = [net(_batch(backend, X[:, at : at + _SIGNALS_AT_ONCE], moments)) for at in starts]
    return backend.xp.concatenate(parts)
