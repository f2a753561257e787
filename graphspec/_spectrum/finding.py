"""`eigenbasis`: choosing a solver, and checking what it returns."""

import numpy as np

from .._backend import Array, Backend, Floats, Step, from_gpu
from .._errors import ConvergenceError, integer, real
from .._operators.core import Operator, on_its_device, require_local
from .._progress import Progress
from .._solvers.null_space import NullSpace
from .basis import Context, Eigenbasis
from .light_rows import unscale
from .pairing import single_vectors
from .request import ROUNDING, TINY, Pairs, Request, eigenspace_ends
from .sharpening import is_blurred, sharpen
from .subspace import SubspaceIteration

SHARP = 1e-6  # of itself: a value with a larger error is worth a dense solver
LOST = 1e-3  # of itself: a value with a larger error is lost in rounding


@on_its_device
def eigenbasis(
    L: Operator,
    k: int | None = None,
    *,
    cutoff: float | None = None,
    whole: bool = False,
    tol: float = 1e-8,
    progress: bool = True,
) -> Eigenbasis:
    """The lowest eigenpairs, with none missed. The result is the same on every call.

    Parameters
    ----------
    L : Operator, shape (n, n)
    k : int, optional
        How many pairs. Give this or `cutoff`.
    cutoff : float, optional
        Every pair whose eigenvalue is at most this.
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

    Raises
    ------
    ConvergenceError
        If the tolerance is not reached, or even the largest value is lost in rounding.
    MemoryError
        At once, if the vectors and the solver's blocks would not fit.

    Examples
    --------
    >>> from graphspec import laplacian
    >>> eigenbasis(laplacian([[0, 1, 0], [1, 0, 1], [0, 1, 0]]), k=2).values.round(9)
    array([0., 1.])
    """
    n, backend = require_local(L).shape[0], L.backend
    if (k is None) == (cutoff is None):
        raise ValueError("give either k (how many eigenpairs) or cutoff (the largest eigenvalue)")
    if k is not None and integer("k", k, 1) > n:
        raise ValueError(f"k={k} is more than the {n} eigenpairs of a graph with {n} nodes")
    k = k and int(k) * L.coordinates.width
    request = Request(k, None if cutoff is None else real("cutoff", cutoff), whole)
    tol = real("tol", tol, 1e-13, 1e-2)

    with Progress("eigenbasis", progress) as bar:
        null = NullSpace(L.matrix, L.facts.whole_null)
        if null.size and (k <= null.size if k else cutoff == 0):
            count = k if k and not whole else null.size
            backend.require_memory(16 * L.matrix.n * count, f"{count:,} null vectors")
            zeros, ends = np.zeros(count), [0, null.size]
            pairs = Pairs(zeros, zeros.copy(), backend.xp.asarray(null.vectors(count)))
        else:
            pairs, ends = _solve(L, null, request, tol, bar)
            _require_resolved(L, pairs, null.size)
        return _checked_basis(L, pairs, ends, tol)


def _solve(
    L: Operator, null: NullSpace, request: Request, tol: float, bar: Progress
) -> tuple[Pairs, list[int]]:
    n, least, policy = L.matrix.n, request.k or null.size, L.matrix.policy
    L.backend.require_memory(16 * n * least, f"{least:,} eigenvectors")
    if L.matrix.longest_row == 0:
        return _select(L, _diagonal(L, request), null.size, request)
    most_products = (
        max(3000, n**3 / 100 / L.matrix.entries) if n <= policy.rescued_nodes else np.inf
    )
    iterative = n > policy.dense_nodes and least < policy.dense_share * n
    if iterative and (found := SubspaceIteration(L, null, request, tol).run(bar, most_products)):
        (values, errors, _), _ = selected = _select(L, found, null.size, request)
        allowed = np.maximum(max(SHARP, 100 * tol) * np.abs(values), 1e-22 * L.matrix.largest_entry)
        blurred = (errors > allowed) & ((values != 0) | (not values.any()))
        if n > policy.rescued_nodes or not blurred.any():
            return selected
    return _select(L, _dense(L, null), null.size, request)


def _require_resolved(L: Operator, pairs: Pairs, nulls: int) -> None:
    values, errors = np.abs(pairs.values[nulls:]), pairs.errors[nulls:]
    if not len(values):
        return
    size, error = values.max(), errors[values.argmax() if values.any() else -1]
    if size == 0:  # zeros are believed if they are zero on the scale of the smallest row too
        diagonal = np.abs(from_gpu(L.matrix.diagonal))
        size = LOST * diagonal[diagonal > 0].min(initial=L.matrix.largest_entry)
    if error > LOST * size:
        raise ConvergenceError(
            f"the eigenvalues asked for are lost in rounding: the largest is {values.max():.1e} ± "
            f"{error:.1e}, beside matrix entries of {L.matrix.largest_entry:.1e}. Parts of the "
            "graph are tied together far more weakly than others. Narrow the range of the "
            "weights, by capping the heaviest edges or removing the weakest, or ask for pairs "
            "beyond those"
        )


def _checked_basis(L: Operator, pairs: Pairs, ends: list[int], tol: float) -> Eigenbasis:
    backend, (values, errors, vectors) = L.backend, pairs
    if L.coordinates.phases is not None:
        vectors = single_vectors(vectors, [end for end in ends if end <= len(values)])
        values, errors = (
            values[0::2],
            np.maximum(errors[0::2], errors[1::2]) + np.diff(values)[0::2],
        )
        ends = [end // 2 for end in ends if end % 2 == 0]
    residuals, weights, doubts = _residuals(L, values, vectors), None, None
    if L.coordinates.is_scaled:
        vectors, residuals, doubts = unscale(L, values, from_gpu(vectors), residuals, tol)
        vectors, weights = backend.xp.asarray(vectors), L.coordinates.weights
    if L.coordinates.phases is not None:
        vectors = L.coordinates.unfold(vectors).view(complex)
    _fix_signs(backend, vectors)
    worst = residuals.max(initial=0) / 1.01
    # Written so that NaN fails too.
    if not (worst <= tol * L.matrix.largest_entry or worst <= tol * L.enclosure().radius):
        raise ConvergenceError(
            f"rounding leaves a residual of {worst:.1e}, which is above tol={tol:g}; ask for "
            f"tol={10 * worst / L.enclosure().radius:.0e}"
        )
    within = [end for end in ends if end <= len(values)]
    top = L.enclosure().inner_high if len(values) < L.shape[0] else None
    next_end = min(ends[len(within) :], default=None)
    context = Context(next_end, L.facts.ends, top, tol, weights, doubts)
    return Eigenbasis(backend, values, vectors, residuals, errors, within, context)


def _diagonal(L: Operator, request: Request) -> Pairs:
    backend, n = L.backend, L.matrix.n
    diagonal = from_gpu(L.matrix.diagonal)
    order = np.argsort(diagonal, kind="stable")
    count = max(1, request.size(diagonal[order], np.zeros(n)))
    backend.require_memory(16 * n * count, f"{count:,} eigenvectors")
    vectors = np.zeros((n, count))
    vectors[order[:count], np.arange(count)] = 1
    return Pairs(diagonal[order], np.zeros(n), backend.xp.asarray(vectors))


def _dense(L: Operator, null: NullSpace) -> Pairs:
    backend, n = L.backend, L.matrix.n
    backend.require_memory(40 * n * n, f"a dense eigendecomposition of {n:,} nodes")
    xp = backend.xp
    matrix, known = xp.asarray(L.matrix.to_scipy().toarray()), xp.asarray(null.vectors(null.size))
    # Lifting the null space above the rest keeps nearly null vectors from mixing with it.
    if null.size:
        matrix += (1.5 * L.outline().high * known) @ known.T
    values, vectors = xp.linalg.eigh(matrix)
    # cuSOLVER fails without a word, and leaves NaN or whatever it had got to.
    lengths = from_gpu(L.matrix.engine(1, 1).dot(vectors, vectors))
    if not (np.isfinite(from_gpu(values)).all() and np.allclose(lengths, 1)):
        raise ConvergenceError(
            f"the dense eigensolver failed on {backend.name}; build the operator on another device"
        )
    values = np.append(np.zeros(null.size), from_gpu(values)[: n - null.size])
    vectors = xp.concatenate([known, vectors[:, : n - null.size]], axis=1)
    radius = float(np.abs(values).max())
    pairs = Pairs(values, np.where(np.arange(n) < null.size, 0, ROUNDING * radius), vectors)
    low = Pairs(*(part[..., null.size :] for part in pairs))
    if is_blurred(low.values[0], radius):
        sharpen(L, low, low.errors / 2, low.errors.copy(), radius)
    return pairs


def _select(L: Operator, pairs: Pairs, nulls: int, request: Request) -> tuple[Pairs, list[int]]:
    """The pairs asked for, in ascending order, and where the known eigenspaces end."""
    low, high = L.facts.ends
    values = pairs.values.clip(-np.inf if low is None else low, np.inf if high is None else high)
    errors = pairs.errors.copy()
    if nulls:  # only a component gives a zero
        values[nulls:] = np.maximum(values[nulls:], np.maximum(1e-9 * errors[nulls:], TINY))
    else:  # so that √λ works on a singular matrix, whatever the sign of its rounding
        zero = np.abs(values) <= errors
        errors[zero], values[zero] = errors[zero] + np.abs(values[zero]), 0
    order = np.argsort(values, kind="stable")
    values, errors = values[order], errors[order]
    ends = sorted({*eigenspace_ends(values, errors), nulls} | ({len(values)} & {L.matrix.n}))
    count, xp = request.size(values, errors), L.backend.xp
    vectors = xp.take(pairs.vectors, xp.asarray(order[:count]), axis=1)
    return Pairs(values[:count], errors[:count], vectors), ends


def _fix_signs(backend: Backend, vectors: Array) -> None:
    xp, n = backend.xp, len(vectors)
    countdown = xp.arange(n, 0, -1, dtype=np.float64)[:, None]
    for start in range(0, vectors.shape[1], 32):
        part = vectors[:, start : start + 32]
        # Symmetric graphs have ties for the largest entry, which rounding must not decide.
        largest = (sizes := xp.abs(part)) >= (1 - 1e-3) * backend.column_peaks(sizes)
        first = (n - backend.column_peaks(largest * countdown)).astype(np.int64) % n
        entries = part[first, xp.arange(part.shape[1])]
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
