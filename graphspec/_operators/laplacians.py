"""Laplacians from checked edges: their scalings, and what is known of their null spaces."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Backend, Csr, as_scipy, from_gpu
from .._backend.exchange import as_ours
from .._backend.reading import from_scipy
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
    if not (backend.has_any(edges.data < 0) or backend.has_any(loops < 0)):
        return None
    strength = backend.row_sums(edges._replace(data=abs(edges.data))) + abs(loops) - loops
    pattern = Csr(*map(from_gpu, edges))
    if backend.has_any(loops < 0):  # each is a cycle of half a turn
        pattern = from_scipy(as_scipy(pattern) + sp.diags_array(from_gpu(loops)))
    # A negative edge is half a turn, so the angles 0 and ½ stand for the signs +1 and −1.
    angles, balanced = balance(pattern, (pattern.data < 0).astype(np.int8), 0.5)
    return Signs(strength, backend.xp.asarray((1 - 4 * angles) * balanced))


def laplacian_of(
    kind: str,
    backend: Backend,
    loops: Array,
    edges: Csr,
    mass: Array = None,
    signs: Signs | None = None,
) -> Operator:
    """D − A, divided by any mass, or by the degrees as `kind` says. It takes over A's array."""
    xp = backend.xp
    if signs is None:
        # Loops stay out of this sum: in D − A they cancel exactly, however large they are.
        strength = backend.row_sums(edges)
        facts = Facts((0.0, None), null_vector=xp.ones(len(loops)), attracts=True)
    else:
        strength = signs.strength
        facts = _signed_facts(backend, loops, signs)
    xp.negative(edges.data, out=edges.data)
    if kind == "combinatorial":
        return with_mass(kind, backend, strength, edges, facts, mass)
    facts = facts._replace(ends=(0.0, 2.0), averages=kind == "random_walk" and signs is None)
    degrees = strength + loops
    return with_mass(kind, backend, strength, edges, facts, degrees, symmetric=kind == "normalized")


def _signed_facts(backend: Backend, loops: Array, signs: Signs) -> Facts:
    if not backend.has_any(signs.null == 0):  # every component is balanced
        facts = Facts((0.0, None), null_vector=signs.null, attracts=True)
    elif backend.has_any(signs.null != 0):
        facts = Facts((0.0, None), null_vector=signs.null)
    else:
        facts = Facts((0.0, None))
    if signs.is_real and not backend.has_any(loops < 0):
        facts = facts._replace(signed_scaling=backend.xp.ones(len(loops)))
    return facts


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
    heaviest = backend.comm.largest(mass) or 1.0
    mass = backend.xp.where(mass > 0, mass, heaviest)
    root = backend.xp.sqrt(mass)
    with np.errstate(over="ignore"):
        matrix = backend.matrix(diagonal / mass, backend.divided(off, root))
    require_moderate(matrix.largest_entry)
    coordinates = PLAIN
    if not symmetric:
        factors = root / math.sqrt(heaviest)
        smallest = -backend.comm.largest(-factors)
        coordinates = Coordinates(factors, factors, smallest, math.sqrt(heaviest))
    return Operator(kind, matrix, facts.map(lambda vector: vector * root), coordinates)


def read_mass(backend: Backend, mass: Any, is_empty: Array) -> Array:
    """From a vector or a diagonal matrix. Only a node whose row `is_empty` may have none."""
    if mass is None:
        return None
    n = len(is_empty)
    mass = as_ours(mass)
    mass = from_gpu(mass)
    if not (sp.issparse(mass) and mass.ndim == 2):
        mass = np.asarray(mass)
    if mass.dtype.kind not in "biuf":
        raise TypeError(f"mass must hold real numbers, not {mass.dtype}")
    if mass.shape not in ((n,), (n, n)):
        raise ValueError(f"mass must have shape ({n},) or ({n}, {n}), not {mass.shape}")
    if mass.ndim == 2:
        entries = sp.coo_array(mass)
        off_diagonal = (entries.row != entries.col) & (entries.data != 0)
        if off_diagonal.any():
            i, j = entries.row[off_diagonal.argmax()], entries.col[off_diagonal.argmax()]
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
