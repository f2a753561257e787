"""What every mesh reader returns, and the one way from that to triangles."""

from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..._errors import optional_import
from ..source import FileError

MOST_CONCAVE_CORNERS = 10_000  # the time to cut such a polygon can grow as their square


class Polygons(NamedTuple):
    vertices: Floats
    corners: Array  # of one polygon after another, as vertices counted from 0
    sizes: Array  # how many corners each has


def runs(starts: Array, sizes: Array, step: int = 1) -> Array:
    """For each start, so many numbers that count up from it."""
    if len(sizes) and (sizes == sizes[0]).all():
        return (starts[:, None] + step * np.arange(sizes[0])).ravel()
    before = np.cumsum(sizes) - sizes
    return np.repeat(starts - step * before, sizes) + step * np.arange(sizes.sum())


def triangles_of(polygons: Polygons) -> Array:
    """In the polygons' order and orientation. One of k corners gives k − 2."""
    vertices, corners, sizes = polygons
    corners = _checked(polygons)
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    starts, counts = np.cumsum(sizes) - sizes, np.maximum(sizes - 2, 0)
    second = runs(starts + 1, counts)
    fans = corners[np.column_stack([np.repeat(starts, counts), second, second + 1])]

    # A fan is right unless one of its triangles is turned against the polygon's normal.
    starts, sizes, counts = starts[counts > 0], sizes[counts > 0], counts[counts > 0]
    firsts = np.cumsum(counts) - counts
    points = vertices / (np.abs(vertices).max() or 1)
    a, b, c = (points.take(corner, axis=0) for corner in fans.T)
    normals = np.cross(b - a, c - a)
    whole = np.add.reduceat(normals, firsts)
    along = np.einsum("ij,ij->i", normals, whole.repeat(counts, axis=0))
    is_concave = np.minimum.reduceat(along, firsts) < -1e-12 * np.einsum("ij,ij->i", whole, whole)
    for k in np.flatnonzero(is_concave):
        ring = corners[starts[k] : starts[k] + sizes[k]]
        fans[firsts[k] : firsts[k] + counts[k]] = ring[_ears(points[ring], whole[k])]
    return fans


def _checked(polygons: Polygons) -> Array:
    vertices, corners, sizes = polygons
    if not len(vertices):
        raise FileError("it has no vertices, so it is no mesh, or is cut short")
    if not np.isfinite(vertices).all():
        k = np.isfinite(vertices).all(axis=1).argmin()
        raise FileError(f"vertex {k}, counted from 0, has a coordinate that is no finite number")
    if not (sizes >= 3).any():
        raise FileError(
            f"it has {len(vertices):,} points and no faces. If it is not cut short, it is a cloud "
            "of points, whose graph gs.graphs.knn builds"
        )
    with np.errstate(invalid="ignore"):
        whole = corners.astype(np.int64)
    wrong = (whole != corners) | (whole < 0) | (whole >= len(vertices))
    if wrong.any():
        face = np.searchsorted(np.cumsum(sizes), wrong.argmax(), "right")
        raise FileError(
            f"face {face}, counted from 0, has a corner that is none of the file's "
            f"{len(vertices):,} vertices"
        )
    return whole


def _ears(points: Floats, normal: Floats) -> Array:
    """The triangles of one polygon, as places among its corners."""
    n = len(points)
    if n > MOST_CONCAVE_CORNERS:
        raise FileError(
            f"a polygon that is not convex has {n:,} corners, and the limit is "
            f"{MOST_CONCAVE_CORNERS:,}; export the mesh as triangles"
        )
    earcut = optional_import("mapbox_earcut", "mesh")
    flat = np.delete(points - points[0], np.abs(normal).argmax(), axis=1)
    found = earcut.triangulate_float64(np.ascontiguousarray(flat), np.array([n], np.uint32))
    triangles = np.sort(
        found.reshape(-1, 3)
    ).tolist()  # in the corners' order, each turns as they do
    # It leaves out corners that lie in line with their neighbours, and other faces may need them.
    kept = sorted({*found.tolist()}) or [0, n - 1]
    for start, stop in zip(kept, [*kept[1:], kept[0] + n]):
        triangles += [[start, k % n, (k + 1) % n] for k in range(start + 1, stop)]
    spare = [[0, 0, 0]] * (n - 2 - len(triangles))  # if the outline touches or crosses itself
    return np.array((triangles + spare)[: n - 2])
