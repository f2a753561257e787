"""Random graphs with the features that break numerical methods.

Until `adjacency` mirrors them, edges are kept once each, in the upper triangle of a COO array.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from .._backend import Array
from .._operators.build import KINDS

Generator = np.random.Generator
Ends = tuple[Array, Array]  # the two nodes of each edge


def _path(n: int, rng: Generator) -> Ends:
    return np.arange(n - 1), np.arange(1, n)


def _ring(n: int, rng: Generator) -> Ends:
    """Its eigenvalues are double."""
    return np.arange(n), (np.arange(n) + 1) % n


def _star(n: int, rng: Generator) -> Ends:
    """One eigenvalue is far above the rest, which are nearly all equal."""
    return np.zeros(n - 1, int), np.arange(1, n)


def _tree(n: int, rng: Generator) -> Ends:
    """It is bipartite, so the normalized spectrum reaches 2."""
    children = np.arange(1, n)
    return rng.integers(children), children


def _random(n: int, rng: Generator) -> Ends:
    return rng.integers(n, size=2 * n), rng.integers(n, size=2 * n)


def _hubs(n: int, rng: Generator) -> Ends:
    """The degrees follow a power law."""
    appeal = 1 / np.arange(1, n + 1)
    nodes = np.arange(n).repeat(2)
    return nodes, rng.choice(n, len(nodes), p=appeal / appeal.sum())


def _geometric(n: int, rng: Generator) -> Ends:
    """Each of some points in the plane is joined to its three nearest."""
    points = rng.random((n, 2))
    count = min(n, 4)  # a point is its own nearest
    nearest = KDTree(points).query(points, range(1, count + 1))[1]
    return np.arange(n).repeat(count), nearest.ravel()


def _clique(n: int, rng: Generator) -> Ends:
    """With a tail, once a whole clique would not be sparse."""
    size = min(n, 20)
    first, second = np.triu_indices(size, 1)
    return np.append(first, np.arange(size - 1, n - 1)), np.append(second, np.arange(size, n))


# From the plainest, which is the way that a strategy shrinks.
SHAPES: dict[str, Callable[[int, Generator], Ends]] = {
    "path": _path,
    "ring": _ring,
    "star": _star,
    "tree": _tree,
    "random": _random,
    "hubs": _hubs,
    "geometric": _geometric,
    "clique": _clique,
}
LAPLACIANS = *KINDS, "mass", "signed", "magnetic"  # that these graphs can be given
WEIGHTINGS = "equal", "uneven", "decades", "weak ties", "outliers", "graded"


def pattern(shape: str, n: int, pieces: int, isolated: int, rng: Generator) -> sp.coo_array:
    """Edges of weight 1 among n nodes: so many separate graphs of one shape, then lone nodes."""
    blocks = []
    for nodes in np.array_split(np.arange(n - isolated), pieces):
        if size := len(nodes):
            first, second = SHAPES[shape](size, rng)
            block = sp.coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
            blocks.append(block + block.T)
    blocks.append(sp.coo_array((isolated, isolated)))
    edges = sp.coo_array(sp.triu(sp.block_diag(blocks), 1))
    edges.data[:] = 1
    return edges


def weighted(edges: sp.coo_array, weighting: str, decades: float, rng: Generator) -> sp.coo_array:
    """With weights of at most 1, which span at most so many decades."""
    n, count = edges.shape[0], edges.nnz
    first, second = edges.coords
    if weighting == "equal":
        depths = np.zeros(count)
    elif weighting == "uneven":
        depths = rng.random(count) / max(decades, 1)
    elif weighting == "decades":
        depths = rng.random(count)
    elif weighting == "weak ties":  # between three clusters
        depths = 1.0 * (3 * first // n != 3 * second // n)
    elif weighting == "outliers":  # the last two nodes hang on by threads
        depths = np.select([second == n - 1, second == n - 2], [1.0, 0.75])
    else:  # graded: ever weaker from one end to the other
        depths = second / n
    return sp.coo_array((10.0 ** (-decades * depths), edges.coords), shape=edges.shape)


def adjacency(edges: sp.coo_array) -> sp.csr_array:
    return sp.csr_array(edges + edges.conj().T)


def with_signs(edges: sp.coo_array, balanced: bool, rng: Generator) -> sp.coo_array:
    """If they are balanced, two camps explain all the signs, and there is a null vector."""
    if balanced:
        camps = rng.choice([1, -1], edges.shape[0])
        signs = camps[edges.coords[0]] * camps[edges.coords[1]]
    else:
        signs = rng.choice([1, -1], edges.nnz)
    return sp.coo_array((edges.data * signs, edges.coords), shape=edges.shape)


def with_directions(edges: sp.coo_array, rng: Generator) -> sp.csr_array:
    """A directed adjacency, in which each edge goes one way, the other way or both ways."""
    forward = rng.choice([0.0, 1.0, 2.0], edges.nnz)
    onward = sp.csr_array((edges.data * forward, edges.coords), shape=edges.shape)
    back = sp.csr_array((edges.data * (2 - forward), edges.coords), shape=edges.shape)
    return sp.csr_array(onward + back.T)


def masses(n: int, decades: float, rng: Generator) -> Array:
    return 10 ** (decades * rng.uniform(-0.5, 0.5, n))
