"""A filter on a basis that the user gives."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..._backend import Array
from ..._backend.exchange import to_host
from ..._errors import warn
from ..._operators.coordinates import Coordinates
from ..._operators.signals import Space
from ..._spectrum.basis import USUAL_TOL, Eigenbasis
from ..sampling import UNDEFINED, Response, as_bank, knots_of, sample
from ..series import Samples
from ..spikes import knotted
from .form import Projection
from .sensitivity import Spectrum, multipliers, require_projectable

NEGLIGIBLE = 1e-6  # of a band's largest multiplier


def given_projection(response: Any, basis: Eigenbasis) -> tuple[Projection, bool, Space]:
    """The form, whether it is a bank, and the space of its signals."""
    context = require_basis(basis)._context
    tol = max(USUAL_TOL, 100 * context.tol)
    spectrum = Spectrum.of(basis.values, basis.errors, basis._ends, context.known)
    bank: list[Response] = []
    if callable(response) or (isinstance(response, Sequence) and any(map(callable, response))):
        bank, is_bank = as_bank(response)
        table = multipliers(bank, spectrum, tol, values_are_seen=True)
    else:
        table, is_bank = _read_multipliers(response, len(basis.values))
    radius = float(np.abs(context.span or basis.values).max(initial=0))
    require_projectable(table, spectrum, context.doubts, tol, radius)

    if bank and _lies_beyond(bank, table, basis):
        warn(
            f"the basis holds none of the response, which is negligible on its "
            f"{len(basis.values):,} eigenvalues, so the result is about 0. Use a "
            "ChebyshevFilter, or subtract a low-pass result from the signal"
        )
    sizes = np.abs(table)
    in_cut = sizes[:, basis._in_cut()].max(axis=1, initial=0)
    if (in_cut > NEGLIGIBLE * sizes.max(axis=1, initial=0)).any():
        require_whole(basis)

    with basis._backend.active():
        space, scaling = symmetric_space(basis._space, context.weights)
        vectors = basis._real_vectors()
    errors = np.full(len(table), tol)
    for k, g in enumerate(bank):
        errors[k] += _share_left_out(g, table[k], basis) * space.coordinates.amplification
    form = Projection(space, basis.values, vectors, table, errors, basis.plan, scaling=scaling)
    return form, is_bank, space


def symmetric_space(space: Space, weights: Array) -> tuple[Space, Array]:
    """The coordinates in which vectors that are orthonormal under the weights become plainly so.

    It also gives what takes the vectors there, which is None if there are no weights.
    """
    if weights is None:
        return space, None
    roots = space.backend.xp.sqrt(weights)
    size = space.comm.largest(roots)
    factors = roots / size
    smallest = -space.comm.largest(-factors)
    coordinates = Coordinates(factors, factors, smallest, size, space.coordinates.phases)
    return space._replace(coordinates=coordinates), roots


def require_basis(basis: object) -> Eigenbasis:
    if not isinstance(basis, Eigenbasis):
        raise TypeError(f"expected a basis from gs.eigenbasis(L, k), not {type(basis).__name__}")
    return basis


def require_whole(basis: Eigenbasis) -> None:
    if basis.cut:
        ways = [*(f"k={k}" for k in basis._context.uncut), "whole=True"]
        raise ValueError(
            f"k={len(basis.values)} cuts through the repeated eigenvalue "
            f"{basis.values[basis._in_cut()][-1]:.6g}, "
            "so the result would depend on how the nodes are numbered. Build the basis with "
            + " or ".join(ways)
        )


def _share_left_out(g: Response, row: Array, basis: Eigenbasis) -> float:
    """A bound on |g| at the eigenvalues outside the basis, relative to max|g|."""
    peaks = [float(np.abs(row[basis._in_cut()]).max(initial=0))]
    for interval in basis._context.left_out:
        peak = math.inf
        if np.isfinite(interval).all():
            with suppress(*UNDEFINED):
                peak = Samples(knotted(g, *interval), interval).peak(*interval)
        peaks.append(peak)
    outside, inside = float(np.max(peaks)), float(np.abs(row).max(initial=0))
    if outside == 0:
        return 0.0
    return outside / inside if outside < inside else 1.0


def _lies_beyond(bank: list[Response], table: Array, basis: Eigenbasis) -> bool:
    """Whether each band is negligible on the basis, beside its size on the other eigenvalues."""
    span = basis._context.span
    if not span:
        return False
    rest = np.linspace(span[0], span[1], 1024)
    for g, row in zip(bank, table):
        try:
            points = np.append(rest, np.clip(knots_of(g), *span))
            beyond = np.abs(sample(g, points, check=False))
        except UNDEFINED:
            return False
        if np.abs(row).max(initial=0) >= NEGLIGIBLE * beyond[np.isfinite(beyond)].max(initial=0):
            return False
    return True


def _read_multipliers(given: Any, k: int) -> tuple[Array, bool]:
    """A row for each band, and whether they came as a bank."""
    table = np.asarray(to_host(given))
    if table.dtype.kind not in "biufc":
        raise TypeError(f"expected a response, a bank or multipliers, not {type(given).__name__}")
    if table.ndim not in (1, 2) or table.shape[-1] != k or not np.isfinite(table).all():
        raise ValueError(
            f"multipliers must be finite, with shape ({k},) or (bands, {k}), not {table.shape}"
        )
    dtype = complex if table.dtype.kind == "c" else float
    return np.atleast_2d(table).astype(dtype), table.ndim == 2
