"""A matrix in terms of differences along its edges.

A product D x − W x cancels on a smooth signal, and leaves the rounding of its largest terms. The
sum of w·(xᵢ − xⱼ) does not, and it never touches a degree in which weak edges were rounded away.
"""

import numpy as np

from .._backend import HOST, Array, Backend, Csr, Floats, Matrix, from_gpu

EPS = float(np.finfo(np.float64).eps)
_NUMBERS_AT_ONCE = 1 << 22


class Differences:
    """M x = Σⱼ |mᵢⱼ| sⱼ (xᵢ/sᵢ − xⱼ/sⱼ) + ρᵢ xᵢ, in units of the largest entry.

    For a Laplacian, s is the null vector and ρ is 0. Otherwise s is 1 and ρ holds the row sums.
    """

    def __init__(self, matrix: Matrix, null_vector: Array, backend: Backend = HOST) -> None:
        """It works on the host, or on the matrix's own backend."""
        self.unit, self._backend, xp = matrix.largest_entry or 1.0, backend, backend.xp
        here = from_gpu if xp is np else xp.asarray
        off, diagonal = Csr(*map(here, matrix.off)), here(matrix.diagonal)
        self._at_columns = matrix.at_columns
        self._edges, self._rows = off._replace(data=-off.data / self.unit), backend.rows(off)
        self._null, self._sums = xp.ones(len(diagonal)), xp.zeros(len(diagonal))
        if null_vector is None or matrix.comm.largest(1.0 * (null_vector == 0)):
            self._sums = exact_row_sums(backend, diagonal, off) / self.unit
        else:
            self._null = here(null_vector)
        # Where a row does not cancel exactly, its entries were rounded before they came to us.
        self._doubts = 4 * EPS * abs(diagonal / self.unit) * (self._sums != 0)

    def product(self, x: Array) -> tuple[Array, Array]:
        """M x for one column, and for each row the sum of its terms' magnitudes."""
        edges, level = self._edges, x / self._null
        across = (self._at_columns(values) for values in (self._null, level))
        terms = edges.data * next(across) * (level[self._rows] - next(across))
        total, size = (self._backend.row_sums(edges._replace(data=t)) for t in (terms, abs(terms)))
        return total + self._sums * x, size + abs(self._sums * x)

    def gram(self, vectors: Floats) -> tuple[Floats, float]:
        """VᵀMV, and the size of its terms, to which its rounding is in proportion."""
        gram = vectors.T @ (self._sums[:, None] * vectors)
        sizes = np.abs(self._sums) @ vectors**2
        once, root = np.flatnonzero(self._rows < self._edges.indices), np.sqrt(np.abs(self._null))
        level = vectors / self._null[:, None]
        for part in np.array_split(once, 1 + len(once) * vectors.shape[1] // _NUMBERS_AT_ONCE):
            i, j, weights = self._rows[part], self._edges.indices[part], self._edges.data[part]
            weights = weights * np.sign(self._null[i]) * np.sign(self._null[j])
            steps = (level[i] - level[j]) * (np.sqrt(np.abs(weights)) * root[i] * root[j])[:, None]
            gram += steps.T @ (steps if (weights > 0).all() else steps * np.sign(weights)[:, None])
            sizes += np.einsum("ij,ij->j", steps, steps)
        return gram, float(sizes.max())

    def doubts(self, vectors: Floats) -> Floats:
        """How far the rounding of the given entries may have moved each eigenvalue."""
        doubts: Floats = self._doubts @ vectors**2
        return doubts


def exact_row_sums(backend: Backend, diagonal: Array, off: Csr) -> Array:
    """Each entry is split into a part on a coarse grid, which sums exactly, and the rest."""
    xp, rows = backend.xp, backend.rows(off)
    sizes = abs(diagonal) + backend.row_sums(off._replace(data=abs(off.data)))
    grid = xp.ldexp(xp.full(len(sizes), 4.0), xp.frexp(sizes)[1])
    own, others = (diagonal + grid) - grid, (off.data + grid[rows]) - grid[rows]
    coarse = own + backend.row_sums(off._replace(data=others))
    return coarse + ((diagonal - own) + backend.row_sums(off._replace(data=off.data - others)))
