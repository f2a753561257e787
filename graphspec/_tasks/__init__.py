"""Jobs that are done with filters and solvers."""

from .interpolation import interpolate
from .probing import Estimate, diagonal, trace
from .resistance import effective_resistance
from .spline_fitting import fit_spline

__all__ = ["Estimate", "diagonal", "effective_resistance", "fit_spline", "interpolate", "trace"]
