"""The derivative of a Chebyshev series, in the matrix or in a resolvent of it."""

from collections.abc import Callable, Generator
from typing import NamedTuple

from ..._backend import Array, Floats, Matrix, Step, namespace
from ..series import Interval

Products = Generator[tuple[Array, Array], None, Array]


class Variable(NamedTuple):
    """The X of a series. It is M itself, or gain · (M + shift)⁻¹ if it has a gain."""

    times: Callable[[Array], Array]
    gain: float | None = None
    # Rounding grows in any space that lies outside the series' interval, so this removes it.
    within: Callable[[Array], Array] = lambda block: block

    @classmethod
    def of(cls, matrix: Matrix, columns: int, degree: int) -> "Variable":
        engine = matrix.engine(columns, 3 * degree + 1)

        def times(x: Array) -> Array:
            block = engine.enter(x, float)
            out = engine.empty(block.shape, float)
            engine.step(Step(out, block))
            return engine.leave(out)

        return cls(times)


def of_series(X: Variable, interval: Interval, c: Floats, u: Array, vs: Array) -> Products:
    """For Σₖ cⱼₖ Tₖ(X̃), where X̃ has its interval mapped to [−1, 1]. It returns Σⱼ gⱼ vⱼ.

    The gradient for X̃ is b₁ uᵀ + 2 Σ bₖ₊₁ (Tₖ u)ᵀ, where the bₖ are Clenshaw's sums of the vⱼ.
    Those come from the highest k down, so the recurrence for Tₖ u is run up and then back down,
    which is as stable. So a few blocks serve for any degree.
    """
    xp, degree = namespace(u), c.shape[1] - 1

    def mixed(k: int) -> Array:
        return xp.tensordot(xp.asarray(c[:, k]), vs, 1)

    b, later_b = mixed(degree), 0.0
    if not degree:
        return b
    low, high = interval
    scale, offset = 2 / (high - low), -(high + low) / (high - low)

    def mapped(X_block: Array, block: Array) -> Array:
        return scale * X_block + offset * block

    term, below = u, 0.0
    for k in range(degree - 1):
        term, below = X.within((2 if k else 1) * mapped(X.times(term), term) - below), term
    above = None
    for k in reversed(range(degree)):
        weight, X_b, X_term = (2 if k else 1), X.times(b), X.times(term)
        if X.gain is None:
            yield weight * scale * b, term
        else:  # dX = −X dM X / gain
            yield -weight * scale / X.gain * X_b, X_term
        b, later_b = X.within(mixed(k) + weight * mapped(X_b, b) - later_b), b
        if above is not None:
            below = X.within(2 * mapped(X_term, term) - above)
        term, above = below, term
    return b
