"""Why a response cannot be fitted, with only those ways out that work on it."""

from .._operators.bounds import Enclosure
from .._operators.core import Operator

MAX_EXACT_NODES = 10_000
USEFUL_TOL = 0.1
EXACT_AMPLIFICATION = 1e4  # beyond this, the random walk's eigenvectors may not do


class Unfit(ValueError):
    """No polynomial will do."""


def no_polynomial(
    L: Operator,
    interval: tuple[float, float],
    tol: float,
    max_degree: int,
    reachable: float,
    by_rounding: bool,
    degree: int | None,
) -> Unfit:
    """`reachable` is a tol that every band meets, and `degree` one that meets `tol`, if known."""
    best = "no useful tol" if reachable > USEFUL_TOL else f"tol={reachable:.1e}"
    ways = ["that tol"] * (reachable <= USEFUL_TOL)
    if by_rounding:
        cause = "rounding in float64 alone is larger"
    elif degree:
        cause = "it changes too quickly for that degree"
        ways += [f"max_degree={degree}", *_exact(L)]
    else:
        cause = "it has a jump, a kink, a pole or a feature too narrow for that degree"
        ways += ["a smoother response", *_exact(L)]
    return Unfit(
        f"no polynomial up to max_degree={max_degree:,} fits the response to tol={tol:g} on "
        f"[{interval[0]:.6g}, {interval[1]:.6g}]: {cause}; {best} is reachable. "
        f"Use {', '.join([*ways, 'or ' * bool(ways)])}degree= to accept whatever error that gives"
    )


def beyond_the_spectrum(L: Operator, known: Enclosure, outside: float, inside: float) -> Unfit:
    ways = ["Give the response moderate values a little beyond the spectrum"]
    if L.facts.stated and L.facts.ends[0] is None:
        ways.append("if you know an end, state it, as in gs.operator(M, bounds=(0, None))")
    return Unfit(
        f"the response cannot be fitted on the operator's bounds [{known.low:.6g}, "
        f"{known.high:.6g}]: it reaches {outside:.3g} there, against {inside:.3g} on the spectrum "
        f"as far as that is known, [{known.inner_low:.6g}, {known.inner_high:.6g}]. "
        + "; or ".join(ways + [f"use {way}" for way in _exact(L)])
    )


def _exact(L: Operator) -> list[str]:
    works = L.matrix.n <= MAX_EXACT_NODES
    works &= L.coordinates.amplification <= EXACT_AMPLIFICATION
    return ["a whole eigenbasis through method='exact'"] * works
