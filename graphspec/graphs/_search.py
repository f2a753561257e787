"""Finding the points that are near each other.

A tree serves points that spread in few dimensions. In many, a dense product estimates squared
distances as |x|² + |y|² − 2x·y, and the few pairs that its rounding leaves in doubt are measured
directly.

Doubt about many pairs has two causes. If the points are far from the centre that x and y are
measured from, they are estimated again from a centre among them. If not, the estimate is about as
good as a measurement, and the pairs are tied.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from .._backend import Array, Floats, threads
from .._backend.threads import loading_kernels
from .._errors import optional_import

TREE_DIMENSIONS = 12  # above this a tree visits most points anyway, and dense products are faster
_LEAF = 32  # points
_PROBES = 16  # points whose surroundings show how much of a tree a search visits
_QUERIES_AT_ONCE = 512

# The work of a search, in nanoseconds on one core.
KERNEL_WORK = 2.5e8  # a job's share of loading the compiled search
_TREE_COORDINATE = 2.5  # for each point within twice the distance of the last neighbour
_PRODUCT_COORDINATE = 0.025  # for each pair
_PARTITION = 12.0  # for each pair, without the compiled search, whose threads it lacks
_INSERTION = 600.0  # for each neighbour, with it

_DISTANCES_AT_ONCE = 1 << 22
_FEW = 32  # pairs for each point that are cheap to measure directly
_FAR = 16  # a square that is this many times smaller than |x|² has lost digits
_TIED = 1e-13  # relative; above the product's noise, so that BLAS does not choose among equals


def nearest_others(points: Floats, k: int, approximate: bool = False) -> Array:
    """The indices of each point's k nearest others, with shape (n, k)."""
    n, dimensions = points.shape
    count = k + 1  # a point finds itself
    first_copy, kept = _duplicates(points, count)
    asked = np.flatnonzero(first_copy == np.arange(n))
    nearest = np.empty((n, count), np.int32)
    # Each search leaves in `asked` the points that it could not settle.
    if approximate:
        found = _nearest_by_faiss(points, asked, kept, count)
        nearest[asked] = found
        asked = asked[(found < 0).any(axis=1)]
    tree = _tree(points[kept]) if dimensions <= TREE_DIMENSIONS else None
    if _kernel_pays(tree, len(asked), len(kept), dimensions, count):
        with loading_kernels():
            from ._neighbours import nearest_kept
        nearest[asked], tied = nearest_kept(points, asked, kept, count)
        asked = asked[tied]
    if tree is None:
        searches = _nearest_by_products(points, asked, kept, count)
    else:
        searches = _nearest_by_tree(tree, points, asked, kept, count)
    for rows, found in searches:
        nearest[rows] = found
    nearest = nearest[first_copy]
    # A point need not be first among its duplicates, nor be listed at all.
    own = nearest == np.arange(n)[:, None]
    own[:, -1] |= ~own.any(axis=1)
    return nearest[~own].reshape(n, k)


def _duplicates(points: Floats, count: int) -> tuple[Array, Array]:
    """A point that can stand for each, and the points that are left with `count` copies at most.

    Searches slow to a crawl on many equal points, and no point needs more than `count` of them.
    """
    n, dimensions = points.shape
    # Equal points have equal projections, which are far quicker to sort.
    projections = np.sort(np.einsum("ij,j->i", points, np.cos(np.arange(dimensions))))
    if not (projections[count:] == projections[:-count]).any():
        return np.arange(n), np.arange(n)
    # As bytes, since NumPy compares rows of numbers slowly. Adding 0 turns −0 into 0.
    keys = (points + 0.0).view(f"V{points[0].nbytes}").ravel()
    _, firsts, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    place_in_group = np.arange(n) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return firsts[group], np.sort(np.argsort(group, kind="stable")[place_in_group < count])


def _tree(points: Floats) -> KDTree:
    return KDTree(points, _LEAF, balanced_tree=False)  # midpoints are quicker to find than medians


def _kernel_pays(tree: KDTree | None, queries: int, n: int, dimensions: int, count: int) -> bool:
    """Whether the compiled search beats the tree, or NumPy's products if there is none."""
    if not queries:
        return False
    products = _PRODUCT_COORDINATE * n * dimensions
    compiled = products + _INSERTION * count + KERNEL_WORK / queries
    if tree is None:
        return compiled < products + _PARTITION * n
    visit = _TREE_COORDINATE * dimensions
    if compiled > visit * n:
        return False
    # A tree's work grows with the dimension that the points fill, which may be far below theirs.
    probes = tree.data[tree.indices[n // (2 * _PROBES) :: 1 + n // _PROBES]]
    reach = tree.query(probes, [count])[0][:, 0]
    visited = tree.query_ball_point(probes, 2 * reach, return_length=True)
    return bool(compiled < visit * visited.mean())


def _nearest_by_tree(
    tree: KDTree, points: Floats, asked: Array, kept: Array, count: int
) -> Iterator[tuple[Array, Array]]:
    """The `asked` points, each with its `count` nearest among those `kept` in the tree."""
    # In the tree's own order, each search finds in cache the leaves that the last one read.
    is_asked = np.zeros(len(points), bool)
    is_asked[asked] = True
    order = kept[tree.indices]
    rows = order[is_asked[order]]
    found = np.empty((len(rows), count), np.int32)

    def search(start: int, stop: int) -> None:
        found[start:stop] = kept[tree.query(points.take(rows[start:stop], axis=0), count)[1]]

    threads.for_chunks(search, len(rows), threads.CHUNK_BYTES // _QUERIES_AT_ONCE)
    yield rows, found


def _nearest_by_faiss(points: Floats, asked: Array, kept: Array, count: int) -> Array:
    """By a hierarchical navigable small world. A neighbour that it cannot find is −1."""
    faiss = optional_import("faiss", "approximate")
    centred = points - _centre(points, kept)
    single = (centred / (np.abs(centred).max() or 1)).astype(np.float32)
    index = faiss.IndexHNSWFlat(points.shape[1], 24)  # links for each point
    index.hnsw.efSearch = max(64, 2 * count)
    index.add(single[kept])
    found = index.search(single[asked], count)[1]
    return np.where(found < 0, -1, kept[found])


def _centre(points: Floats, among: Array) -> Array:
    """The median of about 200 of them, which outliers do not move."""
    return np.median(points[among[:: 1 + len(among) // 200]], axis=0)


def pairs_within(points: Floats, r: float) -> tuple[Array, Array, Floats]:
    """Both ends and the length of each pair that is at most r apart, once."""
    if points.shape[1] <= TREE_DIMENSIONS:
        # The tree compares squares, whose rounding would lose pairs that are just r apart.
        first, second = _tree(points).query_pairs(r * (1 + _TIED), output_type="ndarray").T
        lengths = distances(points, first, second)
        close = lengths <= r
        return first[close], second[close], lengths[close]
    first, second, lengths = map(np.concatenate, zip(*_pairs_by_products(points, r)))
    return first, second, lengths


def distances(points: Floats, first: Array, second: Array) -> Floats:
    """Measured directly, from the differences of the coordinates."""
    lengths = np.empty(len(first))

    def measure(start: int, stop: int) -> None:
        differences = points.take(first[start:stop], axis=0)
        differences -= points.take(second[start:stop], axis=0)
        lengths[start:stop] = np.linalg.norm(differences, axis=1)

    threads.for_chunks(measure, len(first), 4 * points[0].nbytes)  # so as to stay in cache
    return lengths


class _Estimates:
    """Gives runs of rows, their columns, the squared distances between them, and each |x|²."""

    def __init__(self, points: Floats, rows: Array, columns: Array) -> None:
        self._points = points
        self._pending = [(rows, columns, _centre(points, columns))]

    def __iter__(self) -> Iterator[tuple[Array, Array, Floats, Floats]]:
        while self._pending:
            rows, columns, centre = self._pending.pop()
            others = self._points[columns] - centre
            norms = (others**2).sum(axis=1)
            size = max(1, _DISTANCES_AT_ONCE // len(columns))
            for start in range(0, len(rows), size):
                part = self._points[rows[start : start + size]] - centre
                own = (part**2).sum(axis=1, keepdims=True)
                squares = (-2 * part) @ others.T
                squares += own
                squares += norms
                yield rows[start : start + size], columns, squares, own

    def slack(self, own: Floats, square: Floats | float) -> Floats:
        """Twice a bound on the rounding of estimates up to this square."""
        bound: Floats = 1e-15 * (self._points.shape[1] + 4) * (6 * own + 4 * np.abs(square))
        return bound

    def repeat(self, rows: Array, columns: Array, wanted: Array, doubtful: Array) -> None:
        """Give these rows again. Those with a doubtful column in common share a new centre."""
        shared = doubtful[:, ::-1].argmax(axis=1)
        for column in np.unique(shared):
            group = np.flatnonzero(shared == column)
            # The row at the centre is not far from it, so each repeat settles at least one.
            centre = self._points[rows[group[len(group) // 2]]]
            self._pending.append((rows[group], columns[wanted[group].any(axis=0)], centre))


def _nearest_by_products(
    points: Floats, asked: Array, kept: Array, count: int
) -> Iterator[tuple[Array, Array]]:
    """Runs of the `asked` points, each with its `count` nearest among those `kept`."""
    estimates = _Estimates(points, asked, kept)
    for rows, columns, squares, own in estimates:
        last = np.partition(squares, count - 1)[:, [count - 1]]
        near = squares <= last + estimates.slack(own, last)
        sizes = near.sum(axis=1)
        crowded = sizes > count + _FEW
        far = crowded & (own > _FAR * last).ravel()
        estimates.repeat(rows[far], columns, near[far], near[far])
        tied = crowded & ~far
        near[tied] = _first_among_ties(squares[tied], last[tied], count)

        # Where more are near than are wanted, a direct measurement ranks them.
        i, j = np.nonzero(near[~far])
        rows = rows[~far]
        candidates = columns[j]
        doubtful = ((sizes > count) & ~tied)[~far][i]
        lengths = np.zeros(len(i))
        lengths[doubtful] = distances(points, rows[i[doubtful]], candidates[doubtful])
        ranked = candidates[np.lexsort((lengths, i))]
        starts = np.searchsorted(i, np.arange(len(rows)))
        yield rows, ranked[starts[:, None] + np.arange(count)]


def _first_among_ties(squares: Floats, last: Floats, count: int) -> Array:
    """Marks `count` in each row: those clearly under `last`, and the first that tie with it."""
    under = squares < last * (1 - _TIED)
    tied = ~under & (squares <= last * (1 + _TIED))
    room = count - under.sum(axis=1, keepdims=True)
    return under | (tied & (tied.cumsum(axis=1, dtype=np.int32) <= room))


def _pairs_by_products(points: Floats, r: float) -> Iterator[tuple[Array, Array, Floats]]:
    r = min(r, 4.0 * points.shape[1])  # coordinates are under 2, and r² must not overflow
    # Estimates of coordinates with few digits are exact. Others must not split a tie with r.
    is_exact = np.array_equal(points, np.round(points * 2**12) / 2**12)
    reach = r if is_exact else r * (1 + _TIED / 2)
    estimates = _Estimates(points, np.arange(len(points)), np.arange(len(points)))
    for rows, columns, squares, own in estimates:
        slack = estimates.slack(own, r * r)
        near = (squares <= r * r + slack) & (rows[:, None] < columns)
        blurred = near & (squares < own / _FAR)
        far = blurred.sum(axis=1) > _FEW
        estimates.repeat(rows[far], columns, near[far], blurred[far])
        near[far] = False

        i, j = np.nonzero(near)
        first, second = rows[i], columns[j]
        squares = squares[i, j]
        borderline = squares >= r * r - slack[i, 0]
        doubtful = blurred[i, j] | (np.bincount(i)[i] <= _FEW)
        doubtful |= borderline & (np.bincount(i, borderline)[i] <= _FEW)
        lengths = np.sqrt(np.abs(squares))
        lengths[doubtful] = distances(points, first[doubtful], second[doubtful])
        close = lengths <= np.where(doubtful, r, reach)
        yield first[close], second[close], lengths[close]
