"""A method for filters: a rational function, which takes a few solves with M + σI.

It suits responses that change at the very low end of the spectrum, and powers. This file prices the
stages of a design (design.py). The result is a `Resolvents` (form.py), which holds one `Solver`
(_solvers/solver.py) for each shift. The power −1, which is `solve`, needs no fit and one solver.
`Resolvents._solver` makes that, and `Resolvents._whole` calls it.
"""

import itertools
import math
from contextlib import suppress

import numpy as np

from ..._planning import Stages
from ..._solvers import solver
from ..._solvers.gap_bound import PROBES
from ..._solvers.goals import SystemJob
from ..._solvers.systems import System
from ...responses import Power
from ..certificate import MEASURED_COLUMNS, matrix_tol, measured
from ..degrees import POINTS
from ..job import RISK, FilterJob, Unfit
from ..sampling import require_same_table
from .design import FINEST, Design, Designer, Part, known_shift, must_measure
from .fitting import SERIES_POINTS
from .form import Resolvents

NAME = "rational"
DETUNING = 1.2  # of the shifts of a second filter, against which the first is measured
SHORT = 40  # solves: a longer series is worth looking for the gap
# A sum of plain fractions is tried if nothing shorter is known, and then one of short series.
SUMS = (1, 20), (8, 160)  # the degree of each term, and the solves that are short enough
LEAST_STEPS = (
    20  # of conjugate gradients: no solve is quicker, nor is any factor, but for Python's time
)
ASSEMBLY_CALLS = 60  # Python's time to put a design and its solvers together
USUAL_SHIFTS = 14  # in a sum of fractions

# The samples of one band that each stage of a design is worth.
SURVEY_SAMPLES = 80_000
SEARCH_SAMPLES = 150  # for each of a series's points, in the search for its shift
SUM_SAMPLES = 1_500_000


def estimate(job: FilterJob) -> float:
    fitting = 0.0 if known_shift(job) else _designing(job, SURVEY_SAMPLES)
    solving = LEAST_STEPS * (job.costs.cg_step() - job.costs.with_columns(0).passes(5))
    return ASSEMBLY_CALLS * job.costs.rates.call + fitting + solving


def build(job: FilterJob, budget: float) -> Stages[Resolvents]:
    pricing = _Pricing(job)
    if must_measure(job.L, job.tol):
        form = yield from _measured_form(job, pricing, budget)
    else:
        designer = Designer(job, matrix_tol(job.L, job.tol), job.solvers)
        design = yield from _design(designer, pricing, budget)
        form = Resolvents(job.L, job.domain, design, designer.solvers, job.solvers)
    if job.L.comm.is_distributed:
        require_same_table(job.L.comm, form.fingerprint(), job.tol)
    return form


def _designing(job: FilterJob, samples: float) -> float:
    """A stage of the design for the bands that are not powers. They share most of its work."""
    others = len(job.bank) - len(job.powers)
    return RISK * job.costs.sampling(samples) * (2 + others) / 3 if others else 0.0


def _design(designer: Designer, pricing: "_Pricing", budget: float) -> Stages[Design]:
    """The powers have closed forms. The other bands share one fit, which is sought in stages."""
    parts = []
    if shift := known_shift(designer.job):
        parts.append(designer.resolvent(shift))
    elif designer.others:
        budget = yield pricing.powers() + pricing.guess(1) + pricing.designing(SURVEY_SAMPLES)
        parts.append((yield from _shared_fit(designer, pricing, budget)))
    if designer.powers:
        fitted = sum(map(pricing.part, parts))
        for g in designer.powers.values():
            yield from pricing.confirm(pricing.power_job(g), fitted, budget)
        budget = yield fitted + pricing.powers()
        parts += [designer.power(band) for band in designer.powers]
    for part in parts:
        if part.fraction.solves:
            yield from pricing.confirm(pricing.jobs(part)[0], 0.0, budget)
    yield sum(map(pricing.part, parts))
    return designer.design(parts)


def _shared_fit(designer: Designer, pricing: "_Pricing", budget: float) -> Stages[Part]:
    """A short series with one shift is the best. If there is none, three searches may find better.

    Each is made only if the best fit so far is long, and the search may repay itself.
    """
    powers = pricing.powers()
    probing = pricing.designing(SURVEY_SAMPLES) + RISK * pricing.seconds(pricing.probe_job())
    best = None
    if not designer.job.poles_near_zero:  # or else the error allowed depends on the gap
        best, budget = yield from _series(designer, pricing, probing, budget)

    def is_worth(seconds: float, short: int) -> bool:
        if not best:
            return True
        # A prepared filter may serve any number of signals.
        is_repaid = not designer.job.is_single_use or RISK * pricing.part(best) > seconds
        return best.solves > short and is_repaid

    def with_best(seconds: float) -> float:
        return powers + min(seconds, pricing.part(best) if best else math.inf)

    # Nothing under the gap matters, and the response may be far gentler above it.
    summing = pricing.designing(SUM_SAMPLES) + pricing.guess(1, USUAL_SHIFTS)
    if is_worth(probing, SHORT):
        budget = yield with_best(probing)
        yield from pricing.confirm(pricing.probe_job(), powers, budget)
        if designer.leave_out_the_gap() or designer.job.poles_near_zero:
            above, budget = yield from _series(designer, pricing, summing, budget)
            best = pricing.cheaper(best, above)
    elif best:
        return best

    for degree, short in SUMS:
        if is_worth(summing, short):
            budget = yield with_best(summing)
            best = pricing.cheaper(best, designer.sum(degree))
    if not best:
        raise Unfit(
            f"no rational function with up to {SERIES_POINTS[-1] // 2:,} solves fits the response "
            f"to {designer.tol:.1e}: it has a jump, a kink, a pole or many swings, or that is "
            "finer than rounding"
        )
    return best


def _series(
    designer: Designer, pricing: "_Pricing", otherwise: float, budget: float
) -> Stages[tuple[Part | None, float]]:
    """From ever more points; and the last budget. `otherwise` is the estimate without a series."""
    series = designer.series(SERIES_POINTS[0])
    for fewer, points in itertools.pairwise(SERIES_POINTS):
        if not series:
            longer = pricing.designing(SEARCH_SAMPLES * points) + pricing.guess(fewer / 2)
            budget = yield pricing.powers() + min(
                longer, otherwise + pricing.designing(SEARCH_SAMPLES * points)
            )
            series = designer.series(points)
    return series, budget


def _measured_form(job: FilterJob, pricing: "_Pricing", budget: float) -> Stages[Resolvents]:
    """For masses whose worst case no fit can allow for.

    A measurement holds only with exact factors, since an iteration's error differs for each signal.
    """
    L, methods = job.L, solver.EXACT_METHODS
    for finest in FINEST if job.domain.on_host.orders.is_possible else ():
        with suppress(Unfit):
            designer = Designer(job, min(job.tol, finest), methods)
            design = yield from _design(designer, pricing, budget)
            errors = np.full(len(job.bank), design.tol)  # whole powers have no fit to be amplified
            form = Resolvents(L, job.domain, design, designer.solvers, methods, errors)
            if any(part.fraction.solves for part in design.parts):
                detuned = Designer(job, designer.tol, methods, DETUNING, designer.solvers)
                other = yield from _design(detuned, pricing, budget)
                better = Resolvents(L, job.domain, other, designer.solvers, methods, errors)
                errors = measured(L, form, better, design.scales, job.tol).errors
            if errors.max() <= job.tol:
                return Resolvents(L, job.domain, design, form.solvers, methods, errors)
    raise Unfit(
        "along weak ties the operator amplifies this response's errors beyond tol, since its "
        f"degrees or masses span {2 * np.log10(L.coordinates.amplification):.0f} decades. "
        "Use the normalized Laplacian, or a graph without the weakest edges"
    )


class _Pricing:
    """The seconds of one application of a design, with its factors, or of a guess at one."""

    def __init__(self, job: FilterJob) -> None:
        self._job = job
        self._costs = job.costs
        is_measured = must_measure(job.L, job.tol)
        self._methods = solver.EXACT_METHODS if is_measured else job.solvers
        self._repeats = 1 + MEASURED_COLUMNS / job.domain.columns if is_measured else 1

    def designing(self, samples: float) -> float:
        return _designing(self._job, samples)

    def job(self, lowest: float, solves: float, systems: int) -> SystemJob:
        """For systems with about this lowest eigenvalue, which is 0 if it is not known."""
        system = System(self._job.domain, lowest, lowest)
        return solver.job_for(system, solves * self._repeats, systems)

    def seconds(self, job: SystemJob) -> float:
        """With the work of the recurrence around each solve."""
        around = self._costs.passes(12) + self._costs.mixing(len(self._job.bank))
        return solver.estimate(job, self._methods) + job.systems * job.solves * around

    def confirm(self, job: SystemJob, other_seconds: float, budget: float) -> Stages[None]:
        """If an estimate rests on a guess at a factor's size, find the true one."""
        while solver.try_an_order(job, self._methods, budget):
            budget = yield other_seconds + self.seconds(job)

    def guess(self, solves: float, systems: int = 1) -> float:
        """Before a fit has a shift. Degree K resolves about (5 / K)² of the span at its ends."""
        job = self._job
        degree = float(np.clip(job.rough_degrees(POINTS[1]).max(), 5, POINTS[1]))
        shift = (job.span.high - job.span.low) * (5 / degree) ** 2
        return self.seconds(self.job(shift, solves, systems))

    def probe_job(self) -> SystemJob:
        """The search for the gap: three solves, on a few columns."""
        pole = self._job.pole
        return solver.job_for(System(self._job.domain, pole, pole), 3)._replace(columns=PROBES)

    def cheaper(self, one: Part | None, other: Part | None) -> Part | None:
        return min(filter(None, (one, other)), key=self.part, default=None)

    def power_job(self, g: Power) -> SystemJob:
        lowest = max(g.shift + self._job.span.low, 0.0)
        if g.p % 1:
            return self.job(lowest, 1, USUAL_SHIFTS)
        return self.job(lowest, max(1, -g.p), 1)

    def powers(self) -> float:
        seconds = 0.0
        for g in self._job.powers.values():
            if g.p % 1:
                seconds += RISK * self._costs.sampling(SUM_SAMPLES / 3)
            if g.p % 1 or g.p < 0:
                seconds += self.seconds(self.power_job(g))
        return seconds

    def jobs(self, part: Part) -> list[SystemJob]:
        """For each shift of its fraction, as if all the others were like it."""
        shifts = part.fraction.shifts.tolist() if part.fraction.solves else []
        solves = part.fraction.solves / max(1, len(shifts))
        return [self.job(part.low + shift, solves, len(shifts)) for shift in shifts]

    def part(self, part: Part) -> float:
        seconds = sum(self.seconds(job) / job.systems for job in self.jobs(part))
        if part.whole < 0:
            seconds += self.seconds(self.job(part.low, -part.whole, 1))
        return seconds
