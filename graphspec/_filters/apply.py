"""Filtering in one call."""

from contextlib import suppress
from typing import Any

import scipy.sparse as sp

from .._backend import Array
from .._errors import one_of, positive
from .._operators.core import Operator, require_local, require_operator
from .._operators.signals import read_signal
from .chebyshev import ChebyshevFilter
from .eigen import exact_filter
from .refusals import MAX_EXACT_NODES, Unfit
from .sampling import Responses, as_bank
from .sensitivity import TooLight

FINEST_EXACT = 1e-10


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
        "exact" takes a dense eigendecomposition. It accepts jumps between eigenvalues, at most
        10,000 nodes, and takes `tol` to be at least 10⁻¹⁰.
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

    def checked() -> Any:  # a wrong shape fails before the slow part
        one_of("method", method, ("chebyshev", "exact"))
        as_bank(response)
        return x if sp.issparse(x) else read_signal(x, (L.matrix.rows,))

    x = require_operator(L).comm.agree("the method", checked, lambda _: method)
    if method == "chebyshev":
        return ChebyshevFilter(response, L, tol=tol, degree=degree, max_degree=max_degree) @ x
    require_local(L)
    if degree is not None:
        raise ValueError("method='exact' uses no polynomial; leave out degree=")
    if L.shape[0] > MAX_EXACT_NODES:
        raise ValueError(
            f"method='exact' is limited to {MAX_EXACT_NODES:,} nodes, and this graph has "
            f"{L.shape[0]:,}. Use a smooth response with the default method"
        )
    tol = max(positive("tol", tol, 1), FINEST_EXACT)
    try:
        return exact_filter(response, L, tol) @ x
    except TooLight:
        with suppress(Unfit):
            return ChebyshevFilter(response, L, tol=tol, max_degree=max_degree) @ x
        raise
