"""A method for filters: all the eigenpairs. It serves any response, on a small graph."""

from contextlib import suppress

from ..._errors import Refusal
from ..._planning import LAST_RESORT, Stages, Unsuited
from ..._spectrum.request import Request
from ..job import FilterJob
from .form import Projection
from .hidden import through_eigenpairs
from .sensitivity import require_suited

NAME = "exact"
MOST_ROWS = 10_000  # which take 4 GB, and a minute or two
MOST_AMPLIFICATION = 1e4  # beyond this, eigenvectors with masses may not do
CHECKING_CALLS = 60  # Python's time to choose, check and repair the pairs


def estimate(job: FilterJob) -> float:
    L, costs = job.L, job.costs
    if L.matrix.n > MOST_ROWS:
        raise Unsuited(
            f"a whole eigenbasis is limited to {MOST_ROWS // L.coordinates.width:,} nodes, "
            f"and this graph has {L.shape[0]:,}. Use the default method"
        )
    require_suited(job)
    if any(g.p < 0 for g in job.powers.values()):
        raise Unsuited("eigenvectors are accurate only beside the largest eigenvalue")
    if job.powers:  # it can miss a small result by more than the methods that know powers
        return LAST_RESORT
    applying = (1 + len(job.bank)) / 2 * costs.projection(L.matrix.n)
    return CHECKING_CALLS * costs.rates.call + costs.eigh(L.matrix.n) + applying


def build(job: FilterJob, budget: float) -> Stages[Projection]:
    everything = Request(job.L.matrix.n, None, whole=False)
    return through_eigenpairs(job, everything, closeness=min(1e-8, job.tol / 100))


def is_sure_to_work(job: FilterJob) -> bool:
    """For advice, where a fit has failed."""
    with suppress(Refusal):
        return estimate(job) < LAST_RESORT and job.L.coordinates.amplification <= MOST_AMPLIFICATION
    return False
