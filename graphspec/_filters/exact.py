"""Filters through an eigenbasis that the user never sees."""

from typing import Any

import numpy as np

from .._operators.core import Operator
from .._spectrum import Eigenbasis, count_eigenvalues, eigenbasis
from .eigen import EigenFilter
from .rational_fitting import Survey
from .refusals import MAX_EXACT_NODES, Unfit
from .sampling import Responses, require_same_table

FINEST_EXACT = 1e-10
FEW_PAIRS = 1000


def on_whole_basis(response: Responses, L: Operator, tol: float) -> EigenFilter:
    if L.matrix.n > MAX_EXACT_NODES:
        raise ValueError(
            f"method='exact' is limited to {MAX_EXACT_NODES // L.coordinates.width:,} nodes, "
            f"and this graph has {L.shape[0]:,}. Use the default method"
        )
    tol = max(tol, FINEST_EXACT)
    return _hidden(response, L, eigenbasis(L, L.shape[0], tol=min(1e-8, tol / 100)), tol, None)


def on_few(response: Responses, L: Operator, tol: float, survey: Survey) -> EigenFilter:
    """For a response that is constant but for a few eigenvalues, such as an ideal low-pass.

    With the constant c and those eigenpairs, g(L) = c·I + V (g(Λ) − c) Vᵀ.
    """
    share, span = tol / 10 / L.coordinates.amplification, survey.span
    lam, values = survey.points + survey.base, survey.values
    # Only sizes on the spectrum count. Between it and its bounds a response may be huge, or NaN.
    flat = min(share, 1e-13) * survey.scales[:, None]
    with np.errstate(invalid="ignore"):
        as_at_bottom, as_at_top = ((abs(values - values[:, [k]]) <= flat).all(0) for k in (0, -1))
    first = lam[max(0, as_at_bottom.argmin() - 1)]
    last = lam[-max(1, as_at_top[::-1].argmin())] if not as_at_top.all() else first

    # The response may be constant above a range, below one, or on both sides of one.
    ranges = {"lowest": (span.low, last), "highest": (first, span.high)}
    if as_at_top[0]:
        ranges["near"] = first, last
    counts = {
        side: count_eigenvalues(L, *ends, degree=400, probes=2).estimate
        for side, ends in ranges.items()
    }
    side = min(counts, key=counts.__getitem__)
    if counts[side] > FEW_PAIRS:
        raise Unfit("the response varies over too many eigenvalues")
    (low, high), constant = ranges[side], values[:, 0 if side == "highest" else -1]
    if not (np.abs(constant) <= survey.scales + flat[:, 0]).all():
        raise Unfit("the response is constant only beyond the spectrum")

    # A vector leaks past the basis by its residual over the distance, so the basis goes further.
    top = min(high, L.enclosure().high) if side == "highest" else high
    margin = 0.1 * abs(top - low)
    request: Any = {
        "lowest": {"cutoff": high + margin},
        "highest": {"cutoff": low - margin, "which": "highest"},
        "near": {"cutoff": (high - low) / 2 + margin, "near": (low + high) / 2},
    }[side]
    closeness = float(np.clip(share * margin / (span.high - span.low), 1e-13, 1e-8))
    H = _hidden(response, L, eigenbasis(L, tol=closeness, **request), tol, constant)
    dropped = np.abs(values[:, (lam < low) | (lam > high)] - constant[:, None])
    if not (dropped.max(axis=1, initial=0) <= 10 * share * np.abs(H._table).max(axis=1)).all():
        raise Unfit("the response's peak, beside which the rest is small, is at no eigenvalue")
    return H


def _hidden(
    response: Responses, L: Operator, basis: Eigenbasis, tol: float, beyond: np.ndarray | None
) -> EigenFilter:
    H = EigenFilter.__new__(EigenFilter)
    H._prepare(response, basis, tol, L, beyond)
    if L.comm.is_distributed:
        require_same_table(L.comm, H._table, tol)
    return H
