"""Finding the points that are near each other.

A tree serves few dimensions. In many, a dense product estimates squared distances as
|x|² + |y|² − 2x·y, and the few pairs that its rounding leaves in doubt are measured directly.

Doubt about many pairs has two causes. If the points are far from the centre that x and y are
measured from, they are estimated again from a centre among them. If not, the estimate is about as
good as a measurement, and the pairs are tied.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from .._backend import Array, Floats, get_num_threads
from .._backend.threads import loading_kernels
from .._errors import optional_import

TREE_DIMENSIONS = 12  # above this a tree visits most points anyway, and dense products are faster
KERNEL_WORK = 2e9  # multiplications: from so many, the compiled search repays loading it
_DISTANCES_AT_ONCE = 1 << 22
_DIFFERENCES_AT_ONCE = 1 << 16  # few enough to stay in cache
_FEW = 32  # pairs for each point that are cheap to measure directly
_FAR = 16  # a square that is this many times smaller than |x|² has lost digits
_TIED = 1e-13  # relative; above the product's noise, so that BLAS does not choose among equals


def nearest_others(points: Floats, k: int, approximate: bool = False) -> Array:
    """The indices of each point's k nearest others, with shape (n, k)."""
    n = len(points)
    # As bytes, since NumPy compares rows of numbers slowly. Adding 0 turns −0 into 0.
    keys = (points + 0.0).view(f"V{points[0].nbytes}").ravel()
    _, distinct, group, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    # Searches slow to a crawl on many equal points, and no point needs more than k + 1 of them.
    place_in_group = np.arange(n) - np.repeat(np.cumsum(counts) - counts, counts)
    kept = np.sort(np.argsort(group, kind="stable")[place_in_group <= k])
    asked = np.sort(distinct)
    nearest = np.empty((n, k + 1), np.intp)
    # Each search leaves in `asked` the points that it could not settle.
    if approximate:
        found = _nearest_by_faiss(points, asked, kept, k + 1)
        nearest[asked] = found
        asked = asked[(found < 0).any(axis=1)]
    if points.shape[1] <= TREE_DIMENSIONS:
        found = KDTree(points[kept]).query(points[asked], k + 1, workers=get_num_threads())[1]
        nearest[asked] = kept[found]
    else:
        if len(asked) * points.size > KERNEL_WORK:
            with loading_kernels():
                from ._neighbours import nearest_kept
            nearest[asked], tied = nearest_kept(points, asked, kept, k + 1)
            asked = asked[tied]
        for rows, found in _nearest_by_products(points, asked, kept, k + 1):
            nearest[rows] = found
    nearest = nearest[distinct[group]]
    # A point need not be first among its duplicates, nor be listed at all.
    own = nearest == np.arange(n)[:, None]
    own[:, -1] |= ~own.any(axis=1)
    return nearest[~own].reshape(n, k)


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
        first, second = KDTree(points).query_pairs(r, output_type="ndarray").T
        return first, second, distances(points, first, second)
    first, second, lengths = map(np.concatenate, zip(*_pairs_by_products(points, r)))
    return first, second, lengths


def distances(points: Floats, first: Array, second: Array) -> Floats:
    """Measured directly, from the differences of the coordinates."""
    lengths = np.empty(len(first))
    size = max(1, _DIFFERENCES_AT_ONCE // points.shape[1])
    for start in range(0, len(first), size):
        run = slice(start, start + size)
        lengths[run] = np.linalg.norm(points[first[run]] - points[second[run]], axis=1)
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
