"""What holding some nodes at zero leaves of an operator's facts and of its surface."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order

from .._backend import HOST, Array, Floats, Matrix, from_gpu
from .._solvers.facts import Facts

LOST = 1e-10  # of a node's diagonal entry, in which a smaller weight keeps under six digits


def restricted_facts(whole: Matrix, facts: Facts, rows: Array, part: Matrix) -> Facts:
    """For `part`, which holds these rows and columns of `whole`."""
    backend = whole.backend
    on_rows = facts.map(lambda vector: vector[backend.xp.asarray(rows)])
    lengths = np.diff(from_gpu(whole.off.indptr))[rows]
    has_lost = np.diff(from_gpu(part.off.indptr)) < lengths
    null = on_rows.null_vector
    if has_lost.any():
        # The eigenvalues interlace, so the ends still hold.
        on_rows = Facts(facts.ends, facts.stated, has_lost_ties=facts.has_lost_ties)
        if null is not None:
            # A component keeps its null vector only if none of its rows has lost an entry.
            labels = part.components[1]
            is_tied = np.isin(labels, labels[has_lost])
            is_firm = _is_firmly_tied(whole.on_host, from_gpu(facts.null_vector), rows, is_tied)
            on_rows = on_rows._replace(has_lost_ties=facts.has_lost_ties or not is_firm)
            null = null * backend.xp.asarray(~is_tied)
    has_null = null is not None and backend.has_any(null != 0)
    return on_rows._replace(reaches_top=False, null_vector=null if has_null else None)


def _is_firmly_tied(whole: Matrix, null: Floats, rows: Array, is_tied: Array) -> bool:
    """With no null vector, only the rounded diagonal says how a node is tied to the held ones."""
    sources, targets = HOST.rows(whole.off), whole.off.indices
    pulls = abs(whole.off.data * null[targets])
    is_firm = pulls >= LOST * abs(whole.diagonal * null)[sources]
    if is_firm.all():
        return True
    # All the held nodes become the one node n, from which firm edges are followed backwards.
    n = whole.n
    number = np.full(n, n)
    number[rows] = rows
    ends = number[targets[is_firm]], number[sources[is_firm]]
    arcs = sp.csr_array((np.ones(len(ends[0])), ends), (n + 1, n + 1))
    reached = breadth_first_order(arcs, n, return_predecessors=False)
    return bool(np.isin(rows[is_tied], reached).all())


def restricted_surface(
    vertices: Floats, faces: Array, chosen: Array
) -> tuple[Floats, Array] | None:
    places = np.full(len(vertices), -1)
    places[chosen] = np.arange(len(chosen))
    faces = places[faces]
    faces = faces[(faces >= 0).all(axis=1)]
    return (vertices[chosen], faces) if len(faces) else None
