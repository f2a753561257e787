"""From an error in the matrix's coordinates to one in the user's, for every method.

With masses, an operator is not symmetric, and can amplify an error by up to √(m_max / m_min). A
method leaves room for that if it can, by working to `matrix_tol`, and its certificate is `proven`.
But one outlier makes the factor 10⁵⁰, while the true one is nearly always modest. The error is then
`measured`, against a better filter.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtri

from .._backend import Array, Floats
from .._operators.core import Operator
from .._solvers.differences import EPS
from .._solvers.lanczos import FAILURE_PROBABILITY
from .form import Certificate, Form
from .sampling import Response, sample_bank

PROBES = 8
MOST_PASSES = 8
MEASURED_COLUMNS = 2 * 3 * PROBES  # a measurement usually applies two filters three times
_SEED = 0x510E527F


def matrix_tol(L: Operator, tol: float) -> float:
    """The error in the matrix's coordinates that is sure to be within `tol` in the user's."""
    return tol / L.coordinates.amplification


def proven(L: Operator, errors: Floats, ceilings: Floats) -> Certificate:
    """From relative errors in the matrix's coordinates."""
    with np.errstate(over="ignore"):
        return Certificate(L.coordinates.amplification * errors, ceilings)


def measured(L: Operator, form: Form, better: Form, scales: Floats, tol: float) -> Certificate:
    """For `form`, from its distance to a form that was fitted and rounded in another way.

    `scales` holds each band's max|g|. The measurement stops once it is clearly on one side of
    `tol`.
    """
    units = np.where(scales > 0, scales, 1)[:, None]
    tables = [form.table / units, better.table / units]
    if any(map(np.iscomplexobj, tables)):
        tables = [np.concatenate([table.real, table.imag]) for table in tables]

    def difference(x: Array, backward: bool) -> Array:
        coordinates = L.coordinates.adjoint() if backward else L.coordinates
        x = coordinates.into(x, np.float64)
        ours = form.apply(tables[0], x, np.float64, backward)
        return coordinates.out_of(ours - better.apply(tables[1], x, np.float64, backward))

    with np.errstate(all="ignore"):
        error = 2 * _norm_bound(L, difference, tol / 2)  # the better one has an error too
    return form.certificate._replace(errors=np.full(len(scales), error))


def _norm_bound(L: Operator, apply: Callable[[Array, bool], Array], aim: float) -> float:
    """A bound on ‖D‖ over all signals, by power steps with D and Dᵀ in turn, from noise x.

    The worst signal has at least a known share in the noise, but for a tiny chance. After p steps,
    ‖D‖ᵖ is therefore at most the length of the result over that share.
    """
    engine = L.matrix.engine(PROBES, 1)

    def length(blocks: Array) -> float:
        return math.sqrt(sum(float(engine.dot(block, block).sum()) for block in blocks))

    x = L.matrix.random_block(np.random.default_rng(_SEED).standard_normal, PROBES)
    size = length([x])
    log_growth = math.log(size) - math.log(chdtri(PROBES, 1 - FAILURE_PROBABILITY)) / 2
    for steps in range(1, MOST_PASSES + 1):
        backward = steps % 2 == 0
        x = apply(x / size, backward)
        size = length([x] if backward else x)
        if not 0 < size < math.inf:
            return 0.0 if size == 0 else math.inf
        log_growth += math.log(size)
        bound = math.exp(log_growth / steps)
        # The last step's growth is about the true norm, below which no bound can fall.
        if bound <= aim or (steps > 1 and 2 * size > aim):
            break
    return bound


def require_steady_at_zero(L: Operator, bank: Sequence[Response]) -> None:
    """Where ties were lost, the lowest eigenvalues are known only to the diagonal's rounding."""
    if not L.facts.has_lost_ties:
        return
    values = sample_bank(bank, L.matrix.largest_entry * np.array([EPS, 4 * EPS, 1]), check=False)
    if not (abs(values[:, 1] - values[:, 0]) <= 1e-8 * abs(values).max(axis=1)).all():
        raise ValueError(
            "some nodes are tied to the held ones so weakly that the restricted operator has lost "
            "those edges, and the result depends on them. Use a larger shift, or gs.interpolate "
            "on the whole graph"
        )
