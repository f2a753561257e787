"""Why no polynomial will do, with only those ways out that work on the same input."""

import math

from ..._planning import finish
from ..._solvers.differences import EPS
from ...responses import Power
from ..job import USUAL_MAX_DEGREE, Unfit
from ..series import Samples
from .fitting import Fit, InSlack, OutOfReach, Target, shortest
from .walk_series import fit_powers
from .weak_ties import Amplified, fit_for

USEFUL_TOL = 0.1


def no_polynomial(target: Target, miss: OutOfReach | InSlack | Amplified) -> Unfit:
    if isinstance(miss, InSlack):
        return _beyond_the_spectrum(target, miss)
    if isinstance(miss, Amplified):
        return _amplified(target, miss)
    for g, band in zip(target.bank, miss.bands):
        if band.excess and isinstance(g, Power):
            return Unfit(
                f"no polynomial up to max_degree={target.max_degree:,} fits {g} to "
                f"tol={target.tol:g} of its own value on this spectrum"
            )
    return _out_of_reach(target, miss)


def _out_of_reach(target: Target, miss: OutOfReach) -> Unfit:
    """What it offers holds for every band, and for the proven amplification."""
    worst = max(band.excess for band in miss.bands)
    reachable = 2 * miss.share * worst * target.L.coordinates.amplification
    best, ways = "no useful tol", []
    if reachable <= USEFUL_TOL:
        best, ways = f"tol={reachable:.1e}", ["that tol"]

    # The excess is the whole error, and a series's own error leaves out the rounding.
    is_rounding = all(
        band.series.error / band.scale <= max(band.excess * miss.share / 2, 1e3 * EPS)
        for band in miss.bands
        if band.excess
    )
    if is_rounding:
        cause = "rounding in float64 alone is larger"
    elif degree := _sufficient_degree(target, miss):
        cause = "it changes too quickly for that degree"
        ways.append(f"max_degree={degree}")
    else:
        cause = "it has a jump, a kink, a pole or a feature too narrow for that degree"
        ways.append("a smoother response")
    ways.append(f"{'or ' if ways else ''}degree= to accept whatever error that gives")
    low, high = miss.interval
    return Unfit(
        f"no polynomial up to max_degree={target.max_degree:,} fits the response to "
        f"tol={target.tol:g} on [{low:.6g}, {high:.6g}]: {cause}; {best} is reachable. "
        f"Use {', '.join(ways)}"
    )


def _sufficient_degree(target: Target, miss: OutOfReach) -> int | None:
    """One that meets `tol`, if there is one that is not absurd."""
    L, degree = target.L, 0
    if target.max_degree >= USUAL_MAX_DEGREE:
        return None
    for g, band in zip(target.bank, miss.bands):
        if band.excess:
            allowed = target.tol / L.coordinates.amplification * band.scale
            samples = Samples(g, miss.interval, has_null=L.facts.null_vector is not None)
            series, error = shortest(samples, L, allowed, USUAL_MAX_DEGREE)
            if not error <= allowed or len(series.coefficients) <= target.max_degree:
                return None
            degree = max(degree, math.ceil(1.1 * len(series.coefficients)))
    return degree


def _beyond_the_spectrum(target: Target, miss: InSlack) -> Unfit:
    known, facts = miss.enclosure, target.L.facts
    ways = "Give the response moderate values a little beyond the spectrum"
    if facts.stated and facts.ends[0] is None:
        ways += "; or if you know an end, state it, as in gs.operator(M, bounds=(0, None))"
    fault = f"reaches {miss.peak:.3g}" if math.isfinite(miss.peak) else "is undefined or infinite"
    return Unfit(
        f"the response cannot be fitted on the operator's bounds [{known.low:.15g}, "
        f"{known.high:.15g}]: it {fault} there, against {miss.scale:.3g} on the "
        f"spectrum as far as that is known, "
        f"[{known.inner_low:.15g}, {known.inner_high:.15g}]. {ways}"
    )


def _amplified(target: Target, miss: Amplified) -> Unfit:
    ways = ["the normalized Laplacian", "a graph without the weakest edges"]
    if fit := fit_powers(target._replace(max_degree=USUAL_MAX_DEGREE), miss.symmetric):
        ways.insert(0, f"max_degree={fit.powers.shape[1]}")
    else:
        for tol in 1e-6, 1e-3:
            if tol > target.tol and isinstance(finish(fit_for(target._replace(tol=tol))), Fit):
                ways.insert(0, f"tol={tol:g}")
                break
    decades = 2 * math.log10(target.L.coordinates.amplification)
    return Unfit(
        f"no polynomial up to max_degree={target.max_degree:,} reaches tol={target.tol:g}: the "
        f"degrees span a factor of 1e{decades:.0f}, and along the weak ties the random-walk "
        f"Laplacian amplifies this response's errors. Use {', or '.join(ways)}"
    )
