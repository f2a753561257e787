"""Effective resistances."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._backend import HOST, Array, Floats, as_scipy, from_gpu, largest_magnitude
from .._backend.costs import Costs
from .._backend.exchange import as_ours
from .._errors import positive
from .._operators.core import Operator, on_its_device, require_local
from .._planning import Method, Stages, Unsuited, cheapest
from .._progress import Progress
from .._solvers.differences import EPS
from .._solvers.factor import exact
from .._solvers.factor.orders import Use
from .._solvers.goals import Goal, SystemJob
from .._solvers.solver import Solver, estimate, job_for
from .._solvers.systems import Domain, System
from .sums.job import rounding_by_repeats

FEW_PAIRS = 16  # their solves take no longer than an inversion would
PASSES = 12  # over each block of currents, around its solve
NUMBERS_AT_ONCE = 1 << 22
Solve = Callable[[Floats], Array]  # from columns of currents to potentials, on the host


class _Job(NamedTuple):
    """Pairs of different nodes, each pair within one component."""

    L: Operator
    null: Floats
    pairs: Array
    tol: float
    domain: Domain


@on_its_device
def effective_resistance(
    L: Operator, pairs: ArrayLike | None = None, *, tol: float = 1e-6
) -> np.ndarray | sp.csr_array:
    """The resistance between each pair of nodes, when each edge's weight is its conductance.

    Those of all the edges together take about twice as long as one sparse factor, where that is
    affordable. Any other pair takes one solve.

    Parameters
    ----------
    L : Operator, shape (n, n)
        The Laplacian of a graph or a mesh. Its kind and its mass make no difference.
    pairs : array of int, shape (m, 2), optional
        The two nodes of each pair. By default, the two ends of every edge.
    tol : float
        The error allowed in each resistance, relative to itself.

    Returns
    -------
    ndarray of shape (m,), or csr_array of shape (n, n)
        On the host. It is infinite between components. Without `pairs`, it is a symmetric matrix
        with an entry for each edge.

    References
    ----------
    Takahashi, Fagan and Chen (1973). Formation of a sparse bus impedance matrix and its application
    to short circuit study. PICA.

    Examples
    --------
    >>> import graphspec as gs
    >>> L = gs.laplacian(gs.graphs.ring(4))
    >>> gs.effective_resistance(L, [[0, 1], [0, 2]]).round(6)
    array([0.75, 1.  ])
    >>> gs.effective_resistance(L).toarray()[0].round(6)
    array([0.  , 0.75, 0.  , 0.75])
    """
    n = require_local(L).shape[0]
    tol = positive("tol", tol, 1)
    null = from_gpu(L.facts.whole_null)
    if null is None or not (null > 0).all() or L.coordinates.phases is not None:
        raise ValueError("resistances need gs.mesh_laplacian, or gs.laplacian with no signed edges")
    domain = Domain(L.matrix, L.facts, 1).on_host  # for factors

    def planned(pairs: Array, methods: list[Method[_Job, Floats]]) -> Floats:
        if not len(pairs):
            return np.empty(0)
        found = cheapest(_Job(L, null, pairs, tol, domain), methods, L.device)[0]
        return L.merged.without_ties(found, *pairs.T) if L.merged else found

    off = domain.matrix.off
    if pairs is None:
        rows = HOST.rows(off)
        (once,) = (rows < off.indices).nonzero()
        ends = np.array([rows[once], off.indices[once]])
        upper = planned(ends.T, _FOR_EDGES), ends[1], np.searchsorted(once, off.indptr)
        half = sp.csr_array(upper, shape=(n, n))
        return half + half.T

    pairs = _read_pairs(L, pairs)
    labels = L.matrix.components[1]
    resistances = np.where(labels[pairs[:, 0]] == labels[pairs[:, 1]], 0.0, np.inf)
    wanted = np.flatnonzero((resistances == 0) & (pairs[:, 0] != pairs[:, 1]))
    if len(wanted) > FEW_PAIRS:
        is_edge = as_scipy(off)[pairs[wanted, 0], pairs[wanted, 1]] != 0
        resistances[wanted[is_edge]] = planned(pairs[wanted[is_edge]], _FOR_EDGES)
        wanted = wanted[~is_edge]
    resistances[wanted] = planned(pairs[wanted], [_BySolves])
    return resistances


class _ByInversion:
    """For edges only."""

    NAME = "selected inversion"

    @staticmethod
    def estimate(job: _Job) -> float:
        return exact.seconds(job.domain, _ByInversion._use(job))

    @staticmethod
    def build(job: _Job, budget: float) -> Stages[Floats]:
        yield from exact.search(job.domain, _ByInversion._use(job), budget)
        resistances = _inverted(job, 1.0)
        if not job.L.facts.attracts:
            rounding = rounding_by_repeats(resistances, functools.partial(_inverted, job))
            if not (rounding <= job.tol * resistances).all():
                raise Unsuited("rounding leaves too few digits")
        return resistances

    @staticmethod
    def _use(job: _Job) -> Use:
        if job.tol < 8 * EPS * math.sqrt(len(job.null)):
            raise Unsuited("the tolerance is too fine")
        repeats = 1 if job.L.facts.attracts else 2
        return Use(Costs.of(job.domain.matrix, 1), repeats * exact.WITH_INVERSION, 0)


def _inverted(job: _Job, change: float) -> Floats:
    """From a factor of the combinatorial Laplacian, in its own unit times `change`."""
    matrix, elimination, null = job.domain.matrix, job.domain.orders.found, job.null
    assert elimination is not None
    weights = matrix.off.data
    if (null != 1).any():
        weights = weights * null[HOST.rows(matrix.off)] * null[matrix.off.indices]
    unit = change * largest_magnitude(HOST, weights)

    # Each component's last pivot is tied to the ground, which changes no resistance.
    count, labels = matrix.components
    lasts = np.zeros(count, np.int64)
    np.maximum.at(lasts, labels, elimination.structure.position.astype(np.int64))
    ties = np.zeros(matrix.n)
    ties[elimination.structure.order[lasts]] = 1
    with Progress("factorising") as bar:
        factor = elimination.factorise(weights, unit, ties, np.ones(matrix.n), bar.show)
    if not factor.pivots.min() >= exact.LEAST_PIVOT:
        raise Unsuited("a pivot vanishes")
    # The inversion gives Zᵢⱼ − (Zᵢᵢ + Zⱼⱼ) / 2, which is −R / 2, for the inverse Z in this unit.
    return exact.selected_inverse(factor, as_resistances=True).at_edges(*job.pairs.T) * (-2 / unit)


class _BySolves:
    NAME = "a solve for each pair"

    @staticmethod
    def estimate(job: _Job) -> float:
        solves = _solves(job, None, len(job.pairs))
        return estimate(solves) + solves.solves * solves.costs.passes(PASSES)

    @staticmethod
    def build(job: _Job, budget: float) -> Floats:
        return _by_solves(job)


_FOR_EDGES: list[Method[_Job, Floats]] = [_ByInversion, _BySolves]


def _by_solves(job: _Job) -> Floats:
    L, null, pairs, tol, _ = job
    labels = L.matrix.components[1]
    resistances = _voltages(_solver(job, None, len(pairs)), pairs, null, tol)

    # Beside a very weak tie, the rounding of a current raises one whole side, and a difference
    # there is lost. Grounding one of the pair mends that, for all the pairs that are near it.
    while len(lost := np.flatnonzero(np.isnan(resistances))):
        ground = pairs[lost[0], 1]
        is_free = labels == labels[ground]
        lost = lost[is_free[pairs[lost, 0]]]
        is_free[ground] = False
        solve = _solver(job, is_free, len(lost))
        resistances[lost] = _voltages(solve, pairs[lost], null, tol)
        if np.isnan(resistances[lost[0]]):  # its own voltage is no difference, so only this is left
            raise ValueError(f"tol={tol:g} is finer than float64 allows; ask for 1e-14")
    return resistances


def _read_pairs(L: Operator, given: Any) -> Array:
    n, matcher, given = L.shape[0], L.matcher(), from_gpu(as_ours(given))
    given = given.to_numpy() if hasattr(given, "to_numpy") else given
    if matcher.names and all(hasattr(pair, "__len__") and len(pair) == 2 for pair in given):
        ends = [end for pair in given for end in pair]
        given = np.reshape(matcher.positions("pairs", given, ends), (-1, 2))
    pairs = np.asarray(given)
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


def _solves(job: _Job, is_free: Array, pairs: int) -> SystemJob:
    """For so many pairs. With a mask, every other node is held at 0."""
    L, width = job.L, _width(len(job.null))
    domain = Domain(
        L.matrix, L.facts, min(pairs, width), None if is_free is None else is_free[:, None]
    )
    if is_free is None:
        domain.share_orders(job.domain)
    return job_for(System(domain), solves=math.ceil(pairs / width))


def _solver(job: _Job, is_free: Array, pairs: int) -> Solve:
    n, tol = len(job.null), job.tol
    solver = Solver(_solves(job, is_free, pairs))
    domain = solver.system.domain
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
