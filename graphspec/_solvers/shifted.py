"""Solving (M + σI) y = b off a known null space, to a stated error."""

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import chdtri

from .._backend import (
    Array,
    Engine,
    Floats,
    Matrix,
    Step,
    from_gpu,
    largest_magnitude,
    terms_in_a_row,
)
from .._errors import ConvergenceError
from .cg import OVERSTATEMENT, State, Superseded, conjugate_gradients
from .costs import Costs
from .differences import EPS, Differences, exact_row_sums, loses_weak_edges
from .factors import Breakdown, Factors, Ground
from .facts import Facts
from .lanczos import FAILURE_PROBABILITY
from .null_space import NullSpace, Projector
from .preconditioner import Choice, Preconditioner

T = TypeVar("T")
PROBES, MOST_REFINEMENTS = 4, 12
NEGLIGIBLE_SHIFT = 1e-9  # of the entries: below this, the system is treated as nearly singular
_SEED = 0x1F83D9AB


class Goal(NamedTuple):
    """Each column's error may be `absolute` plus `relative` times its norm."""

    absolute: Floats | float = 0.0
    relative: float = 0.0
    margin: float = 1.0  # the iteration goes so much further, for what will amplify its error


class Gap(NamedTuple):
    """Around the least eigenvalue off the null space."""

    floor: float
    estimate: float


UNKNOWN_GAP = Gap(0.0, 0.0)


class Solvers:
    """What the solvers for every shift of one matrix share."""

    def __init__(self, matrix: Matrix, facts: Facts, columns: int) -> None:
        """Methods are chosen for blocks of about so many columns."""
        self.matrix, self.facts, self.factors = matrix, facts, Factors(matrix)
        self.costs, self.insists = Costs.of(matrix, columns), False
        self._job = 1, 40  # the columns and steps for which the engine is chosen

    def cost(self, least: float, solves: float, count: int = 1) -> float:
        """A guess, for so many shifts of at least this size, each with so many solves."""
        return min(self._options(least, solves, count)) + 20 * self.costs.entries

    def _options(self, least: float, solves: float, count: int) -> tuple[float, float, float]:
        """With the diagonal, an approximate factor and an exact one."""
        costs, factors, sparsified, exact = self.costs, self.factors, math.inf, math.inf
        if factors.possible and self.facts.attracts:
            sparsifying = self.matrix.policy.sparsifying * costs.entries
            sparsified = costs.start + count * (sparsifying + solves * costs.sparsified_solve())
        if factors.is_promising:
            entries, work = costs.flat_factor()
            each = costs.factorisation(entries, work) + solves * costs.substitution(entries)
            exact = costs.ordering() + count * each
        steps = count * solves * factors.diagonal_steps(least)
        return steps * costs.diagonal_step(), sparsified, exact

    def at(self, shift: float, least: float, solves: float) -> "Solver":
        """`least` is at most each eigenvalue of the shifted matrix, and 0 if none is known."""
        steps, options = self.factors.diagonal_steps(least), self._options(least, solves, 1)
        steps *= 1 if least else 1 + PROBES / solves  # with no factor, a probe is a whole solve
        if min(options) < options[2] / 2:  # products will do the work, so an order may pay
            self._job = self.costs.columns, int(steps * solves) + 1
        return Solver(self, shift, least, solves, steps)

    def insist(self) -> bool:
        """Give every later solver an exact factor, if one fits."""
        self.insists = self.factors.plan(math.inf, math.inf)
        return self.insists

    @property
    def engine(self) -> Engine:
        """Blocks and factors are in its node order, so threads that race must get the same one."""
        chosen = vars(self).get("_engine") or self.matrix.engine(*self._job)
        engine: Engine = vars(self).setdefault("_engine", chosen)
        return engine

    @functools.cached_property
    def null(self) -> NullSpace:
        return NullSpace(self.matrix, self.facts.null_vector)

    @functools.cached_property
    def projector(self) -> Projector:
        return Projector(self.null, self.engine)

    @functools.cached_property
    def differences(self) -> Differences:
        return Differences(self.matrix, self.facts, self.matrix.backend)

    def ground(self, shift: float, unit: float) -> Ground:
        matrix, null, diagonal = self.matrix, self.facts.null_vector, self.matrix.diagonal / unit
        extra = np.full(matrix.n, shift / unit)
        if null is None and not (matrix.off.data > 0).any():
            sums = exact_row_sums(matrix.backend, matrix.diagonal, matrix.off) / unit + extra
            if sums.min() >= 0:
                return Ground(unit, sums, np.ones(matrix.n), True)
        if null is not None and abs(shift) / unit < 1e-280:
            # Holding one node of each component only adds a null vector to the result.
            held = self.null.heaviest(diagonal)
            extra[held] = np.where(diagonal[held] > 0, diagonal[held], 1)
        if null is None or not null.all():
            return Ground(unit, diagonal + extra, None, False)
        level = null / np.abs(null).max()
        return Ground(unit, extra * level, level, self.facts.attracts and shift >= 0)


class Solver:
    """For K = (M + σI) / `unit`, on the shared engine's float64 blocks."""

    def __init__(
        self, shared: Solvers, shift: float, least: float, solves: float, steps: float
    ) -> None:
        self._shared, self._shift, self.solves = shared, shift, solves
        self.matrix, self.engine = shared.matrix, shared.engine
        self.unit = unit = max(self.matrix.largest_entry, abs(shift)) or 1.0
        self._least, self._gap, self._is_close = least / unit, UNKNOWN_GAP, False
        self._loses_weak_edges = loses_weak_edges(self.matrix, shared.facts)
        self.choice = choice = Choice(
            self.matrix, shared.factors, lambda: shared.ground(shift, unit), self.engine
        )
        if shared.insists:
            self._insist()
        else:
            self._guarded(lambda _: choice.reconsider(steps, shared.costs.columns, solves))

    def solve(self, right: Array, goal: Goal) -> Array:
        """A new block. `right` has no part in the null space, and norms that are not extreme."""
        return self._guarded(lambda preconditioner: self._solve(preconditioner, right, goal))

    def gap(self, closely: bool = False) -> Gap:
        """For K. It raises if K is not positive definite."""
        gap = self._gap
        if closely > self._is_close or not gap.estimate:
            gap = self._guarded(lambda preconditioner: self._probe(preconditioner, closely))
            self._gap, self._is_close = gap, closely
        return gap

    def rounding_force(self, y: Array) -> Array:
        """About what the rounding of K's diagonal adds to K y."""
        force: Array = EPS * self._diagonal * y
        return force

    def _guarded(self, attempt: Callable[[Preconditioner], T]) -> T:
        """Each attempt keeps one preconditioner throughout, whatever other threads do."""
        while True:
            preconditioner = self.choice.current
            try:
                return attempt(preconditioner)
            except Superseded:
                continue
            except Breakdown:
                if preconditioner.is_exact:
                    raise _unsolvable(self._shared, self._shift) from None
            self._insist()

    def _insist(self) -> None:
        with suppress(Breakdown):
            if self.choice.insist():
                self._gap = UNKNOWN_GAP  # an exact factor finds it more surely
                return
        raise _unsolvable(self._shared, self._shift)

    def _known_gap(self, preconditioner: Preconditioner) -> Gap:
        gap = self._gap
        if not gap.estimate:
            gap = self._gap = self._probe(preconditioner, False)
        return gap

    def _solve(self, preconditioner: Preconditioner, right: Array, goal: Goal) -> Array:
        certain = preconditioner.is_direct and self._shared.facts.is_laplacian
        needs_gap = self._least < NEGLIGIBLE_SHIFT and (goal.relative or not self._least)
        gap = self._known_gap(preconditioner) if needs_gap and not certain else self._gap
        y = self._once(preconditioner, gap, right, goal)
        if preconditioner.is_direct and not self._loses_weak_edges:
            return y
        allowed = goal.absolute + goal.relative * self._norms(y) if goal.relative else goal.absolute
        rounding = self._rounding(preconditioner, gap, right, y) + self._doubt(gap, y)
        if (rounding <= allowed / 2).all():
            return y
        gap = self._known_gap(preconditioner)
        if goal.relative:
            allowed = allowed + 4 * EPS * self._norms(right) / gap.estimate
        if not np.all(self._doubt(gap, y) <= allowed):
            raise ConvergenceError(
                "the graph is so nearly balanced that the rounding of its degrees in float64 would "
                "show in the result. Remove the weakest edges, or use a larger tol, a larger shift "
                "or a gentler response"
            )
        before = np.inf
        for _ in range(MOST_REFINEMENTS):
            residual = self._residual(right, y)
            correction = self._once(preconditioner, gap, residual, Goal(allowed / 4, 0.01))
            y += correction
            excess = (self._norms(correction) / np.maximum(allowed, 1e-300)).max()
            if excess <= 0.5:
                return y
            if not excess < before / 2:
                break
            before = excess
        raise Breakdown

    def _doubt(self, gap: Gap, y: Array) -> Floats | float:
        """How far each column may be from the graph's own solution, if it is the stored matrix's.

        Refinement cannot lessen this.
        """
        if not self._loses_weak_edges:
            return 0.0
        return self._norms(self.rounding_force(y)) / max(self._least, gap.estimate)

    def _once(self, preconditioner: Preconditioner, gap: Gap, right: Array, goal: Goal) -> Array:
        """To within half the goal, but for rounding."""
        project, floor = self._shared.projector.remove, max(self._least, gap.floor)

        def excess(state: State) -> float:
            allowed = goal.absolute
            if goal.relative:
                rest = state.solution  # a factor's steps have no part in the null space
                if state.energy is None:
                    project(rest := rest.copy())
                allowed = allowed + goal.relative * self._norms(rest)
            error = self._norms(state.residual) / floor
            if state.energy is not None:
                error = np.minimum(error, np.sqrt(from_gpu(state.energy)) / math.sqrt(floor))
            with np.errstate(all="ignore"):
                return float(np.where(error == 0, 0, 2 * goal.margin * error / allowed).max())

        if preconditioner.factor and preconditioner.is_exact:
            preconditioner.factor.solve(right, y := self.engine.empty(right.shape, float))
        else:
            # A column that still lies mostly in the null space is the mere rounding of one.
            project(rest := right.copy())
            real = self.engine.xp.asarray(1.0 * (self._norms(rest) > self._norms(right) / 2))
            self.engine.combine(rest, rest, real, 0.0)
            y = conjugate_gradients(self, preconditioner, rest, excess)
        project(y)
        return y

    def _rounding(self, preconditioner: Preconditioner, gap: Gap, right: Array, y: Array) -> Floats:
        """A bound on what rounding has done to each column."""
        least = max(self._least, gap.floor, gap.estimate / 4)
        if preconditioner.is_exact:
            return self._blur * self._norms(right) / least
        return self._roundoff * self._norms(y, self._diagonal**2) / least

    @functools.cached_property
    def _blur(self) -> float:
        """The relative error of an exact factor whose sums can cancel, measured on noise."""
        exact, noise = self.choice.current, self._noise(1)  # once exact, it stays so
        y = self._once(exact, UNKNOWN_GAP, noise, Goal())
        correction = self._once(exact, UNKNOWN_GAP, self._residual(noise, y), Goal())
        return 30 * float(self._norms(correction)[0] / max(self._norms(y)[0], 1e-300) + EPS)

    def _residual(self, right: Array, y: Array) -> Array:
        engine, form = self.engine, self._shared.differences
        columns = [form.product(column)[0] for column in engine.leave(y).T]
        residual = engine.enter(engine.xp.stack(columns, axis=1), float) * (-form.unit / self.unit)
        residual += right - self._shift / self.unit * y
        self._shared.projector.remove(residual)
        return residual

    def _probe(self, preconditioner: Preconditioner, closely: bool) -> Gap:
        """By inverse iteration from noise, in which the lowest eigenvector has a known share."""
        if self._shared.null.size == self.matrix.n:
            return Gap(1.0, 1.0)
        is_exact, engine, x = preconditioner.is_exact, self.engine, self._noise(PROBES)
        share, size = math.sqrt(chdtri(PROBES, 1 - FAILURE_PROBABILITY)), self._size(x)
        factor = preconditioner.factor if is_exact or not closely else None
        passes, logs, allowed = (
            4 if factor else 1 + 2 * closely,
            math.log(size / share),
            share / size,
        )

        def excess(state: State) -> float:
            if self._roundoff * self._size(state.solution, self._diagonal**2) > 1:
                raise Breakdown
            return 2 * passes * self._size(state.residual) / allowed

        y = x
        for _ in range(passes):
            engine.combine(x, y, 1 / size, 0.0)
            if factor:
                factor.solve(x, y := engine.empty(x.shape, float))
            else:
                y = conjugate_gradients(self, preconditioner, x, excess)
            self._shared.projector.remove(y)
            peak = self.matrix.comm.largest(
                np.array([largest_magnitude(self.matrix.backend, y) if len(y) else 0])
            )
            if not 0 < peak < math.inf:
                raise Breakdown
            engine.combine(y, y, 1 / peak, 0.0)
            size = self._size(y)
            logs += math.log(size) + math.log(peak)
        energy = float(engine.dot(x, y).sum()) / peak
        trusted = (
            is_exact and self.choice.ground.level is not None and self._shared.facts.is_laplacian
        )
        if not (trusted or self._roundoff * self._size(y, self._diagonal) ** 2 < 0.1 * energy):
            raise Breakdown
        floor = math.exp(-logs / passes) / (1 if factor else 2 ** (1 / passes))
        floor /= OVERSTATEMENT if factor and not is_exact else 1
        return Gap(floor, max(floor, energy / size**2))

    def _noise(self, columns: int) -> Array:
        noise = self.matrix.random_block(np.random.default_rng(_SEED).standard_normal, columns)
        self._shared.projector.remove(block := self.engine.enter(noise, float))
        return block

    def _norms(self, block: Array, weights: Array = None) -> Floats:
        norms: Floats = np.sqrt(from_gpu(self.engine.dot(block, block, weights)))
        return norms

    def _size(self, block: Array, weights: Array = None) -> float:
        return math.hypot(*self._norms(block, weights))

    @property
    def _roundoff(self) -> float:
        """Of a product, for each unit of the diagonal."""
        return EPS * math.sqrt(terms_in_a_row(self.matrix) + 4)

    @functools.cached_property
    def _diagonal(self) -> Array:
        return self.engine.enter((self.matrix.diagonal[:, None] + self._shift) / self.unit, float)

    @functools.cached_property
    def reciprocal(self) -> Array:
        if self.matrix.comm.largest(-self._diagonal) > 0:
            raise Breakdown
        return 1 / self.engine.xp.where(self._diagonal > 1e-300, self._diagonal, 1.0)

    def apply(self, block: Array, out: Array) -> None:
        self.engine.step(Step(out, block, a=1 / self.unit, b=self._shift / self.unit))

    def confine(self, block: Array) -> None:
        if self._shift < NEGLIGIBLE_SHIFT * self.unit:
            self._shared.projector.remove(block)


def _unsolvable(shared: Solvers, shift: float) -> Exception:
    if not (shared.facts.is_laplacian or (shared.facts.is_positive and shift >= 0)):
        return Singular(
            f"the operator{f' plus {shift:g}·I' * bool(shift)} is not positive definite, or too "
            "nearly singular for float64, and its null space is not known. Use a larger shift, or "
            "build a graph's Laplacian with gs.laplacian, which knows its null space"
        )
    return ConvergenceError(
        "parts of the graph are tied together too weakly for float64, and "
        + ("no exact factor fits" if shared.factors.possible else "only one process on the CPU can "
        "make an exact factor")
        + ". Remove the weakest edges, or use a larger shift or a gentler response"
    )  # fmt: skip


class Singular(ValueError):
    """A system has no solution that float64 can find."""
