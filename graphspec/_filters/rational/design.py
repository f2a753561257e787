"""From a bank and an operator to the solves that a rational filter takes."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..._errors import ConvergenceError, Refusal
from ..._operators.bounds import Enclosure
from ..._operators.core import Operator
from ..._solvers.differences import EPS
from ..._solvers.solver import Methods, Singular, Solver, job_for
from ..._solvers.systems import System
from ...responses import Power, _resolvent_shift
from ..certificate import matrix_tol
from ..job import FilterJob, Unfit
from ..sampling import sample
from ..slack import HUGE, SLACKS, with_stated_ends
from ..survey import DEEPEST, Survey
from .fitting import PLAIN, Fraction, constant, fit_series, fit_sum

FIT_SHARE = 0.6  # of the error allowed. The solver has the rest.
FLOOR = 2000 * EPS  # of its peak: what rounding leaves of a sum of fractions that cancel
FINEST = 1e-12, 1e-10  # what a fit is tried at, if the coordinates' worst case asks for more
UNDER_ZERO = 1e-12  # of the radius: a shift that shows a matrix to be positive semidefinite
NEAR_ZERO = 1e-3  # of the top of the spectrum: a power with a smaller shift looks for the gap


class Part(NamedTuple):
    """Some bands off the null space: (μ / `norm`)^`whole` times a fraction, for μ = λ − `base`."""

    bands: list[int]
    base: float
    low: float  # no μ is below this
    high: float
    fraction: Fraction
    allowed: Floats  # the least error allowed for each band, before the whole power
    power: float = 0.0  # if it is not 0, errors are relative to the result
    whole: int = 0
    norm: float = 1.0

    @property
    def solves(self) -> int:
        return self.fraction.solves + max(0, -self.whole)


class Design(NamedTuple):
    at_null: Array  # each band's value there
    parts: list[Part]
    scales: Floats  # max|g| of each band
    tol: float  # in the matrix's coordinates


def must_measure(L: Operator, tol: float) -> bool:
    """Whether no fit is fine enough to leave room for the coordinates' worst case."""
    return matrix_tol(L, tol) < min(tol, FINEST[0])


def known_shift(job: FilterJob) -> float | None:
    """σ, if all the bands but powers are σ / (λ + σ) on a Laplacian. They then need no fit."""
    shifts = {_resolvent_shift(g) for k, g in enumerate(job.bank) if k not in job.powers}
    if len(shifts) != 1 or not job.L.facts.is_laplacian or matrix_tol(job.L, job.tol) < FINEST[0]:
        return None
    (shift,) = shifts
    return shift if shift and DEEPEST * job.span.high < shift < job.span.high / EPS else None


class Designer:
    """Fits to `tol` in the matrix's coordinates. Shifts are `shift_factor` times the best ones."""

    def __init__(
        self,
        job: FilterJob,
        tol: float,
        methods: Methods,
        shift_factor: float = 1.0,
        solvers: dict[float, Solver] | None = None,
    ) -> None:
        self.job = job
        self._L = job.L
        self._methods = methods
        self._shift_factor = shift_factor
        self.tol = tol
        self.powers = job.powers
        self.others = [k for k in range(len(job.bank)) if k not in self.powers]
        self._has_pole = np.isin(self.others, list(job.poles_near_zero))
        self.solvers = {} if solvers is None else solvers  # by shift, for the filter to take over

    def design(self, parts: list[Part]) -> Design:
        scales = np.zeros(len(self.job.bank))
        for part in parts:
            if part.power:
                scales[part.bands] = abs(part.fraction(np.array([part.low, part.high]))).max()
            else:
                scales[part.bands] = part.allowed / self.tol
        return Design(self._at_null, parts, scales, self.tol)

    @functools.cached_property
    def _at_null(self) -> Array:
        if self._L.facts.null_vector is None:
            return np.zeros(len(self.job.bank))
        return self._L.comm.together(
            lambda: np.concatenate([sample(g, np.zeros(1), check=False) for g in self.job.bank])
        )

    # The bands that are not powers.

    def resolvent(self, shift: float) -> Part:
        """For `known_shift`. Each band peaks on the null space, at 1."""
        bands = len(self.others)
        coefficients = np.array([[[0.0, 1.0]]] * bands)
        fraction = Fraction(np.array([shift]), [PLAIN], coefficients, np.zeros(bands))
        return Part(self.others, 0.0, 0.0, self.job.span.high, fraction, np.full(bands, self.tol))

    def series(self, points: int) -> Part | None:
        """One series with one shift, of a degree up to half of `points`. It takes no solve."""
        survey = self._survey
        if not survey:
            return None
        allowed = self._allowed(survey)
        fit = self._L.comm.together(lambda: fit_series(survey, allowed, points, self._shift_factor))
        return self._part(survey, fit)

    def sum(self, degree: int) -> Part | None:
        """Series of a low degree, at several shifts."""
        survey = self._survey
        if not survey:
            return None
        allowed = self._allowed(survey)[:, None]
        fit = self._L.comm.together(lambda: fit_sum(survey, allowed, degree, self._shift_factor))
        return self._part(survey, fit)

    def leave_out_the_gap(self) -> bool:
        """Make later fits begin at the lowest eigenvalue off the null space, if that can be found.

        It takes a few solves, which also show whether the operator is positive semidefinite.
        """
        facts, span = self._L.facts, self.job.span
        if span.inner_low < -UNDER_ZERO * span.radius:
            return False
        least = self.job.pole if facts.is_positive else 0.0
        shift = least if facts.is_positive else max(self.job.pole, UNDER_ZERO * span.radius)
        try:
            floor, estimate = self._gap(shift, least, closely=True)
        except (Singular, ConvergenceError):
            return False
        low = max(floor - shift, span.low)
        survey = self._surveyed((low, max(low, estimate - shift)))
        if survey:
            self._survey = survey
        return survey is not None

    @functools.cached_property
    def _survey(self) -> Survey | None:
        return self._surveyed(None)

    def _surveyed(self, lowest: tuple[float, float] | None) -> Survey | None:
        """On tighter bounds, if a response is huge between these and the spectrum.

        `lowest` encloses the lowest eigenvalue off the null space, if that is known.
        """
        L, bank = self._L, [self.job.knotted_bank[k] for k in self.others]
        for slack in None, *SLACKS[1:]:
            span = with_stated_ends(L.enclosure(slack), L) if slack else self.job.span
            base = inner_low = span.low
            if lowest:
                low, inner_low = (min(end, span.inner_high) for end in lowest)
                span = span._replace(low=low, inner_low=inner_low)
                base = min(low, 0.0)
            survey = L.comm.together(functools.partial(Survey, bank, span, base))
            # The floor under the gap cannot be tightened, and beside a pole a band is vast there.
            above = abs(survey.values[:, survey.eigenvalues >= inner_low]).max(axis=1)
            peaks = np.where(self._has_pole, above, survey.peaks)
            is_modest = bool((peaks <= HUGE * self._scales(survey)).all())
            if L.comm.agree("the response", functools.partial(bool, is_modest)):
                return survey
        return None

    def _scales(self, survey: Survey) -> Floats:
        """max|g|. The peak of a pole counts only as far as eigenvalues are known to reach it."""
        at_null = np.abs(self._at_null[self.others])
        # Once the gap is known, 0 does not count: a signal may well have no part in the null space.
        reached = survey.scales if survey.span.inner_low > 0 else abs(survey.values[:, 0])
        scales: Floats = np.where(self._has_pole, reached, np.maximum(survey.scales, at_null))
        return scales

    def _allowed(self, survey: Survey) -> Floats:
        return np.maximum(FIT_SHARE * self.tol * self._scales(survey), 1e-300)

    def _part(self, survey: Survey, fraction: Fraction | None) -> Part | None:
        self._L.comm.agree("the response", lambda: fraction and fraction.coefficients.shape)
        if not fraction:
            return None
        allowed = self._allowed(survey) / FIT_SHARE
        return Part(self.others, survey.base, survey.low, survey.high, fraction, allowed)

    def _gap(self, shift: float, floor: float, closely: bool) -> tuple[float, float]:
        """A floor under the lowest eigenvalue of M + shift·I, and an estimate of it."""
        if shift not in self.solvers:
            system = System(self.job.domain, shift, floor)
            solves = 2 + (12 / self.job.domain.columns if closely else 0)  # with twelve probes
            self.solvers[shift] = Solver(job_for(system, solves), self._methods)
        solver = self.solvers[shift]
        gap, unit = solver.gap(closely), solver.system.unit
        return max(floor, unit * gap.floor), max(floor, unit * gap.estimate)

    # Powers.

    def power(self, band: int) -> Part:
        """μᵖ = μ^whole · μ^rest. The first takes products or solves, and the second is fitted."""
        g = self.powers[band]
        whole, rest = math.trunc(g.p), math.fmod(g.p, 1)
        low, lowest, high = self._range_of(g)
        start = low
        if rest > 0:
            # Under this, μ^rest is lost in the rounding of its peak.
            start = max(low, 0.1 * high * FLOOR ** (1 / rest))
            # A product and a negative power are more accurate, unless that power magnifies too
            # much.
            magnified = EPS * (high / start) ** (1 - rest)
            if magnified < max(self.tol / 40 * (start / high) ** rest, 10 * FLOOR):
                whole, rest = whole + 1, rest - 1

        norm = lowest if g.p < -1 else high  # so that repeated solves or products stay near 1
        with np.errstate(over="ignore", under="ignore"):
            weight = np.float64(norm) ** whole
            if not np.isfinite(weight * np.float64(lowest if rest < 0 else high) ** rest):
                raise Refusal(f"{g} overflows float64 on this spectrum; rescale the weights")
        fraction, allowed = constant(np.ones(1), np.zeros(1)), self.tol
        if rest:
            fraction, allowed = self._fractional_power(g, rest, start, high)
        fraction = fraction._replace(coefficients=weight * fraction.coefficients)
        allowed_errors = np.array([weight * allowed])
        return Part([band], -g.shift, low, high, fraction, allowed_errors, g.p, whole, norm)

    def _range_of(self, g: Power) -> tuple[float, float, float]:
        """For μ = λ + shift off the null space: a floor, and about the lowest and highest."""
        L, is_fractional = self._L, bool(g.p % 1)
        if L.facts.null_vector is not None and g.shift < 0 and (is_fractional or g.p < 0):
            raise Refusal(
                f"shift={g.shift:g} is negative, so the shifted Laplacian is not positive "
                "definite. Use a shift of 0 or more"
            )
        floor = max(g.shift, 0.0) if L.facts.is_positive else 0.0
        high = (L.matrix.largest_entry or 1.0) + abs(g.shift)
        if not is_fractional and g.p >= -1:  # one solve, or products, need no more than a unit
            return floor, floor or high, high
        high = max(self.job.span.high + g.shift or high, 1e-300)  # 0 if there are no edges
        if floor >= NEAR_ZERO * high:
            return floor, floor, high
        floor, lowest = self._gap(g.shift, floor, closely=is_fractional)
        return min(floor, high), min(lowest, high), high

    def _fractional_power(
        self, g: Power, exponent: float, low: float, high: float
    ) -> tuple[Fraction, float]:
        """A sum of fractions within tol of μ^exponent itself, and the least error allowed."""
        survey = Survey([lambda mu: mu**exponent], Enclosure(low, low, high, high), 0.0)
        floor = 0.0
        if exponent > 0:
            floor = FLOOR
        elif g.p < 0:
            floor = 4 * EPS  # rounding the signal would do as much
        errors = np.maximum(self.tol * survey.values, floor * survey.peaks)
        fraction = fit_sum(survey, FIT_SHARE * errors, 1, self._shift_factor)
        if not fraction:
            raise Unfit(f"{g} cannot be fitted to {self.tol:.1e}; ask for a larger tol")
        return fraction, float(errors.min())
