"""Laplacians from checked edges: their scalings, and what is known of their null spaces."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Backend, Csr, as_scipy, from_gpu
from .._solvers.facts import Facts
from .adjacency import require_moderate
from .balance import balance
from .coordinates import PLAIN, Coordinates
from .core import Operator


class Signs(NamedTuple):
    """For edges whose weights are not all positive."""

    strength: Array  # the diagonal: for each node, the sum of its weights' magnitudes
    null: Array  # the null vector's sign at each node, or 0 where the component has none
    is_real: bool = True  # if not, each entry is only the real or the imaginary part of a weight


def signs_of(backend: Backend, loops: Array, edges: Csr) -> Signs | None:
    if not bool((edges.data < 0).any() or (loops < 0).any()):
        return None
    strength = backend.row_sums(edges._replace(data=abs(edges.data))) + abs(loops) - loops
    with_loops = as_scipy(edges) + sp.diags_array(from_gpu(loops))
    pattern = Csr(with_loops.indptr, with_loops.indices, with_loops.data)
    angles, balanced = balance(pattern, 1.0 * (pattern.data < 0), 0.5)
    return Signs(strength, backend.xp.asarray((1 - 4 * angles) * balanced))


def laplacian_of(
    kind: str,
    backend: Backend,
    loops: Array,
    edges: Csr,
    mass: Array = None,
    signs: Signs | None = None,
) -> Operator:
    """It takes over the edges' array."""
    xp = backend.xp
    # Loops stay out of this sum: in D − A they cancel exactly, however large they are.
    strength = signs.strength if signs else backend.row_sums(edges)
    null = signs.null if signs else xp.ones(len(loops))
    facts = Facts((0.0, None), null_vector=null, attracts=True)
    if signs and not bool(null.all()):
        facts = Facts((0.0, None), null_vector=null if bool(null.any()) else None)
    if signs and signs.is_real and not bool((loops < 0).any()):
        facts = facts._replace(signed_scaling=xp.ones(len(loops)))
    xp.negative(edges.data, out=edges.data)
    if kind == "combinatorial":
        return with_mass(kind, backend, strength, edges, facts, mass)
    facts = facts._replace(ends=(0.0, 2.0), averages=kind == "random_walk" and not signs)
    return with_mass(kind, backend, strength, edges, facts, strength + loops, kind == "normalized")


def with_mass(
    kind: str,
    backend: Backend,
    diagonal: Array,
    off: Csr,
    facts: Facts,
    mass: Array,
    symmetric: bool = False,
) -> Operator:
    """M⁻¹S, through the matrix M^-1/2 S M^-1/2; or just that matrix. It takes over S's arrays."""
    if mass is None:
        return Operator(kind, backend.matrix(diagonal, off), facts)
    # A node with no entries may have any mass, so it takes one that does not widen their range.
    xp, most = backend.xp, backend.comm.largest(mass) or 1.0
    root = xp.sqrt(mass := xp.where(mass > 0, mass, most))
    with np.errstate(over="ignore"):
        matrix = backend.matrix(diagonal / mass, backend.divided(off, root))
    require_moderate(matrix.largest_entry)
    coordinates = PLAIN
    if not symmetric:
        factors = root / math.sqrt(most)
        smallest = -backend.comm.largest(-factors)
        coordinates = Coordinates(factors, factors, smallest, math.sqrt(most))
    return Operator(kind, matrix, facts.map(lambda vector: vector * root), coordinates)


def read_mass(backend: Backend, mass: Any, is_empty: Array) -> Array:
    """From a vector or a diagonal matrix. Only a node whose row `is_empty` may have none."""
    if mass is None:
        return None
    mass, n = from_gpu(mass), len(is_empty)
    mass = mass if sp.issparse(mass) and mass.ndim == 2 else np.asarray(mass)
    if mass.dtype.kind not in "biuf":
        raise TypeError(f"mass must hold real numbers, not {mass.dtype}")
    if mass.shape not in ((n,), (n, n)):
        raise ValueError(f"mass must have shape ({n},) or ({n}, {n}), not {mass.shape}")
    if mass.ndim == 2:
        entries = sp.coo_array(mass)
        if (beside := (entries.row != entries.col) & (entries.data != 0)).any():
            i, j = (k[beside.argmax()] for k in entries.coords)
            raise ValueError(
                f"the mass matrix must be diagonal, but it has the entry ({i}, {j}). Lump it, "
                "with mass=M @ np.ones(M.shape[0])"
            )
        mass = entries.diagonal()
    mass = mass.astype(np.float64)
    wrong = ~(np.isfinite(mass) & ((mass > 0) | ((mass == 0) & from_gpu(is_empty))))
    if wrong.any():
        raise ValueError(
            f"node {wrong.argmax()} has the mass {mass[wrong.argmax()]:g}. Masses must be positive "
            "and finite, though a node with no edges may have 0"
        )
    return backend.xp.asarray(mass)
