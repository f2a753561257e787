"""PageRank: the x with x = αPᵀx + (1 − Σ αPᵀx)·r, for a walk P and a distribution r of restarts.

A step T of that iteration shrinks the 1-norm of any error by α at least. So the residual
d = T x − x of any x that sums to 1 bounds its error by ‖d‖₁ / (1 − α), however x was found.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._backend import HOST, Array, Floats, tall
from .._backend.exchange import to_host
from .._errors import ConvergenceError, positive, real
from .._operators.adjacency import read_weights, require_moderate, square
from .._operators.core import Operator
from .._operators.matching import Matcher
from .._operators.named import receive
from .._progress import Progress
from .._types import GraphLike

HIGHEST_DAMPING = 0.9999  # at which a long cycle takes 240,000 steps
ROUNDING = 1e-14  # the least residual that float64 is sure to reach
USUAL_STEPS = 20
CYCLE = 8  # steps between two extrapolations
RIDGE = 1e-13  # since the residuals may be all but dependent
NUMBERS_AT_ONCE = 1 << 21


def pagerank(
    A: GraphLike, damping: float = 0.85, restart: ArrayLike | None = None, *, tol: float = 1e-6
) -> np.ndarray:
    """The share of its time that a random walker spends at each node, as NetworkX defines it.

    At each step the walker follows an edge that leaves its node, with a chance in proportion to the
    edge's weight, or else it restarts. From a node with no such edge it always restarts.

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
        The adjacency matrix, directed or not: entry (i, j) is the weight of the edge from i to j.
    damping : float
        The chance of following an edge, from 0 to 0.9999. It is NetworkX's ``alpha``.
    restart : array of shape (n,) or (n, k), optional
        How likely a restart is at each node, in any unit. It is NetworkX's ``personalization``.
        Each column gives a ranking of its own. By default all the nodes are equally likely.
    tol : float
        The error allowed in each ranking, summed over the nodes.

    Returns
    -------
    ndarray, shape (n,) or (n, k)
        In float64, on the host. Each ranking sums to 1.

    See Also
    --------
    graphspec.responses.pagerank : The same on an undirected graph, as a filter for any signal.

    References
    ----------
    Brin and Page (1998). The anatomy of a large-scale hypertextual Web search engine. Computer
    Networks and ISDN Systems 30, 107–117.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.pagerank([[0, 1, 1], [0, 0, 1], [0, 0, 0]]).round(3)
    array([0.198, 0.282, 0.521])
    """
    damping, tol = real("damping", damping, 0, HIGHEST_DAMPING), positive("tol", tol, 1)
    allowed = tol * (1 - damping) / 2  # the other half is for making the result a distribution
    if allowed < ROUNDING:
        raise ValueError(
            f"tol={tol:g} is finer than float64 allows at this damping; "
            f"ask for {4 * ROUNDING / (1 - damping):.0e}"
        )
    if isinstance(A, Operator):
        raise TypeError("PageRank takes the graph's adjacency matrix itself, and not an operator")
    walk = read_weights(HOST, square(A), signed=True)
    if walk.data.min(initial=0) < 0:
        raise ValueError("a walker cannot follow a negative weight; drop such edges, or use abs(A)")
    n = len(walk.indptr) - 1
    matcher = Matcher(A, n)
    if isinstance(restart, dict):
        restart = [weight or 0 for weight in matcher.rows("restart", restart, partial=True)]
    given = receive(matcher, "restart", restart)
    restarts = _read_restarts(given.array, n)
    columns = restarts.reshape(n, -1)
    degrees = HOST.row_sums(walk)
    require_moderate(float(degrees.max()))
    rows = HOST.rows(walk)
    walk.data[...] /= degrees.take(rows)
    follow = HOST.transposed_product(walk, rows, USUAL_STEPS * columns.shape[1])

    ranks, width = np.empty(columns.shape), max(1, NUMBERS_AT_ONCE // n)
    with Progress("ranking") as bar:
        for start in range(0, columns.shape[1], width):
            some = np.ascontiguousarray(columns[:, start : start + width])
            ranks[:, start : start + width] = _iterate(follow, damping, some, allowed, bar)
    scores: Floats = given.give_back(ranks.reshape(restarts.shape))
    return scores


def _read_restarts(restart: ArrayLike | None, n: int) -> Floats:
    if restart is None:
        return np.full(n, 1 / n)
    dense = restart.toarray() if hasattr(restart, "toarray") else restart
    weights = np.asarray(to_host(dense))
    if weights.shape[:1] != (n,):
        raise ValueError(f"restart must have shape ({n},) or ({n}, columns), not {weights.shape}")
    if weights.dtype.kind not in "biuf" or not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError("the entries of restart must be real, finite and not negative")
    peaks = weights.max(axis=0).astype(np.float64)
    if not peaks.all():
        raise ValueError("restart needs a positive entry in each column")
    shares: Floats = weights / peaks  # so that their sum cannot overflow
    shares /= shares.sum(axis=0)
    return shares


def _iterate(
    follow: Callable[[Array], Array],
    damping: float,
    restarts: Floats,
    allowed: float,
    bar: Progress,
) -> Floats:
    """Power iteration, in which each cycle of steps ends in a reduced-rank extrapolation."""
    if 2 * damping <= allowed:
        return restarts

    def advance(x: Floats, total: float, out: Floats) -> None:
        """out ← αPᵀx, with restarts that bring each column's sum to `total`."""
        followed = follow(x)
        np.multiply(restarts, total / damping - np.einsum("ij->j", followed), out=out)
        out += followed
        out *= damping

    x, residuals = restarts.copy(), np.empty((CYCLE + 1, *restarts.shape))
    most_steps = math.log(allowed / 2) / math.log(damping)
    for _ in range(2 + math.ceil(most_steps / CYCLE)):
        advance(x, 1.0, residuals[0])
        residuals[0] -= x
        sizes = []
        for step, residual in enumerate(residuals):
            if step:  # the residual of the next iterate follows from the last one's
                advance(residuals[step - 1], 0.0, residual)
            sizes.append(_size(residual))
            if damping * sizes[-1] <= allowed:
                x += residuals[: step + 1].sum(axis=0)
                np.maximum(x, 0, out=x)
                x /= np.einsum("ij->j", x)
                return x
        is_nearly_done = sizes[-1] ** 2 / sizes[0] <= allowed  # at this pace, in one more cycle
        x += residuals.sum(axis=0) if is_nearly_done else _extrapolation(residuals, sizes[-1])
        bar.show(math.log(sizes[-1] / 2) / math.log(allowed / 2))
    raise ConvergenceError("rounding keeps the ranks from settling; ask for a larger tol")


def _extrapolation(residuals: Floats, last_size: float) -> Floats:
    """The step to the mix of a cycle's iterates that has the shortest residual, by least squares.

    It is the step to the last iterate, if that is better in the 1-norm.
    """
    flat = residuals.reshape(len(residuals), -1).T
    gram = tall.inner(flat, flat)
    lengths = np.sqrt(gram.diagonal())
    cosines = gram / np.outer(lengths, lengths) + RIDGE * np.eye(len(gram))
    weights = np.linalg.solve(cosines, 1 / lengths) / lengths
    weights /= weights.sum()
    # Iterate k is the first plus the residuals before k. The mix takes one more step, for free.
    steps = np.cumsum(weights[::-1])[::-1]
    mixed = HOST.times(flat, np.column_stack([steps, weights]))
    step, residual = mixed.T.reshape(2, *residuals.shape[1:])
    better: Floats = step if _size(residual) < last_size else residuals.sum(axis=0)
    return better


def _size(block: Floats) -> float:
    """The largest 1-norm of a column."""
    return float(np.einsum("ij->j", np.abs(block)).max())
