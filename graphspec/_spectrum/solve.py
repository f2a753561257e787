"""`eigenbasis`: choosing a solver, and checking what it returns."""

import numpy as np

from .._backend import Array, Backend, Floats, Step
from .._errors import ConvergenceError, integer, real
from .._operators.core import Operator, require_local
from .._progress import Progress
from .basis import Eigenbasis
from .null_space import NullSpace
from .request import ROUNDING, Pairs, Request, eigenspace_ends
from .subspace import DENSE_SHARE, SubspaceIteration

DENSE_NODES = 500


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
        The largest residual ‖Lv − λv‖ allowed, relative to the spectral radius.
    progress : bool
        Whether a long run shows a bar in a terminal or a notebook.

    Returns
    -------
    Eigenbasis

    Raises
    ------
    ConvergenceError
        If the tolerance is not reached.
    MemoryError
        At once, if the vectors and the solver's blocks would not fit.

    Examples
    --------
    >>> from graphspec import laplacian
    >>> eigenbasis(laplacian([[0, 1, 0], [1, 0, 1], [0, 1, 0]]), k=2).values.round(9)
    array([0., 1.])
    """
    n, backend = require_local(L).shape[0], L._matrix.backend
    if (k is None) == (cutoff is None):
        raise ValueError("give either k (how many eigenpairs) or cutoff (the largest eigenvalue)")
    if k is not None and integer("k", k, 1) > n:
        raise ValueError(f"k={k} is more than the {n} eigenpairs of a graph with {n} nodes")
    request = Request(k and int(k), None if cutoff is None else real("cutoff", cutoff), whole)
    tol = real("tol", tol, 1e-13, 1e-2)

    with backend.active(), Progress("eigenbasis", progress) as bar:
        null = NullSpace(L)
        if k is not None and k <= null.size:
            count = null.size if whole else k
            backend.require_memory(16 * n * count, f"{count:,} null vectors")
            values, vectors = np.zeros(count), backend.xp.asarray(null.vectors(count))
            ends = [0, null.size]
        else:
            backend.require_memory(16 * n * (k or null.size), f"{k or null.size:,} eigenvectors")
            pairs = None
            if L._matrix.longest_row == 0:
                pairs = _diagonal(L, request)
            elif n > DENSE_NODES and (k or null.size) < DENSE_SHARE * n:
                pairs = SubspaceIteration(L, null, request, tol).run(bar)
            values, vectors, ends = _select(L, pairs or _dense(L, null), null.size, request)
        residuals, weights = _residuals(L, values, vectors), None
        if L._scaling:
            weights = (L._scaling.size * L._scaling.factors) ** 2
            vectors /= backend.xp.sqrt(weights)[:, None]
        _fix_signs(backend, vectors)
    worst = residuals.max(initial=0) / 1.01
    if not (worst <= tol * L._largest_entry or worst <= tol * L._enclosure().radius):  # or is NaN
        raise ConvergenceError(
            f"rounding leaves a residual of {residuals.max():.1e}; ask for a tol above {tol:g}"
        )
    within = [end for end in ends if end <= len(values)]
    beyond = min(ends[len(within) :], default=None)
    return Eigenbasis(backend, values, vectors, residuals, within, beyond, weights)


def _diagonal(L: Operator, request: Request) -> Pairs:
    backend, n = L._matrix.backend, L.shape[0]
    diagonal = backend.to_host(L._matrix.diagonal)
    order = np.argsort(diagonal, kind="stable")
    count = max(1, request.size(diagonal[order], np.zeros(n)))
    backend.require_memory(16 * n * count, f"{count:,} eigenvectors")
    vectors = np.zeros((n, count))
    vectors[order[:count], np.arange(count)] = 1
    return Pairs(diagonal[order], np.zeros(n), backend.xp.asarray(vectors))


def _dense(L: Operator, null: NullSpace) -> Pairs:
    backend, n = L._matrix.backend, L.shape[0]
    backend.require_memory(40 * n * n, f"a dense eigendecomposition of {n:,} nodes")
    xp = backend.xp
    matrix, known = xp.asarray(L._matrix.to_scipy().toarray()), xp.asarray(null.vectors(null.size))
    # Lifting the null space above the rest keeps nearly null vectors from mixing with it.
    # No eigenvalue of a Laplacian exceeds twice its largest entry.
    matrix += (3 * L._largest_entry * known) @ known.T
    values, vectors = xp.linalg.eigh(matrix)
    # cuSOLVER fails without a word, and leaves NaN or whatever it had got to.
    lengths = backend.to_host(backend.channel_sums(vectors * vectors))
    if not (np.isfinite(backend.to_host(values)).all() and np.allclose(lengths, 1)):
        raise ConvergenceError(
            f"the dense eigensolver failed on {backend.name}; build the operator on another device"
        )
    values = np.append(np.zeros(null.size), backend.to_host(values)[: n - null.size])
    vectors = xp.concatenate([known, vectors[:, : n - null.size]], axis=1)
    return Pairs(values, np.full(n, ROUNDING * np.abs(values).max()), vectors)


def _select(
    L: Operator, pairs: Pairs, nulls: int, request: Request
) -> tuple[Floats, Array, list[int]]:
    """The pairs asked for, in ascending order, and where the known eigenspaces end."""
    low, high = L._known
    values = pairs.values.clip(-np.inf if low is None else low, np.inf if high is None else high)
    if not nulls:  # so that √λ works on a singular matrix, whatever the sign of its rounding
        values[np.abs(values) <= pairs.errors] = 0
    order = np.argsort(values, kind="stable")
    values, errors = values[order], pairs.errors[order]
    ends = eigenspace_ends(values, errors)
    ends = sorted({*ends, nulls} | ({len(values)} & {L.shape[0]}))
    count = request.size(values, errors)
    xp = L._matrix.backend.xp
    return values[:count], xp.take(pairs.vectors, xp.asarray(order[:count]), axis=1), ends


def _fix_signs(backend: Backend, vectors: Array) -> None:
    xp, n = backend.xp, len(vectors)
    countdown = xp.arange(n, 0, -1, dtype=np.float64)[:, None]
    for start in range(0, vectors.shape[1], 32):
        part = vectors[:, start : start + 32]
        # Symmetric graphs have ties for the largest entry, which rounding must not decide.
        largest = xp.abs(part) >= (1 - 1e-3) * backend.column_peaks(part)
        first = (n - backend.column_peaks(largest * countdown)).astype(np.int64) % n
        part *= xp.sign(part[first, xp.arange(part.shape[1])])


def _residuals(L: Operator, values: Floats, vectors: Array) -> Floats:
    """Measured afresh, a few columns at a time."""
    backend, xp, residuals = L._matrix.backend, L._matrix.backend.xp, np.empty(len(values))
    scale = L._largest_entry or 1.0
    for start in range(0, len(values), 32):
        part = vectors[:, start : start + 32]
        engine = L._matrix.engine(part.shape[1], 1, repeatable=True)
        block = engine.enter(xp.ascontiguousarray(part), np.float64)
        out = xp.ascontiguousarray(block * xp.asarray(values[start : start + 32] / scale))
        engine.step(Step(out, block, a=1 / scale, c=-1.0))
        residuals[start : start + 32] = scale * np.sqrt(backend.to_host(engine.dot(out, out)))
    return residuals
