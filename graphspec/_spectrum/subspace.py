"""Chebyshev-filtered subspace iteration with locking (after Zhou, Saad, Tiago and Chelikowsky).

A random block has a share in every eigenvector, and the filter favours each over all above it. So
unlike a single Lanczos vector, the block cannot pass over a copy of a repeated eigenvalue.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._backend import Array, Floats, Step, from_gpu, require_memory
from .._errors import ConvergenceError
from .._operators.core import Operator
from .._progress import Progress
from .._solvers.factors import Breakdown
from .._solvers.null_space import NullSpace
from .._solvers.shifted import Solvers
from .accelerators import Polynomial, Preconditioned
from .census import Census
from .request import ROUNDING, Pairs, Request
from .ritz import small_eigh, value_errors, whitening
from .sharpening import is_blurred, sharpen

MOST_PASSES, MOST_DEGREE, FIRST_DEGREE = 400, 4096, 16
MOST_PRECONDITIONED = 64  # steps, after which its small matrices are computed afresh
SPARSIFYING = 300  # products, after which an approximate factor is worth making
PRODUCTS_TO_GIVE_UP = 6000
BLOCKS_IN_MEMORY = 5
# Values are held to a finer tolerance than residuals. Otherwise a cluster that is narrower than
# the tolerance would count as converged while still mixed.
VALUE_SHARE, FINEST = 1e-5, 1e-13
# They must also be right relative to themselves, until rounding stops the residuals from falling.
RELATIVE_SHARE, COARSEST_RELATIVE, LEAST_RESIDUAL, PATIENCE = 10, 1e-4, 2e-14, 8
MOST_TIGHTENING = 1e3  # for coordinates that magnify residuals
# Of the radius. With half of the eigenvalues below this, all the passes could not part them.
CROWDED = 1e-9
_SEED = 0x3C6EF372


def width_for(wanted: int) -> int:
    """A block with room to spare, since the gap to its end sets the speed. Whole cache lines."""
    return 8 * math.ceil((wanted + max(min(6, 2 + wanted), 0.4 * wanted)) / 8)


class _Ritz(NamedTuple):
    """What one pass finds for each column of the block."""

    values: Floats
    residuals: Floats
    errors: Floats
    margins: Floats  # how far below each value its eigenvalue may lie
    fallen: Floats  # since the pass before
    absolute: Floats  # how many times too large the error is, beside the spectral radius
    excesses: Floats  # the same, and while that can be had, beside the value itself


@dataclass
class _Pace:
    """How quickly the wanted pairs converge, and what to change if that is too slow."""

    excess: float = math.inf
    least_excess: float = math.inf  # since the block last grew
    most_degree: int = FIRST_DEGREE
    patience: int = PATIENCE
    stalls: int = 0
    gain: float = math.inf
    was_preconditioned: bool = False

    def note(self, ritz: _Ritz, wanted: int, grown: bool, tol: float) -> None:
        before, self.excess = self.excess, ritz.excesses[:wanted].max()
        gain, gap = before / self.excess, ritz.values[-1] - ritz.values[wanted - 1]
        self.gain = gain
        if gain < 10 and not grown:
            self.most_degree = min(2 * self.most_degree, MOST_DEGREE)
        if self.patience and gain < 1.2 and ritz.absolute[:wanted].max() <= 1:
            self.patience -= 1
        # Values that stand still while residuals do not fall: a cluster is wider than the block.
        # They are held against their best, since the two accelerators can undo each other in turn.
        has_progressed = grown or self.excess < self.least_excess / 2
        self.least_excess = self.excess if grown else min(self.least_excess, self.excess)
        stalled = not has_progressed and ritz.fallen[wanted - 1] < 0.1 * gap + 1e-6 * tol
        self.stalls = self.stalls + 1 if stalled else 0


class SubspaceIteration:
    def __init__(self, L: Operator, null: NullSpace, request: Request, tol: float) -> None:
        self._L, self._request, self._nulls = L, request, null.size
        self._backend, self._xp = L.backend, L.backend.xp
        self._first_width = width_for((request.k or null.size + 15) - null.size + 1)
        self._engine = L.matrix.engine(self._first_width)
        self._widest = L.matrix.policy.dense_share * L.matrix.n
        self._rng = np.random.default_rng(_SEED)

        enclosure = L.enclosure()
        self._low, self._radius = enclosure.low, enclosure.radius
        tightened = max(FINEST, tol / min(L.coordinates.amplification, MOST_TIGHTENING))
        self._tol = tightened * self._radius
        self._relative_tol = min(RELATIVE_SHARE * max(tol, 1e-10), COARSEST_RELATIVE)
        self._value_tol = max(VALUE_SHARE * tol, FINEST) * self._radius
        top = enclosure.high + 0.01 * (enclosure.high - enclosure.low)
        self._polynomial, self._products = Polynomial(self._engine, enclosure.low, top), 0.0
        self._preconditioned: Preconditioned | None = None
        diagonal = L.matrix.diagonal - enclosure.low
        logs = np.log(from_gpu(diagonal[diagonal > 0]))
        total, count = L.comm.sum(np.array([logs.sum(), len(logs)]))
        self._typical = math.exp(total / count)  # a geometric mean, which hubs hardly move
        # A polynomial's degree grows with the root of this spread, and the other's steps cost more.
        if (
            self._radius
            > L.matrix.policy.hub_spread * (4 + self._first_width / 4) ** 2 * self._typical
        ):
            block = self._engine.enter(diagonal[:, None], float)
            self._preconditioned = Preconditioned(self._engine, L.backend, block, self._radius)

        self._locked = self._enter(null.vectors(null.size))
        self._locked_values, self._locked_errors, self._locked_residuals = np.zeros((3, null.size))
        self._block = self._spare = self._xp.empty((L.matrix.rows, 0))
        self._census = Census(L)

    def run(self, progress: Progress, most_products: float) -> Pairs | None:
        """The pairs asked for and one more; or None if a dense solver would be quicker."""
        if self._request.cutoff is not None and not self._has_room(self._request.cutoff):
            return None
        width, pace, before = self._first_width, _Pace(), None
        dense_work = 0.0  # of the passes, in products
        for _ in range(MOST_PASSES):
            dense_work += 10 + width / 2
            grown = width > self._block.shape[1]
            too_wide = grown and width + self._locked.shape[1] > self._widest
            if too_wide or self._products + dense_work > most_products:
                return None
            if grown:
                self._widen(width)
            ritz = self._measure(None if grown else before, relative=pace.patience > 0)
            before, wanted = ritz.values, self._wanted(ritz)
            if wanted <= len(before) and ritz.excesses[:wanted].max() <= 1:
                return self._finish(ritz, wanted)
            if wanted >= len(before) - 3:
                if self._request.whole and not self._has_room(ritz.values[0] + ritz.errors[0]):
                    return None
                width = max(2 * len(before), width_for(wanted))
                continue

            pace.note(ritz, wanted, grown, self._tol)
            worst = ritz.residuals[:wanted].max()
            progress.show(1 - math.log(pace.excess) / 18, f"residual {worst:.0e}")
            # Locked pairs limit the accuracy of later ones, so they must be better than needed.
            ready = (ritz.residuals <= 0.1 * self._tol) & (ritz.excesses <= 1)
            done = int(np.argmin(np.append(ready[: wanted - 1], False))) // 8 * 8
            self._lock(ritz, done)
            self._improve(_Ritz(*(part[done:] for part in ritz)), wanted - done, pace)
            if most_products == math.inf and self._products >= PRODUCTS_TO_GIVE_UP:
                self._require_progress()
            width = self._block.shape[1]
            if pace.stalls >= 2 and width < max(512, 4 * self._first_width):
                width, pace.stalls = 2 * width, 0
        raise ConvergenceError(
            f"after {MOST_PASSES} passes the residuals are still {pace.excess:.1e} times too "
            "large. Ask for a larger tol"
            + ", or use the normalized Laplacian, whose spectrum is narrower"
            * (self._L.facts.is_laplacian and not self._L.facts.is_normalized)
        )

    def _require_progress(self) -> None:
        """Without a factor, heavy edges can put a Laplacian's low end out of any degree's reach."""
        if self._nulls and (typical := self._typical) < CROWDED * self._radius:
            raise ConvergenceError(
                f"the heaviest edges make the spectrum {self._radius / typical:.0e} times as wide "
                "as a typical node's degree, so no polynomial can tell its lowest values apart, "
                "and a sparse factorisation is not possible here. Narrow the range of the weights "
                "by capping the heaviest edges, or use the normalized Laplacian"
            )

    def _measure(self, before: Floats | None, relative: bool) -> _Ritz:
        (values, residuals, deflated), rounding = self._rayleigh_ritz(), ROUNDING * self._radius
        fallen = np.full(len(values), np.inf) if before is None else before[-len(values) :] - values
        margins = residuals + 2 * abs(fallen) + rounding
        errors = value_errors(values, deflated, values - margins)
        excesses = absolute = np.maximum(residuals / self._tol, np.sqrt(errors / self._value_tol))
        if relative:
            own = np.sqrt(errors / np.maximum(np.abs(values), 1e-3 * rounding) / self._relative_tol)
            attainable = np.minimum(own, deflated / self._radius / LEAST_RESIDUAL)
            excesses = np.maximum(absolute, attainable)
        return _Ritz(values, residuals, 2 * errors + rounding, margins, fallen, absolute, excesses)

    def _wanted(self, ritz: _Ritz) -> int:
        """How many of the block's pairs the request needs, with one more to show the gap."""
        # Values that have not converged are not thereby repeated, nor under the cutoff.
        settled = np.where(ritz.excesses <= 1, ritz.errors, ROUNDING * self._radius)
        known = np.append(self._locked_values, ritz.values), np.append(self._locked_errors, settled)
        return max(1, self._request.size(*known) + 1 - len(self._locked_values))

    def _has_room(self, value: float) -> bool:
        """Whether a block should hold all pairs up to a value. It raises if they cannot fit."""
        count = max(0, self._census.at_least(value) - self._nulls)
        if count <= self._widest:
            self._require_memory(width_for(count))
        return count <= self._widest

    def _finish(self, ritz: _Ritz, wanted: int) -> Pairs:
        nulls, total = self._nulls, len(self._locked_values) + wanted
        lowest = np.append(self._locked_values[nulls:], ritz.values).min()
        blurred = is_blurred(lowest, self._radius) and not self._L.comm.is_distributed
        margins = np.append(self._locked_errors, ritz.margins)[nulls:]
        # The rest of the block shows the gap above the wanted values.
        self._lock(ritz, len(ritz.values) if blurred else wanted)
        self._block = self._spare = None
        pairs = Pairs(self._locked_values, self._locked_errors, self._engine.leave(self._locked))
        if blurred:
            low = Pairs(*(part[..., nulls:] for part in pairs))
            sharpen(self._L, low, self._locked_residuals[nulls:], margins, self._radius)
        return Pairs(*(part[..., :total] for part in pairs))

    def _enter(self, block: Floats) -> Array:
        block = self._xp.asarray(block)
        return self._engine.enter(block, np.float64) if block.size else block

    def _require_memory(self, width: int) -> None:
        require_memory(
            self._L.matrix,
            8
            * self._L.matrix.n
            // self._L.comm.size
            * (BLOCKS_IN_MEMORY * width + 2 * self._locked.shape[1]),
            f"a block of {width:,} eigenvectors",
        )

    def _widen(self, width: int) -> None:
        n, old = self._block.shape
        self._require_memory(width)
        fresh = self._L.matrix.random_block(lambda shape: self._rng.random(shape, "f"), width - old)
        fresh -= 0.5
        block = self._engine.empty((n, width), np.float64)
        block[:, :old], block[:, old:] = self._block, fresh
        self._block, self._spare = block, self._engine.empty(block.shape, np.float64)

    def _lock(self, ritz: _Ritz, count: int) -> None:
        if count:
            self._locked = self._xp.concatenate([self._locked, self._block[:, :count]], axis=1)
            self._locked_values = np.append(self._locked_values, ritz.values[:count])
            self._locked_errors = np.append(self._locked_errors, ritz.errors[:count])
            self._locked_residuals = np.append(self._locked_residuals, ritz.residuals[:count])
            n, width = len(self._block), len(ritz.values) - count
            rest, spare = (
                b.reshape(-1)[: n * width].reshape(n, width) for b in (self._spare, self._block)
            )
            rest[...] = self._block[:, count:]
            self._block, self._spare = rest, spare

    def _project(self, block: Array) -> Floats:
        """Remove the locked directions in place, and give each column's squared loss."""
        if self._locked.shape[1] == 0:
            return np.zeros(block.shape[1])
        shares = self._engine.inner(self._locked, block)
        self._backend.times(self._locked, -shares, out=block, add=True)
        return np.asarray(from_gpu((shares**2).sum(axis=0)), np.float64)

    def _rayleigh_ritz(self) -> tuple[Floats, Floats, Floats]:
        """Make the block Ritz vectors. Give values, residuals, and residuals off locked pairs."""
        xp, engine, inner, times = self._xp, self._engine, self._engine.inner, self._backend.times
        block, spare = self._block, self._spare
        for _ in range(6):
            removed = self._project(block)
            whiten, condition = whitening(from_gpu(inner(block, block)), removed)
            if condition < 1000:
                break
            block, spare = times(block, xp.asarray(whiten), out=spare), block

        scale = 1 / self._radius  # so that squares neither overflow nor vanish
        engine.step(Step(spare, block, a=scale))
        values, rotation = small_eigh(whiten.T @ from_gpu(inner(block, spare)) @ whiten)
        block, spare = times(block, xp.asarray(whiten @ rotation), out=spare), block
        xp.multiply(block, xp.asarray(values), out=spare)
        engine.step(Step(spare, block, a=scale, c=-1.0))
        squares = from_gpu(engine.dot(spare, spare))
        along_locked = (from_gpu(inner(self._locked, spare)) ** 2).sum(axis=0)
        self._block, self._spare = block, spare
        deflated = np.sqrt(np.maximum(squares - along_locked, 0))
        return values / scale, np.sqrt(squares) / scale, deflated / scale

    def _improve(self, ritz: _Ritz, wanted: int, pace: _Pace) -> None:
        values, low, polynomial = ritz.values, self._low, self._polynomial
        if self._preconditioned and self._products > SPARSIFYING and pace.gain < 10:
            self._sparsify(self._preconditioned, float(values[0]), pace)
        # Rounding can stall it, and then a polynomial takes a turn.
        pace.was_preconditioned = (
            not (pace.was_preconditioned and pace.gain < 2) and self._preconditioned is not None
        )
        if self._preconditioned and pace.was_preconditioned:
            goals = (ritz.residuals / np.maximum(ritz.excesses, 1e-3))[:wanted] / 2
            steps = min(4 * pace.most_degree, MOST_PRECONDITIONED)
            steps = self._preconditioned.apply(
                self._block, values, low, goals, steps, self._project
            )
            self._products += 4 * steps
            return
        target = values[wanted - 1]
        cut = polynomial.cut(target, values[-1], pace.most_degree)
        # Until the values have found the low end, assume the worst about it.
        lowest = max(values[0] - 3 * ritz.residuals[0], low + (values[0] - low) / 10)
        lowest = lowest if self._products else low + 1e-10 * self._radius
        enough = math.log(8 * pace.excess) / max(polynomial.rate(target, cut), 1e-30) + 1
        locked = self._locked_values[self._nulls :].min(initial=math.inf)
        degree = max(
            1, int(min(pace.most_degree, enough, polynomial.safe_degree(lowest, locked, cut)))
        )
        self._block, self._spare = polynomial.apply(self._block, self._spare, cut, degree)
        self._products += degree

    def _sparsify(self, method: Preconditioned, lowest: float, pace: _Pace) -> None:
        """The diagonal mends hubs, but only an approximate factor mends a heavy edge."""
        solvers = Solvers(self._L.matrix, self._L.facts, 1)
        if not method.factor and solvers.factors.possible and self._L.facts.attracts:
            ground = solvers.ground(min(lowest, self._typical) / 1e4, self._radius)
            with suppress(Breakdown):
                method.factor = solvers.factors.sparsified(ground, self._engine)
                pace.was_preconditioned = False
