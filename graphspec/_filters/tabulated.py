"""A prepared filter on a small graph, multiplied out into a dense matrix for each band.

A call is then one product, in the place of dozens of steps on which Python spends more time than
the arithmetic takes.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Floats
from .._backend.costs import Costs
from .._operators.linear_map import LinearMap
from .._planning import Plan
from .._solvers.differences import EPS
from .certificate import matrix_tol
from .form import Form, Wrapped
from .job import FilterJob
from .sampling import sample

NEGLIGIBLE = 1e-3  # of the error allowed
PASSES_IN_A_STEP, PASSES_AROUND_A_SOLVE = 1, 25


class Tabulated(Wrapped):
    """Another form, with the matrices that its own table gives."""

    def __init__(self, form: Form, matrices: Floats) -> None:
        super().__init__(form)
        self.matrices = matrices  # (bands, rows, rows)

    def apply(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        if table is not self.table:
            return self.form.apply(table, columns, dtype, backward)
        if backward:
            return (self.matrices.swapaxes(1, 2) @ columns).sum(axis=0)
        return self.matrices @ columns

    def parts(self) -> tuple[Plan, ...]:
        return *self.form.parts(), Plan("a dense matrix", "cpu", detail="multiplied out once")

    def sparse_pieces(self, view: LinearMap, x: sp.csc_array) -> Iterator[list[sp.csc_array]]:
        return self.form.sparse_pieces(view, x)


def tabulated(job: FilterJob, form: Form) -> Form:
    """The form multiplied out, if the calls to come repay that and it costs no accuracy."""
    if job.is_single_use or not _is_repaid(job, form):
        return form
    with np.errstate(all="ignore"):
        matrices = form.apply(form.table, np.eye(job.L.matrix.n), np.float64, backward=False)
        # Each band is symmetric, and each column has its own rounding, so the asymmetry shows that.
        errors = _norms(matrices - matrices.swapaxes(1, 2)) + 4 * EPS * _norms(matrices)
        allowed = NEGLIGIBLE * matrix_tol(job.L, job.tol) * _least_scales(job, matrices)
    is_accurate = ((errors > 0) & (errors <= allowed) & (errors < np.inf)).all()
    return Tabulated(form, matrices) if is_accurate else form


def _is_repaid(job: FilterJob, form: Form) -> bool:
    L, bands = job.L, len(form.table)
    if L.device != "cpu" or L.comm.is_distributed or form.table.dtype.kind == "c":
        return False
    if len(form.eigenvalues):  # eigenvectors are dense matrices already
        return False
    one, every = (Costs.of(L.matrix, columns) for columns in (1, L.matrix.n))
    saving = _seconds(form, one) - bands * one.projection(L.matrix.n) / 4  # one way, in the cache
    making = _seconds(form, every) + every.passes(4 * bands)
    return making <= min(job.calls * saving, L.matrix.policy.tabulating)


def _seconds(form: Form, costs: Costs) -> float:
    """Of one application."""
    mixing = costs.mixing(len(form.table))
    step = costs.product() + costs.passes(PASSES_IN_A_STEP) + mixing
    substitution = costs.substitution(costs.flat_factor().entries)
    solve = substitution + costs.passes(PASSES_AROUND_A_SOLVE) + mixing
    return form.degree * step + form.solves * solve


def _norms(matrices: Floats) -> Floats:
    norms: Floats = np.linalg.norm(matrices, axis=(1, 2))
    return norms


def _least_scales(job: FilterJob, matrices: Floats) -> Floats:
    """At most what each band's error is relative to: max|g|, or min|g| for a power."""
    scales: Floats = np.abs(matrices).max(axis=(1, 2))
    for band, g in job.powers.items():
        low, high = job.span.low, job.span.high
        # A negative power is least at the top, since the null space is exempt.
        extremes = [high] if g.p < 0 else np.clip([low, -g.shift, high], low, high)
        scales[band] = np.abs(sample(g, np.array(extremes), check=False)).min()
    return scales
