"""The trace and the diagonal of g(L), from its products with random signs."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, from_gpu
from .._errors import positive
from .._filters import EigenFilter, prepare_filter
from .._filters.choosing import Filter
from .._filters.exact import FINEST_EXACT
from .._filters.sampling import Responses, as_bank, sample
from .._filters.series import unit_grid
from .._operators.coordinates import PLAIN
from .._operators.core import Operator, on_its_device, require_local
from .._operators.linear_map import LinearMap
from .._progress import Progress
from .._solvers.null_space import NullSpace
from .._types import DeviceArray, Rng

FIRST_PROBES, RANK, NUMBERS_AT_ONCE = 48, 32, 1 << 23
TRACE_MARGIN, DIAGONAL_MARGIN = 4.0, 1.25  # standard errors that fit within `tol`


class Estimate(NamedTuple):
    """A result from random probes. A bank's has a leading axis for its bands.

    Attributes
    ----------
    estimate : float or ndarray
        The result.
    standard_error : float or ndarray
        Of each number in it. The true value is within two of these about 19 times in 20.

    Examples
    --------
    >>> import graphspec as gs
    >>> value, error = gs.trace(gs.responses.heat(1), gs.laplacian(gs.graphs.ring(10)))
    >>> round(value, 3)
    3.085
    """

    estimate: DeviceArray
    standard_error: DeviceArray


def trace(response: Responses, L: Operator, *, tol: float = 0.01, rng: Rng = 0) -> Estimate:
    """The sum of g(λ) over all the eigenvalues, such as a heat trace or a log-determinant.

    A Laplacian's null space is counted exactly, and so are the directions in which g(L) is largest.
    Random probes estimate the rest. The sum is exact if that takes no more work.

    The response must be finite at every eigenvalue. For a Laplacian's log-determinant without its
    zeros, use ``lambda lam: np.log(np.where(lam > 0, lam, 1))``.

    Parameters
    ----------
    response : callable or list of callables
        g(λ). A list gives a trace for each, from the same probes.
    L : Operator, shape (n, n)
        The operator whose eigenvalues the response takes.
    tol : float
        Probes are added until four standard errors are within this share of the estimate.
    rng : Generator or int, optional
        The source of the probes. The default repeats exactly.

    Returns
    -------
    Estimate
        The sum and its standard error.

    References
    ----------
    Meyer, Musco, Musco and Woodruff (2021). Hutch++: optimal stochastic trace estimation. SOSA.

    Examples
    --------
    >>> import graphspec as gs
    >>> round(gs.trace(lambda lam: lam, gs.laplacian(gs.graphs.ring(10))).estimate, 6)
    20.0
    """
    return _estimate(L, response, tol, rng, is_trace=True)


def diagonal(response: Responses, L: Operator, *, tol: float = 0.05, rng: Rng = 0) -> Estimate:
    """The diagonal of g(L): a heat kernel signature, a centrality or a field's variances.

    With a mass M it is the diagonal of g(M⁻¹S). Divide by ``L.mass`` for that of the kernel.

    Parameters
    ----------
    response : callable or list of callables
        g(λ). A list gives a diagonal for each. A response that is never negative needs at most
        about 3 / tol² probes, and any other may need far more.
    L : Operator, shape (n, n)
        The operator whose eigenvalues the response takes.
    tol : float
        The error allowed in the diagonal's norm. The result is exact if that takes no more work.
    rng : Generator or int, optional
        The source of the probes. The default repeats exactly.

    Returns
    -------
    Estimate
        Of arrays of shape (n,) or (bands, n), on the host.

    References
    ----------
    Bekas, Kokiopoulou and Saad (2007). An estimator for the diagonal of a matrix. Applied Numerical
    Mathematics 57, 1214–1229.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.diagonal(lambda lam: lam, gs.laplacian(gs.graphs.path(3))).estimate.round(6)
    array([1., 2., 1.])
    """
    return _estimate(L, response, tol, rng, is_trace=False)


@on_its_device
def _estimate(L: Operator, response: Responses, tol: float, rng: Rng, is_trace: bool) -> Estimate:
    (bank, is_bank), width = as_bank(response), require_local(L).coordinates.width
    goal = positive("tol", tol, 1) / (TRACE_MARGIN if is_trace else DIAGONAL_MARGIN)
    with Progress("probing") as bar:
        found = _Prober(L.seen_through(PLAIN), bank, goal, is_trace, rng, bar).run()
    parts = (part[:, 0] / width if is_trace else part[:, ::width] for part in found)
    return Estimate(
        *(part if is_bank else part[0].item() if is_trace else part[0] for part in parts)
    )


class _Prober:
    """Results have shape (bands, n), or (bands, 1) for a trace."""

    def __init__(
        self, L: Operator, bank: list[Any], goal: float, is_trace: bool, rng: Rng, bar: Progress
    ) -> None:
        self._L, self._bank, self._goal, self._is_trace, self._bar = L, bank, goal, is_trace, bar
        self._n, self._xp, self._rng = L.matrix.n, L.backend.xp, np.random.default_rng(rng)
        # A filter's error has the same sign at many eigenvalues, so it adds up over the nodes.
        self._tol = float(np.clip(goal / 30 / self._n, 1e-11, 1e-6))
        self._is_small = self._n <= 4 * (2 * RANK + FIRST_PROBES)
        self._H = self._prepared()
        self._peaks = self._band_peaks()
        self._null = NullSpace(L.matrix, L.facts.whole_null)
        self._width = int(np.clip(NUMBERS_AT_ONCE // (self._n * len(bank)), 4, 64))

    def _prepared(self) -> Filter:
        if self._is_small:
            with suppress(ValueError):
                return prepare_filter(self._bank, self._L, tol=FINEST_EXACT, method="exact")
        return prepare_filter(self._bank, self._L, tol=self._tol)

    def run(self) -> Estimate:
        with np.errstate(over="ignore"):
            estimate, errors = self._found()
        # The filter's error is a share of max|g| in every entry, however small that entry is.
        entries = self._n if self._is_trace else 1
        errors = np.hypot(errors, self._H.error_bound * self._peaks * entries)
        if not (np.isfinite(estimate).all() and np.isfinite(errors).all()):
            raise ValueError("the result would overflow float64; scale the response down")
        return Estimate(estimate, errors)

    def _band_peaks(self) -> Array:
        """max|g|, in a row for each band."""
        if isinstance(self._H, EigenFilter):
            values = self._H.multipliers
        else:
            _, low, high, _ = self._L.enclosure()
            shares = np.append(unit_grid(1024), np.geomspace(1e-20, 1, 200))
            values = self._H._values(low + (high - low) * shares)
        return np.abs(values).max(axis=1, keepdims=True, initial=0)

    def _found(self) -> Estimate:
        if self._is_small:
            return self._exact()
        basis = self._largest_directions()
        found, needed = self._probe(
            self._H, basis, False, 3 / self._goal**2 if self._root else math.inf
        )
        if not found and self._root and 2 / self._goal**2 < min(needed, self._n):
            found = self._probe(self._root, basis, True, math.inf)[0]
        return found or self._exact()

    @functools.cached_property
    def _root(self) -> LinearMap | None:
        """√g(L). Its rows' squares sum to the diagonal, and nothing cancels in estimating those."""
        if not self._is_trace and self._H.dtype.kind == "f":
            with suppress(ValueError):
                roots = [
                    lambda lam, g=g: np.sqrt(sample(g, np.atleast_1d(lam), False))
                    for g in self._bank
                ]
                return prepare_filter(roots, self._L, tol=1e3 * self._tol, max_degree=10_000)
        return None

    def _reduced(self, values: Array) -> Array:
        return from_gpu(values.sum(axis=1, keepdims=True) if self._is_trace else values)

    def _exact(self) -> Estimate:
        entries = np.zeros((len(self._bank), self._n), self._H.dtype)
        for start in range(0, self._n, self._width):
            nodes = np.arange(start, min(self._n, start + self._width))
            image = self._H @ np.eye(self._n, len(nodes), -start)
            entries[:, nodes] = image[:, nodes, nodes - start]
            self._bar.show(start / self._n)
        return Estimate(total := self._reduced(entries), np.zeros(total.shape))

    def _signs(self, columns: int, basis: Array = None) -> tuple[Array, Array]:
        """Random signs, and their part outside the null space and the basis."""
        signs = 2.0 * (self._rng.random((self._n, columns), np.float32) < 0.5) - 1
        rest = self._xp.asarray(self._null.split(signs)[1])
        return self._xp.asarray(signs), rest if basis is None else rest - basis @ (basis.T @ rest)

    def _chunks(self, block: Array) -> Iterator[Array]:
        return (block[:, k : k + self._width] for k in range(0, block.shape[1], self._width))

    def _largest_directions(self) -> Array:
        """Orthonormal, and outside the null space. Any would do, but these take most variance."""
        parts = []
        for part in self._chunks(self._signs(RANK)[1]):
            columns = np.arange(part.shape[1])
            bands = self._rng.integers(len(self._bank), size=len(columns))
            parts.append(from_gpu(self._H @ part).real[bands, :, columns].T)
        sketch = np.hstack(parts)
        vectors, sizes, _ = np.linalg.svd(self._null.split(sketch)[1], full_matrices=False)
        # Where g(L) is nearly diagonal, projecting would only spoil what signs do well.
        kept = vectors[:, sizes > 1e-6 * sizes[0]] if sizes[-1] < 0.7 * sizes[0] else vectors[:, :0]
        return self._xp.asarray(self._null.split(kept)[1])

    def _probe(
        self, H: LinearMap, basis: Array, is_root: bool, most: float
    ) -> tuple[Estimate | None, float]:
        """None once it foresees more probes than `most`, or than the exact result takes."""

        def terms(left: Array, right: Array) -> Array:
            image = H @ right
            return self._reduced(image * (image if is_root else left))

        at_zero = (
            np.stack([sample(g, np.zeros(1), False) for g in self._bank])
            if self._null.size
            else 0.0
        )
        known = self._reduced(
            at_zero * self._null.diagonal()[None] + np.zeros((len(self._bank), 1))
        )
        known = known + sum(terms(part, part).sum(axis=2) for part in self._chunks(basis))
        # Sums are in units of each band's size, so that squares neither overflow nor vanish.
        units = np.where(self._peaks > 0, self._peaks, 1.0)
        count, needed, first, total, squares = 0, float(FIRST_PROBES), None, 0.0, 0.0
        while count < needed:
            signs, rest = self._signs(self._width, basis)
            values = terms(rest if self._is_trace else signs, rest) / units[..., None]
            first = (
                values[..., :1] if first is None else first
            )  # so that the variance does not cancel
            total = total + (values - first).sum(axis=2)
            squares, count = squares + (abs(values - first) ** 2).sum(axis=2), count + self._width
            estimate = known / units + first[..., 0] + total / count
            errors = np.sqrt(np.maximum(squares - abs(total) ** 2 / count, 0) / (count - 1) / count)
            if count >= FIRST_PROBES:
                spread, size = (np.linalg.norm(part, axis=1) for part in (errors, estimate))
                needed = count * float((spread / np.maximum(self._goal * size, 1e-100)).max()) ** 2
                if needed > max(count, min(most, 0.8 * self._n)):
                    return None, needed
            self._bar.show(count / max(needed, 1))
        errors = np.hypot(errors, self._goal / 30 * abs(estimate))
        return Estimate(units * estimate, units * errors), needed
