"""The same surface without its faces of no area, whose cotangents would be infinite.

Such a face has a side of no length, or a corner that lies on the opposite side. In the first case
the side's ends are merged. In the second, the faces beyond that side are split at the corner.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

from .._backend import Array, Floats

SHORT = 1e-5  # a side that is this much shorter than its face's longest has no length
FLAT = 1e-6  # and a face that is this much lower than it is long has no area
# Positions in single precision are rounded more coarsely than that, if faces are small. The limits
# then grow with the rounding, up to so many times.
MOST_LENIENCY = 1000
MOST_PASSES = 10  # mending can leave new faces that need it, though seldom more than once
MOST_PIECES = 20  # for each face
_NEAREST = 8  # of the positions that differ only by rounding, each is linked to so many


class Shapes(NamedTuple):
    """Of triangles. Side k faces corner k."""

    squares: Floats  # of the sides' lengths, with shape (3, m)
    dots: Floats  # of the two sides at each corner, taken the same way round
    twice_area: Floats

    @classmethod
    def of(cls, axes: Floats, faces: Array) -> "Shapes":
        a, b, c = (axes.take(corner, axis=1) for corner in faces.T)
        sides = c - b, a - c, b - a
        x, y, z = sides[0]
        u, v, w = sides[1]
        twice_area = np.sqrt((y * w - z * v) ** 2 + (z * u - x * w) ** 2 + (x * v - y * u) ** 2)
        dots = np.stack([np.einsum("ij,ij->j", sides[k - 1], sides[k - 2]) for k in range(3)])
        squares = np.stack([np.einsum("ij,ij->j", side, side) for side in sides])
        return cls(squares, dots, twice_area)


def leniency(axes: Floats) -> Callable[[Floats], Floats]:
    """From faces' longest sides, the lengths that SHORT and FLAT are shares of. |axes| < 1."""
    is_single = np.array_equal(axes, axes.astype(np.float32))
    rounding = float(np.finfo(np.float32).eps) if is_single else 0.0
    return lambda longest: np.clip(rounding / FLAT, longest, MOST_LENIENCY * longest)


class Mended(NamedTuple):
    faces: Array
    shapes: Shapes
    stands_for: Array  # for each vertex, the one that took its place, or itself


def mend(axes: Floats, faces: Array, shapes: Shapes, welds: Array) -> Mended:
    """`axes` holds the positions as columns, and `welds` the columns of pairs that are to merge."""
    given, stands_for = faces, np.arange(axes.shape[1])
    lenient = leniency(axes)
    for _ in range(MOST_PASSES):
        longest = np.sqrt(shapes.squares.max(axis=0))
        size = lenient(longest)
        side, face = np.nonzero(shapes.squares <= (SHORT * size) ** 2)
        is_flat = shapes.twice_area <= FLAT * size * longest
        if len(face) or welds.size:
            short = np.stack([faces[face, side - 1], faces[face, side - 2]])
            merged = _merged(len(stands_for), np.hstack([short, welds]))
            stands_for, faces, welds = merged[stands_for], merged[faces], welds[:, :0]
            faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
        elif is_flat.any():
            faces = _split_at_flat_faces(axes, faces, is_flat)
        else:
            break
        shapes = Shapes.of(axes, faces)
    if not len(faces):
        raise ValueError("the mesh has no face with an area")
    if faces is not given:
        stands_for = _with_loose_ends(given, faces, stands_for)
    return Mended(faces, shapes, stands_for)


def _merged(n: int, pairs: Array) -> Array:
    """For each vertex, the first of those to which the pairs link it."""
    links = sp.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (n, n))
    count, labels = csgraph.connected_components(links, directed=False)
    first = np.full(count, n)
    np.minimum.at(first, labels, np.arange(n))
    return first[labels]


def _split_at_flat_faces(axes: Floats, faces: Array, is_flat: Array) -> Array:
    """Longest sides go first, so that a flat face is only ever split into shorter ones."""
    is_touched = np.zeros(axes.shape[1], bool)
    is_touched[faces[is_flat]] = True
    is_near = is_touched[faces].sum(axis=1) >= 2
    near = np.unique(faces[is_near])
    position = dict(zip(near.tolist(), axes[:, near].T.tolist()))
    pieces: list[list[int] | None] = []
    flat: set[int] = set()
    at_side = defaultdict(list)
    queue: list[tuple[float, int, int, int]] = []

    def add(corners: list[int], has_no_area: bool) -> None:
        sides = [*combinations(sorted(corners), 2)]
        for side in sides:
            at_side[side].append(len(pieces))
        if has_no_area:
            length, a, b = max((math.dist(position[a], position[b]), a, b) for a, b in sides)
            heapq.heappush(queue, (-length, a, b, len(pieces)))
            flat.add(len(pieces))
        pieces.append(corners)

    for corners, has_no_area in zip(faces[is_near].tolist(), is_flat[is_near].tolist()):
        add(corners, has_no_area)
    while queue:
        if len(pieces) > MOST_PIECES * len(faces) + 100_000:
            raise ValueError("the mesh's faces of no area overlap too much to mend; remove them")
        negated, a, b, place = heapq.heappop(queue)
        if not (flat_face := pieces[place]):
            continue
        middle, pieces[place] = sum(flat_face) - a - b, None
        if max(math.dist(position[middle], position[end]) for end in (a, b)) >= -negated:
            pieces[place] = flat_face  # the corner is at an end, and the next pass merges them
            continue
        for other in at_side.pop((a, b), []):
            if old := pieces[other]:
                pieces[other] = None
                for end in (a, b) if middle not in old else ():
                    add([middle if corner == end else corner for corner in old], other in flat)
    kept = np.array([piece for piece in pieces if piece], faces.dtype).reshape(-1, 3)
    return np.concatenate([faces[~is_near], kept])


def _with_loose_ends(given: Array, faces: Array, stands_for: Array) -> Array:
    """A vertex that has lost all its faces joins the nearest that has not, counting edges."""
    n = len(stands_for)
    is_held = np.zeros(n, bool)
    is_held[faces] = True
    is_loose = ~is_held[stands_for]
    touching = stands_for[given[is_loose[given].any(axis=1)]]
    anchors = np.unique(touching[is_held[touching]])
    if not len(anchors):
        return stands_for
    ends = touching.astype(np.int32).ravel(), np.roll(touching, 1, axis=1).astype(np.int32).ravel()
    sides = sp.csr_array((np.ones(touching.size), ends), (n, n))
    nearest = csgraph.dijkstra(sides, False, anchors, True, True, min_only=True)[2][stands_for]
    return np.where(nearest >= 0, nearest, stands_for)


def coincident(axes: Floats, faces: Array, shapes: Shapes) -> Array:
    """Columns of pairs that link all the faces' vertices that are in one place, up to rounding."""
    reach = np.full(axes.shape[1], -1.0)
    reach[faces] = SHORT * leniency(axes)(np.sqrt(shapes.squares.max(axis=0)))[:, None]
    used = np.flatnonzero(reach >= 0)
    # Vertices in one place are close along any line too, and one sort rules out most others.
    along = (np.array([0.4811, 0.5927, 0.6459]) @ axes)[used]
    order = along.argsort()
    is_close = np.diff(along[order]) <= reach[used[order[1:]]]
    doubtful = used[order[np.append(is_close, False) | np.append(False, is_close)]]
    if not len(doubtful):
        return np.empty((2, 0), int)

    from scipy.spatial import KDTree  # which is slow to load

    points = axes[:, doubtful].T + 0.0
    keys = np.ascontiguousarray(points).view("V24").ravel()
    _, first, copy_of = np.unique(keys, return_index=True, return_inverse=True)
    distinct = doubtful[first]
    bound = np.nextafter(reach[distinct].max(), 1)
    distances, found = KDTree(points[first]).query(
        points[first], _NEAREST, distance_upper_bound=bound
    )
    row, column = np.nonzero(distances <= reach[distinct, None])
    pairs = np.hstack(
        [[doubtful, distinct[copy_of]], [distinct[row], distinct[found[row, column]]]]
    )
    return pairs[:, pairs[0] != pairs[1]]
