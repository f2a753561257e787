"""Making graphs, and coarsening them."""

import math

import numpy as np
import scipy.sparse as sp
from scipy.spatial import cKDTree

from graphspec import graphs

from .. import by_hand
from ..contests import Contest, relative_error
from .jobs import job


def line(n):
    return sp.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(n, n), format="csr")


@job("graphs.knn")
def knn(scene):
    points = scene.points
    return Contest(lambda: graphs.knn(points), {"cKDTree": lambda: by_hand.knn(points)}, 1e-9)


@job("graphs.radius")
def radius(scene):
    points, r = scene.points, (1 / scene.n) ** (1 / 3)

    def peer():
        first, second = cKDTree(points).query_pairs(r, output_type="ndarray").T
        lengths = np.linalg.norm(points[first] - points[second], axis=1)
        weights = np.exp(-((lengths / lengths.mean()) ** 2))
        half = sp.csr_array((weights, (first, second)), shape=(scene.n, scene.n))
        return half + half.T

    return Contest(lambda: graphs.radius(points, r), {"cKDTree": peer}, 1e-9)


@job("graphs.from_neighbours")
def from_neighbours(scene):
    distances, indices = cKDTree(scene.points).query(scene.points, range(2, 12), workers=-1)
    return Contest(
        lambda: graphs.from_neighbours(indices, distances),
        {"SciPy": lambda: by_hand.gaussian_graph(indices, distances)},
        1e-9,
    )


@job("graphs.path")
def path(scene):
    return Contest(lambda: graphs.path(scene.n), {"SciPy": lambda: line(scene.n)}, 0)


@job("graphs.ring")
def ring(scene):
    n = scene.n

    def peer():
        return sp.diags_array([1.0] * 4, offsets=[1 - n, -1, 1, n - 1], shape=(n, n), format="csr")

    return Contest(lambda: graphs.ring(n), {"SciPy": peer}, 0)


@job("graphs.grid")
def grid(scene):
    rows = math.isqrt(scene.n)
    columns = scene.n // rows
    peers = {"kronsum": lambda: sp.kronsum(line(columns), line(rows), "csr")}
    return Contest(lambda: graphs.grid(rows, columns), peers, 0)


@job("graphs.product")
def product(scene):
    A, times = scene.A[: scene.n // 5, : scene.n // 5], line(5)
    peers = {"kronsum": lambda: sp.kronsum(times, A, "csr")}
    return Contest(lambda: graphs.product(A, times), peers, 0)


@job("graphs.neighbourhoods")
def neighbourhoods(scene):
    A = scene.A
    return Contest(
        lambda: graphs.neighbourhoods(A, 0.5),
        {"SciPy": lambda: (A > 0.5) + sp.eye_array(scene.n, dtype=bool, format="csr")},
        0,
        lambda ours, theirs: relative_error(ours.astype(float), theirs.astype(float)),
    )


@job("graphs.coarsen", no_peer="SciPy has no weighted matching for general graphs")
def coarsen(scene):
    return Contest(lambda: graphs.coarsen(scene.A, 2), {})
