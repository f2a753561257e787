"""`eigenbasis`: reading the request, and checking the result."""

from __future__ import annotations

import numpy as np

from .._backend import Array, Floats, Step, from_gpu, require_memory
from .._errors import ConvergenceError, integer, one_of, real
from .._operators.core import Operator, on_its_device
from .._progress import Progress
from .._solvers.null_space import NullSpace
from .basis import Context, Eigenbasis
from .light_rows import unscale
from .methods import lowest_keys
from .pairing import single_vectors
from .request import Pairs, Request, Selection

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
        The eigenvalues and eigenvectors, with bounds on their errors.

    Raises
    ------
    ConvergenceError
        If the tolerance is not reached, or even the largest value is lost in rounding.
    MemoryError
        At once, if the vectors and the solver's blocks would not fit.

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

    def checked() -> tuple[Request, float]:
        if (k is None) == (cutoff is None):
            raise ValueError(
                "give either k (how many eigenpairs) or cutoff (the largest eigenvalue)"
            )
        if k is not None and integer("k", k, 1) > (n := L.shape[0]):
            raise ValueError(f"k={k} is more than the {n} eigenpairs of a graph with {n} nodes")
        one_of("which", which, ("lowest", "highest"))
        if near is not None and cutoff is not None:
            real("cutoff, which with near= is a distance,", cutoff, 0)
        if near is not None and which == "highest":
            raise ValueError("give either which='highest' or near=, and not both")
        last, centre = (
            v if v is None else real(name, v) for name, v in [("cutoff", cutoff), ("near", near)]
        )
        request = Request(
            k and int(k) * L.coordinates.width, last, bool(whole), which == "highest", centre
        )
        return request, real("tol", tol, 1e-13, 1e-2)

    (request, tol), backend = L.comm.agree("the request", checked), L.backend
    k, cutoff, whole, _, near = request
    if near is not None and near <= L.outline().low:
        request = Request(k, None if cutoff is None else near + cutoff, whole)
    elif near is not None and near >= L.outline().high:
        request = Request(k, None if cutoff is None else near - cutoff, whole, highest=True)

    with Progress("eigenbasis", progress) as bar:
        null = NullSpace(L.matrix, L.facts.whole_null)
        lowest = not request.highest and request.near is None
        if lowest and null.size and (k <= null.size if k else request.last_key <= 0):
            count = k if k and not whole else null.size * (request.last_key == 0 or bool(k))
            require_memory(
                L.matrix, 16 * L.matrix.n // L.comm.size * count, f"{count:,} null vectors"
            )
            zeros, ends = np.zeros(count), [0, count][: 1 + (count == null.size)]
            pairs = Pairs(zeros, zeros.copy(), backend.xp.asarray(null.vectors(count)))
            return _checked_basis(L, Selection(pairs, ends, [null.size]), request, tol)
        selection = lowest_keys(L, null, request, tol, bar)
        if lowest:
            _require_resolved(L, selection.pairs, null.size)
        return _checked_basis(L, selection, request, tol)


def _require_resolved(L: Operator, pairs: Pairs, nulls: int) -> None:
    values, errors = np.abs(pairs.values[nulls:]), pairs.errors[nulls:]
    if not len(values):
        return
    size, error = values.max(), errors[values.argmax() if values.any() else -1]
    if size == 0:  # zeros are believed if they are zero on the scale of the smallest row too
        diagonal = np.abs(from_gpu(L.matrix.diagonal))
        size = LOST * -L.comm.largest(-np.append(diagonal[diagonal > 0], L.matrix.largest_entry))
    if error > LOST * size:
        raise ConvergenceError(
            f"the eigenvalues asked for are lost in rounding: the largest is {values.max():.1e} ± "
            f"{error:.1e}, beside matrix entries of {L.matrix.largest_entry:.1e}. Parts of the "
            "graph are tied together far more weakly than others. Narrow the range of the "
            "weights, by capping the heaviest edges or removing the weakest, or ask for pairs "
            "beyond those"
        )


def _checked_basis(L: Operator, selection: Selection, request: Request, tol: float) -> Eigenbasis:
    backend, ((values, errors, vectors), ends, uncut) = L.backend, selection
    if L.coordinates.phases is not None:
        vectors = single_vectors(L.comm, vectors, ends)
        values, errors = (
            values[0::2],
            np.maximum(errors[0::2], errors[1::2]) + np.diff(values)[0::2],
        )
        ends, uncut = ([k // 2 for k in places if k % 2 == 0] for places in (ends, uncut))
    residuals, weights, doubts = _residuals(L, values, vectors), None, None
    if L.coordinates.is_scaled:
        vectors, residuals, doubts = unscale(L, values, from_gpu(vectors), residuals, tol)
        vectors, weights = backend.xp.asarray(vectors), L.coordinates.weights
    if L.coordinates.phases is not None:
        vectors = L.coordinates.unfold(vectors).view(complex)
    _fix_signs(L, vectors)
    worst = residuals.max(initial=0) / 1.01
    # Written so that NaN fails too.
    if not (worst <= tol * L.matrix.largest_entry or worst <= tol * L.enclosure().radius):
        raise ConvergenceError(
            f"rounding leaves a residual of {worst:.1e}, which is above tol={tol:g}; ask for "
            f"tol={10 * worst / L.enclosure().radius:.0e}"
        )
    outline = L.outline() if len(values) < L.shape[0] else None
    top = outline and (L.facts.ends[1] or outline.inner_high)
    span = outline and (outline.inner_low, top)
    left_out = request.left_out(selection.pairs, outline.low, outline.high) if outline else []
    context = Context([k for k in uncut if k], L.facts.ends, span, tol, weights, doubts, left_out)
    return Eigenbasis(backend, values, vectors, residuals, errors, ends, context, L.comm)


def _fix_signs(L: Operator, vectors: Array) -> None:
    xp, comm, peaks = L.backend.xp, L.comm, L.backend.column_peaks
    countdown = xp.asarray(L.matrix.n - L.matrix.numbers[:: L.coordinates.width, None], np.float64)
    for start in range(0, vectors.shape[1], 32):
        part = vectors[:, start : start + 32]
        # Symmetric graphs have ties for the largest entry, which rounding must not decide.
        marks = countdown * ((sizes := xp.abs(part)) >= (1 - 1e-3) * comm.max(peaks(sizes)))
        rows, columns = xp.nonzero(marks == comm.max(peaks(marks)))
        entries = xp.zeros(part.shape[1], part.dtype)
        entries[columns] = part[rows, columns]
        entries = comm.sum(entries)
        part *= entries.conj() / xp.abs(entries)


def _residuals(L: Operator, values: Floats, vectors: Array) -> Floats:
    """Measured afresh, a few columns at a time."""
    xp, residuals = L.backend.xp, np.empty(len(values))
    scale = L.matrix.largest_entry or 1.0
    for start in range(0, len(values), 32):
        part = vectors[:, start : start + 32]
        engine = L.matrix.engine(part.shape[1], 1)
        block = engine.enter(xp.ascontiguousarray(part), np.float64)
        out = xp.ascontiguousarray(block * xp.asarray(values[start : start + 32] / scale))
        engine.step(Step(out, block, a=1 / scale, c=-1.0))
        residuals[start : start + 32] = scale * np.sqrt(from_gpu(engine.dot(out, out)))
    return residuals
