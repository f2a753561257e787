"""Applying a rational design: the Chebyshev recurrences, with a solve in the place of a product."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backend import Array, Engine, Floats, Step, from_gpu
from .._operators.core import Operator
from .._operators.linear_map import LinearMap
from .._operators.signals import Space
from .._progress import Progress
from .._solvers import recurrences
from .._solvers.shifted import Goal, Solver, Solvers
from .rational_design import FIT_SHARE, Design, Part

COLUMNS_AT_ONCE, NUMBERS_AT_ONCE = 32, 1 << 22
MOST_MARGIN = 1e12  # an iteration that goes further gains nothing over rounding


class Resolvents(LinearMap):
    """The table holds each band's value on the null space, and then each part's coefficients."""

    def __init__(
        self, L: Operator, design: Design, is_bank: bool, shared: Solvers, made: dict[float, Solver]
    ) -> None:
        columns = [design.at_null[:, None]]
        for part in design.parts:
            rows = part.fraction.coefficients.reshape(len(part.bands), -1)
            columns.append(np.zeros((len(design.at_null), rows.shape[1]), rows.dtype))
            columns[-1][part.bands] = rows
        super().__init__(Space.of(L.matrix, L.coordinates), np.hstack(columns), is_bank, False)
        self._operator, self._design, self._shared = L, design, shared
        self._kept: dict[float, Solver] = {}  # by shift
        for part in design.parts:
            if part.whole < 0:
                self._kept |= {shift: made[shift] for shift in made if shift == -part.base}
                self._solver(part, 0.0)
            for shift in part.fraction.shifts if part.fraction.solves else ():
                if self._has_room():
                    self._solver(part, shift)

    def __getstate__(self) -> dict[str, Any]:
        """Factors are made again on demand."""
        L = self._operator
        shared = Solvers(L.matrix, L.facts, self._shared.costs.columns)
        return vars(self) | {"_shared": shared, "_kept": {}}

    def _has_room(self) -> bool:
        factors = [solver.choice.current.factor for solver in self._kept.values()]
        return sum(factor.entries for factor in factors if factor) <= self._shared.factors.room

    def _solver(self, part: Part, shift: float) -> Solver:
        if solver := self._kept.get(shift - part.base):
            return solver
        solves = part.fraction.solves / len(part.fraction.shifts) if shift else -part.whole
        solver = self._shared.at(shift - part.base, part.low + shift, solves)
        if self._has_room():
            self._kept[shift - part.base] = solver
        return solver

    def _on_blocks(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        signals, xp = columns if backward else columns[None], self._space.backend.xp
        width, count = max(COLUMNS_AT_ONCE, NUMBERS_AT_ONCE // self._space.n), signals.shape[2]
        total, done = sum(part.solves for part in self._design.parts) * -(-count // width), 0
        with Progress("filtering") as bar:

            def tick() -> None:
                nonlocal done
                done += 1
                bar.show(done / total, f"solve {done:,} of {total:,}")

            pieces = [
                self._on_few(table, signals[..., start : start + width], backward, tick)
                for start in range(0, count, width)
            ]
        y = pieces[0] if len(pieces) == 1 else xp.concatenate(pieces, axis=2)
        return y[0] if backward else y

    def _on_few(
        self, table: Floats, signals: Array, backward: bool, tick: Callable[[], None]
    ) -> Array:
        engine, projector, backend = (
            self._shared.engine,
            self._shared.projector,
            self._space.backend,
        )
        x = engine.empty(signals.shape, float)
        out = engine.empty((1 if backward else len(table), *x.shape[1:]), float)
        out[...] = 0
        for signal, block in zip(signals, x):
            engine.enter(signal, float, out=block)
        # Each column is brought near to 1, since the solvers square it.
        peaks = from_gpu(backend.column_peaks(x.reshape(-1, x.shape[2])))
        sizes = backend.xp.asarray(
            np.ldexp(1.0, np.frexp(self._space.comm.max(peaks))[1].clip(-1000))
        )
        x /= sizes
        for band, weight in enumerate(table[:, 0].tolist()):
            if weight:
                projector.move(x[band * backward], out[band * (not backward)], weight)
        for block in [*x, *x]:  # twice, since a factor magnifies what a large mean leaves behind
            projector.remove(block)

        first = 1
        for part in self._design.parts:
            shape = part.fraction.coefficients.shape[1:]
            rows = table[:, first : (first := first + shape[0] * shape[1])].reshape(-1, *shape)
            bands = np.flatnonzero(rows.any(axis=(1, 2))).tolist()
            sources = (
                x if not backward or len(bands) == len(x) else x[backend.xp.asarray(bands, int)]
            )
            if bands:
                targets = [out[0]] if backward else [out[band] for band in bands]
                self._add(part, rows[bands], self._whole(part, sources, tick), targets, tick)
        for block in out:
            block[...] = engine.leave(block)
        out *= sizes
        return out

    def _whole(self, part: Part, x: Array, tick: Callable[[], None]) -> Array:
        """The part's whole power of each block."""
        engine, shift, tol = self._shared.engine, -part.base, self._design.tol
        for count in range(1, abs(part.whole) + 1):
            before, x = x, engine.empty(x.shape, float)
            for source, target in zip(before, x):
                if part.whole > 0:
                    engine.step(Step(target, source, a=1 / part.norm, b=shift / part.norm))
                    continue
                solver, later = self._solver(part, 0.0), -part.power - count
                # What follows can magnify this error more than it does the result.
                margin = (
                    min(part.high / part.low, MOST_MARGIN ** (1 / max(later, 1))) if later else 1
                )
                share = (1 - FIT_SHARE) / part.solves if part.solves > 1 else 1
                y = solver.solve(source, Goal(0.0, share * tol, margin**later))
                engine.combine(target, y, part.norm / solver.unit, 0.0)
                tick()
        return x

    def _add(
        self, part: Part, rows: Floats, x: Array, targets: list[Array], tick: Callable[[], None]
    ) -> None:
        """Add the fraction of one block to each band's target, or of each band's to one target."""
        engine, fraction, degree = self._shared.engine, part.fraction, rows.shape[2] - 1
        if degree == 0:
            for band, weight in enumerate(rows[:, 0, 0].tolist()):
                engine.combine(targets[band % len(targets)], x[band % len(x)], weight)
            return
        norms = np.sqrt(sum(from_gpu(engine.dot(block, block)) for block in x))
        room = (1 - FIT_SHARE * fraction.errors) * part.allowed / part.solves
        for j, (shift, interval) in enumerate(zip(fraction.shifts.tolist(), fraction.intervals)):
            # The table may have been rescaled, so the error allowed is taken relative to its size.
            sizes = np.abs(fraction.coefficients[:, j]).sum(axis=1)
            allowed, c = float((room[sizes > 0] / sizes[sizes > 0]).min(initial=1)), rows[:, j]
            if len(targets) > 1:  # an error in one term grows in each later one
                weights, k = np.abs(c) + 1e-300, np.arange(degree + 1)
                allowed /= max(1, float((weights @ k**2 / weights.sum(axis=1)).max()) / degree)
            else:
                allowed *= float(np.abs(c).sum(axis=1).max())
            relative = (1 - FIT_SHARE) * self._design.tol / part.solves * (part.power < part.whole)
            goal = Goal(allowed * norms, relative)
            inverse = _Resolvent(self._shared, self._solver(part, shift), shift, goal, tick)
            if len(x) > 1:
                results = [recurrences.synthesise(inverse, interval, c, x, float)]
            elif len(c) > 1:
                results = recurrences.analyse(inverse, interval, c, x[0], float)
            else:
                results = [recurrences.clenshaw(inverse, interval, c[0], x[0], float)]
            for target, result in zip(targets, results):
                engine.combine(target, result, 1.0)


class _Resolvent(Engine):
    """σ / (μ + σ) as the matrix, on another engine's blocks. The goal is for each step's result."""

    def __init__(
        self, shared: Solvers, solver: Solver, shift: float, goal: Goal, tick: Callable[[], None]
    ) -> None:
        engine, self._projector = shared.engine, shared.projector
        vars(self).update(xp=engine.xp, empty=engine.empty, take=engine.take, mix=engine.mix)
        self._engine, self._solver, self._goal, self._tick = engine, solver, goal, tick
        self._gain = shift / solver.unit

    def step(self, step: Step) -> None:
        (out, x, z, a, b, c, d), combine = step, self._engine.combine
        combine(out, x, float(b), float(c))
        if d:
            combine(out, z, float(d))
        if gain := float(a) * self._gain:
            goal = self._goal._replace(absolute=self._goal.absolute / abs(gain))
            combine(out, self._solver.solve(x, goal), gain)
        # The null space lies outside the series' interval, where any rounding grows at each step.
        self._projector.remove(out)
        self._tick()
