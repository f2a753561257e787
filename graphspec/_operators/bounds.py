"""Enclosing the ends of a spectrum."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._backend import Matrix, Step
from .._solvers.facts import Facts
from .._solvers.lanczos import Lanczos

MOST_STEPS = 200_000
PADDING = 1e-13  # of the radius, for rounding
_POWER_STEPS = 10
_LONG_RUN = 200  # steps of Lanczos: a goal that may take so many is a fine one
_FEW_ENTRIES = 100_000


class Enclosure(NamedTuple):
    """low ≤ λ_min ≤ inner_low, and inner_high ≤ λ_max ≤ high."""

    low: float
    inner_low: float
    inner_high: float
    high: float

    @property
    def radius(self) -> float:
        """A lower bound on the spectral radius."""
        return max(-self.inner_low, self.inner_high)

    @property
    def slack(self) -> float:
        """The larger of the two uncertainties, beyond rounding."""
        gap = max(self.inner_low - self.low, self.high - self.inner_high)
        return max(0.0, gap - 2 * PADDING * max(-self.low, self.high))

    def within(self, fraction: float) -> bool:
        return self.slack <= fraction * (self.inner_high - self.inner_low)


def enclose(
    matrix: Matrix, facts: Facts, enough: Callable[[Enclosure], bool], steps: int
) -> Enclosure:
    """The first enclosure that is good enough, or else the best. `steps` is a guess at the work."""
    with matrix.backend.active():
        for enclosure in _narrowing(matrix, facts, steps):
            if enough(enclosure):
                break
    return enclosure


def _narrowing(matrix: Matrix, facts: Facts, steps: int) -> Iterator[Enclosure]:
    """Ever tighter enclosures: from the entries alone, and then from Lanczos."""
    known_low, known_high = (None, None) if facts.stated else facts.ends
    # Rayleigh quotients lie within the spectrum, and each diagonal entry is one.
    inner_low = -matrix.comm.largest(-matrix.diagonal)
    inner_high = matrix.comm.largest(matrix.diagonal)
    if matrix.longest_row == 0:
        yield Enclosure(inner_low, inner_low, inner_high, inner_high)
        return

    # A Laplacian that comes ready built has its end at the constant signal.
    if known_low is None and known_high is None:
        mean = _mean_row_sum(matrix)
        inner_low = min(inner_low, mean)
        inner_high = max(inner_high, mean)
    # Power steps meet a fine goal only beside a huge hub, which a small matrix cannot have.
    proven_top = _top_by_rows if _is_long_and_light(matrix, steps) else _top_by_power_steps
    low = -proven_top(matrix, -1) if known_low is None else known_low
    high = proven_top(matrix, +1) if known_high is None else known_high
    radius = max(-low, high)
    if known_low is None:
        low -= PADDING * radius
    if known_high is None:
        high += PADDING * radius
    if facts.is_laplacian:
        inner_low = low
    if facts.reaches_top:
        inner_high = high
    yield from _refinements(
        matrix, facts, Enclosure(low, inner_low, inner_high, high), radius, steps
    )


def _is_long_and_light(matrix: Matrix, steps: int) -> bool:
    """Whether the goal is fine and the matrix small. It is the same on every device."""
    return steps >= _LONG_RUN and matrix.total_entries < _FEW_ENTRIES


def _refinements(
    matrix: Matrix, facts: Facts, start: Enclosure, radius: float, steps: int
) -> Iterator[Enclosure]:
    """`start`, tightened at once by dense algebra, or else step by step by Lanczos."""
    # Each end is a pair: a value inside the spectrum, and one outside it.
    bottom = start.low, start.low
    top = start.high, start.high
    if matrix.n <= matrix.policy.dense_bounds:
        first, last = map(float, np.linalg.eigvalsh(matrix.to_scipy().toarray())[[0, -1]])
        if not facts.is_laplacian:
            bottom = first, first
        yield _tightened(start, bottom, (last, last))
        return

    yield start
    lanczos = Lanczos(matrix, radius, steps)
    # A look at the ends takes as long as several light steps.
    fewest = 16 if _is_long_and_light(matrix, steps) else 8
    while not lanczos.exhausted and len(lanczos.alphas) < MOST_STEPS:
        lanczos.advance(max(fewest, len(lanczos.alphas) // 4))
        if not facts.is_laplacian:
            bottom = lanczos.end(-1)
        if not facts.reaches_top:
            top = lanczos.end(+1)
        yield _tightened(start, bottom, top)


def _tightened(
    known: Enclosure, bottom: tuple[float, float], top: tuple[float, float]
) -> Enclosure:
    inner_low, low = bottom
    inner_high, high = top
    padding = PADDING * max(-low, high)
    return Enclosure(
        max(known.low, low - padding),
        max(known.low, min(known.inner_low, inner_low)),
        min(known.high, max(known.inner_high, inner_high)),
        min(known.high, high + padding),
    )


def _mean_row_sum(matrix: Matrix) -> float:
    """The Rayleigh quotient of the constant signal."""
    total = float((matrix.diagonal / matrix.n).sum() + (matrix.off.data / matrix.n).sum())
    return float(matrix.comm.sum(np.array(total)))


def _top_by_rows(matrix: Matrix, sign: int) -> float:
    """Gershgorin's upper bound on the eigenvalues of sign · M."""
    radii = matrix.backend.row_sums(matrix.off._replace(data=abs(matrix.off.data)))
    return matrix.comm.largest(sign * matrix.diagonal + radii)


def _top_by_power_steps(matrix: Matrix, sign: int) -> float:
    """An upper bound on the eigenvalues of sign · M, by Collatz and Wielandt.

    They are at most those of B, the same matrix with magnitudes off the diagonal, and those are
    at most max(Bv / v) for any positive v. Power steps make v a good choice.
    """
    largest = matrix.comm.largest
    xp = matrix.backend.xp
    shift = -largest(-sign * matrix.diagonal)
    magnitudes = matrix.like(sign * matrix.diagonal - shift, xp.abs(matrix.off.data))
    engine = magnitudes.engine(1, _POWER_STEPS)
    v = xp.ones((matrix.rows, 1))
    product = xp.empty((matrix.rows, 1))
    ratios = []
    for _ in range(_POWER_STEPS):
        engine.step(Step(product, v))
        ratios.append(largest(product / v))
        # Adding some of v keeps it positive, and stops it swinging on a bipartite graph.
        v *= 0.1
        v += product / ratios[-1]
    return min(ratios) + shift


def top_by_degrees(matrix: Matrix, facts: Facts) -> float:
    """Merris's bound for a Laplacian: the most that a degree and its neighbours' mean add up to.

    It is max(|L|v / v) for v = the degrees, and |L| = 2D − L.
    """
    xp = matrix.backend.xp
    engine = matrix.engine(1, 12)
    unit = matrix.largest_entry
    degrees = engine.enter(matrix.diagonal[:, None] / unit, float)
    # Any positive v gives a bound, so tiny degrees may be raised.
    v = engine.enter(facts.null_vector[:, None], float) * xp.maximum(degrees, 1e-3)
    product = xp.empty_like(v)
    engine.step(Step(product, v, a=1 / unit))
    return unit * matrix.comm.largest(2 * degrees - product / v) * (1 + 1e-9)
