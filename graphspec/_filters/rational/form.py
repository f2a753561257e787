"""Applying a rational design: the Chebyshev recurrences, with a solve in the place of a product."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._backend import Array, Floats, Step, WrappedEngine, from_gpu
from ..._operators.core import Operator
from ..._planning import Plan
from ..._progress import Progress
from ..._solvers import recurrences
from ..._solvers.differences import EPS
from ..._solvers.goals import Goal
from ..._solvers.solver import Methods, Solver, job_for
from ..._solvers.systems import Domain, System
from ..certificate import proven
from ..form import Form
from ..slack import HUGE
from .design import FIT_SHARE, Design, Part
from .fitting import PLAIN

COLUMNS_AT_ONCE = 32
NUMBERS_AT_ONCE = 1 << 22  # a small graph takes more columns
MOST_MARGIN = 1e12  # an iteration that goes further gains nothing over rounding

Tick = Callable[[], None]  # is called after each solve


class Resolvents(Form):
    """The table holds each band's value on the null space, and then each part's coefficients.

    `made` holds solvers that it may take over, by shift. New ones choose among `methods`. Errors
    may have been `measured`, in the place of a proof.
    """

    method = "rational"

    def __init__(
        self,
        L: Operator,
        domain: Domain,
        design: Design,
        made: dict[float, Solver],
        methods: Methods,
        measured: Floats | None = None,
    ) -> None:
        self.L = L
        self._domain = domain
        self.design = design
        self.methods = methods
        self.measured = measured
        self.table = _table(design)
        self.solves = sum(part.solves for part in design.parts)

        systems = [(part, shift) for part in design.parts for shift in _shifts(part)]
        self.shifts = np.unique([shift - part.base for part, shift in systems])
        self.solvers = {shift: made[shift] for shift in self.shifts.tolist() if shift in made}
        for part, shift in systems:
            if self._has_room():
                self._solver(part, shift)

        self.certificate = proven(L, self._errors(), _ceilings(design))
        if measured is not None:
            self.certificate = self.certificate._replace(errors=measured)

    def _errors(self) -> Floats:
        """An iteration may use all that the fit has left. A direct factor only rounds."""
        design = self.design
        errors = np.full(len(self.table), design.tol)
        if all(solver.preconditioner.is_direct for solver in self.solvers.values()):
            for part in design.parts:
                if not part.power:
                    rounding = 8 * EPS * math.sqrt(self.L.matrix.n) * part.solves
                    fitted = FIT_SHARE * design.tol * part.fraction.errors
                    errors[part.bands] = np.minimum(design.tol, fitted + rounding)
        return errors

    def summary(self) -> str:
        solves = "1 solve" if self.solves == 1 else f"{self.solves} solves"
        return solves if len(self.shifts) <= 1 else f"{solves} at {len(self.shifts)} shifts"

    def parts(self) -> tuple[Plan, ...]:
        """The solvers' plans as they are now, with one for all the shifts that share a method."""
        plans: dict[str, list[Plan]] = {}
        for _, solver in sorted(self.solvers.items()):
            plans.setdefault(solver.plan.method, []).append(solver.plan)
        if len(plans) == 1:
            return tuple(alike[0] for alike in plans.values())
        return tuple(
            dataclasses.replace(alike[0], detail=f"at {len(alike)} of the shifts")
            for alike in plans.values()
        )

    def values(self, lam: Floats) -> Array:
        """Where there is no eigenvalue, a band takes the nearest value."""
        values = np.zeros((len(self.table), len(lam)), self.table.dtype)
        for part in self.design.parts:
            mu = lam - part.base
            if part.fraction.solves:
                mu = mu.clip(part.low, part.high)
            elif part.whole < 0:
                mu = mu.clip(part.low)
            if part.whole < 0 and not part.low:
                with self.L.backend.active():
                    solver = self._solver(part, 0.0)
                    mu = mu.clip(solver.system.unit * solver.gap(closely=True).floor)
            with np.errstate(all="ignore"):
                values[part.bands] = part.fraction(mu) * (mu / part.norm) ** part.whole
        if self.L.facts.null_vector is not None:
            values[:, lam == 0] = self.design.at_null[:, None]
        return values

    def fingerprint(self) -> Array:
        """Values of the bands that would differ if the responses did."""
        parts = self.design.parts
        rows = [part.fraction(np.append(part.high, part.fraction.shifts)) for part in parts]
        return np.concatenate([self.design.at_null, *(row.ravel() for row in rows)])[None]

    # Solvers.

    def _has_room(self) -> bool:
        """Whether another factor may be kept. One that may not is made again in each call."""
        factors = [solver.preconditioner.factor for solver in list(self.solvers.values())]
        entries = sum(factor.entries for factor in factors if factor)
        return not entries or entries <= self._domain.on_host.orders.largest.entries

    def _solver(self, part: Part, shift: float) -> Solver:
        """For μ + shift."""
        solver = self.solvers.get(shift - part.base)
        if not solver:
            system = System(self._domain, shift - part.base, part.low + shift)
            count = len(part.fraction.shifts) if shift else 1
            solves = part.fraction.solves / count if shift else -part.whole
            job = job_for(system, solves * self._domain.calls, count)
            solver = Solver(job, self.methods)
            if self._has_room():
                self.solvers[shift - part.base] = solver
        return solver

    # Applying it.

    def apply(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        signals = columns if backward else columns[None]
        if solver := self._direct_solver():
            y = self._substitute(solver, float(table[0, 0]), signals[0])
            return y if backward else y[None]
        width = max(COLUMNS_AT_ONCE, NUMBERS_AT_ONCE // self.L.matrix.n)
        starts = range(0, signals.shape[2], width)
        total, done = self.solves * len(starts), 0
        with Progress("filtering") as bar:

            def tick() -> None:
                nonlocal done
                done += 1
                bar.show(done / total, f"solve {done:,} of {total:,}")

            pieces = [
                self._on_few(table, signals[..., start : start + width], backward, tick)
                for start in starts
            ]
        y = pieces[0] if len(pieces) == 1 else self.L.backend.xp.concatenate(pieces, axis=2)
        return y[0] if backward else y

    # For derivatives. Blocks are in the caller's order.

    @property
    def is_exact(self) -> bool:
        """Whether no band needed a fit."""
        return not any(part.fraction.errors.any() for part in self.design.parts)

    def off_null(self, x: Array) -> Array:
        return self._domain.engine.leave(self._entered(x))

    def inverse(self, part: Part, shift: float, gain: float) -> Callable[[Array], Array]:
        """gain / (μ + shift), off the null space."""

        def times(x: Array) -> Array:
            solver, size = self._solver(part, shift), float(abs(x).max()) or 1.0
            y = solver.solve(self._entered(x / size), Goal(0.0, self.design.tol))
            return self.off_null(self._domain.engine.leave(y)) * (size * gain / solver.system.unit)

        return times

    def _entered(self, x: Array) -> Array:
        engine = self._domain.engine
        block = engine.enter(x, float, out=engine.empty(x.shape, float))
        for _ in range(2):
            self._domain.projector.remove(block)
        return block

    def _direct_solver(self) -> Solver | None:
        """If the one band is c / (λ + σ), on the null space too, and a substitution gives that.

        Nothing cancels in such a factor. So it passes the null space to rounding, with no
        projection, and it squares nothing, so the signal needs no scaling.
        """
        if not (self.solves == len(self.table) == 1 and self.table[0, 0]):
            return None
        (part,) = self.design.parts
        solver = self._solver(part, *_shifts(part))
        fraction, system = part.fraction, solver.system
        is_one_pole = part.power == -1 or (
            fraction.intervals == [PLAIN] and fraction.coefficients.tolist() == [[[0, 1]]]
        )
        is_plain = solver.preconditioner.is_direct and self.L.facts.is_laplacian
        is_shifted = not system.is_negligible(system.shift / system.unit)
        return solver if is_one_pole and is_plain and is_shifted else None

    def _substitute(self, solver: Solver, at_null: float, x: Array) -> Array:
        system, engine = solver.system, self._domain.engine
        y = engine.empty(x.shape, float)
        factor: Any = solver.preconditioner.factor
        factor.solve(
            engine.enter(engine.xp.ascontiguousarray(x), float),
            y,
            at_null * (system.shift / system.unit),
        )
        return engine.leave(y)

    def _on_few(self, table: Floats, signals: Array, backward: bool, tick: Tick) -> Array:
        """From a stack of one block to one for each band, or backward from those to one."""
        engine, projector, backend = self._domain.engine, self._domain.projector, self.L.backend
        x = engine.empty(signals.shape, float)
        for signal, block in zip(signals, x):
            engine.enter(signal, float, out=block)
        # Each column is brought near to 1, since the solvers square it.
        peaks = self.L.comm.max(from_gpu(backend.column_peaks(x.reshape(-1, x.shape[2]))))
        sizes = backend.xp.asarray(np.ldexp(1.0, np.frexp(peaks)[1].clip(-1000)))
        x /= sizes

        out = engine.empty((1 if backward else len(table), *x.shape[1:]), float)
        out[...] = 0
        for band, weight in enumerate(table[:, 0].tolist()):
            if weight:
                source, target = (x[band], out[0]) if backward else (x[0], out[band])
                projector.move(source, target, weight)
        for block in [*x, *x]:  # twice, since a factor magnifies what a large mean leaves behind
            projector.remove(block)

        for part, rows in zip(self.design.parts, _coefficients(self.design, table)):
            bands = np.flatnonzero(rows.any(axis=(1, 2))).tolist()
            if not bands:
                continue
            sources = x[backend.xp.asarray(bands, int)] if backward and len(bands) < len(x) else x
            targets = [out[0]] if backward else [out[band] for band in bands]
            self._add_fraction(part, rows[bands], self._whole(part, sources, tick), targets, tick)

        for block in out:
            block[...] = engine.leave(block)
        out *= sizes
        return out

    def _whole(self, part: Part, x: Array, tick: Tick) -> Array:
        """The part's whole power of each block."""
        engine = self._domain.engine
        for count in range(1, abs(part.whole) + 1):
            before, x = x, engine.empty(x.shape, float)
            for source, target in zip(before, x):
                if part.whole > 0:
                    engine.step(Step(target, source, a=1 / part.norm, b=-part.base / part.norm))
                else:
                    solver = self._solver(part, 0.0)
                    y = solver.solve(source, self._goal_of_solve(part, count))
                    engine.combine(target, y, part.norm / solver.system.unit, 0.0)
                    tick()
        return x

    def _goal_of_solve(self, part: Part, count: int) -> Goal:
        """For one of a whole power's solves, counted from 1."""
        share = (1 - FIT_SHARE) / part.solves if part.solves > 1 else 1
        # The power that follows can magnify this error more than it does the result.
        later = -part.power - count
        margin = 1.0
        if later:
            margin = min(part.high / part.low, MOST_MARGIN ** (1 / max(later, 1))) ** later
        return Goal(0.0, share * self.design.tol, margin)

    def _add_fraction(
        self, part: Part, rows: Floats, x: Array, targets: list[Array], tick: Tick
    ) -> None:
        """Add the fraction of one block to each band's target, or of each band's to one target."""
        engine, fraction = self._domain.engine, part.fraction
        if rows.shape[2] == 1:
            for band, weight in enumerate(rows[:, 0, 0].tolist()):
                engine.combine(targets[band % len(targets)], x[band % len(x)], weight)
            return
        norms = np.sqrt(sum(from_gpu(engine.dot(block, block)) for block in x))
        relative = 0.0
        if part.power < part.whole:  # fractions of one sign, so that relative errors stay relative
            relative = (1 - FIT_SHARE) * self.design.tol / part.solves
        for j, (shift, interval) in enumerate(zip(fraction.shifts.tolist(), fraction.intervals)):
            c = rows[:, j]
            goal = Goal(_step_error(part, j, c, len(targets) > 1) * norms, relative)
            inverse = _Resolvent(self._solver(part, shift), shift, goal, tick)
            if len(x) > 1:
                results = [recurrences.synthesise(inverse, interval, c, x, float)]
            elif len(c) > 1:
                results = recurrences.analyse(inverse, interval, c, x[0], float)
            else:
                results = [recurrences.clenshaw(inverse, interval, c[0], x[0], float)]
            for target, result in zip(targets, results):
                engine.combine(target, result, 1.0)


def _shifts(part: Part) -> list[float]:
    """Those that are added to μ, in the systems that it solves."""
    of_fraction = part.fraction.shifts.tolist() if part.fraction.solves else []
    return [0.0, *of_fraction] if part.whole < 0 else of_fraction


def _table(design: Design) -> Array:
    columns = [design.at_null[:, None]]
    for part in design.parts:
        rows = part.fraction.coefficients.reshape(len(part.bands), -1)
        columns.append(np.zeros((len(design.at_null), rows.shape[1]), rows.dtype))
        columns[-1][part.bands] = rows
    return np.hstack(columns)


def _coefficients(design: Design, table: Floats) -> list[Floats]:
    """Each part's share of a table, with shape (rows, shifts, degree + 1)."""
    shapes = [part.fraction.coefficients.shape[1:] for part in design.parts]
    cuts = np.cumsum([1, *map(math.prod, shapes)])[:-1]
    pieces = np.split(table, cuts, axis=1)[1:]
    return [piece.reshape(-1, *shape) for piece, shape in zip(pieces, shapes)]


def _ceilings(design: Design) -> Floats:
    """From the responses' own sizes, and not from the fit, which is what they are to check."""
    ceilings: Floats = np.abs(design.at_null)
    for part in design.parts:
        size: Array = np.inf  # unless a bound on μ is at hand
        if not part.power:  # its scale is where the spectrum is known to reach
            size = HUGE * design.scales[part.bands]
            if part.low > 0:  # and under the lowest eigenvalue that is known, it may still rise
                size = np.maximum(size, 2 * abs(part.fraction(np.array([part.low]))[:, 0]))
        elif part.power < 0 and part.low > 0:
            with np.errstate(over="ignore"):
                size = np.float64(part.low) ** part.power
        ceilings[part.bands] = np.maximum(ceilings[part.bands], size)
    return ceilings


def _step_error(part: Part, j: int, c: Floats, is_analysis: bool) -> float:
    """What each step of the j-th shift's recurrence may be off by, for a signal of length 1."""
    fraction = part.fraction
    room = (1 - FIT_SHARE * fraction.errors) * part.allowed / part.solves
    # The table may have been rescaled, so the error allowed is taken relative to its size.
    sizes = np.abs(fraction.coefficients[:, j]).sum(axis=1)
    relative = float((room[sizes > 0] / sizes[sizes > 0]).min(initial=1))
    if not is_analysis:
        return relative * float(np.abs(c).sum(axis=1).max())
    # The steps make the terms Tₖ x themselves, and an error in one grows in each later one.
    weights, k = np.abs(c) + 1e-300, np.arange(c.shape[1])
    return relative / max(1, float((weights @ k**2 / weights.sum(axis=1)).max()) / k[-1])


class _Resolvent(WrappedEngine):
    """σ / (μ + σ) as the matrix, on the solver's blocks. The goal is for each step's result."""

    def __init__(self, solver: Solver, shift: float, goal: Goal, tick: Tick) -> None:
        super().__init__(solver.system.engine)
        self.order = self.position = None  # the blocks are in that engine's order already
        self._solver = solver
        self._goal = goal
        self._tick = tick
        self._gain = shift / solver.system.unit

    def step(self, step: Step) -> None:
        out, x, z, a, b, c, d = step
        self.combine(out, x, float(b), float(c))
        if d:
            self.combine(out, z, float(d))
        gain = float(a) * self._gain
        if gain:
            goal = self._goal._replace(absolute=self._goal.absolute / abs(gain))
            self.combine(out, self._solver.solve(x, goal), gain)
        # The null space lies outside the series' interval, where any rounding grows at each step.
        self._solver.system.domain.projector.remove(out)
        self._tick()
