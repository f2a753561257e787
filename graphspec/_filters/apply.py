"""Filtering in one call."""

from typing import Any

import scipy.sparse as sp

from .._backend import Array
from .._errors import one_of
from .._operators.core import Operator, require_operator
from .._operators.signals import read_signal
from .._spectrum import eigenbasis
from .chebyshev import ChebyshevFilter
from .eigen import EigenFilter
from .sampling import Responses, as_bank

MAX_EXACT_NODES = 10_000


def apply_filter(
    response: Responses,
    L: Operator,
    x: Any,
    *,
    method: str = "chebyshev",
    tol: float = 1e-6,
    degree: int | None = None,
    max_degree: int = 10_000,
) -> Array:
    """g(L) x. To filter many times, prepare a `ChebyshevFilter` once instead.

    Parameters
    ----------
    response : callable or list of callables
        g(λ), real or complex, for an array of eigenvalues. A list is a bank.
    L : Operator, shape (n, n)
    x : array, shape (n, ...)
    method : {"chebyshev", "exact"}
        "exact" takes a dense eigendecomposition. It accepts jumps, and at most 10,000 nodes.
    tol, degree, max_degree : optional
        As in `ChebyshevFilter`.

    Returns
    -------
    array, shape (n, ...) or (bands, n, ...)
        In the precision of `x`, and where `x` lives.

    Examples
    --------
    >>> from graphspec import laplacian, responses
    >>> apply_filter(responses.heat(500), laplacian([[0, 1], [1, 0]]), [1, 0]).round(5)
    array([0.5, 0.5])
    """
    backend = require_operator(L)._matrix.backend
    with backend.collectively():  # a wrong shape fails before the slow part
        one_of("method", method, ("chebyshev", "exact"))
        as_bank(response)
        x = x if sp.issparse(x) else read_signal(x, (L._matrix.rows,))
    if method == "chebyshev":
        return ChebyshevFilter(response, L, tol=tol, degree=degree, max_degree=max_degree) @ x
    if degree is not None:
        raise ValueError("method='exact' uses no polynomial; leave out degree=")
    if L.shape[0] > MAX_EXACT_NODES:
        raise ValueError(
            f"method='exact' is limited to {MAX_EXACT_NODES:,} nodes, and this graph has "
            f"{L.shape[0]:,}. Use the default method, or a truncated gs.eigenbasis"
        )
    return EigenFilter(response, eigenbasis(L, L.shape[0])) @ x
