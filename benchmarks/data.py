"""The graphs that the benchmarks and the tests share."""

import itertools
import lzma
import os
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.spatial import ConvexHull, KDTree


class MissingData(Exception):
    pass


def path_of(name):
    if not os.environ.get("GRAPHSPEC_DATA"):
        raise MissingData(f"set GRAPHSPEC_DATA to a folder that holds {name}")
    return Path(os.environ["GRAPHSPEC_DATA"]) / name


def undirected(first, second, n):
    """The unweighted simple graph with these edges."""
    keep = first != second
    ends = first[keep].astype(np.int32), second[keep].astype(np.int32)
    A = sp.csr_array((np.ones(keep.sum()), ends), shape=(n, n))
    A = A + A.T
    A.data[:] = 1
    return A


def roads(name):
    with lzma.open(path_of(f"{name}.gr.xz"), "rt") as lines:
        edges = np.loadtxt(lines, comments=["p", "c"], dtype=np.int32) - 1
    return undirected(*edges.T, edges.max() + 1)


def stored(name, part="adj"):
    with np.load(path_of(f"{name}.npz")) as file:
        arrays = (file[f"{part}_{key}"] for key in ("data", "indices", "indptr"))
        return sp.csr_array(tuple(arrays), shape=tuple(file[f"{part}_shape"]))


def grid(side):
    nodes = np.arange(side * side).reshape(side, side)
    first = np.concatenate([nodes[:, :-1].ravel(), nodes[:-1].ravel()])
    second = np.concatenate([nodes[:, 1:].ravel(), nodes[1:].ravel()])
    return undirected(first, second, side * side)


def nearest_neighbours(n, k=10):
    """Random points in a cube, in random order."""
    points = np.random.default_rng(0).random((n, 3))
    neighbours = KDTree(points).query(points, k + 1, workers=-1)[1][:, 1:]
    return undirected(np.repeat(np.arange(n), k), neighbours.ravel(), n)


def power_law(n):
    """Chung–Lu, in random order. At 250,000 nodes: 16 entries a row, and hubs of about 30,000."""
    rng = np.random.default_rng(0)
    weights = rng.permutation(np.arange(1, n + 1) ** -0.735)
    first, second = rng.choice(n, (2, int(8.1 * n)), p=weights / weights.sum())
    return undirected(first, second, n)


def cube(side):
    nodes = np.arange(side**3).reshape(side, side, side)
    first, second = (
        np.concatenate([np.moveaxis(nodes, axis, 0)[part].ravel() for axis in range(3)])
        for part in (slice(-1), slice(1, None))
    )
    return undirected(first, second, side**3)


def rough_grid(side):
    """With weights spread evenly over six decades."""
    upper = sp.triu(grid(side), format="csr")
    upper.data = 10 ** np.random.default_rng(0).uniform(-3, 3, upper.nnz)
    return upper + upper.T


def molecules(count, rng):
    """Trees of 20 to 50 nodes, mostly chains, with three more bonds each, of order 1, 1.5 or 2."""
    graphs = []
    for n in rng.integers(20, 51, count):
        children = np.arange(1, n)
        parents = (children - rng.geometric(0.6, n - 1)).clip(0)
        closing = rng.integers(5, n, 3)
        ends = np.append(children, closing), np.append(parents, closing - 5)
        upper = sp.triu(undirected(*ends, n), format="csr")
        upper.data = rng.choice([1, 1.5, 2], upper.nnz)
        graphs.append(upper + upper.T)
    return graphs


def mesh(name):
    """Without the vertices that are in no face."""
    with np.load(path_of(f"meshes/{name}.npz")) as file:
        used, faces = np.unique(file["faces"], return_inverse=True)
        return file["vertices"][used].astype(float), faces.reshape(-1, 3)


def sphere(level):
    """An icosahedron whose faces are cut in four so many times."""
    golden = (1 + 5**0.5) / 2
    points = np.array(
        [np.roll([0, a, b * golden], k) for a in (1, -1) for b in (1, -1) for k in range(3)]
    )
    for _ in range(level + 1):
        vertices = points / np.linalg.norm(points, axis=1, keepdims=True)
        faces = ConvexHull(vertices).simplices
        edges = sp.triu(undirected(faces.ravel(), np.roll(faces, 1, 1).ravel(), len(vertices)))
        points = np.vstack([vertices, vertices[edges.row] + vertices[edges.col]])
    return vertices, faces


def tetrahedra(side):
    """The stiffness matrix of linear elements on a jittered cubic lattice, in random order."""
    rng = np.random.default_rng(0)
    nodes = rng.permutation(side**3).reshape(side, side, side)
    points = np.empty((side**3, 3))
    points[nodes] = np.moveaxis(np.indices(nodes.shape), 0, -1)
    points += rng.uniform(-0.15, 0.15, points.shape)
    # Each path along a cube's edges, from one corner to the opposite one, spans a tetrahedron.
    steps = np.eye(3, dtype=int)[list(itertools.permutations(range(3)))]
    paths = np.pad(steps.cumsum(axis=1), [(0, 0), (1, 0), (0, 0)])
    origins = np.indices((side - 1,) * 3).reshape(3, -1).T
    cells = nodes[*np.moveaxis(origins[:, None, None] + paths, -1, 0)].reshape(-1, 4)
    sides = points[cells[:, 1:]] - points[cells[:, :1]]
    gradients = np.linalg.inv(sides) @ np.column_stack([-np.ones(3), np.eye(3)])
    local = gradients.swapaxes(1, 2) @ gradients * abs(np.linalg.det(sides))[:, None, None] / 6
    ends = cells.repeat(4, axis=1).ravel(), np.tile(cells, 4).ravel()
    stiffness = sp.csr_array((local.ravel(), np.array(ends, np.int32)))
    return (stiffness + stiffness.T) / 2


def links(n, degree, locality):
    """Directed, with popular targets. Each link stays in its group of 100 with this chance."""
    rng = np.random.default_rng(0)
    sources = np.repeat(np.arange(n), rng.geometric(1 / (degree + 1), n) - 1)
    popularity = rng.permutation(np.arange(1, n + 1) ** -0.7)
    anywhere = rng.choice(n, len(sources), p=popularity / popularity.sum())
    nearby = sources // 100 * 100 + rng.integers(100, size=len(sources))
    targets = np.where(rng.random(len(sources)) < locality, nearby, anywhere)
    ends = np.array([sources, targets], np.int32)
    return sp.csr_array((np.ones(len(sources)), ends), shape=(n, n))
