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
    proven = (None, None) if facts.stated else facts.ends
    exact_low, exact_high = facts.is_laplacian, facts.reaches_top
    least, most = -matrix.comm.largest(-matrix.diagonal), matrix.comm.largest(matrix.diagonal)
    if matrix.longest_row == 0:
        yield Enclosure(least, least, most, most)
        return

    # A Laplacian that comes ready built has its end at the constant signal.
    if proven == (None, None):
        mean = _mean_row_sum(matrix)
        least, most = min(least, mean), max(most, mean)
    low = -_proven_top(matrix, -1) if proven[0] is None else proven[0]
    high = _proven_top(matrix, +1) if proven[1] is None else proven[1]
    radius = max(-low, high)
    low -= PADDING * radius * (proven[0] is None)
    high += PADDING * radius * (proven[1] is None)
    inner_low, inner_high = low if exact_low else least, high if exact_high else most

    def combine(bottom: tuple[float, float], top: tuple[float, float]) -> Enclosure:
        padding = PADDING * max(-bottom[1], top[1])
        return Enclosure(
            max(low, bottom[1] - padding),
            max(low, min(inner_low, bottom[0])),
            min(high, max(inner_high, top[0])),
            min(high, top[1] + padding),
        )

    if matrix.n <= matrix.policy.dense_bounds:
        first, last = map(float, np.linalg.eigvalsh(matrix.to_scipy().toarray())[[0, -1]])
        yield combine((low, low) if exact_low else (first, first), (last, last))
        return

    yield Enclosure(low, inner_low, inner_high, high)
    lanczos = Lanczos(matrix, radius, steps)
    while not lanczos.exhausted and len(lanczos.alphas) < MOST_STEPS:
        lanczos.advance(max(8, len(lanczos.alphas) // 4))
        yield combine(
            (low, low) if exact_low else lanczos.end(-1),
            (high, high) if exact_high else lanczos.end(+1),
        )


def _mean_row_sum(matrix: Matrix) -> float:
    """The Rayleigh quotient of the constant signal."""
    total = float((matrix.diagonal / matrix.n).sum() + (matrix.off.data / matrix.n).sum())
    return float(matrix.comm.sum(np.array(total)))


def _proven_top(matrix: Matrix, sign: int) -> float:
    """An upper bound on the eigenvalues of sign · M, by Collatz and Wielandt.

    They are at most those of B, the same matrix with magnitudes off the diagonal, and those are
    at most max(Bv / v) for any positive v. Power steps make v a good choice.
    """
    largest, xp = matrix.comm.largest, matrix.backend.xp
    shift = -largest(-sign * matrix.diagonal)
    magnitudes = matrix.like(sign * matrix.diagonal - shift, xp.abs(matrix.off.data))
    engine = magnitudes.engine(1, _POWER_STEPS)
    v, product = xp.ones((matrix.rows, 1)), xp.empty((matrix.rows, 1))
    ratios = []
    for _ in range(_POWER_STEPS):
        engine.step(Step(product, v))
        ratios.append(largest(product / v))
        # Adding some of v keeps it positive, and stops it swinging on a bipartite graph.
        v *= 0.1
        v += product / ratios[-1]
    return min(ratios) + shift


def top_by_degrees(matrix: Matrix, facts: Facts) -> float:
    """Merris's bound for a Laplacian: the most that a degree and its neighbours' mean add up to."""
    engine, unit, xp = matrix.engine(1, 12), matrix.largest_entry, matrix.backend.xp
    degrees = engine.enter(matrix.diagonal[:, None] / unit, float)
    v = engine.enter(facts.null_vector[:, None], float) * xp.maximum(degrees, 1e-3)
    engine.step(Step(product := xp.empty_like(v), v, a=1 / unit))
    return unit * matrix.comm.largest(2 * degrees - product / v) * (1 + 1e-9)
