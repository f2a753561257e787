"""Whether eigenpairs in float64 determine a filter's result."""

import numpy as np

from .._backend import Array
from .._spectrum import Eigenbasis
from .._spectrum.request import TINY
from .sampling import Response, sample

# Two vectors mix by about their rounding over their gap. The bounds on the values allow for more.
MIXING = 0.05
ROUND_DECIMALS = 6


class TooLight(ValueError):
    """Eigenvectors cannot give the result, though a polynomial may."""


def require_settled(
    response: Response, row: Array, basis: Eigenbasis, tol: float, values_are_seen: bool
) -> None:
    """The response must not change much within the error of any eigenvalue."""
    values, errors, (low, high) = basis.values, basis.errors, basis._context.known
    if not len(values):
        return
    merged, allowed = basis._merged_values(), tol * np.abs(row).max()
    # Beside exact zeros, the other values are known to be positive.
    floor = np.where(errors > 0, TINY, 0) if values[0] == errors[0] == 0 else low

    def change(points: Array, centre: Array) -> Array:
        points = np.where(errors > 0, points.clip(floor, np.inf if high is None else high), values)
        try:
            return np.nan_to_num(np.abs(sample(response, points, check=False) - centre), nan=0)
        except (LookupError, ValueError):  # a table that ends at the basis's own values
            return np.zeros(len(points))

    changes = np.maximum(change(values - errors, row), change(values + errors, row))
    # `lam == 2` has its spike at a round number, which a computed value only comes near.
    rounded = values.round(ROUND_DECIMALS)
    changes = np.maximum(
        changes, change(np.where(abs(rounded - values) < errors, rounded, merged), row)
    )
    if changes.max() > allowed:
        # A jump exactly at a value, as in `lam <= basis.values[k]` or `lam > 0`, is meant for it.
        own = sample(response, values, check=False)
        jumps = np.maximum(*(change(np.nextafter(values, end), own) for end in (-np.inf, np.inf)))
        meant = (jumps > allowed) & (values_are_seen | (values == 0))
        changes[np.isin(merged, merged[meant])] = 0
    with np.errstate(all="ignore"):
        mixed = np.fmin(1, MIXING * (errors[:-1] + errors[1:]) / np.diff(merged)) * (
            errors[:-1] > 0
        )
    changes[1:] = np.maximum(changes[1:], mixed * np.abs(np.diff(row)))
    if changes.max() > allowed:
        k = changes.argmax()
        raise ValueError(
            f"the response changes by {changes[k]:.1e} within the rounding of the eigenvalue "
            f"{values[k]:.9g} ± {errors[k]:.0e}, so float64 cannot tell what it does to that "
            "eigenvector. Move any jump or pole clear of the eigenvalues, or use a gentler response"
        )


def require_projectable(table: Array, basis: Eigenbasis, tol: float) -> None:
    """A random-walk eigenvector on light nodes magnifies the noise in its coefficient."""
    doubts = basis._context.doubts
    if doubts is None or not table.size:
        return
    sizes, gaps = np.abs(table), np.diff(basis._merged_values())
    slopes = np.abs(np.diff(table)) / np.where(gaps > 0, np.maximum(gaps, 1e-100), np.inf)
    slopes = np.pad(slopes * (basis.errors[:-1] > 0), [(0, 0), (1, 1)])
    with np.errstate(over="ignore"):
        errors = doubts * (sizes + np.maximum(slopes[:, :-1], slopes[:, 1:]))
    if (wrong := errors > tol * sizes.max(axis=1, keepdims=True)).any():
        raise TooLight(
            f"eigenvector {wrong.any(axis=0).argmax()} of the random-walk Laplacian lives on nodes "
            "of tiny degree, where it magnifies rounding beyond the tolerance. Use a smooth "
            "response in a ChebyshevFilter, or the normalized Laplacian"
        )
