"""Choosing an eigensolver."""

import math
from contextlib import suppress

import numpy as np
import scipy.sparse as sp

from .._backend import from_gpu, require_memory
from .._errors import ConvergenceError
from .._operators.build import operator
from .._operators.coordinates import PLAIN
from .._operators.core import Operator
from .._progress import Progress
from .._solvers.facts import Facts
from .._solvers.null_space import NullSpace
from .._solvers.shifted import Solvers
from .direct import each_component, whole_matrix
from .request import ROUNDING, Pairs, Request, Selection, select
from .ritz import small_eigh
from .slicing import Slicing
from .subspace import SubspaceIteration

SHARP = 1e-6  # of itself: a value with a larger error is worth another method


def lowest_keys(
    L: Operator, null: NullSpace, request: Request, tol: float, bar: Progress
) -> Selection:
    n, policy, least = L.matrix.n, L.matrix.policy, request.k or null.size
    require_memory(L.matrix, 16 * n // L.comm.size * least, f"{least:,} eigenvectors")
    if L.comm.is_distributed:
        return _on_ranks(L, null, request, tol, bar)
    many = n > policy.dense_nodes or not L.matrix.longest_row
    if many and (pairs := each_component(L, null, request)):
        return select(L, pairs, request)
    iterative = n > policy.dense_nodes and least < policy.dense_share * n
    if iterative and (pairs := _iterate(L, null, request, tol, bar)):
        selection = select(L, pairs, request)
        if n > policy.rescued_nodes or _is_sharp(L, selection.pairs, tol):
            return selection
    return select(L, whole_matrix(L, null), request)


def _on_ranks(
    L: Operator, null: NullSpace, request: Request, tol: float, bar: Progress
) -> Selection:
    """By the block solver. What it leaves to a dense one, every rank solves for itself."""
    n, policy = L.matrix.n, L.matrix.policy
    wide = (request.k or null.size) >= policy.dense_share * n
    if n > policy.rescued_nodes and L.matrix.longest_row and not wide:
        if request.near is not None:
            raise ValueError("near= needs one machine, unless the graph is small")
        if pairs := _iterate(L, null, request, tol, bar):
            return select(L, pairs, request)
    whole = L.gathered()
    whole_null = NullSpace(whole.matrix, whole.facts.whole_null)
    found = L.comm.together(lambda: lowest_keys(whole, whole_null, request, tol, bar))
    vectors = found.pairs.vectors[L.backend.xp.asarray(L.matrix.numbers)]
    return found._replace(pairs=found.pairs._replace(vectors=vectors))


def _is_sharp(L: Operator, pairs: Pairs, tol: float) -> bool:
    values, errors, _ = pairs
    allowed = np.maximum(max(SHARP, 100 * tol) * np.abs(values), 1e-22 * L.matrix.largest_entry)
    return not ((errors > allowed) & ((values != 0) | (not values.any()))).any()


def _iterate(
    L: Operator, null: NullSpace, request: Request, tol: float, bar: Progress
) -> Pairs | None:
    """None if a dense solver would be quicker."""
    if request.highest:
        mirror = _mirrored(L)
        upward = request._replace(highest=False, cutoff=request.cutoff and -request.cutoff)
        pairs = _iterate(mirror, NullSpace(L.matrix, None), upward, tol, bar)
        return pairs and pairs._replace(values=-pairs.values)
    n, policy, solvers = L.matrix.n, L.matrix.policy, Solvers(L.matrix, L.facts, 1)
    factors, rescued = solvers.factors, n <= policy.rescued_nodes

    def by_factors() -> Pairs | None:
        return Slicing(L, solvers, request, tol).run(bar)

    def by_products(most: float) -> Pairs | None:
        if request.near is not None:
            return _folded(L, request, request.near, bar)
        return SubspaceIteration(L, null, request, tol).run(bar, most)

    sliced = factors.is_promising and (factors.is_flat or request.near is not None or rescued)
    if sliced and factors.plan_if_promising() and (pairs := by_factors()):
        return pairs
    most = max(3000, n**3 / 100 / L.matrix.entries) if rescued else math.inf
    if request.near is not None and rescued:
        return None
    if not sliced and (request.near is not None or factors.is_promising):
        if (
            request.near is None
            and (pairs := by_products(policy.eigen_patience))
            and _is_sharp(L, pairs, tol)
        ):
            return pairs
        if factors.plan(math.inf, math.inf if request.near is not None else 1e11) and (
            pairs := by_factors()
        ):
            return pairs
        sliced = True
    pairs = None
    try:
        pairs = by_products(most)
    except ConvergenceError:
        if sliced or not (factors.plan(math.inf, math.inf) and (pairs := by_factors())):
            raise
    if pairs and not (sliced or rescued or _is_sharp(L, pairs, tol)):
        with suppress(MemoryError):
            pairs = (factors.plan(math.inf, math.inf) and by_factors()) or pairs
    return pairs


def _mirrored(L: Operator) -> Operator:
    """Its negative, whose lowest pairs are its highest."""
    low, high = (None if end is None else -end for end in L.facts.ends[::-1])
    matrix = L.matrix.like(-L.matrix.diagonal, -L.matrix.off.data)
    return Operator(L.kind, matrix, Facts((low, high), L.facts.stated), L.coordinates)


def _folded(L: Operator, request: Request, near: float, bar: Progress) -> Pairs | None:
    """With no factor: the lowest pairs of (M − near)², in which M is then diagonalised."""
    unit, xp = L.matrix.largest_entry, L.backend.xp
    moved = (L.matrix.to_scipy() - near * sp.eye_array(L.matrix.n)) / unit
    require_memory(
        L.matrix,
        40 * int((np.diff(moved.indptr).astype(np.int64) ** 2).sum()),
        "the matrix's square",
    )
    square = operator(moved @ moved, (0, None), symmetrize="mean", device=L.backend)  # type: ignore[arg-type]
    inner = Request(
        request.k and request.k + 1, request.cutoff and (request.cutoff / unit) ** 2, True
    )
    pairs = SubspaceIteration(square, NullSpace(L.matrix, None), inner, 1e-13).run(bar, math.inf)
    if not pairs:
        return None
    vectors = xp.ascontiguousarray(pairs.vectors[:, :-1])
    image = L.seen_through(PLAIN) @ vectors
    values, rotation = small_eigh(from_gpu(vectors.T @ image))
    vectors, image = vectors @ xp.asarray(rotation), image @ xp.asarray(rotation)
    misses = from_gpu(xp.linalg.norm(image - vectors * xp.asarray(values), axis=0))
    beyond = near + unit * math.sqrt(pairs.values[-1])  # only its distance matters
    return Pairs(np.append(values, beyond), np.append(misses, 0) + ROUNDING * unit, vectors)
