"""The methods for filters. To add one, write its module and list it in `METHODS`."""

import dataclasses
import math

import numpy as np

from .._errors import integer, one_of, positive
from .._operators.core import Operator, require_operator
from .._planning import Method, Plan, finish
from .._solvers.systems import Domain
from . import bands, hosted
from .basis import components, dense, few_pairs
from .basis.sensitivity import FINEST_TOL, TooLight
from .certificate import require_steady_at_zero
from .degrees import Degrees
from .form import Form
from .job import EASY_DEGREE, USUAL_COLUMNS, USUAL_MAX_DEGREE, FilterJob, Unfit
from .polynomial import method as polynomial
from .rational import method as rational
from .sampling import Response, Responses, as_bank, knots_of, require_finite, sample_bank
from .slack import first_span
from .spikes import Knots, Knotted
from .tabulated import tabulated

# `job.race()` is the planner's loop (_planning.py) over these. Each comment gives the method's name
# in a plan, and what it is for.
METHODS: list[Method[FilterJob, Form]] = [
    polynomial,  # "chebyshev": smooth responses. A short polynomial is always preferred.
    rational,  # "rational": stiff responses and powers, by solves (_solvers/solver.py)
    dense,  # "exact": any response but a negative power, by all the eigenpairs of a small graph
    few_pairs,  # "few eigenpairs": a response that is constant on all the other eigenvalues
    # These two split the job, and run the loop again on any part that is left.
    components,  # "by components": small ones by plain dense algebra, and the rest anew
    bands,  # "bands apart": a bank whose bands need different methods
    hosted,  # "on the host": what a GPU would only be slower at
]
NAMED: dict[str, Method[FilterJob, Form]] = {  # those that `method=` can ask for
    "chebyshev": polynomial,
    "rational": rational,
    "exact": dense,
}
NAMED_MAX_DEGREE = 10_000  # with no rival to take over, a higher degree is likely to be a mistake
DEGREE_LIMIT = 1_000_000
_EIGHTHS = np.linspace(0, 1, 9)


def prepare(
    response: Responses,
    L: Operator,
    tol: float,
    method: str = "auto",
    degree: int | None = None,
    max_degree: int | None = None,
    columns: int | None = None,
    is_sparse: bool = False,
    budget: float = math.inf,
) -> tuple[Form, Plan]:
    """Check a user's request, and build it.

    `columns` is given for a filter that is used once, and `is_sparse` says whether its signal is.
    With a `budget` in seconds, the automatic choice refuses a filter that would take longer.
    """
    job = state_job(response, L, tol, method, degree, max_degree, columns, is_sparse)
    with L.backend.active():
        if job.methods is METHODS:
            form, plan = finish(job.race(), budget)
        else:
            form, plan = _by_eigenvectors(job) if method == "exact" else _by_a_fit(job)
        return tabulated(job, form), plan


def state_job(
    response: Responses,
    L: Operator,
    tol: float,
    method: str = "auto",
    degree: int | None = None,
    max_degree: int | None = None,
    columns: int | None = None,
    is_sparse: bool = False,
) -> FilterJob:
    """The checked request, with what every method needs to know of the spectrum."""
    bank, tol, degree, max_degree = require_operator(L).comm.agree(
        "the filter",
        lambda: _checked(response, tol, method, degree, max_degree),
        lambda found: (len(found[0]), callable(response), method, *found[1:]),
    )
    require_steady_at_zero(L, bank)
    if degree is not None:
        method = "chebyshev"
    if max_degree is None:
        max_degree = USUAL_MAX_DEGREE if method == "auto" else NAMED_MAX_DEGREE

    calls = 1 if columns else L.backend.rates.prepared_calls
    is_brief = columns is not None and not is_sparse and L.matrix.n <= L.matrix.policy.small_graph

    with L.backend.active():
        # Only a polynomial is sure to need tight bounds, which take some products.
        if method == "chebyshev":
            span = L.enclosure()
        else:
            span = L.outline() if columns is None else first_span(bank, L)
        if degree is None and L.facts.null_vector is not None:
            L.comm.together(lambda: _require_defined_at_zero(bank, span.high))
        return FilterJob(
            L,
            bank,
            tol,
            METHODS if method == "auto" else [NAMED[method]],
            span,
            Knots(L, span),
            Degrees(L, span, tol),
            Domain(L.matrix, L.facts, columns or USUAL_COLUMNS, calls=calls),
            is_single_use=columns is not None,
            degree=degree,
            max_degree=max_degree,
            easy_degree=0 if is_brief else EASY_DEGREE,
        )


def _checked(
    response: Responses, tol: float, method: str, degree: int | None, max_degree: int | None
) -> tuple[list[Response], float, int | None, int | None]:
    one_of("method", method, ("auto", *NAMED))
    if max_degree is not None:
        max_degree = integer("max_degree", max_degree, 0, DEGREE_LIMIT)
    if degree is not None:
        if method not in ("auto", "chebyshev"):
            raise ValueError(f"method={method!r} uses no polynomial; leave out degree=")
        most = NAMED_MAX_DEGREE if max_degree is None else max_degree
        degree = integer("degree", degree)
        if degree > most:
            raise ValueError(f"degree={degree:,} is above max_degree={most:,}; raise that too")
    return as_bank(response)[0], positive("tol", tol, 1), degree, max_degree


def _require_defined_at_zero(bank: list[Response], high: float) -> None:
    """0 is known to be an eigenvalue, so no method could help."""
    points = high * _EIGHTHS  # and not 0 alone, so that lam / lam.max() gets its own error
    require_finite(bank, sample_bank(bank, points, check=False)[:, :1], points[:1])


def _by_a_fit(job: FilterJob) -> tuple[Form, Plan]:
    """For a method that was asked for by name. It knows no rivals, so those are offered here."""
    try:
        return finish(job.race())
    except Unfit as error:
        if dense.is_sure_to_work(job):
            raise Unfit(f"{error}; or use a whole eigenbasis through method='exact'") from None
        raise Unfit(f"{error}; by default, gs.prepare_filter tries other methods too") from None


def _by_eigenvectors(job: FilterJob) -> tuple[Form, Plan]:
    """For method="exact", which treats a power as any other response, and has a floor on `tol`."""
    bank = [Knotted(g, knots_of(g)) for g in job.bank]
    job = dataclasses.replace(job, bank=bank, tol=max(job.tol, FINEST_TOL))
    try:
        return finish(job.race())
    except TooLight as error:
        # No eigenvectors in float64 are exact enough. A polynomial may be, and the plan says so.
        try:
            form, plan = finish(dataclasses.replace(job, methods=[polynomial]).race())
        except Unfit:
            raise error from None
        return form, dataclasses.replace(plan, rivals=((dense.NAME, str(error).split(". ")[0]),))
