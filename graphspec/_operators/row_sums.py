"""Telling a ready-built Laplacian, whose rows sum to zero but for rounding, from a shifted one.

A shift as small as the rounding of one row still decides what the inverse is. When in doubt the
matrix is taken as it was given, since that is never wrong.
"""

from typing import Any

import numpy as np

from .._backend import Array, Backend, Csr, as_scipy, from_gpu
from .._solvers.differences import exact_row_sums

# How far from 0 the rows' mean error may be, in standard deviations of one row's rounding.
CHANCE_BIAS = 5.0  # for different rows, before dividing by the root of their number
SHARED_BIAS = 2.5  # for rows that all round alike
LEAST_SPREAD = 0.6  # in the same unit: rows that round alike do not show their own spread
PAIRWISE_TERMS = 16  # NumPy's sum of a long row rounds as a running sum of so many does
LEAST_SIZE = 1e-291  # of a row whose rounding does not underflow; the largest row is above it
SAMPLE = 100_000  # entries that show how varied the weights are


def sum_to_zero(backend: Backend, diagonal: Array, off: Csr, given: np.dtype[Any]) -> bool:
    """Whether rounding to the dtype that the matrix was given in explains the sums of its rows."""
    xp = backend.xp
    misses = diagonal + backend.row_sums(off)
    if not backend.has_any(misses != 0):
        return True
    eps = float(np.finfo(given).eps) if given.kind in "fc" else 0.0
    terms = (off.indptr[1:] - off.indptr[:-1]).astype(np.float64)
    sizes = backend.row_sums(off._replace(data=abs(off.data)))
    if backend.has_any(~(abs(misses) <= 2 * eps * xp.sqrt(terms + 4) * sizes)):
        return False
    if _add_exactly(backend, off, sizes, eps):
        return False

    # A shift moves every row one way. Rounding mostly does not, though a long sum drops its tiny
    # terms and so falls short, and a running sum of equal terms drifts.
    sums = exact_row_sums(backend, diagonal, off)
    has_edges = sizes > LEAST_SIZE
    errors = from_gpu(sums[has_edges] / (eps * sizes[has_edges]))
    terms = from_gpu(terms[has_edges])
    if errors.mean() < 0:
        is_unbiased = (errors / _deviation(terms)).mean() >= -SHARED_BIAS
    else:
        scores = errors / _deviation(terms.clip(max=PAIRWISE_TERMS))
        weights = from_gpu(off.data[:: 1 + len(off.data) // SAMPLE])
        independent = min(_variety(from_gpu(sizes[has_edges])), _variety(weights))
        chance = max(scores.std(), LEAST_SPREAD) / np.sqrt(independent)
        is_unbiased = scores.mean() <= min(SHARED_BIAS, CHANCE_BIAS * chance)
    return bool(is_unbiased) or _is_a_running_sum(diagonal, off, given)


def _deviation(terms: Array) -> Array:
    """Of a sum's rounding, in epsilons of itself.

    Each addition, and the rounding of the entries, is off by an even share of half a last place.
    """
    return np.sqrt((terms / 3 + 2) / 12)


def _is_a_running_sum(diagonal: Array, off: Csr, given: np.dtype[Any]) -> bool:
    """Whether the diagonal is, to the last bit, what adding up each row from the left gives."""
    dtype = np.result_type(np.finfo(given).dtype, np.float32)
    sums = as_scipy(off).astype(dtype) @ np.ones(len(diagonal), dtype)
    return bool((sums == -from_gpu(diagonal)).all())


def _add_exactly(backend: Backend, off: Csr, sizes: Array, eps: float) -> bool:
    """Whether the entries have so few digits, as whole numbers do, that no sum of them rounds."""
    xp = backend.xp
    last_place = xp.ldexp(xp.full(len(sizes), eps), xp.frexp(sizes + LEAST_SIZE)[1] - 1)
    # With digits to spare, since a rounded entry ends in a few zeros now and then.
    multiples = off.data / (16 * last_place[backend.rows(off)])
    return not backend.has_any(multiples != xp.floor(multiples))


def _variety(values: Array) -> float:
    """How many different values there are in effect, where equal ones have equal rounding."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(1 / (shares**2).sum())
