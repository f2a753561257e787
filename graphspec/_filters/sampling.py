"""Calling a user's response."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .. import responses
from .._backend import Array, Communicator, Floats
from .._errors import Refusal
from .._masked import unmasked

Response: TypeAlias = Callable[[Any], Any]
Responses: TypeAlias = Response | Sequence[Response]

AGREEMENT = 1e-6  # of its peak: a response may round differently on arrays of different sizes
UNDEFINED = ArithmeticError, LookupError, ValueError  # what it may raise beyond its domain
_PIECES = 16  # of the points, if a response cannot take them all at once
_CHECKS = 64  # of the points are also tried alone
# `np.vectorize` may cut a narrow band down to integers, so a few flat steps get a closer look.
_FEW_STEPS, _CHECKS_OF_STEPS = 16, 256
_MANY_SETS = (
    "It is called on many sets of points, so it must not use their order, number or extremes. "
    "In the place of lam.max(), use a number such as gs.lambda_max(L)"
)


def as_bank(response: Responses) -> tuple[list[Response], bool]:
    """The responses as a list, and whether they came as one."""
    if callable(response):
        return [response], False
    if not isinstance(response, Sequence) or not all(map(callable, response)):
        raise TypeError(
            "the response must be a function of the eigenvalue, or a list of them, "
            f"not {type(response).__name__}; the response comes first, then the operator"
        )
    if not response:
        raise ValueError("a bank needs at least one response")
    return list(response), True


def untruncated(response: Response) -> Response:
    """`np.vectorize` would give every value the type of the first, which may be the integer 0."""
    if type(response) is np.vectorize and not (response.otypes or response.signature):
        return partial(_on_each, response.pyfunc)
    return response


def _on_each(function: Response, points: Floats) -> Array:
    values = [function(point) for point in np.ravel(points).tolist()]
    return np.array(values) if np.ndim(points) else values[0]


def is_built_in(response: Response) -> bool:
    """Whether it is one of our own, which need no checks, and list all their kinks as knots."""
    if type(response) is responses.Spline:
        return True
    if not isinstance(response, responses.Response):
        return False
    return getattr(response.formula, "__module__", "") == responses.__name__


def knots_of(response: Response) -> Floats:
    """The places at which it asks to be checked."""
    return np.asarray(getattr(response, "knots", ()), np.float64).ravel()


def sample(response: Response, points: Floats, check: bool = True) -> Array:
    """The response at each point, in double precision. Values need not be finite."""
    with np.errstate(all="ignore"):
        return _sampled(response, points, check)


def sample_bank(bank: Sequence[Response], points: Floats, check: bool = True) -> Array:
    """A row for each band."""
    with np.errstate(all="ignore"):
        return np.array([_sampled(g, points, check) for g in bank])


def _sampled(response: Response, points: Floats, check: bool) -> Array:
    if is_built_in(response):
        if isinstance(response, responses.Response):
            return response.formula(points, *response.parameters)
        return response(points)
    response = untruncated(response)
    values = _together(response, points)
    if in_pieces := values is None:
        pieces = np.array_split(points, min(_PIECES, len(points)) or 1)
        values = np.concatenate([_on_piece(response, piece) for piece in pieces])
        if check and len(points) and (values != values).all():
            _require_no_error(response, points[len(points) // 2])  # it is defined nowhere
    if values.dtype.kind not in "biufc":
        raise TypeError(f"the response must return numbers, not {values.dtype}")
    if values.shape != points.shape:
        raise ValueError(
            f"given eigenvalues of shape {points.shape}, the response returned shape "
            f"{values.shape}. It must return one value for each; a bank is a list of responses"
        )
    values = values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)
    if check and len(points):
        _require_pointwise(response, points, values, in_pieces)
    return values


def _together(response: Response, points: Floats) -> Array:
    """The values from one call, or None if the response cannot give them so."""
    try:
        values = np.asarray(unmasked(response(points.copy())))
        # In np.sum(1 / (lam + poles)), the poles may broadcast with the points by chance.
        # They cannot do so at a second length too.
        if len(points) > 1:
            response(np.full(3 if len(points) == 2 else 2, points[0]))
    except (TypeError, *UNDEFINED):  # written for one number, or undefined here
        return None
    return values if values.ndim else None  # a sum over its own terms takes in all the points


def _on_piece(response: Response, points: Floats) -> Array:
    """Together if it can, which is quicker, and shows whether a value depends on the others."""
    values = _together(response, points) if len(points) > 1 else None  # `math` warns of one
    return np.asarray([_at(response, point) for point in points]) if values is None else values


def _require_pointwise(response: Response, points: Floats, values: Array, in_pieces: bool) -> None:
    """Some of the points must get the same values when each is given alone."""
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    extremes = sizes.argmax(), sizes.argmin(), points.argmin(), points.argmax()
    has_few_steps = np.count_nonzero(values[1:] != values[:-1]) <= _FEW_STEPS
    count = _CHECKS_OF_STEPS if has_few_steps else _CHECKS
    spread = np.arange(count) * (len(points) - 1) // (count - 1)
    places = np.union1d(extremes, spread)
    chosen, among = points[places], values[places]
    alone = np.empty_like(among)
    for k, point in enumerate(chosen):
        try:
            value = _at(response, point) if in_pieces else response(np.array([point]))
            alone[k : k + 1] = unmasked(value)
        except UNDEFINED:
            alone[k] = np.nan
    is_close = abs(alone - among) <= AGREEMENT * sizes.max()
    differs = ~is_close & (np.isfinite(alone) | np.isfinite(among))
    if differs.any():
        k = differs.argmax()
        raise ValueError(
            f"the response is not a function of one eigenvalue: at λ = {chosen[k]:.6g} it gives "
            f"{alone[k]:.6g} alone, and {among[k]:.6g} among others. {_MANY_SETS}. "
            "If it uses np.vectorize, give that otypes=[float]"
        )


def _at(response: Response, point: np.float64) -> Any:
    """Not finite where `math` or a table raises, since bounds may reach beyond its domain."""
    try:
        return _alone(response, point)
    except OverflowError:
        return np.inf
    except UNDEFINED:
        return np.nan


def _alone(response: Response, point: np.float64) -> Any:
    """The value at one point. A table may take only arrays, or give only arrays."""
    try:
        value = response(point)
    except (TypeError, IndexError) as error:
        try:
            value = response(np.array([point]))
        except (TypeError, IndexError):
            raise error from None
    is_array_of_one = hasattr(value, "__len__") and np.shape(value) == (1,)
    return np.ravel(value)[0] if is_array_of_one else value


def require_finite(bank: Sequence[Response], values: Array, points: Floats) -> None:
    """`values` has a row for each band.

    A pole between two eigenvalues stops a fit, though eigenvectors may still serve.
    """
    is_finite = np.isfinite(values)
    if not is_finite.all():
        wrong = int(is_finite.argmin())  # among the bands' rows, laid end to end
        value, point = values.flat[wrong], points[wrong % len(points)]
        _require_no_error(bank[wrong // len(points)], point)
        ways = "Define it there, or move the pole away, as in 1 / (λ + 0.01)"
        if point == 0:
            ways += ". gs.responses.power leaves out the null space"
        raise Refusal(
            f"the response is {value} at λ = {point:.9g}, within the spectrum's range. {ways}"
        )


def _require_no_error(response: Response, point: np.float64) -> None:
    """Within the spectrum's range, the user's own error says most, and ends the search."""
    try:
        with np.errstate(all="ignore"):
            if _together(response, np.full(2, point)) is None:  # else it need not take a number
                _alone(response, point)
    except UNDEFINED as error:
        advice = f". {_MANY_SETS}" if isinstance(error, IndexError) else ""
        raise ValueError(
            f"the response raised {type(error).__name__} at λ = {point:.9g}, within the "
            f"spectrum's range: {str(error).rstrip('.')}{advice}"
        ) from error


def require_same_table(comm: Communicator, table: Array, rounding: float) -> None:
    """To within rounding, since machines may differ in their last bits."""
    comm.agree("the filter", lambda: (table.shape, table.dtype))
    parts = np.hstack([table.real, table.imag])
    most, least = comm.max(parts), -comm.max(-parts)
    if (most - least > rounding * np.abs(most).max(axis=1, keepdims=True)).any():
        raise ValueError("the filter differs between ranks; give each the same response")
