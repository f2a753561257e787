"""Eigenvectors that are right on the lightest nodes too, for an operator with masses.

The user's vectors are the symmetric matrix's divided by √mass, which turns a solver's noise into
10³⁰ on an outlier. So such entries are solved for again, from their neighbours'.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import norm

from .._backend import HOST, Array, Floats, from_gpu
from .._backend.costs import Costs
from .._operators.coordinates import PLAIN
from .._operators.core import Operator
from .._planning import finish
from .._solvers.factor import exact, superlu
from .._solvers.factor.orders import Use
from .._solvers.facts import Facts
from .._solvers.indefinite import Factoring, IndefiniteSolver
from .._solvers.systems import Breakdown, Domain, System

LIGHT = 1e-2  # a node is light if it magnifies the noise in a vector by more than 1 / this
MOST_ROUNDS = 60
FLOOR = 1e-15  # the rounding of a vector of length 1


class Repaired(NamedTuple):
    vectors: Floats  # still in the matrix's coordinates, on the host
    residuals: Floats  # ‖Lv − λv‖ / ‖v‖ in the user's coordinates
    doubts: Floats  # the error that each brings to a projection, relative to the signal


def repair(L: Operator, values: Floats, vectors: Floats, noise: Floats, tol: float) -> Repaired:
    """From the symmetric matrix's vectors, and their residuals as `noise`."""
    unit = L.matrix.largest_entry or 1.0
    if L.comm.is_distributed:
        return _measured(L, values, vectors, noise / unit)
    factors = from_gpu(L.coordinates.after)
    matrix = L.matrix.to_scipy() / unit
    repaired = np.empty_like(vectors)
    residuals, doubts = np.empty((2, len(values)))
    for k, value in enumerate(values / unit):
        v = vectors[:, k].copy()
        for _ in range(MOST_ROUNDS):
            size = norm(v / factors)
            residual = norm((matrix @ v - value * v) / factors) / size
            light = np.flatnonzero(factors * size < LIGHT)
            if residual <= tol / 10 or not len(light):
                break
            try:
                v[light] = _inverse_iteration(matrix, light, v, value, tol / 50)
            except Breakdown:  # the residual will show that this vector is not right
                break
        repaired[:, k] = v
        residuals[k] = unit * residual
        doubts[k] = size * (noise[k] / unit + norm(v - vectors[:, k]) + FLOOR)
    return Repaired(repaired, residuals, doubts)


def _inverse_iteration(
    matrix: Array, light: Array, v: Floats, value: float, offset: float
) -> Floats:
    """One step on the light rows, with the others held: (M − (λ − δ)I) u = δ v.

    The offset δ keeps whatever those rows hold of λ's own eigenvectors.
    """
    rows = matrix[light]
    heavy = v.copy()
    heavy[light] = 0
    right = offset * v[light] - rows @ heavy

    among = rows[:, light]
    diagonal = among.diagonal()
    off = HOST.read(among - sp.diags_array(diagonal))
    domain = Domain(HOST.matrix(diagonal, off), Facts(), columns=1)
    factoring: Factoring = superlu if domain.orders.is_small else exact
    finish(factoring.search(domain, Use(Costs.of(domain.matrix, 1), 1, 1), math.inf))
    solver = IndefiniteSolver(System(domain, offset - value, unit=1.0), factoring)
    solution: Floats = domain.engine.leave(solver.solve(domain.block(right[:, None])))[:, 0]
    return solution


def _measured(L: Operator, values: Floats, vectors: Floats, noise: Floats) -> Repaired:
    """With no repair, which needs a factor. The residuals show whether that was enough."""
    factors = from_gpu(L.coordinates.after)[:, None]
    misses = (L.seen_through(PLAIN) @ vectors - vectors * values) / factors
    sizes = np.sqrt(L.comm.sum(((vectors / factors) ** 2).sum(axis=0)))
    residuals = np.sqrt(L.comm.sum((misses**2).sum(axis=0))) / sizes
    return Repaired(vectors, residuals, sizes * (noise + FLOOR))
