"""A filter through eigenpairs that the user never sees."""

import math

import numpy as np

from ..._backend import from_gpu
from ..._errors import Refusal
from ..._operators.signals import Space
from ..._planning import Stages, least_estimate
from ..._progress import Progress
from ..._spectrum.job import EigenJob
from ..._spectrum.light_rows import repair
from ..._spectrum.methods import METHODS
from ..._spectrum.request import ROUNDING_RESIDUAL, Request, select
from ..._spectrum.residuals import excess_residual, residuals_of
from ..job import FilterJob
from ..sampling import require_same_table
from .form import Beyond, Projection
from .sensitivity import Spectrum, TooLight, multipliers, require_projectable

PASSES_OVER_VECTORS = 250  # what choosing and checking one is worth, with the fresh memory


def eigen_seconds(job: FilterJob, request: Request, count: float) -> float:
    """To find about so many pairs of the request's kind, and to apply them."""
    counted = request._replace(k=max(1, round(count)), cutoff=None)
    eigen_job = EigenJob(job.L, counted, job.tol, Progress("", enabled=False), METHODS)
    finding = least_estimate(eigen_job, METHODS.solvers)
    checking = job.costs.with_columns(1).passes(PASSES_OVER_VECTORS * count)
    return finding + checking + len(job.bank) * job.costs.projection(count)


def through_eigenpairs(
    job: FilterJob,
    request: Request,
    closeness: float,
    beyond: Beyond | None = None,
    most_pairs: float = math.inf,
    expected_pairs: float = 0.0,
) -> Stages[Projection]:
    """`closeness` is the residual to aim at, relative to the spectral radius."""
    L = job.L
    request = request.simplified(L)
    with Progress("eigenbasis") as bar:
        eigen_job = EigenJob(
            L, request, closeness, bar, METHODS, most_pairs, expected_pairs=expected_pairs
        )
        pairs, plan = yield from eigen_job.race()
    (values, errors, vectors), ends, _ = select(L, pairs, request)
    del pairs  # its vectors have been copied

    accepted = max(closeness, ROUNDING_RESIDUAL)
    residuals = residuals_of(L, values, vectors)
    if worst := excess_residual(L, residuals, accepted):
        raise Refusal(f"rounding leaves the eigenvectors a residual of {worst:.1e}")
    doubts = None
    if L.coordinates.is_scaled:
        vectors, residuals, doubts = repair(L, values, from_gpu(vectors), residuals, closeness)
        vectors = L.backend.xp.asarray(vectors)
        # With no gap to divide by, a residual is about the error that a vector brings.
        if excess_residual(L, residuals, max(accepted, job.tol / 100)):
            raise TooLight("the eigenvectors are lost in rounding on the nodes of least mass")

    # A complex operator's real matrix has each value twice.
    width = L.coordinates.width
    twins = values[width - 1 :: width] - values[::width]
    errors = np.maximum(errors[::width], errors[width - 1 :: width]) + twins
    ends = [end // width for end in ends if end % width == 0]
    spectrum = Spectrum.of(values[::width], errors, ends, L.facts.ends)
    if doubts is not None:
        doubts = np.maximum(doubts[::width], doubts[width - 1 :: width])

    table = L.comm.together(lambda: multipliers(job.bank, spectrum, job.tol))
    require_projectable(table, spectrum, doubts, job.tol, L.matrix.largest_entry)
    space, promised = Space.of(L.matrix, L.coordinates), np.full(len(table), job.tol)
    form = Projection(space, spectrum.values, vectors, table, promised, plan, beyond)
    if L.comm.is_distributed:
        require_same_table(L.comm, form.table, job.tol)
    return form
