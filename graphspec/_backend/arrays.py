"""Dense and sparse arrays, on the host or on a GPU."""

import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array: TypeAlias = Any  # a NumPy or a CuPy array
Floats: TypeAlias = NDArray[np.float64]


def on_gpu(data: object) -> bool:
    """Whether this is a dense or sparse CuPy array, without importing CuPy."""
    cupy, sparse = sys.modules.get("cupy"), sys.modules.get("cupyx.scipy.sparse")
    return bool((cupy and isinstance(data, cupy.ndarray)) or (sparse and sparse.issparse(data)))


def namespace(array: Any) -> Any:
    """CuPy for a CuPy array, and NumPy for anything else."""
    return sys.modules["cupy"] if on_gpu(array) else np


def from_gpu(data: Any) -> Any:
    """A host copy of a dense or sparse CuPy array; anything else unchanged."""
    return data.get() if on_gpu(data) else data


class Csr(NamedTuple):
    """A sparse matrix as three plain arrays."""

    indptr: Array  # int64
    indices: Array  # int32
    data: Array


def as_scipy(csr: Csr, columns: int | None = None) -> sp.csr_array:
    """A SciPy array, which shares the entries if they are on the host. It is square by default."""
    csr = Csr(*map(from_gpu, csr))
    n = len(csr.indptr) - 1
    indptr = csr.indptr.astype(np.int32) if len(csr.data) < 2**31 else csr.indptr
    return sp.csr_array((csr.data, csr.indices, indptr), shape=(n, columns or n))
