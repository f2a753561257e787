"""The kinds of filter that a user can ask for. Each is a `Filter` with its own constructor."""

from __future__ import annotations

from typing import Self

from numpy.typing import ArrayLike

from .._operators.core import Operator, require_operator
from .._planning import Plan
from .._spectrum import Eigenbasis
from .basis.given import given_projection
from .contract import Filter
from .derivatives.method import differentiable
from .form import Form
from .methods import NAMED_MAX_DEGREE
from .polynomial.given import given_series
from .sampling import Responses


class ChebyshevFilter(Filter):
    """A response, or a bank of them, prepared for an operator as a Chebyshev series.

    ``H @ x`` filters a signal of shape (n, ...); a bank returns (bands, n, ...). Unless `degree`
    is given, ‖H @ x − g(L) x‖ ≤ tol · max|g| · ‖x‖ for each band, or the constructor raises.
    For float32 signals `tol` is at least 10⁻⁴. A SciPy sparse signal gives a sparse result.

    Parameters
    ----------
    response : callable or list of callables
        g(λ), real or complex, for an array of eigenvalues.
    L : Operator, shape (n, n)
        The operator, such as a graph's Laplacian.
    tol : float
        The error allowed, relative to max|g| over the spectrum's range.
    degree : int, optional
        Use this degree whatever its error, which `error_bound` then reports.
    max_degree : int
        Refuse a response that needs a higher degree than this.

    See Also
    --------
    Filter : Its attributes, such as `degree`, `coefficients` and `error_bound`.
    prepare_filter : Choose among this method and the others.

    References
    ----------
    Hammond, Vandergheynst and Gribonval (2011). Wavelets on graphs via spectral graph theory.
    Applied and Computational Harmonic Analysis 30, 129–150.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> H = gs.ChebyshevFilter(lambda lam: np.exp(-lam), gs.laplacian([[0, 1], [1, 0]]))
    >>> (H @ [1, 0]).round(4)
    array([0.5677, 0.4323])
    """

    __signature__ = None  # that of its constructor

    def __init__(
        self,
        response: Responses,
        L: Operator,
        *,
        tol: float = 1e-6,
        degree: int | None = None,
        max_degree: int = NAMED_MAX_DEGREE,
    ) -> None:
        form, plan = differentiable(response, L, tol, "chebyshev", degree, max_degree)
        super().__init__(form, plan, not callable(response), L)

    @classmethod
    def from_coefficients(
        cls, coefficients: ArrayLike, L: Operator, *, lambda_max: float | None = None
    ) -> Self:
        """The filter Σ θₖ Tₖ(L̃), where L̃ is L with its interval mapped to [−1, 1].

        Parameters
        ----------
        coefficients : array, shape (degree + 1,) or (bands, degree + 1)
            The θₖ, from k = 0. The first is not halved.
        L : Operator, shape (n, n)
            The operator, such as a graph's Laplacian.
        lambda_max : float, optional
            Makes L̃ = 2L / lambda_max − I. By default the interval is ``L.bounds``. A value that
            leaves an eigenvalue so far outside that some Tₖ exceeds 10 there is an error.

        Returns
        -------
        ChebyshevFilter
            The filter with exactly these coefficients.

        Examples
        --------
        >>> import graphspec as gs
        >>> L = gs.laplacian(gs.graphs.path(2))
        >>> H = gs.ChebyshevFilter.from_coefficients([1, 1], L, lambda_max=2)
        >>> H @ [1, 0]
        array([ 1., -1.])
        """
        form, is_bank = given_series(coefficients, require_operator(L), lambda_max)
        return cls._of(form, Plan(form.method, L.device), is_bank, L)


class RationalFilter(Filter):
    """A response, or a bank of them, prepared for an operator as a rational function.

    It applies a few solves with L + σI, where a polynomial would take thousands of products. That
    suits responses that change at the very low end of the spectrum, such as long diffusion. It
    keeps the promise of `ChebyshevFilter`, and `prepare_filter` chooses between the two for you.

    Parameters
    ----------
    response : callable or list of callables
        g(λ), real or complex, for an array of eigenvalues.
    L : Operator, shape (n, n)
        The operator whose eigenvalues the response takes.
    tol : float
        The error allowed, relative to max|g| over the spectrum's range. For `responses.power` it is
        relative to the result's own norm.

    See Also
    --------
    Filter : Its attributes, such as `solves`, `shifts` and `error_bound`.

    References
    ----------
    van den Eshof and Hochbruck (2006). Preconditioning Lanczos approximations to the matrix
    exponential. SIAM Journal on Scientific Computing 27, 1438–1457.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> H = gs.RationalFilter(gs.responses.tikhonov(1e6), gs.laplacian(gs.graphs.path(2000)))
    >>> H.solves, (H @ np.arange(2000))[[0, -1]].round(1)
    (1, array([ 761.1, 1237.9]))
    """

    __signature__ = None  # that of its constructor

    def __init__(self, response: Responses, L: Operator, *, tol: float = 1e-6) -> None:
        form, plan = differentiable(response, L, tol, "rational", None, None)
        super().__init__(form, plan, not callable(response), L)


class EigenFilter(Filter):
    """A response applied through eigenvectors V and eigenvalues Λ, as V g(Λ) Vᵀ.

    The basis may hold only some of the eigenvectors. Whatever lies outside it is removed from the
    signal. `error_bound` counts that, so it is near 1 unless the response is small on all the other
    eigenvalues. Multipliers stand for a response that is 0 there. `frame_bounds` is taken over the
    basis's own eigenvalues.

    Parameters
    ----------
    response : callable, list of callables, or array of shape (k,) or (bands, k)
        A response, a bank, or the multipliers themselves. Jumps between eigenvalues are fine.
    basis : Eigenbasis
        The eigenpairs. If they hold only part of a repeated eigenvalue's eigenvectors, the response
        must be negligible there.

    Raises
    ------
    ValueError
        If the basis does not determine the result: the response changes within an eigenvalue's
        error, or a random-walk eigenvector lives on nodes of tiny degree.

    Warns
    -----
    UserWarning
        If the basis holds none of the response, as with a high-pass on the lowest pairs.

    See Also
    --------
    Filter : Its attributes, such as `multipliers` and `error_bound`.

    Examples
    --------
    >>> import graphspec as gs
    >>> basis = gs.eigenbasis(gs.laplacian(gs.graphs.path(4)), k=2)
    >>> (gs.EigenFilter(lambda lam: lam < 0.5, basis) @ [4, 0, 0, 0]).round(6)
    array([1., 1., 1., 1.])
    """

    __signature__ = None  # that of its constructor

    def __init__(self, response: Responses | ArrayLike, basis: Eigenbasis) -> None:
        form, is_bank, space = given_projection(response, basis)
        super().__init__(form, Plan(form.method, space.backend.name), is_bank, space)


def filter_of(form: Form, plan: Plan, is_bank: bool, L: Operator) -> Filter:
    """As the kind that the form's method has, if it has one."""
    kinds: dict[str, type[Filter]] = {
        "chebyshev": ChebyshevFilter,
        "rational": RationalFilter,
        "exact": EigenFilter,
    }
    return kinds.get(form.method, Filter)._of(form, plan, is_bank, L)
