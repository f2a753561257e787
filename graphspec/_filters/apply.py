"""Preparing a filter by whichever method suits it, and filtering or solving in one call."""

from __future__ import annotations

import itertools
from contextlib import suppress
from typing import Any

from numpy.typing import ArrayLike

from .._errors import integer, one_of, positive
from .._operators.core import Operator, require_operator
from .._types import DenseOrSparse, MatrixLike
from ..responses import power
from .chebyshev import DEGREE_LIMIT, USUAL_MAX_DEGREE, ChebyshevFilter
from .choosing import Filter, cheapest
from .exact import FINEST_EXACT, on_whole_basis
from .rational import RationalFilter
from .refusals import Unfit
from .sampling import Responses, as_bank
from .sensitivity import TooLight

METHODS = "auto", "chebyshev", "rational", "exact"
_CALLS = itertools.count()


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
        takes a dense eigendecomposition, for at most 10,000 nodes and a `tol` of at least 10⁻¹⁰.
    degree : int, optional
        Use a polynomial of this degree, whatever its error.
    max_degree : int, optional
        The highest degree for a polynomial: by default 150,000, or 10,000 for "chebyshev".

    Returns
    -------
    ChebyshevFilter, RationalFilter or EigenFilter
        Its ``method`` says which was chosen, and its ``error_bound`` what error it has.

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
    return _prepared(response, L, tol, method, degree, max_degree, None)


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

    The result is within ``tol`` · max|g| · ‖x‖ of the true one, or the call raises.

    Parameters
    ----------
    response : callable or list of callables
        g(λ), real or complex, for an array of eigenvalues. A list is a bank.
    L : Operator, shape (n, n)
        The operator whose eigenvalues the response takes.
    x : sparse or dense array, shape (n, ...)
        The signal, with nodes first. A sparse signal gives a sparse result.
    method, tol, degree, max_degree : optional
        The method and its accuracy, as in `prepare_filter`.

    Returns
    -------
    array, shape (n, ...) or (bands, n, ...)
        The filtered signal, in the precision of `x` and on its device.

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
    x, columns = L.read(x)  # a wrong shape fails before the slow part
    # Most scripts filter once, and would spend longer loading the kernels than they save.
    L.matrix.is_frugal = next(_CALLS) == 0
    try:
        return _prepared(response, L, tol, method, degree, max_degree, columns) @ x
    finally:
        L.matrix.is_frugal = False


def _prepared(
    response: Responses,
    L: Operator,
    tol: float,
    method: str,
    degree: int | None,
    max_degree: int | None,
    columns: int | None,
) -> Filter:
    def checked() -> tuple[Any, ...]:
        one_of("method", method, METHODS)
        if degree is not None and method in METHODS[2:]:
            raise ValueError(f"method={method!r} uses no polynomial; leave out degree=")
        for name, value in ("degree", degree), ("max_degree", max_degree):
            if value is not None:
                integer(name, value, 0, DEGREE_LIMIT)
        return *as_bank(response), positive("tol", tol, 1)

    bank, is_bank, tol = require_operator(L).comm.agree(
        "the filter", checked, lambda found: (len(found[0]), *found[1:], method, degree, max_degree)
    )
    most = USUAL_MAX_DEGREE if max_degree is None else max_degree
    if method == "chebyshev" or degree is not None:
        return ChebyshevFilter(response, L, tol=tol, degree=degree, max_degree=most)
    if method == "auto":
        return cheapest(L, bank, is_bank, tol, max_degree, columns)
    if method == "rational":
        return RationalFilter(response, L, tol=tol)
    try:
        return on_whole_basis(response, L, tol)
    except TooLight:
        with suppress(Unfit):
            return ChebyshevFilter(response, L, tol=max(tol, FINEST_EXACT), max_degree=most)
        raise


def solve(L: Operator, b: ArrayLike, *, shift: float = 0.0, tol: float = 1e-6) -> DenseOrSparse:
    """(L + shift·I)⁻¹ b. With a Laplacian and no shift, it is the pseudo-inverse.

    To solve many times, prepare ``prepare_filter(responses.power(-1, shift), L)`` once instead.

    Parameters
    ----------
    L : Operator, shape (n, n)
        A Laplacian with any number of components, or a matrix that the shift makes positive
        definite.
    b : array, shape (n, ...)
        Without a shift, its part in a Laplacian's null space is dropped, and the result has none.
    shift : float
        Added to every eigenvalue.
    tol : float
        The error allowed in each column, relative to the result's norm. If rounding `b` would move
        the result by more, that is the limit.

    Returns
    -------
    array, shape (n, ...)
        In the precision of `b`, and where `b` lives.

    Raises
    ------
    ValueError
        If the system is indefinite, or singular with a null space that is not known.
    ConvergenceError
        If some ties are too weak for float64, and no exact factor can be made.

    References
    ----------
    Kyng and Sachdeva (2016). Approximate Gaussian elimination for Laplacians: fast, sparse, and
    simple. FOCS.

    Grassmann, Taksar and Heyman (1985). Regenerative analysis and steady state distributions for
    Markov chains. Operations Research 33, 1107–1116.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.solve(gs.laplacian(gs.graphs.path(4)), [1, 0, 0, -1]).round(6)
    array([ 1.5,  0.5, -0.5, -1.5])
    """
    response = require_operator(L).comm.agree("the shift", lambda: power(-1, shift))
    return apply_filter(response, L, b, tol=tol)
