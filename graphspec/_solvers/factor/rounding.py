"""What rounding does to a factor that subtracts, as SciPy's do.

Such a factor solves exactly with some K + E. With D for K's diagonal, ‖D^-½ E D^-½‖ is within
u = ε·(the terms in its longest sum). So a solution's relative error, in the norm that D weights, is
within u·κ for κ = ‖D^½ K⁻¹ D^½‖.

One solve bounds κ. Where an edge is lost in a degree, u·κ comes out above 1. Refinement could then
stand still and seem to have converged, so such a factor is never used.
"""

import math

import numpy as np

from ..._backend import Array
from ..._errors import Refusal
from ..._planning import Unsuited
from ..differences import EPS
from ..gap_bound import PROBES, SHARE, noise
from ..goals import Factor, Preconditioner
from ..systems import Breakdown, Domain, System

MOST_ROUNDING = 1e-3  # u·κ: with so little, each refinement gains several digits


class Cancellation(Breakdown):
    """Subtracting has spoilt a factor. One whose pivots are sums may still serve."""


def require_small(domain: Domain, work: float = 0.0) -> None:
    """Raise unless SciPy's factors may serve, at so many multiplications."""
    domain.orders.require_possible()
    if not domain.orders.is_small:
        raise Unsuited("it is for small graphs")
    if work >= domain.matrix.policy.most_work:
        raise Refusal("an exact factor would take too much memory or time")


def with_bound(system: System, factor: Factor, terms: int) -> Preconditioner:
    """For a factor with positive pivots, whose sums have up to so many terms."""
    root = system.engine.enter(np.sqrt(system.grounded_diagonal)[:, None], np.float64)
    with np.errstate(all="ignore"):
        rounding = EPS * (terms + 4) * _scaled_inverse_norm(system, factor, root)
    if not rounding <= MOST_ROUNDING:
        raise Cancellation
    return Preconditioner(factor, is_exact=True, error=rounding * float(root.max() / root.min()))


def _scaled_inverse_norm(system: System, factor: Factor, root: Array) -> float:
    """A bound on κ. `root` is D^½, as a block."""
    if system.domain.edges.off.data.max(initial=0) <= 0:
        # K⁻¹ has no negative entry, so its largest row sum bounds its norm.
        sums = np.empty(root.shape)
        factor.solve(root, sums)
        return float((root * sums).max())
    probes = root * noise(system.matrix, PROBES)
    factor.solve(probes, probes)
    return math.sqrt(((root * probes) ** 2).sum()) / SHARE
