"""Series in the powers of a random walk, for graphs on which Chebyshev's polynomials blow up.

Along a long chain of ever weaker edges the walk goes one way only, and acts as if its spectrum
filled the unit disc. Its powers still average, so none has a norm above √n.
"""

import math
import warnings

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.fft import fft

from ..._backend import Array, terms_in_a_row
from ..._solvers.differences import EPS
from ..sampling import Response, sample
from ..series import Samples
from .fitting import Fit, Target, side_by_side

FEWEST_POINTS = 1 << 12


def fit_powers(target: Target, symmetric: Fit) -> Fit | None:
    """For responses that take complex eigenvalues and are moderate on the disc, such as `heat`."""
    L, bank = target.L, target.bank
    if not L.facts.averages:
        return None
    found = [_fit_band(g, target, symmetric, scale) for g, scale in zip(bank, symmetric.scales)]
    if not L.comm.agree("the response", lambda: all(found)):
        return None
    rows, errors = zip(*filter(None, found))
    powers = side_by_side(list(rows))
    degree = powers.shape[1] - 1
    # These are only what the filter shows as its coefficients.
    series = [Samples(g, symmetric.interval, degree).truncated(degree).coefficients for g in bank]
    relative = np.array(errors) / np.where(symmetric.scales > 0, symmetric.scales, 1)
    return symmetric._replace(coefficients=side_by_side(series), own_errors=relative, powers=powers)


def _fit_band(
    g: Response, target: Target, symmetric: Fit, scale: float
) -> tuple[Array, float] | None:
    """The coefficients of (L − I)ᵏ, and their error in the user's coordinates."""
    L = target.L
    power_norm = math.sqrt(L.shape[0])
    allowed = target.tol * scale / power_norm
    row = _series(g, allowed / 4, target.max_degree)
    if row is None:
        return None
    # The null space is passed exactly, which at most doubles the error.
    row[0] += sample(g, np.zeros(1), check=False)[0] - polyval(-1, row)
    rounding = (terms_in_a_row(L.matrix) + 4) * (np.abs(row) @ np.arange(1, len(row) + 1))
    error = allowed / 2 + EPS * rounding
    # A formula with `abs` or a comparison may mean something else off the real line.
    real = Samples(g, symmetric.interval)
    checked = np.append(np.arange(0, len(real.points), 16), np.abs(real.values).argmax())
    differences = polyval(real.points[checked] - 1, row) - real.values[checked]
    if not max(error, np.abs(differences).max()) <= allowed:
        return None
    return row if np.iscomplexobj(symmetric.coefficients) else row.real, power_norm * error


def _series(response: Response, allowed: float, max_degree: int) -> Array:
    """Taylor's coefficients about 1, from samples on the circle |λ − 1| = 1; or None."""
    size = FEWEST_POINTS
    while size <= max(FEWEST_POINTS, 8 * max_degree):
        circle = 1 + np.exp(2j * np.pi * np.arange(size) / size)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                coefficients = fft(np.broadcast_to(response(circle), size), norm="forward")
            except Exception:  # nobody promised that it takes complex numbers
                return None
            # What is not analytic shows as negative frequencies, at the far end.
            dropped = np.cumsum(np.abs(coefficients[::-1]))[::-1]
        if dropped[size // 4] <= allowed:
            length = max(1, int(np.argmax(dropped <= allowed)))
            return coefficients[:length] if length <= max_degree + 1 else None
        size *= 2
    return None
