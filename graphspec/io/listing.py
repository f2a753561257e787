"""What every graph reader returns, and the one way from that to an adjacency."""

from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import Array
from .source import FileError

# A small file must not be able to claim a great deal of memory.
FREE_NODES = 2_000_000
NODES_PER_ENTRY = 100
MAX_NODES = 100_000_000
_SETTLE = "say how to combine them with symmetrize= (--symmetrize): max, mean or sum"


class Listing(NamedTuple):
    ids: Array
    entries: sp.coo_array  # as listed, with any repeats
    # Arcs have directions and edges have none. In a matrix, what is not listed is zero,
    # and half of one stands for its mirror image too.
    kind: Literal["arcs", "edges", "matrix", "half"]
    columns: str  # where the nodes and weights were found, in words
    unweighted: str = ""  # the columns to choose so as to leave the weights out
    weight_name: str = ""  # what the file calls them
    both_ways: Array = None  # among arcs, a mask of those that the file calls undirected
    lines: Array = None  # of each entry in the file, where that is known


def numbered_ids(n: int, entries: int, first: int = 1) -> Array:
    """Names for the nodes that a file claims, which cost memory whether it lists them or not."""
    if not 0 < n <= min(MAX_NODES, FREE_NODES + NODES_PER_ENTRY * entries):
        raise FileError(
            f"it claims {n:,} nodes for {entries:,} entries, and the limit for files is from 1 to "
            f"{FREE_NODES:,} plus {NODES_PER_ENTRY} for each entry, or {MAX_NODES:,} in all; "
            "correct the count, or save the edges alone as an edge list"
        )
    return np.array([f"{k}" for k in range(first, first + n)], object)


@np.errstate(over="ignore")
def assemble(listing: Listing, symmetrize: str | None, directed: bool) -> tuple[sp.csr_array, str]:
    """The adjacency, and what became of the directions."""
    entries = listing.entries
    directed = directed and listing.kind != "edges"
    if directed and listing.both_ways is not None:
        listing = listing._replace(entries=_with_reverses(entries, listing.both_ways))
    account = _fate_of_directions(listing, symmetrize, directed)
    if listing.kind in ("matrix", "half"):
        A = _from_matrix(listing, symmetrize, directed)
        if not directed and not symmetrize:
            account += "; the matrix is symmetric"
    else:
        A = _without_repeats(listing, symmetrize, directed)
        account += f"; {entries.nnz:,} listings gave {A.nnz:,} edges"
        if not directed:
            A = _mirrored(A)
    if np.isinf(A.data).any():
        raise FileError("the sum of an edge's weights is too large for float64; scale them down")
    return A, account


def _mirrored(triangle: sp.csr_array) -> sp.csr_array:
    mirror = triangle.T.tocsr()
    if triangle.diagonal().any():
        mirror = mirror - sp.diags_array(triangle.diagonal(), format="csr")
    return triangle + mirror


def _with_reverses(entries: sp.coo_array, chosen: Array) -> sp.coo_array:
    rows, columns = entries.coords
    chosen = chosen & (rows != columns)
    ends = np.append(rows, columns[chosen]), np.append(columns, rows[chosen])
    return sp.coo_array((np.append(entries.data, entries.data[chosen]), ends), entries.shape)


def _fate_of_directions(listing: Listing, symmetrize: str | None, directed: bool) -> str:
    if directed:
        return "kept"
    if symmetrize:
        return f"merged by {symmetrize}"
    return "merged" if listing.kind == "arcs" else "none in the file"


def _from_matrix(listing: Listing, symmetrize: str | None, directed: bool) -> sp.csr_array:
    entries = listing.entries
    is_half = listing.kind == "half"
    ends = entries.coords
    if is_half:  # in the lower triangle, where an entry and its mirror image coincide
        ends = np.maximum(*ends), np.minimum(*ends)
    A = sp.csr_array((entries.data.astype(np.float64, copy=False), ends), entries.shape)
    if is_half:
        if A.nnz < entries.nnz:
            raise FileError("it is marked symmetric, but lists some entry twice; keep one triangle")
        A = _mirrored(A)
    A.eliminate_zeros()
    if directed or (is_half and not symmetrize):
        return A
    mirror = A.T.tocsr()
    if symmetrize == "sum":
        return A + mirror
    if symmetrize == "mean":
        return (A + mirror) / 2
    if _are_identical(A, mirror):
        return A
    if not symmetrize:
        _require_symmetry(listing, A, mirror)
    return A.maximum(mirror)


def _are_identical(A: sp.csr_array, B: sp.csr_array) -> bool:
    return all(map(np.array_equal, (A.indptr, A.indices, A.data), (B.indptr, B.indices, B.data)))


def _require_symmetry(listing: Listing, A: sp.csr_array, mirror: sp.csr_array) -> None:
    rounding = 1e-5 if listing.entries.dtype == np.float32 else 1e-8
    differ = (A - rounding * abs(A) > mirror).tocoo()
    if differ.nnz:
        ids = listing.ids
        i, j = differ.row[0], differ.col[0]
        raise FileError(
            f"the matrix is not symmetric: entry ({ids[i]}, {ids[j]}) is {A[i, j]} but "
            f"({ids[j]}, {ids[i]}) is {A[j, i]}; {_SETTLE}"
        )


def _without_repeats(listing: Listing, symmetrize: str | None, directed: bool) -> sp.csr_array:
    """One entry for each edge, in the upper triangle unless it is directed."""
    n = len(listing.ids)
    weights = listing.entries.data
    rows, columns = listing.entries.coords
    if not directed:
        rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
    keys = rows.astype(np.int64) * n + columns
    if (weights == weights[:1]).all():  # sorting without the weights is several times faster
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, weights = keys[order], weights[order]
    is_new = np.append(True, keys[1:] != keys[:-1])
    if not is_new.all():
        if not symmetrize:
            _require_equal_repeats(listing, keys, weights, is_new)
        starts = np.flatnonzero(is_new)
        combine = np.add if symmetrize in ("sum", "mean") else np.maximum
        weights = combine.reduceat(weights, starts)
        if symmetrize == "mean":
            weights /= np.diff(starts, append=len(keys))
        keys = keys[starts]
    index = np.int32 if len(keys) < 2**30 else np.int64  # with room for the mirror image
    indptr = np.searchsorted(keys, np.arange(n + 1) * n).astype(index)
    A = sp.csr_array((weights, (keys % n).astype(index), indptr), shape=(n, n))
    A.eliminate_zeros()
    return A


def _require_equal_repeats(listing: Listing, keys: Array, weights: Array, is_new: Array) -> None:
    """`keys` holds i · n + j for each listed edge, in order, and `is_new` marks each first one."""
    differ = ~is_new[1:] & (abs(np.diff(weights)) > 1e-12 * abs(weights[1:]))
    if not differ.any():
        return
    ids = listing.ids
    k = int(differ.argmax())
    i, j = divmod(keys[k], len(ids))
    problem = (
        f"the edge between {ids[i]!r} and {ids[j]!r} has the weights {weights[k]:.15g} and "
        f"{weights[k + 1]:.15g}; {_SETTLE}"
    )
    if listing.unweighted:
        problem += f"; if they are times, drop them with columns= (--columns {listing.unweighted})"
    raise FileError(problem)
