"""The last checks of `finding.py`, for vectors that each lie on one small component.

As dense columns they are nearly all zeros, and each pass over those would take longer than finding
the pairs did.
"""

import numpy as np
import scipy.sparse as sp

from .._backend import Floats
from .._operators.core import Operator


def residuals_of(L: Operator, values: Floats, vectors: sp.csc_array) -> Floats:
    """‖Mv − λv‖ for each pair."""
    scale = L.matrix.largest_entry or 1.0  # so that squares neither overflow nor vanish
    misses = (L.matrix.to_scipy() @ vectors - vectors * values) / scale
    residuals: Floats = scale * np.sqrt((misses * misses).sum(axis=0))
    return residuals


def with_fixed_signs(vectors: sp.csc_array, nearly_largest: float) -> sp.csc_array:
    """Each vector's first entry of so large a share of its largest is made positive."""
    vectors = vectors.sorted_indices()
    starts, counts = vectors.indptr[:-1], np.diff(vectors.indptr)
    sizes = abs(vectors.data)
    peaks = np.maximum.reduceat(sizes, starts)
    large = np.flatnonzero(sizes >= nearly_largest * peaks.repeat(counts))
    vectors.data *= np.sign(vectors.data[large[large.searchsorted(starts)]]).repeat(counts)
    return vectors
