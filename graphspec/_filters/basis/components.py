"""A method for filters: split the graph into its components.

All but the largest go through their own eigenvectors, in dense batches. That serves any response.
The largest, unless it is small too, is a job of its own. For a small connected graph this is the
plain way: it neither sharpens nor repairs the pairs, as the "exact" method does, and gives up where
that would be needed.
"""

import numpy as np

from ..._backend import Array, from_gpu
from ..._planning import Plan, Stages, Unsuited, as_part
from ..._spectrum.pieces import Components
from ..._spectrum.request import ROUNDING
from ..combined import Combined, Piece
from ..form import Form
from ..job import RISK, SPLIT_HANDICAP, FilterJob
from ..sampling import require_finite, sample_bank
from . import dense
from .blocks import diagonalised, seconds_to_diagonalise
from .form import Blockwise
from .sensitivity import multipliers, require_conditioned, require_suited

NAME = "by components"
SMALLEST_ROWS = 4  # no graph's components are quicker to diagonalise than those of this size
# If what is left is much like the whole job, its race mostly repeats the work of the whole's.
HANDICAP_IF_ALIKE = 4 * SPLIT_HANDICAP


def estimate(job: FilterJob) -> float:
    require_suited(job)
    if job.L.comm.is_distributed:
        raise Unsuited("the matrix is distributed")
    costs = job.costs
    return RISK * costs.searching() + costs.nodes / SMALLEST_ROWS * costs.eigh(SMALLEST_ROWS)


def build(job: FilterJob, budget: float) -> Stages[Form]:
    components = Components(job.L)
    amplifications = _amplifications(job, components)
    is_dense = _is_dense(job, components, amplifications)
    sizes = components.sizes[is_dense]
    if not len(sizes):
        raise Unsuited("no component suits plain dense algebra")
    tol = job.tol / float(amplifications[is_dense].max())  # in the matrix's coordinates
    applying = job.costs.projection(float(sizes @ sizes) / job.L.matrix.n)
    seconds = seconds_to_diagonalise(job.costs, sizes) + (1 + len(job.bank)) / 2 * applying
    if len(sizes) == components.count:
        yield seconds
        return _blockwise(job, components, is_dense, tol)

    if job.powers:
        raise Unsuited("solves take all the components together")
    yield SPLIT_HANDICAP * (seconds + RISK * job.costs.ordering())  # to copy the matrix
    rows = np.flatnonzero(~is_dense[components.labels])
    others = job.with_operator(components.operator_on(rows))
    handicap = HANDICAP_IF_ALIKE if _is_alike(others, job) else SPLIT_HANDICAP
    rest, plan = yield from as_part(others.race(), seconds, handicap)
    bands = list(range(len(job.bank)))
    small = _blockwise(job, components, is_dense, tol)
    pieces = [
        Piece(small, Plan("exact", job.L.device, seconds), bands),
        Piece(rest, plan, bands, job.L.backend.xp.asarray(rows)),
    ]
    return Combined(job.L, len(bands), pieces)


def _is_alike(rest: FilterJob, whole: FilterJob) -> bool:
    """Whether the rest has most of the entries, of the spectrum's width and of the masses' span."""

    def sizes(job: FilterJob) -> Array:
        width = job.span.inner_high - job.span.inner_low
        return np.array([job.L.matrix.entries, width, job.L.coordinates.amplification])

    return bool((sizes(rest) > sizes(whole) / 2).all())


def _is_dense(job: FilterJob, components: Components, amplifications: Array) -> Array:
    """Which components go through their own eigenvectors."""
    L, sizes = job.L, components.sizes
    is_dense = sizes <= dense.MOST_ROWS
    if sizes.max() > L.matrix.policy.plain_nodes:
        is_dense[sizes.argmax()] = False
    return is_dense & (100 * ROUNDING * amplifications <= job.tol)


def _amplifications(job: FilterJob, components: Components) -> Array:
    """√(m_max / m_min) for each component: the range of its masses amplifies its rounding."""
    coordinates, count = job.L.coordinates, components.count
    if coordinates.amplification == 1:
        return np.ones(count)
    roots = np.sqrt(from_gpu(coordinates.weights))
    heaviest, lightest = np.zeros(count), np.full(count, np.inf)
    np.maximum.at(heaviest, components.labels, roots)
    np.minimum.at(lightest, components.labels, roots)
    with np.errstate(over="ignore"):
        return heaviest / lightest


def _blockwise(job: FilterJob, components: Components, is_dense: Array, tol: float) -> Blockwise:
    spectrum, batches = diagonalised(job.L, components, is_dense, with_vectors=True)
    for g in job.powers.values():
        require_conditioned(g, spectrum, tol)
    if len(job.powers) == len(job.bank):  # which that has shown to be settled
        table = sample_bank(job.bank, spectrum.merged)
        require_finite(job.bank, table, spectrum.merged)
    else:
        table = multipliers(job.bank, spectrum, tol)
    promised = np.full(len(table), job.tol)
    return Blockwise(job.L, spectrum.values, batches, table, promised)
