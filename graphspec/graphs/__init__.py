"""Making graphs, and coarsening them. An adjacency is a SciPy sparse array."""

from .coarsening import Level, coarsen, neighbourhoods
from .points import from_neighbours, knn, radius
from .regular import grid, path, product, ring

__all__ = [
    "Level",
    "coarsen",
    "from_neighbours",
    "grid",
    "knn",
    "neighbourhoods",
    "path",
    "product",
    "radius",
    "ring",
]
