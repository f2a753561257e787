"""Preparing a filter by whichever method suits it, and filtering in one call.

Both calls go to `prepare` in methods.py, which states the job and lists the methods.
"""

from __future__ import annotations

import scipy.sparse as sp

from .._operators.core import Operator, require_operator
from .._operators.learned import outside_compiled_code
from .._operators.named import receive
from .._types import DenseOrSparse, MatrixLike
from .contract import Filter
from .derivatives.method import differentiable
from .kinds import filter_of
from .methods import prepare
from .sampling import Responses, as_bank


@outside_compiled_code
def prepare_filter(
    response: Responses,
    L: Operator,
    *,
    tol: float = 1e-6,
    method: str = "auto",
    degree: int | None = None,
    max_degree: int | None = None,
) -> Filter:
    """A response, or a bank of them, prepared by the cheapest method that meets the tolerance.

    ``H @ x`` filters a signal of shape (n, ...); a bank returns (bands, n, ...). Whatever the
    method, ‖H @ x − g(L) x‖ ≤ tol · max|g| · ‖x‖ for each band, or the call raises.

    Parameters
    ----------
    response : callable or list of callables
        g(λ), real or complex, for an array of eigenvalues. A list is a bank.
    L : Operator, shape (n, n)
        The operator whose eigenvalues the response takes.
    tol : float
        The error allowed. For `responses.power` it is relative to the result's own norm.
    method : {"auto", "chebyshev", "rational", "exact"}
        "auto" chooses by a fixed model of the costs, so it always makes the same choice. "exact"
        takes a dense eigendecomposition, for at most 10,000 nodes and treats a `tol` under 10⁻¹⁰
        as that. Where outliers spoil the eigenvectors, it gives a polynomial, and the plan says so.
    degree : int, optional
        Use a polynomial of this degree, whatever its error.
    max_degree : int, optional
        The highest degree for a polynomial: by default 150,000, or 10,000 for "chebyshev".

    Returns
    -------
    Filter
        Its ``plan`` says what was chosen and why, and its ``error_bound`` what error it has.

    See Also
    --------
    apply_filter : Prepare and apply in one call.

    Examples
    --------
    >>> import graphspec as gs
    >>> L = gs.laplacian(gs.graphs.path(5000))
    >>> [gs.prepare_filter(gs.responses.heat(t), L).method for t in (1, 1e8)]
    ['chebyshev', 'rational']
    """
    form, plan = differentiable(response, L, tol, method, degree, max_degree)
    return filter_of(form, plan, not callable(response), L)


def apply_filter(
    response: Responses,
    L: Operator,
    x: MatrixLike,
    *,
    method: str = "auto",
    tol: float = 1e-6,
    degree: int | None = None,
    max_degree: int | None = None,
) -> DenseOrSparse:
    """Filter a signal: g(L) x, for a response g and an operator L.

    The result is within ``tol`` · max|g| · ‖x‖ of the true one, or the call raises. For
    `responses.power`, `tol` is relative to the result itself. With `degree`, nothing is promised.

    Parameters
    ----------
    response : callable or list of callables
        g(λ), real or complex, for an array of eigenvalues. A list is a bank.
    L : Operator, shape (n, n)
        The operator whose eigenvalues the response takes.
    x : sparse or dense array, shape (n, ...)
        The signal, with nodes first. A sparse signal gives a sparse result. A Series, a
        DataFrame or a DataArray is matched to the nodes by name, and comes back with its index.
    method, tol, degree, max_degree : optional
        The method and its accuracy, as in `prepare_filter`.

    Returns
    -------
    array, shape (n, ...) or (bands, n, ...)
        The filtered signal, in the precision of `x` and on its device.

    Raises
    ------
    ValueError or ConvergenceError
        If no method can keep that promise. The message gives each method's reason.

    See Also
    --------
    prepare_filter : Prepare once, to filter many signals.

    Examples
    --------
    >>> import graphspec as gs
    >>> L = gs.laplacian(gs.graphs.path(3))
    >>> gs.apply_filter(gs.responses.heat(1), L, [1, 0, 0]).round(3)
    array([0.526, 0.317, 0.158])
    """
    require_operator(L).comm.together(lambda: as_bank(response))
    given = receive(L.matcher(), "x", x)
    x, columns = L.read(given.array)  # a wrong shape fails before the slow part
    form, plan = prepare(response, L, tol, method, degree, max_degree, columns, sp.issparse(x))
    y = Filter(form, plan, not callable(response), L) @ x
    return given.give_back(y) if callable(response) else given.give_bands(y)
