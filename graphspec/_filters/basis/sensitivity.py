"""A response's multipliers, and whether eigenpairs in float64 determine a filter's result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..._errors import Refusal
from ..._planning import Unsuited
from ..._solvers.facts import Ends
from ..._spectrum.request import TINY, merged_values
from ..job import FilterJob
from ..sampling import Response, require_finite, sample

FINEST_TOL = 1e-10  # eigenvectors in float64 give no better
# Two vectors mix by about their rounding over their gap. The bounds on the values allow for more.
MIXING = 0.05
ROUND_DECIMALS = 6


class TooLight(Refusal):
    """Eigenvectors cannot give the result, though a polynomial may."""


class Spectrum(NamedTuple):
    """Computed eigenvalues, in ascending order."""

    values: Floats
    errors: Floats
    merged: Floats  # with each repeated one made exactly equal, so that no response splits it
    known: Ends  # that none passes

    @classmethod
    def of(cls, values: Floats, errors: Floats, ends: Sequence[int], known: Ends) -> "Spectrum":
        """`ends` are the places at which eigenspaces begin or end."""
        return cls(values, errors, merged_values(values, ends), known)


def require_suited(job: FilterJob) -> None:
    """Raise unless eigenvectors could keep the job's promise."""
    if job.tol < FINEST_TOL:
        raise Unsuited(f"eigenvectors cannot reach a tol under {FINEST_TOL:g}")
    if any(g.p < 0 for g in job.powers.values()):
        raise Unsuited("eigenvectors are accurate only beside the largest eigenvalue")


def multipliers(
    bank: Sequence[Response], spectrum: Spectrum, tol: float, values_are_seen: bool = False
) -> Array:
    """A row for each band. `values_are_seen` if the user may have written them into a response."""
    table = np.stack([sample(g, spectrum.merged) for g in bank])
    for g, row in zip(bank, table):
        require_finite(row, spectrum.merged)
        if len(row):
            _require_settled(g, row, spectrum, tol, values_are_seen)
    return table


def _require_settled(
    g: Response, row: Array, spectrum: Spectrum, tol: float, values_are_seen: bool
) -> None:
    """The response must not change much within the error of any eigenvalue."""
    values, errors, merged, _ = spectrum
    allowed = tol * np.abs(row).max()
    # `lam == 2` has its spike at a round number, which a computed value only comes near.
    rounded = values.round(ROUND_DECIMALS)
    nearby = (
        values - errors,
        values + errors,
        np.where(abs(rounded - values) < errors, rounded, merged),
    )
    changes = np.max([_changes(g, spectrum, points, row) for points in nearby], axis=0)

    if changes.max() > allowed:
        # A jump exactly at a value, as in `lam <= basis.values[k]` or `lam > 0`, is meant for it.
        own = sample(g, values, check=False)
        below = _changes(g, spectrum, np.nextafter(values, -np.inf), own)
        above = _changes(g, spectrum, np.nextafter(values, np.inf), own)
        is_meant = (np.maximum(below, above) > allowed) & (values_are_seen | (values == 0))
        changes[np.isin(merged, merged[is_meant])] = 0

    with np.errstate(all="ignore"):
        mixing = np.fmin(1, MIXING * (errors[:-1] + errors[1:]) / np.diff(merged))
    mixing[errors[:-1] == 0] = 0  # a known null vector mixes with none
    changes[1:] = np.maximum(changes[1:], mixing * np.abs(np.diff(row)))
    if changes.max() > allowed:
        k = changes.argmax()
        raise Refusal(
            f"the response changes by {changes[k]:.1e} within the rounding of the eigenvalue "
            f"{values[k]:.9g} ± {errors[k]:.0e}, so float64 cannot tell what it does to that "
            "eigenvector. Move any jump or pole clear of the eigenvalues, or use a gentler response"
        )


def _changes(g: Response, spectrum: Spectrum, points: Floats, centres: Array) -> Array:
    """|g − centre| at a point near each value, as far as the eigenvalue could lie there."""
    values, errors, _, (low, high) = spectrum
    if values[0] == errors[0] == 0:  # beside exact zeros, the other values are known to be positive
        low = TINY
    points = points.clip(-np.inf if low is None else low, np.inf if high is None else high)
    points = np.where(errors > 0, points, values)
    try:
        return np.nan_to_num(np.abs(sample(g, points, check=False) - centres), nan=0)
    except (LookupError, ValueError):  # a table that ends at the basis's own values
        return np.zeros(len(points))


def require_projectable(
    table: Array, spectrum: Spectrum, doubts: Array, tol: float, radius: float
) -> None:
    """A random-walk eigenvector on light nodes magnifies the noise in its coefficient.

    `doubts` says by how much, and is None without masses. `radius` is about the spectrum's.
    """
    if doubts is None or not table.size:
        return
    sizes, gaps = np.abs(table), np.diff(spectrum.merged)
    slopes = np.abs(np.diff(table)) / np.where(gaps > 0, np.maximum(gaps, 1e-100), np.inf)
    slopes *= min(1.0, radius)  # small weights make every response steep, and the noise small
    slopes = np.pad(slopes * (spectrum.errors[:-1] > 0), [(0, 0), (1, 1)])
    with np.errstate(over="ignore"):
        errors = doubts * (sizes + np.maximum(slopes[:, :-1], slopes[:, 1:]))
    is_wrong = (errors > tol * sizes.max(axis=1, keepdims=True)).any(axis=0)
    if is_wrong.any():
        raise TooLight(
            f"eigenvector {is_wrong.argmax()} of the random-walk Laplacian lives on nodes "
            "of tiny degree, where it magnifies rounding beyond the tolerance. Use a smooth "
            "response in a ChebyshevFilter, or the normalized Laplacian"
        )
