"""The stored forms of an operator's parts. Each pair of functions is one part of the format."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._backend import Array, Backend, Csr, Matrix, from_gpu
from .._backend.communicator import ALONE
from .._solvers.facts import Facts
from .._stored import Tree
from .coordinates import Coordinates
from .signals import Space


def uploaded(backend: Backend, array: Array) -> Array:
    return None if array is None else backend.xp.asarray(array)


def of_matrix(matrix: Matrix) -> Tree:
    on_host = matrix.on_host
    indptr, indices, data = on_host.off
    return {"diagonal": on_host.diagonal, "indptr": indptr, "indices": indices, "data": data}


def matrix(tree: Tree, backend: Backend) -> Matrix:
    """Checked, since the kernels trust every index."""
    diagonal, off = tree["diagonal"], Csr(tree["indptr"], tree["indices"], tree["data"])
    n, (indptr, indices, data) = len(diagonal), off
    is_sound = (
        [part.dtype for part in (diagonal, *off)] == [float, np.int64, np.int32, float]
        and (indptr.shape, indices.shape, diagonal.ndim) == ((n + 1,), data.shape, 1)
        and (indptr[0], indptr[-1]) == (0, len(indices))
        and (np.diff(indptr) >= 0).all()
        and 0 <= indices.min(initial=0) <= indices.max(initial=0) < n
    )
    if not is_sound:
        raise ValueError("its matrix is not a valid one")
    return backend.adopt(backend.host.matrix(diagonal, off))


def of_facts(facts: Facts) -> Tree:
    return facts.map(from_gpu)._asdict()


def facts(tree: Tree, backend: Backend) -> Facts:
    return Facts(**tree)._replace(ends=tuple(tree["ends"])).map(backend.xp.asarray)


def of_space(space: Space) -> Tree:
    if space.comm.is_distributed:
        raise TypeError("what is distributed cannot be pickled or saved; build it again instead")
    coordinates = space.coordinates.moved(from_gpu)._asdict()
    if space.coordinates.after is space.coordinates.before:
        coordinates["after"] = coordinates["before"]
    return {"n": space.n, "names": space.names, "entry": space.entry, "coordinates": coordinates}


def space(tree: Tree, backend: Backend) -> Space:
    coordinates = Coordinates(**tree["coordinates"]).moved(backend.xp.asarray)
    names = tree["names"] and [
        _name(name) if type(name) is list else name for name in tree["names"]
    ]
    return Space(backend, ALONE, tree["n"], tree["n"], coordinates, tree["entry"], names)


def _name(name: Any) -> Any:
    """JSON has made lists of any tuples."""
    return tuple(map(_name, name)) if isinstance(name, list) else name
