"""Reading a user's matrix on the host, as plain arrays.

Making one SciPy array takes as long as all the checks on a graph of 50 nodes, so a matrix that
needs no repair is read without any.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .arrays import Array, Csr, as_scipy
from .policy import Policy
from .threads import loading_kernels

MODERATE = 1e290  # the largest entry is within this factor of 1, so that no sum overflows
FEW_ENTRIES = 3_000  # up to so many, a sort takes less than setting up SciPy's transpose


def from_scipy(csr: sp.csr_array) -> Csr:
    return Csr(csr.indptr.astype(np.int64), csr.indices.astype(np.int32, copy=False), csr.data)


def from_dense(matrix: Array) -> Csr:
    height, width = np.shape(matrix)
    flat = np.asarray(matrix, np.float64).ravel()
    (places,) = (flat != 0).nonzero()
    indptr = places.searchsorted(np.arange(height + 1) * width)
    data = flat[places]
    places %= width
    return Csr(indptr, places.astype(np.int32), data)


def canonical_copy(matrix: Any) -> Csr | None:
    """A compressed matrix's arrays, if they are consistent and its rows sorted without duplicates.

    For a CSC matrix they are those of its transpose.
    """
    rows, columns = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    indptr, indices, data = matrix.indptr, matrix.indices, matrix.data
    if len(indptr) != rows + 1 or indptr[0] != 0 or not indptr[-1] == len(indices) == len(data):
        return None
    if np.count_nonzero(indptr[1:] < indptr[:-1]):
        return None
    if len(indices):
        least, greatest = _extremes(indices)
        if least < 0 or greatest >= columns:
            return None
    indptr = indptr.astype(np.int64)
    is_out_of_order = np.empty(len(indices) + 1, bool)
    np.less_equal(indices[1:], indices[:-1], out=is_out_of_order[1:-1])
    is_out_of_order[indptr] = False  # each row starts afresh
    if np.count_nonzero(is_out_of_order):
        return None
    return Csr(indptr, indices.astype(np.int32), data.astype(np.float64))


def repaired(matrix: Any) -> Csr:
    """Any sparse matrix, with its rows sorted, its duplicates summed and its zeros dropped."""
    if matrix.format in ("csr", "csc"):
        # Not `astype`, which sums the caller's duplicates in place and in their narrow dtype.
        parts = matrix.data.astype(np.float64), matrix.indices.copy(), matrix.indptr.copy()
        copy = type(matrix)(parts, shape=matrix.shape)
        copy.check_format()  # the kernels trust every index
        csr = copy.tocsr()
    else:
        coo = matrix.tocoo()
        csr = sp.csr_array((coo.data.astype(np.float64), coo.coords), shape=coo.shape)
    csr.sum_duplicates()
    csr.eliminate_zeros()
    return from_scipy(csr)


def _extremes(values: Array) -> tuple[Any, Any]:
    """The least and the greatest in a vector, or NaN if it holds one."""
    return values[values.argmin()], values[values.argmax()]  # `min` takes longer to set up


def rows_of(csr: Csr) -> Array:
    indptr = csr.indptr
    return np.arange(len(indptr) - 1, dtype=np.int32).repeat(indptr[1:] - indptr[:-1])


def tidy_dense(matrix: Array, signed: bool) -> tuple[Csr, bool] | None:
    """The entries and whether there are loops, if the matrix is symmetric and valid."""
    matrix = np.asarray(matrix)
    if np.count_nonzero(matrix != matrix.T):
        return None
    csr = from_dense(matrix)
    has_loops = bool(np.count_nonzero(matrix.diagonal()))
    return (csr, has_loops) if _are_valid(csr.data, signed) else None


def tidy_compressed(matrix: Any, signed: bool, policy: Policy) -> tuple[Csr, bool] | None:
    """The entries and whether there are loops, if the matrix is symmetric, valid and canonical."""
    csr = canonical_copy(matrix)
    if csr is None or not _are_valid(csr.data, signed):
        return None
    is_symmetric, has_loops = symmetry_and_loops(csr, policy)
    return (csr, has_loops) if is_symmetric else None


def _are_valid(weights: Array, signed: bool) -> bool:
    """Whether there are some, none is 0 or wrongly negative, and the largest is moderate."""
    if not len(weights):
        return False
    least, greatest = _extremes(np.abs(weights) if signed else weights)
    return bool(least > 0 and 1 / MODERATE <= greatest <= MODERATE)


def suits_kernel(csr: Csr, policy: Policy) -> bool:
    """Whether even one product would load the kernels."""
    entries = len(csr.data)
    return entries > policy.least_job_to_compile(len(csr.indptr) - 1, entries)


def symmetry_and_loops(csr: Csr, policy: Policy) -> tuple[bool, bool]:
    """Whether a valid, canonical matrix equals its transpose, and whether it has any loop."""
    if suits_kernel(csr, policy):
        with loading_kernels():
            from .cpu.checking import inspect
        return inspect(csr, signed=True)
    if len(csr.data) > FEW_ENTRIES:
        matrix = as_scipy(csr)
        mirror = matrix.tocsc()
        pairs = zip(csr, (mirror.indptr, mirror.indices, mirror.data))
        return all(np.array_equal(*pair) for pair in pairs), bool(matrix.diagonal().any())
    rows = rows_of(csr)
    order = csr.indices.argsort(kind="stable")
    # If the rows in this order are the columns, each node has as many of one as of the other.
    differs = (rows[order] != csr.indices) | (csr.data[order] != csr.data)
    return not np.count_nonzero(differs), bool(np.count_nonzero(rows == csr.indices))
