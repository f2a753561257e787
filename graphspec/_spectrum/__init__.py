"""Eigenvalues and eigenvectors."""

from .basis import Eigenbasis
from .solve import eigenbasis

__all__ = ["Eigenbasis", "eigenbasis"]
