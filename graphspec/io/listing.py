"""What every graph reader returns, and the one way from that to an adjacency."""

from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import Array
from .source import FileError

FREE_NODES, NODES_PER_ENTRY = 2_000_000, 100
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


def numbered_ids(n: int, entries: int, first: int = 1) -> Array:
    """Names for the nodes that a file claims, which cost memory whether it lists them or not."""
    if not 0 < n <= min(MAX_NODES, FREE_NODES + NODES_PER_ENTRY * entries):
        raise FileError(
            f"it claims {n:,} nodes for {entries:,} entries, and the limit for files is from 1 to "
            f"{FREE_NODES:,} plus {NODES_PER_ENTRY} for each entry, or {MAX_NODES:,} in all; "
            "correct the count, or save the edges alone as an edge list"
        )
    return np.array([*map(str, range(first, first + n))], object)


@np.errstate(over="ignore")
def assemble(listing: Listing, symmetrize: str | None, directed: bool) -> tuple[sp.csr_array, str]:
    """The adjacency, and what became of the directions."""
    ids, entries = listing.ids, listing.entries
    if (wrong := ~np.isfinite(entries.data) | (entries.data < 0)).any():
        k = wrong.argmax()
        edge = f"the edge from {ids[entries.row[k]]!r} to {ids[entries.col[k]]!r}"
        raise FileError(f"{edge} has a weight that is negative or not finite: {entries.data[k]:g}")
    kept = directed and listing.kind != "edges"
    if listing.kind in ("matrix", "half"):
        A = _from_matrix(listing, symmetrize, kept)
        account = "" if kept or symmetrize else "; the matrix is symmetric"
    else:
        A = _without_repeats(listing, symmetrize, kept)
        account = f"; {entries.nnz:,} listings gave {A.nnz:,} edges"
        A = A if kept else A.maximum(A.T)
    if np.isinf(A.data).any():
        raise FileError("the sum of an edge's weights is too large for float64; scale them down")
    how = "kept" if kept else "merged" if listing.kind == "arcs" else "none in the file"
    return A, (f"merged by {symmetrize}" if symmetrize and not kept else how) + account


def _from_matrix(listing: Listing, how: str | None, directed: bool) -> sp.csr_array:
    ids, entries, half = listing.ids, listing.entries, listing.kind == "half"
    ends = (np.maximum(*entries.coords), np.minimum(*entries.coords)) if half else entries.coords
    A = sp.csr_array((entries.data.astype(np.float64, copy=False), ends), entries.shape)
    if half and A.nnz < entries.nnz:
        raise FileError("it is marked symmetric, but lists some entry twice; keep one triangle")
    A = A.maximum(A.T) if half else A
    A.eliminate_zeros()
    if directed or (half and not how):
        return A
    mirror = A.T.tocsr()
    if how in ("sum", "mean"):
        return A + mirror if how == "sum" else (A + mirror) / 2
    rounding = 1e-5 if entries.dtype == np.float32 else 1e-8
    if not how and (differ := (A * (1 - rounding) > mirror).tocoo()).nnz:
        i, j = differ.row[0], differ.col[0]
        raise FileError(
            f"the matrix is not symmetric: entry ({ids[i]}, {ids[j]}) is {A[i, j]} but "
            f"({ids[j]}, {ids[i]}) is {A[j, i]}; {_SETTLE}"
        )
    return A.maximum(mirror)


def _without_repeats(listing: Listing, how: str | None, directed: bool) -> sp.csr_array:
    ids, n = listing.ids, len(listing.ids)
    weights, ends = listing.entries.data, listing.entries.coords
    rows, columns = ends if directed else (np.minimum(*ends), np.maximum(*ends))
    keys = rows.astype(np.int64) * n + columns
    if (weights == weights[:1]).all():  # sorting without the weights is several times faster
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, weights = keys[order], weights[order]
    if not (new := np.append(True, keys[1:] != keys[:-1])).all():
        starts, listed = np.flatnonzero(new), weights
        combine = np.add if how in ("sum", "mean") else np.maximum
        keys, weights = keys[starts], combine.reduceat(listed, starts)
        if how == "mean":
            weights /= np.diff(starts, append=len(listed))
        elif not how and (differ := ~new[1:] & (abs(np.diff(listed)) > 1e-12 * listed[1:])).any():
            k = int(differ.argmax())
            i, j = divmod(keys[np.searchsorted(starts, k, "right") - 1], n)
            drop = f"; if they are times, drop them with columns= (--columns {listing.unweighted})"
            raise FileError(
                f"the edge between {ids[i]!r} and {ids[j]!r} has the weights {listed[k]:.15g} and "
                f"{listed[k + 1]:.15g}; {_SETTLE}{drop if listing.unweighted else ''}"
            )
    index = np.int32 if len(keys) < 2**30 else np.int64
    indptr = np.searchsorted(keys, np.arange(n + 1) * n).astype(index)
    A = sp.csr_array((weights, (keys % n).astype(index), indptr), shape=(n, n))
    A.eliminate_zeros()
    return A
