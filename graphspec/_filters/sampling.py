"""Calling a user's response."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._backend import Array, Floats

Response: TypeAlias = Callable[[Any], Any]
Responses: TypeAlias = Response | Sequence[Response]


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


def sample(response: Response, points: Floats) -> Array:
    """The response at each point, in double precision. Values need not be finite."""
    with np.errstate(all="ignore"):
        try:
            values = np.asarray(response(points.copy()))
        except (TypeError, ValueError):  # written for one number, with `math` or `if`
            values = np.asarray([_at(response, point) for point in points])
    if values.dtype.kind not in "biufc":
        raise TypeError(f"the response must return numbers, not {values.dtype}")
    if values.shape not in ((), points.shape):
        raise ValueError(
            f"given eigenvalues of shape {points.shape}, the response returned shape "
            f"{values.shape}. It must return one value for each; a bank is a list of responses"
        )
    dtype = np.complex128 if values.dtype.kind == "c" else np.float64
    return np.broadcast_to(values.astype(dtype, copy=False), points.shape)


def _at(response: Response, point: np.float64) -> Any:
    try:
        return response(point)
    except OverflowError:  # where `math` raises, NumPy gives infinity
        return np.inf


def require_finite(values: Array, points: Floats) -> None:
    wrong = np.flatnonzero(~np.isfinite(values))
    if len(wrong):
        raise ValueError(
            f"the response is {values[wrong[0]]} at λ = {points[wrong[0]]:.9g}, within the "
            "spectrum's range. Define it there, or move the pole away, as in 1 / (λ + 0.01)"
        )
