"""Responses prepared for an operator."""

from .apply import apply_filter
from .chebyshev import ChebyshevFilter
from .density import Count, Density, count_eigenvalues, spectral_density
from .eigen import EigenFilter
from .interpolation import interpolate
from .splines import fit_spline

__all__ = [
    "ChebyshevFilter",
    "Count",
    "Density",
    "EigenFilter",
    "apply_filter",
    "count_eigenvalues",
    "fit_spline",
    "interpolate",
    "spectral_density",
]
