"""The spectrum without eigenvectors, from Chebyshev moments of random probes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from .._backend import Floats, from_gpu
from .._errors import integer, real
from .._operators.core import Operator, on_its_device
from .._solvers import recurrences
from .._solvers.differences import EPS
from .._solvers.null_space import NullSpace
from .pieces import Components

PROBES_AT_ONCE = 16  # which bounds the memory
MOST_DEGREE = 1_000_000
# A count's default degree. Jackson's kernel is π / degree wide: 2% of the interval's angle.
_DEGREE_PER_RADIAN = 160
_DEGREES = 128, 4096


class Density(NamedTuple):
    """A smoothed histogram of the eigenvalues.

    Attributes
    ----------
    points : ndarray, shape (2 · degree,)
        Ascending values of λ.
    density : ndarray, shape (2 · degree,)
        The share of eigenvalues for each unit of λ. It integrates to 1.
    standard_error : ndarray, shape (2 · degree,)
        From the random probes. It leaves out the smoothing.

    Examples
    --------
    >>> import graphspec as gs
    >>> points, density, error = gs.spectral_density(gs.laplacian(gs.graphs.ring(1000)))
    >>> points.shape
    (256,)
    """

    points: Floats
    density: Floats
    standard_error: Floats


class Count(NamedTuple):
    """An estimated number of eigenvalues. ``float(count)`` is the estimate.

    Attributes
    ----------
    estimate : float
        The number of eigenvalues, which need not be whole.
    standard_error : float
        From the random probes, and from the blurring of the interval's ends.

    Examples
    --------
    >>> import graphspec as gs
    >>> count = gs.count_eigenvalues(gs.laplacian(gs.graphs.ring(1000)), 0, 2)
    >>> abs(count.estimate - 500) < 3 * count.standard_error
    True
    """

    estimate: float
    standard_error: float

    def __float__(self) -> float:
        return self.estimate


@on_its_device
def spectral_density(
    L: Operator, *, degree: int = 128, probes: int = 16, rng: np.random.Generator | int | None = 0
) -> Density:
    """The density of eigenvalues, smoothed by Jackson's kernel.

    Parameters
    ----------
    L : Operator, shape (n, n)
        The operator, such as a graph's Laplacian.
    degree : int
        Features narrower than about 3 / degree of the spectrum's width are blurred. It takes half
        as many products.
    probes : int
        How many random signals to use. The error falls as 1 / √(n · probes).
    rng : Generator or int, optional
        The source of the probes. The default repeats exactly.

    Returns
    -------
    Density
        The values of λ, the density at each, and its standard error.

    References
    ----------
    Weiße, Wellein, Alvermann and Fehske (2006). The kernel polynomial method. Reviews of Modern
    Physics 78, 275–306.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> found = gs.spectral_density(gs.laplacian(gs.graphs.ring(1000)))
    >>> float(np.trapezoid(found.density, found.points).round(1))
    1.0
    """
    degree = L.comm.agree("degree", lambda: integer("degree", degree, 2, MOST_DEGREE))
    moments, (low, high) = _moments(L, degree, probes, rng)
    # At the Chebyshev points cos θ, the density is (g₀μ₀ + 2 Σₖ gₖμₖ cos kθ) / (π sin θ).
    angles = np.pi * (np.arange(2 * degree, 0, -1) - 0.5) / (2 * degree)
    samples = dct(moments * _jackson(degree), type=3, n=2 * degree)[:, ::-1]
    samples /= np.pi * np.sin(angles) * L.shape[0]
    density = samples.mean(axis=0).clip(0)
    error = samples.std(axis=0, ddof=1) / math.sqrt(probes)
    half_width = (high - low) / 2  # which comes last, since its square may overflow
    points = low + (high - low) * np.cos(angles / 2) ** 2
    return Density(points, density / half_width, error / half_width)


@on_its_device
def count_eigenvalues(
    L: Operator,
    low: float,
    high: float,
    *,
    degree: int | None = None,
    probes: int = 32,
    rng: np.random.Generator | int | None = 0,
) -> Count:
    """Estimate how many eigenvalues lie in [low, high].

    The count is exact if no component has over 500 nodes, and no `degree` is given.

    Parameters
    ----------
    L : Operator, shape (n, n)
        The operator, such as a graph's Laplacian.
    low, high : float
        The ends of the interval. Either may be infinite. In an estimate, an eigenvalue that lies on
        an end, within the spectrum, counts half. A Laplacian's zeros are counted exactly.
    degree : int, optional
        A higher degree blurs the ends less. By default it grows as the interval narrows, from 128
        to 4,096.
    probes, rng : optional
        How many random signals to use, and their source, as in `spectral_density`.

    Returns
    -------
    Count
        The estimate and its standard error.

    References
    ----------
    Di Napoli, Polizzi and Saad (2016). Efficient estimation of eigenvalue counts in an interval.
    Numerical Linear Algebra with Applications 23, 674–692.

    Examples
    --------
    >>> import graphspec as gs
    >>> count = gs.count_eigenvalues(gs.laplacian(gs.graphs.ring(1000)), 0, 2)
    >>> round(count.estimate, -2)
    500.0
    """

    low, high, degree, probes = L.comm.agree(
        "the interval, degree or probes", lambda: _read_count(low, high, degree, probes)
    )
    bottom, top = L.bounds
    if low <= bottom and top <= high:
        return Count(float(L.shape[0]), 0.0)
    if high < bottom or low > top:
        return Count(0.0, 0.0)
    null = NullSpace(L.matrix, L.facts.whole_null)
    zeros = null.size // L.coordinates.width if low <= 0 else 0
    if null.size and high == 0:
        return Count(float(zeros), 0.0)

    if degree is None and not L.comm.is_distributed:
        components = Components(L)
        if components.sizes.max() <= L.matrix.policy.dense_nodes:
            return Count(_exact_count(L, components, low, high), 0.0)

    # In the angle θ, where cos θ is λ mapped to [−1, 1], the high end comes first.
    ends = high, low
    start, stop = np.arccos(np.clip((2 * np.array(ends) - top - bottom) / (top - bottom), -1, 1))
    blurred_ends = [
        angle for angle, end in zip((start, stop), ends) if bottom < end < top or start == stop
    ]
    if degree is None:
        degree = int(np.clip(_DEGREE_PER_RADIAN / max(stop - start, 1e-9), *_DEGREES))
    moments, _ = _moments(L, degree, probes, rng, null)
    counts = _counts_between(moments, degree, start, stop)
    noise = counts.std(ddof=1) / math.sqrt(probes)

    # Half the degree shows how much the blurring matters.
    half = degree // 2
    bias = counts.mean() - _counts_between(moments, half, start, stop).mean()
    # A wider kernel takes in more of a smooth density at an end, but no more of an eigenvalue.
    sharp = _mass_at(moments, degree, blurred_ends)
    wide = _mass_at(moments, half, blurred_ends)
    widening = (degree + 2) / (half + 2)
    on_the_ends = max(0.0, widening * sharp - wide) / (widening - 1)
    if stop - start < np.pi / degree:  # narrower than the kernel: it may hold all that is there
        on_the_ends = sharp
    return Count(zeros + max(0.0, float(counts.mean())), math.hypot(noise, bias, on_the_ends / 2))


def _read_count(
    low: float, high: float, degree: int | None, probes: int
) -> tuple[float, float, int | None, int]:
    low, high = (
        float(end) if end in (-math.inf, math.inf) else real("each end", end) for end in (low, high)
    )
    if low > high:
        raise ValueError(f"low must not exceed high, but they are {low:g} and {high:g}")
    if degree is not None:
        degree = integer("degree", degree, 8, MOST_DEGREE)
    return low, high, degree, integer("probes", probes, 2)


def _exact_count(L: Operator, components: Components, low: float, high: float) -> float:
    """An eigenvalue within rounding of an end lies on it. Known zeros have no rounding."""
    count = 0
    for batch, spectra in components.all_spectra(components.sizes > 0, with_vectors=False):
        values = spectra.values
        rounding = 4 * batch.shape[1] * EPS * abs(values).max(axis=1, keepdims=True)
        rounding = rounding * (spectra.errors > 0)
        count += int(((low <= values + rounding) & (values - rounding <= high)).sum())
    return float(count / L.coordinates.width)


def _counts_between(moments: Floats, degree: int, start: float, stop: float) -> Floats:
    """Σₖ gₖ cₖ μₖ for each probe, where the cₖ expand the indicator of these angles."""
    k = np.arange(1, degree + 1)
    indicator = np.append(stop - start, 2 * (np.sin(k * stop) - np.sin(k * start)) / k) / np.pi
    counts: Floats = moments[:, : degree + 1] @ (indicator * _jackson(degree))
    return counts


def _mass_at(moments: Floats, degree: int, angles: list[float]) -> float:
    """The number of eigenvalues under Jackson's kernel, scaled to height 1, at these angles."""
    k = np.arange(1, degree + 1)
    damping = _jackson(degree)
    mass = 0.0
    for angle in angles:
        cosines = np.append(1, np.cos(k * angle))
        kernel = damping * np.append(1, 2 * cosines[1:])
        mass += moments.mean(axis=0)[: degree + 1] @ kernel / (kernel @ cosines)
    return mass


def _moments(
    L: Operator,
    degree: int,
    probes: int,
    rng: np.random.Generator | int | None,
    null: NullSpace | None = None,
) -> tuple[Floats, recurrences.Interval]:
    """μₖ = zᵀTₖz for each probe z of signs. Tⱼ Tₖ = (Tⱼ₊ₖ + Tⱼ₋ₖ) / 2 gives two for each product.

    A null space that is given is left out of the probes.
    """
    matrix = L.matrix
    low, high = L.bounds
    interval = (low, high) if high > low else (low - 0.5, high + 0.5)
    probes, generator = L.comm.agree(
        "rng, degree or probes",
        lambda: (integer("probes", probes, 2), np.random.default_rng(rng)),
        lambda found: (found[0], str(found[1].bit_generator.state), degree),
    )
    half = (degree + 1) // 2
    rows = []
    for start in range(0, probes, PROBES_AT_ONCE):
        width = min(PROBES_AT_ONCE, probes - start)
        engine = matrix.engine(width, half)
        probe = 2.0 * matrix.random_block(lambda size: generator.random(size, "f") < 0.5, width) - 1
        if null and null.size:
            probe = engine.xp.asarray(null.split(from_gpu(probe))[1])
        dots = []  # ⟨T₀z, T₀z⟩, ⟨T₁z, T₀z⟩, ⟨T₁z, T₁z⟩, ⟨T₂z, T₁z⟩, …
        last = None
        for _, stack in recurrences.terms(engine, interval, half, probe, np.float64, 3):
            for term in stack:
                if last is not None:
                    dots.append(engine.dot(term, last))
                dots.append(engine.dot(term, term))
                last = term
            last = stack[-1].copy()  # the next stack overwrites it
        products = from_gpu(engine.xp.stack(dots, axis=1))
        # μ₂ₖ = 2⟨Tₖz, Tₖz⟩ − μ₀, and μ₂ₖ₊₁ = 2⟨Tₖ₊₁z, Tₖz⟩ − μ₁.
        rows.append(2 * products - products[:, np.arange(products.shape[1]) % 2])
    return np.concatenate(rows)[:, : degree + 1] / L.coordinates.width, interval


def _jackson(degree: int) -> Floats:
    """The factors gₖ that damp Gibbs's oscillations, and keep a density positive."""
    k = np.arange(degree + 1)
    step = np.pi / (degree + 2)
    damping: Floats = (degree + 2 - k) * np.cos(k * step) + np.sin(k * step) / np.tan(step)
    return damping / (degree + 2)
