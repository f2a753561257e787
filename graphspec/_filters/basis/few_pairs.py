"""A method for filters: a few eigenpairs, for a bank that is constant on all the others.

An ideal low-pass is such a response. With the constant c, g(M) = c·I + V (g(Λ) − c) Vᵀ.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..._errors import Refusal
from ..._planning import Stages, Unsuited
from ..._spectrum.census import MOST_STEPS, Census
from ..._spectrum.request import Request
from ..certificate import matrix_tol
from ..job import RISK, FilterJob
from ..series import FEWEST_POINTS, OVERSAMPLING
from ..slack import SLACKS, span_of_definition
from ..survey import CLOSER, Survey
from .form import Beyond, Projection
from .hidden import eigen_seconds, through_eigenpairs
from .sensitivity import require_suited

NAME = "few eigenpairs"
LEAST_PRODUCTS = 200  # on eight columns: no eigensolver is quicker
BOUNDS_STEPS = 60  # a census needs bounds on the spectrum, which take about so many steps
CENSUS_STEPS = 20, MOST_STEPS  # a few are enough to show that a range is far too full
# A vector leaks past the basis by its residual over the distance, so the basis goes further.
MARGINS = 0.1, 1e-2, 1e-3, 1e-4  # of the range's width
SPARE_PAIRS = 100  # that a margin may add, beside doubling them
# The lowest pairs are far easier to find, so a range that starts just above them counts as larger.
INTERIOR_PAIRS = 30
NEAR_BOTTOM = 0.1  # of its width. A longer stretch may hold a crowd that the census cannot see.
DESCENT = 1e-7  # with it, ten ranges reach the end of any tail that underflows
CLOSENESS = 1e-13, 1e-8  # the range of the residuals to aim at


class _Range(NamedTuple):
    """Outside it, every band has one value."""

    side: str  # "lowest", "highest" or "near"
    low: float
    high: float
    constants: Array
    dropped: Floats  # the most by which each differs from its constant outside


def estimate(job: FilterJob) -> float:
    require_suited(job)
    if not job.L.matrix.longest_row:
        raise Unsuited("the matrix is diagonal")
    if job.powers:
        raise Unsuited("a power is nowhere constant")
    return RISK * _survey_seconds(job, FEWEST_POINTS) + _least_seconds(job, CENSUS_STEPS[0])


def build(job: FilterJob, budget: float) -> Stages[Projection]:
    """What lies outside the range is dropped, so it must be small beside the result.

    The first range goes by max|g|. If no eigenvalue comes near that peak, as in a truncated
    pseudo-inverse, a wider range goes by the heights that the eigenvalues do reach.
    """
    # The constant is read at an end of the span, and loose bounds may pass the end of a table.
    job = dataclasses.replace(job, span=span_of_definition(job.bank, job.span, job.L))
    form = yield from _projection(job, heights=math.inf)
    tol, descent = matrix_tol(job.L, job.tol), 1.0
    while True:
        reached, dropped = _heights_reached(job, form), form.certificate.dropped
        is_too_narrow = (dropped > tol * reached).any()
        if not job.L.comm.agree("the response", functools.partial(bool, is_too_narrow)):
            return form
        # A band that has met no eigenvalue yet goes ever faster down its tail. The next range drops
        # under tol / 10 of these heights, so at the latest the loop ends when the tail underflows.
        heights = np.maximum(reached, descent * dropped)
        descent *= DESCENT
        del form  # with its vectors
        try:
            form = yield from _projection(job, heights)
        except Unsuited as reason:
            raise Refusal(
                "no eigenvalue lies at the response's peak, so its tail is most of the result, "
                f"and then {reason}. Use a peak that is wide enough to reach an eigenvalue"
            ) from None


def _projection(job: FilterJob, heights: Floats | float) -> Stages[Projection]:
    """Each band's error is a share of max|g|, or of its height if that is less."""
    L = job.L
    most_pairs = L.matrix.policy.few_pairs * L.coordinates.width
    share = matrix_tol(L, job.tol) / 10
    ranges = _ranges(job, share, heights, closely=False)
    for steps in CENSUS_STEPS:
        yield _least_seconds(job, steps)
        census = Census(L, steps)
        count, chosen = _cheapest(ranges, census, most_pairs)

    # A narrow feature elsewhere would be lost, so the range is confirmed on far more samples.
    looking = RISK * _survey_seconds(job, OVERSAMPLING * CLOSER)
    margin = _margin(job, chosen, census, count, most_pairs)
    yield looking + eigen_seconds(job, _request(chosen, margin), count)
    count, chosen = _cheapest(_ranges(job, share, heights, closely=True), census, most_pairs)
    margin = _margin(job, chosen, census, count, most_pairs)
    request = _request(chosen, margin)
    closeness = float(np.clip(share * margin / (job.span.high - job.span.low), *CLOSENESS))
    beyond = Beyond(chosen.constants, chosen.low - margin, chosen.high + margin)
    expected_pairs = min(census.about(beyond.low, beyond.high), most_pairs)
    form = yield from through_eigenpairs(
        job, request, closeness, beyond, most_pairs, expected_pairs
    )
    form.certificate = form.certificate._replace(dropped=chosen.dropped)
    return form


def _heights_reached(job: FilterJob, form: Projection) -> Floats:
    """Each band's largest magnitude at the eigenvalues found, or its constant's."""
    magnitudes = abs(form.table)
    for band in job.poles_near_zero:  # a signal may well have no part in the null space
        magnitudes[band, np.flatnonzero(form.eigenvalues == 0)] = 0
    heights: Floats = magnitudes.max(axis=1)
    return heights


def _cheapest(ranges: list[_Range], census: Census, most_pairs: float) -> tuple[float, _Range]:
    """About how many eigenvalues the cheapest range holds, and that range."""
    possible = [each for each in ranges if census.at_least(each.low, each.high) <= most_pairs]
    if not possible:
        raise Unsuited(f"the response varies over more than {most_pairs:,.0f} eigenvalues")
    bottom = min(each.low for each in possible)

    def burden(each: _Range) -> float:
        is_near_bottom = each.low - bottom < NEAR_BOTTOM * (each.high - each.low)
        is_almost_lowest = each.side == "near" and is_near_bottom
        return census.about(each.low, each.high) + (INTERIOR_PAIRS if is_almost_lowest else 0)

    chosen = min(possible, key=burden)
    return min(census.about(chosen.low, chosen.high), most_pairs), chosen


def _ranges(job: FilterJob, share: float, heights: Floats | float, closely: bool) -> list[_Range]:
    """The bank may be constant above a range, below one, or on both sides of one."""
    comm = job.L.comm
    survey = comm.together(
        functools.partial(Survey, job.knotted_bank, job.span, job.span.low, closely)
    )
    span, lam, values = survey.span, survey.eigenvalues, survey.values
    # Only sizes on the spectrum count. Between it and its bounds a response may be huge, or NaN.
    flat = share * np.minimum(survey.scales, heights)
    first, last = survey.moving(flat[:, None] / 2) or (1, 0)
    low, high = float(lam[max(0, first - 1)]), float(lam[last])
    at_bottom, at_top = values[:, 0], values[:, -1]

    def between(side: str, low: float, high: float, constants: Array) -> _Range:
        is_outside = (lam < low) | (lam > high)
        differences = abs(values[:, is_outside] - constants[:, None])
        return _Range(side, low, high, constants, differences.max(axis=1, initial=0))

    with np.errstate(invalid="ignore"):
        ranges = [
            between("lowest", span.low, high, at_top),
            between("highest", low, span.high, at_bottom),
        ]
        if (abs(at_top - at_bottom) <= flat / 2).all():
            ranges.append(between("near", low, high, at_bottom))  # which is exact on a null space
    ranges = [each for each in ranges if (np.abs(each.constants) <= survey.scales + flat).all()]
    if not comm.agree("the response", lambda: [each.side for each in ranges]):
        raise Unsuited("the response is constant only beyond the spectrum")
    return ranges


def _margin(
    job: FilterJob, wanted: _Range, census: Census, count: float, most_pairs: float
) -> float:
    """The widest that takes in few more pairs. Under a hub's eigenvalue, a tenth may hold all."""
    L, (side, low, high, *_) = job.L, wanted
    width = high - low
    if side != "near":
        # A loose end of the spectrum would make the margin far too wide.
        is_known = side == "lowest" and L.facts.is_laplacian
        bounds = job.span if is_known else L.enclosure(SLACKS[1])
        width = abs(high - bounds.low if side == "lowest" else bounds.high - low)
    affordable = min(most_pairs, 2 * count + SPARE_PAIRS)
    margins = [share * width for share in MARGINS]
    fitting = (each for each in margins if census.at_least(low - each, high + each) <= affordable)
    return next(fitting, margins[0])


def _request(wanted: _Range, margin: float) -> Request:
    side, low, high, *_ = wanted
    if side == "near":
        return Request(None, (high - low) / 2 + margin, False, near=(low + high) / 2)
    if side == "lowest":
        return Request(None, high + margin, False)
    return Request(None, low - margin, False, highest=True)


def _survey_seconds(job: FilterJob, points: int) -> float:
    return (3 + len(job.bank)) * job.costs.sampling(3 * points)


def _least_seconds(job: FilterJob, census_steps: int) -> float:
    counting = 2 * (BOUNDS_STEPS + census_steps) * job.costs.with_columns(1).cg_step()
    return RISK * counting + LEAST_PRODUCTS * job.costs.with_columns(8).product(LEAST_PRODUCTS)
