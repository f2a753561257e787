"""Learning a spline response from examples."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backend import Floats, from_gpu
from .._errors import real
from .._filters import apply_filter
from .._filters.series import Interval
from .._filters.splines import basis_functions, with_width
from .._operators.coordinates import PLAIN
from .._operators.core import Operator, on_its_device, require_local
from .._operators.signals import read_signal, require_finite_signal
from .._solvers.null_space import NullSpace
from .._splines import Spline

TOL = 1e-6  # of the filters that apply the basis functions
DOMINANT = 1e6  # a term that outweighs the rest by this much is already a constraint
BANK_BYTES = 1 << 28  # columns are filtered in groups whose bands take about this much


@on_its_device
def fit_spline(
    L: Operator,
    x: ArrayLike,
    y: ArrayLike,
    n_weights: int = 16,
    *,
    domain: Interval | None = None,
    smoothness: float = 0.0,
) -> Spline:
    """The spline response g for which g(L) x is nearest to y, by least squares.

    Weights that the examples do not determine, as where no eigenvalue falls between two knots,
    are interpolated from the others. With a mass, each node's error is weighted by it.

    Parameters
    ----------
    L : Operator, shape (n, n)
        The operator, such as a graph's Laplacian.
    x, y : arrays of the same shape (n, ...)
        Example inputs, and the outputs that the filter should give for them.
    n_weights : int
        How many numbers describe the response, which is at least 4.
    domain : (float, float), optional
        The range of eigenvalues that the spline covers. The default is ``L.bounds``.
    smoothness : float
        Minimise ‖g(L) x − y‖² / ‖x‖² plus this times the sum of the weights' squared second
        differences.

    Returns
    -------
    Spline
        A response, with `weights` of shape (n_weights,).

    References
    ----------
    Bruna, Zaremba, Szlam and LeCun (2013). Spectral networks and locally connected networks on
    graphs. arXiv:1312.6203.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> L = gs.laplacian(gs.graphs.path(50))
    >>> x = np.random.default_rng(0).standard_normal(50)
    >>> y = gs.apply_filter(gs.responses.heat(1), L, x)
    >>> gs.fit_spline(L, x, y)([0, 1, 2]).round(2)
    array([1.  , 0.37, 0.14])
    """
    nodes = require_local(L).shape[:1]
    x, y = read_signal(x, nodes), read_signal(y, nodes)
    if x.shape != y.shape:
        raise ValueError(f"x and y need the same shape, not {x.shape} and {y.shape}")
    smoothness = real("smoothness", smoothness, 0)
    domain = with_width(L.bounds) if domain is None else domain
    bank = basis_functions(n_weights, domain)
    x_size, y_size = (require_finite_signal(L.backend, signal) for signal in (x, y))
    if x_size == 0:
        raise ValueError("x is all zeros, so it says nothing about the response")
    x, y = (from_gpu(signal).reshape(*nodes, -1) for signal in (x, y))
    x = _in_matrix_rows(L, x / np.float64(x_size))
    y = _in_matrix_rows(L, y / np.float64(y_size or 1))
    L = L.seen_through(PLAIN)

    # A large mean would drown the rest in the filters' error, but it only tells of g(0).
    null = NullSpace(L.matrix, L.facts.whole_null)
    x_null, x = null.split(x)
    y_null, y = null.split(y)
    gram = _gram(bank, L, x, y)
    energy = _energy(x)
    null_energy = _energy(x_null)
    unit = max(energy, 1e-20 * null_energy)
    if null_energy:  # one more equation: g(0) = ⟨x₀, y₀⟩ / ⟨x₀, x₀⟩
        row = np.append(bank[0].basis(0.0), np.vdot(x_null, y_null).real / null_energy)
        gram += min(null_energy, DOMINANT * unit) * np.outer(row, row)
    penalty = min(smoothness * (energy + null_energy) / unit, DOMINANT)
    weights = _least_squares(gram / unit, x.size, penalty)
    return Spline(weights * (y_size / x_size), domain)


def _in_matrix_rows(L: Operator, x: Any) -> Any:
    coordinates = L.coordinates.moved(from_gpu)
    if coordinates.phases is not None:
        x = coordinates.fold(np.ascontiguousarray(x, complex).view(float))
    return coordinates.into(x, float)


def _energy(x: Any) -> float:
    return float(np.vdot(x, x).real)


def _gram(bank: list[Spline], L: Operator, x: Any, y: Any) -> Floats:
    """Inner products among the bands of x, with y last.

    Each band is the difference of two running sums of the basis functions. A sum starts from 1, so
    no degree is spent on the relative accuracy of a function that barely meets the spectrum.
    """
    count = len(bank)
    sums = [Spline(row, bank[0].domain) for row in np.tri(count)]
    group = max(1, BANK_BYTES // (8 * len(x) * count))
    gram = np.zeros((count + 1, count + 1))
    for start in range(0, x.shape[1], group):
        columns = slice(start, start + group)
        summed = apply_filter(sums, L, x[:, columns], tol=TOL / 2, max_degree=100_000)
        bands = np.diff(summed, axis=0, prepend=0)
        rows = np.concatenate([bands, y[None, :, columns]]).reshape(count + 1, -1)
        gram += (rows.conj() @ rows.T).real
    return gram


def _least_squares(gram: Floats, samples: int, smoothness: float) -> Floats:
    """The w that minimises ‖Bw − y‖² + smoothness · ‖D₂w‖², where `gram` is [B y]ᵀ[B y].

    Dₖ takes k-th differences. The normal equations are solved by a truncated eigendecomposition,
    and along the directions that are left out, w minimises ‖D₁w‖.
    """
    normal = gram[:-1, :-1]
    right = gram[:-1, -1]
    energy = gram[-1, -1]
    D1, D2 = (np.diff(np.eye(len(right)), order, axis=0) for order in (1, 2))
    eigenvalues, directions = np.linalg.eigh(normal + smoothness * D2.T @ D2)

    # A direction is determined if it stands above the filters' error, and if the noise leaves it
    # less uncertain than the response's typical size or than a fifth of its own.
    seen = eigenvalues > max(100 * TOL**2, 1e-15 * eigenvalues[-1])
    eigenvalues = np.where(seen, eigenvalues, 1.0)
    coefficients = np.where(seen, right @ directions, 0.0) / eigenvalues
    residual = max(0.0, energy - coefficients**2 @ eigenvalues)
    variance = residual / max(1, samples - seen.sum())
    squared_gain = energy / normal.sum()  # the basis functions sum to 1
    determined = seen & (variance / eigenvalues <= np.maximum(squared_gain, coefficients**2 / 25))

    weights = directions @ np.where(determined, coefficients, 0.0)
    free = directions[:, ~determined]
    filled: Floats = weights - free @ np.linalg.lstsq(D1 @ free, D1 @ weights, rcond=1e-9)[0]
    return filled
