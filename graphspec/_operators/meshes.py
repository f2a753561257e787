"""The Laplace–Beltrami operator of a triangle mesh."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._backend import Array, Floats, choose_backend, from_gpu
from .._solvers.differences import EPS
from .._solvers.facts import Facts
from .core import Operator
from .laplacians import with_mass


def mesh_laplacian(vertices: ArrayLike, faces: ArrayLike, *, device: str | None = None) -> Operator:
    """M⁻¹S, for a surface's cotangent stiffness S and its vertices' shares M of the area.

    Boundaries, obtuse triangles and edges with more than two faces are all fine. Faces of zero area
    are left out, and a vertex in no face is an isolated node.

    Parameters
    ----------
    vertices : array, shape (n, 3) or (n, 2)
        The positions.
    faces : array of int, shape (m, 3)
        The vertices of each triangle, counted from 0.
    device : {"cpu", "cuda"}, optional
        Where to compute. The default is where `vertices` lives.

    Returns
    -------
    Operator, shape (n, n)
        Its ``mass`` is M's diagonal: a third of the area of each vertex's faces.

    References
    ----------
    Pinkall and Polthier (1993). Computing discrete minimal surfaces and their conjugates.
    Experimental Mathematics 2, 15–36.

    Examples
    --------
    >>> import graphspec as gs
    >>> L = gs.mesh_laplacian([[0, 0], [3, 0], [0, 2]], [[0, 1, 2]])
    >>> L.mass, (L @ [0, 3, 0]).round(6)
    (array([1., 1., 1.]), array([-1.,  1.,  0.]))
    """
    backend, (vertices, faces) = choose_backend(device, vertices), checked_mesh(vertices, faces)
    n, unit = len(vertices), 2.0 ** math.frexp(np.abs(vertices).max())[1]
    axes = np.zeros((3, n))
    axes[: vertices.shape[1]] = vertices.T / unit
    a, b, c = (axes.take(corner, axis=1) for corner in faces.T)
    sides = c - b, a - c, b - a  # each faces its corner
    (x, y, z), (u, v, w) = sides[:2]
    doubled = np.sqrt((y * w - z * v) ** 2 + (z * u - x * w) ** 2 + (x * v - y * u) ** 2)
    dots = np.stack([np.einsum("ij,ij->j", sides[k - 1], sides[k - 2]) for k in range(3)])
    # An area as small as the rounding of its own cross product is zero.
    kept = doubled > 2 * EPS * np.abs(dots).max(axis=0)
    if not kept.any():
        raise ValueError("the mesh has no face with an area")
    ends, weights = faces[kept].T.astype(np.int32), dots[:, kept] / (2 * doubled[kept])
    half = sp.csr_array(
        (weights.ravel(), (ends[[1, 2, 0]].ravel(), ends[[2, 0, 1]].ravel())), (n, n)
    )
    mass = np.bincount(ends.ravel(), np.tile(doubled[kept] / 6, 3), n) * unit * unit
    if not 0 < mass.max() < np.inf:
        raise ValueError("the mesh's areas are beyond the range of float64; rescale the vertices")
    with backend.active():
        off, xp = backend.read(half + half.T), backend.xp
        facts = Facts((0.0, None), null_vector=xp.ones(n))
        L = with_mass("mesh", backend, -backend.row_sums(off), off, facts, xp.asarray(mass))
    L.surface = vertices, faces
    return L


def checked_mesh(vertices: Any, faces: Any) -> tuple[Floats, Array]:
    """Copies on the host."""
    vertices, faces = np.array(from_gpu(vertices)), np.array(from_gpu(faces))
    if vertices.dtype.kind not in "iuf" or faces.dtype.kind not in "iuf":
        raise TypeError(
            f"vertices and faces must be arrays of numbers, not {vertices.dtype} and {faces.dtype}"
        )
    if vertices.ndim != 2 or vertices.shape[1] not in (2, 3) or not len(vertices):
        raise ValueError(f"vertices must have shape (n, 3) or (n, 2), not {vertices.shape}")
    if faces.ndim != 2 or faces.shape[1] != 3:
        raise ValueError(
            f"faces must have shape (m, 3), not {faces.shape}; cut any polygons into triangles"
        )
    if not (finite := np.isfinite(vertices).all(axis=1)).all():
        raise ValueError(f"vertex {finite.argmin()} is {vertices[finite.argmin()]}, not finite")
    valid = ((faces >= 0) & (faces < len(vertices)) & (faces == np.floor(faces))).all(axis=1)
    if not valid.all():
        raise ValueError(
            f"face {valid.argmin()} is {faces[valid.argmin()]}, but vertices are numbered from 0 "
            f"to {len(vertices) - 1}"
            + "; if yours count from 1, pass faces - 1"
            * int(faces.min() == 1)
        )
    return vertices.astype(np.float64), faces.astype(np.int64)
