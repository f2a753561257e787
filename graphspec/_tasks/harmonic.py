"""The linear system behind `interpolate`, with a proof of its error."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from .._backend import Array, Csr, Step, as_scipy, from_gpu, terms_in_a_row
from .._errors import ConvergenceError
from .._operators.core import Operator
from .._solvers.cg import Superseded, conjugate_gradients
from .._solvers.differences import EPS, Differences
from .._solvers.factors import Breakdown, Factor, Factors, Ground
from .._solvers.preconditioner import DIAGONAL, Choice, Preconditioner

MOST_REFINEMENTS = 12
LOST = 1e-15  # of a node's degree: a weaker edge is lost in its rounding


class Harmonic:
    """K y = b, by an exact factor, or else by conjugate gradients.

    K is L on the unknown nodes, or L + mask / τ. Its inverse has no negative entry. So if
    K h ≥ w / 2 for K's diagonal w, and a residual is at most ρ·w, the error is at most 2ρ·h. One
    rough solve finds such an h: the time that a random walk takes to reach a known node. The
    residual's own rounding counts in ρ. Sizes are measured in the user's coordinates.
    """

    solves = 2.0

    def __init__(self, L: Operator, known: Array, defined: Array, tau: float, columns: int) -> None:
        """The masks are on the host, with one column or with one for each of the signal's."""
        self._L, self.matrix, self._tau, self._masks = L, L.matrix, tau, (known, defined)
        self.engine = engine = L.matrix.engine(1)
        self._unit = L.matrix.largest_entry or 1.0
        self._known, self._defined = (self._enter(mask) for mask in (known, defined))
        self._free = self._defined if tau else self._defined * (1 - self._known)
        self._pull = self._known / (tau * self._unit) if tau else None
        diagonal = self._enter(L.matrix.diagonal[:, None]) / self._unit
        diagonal = diagonal + self._pull if tau else diagonal
        self.reciprocal = self._free / engine.xp.where(self._free * diagonal > 0, diagonal, 1.0)
        ones = engine.xp.ones((L.matrix.rows, 1))
        self._level = level = self._enter(L.coordinates.into(ones, np.float64))
        self._gauge = self.reciprocal / level
        self._diagonal = diagonal
        self._time: Array = None
        self.choice: Choice | None = None
        self._roundoff = EPS / 2 * (terms_in_a_row(L.matrix) + 4)
        if known.shape[1] == 1 and Factors(L.matrix).possible:
            self._choose(self.engine.leave(self._free)[:, 0] > 0, min(columns, 32))

    def _choose(self, free: Array, columns: int) -> None:
        """Factors are of the graph among the free nodes, which may be far simpler."""
        matrix, (indptr, indices, data) = self.matrix, self.matrix.off
        kept = np.repeat(free, np.diff(indptr)) & free[indices]
        off = Csr(np.append(0, np.cumsum(kept))[indptr], indices[kept], data[kept])
        inner, facts = matrix.backend.matrix(matrix.diagonal, off), self._L.facts

        def ground() -> Ground:
            if not facts.attracts:
                diagonal = self.engine.leave(self._diagonal)[:, 0]
                return Ground(self._unit, np.where(free, diagonal, 1.0), None, False)
            null = self._enter(
                (level := abs(facts.null_vector) / abs(facts.null_vector).max())[:, None]
            )
            ties = self._pull * null if self._tau else -self._product(null * (1 - self._free))
            return Ground(
                self._unit, np.where(free, self.engine.leave(ties)[:, 0], level), level, True
            )

        factors, share = Factors(inner), self._masks[0].mean() / (1 + self._tau * self._unit)
        self.choice = Choice(inner, factors, ground, self.engine)
        with suppress(Breakdown):
            self.choice.reconsider(factors.diagonal_steps(share * self._unit), columns, 2)

    def interpolate(self, x: Array, tol: float) -> Array:
        engine, xp = self.engine, self.engine.xp
        sizes = self._largest(x)
        sizes = xp.asarray(np.where(sizes > 0, sizes, 1))
        given, x = x, self._enter(x / sizes) * self._level
        right = self._right(x)
        try:
            y = None if self._direct else self._iterated(x, right, tol)
        except ConvergenceError:
            if self._masks[0].shape[1] > 1 and Factors(self.matrix).possible:
                alone = (self._alone(k).interpolate(given[:, [k]], tol) for k in range(x.shape[1]))
                return np.hstack([*alone])
            with suppress(Breakdown):
                if self.choice:
                    self.choice.insist()
            if not self._direct:
                raise
        if factor := self._direct:
            y = self._eliminated(factor, x, right, tol)
        y = self._L.coordinates.out_of(engine.leave(xp.where(self._defined > 0, y, np.nan)) * sizes)
        return y if self._tau else y + given

    def _alone(self, column: int) -> "Harmonic":
        known, defined = (mask[:, [column]] for mask in self._masks)
        return Harmonic(self._L, known, defined, self._tau, 1)

    @property
    def _preconditioner(self) -> Preconditioner:
        return self.choice.current if self.choice else DIAGONAL

    @property
    def _direct(self) -> Factor | None:
        return self._preconditioner.factor if self._preconditioner.is_direct else None

    def _eliminated(self, factor: Factor, x: Array, right: Array, tol: float) -> Array:
        """Rounding is in proportion to the result for the magnitudes, in which nothing cancels."""
        both = np.hstack([right, self._right(abs(x).max(axis=1, keepdims=True))])
        factor.solve(both, both)
        blur = 8 * math.sqrt(len(x)) * EPS * float((both[:, -1:] / self._level).max())
        if not blur <= tol:
            raise too_weak(2 * blur)
        return np.ascontiguousarray(both[:, :-1])

    def _right(self, x: Array) -> Array:
        return self._pull * x if self._tau else -self._free * self._product(x)

    def _iterated(self, x: Array, right: Array, tol: float) -> Array:
        if self._time is None:
            self._prove()
        y = self._solve(right, np.maximum(tol / 2 / self._time, 4 * self._rounding))
        blur = self._time * self._rounding * (4 + self._largest(y / self._level))
        if (blur > tol / 2).any() and not self._refine(x, y, tol):
            raise too_weak(4 * blur.max())
        return y

    def _prove(self) -> None:
        if _is_stranded(self._L, *self._masks):
            raise too_weak()
        # No entry off the diagonal is positive, so |K| is twice the diagonal less K.
        magnitudes = 2 * self._diagonal * self._level - self._product(self._level)
        self._rounding = self._roundoff * self._largest(magnitudes * self._gauge)
        times = self._solve(self._free * self._diagonal * self._level, 0.4)
        time = np.maximum(2 * self._largest(times / self._level), 1)
        if not (self._rounding * time <= 0.2).all():
            raise too_weak()
        self._time = time

    def _refine(self, x: Array, y: Array, tol: float) -> bool:
        """Correct y in place from residuals that do not cancel. False if `tol` is out of reach."""
        form, allowed = Differences(self.matrix, self._L.facts), tol / 4 / self._time
        for _ in range(MOST_REFINEMENTS):
            whole = from_gpu(self.engine.leave(y if self._tau else x + y))
            product, terms = (
                self._enter(np.stack(parts, axis=1)) for parts in zip(*map(form.product, whole.T))
            )
            pull = self._pull * (x - y) if self._tau else 0 * y
            residual, noise = self._free * (pull - product), self._free * (abs(pull) + terms)
            noise *= self._roundoff
            correction, doubt = self._correction(residual, allowed)
            y += correction
            if (doubt <= tol / 2).all():
                # The noise is least just where the ties are weak, so its effect is solved for.
                effect, doubt = self._correction(noise, allowed / 2)
                return bool((self._largest(effect / self._level) + doubt + EPS <= tol / 2).all())
        return False

    def _correction(self, right: Array, allowed: Array) -> tuple[Array, Array]:
        """K⁻¹ of a small block, as closely as is allowed or possible, and a bound on its error."""
        rounding = self._rounding * self._time * self._largest(right * self._gauge)
        allowed = np.maximum(allowed, rounding)
        y = self._solve(right, allowed)
        return y, self._time * (allowed + self._rounding * self._largest(y / self._level))

    def _solve(self, right: Array, allowed: Any) -> Array:
        """Until each residual, over K's diagonal, is within what its column is allowed."""

        def excess(residual: Array) -> float:
            return float((self._largest(residual * self._gauge) / allowed).max())

        y, residual, best = self.engine.xp.zeros_like(right), right, math.inf
        image = self.engine.empty(right.shape, np.float64)
        # The recurrence's residual drifts from the true one, so restart from that until it agrees.
        while not (now := excess(residual)) <= 1:
            if not now < best / 2:
                raise too_weak()
            try:
                y += conjugate_gradients(
                    self, self._preconditioner, residual, lambda state: excess(state.residual) / 0.3
                )
            except Superseded:
                continue
            except Breakdown:
                raise too_weak() from None
            self.apply(y, image)
            residual, best = right - image, now
        return y

    def _product(self, block: Array) -> Array:
        out = self.engine.empty(block.shape, np.float64)
        self.engine.step(Step(out, block, a=1 / self._unit))
        return out

    def apply(self, block: Array, out: Array) -> None:
        self.engine.step(Step(out, block, a=1 / self._unit))
        if self._tau:
            self.engine.combine(out, block, 1.0, rows=self._pull)
        else:
            self.engine.combine(out, out, 1.0, 0.0, self._free)

    def confine(self, block: Array) -> None:
        """K is not singular."""

    def _enter(self, block: Array) -> Array:
        xp = self.engine.xp
        return self.engine.enter(xp.ascontiguousarray(xp.asarray(block, np.float64)), np.float64)

    def _largest(self, block: Array) -> Array:
        """The largest magnitude in each column, on the host."""
        return self._L.comm.max(from_gpu(self._L.backend.column_peaks(block)))


def _is_stranded(L: Operator, known: Array, defined: Array) -> bool:
    """Whether some nodes reach known ones only by lost edges. Iterating is slow to show it."""
    matrix = L.matrix
    if L.comm.is_distributed or not L.facts.attracts or not matrix.longest_row:
        return False
    if float(matrix.off.data.max()) < -LOST * matrix.largest_entry:
        return False
    null = from_gpu(abs(L.facts.null_vector) / abs(L.facts.null_vector).max())
    W = as_scipy(matrix.off) @ sp.diags_array(-null / matrix.largest_entry)
    towards = (sp.diags_array(1 / np.maximum(W.sum(axis=1), 1e-300)) @ W > LOST).T
    hops = (dijkstra(towards, indices=np.flatnonzero(given), min_only=True) for given in known.T)
    return any(np.isinf(found[reached]).any() for found, reached in zip(hops, defined.T))


def too_weak(reachable: float = math.inf, tau: float = 0.0) -> ConvergenceError:
    way = "Remove the weakest edges, which leaves such nodes as NaN"
    way = f"{way}, or use a smaller tau" if tau else way
    way = f"Ask for tol={reachable:.1e}" if reachable < 0.1 else way
    return ConvergenceError(
        "the interpolation's error cannot be proved under tol: some nodes are tied to the known "
        f"ones too weakly for float64. {way}"
    )
