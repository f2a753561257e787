"""Checking a user's signal, and passing it through a real linear map."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import HOST, Array, Backend, Communicator, Matrix, largest_magnitude, namespace
from .._backend.exchange import as_ours
from .coordinates import PLAIN, Coordinates
from .learned import Learned, require_no_lost_gradient
from .matching import Matcher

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
    names: list[Any] | None = None  # of the nodes
    learned: Learned | None = None

    def matcher(self) -> Matcher:
        return Matcher(None, self.rows, self.names)

    @classmethod
    def of(cls, matrix: Matrix, coordinates: Coordinates) -> "Space":
        rows = matrix.rows // coordinates.width
        n = matrix.n // coordinates.width
        return cls(matrix.backend, matrix.comm, rows, n, coordinates, matrix.largest_entry)

    def read(self, x: Any, leading: tuple[int, ...], axis: str = "nodes", mark: str = "") -> Array:
        """`read_signal`, agreed among all the processes. It is complex if the operator is.

        `mark` tells apart what is to be done with it, on which they must agree too.
        """

        def checked() -> Array:
            require_no_lost_gradient(self.learned, x)
            signal = read_signal(x, leading, axis)
            self.backend.require_reachable(signal)
            return signal

        what = "the signal's dtype or trailing shape"
        if mark:
            what = f"the filter, or {what}"
        x = self.comm.agree(what, checked, lambda x: (x.dtype, x.shape[len(leading) :], mark))
        if self.coordinates.phases is None:
            return x
        with self.backend.active():
            return x.astype(np.result_type(x.dtype, np.complex64), copy=False)


def read_signal(x: Any, leading: tuple[int, ...], axis: str = "nodes") -> Array:
    """`x` as a row-major float or complex array whose shape begins with `leading`."""
    if hasattr(x, "tocsr"):
        raise TypeError("the signal must be a dense array here, not " + type(x).__name__)
    x = as_ours(x)
    xp = namespace(x)
    if xp is np:
        x = np.asarray(x)
    if x.dtype.kind not in "biufc":
        raise TypeError(f"the signal must be an array of numbers, not of {x.dtype}")
    if x.shape[: len(leading)] != leading:
        axes = f"bands, then {axis}" if len(leading) == 2 else axis
        raise ValueError(
            f"the signal has shape {x.shape}, but its shape must begin with "
            f"{', '.join(map(str, leading))} ({axes} first)"
        )
    with nullcontext() if xp is np else x.device:
        return x.astype(_working_dtype(x.dtype), order="C", copy=False)


def _working_dtype(given: np.dtype[Any]) -> type:
    if given.kind == "c":
        return np.complex64 if given.itemsize == 8 else np.complex128
    if given.kind == "f" and given.itemsize <= 4:
        return np.float32
    return np.float64


def read_sparse_signal(x: Any, nodes: int) -> sp.csc_array:
    """A checked copy in the precision that a dense one would have."""
    if x.ndim != 2 or x.shape[0] != nodes:
        raise ValueError(f"a sparse signal must have shape ({nodes}, columns), not {x.shape}")
    entries = x.tocoo()
    data = read_signal(entries.data, ())
    finite = np.isfinite(data)
    if not finite.all():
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
    function: Callable[[Array, float | None], Array],
    x: Array,
    before: tuple[int, ...],
    after: tuple[int, ...],
    blocks: int,
    exponent: int = 0,
) -> Array:
    """Apply a real linear map, times 2^exponent, to a signal from `Space.read`.

    `function` takes a real array of shape (*before, columns) to one of shape (*after, columns), in
    either precision, with `blocks` blocks of memory. Extreme signals reach it scaled and in
    float64, so nothing is lost on the way. It is also given a bound on their length, if one is
    known.
    """
    backend = space.backend
    comm = space.comm
    xp = backend.xp
    trailing = x.shape[len(before) :]
    if 0 in trailing or (0 in before + after and not comm.is_distributed):
        return namespace(x).zeros(after + trailing, x.dtype)

    def in_range(part: Array) -> Array:
        if not needs_scaling:
            return narrowed(space, function(part, length), part.dtype)
        y = function(xp.ldexp(part.astype(np.float64), inward), None)
        return narrowed(space, y, part.dtype, exponent - inward)

    with backend.active():
        # Real and imaginary parts lie side by side, so they are simply two columns.
        columns = x.reshape(*before, math.prod(trailing)).view(x.real.dtype)
        peak, length = _sizes(space, x)
        needs_scaling = exponent != 0 or not suits_single(peak, space.entry)
        # The signal and its products then lie equally far from 1.
        inward = -math.frexp(peak)[1] - math.frexp(space.entry)[1] // 2
        # Processes cannot go in chunks, whose number would depend on each one's free memory.
        y = backend.map_columns(in_range, columns, 0 if comm.is_distributed else blocks)
        return y.view(x.dtype).reshape(after + trailing)


def narrowed(space: Space, y: Array, dtype: Any, exponent: int = 0) -> Array:
    """A real result times 2^exponent, in the signal's precision. It must not overflow."""
    if y.dtype == dtype and not exponent:
        return y
    with np.errstate(over="ignore"):
        if exponent:
            y = space.backend.xp.ldexp(y, exponent)
        y = y.astype(dtype, copy=False)
    overflowed = y.size > 0 and not math.isfinite(largest_magnitude(space.backend, y))
    if space.comm.sum(np.array(int(overflowed))):
        raise overflow_error(np.dtype(dtype))
    return y


def ready_length(x: Any, rows: int, dtypes: tuple[Any, ...]) -> float | None:
    """The length of a signal that `read_signal` and `apply_real` would leave as it is, or None."""
    if type(x) is not np.ndarray or x.dtype not in dtypes or x.shape[:1] != (rows,):
        return None
    if not (x.size and x.flags.c_contiguous):
        return None
    squares = float(HOST.sum_of_squares(x))
    return math.sqrt(squares) if _is_moderate(squares, x.size) else None


def _is_moderate(squares: float, count: float) -> bool:
    """Whether so many numbers with this sum of squares are finite, with a peak of moderate size."""
    low, high = _SINGLE_RANGE
    return count * low * low <= squares <= high * high


def _sizes(space: Space, x: Array) -> tuple[float, float | None]:
    """About a signal's largest magnitude, and its length if that is moderate. It must be finite.

    The length takes one pass, and nearly always shows that no entry is extreme.
    """
    backend, comm = space.backend, space.comm
    parts = x.reshape(-1).view(x.real.dtype)
    squares = float((HOST if namespace(x) is np else backend).sum_of_squares(parts))
    squares, count = comm.sum(np.array([squares, parts.size]))
    if _is_moderate(squares, count):
        return math.sqrt(squares / count), math.sqrt(squares)
    peak = comm.largest(np.array(_peak(backend, x)))
    if not math.isfinite(peak):
        comm.together(lambda: require_finite_signal(backend, x))
    return peak, None


def overflow_error(dtype: Any) -> ValueError:
    wider = ", or pass it as float64" if dtype == np.float32 else ""
    return ValueError(f"the result would overflow {dtype}; scale the signal down{wider}")


def suits_single(*magnitudes: float) -> bool:
    return all(size == 0 or _SINGLE_RANGE[0] <= size <= _SINGLE_RANGE[1] for size in magnitudes)


def _peak(backend: Backend, x: Array) -> float:
    """Infinite for a NaN too, which a maximum over processes could lose."""
    if not x.size:
        return 0.0
    holder = HOST if namespace(x) is np else backend
    peak = largest_magnitude(holder, x.reshape(-1).view(x.real.dtype))
    return math.inf if math.isnan(peak) else peak


def require_finite_signal(backend: Backend, x: Array) -> float:
    """The largest magnitude among the real and imaginary parts of a signal from `read_signal`."""
    backend.require_reachable(x)
    peak = _peak(backend, x)
    if math.isfinite(peak):
        return peak
    first = int(namespace(x).argmax(~namespace(x).isfinite(x)))
    place = ", ".join(str(i) for i in np.unravel_index(first, x.shape))
    raise ValueError(
        f"the signal's entry [{place}] is {x.reshape(-1)[first].item()}, and would spread to its "
        "neighbours. Signals must be finite: fill in missing values first, with gs.interpolate"
    )
