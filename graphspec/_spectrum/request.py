"""Which eigenpairs are wanted, and where one eigenspace ends and the next begins."""

import math
from typing import NamedTuple

import numpy as np

from .._backend import Array, Floats
from .._operators.core import Operator

ROUNDING = 2e-14  # of the radius: how far rounding moves an eigenvalue
TINY = float(np.finfo(np.float64).tiny)


class Pairs(NamedTuple):
    values: Floats
    errors: Floats  # how far each value may be from its eigenvalue
    vectors: Array


def eigenspace_ends(values: Floats, errors: Floats) -> list[int]:
    """Each k such that the first k values are distinct from the rest; 0 is the first.

    Values are one eigenvalue only if a single number is within the error of each. A longer run of
    close values is cut at its widest gaps, so that closeness never chains.
    """
    gaps, exact = np.diff(values), errors == 0
    apart = (gaps > errors[:-1] + errors[1:]) | (exact[:-1] != exact[1:])
    ends, lows, highs = [0, *(np.flatnonzero(apart) + 1).tolist()], values - errors, values + errors
    runs = [(a, b) for a, b in zip(ends, [*ends[1:], len(values)]) if b - a > 2]
    while runs:
        start, stop = runs.pop()
        if lows[start:stop].max() > highs[start:stop].min():
            ends.append(cut := start + 1 + int(gaps[start : stop - 1].argmax()))
            runs += [(start, cut), (cut, stop)]
    return sorted(ends)


class Request(NamedTuple):
    """The pairs with the lowest *keys*: their values, those negated, or their distances."""

    k: int | None
    cutoff: float | None
    whole: bool
    highest: bool = False
    near: float | None = None

    def key(self, values: Floats) -> Floats:
        return -values if self.highest else values if self.near is None else abs(values - self.near)

    @property
    def last_key(self) -> float:
        return -np.inf if self.cutoff is None else -self.cutoff if self.highest else self.cutoff

    @property
    def is_whole(self) -> bool:
        return self.whole or self.k is None

    def size(self, keys: Floats, errors: Floats) -> int:
        """How many to return, from ascending keys. One more must be known, to see the gap."""
        if self.k is not None and not self.whole:
            return self.k
        least = self.k or int(np.count_nonzero(keys - errors <= self.last_key))
        ends = eigenspace_ends(keys, errors)
        return next((end for end in ends if end >= least), max(least, len(keys)))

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


def select(L: Operator, pairs: Pairs, request: Request) -> Selection:
    """From pairs in any order, whose keys are all the lowest. Only the chosen need vectors."""
    (low, high), errors = L.facts.ends, pairs.errors.copy()
    values = pairs.values.clip(-np.inf if low is None else low, np.inf if high is None else high)
    if L.facts.is_laplacian:  # only a component gives a zero
        least = np.maximum(1e-9 * errors, TINY)
        values = np.where((values == 0) & (errors == 0), 0, np.maximum(values, least))
    else:  # so that √λ works on a singular matrix, whatever the sign of its rounding
        zero = np.abs(values) <= errors
        errors[zero], values[zero] = errors[zero] + np.abs(values[zero]), 0
    order = np.argsort(keys := request.key(values), kind="stable")
    count = request.size(keys[order], errors[order])
    stops = sorted({*eigenspace_ends(keys[order], errors[order])} | ({len(keys)} & {L.matrix.n}))
    before = max(stop for stop in stops if stop <= count)
    uncut = [before, *[stop for stop in stops if stop > count][:1]]

    ranks = np.argsort(values[order[:count]], kind="stable")
    chosen, xp = order[ranks], L.backend.xp
    ends = {*eigenspace_ends(values[chosen], errors[chosen]), count}
    if before < count:  # the highest key's group is cut, and it lies at one edge or at both
        last, middle = values[chosen[ranks >= before]], np.inf if request.highest else request.near
        ends -= {count} if middle is None or last.max() >= middle else set()
        ends -= {0} if middle is not None and last.min() <= middle else set()
    vectors = xp.take(pairs.vectors, xp.asarray(chosen), axis=1)
    return Selection(Pairs(values[chosen], errors[chosen], vectors), sorted(ends), uncut)
