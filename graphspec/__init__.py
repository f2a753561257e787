"""Spectral filtering on graphs: right by default, and fast."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import datasets, graphs, io, nn, plot, responses, testing
    from ._backend import get_num_threads, release_memory, set_num_threads
    from ._errors import ConvergenceError
    from ._filters import (
        ChebyshevFilter,
        EigenFilter,
        Filter,
        RationalFilter,
        apply_filter,
        prepare_filter,
        solve,
    )
    from ._operators import (
        Operator,
        lambda_max,
        laplacian,
        magnetic_laplacian,
        mesh_laplacian,
        operator,
        propagator,
    )
    from ._planning import Plan
    from ._saving import load, save
    from ._spectrum import (
        Count,
        Density,
        Eigenbasis,
        count_eigenvalues,
        eigenbasis,
        spectral_density,
    )
    from ._tasks import (
        Estimate,
        diagonal,
        effective_resistance,
        fit_spline,
        interpolate,
        logdet,
        pagerank,
        trace,
    )

__version__ = "0.3.0"

__all__ = [
    "ChebyshevFilter",
    "ConvergenceError",
    "Count",
    "Density",
    "EigenFilter",
    "Eigenbasis",
    "Estimate",
    "Filter",
    "Operator",
    "Plan",
    "RationalFilter",
    "apply_filter",
    "count_eigenvalues",
    "datasets",
    "diagonal",
    "effective_resistance",
    "eigenbasis",
    "fit_spline",
    "get_num_threads",
    "graphs",
    "interpolate",
    "io",
    "lambda_max",
    "laplacian",
    "load",
    "logdet",
    "magnetic_laplacian",
    "mesh_laplacian",
    "nn",
    "operator",
    "pagerank",
    "plot",
    "prepare_filter",
    "propagator",
    "release_memory",
    "responses",
    "save",
    "set_num_threads",
    "solve",
    "spectral_density",
    "testing",
    "trace",
]


# Names load on first use, so that the command line can answer without importing SciPy.
_PACKAGES = (
    "_errors", "_planning", "_backend", "_operators", "_spectrum", "_filters", "_tasks",
    "_saving",
)  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in ("datasets", "graphs", "io", "nn", "plot", "responses", "testing"):
            return importlib.import_module(f".{name}", __name__)
        for package in _PACKAGES if name in __all__ else ():
            if value := getattr(importlib.import_module(f".{package}", __name__), name, None):
                globals()[name] = value
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
