"""A bank's values all over a range of eigenvalues, on even and on logarithmic scales."""

from collections.abc import Sequence

import numpy as np

from .._backend import Array, Floats
from .._operators.bounds import Enclosure
from .sampling import Response, knots_of, require_finite, sample
from .series import sample_points

CLOSER = 20_000  # a closer look is as close as for a polynomial of this degree
DEEPEST = 1e-280  # of the range's width: nothing nearer to its low end is looked at
LOGARITHMIC_POINTS = 4000


class Survey:
    """Its `points` are μ = λ − `base`, from `low` to `high`. `values` has a row for each band."""

    def __init__(
        self, bank: Sequence[Response], span: Enclosure, base: float, closely: bool = False
    ) -> None:
        self._bank = bank
        self.span = span
        self.base = base
        self.low, self.high = span.low - base, span.high - base

        # A first pass over all the decades finds the one in which the bands begin to move.
        least = max(self.low, DEEPEST * self.high, 1e-300)
        deep = np.geomspace(least, max(least, self.high), LOGARITHMIC_POINTS)
        values = self.at(np.append(self.low, deep))
        with np.errstate(all="ignore"):
            sizes = np.nan_to_num(np.abs(values), posinf=0).max(axis=1, keepdims=True)
            has_moved = (~(np.abs(values[:, 1:] - values[:, :1]) <= 1e-14 * sizes)).any(axis=0)
        first = deep[max(0, has_moved.argmax() - 1)]
        logarithmic = np.geomspace(first, deep[-1], LOGARITHMIC_POINTS) + base

        # Look harder before believing that a band is flat.
        seems_flat = (values == values[:, :1]).all(axis=1).any()
        degree = CLOSER if closely or seems_flat else 0
        knots = [*map(knots_of, bank)]
        even = sample_points((span.low, span.high), degree)
        self.eigenvalues = np.unique(
            np.concatenate([logarithmic, even, *knots, span]).clip(span.low, span.high)
        )
        self.points: Floats = self.eigenvalues - base
        self.values = np.stack([sample(g, self.eigenvalues) for g in bank])

        is_inside = (self.eigenvalues >= span.inner_low) & (self.eigenvalues <= span.inner_high)
        inside = self.values[:, is_inside]
        require_finite(bank, inside, self.eigenvalues[is_inside])
        self.scales: Floats = np.abs(inside).max(axis=1)  # max|g| where the spectrum surely reaches
        self.peaks: Floats = np.abs(self.values).max(axis=1)

    def at(self, mu: Floats) -> Array:
        """The bands at other points, of any shape."""
        lam = (mu.ravel() + self.base).clip(self.span.low, self.span.high)
        return np.stack([sample(g, lam, check=False).reshape(mu.shape) for g in self._bank])

    def moving(self, allowed: Array) -> tuple[int, int] | None:
        """The range of points over which the bands change, or None if they are constant.

        Before the first, all keep their values at the bottom. From the last, those at the top.
        """
        with np.errstate(invalid="ignore"):
            left_bottom = ~(abs(self.values - self.values[:, :1]) <= allowed).all(axis=0)
            left_top = ~(abs(self.values - self.values[:, -1:]) <= allowed).all(axis=0)
        if not (left_bottom.any() and left_top.any()):
            return None
        last = len(left_top) - int(left_top[::-1].argmax())
        return int(left_bottom.argmax()), min(last, len(left_top) - 1)
