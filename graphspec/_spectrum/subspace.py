"""Chebyshev-filtered subspace iteration with locking (after Zhou, Saad, Tiago and Chelikowsky).

A random block has a share in every eigenvector, and the filter favours each over all above it. So
unlike a single Lanczos vector, the block cannot pass over a copy of a repeated eigenvalue.
"""

import math

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Floats, Step
from .._errors import ConvergenceError
from .._operators.core import Operator
from .._progress import Progress
from .accelerators import Polynomial, Rational
from .census import Census
from .null_space import NullSpace
from .polishing import polish
from .request import ROUNDING, Pairs, Request
from .ritz import small_eigh, value_errors, whitening
from .sharpening import is_blurred, sharpen

MOST_PASSES, MOST_DEGREE, FIRST_DEGREE = 400, 4096, 16
PRODUCTS_BEFORE_FACTORISING, PRODUCTS_TO_GIVE_UP = 1500, 6000
BLOCKS_IN_MEMORY = 5
DENSE_SHARE = 0.2  # of the nodes: a wider block is slower than a dense solver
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
    return 8 * math.ceil((wanted + max(8, 0.4 * wanted)) / 8)


class SubspaceIteration:
    def __init__(self, L: Operator, null: NullSpace, request: Request, tol: float) -> None:
        self._L, self._request, self._nulls = L, request, null.size
        self._backend, self._xp = L._matrix.backend, L._matrix.backend.xp
        self._first_width = width_for((request.k or null.size + 15) - null.size + 1)
        self._engine = L._matrix.engine(self._first_width, 400, repeatable=True)
        self._rng = np.random.default_rng(_SEED)

        enclosure = L._enclosure()
        self._low, self._radius = enclosure.low, enclosure.radius
        tightened = max(FINEST, tol / min(L._amplification, MOST_TIGHTENING))
        self._tol = tightened * self._radius
        self._relative_tol = min(RELATIVE_SHARE * tol, COARSEST_RELATIVE)
        self._value_tol = max(VALUE_SHARE * tol, FINEST) * self._radius
        top = enclosure.high + 0.01 * (enclosure.high - enclosure.low)
        self._accelerators = [Polynomial(self._engine, enclosure.low, top)]
        self._products, self._factorised = 0.0, False

        self._locked = self._enter(null.vectors(null.size))
        self._locked_values, self._locked_errors = np.zeros(null.size), np.zeros(null.size)
        self._locked_residuals = np.zeros(null.size)
        self._block = self._spare = self._xp.empty((L.shape[0], 0))
        self._census = Census(L)

    def run(self, progress: Progress, most_products: float) -> Pairs | None:
        """The pairs asked for and one more; or None if a dense solver would be quicker."""
        width, reach, stalls = self._first_width, FIRST_DEGREE, 0
        if self._request.cutoff is not None and not self._has_room(self._request.cutoff):
            return None
        patience = PATIENCE
        excess, before = math.inf, np.empty(0)
        if self._L._null_weights is not None and self._engine.factorises_cheaply():
            self._factorise()
        for _ in range(MOST_PASSES):
            if self._products > most_products:
                return None
            if grown := width > self._block.shape[1]:
                if width + self._locked.shape[1] > DENSE_SHARE * self._L.shape[0]:
                    return None
                self._widen(width)
            values, residuals, deflated = self._rayleigh_ritz()

            fallen = np.full(len(values), np.inf) if grown else before[-len(values) :] - values
            before = values
            margins = residuals + 2 * abs(fallen) + ROUNDING * self._radius
            errors = value_errors(values, deflated, values - margins)
            excesses = absolute = np.maximum(
                residuals / self._tol, np.sqrt(errors / self._value_tol)
            )
            if patience:
                excesses = np.maximum(absolute, self._relative_excesses(values, deflated, errors))
            errors = 2 * errors + ROUNDING * self._radius
            # Values that have not converged are not thereby repeated, nor under the cutoff.
            settled = np.where(excesses <= 1, errors, ROUNDING * self._radius)
            known = np.append(self._locked_values, values), np.append(self._locked_errors, settled)
            total = self._request.size(*known) + 1
            wanted = max(1, total - len(self._locked_values))
            if wanted <= len(values) and excesses[:wanted].max() <= 1:
                return self._finish(values, errors, residuals, margins, wanted)
            if wanted >= len(values) - 3:
                if self._request.whole and not self._has_room(values[0] + errors[0]):
                    return None
                width = max(2 * len(values), width_for(wanted))
                continue

            gained, excess = excess / excesses[:wanted].max(), excesses[:wanted].max()
            progress.show(1 - math.log(excess) / 18, f"residual {residuals[:wanted].max():.0e}")
            if gained < 10 and not grown:
                reach = min(2 * reach, MOST_DEGREE)
            patience -= bool(patience and gained < 1.2 and absolute[:wanted].max() <= 1)
            # Values that stand still while residuals do not fall: a cluster outreaches the block.
            still = fallen[wanted - 1] < 0.1 * (values[-1] - values[wanted - 1]) + 1e-6 * self._tol
            stalls = stalls + 1 if still and gained < 2 else 0

            # Locked pairs limit the accuracy of later ones, so they must be better than needed.
            ready = (residuals <= 0.1 * self._tol) & (excesses <= 1)
            done = int(np.argmin(np.append(ready[: wanted - 1], False))) // 8 * 8
            self._lock(values, errors, residuals, done)
            self._filter(values[done:], residuals[done], wanted - done, excess, reach)
            if most_products == math.inf and self._products >= PRODUCTS_TO_GIVE_UP:
                self._require_progress()
            width = self._block.shape[1]
            if stalls >= 2 and width < max(512, 4 * self._first_width):
                width, stalls = 2 * width, 0
        raise ConvergenceError(
            f"after {MOST_PASSES} passes the residuals are still {excess:.1e} times too large. "
            "Ask for a larger tol"
            + ", or use the normalized Laplacian, whose spectrum is narrower"
            * (self._L.kind == "combinatorial")
        )

    def _require_progress(self) -> None:
        """Without a factor, heavy edges can put a Laplacian's low end out of any degree's reach."""
        if not self._nulls or len(self._accelerators) > 1:
            return
        diagonal = self._backend.to_host(self._L._matrix.diagonal)
        if (typical := np.median(diagonal[diagonal > 0])) < CROWDED * self._radius:
            raise ConvergenceError(
                f"the heaviest edges make the spectrum {self._radius / typical:.0e} times as wide "
                "as a typical node's degree, so no polynomial can tell its lowest values apart, "
                "and a sparse factorisation is not possible here. Narrow the range of the weights "
                "by capping the heaviest edges, or use the normalized Laplacian"
            )

    def _relative_excesses(self, values: Floats, residuals: Floats, errors: Floats) -> Floats:
        sizes = np.maximum(np.abs(values), 1e-3 * ROUNDING * self._radius)
        excesses: Floats = np.minimum(
            np.sqrt(errors / sizes / self._relative_tol), residuals / self._radius / LEAST_RESIDUAL
        )
        return excesses

    def _has_room(self, value: float) -> bool:
        """Whether a block should hold all pairs up to a value. It raises if they cannot fit."""
        n, count = self._L.shape[0], max(0, self._census.at_least(value) - self._nulls)
        if count <= DENSE_SHARE * n:
            self._require_memory(width_for(count))
        return count <= DENSE_SHARE * n

    def _finish(
        self, values: Floats, errors: Floats, residuals: Floats, margins: Floats, wanted: int
    ) -> Pairs:
        nulls, total = self._nulls, len(self._locked_values) + wanted
        blurred = is_blurred(np.append(self._locked_values[nulls:], values).min(), self._radius)
        margins = np.append(self._locked_errors, margins)[nulls:]
        # The rest of the block shows the gap above the wanted values.
        self._lock(values, errors, residuals, len(values) if blurred else wanted)
        self._block = self._spare = None
        pairs = Pairs(self._locked_values, self._locked_errors, self._engine.leave(self._locked))
        if blurred:
            low = Pairs(*(part[..., nulls:] for part in pairs))
            sharpen(self._L, low, self._locked_residuals[nulls:], margins, self._radius)
            if total - nulls > 1:
                polish(self._L, self._engine, low, total - nulls - 1, 10 * self._relative_tol)
        return Pairs(*(part[..., :total] for part in pairs))

    def _enter(self, block: Floats) -> Array:
        block = self._xp.asarray(block)
        return self._engine.enter(block, np.float64) if block.size else block

    def _require_memory(self, width: int) -> None:
        self._backend.require_memory(
            8 * self._L.shape[0] * (BLOCKS_IN_MEMORY * width + 2 * self._locked.shape[1]),
            f"a block of {width:,} eigenvectors",
        )

    def _widen(self, width: int) -> None:
        n, old = self._block.shape
        self._require_memory(width)
        fresh = self._rng.random((n, width - old), np.float32)
        fresh -= 0.5
        block = self._engine.empty((n, width), np.float64)
        block[:, :old], block[:, old:] = self._block, self._xp.asarray(fresh)
        self._block, self._spare = block, self._engine.empty(block.shape, np.float64)

    def _lock(self, values: Floats, errors: Floats, residuals: Floats, count: int) -> None:
        if count:
            self._locked = self._xp.concatenate([self._locked, self._block[:, :count]], axis=1)
            self._locked_values = np.append(self._locked_values, values[:count])
            self._locked_errors = np.append(self._locked_errors, errors[:count])
            self._locked_residuals = np.append(self._locked_residuals, residuals[:count])
            n, width = len(self._block), len(values) - count
            rest, spare = (
                b.reshape(-1)[: n * width].reshape(n, width) for b in (self._spare, self._block)
            )
            rest[...] = self._block[:, count:]
            self._block, self._spare = rest, spare

    def _project(self, block: Array) -> Floats:
        """Remove the locked directions in place, and give each column's squared loss."""
        if self._locked.shape[1] == 0:
            return np.zeros(block.shape[1])
        shares = self._backend.inner(self._locked, block)
        self._backend.times(self._locked, -shares, out=block, add=True)
        return np.asarray(self._backend.to_host((shares**2).sum(axis=0)), np.float64)

    def _rayleigh_ritz(self) -> tuple[Floats, Floats, Floats]:
        """Make the block Ritz vectors. Give values, residuals, and residuals off locked pairs."""
        xp, engine, backend = self._xp, self._engine, self._backend
        to_host, inner, times = backend.to_host, backend.inner, backend.times
        block, spare = self._block, self._spare
        for _ in range(6):
            removed = self._project(block)
            whiten, condition = whitening(to_host(inner(block, block)), removed)
            if condition < 1000:
                break
            block, spare = times(block, xp.asarray(whiten), out=spare), block

        scale = 1 / self._radius  # so that squares neither overflow nor vanish
        engine.step(Step(spare, block, a=scale))
        values, rotation = small_eigh(whiten.T @ to_host(inner(block, spare)) @ whiten)
        block, spare = times(block, xp.asarray(whiten @ rotation), out=spare), block
        xp.multiply(block, xp.asarray(values), out=spare)
        engine.step(Step(spare, block, a=scale, c=-1.0))
        squares = to_host(engine.dot(spare, spare))
        along_locked = (to_host(inner(self._locked, spare)) ** 2).sum(axis=0)
        self._block, self._spare = block, spare
        deflated = np.sqrt(np.maximum(squares - along_locked, 0))
        return values / scale, np.sqrt(squares) / scale, deflated / scale

    def _filter(
        self, values: Floats, residual: float, wanted: int, excess: float, reach: int
    ) -> None:
        """Filter the block with whichever accelerator gains most for its cost."""
        if self._products >= PRODUCTS_BEFORE_FACTORISING and self._engine.may_factorise():
            self._factorise()
        low, target = self._low, values[wanted - 1]
        lowest = max(values[0] - 3 * residual, low + (values[0] - low) / 10)
        locked = self._locked_values[self._nulls :].min(initial=math.inf)
        plans = []
        for accelerator in self._accelerators:
            cut = accelerator.cut(target, values[-1], reach)
            # Until the values have found the low end, assume the worst about it.
            active = lowest if self._products else low + 1e-10 * self._radius
            rate = max(accelerator.rate(target, cut), 1e-30)
            enough = math.log(8 * excess) / rate + 1
            degree = max(1, int(min(reach, enough, accelerator.safe_degree(active, locked, cut))))
            plans.append((rate / accelerator.cost, accelerator, cut, degree))
        # A factor is made only for spectra that are known to need it, whatever early values say.
        early = self._products < 3 * self._accelerators[-1].cost
        _, accelerator, cut, degree = plans[-1] if early else max(plans, key=lambda plan: plan[0])
        blocks = accelerator.apply(self._block, self._spare, cut, degree, self._project)
        self._block, self._spare = blocks
        self._products += degree * accelerator.cost

    def _factorise(self) -> None:
        if self._factorised:
            return
        self._factorised = True
        low = self._low if self._nulls else self._L._enclosure(5e-5).low
        shift = low - (1e-13 if self._nulls else 1e-10) * self._radius
        shifted = self._L._matrix.to_scipy() - shift * sp.eye_array(self._L.shape[0])
        if inverse := self._engine.inverse(shifted):
            self._accelerators.append(Rational(self._engine, inverse, shift))
