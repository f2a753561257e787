"""Spectral filtering on graphs: right by default, and fast."""

from . import responses
from ._backend import get_num_threads, set_num_threads
from ._errors import ConvergenceError
from ._filters import ChebyshevFilter, apply_filter
from ._operators import Operator, lambda_max, laplacian, operator, propagator

__all__ = [
    "ChebyshevFilter",
    "ConvergenceError",
    "Operator",
    "apply_filter",
    "get_num_threads",
    "lambda_max",
    "laplacian",
    "operator",
    "propagator",
    "responses",
    "set_num_threads",
]
