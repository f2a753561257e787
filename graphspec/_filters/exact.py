"""Filters through an eigenbasis that the user never sees."""

import numpy as np

from .._operators.core import Operator, require_local
from .._spectrum import Eigenbasis, eigenbasis
from .._spectrum.census import Census
from .eigen import EigenFilter
from .rational_fitting import Survey
from .refusals import MAX_EXACT_NODES, Unfit
from .sampling import Responses

FINEST_EXACT = 1e-10
FEW_PAIRS = 1000


def on_whole_basis(response: Responses, L: Operator, tol: float) -> EigenFilter:
    if require_local(L).matrix.n > MAX_EXACT_NODES:
        raise ValueError(
            f"method='exact' is limited to {MAX_EXACT_NODES // L.coordinates.width:,} nodes, "
            f"and this graph has {L.shape[0]:,}. Use the default method"
        )
    tol = max(tol, FINEST_EXACT)
    return _hidden(response, L, eigenbasis(L, L.shape[0], tol=min(1e-8, tol / 100)), tol, None)


def on_lowest(response: Responses, L: Operator, tol: float, survey: Survey) -> EigenFilter:
    """For a response that is constant beyond a few eigenvalues, such as an ideal low-pass."""
    share, beyond = tol / 10 / L.coordinates.amplification, survey.values[:, -1]
    moving = survey.moving(min(share, 1e-13) * survey.scales[:, None])
    cutoff = survey.base + (moving[1] if moving else 0.0)
    if (
        cutoff >= survey.span.inner_high
        or Census(L).at_least(cutoff) > FEW_PAIRS * L.coordinates.width
    ):
        raise Unfit("the response varies over too many eigenvalues")
    # A vector leaks past the basis by its residual over the distance, so the basis goes further.
    margin, top = 0.1 * (cutoff - survey.base), survey.span.high - survey.base
    closeness = float(np.clip(share * margin / top, 1e-13, 1e-8))
    basis = eigenbasis(L, cutoff=cutoff + margin, tol=closeness)
    H = _hidden(response, L, basis, tol, beyond)
    dropped = np.abs(survey.values[:, survey.points > cutoff - survey.base] - beyond[:, None])
    if (dropped.max(axis=1, initial=0) > 10 * share * np.abs(H._table).max(axis=1)).any():
        raise Unfit("the response's peak, beside which the rest is small, is at no eigenvalue")
    return H


def _hidden(
    response: Responses, L: Operator, basis: Eigenbasis, tol: float, beyond: np.ndarray | None
) -> EigenFilter:
    H = EigenFilter.__new__(EigenFilter)
    H._prepare(response, basis, tol, L, beyond)
    return H
