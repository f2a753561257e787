"""From a bank and an operator to the solves that a rational filter takes."""

import functools
import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._backend import Array, Floats
from .._errors import ConvergenceError
from .._operators.bounds import Enclosure
from .._operators.core import Operator
from .._solvers.differences import EPS
from .._solvers.shifted import Singular, Solver, Solvers
from ..responses import Power
from .fitting import HUGE, SLACKS, with_stated_ends
from .rational_fitting import Fraction, Survey, constant
from .refusals import Unfit
from .sampling import Response, require_finite, sample

SHORT, LONGEST = 40, 1000  # solves: a longer series is worth looking for the gap; none is longer
FIT_SHARE = 0.6  # of the error allowed. The solver has the rest.
FLOOR = 2000 * EPS  # of its peak: what rounding leaves of a sum of fractions that cancel
FINEST = 1e-12, 1e-10  # what a fit is tried at, if the coordinates' worst case asks for more
UNDER_ZERO = 1e-12  # of the radius: a shift that shows a matrix to be positive semidefinite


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
    return tol / L.coordinates.amplification < min(tol, FINEST[0])


class Designer:
    def __init__(self, bank: list[Response], L: Operator, tol: float, columns: int) -> None:
        """It leaves room for the coordinates' worst case. If it cannot, `is_measured` is true."""
        self.bank, self.L, worst = bank, L, tol / L.coordinates.amplification
        self.tol = max(worst, min(tol, FINEST[0]))
        self.is_measured = must_measure(L, tol)
        self.solvers = Solvers(L.matrix, L.facts, columns)
        self.closely = False  # whether a narrow feature is suspected
        self.made: dict[float, Solver] = {}  # by shift, for the filter to take over
        self.powers = {k: g for k, g in enumerate(bank) if isinstance(g, Power) and g.p}
        self._others = [k for k in range(len(bank)) if k not in self.powers]

    def quick(self, detune: float = 1.0) -> Part | None:
        """One series for the bands that are not powers, if there is one. It takes no solve."""
        survey = self.survey
        if not survey:
            return None
        allowed = self._allowed(survey)
        return self._part(
            survey, self.L.comm.together(lambda: survey.series(allowed, LONGEST, detune))
        )

    @functools.cached_property
    def survey(self) -> Survey | None:
        """Of the bands that are not powers, over the whole spectrum."""
        return self._surveyed(self.L.outline(), None) if self._others else None

    def overview(self) -> Survey:
        """The same, even if the response is large only where the spectrum is not known to reach."""
        return self.survey or Survey(self.bank, span := self.L.enclosure(), span.low, self.closely)

    def cost(self, part: Part | None) -> float:
        """Of one application with its preparation. Without a part, a guess at `design`'s."""
        if self.is_measured and not self.solvers.factors.is_promising:
            return self.solvers.costs.dense() / 50  # only an exact factor will do
        if part:
            fraction = part.fraction
            count, least = len(fraction.shifts), part.low + float(np.median(fraction.shifts))
            return self.solvers.cost(least, fraction.solves / count, count) if part.solves else 0
        whole = all(g.p == round(g.p) for g in self.powers.values()) and not self._others
        least = min((g.shift for g in self.powers.values()), default=0.0)
        return self.solvers.cost(least, 2, len(self.bank) * (1 if whole else 14))

    def design(self, quick: Part | None, detune: float = 1.0) -> Design:
        parts = [self._power(k, g, detune) for k, g in self.powers.items()]
        if self._others:
            found = [quick] if quick else []
            if not quick or (quick.solves > SHORT and self.cost(quick) > self.cost(None) / 4):
                found += self._thorough(detune)
            if not found:
                raise Unfit(
                    f"no rational function with up to {LONGEST:,} solves fits the response to "
                    f"{self.tol:.1e}: it has a jump, a kink, a pole or many swings, or that is "
                    "finer than rounding. gs.prepare_filter tries every other method too"
                )
            parts.append(min(found, key=self.cost))
        scales = np.zeros(len(self.bank))
        for part in parts:
            values = part.fraction(np.array([part.low, part.high]))
            scales[part.bands] = abs(values).max() if part.power else part.allowed / self.tol
        return Design(self._at_null, parts, scales, self.tol)

    def require_defined_at_zero(self) -> None:
        self._at_null  # noqa: B018

    @functools.cached_property
    def _at_null(self) -> Array:
        if self.L.facts.null_vector is None:
            return np.zeros(len(self.bank))

        def checked() -> Array:
            # Among other points, so that lam / lam.max() lives to get its own error.
            points = np.linspace(0, self.L.matrix.largest_entry, 9)
            values = np.concatenate([sample(g, points, check=False)[:1] for g in self.bank])
            require_finite(values, np.zeros(len(values)))
            return values

        return self.L.comm.together(checked)

    def _allowed(self, survey: Survey) -> Array:
        scales = np.maximum(survey.scales, np.abs(self._at_null[self._others]))
        return np.maximum(FIT_SHARE * self.tol * scales, 1e-300)

    def _part(self, survey: Survey, fraction: Fraction | None) -> Part | None:
        self.L.comm.agree("the response", lambda: fraction and fraction.coefficients.shape)
        allowed = self._allowed(survey) / FIT_SHARE
        where = self._others, survey.base, survey.low, survey.high
        return Part(*where, fraction, allowed) if fraction else None

    def _surveyed(self, span: Enclosure, lowest: tuple[float, float] | None) -> Survey | None:
        """On tighter bounds, if a response is huge between these and the spectrum."""
        L, bank = self.L, [self.bank[k] for k in self._others]
        for slack in None, *SLACKS[1:]:
            span = with_stated_ends(L.enclosure(slack), L) if slack else span
            if lowest:
                low, inner_low = (min(end, span.inner_high) for end in lowest)
                span = span._replace(low=low, inner_low=inner_low)
            base = min(span.low, 0.0) if lowest else span.low
            survey = L.comm.together(functools.partial(Survey, bank, span, base, self.closely))
            modest = survey.peaks <= HUGE * self._allowed(survey) / FIT_SHARE / self.tol
            if L.comm.agree("the response", lambda modest=modest: bool(modest.all())):  # type: ignore[misc]
                return survey
        return None

    def _thorough(self, detune: float) -> list[Part]:
        """Fits from the lowest eigenvalue off the null space, and sums over several shifts."""
        L, survey = self.L, self.survey
        outline = L.outline()
        shift = (
            0.0
            if L.facts.null_vector is not None or L.facts.is_positive
            else UNDER_ZERO * outline.radius
        )
        if outline.inner_low >= -UNDER_ZERO * outline.radius:
            with suppress(Singular, ConvergenceError):
                floor, estimate = self._gap(shift, 0.0)
                low = max(floor - shift, outline.low)
                survey = self._surveyed(outline, (low, max(low, estimate - shift)))
        if not survey:
            return []
        allowed = self._allowed(survey)

        def fits() -> list[Fraction | None]:
            found = [survey.series(allowed, LONGEST, detune)]
            for degree, worth in (1, SHORT / 2), (8, 4 * SHORT):
                if not any(fit and fit.solves <= worth for fit in found):
                    found.append(survey.sum(allowed[:, None], degree, detune))
            return found

        return [part for fit in L.comm.together(fits) if (part := self._part(survey, fit))]

    def _gap(self, shift: float, least: float, closely: bool = True) -> tuple[float, float]:
        if shift not in self.made:
            self.made[shift] = self.solvers.at(shift, least, 2 + 10 * closely)
        solver = self.made[shift]
        floor, estimate = solver.gap(closely)
        return max(least, solver.unit * floor), max(least, solver.unit * estimate)

    def _power(self, band: int, g: Power, detune: float) -> Part:
        """The whole power is taken by products or solves, and the rest by a sum of fractions."""
        L, (p, shift), rest = self.L, g.parameters, math.fmod(g.p, 1)
        if L.facts.null_vector is not None and shift < 0 and (rest or p < 0):
            raise ValueError(
                f"shift={shift:g} is negative, so the shifted Laplacian is not positive definite. "
                "Use a shift of 0 or more"
            )
        least = max(shift, 0.0) * L.facts.is_positive
        high = (L.matrix.largest_entry or 1.0) + abs(shift)
        low, estimate = least, least or high
        if rest or p < -1:
            high = max(L.outline().high + shift or high, 1e-300)  # 0 if there are no edges
            if least < 1e-3 * high:
                low, estimate = (min(end, high) for end in self._gap(shift, least, bool(rest)))
        whole, start = (
            math.trunc(p),
            max(low, high * FLOOR ** (1 / rest) * 0.1) if rest > 0 else low,
        )
        # A product and a negative power are more accurate, unless that power magnifies too much.
        magnified = EPS * (high / start) ** (1 - rest) if rest > 0 else math.inf
        if magnified < max(self.tol / 40 * (start / high) ** rest, 10 * FLOOR):
            whole, rest = whole + 1, rest - 1
        norm = estimate if p < -1 else high
        with np.errstate(over="ignore", under="ignore"):
            weight = np.float64(norm) ** whole
            if not np.isfinite(weight * np.float64(estimate if rest < 0 else high) ** rest):
                raise ValueError(f"{g} overflows float64 on this spectrum; rescale the weights")
        if not rest:
            fraction, allowed = constant(np.array([weight]), np.zeros(1)), self.tol
        else:
            span = Enclosure(start, start, high, high)
            survey = Survey([lambda mu: mu**rest], span, 0.0)
            floor = FLOOR if rest > 0 else 4 * EPS * (p < 0)  # rounding the signal would do as much
            errors = np.maximum(self.tol * survey.values, floor * survey.peaks)
            if not (fit := survey.sum(FIT_SHARE * errors, 1, detune)):
                raise Unfit(f"{g} cannot be fitted to {self.tol:.1e}; ask for a larger tol")
            fraction, allowed = fit._replace(coefficients=weight * fit.coefficients), errors.min()
        return Part(
            [band], -shift, low, high, fraction, np.array([weight * allowed]), p, whole, norm
        )
