"""`eigenbasis`: reading the request, and checking the result.

The request becomes an `EigenJob`. It is split if it can be, and otherwise the planner's loop
(_planning.py) gives it to the cheapest solver that works. Both kinds are listed in methods.py. The
checks here come after that, and their errors are final.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from .._backend import Array, from_gpu
from .._errors import ConvergenceError, integer, one_of, real
from .._operators.core import Operator, on_its_device
from .._planning import Plan, finish
from .._progress import Progress
from . import sparse_vectors
from .basis import Context, Eigenbasis
from .job import EigenJob, smallest_row
from .light_rows import repair
from .methods import METHODS
from .pairing import single_vectors
from .request import FINEST_TOL, TINY, Pairs, Request, Selection, select
from .residuals import COLUMNS_AT_ONCE, excess_residual, residuals_of

# Symmetric graphs have ties for a vector's largest entry, which rounding must not decide. So the
# first entry of this share of it counts as the largest.
NEARLY_LARGEST = 1 - 1e-3
LOST = 1e-3  # of itself: a value with a larger error is lost in rounding


@on_its_device
def eigenbasis(
    L: Operator,
    k: int | None = None,
    *,
    which: str = "lowest",
    near: float | None = None,
    cutoff: float | None = None,
    whole: bool = False,
    tol: float = 1e-8,
    progress: bool = True,
) -> Eigenbasis:
    """Eigenpairs, by default the lowest, with none missed. Every call gives the same result.

    Parameters
    ----------
    L : Operator, shape (n, n)
        The operator to diagonalise.
    k : int, optional
        How many pairs. Give this or `cutoff`.
    which : {"lowest", "highest"}
        The end of the spectrum. The values are ascending either way.
    near : float, optional
        Take the pairs whose eigenvalues are nearest to this.
    cutoff : float, optional
        Every pair whose eigenvalue is at most this. For "highest" it is at least this, and with
        `near` it is at most this far away.
    whole : bool
        If `k` cuts through a repeated eigenvalue, go on to the end of its eigenspace.
    tol : float
        The largest residual ‖Lv − λv‖ / ‖v‖ allowed, relative to the spectral radius. By default
        each value is also right to 10⁻⁶ of itself wherever float64 allows; see ``errors``.
    progress : bool
        Whether a long run shows a bar in a terminal or a notebook.

    Returns
    -------
    Eigenbasis
        The eigenvalues and eigenvectors, with bounds on their errors. Its ``plan`` says which
        method found them.

    Raises
    ------
    ConvergenceError
        If the tolerance is not reached, or even the largest value is lost in rounding.
    MemoryError
        At once, if the vectors and the solver's blocks would not fit.
    ValueError
        If no method suits the request, as for `near` on a large distributed operator.

    References
    ----------
    Grimes, Lewis and Simon (1994). A shifted block Lanczos algorithm for solving sparse symmetric
    generalized eigenproblems. SIAM Journal on Matrix Analysis and Applications 15, 228–272.

    Knyazev (2001). Toward the optimal preconditioned eigensolver: locally optimal block
    preconditioned conjugate gradient method. doi:10.1137/S1064827500366124.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.eigenbasis(gs.laplacian([[0, 1, 0], [1, 0, 1], [0, 1, 0]]), k=2).values.round(9)
    array([0., 1.])
    """
    request, tol = L.comm.agree(
        "the request",
        lambda: (
            _read_request(L, k, which, near, cutoff, whole),
            real("tol", tol, FINEST_TOL, 1e-2),
        ),
    )
    request = request.simplified(L)
    with Progress("eigenbasis", progress) as bar:
        is_plain = L.coordinates.is_plain and L.device == "cpu" and not L.comm.is_distributed
        job = EigenJob(L, request, tol, bar, METHODS, takes_sparse=is_plain)
        job.require_memory(request.k or 0)
        pairs, plan = finish(job.race())
        selection = select(L, pairs, request)
        del pairs  # its vectors have been copied
        if request.is_lowest:
            _require_resolved(L, selection.pairs)
        return _checked_basis(L, selection, request, tol, plan)


def _read_request(
    L: Operator, k: int | None, which: str, near: float | None, cutoff: float | None, whole: bool
) -> Request:
    if (k is None) == (cutoff is None):
        raise ValueError("give either k (how many eigenpairs) or cutoff (the largest eigenvalue)")
    if k is not None:
        n = L.shape[0]
        if integer("k", k, 1) > n:
            raise ValueError(f"k={k} is more than the {n} eigenpairs of a graph with {n} nodes")
        k = int(k) * L.coordinates.width  # a complex operator's real matrix has each pair twice
    one_of("which", which, ("lowest", "highest"))
    if near is not None:
        if cutoff is not None:
            real("cutoff, which with near= is a distance,", cutoff, 0)
        if which == "highest":
            raise ValueError("give either which='highest' or near=, and not both")
        near = real("near", near)
    if cutoff is not None:
        cutoff = real("cutoff", cutoff)
    return Request(k, cutoff, bool(whole), which == "highest", near)


def _require_resolved(L: Operator, pairs: Pairs) -> None:
    is_computed = pairs.errors > 2 * TINY  # as against a known zero, or an isolated node
    values, errors = np.abs(pairs.values[is_computed]), pairs.errors[is_computed]
    if not len(values):
        return
    size, error = values.max(), errors[values.argmax() if values.any() else -1]
    if size == 0:  # zeros are believed if they are zero on the scale of the smallest row too
        size = LOST * smallest_row(L)
    if error > LOST * size:
        raise ConvergenceError(
            f"the eigenvalues asked for are lost in rounding: the largest is {values.max():.1e} ± "
            f"{error:.1e}, beside matrix entries of {L.matrix.largest_entry:.1e}. Parts of the "
            "graph are tied together far more weakly than others. Narrow the range of the "
            "weights, by capping the heaviest edges or removing the weakest, or ask for pairs "
            "beyond those"
        )


def _checked_basis(
    L: Operator, selection: Selection, request: Request, tol: float, plan: Plan
) -> Eigenbasis:
    """From the real symmetric matrix's pairs to the user's."""
    backend, coordinates = L.backend, L.coordinates
    (values, errors, vectors), ends, uncut = selection
    is_sparse = isinstance(vectors, sp.csc_array)
    if coordinates.phases is not None:
        vectors = single_vectors(L.comm, vectors, ends)
        errors = np.maximum(errors[0::2], errors[1::2]) + np.diff(values)[0::2]
        values = values[0::2]
        ends, uncut = ([k // 2 for k in places if k % 2 == 0] for places in (ends, uncut))
    residuals = (sparse_vectors.residuals_of if is_sparse else residuals_of)(L, values, vectors)
    weights = doubts = None
    if coordinates.is_scaled:
        vectors, residuals, doubts = repair(L, values, from_gpu(vectors), residuals, tol)
        vectors = coordinates.out_of(backend.xp.asarray(vectors)) / coordinates.size
        weights = coordinates.weights
    if coordinates.phases is not None:
        vectors = coordinates.unfold(vectors).view(complex)
    if is_sparse:
        vectors = sparse_vectors.with_fixed_signs(vectors, NEARLY_LARGEST).toarray("F")
    else:
        _fix_signs(L, vectors)
    if worst := excess_residual(L, residuals, tol):
        relative = worst / L.enclosure().radius
        raise ConvergenceError(
            f"rounding leaves a residual of {relative:.1e} of the spectral radius, which is above "
            f"tol={tol:g}; ask for tol={10 * relative:.0e}"
        )

    span, left_out = None, []
    if len(values) < L.shape[0]:
        outline = L.outline()
        span = outline.inner_low, L.facts.ends[1] or outline.inner_high
        left_out = request.left_out(selection.pairs, outline.low, outline.high)
    uncut = [k for k in uncut if k]
    context = Context(uncut, L.facts.ends, span, tol, weights, doubts, left_out, plan)
    return Eigenbasis(
        backend,
        values,
        vectors,
        residuals,
        errors,
        ends,
        context,
        L.comm,
        L.matcher().names,
        L.learned,
    )


def _fix_signs(L: Operator, vectors: Array) -> None:
    """Make each vector's largest entry positive."""
    xp, comm, peaks = L.backend.xp, L.comm, L.backend.column_peaks
    countdown = xp.asarray(L.matrix.n - L.matrix.numbers[:: L.coordinates.width, None], np.float64)
    for start in range(0, vectors.shape[1], COLUMNS_AT_ONCE):
        part = vectors[:, start : start + COLUMNS_AT_ONCE]
        sizes = xp.abs(part)
        marks = countdown * (sizes >= NEARLY_LARGEST * comm.max(peaks(sizes)))
        rows, columns = xp.nonzero(marks == comm.max(peaks(marks)))
        entries = xp.zeros(part.shape[1], part.dtype)
        entries[columns] = part[rows, columns]
        entries = comm.sum(entries)
        part *= entries.conj() / xp.abs(entries)
