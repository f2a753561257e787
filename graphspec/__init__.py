"""Spectral filtering on graphs: right by default, and fast."""

from . import datasets, graphs, nn, responses
from ._backend import get_num_threads, set_num_threads
from ._errors import ConvergenceError
from ._filters import (
    ChebyshevFilter,
    Count,
    Density,
    EigenFilter,
    apply_filter,
    count_eigenvalues,
    fit_spline,
    interpolate,
    spectral_density,
)
from ._operators import Operator, lambda_max, laplacian, operator, propagator
from ._spectrum import Eigenbasis, eigenbasis

__all__ = [
    "ChebyshevFilter",
    "ConvergenceError",
    "Count",
    "Density",
    "EigenFilter",
    "Eigenbasis",
    "Operator",
    "apply_filter",
    "count_eigenvalues",
    "datasets",
    "eigenbasis",
    "fit_spline",
    "get_num_threads",
    "graphs",
    "interpolate",
    "lambda_max",
    "laplacian",
    "nn",
    "operator",
    "propagator",
    "responses",
    "set_num_threads",
    "spectral_density",
]
