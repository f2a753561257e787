"""A method for sums: the products of g(L) with random signs, which are called *probes*.

A few plain ones come first (plain_probes.py). If those foresee many more, the null space and the
directions in which g(L) is largest are taken exactly, and the probes see only the rest.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ..._backend import Array, Floats, from_gpu, largest_magnitude
from ..._backend.engine import InCallersOrder
from ..._filters import Filter
from ..._filters.methods import prepare
from ..._filters.sampling import sample
from ..._filters.series import unit_grid
from ..._planning import Stages, Unsuited, as_part
from ..._progress import Progress
from ..._solvers.null_space import NullSpace, Projector
from ...responses import Power
from .job import PROBES_AT_ONCE, SumJob, Sums
from .plain_probes import by_plain_probes, column_seconds, filter_for, random_signs

NAME = "probing"
FIRST_PROBES = 48  # enough to trust their own variance
RANK = 32  # of the directions that are taken exactly
LEAST_COLUMNS = 2 * RANK + FIRST_PROBES
FEW_NODES = 4 * LEAST_COLUMNS
MOST_PROBES = 0.8  # for each node: with more, impulses are better
TOO_MANY = "it needs about as many probes as there are nodes"
NUMBERS_AT_ONCE = 1 << 23
FILTER_SHARE = 1 / 30  # of the error allowed
PRODUCTS, PASSES = 30, 60  # the least that probing takes, on all its columns
PATIENCE = 1.0  # seconds: variances are never probed if another method takes less


def estimate(job: SumJob) -> float:
    is_small = job.L.matrix.n <= FEW_NODES  # so that plain probes are seldom enough
    costs = job.costs(LEAST_COLUMNS if is_small else PROBES_AT_ONCE)
    return job.worth * (_delay(job) + PRODUCTS * costs.product(PRODUCTS) + costs.passes(PASSES))


def build(job: SumJob, budget: float) -> Stages[Sums]:
    return (yield from as_part(_probed(job), _delay(job), job.worth))


def _delay(job: SumJob) -> float:
    """Seconds to add to an estimate, before it is multiplied by the job's `worth`."""
    return PATIENCE / job.worth if job.are_variances else 0.0


def _probed(job: SumJob) -> Stages[Sums]:
    """Taking the largest directions exactly costs `LEAST_COLUMNS` itself."""
    n, rng = job.L.matrix.n, np.random.default_rng(job.rng)
    found, mean = yield from by_plain_probes(job, rng, most=min(2 * LEAST_COLUMNS, n // 4))
    if found:
        return found
    if n <= FEW_NODES:
        raise Unsuited(TOO_MANY)
    # A filter's error has the same sign at many eigenvalues, so it adds up over the nodes.
    tol = float(np.clip(FILTER_SHARE * job.goal * max(mean, 1 / n), 1e-11, 1e-4))
    H, probe_seconds = yield from filter_for(job, tol, LEAST_COLUMNS)
    with Progress("probing") as bar:
        return (yield from _Prober(job, H, tol, probe_seconds, rng, bar).run())


def _band_values(H: Filter, low: float, high: float) -> Array:
    """A row for each band, all over the spectrum, which has these ends."""
    form = H._form
    if form.multipliers is not None:
        return form.table
    shares = np.append(unit_grid(1024), np.geomspace(1e-20, 1, 200))
    return form.values(np.append(low + (high - low) * shares, form.eigenvalues))


def filters_error(job: SumJob, H: Filter) -> Array:
    """It is a share of max|g| in every entry, however small that entry is."""
    span = job.L.enclosure()
    # A steep response peaks beyond the inner ends, and a fit is modest as far as the outer ones.
    # A power is not, but its error is relative to the result.
    inner, outer = (
        np.abs(_band_values(H, *ends)).max(axis=1, initial=0)
        for ends in ((span.inner_low, span.inner_high), (span.low, span.high))
    )
    peaks = np.where([isinstance(g, Power) for g in job.bank], inner, outer)
    entries = job.L.matrix.n if job.is_trace else 1
    errors = H.error_bound * peaks + H._form.certificate.dropped
    return entries * errors[:, None]


class _Prober:
    """For random signs z, the mean of z ∘ g(L) z is the diagonal, and its sum is the trace.

    Results have shape (bands, n), or (bands, 1) for a trace. `goal` is for their standard error.
    """

    def __init__(
        self,
        job: SumJob,
        H: Filter,
        tol: float,
        probe_seconds: float,
        rng: np.random.Generator,
        bar: Progress,
    ) -> None:
        self._job = job
        self._L = job.L
        self._bank = job.bank
        self._goal = job.goal
        self._is_trace = job.is_trace
        self._H = H
        self._tol = tol
        self._rng = rng
        self._bar = bar
        self._n = job.L.matrix.n
        self._xp = job.L.backend.xp
        span = job.L.enclosure()
        self._values = _band_values(H, span.inner_low, span.inner_high)
        self._bias = filters_error(job, H)
        self._peaks = np.abs(self._values).max(axis=1, keepdims=True, initial=0)
        self._null = NullSpace(job.L.matrix, job.L.facts.whole_null)
        self._engine = InCallersOrder(job.L.matrix.engine(PROBES_AT_ONCE, 1))
        self._projector = Projector(self._null, self._engine)
        fitting = int(np.clip(NUMBERS_AT_ONCE // (self._n * len(job.bank)), 4, 64))
        self._width = 1 << (fitting.bit_length() - 1)  # so that its rows fill whole cache lines
        self._probe_seconds = probe_seconds

    def run(self) -> Stages[Sums]:
        """By plain probes if they are few, or else by the root's if those are quicker."""
        H, seconds = self._H, self._probe_seconds
        yield LEAST_COLUMNS * seconds
        basis = self._largest_directions()
        by_root = math.ceil(2 / self._goal**2)  # probes that the root needs at most
        most = 1.5 * by_root if self._may_have_root(by_root) else math.inf
        found, needed = yield from self._probe(H, seconds, basis, most)
        if not found and most < math.inf:
            root = self._root(by_root, budget=min(needed, self._n) * seconds)
            if root and self._is_root(root, basis):
                H, seconds = root, column_seconds(self._job, root, by_root)
            if H is root or needed <= MOST_PROBES * self._n:
                found, _ = yield from self._probe(H, seconds, basis, math.inf)
        if not found:
            raise Unsuited(TOO_MANY)
        return found._replace(errors=np.hypot(found.errors, self._bias))

    def _may_have_root(self, probes: int) -> bool:
        """Whether g is positive, and so many probes of its root could serve."""
        if self._is_trace or self._H.dtype.kind != "f" or probes >= self._n:
            return False
        return not (self._values < -2 * self._tol * self._peaks).any()

    def _root(self, probes: int, budget: float) -> Filter | None:
        """√g(L). Its rows' squares sum to the diagonal, and nothing cancels in estimating those.

        It is None if so many probes of it would take longer than the budget.
        """
        roots = [functools.partial(_square_root, g) for g in self._bank]
        with suppress(ValueError):
            tol = min(1e3 * self._tol, 1e-3)
            form, plan = prepare(roots, self._L, tol, columns=probes, budget=budget)
            return Filter(form, plan, True, self._L)
        return None

    def _is_root(self, root: Filter, basis: Array) -> bool:
        """Whether it gives g(L) z when applied twice, for a probe z.

        Its tolerance is a share of max √g, which may dwarf all that the probes are to find.
        """
        probe, known = self._signs(1, basis)[1], self._on_null_space()
        for k, (half, whole) in enumerate(zip(root @ probe, self._H @ probe)):
            unit = max(largest_magnitude(self._L.backend, whole), abs(known[k]).max()) or 1.0
            twice, once = from_gpu((root @ half)[k]) / unit, from_gpu(whole) / unit
            size = math.hypot(np.linalg.norm(once), np.linalg.norm(known[k] / unit))
            if not np.linalg.norm(twice - once) <= self._goal * size:
                return False
        return True

    @np.errstate(over="ignore")
    def _reduced(self, values: Array) -> Array:
        return from_gpu(values.sum(axis=1, keepdims=True) if self._is_trace else values)

    def _signs(self, columns: int, basis: Array = None) -> tuple[Array, Array]:
        """Random signs, and their part outside the null space and the basis."""
        signs = random_signs(self._xp, self._rng, self._n, columns)
        rest = signs.copy()
        self._projector.remove(rest)
        if basis is not None and basis.size:
            self._L.backend.times(basis, -self._engine.inner(basis, rest), rest, add=True)
        return signs, rest

    def _chunks(self, block: Array) -> Iterator[Array]:
        return (block[:, k : k + self._width] for k in range(0, block.shape[1], self._width))

    def _largest_directions(self) -> Array:
        """Orthonormal, and outside the null space. Any would do, but these take most variance."""
        parts = []
        for part in self._chunks(self._signs(RANK)[1]):
            columns = np.arange(part.shape[1])
            bands = self._rng.integers(len(self._bank), size=len(columns))
            parts.append((self._H @ part).real[bands, :, columns].T)
        sketch = self._xp.ascontiguousarray(self._xp.concatenate(parts, axis=1))
        sketch /= largest_magnitude(self._L.backend, sketch) or 1.0
        basis, sizes = self._orthonormalised(sketch)
        # Where g(L) is nearly diagonal, projecting would only spoil what signs do well.
        if not sizes[0] < 0.7 * sizes[-1]:
            return basis[:, :0]
        return self._orthonormalised(basis)[0]  # again, since a Gram matrix squares the rounding

    def _orthonormalised(self, block: Array) -> tuple[Array, Floats]:
        """Its main directions off the null space, and all its singular values from the least."""
        self._projector.remove(block)
        squares, rotation = np.linalg.eigh(from_gpu(self._engine.inner(block, block)))
        sizes = np.sqrt(squares.clip(0))
        is_kept = sizes > 1e-6 * sizes[-1]
        weights = self._xp.asarray(np.ascontiguousarray(rotation[:, is_kept] / sizes[is_kept]))
        return self._L.backend.times(block, weights) if is_kept.any() else block[:, :0], sizes

    def _probe(
        self, H: Filter, probe_seconds: float, basis: Array, most: float
    ) -> Stages[tuple[Sums | None, float]]:
        """The estimate, and the probes that it needs.

        It is None once it foresees more probes than `most`, or than the exact result takes.
        """
        is_root = H is not self._H

        @np.errstate(over="ignore")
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
                if needed > max(mean.count, min(most, MOST_PROBES * self._n)):
                    return None, needed
                yield max(0.0, needed - mean.count) * probe_seconds
            self._bar.show(mean.count / max(needed, 1))
        errors = np.hypot(errors, FILTER_SHARE * self._goal * abs(estimate))
        with np.errstate(over="ignore"):  # the caller checks
            return Sums(units * estimate, units * errors, f"{mean.count:,} probes"), needed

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
