"""A bound on each entry's error, for a system with no positive entry off its diagonal.

The inverse of such a K has no negative entry. Let w be K's diagonal times the norm's scales. If
K h ≥ w / 2, and a residual is at most ρ·w, then the error is at most 2ρ·h. One rough solve finds
such an h: it is the time that a random walk takes to reach a held node. That is far cheaper than
finding the gap, and the bound does not grow with the number of nodes.
"""

import functools
import math

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from .._backend import Array, Floats, as_scipy, from_gpu, terms_in_a_row
from .cg import Iteration, State
from .differences import EPS
from .goals import Goal, Norm
from .systems import Breakdown, System

LOST = 1e-15  # of a node's degree: a weaker edge is lost in its rounding
TIME_RESIDUAL = 0.4  # of w. With the rounding, this leaves K h ≥ w / 2.
MOST_BLUR = 0.2  # of a solution: with more rounding than this, refinement might not converge
DRIFT = 0.3  # the recurrence aims at this share of the residual allowed, as it drifts from the true


class WalkBound:
    """Residuals are measured in units of w, and errors in the norm."""

    def __init__(self, system: System, norm: Norm) -> None:
        self._system = system
        self._norm = norm
        self._time: Floats | None = None

    def solve(self, iteration: Iteration, right: Array, goal: Goal) -> Array:
        """To within half the goal's absolute part, but for rounding."""
        return self._until(iteration, right, goal.absolute / 2 / self._longest_time(iteration))

    def rounding(self, iteration: Iteration, right: Array, y: Array, aim: Floats) -> Floats:
        """A bound on what rounding has done to each column."""
        return 2 * self._longest_time(iteration) * self._product_rounding * self._norm(y)

    def sensitivity(self, iteration: Iteration, right: Array) -> Floats:
        return np.zeros(right.shape[1])

    def doubt(self, iteration: Iteration, y: Array, terms: Array, allowed: Floats) -> Floats:
        """The error that refinement cannot see: the rounding of the residual's own terms.

        That is least just where the ties are weak, so its effect is solved for.
        """
        noise = self._roundoff * terms
        effect = self.solve(iteration, noise, Goal(allowed / 4))
        rounding = self.rounding(iteration, noise, effect, allowed)
        return self._norm(effect) + rounding + EPS * self._norm(y)

    def _longest_time(self, iteration: Iteration) -> Floats:
        """2h at its largest, for each mask."""
        if self._time is None:
            system = self._system
            if _is_stranded(system):
                raise Breakdown
            h = self._until(iteration, system.diagonal * self._norm.scales, TIME_RESIDUAL)
            time = np.maximum(2 * self._norm(h), 1)
            is_negative = system.matrix.comm.largest(-h) > 0  # as it is if K is indefinite
            if is_negative or not (self._product_rounding * time <= MOST_BLUR).all():
                raise Breakdown
            self._time = time
        return self._time

    def _until(self, iteration: Iteration, right: Array, allowed: Floats | float) -> Array:
        """Restart from the true residual until that is within what is allowed, or its rounding."""
        system = self._system
        y = system.engine.xp.zeros_like(right)
        image = system.engine.empty(right.shape, np.float64)
        residual, best = right, math.inf
        size = self._size(right)
        allowed = np.maximum(allowed, 1e-300 + self._product_rounding * size)
        while not (excess := float((size / allowed).max())) <= 1:
            if not excess < best / 2:
                raise Breakdown
            y += iteration.run(residual, functools.partial(self._excess, DRIFT * allowed))
            system.apply(y, image)
            residual, best = right - image, excess
            size = self._size(residual)
            allowed = np.maximum(allowed, self._product_rounding * self._norm(y))
        return y

    def _excess(self, allowed: Floats, state: State) -> float:
        return float((self._size(state.residual) / allowed).max())

    def _size(self, residual: Array) -> Floats:
        return self._norm.peaks(residual * self._inverse_w)

    @functools.cached_property
    def _inverse_w(self) -> Array:
        return self._system.reciprocal / self._norm.scales

    @property
    def _roundoff(self) -> float:
        """The worst rounding of a row's sum, for each unit of its terms."""
        return EPS / 2 * (terms_in_a_row(self._system.matrix) + 4)

    @functools.cached_property
    def _product_rounding(self) -> Floats:
        """Of K y, for a y of norm 1. |K| is twice the diagonal less K."""
        system = self._system
        scales = self._norm.scales * (system.diagonal > 0)
        product = system.engine.empty(scales.shape, np.float64)
        system.apply(scales, product)
        return self._roundoff * self._size(2 * system.diagonal * scales - product)


def _is_stranded(system: System) -> bool:
    """Whether some nodes reach the ground only by lost edges. Iterating is slow to show it."""
    matrix, facts, free = system.matrix, system.domain.facts, system.domain.free
    if matrix.comm.is_distributed or not facts.attracts or not matrix.longest_row:
        return False
    if float(matrix.off.data.max()) < -LOST * matrix.largest_entry:
        return False
    null = from_gpu(abs(facts.null_vector) / abs(facts.null_vector).max())
    weights = as_scipy(matrix.off) @ sp.diags_array(-null / matrix.largest_entry)
    chances = sp.diags_array(1 / np.maximum(weights.sum(axis=1), 1e-300)) @ weights
    towards = (chances > LOST).T
    is_grounded = ~free if system.pull is None else ~free | (system.pull > 0)
    for grounded in is_grounded.T:
        if np.isinf(dijkstra(towards, indices=np.flatnonzero(grounded), min_only=True)).any():
            return True
    return False
