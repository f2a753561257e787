"""One run of block Lanczos on an inverse, with full reorthogonalisation."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import HOST, Array, Engine, Floats, largest_magnitude, tall
from .._solvers.differences import EPS
from .ritz import small_eigh, whitening

NARROW, WIDE, WIDEST = 4, 8, 64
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
    reach: float,
    tol: float,
) -> Found:
    """`room` holds the rows and the deflated directions. A block has room for so many `repeats`."""
    n, free = room[0], room[0] - room[1]
    width = NARROW if wanted <= NARROW + 2 else WIDE
    width = max(width, min(WIDEST, wanted, repeats) // WIDE * WIDE)
    most = width * math.ceil((2.5 * wanted + 20 * min(width, 16)) / width)
    width, most = (free, free) if free < most + width else (width, most)
    basis, projected = np.empty((most // width + 1, n, width)), np.zeros((most, most))
    block, size, scale = rng.random((n, width)) - 0.5, 0, 0.0
    deflate(block)
    while size < most:
        steps = size // width + 1
        _orthonormalise(block, basis[: steps - 1], basis[steps - 1], deflate, rng)
        block, size = invert(basis[steps - 1]), size + width
        scale = scale or largest_magnitude(HOST, block) or 1.0  # so that squares do not overflow
        engine.combine(block, block, 1 / scale, 0.0)
        # Nearly all of it lies along the last two blocks, so one pass over the rest is enough.
        for first in max(0, steps - 2), 0:
            if not first:
                deflate(block)
            shares = tall.inner(basis[first:steps], block)
            HOST.times(basis[first:steps], -shares, block, add=True)
            projected[first * width : size, size - width : size] += shares
        if size < min(most, 1.5 * wanted + 2 * width):
            continue
        known = np.triu(projected[:size, :size])
        inverses, rotation = small_eigh(known + np.triu(known, 1).T)
        order = np.argsort(-(np.abs(inverses) if both_sides else inverses))
        inverses, rotation, largest = inverses[order], rotation[:, order], np.abs(inverses).max()
        last, sizes = rotation[-width:], np.abs(inverses) + 1e-300
        misses = np.sqrt(np.abs(((engine.inner(block, block) @ last) * last).sum(axis=0))) / sizes
        noise, limit = 30 * EPS * largest / sizes, min(reach, SPREAD / largest / scale)
        allowed = np.maximum(np.minimum(min(10 * tol, 1e-7), 1e-4 * tol * sizes * scale), noise)
        within = (sizes * scale * limit >= 1) & ((inverses > 0) | both_sides)
        count = int(np.argmin(np.append((misses <= allowed) & within, False)))
        if count >= wanted or count == size or not within[count]:
            break
    # The residual block gives each vector one more step of inverse iteration, at no cost.
    basis[steps] = block
    mixing = np.vstack([rotation[:, :count], last[:, :count] / inverses[:count]])
    vectors = HOST.times(basis[: steps + 1], mixing)
    beyond = 1 / inverses[count] / scale if count < size and within[count] else math.inf
    rounding = SOLVE_ROUNDING * math.sqrt(n) * largest / sizes
    return Found(scale * inverses[:count], (misses + rounding)[:count], vectors, beyond, limit)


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
        if (lost := gram.diagonal() < 1e-200).any():
            out[...], condition = np.where(lost, rng.random(block.shape) - 0.5, block), math.inf
        else:
            whiten, condition = whitening(gram, removed)
            HOST.times(block, whiten, out)
            condition *= 1 if attempt else max(1, 1e-8 / gram.diagonal().min())
        if condition < 1e3:
            break
        block[...] = out
        deflate(block)
        shares = tall.inner(basis, block)
        if shares.size:
            HOST.times(basis, -shares, block, add=True)
        removed = (shares**2).sum(axis=0)
