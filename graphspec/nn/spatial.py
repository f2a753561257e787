"""Bruna's spatial construction: locally connected layers and pooling."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._backend import Array, Backend, Csr, choose_backend, namespace
from .._errors import integer, one_of
from .._operators.matching import names_of
from .._types import DeviceArray, GraphLike, MatrixLike, Rng
from ..graphs import neighbourhoods
from . import small_jobs
from .layer import Layer, Params
from .layout import batch_last, channels_last
from .sparse import SparseMatrix

PRODUCTS_IN_A_STEP = 3  # of a locally connected layer: its output, and two gradients


class LocallyConnected(Layer):
    """Bruna's locally connected layer, which has its own weights for each edge and each node.

    Output channel j is Σᵢ Fᵢⱼ xᵢ, where each Fᵢⱼ has entries only within the neighbourhoods. It
    takes shape (n, ..., in_channels) to (n, ..., out_channels).

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
        An adjacency, or the result of `graphs.neighbourhoods`.
    in_channels, out_channels : int
        How many numbers each node has, before and after the layer.
    delta, normalize : optional
        Which edges are strong enough to count, as in `graphs.neighbourhoods`.
    bias : bool
        Whether to add a learned constant to each output channel.
    rng : Generator or int, optional
        The source of the random initial weights. The same integer gives the same weights.

    Attributes
    ----------
    support : csr_array of bool, shape (n, n)
        ``"weight"`` has shape (support.nnz, in_channels, out_channels), in its entries' order.

    References
    ----------
    Bruna, Zaremba, Szlam and LeCun (2013). Spectral networks and locally connected networks on
    graphs. arXiv:1312.6203.

    Examples
    --------
    >>> import graphspec as gs
    >>> layer = gs.nn.LocallyConnected(gs.graphs.ring(5), 1, 2, rng=0)
    >>> layer.params["weight"].shape
    (15, 1, 2)
    """

    def __init__(
        self,
        A: GraphLike,
        in_channels: int,
        out_channels: int,
        *,
        delta: float = 0.0,
        normalize: bool = False,
        bias: bool = False,
        rng: Rng = None,
    ) -> None:
        self.support = neighbourhoods(A, delta, normalize=normalize)
        self.support.sort_indices()
        sizes = np.diff(self.support.indptr)
        shape = integer("in_channels", in_channels, 1), integer("out_channels", out_channels, 1)
        # Glorot's rule, where a node's fan-in and fan-out grow with its neighbourhood.
        limits = np.repeat(np.sqrt(6 / (sizes * sum(shape))), sizes)[:, None, None]
        weight = limits * np.random.default_rng(rng).uniform(-1, 1, (len(limits), *shape))
        super().__init__(choose_backend(None, A), weight=weight)
        self.node_names = names_of(A)
        self._init_channel_mixing(bias, A=self.support)
        self._on_device: dict[str, list[Csr]] = {}

    def forward(self, x: MatrixLike, rng: Rng = None) -> tuple[DeviceArray, Any]:
        x = self._dense_input(x, self._params["weight"].shape[1], self.support.shape[0])
        pattern, _ = self._patterns()
        block = batch_last(x)
        y = self._products_for(x).local_product(pattern, self._param("weight", x), block)
        return self._add_bias(channels_last(y, x.shape)), block

    def backward(
        self, dy: DeviceArray, saved: Any, need_dx: bool = True
    ) -> tuple[DeviceArray, Params]:
        pattern, transposed = self._patterns()
        products = self._products_for(dy)
        block = batch_last(dy)
        dx = None
        if need_dx:
            weight = self._param("weight", dy).swapaxes(1, 2)
            dx = channels_last(products.local_product(transposed, weight, block), dy.shape)
        grads = {"weight": products.local_gradient(pattern, saved, block)}
        return dx, self._with_bias_gradient(grads, dy)

    def restricted(self, rows: Array, nodes: int) -> tuple[Layer, Array]:
        return self._picked(rows, nodes)

    def _products_for(self, x: Array) -> Any:
        """The module whose `local_product` and `local_gradient` suit such an input."""
        signals = math.prod(x.shape[1:-1])
        multiplications = PRODUCTS_IN_A_STEP * self._params["weight"].size * signals
        if small_jobs.suits_scipy(self._backend, len(x), x, multiplications):
            return small_jobs
        return self._backend.network

    def _patterns(self) -> list[Csr]:
        """The support and its transpose, whose values say which weight each entry uses."""
        xp, support = self._backend.xp, self.support
        if self._backend.name not in self._on_device:
            numbered = sp.csr_array((np.arange(support.nnz), support.indices, support.indptr))
            self._on_device[self._backend.name] = [
                Csr(
                    xp.asarray(M.indptr, "i8"),
                    xp.asarray(M.indices, "i4"),
                    xp.asarray(M.data, "i8"),
                )
                for M in (numbered, numbered.T.tocsr())
            ]
        return self._on_device[self._backend.name]


class _Clusters(NamedTuple):
    """A partition of the nodes, on one device and in one precision."""

    members: SparseMatrix  # (clusters, nodes), with a 1 for each member
    sizes: Array  # (clusters, 1, 1)
    parent: Array  # each node's cluster
    rounds: list[Array]  # for each r: the clusters that have an r-th member, and those members

    @classmethod
    def of(cls, parent: Array, backend: Backend, dtype: Any) -> _Clusters:
        xp, n = backend.xp, len(parent)
        members = sp.csr_array((np.ones(n), (parent, np.arange(n))))
        sizes = np.diff(members.indptr)
        rank = np.arange(n) - np.repeat(members.indptr[:-1], sizes)  # within its cluster
        by_rank = members.indices[np.argsort(rank, kind="stable")]
        ends = np.cumsum(np.bincount(rank))
        rounds = np.split(np.stack([parent[by_rank], by_rank]), ends[:-1], axis=1)
        return cls(
            SparseMatrix.of(members, backend, dtype),
            xp.asarray(sizes[:, None, None], dtype),
            xp.asarray(parent),
            [xp.asarray(pairs) for pairs in rounds],
        )


class Pool(Layer):
    """The max or the mean over each cluster, from shape (n, ...) to (clusters, ...).

    Parameters
    ----------
    parent : array of int, shape (n,)
        Each node's cluster, as in `graphs.Level`.
    mode : {"max", "mean"}
        Members that tie for the max share its gradient equally.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> gs.nn.Pool([0, 0, 1], "mean")(np.array([1.0, 3.0, 7.0]))
    array([2., 7.])
    """

    def __init__(self, parent: ArrayLike, mode: str = "max") -> None:
        super().__init__()
        one_of("mode", mode, ("max", "mean"))
        parent = np.array(parent)
        numbered = (
            parent.ndim == 1 and parent.size and parent.dtype.kind in "iu" and parent.min() == 0
        )
        if not numbered or len(np.unique(parent)) != parent.max() + 1:
            raise ValueError(
                "parent must give each node a cluster, numbered from 0 with none empty"
            )
        self._parent = parent.astype(np.int64)
        self.mode = mode
        self._record_arguments(parent=self._parent, mode=mode)
        self._on_device: dict[tuple[str, int], _Clusters] = {}

    def forward(self, x: MatrixLike, rng: Rng = None) -> tuple[DeviceArray, Any]:
        x = self._dense_input(x, nodes=len(self._parent))
        members, sizes, _, rounds = self._tables(x)
        block = self._block(x)
        if self.mode == "mean":
            y = members @ block
            y /= sizes
            return self._restore(y, x.shape), None
        _, first_members = rounds[0]
        y = block[first_members]
        for clusters, nodes in rounds[1:]:
            y[clusters] = namespace(x).maximum(y[clusters], block[nodes])
        return self._restore(y, x.shape), (block, y)

    def backward(
        self, dy: DeviceArray, saved: Any, need_dx: bool = True
    ) -> tuple[DeviceArray, Params]:
        members, sizes, parent, _ = self._tables(dy)
        if self.mode == "mean":
            dx = (self._block(dy) / sizes)[parent]
        else:
            x, maxima = saved
            dx = (x == maxima[parent]).astype(dy.dtype)
            ties = members @ dx
            dx *= (self._block(dy) / ties)[parent]
        return self._restore(dx, dy.shape), {}

    def restricted(self, rows: Array, nodes: int) -> tuple[Layer, Array]:
        raise TypeError("a network that pools cannot be restricted to some rows")

    @staticmethod
    def _block(x: Array) -> Array:
        return batch_last(x[:, None] if x.ndim == 1 else x)

    @staticmethod
    def _restore(block: Array, like: tuple[int, ...]) -> Array:
        return channels_last(block, like).reshape(len(block), *like[1:])

    def _tables(self, like: Array) -> _Clusters:
        backend = choose_backend(None, like)
        key = backend.name, like.itemsize
        if key not in self._on_device:
            self._on_device[key] = _Clusters.of(self._parent, backend, like.dtype)
        return self._on_device[key]


class Flatten(Layer):
    """From shape (nodes, batch, channels) to (batch, nodes · channels), node by node.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> gs.nn.Flatten()(np.ones((5, 2, 3))).shape
    (2, 15)
    """

    def __init__(self) -> None:
        super().__init__()

    def forward(self, x: MatrixLike, rng: Rng = None) -> tuple[DeviceArray, Any]:
        x = self._dense_input(x)
        if x.ndim != 3:
            raise ValueError(f"Flatten takes shape (nodes, batch, channels), not {x.shape}")
        nodes, _, channels = x.shape
        return batch_last(x).reshape(nodes * channels, -1).T, x.shape

    def backward(
        self, dy: DeviceArray, saved: Any, need_dx: bool = True
    ) -> tuple[DeviceArray, Params]:
        nodes, _, channels = saved
        block = namespace(dy).ascontiguousarray(dy.T)
        return channels_last(block.reshape(nodes, channels, -1), saved), {}
