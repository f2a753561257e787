"""Filling in missing values."""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Step, from_gpu, namespace, on_gpu
from .._errors import ConvergenceError, real
from .._operators.core import Operator, on_its_device
from .._operators.differences import EPS, Differences
from .._operators.signals import read_signal, require_finite_signal
from .._solvers.cg import conjugate_gradients
from .._solvers.factors import LateFactor
from .weak_interpolation import by_elimination, is_stranded

COLUMNS_AT_ONCE, MOST_STEPS, MOST_REFINEMENTS = 32, 1_000_000, 12


@on_its_device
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
        If the error cannot be proved under `tol`, and the graph cannot be factorised either.

    Examples
    --------
    >>> from graphspec import graphs, laplacian
    >>> interpolate(laplacian(graphs.path(3)), [0, np.nan, 2], [True, False, True]).round(6)
    array([0., 1., 2.])
    """

    def checked() -> tuple[Array, Array, float, float]:
        limits = 0.0 if tau is None else real("tau", tau, 0), real("tol", tol, 1e-15, 1)
        if bool((matrix.off.data > 0).any()):
            raise ValueError(
                "interpolate needs a Laplacian, with no positive entry off the diagonal"
            )
        signal = read_signal(np.ma.getdata(x) if np.ma.isMaskedArray(x) else x, (matrix.rows,))
        L.backend.require_reachable(signal)
        xp, mask = namespace(signal), _read_mask(known, signal.shape)
        signal = xp.where(
            xp.asarray(mask.reshape(mask.shape + (1,) * (signal.ndim - mask.ndim))), signal, 0
        )
        require_finite_signal(L.backend, signal)
        return signal, mask, *limits

    matrix = L.matrix
    x, known, tau, tol = L.comm.agree(
        "the call",
        checked,
        lambda found: (found[0].dtype, found[0].shape[1:], found[1].ndim, *found[2:]),
    )
    width = math.prod(x.shape[1:]) * (1 + (x.dtype.kind == "c"))
    columns = namespace(x).ascontiguousarray(x).view(x.real.dtype).reshape(len(x), width)
    masks = known.reshape(len(x), math.prod(known.shape[1:]))
    masks = masks if known.ndim == 1 or x.dtype.kind != "c" else masks.repeat(2, axis=1)

    (count, labels), undefined, system = matrix.components(), np.zeros(len(x), bool), None
    for start in range(0, width, COLUMNS_AT_ONCE):
        part = slice(start, start + COLUMNS_AT_ONCE)
        if start == 0 or known.ndim > 1:
            given = masks if known.ndim == 1 else masks[:, part]
            counts = np.stack([np.bincount(labels[m], minlength=count) for m in given.T], axis=1)
            defined = (L.comm.sum(counts) > 0)[labels]
            undefined |= ~defined.all(axis=1)
            system = None
        block = L.backend.xp.asarray(columns[:, part], np.float64)
        try:
            system = system or _System(L, given, defined, tau)
            y = system.interpolate(block, tol)
        except ConvergenceError:
            if (y := by_elimination(L, block, given, defined, tau, tol)) is None:
                raise
        columns[:, part] = y if on_gpu(x) else from_gpu(y)
    if count := int(L.comm.sum(np.array(undefined.sum()))):
        warnings.warn(
            f"{count:,} of {matrix.n:,} nodes have no known value in their component, and are NaN",
            stacklevel=3,
        )
    return columns.view(x.dtype).reshape(x.shape)


def _read_mask(known: Any, shape: tuple[int, ...]) -> Array:
    known = np.asarray(from_gpu(known))
    if known.dtype != bool:
        raise TypeError(f"known must be a boolean mask, such as ~np.isnan(x), not {known.dtype}")
    if known.shape not in (shape[:1], shape):
        raise ValueError(f"known must have shape {shape[:1]} or {shape}, not {known.shape}")
    return known


class _System:
    """K y = b, by conjugate gradients, with a proof of the error.

    K is L on the unknown nodes, or L + mask / τ. Its inverse has no negative entry. So if
    K h ≥ w / 2 for K's diagonal w, and a residual is at most ρ·w, the error is at most 2ρ·h. One
    rough solve finds such an h: the time that a random walk takes to reach a known node. The
    residual's own rounding counts in ρ. Sizes are measured in the user's coordinates.
    """

    def __init__(self, L: Operator, known: Array, defined: Array, tau: float) -> None:
        if is_stranded(L, known, defined):
            raise _too_weak()
        self._L, self._tau = L, tau
        self.engine = engine = L.matrix.engine(1)
        self._unit = L.matrix.largest_entry or 1.0
        self._known, self._defined = (self._enter(mask) for mask in (known, defined))
        self._free = self._defined if tau else self._defined * (1 - self._known)
        self._pull = self._known / (tau * self._unit) if tau else None
        diagonal = self._enter(L.matrix.diagonal[:, None]) / self._unit
        diagonal = diagonal + self._pull if tau else diagonal
        self.reciprocal = self._free / engine.xp.where(self._free * diagonal > 0, diagonal, 1.0)
        one_mask, patience = known.shape[1] == 1, L.matrix.policy.solve_patience
        self.factor = LateFactor(L.matrix, engine, patience) if one_mask else None

        ones = engine.xp.ones((L.matrix.rows, 1))
        self._level = level = self._enter(L.coordinates.into(ones, np.float64))
        self._gauge = self.reciprocal / level

        # No entry off the diagonal is positive, so |K| is twice the diagonal less K.
        magnitudes = 2 * diagonal * level - self._product(level)
        self._roundoff = EPS / 2 * (L.matrix.terms_in_a_row() + 4)
        self._rounding = self._roundoff * self._largest(magnitudes * self._gauge)
        times = self._solve(self._free * diagonal * level, 0.4)
        self._time = np.maximum(2 * self._largest(times / level), 1)
        if not (self._rounding * self._time <= 0.2).all():
            raise _too_weak()

    def interpolate(self, x: Array, tol: float) -> Array:
        engine, xp = self.engine, self.engine.xp
        sizes = self._largest(x)
        sizes = xp.asarray(np.where(sizes > 0, sizes, 1))
        given, x = x, self._enter(x / sizes) * self._level
        right = self._pull * x if self._tau else -self._free * self._product(x)
        y = self._solve(right, np.maximum(tol / 2 / self._time, 4 * self._rounding))
        blur = self._time * self._rounding * (4 + self._largest(y / self._level))
        if (blur > tol / 2).any() and not self._refine(x, y, tol):
            raise _too_weak(4 * blur.max())
        y = self._L.coordinates.out_of(engine.leave(xp.where(self._defined > 0, y, np.nan)) * sizes)
        return y if self._tau else y + given

    def _refine(self, x: Array, y: Array, tol: float) -> bool:
        """Correct y in place from residuals that do not cancel. False if `tol` is out of reach."""
        form, allowed = Differences(self._L), tol / 4 / self._time
        for _ in range(MOST_REFINEMENTS):
            whole = from_gpu(self.engine.leave(y if self._tau else x + y))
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
        rounding = self._rounding * self._time * self._largest(right * self._gauge)
        allowed = np.maximum(allowed, rounding)
        y = self._solve(right, allowed)
        return y, self._time * (allowed + self._rounding * self._largest(y / self._level))

    def _solve(self, right: Array, allowed: Any) -> Array:
        """Until each residual, over K's diagonal, is within what its column is allowed."""
        most = min(MOST_STEPS, 5000 + 100 * self._L.shape[0])  # n would do, but for rounding
        y = conjugate_gradients(
            self, right, lambda left: (self._largest(left * self._gauge) / allowed).max(), most
        )
        if y is None:
            raise _too_weak()
        return y

    def _product(self, block: Array) -> Array:
        out = self.engine.empty(block.shape, np.float64)
        self.engine.step(Step(out, block, a=1 / self._unit))
        return out

    def apply(self, block: Array) -> Array:
        out = self._product(block)
        if self._tau:
            out += self._pull * block
        else:
            out *= self._free
        return out

    def to_scipy(self) -> sp.csr_array:
        engine = self.engine
        free = engine.leave(self._free)[:, 0]
        extra = 1 - free + (engine.leave(self._pull)[:, 0] if self._tau else 0)
        inside = sp.diags_array(free)
        return inside @ (self._L.matrix.to_scipy() / self._unit) @ inside + sp.diags_array(extra)

    def _enter(self, block: Array) -> Array:
        xp = self.engine.xp
        return self.engine.enter(xp.ascontiguousarray(xp.asarray(block, np.float64)), np.float64)

    def _largest(self, block: Array) -> Array:
        """The largest magnitude in each column, on the host."""
        return self._L.comm.max(from_gpu(self._L.backend.column_peaks(block)))


def _too_weak(reachable: float = math.inf) -> ConvergenceError:
    way = "Remove the weakest edges, which leaves such nodes as NaN"
    way = f"Ask for tol={reachable:.1e}" if reachable < 0.1 else way
    return ConvergenceError(
        "the interpolation's error cannot be proved under tol: some nodes are tied to the known "
        f"ones too weakly for float64. {way}"
    )
