"""Making graphs, and coarsening them. An adjacency is a SciPy sparse array."""

from .coarsening import Level, coarsen, neighbourhoods
from .generators import grid, knn, path, radius, ring

__all__ = ["Level", "coarsen", "grid", "knn", "neighbourhoods", "path", "radius", "ring"]
