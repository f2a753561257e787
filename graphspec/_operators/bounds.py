"""Enclosing the ends of a spectrum."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._backend import Matrix, Step, largest
from .lanczos import Lanczos

Known = tuple[float | None, float | None]

DENSE_NODES = 64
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
    matrix: Matrix, kind: str, known: Known, enough: Callable[[Enclosure], bool], steps: int
) -> Enclosure:
    """The first enclosure that is good enough, or else the best. `steps` is a guess at the work."""
    with matrix.backend.active():
        for enclosure in _narrowing(matrix, kind, known, steps):
            if enough(enclosure):
                break
    return enclosure


def _narrowing(matrix: Matrix, kind: str, known: Known, steps: int) -> Iterator[Enclosure]:
    """Ever tighter enclosures: from the entries alone, and then from Lanczos."""
    proven = (None, None) if kind == "general" else known
    # The end that a graph's operator reaches exactly, with one eigenvalue for each component.
    exact_low, exact_high = kind not in ("general", "propagator"), kind == "propagator"
    least, most = (
        -largest(matrix.backend, -matrix.diagonal),
        largest(matrix.backend, matrix.diagonal),
    )
    if matrix.longest_row == 0:
        yield Enclosure(least, least, most, most)
        return

    if kind == "general":  # a Laplacian that comes ready built has its end at the constant signal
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

    if matrix.n <= DENSE_NODES:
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
    return float(matrix.backend.allsum(np.array(total)))


def _proven_top(matrix: Matrix, sign: int) -> float:
    """An upper bound on the eigenvalues of sign · M, by Collatz and Wielandt.

    They are at most those of B, the same matrix with magnitudes off the diagonal, and those are
    at most max(Bv / v) for any positive v. Power steps make v a good choice.
    """
    backend, xp = matrix.backend, matrix.backend.xp
    shift = -largest(backend, -sign * matrix.diagonal)
    magnitudes = matrix.off._replace(data=xp.abs(matrix.off.data))
    engine = backend.matrix(sign * matrix.diagonal - shift, magnitudes).engine(
        1, _POWER_STEPS, repeatable=True
    )
    v, product = xp.ones((matrix.rows, 1)), xp.empty((matrix.rows, 1))
    ratios = []
    for _ in range(_POWER_STEPS):
        engine.step(Step(product, v))
        ratios.append(largest(backend, product / v))
        # Adding some of v keeps it positive, and stops it swinging on a bipartite graph.
        v *= 0.1
        v += product / ratios[-1]
    return min(ratios) + shift
