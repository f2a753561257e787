"""Chebyshev-filtered subspace iteration with locking (after Zhou, Saad, Tiago and Chelikowsky).

A random block has a share in every eigenvector, and the filter favours each over all above it. So
unlike a single Lanczos vector, the block cannot pass over a copy of a repeated eigenvalue.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import Array, Engine, Floats, Step, from_gpu, require_memory
from .._backend.costs import Costs
from .._errors import ConvergenceError
from .._planning import Stages
from .._solvers.forecast import Forecast
from .._solvers.goals import Factor
from .accelerators import Polynomial, Preconditioned
from .census import Census
from .job import EigenJob
from .request import FINEST_TOL, ROUNDING, Pairs
from .ritz import small_eigh, value_errors, whitening
from .sharpening import is_blurred, sharpen

MOST_PASSES = 400
FIRST_DEGREE, MOST_DEGREE = 16, 4096  # of a pass. It doubles while the passes gain little.
MOST_PRECONDITIONED = 64  # steps, after which its small matrices are computed afresh
PRODUCTS_IN_A_STEP = 4  # what a preconditioned step costs
PASSES_IN_A_STEP = 2  # and its dense work, on a basis that is three times as wide
USUAL_STEPS = 40
SPARSIFYING = 300  # products, after which an approximate factor is worth making
PRODUCTS_TO_GIVE_UP = 6000
SCATTERED = 1.5  # it is mostly chosen on graphs with no local order, where products take longer
GAP_MARGIN = 1.5  # on the degree that a gap foretells, since the gap narrows as the values fall
BLOCKS_IN_MEMORY = 5
# Values are held to a finer tolerance than residuals. Otherwise a cluster that is narrower than
# the tolerance would count as converged while still mixed.
VALUE_SHARE = 1e-5
# They must also be right relative to themselves, until rounding stops the residuals from falling.
RELATIVE_SHARE, COARSEST_RELATIVE, LEAST_RESIDUAL, PATIENCE = 10, 1e-4, 2e-14, 8
MOST_TIGHTENING = 1e3  # for coordinates that magnify residuals
# Of the radius. With half of the eigenvalues below this, all the passes could not part them.
CROWDED = 1e-9
_SEED = 0x3C6EF372

# From a shift, a unit and an engine: an approximate factor of (M + shift·I) / unit, if there is
# one.
Factoriser = Callable[[float, float, Engine], Factor | None]


def pass_seconds(costs: Costs) -> float:
    """The dense work of one pass: orthogonalising the block, and Rayleigh–Ritz."""
    return costs.passes(15) + costs.projection(costs.columns)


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


@dataclasses.dataclass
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
        is_still = ritz.fallen[wanted - 1] < 0.1 * gap + 1e-6 * tol
        is_filling = ritz.fallen[-1] > gap + tol  # new columns take some passes to come down
        stalled = is_still and not (has_progressed or is_filling)
        self.stalls = self.stalls + 1 if stalled else 0


class SubspaceIteration:
    """For the lowest pairs. Those that have converged are *locked*, and leave the block."""

    def __init__(self, job: EigenJob, factoriser: Factoriser | None = None) -> None:
        L, null, tol = job.L, job.null, job.tol
        self._job = job
        self._L = L
        self._request = job.request
        self._nulls = null.size
        self._factoriser = factoriser
        self._backend, self._xp = L.backend, L.backend.xp
        self._first_width = width_for(job.count + 1 if job.request.k else job.count)
        self._engine = L.matrix.engine(self._first_width)
        self._rng = np.random.default_rng(_SEED)
        self.products = 0.0

        enclosure = L.enclosure()
        self._low, self._radius = enclosure.low, enclosure.radius
        tightened = max(FINEST_TOL, tol / min(L.coordinates.amplification, MOST_TIGHTENING))
        self._tol = tightened * self._radius
        self._relative_tol = min(RELATIVE_SHARE * max(tol, 1e-10), COARSEST_RELATIVE)
        self._value_tol = max(VALUE_SHARE * tol, FINEST_TOL) * self._radius

        top = enclosure.high + 0.01 * (enclosure.high - enclosure.low)
        self._polynomial = Polynomial(self._engine, enclosure.low, top)
        self._preconditioned: Preconditioned | None = None
        diagonal = L.matrix.diagonal - enclosure.low
        logs = np.log(from_gpu(diagonal[diagonal > 0]))
        total, count = L.comm.sum(np.array([logs.sum(), len(logs)]))
        self._typical = math.exp(total / count)  # a geometric mean, which hubs hardly move
        # A polynomial's degree grows with the root of the spread, and the other's steps cost more.
        step_in_products = PRODUCTS_IN_A_STEP + self._first_width / 4
        if self._radius / self._typical > L.matrix.policy.hub_spread * step_in_products**2:
            scaled = self._engine.enter(diagonal[:, None], float) / self._radius
            self._preconditioned = Preconditioned(self._engine, L.backend, scaled, self._radius)

        job.require_memory(null.size, "null vectors")
        self._locked = self._enter(null.vectors(null.size))
        self._locked_values, self._locked_errors, self._locked_residuals = np.zeros((3, null.size))
        self._block = self._spare = self._xp.empty((L.matrix.rows, 0))
        self._census = Census(L)

    def run(self) -> Stages[Pairs]:
        """The pairs asked for and one more."""
        if self._request.cutoff is not None:
            self._require_room_under(self._request.cutoff)
        width, last_values = self._first_width, None
        # A wide block's dense work is dear, so its passes start longer.
        worth = int(2 * pass_seconds(self._job.costs(width)) / self._polynomial_seconds(1, width))
        pace = _Pace(most_degree=max(FIRST_DEGREE, worth))
        spent, forecast, by_the_gap = 0.0, Forecast(most_share=3), math.inf
        if self._preconditioned:  # whose first pass is long
            yield USUAL_STEPS * self._step_seconds(self._job.costs(width))
        for _ in range(MOST_PASSES):
            yield max(min(forecast.work_to_come(), by_the_gap), spent / 2)
            costs = self._job.costs(width)
            spent += pass_seconds(costs)
            has_grown = width > self._block.shape[1]
            if has_grown:
                self._widen(width)
                last_values = None
            ritz = self._measure(last_values, relative=pace.patience > 0)
            last_values = ritz.values
            wanted = self._wanted(ritz)
            if wanted <= width and ritz.excesses[:wanted].max() <= 1:
                return self._finish(ritz, wanted)
            if wanted >= width - 3:  # the block has no room to spare
                if self._request.whole:
                    self._require_room_under(ritz.values[0] + ritz.errors[0])
                width = max(2 * width, width_for(wanted))
                continue

            pace.note(ritz, wanted, has_grown, self._tol)
            forecast.note(spent, pace.excess)
            worst = ritz.residuals[:wanted].max()
            self._job.bar.show(1 - math.log(pace.excess) / 18, f"residual {worst:.0e}")
            # Locked pairs limit the accuracy of later ones, so they must be better than needed.
            is_ready = (ritz.residuals <= 0.1 * self._tol) & (ritz.excesses <= 1)
            done = int(np.argmin(np.append(is_ready[: wanted - 1], False))) // 8 * 8
            self._lock(ritz, done)
            seconds = self._improve(_Ritz(*(part[done:] for part in ritz)), wanted - done, pace)
            spent += seconds
            # A crowd that the block has not yet met can narrow the gap again and again.
            by_the_gap = max(self._seconds_by_the_gap(ritz, wanted, pace) - seconds, spent)
            if self.products >= PRODUCTS_TO_GIVE_UP:
                self._require_progress()
            width = self._block.shape[1]
            if pace.stalls >= 2 and width < max(512, 4 * self._first_width):
                width, pace.stalls = 2 * width, 0
        raise self._out_of_passes(pace.excess)

    def _seconds_by_the_gap(self, ritz: _Ritz, wanted: int, pace: _Pace) -> float:
        """To finish by polynomials. Their gain is slow to start, so the pace alone misleads."""
        if self._preconditioned:
            return math.inf
        rate = self._polynomial.rate(ritz.values[wanted - 1], ritz.values[-1])
        degree = GAP_MARGIN * math.log(pace.excess) / max(rate, 1e-30)
        width = self._block.shape[1]
        return self._polynomial_seconds(degree, width) + 2 * pass_seconds(self._job.costs(width))

    def _polynomial_seconds(self, degree: float, width: int) -> float:
        costs = self._job.costs(width)
        return degree * SCATTERED * costs.product(self._L.matrix.policy.usual_steps)

    def _step_seconds(self, costs: Costs) -> float:
        """Of one preconditioned step."""
        factor = self._preconditioned and self._preconditioned.factor
        substitution = costs.substitution(factor.entries) if factor else 0.0
        return 2 * costs.product() + substitution + PASSES_IN_A_STEP * pass_seconds(costs)

    def _out_of_passes(self, excess: float) -> ConvergenceError:
        ways = "Ask for a larger tol"
        if self._L.facts.is_laplacian and not self._L.facts.is_normalized:
            ways += ", or use the normalized Laplacian, whose spectrum is narrower"
        return ConvergenceError(
            f"after {MOST_PASSES} passes the residuals are still {excess:.1e} times too large. "
            + ways
        )

    def _require_progress(self) -> None:
        """Without a factor, heavy edges can put a Laplacian's low end out of any degree's reach."""
        if self._nulls and (typical := self._typical) < CROWDED * self._radius:
            raise ConvergenceError(
                f"the heaviest edges make the spectrum {self._radius / typical:.0e} times as wide "
                "as a typical node's degree, so no polynomial can tell its lowest values apart. "
                "Narrow the range of the weights by capping the heaviest edges"
            )

    def _measure(self, before: Floats | None, relative: bool) -> _Ritz:
        values, residuals, deflated = self._rayleigh_ritz()
        rounding = ROUNDING * self._radius
        fallen = np.full(len(values), np.inf) if before is None else before[-len(values) :] - values
        margins = residuals + 2 * abs(fallen) + rounding
        errors = value_errors(values, deflated, values - margins)
        excesses = absolute = np.maximum(residuals / self._tol, np.sqrt(errors / self._value_tol))
        if relative:
            own = np.sqrt(errors / np.maximum(np.abs(values), 1e-3 * rounding) / self._relative_tol)
            attainable = np.minimum(own, deflated / self._radius / LEAST_RESIDUAL)
            excesses = np.maximum(absolute, attainable)
        errors = 2 * errors + self._doubts(values) + rounding
        return _Ritz(values, residuals, errors, margins, fallen, absolute, excesses)

    def _doubts(self, values: Floats) -> Floats:
        """How far each value may lie above a copy of a lower one that the block has missed.

        Degree K tells apart only values that differ by 1 / K² of its range. Within that of its end,
        the block may be a mere part of a cluster, and small residuals do not show its order.
        """
        width = values[-1] - self._low if self._preconditioned else self._radius
        start = values[-1] - abs(width) / max(self.products, 1) ** 2
        known = np.append(self._locked_values[self._nulls :], values)
        doubts: Floats = np.maximum(values - known[known >= start].min(), 0)
        return doubts

    def _wanted(self, ritz: _Ritz) -> int:
        """How many of the block's pairs the request needs, with one more to show the gap."""
        # Values that have not converged are not thereby repeated, nor under the cutoff.
        settled = np.where(ritz.excesses <= 1, ritz.errors, ROUNDING * self._radius)
        known = np.append(self._locked_values, ritz.values), np.append(self._locked_errors, settled)
        return max(1, self._request.size(*known) + 1 - len(self._locked_values))

    def _require_room_under(self, value: float) -> None:
        """Give up at once if the pairs up to a value are sure to be too many."""
        count = max(0, self._census.at_least(-math.inf, value) - self._nulls)
        self._job.require_few(count)
        self._require_memory(width_for(count))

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
            low = pairs.part(slice(nulls, None))
            sharpen(self._L, low, self._locked_residuals[nulls:], margins, self._radius)
        return pairs.part(slice(total))

    def _enter(self, block: Floats) -> Array:
        block = self._xp.asarray(block)
        return self._engine.enter(block, np.float64) if block.size else block

    def _require_memory(self, width: int) -> None:
        rows = self._L.matrix.n // self._L.comm.size
        columns = BLOCKS_IN_MEMORY * width + 2 * self._locked.shape[1]
        require_memory(self._L.matrix, 8 * rows * columns, f"a block of {width:,} eigenvectors")

    def _widen(self, width: int) -> None:
        n, old = self._block.shape
        # With a limit on the pairs, the block may still have its usual room to spare.
        columns = width + self._locked.shape[1] - self._nulls
        self._job.require_few(min(columns, max(columns / 2, self._job.most_pairs)))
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

    def _improve(self, ritz: _Ritz, wanted: int, pace: _Pace) -> float:
        """Bring the block nearer to the lowest eigenvectors, and give the seconds that it took."""
        if self._preconditioned and self.products > SPARSIFYING and pace.gain < 10:
            self._sparsify(self._preconditioned, float(ritz.values[0]), pace)
        # Rounding can stall the preconditioned steps, and then a polynomial takes a turn.
        has_stalled = pace.was_preconditioned and pace.gain < 2
        pace.was_preconditioned = self._preconditioned is not None and not has_stalled
        costs = self._job.costs(self._block.shape[1])
        if self._preconditioned and pace.was_preconditioned:
            goals = (ritz.residuals / np.maximum(ritz.excesses, 1e-3))[:wanted] / 2
            most_steps = min(4 * pace.most_degree, MOST_PRECONDITIONED)
            steps = self._preconditioned.apply(
                self._block, ritz.values, self._low, goals, most_steps, self._project
            )
            self.products += PRODUCTS_IN_A_STEP * steps
            return steps * self._step_seconds(costs)
        degree = self._filter(ritz, wanted, pace)
        self.products += degree
        return self._polynomial_seconds(degree, costs.columns)

    def _filter(self, ritz: _Ritz, wanted: int, pace: _Pace) -> int:
        """By a Chebyshev polynomial that damps all beyond the block. It gives the degree."""
        values, low, polynomial = ritz.values, self._low, self._polynomial
        target = values[wanted - 1]
        cut = polynomial.cut(target, values[-1], pace.most_degree)
        if self.products:
            lowest = max(values[0] - 3 * ritz.residuals[0], low + (values[0] - low) / 10)
        else:  # until the values have found the low end, assume the worst about it
            lowest = low + 1e-10 * self._radius
        enough = math.log(8 * pace.excess) / max(polynomial.rate(target, cut), 1e-30) + 1
        locked = self._locked_values[self._nulls :].min(initial=math.inf)
        safe = polynomial.safe_degree(lowest, locked, cut, self._nulls > 0)
        degree = max(1, int(min(pace.most_degree, enough, safe)))
        self._block, self._spare = polynomial.apply(self._block, self._spare, cut, degree)
        return degree

    def _sparsify(self, accelerator: Preconditioned, lowest: float, pace: _Pace) -> None:
        """The diagonal mends hubs, but only an approximate factor mends a heavy edge."""
        if accelerator.factor or not self._factoriser:
            return
        shift = min(lowest, self._typical) / 1e4  # which only keeps the factor from being singular
        if factor := self._factoriser(shift, self._radius, self._engine):
            self._preconditioned = dataclasses.replace(accelerator, factor=factor)
            pace.was_preconditioned = False
