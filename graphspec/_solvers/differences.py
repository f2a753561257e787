"""A matrix in terms of differences along its edges.

A product D x − W x cancels on a smooth signal, and leaves the rounding of its largest terms. The
sum of w·(xᵢ − xⱼ) does not, and it never touches a degree in which weak edges were rounded away.
"""

import numpy as np

from .._backend import HOST, Array, Backend, Csr, Floats, Matrix, from_gpu
from .facts import Facts

EPS = float(np.finfo(np.float64).eps)
_NUMBERS_AT_ONCE = 1 << 22


class Differences:
    """M x = Σⱼ wᵢⱼ sⱼ (xᵢ/sᵢ − σᵢⱼ xⱼ/sⱼ) + ρᵢ xᵢ, for mᵢⱼ = −σᵢⱼ wᵢⱼ, over the largest entry.

    For a Laplacian, s is the null vector, σ is 1 and ρ is 0. A signed one has its scaling as s, and
    its edges' signs as σ. For any other matrix s and σ are 1, and ρ holds the row sums.
    """

    def __init__(self, matrix: Matrix, facts: Facts, backend: Backend = HOST) -> None:
        """It works on the host, or on the matrix's own backend."""
        self.unit, self._backend, xp = matrix.largest_entry or 1.0, backend, backend.xp
        here = from_gpu if xp is np else xp.asarray
        off, diagonal = Csr(*map(here, matrix.off)), here(matrix.diagonal)
        self._at_columns = matrix.at_columns
        self._edges, self._rows = off._replace(data=-off.data / self.unit), backend.rows(off)
        self._null, self._sums = xp.ones(len(diagonal)), xp.zeros(len(diagonal))
        self._signs = xp.ones(1)
        if _has_full_null_vector(matrix, facts):
            self._null = here(facts.null_vector)
        elif facts.signed_scaling is not None:
            self._null, self._signs = here(facts.signed_scaling), xp.sign(self._edges.data)
            self._edges = self._edges._replace(data=abs(self._edges.data))
        else:
            self._sums = exact_row_sums(backend, diagonal, off) / self.unit
        # Where a row does not cancel exactly, its entries were rounded before they came to us.
        self._doubts = 4 * EPS * abs(diagonal / self.unit) * (self._sums != 0)

    def product(self, x: Array) -> tuple[Array, Array]:
        """M x for one column, and for each row the sum of its terms' magnitudes."""
        edges, level = self._edges, x / self._null
        across = (self._at_columns(values) for values in (self._null, level))
        terms = edges.data * next(across) * (level[self._rows] - self._signs * next(across))
        total, size = (self._backend.row_sums(edges._replace(data=t)) for t in (terms, abs(terms)))
        return total + self._sums * x, size + abs(self._sums * x)

    def gram(self, vectors: Floats) -> tuple[Floats, float]:
        """VᵀMV, and the size of its terms, to which its rounding is in proportion."""
        gram = vectors.T @ (self._sums[:, None] * vectors)
        sizes = np.abs(self._sums) @ vectors**2
        once, root = np.flatnonzero(self._rows < self._edges.indices), np.sqrt(np.abs(self._null))
        level, signs = vectors / self._null[:, None], np.broadcast_to(self._signs, len(self._rows))
        for part in np.array_split(once, 1 + len(once) * vectors.shape[1] // _NUMBERS_AT_ONCE):
            i, j, weights = self._rows[part], self._edges.indices[part], self._edges.data[part]
            weights = weights * np.sign(self._null[i]) * np.sign(self._null[j])
            steps = level[i] - signs[part, None] * level[j]
            steps *= (np.sqrt(np.abs(weights)) * root[i] * root[j])[:, None]
            gram += steps.T @ (steps if (weights > 0).all() else steps * np.sign(weights)[:, None])
            sizes += np.einsum("ij,ij->j", steps, steps)
        return gram, float(sizes.max())

    def doubts(self, vectors: Floats) -> Floats:
        """How far the rounding of the given entries may have moved each eigenvalue."""
        doubts: Floats = self._doubts @ vectors**2
        return doubts


def _has_full_null_vector(matrix: Matrix, facts: Facts) -> bool:
    null = facts.null_vector
    return null is not None and not matrix.comm.largest(1.0 * (null == 0))


def loses_weak_edges(matrix: Matrix, facts: Facts) -> bool:
    """Whether it is a Laplacian whose rounded degrees `Differences` cannot do without.

    Those are the unbalanced ones with phases or with negative self-loops.
    """
    is_restored = facts.signed_scaling is not None or _has_full_null_vector(matrix, facts)
    return facts.is_positive and not is_restored


def exact_row_sums(backend: Backend, diagonal: Array, off: Csr) -> Array:
    """Each entry is split into a part on a coarse grid, which sums exactly, and the rest."""
    xp, rows = backend.xp, backend.rows(off)
    sizes = abs(diagonal) + backend.row_sums(off._replace(data=abs(off.data)))
    grid = xp.ldexp(xp.full(len(sizes), 4.0), xp.frexp(sizes)[1])
    own, others = (diagonal + grid) - grid, (off.data + grid[rows]) - grid[rows]
    coarse = own + backend.row_sums(off._replace(data=others))
    return coarse + ((diagonal - own) + backend.row_sums(off._replace(data=off.data - others)))
