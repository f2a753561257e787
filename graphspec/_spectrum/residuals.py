"""How far pairs are from being eigenpairs, by a product with the matrix."""

import numpy as np

from .._backend import Array, Floats, Step, from_gpu
from .._operators.core import Operator

COLUMNS_AT_ONCE = 32


def residuals_of(L: Operator, values: Floats, vectors: Array) -> Floats:
    """‖Mv − λv‖ for each pair, measured afresh, a few columns at a time."""
    xp, residuals = L.backend.xp, np.empty(len(values))
    scale = L.matrix.largest_entry or 1.0  # so that squares neither overflow nor vanish
    for start in range(0, len(values), COLUMNS_AT_ONCE):
        columns = slice(start, start + COLUMNS_AT_ONCE)
        engine = L.matrix.engine(len(values[columns]), 1)
        block = engine.enter(xp.ascontiguousarray(vectors[:, columns]), np.float64)
        out = xp.ascontiguousarray(block * xp.asarray(values[columns] / scale))
        engine.step(Step(out, block, a=1 / scale, c=-1.0))
        residuals[columns] = scale * np.sqrt(from_gpu(engine.dot(out, out)))
    return residuals


def excess_residual(L: Operator, residuals: Floats, tol: float) -> float:
    """The largest residual if it is above the tolerance, or is NaN; and otherwise 0."""
    worst = float(residuals.max(initial=0)) / 1.01
    # The radius is at least the largest entry, and takes longer to find.
    is_within = worst <= tol * L.matrix.largest_entry or worst <= tol * L.enclosure().radius
    return 0.0 if is_within else worst
