"""Block Lanczos on an inverse, a slice of the spectrum at a time (Grimes, Lewis and Simon, 1994).

Lanczos alone can miss an eigenvalue. But a factor of M − σI has one negative pivot for each
eigenvalue under σ, so each slice is counted, and searched again until all of it has been found.
The counts also show where a missing value lies, and the shift moves there.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._backend import Array, Step
from .._solvers.indefinite import IndefiniteSolver
from .._solvers.systems import Breakdown
from .job import BLOCK_COLUMNS, EigenJob
from .krylov import Found, block_lanczos
from .request import ROUNDING, ROUNDING_RESIDUAL, Pairs

SLICE = 64  # pairs: orthogonalising more in one run would cost more than another factor
MOST_STALLS = 40  # runs that find nothing, or none of what is missing
FREE_MOVES = 3  # after so many stalls, a nearer shift is not helping, and runs go to their end
POOR = 0.25  # of the pairs wanted: a run that finds fewer was too far from them
APPROACH = (
    0.99  # of the way to the next value. To pass it does no harm, since the count shows that.
)
SUMMED_ERROR = (
    1e-9  # of itself: the error of a value from an indefinite factor that never subtracts
)
MOST_TIGHTENING = 1e3  # for coordinates that magnify residuals
_SEED = 0x5BE0CD19


def _place(shift: IndefiniteSolver) -> float:
    return -shift.system.shift


def _evenly(left: int) -> int:
    """How many of so many pairs the next run should find, so that all the slices are alike."""
    left = max(left, 1)
    return math.ceil(left / math.ceil(left / SLICE))


class _Aim(NamedTuple):
    """What one run of Lanczos is to find."""

    shift: IndefiniteSolver
    wanted: int
    both_sides: bool = False  # or only values above the shift
    repeats: int = 0  # how many copies of one value there may be


class _Shortfall(NamedTuple):
    low: float
    high: float
    missing: int


class SpectrumWalk:
    """`solver_at(σ)` solves with M − σI. All the methods may raise `Breakdown`."""

    def __init__(self, job: EigenJob, solver_at: Callable[[float], IndefiniteSolver]) -> None:
        self._job = job
        self._L = L = job.L
        self._request = job.request
        self._solver_at = solver_at
        self._engine = job.domain.engine
        self._unit = L.matrix.largest_entry
        sizes = np.abs(L.matrix.diagonal)  # one tiny mass can put the unit far above all the rest
        self._typical = float(np.median(sizes[sizes > 0])) if sizes.any() else self._unit
        self._clearance = 1e-7 * self._typical  # how far beyond a value the last count may lie
        self._rng = np.random.default_rng(_SEED)
        self._nulls = job.null.size
        self._values = np.zeros(self._nulls)
        self._errors = np.zeros(self._nulls)
        self._blocks: list[Array] = []  # the vectors of the values that follow the zeros
        self._counts: dict[float, int] = {}  # of the eigenvalues under each place
        self.factors = 0  # made so far
        self.seconds = 0.0  # that the runs have taken, by the model

    def run(self) -> Iterator[int]:
        """Find the pairs asked for and one more. Before each run it yields how many are to come."""
        request = self._request
        asked = 1 + (request.k or self._count(self._past_cutoff))
        self._require_room(asked)
        if request.near is None:
            goal, shift = asked, self._lowest_shift()
        else:  # the zeros are known, but may be far away
            goal, shift = asked + self._nulls, self._shift_near(request.near)
        aim = _Aim(shift, _evenly(goal - self._nulls), both_sides=request.near is not None)

        stalls, missing = 0.0, 0
        while stalls < MOST_STALLS:
            known = len(self._values)
            total = max(goal, known + (max(1, missing) if request.whole else 1))
            self._require_room(total)
            self._job.bar.show(known / total, f"{known:,} pairs")
            yield total - known

            found = self._search(aim, may_move=stalls < FREE_MOVES)
            stalls = 0 if len(found.inverses) and not missing else stalls + 1
            wanted = _evenly(goal - len(self._values))
            edge, is_last = self._edge(_place(aim.shift), found, stalls)
            if request.near is not None and not is_last:
                is_poor = found.is_crowded or len(found.inverses) < POOR * aim.wanted
                shift = self._shift_towards(aim.shift, found) if is_poor else aim.shift
                # Past the goal, one value keeps coming. Each run then seeks as many copies again.
                repeats = min(SLICE, max(0, len(self._values) - goal))
                aim = _Aim(shift, max(wanted, repeats), both_sides=True, repeats=repeats)
                continue

            at_edge = None if is_last else self._factor(edge)
            count = self._count(edge)
            were_missing = missing
            missing = count - int(np.count_nonzero(request.key(self._values) < edge))
            if 0 <= missing < were_missing:
                stalls = 0
            if missing > 0:
                most = SLICE if request.whole else min(SLICE, asked)
                aim = self._aim_at_missing(aim, found, self._values[known:], most)
            elif missing < 0:  # more were found than there are, so rounding has spoilt the count
                stalls += 10
                self._clearance *= 100  # since a pivot near zero is the usual cause
            elif is_last:
                return
            else:
                assert at_edge is not None
                aim = _Aim(aim.shift if at_edge.refinements is None else at_edge, wanted)
                stalls /= 2
        raise Breakdown

    def _aim_at_missing(self, last: _Aim, found: Found, new_values: Array, most: int) -> _Aim:
        """At an interval between two counts in which values are still missing."""
        shortfalls = self._shortfalls()
        place = _place(last.shift)
        target = place + APPROACH * self._unit * found.beyond
        low, high, missing = shortfalls[0]
        gained = int(np.count_nonzero((low <= new_values) & (new_values < high)))
        if gained >= min(POOR * last.wanted, BLOCK_COLUMNS) and not found.is_crowded:
            # A run finds only as many copies of a value as its block has columns.
            wanted = min(missing, most)
            return _Aim(last.shift, wanted, both_sides=True, repeats=wanted)

        if around := [each for each in shortfalls if each.low < target < each.high]:
            low, high, missing = around[0]
        elif place <= low and high <= target < math.inf:  # a cluster at its far end may hide them
            target = low + APPROACH * (high - low)
        elif target <= low and high <= place:
            target = high - APPROACH * (high - low)
        else:
            target = low + self._rng.uniform(0.4, 0.6) * (high - low)
        room = min(target - low, high - target)
        return _Aim(self._shift_near(target, room), min(missing, most), both_sides=True)

    def _shortfalls(self) -> list[_Shortfall]:
        """The intervals that lack values, from the one with the lowest keys."""
        request = self._request
        places = np.array(sorted(self._counts))
        # A count within the error of a value may have taken it for either side.
        is_clear = (np.abs(places[:, None] - self._values) >= self._errors).all(axis=1)
        is_clear[[0, -1]] = True
        places = places[is_clear]
        known = np.searchsorted(np.sort(self._values), places)
        lacking = np.diff([self._counts[place] for place in places] - known)
        lows, highs = places[:-1], places[1:]
        nearest = lows if request.near is None else np.clip(request.near, lows, highs)
        order = np.argsort(request.key(nearest), kind="stable")
        found = [_Shortfall(lows[k], highs[k], int(lacking[k])) for k in order if lacking[k] > 0]
        return found or [_Shortfall(places[0], places[-1], 1)]

    def _require_room(self, total: int) -> None:
        n = self._L.matrix.n
        self._job.require_memory(min(total, n) + 2 * SLICE)
        self._job.require_few(math.inf if total > n else total - self._nulls)

    # Shifts and counts.

    def _factor(self, place: float) -> IndefiniteSolver:
        self.factors += 1
        shift = self._solver_at(place)
        self._counts[place] = shift.negatives
        return shift

    def _count(self, edge: float) -> int:
        """How many eigenvalues have a key under the edge."""
        near = self._request.near
        if near is None:
            return self._count_under(edge)
        return self._count_under(near + edge) - self._count_under(near - edge) if edge > 0 else 0

    def _count_under(self, place: float) -> int:
        return self._counts[place] if place in self._counts else self._factor(place).negatives

    @property
    def _past_cutoff(self) -> float:
        """A cutoff is often a round number, and so an eigenvalue or a diagonal entry."""
        return self._request.last_key + 6e-8 * abs(self._request.last_key)

    def _lowest_shift(self) -> IndefiniteSolver:
        """At the bottom of the spectrum. Its bound may be loose, so 0 is tried first."""
        places = [0.0]
        if not self._L.facts.is_laplacian:
            tiny, bounds = 1e-10 * self._unit, self._L.enclosure()
            places = [bounds.low - tiny]
            if bounds.low < 0 <= bounds.inner_low + tiny:
                places.insert(0, -tiny)
        for place in places:
            if not (shift := self._factor(place)).negatives:
                return shift
        raise Breakdown

    def _shift_near(self, target: float, room: float = math.inf) -> IndefiniteSolver:
        """A round number is often an eigenvalue or a diagonal entry, so it is avoided.

        The shift moves further while the factor is poor, at first by less than the `room`.
        """
        size = max(abs(target), 1e-3 * self._typical)
        for offset in min(1e-7, 1e-3 * room / size), 1e-5, 1e-4, 1e-3, 1e-2, 1:
            with suppress(Breakdown):
                shift = self._factor(target + 0.618 * offset * size)
                if shift.refinements is not None:
                    return shift
        raise Breakdown

    def _shift_towards(self, shift: IndefiniteSolver, found: Found) -> IndefiniteSolver:
        """Most of the way to the next value, as far as the last run could tell where that is."""
        if abs(found.beyond) == math.inf:
            return shift
        distance = self._unit * found.beyond
        return self._shift_near(_place(shift) + APPROACH * distance, abs(distance))

    @property
    def _reached(self) -> slice:
        """The values that the walk has come to. The zeros are known even if they are far away."""
        near, others = self._request.near, self._values[self._nulls :]
        if near is None or abs(near) <= np.abs(others - near).max(initial=0):
            return slice(None)
        return slice(self._nulls, None)

    def _edge(self, place: float, found: Found, stalls: float) -> tuple[float, bool]:
        """A key in a gap; and whether the work is done, if no value under it is missing."""
        request = self._request
        keys, errors = request.key(self._values[self._reached]), self._errors[self._reached]
        order = np.argsort(keys)
        keys, errors = keys[order], errors[order]
        share = self._rng.uniform(0.4, 0.6)  # of a gap. The very middle may be an eigenvalue.
        size = request.size(keys, errors)
        if size < len(keys):
            if not stalls and self._is_settled_by_first_count(keys, errors, size):
                return self._past_cutoff, True
            return self._last_edge(keys, errors, size, min(place, keys[0], 0.0), share), True
        beyond = place + self._unit * min(abs(found.beyond), found.reach)
        if not len(found.inverses):  # the search was too far away
            return place + (beyond - place) * APPROACH**stalls, False
        before_crowd = place + (beyond - place) * APPROACH
        if found.is_crowded and (keys + errors).max() < before_crowd:
            return before_crowd, False
        ahead = np.append(place, keys[keys > place][-4:])[-4:]
        gaps = np.append(np.diff(ahead), (beyond - ahead[-1]) / 2)
        return float(ahead[gaps.argmax()] + share * gaps.max()), False

    def _is_settled_by_first_count(self, keys: Array, errors: Array, size: int) -> bool:
        """Whether the count just past a cutoff is clear of it, and of every value, by any error."""
        if self._request.cutoff is None:
            return False
        lower = keys[:size].max(initial=self._request.last_key)
        margin = 2 * errors.max()
        return bool(lower + margin < self._past_cutoff < keys[size] - margin)

    def _last_edge(
        self, keys: Array, errors: Array, size: int, bottom: float, share: float
    ) -> float:
        """Just above the last whole eigenspace among the first `size` keys."""
        start = max(end for end in self._request.ends(keys, errors) if end <= size)
        lower = keys[start - 1] + errors[start - 1] if start else bottom
        lower = max(lower, self._request.last_key)
        upper = keys[start] - errors[start]
        near_enough = max(1e-3 * abs(lower), self._clearance)
        edge = lower + share * min(upper - lower, near_enough)
        if start < size:  # a repeated value is cut, and nothing may hide just under it
            edge = max(edge, upper - 30 * share * errors[start:].min() - 1e-11 * abs(upper))
        return float(edge)

    # One run of Lanczos.

    def _search(self, aim: _Aim, may_move: bool) -> Found:
        """Lock the pairs that one run finds."""
        engine, backend = self._engine, self._L.backend
        shift, wanted, both_sides, repeats = aim
        # Far below the shift, a known pair is as harmless as the top of the spectrum.
        recent = self._blocks if both_sides else self._recent(_place(shift))

        def deflate(block: Array, known: list[Array] = recent) -> None:
            if self._nulls:
                self._job.domain.projector.remove(block)
            for vectors in known:
                backend.times(vectors, -engine.inner(vectors, block), block, add=True)

        deflated = sum(block.shape[1] for block in recent)

        def invert(block: Array) -> Array:
            costs = self._job.costs(block.shape[1])
            solves = 1 + (shift.refinements or 0)
            self.seconds += solves * costs.substitution(shift.entries)
            self.seconds += costs.projection(deflated + 2 * wanted) + costs.passes(25)
            return shift.solve(block)

        # The rounding of a known pair, magnified by the inverse, hides what lies too far beyond it.
        distances = np.abs(self._values - _place(shift)) / self._unit
        found = block_lanczos(
            invert,
            deflate,
            engine,
            self._rng,
            room=(self._L.matrix.n, self._nulls + deflated),
            wanted=wanted,
            repeats=repeats,
            both_sides=both_sides,
            may_move=may_move,
            reach=1e18 * distances[distances > 0].min(initial=1),
            tol=self._job.tol / min(self._L.coordinates.amplification, MOST_TIGHTENING),
        )
        if len(found.inverses):
            deflate(found.vectors, self._blocks)
            self._lock(shift, found)
        return found

    def _recent(self, place: float) -> list[Array]:
        """The blocks that hold a value above the shift, or among the last few under it."""
        tops = np.cumsum([self._nulls, *(block.shape[1] for block in self._blocks)])
        below = np.sort(self._values[self._values < place])[-SLICE // 2 :]
        least = below.min(initial=place)
        spans = zip(self._blocks, tops, tops[1:])
        return [block for block, start, stop in spans if self._values[start:stop].max() >= least]

    def _lock(self, shift: IndefiniteSolver, found: Found) -> None:
        """Each value comes from its Rayleigh quotient or from the inverse, whichever is surer."""
        L, engine, unit, vectors = self._L, self._engine, self._unit, found.vectors
        image = engine.empty(vectors.shape, float)
        engine.step(Step(image, vectors, a=1 / unit))
        values = engine.dot(vectors, image)
        engine.combine(image, vectors, -values)
        errors = np.sqrt(engine.dot(image, image))
        if not errors.max() <= max(self._job.tol, ROUNDING_RESIDUAL):
            raise Breakdown
        diagonal = engine.enter(L.matrix.diagonal[:, None] / unit, float)
        errors += ROUNDING * (np.sqrt(engine.dot(vectors, vectors, diagonal**2)) + np.abs(values))

        if L.facts.is_laplacian and shift.is_by_sums:
            place, distances = _place(shift), 1 / found.inverses
            inverted = place / unit + distances
            is_direct = L.facts.attracts and place == 0
            relative = ROUNDING * math.sqrt(len(vectors)) if is_direct else SUMMED_ERROR
            own_errors = relative * np.abs(inverted) + found.misses * np.abs(distances)
            values = np.where(own_errors < errors, inverted, values)
            errors = np.minimum(own_errors, errors)
        self._values = np.append(self._values, unit * values)
        self._errors = np.append(self._errors, unit * errors)
        self._blocks.append(vectors)

    def pairs(self) -> Pairs:
        """All that were found. Each block is freed as soon as it has been copied."""
        values, errors = self._values[self._reached], self._errors[self._reached]
        self._job.require_memory(len(values))
        vectors = np.empty((self._L.matrix.n, len(values)))
        stop = len(values)
        while self._blocks:
            block = self._engine.leave(self._blocks.pop())
            vectors[:, stop - block.shape[1] : stop] = block
            stop -= block.shape[1]
        vectors[:, :stop] = self._job.null.vectors(stop)
        return Pairs(values, errors, vectors)
