"""The Laplace–Beltrami operator of a triangle mesh."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._backend import Array, Floats, choose_backend
from .._backend.exchange import to_host
from .._errors import warn
from .._solvers.differences import EPS
from .._solvers.facts import Facts
from .core import Operator
from .laplacians import with_mass
from .mending import Mended, Shapes, coincident, mend
from .merged import Merged

MOST_SHARED_ENTRIES = 100_000_000


def mesh_laplacian(
    vertices: ArrayLike, faces: ArrayLike, *, weld: bool | None = None, device: str | None = None
) -> Operator:
    """M⁻¹S, for a surface's cotangent stiffness S and its vertices' shares M of the area.

    Boundaries, obtuse triangles and edges with more than two faces are all fine. A face with no
    area still joins its neighbours, and a vertex in no face is an isolated node.

    The ends of an edge with no length count as one vertex. They share its mass, and keep a row
    each. A difference between their values has an eigenvalue above all of the surface's own.

    Parameters
    ----------
    vertices : array, shape (n, 3) or (n, 2)
        The positions.
    faces : array of int, shape (m, 3)
        The vertices of each triangle, counted from 0.
    weld : bool, optional
        Whether vertices in one place that no edge joins count as one, as on a seam, or stay apart,
        as on a slit. By default they stay apart, with a warning.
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
    off_diagonal, mass, merged = _surface_matrices(vertices, faces, weld)
    host = backend.host
    off = host.read(off_diagonal)
    facts = Facts((0.0, None), null_vector=np.ones(len(vertices)))
    L = with_mass("mesh", host, -host.row_sums(off), off, facts, mass).moved_to(backend)
    L.surface, L.merged = (vertices, faces), merged
    return L


def _surface_matrices(
    vertices: Floats, faces: Array, weld: bool | None
) -> tuple[sp.csr_array, Floats, Merged | None]:
    """The stiffness matrix without its diagonal, and the lumped mass."""
    unit = 2.0 ** math.frexp(np.abs(vertices).max())[1]  # so that fourth powers stay in range
    axes = np.zeros((3, len(vertices)))
    axes[: vertices.shape[1]] = vertices.T / unit
    shapes = Shapes.of(axes, faces)
    none = np.empty((2, 0), int)
    twins = coincident(axes, faces, shapes) if weld or weld is None else none
    mended = mend(axes, faces, shapes, twins if weld else none)
    apart = twins[:, np.not_equal(*mended.stands_for[twins])]
    if apart.size:
        warn(
            f"{len(np.unique(apart)):,} vertices are coincident with others that no edge joins "
            f"them to, such as {apart[0, 0]} and {apart[1, 0]}, so the surface is cut there. If "
            "that is a seam, pass weld=True (--weld). If it is a slit, pass weld=False "
            "(--no-weld)"
        )
    off_diagonal, mass, merged = _shared(*_cotangent_matrices(mended), mended.stands_for)
    mass = mass * unit * unit
    if not 0 < mass.max() < np.inf:
        raise ValueError("the mesh's areas are beyond the range of float64; rescale the vertices")
    return (
        off_diagonal,
        mass,
        merged and merged._replace(eigenvalue=merged.eigenvalue / unit / unit),
    )


def _cotangent_matrices(mended: Mended) -> tuple[sp.csr_array, Floats]:
    """S[i, j] = −½ Σ cot θ, over the angles θ that face the edge (i, j).

    For the two sides e and f at an angle, taken the same way round their triangle,
    cot θ = −e·f / |e × f|.
    """
    n, (_, dots, twice_area) = len(mended.stands_for), mended.shapes
    # An area as small as the rounding of its own cross product is zero.
    if (twice_area <= 2 * EPS * np.abs(dots).max(axis=0)).any():
        raise ValueError("the mesh's faces of no area overlap too much to mend; remove them")
    corners = mended.faces.T.astype(np.int32)
    facing_edges = corners[[1, 2, 0]].ravel(), corners[[2, 0, 1]].ravel()
    half = sp.csr_array(((dots / (2 * twice_area)).ravel(), facing_edges), (n, n))
    mass: Array = np.bincount(corners.ravel(), np.tile(twice_area / 6, 3), n)
    return half + half.T, mass


def _shared(
    off: sp.csr_array, mass: Floats, stands_for: Array
) -> tuple[sp.csr_array, Floats, Merged | None]:
    """With a row for each of the vertices that were merged.

    The surface acts on the mean of each group, and so keeps its eigenpairs exactly. What a signal
    differs from those means by gets one eigenvalue, at a bound on all the others.
    """
    n = len(mass)
    sizes = np.bincount(stands_for, minlength=n)
    if sizes.max() == 1:
        return off, mass, None
    diagonal = -off.sum(axis=1)
    entries = sizes @ (sizes + (off != 0) @ sizes)
    if entries > MOST_SHARED_ENTRIES + 50 * n:
        raise ValueError(
            f"up to {sizes.max():,} vertices are in one place, and a row for each would take "
            f"{entries:,} entries; merge them in the mesh itself"
        )
    top = 3 * (diagonal[mass > 0] / mass[mass > 0]).max()  # each face's block has three rows
    means = sp.csr_array((1 / sizes[stands_for], stands_for, np.arange(n + 1)), (n, n))
    # top · M (I − means) is the differences' part. Only its entries off the diagonal are needed.
    whole = means @ (off + sp.diags_array((diagonal - top * mass) * (sizes > 1))) @ means.T
    half = sp.triu(whole, 1, "csr")
    shares = means @ mass
    resistances = (1 - means.data) / (top * np.where(shares > 0, shares, 1))
    return half + half.T, shares, Merged(stands_for, resistances, float(top))


def checked_mesh(vertices: Any, faces: Any) -> tuple[Floats, Array]:
    """Copies on the host."""
    vertices, faces = np.array(to_host(vertices)), np.array(to_host(faces))
    if vertices.dtype.kind not in "iuf" or faces.dtype.kind not in "iuf":
        raise TypeError(
            f"vertices and faces must be arrays of numbers, not {vertices.dtype} and {faces.dtype}"
        )
    if vertices.ndim != 2 or vertices.shape[1] not in (2, 3) or not len(vertices):
        raise ValueError(f"vertices must have shape (n, 3) or (n, 2), not {vertices.shape}")
    if not faces.size:
        raise ValueError("the mesh has no faces; for a cloud of points, use gs.graphs.knn")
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
