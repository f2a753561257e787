"""Effective resistances."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._backend import Array, Floats, from_gpu
from .._errors import positive
from .._operators.core import Operator, on_its_device, require_local
from .._progress import Progress
from .._solvers.differences import EPS
from .._solvers.goals import Goal
from .._solvers.solver import Solver, job_for
from .._solvers.systems import Domain, System

NUMBERS_AT_ONCE = 1 << 22
Solve = Callable[[Floats], Array]  # from columns of currents to potentials, on the host


@on_its_device
def effective_resistance(L: Operator, pairs: ArrayLike, *, tol: float = 1e-6) -> np.ndarray:
    """The resistance between each pair of nodes, when each edge's weight is its conductance.

    It takes one solve for each pair.

    Parameters
    ----------
    L : Operator, shape (n, n)
        The Laplacian of a graph or a mesh. Its kind and its mass make no difference.
    pairs : array of int, shape (m, 2)
        The two nodes of each pair.
    tol : float
        The error allowed in each resistance, relative to itself.

    Returns
    -------
    ndarray, shape (m,)
        On the host. It is infinite between components.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.effective_resistance(gs.laplacian(gs.graphs.ring(4)), [[0, 1], [0, 2]]).round(6)
    array([0.75, 1.  ])
    """
    n = require_local(L).shape[0]
    tol = positive("tol", tol, 1)
    null = from_gpu(L.facts.whole_null)
    if null is None or not (null > 0).all() or L.coordinates.phases is not None:
        raise ValueError("resistances need gs.mesh_laplacian, or gs.laplacian with no signed edges")
    pairs = _read_pairs(pairs, n)
    labels = L.matrix.components[1]
    resistances = np.where(labels[pairs[:, 0]] == labels[pairs[:, 1]], 0.0, np.inf)
    wanted = np.flatnonzero((resistances == 0) & (pairs[:, 0] != pairs[:, 1]))
    if not len(wanted):
        return resistances

    solve = _solver(L, None, len(wanted), tol)
    resistances[wanted] = _voltages(solve, pairs[wanted], null, tol)

    # Beside a very weak tie, the rounding of a current raises one whole side, and a difference
    # there is lost. Grounding one of the pair mends that, for all the pairs that are near it.
    while len(lost := np.flatnonzero(np.isnan(resistances))):
        ground = pairs[lost[0], 1]
        is_free = labels == labels[ground]
        lost = lost[is_free[pairs[lost, 0]]]
        is_free[ground] = False
        solve = _solver(L, is_free, len(lost), tol)
        resistances[lost] = _voltages(solve, pairs[lost], null, tol)
        if np.isnan(resistances[lost[0]]):  # its own voltage is no difference, so only this is left
            raise ValueError(f"tol={tol:g} is finer than float64 allows; ask for 1e-14")
    return resistances


def _read_pairs(pairs: ArrayLike, n: int) -> Array:
    pairs = np.asarray(from_gpu(pairs))
    if pairs.ndim != 2 or pairs.shape[1] != 2 or (pairs.size and pairs.dtype.kind not in "iu"):
        raise ValueError(f"pairs must be integers of shape (m, 2), not {pairs.dtype} {pairs.shape}")
    is_wrong = ((pairs < 0) | (pairs >= n)).any(axis=1)
    if is_wrong.any():
        k = is_wrong.argmax()
        raise ValueError(f"pair {k} is {pairs[k]}, but nodes are numbered from 0 to {n - 1}")
    return pairs.astype(np.int64)


def _width(n: int) -> int:
    return max(8, NUMBERS_AT_ONCE // n)


def _voltages(solve: Solve, pairs: Array, null: Floats, tol: float) -> Floats:
    """Across each pair, when a unit current flows between them. NaN if it is lost in rounding.

    The matrix is the combinatorial Laplacian with each row and column divided by `null`.
    """
    n, voltages = len(null), np.empty(len(pairs))
    with Progress("resistances") as bar:
        for start in range(0, len(pairs), _width(n)):
            ends = pairs[start : start + _width(n)].T
            columns = np.arange(ends.shape[1])
            currents = np.zeros((n, len(columns)))
            currents[ends, columns] = [[1], [-1]] / null[ends]
            potentials = solve(currents)[ends, columns] / null[ends]
            found = potentials[0] - potentials[1]
            is_resolved = 16 * EPS * np.abs(potentials).sum(axis=0) <= tol * found
            voltages[start + columns] = np.where(is_resolved, found, np.nan)
            bar.show(start / len(pairs))
    return voltages


def _solver(L: Operator, is_free: Array, pairs: int, tol: float) -> Solve:
    """For so many pairs. With a mask, every other node is held at 0."""
    n = L.matrix.n
    free = None if is_free is None else is_free[:, None]
    domain = Domain(L.matrix, L.facts, min(pairs, _width(n)), free)
    solver = Solver(job_for(System(domain), solves=math.ceil(pairs / _width(n))))
    # A potential's norm can be √n times the difference that is wanted of it.
    goal = Goal(0.0, max(tol / 4 / math.sqrt(n), 1e-12))
    if solver.preconditioner.error <= tol / 4:  # that bounds the error of an energy too
        goal = Goal(0.0, tol)

    def solve(currents: Floats) -> Array:
        sizes = np.abs(currents).max(axis=0)
        right = domain.block(currents / sizes)
        domain.hold(right)
        y = solver.solve(right, goal)
        return from_gpu(domain.engine.leave(y)) * (sizes / solver.system.unit)

    return solve
