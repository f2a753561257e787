"""One run of block Lanczos on an inverse, with full reorthogonalisation."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import HOST, Array, Engine, Floats, largest_magnitude, tall
from .._solvers.differences import EPS
from .request import FINEST_TOL
from .ritz import UNTHREADED_EIGH, small_eigh, whitening

NARROW, WIDE = 4, 8  # columns of a block: for a few pairs, and otherwise a whole cache line
CHECK_COST = 3  # of an entry of the projected matrix, beside a step's for each entry of a block
LEAST_GROWTH = 0.1  # of the basis, between two checks that cost more than a step
LEAST_LOG_GAIN = 10  # of a whole run. A pair needs about twice this.
# A factor has no pivoting, so very near to a repeated value its rounding can exceed a fine `tol`.
# The shift moves to a crowd only from a distance of over this / tol.
NEAREST_MOVE = 1e-16
WIDEST = 64  # for a value that is repeated many times
SPREAD = 1e5  # a value this many times farther away than the nearest has lost too many digits
# A solve's rounding moves every value of the inverse by up to this, times √n and the largest of
# them. The most that has been measured is a quarter of it, on a long normalized path.
SOLVE_ROUNDING = 16 * EPS


class Found(NamedTuple):
    """Distances are from the shift, in the units of the matrix that was inverted."""

    inverses: Floats  # the converged eigenvalues of the inverse, the largest first
    misses: Floats  # their errors, relative to themselves
    vectors: Array
    beyond: float  # about the distance of the next value, with its sign
    reach: float  # the farthest that this run could resolve
    is_crowded: bool  # whether the next values lie so close together that they need a nearer shift


def block_lanczos(
    invert: Callable[[Array], Array],
    deflate: Callable[[Array], None],
    engine: Engine,
    rng: np.random.Generator,
    *,
    room: tuple[int, int],
    wanted: int,
    repeats: int,
    both_sides: bool,
    may_move: bool,
    reach: float,
    tol: float,
) -> Found:
    """The largest eigenpairs of an inverse A, in the span of X, AX, A²X, … for a random block X.

    `basis` holds that span's orthonormal blocks Q, and `projected` the upper part of QᵀAQ. `room`
    holds the rows and the deflated directions. A block has room for so many `repeats`. If the
    shift `may_move`, the run ends as soon as it meets a crowd.
    """
    n, deflated = room
    width, most = _sizes(n, n - deflated, wanted, repeats)
    basis = tall.empty_stack(most // width + 1, n, width)
    projected = np.zeros((most, most))
    block = rng.random((n, width)) - 0.5
    deflate(block)
    scale = 0.0  # A is divided by this, so that squares do not overflow
    rounding = SOLVE_ROUNDING * math.sqrt(n)
    next_check = 1.5 * wanted + 2 * width  # with fewer vectors, too few would have converged
    for steps in range(1, most // width + 1):
        size = steps * width
        _orthonormalise(block, basis[: steps - 1], basis[steps - 1], deflate, rng)
        block = invert(np.ascontiguousarray(basis[steps - 1]))
        scale = scale or largest_magnitude(HOST, block) or 1.0
        engine.combine(block, block, 1 / scale, 0.0)
        # Nearly all of it lies along the last two blocks, so one pass over the rest is enough.
        for first in max(0, steps - 2), 0:
            if not first:
                deflate(block)
            shares = tall.inner(basis[first:steps], block)
            HOST.times(basis[first:steps], -shares, block, add=True)
            projected[first * width : size, size - width : size] += shares
        if size >= min(most, next_check):
            ritz = _ritz(projected[:size, :size], engine.inner(block, block), both_sides)
            count, has_next, limit = _converged(ritz, scale, both_sides, reach, tol, rounding)
            sizes = abs(ritz.inverses) if both_sides else ritz.inverses
            is_far = has_next and tol > NEAREST_MOVE * scale * sizes[count]
            is_crowded = may_move and is_far and _is_crowded(sizes[count:], width, most // width)
            if count >= wanted or not has_next or is_crowded:
                break
            # A check is dear if it is large, or if it leaves BLAS's threads spinning beside ours.
            if CHECK_COST * size**2 > n * width or size > UNTHREADED_EIGH:
                # Then wait for a vector for each missing pair.
                next_check = size + max(wanted - count, LEAST_GROWTH * size)

    # The residual block gives each vector one more step of inverse iteration, at no cost.
    basis[steps] = block
    inverses, rotation = ritz.inverses[:count], ritz.rotation[:, :count]
    vectors = HOST.times(basis[: steps + 1], np.vstack([rotation, rotation[-width:] / inverses]))
    beyond = 1 / ritz.inverses[count] / scale if has_next else math.inf
    misses = ritz.misses[:count] + rounding * np.abs(ritz.inverses).max() / np.abs(inverses)
    return Found(scale * inverses, misses, vectors, beyond, limit, is_crowded)


def _sizes(n: int, free: int, wanted: int, repeats: int) -> tuple[int, int]:
    """The columns of a block, and the most of the whole basis, in a space of `free` dimensions."""
    width = NARROW if wanted <= NARROW + 2 else WIDE
    width = max(width, min(WIDEST, wanted, repeats) // WIDE * WIDE)
    most = width * math.ceil((2.5 * wanted + 20 * min(width, 16)) / width)
    if n < tall.TALL and not repeats:
        # A factor in the cache gains little from wide blocks, and narrow ones need fewer vectors.
        width = NARROW // 2 if wanted <= 2 * WIDE else NARROW
    return (free, free) if free < most + width else (width, most)


def _is_crowded(inverses: Floats, width: int, steps: int) -> bool:
    """Whether the first of these values is too near to the others to converge in so many steps.

    With a relative gap γ to the first value beyond the block, a step gains about exp(2√γ).
    """
    beyond = max(width, WIDE)
    if len(inverses) <= beyond or inverses[beyond] <= 0:
        return False
    return 2 * steps * math.sqrt(inverses[0] / inverses[beyond] - 1) < LEAST_LOG_GAIN


class _Ritz(NamedTuple):
    inverses: Floats  # the Ritz values, from the largest
    rotation: Floats  # their vectors, in the basis
    misses: Floats  # their residuals, relative to themselves


def _ritz(projected: Floats, residual_gram: Floats, both_sides: bool) -> _Ritz:
    """A Ritz vector's residual is the residual block times the vector's last few coordinates."""
    inverses, rotation = small_eigh(projected.T)
    order = np.argsort(-(np.abs(inverses) if both_sides else inverses))
    inverses, rotation = inverses[order], rotation[:, order]
    last = rotation[-len(residual_gram) :]
    residuals = np.sqrt(np.abs(((residual_gram @ last) * last).sum(axis=0)))
    return _Ritz(inverses, rotation, residuals / (np.abs(inverses) + 1e-300))


def _converged(
    ritz: _Ritz, scale: float, both_sides: bool, reach: float, tol: float, rounding: float
) -> tuple[int, bool, float]:
    """How many of the first pairs are done, whether the next is within reach, and that reach."""
    sizes = np.abs(ritz.inverses) + 1e-300
    nearest = 1 / sizes.max() / scale
    # Rounding leaves a pair at the distance d a residual of up to rounding · d² / nearest.
    within_tol = math.sqrt(max(tol, FINEST_TOL) / rounding * nearest)
    reach = min(reach, SPREAD * nearest, max(within_tol, 2 * nearest))
    # A relative residual of the inverse gives the matrix one that grows with the distance.
    allowed = np.minimum(min(10 * tol, 1e-7), 1e-4 * tol * sizes * scale)
    allowed = np.maximum(allowed, 30 * EPS * sizes.max() / sizes)
    is_within = (sizes * scale * reach >= 1) & ((ritz.inverses > 0) | both_sides)
    count = int(np.argmin(np.append((ritz.misses <= allowed) & is_within, False)))
    return count, count < len(sizes) and bool(is_within[count]), reach


def _orthonormalise(
    block: Array,
    basis: Array,
    out: Array,
    deflate: Callable[[Array], None],
    rng: np.random.Generator,
) -> None:
    """The block is already orthogonal to the basis. Directions that it has lost become random."""
    removed = np.zeros(block.shape[1])
    for attempt in range(6):
        gram = tall.inner(block, block)
        is_lost = gram.diagonal() < 1e-200
        if is_lost.any():
            out[...] = np.where(is_lost, rng.random(block.shape) - 0.5, block)
            condition = math.inf
        else:
            whiten, condition = whitening(gram, removed)
            HOST.times(block, whiten, out)
            if attempt == 0:  # a very short column is mostly the rounding of its projection
                condition *= max(1, 1e-8 / gram.diagonal().min())
        if condition < 1e3:
            break
        block[...] = out
        deflate(block)
        shares = tall.inner(basis, block)
        if shares.size:
            HOST.times(basis, -shares, block, add=True)
        removed = (shares**2).sum(axis=0)
