"""Building a matrix from each rank's own rows, on the host."""

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Csr, as_scipy
from ..host import HOST, HostBackend
from ..seam import Matrix
from .halo import Halo
from .matrix import DistributedMatrix
from .ranks import Ranks


class RowsOfRanks(HostBackend):
    """Each rank holds a consecutive run of rows, which begin at `offsets`."""

    def __init__(self, ranks: Ranks, offsets: Array) -> None:
        super().__init__()
        self.comm = self.ranks = ranks
        self.offsets, self.first_row = offsets, int(offsets[ranks.rank])

    def matrix(self, diagonal: Array, off: Csr) -> Matrix:
        nodes = self.first_row + np.arange(len(diagonal))
        return DistributedMatrix(HOST, self.ranks, nodes, diagonal, off)

    def read_tidy(self, matrix: object, signed: bool) -> None:
        """An entry's mirror image may be on another rank."""

    def rows(self, csr: Csr) -> Array:
        return HOST.rows(csr) + self.first_row

    def divided(self, csr: Csr, values: Array) -> Csr:
        halo = Halo(self.ranks, self.offsets, csr.indices)
        csr.data[...] /= values[HOST.rows(csr)] * halo.at_columns(values, csr.indices)
        return csr

    def with_mirror(self, csr: Csr) -> tuple[Csr, Array]:
        """Each rank gets its own rows of the transpose from the owners of those columns."""
        matrix = as_scipy(csr, int(self.offsets[-1]))
        owners = np.asarray(np.searchsorted(self.offsets, csr.indices, "right")) - 1
        order = np.argsort(owners, kind="stable")
        cuts = np.searchsorted(owners[order], np.arange(1, self.ranks.size))
        triplets = (np.split(part[order], cuts) for part in (csr.indices, self.rows(csr), csr.data))
        received = self.ranks.comm.alltoall([*zip(*triplets)])
        rows, columns, data = map(np.concatenate, zip(*received))
        mirror = sp.csr_array((data, (rows - self.first_row, columns)), matrix.shape)
        both = matrix + 1j * mirror  # one merge that keeps the two values apart
        pattern = both.indptr.astype(np.int64), both.indices.astype(np.int32)
        return Csr(*pattern, both.data.real.copy()), both.data.imag.copy()
