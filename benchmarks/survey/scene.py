"""The survey's inputs. The library's costs were fitted on none of these families of graphs."""

from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.spatial import Delaunay

import graphspec as gs

from .. import data

CLASSES = 4
FEATURES = 16


def small_world(n, rng):
    """A ring with three neighbours on each side, and a random shortcut from every third node."""
    nodes = np.arange(n)
    first = np.concatenate([nodes, nodes, nodes, nodes[::3]])
    shortcuts = rng.integers(n, size=len(nodes[::3]))
    second = np.concatenate([nodes + 1, nodes + 2, nodes + 3, shortcuts]) % n
    return first, second, nodes * CLASSES // n


def block_model(n, rng):
    """One edge in twenty joins any two nodes. A path through them all keeps the graph connected."""
    size = n // CLASSES
    blocks = np.minimum(np.arange(n) // size, CLASSES - 1)
    first = rng.integers(n, size=4 * n)
    inside = blocks[first] * size + rng.integers(size, size=4 * n)
    second = np.where(rng.random(4 * n) < 0.05, rng.integers(n, size=4 * n), inside)
    first, second = np.append(first, np.arange(n - 1)), np.append(second, np.arange(1, n))
    names = rng.permutation(n)
    return names[first], names[second], blocks[np.argsort(names)]


def delaunay(n, rng):
    """The edges of the tetrahedra among random points in a box."""
    points = rng.random((n, 3)) * [2, 1.3, 1]
    starts, second = Delaunay(points).vertex_neighbor_vertices
    first = np.repeat(np.arange(n), np.diff(starts))
    return first, second, (points[:, 0] / 2 * CLASSES).astype(int)


# Each gives the two ends of every edge, and a class for every node.
FAMILIES = {"small world": small_world, "block model": block_model, "3-D Delaunay": delaunay}


class Scene:
    """A connected graph with log-normal weights, and the data that jobs need beside it."""

    def __init__(self, family, n, seed):
        self.n, self._seed = n, seed
        rng = np.random.default_rng(seed)
        first, second, self.classes = FAMILIES[family](n, rng)
        self.upper = sp.triu(data.undirected(first, second, n), format="csr")
        self.upper.data = rng.lognormal(size=self.upper.nnz)
        self.A = self.upper + self.upper.T
        self.x = rng.standard_normal(n)
        self.X = np.eye(FEATURES)[self.classes] + rng.standard_normal((n, FEATURES))
        self.known = rng.random(n) < 0.05
        for label in range(CLASSES):
            self.known[np.flatnonzero(self.classes == label)[:2]] = True
        self.labels = np.where(self.known, self.classes, -1)
        self._folder = TemporaryDirectory()

    def rng(self):
        """A new generator, so that no job's data depend on which others ran."""
        return np.random.default_rng([self._seed, 1])

    @cached_property
    def basis(self):
        return gs.eigenbasis(gs.laplacian(self.A, "normalized"), CLASSES)

    @cached_property
    def points(self):
        """In space, and unevenly dense."""
        return self.rng().beta(2, 3, (self.n, 3))

    @cached_property
    def mesh(self):
        """A hill, with its vertices and faces."""
        plane = self.rng().random((self.n, 2))
        return np.column_stack([plane, np.sin(3 * plane).prod(axis=1)]), Delaunay(plane).simplices

    @cached_property
    def ids(self):
        return np.array([f"n{node}" for node in range(self.n)], object)

    def path(self, name):
        return Path(self._folder.name, name)

    def table(self, name, columns):
        """A CSV file with the nodes' ids first, and its rows in random order."""
        path = self.path(name)
        if not path.exists():
            frame = pd.DataFrame(columns, pd.Index(self.ids, name="node"))
            frame.iloc[self.rng().permutation(self.n)].to_csv(path)
        return path

    @cached_property
    def edge_file(self):
        edges, path = self.upper.tocoo(), self.path("edges.csv")
        columns = {"source": self.ids[edges.row], "target": self.ids[edges.col]}
        pd.DataFrame(columns | {"weight": edges.data.round(6)}).to_csv(path, index=False)
        return path
