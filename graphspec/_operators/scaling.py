"""Operators of the form S⁻¹ M S, with M symmetric and S diagonal: the random-walk Laplacian."""

from typing import Any, NamedTuple

from .._backend import Array


class Scaling(NamedTuple):
    factors: Array  # S / size, in [smallest, 1]
    smallest: float  # errors in M's results grow by up to its reciprocal
    size: float

    def inverse(self) -> "Scaling":
        return Scaling(self.smallest / self.factors, self.smallest, 1 / (self.size * self.smallest))


def scale_in(scaling: Scaling | None, columns: Array, dtype: Any) -> Array:
    """S x, for arrays of shape (..., nodes, columns)."""
    return columns * scaling.factors[:, None].astype(dtype) if scaling else columns


def scale_out(scaling: Scaling | None, columns: Array) -> Array:
    """S⁻¹ y, in place."""
    if scaling:
        columns /= scaling.factors[:, None]
    return columns
