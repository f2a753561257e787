"""Telling a ready-built Laplacian, whose rows sum to zero but for rounding, from a shifted one.

A shift as small as the rounding of one row still decides what the inverse is. When in doubt the
matrix is taken as it was given, since that is never wrong.
"""

import numpy as np

from .._backend import Array, Backend, Csr, from_gpu
from .._solvers.differences import exact_row_sums

# In standard deviations of one row's rounding: how far the mean of many different rows may be from
# 0, and how far that of rows which all round alike.
CHANCE_BIAS, SHARED_BIAS = 5.0, 2.5
SAMPLE = 100_000  # entries that show how varied the weights are


def sum_to_zero(backend: Backend, diagonal: Array, off: Csr, eps: float) -> bool:
    """Whether rounding to a precision of `eps` explains the sums of the rows."""
    xp, misses = backend.xp, diagonal + backend.row_sums(off)
    if not bool(misses.any()):
        return True
    terms = (off.indptr[1:] - off.indptr[:-1]).astype(np.float64)
    sizes = backend.row_sums(off._replace(data=abs(off.data)))
    if not bool((abs(misses) <= 2 * eps * xp.sqrt(terms + 4) * sizes).all()):
        return False
    if _add_exactly(backend, off, sizes, eps):
        return False

    # Rounding goes up as often as down, and a shift does not. Each addition in a row, and the last
    # rounding of its entries, is off by an even share of half a unit in the last place.
    has_edges = sizes > 0
    deviations = (eps * sizes * xp.sqrt((terms / 3 + 2) / 12))[has_edges]
    scores = from_gpu(exact_row_sums(backend, diagonal, off)[has_edges] / deviations)
    weights = from_gpu(off.data[:: 1 + len(off.data) // SAMPLE])
    independent = min(_variety(scores), _variety(weights))
    allowed = min(SHARED_BIAS, CHANCE_BIAS * max(1.0, scores.std()) / np.sqrt(independent))
    return bool(abs(scores.mean()) <= allowed)


def _add_exactly(backend: Backend, off: Csr, sizes: Array, eps: float) -> bool:
    """Whether the entries have so few digits, as whole numbers do, that no sum of them rounds."""
    xp = backend.xp
    last_place = xp.ldexp(xp.full(len(sizes), eps), xp.frexp(sizes)[1] - 1)
    # With digits to spare, since a rounded entry ends in a few zeros now and then.
    multiples = off.data / (16 * last_place[backend.rows(off)])
    return bool((multiples == xp.floor(multiples)).all())


def _variety(values: Array) -> float:
    """How many different values there are in effect, where equal ones have equal rounding."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(1 / (shares**2).sum())
