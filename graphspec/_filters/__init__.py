"""Responses prepared for an operator.

A call in apply.py states a `FilterJob` (job.py). The cheapest of the methods in methods.py builds a
`Form` for it (form.py), and a `Filter` (contract.py) gives every form the same interface.
"""

from .apply import apply_filter, prepare_filter
from .contract import Filter
from .kinds import ChebyshevFilter, EigenFilter, RationalFilter
from .solving import solve

__all__ = [
    "ChebyshevFilter", "EigenFilter", "Filter", "RationalFilter", "apply_filter", "prepare_filter",
    "solve",
]  # fmt: skip
