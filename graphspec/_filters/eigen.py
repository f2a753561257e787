"""Filters through an eigenbasis."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import Array, Floats, from_gpu
from .._spectrum import Eigenbasis
from .base import Filter
from .frames import require_frame
from .sampling import as_bank, require_finite, sample

NEGLIGIBLE = 1e-6  # of a band's largest multiplier


class EigenFilter(Filter):
    """V g(Λ) Vᵀ on a basis, which may be truncated: what lies outside the basis is removed.

    It has the ``@``, ``.T``, ``.H`` and ``aslinearoperator`` of `ChebyshevFilter`.

    Parameters
    ----------
    response : callable, list of callables, or array of shape (k,) or (bands, k)
        A response, a bank, or the multipliers themselves. Jumps are fine.
    basis : Eigenbasis
        If it cuts a repeated eigenvalue, the response must be negligible there.

    Attributes
    ----------
    multipliers : ndarray, shape (k,) or (bands, k)
    """

    def __init__(self, response: Any, basis: Eigenbasis) -> None:
        table, is_bank = _multipliers(response, require_basis(basis))
        sizes = np.abs(table)
        if (
            sizes[:, basis._ends[-1] :].max(axis=1, initial=0)
            > NEGLIGIBLE * sizes.max(axis=1, initial=0)
        ).any():
            require_whole(basis)
        super().__init__(basis._backend, len(basis.vectors), table, is_bank)
        self._vectors, self._weighted, self._inverting = basis.vectors, basis._weighted, False

    @property
    def multipliers(self) -> Array:
        return (self._table if self._is_bank else self._table[0]).copy()

    @property
    def frame_bounds(self) -> tuple[float, float]:
        """The least and greatest Σ |gⱼ(λ)|² over the basis's eigenvalues."""
        squares = (np.abs(self._table) ** 2).sum(axis=0)
        return float(squares.min()), float(squares.max())

    def solve(self, bands: Any) -> Array:
        """The signal within the basis whose bands are nearest to these. See `ChebyshevFilter`."""
        require_frame(*self.frame_bounds)
        dual = copy.copy(self)
        dual._table = self._table / (np.abs(self._table) ** 2).sum(axis=0)
        dual._inverting = True
        return dual.H @ bands

    def _analyse(self, table: Floats, columns: Array, peak: float) -> Array:
        spectra = self._backend.xp.asarray(table)[:, :, None] * (
            self._vectors.T @ self._weighted(columns)
        )
        return (self._vectors @ spectra).astype(columns.dtype, copy=False)

    def _synthesise(self, table: Floats, columns: Array, peak: float) -> Array:
        # With weights D the filter is V g VᵀD. Its transpose has D last; its inverse, D first.
        y = self._weighted(columns) if self._inverting else columns
        spectra = self._backend.xp.asarray(table)[:, :, None] * (self._vectors.T @ y)
        x = self._vectors @ spectra.sum(axis=0)
        return (x if self._inverting else self._weighted(x)).astype(columns.dtype, copy=False)


def require_basis(basis: object) -> Eigenbasis:
    if not isinstance(basis, Eigenbasis):
        raise TypeError(f"expected a basis from gs.eigenbasis(L, k), not {type(basis).__name__}")
    return basis


def require_whole(basis: Eigenbasis) -> None:
    if basis.cut:
        ways = [f"k={end}" for end in (basis._ends[-1], basis._next_end) if end] + ["whole=True"]
        raise ValueError(
            f"k={len(basis.values)} cuts through the repeated eigenvalue {basis.values[-1]:.6g}, "
            "so the result would depend on how the nodes are numbered. Build the basis with "
            + " or ".join(ways)
        )


def _multipliers(response: Any, basis: Eigenbasis) -> tuple[Array, bool]:
    if callable(response) or (isinstance(response, Sequence) and any(map(callable, response))):
        bank, is_bank = as_bank(response)
        values = basis._merged_values()
        table = np.stack([sample(g, values) for g in bank])
        for row in table:
            require_finite(row, values)
        return table, is_bank
    k, given = len(basis.values), np.asarray(from_gpu(response))
    if given.dtype.kind not in "biufc":
        raise TypeError(
            f"expected a response, a bank or multipliers, not {type(response).__name__}"
        )
    if given.ndim not in (1, 2) or given.shape[-1] != k or not np.isfinite(given).all():
        raise ValueError(
            f"multipliers must be finite, with shape ({k},) or (bands, {k}), not {given.shape}"
        )
    return np.atleast_2d(given).astype(
        complex if given.dtype.kind == "c" else float
    ), given.ndim == 2
