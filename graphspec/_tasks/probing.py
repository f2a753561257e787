"""The trace and the diagonal of g(L), from its products with random signs."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, from_gpu
from .._backend.costs import Costs
from .._errors import positive
from .._filters import Filter, prepare_filter
from .._filters.basis.sensitivity import FINEST_TOL
from .._filters.methods import prepare
from .._filters.sampling import Responses, as_bank, sample
from .._filters.series import unit_grid
from .._operators.coordinates import PLAIN
from .._operators.core import Operator, on_its_device, require_local
from .._progress import Progress
from .._solvers.null_space import NullSpace
from .._types import DeviceArray, Rng
from .dense_sums import by_eigenpairs
from .plain_probes import by_plain_probes, random_signs

FIRST_PROBES = 48  # enough to trust their own variance
RANK = 32  # of the directions that are taken exactly
LEAST_COLUMNS = 2 * RANK + FIRST_PROBES
NUMBERS_AT_ONCE = 1 << 23
FILTER_SHARE = 1 / 30  # of the error allowed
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

    Random probes estimate it. If a few are not enough, a Laplacian's null space is counted exactly,
    and so are the directions in which g(L) is largest. The sum is exact if that takes no more work.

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
    bank, is_bank = as_bank(response)
    width = require_local(L).coordinates.width  # a complex operator's real matrix has each twice
    goal = positive("tol", tol, 1) / (TRACE_MARGIN if is_trace else DIAGONAL_MARGIN)
    L = L.seen_through(PLAIN)
    found = by_eigenpairs(L, bank, is_trace, LEAST_COLUMNS) or _probed(L, bank, goal, is_trace, rng)
    if not all(np.isfinite(part).all() for part in found):
        raise ValueError("the result would overflow float64; scale the response down")
    if is_trace:
        traces = (part[:, 0] / width for part in found)
        return Estimate(*(part if is_bank else part[0].item() for part in traces))
    return Estimate(*(part[:, ::width] if is_bank else part[0, ::width] for part in found))


def _probed(
    L: Operator, bank: list[Any], goal: float, is_trace: bool, seed: Rng
) -> tuple[Array, Array]:
    """Taking the largest directions exactly costs `LEAST_COLUMNS` itself, with a finer filter."""
    rng, most = np.random.default_rng(seed), min(2 * LEAST_COLUMNS, L.matrix.n // 4)
    if found := by_plain_probes(L, bank, goal, is_trace, rng, most):
        return found
    with Progress("probing") as bar:
        return _Prober(L, bank, goal, is_trace, rng, bar).run()


class _Prober:
    """For random signs z, the mean of z ∘ g(L) z is the diagonal, and its sum is the trace.

    Results have shape (bands, n), or (bands, 1) for a trace. `goal` is for their standard error.
    """

    def __init__(
        self, L: Operator, bank: list[Any], goal: float, is_trace: bool, rng: Rng, bar: Progress
    ) -> None:
        self._L = L
        self._bank = bank
        self._goal = goal
        self._is_trace = is_trace
        self._bar = bar
        self._n = L.matrix.n
        self._xp = L.backend.xp
        self._rng = np.random.default_rng(rng)
        # A filter's error has the same sign at many eigenvalues, so it adds up over the nodes.
        self._tol = float(np.clip(FILTER_SHARE * goal / self._n, 1e-11, 1e-6))
        self._is_small = self._n <= 4 * LEAST_COLUMNS
        self._H = self._prepared()
        self._peaks = np.abs(self._band_values()).max(axis=1, keepdims=True, initial=0)
        self._null = NullSpace(L.matrix, L.facts.whole_null)
        self._width = int(np.clip(NUMBERS_AT_ONCE // (self._n * len(bank)), 4, 64))

    def _prepared(self) -> Filter:
        if self._is_small:
            with suppress(ValueError):
                return prepare_filter(self._bank, self._L, tol=FINEST_TOL, method="exact")
        form, plan = prepare(self._bank, self._L, self._tol, columns=LEAST_COLUMNS)
        return Filter(form, plan, True, self._L)

    def _band_values(self) -> Array:
        """A row for each band, all over the spectrum."""
        form = self._H._form
        if form.multipliers is not None:
            return form.table
        _, low, high, _ = self._L.enclosure()
        shares = np.append(unit_grid(1024), np.geomspace(1e-20, 1, 200))
        return form.values(np.append(low + (high - low) * shares, form.eigenvalues))

    def run(self) -> Estimate:
        with np.errstate(over="ignore"):
            estimate, errors = self._found()
        # The filter's error is a share of max|g| in every entry, however small that entry is.
        entries = self._n if self._is_trace else 1
        errors = np.hypot(errors, self._H.error_bound * self._peaks * entries)
        return Estimate(estimate, errors)

    def _found(self) -> Estimate:
        """By plain probes if they are few, or else by the root's, or else exactly."""
        if self._is_small:
            return self._exact()
        basis = self._largest_directions()
        by_root = 2 / self._goal**2  # probes that the root needs at most
        root = self._root(by_root)
        found, needed = self._probe(self._H, basis, False, 1.5 * by_root if root else math.inf)
        if not found and root and by_root < needed:
            found = self._probe(root, basis, True, math.inf)[0]
        return found or self._exact()

    def _root(self, probes: float) -> Filter | None:
        """√g(L). Its rows' squares sum to the diagonal, and nothing cancels in estimating those.

        It is None if g is not positive, or if the exact result would be quicker.
        """
        H = self._H
        if self._is_trace or H.dtype.kind != "f" or probes >= self._n:
            return None
        if (self._band_values() < -2 * self._tol * self._peaks).any():
            return None
        products = H.degree * Costs.of(self._L.matrix, self._n).product(H.degree)
        exactly = max(products, H.plan.seconds * self._n / LEAST_COLUMNS)
        roots = [functools.partial(_square_root, g) for g in self._bank]
        with suppress(ValueError):
            tol, columns = 1e3 * self._tol, math.ceil(probes)
            form, plan = prepare(roots, self._L, tol, columns=columns, budget=exactly)
            return Filter(form, plan, True, self._L)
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
        total = self._reduced(entries)
        return Estimate(total, np.zeros(total.shape))

    def _signs(self, columns: int, basis: Array = None) -> tuple[Array, Array]:
        """Random signs, and their part outside the null space and the basis."""
        signs = random_signs(self._rng, self._n, columns)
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
        self, H: Filter, basis: Array, is_root: bool, most: float
    ) -> tuple[Estimate | None, float]:
        """The estimate, and the probes that it needs.

        It is None once it foresees more probes than `most`, or than the exact result takes.
        """

        def terms(left: Array, right: Array) -> Array:
            image = H @ right
            return self._reduced(image * (image if is_root else left))

        known = self._on_null_space()
        known = known + sum(terms(part, part).sum(axis=2) for part in self._chunks(basis))
        # Sums are in units of each band's size, so that squares neither overflow nor vanish.
        units = np.where(self._peaks > 0, self._peaks, 1.0)
        mean, needed = _Mean(), float(FIRST_PROBES)
        while mean.count < needed:
            signs, rest = self._signs(self._width, basis)
            mean.add(terms(rest if self._is_trace else signs, rest) / units[..., None])
            estimate, errors = known / units + mean.value(), mean.standard_error()
            if mean.count >= FIRST_PROBES:
                allowed = np.maximum(self._goal * np.linalg.norm(estimate, axis=1), 1e-100)
                needed = mean.count * float((np.linalg.norm(errors, axis=1) / allowed).max()) ** 2
                if needed > max(mean.count, min(most, 0.8 * self._n)):
                    return None, needed
            self._bar.show(mean.count / max(needed, 1))
        errors = np.hypot(errors, FILTER_SHARE * self._goal * abs(estimate))
        return Estimate(units * estimate, units * errors), needed

    def _on_null_space(self) -> Array:
        at_zero = np.zeros((len(self._bank), 1))
        if self._null.size:
            at_zero = np.stack([sample(g, np.zeros(1), False) for g in self._bank])
        return self._reduced(at_zero * self._null.diagonal())


def _square_root(g: Any, lam: Array) -> Array:
    return np.sqrt(sample(g, np.atleast_1d(lam), False))


class _Mean:
    """Of samples along a last axis. Sums are taken about the first, so that nothing cancels."""

    def __init__(self) -> None:
        self.count = 0
        self._first: Array = None
        self._total: Array = 0.0
        self._squares: Array = 0.0

    def add(self, samples: Array) -> None:
        if self._first is None:
            self._first = samples[..., 0].copy()
        deviations = samples - self._first[..., None]
        self._total = self._total + deviations.sum(axis=-1)
        self._squares = self._squares + (abs(deviations) ** 2).sum(axis=-1)
        self.count += samples.shape[-1]

    def value(self) -> Array:
        return self._first + self._total / self.count

    def standard_error(self) -> Array:
        scatter = np.maximum(self._squares - abs(self._total) ** 2 / self.count, 0)
        return np.sqrt(scatter / (self.count - 1) / self.count)
