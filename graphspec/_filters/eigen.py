"""Filters through an eigenbasis."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backend import Array, Floats, from_gpu
from .._errors import positive
from .._operators.core import Operator
from .._operators.linear_map import LinearMap, View
from .._spectrum.basis import USUAL_TOL, Eigenbasis
from .._spectrum.request import ROUNDING
from .._types import DeviceArray
from .frames import require_frame
from .sampling import Response, Responses, as_bank, require_finite, sample
from .sensitivity import require_projectable, require_settled
from .series import Samples
from .spikes import knotted

NEGLIGIBLE = 1e-6  # of a band's largest multiplier


class EigenFilter(LinearMap):
    """A response applied through eigenvectors V and eigenvalues Λ, as V g(Λ) Vᵀ.

    The basis may hold only some of the eigenvectors. Whatever lies outside it is removed from the
    signal.

    Parameters
    ----------
    response : callable, list of callables, or array of shape (k,) or (bands, k)
        A response, a bank, or the multipliers themselves. Jumps between eigenvalues are fine.
    basis : Eigenbasis
        The eigenpairs. If they hold only part of a repeated eigenvalue's eigenvectors, the response
        must be negligible there.

    Attributes
    ----------
    method : str
        "exact".
    multipliers : ndarray, shape (k,) or (bands, k)
        The response's value at each eigenvalue of the basis.
    error_bound : float
        How far the result may be from g(L) x, relative to max|g| · ‖x‖. It counts what the basis
        leaves out, so it is near 1 unless the response is small on all the other eigenvalues.
        Multipliers stand for a response that is 0 there.
    frame_bounds : (float, float)
        The least and the greatest sum of the bands' squares, over those eigenvalues.
    shape, dtype, T, H : attributes
        As for a matrix. A bank has shape (bands · n, n).

    Raises
    ------
    ValueError
        If the basis does not determine the result: the response changes within an eigenvalue's
        error, or a random-walk eigenvector lives on nodes of tiny degree.

    Warns
    -----
    UserWarning
        If the basis holds none of the response, as with a high-pass on the lowest pairs.

    Examples
    --------
    >>> import graphspec as gs
    >>> basis = gs.eigenbasis(gs.laplacian(gs.graphs.path(4)), k=2)
    >>> (gs.EigenFilter(lambda lam: lam < 0.5, basis) @ [4, 0, 0, 0]).round(6)
    array([1., 1., 1., 1.])
    """

    method = "exact"

    def __init__(self, response: Responses | ArrayLike, basis: Eigenbasis) -> None:
        tol = max(USUAL_TOL, 100 * require_basis(basis)._context.tol)
        self._prepare(response, basis, tol, None, None)

    def _prepare(
        self, response: Any, basis: Eigenbasis, tol: float, L: Operator | None, beyond: Array
    ) -> None:
        """`L` is given if the user never sees the basis. `beyond` is each band's value past it."""
        table, is_bank, bank = _multipliers(response, basis)
        self._operator, self._basis_values, self.error_bound = L, basis.values, tol
        for g, row in zip(bank, table):
            require_settled(g, row, basis, tol, values_are_seen=L is None)
        require_projectable(table, basis, tol)
        if bank and L is None and _lies_beyond(bank, table, basis):
            warnings.warn(
                f"the basis holds none of the response, which is negligible on its "
                f"{len(basis.values):,} eigenvalues, so the result is about 0. Use a "
                "ChebyshevFilter, or subtract a low-pass result from the signal",
                stacklevel=3,
            )
        sizes = np.abs(table)
        if (
            sizes[:, basis._in_cut()].max(axis=1, initial=0)
            > NEGLIGIBLE * sizes.max(axis=1, initial=0)
        ).any():
            require_whole(basis)
        if L is None:
            shares = [_share_left_out(g, row, basis) for g, row in zip(bank, table)]
            self.error_bound += max(shares, default=0.0) * _amplification(basis)
        # A last column is for all that lies outside the basis.
        self._has_rest, self._vectors = beyond is not None, basis._real_vectors()
        self._weights = basis._context.weights
        table = np.column_stack([table, beyond]) if self._has_rest else table
        super().__init__(basis._space, table, is_bank, single=False)

    @property
    def multipliers(self) -> np.ndarray:
        return np.array(self._table[slice(None) if self._is_bank else 0, : len(self._basis_values)])

    @property
    def frame_bounds(self) -> tuple[float, float]:
        """The least and the greatest sum of the bands' squares, over the basis's eigenvalues."""
        squares = (np.abs(self._table) ** 2).sum(axis=0)
        return float(squares.min()), float(squares.max())

    def solve(self, bands: ArrayLike, *, tol: float = 1e-6) -> DeviceArray:
        """The signal within the basis whose bands are nearest to these.

        Parameters
        ----------
        bands : array, shape (bands, n, ...), or (n, ...) for a single filter
            What ``@`` gave, perhaps changed since.
        tol : float
            The error allowed, relative to the signal's norm, as for the other filters.

        Returns
        -------
        array, shape (n, ...)
            The signal.

        Examples
        --------
        >>> import graphspec as gs
        >>> basis = gs.eigenbasis(gs.laplacian(gs.graphs.path(3)), k=3)
        >>> H = gs.EigenFilter(gs.responses.heat(1), basis)
        >>> H.solve(H @ [1, 2, 4]).round(6)
        array([1., 2., 4.])
        """
        tol = self._space.comm.agree("tol", lambda: positive("tol", tol, 1))
        lower, upper = self.frame_bounds
        require_frame(lower, upper)
        # Dividing by the bands undoes them exactly, but magnifies the rounding of the products.
        if tol < (reachable := ROUNDING * math.sqrt(upper / lower)):
            raise ValueError(
                f"the bank's inverse cannot reach tol={tol:g}; ask for {2 * reachable:.0e}"
            )
        dual = self._table.conj() / (np.abs(self._table) ** 2).sum(axis=0)
        return View(self, self._space, dual, backward=True) @ bands

    def __repr__(self) -> str:
        bands = f"{len(self._table)} bands, " if self._is_bank else ""
        return f"<EigenFilter: {bands}{len(self._basis_values):,} eigenvalues>"

    def _on_blocks(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        xp, vectors = self._space.backend.xp, self._vectors
        rest = table[:, -1:] if self._has_rest else np.zeros((len(table), 1))
        multipliers = table[:, : len(self._basis_values)] - rest
        multipliers = xp.asarray(multipliers.repeat(self._space.coordinates.width, axis=1))
        spectra = multipliers[:, :, None] * self._space.comm.sum(vectors.T @ columns)
        y = vectors @ (spectra.sum(axis=0) if backward else spectra)
        if rest.any():
            whole = xp.asarray(rest)[:, :, None] * columns
            whole = whole.sum(axis=0) if backward else whole
            y += whole if self._weights is None else whole / self._weights[:, None]
        return y


def require_basis(basis: object) -> Eigenbasis:
    if not isinstance(basis, Eigenbasis):
        raise TypeError(f"expected a basis from gs.eigenbasis(L, k), not {type(basis).__name__}")
    return basis


def require_whole(basis: Eigenbasis) -> None:
    if basis.cut:
        ways = [*(f"k={k}" for k in basis._context.uncut), "whole=True"]
        raise ValueError(
            f"k={len(basis.values)} cuts through the repeated eigenvalue "
            f"{basis.values[basis._in_cut()][-1]:.6g}, "
            "so the result would depend on how the nodes are numbered. Build the basis with "
            + " or ".join(ways)
        )


def _share_left_out(g: Response, row: Array, basis: Eigenbasis) -> float:
    """A bound on |g| at the eigenvalues outside the basis, relative to max|g|."""
    peaks = [float(np.abs(row[basis._in_cut()]).max(initial=0))]
    for interval in basis._context.left_out:
        try:
            peaks.append(
                Samples(knotted(g, *interval), interval).peak(*interval)
                if np.isfinite(interval).all()
                else np.inf
            )
        except (ArithmeticError, LookupError, ValueError):  # it need only be defined on the basis
            peaks.append(np.inf)
    outside, inside = float(np.max(peaks)), float(np.abs(row).max(initial=0))
    if outside == 0:
        return 0.0
    return outside / inside if outside < inside else 1.0


def _amplification(basis: Eigenbasis) -> float:
    """The most by which masses can lengthen a result, beside max|g| · ‖x‖."""
    weights, comm = basis._context.weights, basis._space.comm
    if weights is None:
        return 1.0
    with basis._backend.active():
        return math.sqrt(comm.largest(weights)) / math.sqrt(-comm.largest(-weights))


def _lies_beyond(bank: list[Response], table: Array, basis: Eigenbasis) -> bool:
    """Whether each band is negligible on the basis, beside its size on the other eigenvalues."""
    if not (span := basis._context.span):
        return False
    rest = np.linspace(span[0], span[1], 1024)
    for g, row in zip(bank, table):
        try:
            points = np.append(rest, np.clip(getattr(g, "knots", ()), *span))
            beyond = np.abs(sample(g, points, check=False))
        except (ArithmeticError, LookupError, ValueError):  # it need only be defined on the basis
            return False
        if np.abs(row).max(initial=0) >= NEGLIGIBLE * beyond[np.isfinite(beyond)].max(initial=0):
            return False
    return True


def _multipliers(response: Any, basis: Eigenbasis) -> tuple[Array, bool, list[Response]]:
    """A row for each band, whether they came as a bank, and the responses if there are any."""
    if callable(response) or (isinstance(response, Sequence) and any(map(callable, response))):
        bank, is_bank = as_bank(response)
        values = basis._merged_values()
        table = np.stack([sample(g, values) for g in bank])
        for row in table:
            require_finite(row, values)
        return table, is_bank, bank
    k, given = len(basis.values), np.asarray(from_gpu(response))
    if given.dtype.kind not in "biufc":
        raise TypeError(
            f"expected a response, a bank or multipliers, not {type(response).__name__}"
        )
    if given.ndim not in (1, 2) or given.shape[-1] != k or not np.isfinite(given).all():
        raise ValueError(
            f"multipliers must be finite, with shape ({k},) or (bands, {k}), not {given.shape}"
        )
    dtype = complex if given.dtype.kind == "c" else float
    return np.atleast_2d(given).astype(dtype), given.ndim == 2, []
