"""Jobs that are done with filters and solvers."""

from .interpolation import interpolate
from .random_walks import pagerank
from .resistance import effective_resistance
from .splines.fit import fit_spline
from .sums.estimates import Estimate, diagonal, logdet, trace

__all__ = [
    "Estimate",
    "diagonal",
    "effective_resistance",
    "fit_spline",
    "interpolate",
    "logdet",
    "pagerank",
    "trace",
]
