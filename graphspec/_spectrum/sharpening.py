"""Eigenvalues far below the spectral radius, to digits of their own.

A solver's rounding moves every value by about 10⁻¹⁶ of the radius, but it hardly moves the span of
the low vectors. So that span is diagonalised again, in terms of differences along the edges, which
do not cancel. Then the lowest of those are, and so on down.
"""

import numpy as np

from .._backend import Array, Floats, from_gpu
from .._operators.core import Operator
from .._solvers.differences import Differences
from .request import ROUNDING, Pairs
from .ritz import small_eigh, value_errors

BLURRED = 2e-6  # of the scale: a value below this has fewer than eight digits
LOW = 1e-3  # of the scale: the values that are taken to the next level
MOST_LEVELS = 10


def is_blurred(lowest: Array, scale: Array) -> Array:
    return (-LOW * scale < lowest) & (lowest < BLURRED * scale)


def sharpen(L: Operator, pairs: Pairs, residuals: Floats, margins: Floats, radius: float) -> Pairs:
    """Improve ascending pairs in place. Each eigenvalue is at least its value less its margin."""
    backend, form = L.backend, Differences(L.matrix, L.facts)
    count = int(np.count_nonzero(pairs.values < LOW * radius))
    values, vectors = pairs.values / form.unit, from_gpu(pairs.vectors[:, :count]).copy()
    scale, rounding, size = radius / form.unit, np.zeros(count), count
    residuals = (residuals + ROUNDING / 20 * radius) / form.unit
    for level in range(MOST_LEVELS):
        gram, terms = form.gram(vectors[:, :size])
        if terms > 0.1 * scale:  # the form cancels, as it does where the constant is not smooth
            if level == 0:
                return pairs
            break
        values[:size], rotation = small_eigh(gram)
        vectors[:, :size] = vectors[:, :size] @ rotation
        residuals[:size] = np.sqrt(residuals[:size] ** 2 @ rotation**2)
        # The level above left its rounding between these vectors and its others.
        gaps = np.maximum(values[size] - values[:size], 1e-300) if level else np.inf
        inherited = np.minimum(rounding[:size], rounding[:size] ** 2 / gaps)
        scale = max(terms, float(np.abs(values[:size]).max()))
        rounding[:size] = inherited + ROUNDING * scale
        lower = int(np.count_nonzero(values[:size] < LOW * scale))
        if not (is_blurred(values[0], scale) and lower < size):
            break
        size = lower

    seen = slice(count + 1)
    floors = (values - margins / form.unit - residuals)[seen]
    for _ in range(3):  # each value's error bound raises its floor, which tightens the others'
        errors = 2 * value_errors(values[seen], residuals[seen], floors)[:count] + rounding
        floors[:count] = np.maximum(floors[:count], values[:count] - errors)
    errors += form.doubts(vectors)
    pairs.values[:count], pairs.errors[:count] = form.unit * values[:count], form.unit * errors
    pairs.vectors[:, :count] = backend.xp.asarray(vectors)
    return pairs
