"""Eigenpairs by dense solvers: of a whole small matrix, or of each of many small components."""

import numpy as np

from .._backend import Array, Floats, from_gpu, require_memory
from .._errors import ConvergenceError
from .._operators.core import Operator
from .._solvers.null_space import NullSpace
from .request import ROUNDING, Pairs, Request
from .sharpening import is_blurred, sharpen

NUMBERS_AT_ONCE = 1 << 22


def whole_matrix(L: Operator, null: NullSpace) -> Pairs:
    backend, n, xp = L.backend, L.matrix.n, L.backend.xp
    require_memory(L.matrix, 40 * n * n, f"a dense eigendecomposition of {n:,} nodes")
    matrix, known = xp.asarray(L.matrix.to_scipy().toarray()), xp.asarray(null.vectors(null.size))
    if null.size:  # lifting it above the rest keeps nearly null vectors from mixing with it
        matrix += (1.5 * L.outline().high * known) @ known.T
    values, vectors = xp.linalg.eigh(matrix)
    # cuSOLVER fails without a word, and leaves NaN or whatever it had got to.
    lengths = from_gpu(L.matrix.engine(1, 1).dot(vectors, vectors))
    if not (np.isfinite(from_gpu(values)).all() and np.allclose(lengths, 1)):
        raise ConvergenceError(
            f"the dense eigensolver failed on {backend.name}; build the operator on another device"
        )
    values = np.append(np.zeros(null.size), from_gpu(values)[: n - null.size])
    vectors = xp.concatenate([known, vectors[:, : n - null.size]], axis=1)
    radius = float(np.abs(values).max())
    pairs = Pairs(values, np.where(np.arange(n) < null.size, 0, ROUNDING * radius), vectors)
    low = Pairs(*(part[..., null.size :] for part in pairs))
    if is_blurred(low.values[0], radius):
        sharpen(L, low, low.errors / 2, low.errors.copy(), radius)
    return pairs


def each_component(L: Operator, null: NullSpace, request: Request) -> Pairs | None:
    """All the values, and the vectors of the first few. None if a component is large or blurred."""
    matrix, (count, labels) = L.matrix, L.matrix.components()
    sizes = np.bincount(labels)
    if sizes.max() > max(1, matrix.policy.dense_nodes) or count == 1 < matrix.n:
        return None
    blocks = Blocks(L, labels)
    nodes, starts = blocks.nodes, blocks.starts
    # The k-th value of a component stands in the place of its k-th node.
    values, errors, is_null = np.empty(matrix.n), np.empty(matrix.n), np.zeros(matrix.n, bool)
    if null.size:
        is_null[starts] = from_gpu(L.facts.null_vector)[nodes[starts]] != 0
    for components, size in batches(np.arange(count), sizes):
        places = starts[components, None] + np.arange(size)
        values[places] = found = np.linalg.eigvalsh(blocks.dense(components, size))
        radii = np.abs(found).max(axis=1, keepdims=True)
        errors[places] = ROUNDING * radii * (size > 1)
        if size > 1 and (is_blurred(found, radii) & ~is_null[places]).any():
            return None
    values[is_null] = errors[is_null] = 0

    order = np.lexsort((~is_null, request.key(values)))
    chosen = order[: max(1, request.size(request.key(values)[order], errors[order]))]
    require_memory(L.matrix, 16 * matrix.n * len(chosen), f"{len(chosen):,} eigenvectors")
    vectors, columns = np.zeros((matrix.n, len(chosen))), np.full(matrix.n, -1)
    columns[chosen] = np.arange(len(chosen))
    zeros = np.flatnonzero(is_null[chosen])
    vectors[:, zeros], columns[is_null] = null.vectors(len(zeros)), -1
    for components, size in batches(np.unique(labels[nodes[columns >= 0]]), sizes):
        places = starts[components, None] + np.arange(size)
        which, k = np.nonzero(columns[places] >= 0)
        found = np.linalg.eigh(blocks.dense(components, size))[1][which, :, k]
        vectors[nodes[places[which]], columns[places[which, k], None]] = found
    return Pairs(values[order], errors[order], L.backend.xp.asarray(vectors))


def all_values(L: Operator, most_nodes: int) -> Floats | None:
    """Every eigenvalue, if that takes no more work than for one component of so many nodes."""
    matrix, most_rows = L.matrix, most_nodes * L.coordinates.width
    if L.comm.is_distributed or matrix.entries > most_rows**2:
        return None
    count, labels = matrix.components()
    sizes = np.bincount(labels)
    if (sizes.astype(float) ** 3).sum() > most_rows**3:
        return None
    blocks = Blocks(L, labels)
    stacks = (blocks.dense(*batch) for batch in batches(np.arange(count), sizes))
    return np.concatenate([np.linalg.eigvalsh(stack).ravel() for stack in stacks])


def batches(components: Array, sizes: Array) -> list[tuple[Array, int]]:
    """Components of one size, few enough to hold as dense matrices."""
    groups = [
        (components[sizes[components] == size], size) for size in np.unique(sizes[components])
    ]
    return [
        (part, int(size))
        for group, size in groups
        for part in np.array_split(group, -(-len(group) // max(1, NUMBERS_AT_ONCE // size**2)))
    ]


class Blocks:
    """A matrix's entries in the order of their components."""

    def __init__(self, L: Operator, labels: Array) -> None:
        sizes = np.bincount(labels)
        self.nodes, self.starts = np.argsort(labels, kind="stable"), np.cumsum(sizes) - sizes
        self._rows = L.matrix.to_scipy()[self.nodes]
        self._places = np.argsort(self.nodes) - self.starts[labels]

    def dense(self, components: Array, size: int) -> Array:
        rows = self._rows[(self.starts[components, None] + np.arange(size)).ravel()].tocoo()
        stack = np.zeros((len(components) * size, size))
        stack[rows.row, self._places[rows.col]] = rows.data
        return stack.reshape(-1, size, size)
