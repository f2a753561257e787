"""The trace Σₖ g(λₖ) and the diagonal Σₖ g(λₖ) vₖ², where all the components are small."""

import numpy as np

from .._backend import Array, from_gpu
from .._backend.costs import Costs
from .._errors import Refusal
from .._filters.basis.blocks import diagonalised, seconds_to_diagonalise
from .._filters.basis.sensitivity import FINEST_TOL, multipliers
from .._filters.sampling import Response
from .._operators.core import Operator
from .._spectrum.pieces import Components

PRODUCTS, PASSES = 30, 60  # the least that probing takes, on all its columns
WORTH = 3  # times as long: what an exact result may take


def by_eigenpairs(
    L: Operator, bank: list[Response], is_trace: bool, probes: int
) -> tuple[Array, Array] | None:
    """The results and their errors, with a row for each band.

    It is None if so many probes would be far quicker, or if plain dense algebra cannot settle them.
    """
    components, costs = Components(L), Costs.of(L.matrix, probes)
    if components.sizes.max() > L.matrix.policy.plain_nodes:
        return None
    probing = PRODUCTS * costs.product(PRODUCTS) + costs.passes(PASSES)
    if seconds_to_diagonalise(costs, components.sizes) > WORTH * probing:
        return None

    everything = np.ones(components.count, bool)
    spectrum, batches = diagonalised(L, components, everything, with_vectors=not is_trace)
    try:
        table = multipliers(bank, spectrum, FINEST_TOL)
    except Refusal:
        return None
    errors = FINEST_TOL * abs(table).max(axis=1, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks
        if is_trace:
            return table.sum(axis=1, keepdims=True), errors * L.matrix.n
        diagonals = np.empty(table.shape, table.dtype)
        for rows, vectors, places in batches:
            sums = from_gpu(vectors) ** 2 @ table.T[places]
            diagonals.T[from_gpu(rows)] = sums
    return diagonals, errors.repeat(L.matrix.n, axis=1)
