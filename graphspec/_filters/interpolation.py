"""Filling in missing values."""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Step, from_gpu, namespace, on_gpu
from .._errors import ConvergenceError, real
from .._operators.core import Operator, require_operator
from .._operators.differences import EPS, Differences
from .._operators.scaling import scale_out
from .._operators.signals import read_signal, require_finite_signal
from .fitting import terms_in_a_row

COLUMNS_AT_ONCE = 32
STEPS_BETWEEN_CHECKS, STEPS_BEFORE_FACTORISING, MOST_STEPS = 10, 200, 1_000_000
MOST_REFINEMENTS = 12


def interpolate(
    L: Operator, x: Any, known: Any, *, tau: float | None = None, tol: float = 1e-6
) -> Array:
    """Fill in a signal at the nodes where it is not known.

    Parameters
    ----------
    L : Operator, shape (n, n)
        A Laplacian.
    x : array, shape (n, ...)
        Whatever stands at unknown nodes, NaN included, is ignored.
    known : array of bool, shape (n,) or that of x
    tau : float, optional
        By default known values are kept and yᵀLy is least (harmonic interpolation). With τ, the
        result minimises ‖(y − x)[known]‖² + τ yᵀLy, and so smooths the known values too.
    tol : float
        No entry is off by more than this times its column's largest known magnitude.

    Returns
    -------
    array, shape of x
        NaN, with a warning, where a node's whole component has no known value.

    Raises
    ------
    ConvergenceError
        If rounding keeps the error from being proved under `tol`.

    Examples
    --------
    >>> from graphspec import graphs, laplacian
    >>> interpolate(laplacian(graphs.path(3)), [0, np.nan, 2], [True, False, True]).round(6)
    array([0., 1., 2.])
    """
    matrix, backend = require_operator(L)._matrix, L._matrix.backend
    with backend.active():
        with backend.collectively():
            tau, tol = 0.0 if tau is None else real("tau", tau, 0), real("tol", tol, 1e-15, 1)
            if L.kind == "propagator" or bool((matrix.off.data > 0).any()):
                raise ValueError(
                    "interpolate needs a Laplacian, with no positive entry off the diagonal"
                )
            x = read_signal(np.ma.getdata(x) if np.ma.isMaskedArray(x) else x, (matrix.rows,))
            backend.require_reachable(x)
            xp, known = namespace(x), _read_mask(known, x.shape)
            mask = known.reshape(known.shape + (1,) * (x.ndim - known.ndim))
            x = xp.where(xp.asarray(mask), x, 0)
            require_finite_signal(backend, x)
        backend.require_same("the call", (x.dtype, x.shape[1:], known.ndim, tau, tol))
        width = math.prod(x.shape[1:]) * (1 + (x.dtype.kind == "c"))
        columns = xp.ascontiguousarray(x).view(x.real.dtype).reshape(len(x), width)
        masks = known.reshape(len(x), math.prod(known.shape[1:]))
        masks = masks if known.ndim == 1 or x.dtype.kind != "c" else masks.repeat(2, axis=1)

        components, undefined, system = matrix.components(), np.zeros(len(x), bool), None
        for start in range(0, width, COLUMNS_AT_ONCE):
            part = slice(start, start + COLUMNS_AT_ONCE)
            if system is None or known.ndim > 1:
                given = masks if known.ndim == 1 else masks[:, part]
                defined = _in_known_component(L, components, given)
                system, undefined = (
                    _System(L, given, defined, tau),
                    undefined | ~defined.all(axis=1),
                )
            y = system.interpolate(backend.xp.asarray(columns[:, part], np.float64), tol)
            columns[:, part] = y if on_gpu(x) else backend.to_host(y)
    if count := int(backend.allsum(np.array(undefined.sum()))):
        warnings.warn(
            f"{count:,} of {matrix.n:,} nodes have no known value in their component, and are NaN",
            stacklevel=2,
        )
    return columns.view(x.dtype).reshape(x.shape)


def _read_mask(known: Any, shape: tuple[int, ...]) -> Array:
    known = np.asarray(from_gpu(known))
    if known.dtype != bool:
        raise TypeError(f"known must be a boolean mask, such as ~np.isnan(x), not {known.dtype}")
    if known.shape not in (shape[:1], shape):
        raise ValueError(f"known must have shape {shape[:1]} or {shape}, not {known.shape}")
    return known


def _in_known_component(L: Operator, components: tuple[int, Array], masks: Array) -> Array:
    count, labels = components
    reached = np.stack([np.bincount(labels[mask], minlength=count) for mask in masks.T], axis=1)
    return (L._matrix.backend.allsum(reached) > 0)[labels]


class _System:
    """K y = b, by conjugate gradients, with a proof of the error.

    K is L on the unknown nodes, or L + mask / τ. Its inverse has no negative entry. So if
    K h ≥ w / 2 for K's diagonal w, and a residual is at most ρ·w, the error is at most 2ρ·h. One
    rough solve finds such an h: the time that a random walk takes to reach a known node. The
    residual's own rounding counts in ρ. Sizes are measured in the user's coordinates.
    """

    def __init__(self, L: Operator, known: Array, defined: Array, tau: float) -> None:
        self._L, self._backend, self._tau = L, L._matrix.backend, tau
        self._engine = engine = L._matrix.engine(2, 1000, repeatable=True)
        self._unit = L._largest_entry or 1.0
        self._known, self._defined = (self._enter(mask) for mask in (known, defined))
        self._free = self._defined if tau else self._defined * (1 - self._known)
        self._pull = self._known / (tau * self._unit) if tau else None
        diagonal = self._enter(L._matrix.diagonal[:, None]) / self._unit
        diagonal = diagonal + self._pull if tau else diagonal
        self._reciprocal = self._free / engine.xp.where(self._free * diagonal > 0, diagonal, 1.0)
        self._inverse: Any = None
        self._may_factorise = known.shape[1] == 1 and engine.may_factorise()

        factors = L._scaling.factors if L._scaling else engine.xp.ones(L._matrix.rows)
        self._level = level = self._enter(factors[:, None])
        self._gauge = self._reciprocal / level

        # No entry off the diagonal is positive, so |K| is twice the diagonal less K.
        magnitudes = 2 * diagonal * level - self._product(level)
        self._roundoff = EPS / 2 * (terms_in_a_row(L) + 4)
        self._rounding = self._roundoff * self._largest(magnitudes * self._gauge)
        times = self._solve(self._free * diagonal * level, 0.4)
        self._reach = np.maximum(2 * self._largest(times / level), 1)
        if not (self._rounding * self._reach <= 0.2).all():
            raise _too_weak()

    def interpolate(self, x: Array, tol: float) -> Array:
        engine, xp, scaling = self._engine, self._engine.xp, self._L._scaling
        sizes = self._largest(x)
        sizes = xp.asarray(np.where(sizes > 0, sizes, 1))
        given, x = x, self._enter(x / sizes) * self._level
        right = self._pull * x if self._tau else -self._free * self._product(x)
        y = self._solve(right, np.maximum(tol / 2 / self._reach, 4 * self._rounding))
        blur = self._reach * self._rounding * (4 + self._largest(y / self._level))
        if (blur > tol / 2).any() and not self._refine(x, y, tol):
            raise _too_weak(4 * blur.max())
        y = scale_out(scaling, engine.leave(xp.where(self._defined > 0, y, np.nan)) * sizes)
        return y if self._tau else y + given

    def _refine(self, x: Array, y: Array, tol: float) -> bool:
        """Correct y in place from residuals that do not cancel. False if `tol` is out of reach."""
        form, allowed = Differences(self._L), tol / 4 / self._reach
        for _ in range(MOST_REFINEMENTS):
            whole = self._backend.to_host(self._engine.leave(y if self._tau else x + y))
            product, terms = (
                self._enter(np.stack(parts, axis=1)) for parts in zip(*map(form.product, whole.T))
            )
            pull = self._pull * (x - y) if self._tau else 0 * y
            residual, noise = self._free * (pull - product), self._free * (abs(pull) + terms)
            noise *= self._roundoff
            correction, doubt = self._correction(residual, allowed)
            y += correction
            if (doubt <= tol / 2).all():
                # The noise is least just where the ties are weak, so its effect is solved for.
                effect, doubt = self._correction(noise, allowed / 2)
                return bool((self._largest(effect / self._level) + doubt + EPS <= tol / 2).all())
        return False

    def _correction(self, right: Array, allowed: Array) -> tuple[Array, Array]:
        """K⁻¹ of a small block, as closely as is allowed or possible, and a bound on its error."""
        rounding = self._rounding * self._reach * self._largest(right * self._gauge)
        allowed = np.maximum(allowed, rounding)
        y = self._solve(right, allowed)
        return y, self._reach * (allowed + self._rounding * self._largest(y / self._level))

    def _solve(self, right: Array, allowed: Any) -> Array:
        """Until each residual, over K's diagonal, is within what its column is allowed."""
        engine, xp = self._engine, self._engine.xp
        y, residual, best, steps = xp.zeros_like(right), right.copy(), math.inf, 0
        most = min(MOST_STEPS, 5000 + 100 * self._L.shape[0])  # n would do, but for rounding
        # The recurrence's residual drifts from the true one, so restart from that until it agrees.
        while (excess := (self._largest(residual * self._gauge) / allowed).max()) > 1:
            if not excess < best / 2 or steps >= most:
                break
            best, correction, direction, before = (
                excess,
                xp.zeros_like(y),
                xp.zeros_like(y),
                xp.ones(1),
            )
            while steps < most:
                if self._may_factorise and steps >= STEPS_BEFORE_FACTORISING:
                    self._factorise()
                    direction[...] = 0
                for _ in range(1 if self._inverse else STEPS_BETWEEN_CHECKS):
                    z = self._precondition(residual)
                    size = engine.dot(residual, z)
                    direction *= _ratio(xp, size, before)
                    direction += z
                    image = self._apply(direction)
                    length, before = _ratio(xp, size, engine.dot(direction, image)), size
                    correction += length * direction
                    image *= length
                    residual -= image
                    steps += 1
                if not (self._largest(residual * self._gauge) / allowed).max() > 0.3:
                    break
            y += correction
            residual = right - self._apply(y)
        if not excess <= 1:
            raise _too_weak()
        return y

    def _product(self, block: Array) -> Array:
        out = self._engine.empty(block.shape, np.float64)
        self._engine.step(Step(out, block, a=1 / self._unit))
        return out

    def _apply(self, block: Array) -> Array:
        out = self._product(block)
        if self._tau:
            out += self._pull * block
        else:
            out *= self._free
        return out

    def _precondition(self, residual: Array) -> Array:
        if not self._inverse:
            return residual * self._reciprocal
        solved = residual.copy()
        self._inverse.solve(solved)
        return solved

    def _factorise(self) -> None:
        self._may_factorise, engine = False, self._engine
        free = engine.leave(self._free)[:, 0]
        extra = 1 - free + (engine.leave(self._pull)[:, 0] if self._tau else 0)
        inside = sp.diags_array(free)
        system = inside @ (self._L._matrix.to_scipy() / self._unit) @ inside + sp.diags_array(extra)
        self._inverse = engine.inverse(system)

    def _enter(self, block: Array) -> Array:
        xp = self._engine.xp
        return self._engine.enter(xp.ascontiguousarray(xp.asarray(block, np.float64)), np.float64)

    def _largest(self, block: Array) -> Array:
        """The largest magnitude in each column, on the host."""
        return self._backend.allmax(self._backend.to_host(self._backend.column_peaks(block)))


def _too_weak(reachable: float = math.inf) -> ConvergenceError:
    way = "Remove the weakest edges, which leaves such nodes as NaN"
    way = f"Ask for tol={reachable:.1e}" if reachable < 0.1 else way
    return ConvergenceError(
        "the interpolation's error cannot be proved under tol: some nodes are tied to the known "
        f"ones too weakly for float64. {way}"
    )


def _ratio(xp: Any, top: Array, bottom: Array) -> Array:
    """0 for a column that has already converged exactly."""
    return xp.where(bottom > 0, top, 0.0) / xp.where(bottom > 0, bottom, 1.0)
