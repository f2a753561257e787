"""Which eigenpairs are wanted, and where one eigenspace ends and the next begins."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Floats
from .._operators.core import Operator
from .._solvers.differences import EPS

ROUNDING = 2e-14  # of the radius: how far rounding moves an eigenvalue
ROUNDING_RESIDUAL = 1e-11  # of the radius: the most that it leaves of a residual, after a factor
FINEST_TOL = 1e-13  # of the radius: the least residual that can be asked for
TINY = float(np.finfo(np.float64).tiny)


def dense_rounding(rows: int) -> float:
    """The same for LAPACK. Around a hub many sums round alike, and 0.4 · rows · ε has been seen."""
    return max(ROUNDING, rows * EPS)


class Pairs(NamedTuple):
    values: Floats
    errors: Floats  # how far each value may be from its eigenvalue. Only a known zero's is 0.
    vectors: Array

    def part(self, columns: slice) -> "Pairs":
        """A view of some of them."""
        return Pairs(self.values[columns], self.errors[columns], self.vectors[:, columns])


def eigenspace_ends(values: Floats, errors: Floats) -> list[int]:
    """Each k such that the first k values are distinct from the rest; 0 is the first.

    Values are one eigenvalue only if a single number is within the error of each. A longer run of
    close values is cut at its widest gaps, so that closeness never chains. A known zero is
    distinct from any other value, however small.
    """
    gaps, is_exact = values[1:] - values[:-1], errors == 0
    is_apart = (gaps > errors[:-1] + errors[1:]) | (is_exact[:-1] != is_exact[1:])
    ends = [0, *(is_apart.nonzero()[0] + 1).tolist()]
    if len(ends) >= len(values) - 1:  # no run is longer than two
        return ends
    lows, highs = values - errors, values + errors
    edges = np.concatenate([[True], is_apart, [True]]).nonzero()[0]
    long = (edges[1:] - edges[:-1] > 2).nonzero()[0]
    runs = list(zip(edges[long].tolist(), edges[long + 1].tolist()))
    while runs:
        start, stop = runs.pop()
        if lows[start:stop].max() > highs[start:stop].min():
            cut = start + 1 + int(gaps[start : stop - 1].argmax())
            ends.append(cut)
            runs += [(start, cut), (cut, stop)]
    return sorted(ends)


def merged_values(values: Floats, ends: Sequence[int]) -> Floats:
    """The values with each repeated one made exactly equal. `ends` are its spaces', in order."""
    starts = np.array([0, *ends, len(values)])
    starts = starts[: starts.searchsorted(len(values)) + 1]
    merged: Floats = values[starts[:-1]].repeat(starts[1:] - starts[:-1])
    return merged


def clipped(values: Floats, low: float | None, high: float | None) -> Floats:
    """A copy, within ends that may not be known."""
    above = np.maximum(values, -np.inf if low is None else low)
    within: Floats = above if high is None else np.minimum(above, high)
    return within


class Request(NamedTuple):
    """The pairs with the lowest *keys*: their values, those negated, or their distances."""

    k: int | None
    cutoff: float | None
    whole: bool
    highest: bool = False
    near: float | None = None

    def key(self, values: Floats) -> Floats:
        if self.highest:
            return -values
        return values if self.near is None else abs(values - self.near)

    @property
    def is_lowest(self) -> bool:
        return not self.highest and self.near is None

    def simplified(self, L: Operator) -> "Request":
        """The pairs nearest to a value beyond the spectrum are those at one of its ends."""
        if self.near is None:
            return self
        outline = L.outline()
        if self.near <= outline.low:
            cutoff = None if self.cutoff is None else self.near + self.cutoff
            return Request(self.k, cutoff, self.whole)
        if self.near >= outline.high:
            cutoff = None if self.cutoff is None else self.near - self.cutoff
            return Request(self.k, cutoff, self.whole, highest=True)
        return self

    @property
    def last_key(self) -> float:
        if self.cutoff is None:
            return -np.inf
        return -self.cutoff if self.highest else self.cutoff

    @property
    def is_whole(self) -> bool:
        return self.whole or self.k is None

    def size(self, keys: Floats, errors: Floats) -> int:
        """How many to return, from ascending keys. One more must be known, to see the gap."""
        if self.k is not None and not self.whole:
            return self.k
        least = self.k or int(np.count_nonzero(keys - errors <= self.last_key))
        return next((end for end in self.ends(keys, errors) if end >= least), max(least, len(keys)))

    def ends(self, keys: Floats, errors: Floats) -> list[int]:
        """`eigenspace_ends` for ascending keys. A zero's distance may tie with another value's."""
        return eigenspace_ends(keys, errors if self.near is None else np.maximum(errors, TINY))

    def left_out(self, found: Pairs, low: float, high: float) -> list[tuple[float, float]]:
        """Intervals of a spectrum in [low, high] that hold every value beyond those found."""
        reach = float((self.key(found.values) + found.errors).max(initial=self.last_key))
        reach = math.nextafter(reach, math.inf)
        if self.near is not None:
            sides = [(low, self.near - reach), (self.near + reach, high)]
        else:
            sides = [(low, -reach)] if self.highest else [(reach, high)]
        clipped = [(max(start, low), min(stop, high)) for start, stop in sides]
        return [(start, stop) for start, stop in clipped if start <= stop]


class Selection(NamedTuple):
    pairs: Pairs  # ascending
    ends: list[int]  # where eigenspaces begin or end. Without 0 or the last, that edge is cut.
    uncut: list[int]  # the nearest k on either side that would cut none, as far as they are known


def settled(L: Operator, pairs: Pairs) -> tuple[Floats, Floats]:
    """The values and their errors, made to agree with what is known of the spectrum."""
    values = clipped(pairs.values, *L.facts.ends)
    errors = pairs.errors.copy()
    if L.facts.is_laplacian:  # only a component gives a zero
        least = np.maximum(1e-9 * errors, TINY)
        return np.where((values == 0) & (errors == 0), 0, np.maximum(values, least)), errors
    # So that √λ works on a singular matrix, whatever the sign of its rounding.
    is_zero = np.abs(values) <= errors
    errors[is_zero] += np.abs(values[is_zero])
    values[is_zero] = 0
    return values, errors


class Ranking(NamedTuple):
    order: Array  # of the pairs, with the chosen ones first
    size: int  # how many are chosen
    whole: int  # so many of those make whole groups of tied keys
    following: list[int]  # where the group after those ends, if that is known


def rank(L: Operator, values: Floats, errors: Floats, request: Request) -> Ranking:
    """For `settled` values, whose keys are all the lowest."""
    keys = request.key(values)
    order = keys.argsort(kind="stable")
    ascending = keys[order], errors[order]
    count, stops = request.size(*ascending), request.ends(*ascending)
    if len(keys) == L.matrix.n:
        stops.append(len(keys))
    place = bisect.bisect_right(stops, count)
    whole, following = stops[place - 1], stops[place : place + 1]
    if whole < count and request.near is not None and L.coordinates.width == 2:
        tied = order[whole : following[0] if following else None]
        tied[:] = _twins_together(tied, values[tied] < request.near)
    return Ranking(order, count, whole, following)


def select(L: Operator, pairs: Pairs, request: Request) -> Selection:
    """From pairs in any order, whose keys are all the lowest. Only the chosen need vectors."""
    values, errors = settled(L, pairs)
    order, count, whole, following = rank(L, values, errors, request)
    ranks = values[order[:count]].argsort(kind="stable")
    chosen = order[ranks]
    ends = {*eigenspace_ends(values[chosen], errors[chosen]), count}
    if whole < count:
        ends -= _cut_edges(values[chosen[ranks >= whole]], request, count)
    if isinstance(pairs.vectors, sp.csc_array):
        vectors = pairs.vectors[:, chosen]
    else:
        vectors = pairs.vectors.take(L.backend.xp.asarray(chosen), axis=1)
    # Beyond the pairs that were asked for, an iteration may have missed some copies of a value.
    uncut = [whole, *following] if len(values) == L.matrix.n else [whole]
    return Selection(Pairs(values[chosen], errors[chosen], vectors), sorted(ends), uncut)


def _twins_together(tied: Array, is_below: Array) -> Array:
    """A complex operator's real matrix has each value twice, and both copies must be chosen.

    So where values on the two sides of `near` tie, an even number of those below comes first.
    """
    below = tied[is_below]
    even = len(below) // 2 * 2
    return np.concatenate([below[:even], tied[~is_below], below[even:]])


def _cut_edges(values: Floats, request: Request, count: int) -> set[int]:
    """Which edges of a selection of so many pairs hold the values of a group that is cut."""
    if request.near is None:
        return {0} if request.highest else {count}
    edges = set()
    if values.min() <= request.near:
        edges.add(0)
    if values.max() >= request.near:
        edges.add(count)
    return edges
