"""Filling in missing values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backend import Array, from_gpu, namespace, on_gpu
from .._backend.exchange import to_host
from .._errors import real, warn
from .._filters.certificate import require_steady_at_zero
from .._masked import unmasked
from .._operators.core import Operator, on_its_device
from .._operators.learned import require_no_lost_gradient
from .._operators.named import receive, with_columns_of
from .._operators.signals import read_signal, require_finite_signal
from .._types import DeviceArray
from .harmonic import Harmonic

COLUMNS_AT_ONCE = 32


@on_its_device
def interpolate(
    L: Operator, x: ArrayLike, known: ArrayLike, *, tau: float | None = None, tol: float = 1e-6
) -> DeviceArray:
    """Fill in a signal at the nodes where it is not known.

    Parameters
    ----------
    L : Operator, shape (n, n)
        A Laplacian of any kind, or a matrix that is positive definite on the unknown nodes.
    x : array, shape (n, ...)
        The signal. Whatever stands at unknown nodes, NaN included, is ignored.
    known : array of bool, shape (n,) or that of x
        True where the signal is known. With the shape of `x`, each column has its own mask.
    tau : float, optional
        By default known values are kept and yᵀLy is least (harmonic interpolation). With τ, the
        result minimises ‖(y − x)[known]‖² + τ yᵀLy, and so smooths the known values too. With a
        mass, both terms are weighted by it.
    tol : float
        No entry is off by more than this times its column's largest known magnitude.

    Returns
    -------
    array, shape of x
        The completed signal. It is NaN, with a warning, where a node's whole component has no known
        value.

    Raises
    ------
    ConvergenceError
        If the error cannot be proved under `tol`, and the graph cannot be factorised either.

    References
    ----------
    Zhu, Ghahramani and Lafferty (2003). Semi-supervised learning using Gaussian fields and harmonic
    functions. ICML.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> L = gs.laplacian(gs.graphs.path(3))
    >>> gs.interpolate(L, [0, np.nan, 2], [True, False, True]).round(6)
    array([0., 1., 2.])
    """

    require_no_lost_gradient(L.learned, x)
    require_steady_at_zero(L, [np.reciprocal])
    matcher = L.matcher()
    given = receive(matcher, "x", x)
    x, known = given.array, receive(matcher, "known", with_columns_of(x, known)).array
    matcher.warn_if_mixed()

    def checked() -> tuple[Array, Array, float, float]:
        limits = 0.0 if tau is None else real("tau", tau, 0), real("tol", tol, 1e-15, 1)
        signal = read_signal(x, (rows,))
        L.backend.require_reachable(signal)
        xp, mask = namespace(signal), _read_mask(known, signal.shape)
        signal = xp.where(
            xp.asarray(mask.reshape(mask.shape + (1,) * (signal.ndim - mask.ndim))), signal, 0
        )
        try:
            require_finite_signal(L.backend, signal)
        except ValueError as error:
            raise ValueError(f"{str(error).partition('. ')[0]}. Yet known is true there") from None
        return signal, mask, *limits

    rows = L.matrix.rows // L.coordinates.width
    x, known, tau, tol = L.comm.agree(
        "the call",
        checked,
        lambda found: (found[0].dtype, found[0].shape[1:], found[1].ndim, *found[2:]),
    )

    if L.merged:
        values, known = L.merged.spread(from_gpu(x), known)
        x = namespace(x).asarray(values)

    # Complex numbers become real columns, or real rows if the operator is complex too.
    xp, coordinates = namespace(x), L.coordinates
    masks = known.reshape(len(x), math.prod(known.shape[1:])).repeat(coordinates.width, axis=0)
    if coordinates.phases is not None:
        x = x.astype(np.result_type(x.dtype, np.complex64), copy=False)
        coordinates = coordinates._replace(phases=xp.asarray(from_gpu(coordinates.phases)))
    elif known.ndim > 1 and x.dtype.kind == "c":
        masks = masks.repeat(2, axis=1)
    width = math.prod(x.shape[1:]) * (2 if x.dtype.kind == "c" else 1)
    columns = coordinates.fold(xp.ascontiguousarray(x).view(x.real.dtype).reshape(len(x), width))

    is_undefined, has_nan = _fill_in(L, columns, masks, tau, tol / math.sqrt(coordinates.width))
    if count := int(L.comm.sum(np.array(is_undefined.sum()))) // coordinates.width:
        where = f"{count:,} of {L.shape[0]:,} nodes"
        if known.ndim > 1:
            has_nan = has_nan.reshape(math.prod(known.shape[1:]), -1).any(axis=1)
            where += f", in {has_nan.sum():,} of {len(has_nan):,} columns"
            where += f" (first at index {has_nan.argmax()})"
        warn(f"the result has NaN at {where}, where a component has no known value")
    return given.give_back(coordinates.unfold(columns).view(x.dtype).reshape(x.shape))


def _fill_in(
    L: Operator, columns: Array, masks: Array, tau: float, tol: float
) -> tuple[Array, Array]:
    """In place, with one mask or one for each column. It gives the rows and masks with any NaN."""
    count, labels = L.matrix.components
    is_undefined, has_nan = np.zeros(L.matrix.rows, bool), np.zeros(masks.shape[1], bool)
    width, has_one_mask = min(columns.shape[1], COLUMNS_AT_ONCE), masks.shape[1] == 1
    for start in range(0, columns.shape[1], COLUMNS_AT_ONCE):
        part = slice(start, start + COLUMNS_AT_ONCE)
        if start == 0 or not has_one_mask:
            known = masks if has_one_mask else masks[:, part]
            counts = [np.bincount(labels[mask], minlength=count) for mask in known.T]
            has_known = L.comm.sum(np.stack(counts, axis=1)) > 0
            has_nan[part] = ~has_known.all(axis=0)
            defined = has_known[labels]
            is_undefined |= ~defined.all(axis=1)
            system = Harmonic(L, known, defined, tau, width)
        y = system.interpolate(L.backend.xp.asarray(columns[:, part], np.float64), tol)
        columns[:, part] = y if on_gpu(columns) else from_gpu(y)
    return is_undefined, has_nan


def _read_mask(known: Any, shape: tuple[int, ...]) -> Array:
    known = np.asarray(to_host(unmasked(known, False)))  # ~np.isnan(x) is masked where x is
    if known.dtype != bool:
        raise TypeError(
            "known must be a boolean mask with no missing entries, such as ~np.isnan(x) or "
            f"x.notna(), not {known.dtype}"
        )
    if known.shape not in (shape[:1], shape):
        raise ValueError(f"known must have shape {shape[:1]} or {shape}, not {known.shape}")
    return known
