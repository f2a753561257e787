"""Checking a user's matrix, and making our own symmetric copy of it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._backend import Array, Backend, Csr
from .._backend.reading import MODERATE
from .._backend.seam import largest_entry
from .._errors import one_of
from .._masked import unmasked
from .foreign import as_adjacency, describe

MAX_NODES = 2**31 - 1  # column indices are int32

SYMMETRIZE: dict[str | None, Callable[[Any, Array, Array], Array]] = {
    None: lambda xp, a, b: xp.where(a == b, a, a / 2 + b / 2),
    "max": lambda xp, a, b: xp.maximum(a, b),
    "mean": lambda xp, a, b: a / 2 + b / 2,
    "sum": lambda xp, a, b: a + b,
}


def read_symmetric(backend: Backend, A: Any, symmetrize: str | None, signed: bool = False) -> Any:
    return symmetric_parts(backend, square(A), symmetrize, signed)


def symmetric_parts(
    backend: Backend, matrix: Any, symmetrize: str | None, signed: bool = False
) -> tuple[Array, Csr]:
    """The diagonal and the rest of this process's rows: checked, exactly symmetric, in float64."""
    one_of("symmetrize", symmetrize, tuple(SYMMETRIZE))
    tidy = None
    if symmetrize != "sum":  # the other rules leave a symmetric matrix as it is
        tidy = backend.read_tidy(matrix, signed)
    if tidy is None:
        diagonal, off = split_diagonal(backend, _symmetric(backend, matrix, symmetrize, signed))
        require_moderate(largest_entry(backend, backend.comm, diagonal, off))
        return diagonal, off
    csr, has_loops = tidy
    if has_loops:
        return split_diagonal(backend, csr)
    return np.zeros(matrix.shape[0]), csr


def require_moderate(size: float) -> None:
    """With this much room no degree, bound or recurrence overflows."""
    if size > MODERATE or 0 < size < 1 / MODERATE:
        raise ValueError(
            f"the largest entry is {size:g}, too near the limits of float64; "
            "multiply the matrix by a constant that brings it nearer to 1"
        )


def _symmetric(backend: Backend, matrix: Any, symmetrize: str | None, signed: bool) -> Csr:
    csr = backend.comm.together(lambda: read_weights(backend, matrix, signed))
    csr, mirror = backend.with_mirror(csr)  # beside each A[i, j], the mirror holds A[j, i]
    if not symmetrize:
        is_exact = not backend.has_any(csr.data != mirror)

        def check() -> None:
            if not is_exact:
                _require_symmetry(backend, csr, mirror, matrix.dtype, signed)

        backend.comm.together(check)  # even if this process's own rows are exact
        if is_exact:
            return csr
    with np.errstate(over="ignore"):
        return csr._replace(data=SYMMETRIZE[symmetrize](backend.xp, csr.data, mirror))


def read_weights(backend: Backend, matrix: Any, signed: bool = False) -> Csr:
    xp = backend.xp
    csr = backend.read(matrix)
    if backend.has_any(~xp.isfinite(csr.data)):
        i, j, p = _first(backend, csr, ~xp.isfinite(csr.data))
        raise ValueError(f"entry ({i}, {j}) is {float(csr.data[p])}; all entries must be finite")
    if not signed and backend.has_any(csr.data < 0):
        i, j, p = _first(backend, csr, csr.data < 0)
        raise ValueError(
            f"edge ({i}, {j}) has the negative weight {float(csr.data[p]):g}. Weights must be 0 or "
            "more. For a signed graph use gs.laplacian(A, signed=True), and for a Laplacian that "
            "is already built use gs.operator"
        )
    return csr


def real_matrix(matrix: Any, kinds: str = "biuf") -> Any:
    matrix = as_adjacency(matrix)
    if np.ma.is_masked(matrix):
        raise TypeError("the matrix has masked entries; give them values first, with .filled(0)")
    if hasattr(matrix, "matvec"):
        raise TypeError(
            f"a {type(matrix).__name__} only multiplies, and the entries themselves are needed. "
            "Pass a sparse or dense matrix; graphspec's own maps give theirs with .tocsr()"
        )
    if not hasattr(matrix, "dtype"):
        # NumPy would take any container apart item by item, which for some never ends.
        is_nested = isinstance(matrix, Sequence) and not isinstance(matrix, str | bytes)
        if not (
            is_nested or hasattr(matrix, "__array__") or hasattr(matrix, "__array_interface__")
        ):
            raise TypeError(f"expected a sparse or dense matrix, not {describe(matrix)}")
        matrix = np.asarray(unmasked(matrix))
    kind = getattr(matrix.dtype, "kind", "")
    if kind not in tuple(kinds):
        message = f"the matrix must be a sparse or dense real array, not {matrix.dtype}"
        if kind == "c":
            message += "; gs.operator takes a complex Hermitian one"
        raise TypeError(message)
    return matrix


def square(matrix: Any, kinds: str = "biuf") -> Any:
    matrix = real_matrix(matrix, kinds)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"the matrix must be square, (nodes, nodes), not {matrix.shape}")
    if not 1 <= matrix.shape[0] <= MAX_NODES:
        raise ValueError(f"a graph needs 1 to {MAX_NODES:,} nodes, not {matrix.shape[0]:,}")
    return matrix


def _require_symmetry(backend: Backend, csr: Csr, mirror: Array, dtype: Any, signed: bool) -> None:
    """|A[i, j] − A[j, i]| must be no more than rounding in the user's dtype explains."""
    xp = backend.xp
    larger = xp.maximum(xp.abs(csr.data), xp.abs(mirror))
    # A kernel's exp(−d) magnifies the rounding of d by d, and ends in subnormal numbers.
    if dtype.kind == "f" and dtype.itemsize < 8:
        eps = float(np.finfo(dtype).eps)
        tiny = float(np.finfo(np.float32).tiny)
        rounding = min(2e-3, 64 * eps)  # 2e-3 is two epsilons of float16
        exponents = -xp.log(xp.maximum(larger, tiny))
        allowed = xp.maximum(rounding, xp.minimum(2e-3, 4 * eps * exponents)) * larger
        allowed += min(tiny, 1e-10 * float(larger.max()))
    else:
        rounding = 1e-12
        allowed = 1e-8 * larger + 1e-300
    if signed:  # an entry that is the remains of a cancellation is as uncertain as its row
        sizes = backend.row_sums(csr._replace(data=xp.abs(csr.data)))
        allowed += rounding / 16 * xp.minimum(sizes[backend.rows(csr)], sizes[csr.indices])
    wrong = xp.abs(csr.data / 2 - mirror / 2) > allowed / 2  # halves cannot overflow
    if backend.has_any(wrong):
        i, j, p = _first(backend, csr, wrong)
        message = (
            f"the matrix is not symmetric: entry ({i}, {j}) is {float(csr.data[p])} but ({j}, {i}) "
            f"is {float(mirror[p])}. "
        )
        if signed and backend.has_any(backend.rows(csr) == csr.indices):
            message += (
                "If it came from an operator with a mass, use L.restricted(nodes) for a part of "
                "that, or gs.operator(L.stiffness, mass=L.mass). Symmetrizing would make it wrong. "
                "Otherwise, pass "
            )
        else:
            message += "Pass "
        message += "symmetrize='max', 'mean' or 'sum' to say how the two directions combine"
        if not signed:
            message += (
                "; 'max' suits a list that has each edge once. Only filters and eigenvectors can "
                "keep the directions, through gs.magnetic_laplacian"
            )
        raise ValueError(message)


def _first(backend: Backend, csr: Csr, mask: Array) -> tuple[int, int, int]:
    """The row, column and place of the first entry in a mask."""
    p = int(backend.xp.argmax(mask))
    return int(backend.rows(csr)[p]), int(csr.indices[p]), p


def split_diagonal(backend: Backend, csr: Csr) -> tuple[Array, Csr]:
    """The diagonal, and the other entries that are not zero."""
    xp = backend.xp
    diagonal = xp.zeros(len(csr.indptr) - 1, csr.data.dtype)
    is_loop = backend.rows(csr) == csr.indices
    is_dropped = is_loop | (csr.data == 0)
    dropped = xp.flatnonzero(is_dropped)
    if not len(dropped):
        return diagonal, csr
    diagonal[csr.indices[is_loop] - backend.first_row] = csr.data[is_loop]
    indptr = csr.indptr - xp.searchsorted(dropped, csr.indptr)
    keep = ~is_dropped
    return diagonal, Csr(indptr, csr.indices[keep], csr.data[keep])
