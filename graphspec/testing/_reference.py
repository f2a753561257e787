"""g(L) x for a small operator, by a dense eigendecomposition that checks its own accuracy.

It takes from the operator only data: its entries, its masses and its null vector. With a mass M,
L = R⁻¹ S R for R = √M and a Hermitian S, so that g(L) = R⁻¹ U g(Λ) Uᴴ R.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.linalg import qr
from scipy.sparse.csgraph import connected_components

from .._backend import Array, Floats, from_gpu
from .._errors import optional_import
from .._filters.sampling import as_bank
from .._masked import unmasked
from .._operators.core import Operator, require_local
from .._operators.named import is_named, receive
from .._solvers.differences import EPS
from .._types import MatrixLike
from ._responses import Function, peak, values_of

MAX_NODES, MAX_PRECISE_NODES = 3000, 100
ACCURACY = 1e-9  # of max|g|: a thousandth of the library's default tolerance


class Spectrum(NamedTuple):
    """L = right · diag(values) · left, where `left` is the inverse of `right`."""

    values: Floats
    right: Array
    left: Array

    def function(self, multipliers: Array) -> Array:
        return (self.right * multipliers) @ self.left


class Attempt(NamedTuple):
    """A decomposition, with what it takes to tell whether it is accurate enough."""

    spectrum: Spectrum
    disturbed: Spectrum  # as rounding might have made it instead
    errors: Floats  # of each value

    def determines(self, g: Function) -> bool:
        values, errors = self.spectrum.values[:, None], self.errors[:, None]
        unit = peak(g, values) or 1.0
        # A value that is lost in its error may be of any smaller size.
        lost = (abs(values) < errors) * errors * np.geomspace(1e-300, 1, 300)
        nearby = np.hstack([values + errors * np.linspace(-1, 1, 9), np.where(lost, lost, values)])
        with np.errstate(all="ignore"):
            change = np.abs(values_of(g, nearby) - values_of(g, values)).max() / unit
            one, other = (each.function(values_of(g, each.values) / unit) for each in self[:2])
            return bool(change <= ACCURACY and np.linalg.norm(one - other) <= ACCURACY)


def reference(
    g: Callable[[Any], Any] | Sequence[Callable[[Any], Any]], L: Operator, x: ArrayLike | MatrixLike
) -> np.ndarray:
    """g(L) x for a small operator, by methods that share no numerics with the library.

    It diagonalises the dense matrix with LAPACK, and a Laplacian's zeros are exactly 0. It then
    does so again with the matrix moved by its rounding. If the two results differ by more than 10⁻⁹
    of max|g|, as they may with very weak edges, it starts over in many digits, with mpmath.

    It reads the operator's entries, masses and null vector, so it tests what is done with an
    operator, and not how that was built.

    Parameters
    ----------
    g : callable or list of callables
        The response, or a bank.
    L : Operator, shape (n, n)
        An operator of at most 3,000 nodes.
    x : sparse or dense array, shape (n, ...)
        The signal.

    Returns
    -------
    ndarray, shape (n, ...) or (bands, n, ...)
        The result in double precision, within about 10⁻⁹ · max|g| · ‖x‖.

    Raises
    ------
    ValueError
        If it cannot be that accurate. The response may jump at an eigenvalue, say, or a graph of
        more than 100 nodes may need many digits.

    See Also
    --------
    large_problem : Exact answers on large graphs.

    Examples
    --------
    >>> import graphspec as gs
    >>> from graphspec import testing
    >>> L = gs.laplacian(gs.graphs.path(3))
    >>> testing.reference(gs.responses.heat(1), L, [1, 0, 0]).round(3)
    array([0.526, 0.317, 0.158])
    """
    if is_named(x):  # the result has its rows in the signal's order, as a filter's has
        given = receive(require_local(L).matcher(), "x", x)
        bands = [given.give_back(reference(band, L, given.array)) for band in as_bank(g)[0]]
        return np.asarray(bands[0] if callable(g) else bands)
    if not callable(g):
        return np.stack([reference(band, L, x) for band in as_bank(g)[0]])
    signal = dense_signal(x, require_local(L).shape[0])
    spectrum = spectrum_for(g, L)
    return np.tensordot(spectrum.function(values_of(g, spectrum.values)), signal, axes=1)


def dense_signal(x: Any, n: int) -> Array:
    signal = from_gpu(unmasked(x))
    signal = signal.toarray() if sp.issparse(signal) else np.asarray(signal)
    if signal.shape[:1] != (n,):
        raise ValueError(f"the signal has shape {signal.shape}, but its shape must begin with {n}")
    return signal


def spectrum_for(g: Function, L: Operator) -> Spectrum:
    """The cheaper of two decompositions that determines g(L)."""
    n = L.shape[0]
    if n > MAX_NODES:
        raise ValueError(
            f"the reference is dense, so it is limited to {MAX_NODES:,} nodes, and this operator "
            f"has {n:,}. Use testing.large_problem"
        )
    if _in_double(L).determines(g):
        return _in_double(L).spectrum
    if n <= MAX_PRECISE_NODES and _in_many_digits(L).determines(g):
        return _in_many_digits(L).spectrum
    raise ValueError(
        f"the reference cannot find g(L) to {ACCURACY:g}: the response is not finite at an "
        "eigenvalue, or rounding changes the result by more than that. Move any jump or pole clear "
        f"of the eigenvalues, or use narrower weights, or at most {MAX_PRECISE_NODES} nodes"
    )


def null_vector(L: Operator) -> Array:
    """In the user's coordinates. It is 0 on each component that is not known to have one."""
    if L.facts.null_vector is None:
        return np.zeros(L.shape[0])
    z = from_gpu(L.facts.null_vector)[:: L.coordinates.width]
    if L.mass is not None:
        z = z / np.sqrt(L.mass)
    if L.coordinates.phases is not None:
        phases = from_gpu(L.coordinates.phases)
        z = z * (phases.conj() if L.coordinates.conjugates else phases)
    return z


def _hermitian(L: Operator) -> tuple[Array, Floats, Array]:
    """The matrix S, the diagonal of R, and S's null vectors as orthonormal columns."""
    entries = L.tocsr()
    root = np.ones(L.shape[0]) if L.mass is None else np.sqrt(L.mass / L.mass.max())
    S = root[:, None] * entries.toarray() / root
    S = (S + S.conj().T) / 2
    z, labels = root * null_vector(L), connected_components(entries != 0, directed=False)[1]
    null = z[:, None] * (labels[:, None] == np.unique(labels[z != 0]))
    null /= np.abs(null).max(axis=0)
    null /= np.linalg.norm(null, axis=0)
    if (np.abs(S @ null) > 1e-12 * (np.abs(S) @ np.abs(null))).any():
        raise AssertionError("the operator does not take its own null vector to 0")
    return S, root, null


@functools.lru_cache(maxsize=2)  # a test asks about one operator many times
def _in_double(L: Operator) -> Attempt:
    S, root, null = _hermitian(L)
    rest = qr(null)[0][:, null.shape[1] :]
    inner, rng = rest.conj().T @ S @ rest, np.random.default_rng(0)
    noise = rng.standard_normal(inner.shape)
    rounding = 2 * EPS * np.abs(S).sum(axis=1).max()
    noise = (noise + noise.T) * (rounding / 2)

    def decomposed(matrix: Array, blur: float) -> Spectrum:
        values, vectors = np.linalg.eigh(matrix)
        U = np.hstack([null, rest @ vectors])
        U += blur * rng.standard_normal(U.shape)
        values = np.append(np.zeros(null.shape[1]), values)
        return Spectrum(values, U / root[:, None], U.conj().T * root)

    errors = np.where(np.arange(len(S)) < null.shape[1], 0.0, rounding)
    return Attempt(decomposed(inner, 0.0), decomposed(inner + noise, EPS), errors)


@functools.lru_cache(maxsize=2)
def _in_many_digits(L: Operator) -> Attempt:
    """With enough digits that the final rounding to float64 is its only error."""
    S, root, null = _hermitian(L)
    n, z, sizes = len(S), null.sum(axis=1), np.abs(S[S != 0])
    spread = np.ptp(np.log10(sizes)) if len(sizes) else 0.0
    mp = optional_import("mpmath", "testing").mp.clone()
    mp.dps = 40 + 2 * math.ceil(spread - np.log10(root.min()))

    # A degree in float64 has lost its weakest edges, so it is summed again.
    matrix, scaling = mp.matrix(S.tolist()), _degree_scaling(L)
    for i in range(n):
        others = [j for j in np.flatnonzero(S[i]).tolist() if j != i]
        if z[i]:  # from S z = 0
            total = -mp.fsum(matrix[i, j] * z[j].item() for j in others)
            matrix[i, i] = mp.re(total / z[i].item())
        elif scaling is not None:
            total = mp.fsum(abs(matrix[i, j]) * scaling[j].item() for j in others)
            matrix[i, i] = total / scaling[i].item()
    found, vectors = mp.eigh(matrix)
    values = np.array([float(value) for value in found])
    values[np.argsort(np.abs(values))[: null.shape[1]]] = 0
    U = np.array(vectors.tolist(), S.dtype)
    spectrum = Spectrum(values, U / root[:, None], U.conj().T * root)

    jitter = 1 + 4 * EPS * np.random.default_rng(0).choice([-1, 1], (n + 1, n))
    disturbed = spectrum._replace(values=values * jitter[0], right=spectrum.right * jitter[1:])
    errors = 4 * EPS * np.abs(values)
    if L.facts.is_positive and scaling is None:  # the other degrees stay as they were rounded
        errors += EPS * (np.abs(S.diagonal()) * (z == 0)) @ np.abs(U) ** 2 * (values != 0)
    return Attempt(spectrum, disturbed, errors)


def _degree_scaling(L: Operator) -> Floats | None:
    """The s for which Sᵢᵢ = Σⱼ |Sᵢⱼ| sⱼ / sᵢ in a signed or magnetic Laplacian, if it is known."""
    if L.facts.signed_scaling is not None:
        return np.asarray(from_gpu(L.facts.signed_scaling))
    is_plain_magnetic = L.dtype.kind == "c" and L.facts.ends == (0, None) and not L.facts.stated
    return np.ones(L.shape[0]) if is_plain_magnetic and L.mass is None else None
