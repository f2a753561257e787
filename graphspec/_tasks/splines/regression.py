"""From readings to a spline: its weights by least squares, and its scale by a search."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from ..._backend import Floats
from ..._filters.series import Interval
from ..._splines import Spline
from .readings import Readings, energy

DOMINANT = 1e6  # a term that outweighs the rest by this much is already a constraint
FAINTEST = 1e-10  # of the energy of x: a direction with less is lost in the methods' errors
SCALE_STEP = 2.5  # between the scales that are tried. Any within about 2 of the best does as well.
LEAST_SCALE = 1e-15  # of the domain's width
# Even knots are kept if no scale would lower the error by this share of ‖y‖.
NEGLIGIBLE = 1e-3
AS_GOOD = 1.3  # times the least misfit. Of such scales the largest is smoothest, and is taken.


class Fit(NamedTuple):
    spline: Spline
    readings: Readings
    least_error: float  # squared, of the best of all the splines that were tried


class Regression(NamedTuple):
    """What is asked for. A mean only tells of g(0), so the `null` part is read beforehand."""

    n_weights: int
    domain: Interval
    scale: float | Literal["auto"] | None
    smoothness: float
    samples: int  # the numbers in y
    null: Readings

    def fit(self, readings: Readings) -> Fit:
        scales = (None, *self._scales(readings)) if isinstance(self.scale, str) else (self.scale,)
        splines = [self.fit_with(scale, readings) for scale in scales]
        whole = self._with_null(readings)
        misfits = np.array([whole.misfit(g) + self._roughness(g, readings) for g in splines])

        # By chance alone, one set of knots takes up a few more variances of noise than another.
        least = float(misfits.min())
        chance = 1.5 * self.n_weights * self.noise(readings, least)
        is_good = misfits <= AS_GOOD * least + chance
        is_good[0] = misfits[0] <= least + chance + NEGLIGIBLE**2 * energy(readings.outputs)
        return Fit(splines[int(is_good.argmax())], readings, least + readings.leftover)

    def noise(self, readings: Readings, misfit: float) -> float:
        """The variance of each number in y, if all that is unexplained is noise."""
        return (misfit + readings.leftover) / max(1, self.samples - self.n_weights)

    def fit_with(self, scale: float | None, readings: Readings) -> Spline:
        """The w that minimises ‖Bw − b‖² + penalty · ‖D₂w‖², where Dₖ takes k-th differences.

        The normal equations are solved by a truncated eigendecomposition, and along the directions
        that are left out, w minimises ‖D₁w‖. Least bending would overshoot in a wide gap.
        """
        whole, unit = self._with_null(readings), self._unit(readings)
        shape = Spline(np.ones(self.n_weights), self.domain, scale)
        B = shape.basis(whole.eigenvalues) * whole.inputs[:, None]
        D1 = np.diff(np.eye(self.n_weights), axis=0)
        D2 = np.diff(D1, axis=0)
        eigenvalues, directions = np.linalg.eigh(B.T @ B + self._penalty(readings) * D2.T @ D2)

        # A direction is determined if it stands above the methods' error, and if the noise leaves
        # it less uncertain than the response's typical size, or than a fifth of its largest part.
        seen = eigenvalues > max(FAINTEST * unit, 1e-15 * eigenvalues[-1])
        eigenvalues = np.where(seen, eigenvalues, 1.0)
        coefficients = np.where(seen, whole.outputs @ B @ directions, 0.0) / eigenvalues
        misfit = energy(B @ (directions @ coefficients) - whole.outputs)
        squared_gain = (energy(whole.outputs) + whole.leftover) / energy(whole.inputs)
        uncertainties = self.noise(whole, misfit) / eigenvalues
        fifths = coefficients**2 / 25
        determined = seen & (
            uncertainties <= fifths[uncertainties <= fifths].max(initial=squared_gain)
        )

        weights = directions @ np.where(determined, coefficients, 0.0)
        if not determined.all():
            free = directions[:, ~determined]
            weights -= free @ np.linalg.lstsq(D1 @ free, D1 @ weights, rcond=1e-9)[0]
        return Spline(weights, self.domain, scale)

    def _scales(self, readings: Readings) -> Floats:
        """From the domain's width down to under the lowest eigenvalue that x holds."""
        low, high = self.domain
        is_held = readings.inputs**2 > FAINTEST**2 * energy(readings.inputs)
        heights = (readings.eigenvalues[is_held] - low) / (high - low)
        least = heights[heights > LEAST_SCALE].min(initial=1.0) / SCALE_STEP
        steps = np.arange(1 + int(-np.log(least) / np.log(SCALE_STEP)))
        return (high - low) * SCALE_STEP**-steps

    def _unit(self, readings: Readings) -> float:
        return max(energy(readings.inputs), 1e-20 * energy(self.null.inputs))

    def _with_null(self, readings: Readings) -> Readings:
        """A large mean must not drown the rest in rounding."""
        null = self.null
        most = DOMINANT * self._unit(readings)
        share = np.sqrt(most / max(most, energy(null.inputs)))
        return readings.joined(
            null._replace(inputs=share * null.inputs, outputs=share * null.outputs)
        )

    def _penalty(self, readings: Readings) -> float:
        whole = energy(readings.inputs) + energy(self.null.inputs)
        return min(self.smoothness * whole, DOMINANT * self._unit(readings))

    def _roughness(self, g: Spline, readings: Readings) -> float:
        return self._penalty(readings) * energy(np.diff(g.weights, 2))
