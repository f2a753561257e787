"""Block Lanczos on an inverse, a slice of the spectrum at a time (Grimes, Lewis and Simon, 1994).

Lanczos alone can miss an eigenvalue. But a factor of M − σI has one negative pivot for each
eigenvalue under σ, so each slice is counted, and searched again until all of it has been found.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._backend import Array, Step, require_memory
from .._operators.core import Operator
from .._progress import Progress
from .._solvers.factors import Breakdown, Factor
from .._solvers.shifted import Solvers
from .krylov import Found, block_lanczos
from .request import ROUNDING, Pairs, Request, eigenspace_ends

SLICE, MOST_STALLS = 64, 60
BY_SUMS = 1e-9  # of itself: the error of a value from an indefinite factor that never subtracts
_SEED = 0x5BE0CD19


class _Shift(NamedTuple):
    place: float
    factor: Factor
    refinements: int  # that each solve needs, since an indefinite factor has no pivoting


class Slicing:
    def __init__(self, L: Operator, solvers: Solvers, request: Request, tol: float) -> None:
        """`solvers` has a plan for exact factors."""
        self._L, self._solvers, self._request, self._tol = L, solvers, request, tol
        self._engine, self._unit = solvers.engine, L.matrix.largest_entry
        sizes = np.abs(L.matrix.diagonal)  # one tiny mass can put the unit far above all the rest
        self._typical = float(np.median(sizes[sizes > 0])) if sizes.any() else self._unit
        self._rng = np.random.default_rng(_SEED)
        self._nulls = solvers.null.size * L.facts.is_laplacian
        self._by_sums = L.facts.is_laplacian and bool(L.facts.null_vector.all())
        self._values, self._errors = np.zeros((2, self._nulls))
        self._blocks: list[Array] = []  # the vectors of the values that follow the zeros

    def run(self, progress: Progress) -> Pairs | None:
        """The pairs asked for and one more. None if they are too many, or rounding stops it."""
        try:
            return self._walk(progress)
        except Breakdown:
            return None

    def _walk(self, progress: Progress) -> Pairs | None:
        request, n = self._request, self._L.matrix.n
        goal = 1 + (request.k or self._count(request.last_key)[0])
        goal += self._nulls * (request.near is not None)  # which may be far away
        shift = first = (
            self._lowest_shift() if request.near is None else self._shift_near(request.near)
        )
        stalls, missing = 0.0, 0
        while stalls < MOST_STALLS:
            total = max(goal, len(self._values) + max(1, missing * request.is_whole))
            if total - self._nulls > self._L.matrix.policy.dense_share * n or total > n:
                return None
            require_memory(
                self._L.matrix, 8 * n * (2 * total + 4 * SLICE), f"{total:,} eigenvectors"
            )
            left = max(goal - len(self._values), min(missing, SLICE), 1)
            found = self._search(shift, math.ceil(left / math.ceil(left / SLICE)), missing)
            stalls = 0 if len(found.inverses) else stalls + 1
            progress.show(len(self._values) / total, f"{len(self._values):,} pairs")
            edge, is_last = self._edge(shift.place, found, stalls)
            if request.near is not None and not is_last:
                if stalls and abs(found.beyond) < math.inf:  # it is too far from what is left
                    shift = self._shift_near(shift.place + 0.9 * self._unit * found.beyond)
                continue
            count, following = self._count(edge)
            missing = count - int(np.count_nonzero(request.key(self._values) < edge))
            if missing == 0 and is_last:
                return self._pairs()
            if missing == 0 and following:
                shift = first = self._tested(edge, following) or shift
                stalls /= 2
            if missing and request.near is not None:
                shift = first
            stalls, missing = stalls + 10 * (missing < 0), max(missing, 0)
        return None

    def _factor(self, place: float) -> Factor:
        ground = self._solvers.ground(-place, self._unit)
        return self._solvers.factors.exact(ground, self._engine, definite=False)

    def _count(self, edge: float) -> tuple[int, Factor | None]:
        """How many eigenvalues have a key under the edge; and the factor there, without `near`."""
        if (near := self._request.near) is None:
            factor = self._factor(edge)
            return factor.negatives, factor
        if edge <= 0:
            return 0, None
        return self._factor(near + edge).negatives - self._factor(near - edge).negatives, None

    def _lowest_shift(self) -> _Shift:
        """At the bottom of the spectrum. Its bound may be loose, so 0 is tried first."""
        places, tiny = [0.0], 1e-10 * self._unit
        if not self._L.facts.is_laplacian:
            low, inner_low, *_ = self._L.enclosure()
            places = [-tiny] * (low < 0 <= inner_low + tiny) + [low - tiny]
        for place in places:
            if not (factor := self._factor(place)).negatives:
                return _Shift(place, factor, 0)
        raise Breakdown

    def _shift_near(self, target: float) -> _Shift:
        """A round number is often an eigenvalue or a diagonal entry, so it is avoided."""
        for offset in 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 1:
            with suppress(Breakdown):
                place = target + 0.618 * offset * max(abs(target), 1e-3 * self._typical)
                if shift := self._tested(place, self._factor(place)):
                    return shift
        raise Breakdown

    def _tested(self, place: float, factor: Factor) -> _Shift | None:
        """With as many refinements as leave the residual of a solve at the level of rounding."""
        if not factor.negatives or abs(place) < 1e-6 * self._unit:
            return _Shift(place, factor, 0)
        b = self._rng.standard_normal((self._L.matrix.n, 1))
        for refinements in range(3):
            y = self._solve(shift := _Shift(place, factor, refinements), b)
            if np.linalg.norm(self._residual(place, b, y)) <= 3e-14 * np.linalg.norm(y):
                return shift
        return None

    def _residual(self, place: float, b: Array, y: Array) -> Array:
        out = self._engine.empty(b.shape, float)
        self._engine.step(Step(out, y, b, -1 / self._unit, place / self._unit, 0.0, 1.0))
        return out

    def _solve(self, shift: _Shift, b: Array) -> Array:
        shift.factor.solve(b, y := self._engine.empty(b.shape, float))
        for _ in range(shift.refinements):
            shift.factor.solve(correction := self._residual(shift.place, b, y), correction)
            y += correction
        return y

    def _search(self, shift: _Shift, wanted: int, missing: int) -> Found:
        """Lock the pairs that one run finds."""
        engine, backend, unit = self._engine, self._L.backend, self._unit
        distances = np.abs(self._values - shift.place) / unit
        # Far below the shift, a known pair is as harmless as the top of the spectrum.
        recent = self._blocks if self._request.near is not None else self._recent(shift.place)

        def deflate(block: Array, known: list[Array] = recent) -> None:
            if self._nulls:
                self._solvers.projector.remove(block)
            for vectors in known:
                backend.times(vectors, -engine.inner(vectors, block), block, add=True)

        found = block_lanczos(
            lambda block: self._solve(shift, block), deflate, engine, self._rng,
            room=(self._L.matrix.n, self._nulls + sum(block.shape[1] for block in recent)),
            wanted=wanted, repeats=missing, both_sides=self._request.near is not None,
            reach=1e18 * distances[distances > 0].min(initial=1),
            tol=self._tol / min(self._L.coordinates.amplification, 1e3),
        )  # fmt: skip
        if len(found.inverses):
            deflate(found.vectors, self._blocks)
            self._lock(shift, found)
        return found

    def _recent(self, place: float) -> list[Array]:
        tops = np.cumsum([self._nulls, *(block.shape[1] for block in self._blocks)])
        below = np.sort(self._values[self._values < place])[-SLICE // 2 :]
        least = below.min(initial=place)
        spans = zip(self._blocks, tops, tops[1:])
        return [block for block, start, stop in spans if self._values[start:stop].max() >= least]

    def _lock(self, shift: _Shift, found: Found) -> None:
        """Each value comes from its Rayleigh quotient or from the inverse, whichever is surer."""
        engine, unit, vectors = self._engine, self._unit, found.vectors
        engine.step(Step(image := engine.empty(vectors.shape, float), vectors, a=1 / unit))
        values = engine.dot(vectors, image)
        engine.combine(image, vectors, -values)
        errors = np.sqrt(engine.dot(image, image))
        if not errors.max() <= self._tol:
            raise Breakdown
        diagonal = engine.enter(self._L.matrix.diagonal[:, None] / unit, float)
        errors += ROUNDING * np.sqrt(engine.dot(vectors, vectors, diagonal**2))
        if self._by_sums:
            distances = 1 / found.inverses
            inverted = shift.place / unit + distances
            exact = self._L.facts.attracts and shift.place == 0
            own = (ROUNDING * math.sqrt(len(vectors)) if exact else BY_SUMS) * np.abs(
                inverted
            ) + found.misses * np.abs(distances)
            values, errors = np.where(own < errors, inverted, values), np.minimum(own, errors)
        self._values = np.append(self._values, unit * values)
        self._errors = np.append(self._errors, unit * errors)
        self._blocks.append(vectors)

    def _edge(self, place: float, found: Found, stalls: float) -> tuple[float, bool]:
        """A key in a gap; and whether the work is done, if no value under it is missing."""
        request, order = self._request, np.argsort(self._request.key(self._values))
        keys, errors = request.key(self._values)[order], self._errors[order]
        share = self._rng.uniform(0.4, 0.6)
        if (size := request.size(keys, errors)) < len(keys):
            start = max(end for end in eigenspace_ends(keys, errors) if end <= size)
            lower = keys[start - 1] + errors[start - 1] if start else min(place, keys[0], 0.0)
            lower, upper = max(lower, request.last_key), keys[start] - errors[start]
            edge = lower + share * (upper - lower)
            edge = min(edge, lower + share * max(1e-3 * abs(lower), 1e-7 * self._typical))
            if start < size:  # a repeated value is cut, and nothing may hide just under it
                edge = max(edge, upper - 30 * share * errors[start:].min() - 1e-11 * abs(upper))
            return edge, True
        ahead = np.append(place, keys[keys > place][-4:])[-4:]
        beyond = place + self._unit * min(found.beyond, found.reach)
        if not len(found.inverses):  # the search was too far away
            return place + (beyond - place) * 0.9 ** (1 + stalls), False
        gaps = np.append(np.diff(ahead), (beyond - ahead[-1]) / 2)
        return float(ahead[gaps.argmax()] + share * gaps.max()), False

    def _pairs(self) -> Pairs:
        zeros = self._nulls * bool(
            self._request.key(np.zeros(1))[0] <= self._request.key(self._values).max()
        )
        values, errors = self._values[self._nulls - zeros :], self._errors[self._nulls - zeros :]
        require_memory(
            self._L.matrix, 16 * self._L.matrix.n * len(values), f"{len(values):,} eigenvectors"
        )
        vectors, stop = np.empty((self._L.matrix.n, len(values))), len(values)
        while self._blocks:
            block = self._engine.leave(self._blocks.pop())
            vectors[:, stop - block.shape[1] : stop], stop = block, stop - block.shape[1]
        vectors[:, :zeros] = self._solvers.null.vectors(zeros)
        return Pairs(values, errors, vectors)
