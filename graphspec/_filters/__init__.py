"""Responses prepared for an operator."""

from .apply import apply_filter
from .chebyshev import ChebyshevFilter
from .eigen import EigenFilter

__all__ = ["ChebyshevFilter", "EigenFilter", "apply_filter"]
