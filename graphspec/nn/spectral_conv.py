"""Bruna's spectral convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._backend import Array
from .._errors import integer
from .._filters.basis.given import require_basis
from .._spectrum import Eigenbasis
from .._spectrum.basis import USUAL_TOL
from .._spectrum.request import merged_values
from .._splines import FEWEST_WEIGHTS, Spline, read_scale
from .._types import DeviceArray, MatrixLike, Rng
from .layer import Layer, Params, glorot
from .layout import batch_last, channels_last

_DOUBLE = 8  # bytes in a float64


class SpectralConv(Layer):
    """Bruna's spectral layer, which learns a multiplier for each eigenvector and pair of channels.

    Output channel j is V Σᵢ Fᵢⱼ Vᵀ xᵢ, where each Fᵢⱼ is diagonal. It takes shape (n, ...,
    in_channels) to (n, ..., out_channels).

    Parameters
    ----------
    basis : Eigenbasis
        V, with d eigenvectors. If its operator has a mass M, as a mesh does, VᵀM replaces Vᵀ.
    in_channels, out_channels : int
        How many numbers each node has, before and after the layer.
    n_weights : int, optional
        Each diagonal Fᵢⱼ is a cubic spline with this many weights over the basis's eigenvalues. By
        default it is free, with d. Those are the first axis of ``"weight"``.
    scale : float, optional
        The spline's scale, as in `responses.spline`.
    bias : bool
        Whether to add a learned constant to each output channel.
    rng : Generator or int, optional
        The source of the random initial weights. The same integer gives the same weights.

    Attributes
    ----------
    multipliers : array, shape (d, in_channels, out_channels)
        The diagonals.

    References
    ----------
    Bruna, Zaremba, Szlam and LeCun (2013). Spectral networks and locally connected networks on
    graphs. arXiv:1312.6203.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> basis = gs.eigenbasis(gs.laplacian(gs.graphs.path(20)), k=8)
    >>> layer = gs.nn.SpectralConv(basis, 1, 3, n_weights=4, rng=0)
    >>> layer(np.ones((20, 5, 1))).shape, layer.multipliers.shape
    ((20, 5, 3), (8, 1, 3))
    """

    _holds_a_graph = True

    def __init__(
        self,
        basis: Eigenbasis,
        in_channels: int,
        out_channels: int,
        n_weights: int | None = None,
        *,
        scale: float | None = None,
        bias: bool = False,
        rng: Rng = None,
    ) -> None:
        values = merged_values(require_basis(basis).values, basis._ends)
        if basis._space.comm.is_distributed:
            raise TypeError("training needs one machine, and this basis is distributed")
        doubts = basis._context.doubts
        if basis.vectors.dtype.kind == "c" or (doubts is not None and doubts.max() > USUAL_TOL):
            raise ValueError(
                "SpectralConv needs real eigenvectors that do not live on nodes of tiny mass or "
                "degree; use the normalized Laplacian"
            )
        count, scale = len(values), read_scale(scale)
        if scale and n_weights is None:
            raise ValueError("scale= places the knots of a spline, so it needs n_weights=")
        if n_weights is not None:
            count = integer("n_weights", n_weights, FEWEST_WEIGHTS)
        super().__init__(basis._backend, weight=glorot(rng, in_channels, out_channels, count))
        self._init_channel_mixing(bias, basis=basis, n_weights=n_weights, scale=scale)
        V, mass = basis.vectors, basis._weights()
        weighted = V if mass is None else V * mass[:, None]
        self._vectors = {_DOUBLE: (V, weighted)}  # V and M V, by the size of a float
        self._spline = None  # the matrix that takes the weights to the diagonals, if they differ
        if n_weights is not None:
            low, high = values[0], values[-1]
            domain = (low, high) if high > low else (low, low + 1)
            spline = Spline(np.ones(count), domain, scale)
            self._spline = self._backend.xp.asarray(spline.basis(values))

    @property
    def multipliers(self) -> DeviceArray:
        """The diagonals, with shape (d, in_channels, out_channels)."""
        return self._over_first_axis(self._spline, self._params["weight"]).copy()

    def forward(self, x: MatrixLike, rng: Rng = None) -> tuple[DeviceArray, Any]:
        nodes = len(self._vectors[_DOUBLE][0])
        x = self._dense_input(x, self._params["weight"].shape[1], nodes)
        V, weighted, F = self._matrices(x)
        spectrum = self._over_first_axis(weighted.T, batch_last(x))
        y = self._over_first_axis(V, _each_frequency(F.swapaxes(1, 2), spectrum))
        return self._add_bias(channels_last(y, x.shape)), spectrum

    def backward(
        self, dy: DeviceArray, saved: Any, need_dx: bool = True
    ) -> tuple[DeviceArray, Params]:
        V, weighted, F = self._matrices(dy)
        spectrum = self._over_first_axis(V.T, batch_last(dy))
        gradient = saved @ spectrum.swapaxes(1, 2)
        if self._spline is not None:
            gradient = self._over_first_axis(self._spline.T, gradient)
        dx = None
        if need_dx:
            block = self._over_first_axis(weighted, _each_frequency(F, spectrum))
            dx = channels_last(block, dy.shape)
        return dx, self._with_bias_gradient({"weight": gradient}, dy)

    def _matrices(self, like: Array) -> tuple[Array, Array, Array]:
        """V, M V and the diagonals."""
        if like.itemsize not in self._vectors:
            V, weighted = self._vectors[_DOUBLE]
            narrow = V.astype(like.dtype)
            self._vectors[like.itemsize] = (
                narrow,
                narrow if weighted is V else weighted.astype(like.dtype),
            )
        F = self._over_first_axis(self._spline, self._param("weight", like))
        return *self._vectors[like.itemsize], F

    @staticmethod
    def _over_first_axis(matrix: Array, stack: Array) -> Array:
        """matrix @ stack, contracted with the stack's first axis. None stands for the identity."""
        if matrix is None:
            return stack
        product = matrix.astype(stack.dtype, copy=False) @ stack.reshape(len(stack), -1)
        return product.reshape(-1, *stack.shape[1:])


def _each_frequency(F: Array, spectrum: Array) -> Array:
    """F[k] @ spectrum[k], for each eigenvector k."""
    if F.shape[2] == 1:  # NumPy's matmul is slow at outer products
        return F * spectrum
    return F @ spectrum
