"""Finding where the comparisons in a response change their outcome, however briefly.

The samples of ``abs(lam - v) < 1e-9`` are all False, and show nothing. But the *margin* between its
two sides is continuous, and leads straight to v. So the response is given an array that notes the
margin of each comparison that is made with it.
"""

import math
from typing import Any

import numpy as np

from .._backend import Floats
from .sampling import Response

COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
MOST_DIPS = 16  # that are followed for each comparison
MOST_VALUES = 16  # with which a point is compared at once, as in lam[:, None] == values
# Each round narrows a bracket 32 times, so the last one tries every float in it.
ROUNDS, POINTS = 12, 65


def near_misses(g: Response, grid: Floats) -> tuple[list[Floats], bool]:
    """For each dip of each margin along an ascending grid, points that close in on its bottom.

    It also says whether the whole response could be watched. That is not so if it raises, or if
    any part of it takes one number at a time.
    """
    margins, is_whole = _margins(g, grid)
    trails = []
    for index, margin in enumerate(margins):
        padded = np.pad(margin, 1, constant_values=np.inf)
        dips = np.flatnonzero((margin < padded[:-2]) & (margin <= padded[2:]))
        dips = dips[np.argsort(margin[dips])[:MOST_DIPS]]
        starts, stops = grid[(dips - 1).clip(0)], grid[(dips + 1).clip(max=len(grid) - 1)]
        trails += list(_close_in(g, index, starts, stops))
    return trails, is_whole


def _close_in(g: Response, index: int, starts: Floats, stops: Floats) -> Floats:
    """A row for each bracket, of all the points that were tried on the way to its least margin."""
    brackets, tried = np.arange(len(starts)), []
    for _ in range(ROUNDS):
        points = np.linspace(starts, stops, POINTS, axis=1).clip(starts[:, None], stops[:, None])
        tried.append(points)
        margins, _ = _margins(g, points.ravel())
        if index >= len(margins):
            break
        best = margins[index].reshape(points.shape).argmin(axis=1)
        starts = points[brackets, (best - 1).clip(0)]
        stops = points[brackets, (best + 1).clip(max=POINTS - 1)]
    return np.hstack(tried)


def _margins(g: Response, points: Floats) -> tuple[list[Floats], bool]:
    """|left − right| at each point, for each comparison seen, and whether it was all in sight."""
    if len(points) < 2:
        return [], False
    margins: list[Floats] = []
    result_types = set()

    class Watched(np.ndarray):
        def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
            inputs = tuple(map(_plain, inputs))
            options = {name: _plain(value) for name, value in options.items()}
            if ufunc in COMPARISONS and method == "__call__":
                left, right = inputs
                shape = np.broadcast(left, right).shape
                if shape[:1] == points.shape and 0 < math.prod(shape[1:]) <= MOST_VALUES:
                    margin = np.nan_to_num(np.abs(1.0 * left - right), nan=np.inf)
                    margins.extend(margin.reshape(len(points), -1).T)
            result = getattr(ufunc, method)(*inputs, **options)
            result_types.add(getattr(result, "dtype", None))
            return result.view(Watched) if isinstance(result, np.ndarray) else result

    try:
        with np.errstate(all="ignore"):
            result = g(points.copy().view(Watched))
    except MemoryError:
        raise
    except Exception:  # any real fault shows again when the response is sampled
        return [], False
    # A plain array with no comparison seen has been computed out of sight.
    was_watched = margins or isinstance(result, Watched) or np.ndim(result) == 0
    is_vectorized = np.dtype(object) in result_types  # as by `np.vectorize`, one number at a time
    return margins, bool(was_watched) and not is_vectorized


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):  # as `out` is
        return tuple(map(_plain, value))
    return np.asarray(value) if isinstance(value, np.ndarray) else value
