"""Learning a spline response from examples."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._backend import Array, Floats, from_gpu
from ..._errors import integer, real
from ..._filters.series import Interval
from ..._filters.splines import with_width
from ..._operators.coordinates import PLAIN
from ..._operators.core import Operator, require_local
from ..._operators.named import receive, with_columns_of
from ..._operators.signals import Space, read_signal, require_finite_signal
from ..._planning import Method, Plan, cheapest
from ..._solvers.null_space import NullSpace
from ..._spectrum import Eigenbasis
from ..._splines import FEWEST_WEIGHTS, Spline, read_domain, read_scale
from . import by_products, by_solves, dense
from .job import FitJob, Found
from .readings import Readings, energy
from .regression import Regression

METHODS: list[Method[FitJob, Found]] = [dense, by_products, by_solves]
NOTHING = Readings(np.zeros(0), np.zeros(0), np.zeros(0), 0.0)


def fit_spline(
    L: Operator | Eigenbasis,
    x: ArrayLike,
    y: ArrayLike,
    n_weights: int = 16,
    *,
    domain: Interval | None = None,
    smoothness: float = 0.0,
    scale: float | Literal["auto"] | None = "auto",
) -> Spline:
    """The spline response g for which g(L) x is nearest to y, by least squares.

    Weights that the examples do not determine, as where no eigenvalue falls between two knots,
    are interpolated from the others. With a mass, each node's error is weighted by it.

    Parameters
    ----------
    L : Operator, shape (n, n), or Eigenbasis
        The operator, such as a graph's Laplacian. With a basis, the response is fitted on its
        eigenvectors alone, as `EigenFilter` would apply it.
    x, y : arrays of the same shape (n, ...)
        Example inputs, and the outputs that the filter should give for them.
    n_weights : int
        How many numbers describe the response, which is at least 4.
    domain : (float, float), optional
        The range of eigenvalues that the spline covers. The default is ``L.bounds``, or the
        range of a basis's values.
    smoothness : float
        Minimise ‖g(L) x − y‖² / ‖x‖² plus this times the sum of the weights' squared second
        differences.
    scale : "auto", float or None
        As in `responses.spline`. By default the scale that fits best is found, and knots stay even
        in λ if they fit as well. None keeps them even in any case.

    Returns
    -------
    Spline
        A response, with its `weights`, its `scale` and its `residual`, which is ‖g(L) x − y‖ / ‖y‖.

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
    >>> stiff = gs.fit_spline(L, x, gs.apply_filter(gs.responses.heat(100), L, x))
    >>> stiff.scale is None, stiff.residual < 1e-3
    (False, True)
    """
    space = _space_of(L)
    n_weights = integer("n_weights", n_weights, FEWEST_WEIGHTS)
    smoothness = real("smoothness", smoothness, 0)
    if not (isinstance(scale, str) and scale == "auto"):
        scale = read_scale(scale)
    is_basis = isinstance(L, Eigenbasis)

    with space.backend.active():
        matcher = space.matcher()
        x, y = receive(matcher, "x", x).array, receive(matcher, "y", with_columns_of(x, y)).array
        matcher.warn_if_mixed()
        x, y = read_signal(x, (space.n,)), read_signal(y, (space.n,))
        if x.shape != y.shape:
            raise ValueError(f"x and y need the same shape, not {x.shape} and {y.shape}")
        x_size, y_size = (require_finite_signal(space.backend, signal) for signal in (x, y))
        if x_size == 0:
            raise ValueError("x is all zeros, so it says nothing about the response")
        x = from_gpu(x).reshape(space.n, -1) / np.float64(x_size)
        y = from_gpu(y).reshape(space.n, -1) / np.float64(y_size or 1)
        if np.iscomplexobj(x) or np.iscomplexobj(y) or space.coordinates.phases is not None:
            x, y = (_as_pairs(block) for block in (x, y))

        domain = _usual_domain(L) if domain is None else read_domain(domain)
        regression = Regression(n_weights, domain, scale, smoothness, x.size, NOTHING)
        result = (_on_a_basis if is_basis else _on_an_operator)(L, x, y, regression)

    unexplained = result.readings.misfit(result.spline) + result.readings.leftover
    whole = energy(result.readings.outputs) + result.readings.leftover
    spline = Spline(result.spline.weights * (y_size / x_size), domain, result.spline.scale)
    spline.residual = float(np.sqrt(unexplained / whole)) if whole else 0.0
    spline.plan = result.plan
    return spline


class _Result(NamedTuple):
    spline: Spline
    readings: Readings  # of the whole of x and y
    plan: Plan


def _space_of(given: Operator | Eigenbasis) -> Space:
    if not isinstance(given, Eigenbasis):
        return require_local(given)._space
    if given._space.comm.is_distributed:
        raise TypeError("fitting needs one machine, and this basis is distributed")
    return given._space


def _usual_domain(L: Operator | Eigenbasis) -> Interval:
    if isinstance(L, Operator):
        return with_width(L.bounds)
    if not len(L.values):
        raise ValueError("the basis has no eigenvectors")
    return with_width((float(L.values[0]), float(L.values[-1])))


def _as_pairs(block: Array) -> Floats:
    """With the real and imaginary parts of each column side by side. A spline is real."""
    return np.ascontiguousarray(block, complex).view(float)


def _on_an_operator(L: Any, x: Floats, y: Floats, regression: Regression) -> _Result:
    coordinates = L.coordinates.moved(from_gpu)
    x, y = (coordinates.into(coordinates.fold(block), float) for block in (x, y))
    L = L.seen_through(PLAIN)

    # A large mean would drown the rest in a method's error, so it is read exactly.
    null_space = NullSpace(L.matrix, L.facts.whole_null)
    x_null, x = null_space.split(x)
    y_null, y = null_space.split(y)
    null = Readings.of(np.zeros(1), x_null.reshape(1, -1), y_null.reshape(1, -1))
    regression = regression._replace(null=null)
    if energy(x) <= 1e-30 * energy(null.inputs):  # x is its mean, and rounding
        readings = NOTHING._replace(leftover=energy(y))
        return _Result(regression.fit(readings).spline, readings.joined(null), Plan("means", "cpu"))

    (fit, detail), plan = cheapest(FitJob(L, x, y, regression), METHODS, L.device)
    return _Result(fit.spline, fit.readings.joined(null), plan.described(detail, ()))


def _on_a_basis(basis: Any, x: Floats, y: Floats, regression: Regression) -> _Result:
    weights = basis._weights()
    whole = energy(y if weights is None else y * np.sqrt(from_gpu(weights))[:, None])
    if basis.vectors.dtype.kind == "c":
        x, y = (_as_pairs(basis.transform(block.view(complex))) for block in (x, y))
    else:
        x, y = basis.transform(x), basis.transform(y)
    if energy(x) == 0:
        raise ValueError("x has no part in this basis, so it says nothing about the response")

    is_null = (basis.values == 0) & (basis.errors == 0)
    null = Readings.of(np.zeros(1), x[is_null].reshape(1, -1), y[is_null].reshape(1, -1))
    readings = Readings.of(basis.values[~is_null], x[~is_null], y[~is_null])
    spline = regression._replace(null=null, samples=x.size).fit(readings).spline
    outside = NOTHING._replace(leftover=max(0.0, whole - energy(y)))
    return _Result(spline, readings.joined(null).joined(outside), Plan("given basis", "cpu"))
