"""Symmetric sparse matrices that know their device and where their spectrum lies."""

from .build import laplacian, operator, propagator
from .core import Operator, lambda_max

__all__ = ["Operator", "lambda_max", "laplacian", "operator", "propagator"]
