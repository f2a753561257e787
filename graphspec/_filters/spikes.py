"""Looking for spikes that a grid of samples would miss, as in ``np.isclose(lam, 2)``.

A spike is put where an eigenvalue is, or is thought to be. So a response is tried at round numbers,
and at the eigenvalues themselves where those are cheap. What stands out there becomes a knot, at
which every fit is checked.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend import Array, Floats
from .._operators.bounds import Enclosure
from .._operators.core import Operator
from .._spectrum.direct import all_values
from .refusals import MAX_EXACT_NODES
from .sampling import Response, sample
from .series import FEWEST_POINTS

# Eigenvalues are found for so many nodes: for any response, and for one that is made of steps.
SMALL_NODES, STEP_NODES = 100, 1000
MOST_LEVELS = 4  # a response with no more values than this is made of steps
MOST_KNOTS = 32
FAINT = 1e-7  # of the response's peak: a lower spike is within any usual tolerance

# Each number of two digits, over so many decades below the top of the spectrum.
_MANTISSAS, _DECADES = np.arange(10.0, 100), 8
# Samples in this ratio cannot all miss the window of `np.isclose`, which is 2e-5 of its place.
_FINE_RATIO, _FINE_DECADES = 1 + 1.9e-5, 5


@dataclass(frozen=True)
class _Knotted:
    response: Response
    knots: Floats

    def __call__(self, lam: Any) -> Any:
        return self.response(lam)


def with_knots(bank: list[Response], L: Operator, span: Enclosure) -> list[Response]:
    """The bank, with knots at its spikes. A response that lists its own is taken at its word."""
    if all(hasattr(g, "knots") for g in bank) or span.low == span.high:
        return bank
    return L.comm.together(
        lambda: [
            g if hasattr(g, "knots") else _Knotted(g, _spikes(g, L, span.low, span.high))
            for g in bank
        ]
    )


def _spikes(g: Response, L: Operator, low: float, high: float) -> Floats:
    places = _within(_round_numbers(max(-low, high)), low, high)
    # A stiff response looks like a step, unless it is seen on a logarithmic scale.
    overview = low + (high - low) * np.append(np.linspace(0, 1, 200), np.geomspace(1e-30, 1, 200))
    levels = np.unique(sample(g, np.append(places, overview.clip(low, high)), check=False))
    most_nodes = SMALL_NODES
    if len(levels) <= MOST_LEVELS:
        edges = _edges_of_steps(g, low, high)
        places, most_nodes = np.append(places, edges), STEP_NODES
        if len(levels) == 1 and not len(edges) and _is_a_blind_test(g, low, high):
            most_nodes = MAX_EXACT_NODES
    values = all_values(L, most_nodes)
    if values is not None:
        places = np.append(places, values.clip(low, high))
    elif most_nodes == MAX_EXACT_NODES:
        raise ValueError(
            f"the response is {bool(levels[0])} at every λ that was tried, so what it picks out "
            "is too narrow to find, and the graph is too large to try every eigenvalue. List the "
            "places in the function's attribute `knots`, as in g.knots = [2.0]"
        )
    return _standing_out(g, places, low, high)


def _round_numbers(radius: float) -> Floats:
    top = math.floor(math.log10(radius))
    # Dividing by a whole power of ten gives just the float that a user's 0.3 is.
    decimals = [
        _MANTISSAS * 10.0**exponent if exponent >= 0 else _MANTISSAS / 10.0**-exponent
        for exponent in range(top - _DECADES, top)
    ]
    return np.concatenate([*decimals, np.arange(1, 17) / 4, np.arange(100.0, 200)])


def _within(sizes: Floats, low: float, high: float) -> Floats:
    """These and their negatives, as far as they lie in the interval."""
    places = np.concatenate([-sizes[::-1], sizes])
    inside: Floats = places[(low <= places) & (places <= high)]
    return inside


def _edges_of_steps(g: Response, low: float, high: float) -> Floats:
    """The points of a very fine grid at which the response differs from the point before."""
    radius, count = max(-low, high), _FINE_DECADES * math.log(10) / math.log(_FINE_RATIO)
    grid = _within(np.geomspace(radius / 10**_FINE_DECADES, radius, math.ceil(count)), low, high)
    values = sample(g, grid, check=False)
    edges: Floats = grid[1:][values[1:] != values[:-1]]
    return edges


def _is_a_blind_test(g: Response, low: float, high: float) -> bool:
    """Whether it is a comparison whose outcome does not change, even far beyond the spectrum."""
    distances = (high - low) * np.geomspace(1e-6, 1e12, 400)
    points = np.concatenate([[low], low - distances, high + distances])
    try:
        with np.errstate(all="ignore"):
            is_boolean = np.asarray(g(np.float64(low))).dtype == bool
        return is_boolean and len(np.unique(sample(g, points, check=False))) == 1
    except (ArithmeticError, LookupError, TypeError, ValueError):  # it need not be defined there
        return False


def _standing_out(g: Response, places: Floats, low: float, high: float) -> Floats:
    """Where the response is furthest from the mean of its neighbours on a fit's own grid."""
    spacing = np.pi / FEWEST_POINTS * np.sqrt(places - low) * np.sqrt(high - places)
    points = np.concatenate([places, places - spacing, places + spacing]).clip(low, high)
    values: Array = sample(g, points, check=False).reshape(3, -1)
    with np.errstate(all="ignore"):
        heights = np.abs(values[0] - values[1] / 2 - values[2] / 2)
    # A formula such as sin(λ − 1) / (λ − 1) fails at a round number, and is none the worse for it.
    heights[~np.isfinite(heights)] = 0
    peak = np.abs(values[np.isfinite(values)]).max(initial=0)
    highest = np.argsort(-heights, kind="stable")[:MOST_KNOTS]
    knots: Floats = places[highest[heights[highest] > FAINT * peak]]
    return knots
