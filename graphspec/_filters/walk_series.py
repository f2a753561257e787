"""Series in the powers of a random walk, for graphs on which Chebyshev's polynomials blow up.

Along a long chain of ever weaker edges the walk goes one way only, and acts as if its spectrum
filled the unit disc. Its powers still average, so none has a norm above √n.
"""

import math
import warnings

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.fft import fft

from .._backend import Array, terms_in_a_row
from .._operators.core import Operator
from .._solvers.differences import EPS
from .fitting import Fit, side_by_side
from .sampling import Response, sample
from .series import Samples

FEWEST_POINTS = 1 << 12


def fit_powers(
    bank: list[Response], L: Operator, symmetric: Fit, tol: float, max_degree: int
) -> Fit | None:
    """For responses that take complex eigenvalues and are moderate on the disc, such as `heat`."""
    norm, rows, errors = math.sqrt(L.shape[0]), [], []
    for g, scale in zip(bank, symmetric.scales) if L.facts.averages else ():
        allowed = tol * scale / norm
        if (row := _series(g, allowed / 4, max_degree)) is None:
            break
        # The null space is passed exactly, which at most doubles the error.
        row[0] += sample(g, np.zeros(1), check=False)[0] - polyval(-1, row)
        rounding = (terms_in_a_row(L.matrix) + 4) * (np.abs(row) @ np.arange(1, len(row) + 1))
        errors.append(allowed / 2 + EPS * rounding)
        # A formula with `abs` or a comparison may mean something else off the real line.
        real = Samples(g, symmetric.interval)
        checked = np.append(np.arange(0, len(real.points), 16), np.abs(real.values).argmax())
        differences = polyval(real.points[checked] - 1, row) - real.values[checked]
        if not max(errors[-1], np.abs(differences).max()) <= allowed:
            break
        rows.append(row if np.iscomplexobj(symmetric.coefficients) else row.real)
    L.comm.agree("the response", lambda: len(rows))
    if len(rows) < len(bank):
        return None
    powers = side_by_side(rows)
    degree = powers.shape[1] - 1
    series = [Samples(g, symmetric.interval, degree).truncated(degree).coefficients for g in bank]
    return symmetric._replace(
        coefficients=side_by_side(series), errors=norm * np.array(errors), powers=powers
    )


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
