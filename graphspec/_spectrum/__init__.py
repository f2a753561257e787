"""Eigenvalues and eigenvectors, and counts of them."""

from .basis import Eigenbasis
from .density import Count, Density, count_eigenvalues, spectral_density
from .finding import eigenbasis

__all__ = ["Count", "Density", "Eigenbasis", "count_eigenvalues", "eigenbasis", "spectral_density"]
