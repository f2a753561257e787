"""Jobs that are done with filters and solvers."""

from .interpolation import interpolate
from .spline_fitting import fit_spline

__all__ = ["fit_spline", "interpolate"]
