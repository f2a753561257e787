"""Eigenvalues of D − W that a heavy edge hides from the block solver.

Rounding a vector leaves a residual of 10⁻¹⁶ of the heaviest edge, which can dwarf the values. But
that residual hardly moves them, as the norm of (M + σ)⁻¹ shows. So the iteration goes on in that
norm, as LOBPCG (Knyazev 2001), with products and Gram matrices from differences along the edges.
"""

from contextlib import suppress

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from .._backend import Engine, Floats, from_gpu
from .._operators.core import Operator
from .._solvers.differences import Differences
from .._solvers.factors import Factors, Ground
from .._solvers.null_space import NullSpace
from .request import ROUNDING, Pairs
from .ritz import small_eigh, value_errors

SHIFT = 1e-3  # σ, as a share of the largest value wanted
# Values below this share of the largest one, or of the matrix's entries, are left to their errors.
DEPTH, LEAST = 1e-6, 1e-23
WEAK = 1e-13  # of the median degree: lower values come from weak ties, and do not converge here
MOST_STEPS, BLOCKS_IN_MEMORY = 40, 14


def polish(L: Operator, engine: Engine, pairs: Pairs, wanted: int, tol: float) -> None:
    """Replace the nonzero pairs if the first few miss `tol`, and a factor can get them there."""

    def excess(values: Floats, errors: Floats) -> float:
        sizes = np.maximum(values[:wanted], max(DEPTH * values[wanted - 1], LEAST))
        return float((errors[:wanted] / sizes).max() / tol)

    weights, unit = L.facts.null_vector, L.matrix.largest_entry
    values = pairs.values / unit
    if not L.facts.attracts or excess(values, pairs.errors / unit) <= 1:
        return
    degrees = from_gpu(L.matrix.diagonal) / unit
    least = max(LEAST, WEAK * float(np.median(degrees)))
    if values[wanted - 1] < least or weights.min() != weights.max():
        return
    if not (factors := Factors(L.matrix)).plan_if_promising():
        return
    lift, matrix = np.where(degrees > 1e-200, 1e-14 * degrees, 1), L.matrix.to_scipy() / unit
    inverse = factors.exact(Ground(unit, lift, np.ones(len(lift)), True), engine)
    L.backend.require_memory(8 * BLOCKS_IN_MEMORY * pairs.vectors.size, "the eigenvectors")
    form, null, tree, vectors = (
        Differences(L.matrix, L.facts.null_vector),
        NullSpace(L.matrix, L.facts.whole_null),
        _Tree(matrix),
        np.array(pairs.vectors),
    )
    moves: list[Floats] = []
    with suppress(FloatingPointError), np.errstate(all="raise", under="ignore"):
        for _ in range(MOST_STEPS):
            if values[wanted - 1] < least:
                return
            shift = SHIFT * values[wanted - 1]
            values, vectors = _lowest(form, vectors, shift, len(values))
            residuals = np.stack([form.product(v)[0] for v in vectors.T], axis=1) - vectors * values
            errors = _errors(values, tree.energies(residuals, shift), shift)
            if excess(values, errors) <= 1:
                pairs.values[:], pairs.errors[:] = unit * values, unit * errors
                pairs.vectors[...] = vectors
                return
            inverse.solve(steps := engine.enter(residuals, np.float64), steps)
            basis = np.hstack([engine.leave(steps), *moves])
            for _ in range(2):
                basis = null.split(basis - vectors @ (vectors.T @ basis))[1]
            values, better = _lowest(form, np.hstack([vectors, basis]), shift, len(values))
            vectors, moves = null.split(better)[1], [vectors]


def _errors(values: Floats, energies: Floats, shift: float) -> Floats:
    """They are Ritz pairs of −σ(M + σ)⁻¹ too, in the inner product of M + σ."""
    images = shift / (values + shift)
    residuals = images * np.sqrt(energies / (values + shift)) + ROUNDING
    drops = 2 * value_errors(-images, residuals, -images - residuals) + ROUNDING
    errors: Floats = (values + shift) * drops / (images + drops)
    return errors


def _lowest(form: Differences, basis: Floats, shift: float, count: int) -> tuple[Floats, Floats]:
    """Ritz pairs, found as the largest of the inverse so that high values cannot blur them."""
    masses = basis.T @ basis
    energies = form.gram(basis)[0] + shift * masses
    scale = 1 / np.sqrt(np.maximum(energies.diagonal(), 1e-300))
    sizes, directions = small_eigh(energies * scale * scale[:, None])
    keep = (sizes > 1e-10) | (np.arange(len(sizes))[::-1] < count)
    whiten = scale[:, None] * directions[:, keep] / np.sqrt(sizes[keep])
    images, rotation = small_eigh(whiten.T @ masses @ whiten)
    images, rotation = images[::-1][:count], rotation[:, ::-1][:, :count]
    return 1 / images - shift, basis @ (whiten @ rotation / np.sqrt(images))


class _Tree:
    """The heaviest spanning forest. Its Laplacian T is at most M, so its inverse is larger."""

    def __init__(self, matrix: sp.csr_array) -> None:
        n, forest = matrix.shape[0], minimum_spanning_tree(sp.triu(matrix, 1))  # entries are −w
        roots = np.unique(connected_components(forest, directed=False)[1], return_index=True)[1]
        hooks = sp.csr_array((np.ones(len(roots)), (0 * roots, roots)), shape=(1, n))
        joined = sp.hstack([sp.vstack([forest, hooks]), sp.csr_array((n + 1, 1))], "csr")
        order, parents = breadth_first_order(joined, n, directed=False)
        nodes = order[:0:-1]
        weights = np.where(parents[nodes] < n, -matrix[nodes, parents[nodes] % n], 0)
        self._links = list(zip(nodes.tolist(), parents[nodes].tolist(), weights.tolist()))

    def energies(self, residuals: Floats, shift: float) -> Floats:
        """rᵀ(T + σ)⁻¹r for each column, by eliminating leaves. No pivot involves a difference."""
        flows = np.pad(residuals, [(0, 1), (0, 0)])
        grounds, pivots = [shift] * len(flows), np.ones(len(flows))
        for node, parent, weight in self._links:
            pivots[node] = pivot = grounds[node] + weight
            grounds[parent] += weight / pivot * grounds[node]
            flows[parent] += weight / pivot * flows[node]
        energies: Floats = (1 / pivots) @ flows**2
        return energies
