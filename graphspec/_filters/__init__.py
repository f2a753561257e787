"""Responses prepared for an operator."""

from .apply import apply_filter, prepare_filter, solve
from .chebyshev import ChebyshevFilter
from .eigen import EigenFilter
from .rational import RationalFilter

__all__ = [
    "ChebyshevFilter", "EigenFilter", "RationalFilter", "apply_filter", "prepare_filter", "solve",
]  # fmt: skip
