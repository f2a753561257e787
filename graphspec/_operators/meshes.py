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
    backend = choose_backend(device, vertices)
    vertices, faces = checked_mesh(vertices, faces)
    off_diagonal, mass = _cotangent_matrices(vertices, faces)
    host = backend.host
    off = host.read(off_diagonal)
    facts = Facts((0.0, None), null_vector=np.ones(len(vertices)))
    L = with_mass("mesh", host, -host.row_sums(off), off, facts, mass).moved_to(backend)
    L.surface = vertices, faces
    return L


def _cotangent_matrices(vertices: Floats, faces: Array) -> tuple[sp.csr_array, Floats]:
    """The stiffness matrix without its diagonal, and the lumped mass.

    S[i, j] = −½ Σ cot θ, over the angles θ that face the edge (i, j). For the two sides e and f at
    an angle, taken the same way round their triangle, cot θ = −e·f / |e × f|.
    """
    n = len(vertices)
    unit = 2.0 ** math.frexp(np.abs(vertices).max())[1]  # so that fourth powers stay in range
    axes = np.zeros((3, n))
    axes[: vertices.shape[1]] = vertices.T / unit
    a, b, c = (axes.take(corner, axis=1) for corner in faces.T)
    sides = c - b, a - c, b - a  # each faces its corner
    x, y, z = sides[0]
    u, v, w = sides[1]
    twice_area = np.sqrt((y * w - z * v) ** 2 + (z * u - x * w) ** 2 + (x * v - y * u) ** 2)
    dots = np.stack([np.einsum("ij,ij->j", sides[k - 1], sides[k - 2]) for k in range(3)])
    # An area as small as the rounding of its own cross product is zero.
    kept = twice_area > 2 * EPS * np.abs(dots).max(axis=0)
    if not kept.any():
        raise ValueError("the mesh has no face with an area")
    corners = faces[kept].T.astype(np.int32)
    weights = dots[:, kept] / (2 * twice_area[kept])
    facing_edges = corners[[1, 2, 0]].ravel(), corners[[2, 0, 1]].ravel()
    half = sp.csr_array((weights.ravel(), facing_edges), (n, n))
    mass = np.bincount(corners.ravel(), np.tile(twice_area[kept] / 6, 3), n) * unit * unit
    if not 0 < mass.max() < np.inf:
        raise ValueError("the mesh's areas are beyond the range of float64; rescale the vertices")
    return half + half.T, mass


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
    finite = np.isfinite(vertices).all(axis=1)
    if not finite.all():
        raise ValueError(f"vertex {finite.argmin()} is {vertices[finite.argmin()]}, not finite")
    valid = ((faces >= 0) & (faces < len(vertices)) & (faces == np.floor(faces))).all(axis=1)
    if not valid.all():
        message = (
            f"face {valid.argmin()} is {faces[valid.argmin()]}, but vertices are numbered from 0 "
            f"to {len(vertices) - 1}"
        )
        if faces.min() == 1:
            message += "; if yours count from 1, pass faces - 1"
        raise ValueError(message)
    return vertices.astype(np.float64), faces.astype(np.int64)
