"""An elimination order by nested dissection (George, 1973), from METIS.

On a graph that fills three dimensions it halves the factor. It takes ten times as long to find as
one by minimum degree.
"""

import numpy as np
import pymetis

from ..._backend.arrays import Csr
from .layout import Structure
from .tree import Schedule, Tree


def nested_dissection(off: Csr) -> Tree:
    index = pymetis.zero_copy_dtype()
    graph = pymetis.CSRAdjacency(off.indptr.astype(index), off.indices.astype(index))
    order = np.asarray(pymetis.nested_dissection(graph)[0], np.uint32)

    n = len(order)
    columns = Structure(off, Schedule(order, np.ones(n, np.int64), [[0, n]]))
    parents = np.where(columns.parents < 0, n, columns.parents).astype(np.uint32)
    return Tree(order, columns.widths, columns.heights, parents)
