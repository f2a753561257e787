"""An elimination order by nested dissection (George, 1973), from METIS.

On a graph that fills three dimensions it halves the factor. It takes ten times as long to find as
one by minimum degree.
"""

import numpy as np
import pymetis

from ..._backend.arrays import Csr
from .layout import Structure
from .tree import Schedule, Tree

PADDING = 1 / 64  # of its rows: a column takes so many zeros to join the group of its parent


def nested_dissection(off: Csr) -> Tree:
    index = pymetis.zero_copy_dtype()
    graph = pymetis.CSRAdjacency(off.indptr.astype(index), off.indices.astype(index))
    order = np.asarray(pymetis.nested_dissection(graph)[0], np.uint32)

    n = len(order)
    columns = Structure(off, Schedule(order, np.ones(n, np.int64), [[0, n]]))
    heights, parents = columns.heights, columns.parents
    zeros = heights[1:] + 1 - heights[:-1]
    joins_next = (parents[:-1] == np.arange(1, n)) & (zeros <= PADDING * heights[:-1])
    lasts = np.flatnonzero(np.append(~joins_next, True))
    sizes = np.diff(lasts, prepend=-1)
    group_of = np.repeat(np.arange(len(sizes) + 1, dtype=np.uint32), np.append(sizes, 1))
    return Tree(order, sizes, heights[lasts] + sizes - 1, group_of[parents[lasts]])
