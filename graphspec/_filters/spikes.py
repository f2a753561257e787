"""Looking for spikes that a grid of samples would miss, as in ``np.isclose(lam, 2)``.

A response is tried where the outcome of each comparison in it changes, at round numbers, and at the
eigenvalues themselves where those are cheap. What stands out there becomes a knot, at which every
fit is checked.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend import Array, Floats
from .._operators.bounds import Enclosure
from .._operators.core import Operator
from .._spectrum.pieces import all_values
from .comparisons import near_misses
from .sampling import Response, sample, untruncated
from .series import FEWEST_POINTS, unit_grid

# Eigenvalues are found for up to so many nodes:
SMALL_NODES = 100  # for any response
STEP_NODES = 2000  # for steps that cannot be watched
BLIND_NODES = 10_000  # and for a test that has the same outcome wherever it is tried
MOST_LEVELS = 4  # a response with no more values than this is made of steps
MOST_KNOTS = 32  # among the round numbers, and among the eigenvalues
BISECTIONS = 50  # which bring a step of the grid down to rounding
FAINT = 1e-7  # of the response's peak: a lower spike is within any usual tolerance

# The round numbers are those of two digits, over so many decades below the top of the spectrum.
_MANTISSAS, _DECADES = np.arange(10.0, 100), 8
# Even and logarithmic, on which a stiff response does not look like a step.
_OVERVIEW = np.unique(np.append(unit_grid(512), np.geomspace(1e-30, 1, 200)))


@dataclass(frozen=True)
class Knotted:
    """A response, with the places at which every fit must check it."""

    response: Response
    knots: Floats

    def __call__(self, lam: Any) -> Any:
        return untruncated(self.response)(lam)


class Knots:
    """The spikes of responses on one operator. Each response is searched once."""

    def __init__(self, L: Operator, span: Enclosure) -> None:
        self._L = L
        self._span = span
        self._eigenvalues: dict[int, Floats | None] = {}
        self._knotted: dict[int, Response] = {}

    def added_to(self, bank: Sequence[Response]) -> list[Response]:
        return self._L.comm.together(lambda: [self._with_knots(g) for g in bank])

    def _with_knots(self, g: Response) -> Response:
        if id(g) not in self._knotted:
            self._knotted[id(g)] = knotted(g, self._span.low, self._span.high, self._all_values)
        return self._knotted[id(g)]

    def _all_values(self, most_nodes: int) -> Floats | None:
        if most_nodes not in self._eigenvalues:
            self._eigenvalues[most_nodes] = all_values(self._L, most_nodes)
        return self._eigenvalues[most_nodes]


def knotted(
    g: Response,
    low: float,
    high: float,
    eigenvalues: Callable[[int], Floats | None] = lambda most_nodes: None,
) -> Response:
    """A response that lists its own knots is taken at its word."""
    if hasattr(g, "knots") or low == high:
        return g
    overview = (low + (high - low) * _OVERVIEW).clip(low, high)
    knots, most_nodes = [np.empty(0)], SMALL_NODES
    with suppress(ArithmeticError):  # sin(λ − 1) / (λ − 1) is none the worse for failing at 1
        knots.append(_standing_out(g, _round_numbers(low, high), low, high, MOST_KNOTS))

    trails, samples = _watched(g, overview)
    knots += [_standing_out(g, trail, low, high, 1) for trail in trails]
    if samples is not None and (levels := len(np.unique(samples))) <= MOST_LEVELS:
        is_blind = levels == 1 and not any(map(len, knots)) and _is_boolean(g, low)
        most_nodes = BLIND_NODES if is_blind else STEP_NODES

    values = eigenvalues(most_nodes)
    if values is not None:
        with suppress(ArithmeticError):
            knots.append(_standing_out(g, values.clip(low, high), low, high, MOST_KNOTS))
    elif most_nodes == BLIND_NODES:
        raise ValueError(
            "the response has the same outcome at every λ that was tried, so what it picks out is "
            "too narrow to find, and the graph is too large to try every eigenvalue. Write all of "
            "it for arrays, without np.vectorize, or list the places in its attribute `knots`, as "
            "in g.knots = [2]"
        )
    return Knotted(g, np.concatenate(knots))


def _watched(g: Response, grid: Floats) -> tuple[list[Floats], Array | None]:
    """The trails of its comparisons. If it was not all in sight, its samples too, or else None."""
    trails, is_whole = near_misses(g, grid)
    if is_whole:
        return trails, None
    samples = sample(g, grid, check=False)
    if not np.isfinite(samples).all():  # it may only have raised, beyond the spectrum
        trails, is_whole = near_misses(g, _where_defined(g, grid, np.isfinite(samples)))
    return trails, None if is_whole else samples


def _where_defined(g: Response, grid: Floats, is_defined: Array) -> Floats:
    """Those points of the grid, and the very ends of the response's domain, found by bisection."""
    ends = np.flatnonzero(is_defined[:-1] != is_defined[1:])
    inside = np.where(is_defined[ends], grid[ends], grid[ends + 1])
    outside = np.where(is_defined[ends], grid[ends + 1], grid[ends])
    for _ in range(BISECTIONS if len(ends) else 0):
        middle = (inside + outside) / 2
        is_inside = np.isfinite(sample(g, middle, check=False))
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    return np.union1d(grid[is_defined], inside)


def _round_numbers(low: float, high: float) -> Floats:
    top = math.floor(math.log10(max(-low, high)))
    # Dividing by a whole power of ten gives just the float that a user's 0.3 is.
    decimals = [
        _MANTISSAS * 10.0**exponent if exponent >= 0 else _MANTISSAS / 10.0**-exponent
        for exponent in range(max(-300, top - _DECADES), top)
    ]
    sizes = np.concatenate([*decimals, np.arange(17) / 4])
    places = np.append(-sizes, sizes)
    inside: Floats = places[(low <= places) & (places <= high)]
    return inside


def _is_boolean(g: Response, point: float) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.asarray(g(np.float64(point))).dtype == bool)


def _standing_out(g: Response, places: Floats, low: float, high: float, most: int) -> Floats:
    """Where the response is furthest from the mean of its neighbours on a fit's own grid."""
    if not len(places):
        return places
    spacing = np.pi / FEWEST_POINTS * np.sqrt(places - low) * np.sqrt(high - places)
    points = np.concatenate([places, places - spacing, places + spacing]).clip(low, high)
    values: Array = sample(g, points, check=False).reshape(3, -1)
    middle, left, right = values
    left, right = np.where(np.isnan([left, right]), [right, left], [left, right])  # a table may end
    with np.errstate(all="ignore"):
        heights = np.abs(middle - left / 2 - right / 2)
    heights[~np.isfinite(heights)] = 0  # as at a singularity that is only in the formula
    peak = np.abs(values[np.isfinite(values)]).max(initial=0)
    highest = np.argsort(-heights, kind="stable")[:most]
    knots: Floats = places[highest[heights[highest] > FAINT * peak]]
    return knots
