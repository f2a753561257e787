"""A response's multipliers, and whether eigenpairs in float64 determine a filter's result."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..._errors import Refusal
from ..._planning import Unsuited
from ..._solvers.facts import Ends
from ..._spectrum.request import ROUNDING, TINY, clipped, merged_values
from ...responses import Power, _steepness
from ..job import FilterJob
from ..sampling import Response, require_finite, sample_bank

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


def multipliers(
    bank: Sequence[Response], spectrum: Spectrum, tol: float, values_are_seen: bool = False
) -> Array:
    """A row for each band. `values_are_seen` if the user may have written them into a response."""
    table = sample_bank(bank, spectrum.merged)
    require_finite(bank, table, spectrum.merged)
    if table.size:
        _require_settled(bank, table, spectrum, tol, values_are_seen)
    return table


def _require_settled(
    bank: Sequence[Response], table: Array, spectrum: Spectrum, tol: float, values_are_seen: bool
) -> None:
    """No band may change much within the error of any eigenvalue."""
    values, errors, merged, _ = spectrum
    if values[0] >= 0 and 4 * float(errors.max()) * max(map(_steepness, bank)) <= min(tol, 0.1):
        return
    allowed = tol * abs(table).max(axis=1, keepdims=True)
    # `lam == 2` has its spike at a round number, which a computed value only comes near.
    rounded = values.round(ROUND_DECIMALS)
    nearby = [
        values - errors,
        values + errors,
        np.where(abs(rounded - values) < errors, rounded, merged),
    ]
    changes = _changes(bank, spectrum, nearby, table)

    if (changes > allowed).any():
        # A jump exactly at a value, as in `lam <= basis.values[k]` or `lam > 0`, is meant for it.
        own = sample_bank(bank, values, check=False)
        beside = [np.nextafter(values, -np.inf), np.nextafter(values, np.inf)]
        jumps = _changes(bank, spectrum, beside, own) > allowed
        for row, is_meant in zip(changes, jumps & (values_are_seen | (values == 0))):
            row[np.isin(merged, merged[is_meant])] = 0

    with np.errstate(all="ignore"):
        mixing = np.fmin(1, MIXING * (errors[:-1] + errors[1:]) / (merged[1:] - merged[:-1]))
    mixing[errors[:-1] == 0] = 0  # a known null vector mixes with none
    changes[:, 1:] = np.maximum(changes[:, 1:], mixing * abs(table[:, 1:] - table[:, :-1]))
    is_unsettled = changes > allowed
    if is_unsettled.any():
        row = changes[is_unsettled.any(axis=1).argmax()]
        k = row.argmax()
        raise Refusal(
            f"the response changes by {row[k]:.1e} within the rounding of the eigenvalue "
            f"{values[k]:.9g} ± {errors[k]:.0e}, so float64 cannot tell what it does to that "
            "eigenvector. Move any jump or pole clear of the eigenvalues, or use a gentler response"
        )


def _changes(
    bank: Sequence[Response], spectrum: Spectrum, nearby: list[Floats], centres: Array
) -> Array:
    """The largest |g − centre| at some points near each value, as far as it could lie there."""
    values, errors, _, (low, high) = spectrum
    if values[0] == errors[0] == 0:  # beside exact zeros, the other values are known to be positive
        low = TINY
    points = np.where(errors > 0, clipped(np.array(nearby), low, high), values)
    around = _sampled_if_defined(bank, points.ravel()).reshape(len(bank), *points.shape)
    with np.errstate(all="ignore"):
        return np.fmax.reduce(abs(around - centres[:, None]), axis=1, initial=0)  # without NaNs


def _sampled_if_defined(bank: Sequence[Response], points: Floats) -> Array:
    try:
        return sample_bank(bank, points, check=False)
    except (LookupError, ValueError):  # a table that ends at the basis's own values
        if len(bank) == 1:
            return np.full((1, len(points)), np.nan)
        return np.concatenate([_sampled_if_defined([g], points) for g in bank])


def require_conditioned(g: Power, spectrum: Spectrum, tol: float) -> None:
    """A power's error is relative to its result, which can be as small as its least value.

    Rounding by δ moves it by up to |p| · max|g| · δ / μ, for the least μ = λ + shift off the null
    space.
    """
    values, errors, _, _ = spectrum
    computed = values[errors > 0]
    if g.shift < 0 and len(computed) < len(values):
        raise Unsuited("the shift is negative")
    if not len(computed):
        return
    least, most = float(computed[0]) + g.shift, float(computed[-1]) + g.shift
    if least <= 0:
        raise Unsuited("the shifted matrix is not positive definite")
    rounding = max(1, abs(g.p)) * (float(errors.max()) / least + ROUNDING)
    if math.log(rounding) + abs(g.p) * math.log(most / least) > math.log(tol):
        raise Unsuited("eigenvectors are accurate only beside the largest eigenvalue")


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
