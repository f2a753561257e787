"""Responses prepared for an operator."""

from .apply import apply_filter
from .chebyshev import ChebyshevFilter

__all__ = ["ChebyshevFilter", "apply_filter"]
