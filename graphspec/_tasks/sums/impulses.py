"""A method for sums: a filter's own diagonal, from its eigenvectors or else from impulses."""

from contextlib import suppress

import numpy as np

from ..._backend import Array, Floats
from ..._filters import Filter, prepare_filter
from ..._filters.basis.form import Projection
from ..._filters.basis.sensitivity import FINEST_TOL
from ..._planning import Stages
from ..._progress import Progress
from .job import SumJob, Sums
from .plain_probes import filter_for
from .probing import FEW_NODES, FILTER_SHARE, NUMBERS_AT_ONCE, PRODUCTS, filters_error

NAME = "impulses"
GOAL_OF_VARIANCES = 1e-6


def estimate(job: SumJob) -> float:
    costs = job.costs(job.L.matrix.n)
    return PRODUCTS * costs.product(PRODUCTS) / 4 + costs.passes(6)


def build(job: SumJob, budget: float) -> Stages[Sums]:
    n, H = job.L.matrix.n, None
    if n <= FEW_NODES and not job.has_pole:
        with suppress(ValueError):
            H = prepare_filter(job.bank, job.L, tol=FINEST_TOL, method="exact")
    if H is None:
        # A filter's error has the same sign at many eigenvalues, so it adds up over the nodes.
        goal = min(job.goal, GOAL_OF_VARIANCES) if job.are_variances else job.goal
        tol = float(np.clip(FILTER_SHARE * goal / n, 1e-11, 1e-6))
        H, probe_seconds = yield from filter_for(job, tol, n)
        yield n * probe_seconds

    # Eigenvectors give the entries directly, in 1/n of the time that the impulses would take.
    form = H._form
    if isinstance(form, Projection):
        entries, lengths = form.diagonal(), np.zeros((len(job.bank), n))
    else:
        entries, lengths = _filtered(H, n, len(job.bank))
    # A power's error is relative to each image, which beside a pole is far above its known values.
    errors = H.error_bound * lengths
    if job.is_trace:
        with np.errstate(over="ignore"):  # the caller checks
            entries, errors = (part.sum(axis=1, keepdims=True) for part in (entries, errors))
    return Sums(entries, np.maximum(filters_error(job, H), errors))


def _filtered(H: Filter, n: int, bands: int) -> tuple[Array, Floats]:
    """The diagonal, and the length of each impulse's image."""
    entries, lengths = np.zeros((bands, n), H.dtype), np.zeros((bands, n))
    width = max(4, NUMBERS_AT_ONCE // 16 // (n * bands))
    with Progress("filtering impulses") as bar:
        for start in range(0, n, width):
            nodes = np.arange(start, min(n, start + width))
            image = H @ np.eye(n, len(nodes), -start)
            entries[:, nodes] = image[:, nodes, nodes - start]
            units = abs(image).max(axis=1).clip(1e-300)  # so that no square overflows
            lengths[:, nodes] = units * np.linalg.norm(image / units[:, None], axis=1)
            bar.show(start / n)
    return entries, lengths
