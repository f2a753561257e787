"""Traces, diagonals and log-determinants. The planner's loop (_planning.py) picks each method."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._errors import Refusal, positive, real
from ..._filters.certificate import require_steady_at_zero
from ..._filters.sampling import Responses, as_bank, sample_bank
from ..._operators.coordinates import PLAIN
from ..._operators.core import Operator, on_its_device, require_local
from ..._planning import Method, Plan, cheapest
from ..._solvers.differences import EPS
from ..._spectrum.pieces import Components
from ..._types import DeviceArray, Rng
from . import dense, impulses, inversion, pivots, probing
from .job import SumJob, Sums
from .poles import order_of

METHODS: list[Method[SumJob, Sums]] = [
    dense,  # "eigenvalues": graphs whose components are all small
    inversion,  # "selected inversion": responses of a few poles, where a factor is affordable
    probing,  # "probing": any response, to a few digits
    impulses,  # "impulses": any response, with a filter for each node
]
DETERMINANT_METHODS: list[Method[SumJob, Sums]] = [dense, *pivots.METHODS]

TRACE_MARGIN, DIAGONAL_MARGIN = 4.0, 1.25  # standard errors that fit within `tol`
# An exact result may take so many times as long as probing. A log-determinant is mostly wanted for
# the small differences between likelihoods, and variances are wanted one by one.
WORTH, WORTH_OF_VARIANCES, WORTH_OF_A_DETERMINANT = 3, 30, 100
FINEST_GOAL = 1e-16
FRAGMENT = 0.1  # of the largest component: smaller ones meet `tol` apart from the rest


class _Pair(NamedTuple):
    estimate: DeviceArray
    standard_error: DeviceArray


class Estimate(_Pair):
    """A result and its standard error, as a pair. A bank's have a leading axis for its bands.

    Attributes
    ----------
    estimate : float or ndarray
        The result.
    standard_error : float or ndarray
        Of each number in it. After probing, the true value is within two of these about 19 times in
        20. After any other method, it is a generous figure for the rounding and any fit.
    method : str
        "probing", "eigenvalues", "selected inversion", "impulses", or a kind of factor.
    plan : Plan
        What was chosen, and why the other methods lost. Print it to read it.

    Examples
    --------
    >>> import graphspec as gs
    >>> found = gs.trace(gs.responses.heat(1), gs.laplacian(gs.graphs.ring(10)))
    >>> value, error = found
    >>> round(value, 3), found.method
    (3.085, 'eigenvalues')
    """

    plan: Plan

    @property
    def method(self) -> str:
        return self.plan.method


def trace(response: Responses, L: Operator, *, tol: float = 0.01, rng: Rng = 0) -> Estimate:
    """The sum of g(λ) over all the eigenvalues, such as a heat trace.

    Random probes estimate it. If a few are not enough, a Laplacian's null space is counted exactly,
    and so are the directions in which g(L) is largest. The sum is exact if that takes no more work.

    The response must be finite at every eigenvalue. For a log-determinant, use `logdet`.

    Parameters
    ----------
    response : callable or list of callables
        g(λ). A list gives a trace for each, from the same probes.
    L : Operator, shape (n, n)
        The operator whose eigenvalues the response takes.
    tol : float
        Probes are added until four standard errors are within this share of the estimate.
    rng : Generator or int, optional
        The source of the probes. The default repeats exactly.

    Returns
    -------
    Estimate
        The sum and its standard error.

    References
    ----------
    Meyer, Musco, Musco and Woodruff (2021). Hutch++: optimal stochastic trace estimation. SOSA.

    Examples
    --------
    >>> import graphspec as gs
    >>> round(gs.trace(lambda lam: lam, gs.laplacian(gs.graphs.ring(10))).estimate, 6)
    20.0
    """
    return _estimate(L, response, tol, rng, is_trace=True)


def diagonal(response: Responses, L: Operator, *, tol: float = 0.05, rng: Rng = 0) -> Estimate:
    """The diagonal of g(L): a heat kernel signature, a centrality or a field's variances.

    That of an inverse, such as ``responses.power(-1, shift)``, is right to about six digits or
    more wherever a sparse factor is affordable. So are those of its first four powers, to fewer
    digits, and other powers may be fitted by a few poles. Otherwise random probes estimate it.

    With a mass M it is the diagonal of g(M⁻¹S). Divide by ``L.mass`` for that of the kernel.
    `tol` holds before that division, so ask for less if the masses differ much.

    Parameters
    ----------
    response : callable or list of callables
        g(λ). A list gives a diagonal for each. A response that is never negative can do with
        about 3 / tol² probes of its square root, and any other may need far more.
    L : Operator, shape (n, n)
        The operator whose eigenvalues the response takes.
    tol : float
        The error allowed in the diagonal's norm. The result is exact if that takes no more work.
    rng : Generator or int, optional
        The source of the probes. The default repeats exactly.

    Returns
    -------
    Estimate
        Of arrays of shape (n,) or (bands, n), on the host.

    References
    ----------
    Bekas, Kokiopoulou and Saad (2007). An estimator for the diagonal of a matrix. Applied Numerical
    Mathematics 57, 1214–1229.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.diagonal(lambda lam: lam, gs.laplacian(gs.graphs.path(3))).estimate.round(6)
    array([1., 2., 1.])
    """
    return _estimate(L, response, tol, rng, is_trace=False)


@on_its_device
def logdet(L: Operator, shift: float = 0.0, *, tol: float = 0.01, rng: Rng = 0) -> Estimate:
    """The log-determinant of L + shift·I, which is the sum of log(λ + shift).

    It is exact, from the pivots of a factor, unless probing is a hundred times quicker.

    Parameters
    ----------
    L : Operator, shape (n, n)
        The operator, such as a graph's Laplacian.
    shift : float
        Added to every eigenvalue. If it is 0, a Laplacian's known zeros are left out of the sum.
    tol : float
        If probes are used, they are added until four standard errors are within this share of the
        estimate. A tiny `tol` therefore asks for a factor, however long that takes.
    rng : Generator or int, optional
        The source of any probes. The default repeats exactly.

    Returns
    -------
    Estimate
        The sum and its standard error. Its ``method`` says how it was found.

    Raises
    ------
    ValueError
        If any other λ + shift is not positive.

    Examples
    --------
    By the matrix-tree theorem, a ring of five nodes has five spanning trees:

    >>> import math
    >>> import graphspec as gs
    >>> round(math.exp(gs.logdet(gs.laplacian(gs.graphs.ring(5))).estimate) / 5, 9)
    5.0
    """
    shift, has_null = real("shift", shift), require_local(L).facts.null_vector is not None
    if has_null and shift < 0:
        raise pivots.not_definite(shift)
    goal = max(positive("tol", tol, 1) / TRACE_MARGIN, FINEST_GOAL)
    bank = [pivots.Logarithm(shift, has_null and shift == 0)]
    job = SumJob(L.seen_through(PLAIN), bank, goal, True, rng, WORTH_OF_A_DETERMINANT)
    try:
        return _run(job, DETERMINANT_METHODS, L.coordinates.width, is_bank=False)
    except Refusal:
        if L.facts.is_laplacian or (L.facts.is_positive and shift > 0):
            raise
        raise pivots.not_definite(shift) from None


@on_its_device
def _estimate(L: Operator, response: Responses, tol: float, rng: Rng, is_trace: bool) -> Estimate:
    bank, is_bank = as_bank(response)
    goal = positive("tol", tol, 1) / (TRACE_MARGIN if is_trace else DIAGONAL_MARGIN)
    plain = require_local(L).seen_through(PLAIN)
    job = SumJob(plain, bank, max(goal, FINEST_GOAL), is_trace, rng, WORTH)
    return _run(job, METHODS, L.coordinates.width, is_bank)


def _with_fragments_apart(
    job: SumJob, methods: Sequence[Method[SumJob, Sums]]
) -> tuple[Sums, Plan]:
    """Isolated nodes keep all their heat, so their entries could be most of a diagonal's norm."""
    if job.is_trace:
        return cheapest(job, methods, job.L.device)
    components = Components(job.L)
    is_fragment = components.sizes < FRAGMENT * components.sizes.max()
    if not is_fragment.any():
        return cheapest(job, methods, job.L.device)
    rows = [np.flatnonzero(chosen[components.labels]) for chosen in (~is_fragment, is_fragment)]
    jobs = [dataclasses.replace(job, L=components.operator_on(each)) for each in rows]
    (main, plan), (rest, its_plan) = (cheapest(each, methods, job.L.device) for each in jobs)
    places = np.concatenate(rows).argsort()
    values = np.hstack([main.values, rest.values])[:, places]
    errors = np.hstack([main.errors, rest.errors])[:, places]
    return main._replace(values=values, errors=errors), dataclasses.replace(plan, parts=(its_plan,))


def _of_the_surface(job: SumJob, methods: Sequence[Method[SumJob, Sums]]) -> tuple[Sums, Plan]:
    """Without the differences between a mesh's vertices that count as one."""
    whole, plan = _with_fragments_apart(job, methods)
    if not (merged := job.L.merged):
        return whole, plan
    shares = merged.differences.sum() if job.is_trace else merged.differences
    extra = sample_bank(job.bank, np.array([merged.eigenvalue]), check=False) * shares
    surface = whole._replace(values=whole.values - extra)
    if whole.errors.any() and not job.is_met_by(surface):
        sizes = (np.linalg.norm(sums.values, axis=1) for sums in (surface, whole))
        left = float(np.nan_to_num(np.divide(*sizes), nan=1).min())
        finer = dataclasses.replace(job, goal=max(job.goal * left / 2, FINEST_GOAL))
        whole, plan = _with_fragments_apart(finer, methods)
    errors = whole.errors + 8 * EPS * abs(extra)
    return whole._replace(values=whole.values - extra, errors=errors), plan


def _with_variances_apart(
    job: SumJob, methods: Sequence[Method[SumJob, Sums]]
) -> tuple[Sums, Plan]:
    """The diagonals of inverses are wanted to many digits, and a bank's other bands are not."""
    if job.is_trace:
        return _of_the_surface(job, methods)
    is_inverse = np.array([order_of(g, job.L) > 0 for g in job.bank])
    if not is_inverse.any():
        return _of_the_surface(job, methods)
    inverses, others = np.flatnonzero(is_inverse), np.flatnonzero(~is_inverse)
    variances_job = dataclasses.replace(
        job,
        bank=[job.bank[k] for k in inverses.tolist()],
        worth=WORTH_OF_VARIANCES,
        are_variances=True,
    )
    variances, its_plan = _of_the_surface(variances_job, methods)
    if is_inverse.all():
        return variances, its_plan

    others_job = dataclasses.replace(job, bank=[job.bank[k] for k in others.tolist()])
    rest, plan = _of_the_surface(others_job, methods)
    places = np.concatenate([inverses, others]).argsort()
    values = np.vstack([variances.values, rest.values])[places]
    errors = np.vstack([variances.errors, rest.errors])[places]
    plan = dataclasses.replace(plan, parts=(*plan.parts, its_plan))
    return rest._replace(values=values, errors=errors), plan


def _run(
    job: SumJob, methods: Sequence[Method[SumJob, Sums]], width: int, is_bank: bool
) -> Estimate:
    """A complex operator's real matrix has each eigenvalue and each node `width` times."""
    require_steady_at_zero(job.L, job.bank)
    sums, plan = _with_variances_apart(job, methods)
    if not all(np.isfinite(part).all() for part in sums[:2]):
        raise ValueError("the result would overflow float64; scale the response down")
    if job.is_trace:
        traces = (part[:, 0] / width for part in (sums.values, sums.errors))
        found = Estimate(*(part if is_bank else part[0].item() for part in traces))
    else:
        diagonals = (part[:, ::width] for part in (sums.values, sums.errors))
        found = Estimate(*(part if is_bank else part[0] for part in diagonals))
    found.plan = dataclasses.replace(plan, detail=sums.detail, device=sums.device or plan.device)
    return found
