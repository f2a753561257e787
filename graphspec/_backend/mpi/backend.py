"""A rank's own device, with reductions that span all ranks."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..host import HOST, as_scipy
from ..seam import Array, Backend, Csr, Matrix, on_gpu
from .halo import Halo
from .matrix import DistributedMatrix
from .ranks import MPI, Ranks

# Most of a backend's methods are passed on to `local`, which a type checker cannot see.
if TYPE_CHECKING:
    _Backend = Any
else:
    _Backend = object


class DistributedBackend(_Backend):  # type: ignore[misc]
    """Inside, each rank owns a consecutive run of nodes. `nodes` has the caller's numbers."""

    is_distributed = True

    def __init__(self, ranks: Ranks, nodes: Array, local: Backend) -> None:
        self.ranks, self.nodes, self.local = ranks, nodes, local
        self.offsets = np.cumsum([0, *ranks.comm.allgather(len(nodes))])
        self.first_row = int(self.offsets[ranks.rank])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.local, name)

    def __reduce__(self) -> Any:
        raise TypeError("a distributed operator cannot be pickled; distribute it again instead")

    def matrix(self, diagonal: Array, off: Csr) -> Matrix:
        return DistributedMatrix(self, diagonal, off)

    def allsum(self, partial: NDArray[Any]) -> NDArray[Any]:
        return self._reduced(partial, MPI.SUM)

    def allmax(self, partial: NDArray[Any]) -> NDArray[Any]:
        return self._reduced(partial, MPI.MAX)

    def collectively(self) -> AbstractContextManager[Any]:
        return self.ranks.collectively()

    def require_same(self, what: str, value: Any) -> None:
        self.ranks.require_same(what, value)

    def map_columns(self, function: Callable[[Array], Array], signal: Array, blocks: int) -> Array:
        # Never in chunks, whose number would depend on each rank's free memory.
        result = function(self.local.xp.asarray(signal))
        return result if on_gpu(signal) else self.local.to_host(result)

    # The rest builds an operator from each rank's rows, on the host.

    def rows(self, csr: Csr) -> Array:
        return HOST.rows(csr) + self.first_row

    def at_columns(self, values: Array, csr: Csr) -> Array:
        halo = Halo(self.ranks, self.offsets, csr.indices)
        known = np.concatenate([values, halo.start(values[halo.sent])()])
        places = csr.indices - self.first_row
        places[halo.is_remote] = len(values) + np.searchsorted(
            halo.nodes, csr.indices[halo.is_remote]
        )
        return known[places]

    def with_mirror(self, csr: Csr) -> tuple[Csr, Array]:
        """Each rank gets its own rows of the transpose from the owners of those columns."""
        matrix = as_scipy(csr, int(self.offsets[-1]))
        owners = np.asarray(np.searchsorted(self.offsets, csr.indices, "right")) - 1
        order = np.argsort(owners, kind="stable")
        cuts = np.searchsorted(owners[order], np.arange(1, self.ranks.size))
        triplets = (np.split(part[order], cuts) for part in (csr.indices, self.rows(csr), csr.data))
        rows, columns, data = map(np.concatenate, zip(*self.ranks.comm.alltoall([*zip(*triplets)])))
        both = matrix + 1j * sp.csr_array((data, (rows - self.first_row, columns)), matrix.shape)
        pattern = both.indptr.astype(np.int64), both.indices.astype(np.int32)
        return Csr(*pattern, both.data.real.copy()), both.data.imag.copy()

    def _reduced(self, partial: NDArray[Any], operation: Any) -> NDArray[Any]:
        total = np.array(partial, order="C")
        self.ranks.comm.Allreduce(MPI.IN_PLACE, total, operation)
        return total
