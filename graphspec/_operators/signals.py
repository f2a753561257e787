"""Checking a user's signal, and passing it through a real linear map."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import HOST, Array, Backend, Communicator, Matrix, largest_magnitude, namespace
from .coordinates import PLAIN, Coordinates

# While a signal, a matrix and a response each stay within this range, their products neither
# overflow float32 nor sink into its subnormal numbers.
_SINGLE_RANGE = 1e-9, 1e9


class Space(NamedTuple):
    """Where a linear map's signals live."""

    backend: Backend
    comm: Communicator
    rows: int  # in this process
    n: int
    coordinates: Coordinates = PLAIN
    entry: float = 1.0  # the largest in the matrix that the map multiplies by

    @classmethod
    def of(cls, matrix: Matrix, coordinates: Coordinates) -> "Space":
        parts = (
            matrix.backend,
            matrix.comm,
            matrix.rows // coordinates.width,
            matrix.n // coordinates.width,
        )
        return cls(*parts, coordinates, matrix.largest_entry)

    def read(self, x: Any, leading: tuple[int, ...], axis: str = "nodes", mark: str = "") -> Array:
        """`read_signal`, agreed among all the processes. It is complex if the operator is.

        `mark` tells apart what is to be done with it, on which they must agree too.
        """

        def checked() -> Array:
            self.backend.require_reachable(signal := read_signal(x, leading, axis))
            return signal

        what = "the filter, or " * bool(mark) + "the signal's dtype or trailing shape"
        x = self.comm.agree(what, checked, lambda x: (x.dtype, x.shape[len(leading) :], mark))
        if self.coordinates.phases is None:
            return x
        with self.backend.active():
            return x.astype(np.result_type(x.dtype, np.complex64), copy=False)


def read_signal(x: Any, leading: tuple[int, ...], axis: str = "nodes") -> Array:
    """`x` as a row-major float or complex array whose shape begins with `leading`."""
    if hasattr(x, "tocsr"):
        raise TypeError("the signal must be a dense array here, not " + type(x).__name__)
    if np.ma.is_masked(x):
        raise TypeError("the signal has masked entries; fill them in first, with gs.interpolate")
    xp = namespace(x)
    x = np.asarray(x) if xp is np else x
    if x.dtype.kind not in "biufc":
        raise TypeError(f"the signal must be an array of numbers, not of {x.dtype}")
    if x.shape[: len(leading)] != leading:
        axes = f"bands, then {axis}" if len(leading) == 2 else axis
        raise ValueError(
            f"the signal has shape {x.shape}, but its shape must begin with "
            f"{', '.join(map(str, leading))} ({axes} first)"
        )
    if x.dtype.kind == "c":
        dtype: type = np.complex64 if x.dtype.itemsize == 8 else np.complex128
    else:
        dtype = np.float32 if x.dtype.kind == "f" and x.dtype.itemsize <= 4 else np.float64
    with nullcontext() if xp is np else x.device:
        return x.astype(dtype, order="C", copy=False)


def read_sparse_signal(x: Any, nodes: int) -> sp.csc_array:
    """A checked copy in the precision that a dense one would have."""
    if x.ndim != 2 or x.shape[0] != nodes:
        raise ValueError(f"a sparse signal must have shape ({nodes}, columns), not {x.shape}")
    entries = x.tocoo()
    data = read_signal(entries.data, ())
    if not (finite := np.isfinite(data)).all():
        bad = finite.argmin()
        raise ValueError(
            f"the signal's entry [{entries.row[bad]}, {entries.col[bad]}] is {data[bad]}; "
            "signals must be finite"
        )
    signal = sp.csc_array((data, entries.coords), shape=x.shape)
    signal.eliminate_zeros()
    return signal


def apply_real(
    space: Space,
    function: Callable[[Array], Array],
    x: Array,
    before: tuple[int, ...],
    after: tuple[int, ...],
    blocks: int,
    exponent: int = 0,
) -> Array:
    """Apply a real linear map, times 2^exponent, to a signal from `Space.read`.

    `function` takes a real array of shape (*before, columns) to one of shape (*after, columns), in
    either precision, with `blocks` blocks of memory. Extreme signals reach it scaled and in
    float64, so nothing is lost on the way.
    """
    backend, comm = space.backend, space.comm
    xp, trailing = backend.xp, x.shape[len(before) :]
    if 0 in trailing or (0 in before + after and not comm.is_distributed):
        return namespace(x).zeros(after + trailing, x.dtype)

    def in_range(part: Array) -> Array:
        y = function(xp.ldexp(part.astype(np.float64), inward) if extreme else part)
        if not extreme and y.dtype == part.dtype:
            return y
        with np.errstate(over="ignore"):
            y = (xp.ldexp(y, exponent - inward) if extreme else y).astype(part.dtype, copy=False)
        if comm.sum(np.array(int(y.size and not math.isfinite(largest_magnitude(backend, y))))):
            raise overflow_error(part.dtype)
        return y

    with backend.active():
        # Real and imaginary parts lie side by side, so they are simply two columns.
        columns = x.reshape(*before, math.prod(trailing)).view(x.real.dtype)
        if not math.isfinite(peak := comm.largest(np.array(_peak(backend, x)))):
            comm.together(lambda: require_finite_signal(backend, x))
        extreme = exponent or not suits_single(peak, space.entry)
        # The signal and its products then lie equally far from 1.
        inward = -math.frexp(peak)[1] - math.frexp(space.entry)[1] // 2
        # Processes cannot go in chunks, whose number would depend on each one's free memory.
        y = backend.map_columns(in_range, columns, 0 if comm.is_distributed else blocks)
        return y.view(x.dtype).reshape(after + trailing)


def overflow_error(dtype: Any) -> ValueError:
    wider = ", or pass it as float64" if dtype == np.float32 else ""
    return ValueError(f"the result would overflow {dtype}; scale the signal down{wider}")


def suits_single(*magnitudes: float) -> bool:
    return all(size == 0 or _SINGLE_RANGE[0] <= size <= _SINGLE_RANGE[1] for size in magnitudes)


def _peak(backend: Backend, x: Array) -> float:
    """Infinite for a NaN too, which a maximum over processes could lose."""
    parts = x.reshape(-1).view(x.real.dtype)
    peak = largest_magnitude(HOST if namespace(x) is np else backend, parts) if x.size else 0.0
    return math.inf if math.isnan(peak) else peak


def require_finite_signal(backend: Backend, x: Array) -> float:
    """The largest magnitude among the real and imaginary parts of a signal from `read_signal`."""
    backend.require_reachable(x)
    if math.isfinite(peak := _peak(backend, x)):
        return peak
    first = int(namespace(x).argmax(~namespace(x).isfinite(x)))
    place = ", ".join(str(i) for i in np.unravel_index(first, x.shape))
    raise ValueError(
        f"the signal's entry [{place}] is {x.reshape(-1)[first].item()}, and would spread to its "
        "neighbours. Signals must be finite: fill in missing values first, with gs.interpolate"
    )
