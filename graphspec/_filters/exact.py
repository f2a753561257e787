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
    """For a response that is constant but for a few eigenvalues, such as an ideal low-pass."""
    share, span = tol / 10 / L.coordinates.amplification, survey.span
    flat = min(share, 1e-13) * survey.peaks[:, None]
    first, last = np.add(survey.moving(flat) or (0, 0), survey.base)
    first = (
        survey.base + survey.points[max(0, np.searchsorted(survey.points + survey.base, first) - 1)]
    )
    # The response may be constant above a range, below one, or on both sides of one.
    ranges = [(span.low, last), (first, span.high)]
    ranges += [(first, last)] * bool(
        (abs(survey.values[:, [0]] - survey.values[:, [-1]]) <= flat).all()
    )
    counts = [count_eigenvalues(L, *ends, degree=400, probes=2).estimate for ends in ranges]
    if min(counts) > FEW_PAIRS:
        raise Unfit("the response varies over too many eigenvalues")
    low, high = ranges[side := int(np.argmin(counts))]

    # A vector leaks past the basis by its residual over the distance, so the basis goes further.
    margin = 0.1 * ((min(high, L.enclosure().high) if side == 1 else high) - low)
    request: Any = [
        {"cutoff": high + margin},
        {"cutoff": low - abs(margin), "which": "highest"},
        {"cutoff": (high - low) / 2 + margin, "near": (low + high) / 2},
    ][side]
    closeness = float(np.clip(share * abs(margin) / (span.high - span.low), 1e-13, 1e-8))
    basis, beyond = eigenbasis(L, tol=closeness, **request), survey.values[:, -(side != 1)]
    H = _hidden(response, L, basis, tol, beyond)
    dropped = np.abs(
        survey.values[
            :, abs(survey.points + survey.base - (low + high) / 2) > (high - low) * 0.5001
        ]
        - beyond[:, None]
    )
    if (dropped.max(axis=1, initial=0) > 10 * share * np.abs(H._table).max(axis=1)).any():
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
