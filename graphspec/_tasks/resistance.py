"""Effective resistances."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from .._backend import from_gpu
from .._errors import ConvergenceError, positive
from .._filters import prepare_filter
from .._operators.coordinates import PLAIN
from .._operators.core import Operator, on_its_device, require_local
from .._progress import Progress
from .._solvers.differences import EPS
from ..responses import power

NUMBERS_AT_ONCE = 1 << 22


@on_its_device
def effective_resistance(L: Operator, pairs: ArrayLike, *, tol: float = 1e-6) -> np.ndarray:
    """The resistance between each pair of nodes, when each edge's weight is its conductance.

    It takes one solve for each pair.

    Parameters
    ----------
    L : Operator, shape (n, n)
        The Laplacian of a graph or a mesh. Its kind and its mass make no difference.
    pairs : array of int, shape (m, 2)
        The two nodes of each pair.
    tol : float
        The error allowed in each resistance, relative to itself.

    Returns
    -------
    ndarray, shape (m,)
        On the host. It is infinite between components.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.effective_resistance(gs.laplacian(gs.graphs.ring(4)), [[0, 1], [0, 2]]).round(6)
    array([0.75, 1.  ])
    """
    n, null, tol = require_local(L).shape[0], from_gpu(L.facts.whole_null), positive("tol", tol, 1)
    if null is None or not (null > 0).all() or L.coordinates.phases is not None:
        raise ValueError("resistances need gs.mesh_laplacian, or gs.laplacian with no signed edges")
    pairs = np.asarray(from_gpu(pairs))
    if pairs.ndim != 2 or pairs.shape[1] != 2 or (pairs.size and pairs.dtype.kind not in "iu"):
        raise ValueError(f"pairs must be integers of shape (m, 2), not {pairs.dtype} {pairs.shape}")
    if (wrong := ((pairs < 0) | (pairs >= n)).any(axis=1)).any():
        k = wrong.argmax()
        raise ValueError(f"pair {k} is {pairs[k]}, but nodes are numbered from 0 to {n - 1}")
    first, second = pairs.astype(np.int64).T
    labels = L.matrix.components()[1]
    resistances = np.where(labels[first] == labels[second], 0.0, np.inf)
    wanted = np.flatnonzero((resistances == 0) & (first != second))
    if not len(wanted):
        return resistances
    # A potential's norm can be √n times the difference that is wanted of it.
    H = prepare_filter(power(-1), L.seen_through(PLAIN), tol=max(tol / 4 / math.sqrt(n), 1e-12))
    width = max(8, NUMBERS_AT_ONCE // n)
    with Progress("resistances") as bar:
        for start in range(0, len(wanted), width):
            part = wanted[start : start + width]
            ends, columns = np.stack([first[part], second[part]]), np.arange(len(part))
            currents = np.zeros((n, len(part)))
            currents[ends, columns] = [[1], [-1]] / null[ends]
            potentials = (H @ currents)[ends, columns] / null[ends]
            resistances[part] = found = potentials[0] - potentials[1]
            if not (16 * EPS * np.abs(potentials).sum(axis=0) <= tol * found).all():
                raise ConvergenceError(
                    "a resistance is lost in rounding, since parts of the graph are tied together "
                    "far more weakly than others. Remove the weakest edges"
                )
            bar.show(start / len(wanted))
    return resistances
