"""Symmetric sparse matrices that know their device and where their spectrum lies."""

from .build import laplacian, operator, propagator
from .core import Operator, lambda_max
from .hermitian import magnetic_laplacian
from .meshes import mesh_laplacian

__all__ = [
    "Operator",
    "lambda_max",
    "laplacian",
    "magnetic_laplacian",
    "mesh_laplacian",
    "operator",
    "propagator",
]
